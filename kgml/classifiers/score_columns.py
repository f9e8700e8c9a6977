"""The user's own model, known only by the columns of probabilities or amounts that it gives."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd

from kgml.classifiers.mix import Mix, typical_codes
from kgml.classifiers.mix_sources import Source
from kgml.classifiers.protocol import Record
from kgml.data.arrays import Floats
from kgml.data.columns import UNKNOWN, Column, Numeric
from kgml.data.roles import Roles
from kgml.data.saving import Bundle
from kgml.data.schema import Schema, column_from_json, fit_numeric
from kgml.data.target import Amount
from kgml.errors import KgmlError, suggestion
from kgml.stats.comparison import LEAST_CHANCE
from kgml.stats.softmax import log_normalised

logger = logging.getLogger(__name__)

ScoresLike: TypeAlias = Mapping[Any, str] | Sequence[str] | None  # or as text: CLASS=COL, or COL

_ROUNDING = 0.005  # of each score, if it was written with two decimals


@dataclass(frozen=True, eq=False)
class Scores:
    """A row that lacks a score gets the table's class shares, or its mean."""

    kind: ClassVar[str] = "scores"

    schema: Schema
    record: Record
    rest: str | None  # the class that has what the scores leave

    def log_probs(self, frame: pd.DataFrame) -> Floats:
        classes, about = self.schema.classes, self.record.about
        if self.schema.is_amount:
            target, (name,) = Amount.of(self.schema.target_column), about["scores"].values()
            return log_normalised(np.nan_to_num(target.to_logits(_predictions(frame[name], ""))))
        probabilities = np.zeros((len(frame), len(classes)))
        for label, name in about["scores"].items():
            probabilities[:, classes.index(label)] = _probabilities(frame[name], "")
        if self.rest is not None:
            probabilities[:, classes.index(self.rest)] = 1 - probabilities.sum(axis=1)
        probabilities[np.isnan(probabilities).any(axis=1)] = [
            about["class_shares"][c] for c in classes
        ]
        return log_normalised(np.log(probabilities.clip(LEAST_CHANCE)))

    def pack(self, folder: Path) -> Bundle:
        return Bundle({"rest": self.rest}, {})

    @classmethod
    def unpack(cls, saved: Bundle, schema: Schema, record: Record, folder: Path) -> Self:
        """An estimator is saved as the `columns` that have to take its place."""
        columns = saved.fields.get("columns")
        if columns:
            schema = Schema((*map(column_from_json, columns), schema.target_column), schema.target)
            about = record.about | {"scores": saved.fields["scores"]}
            record = Record({**record.typical, **saved.fields["typical"]}, about)
        return cls(schema, record, saved.fields["rest"])


class ScoresLearner:
    learns = False

    def __init__(self, scores: Mapping[Any, str] | Sequence[str]) -> None:
        self._given = named_scores(scores)

    def roles(self, given: Roles) -> Roles:
        """The scores describe the rows too: the table may have been selected by them."""
        names = tuple(name for _, name in self._given)
        taken = (given.target, *given.set_aside, *given.not_predictors)
        others = {name.casefold() for name in (*taken, *given.categorical)}
        for name in names:
            if name.casefold() in others:
                raise KgmlError(f"Column {name!r} is given to --score, and has another role too.")
            others.add(name.casefold())
        return replace(given, numeric=(*given.numeric, *names))

    def fit(
        self, sources: Mapping[str, Source], roles: Roles, classes: Sequence[object], seed: int
    ) -> Scores:
        mix = Mix.open(sources, roles, holds_out=False, seed=seed)
        if mix.roles.is_amount:
            return self._of_amount(mix, seed)
        target, rows, table = mix.classes(classes, None), mix.sample, mix.first
        scores: dict[str, str] = {}
        for label, name in self._given:
            if label is None:
                raise KgmlError(f"--score takes CLASS=COL, as in yes=risk; not {name!r}.")
            code = target.code(label)
            if code == UNKNOWN:
                raise KgmlError(
                    f"--score names the class {label!r}, which {target.name!r} does not have. "
                    + suggestion(str(label), target.levels)
                )
            if target.levels[code] in scores:
                raise KgmlError(f"--score gives the class {label!r} twice. Keep one.")
            scores[target.levels[code]] = table.column(name)

        # A class that only the knowledge has needs no score.
        seen = [target.levels[code] for code in np.unique(target.encode(rows[target.name]))]
        rest = [label for label in seen if label not in scores]
        if len(rest) > 1:
            raise KgmlError(
                f"--score needs a column for every class but one, and there is none for "
                f"{', '.join(map(repr, rest[:8]))}. Add --score {rest[0]}=COL."
            )
        rest = rest or [label for label in target.levels if label not in scores]
        _check_scores(rows[list(scores.values())], table.name, complete=not rest)
        return _reading(scores, target, next(iter(rest), None), mix, seed)

    def _of_amount(self, mix: Mix, seed: int) -> Scores:
        target, table, (label, name) = mix.amount, mix.first, self._given[0]
        if len(self._given) > 1 or (label is not None and table.find(str(label)) != target.name):
            raise KgmlError(
                f"{target.name!r} is an amount, so --score takes the one column of your model's "
                f"predictions, as in --score {name}. For classes, add --categorical {target.name}."
            )
        name = table.column(name)
        gaps = np.isnan(_predictions(mix.sample[name], f" in {table.name}"))
        if mix.sample[name].nunique() < 2:
            raise KgmlError(
                f"The score {name!r} in {table.name} is empty or constant. Check the column."
            )
        if gaps.any():
            logger.warning(
                "%s labelled rows of %s lack the score %r. For such a row, the mean stands in for "
                "the score.",
                *(f"{gaps.sum():,}", table.name, name),
            )
        return _reading({target.name: name}, target, None, mix, seed)


