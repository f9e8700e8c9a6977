"""A model: a classifier and the steps that follow it, and its self-contained folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd

from kgml.classifiers.amounts import AmountClassifier
from kgml.classifiers.bin.broad import Bin
from kgml.classifiers.kinds import check_cpu, classifier_type
from kgml.classifiers.protocol import Classifier, HasParts, Record
from kgml.data.arrays import Floats
from kgml.data.columns import UNKNOWN, Categorical, Column
from kgml.data.fingerprints import RowSet
from kgml.data.grid import Grid
from kgml.data.saving import Bundle, atomic_folder, load_bundle, refusing_damage, save_bundle
from kgml.data.schema import Schema
from kgml.data.spellings import numbered
from kgml.data.table import Table, TableLike, open_table
from kgml.data.target import Amount
from kgml.errors import KgmlError, first_few, suggestion
from kgml.model import format1
from kgml.model.profile import Profile, Rows
from kgml.model.rules import Direction, Monotone, MonotoneMean
from kgml.model.saved_steps import columns_read, pack_steps, unpack_steps
from kgml.model.steps import Step
from kgml.network.network import Network
from kgml.stats.distributions import Distributions

FORMAT_VERSION = 3
AVERAGE = "average"  # among the `contributions` to an amount, the constant
_ROUNDING = 1e-6  # standard deviations of an amount
_AMOUNTS_AT_ONCE = 4096  # rows, each of which has about a hundred cells


@dataclass(eq=False, repr=False)
class Model:
    """A classifier and, if it was corrected, the steps that turn its answers into the population's.

    Its probabilities hold for rows like those that it was trained on or corrected for. A model of
    an amount has narrow ranges of it as its classes: read it with `distributions` or `predict`.
    """

    classifier: Classifier
    steps: tuple[Step, ...] = ()
    population: Network | None = None  # of a corrected model, whose own BIN has the bias
    reference: dict[str, Any] | None = None  # the labelled table that the steps were fitted to
    reference_rows: RowSet = field(default_factory=RowSet)
    profile: Profile | None = None  # of the population that it was made for; not before format 3

    @property
    def schema(self) -> Schema:
        return self.classifier.schema

    @property
    def target(self) -> str:
        return self.schema.target_column.name

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @property
    def is_amount(self) -> bool:
        """Whether it predicts a number, and not a class."""
        return self.schema.is_amount

    @property
    def grid(self) -> Grid | None:
        """The cells that are an amount's classes."""
        return self.classifier.grid if isinstance(self.classifier, AmountClassifier) else None

    @property
    def learnt(self) -> Classifier:
        """What the learner fitted: the classifier itself, or the regression inside an amount's."""
        own = self.classifier
        return own.regression if isinstance(own, AmountClassifier) else own

    @property
    def about(self) -> dict[str, Any]:
        return self.classifier.record.about

    @property
    def history(self) -> list[dict[str, Any]]:
        return self.classifier.record.history

    @property
    def bin(self) -> Bin | None:
        return self.learnt.bin if isinstance(self.learnt, HasParts) else None

    @property
    def network(self) -> Network | None:
        """The classifier's BIN, as counted."""
        broad = self.bin
        return None if broad is None else broad.network

    @cached_property
    def predictors(self) -> dict[str, Column]:
        """Every column that a prediction reads, be it only in a step."""
        columns = (*self.schema.columns, *columns_read(self.steps))
        return {column.name: column for column in columns if column.name != self.target}

    @property
    def score_columns(self) -> list[str]:
        """Those of its `predictors` that hold the scores of another model, which it corrects."""
        return [name for name in self.about.get("scores", {}).values() if name in self.predictors]

    @property
    def directions(self) -> tuple[Direction, ...]:
        """Those that it keeps for every row."""
        rules = (step for step in self.steps if isinstance(step, Monotone | MonotoneMean))
        return next((rule.directions for rule in rules), ())

    def __repr__(self) -> str:
        label = self.about["label"] + (", corrected" if self.steps else "")
        return f"<Model of {self.target!r} from {len(self.predictors)} columns: {label}>"

    def to(self, device: str) -> Self:
        if isinstance(self.learnt, HasParts):
            self.learnt.to(device)
        else:
            check_cpu(self.learnt.kind, device)
        return self

    def open(self, source: TableLike) -> Table:
        """The table with its columns spelt as the model's. Refuses one that lacks a predictor."""
        columns = self.predictors | {self.target: self.schema.target_column}
        text = [name for name, column in columns.items() if isinstance(column, Categorical)]
        numbers = [name for name in columns if name not in text]
        # The last column, used or not, shows whether a file without names is one column short.
        names = [*columns, numbered(self.about.get("table_width", 1) - 1)]
        table = open_table(source).aligned(names, text=text, numbers=numbers, optional=self.target)
        absent = [name for name in self.predictors if name not in table.columns]
        if absent:
            for label, name in self.about.get("scores", {}).items():
                if name in absent:
                    what = "prediction" if self.is_amount else f"probability of {label!r}"
                    raise KgmlError(
                        f"{table.name} lacks {name!r}. This model corrects another one, and needs "
                        f"that model's scores: add its {what} as that column."
                    )
            spare = [name for name in table.columns if name not in columns]
            raise KgmlError(
                f"{table.name} lacks {first_few([*map(repr, absent)], 8, ' and more')}, "
                "which the model reads. "
                + (
                    suggestion(absent[0], spare)
                    if spare
                    else "Add the column, and leave it empty if its values are unknown."
                )
            )
        return table.in_terms_of(columns.values())

    def _lined_up(self, frame: pd.DataFrame) -> pd.DataFrame:
        whole = isinstance(frame, pd.DataFrame) and set(self.predictors) <= set(frame.columns)
        return frame if whole else self.open(frame).frame()

    def contributions(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """Each part's (rows, C) term of the logits. The softmax of their sum is the prediction.

        For an amount they are (rows, 1), in its units, and their sum is the prediction.
        """
        frame = self._lined_up(frame)
        if isinstance(self.learnt, HasParts):
            terms = self.learnt.contributions(frame)
        else:
            terms = {self.learnt.kind: _centred(self.learnt.log_probs(frame))}
        if self.is_amount:
            return self._in_units(frame, terms)
        if self.steps:
            before = np.sum(list(terms.values()), axis=0)
            terms["correction"] = _centred(self.log_probs(frame) - before)
        return terms

    def _in_units(self, frame: pd.DataFrame, logits: dict[str, Floats]) -> dict[str, Floats]:
        """The parts move a row from the `average` of the training rows.

        `limits` is there only if it brings some row back to an amount that can occur, such as 0.
        So is `extrapolation`, only if some row lies beyond the table's numbers.
        """
        assert isinstance(self.classifier, AmountClassifier)
        target = Amount.of(self.learnt.schema.target_column)
        terms = {AVERAGE: np.full((len(frame), 1), target.mean)}
        for part, own in logits.items():
            terms["linear" if part == "logistic" else part] = target.sd * np.diff(own, axis=1)
        carried = self.classifier.beyond(frame)[:, None]
        if carried.any():
            terms["extrapolation"] = carried
        uncorrected = Model(self.classifier).outputs(frame)
        beyond = uncorrected - np.sum(list(terms.values()), axis=0)
        if (np.abs(beyond) > _ROUNDING * target.sd).any():
            terms["limits"] = beyond
        if self.steps:
            terms["correction"] = self.outputs(frame) - uncorrected
        return terms

    def attention(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """The (rows,) attention on each part, if the classifier has parts. A row's add up to 1."""
        if not isinstance(self.learnt, HasParts):
            return {}
        return self.learnt.attention(self._lined_up(frame))

    def log_probs(self, frame: pd.DataFrame) -> Floats:
        frame = self._lined_up(frame)
        shown = next((s.held_still(frame) for s in self.steps if isinstance(s, Monotone)), frame)
        log_probs = self.classifier.log_probs(shown)
        for place, step in enumerate(self.steps):
            shown = frame if isinstance(step, Monotone) else shown
            if isinstance(step, MonotoneMean):  # the spread still follows the row as it is
                earlier = Model(self.classifier, self.steps[:place])
                log_probs = step(frame, log_probs, earlier.log_probs(step.rule.held_still(frame)))
            else:
                log_probs = step(shown, log_probs)
        return log_probs

    def predict_proba(self, frame: pd.DataFrame) -> Floats:
        """(rows, classes), in the order of `classes`."""
        if not self.is_amount:
            return np.exp(self.log_probs(frame))
        blocks = _blocks(self._lined_up(frame))
        return np.concatenate([np.exp(self.log_probs(rows)) for rows in blocks])

    def outputs(self, frame: pd.DataFrame) -> Floats:
        """Each row's (rows, classes) probabilities or, for an amount, its (rows, 1) mean."""
        if not isinstance(self.classifier, AmountClassifier):
            return self.predict_proba(frame)
        if self.steps:
            return self.predict(frame).to_numpy()
        return self.classifier.means(self._lined_up(frame))[:, None]

    def distributions(self, frame: pd.DataFrame) -> Distributions:
        """Each row's predictive distribution of the amount: its mean, quantiles and so on."""
        if self.grid is None:
            raise KgmlError(f"{self.target!r} has classes in this model, and is not an amount.")
        return Distributions(self.grid, self.predict_proba(frame))

    def require_classes(self, what: str) -> None:
        """Refuse `what`, which is about classes, for a model of an amount."""
        if self.is_amount:
            raise KgmlError(
                f"{what} needs a model of classes, and {self.target!r} is an amount in this one. "
                f"If its numbers are codes, make the model with --categorical {self.target}."
            )

    def check_options(self, threshold: float | None, quantiles: Sequence[float]) -> None:
        """Refuse those of `predict` that cannot act on this model."""
        if threshold is not None:
            self.require_classes("--threshold")
        if quantiles and not self.is_amount:
            raise KgmlError(
                f"--quantile needs a model of an amount, and {self.target!r} has classes in this "
                f"one. If they are numbers, make the model with --numeric {self.target}."
            )
        for level in quantiles:
            if not 0 < level < 1:
                raise KgmlError(f"--quantile is {level:g}. Give a share between 0 and 1, as 0.9.")

    def predict(
        self, frame: pd.DataFrame, threshold: float | None = None, quantiles: Sequence[float] = ()
    ) -> pd.DataFrame:
        """`prediction`, and `p_<class>` for each class; or an amount's mean, and `q_<level>`.

        With a `threshold`, the rarer of two classes is predicted where its probability reaches it.
        """
        self.check_options(threshold, quantiles)
        if self.is_amount:
            levels = list(dict.fromkeys(map(float, quantiles)))
            names = ["prediction", *(f"q_{np.format_float_positional(at)}" for at in levels)]
            found = map(self.distributions, _blocks(self._lined_up(frame)))
            parts = [np.column_stack([each.mean, each.quantiles(levels)]) for each in found]
            return pd.DataFrame(np.concatenate(parts), frame.index, names)
        probabilities = self.predict_proba(frame)
        chosen = probabilities.argmax(axis=1)
        if threshold is not None:
            if len(self.classes) != 2 or not 0 < threshold < 1:
                raise KgmlError(
                    f"A threshold lies between 0 and 1 and needs two classes; this is "
                    f"{threshold} with {len(self.classes)} classes."
                )
            rare = self.classes.index(self.rarer_class)
            chosen = np.where(probabilities[:, rare] >= threshold, rare, 1 - rare)
        scores = pd.DataFrame(probabilities, frame.index, [f"p_{name}" for name in self.classes])
        labels = self.schema.target_column.decode(chosen, np.random.default_rng(0))
        scores.insert(0, "prediction", np.asarray(labels))
        return scores

    @property
    def rarer_class(self) -> str:
        self.require_classes("A cut-off")
        return min(reversed(self.classes), key=self.about["class_shares"].__getitem__)

    def unseen(self, frame: pd.DataFrame) -> pd.DataFrame:
        """For each cell of the classifier's columns: a level, or a gap, that training never had."""
        frame, names = self._lined_up(frame), self.schema.features
        return pd.DataFrame({n: self.schema[n].encode(frame[n]) == UNKNOWN for n in names})

    def profiled(self, samples: Sequence[Rows]) -> Self:
        """With counts of its population, from these samples of it. See `Profile.of`."""
        profile = Profile.of(self.predictors.values(), samples, self.outputs)
        return replace(self, profile=profile)

    def save(self, folder: str | os.PathLike[str]) -> None:
        with atomic_folder(folder, "model") as draft:
            self.write(draft)

    def write(self, folder: Path) -> None:
        """Write into an empty folder. `save` does it atomically."""
        if self.steps:
            save_bundle(folder, "adjustment", FORMAT_VERSION, pack_steps(self.steps, folder))
        if self.population is not None:
            self.population.save(folder / "network")
        own, record = self.classifier.pack(folder), self.classifier.record
        fields = {
            "classifier": {"kind": self.classifier.kind, **own.fields},
            "about": record.about,
            "history": record.history,
            "has_steps": bool(self.steps),
            "has_population": self.population is not None,
            "reference": self.reference,
            "profile": self.profile and self.profile.to_json(),
            "typical": record.typical,
            "schema": self.schema.to_json(),
        }
        rows = {"trained_rows": record.rows.hashes, "reference_rows": self.reference_rows.hashes}
        save_bundle(folder, "model", FORMAT_VERSION, Bundle(fields, {**own.arrays, **rows}))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        if Path(folder).suffix.lower() == ".onnx" and Path(folder).is_file():
            raise KgmlError(
                f"{folder} is an ONNX file, which kgml writes but does not run. Repeat `kgml "
                "distil` with --out FOLDER, which holds the same small model, and give that "
                "folder. Or score your rows with the file, and give the scores to `kgml evaluate "
                "--target COL --score CLASS=COL`."
            )
        saved = load_bundle(folder, "model", FORMAT_VERSION)
        is_old = saved.fields["format_version"] == 1
        with refusing_damage(folder, "model"):
            fields, arrays = format1.upgraded_model(saved) if is_old else saved
            typical = {name: tuple(codes) for name, codes in fields["typical"].items()}
            record = Record(
                typical, fields["about"], fields["history"], RowSet(arrays["trained_rows"])
            )
            own, schema = Bundle(fields["classifier"], arrays), Schema.from_json(fields["schema"])
            classifier = classifier_type(own.fields["kind"]).unpack(
                own, schema, record, Path(folder)
            )
            steps: tuple[Step, ...] = ()
            if fields["has_steps"]:
                saved = load_bundle(folder, "adjustment", FORMAT_VERSION)
                steps = unpack_steps(
                    format1.upgraded_steps(saved) if is_old else saved, Path(folder)
                )
            population = Network.load(Path(folder, "network")) if fields["has_population"] else None
            reference = fields["reference"], RowSet(arrays["reference_rows"])
            profile = Profile.from_json(fields["profile"]) if fields.get("profile") else None
            return cls(classifier, steps, population, *reference, profile)


def _blocks(frame: pd.DataFrame) -> list[pd.DataFrame]:
    starts = range(0, max(len(frame), 1), _AMOUNTS_AT_ONCE)
    return [frame.iloc[start : start + _AMOUNTS_AT_ONCE] for start in starts]


def _centred(logits: Floats) -> Floats:
    return np.asarray(logits - logits.mean(axis=1, keepdims=True))


ModelLike: TypeAlias = Model | str | os.PathLike[str]


def as_model(model: ModelLike) -> Model:
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    if not isinstance(model, Model):
        raise KgmlError(
            f"A model is a kgml.Model or its folder, not {type(model).__name__}. The result of "
            "`correct` has one as `.model`."
        )
    return model
