"""The predictive distributions of an amount, and what is read off them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from kgml.data.arrays import Array, Floats
from kgml.data.grid import Grid
from kgml.stats.softmax import draw_classes, of_own_class


@dataclass(frozen=True, eq=False)
class Distributions:
    """One for each row: the probability of each cell of `grid`, spread evenly within the cell."""

    grid: Grid
    probabilities: Floats  # (rows, cells)

    def __len__(self) -> int:
        return len(self.probabilities)

    def __getitem__(self, rows: Array | slice) -> Self:
        return type(self)(self.grid, self.probabilities[rows])

    def pooled(self, weights: Floats) -> Self:
        """The one distribution of all these rows together."""
        return type(self)(self.grid, (weights / weights.sum() @ self.probabilities)[None])

    @cached_property
    def mean(self) -> Floats:
        """(rows,)"""
        return np.asarray(self.probabilities @ self.grid.means)

    @property
    def variance(self) -> Floats:
        """(rows,)"""
        squares = (self.grid.means - self.mean[:, None]) ** 2 + self._widths**2 / 12
        return np.asarray((self.probabilities * squares).sum(axis=1))

    def quantiles(self, levels: Sequence[float] | Floats) -> Floats:
        """(rows, levels): the inverse of the distribution function, so they never cross."""
        found = np.empty((len(self), len(levels)))
        for place, level in enumerate(levels):
            cells = (self._cumulative[:, :-1] < level).sum(axis=1)
            own = of_own_class(self.probabilities, cells).clip(min=1e-300)
            within = 1 - (of_own_class(self._cumulative, cells) - level) / own
            found[:, place] = self.grid.lows[cells] + within.clip(0, 1) * self._widths[cells]
        return self.grid.rounded(found)

    def cdf(self, amounts: Floats | float) -> Floats:
        """(rows,): the chance of at most this amount, which is one for all rows or one for each."""
        return np.asarray((self.probabilities * self._parts_up_to(amounts)).sum(axis=1))

    def crps(self, amounts: Floats | float) -> Floats:
        """(rows,): the continuous ranked probability score of these outcomes; lower is better.

        It is E|X - y| - E|X - X'| / 2 for two draws X and X', in the amount's units, and is proper
        (Gneiting and Raftery, 2007). For a distribution on one point it is the absolute error.
        """
        p, parts = self.probabilities, self._parts_up_to(amounts)
        middles = self.grid.lows + self._widths / 2
        nearest = self.grid.lows + parts * self._widths
        to_outcome = np.abs(np.reshape(amounts, (-1, 1)) - nearest)
        to_outcome += self._widths * (parts**2 + (1 - parts) ** 2) / 2
        half_apart = (middles - middles[0]) * (2 * self._cumulative - p - 1) + p * self._widths / 6
        return np.asarray((p * (to_outcome - half_apart)).sum(axis=1))

    def draw(self, rng: np.random.Generator) -> Floats:
        """(rows,): an amount from each."""
        return self.grid.draw(draw_classes(self.probabilities, rng), rng)

    @cached_property
    def _cumulative(self) -> Floats:
        return np.asarray(self.probabilities.cumsum(axis=1))

    @property
    def _widths(self) -> Floats:
        return np.asarray(self.grid.highs - self.grid.lows)

    def _parts_up_to(self, amounts: Floats | float) -> Floats:
        """(rows or 1, cells): the share of each cell that is at most the amount."""
        beyond, widths = np.reshape(amounts, (-1, 1)) - self.grid.lows, self._widths
        parts = np.where(widths > 0, beyond / np.where(widths > 0, widths, 1), beyond >= 0)
        return np.asarray(parts.clip(0, 1))
