"""Read a marginal table from a file, as statistics offices lay them out."""

import logging
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from kgml.data.columns import MISSING_STATE, UNKNOWN, Categorical, Column, spelling
from kgml.data.table import Table
from kgml.errors import KgmlError, suggestion
from kgml.knowledge.faults import Faults
from kgml.knowledge.marginals import MAX_CELLS, Cell, Marginal, build_marginal, misspelt

logger = logging.getLogger(__name__)

_COUNTS = ("count", "counts", "n", "frequency", "freq", "number", "population", "persons")
_SHARES = ("share", "shares", "proportion", "fraction", "percent", "percentage", "pct", "%")


def read_marginal(
    table: Table, known: Mapping[str, Column], settled: Collection[str], *, any_column: bool
) -> Marginal:
    """Read one row a cell, or a cross table whose headings are the levels of a column.

    `known` are the columns of the data and the spec; those in `settled` take no new states.
    With `any_column`, the table may bring columns of its own.
    """
    table = table.aligned(known)
    if table.n_rows > MAX_CELLS:
        raise KgmlError(f"{table.name} has {table.n_rows:,} rows; the limit is {MAX_CELLS:,}.")
    amounts = [n for n in table.columns if n.strip().casefold() in (*_COUNTS, *_SHARES, "total")]
    amounts = [name for name in amounts if name not in known] or amounts[-1:]
    keys = [name for name in table.columns if name not in amounts]
    strange = [name for name in keys if name not in known]
    across = _column_with_levels(
        table.name, strange, [c for n, c in known.items() if n not in keys]
    )
    if across is not None:
        keys, amounts = [name for name in keys if name in known], strange
    elif not amounts or not keys:
        raise KgmlError(
            f"{table.name} has the columns {', '.join(map(repr, table.columns))}. A marginal table "
            "needs some of the data's columns, and one named 'count' or 'share'."
        )
    else:
        amounts = [min(amounts, key=lambda name: name.strip().casefold() in _SHARES)]
        keys = keys if any_column else _without_remarks(table, keys, known)

    frame = table.aligned((), text=keys, numbers=amounts).frame()
    labels = [[MISSING_STATE if pd.isna(x) else spelling(x) for x in frame[key]] for key in keys]
    cells: list[Cell] = []
    for amount in amounts:
        numbers = frame[amount].to_numpy(dtype=float, na_value=np.nan).tolist()
        for row, (number, *own) in enumerate(zip(numbers, *labels, strict=True), start=1):
            cells.append((row, (*own, *[amount] * (across is not None)), number))
    are_counts = None if across else amounts[0].strip().casefold() not in _SHARES

    faults = Faults(table.name, "row")
    columns = [known.get(key, Categorical(key, ())) for key in [*keys, *filter(None, [across])]]
    with faults.caught():
        marginal = build_marginal(table.name, columns, settled, cells, are_counts, faults)
    faults.raise_if_any()
    return marginal


def _without_remarks(table: Table, keys: Sequence[str], known: Collection[str]) -> list[str]:
    """Pass over unknown columns, unless one is misspelt or is needed to tell cells apart."""
    kept, extra = [key for key in keys if key in known], [key for key in keys if key not in known]
    if not extra:
        return kept
    slips = [key for key in extra if misspelt(key, [name for name in known if name not in kept])]
    if slips or not kept or table.aligned((), text=kept).frame().duplicated(kept).any():
        name = (slips or extra)[0]
        raise KgmlError(
            f"{table.name} has a column {name!r} that neither the data nor the spec has. "
            + suggestion(name, known)
        )
    logger.info(f"Passed over {', '.join(map(repr, extra))} in {table.name}.")
    return kept


def _column_with_levels(
    name: str, headings: Sequence[str], columns: Sequence[Column]
) -> str | None:
    """The one column whose levels a cross table has as its headings."""
    found = [
        column.name
        for column in columns
        if isinstance(column, Categorical) and any(column.code(h) != UNKNOWN for h in headings)
    ]
    if len(found) > 1 and len(headings) > 1:
        raise KgmlError(
            f"The headings of {name}, such as {headings[0]!r}, could be levels of {found[0]!r} or "
            f"{found[1]!r}. Give one row for each cell, with that column and one named 'count'."
        )
    return found[0] if found and len(headings) > 1 else None
