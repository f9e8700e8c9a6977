"""Any scikit-learn estimator or pipeline. A fitted one is used as it is; another is cloned."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from kgml.classifiers.boosters import (
    LightGbmBooster,
    column_names,
    fitted_levels,
    is_lightgbm_booster,
)
from kgml.classifiers.mix import Mix, typical_codes
from kgml.classifiers.mix_sources import Source
from kgml.classifiers.own_model_fitting import fit_weighted
from kgml.classifiers.own_model_inputs import prepared, typed_like
from kgml.classifiers.protocol import HeldRows, Record, predicted
from kgml.classifiers.score_columns import Scores
from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.columns import Numeric, spelling
from kgml.data.roles import Roles
from kgml.data.saving import Bundle
from kgml.data.schema import Schema, column_to_json, fit_numeric
from kgml.data.target import Amount
from kgml.errors import KgmlError, suggestion
from kgml.stats.comparison import LEAST_CHANCE
from kgml.stats.design import cluster_codes
from kgml.stats.folds import cross_fitted, deal_folds
from kgml.stats.softmax import log_normalised

logger = logging.getLogger(__name__)

_EXAMPLES = 2000  # rows, to try the estimator on and to describe its scores
_FOLDS = 3  # more fits of the user's regressor, whose errors show its spread


@dataclass(frozen=True, eq=False)
class Estimator:
    kind: ClassVar[str] = "estimator"

    schema: Schema
    record: Record
    estimator: Any
    classes: Ints  # the class of each column of its `predict_proba`; none for a regressor
    examples: pd.DataFrame  # rows with the columns and types that it expects
    named: bool = True  # False if it was fitted to an array
    new_levels: bool = False  # True if it may know categories that `examples` lack

    def log_probs(self, frame: pd.DataFrame) -> Floats:
        if self.schema.is_amount:
            amounts = np.ravel(self._called("predict", frame)) if len(frame) else np.empty(0)
            if not np.isfinite(amounts).all():
                raise KgmlError(f"Your {_name(self.estimator)} predicted NaN or an infinity.")
            return log_normalised(Amount.of(self.schema.target_column).to_logits(amounts))
        return log_normalised(np.log(self.probabilities(frame).clip(LEAST_CHANCE)))

    def probabilities(self, frame: pd.DataFrame) -> Floats:
        """As the estimator gives them, zeros included."""
        probabilities = np.zeros((len(frame), len(self.schema.classes)))
        if len(frame):
            probabilities[:, self.classes] = self._called("predict_proba", frame)
        return probabilities

    def _called(self, method: str, frame: pd.DataFrame) -> Floats:
        rows = typed_like(self.examples, frame, new_levels=self.new_levels)
        with _blamed(self.estimator, "score the rows"):
            return np.asarray(
                getattr(self.estimator, method)(rows if self.named else rows.to_numpy())
            )

    def pack(self, folder: Path) -> Bundle:
        return self._stand_in

    @cached_property
    def _stand_in(self) -> Bundle:
        """Only pickle could save it. So what is saved reads its scores, as `Scores`."""
        classes, own = self.schema.classes, self.classes
        prefix = "score_"
        while any(name.casefold().startswith(prefix) for name in self.schema.names):
            prefix = f"own_{prefix}"
        if self.schema.is_amount:
            target = self.schema.target_column.name
            scores, rest, source = {target: prefix + target}, None, "predictions"
            probabilities = pd.DataFrame(predicted(self, self.examples))
        else:
            scores, rest = (
                {classes[code]: prefix + classes[code] for code in own[1:]},
                classes[own[0]],
            )
            probabilities = pd.DataFrame(np.exp(self.log_probs(self.examples))[:, own[1:]])
            source = "probabilities of all classes but the first"
        probabilities.columns = pd.Index(scores.values())
        schema = Schema(tuple(fit_numeric(name, probabilities[name]) for name in scores.values()))
        logger.warning(
            "The correction is saved, and your %s is not. The saved model needs its scores: give "
            "new rows the column %s, from its %s.",
            *(self.record.about["label"], " and ".join(map(repr, scores.values())), source),
        )
        fields = {"rest": rest, "scores": scores}
        columns = [column_to_json(column) for column in schema.columns]
        return Bundle(
            fields | {"columns": columns, "typical": typical_codes(schema, probabilities)}, {}
        )

    @classmethod
    def unpack(cls, saved: Bundle, schema: Schema, record: Record, folder: Path) -> Scores:
        return Scores.unpack(saved, schema, record, folder)


class EstimatorLearner:
    def __init__(self, estimator: Any) -> None:
        if is_lightgbm_booster(estimator):
            self._estimator, self.learns = LightGbmBooster(estimator), False
            self.is_regressor = self._estimator.is_regressor
            return
        is_estimator = not isinstance(estimator, type) and hasattr(estimator, "fit")
        self.is_regressor = (
            is_estimator and hasattr(estimator, "__sklearn_tags__") and is_regressor(estimator)
        )
        if not (self.is_regressor or (is_estimator and hasattr(estimator, "predict_proba"))):
            raise KgmlError(
                "A classifier is a name such as 'lightgbm', a scikit-learn estimator that has "
                f"predict_proba or is a regressor, or a LightGBM Booster; not {estimator!r}. For "
                "any other model, put its scores into a column, and name that with `score=`."
            )
        self._estimator, self.learns = estimator, True
        with suppress(NotFittedError):
            check_is_fitted(estimator)
            self.learns = False

    def roles(self, given: Roles) -> Roles:
        return given

    def fit(
        self, sources: Mapping[str, Source], roles: Roles, classes: Sequence[object], seed: int
    ) -> Estimator:
        mix = Mix.open(sources, roles, holds_out=False, seed=seed)
        schema, estimator = mix.fit_schema(classes, None), self._estimator
        self._check_kind(schema)
        # In the table's own types, which a reference's rows have lost.
        own = next(iter(mix.sources.values())).sample
        examples = own.iloc[:: 1 + len(own) // _EXAMPLES]
        about = mix.about(schema, seed, library="scikit-learn")
        about |= {"label": _name(estimator), "supplied": not self.learns}
        record = Record(typical_codes(schema, mix.sample), about)
        if not self.learns:
            return _as_it_is(estimator, schema, record, examples, mix)

        labels, weights = mix.labels_and_weights(schema)
        # A stream of its own, lest the draws follow those that made a simulated table.
        rng, used = np.random.default_rng([seed, 1]), weights > 0
        rows = typed_like(examples[list(schema.features)], mix.sample[used], new_levels=True)
        estimator, rows = prepared(clone(estimator), schema, rows)
        unset = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: seed for name in unset if name.endswith("random_state")})
        target = schema.target_column
        held = None
        if isinstance(target, Numeric):
            names = target.numbers(mix.sample[target.name])[used]
            with _blamed(self._estimator, "be fitted"):
                held = _cross_fitted(estimator, rows, names, mix, rng)
        else:
            names = np.asarray(target.decode(labels[used], rng))
        with _blamed(self._estimator, "be fitted"):
            columns = fit_weighted(estimator, rows, names, weights[used], rng)
        return Estimator(
            schema,
            replace(record, rows=mix.real_rows(schema), held_rows=held),
            estimator,
            target.encode(pd.Series(columns)),
            rows.iloc[:: 1 + len(rows) // _EXAMPLES],
        )

    def _check_kind(self, schema: Schema) -> None:
        target, name = schema.target_column.name, _name(self._estimator)
        if schema.is_amount and not self.is_regressor:
            raise KgmlError(
                f"{target!r} is an amount, and your {name} predicts classes. Give a regressor, or "
                f"if the numbers are codes, Roles(categorical={target!r})."
            )
        if self.is_regressor and not schema.is_amount:
            raise KgmlError(
                f"{target!r} has classes, and your {name} predicts an amount. Give a classifier "
                f"that has predict_proba, or for an amount Roles(numeric={target!r})."
            )


def _cross_fitted(
    estimator: Any, rows: pd.DataFrame, amounts: Floats, mix: Mix, rng: np.random.Generator
) -> HeldRows:
    """For the rows of the mix that have a weight. A forest, say, memorises its own rows."""
    used = mix.sample_weights > 0
    frame, weights = mix.sample[used], mix.sample_weights[used]
    clusters = mix.roles.clusters(frame)
    groups = np.arange(len(frame)) if clusters is None else cluster_codes(clusters)

    def predict(held: Bools) -> Floats:
        own = clone(estimator)
        fit_weighted(own, rows[~held], amounts[~held], weights[~held], rng)
        return np.ravel(own.predict(rows[held]))

    return HeldRows(frame, cross_fitted(deal_folds(groups, amounts, _FOLDS, rng), predict), weights)


def _as_it_is(
    estimator: Any, schema: Schema, record: Record, examples: pd.DataFrame, mix: Mix
) -> Estimator:
    """With the columns that it was fitted to. It may rely only on those that kgml predicts from."""
    table, target = mix.first, schema.target_column
    classes = target.encode(pd.Series([] if schema.is_amount else estimator.classes_))
    if (classes < 0).any():
        raise KgmlError(
            f"The estimator's classes are {list(map(spelling, estimator.classes_))}, and those of "
            f"{target.name!r} are {list(target.states)}. Spell them alike: recode {target.name!r} "
            "as it was for fitting. Or put the estimator's probabilities into a column, and say "
            f"whose they are, as in score={{{target.states[-1]!r}: COL}}."
        )
    names = column_names(estimator)
    wanted = _by_position(estimator, schema, mix) if names is None else _by_name(names, mix)
    found = [name for name in wanted if name in table.columns]
    levels = fitted_levels(estimator, examples[found]) if found == wanted else {}
    kinds = pd.DataFrame({name: pd.Categorical([], pd.Index(own)) for name, own in levels.items()})
    categories = typed_like(kinds, examples, new_levels=False)
    examples = examples[found].reset_index(drop=True).assign(**{x: categories[x] for x in levels})
    fitted = Estimator(schema, record, estimator, classes, examples, names is not None, not levels)
    try:
        scores = fitted.log_probs(examples)
    except KgmlError as error:
        # Only trying can tell: a pipeline does without the columns that it drops.
        absent = [name for name in wanted if name not in found]
        if absent:
            unread = [name for name in table.columns if name not in (*found, target.name)]
            raise KgmlError(
                f"{table.name} lacks {', '.join(map(repr, absent[:8]))}, which your "
                f"{_name(estimator)} was fitted to. "
                + (suggestion(absent[0], unread) if unread else "Add what it lacks.")
            ) from error
        raise
    spare = [name for name in found if name not in schema.features]
    if not np.allclose(fitted.log_probs(examples.drop(columns=spare)), scores, atol=1e-4):
        raise KgmlError(
            f"The estimator relies on some of {spare[:8]}, which kgml does not predict from. Name "
            "them in Roles(keep=...), or give its probabilities as a column, with `score=`."
        )
    read = tuple(column for column in schema.columns if column.name in (*found, target.name))
    return replace(fitted, schema=Schema(read, target.name))


def _by_name(names: Sequence[str], mix: Mix) -> list[str]:
    """In the table's spelling. LightGBM writes a name's spaces as underscores."""
    spelt = {name.replace(" ", "_"): name for name in mix.first.columns}
    return [mix.first.find(name) or spelt.get(name, name) for name in names]


def _by_position(estimator: Any, schema: Schema, mix: Mix) -> list[str]:
    """For one that was fitted to an array: the table's columns in order, or else its predictors."""
    others = (mix.roles.target, mix.roles.weight, mix.roles.group)
    every = [name for name in mix.first.columns if name not in others]
    if mix.roles.strata in every and mix.roles.strata not in mix.roles.keep:
        every.remove(mix.roles.strata)
    width = getattr(estimator, "n_features_in_", len(every))
    for names in (every, list(schema.features)):
        if len(names) == width:
            return names
    raise KgmlError(
        f"Your {_name(estimator)} was fitted to an array of {width} columns, and {mix.first.name} "
        f"has {len(schema.features)} predictors: {', '.join(schema.features[:12])}. Give a table "
        "with its columns alone, in their order, or give its probabilities with `score=`."
    )


def _name(estimator: Any) -> str:
    return "Booster" if isinstance(estimator, LightGbmBooster) else type(estimator).__name__


@contextmanager
def _blamed(estimator: Any, failed_to: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each library has errors of its own, such as LightGBMError
        raise KgmlError(f"Your {_name(estimator)} could not {failed_to}: {error}") from error
