"""The user's own model, known only by the columns of probabilities that it gives."""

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
from kgml.data.columns import UNKNOWN, Numeric
from kgml.data.roles import Roles
from kgml.data.saving import Bundle
from kgml.data.schema import Schema, column_from_json, fit_numeric
from kgml.errors import KgmlError, suggestion
from kgml.stats.comparison import LEAST_CHANCE
from kgml.stats.softmax import log_normalised

logger = logging.getLogger(__name__)

ScoresLike: TypeAlias = Mapping[Any, str] | Sequence[str] | None  # or as text: CLASS=COL

_ROUNDING = 0.005  # of each score, if it was written with two decimals


@dataclass(frozen=True, eq=False)
class Scores:
    """A row that lacks a score gets the table's class shares."""

    kind: ClassVar[str] = "scores"

    schema: Schema
    record: Record
    rest: str | None  # the class that has what the scores leave

    def log_probs(self, frame: pd.DataFrame) -> Floats:
        classes, about = self.schema.classes, self.record.about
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
        target, rows, table = mix.classes(classes, None), mix.sample, mix.first
        scores: dict[str, str] = {}
        for label, name in self._given:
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
        check_totals(rows[list(scores.values())], table.name, complete=not rest)
        # Without a state for gaps, `predict` counts the rows that have one.
        columns = (replace(fit_numeric(n, rows[n]), missing=False) for n in scores.values())
        schema = Schema((*columns, target), target.name)
        about = mix.about(schema, seed, library="numpy")
        about |= {"label": Scores.kind, "supplied": True, "scores": scores}
        return Scores(schema, Record(typical_codes(schema, rows), about), next(iter(rest), None))


def named_scores(scores: ScoresLike) -> list[tuple[Any, str]]:
    """Each class, with its column."""
    if isinstance(scores, Mapping):
        return list(scores.items())
    return [*map(_pair, [scores] if isinstance(scores, str) else scores or ())]


def _pair(text: str) -> tuple[str, str]:
    label, _, name = text.rpartition("=")  # a class such as <=50K has one too
    if not label or not name:
        raise KgmlError(f"--score takes CLASS=COL, as in yes=risk; not {text!r}.")
    return label, name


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


def check_totals(scores: pd.DataFrame, table: str, complete: bool) -> None:
    totals = np.sum([_probabilities(scores[name], f" in {table}") for name in scores], axis=0)
    names, gaps = " and ".join(map(repr, scores.columns)), np.isnan(totals)
    if (scores[~gaps].nunique() < 2).any():
        raise KgmlError(f"The score {names} in {table} is empty or constant. Check the column.")
    excess = np.abs(totals - 1) if complete else totals - 1
    wrong = totals[excess > _ROUNDING * scores.shape[1]]
    if len(wrong):
        raise KgmlError(
            f"In {len(wrong):,} rows of {table} the scores {names} add up to a number such as "
            f"{wrong[0]:g}. Give probabilities that add up to {'' if complete else 'at most '}1."
        )
    if gaps.any():
        logger.warning(
            "%s labelled rows of %s lack the score %s. Such a row starts from the class shares.",
            *(f"{gaps.sum():,}", table, names),
        )
