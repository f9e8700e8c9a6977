"""States and values in the user's own column names, levels and units."""

from bisect import bisect_left
from collections.abc import Iterable

import pandas as pd

from kgml.data.columns import MISSING_STATE, Categorical, Column, Numeric, spelling


def describe_value(name: str, value: object) -> str:
    if pd.isna(value):  # type: ignore[call-overload]
        return f"{name} is missing"
    return f"{name} = {_number(value) if isinstance(value, float) else spelling(value)}"


def describe_states(pairs: Iterable[tuple[Column, int]]) -> str:
    """`40 <= age < 55 and sex = Female`, from columns and their codes."""
    return " and ".join(_describe_state(column, code) for column, code in pairs)


def _describe_state(column: Column, code: int) -> str:
    if column.states[code] == MISSING_STATE:
        return describe_value(column.name, None)
    if isinstance(column, Categorical):
        return describe_value(column.name, column.states[code])
    return _describe_bin(column, code)


def _describe_bin(column: Numeric, code: int) -> str:
    low = column.cuts[code - 1] if code else None
    high = column.cuts[code] if code < len(column.cuts) else None
    first = 0 if low is None else bisect_left(column.values, low)
    after = len(column.values) if high is None else bisect_left(column.values, high)
    # An open bin also takes values that training never saw, unless the column is a flag.
    closed = (low is not None and high is not None) or column.values == (0, 1)
    if after - first == 1 and closed and not column.smooth:
        return describe_value(column.name, column.values[first])
    if low is None:
        return f"{column.name} is given" if high is None else f"{column.name} < {_number(high)}"
    if high is None:
        return f"{column.name} >= {_number(low)}"
    return f"{_number(low)} <= {column.name} < {_number(high)}"


def _number(value: float) -> str:
    return f"{value:.12g}"
