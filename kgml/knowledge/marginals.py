"""Published tables of counts or shares over one or more columns."""

import difflib
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.columns import MISSING_STATE, UNKNOWN, Categorical, Column, Numeric
from kgml.errors import suggestion
from kgml.knowledge.bands import BAND_EXAMPLES, left_edges, parse_band, snap, spread
from kgml.knowledge.faults import FaultError, Faults
from kgml.knowledge.states import categorical, with_cuts, with_levels, with_values

MAX_CELLS = 1_000_000
SUM_TOLERANCE = 0.015  # published shares are rounded

_TOTALS = ("total", "all", "all ages", "both sexes", "sum", "grand total", "subtotal")

Cell: TypeAlias = tuple[int, tuple[str, ...], float]  # its line or row, its labels, its number


@dataclass(frozen=True, eq=False)
class Marginal:
    """The population's shares over the states of `columns`: the table's levels, or its bands.

    The shares add up to 1 over the cells that the table covers. It says nothing about rows with a
    level that it never lists or a number outside its bands.
    """

    name: str
    columns: tuple[Column, ...]
    labels: tuple[tuple[str | None, ...], ...]  # by column and state; None where not covered
    shares: Floats  # one axis for each column
    total: float | None  # the sum of the counts, if the table has counts

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def covered(self) -> Bools:
        """The cells of `shares` that the table speaks of."""
        covered = np.zeros(self.shares.shape, dtype=bool)
        covered[np.ix_(*([label is not None for label in axis] for axis in self.labels))] = True
        return covered

    def cells(self, frame: pd.DataFrame) -> Ints:
        """(rows,): each row's place in `shares.ravel()`, or -1 if the table does not cover it."""
        codes = np.stack([column.encode(frame[column.name]) for column in self.columns])
        places = np.ravel_multi_index(tuple(codes), self.shares.shape, mode="clip")
        return np.where((codes >= 0).all(axis=0) & self.covered.ravel()[places], places, -1)

    def own_states(self, column: Column) -> Ints:
        """(states,): this table's state for each state of a finer column, or -1 if not covered."""
        axis = self.names.index(column.name)
        own = self.columns[axis]
        if isinstance(column, Numeric) and isinstance(own, Numeric):
            codes = own.bin(np.append(left_edges(column), [np.nan] * column.missing))
        else:
            assert isinstance(column, Categorical)
            places = {state: place for place, state in enumerate(own.states)}
            codes = np.array([places.get(state, UNKNOWN) for state in column.states])
        covered = np.array([label is not None for label in self.labels[axis]])
        return np.where((codes >= 0) & covered[codes], codes, -1)

    def widen(self, column: Column) -> Column:
        """`column` with the levels or cuts that it needs to meet this table."""
        own = self.columns[self.names.index(column.name)]
        if isinstance(column, Numeric) and isinstance(own, Numeric):
            column = with_values(with_cuts(column, own.cuts), own.values)
        elif isinstance(column, Categorical) and isinstance(own, Categorical):
            column = with_levels(column, own.levels)
        return replace(column, missing=column.missing or own.missing)


def build_marginal(
    name: str,
    columns: Sequence[Column],
    settled: Collection[str],
    cells: Sequence[Cell],
    are_counts: bool | None,
    faults: Faults,
    line: int = 0,
) -> Marginal:
    """Check the cells and lay them out. `are_counts` is None where only their sum can tell."""
    cells = [cell for cell in cells if not any(map(_is_total, columns, cell[1]))]
    earlier, axes = len(faults), []
    for position, column in enumerate(columns):
        lines = {labels[position]: place for place, labels, _ in reversed(cells)}
        lines = dict(sorted(lines.items(), key=lambda item: item[1]))
        fixed = column.name in settled
        if fixed and MISSING_STATE in lines and not column.missing:
            faults.add(lines[MISSING_STATE], f"The cell under {column.name!r} is empty. Fill it.")
        if isinstance(column, Numeric):
            axes.append(_bands(column, lines, fixed, faults))
        else:
            axes.append(_levels(column, lines, fixed, faults))
    for place, labels, number in cells:
        if not 0 <= number < math.inf:
            shown = "no number" if math.isnan(number) else f"{number:g}"
            faults.add(place, f"{', '.join(labels)} has {shown}. Give a number of 0 or more.")
    shape = tuple(column.n_states for column, _ in axes)
    if math.prod(shape) > MAX_CELLS:
        faults.add(line, f"The table has {math.prod(shape):,} cells; the limit is {MAX_CELLS:,}.")
    if len(faults) > earlier:
        raise FaultError(line, "")

    amounts, first = np.zeros(shape), dict[tuple[int, ...], int]()
    for position, (place, labels, number) in enumerate(cells):
        cell = tuple(codes[label] for (_, codes), label in zip(axes, labels, strict=True))
        if first.setdefault(cell, position) != position:
            faults.add(place, f"{', '.join(labels)} is given twice. Keep one of the two.")
        amounts[cell] += number
    total = float(amounts.sum())
    whole = min(abs(total - 1), abs(total / 100 - 1)) <= SUM_TOLERANCE
    if total == 0:
        raise FaultError(line, "The table adds up to 0. Give counts or shares.")
    if are_counts is False and not whole:
        raise FaultError(
            line,
            f"The shares add up to {total:.4g}, not to 1 or 100%. Give each cell's share of the "
            "whole population, and leave no cell out.",
        )
    names = [{code: label for label, code in codes.items()} for _, codes in axes]
    return Marginal(
        name,
        tuple(column for column, _ in axes),
        tuple(tuple(map(axis.get, range(size))) for axis, size in zip(names, shape, strict=True)),
        amounts / total,
        total if are_counts or (are_counts is None and not whole) else None,
    )


