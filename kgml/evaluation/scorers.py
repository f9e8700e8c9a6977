"""What is evaluated: a kgml model, a fitted estimator, or columns of scores, as one `Scorer`."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from kgml.classifiers.mix_sources import Source
from kgml.classifiers.score_columns import ScoresLike, check_totals, named_scores
from kgml.data.arrays import Floats
from kgml.data.columns import UNKNOWN, Categorical, Column, Numeric
from kgml.data.roles import Roles
from kgml.data.schema import fit_categorical, has_label
from kgml.data.table import Table, open_table
from kgml.errors import KgmlError, first_few, suggestion
from kgml.model.model import Model, as_model
from kgml.sources.biased import MAX_CLASSES
from kgml.sources.layout import Reservoir
from kgml.stats.design import Design
from kgml.stats.metrics import LabelledRows
from kgml.stats.performance import Forecasts, Kind, auc

logger = logging.getLogger(__name__)

NO_LABELS = "(outcome)"  # stands in for the target where none is named
_EXAMPLES = 2000  # rows, to learn an estimator's columns from
_ORIENTING_ROWS = 50_000
_ROUNDING = 1e-6  # a probability may stray so far outside 0 to 1


@dataclass(frozen=True, eq=False)
class Scorer:
    """It gives `Forecasts.values` for a frame, with NaN in a row that has no score.

    Attributes:
        name: What the output calls it.
        reads: The columns that it needs.
        of_class: The class that cut-offs are about.
        is_reversed: A higher score means a lower chance of that class, as with a lender's points.
        model: The kgml model, if it is one.
        is_columns: It only reads another model's scores.
        unnamed: A class that stands for "any other", since no label or flag has named it.
    """

    name: str
    target: Column
    reads: Mapping[str, Column]
    predict: Callable[[pd.DataFrame], Floats]
    kind: Kind = "probabilities"
    of_class: str | None = None
    is_reversed: bool = False
    model: Model | None = None
    is_columns: bool = False
    unnamed: str | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.levels if isinstance(self.target, Categorical) else ()

    def open(self, table: Table) -> Table:
        """The table with its columns spelt as the scorer's. Refuses one that it cannot score."""
        if self.model is not None:
            return self.model.open(table)
        absent = [name for name in self.reads if table.find(name) is None]
        if absent:
            raise KgmlError(
                f"{table.name} lacks {first_few([*map(repr, absent)], 8, ' and more')}, which "
                f"{self.name} reads. {suggestion(absent[0], table.columns)}"
            )
        numbers = [name for name, column in self.reads.items() if isinstance(column, Numeric)]
        text = [self.target.name] if self.classes else []
        return table.aligned([*self.reads, self.target.name], text=text, numbers=numbers)


def scorer_for(model: Any, table: Table, roles: Roles, score: ScoresLike) -> Scorer:
    """The target in `roles` may be `NO_LABELS`: a model knows its own, and a batch has none."""
    if score and model is not None:
        raise KgmlError("--score takes the place of a model. Give only one of them.")
    if score:
        return _of_columns(table, roles, score)
    if model is None:
        raise KgmlError(
            "Give --model MODEL, or your own model's scores, as in --target default --score "
            "yes=risk."
        )
    if not isinstance(model, Model | str | os.PathLike) and hasattr(model, "predict"):
        return _of_estimator(model, table, roles)
    found = of_model(as_model(model))
    if roles.target.casefold() not in (NO_LABELS, found.target.name.casefold()):
        raise KgmlError(
            f"--target is {roles.target!r}, and the model predicts {found.target.name!r}. Leave "
            "--target out, and give the labels' column the model's name for it."
        )
    return found


def of_model(model: Model) -> Scorer:
    model.require_classes("`evaluate`")
    target, reads = model.schema.target_column, model.predictors
    return Scorer(
        "the model", target, reads, model.predict_proba, of_class=model.rarer_class, model=model
    )


