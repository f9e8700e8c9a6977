"""Read marginal tables from files, as statistics offices lay them out."""

import logging
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress, pairwise

import numpy as np
import pandas as pd

from kgml.census.amounts import read_amounts
from kgml.census.cells import Incomplete, Part, build_marginal, check_size
from kgml.census.choices import Published
from kgml.census.dimensions import in_the_datas_words
from kgml.census.extra_columns import check_extra_columns
from kgml.census.labels import is_remark
from kgml.census.layouts import one_row_a_cell
from kgml.census.marginal import Marginal
from kgml.census.precision import error_columns, relative_errors
from kgml.census.ranges import without_children
from kgml.census.slices import EVERY, chosen_cells, find_dimension, one_slice
from kgml.census.totals import added, looks_summed
from kgml.census.units import is_multiplier, is_unit
from kgml.data.arrays import Bools
from kgml.data.columns import MISSING_STATE, Categorical, Column, Numeric
from kgml.data.conditions import Comparison
from kgml.data.faults import Faults
from kgml.errors import KgmlError, suggestion

logger = logging.getLogger(__name__)


def read_marginals(
    files: Sequence[Published],
    known: Mapping[str, Column],
    settled: Collection[str],
    any_column: bool,
) -> Iterator[Marginal]:
    """Each file's tables. A --where or --within that acts on none of them is refused.

    `known` are the columns of the data and the spec, and may be widened after each table. Those in
    `settled` take no new states. With `any_column`, the tables may bring columns of their own.
    """
    idle_where = dict.fromkeys(condition for file in files for condition in file.where)
    idle_within = dict.fromkeys(name for file in files for name in file.within)
    dimensions: list[str] = []
    everywhere = " or ".join(file.name for file in files)
    for file in files:
        cells, names = in_the_datas_words(file.name, one_row_a_cell(file, known), known)
        dimensions += [*names, *cells.columns]
        where: dict[str, list[Comparison]] = {}
        for condition in file.where:
            dimension = find_dimension(condition.name, cells, names)
            if dimension:
                where.setdefault(dimension, []).append(condition)
                idle_where.pop(condition, None)
        if file is files[-1] and idle_where:
            idle = next(iter(idle_where))
            hint = suggestion(idle.name, dimensions)
            raise KgmlError(f"{idle}: there is no dimension {idle.name!r} in {everywhere}. {hint}")
        within = {text: find_dimension(text, cells, names) for text in file.within}
        groups = tuple(filter(None, within.values()))
        for table in _read(file, cells, names, where, groups, known, settled, any_column):
            acted = table.within if isinstance(table, Incomplete) else ()
            idle_within = {text: None for text in idle_within if within.get(text) not in acted}
            yield table
    for name in idle_within:
        raise KgmlError(
            f"--within is {name!r}, but {everywhere} has no shares that add up to 1 or 100% for "
            "each value of such a column. Name the column whose groups each add up, and list all "
            "of their cells. Counts, and shares of the whole population, need no --within."
        )


