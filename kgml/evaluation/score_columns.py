"""A model that is known only by its scores in the table: probabilities, points or amounts."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kgml.classifiers.score_columns import ScoresLike, check_totals, named_scores
from kgml.data.arrays import Floats
from kgml.data.columns import UNKNOWN, Categorical, Numeric
from kgml.data.roles import Roles, with_kind_of_target
from kgml.data.schema import fit_categorical
from kgml.data.table import Table
from kgml.errors import KgmlError, suggestion
from kgml.evaluation.labels import NO_LABELS, Labels, target_in
from kgml.evaluation.scorer import Scorer, of_predictions
from kgml.stats.design import Design
from kgml.stats.metrics import LabelledRows
from kgml.stats.performance import Forecasts, auc

logger = logging.getLogger(__name__)

_ROUNDING = 1e-6  # a probability may stray so far outside 0 to 1


def of_columns(table: Table, roles: Roles, score: ScoresLike) -> Scorer:
    given = [(label, table.column(name)) for label, name in named_scores(score)]
    names = [name for _, name in given]
    taken = (roles.target, *roles.set_aside, *roles.categorical)
    for name in names:
        if names.count(name) > 1 or name in map(table.find, taken):
            raise KgmlError(f"Column {name!r} is given to --score, and has another role too.")
    if any(label is None for label, _ in given):
        return _of_an_amount(table, roles, names)
    labels = Labels.read(table.aligned((), numbers=names), target_in(table, roles), names)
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


def _of_an_amount(table: Table, roles: Roles, names: list[str]) -> Scorer:
    target = target_in(table, roles)
    if len(names) > 1 or target == NO_LABELS or not with_kind_of_target(table, roles).is_amount:
        raise KgmlError(
            f"--score takes CLASS=COL, as in yes={names[0]}. A column without CLASS= is for the "
            "predictions of an amount, which --target must name. If that amount has few different "
            "numbers, add --numeric."
        )
    column = Numeric(names[0], ())

    def predict(frame: pd.DataFrame) -> Floats:
        numbers = column.numbers(frame[column.name])
        if np.isinf(numbers).any():
            raise KgmlError(f"The score {column.name!r} holds an infinity. Correct that cell.")
        return numbers

    found = of_predictions(f"the score {column.name!r}", target, {column.name: column}, predict)
    return replace(found, is_columns=True)


def _classes_of_scores(
    given: list[tuple[Any, str]], labels: Labels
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


def _as_ranks(found: Scorer, labels: Labels) -> Scorer:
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