def _is_total(column: Column, label: str) -> bool:
    is_level = isinstance(column, Categorical) and column.code(label) != UNKNOWN
    return label.strip().casefold() in _TOTALS and not is_level


def _levels(
    column: Categorical, lines: Mapping[str, int], settled: bool, faults: Faults
) -> tuple[Column, dict[str, int]]:
    """A column of the table's levels in the data's spelling, and the state of each label."""
    codes = {label: column.code(label) for label in lines if label != MISSING_STATE}
    spelt = {text: text if c == UNKNOWN else column.levels[c] for text, c in codes.items()}
    new = [label for label, code in codes.items() if code == UNKNOWN]
    unlisted = sorted(set(column.levels) - set(spelt.values()))
    for label in new:
        if settled:
            hint = suggestion(label, column.levels)
            faults.add(lines[label], f"{label!r} is not a level of {column.name!r}. {hint}")
        elif column.dtype == "text" and (near := misspelt(label, unlisted)):
            faults.add(
                lines[label],
                f"{label!r} is not a level of {column.name!r}. Did you mean {near!r}? If both are "
                "real levels, list both.",
            )
        elif len(new) == len(codes) and column.levels and label == new[0]:
            faults.add(
                lines[label],
                f"None of the table's levels of {column.name!r}, such as {label!r}, is in the "
                f"data. {suggestion(label, column.levels)}",
            )
    states = [*dict.fromkeys(spelt.values()), *[MISSING_STATE] * (MISSING_STATE in lines)]
    places = {state: place for place, state in enumerate(states)}
    return categorical(column.name, states), {x: places[spelt.get(x, x)] for x in lines}


def misspelt(label: str, unlisted: Sequence[str]) -> str | None:
    """A level that the table lacks and that `label` is a slip for. Codes differ in their digits."""
    digits = [c for c in label if c.isdigit()]
    alike = [level for level in unlisted[:1000] if [c for c in level if c.isdigit()] == digits]
    return next(iter(difflib.get_close_matches(label, alike, n=1, cutoff=0.8)), None)


def _bands(
    column: Numeric, lines: Mapping[str, int], settled: bool, faults: Faults
) -> tuple[Column, dict[str, int]]:
    """A column cut at the table's bands, and the state of each label."""
    bands = {}
    for label in (label for label in lines if label != MISSING_STATE):
        if (band := parse_band(label)) is None:
            faults.add(
                lines[label],
                f"{column.name!r} holds numbers, and {label!r} is neither a number nor a band "
                f"such as {BAND_EXAMPLES}.",
            )
        else:
            bands[label] = band
    order = sorted(
        bands, key=lambda label: (bands[label].start(column.decimals), bands[label].high)
    )
    starts = [bands[label].start(column.decimals) for label in order]
    edges = {x: bands[x].edges(column.decimals, starts[i + 1 : i + 2]) for i, x in enumerate(order)}
    for label, later in pairwise(order):
        if edges[label][1] > edges[later][0]:
            faults.add(lines[later], f"The bands {label!r} and {later!r} overlap. Mend one.")

    # A stretch outside the bands gets a bin of its own only where the column has values in it.
    values = np.array(column.values)
    cuts: dict[float, str] = {}
    end, last = -math.inf, ""
    for label, (low, high) in [*edges.items(), ("", (math.inf, math.inf))]:
        occupied = bool(((values >= end) & (values < low)).any())
        if end < low and (
            occupied or (settled and {end, low} & set(column.cuts) - {low if last else end})
        ):
            cuts[end] = last
            cuts[low] = label
        elif last:
            cuts[low] = label
        end, last = high, label
    cuts = {cut: label for cut, label in cuts.items() if math.isfinite(cut)}
    for cut in sorted(cuts.keys() - set(left_edges(column).tolist())) if settled else ():
        faults.add(
            lines[cuts[cut]],
            f"The band {cuts[cut]!r} needs a cut at {cut:g} in {column.name!r}, which the spec "
            f"lacks. Add the cut there, or use its bins: {'; '.join(column.states)}.",
        )
    examples = [
        x for band in _closed(column, [*edges.values()]) for x in spread(*band, column.decimals)
    ]
    own = Numeric(
        column.name, tuple(cuts), decimals=column.decimals, missing=MISSING_STATE in lines
    )
    codes = own.bin(np.array([low for low, _ in edges.values()] + [np.nan])).tolist()
    states = dict(zip([*edges, MISSING_STATE], codes, strict=True))
    return with_values(own, examples), {label: states[label] for label in lines if label in states}


def _closed(column: Numeric, edges: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Take an open band to be as wide as a typical one, and not to cross 0 if nothing else does."""
    finite = [x for x in (*column.values, *np.ravel(edges)) if math.isfinite(x)] or [0.0]
    widths = [high - low for low, high in edges if math.isfinite(high - low)]
    width = float(np.median(widths)) if widths else (max(finite) - min(finite)) / 8 or 1.0
    closed = []
    for low, high in edges:
        if math.isinf(low):
            floor = 0 if min(finite) >= 0 and high > 0 else -math.inf
            low = max(min(high, max(finite)) - width, floor)
        closed.append((snap(low, column.decimals), low + width if math.isinf(high) else high))
    return closed