def _reading(
    scores: dict[str, str], target: Column, rest: str | None, mix: Mix, seed: int
) -> Scores:
    # Without a state for gaps, `predict` counts the rows that have one.
    columns = (replace(fit_numeric(n, mix.sample[n]), missing=False) for n in scores.values())
    schema = Schema((*columns, target), target.name)
    about = mix.about(schema, seed, library="numpy")
    about |= {"label": Scores.kind, "supplied": True, "scores": scores}
    return Scores(schema, Record(typical_codes(schema, mix.sample), about), rest)


def named_scores(scores: ScoresLike) -> list[tuple[Any, str]]:
    """Each class, with its column."""
    if isinstance(scores, Mapping):
        return list(scores.items())
    return [*map(_pair, [scores] if isinstance(scores, str) else scores or ())]


def _pair(text: str) -> tuple[str | None, str]:
    """The class and the column. An amount's has no class."""
    label, sign, name = text.rpartition("=")  # a class such as <=50K has one too
    if not name or (sign and not label):
        raise KgmlError(f"--score takes CLASS=COL, as in yes=risk; not {text!r}.")
    return label or None, name


def _predictions(values: pd.Series, where: str) -> Floats:
    numbers = Numeric(str(values.name), ()).numbers(values)
    if np.isinf(numbers).any():
        raise KgmlError(f"The score {values.name!r}{where} holds an infinity. Correct that cell.")
    return numbers


def _probabilities(values: pd.Series, where: str) -> Floats:
    numbers = Numeric(str(values.name), ()).numbers(values)
    wrong = numbers[(numbers < -LEAST_CHANCE) | (numbers > 1 + LEAST_CHANCE)]
    if len(wrong):
        fix = "If these are points or log odds, turn them into probabilities first."
        if wrong.min() > 0 and wrong.max() <= 100:
            fix = "If these are percentages, divide them by 100."
        raise KgmlError(
            f"The score {values.name!r}{where} holds {wrong[0]:g}, and must be a probability, "
            f"from 0 to 1. {fix}"
        )
    return numbers


def _check_scores(scores: pd.DataFrame, table: str, complete: bool) -> None:
    check_totals(scores, table, complete)
    names, gaps = " and ".join(map(repr, scores.columns)), scores.isna().any(axis=1)
    if (scores[~gaps].nunique() < 2).any():
        raise KgmlError(f"The score {names} in {table} is empty or constant. Check the column.")
    if gaps.any():
        logger.warning(
            "%s labelled rows of %s lack the score %s. For such a row, the class shares stand in "
            "for the score.",
            *(f"{gaps.sum():,}", table, names),
        )


def check_totals(scores: pd.DataFrame, table: str, complete: bool) -> None:
    """Each row's probabilities add up to at most 1, or to 1 if they are `complete`."""
    totals = np.sum([_probabilities(scores[name], f" in {table}") for name in scores], axis=0)
    excess = np.abs(totals - 1) if complete else totals - 1
    wrong = totals[excess > _ROUNDING * scores.shape[1]]
    if len(wrong):
        names = " and ".join(map(repr, scores.columns))
        raise KgmlError(
            f"In {len(wrong):,} rows of {table} the scores {names} add up to a number such as "
            f"{wrong[0]:g}. Give probabilities that add up to {'' if complete else 'at most '}1."
        )
