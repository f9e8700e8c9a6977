"""Calibration within bounds, by the logit distance (Deville and Särndal, 1992).

A weight over its starting weight is F(log g + x'b), where g is that ratio without bounds, x has the
indicators of the margins' cells, and F is a logistic curve from the lower bound to the upper with
F(0) = 1 and F'(0) = 1. b is such that the margins are still met, as trimming would not leave them.
Other shares that the weights were fitted to, as to a reference's, are kept under a ridge penalty.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Column
from kgml.data.phrases import describe_state
from kgml.errors import KgmlError
from kgml.learning.adjusting import TOLERATED
from kgml.stats.design import normalised
from kgml.stats.softmax import sigmoid
from kgml.weighting.margins import Miss, Raking
from kgml.weighting.selection_model import SelectionModel

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BoundsLike: TypeAlias = str | Sequence[float] | None  # "0.3:3", or (0.3, 3)

Kept: TypeAlias = Sequence[Sequence[Column]]  # tables of columns, whose cells keep their shares

_SOFTNESS = 0.1  # a kept share gives way by this many rows for each unit of log weight
_STEPS = 100
_MET = 1e-9
_JITTER = 1e-9  # margins share their total, so the Hessian alone is singular
_LONGEST_STEP = 5.0  # in a row's logit


@dataclass(frozen=True)
class Bounds:
    """Limits on a final weight over its starting weight, both scaled to a mean of 1."""

    low: float
    high: float

    @classmethod
    def read(cls, given: BoundsLike) -> Self | None:
        if given is None:
            return None
        try:
            low, high = map(float, given.split(":") if isinstance(given, str) else given)
        except (TypeError, ValueError):
            low = high = math.nan
        if not 0 <= low < 1 < high < math.inf:
            raise KgmlError(
                f"--bounds is {given!r}. Give LOW:HIGH with 0 <= LOW < 1 < HIGH, as in 0.3:3."
            )
        return cls(low, high)

    @property
    def _steepness(self) -> float:
        return (self.high - self.low) / ((1 - self.low) * (self.high - 1))

    def _logits(self, logs: Floats) -> Floats:
        return np.asarray(self._steepness * logs + math.log((1 - self.low) / (self.high - 1)))

    def _ratios(self, logs: Floats) -> Floats:
        """F."""
        return np.asarray(self.low + (self.high - self.low) * sigmoid(self._logits(logs)))

    def applied(self, raking: Raking, frame: pd.DataFrame, starting: Floats, kept: Kept) -> Raking:
        """`raking.model` has all the factors on the `starting` weights, and so has the result's.

        A margin that is out of the bounds' reach is among the result's `misses`.
        """
        used = raking.weights > 0
        start, free = normalised(starting * used), normalised(raking.weights)
        level = (starting @ used) / raking.weights.sum()
        x = _indicators(raking, kept, frame)
        logs = np.log(np.divide(free, start, out=np.ones_like(free), where=used))
        is_exact = np.arange(x.shape[1]) <= sum(term.margin.shares.size for term in raking.exact)
        penalty = np.where(is_exact, 0, _SOFTNESS / used.sum())
        slopes = self._solved(x, logs, start, x.T @ free, penalty)
        ratios = self._ratios(logs + x @ slopes) / level

        def factor(rows: pd.DataFrame) -> Floats:
            own = np.log((level * raking.model(rows)).clip(1e-300))
            return np.asarray(self._ratios(own + _indicators(raking, kept, rows) @ slopes) / level)

        return raking.with_weights(starting * used * ratios, SelectionModel((factor,)))

    def _solved(
        self, x: "csr_array", logs: Floats, start: Floats, wanted: Floats, penalty: Floats
    ) -> Floats:
        """Newton's method on the convex dual, halving any step that does not lower it."""
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import spsolve

        span = self.high - self.low

        def dual(slopes: Floats) -> float:
            own = logs + x @ slopes
            integrals = self.low * own + span / self._steepness * np.logaddexp(0, self._logits(own))
            return float(start @ integrals - slopes @ (wanted - penalty * slopes / 2))

        slopes: Floats = np.zeros(x.shape[1])
        for _ in range(_STEPS):
            along = sigmoid(self._logits(logs + x @ slopes))
            gaps = wanted - penalty * slopes - x.T @ (start * (self.low + span * along))
            if np.abs(gaps).max() < _MET:
                break
            curvature = start * span * self._steepness * along * (1 - along)
            hessian = x.T @ x.multiply(curvature[:, None]) + diags_array(penalty + _JITTER)
            step = spsolve(hessian.tocsc(), gaps)
            step /= max(1, self._steepness * np.abs(x @ step).max() / _LONGEST_STEP)
            now = dual(slopes)
            while dual(slopes + step) > now + 1e-15 and np.abs(step).max() > _MET:
                step /= 2
            slopes = slopes + step
        return slopes

    def refuse_unmet(self, free: Raking, bounded: Raking, frame: pd.DataFrame, kept: Kept) -> None:
        """If the bounds make the weights miss a margin that they would otherwise meet."""
        before = {(miss.table, miss.cell) for miss in free.misses}
        new = [miss for miss in bounded.misses if (miss.table, miss.cell) not in before]
        for columns in filter(None, kept):
            cells, shape = _cells(columns, frame), _shape(columns)
            wanted, achieved = (
                np.bincount(cells, normalised(each.weights)) for each in (free, bounded)
            )
            worst = int(np.abs(achieved - wanted).argmax())
            if abs(achieved[worst] - wanted[worst]) > TOLERATED:
                states = zip(columns, np.unravel_index(worst, shape), strict=True)
                cell = " and ".join(
                    describe_state(c, min(int(s), c.n_states - 1)) for c, s in states
                )
                shares = wanted[worst], achieved[worst]
                new.append(Miss("the population's shares", cell, *shares, False))
        if new:
            miss = max(new, key=lambda each: abs(each.achieved - each.wanted))
            raise KgmlError(
                f"No weights within --bounds {self.low:g}:{self.high:g} can meet "
                f"{miss.table or 'the estimate'}: {miss.cell} gets {miss.achieved:.1%}, where it "
                f"should get {miss.wanted:.1%}. Widen the bounds, merge some levels, or leave a "
                "column out with --ignore."
            )


def _shape(columns: Sequence[Column]) -> tuple[int, ...]:
    """Each column's last place is for a value that it does not know."""
    return tuple(column.n_states + 1 for column in columns)


def _cells(columns: Sequence[Column], frame: pd.DataFrame) -> Ints:
    found = np.zeros(len(frame), dtype=np.intp)
    for column, size in zip(columns, _shape(columns), strict=True):
        found = found * size + column.encode(frame[column.name]) % size
    return found


def _indicators(raking: Raking, kept: Kept, frame: pd.DataFrame) -> "csr_array":
    """(rows, 1 + cells): a constant, the cells of the exact margins, and those that are kept."""
    from scipy.sparse import csr_array

    cells = [term.cells_of(frame) for term in raking.exact] + [_cells(each, frame) for each in kept]
    sizes = [term.margin.shares.size for term in raking.exact] + [
        math.prod(_shape(each)) for each in kept
    ]
    starts = np.cumsum([1, *sizes])
    places = (start + own for start, own in zip(starts, cells, strict=False))
    columns = np.column_stack([np.zeros(len(frame), dtype=int), *places])
    entries = np.ones(columns.size), columns.ravel(), np.arange(len(frame) + 1) * columns.shape[1]
    return csr_array(entries, shape=(len(frame), starts[-1]))
