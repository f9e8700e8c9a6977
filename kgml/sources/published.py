"""Published tables beside the biased rows: lined up with their classes, and met by raking."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.data.arrays import Floats, Ints
from kgml.data.columns import UNKNOWN, Categorical, Column, class_places
from kgml.data.row_functions import Lookup
from kgml.facts.solving import meet
from kgml.stats.raking import Margin

SIZE_OF_SHARES = 10_000  # the rows that a table of shares is taken to rest on: a large survey
_LARGEST_SIZE = 1_000_000  # beyond this, a census is no surer than its definitions


def table_size(table: Marginal) -> float:
    """Its effective sample size: the rows of a simple random sample that would be as precise."""
    return min(table.effective_size or table.total or SIZE_OF_SHARES, _LARGEST_SIZE)


def lined_up(table: Marginal, target: Column) -> Marginal:
    """With the target, if it has it, as the last column, and over the target's own classes.

    An amount keeps the table's bands.
    """
    if target.name not in table.names:
        return table
    table = table.over([*features_of(table, target).names, target.name])
    if not isinstance(target, Categorical):
        return table
    codes = np.array([*map(target.code, table.columns[-1].states), UNKNOWN])
    to_classes = codes[:, None] == np.arange(target.n_states + 1)
    shares = table.shares @ to_classes
    return replace(
        table,
        columns=(*table.columns[:-1], target),
        labels=(*table.labels[:-1], target.states),
        shares=shares / shares.sum(),
        covered=table.covered @ to_classes,
        places=(*table.places[:-1], np.arange(target.n_states)),
    )


def features_of(table: Marginal, target: Column) -> Marginal:
    return table.over([name for name in table.names if name != target.name])


def cells_by_class(table: Marginal, frame: pd.DataFrame, target: Column) -> Ints:
    """(rows, classes): the cell of a lined-up table that each row would be in, in each class."""
    cells = features_of(table, target).cells_of(frame)[:, None]
    if target.name not in table.names:
        return cells.repeat(target.n_states, axis=1)
    return np.asarray(cells * table.shares.shape[-1] + _places(table, target))


def _places(table: Marginal, target: Column) -> Ints:
    """(classes,): on the last axis of a lined-up table. An amount's cells share its bands."""
    if isinstance(target, Categorical):
        return np.arange(target.n_states)
    return class_places(target, table.columns[-1])


def part_of(table: Marginal, amounts: Floats, noise: float = 0.0) -> Marginal:
    """Some of the shares as a table of their own. `noise` is 1 / rows, for rows taken out."""
    whole = float(amounts.sum())
    total = 1 / (1 / (table_size(table) * whole) + noise / whole**2)
    return replace(table, shares=amounts / whole, total=total, effective_size=None)


def rake_classes(
    tables: Sequence[Marginal],
    target: Column,
    frame: pd.DataFrame,
    mass: Floats,
    size: float,
    spread: float,
) -> tuple[Lookup, ...]:
    """Log factors on `mass` (rows, classes) that bring it close to every lined-up table.

    `mass` is worth `size` rows, and the factor of a class within a cell is expected to differ from
    1 by about `spread`. The total mass stays as it is.
    """
    parts, margins = class_margins(tables, target, frame, size, spread)
    raked, factors = meet((), (), margins, mass)
    total = Lookup((), np.full(target.n_states, np.log(mass.sum() / raked.sum())))
    return (total, *(as_lookup(t, f, target) for t, f in zip(parts, factors, strict=True)))


def class_margins(
    tables: Sequence[Marginal], target: Column, frame: pd.DataFrame, size: float, spread: float
) -> tuple[list[Marginal], list[Margin]]:
    """Each table's cells without the classes, then with them: as tables, and for the solver."""
    parts = [(features_of(table, target), 1.0) for table in tables]
    parts += [(table, spread) for table in tables if target.name in table.names]
    margins = []
    for table, expected in parts:
        # Biased rows never outvote an expert, whatever the expert's word is worth.
        prior = 1 / size if table.stated else (1 / size + 1 / table_size(table)) / expected**2
        margins.append(replace(table.margin(cells_by_class(table, frame, target)), prior=prior))
    return [table for table, _ in parts], margins


def as_lookup(table: Marginal, factors: Floats, target: Column) -> Lookup:
    has_target, ones = target.name in table.names, np.ones(target.n_states)
    by_class = factors[..., _places(table, target)] if has_target else factors[..., None] * ones
    return Lookup(features_of(table, target).columns, np.log(by_class))