def _of_estimator(estimator: Any, table: Table, roles: Roles) -> Scorer:
    """It meets the table's columns as it does in `correct`, on examples that have every class."""
    from kgml.classifiers.boosters import LightGbmBooster, column_names, is_lightgbm_booster
    from kgml.classifiers.own_model import EstimatorLearner

    learner = EstimatorLearner(estimator)
    if learner.learns:
        raise KgmlError(
            f"Your {type(estimator).__name__} is not fitted. Fit it first, on other rows."
        )
    labels = _Labels.read(table, roles, [])
    wrapped = LightGbmBooster(estimator) if is_lightgbm_booster(estimator) else estimator
    classes = wrapped.classes_
    examples = table.sample(_EXAMPLES, 0)
    examples = examples.iloc[np.resize(np.arange(len(examples)), max(len(examples), len(classes)))]
    examples = examples.assign(**{labels.name: np.resize(classes, len(examples))})
    others = {labels.name, *map(table.find, roles.set_aside)}
    named = column_names(wrapped) or table.columns
    needed = [name for name in map(table.find, named) if name and name not in others]
    own = Roles(
        labels.name,
        keep=tuple(needed),
        ignore=tuple(name for name in table.columns if name in others - {labels.name}),
    )
    source = Source(open_table(examples.reset_index(drop=True), name=table.name))
    fitted = learner.fit({table.name: source}, own, (), 0)
    schema, name = fitted.schema, f"your {fitted.record.about['label']}"
    reads = {name: schema[name] for name in schema.features}
    rarest = labels.rarest_of(schema.classes)
    return Scorer(name, schema.target_column, reads, fitted.probabilities, of_class=rarest)


def _of_columns(table: Table, roles: Roles, score: ScoresLike) -> Scorer:
    given = [(label, table.column(name)) for label, name in named_scores(score)]
    names = [name for _, name in given]
    if any(label is None for label, _ in given):
        raise KgmlError(f"--score takes CLASS=COL, as in yes=risk; not {names[0]!r}.")
    taken = (roles.target, *roles.set_aside, *roles.categorical)
    for name in names:
        if names.count(name) > 1 or name in map(table.find, taken):
            raise KgmlError(f"Column {name!r} is given to --score, and has another role too.")
    labels = _Labels.read(table.aligned((), numbers=names), roles, names)
    columns, rest = _classes_of_scores(given, labels)
    target = fit_categorical(labels.name, pd.Series([*columns, *filter(None, [rest])]))
    target = table.with_its_codes(target)
    places = {name: target.code(label) for label, name in columns.items()}
    reads = {name: Numeric(name, ()) for name in names}

    def probabilities(frame: pd.DataFrame) -> Floats:
        found = np.zeros((len(frame), target.n_states))
        for name, place in places.items():
            found[:, place] = reads[name].numbers(frame[name])
        if (np.abs(found - 0.5) > 0.5 + _ROUNDING).any():
            raise KgmlError(
                f"The score {names[0]!r} is a probability in {table.name}, and another table has "
                "scores outside 0 to 1. Give them on one scale."
            )
        if rest is not None:
            found[:, target.code(rest)] = 1 - found.sum(axis=1)
        return found.clip(0, 1)

    lone = next(iter(columns)) if len(columns) == 1 else None
    found = Scorer(
        name=f"the score {' and '.join(map(repr, names))}",
        target=target,
        reads=reads,
        predict=probabilities,
        of_class=lone or labels.rarest_of(target.levels),
        is_columns=True,
        unnamed=None if rest in labels.levels else rest,
    )
    if np.isinf(labels.span).any():
        raise KgmlError(f"In {table.name}, {found.name} is empty or holds an infinity. Mend it.")
    if labels.span[0] >= -_ROUNDING and labels.span[1] <= 1 + _ROUNDING:
        check_totals(labels.rows[names], table.name, complete=rest is None)
        return found
    if lone is None:
        raise KgmlError(
            f"In {table.name}, {found.name} runs from {labels.span[0]:g} to {labels.span[1]:g}. "
            "Several scores must be probabilities, from 0 to 1."
        )
    return _as_ranks(found, labels)


