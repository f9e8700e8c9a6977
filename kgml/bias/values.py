"""The values that `make-biased` drops, as conditions whose text `--where` reads back."""

import math
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.data.columns import MISSING_STATE, UNKNOWN, Categorical, Column, Numeric
from kgml.data.conditions import Comparison, Condition
from kgml.data.schema import fit_categorical
from kgml.data.table import Table
from kgml.errors import KgmlError, suggestion

_RANGE = re.compile(r"\[(.+),(.+)\)")


def in_state(column: Column, state: int) -> Condition:
    """A level, a bin or the missing cells."""
    label = column.states[state]
    compares = isinstance(column, Numeric) and label.startswith(("<", ">"))
    written = f"{column.name}{'' if compares else '='}{label}"
    return Condition.of(column, np.arange(column.n_states) == state, written)


def read_where(text: str, table: Table, rows: pd.DataFrame) -> Condition:
    """Read `sex=Female`, `sex!=Female`, `age>=50`, `age=[25, 40)` or `job=(missing)`."""
    given = Comparison.parse(text)
    given = given._replace(name=table.column(given.name))
    name, sign, value = given
    if sign in ("=", "!=") and value == MISSING_STATE:
        found = in_state(Categorical(name, (), missing=True), 0)
    elif rows[name].isna().all():
        raise KgmlError(f"{given}: column {name!r} of {table.name} is empty. Name another.")
    elif pd.api.types.is_any_real_numeric_dtype(rows[name]):
        between = np.array([False, True, False])
        found = Condition.of(Numeric(name, _bounds(given)), between, given.text)
    elif sign in ("=", "!="):
        column = table.with_its_codes(fit_categorical(name, rows[name]))
        found = in_state(column, level_code(column, value))
    else:
        raise KgmlError(
            f"{given}: column {name!r} does not hold numbers. "
            f"For a level, write '{name}={sign}{value}'."
        )
    return replace(found, holds=~found.holds, written=given.text) if sign == "!=" else found


def level_code(column: Categorical, level: object) -> int:
    state = column.code(level)
    if state == UNKNOWN:
        hint = suggestion(str(level), column.levels)
        raise KgmlError(f"Column {column.name!r} has no value {level!r}. {hint}")
    return state


def _bounds(given: Comparison) -> tuple[float, float]:
    """The numbers that a comparison names, as a range closed on the left."""
    both = _RANGE.fullmatch(given.value) if given.sign in ("=", "!=") else None
    try:
        numbers = [float(text) for text in (both.groups() if both else [given.value])]
    except ValueError:
        numbers = [math.nan]
    if not np.isfinite(numbers).all() or numbers != sorted(numbers):
        raise KgmlError(
            f"{given}: the column holds numbers, so give a number, "
            "or a rising range such as [25, 40)."
        )
    if both:
        return numbers[0], numbers[1]
    at, above = numbers[0], math.nextafter(numbers[0], math.inf)
    return {
        "=": (at, above),
        "!=": (at, above),
        "<": (-math.inf, at),
        "<=": (-math.inf, above),
        ">": (above, math.inf),
        ">=": (at, math.inf),
    }[given.sign]
