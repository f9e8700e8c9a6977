"""Set marginal tables beside rows: check that they cover them, and fill in what is left open."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from itertools import combinations
from typing import TypeAlias

import numpy as np
import pandas as pd

from kgml.census.cells import Incomplete
from kgml.census.marginal import BorrowedSizes, Marginal
from kgml.data.arrays import Floats
from kgml.data.columns import spelling
from kgml.data.schema import Schema
from kgml.errors import KgmlError, first_few
from kgml.spec.reading import Knowledge
from kgml.stats.design import effective_size
from kgml.stats.raking import rake, ratio

logger = logging.getLogger(__name__)

Sample: TypeAlias = tuple[str, pd.DataFrame, Floats]  # its name, its rows and their weights

_ALMOST_NO_ROW = 0.05
_MOST_ROWS = 0.8  # gaps and rare levels commonly take up the rest
_TRACE = 1e-9  # of the weight: what lets another table give a size to a group without rows


def grounded(
    knowledge: Knowledge,
    samples: Sequence[Sample] = (),
    tell: Callable[[str], None] = logger.warning,
) -> Knowledge:
    """The knowledge with whole tables. `tell` hears what they leave uncovered or open.

    `samples` are the most like the population first. The last is the data, if there is any.
    """
    tables, schema = [], Schema(tuple(knowledge.columns.values()))
    whole = [table for table in knowledge.marginals if not isinstance(table, Incomplete)]
    whole += [
        Marginal.of(knowledge.name, [knowledge.columns[node]], table.dense().ravel())
        for node, table in knowledge.tables.items()
        if not table.parents
    ]
    for table in knowledge.marginals:
        if samples:
            _check_cover(table, samples[-1], tell)
        if isinstance(table, Incomplete):
            table = _completed(table, whole, schema, samples, tell)
            whole.append(table)
        tables.append(table)
    free = [name for name in knowledge.columns if name not in knowledge.tables and not samples]
    for pair in combinations(free, 2):
        if not any({*pair} <= {*table.names} for table in tables):
            tell(
                f"There are no rows, so columns that share no table, such as {pair[0]!r} and "
                f"{pair[1]!r}, are taken to be independent, except through other columns that link "
                "them. To relate them, give rows or their joint table."
            )
            break
    return replace(knowledge, marginals=tuple(tables))


def _check_cover(table: Marginal, sample: Sample, tell: Callable[[str], None]) -> None:
    name, frame, _ = sample
    names = [own for own in table.names if own in frame.columns]
    if not names:
        return

    def covered(columns: Sequence[str]) -> float:
        part = table.over(columns)
        return float(part.covered.ravel()[part.cells_of(frame)].mean())

    share = covered(names)
    if share >= _MOST_ROWS:
        return
    worst = min(names, key=lambda own: covered([own]))
    listed = [label for label in table.labels[table.names.index(worst)] if label]
    part = table.over([worst])
    outside = frame[worst][~part.covered[part.cells_of(frame)]].dropna()
    common = ", ".join(map(spelling, outside.value_counts().index[:3])) or "only gaps"
    said = (
        f"{table.name} covers {share:.0%} of the rows of {name}: its {worst!r} has "
        f"{first_few(listed, 4)}, and the other rows have {common}."
    )
    if share < _ALMOST_NO_ROW:
        raise KgmlError(f"{said} If those are codes, put in the levels or bands that they mean.")
    tell(f"{said} Those rows keep their share, and the table's shares are matched among the rest.")


def _completed(
    table: Incomplete,
    others: Sequence[Marginal],
    schema: Schema,
    samples: Sequence[Sample],
    tell: Callable[[str], None],
) -> Marginal:
    """With the open proportions as they are in the best sample, once that meets the `others`."""
    names = table.names if table.blocks else table.within
    shape = tuple(schema[name].n_states for name in names)
    sample = next((each for each in samples if set(names) <= set(each[1].columns)), None)
    borrowed = None
    if table.blocks or not any(set(names) <= set(other.names) for other in others):
        gaps = [f"how large each group of {name!r} is" for name in table.within]
        gaps += [f"how {n!r} divides into {' and '.join(b[0])}" for n, b in table.blocks.items()]
        said = f"{table.name} does not say {' or '.join(gaps)}."
        if sample is None:
            raise KgmlError(f"{said} Give rows, or a table of those counts.")
        tell(f"{said} That is taken from {sample[0]}, with any bias that it has.")
        if table.within and not any(set(table.within) <= set(other.names) for other in others):
            borrowed = BorrowedSizes(table.within, sample[0], effective_size(sample[2]))
    joint = np.full(shape, _TRACE)
    if sample is not None:
        _, frame, weights = sample
        usable = [other for other in others if set(other.names) <= set(frame.columns)]
        weights = rake(weights, [other.margin(other.cells_of(frame)) for other in usable])[0]
        codes = np.array([schema[name].encode(frame[name]) for name in names])
        seen = (codes >= 0).all(axis=0)
        np.add.at(joint, tuple(codes[:, seen]), weights[seen] / weights.sum())
    states = dict(zip(names, np.indices(shape).reshape(len(names), -1), strict=True))
    shared = [(other, [name for name in other.names if name in names]) for other in others]
    parts = [other.on(schema).over(own) for other, own in shared if own]
    weights = rake(joint.ravel(), [part.margin(part.cells(states)) for part in parts])[0]
    own = table.on(schema).over(names)
    have = own.tally(own.cells(states), weights) * own.covered

    shares = table.shares
    if table.blocks:
        shares = have * ratio(_by_block(table, shares), _by_block(table, have))
        have = table.summed(have, table.within)
    if table.within:
        axes = [table.names.index(name) for name in table.within]
        first = np.moveaxis(shares, axes, range(len(axes)))
        factors = ratio(have, table.summed(shares, table.within))
        shares = np.moveaxis((first.T * factors.T).T, range(len(axes)), axes)
    kept = {field.name: getattr(table, field.name) for field in fields(Marginal)}
    return replace(Marginal(**kept), shares=shares / shares.sum(), borrowed=borrowed)


def _by_block(table: Incomplete, values: Floats) -> Floats:
    """Like `values`, with each block's sum in all of its places."""
    values = values.copy()
    for name, blocks in table.blocks.items():
        axis = table.names.index(name)
        along = np.moveaxis(values, axis, 0)
        for block in blocks:
            places = [table.columns[axis].states.index(level) for level in block]
            along[places] = along[places].sum(axis=0)
    return values