def _classes_of_scores(
    given: list[tuple[Any, str]], labels: "_Labels"
) -> tuple[dict[str, str], str | None]:
    """Each named class's column, and the class that has what the scores leave."""
    seen, columns = Categorical(labels.name, labels.levels, coded=labels.coded), {}
    for label, name in given:
        code = seen.code(label)
        level = str(label) if code == UNKNOWN else seen.levels[code]
        if level in columns:
            raise KgmlError(f"--score gives the class {label!r} twice. Keep one.")
        columns[level] = name
    rest = [level for level in seen.levels if level not in columns]
    absent = [level for level in columns if level not in seen.levels]
    # One class may have no row, as in a month without a default.
    if absent and rest and len(seen.levels) > 1:
        raise KgmlError(
            f"--score names the class {absent[0]!r}, which {labels.name!r} does not have. "
            + suggestion(absent[0], seen.levels)
        )
    if len(rest) > 1:
        raise KgmlError(
            "--score needs a column for every class but one, and there is none for "
            f"{', '.join(map(repr, rest[:8]))}. Add --score {rest[0]}=COL."
        )
    if absent and seen.levels:
        logger.warning("No row has %s = %s. Check its spelling.", labels.name, absent[0])
    if rest:
        return columns, rest[0]
    totals = labels.rows[list(columns.values())].sum(axis=1, skipna=False).dropna()
    if len(columns) > 1 and (seen.levels or np.allclose(totals, 1, atol=0.05)):
        return columns, None
    return columns, f"not {' or '.join(columns)}"


def _as_ranks(found: Scorer, labels: "_Labels") -> Scorer:
    """Higher is likelier, unless the labels clearly show the opposite."""
    assert isinstance(found.target, Categorical)
    (column,) = found.reads.values()
    assert isinstance(column, Numeric)
    signs = np.where(np.array(found.classes) == found.of_class, 1.0, -1.0)
    rows = labels.rows.dropna()
    is_reversed = False
    if labels.levels and len(rows):
        forecasts = Forecasts(column.numbers(rows[column.name])[:, None] * signs, "ranks")
        truth = found.target.encode(rows[labels.name])
        is_reversed = (
            LabelledRows(forecasts, truth, Design.simple(len(rows))).figure(auc).high < 0.5
        )
    signs = -signs if is_reversed else signs
    return replace(
        found,
        predict=lambda frame: column.numbers(frame[column.name])[:, None] * signs,
        kind="ranks",
        is_reversed=is_reversed,
    )


@dataclass(frozen=True, eq=False)
class _Labels:
    """One pass over the target and the scores.

    Attributes:
        rows: A sample of the labelled rows, or of all if none has a label.
        span: The least and the largest score.
    """

    name: str
    counts: Mapping[str, int]
    coded: tuple[tuple[str, str], ...]
    rows: pd.DataFrame
    span: tuple[float, float]

    @classmethod
    def read(cls, table: Table, roles: Roles, scores: list[str]) -> "_Labels":
        name = NO_LABELS if roles.target == NO_LABELS else table.find(roles.target)
        if name is None:
            raise KgmlError(
                f"{table.name} has no column {roles.target!r}. "
                f"{suggestion(roles.target, table.columns)} Without labels, leave out --target."
            )
        if name == NO_LABELS:
            logger.warning(
                "Without --target, the rows of %s are taken to have no label.", table.name
            )
        samples = [Reservoir(_ORIENTING_ROWS, np.random.default_rng(0)) for _ in range(2)]
        counts, low, high = Counter[Hashable](), np.inf, -np.inf
        for chunk in table.aligned((), text=[name]).chunks():
            chunk = chunk.reindex(columns=[name, *scores])
            labelled = has_label(chunk[name])
            samples[0].add(chunk[labelled])
            samples[1].add(chunk[~labelled])
            counts.update(chunk.loc[labelled, name].astype(object).value_counts().to_dict())
            if len(counts) > MAX_CLASSES:
                raise KgmlError(
                    f"{name!r} in {table.name} has over {MAX_CLASSES} different values, too many "
                    "for classes. For an amount, name its predictions as --score COL."
                )
            for score in scores:
                numbers = Numeric(score, ()).numbers(chunk[score])
                low = float(np.fmin.reduce(numbers, initial=low))
                high = float(np.fmax.reduce(numbers, initial=high))
        values = pd.Series(list(counts), dtype=object)
        classes = table.with_its_codes(fit_categorical(name, values))
        totals = np.bincount(classes.encode(values), list(counts.values()))
        by_class = dict(zip(classes.levels, totals.astype(int).tolist(), strict=True))
        rows = samples[0].rows if samples[0].n_seen else samples[1].rows
        return cls(name, by_class, classes.coded, rows, (low, high))

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(self.counts)

    def rarest_of(self, classes: tuple[str, ...]) -> str:
        """Of equally rare ones, the last."""
        return min(reversed(classes), key=lambda name: self.counts.get(name, 0))
