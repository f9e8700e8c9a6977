"""A range for the mean of an amount, as one more rule for raking."""

from dataclasses import dataclass, field

import numpy as np

from kgml.data.arrays import Floats
from kgml.stats.raking import AMONG, FLAGS, VERSUS, Range, ratio, tally

_MOST_SLOPE = 10.0  # in log weight, for each unit of the scores


@dataclass(frozen=True, eq=False)
class MeanRange(Range):
    """The mean AMONG a group lies from `low` to `high`; if `compared`, times that in VERSUS.

    A weight's cell is `FLAGS` times its bin of the amount, plus the flags of its groups. The log
    factors are linear in the bins' `scores`. Were they linear in the amount itself, which is the
    least change, a few of the largest values would carry all of it.
    """

    values: Floats = field(kw_only=True)  # (bins,): their means
    scores: Floats = field(kw_only=True)  # (bins,): rising, and bounded

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.values) * FLAGS,)

    @property
    def is_closed(self) -> bool:
        return super().is_closed if self.compared else bool(np.isfinite(self.high - self.low))

    @property
    def unit(self) -> float:
        return (
            1.0 if self.compared else float(np.median(np.abs(self.values - np.median(self.values))))
        )

    def _value(self, have: Floats) -> float:
        by_bin = have.reshape(-1, FLAGS)
        with np.errstate(all="ignore"):
            own, base = (
                self.values @ by_bin @ _inside(group) / (by_bin @ _inside(group)).sum()
                for group in (AMONG, VERSUS)
            )
        if not self.compared:
            return float(own)
        return float(own / base) if base > 0 else np.nan

    def step(self, weights: Floats, factors: Floats) -> Floats:
        """Each group keeps its size. An end that is out of reach moves nothing."""
        from scipy.optimize import brentq

        have = tally(self.cells, weights, self.shape) / factors
        value, by_bin = self._value(have), have.reshape(-1, FLAGS)
        if not (value < self.low or value > self.high):
            return 1 / factors
        end, sizes = self.low if value < self.low else self.high, by_bin.sum(axis=0)
        slopes = _inside(AMONG) / (sizes @ _inside(AMONG))
        if self.compared:
            slopes = slopes - end * _inside(VERSUS) / (sizes @ _inside(VERSUS))
        slopes = slopes * np.sign(end - value) / (np.abs(slopes[sizes > 0]).max() or 1)

        def pushed(push: float) -> Floats:
            raised = np.exp(push * np.outer(self.scores, slopes.clip(-1, 1)))
            return np.asarray(raised * ratio(sizes, (by_bin * raised).sum(axis=0))).ravel()

        def left(push: float) -> float:
            return self._value(have * pushed(push)) - end

        if not left(0) * left(_MOST_SLOPE) < 0:
            return 1 / factors
        return np.asarray(pushed(brentq(left, 0, _MOST_SLOPE)) / factors)


def _inside(group: int) -> Floats:
    return 1.0 * (np.arange(FLAGS) & group > 0)