def _read(
    file: Published,
    cells: pd.DataFrame,
    renamed: Mapping[str, str],
    where: Mapping[str, Sequence[Comparison]],
    within: tuple[str, ...],
    known: Mapping[str, Column],
    settled: Collection[str],
    any_column: bool,
) -> Iterator[Marginal]:
    name, ranges = file.name, {}
    added_up = {own for own, given in where.items() if any(c.value == EVERY for c in given)}
    for own in (own for own in where if own not in added_up):
        cells, wanted = chosen_cells(name, cells, own, where[own], known.get(own))
        if wanted:
            ranges[own] = wanted
    names = [own for own in cells.columns if own not in added_up and (any_column or own in known)]
    if any_column and (file.where or "OBS_VALUE" in file.text.columns):  # mostly remarks
        names = [x for x in names if x in known or (cells[x].nunique() > 1 and not is_remark(x))]
    names = [own for own in names if own in known or not _gives_units(own, cells[own])]
    columns = {own: known.get(own, Categorical(own, ())) for own in names}
    if columns:
        columns |= {own: Numeric(own, (), decimals=0) for own in ranges if own not in known}
    cells, to_add = one_slice(name, cells, list(columns), where, known)
    passed = [own for own in cells.columns if own not in (*columns, *where)]
    if passed:
        logger.info(f"Passed over {', '.join(map(repr, passed))} in {name}.")
    for own in (own for own in names if own not in (*where, *settled)):
        wanted = without_children(name, columns[own], cells[own].unique().tolist())
        if wanted:
            ranges[own] = wanted

    margins = _margins(name, cells, list(columns.values()))
    numbers, are_counts = read_amounts(file, cells.drop(columns=list(columns)))
    variances = (numbers * relative_errors(file, error_columns(file, known), cells.index)) ** 2
    for axes, kept in margins:
        check_extra_columns(name, cells[kept], [*columns, *where], renamed)
        own_names = [column.name for column in axes]
        rows = list(cells.loc[kept, own_names].itertuples(index=False, name=None))
        rows = rows if to_add else _unmerged(name, axes, rows)
        if not to_add and len(set(rows)) < len(rows):
            _refuse_empty_columns(name, cells, list(columns))
        places = (cells.index.get_level_values(0)[kept] + 1).tolist()
        found = list(zip(places, rows, numbers[kept].tolist(), strict=True))
        errors = list(zip(places, rows, variances[kept].tolist(), strict=True))
        if to_add:  # the slices are taken for independent samples
            found, errors = added(found), added(errors)
        title = f"{name} ({', '.join(own_names)})" if margins[1:] else name
        part = Part(within, ranges, set(own_names) - set(names), where.keys() - ranges.keys())
        faults = Faults(name, "row")
        with faults.caught():
            table = build_marginal(
                title,
                axes,
                settled,
                found,
                are_counts,
                faults,
                part=part,
                variances=[variance for *_, variance in errors],
            )
        faults.raise_if_any()
        if table.names:
            yield table


def _refuse_empty_columns(name: str, cells: pd.DataFrame, columns: Sequence[str]) -> None:
    """For cells that cannot be told apart. An empty column is then the likely cause."""
    for column in columns:
        if (cells[column] == MISSING_STATE).all():
            raise KgmlError(
                f"In {name}, the column {column!r} is empty in every row, so the table does not "
                "say which group each number is for. Fill in that column."
            )


def _gives_units(heading: str, cells: pd.Series) -> bool:
    """Such a column is no variable, even where the tables bring columns of their own."""
    return is_multiplier(heading) or any(map(is_unit, cells.unique()))


def _margins(
    name: str, cells: pd.DataFrame, columns: Sequence[Column]
) -> list[tuple[list[Column], Bools]]:
    """The columns and rows of each table in a file: just one, if some row has no total in it.

    Otherwise a blank is a total too, as where two tables were stacked.
    """
    own = np.empty((len(cells), len(columns)), dtype=bool)
    for axis, column in enumerate(columns):
        labels = cells[column.name]
        totals = [x for x in labels.unique() if x == MISSING_STATE or looks_summed(column, x)]
        own[:, axis] = ~labels.isin(totals)
    if own.all(axis=1).any():
        check_size(
            name, math.prod(cells[c.name][own[:, i]].nunique() for i, c in enumerate(columns))
        )
        return [(list(columns), np.ones(len(cells), dtype=bool))]
    if not own.any():
        _refuse_empty_columns(name, cells, [column.name for column in columns])
        raise KgmlError(
            f"{name} has only totals of {' and '.join(repr(c.name) for c in columns)}. Choose a "
            "slice or a table that has their levels."
        )
    patterns = np.unique(own, axis=0)[::-1]
    widest = [p for p in patterns if (patterns >= p).all(axis=1).sum() == 1]
    return [(list(compress(columns, p)), (own == p).all(axis=1)) for p in widest]


def _unmerged(
    name: str, columns: Sequence[Column], rows: list[tuple[str, ...]]
) -> list[tuple[str, ...]]:
    """Fill the blanks under a label that spans several rows, unless they can mean "missing"."""
    filled, blanks = rows[:1], set[int]()
    for row in rows[1:]:
        start = next((i for i, label in enumerate(row) if label != MISSING_STATE), 0)
        filled.append((*filled[-1][:start], *row[start:]))
        blanks.update(range(start))
    if filled == rows or len(set(filled)) < len(filled):
        return rows
    repeats = any(one[0] == other[0] != MISSING_STATE for one, other in pairwise(rows))
    if len(set(rows)) == len(rows) and (repeats or all(columns[i].missing for i in blanks)):
        return rows
    logger.info(f"In {name}, a blank under {columns[0].name!r} is read as the label above it.")
    return filled
