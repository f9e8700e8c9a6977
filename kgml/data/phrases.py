"""States and values in the user's own column names, levels and units."""

import math
from dataclasses import replace
from decimal import ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from functools import lru_cache
from itertools import pairwise

import pandas as pd

from kgml.data.columns import MISSING_STATE, Categorical, Column, Numeric, spelling

_FEWEST_DIGITS, _MOST_DIGITS = 4, 12
# A number of so few digits, or of so few decimals, is shown as it is: someone may have written it.
_WRITTEN_DIGITS, _WRITTEN_DECIMALS = 6, 2


def describe_value(name: str, value: object) -> str:
    if pd.isna(value):
        return f"{name} is missing"
    if isinstance(value, float):
        return f"{name} = {_number(_shortened(value, _FEWEST_DIGITS, ROUND_HALF_EVEN))}"
    return f"{name} = {spelling(value)}"


def with_short_edges(column: Column) -> Column:
    """For its labels alone: the column with as few digits in its cuts as keep them distinct.

    They are rounded down, so that the number at a bin's left edge still reads as inside the bin.
    """
    return replace(column, cuts=_short_cuts(column.cuts)) if isinstance(column, Numeric) else column


def state_label(column: Column, code: int, *, exact: bool = False) -> str:
    """A state without its column's name, for an axis: `Female`, `under 25`, `25 to <40`.

    Long edges are shortened, unless they must be `exact` because someone will score rows by them.
    """
    column = column if exact else with_short_edges(column)
    if isinstance(column, Categorical) or column.states[code] == MISSING_STATE:
        return column.states[code]
    low, high = _edges(column, code)
    if low is None:
        return "any" if high is None else f"under {high}"
    return low if low == high else f"{low} or more" if high is None else f"{low} to <{high}"


def describe_state(column: Column, code: int) -> str:
    """`sex = Female`, or `40 <= age < 55`."""
    column = with_short_edges(column)
    name, state = column.name, column.states[code]
    if isinstance(column, Categorical) or state == MISSING_STATE:
        return describe_value(name, None if state == MISSING_STATE else state)
    low, high = _edges(column, code)
    if low is None:
        return f"{name} is given" if high is None else f"{name} < {high}"
    if high is None:
        return f"{name} >= {low}"
    return f"{name} = {low}" if low == high else f"{low} <= {name} < {high}"


def _edges(column: Numeric, code: int) -> tuple[str | None, str | None]:
    """A bin's edges, with None for an open end; or its value twice, if it can hold no other."""
    edges = (-math.inf, *column.cuts, math.inf)
    low, high = edges[code : code + 2]
    if column.is_flag:
        low = high = float(high > 1)
    elif column.decimals == 0 and high - low <= 1:
        low = high = math.ceil(low)
    return None if low == -math.inf else _number(low), None if high == math.inf else _number(high)


@lru_cache(maxsize=256)
def _short_cuts(cuts: tuple[float, ...]) -> tuple[float, ...]:
    for digits in range(_FEWEST_DIGITS, _MOST_DIGITS):
        short = tuple(_shortened(cut, digits, ROUND_FLOOR) for cut in cuts)
        if all(low < high for low, high in pairwise(short)):
            return short
    return cuts


def _shortened(value: float, digits: int, rounding: str) -> float:
    """To so many significant digits, but with all of those before the decimal point."""
    number = Decimal(_number(value))
    _, written, exponent = number.as_tuple()
    if not isinstance(exponent, int):  # an infinity
        return value
    if len(written) <= _WRITTEN_DIGITS or -exponent <= _WRITTEN_DECIMALS:
        return value
    last_place = min(number.adjusted() + 1 - digits, 0)
    return float(number.quantize(Decimal(1).scaleb(last_place), rounding))


def _number(value: float) -> str:
    return f"{value:z.12g}"
