"""Make a biased table by dropping rows that hold chosen values."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from kgml.bias.ranking import METHODS, rank_values
from kgml.bias.values import in_state, level_code, read_where
from kgml.data.arrays import Bools
from kgml.data.columns import Categorical, Column
from kgml.data.conditions import Condition
from kgml.data.grid import fit_bands
from kgml.data.roles import Roles, as_roles, check_strata, open_for_model
from kgml.data.schema import fit_target
from kgml.data.table import Table, TableLike
from kgml.errors import KgmlError, suggestion
from kgml.notes import each_note_once

logger = logging.getLogger(__name__)

FEWEST_ROWS = 200
SMALL_SHARE = 0.1
_NOTED_SKIPS = 5


@dataclass(frozen=True)
class Shift:
    """The share of rows that hold a value, before and after."""

    value: str
    before: float
    after: float
    rows_removed: int
    importance: float | None = None


@dataclass(frozen=True)
class Removal:
    """What was removed, and how. A row that holds two of the values counts under both."""

    method: str  # rf, shap or where
    drop: float
    only_class: str | None
    seed: int
    rows_before: int
    rows_after: int
    values: tuple[Shift, ...]
    classes: tuple[Shift, ...]  # or the bands of an amount
    skipped: dict[str, str]  # each value that ranked higher, and why it was passed over
    is_amount: bool = False

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True, eq=False)
class Biased:
    rows: pd.DataFrame  # in their order, indexed by their position in the whole table
    removal: Removal


@each_note_once()
def make_biased(
    data: TableLike,
    target: str | Roles,
    *,
    method: str | None = None,
    top: int | None = None,
    per_column: int | None = None,
    where: str | Sequence[str] = (),
    drop: float = 1.0,
    only_class: object = None,
    seed: int = 0,
) -> Biased:
    """Drop the share `drop` of the rows that hold any of some values.

    The values are either named by `where` (`"sex=Female"`, `"age>=50"`), or they are the `top` (2)
    most important by `method` (`"rf"` or `"shap"`), at most `per_column` (1) from each column.
    With `only_class`, only rows of that class go, so the selection depends on the outcome. For an
    amount it is a range, as in `">1200"` or `"[0, 500)"`.
    """
    conditions = [where] if isinstance(where, str) else list(where)
    _check_options(method, top, per_column, conditions, drop)
    table, roles = open_for_model(data, as_roles(target))
    check_strata(table, roles)
    rows = table.frame()
    classes: Column = (fit_bands if roles.is_amount else fit_target)(
        roles.target, rows[roles.target]
    )
    classes = table.with_its_codes(classes)
    labels = classes.encode(rows[roles.target])
    only_name, only = None, None
    if only_class is not None:
        only_name, only = _read_only_class(only_class, classes, table, rows)
    exposed = np.ones(len(rows), dtype=bool) if only is None else only.mask(rows)
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(rows))

    def keep(values: Sequence[Condition]) -> Bools:
        hit = exposed & np.any([value.mask(rows) for value in values], axis=0)
        kept = np.ones(len(rows), dtype=bool)
        kept[order[hit[order]][: round(drop * hit.sum())]] = False
        return kept

    def shortfall(kept: Bools) -> str | None:
        if kept.sum() < FEWEST_ROWS:
            return f"only {kept.sum():,} rows, and {FEWEST_ROWS} are needed"
        if len(np.unique(labels[kept & (labels >= 0)])) < 2:
            return f"fewer than two {'bands of the amount' if roles.is_amount else 'classes'}"
        return None

    short = shortfall(np.ones(len(rows), dtype=bool))
    if short:
        raise KgmlError(f"{table.name} has {short}. Use a larger table.")
    chosen: Sequence[tuple[Condition, float | None]]
    skipped: dict[str, str] = {}
    if conditions:
        chosen = [(read_where(text, table, rows), None) for text in conditions]
        for value, _ in chosen:
            if not (exposed & value.mask(rows)).any():
                among = "" if only is None else f" with {only.text}"
                raise KgmlError(f"No row of {table.name}{among} has {value.text}. Change --where.")
    else:
        ranked = rank_values(rows[labels >= 0], roles, method or "rf", rng)
        chosen, skipped = _choose(ranked, top or 2, per_column or 1, keep, shortfall)

    kept = keep([value for value, _ in chosen])
    short = shortfall(kept)
    if short:
        raise KgmlError(f"That would leave {short}. Lower --drop, or narrow --where.")
    if kept.all():
        raise KgmlError(f"--drop {drop:g} is too small to remove a row. Raise it.")
    if kept.mean() < SMALL_SHARE:
        logger.warning(
            "Only %.1f%% of the rows are left. Lower --drop to keep more.", 100 * kept.mean()
        )

    def shift(value: Condition, importance: float | None = None) -> Shift:
        held = value.mask(rows)
        removed = int((held & ~kept).sum())
        return Shift(value.text, float(held.mean()), float(held[kept].mean()), removed, importance)

    removal = Removal(
        method="where" if conditions else method or "rf",
        drop=drop,
        only_class=only_name,
        seed=seed,
        rows_before=len(rows),
        rows_after=int(kept.sum()),
        values=tuple(shift(*pair) for pair in chosen),
        classes=tuple(shift(in_state(classes, state)) for state in range(classes.n_states)),
        skipped=skipped,
        is_amount=roles.is_amount,
    )
    return Biased(rows[kept], removal)


def _read_only_class(
    given: object, target: Column, table: Table, rows: pd.DataFrame
) -> tuple[str, Condition]:
    """Its name for the record, and the rows that it means."""
    if isinstance(target, Categorical):
        code = level_code(target, given)
        return target.levels[code], in_state(target, code)
    text = str(given).strip()
    sign = "" if text.startswith(("<", ">", "=", "!=")) else "="
    found = read_where(f"{target.name}{sign}{text}", table, rows)
    if not found.mask(rows).any():
        raise KgmlError(
            f"No row of {table.name} has {found.text}. For an amount, --only-class is a range, "
            "such as '>1200'."
        )
    return found.text, found


def _check_options(
    method: str | None, top: int | None, per_column: int | None, where: list[str], drop: float
) -> None:
    ranking = {"--method": method, "--top": top, "--per-column": per_column}
    for flag, given in ranking.items():
        if where and given is not None:
            raise KgmlError(
                f"--where names the values, so {flag} has nothing to do. Give only one of the two."
            )
        if isinstance(given, int) and given < 1:
            raise KgmlError(f"{flag} must be at least 1, not {given}.")
    if method is not None and method not in METHODS:
        raise KgmlError(f"There is no --method {method!r}. {suggestion(method, METHODS)}")
    if not 0 < drop <= 1:
        raise KgmlError(f"--drop is a share above 0 and up to 1, such as 0.8, not {drop:g}.")


def _choose(
    ranked: list[tuple[Condition, float]],
    top: int,
    per_column: int,
    keep: Callable[[Sequence[Condition]], Bools],
    shortfall: Callable[[Bools], str | None],
) -> tuple[list[tuple[Condition, float]], dict[str, str]]:
    """Go down the ranking, passing over values that would leave too little or change nothing."""
    chosen: dict[Condition, float] = {}
    skipped: dict[str, str] = {}
    taken: Counter[str] = Counter()
    left = None
    for value, importance in ranked:
        if len(chosen) == top:
            break
        if taken[value.column.name] == per_column:
            continue
        kept = keep([*chosen, value])
        short = shortfall(kept)
        if short:
            skipped[value.text] = f"it would leave {short}"
        elif kept.mean() < SMALL_SHARE:
            skipped[value.text] = f"it would leave only {kept.mean():.1%} of the rows"
        elif kept.sum() == (left or len(kept)):
            skipped[value.text] = "it would remove no further row"
        else:
            chosen[value], left = importance, kept.sum()
            taken[value.column.name] += 1

    for text, reason in list(skipped.items())[:_NOTED_SKIPS]:
        logger.info("Skipped %s: %s.", text, reason)
    if len(skipped) > _NOTED_SKIPS:
        logger.info("Skipped %d more values; the record lists them.", len(skipped) - _NOTED_SKIPS)
    if not chosen:
        raise KgmlError(
            f"No value can be dropped while leaving at least {FEWEST_ROWS} rows, a tenth of the "
            "table and two classes. Change --drop, or use a larger table."
        )
    if len(chosen) < top:
        logger.warning("Only %d of the %d values asked for could be dropped.", len(chosen), top)
    return list(chosen.items()), skipped
