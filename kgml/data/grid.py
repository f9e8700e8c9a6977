"""An amount as ordered classes: narrow cells for a model to predict, and bands to speak of."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.bands import snap
from kgml.data.columns import Numeric
from kgml.data.schema import decimals_of, fit_numeric

_TAIL = np.array([0.001, 0.002, 0.005, 0.01])
_CELL_SHARES = np.concatenate([_TAIL, np.arange(1, 50) / 50, 1 - _TAIL])
_BAND_SHARES = np.array([0.02, 0.05, *np.arange(1, 10) / 10, 0.95, 0.98])
_HEAP = 0.02  # a value with this share of the rows has a cell to itself
_SPIKE, _SPIKE_RATIO = 0.05, 3.0  # a spike's share, and how many times each neighbour's it is
_WIDEST = 1 / 16  # of the range, for a cell in a thin tail
# Where the cells beyond the known numbers end, in ranges. A prediction can go no further.
_BEYOND = np.array([1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2])


@dataclass(frozen=True, eq=False)
class Grid:
    """Cell k holds the numbers from `column.cuts[k - 1]` up to the next cut.

    Quantiles spread the cell's probability evenly from `lows[k]` to `highs[k]`. Those are the
    smallest and largest number that it was seen to hold, so a common value stays a point mass.

    Attributes:
        column: Its `values` are the cells' means, and its `shares` their shares of the numbers.
    """

    column: Numeric
    lows: Floats
    highs: Floats

    @classmethod
    def fit(cls, name: str, samples: Sequence[Floats], cuts: Iterable[float] = ()) -> Self:
        """From samples of the amount, and `cuts` that knowledge speaks of.

        Some empty cells lie beyond the samples, but none below 0 if no number or cut is.
        """
        numbers = np.sort(np.concatenate(samples))
        numbers, given = numbers[np.isfinite(numbers)], [*cuts]
        decimals = decimals_of(np.unique(numbers))
        known = np.array([numbers[0], _after(numbers[-1], decimals), *given])
        low, high = known.min(), known.max()
        outer = np.concatenate([low - (high - low) * _BEYOND, high + (high - low) * _BEYOND])
        wanted = [low, high, *given, *_inner_cuts(numbers, decimals), *outer]
        edges = np.unique([snap(edge, decimals) for edge in wanted])
        if low >= 0:
            edges = np.unique(edges.clip(min=0))
        if numbers[-1] <= 0 and high <= _after(0, decimals):
            edges = edges[edges <= high]

        starts = np.searchsorted(numbers, edges)
        counts, last = np.diff(starts), len(numbers) - 1
        step = 0.0 if decimals is None else 10.0**-decimals
        lows = np.where(counts, numbers[starts[:-1].clip(max=last)], edges[:-1])
        highs = np.where(counts, numbers[starts[1:] - 1], np.maximum(edges[1:] - step, lows))
        totals = np.bincount(np.searchsorted(edges, numbers, "right") - 1, numbers, len(counts))
        means = np.where(counts, totals / counts.clip(min=1), (lows + highs) / 2).clip(lows, highs)
        column = Numeric(
            name,
            cuts=tuple(edges[1:-1].tolist()),
            values=tuple(means.tolist()),
            shares=tuple((counts / counts.sum()).tolist()),
            decimals=decimals,
        )
        return cls(column, lows, highs)

    @cached_property
    def means(self) -> Floats:
        return np.array(self.column.values)

    @cached_property
    def borders(self) -> Floats:
        """(cells - 1,): midway between each two cells' numbers."""
        return np.asarray((self.highs[:-1] + self.lows[1:]) / 2)

    @cached_property
    def spikes(self) -> Bools:
        """(cells,): single values, such as 0, that are far commoner than those around them."""
        shares = np.array(self.column.shares)
        filled = np.pad(shares[shares > 0], 1)
        neighbours = np.zeros(len(shares))
        neighbours[shares > 0] = np.maximum(filled[:-2], filled[2:])
        stands_out = (shares >= _SPIKE) & (shares >= _SPIKE_RATIO * neighbours)
        return np.asarray(stands_out & (self.lows == self.highs))

    @cached_property
    def bands(self) -> Numeric:
        """About a dozen runs of cells, narrower in the tails. A spike is one by itself."""
        return self.coarser(_BAND_SHARES)

    def coarser(self, shares: Floats) -> Numeric:
        """With the cuts that are nearest to these quantiles, and those around each spike."""
        below = np.cumsum(self.column.shares)[:-1]
        spikes = np.flatnonzero(self.spikes)
        places = np.abs(below[:, None] - shares).argmin(axis=0)
        places = np.unique(np.concatenate([places, spikes - 1, spikes]).clip(0, len(below) - 1))
        places = places[np.unique(below[places], return_index=True)[1]]
        inside = places[(below[places] > 0) & (below[places] < 1 - 1e-9)]
        cuts = tuple(self.column.cuts[place] for place in inside)
        return replace(self.column, cuts=cuts, values=(), shares=())

    def draw(self, cells: Ints, rng: np.random.Generator) -> Floats:
        """A number from each of these cells."""
        return self.rounded(rng.uniform(self.lows[cells], self.highs[cells]))

    def rounded(self, numbers: Floats) -> Floats:
        """To the places that the amount is recorded to."""
        return numbers if self.column.decimals is None else numbers.round(self.column.decimals)


def fit_bands(name: str, values: pd.Series) -> Numeric:
    """An amount as a network's target: in `Grid.bands`, each of which decodes to its own numbers.

    A band remembers only so many quantiles, so those of the far tails are taken more finely.
    """
    grid = Grid.fit(name, [Numeric(name, ()).numbers(values)])
    finer = grid.coarser(np.concatenate([_TAIL[::2], _BAND_SHARES, 1 - _TAIL[::2]]))
    cuts = tuple(sorted({*grid.bands.cuts, *finer.cuts}))
    return replace(fit_numeric(name, values, cuts=cuts), cuts=grid.bands.cuts, missing=False)


def _inner_cuts(numbers: Floats, decimals: int | None) -> list[float]:
    """For sorted numbers: round ones near their quantiles, around heaps, and across wide gaps."""
    quantiles = np.unique(np.quantile(numbers, [0, *_CELL_SHARES, 1], method="higher"))
    gaps = np.diff(quantiles)
    spacings = np.minimum(gaps[:-1], gaps[1:])
    cuts = [_round(*each) for each in zip(quantiles[1:-1], spacings, strict=True)]
    widest = _WIDEST * (numbers[-1] - numbers[0])
    for start, gap in zip(quantiles, gaps, strict=False):
        pieces = math.ceil(gap / widest)
        cuts += [_round(start + gap * i / pieces, gap / pieces) for i in range(1, pieces)]
    values, counts = np.unique(numbers, return_counts=True)
    for heap in values[counts >= max(_HEAP * len(numbers), 2)]:
        cuts += [heap, _after(heap, decimals)]
    return cuts


def _round(number: float, spacing: float) -> float:
    """The roundest number within half of `spacing`."""
    places = -math.floor(math.log10(spacing))
    rounder = round(float(number), places - 1)
    return rounder if abs(rounder - number) < spacing / 2 else round(float(number), places)


def _after(number: float, decimals: int | None) -> float:
    """The next number that the amount can take."""
    following = math.nextafter(number, math.inf)
    return (
        following if decimals is None else max(round(number + 10.0**-decimals, decimals), following)
    )
