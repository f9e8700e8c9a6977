"""Raking: the weights nearest to the present ones, in Kullback-Leibler divergence, that meet some
margins and ranges. They are the present weights times one factor for each cell of each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kgml.data.arrays import Bools, Floats, Ints

PRECISION = 1e-7
_ROUGHLY = 1e-5  # for ranges, which are rough themselves and settle slowly where they overlap
_EMPTY_SHARE = 1e-9  # an empty cell was not observed, which is short of impossible
SWEEPS = 200
_RUNAWAY = 1e100  # margins that cannot all be met drive their factors apart without end
_MOST_LOG_ODDS = 20.0  # that a range may move its share by

EVENT, AMONG, VERSUS = 1, 2, 4  # a weight's cell in a range is the sum of those that it is in
FLAGS = 8  # the cells that those make
_IN = {flag: 1.0 * (np.arange(FLAGS) & flag > 0) for flag in (EVENT, AMONG, VERSUS)}


@dataclass(frozen=True, eq=False)
class Margin:
    """The `shares` that some cells should have of the weight that is in `covered` cells.

    Attributes:
        cells: Each weight's place in `shares.ravel()`.
        prior: Each factor is held to 1 as if by so large a share (a gamma prior). That keeps the
            factor of a thin or empty cell finite, and leaves the margin not quite met.
        limits: The least and the most that a factor may be.
    """

    cells: Ints
    shares: Floats
    covered: Bools
    prior: float = 0.0
    limits: tuple[Floats | float, Floats | float] = (0.0, np.inf)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shares.shape

    def step(self, weights: Floats, factors: Floats) -> Floats:
        """What the `factors` so far must be multiplied by, for `weights` to meet this margin."""
        have = tally(self.cells, weights, self.shares.shape)
        prior = self.prior * have[self.covered].sum()
        step = ratio(shared_out(have, self.shares, self.covered) + prior, have + prior * factors)
        return np.asarray(
            np.clip(factors * np.where(self.covered, step, 1), *self.limits) / factors
        )


@dataclass(frozen=True, eq=False)
class ShrunkMargin(Margin):
    """A margin whose factors are random effects, with a gamma law of mean 1.

    A factor is then (wanted + prior) / (have + prior), its posterior mean. An empty cell's share
    goes to no other cell of this margin.
    """

    def step(self, weights: Floats, factors: Floats) -> Floats:
        have = tally(self.cells, weights, self.shape)
        total = have[self.covered].sum()
        step = ratio(total * (self.shares + self.prior), have + total * self.prior * factors)
        return np.where(self.covered & (have > 0), step, 1.0)


def shrunk_margin(
    cells: Ints, weights: Floats, shares: Floats, size: float, covered: Bools | None = None
) -> ShrunkMargin | None:
    """For `shares` from a sample of `size` rows; None if the rows meet them as well as chance lets.

    The variance of the factors is estimated by moments: it is what Pearson's statistic for the two
    samples' shares has beyond their sampling noise.
    """
    covered = np.ones(len(shares), dtype=bool) if covered is None else covered
    own = weights * covered[cells] / (weights @ covered[cells] or 1)
    have, noise = (np.bincount(cells, each, len(shares)) for each in (own, own**2))
    precisions = 1 / (shares + noise.sum() + 1 / size)
    excess = precisions @ ((have - shares) ** 2 - noise - shares / size)
    if excess <= 0:
        return None
    variance = excess / (precisions @ shares**2)
    return ShrunkMargin(cells, shares, covered, prior=(noise.sum() + 1 / size) / variance)


@dataclass(frozen=True, eq=False)
class Range:
    """The EVENT's share of the weight AMONG a group lies from `low` to `high`.

    If `compared`, it is that share over the one in the group VERSUS that does. Its factors then
    act within the two groups, and leave their sizes to the other margins.
    """

    cells: Ints
    low: float
    high: float
    compared: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return (FLAGS,)

    @property
    def is_closed(self) -> bool:
        """Whether it has two ends."""
        return self.low > 0 and self.high < (math.inf if self.compared else 1)

    @property
    def unit(self) -> float:
        """What a miss is large or small beside."""
        return 1.0

    def value(self, weights: Floats) -> float:
        return self._value(tally(self.cells, weights, self.shape))

    def _value(self, have: Floats) -> float:
        with np.errstate(all="ignore"):
            own = _share(have, AMONG)
            return float(own / _share(have, VERSUS) if self.compared else own)

    def step(self, weights: Floats, factors: Floats) -> Floats:
        have = tally(self.cells, weights, self.shape) / factors
        value = self._value(have)
        # No factor can move a share that has nothing on one of its sides.
        if not (0 < value < self.low or self.high < value < (np.inf if self.compared else 1)):
            return 1 / factors
        end = self.low if value < self.low else self.high
        if self.compared:
            return np.asarray(self._factors_to_compare(have, value, end) / factors)
        with np.errstate(divide="ignore"):
            push = np.log(end / value) - np.log((1 - end) / (1 - value))
        push = min(max(push, -_MOST_LOG_ODDS), _MOST_LOG_ODDS)
        return np.asarray(np.exp(push * _IN[AMONG] * (_IN[EVENT] - end)) / factors)

    def _factors_to_compare(self, have: Floats, value: float, end: float) -> Floats:
        """Move the event's odds along the ratio's gradient, in each group and in their overlap.

        All three keep their sizes, or a group could meet the ratio by outgrowing the other. A ratio
        that those sizes put out of reach moves nothing.
        """
        from scipy.optimize import brentq

        slopes = _IN[AMONG] / (have @ _IN[AMONG]) - end * _IN[VERSUS] / (have @ _IN[VERSUS])
        slopes *= np.sign(end - value) / max(np.abs(slopes[have > 0]).max(), _EMPTY_SHARE)
        part = np.arange(8) // 2  # the same for a group's rows with the event and without

        def factors(push: float) -> Floats:
            raised = np.exp(push * slopes.clip(-1, 1) * _IN[EVENT])
            kept = ratio(tally(part, have, (4,)), tally(part, have * raised, (4,)))
            return np.asarray(raised * kept[part])

        def left(push: float) -> float:
            return min(self._value(have * factors(push)), 1e300) - end

        if left(0) * left(_MOST_LOG_ODDS) >= 0:
            return np.ones(8)
        return factors(brentq(left, 0, _MOST_LOG_ODDS))


def _share(have: Floats, group: int) -> np.float64:
    return np.float64(have @ (_IN[group] * _IN[EVENT]) / (have @ _IN[group]))


def rake(
    weights: Floats, margins: Sequence[Margin | Range], sweeps: int = SWEEPS
) -> tuple[Floats, list[Floats]]:
    """The new weights, and each margin's factors, by meeting each in turn.

    For margins this is iterative proportional fitting. A range first takes back its own factors,
    so that it lets go once the others have made it needless (Bregman's method for inequalities).
    """
    shape, weights = weights.shape, weights.astype(np.float64).ravel()
    parts = [_within_reach(margin, shape) for margin in margins]
    factors: list[Floats] = [np.ones(margin.shape) for margin in margins]
    precision = _ROUGHLY if any(isinstance(each, Range) for each in margins) else PRECISION
    for _ in range(sweeps):
        before = weights.copy()
        for (margin, places), factor in zip(parts, factors, strict=True):
            own = weights[places]
            step = margin.step(own, factor)
            if (step != 1).any():
                factor *= step
                weights[places] = own * step.ravel()[margin.cells]
        settled = np.abs(weights - before).sum() < precision * weights.sum()
        if settled or any(f.max() > _RUNAWAY or f.min() < 1 / _RUNAWAY for f in factors):
            break
    return weights.reshape(shape), factors


def _within_reach(
    rule: Margin | Range, shape: tuple[int, ...]
) -> tuple[Margin | Range, Ints | slice]:
    """The rule for the weights that it reads, and their flat places. A range reads its groups."""
    cells = np.broadcast_to(rule.cells, shape).ravel()
    places = np.flatnonzero(cells & (AMONG | VERSUS)) if isinstance(rule, Range) else slice(None)
    return replace(rule, cells=cells[places].astype(np.intp)), places


def tally(cells: Ints, weights: Floats, shape: tuple[int, ...]) -> Floats:
    places = cells if cells.shape == weights.shape else np.broadcast_to(cells, weights.shape)
    sums = np.bincount(places.ravel(), weights.ravel(), math.prod(shape))
    return sums.reshape(shape).astype(np.float64)


def shared_out(have: Floats, shares: Floats, covered: Bools) -> Floats:
    """`have`, with its covered weight shared out by `shares`, among the cells that have any."""
    possible = np.where(covered & (have > 0), np.maximum(shares, _EMPTY_SHARE), 0)
    scale = have[covered].sum() / max(possible.sum(), _EMPTY_SHARE)
    return np.where(covered, possible * scale, have)


def ratio(wanted: Floats, have: Floats) -> Floats:
    """wanted / have, and 1 where there is nothing to scale."""
    return np.asarray(np.divide(wanted, have, out=np.ones_like(wanted), where=have > 0))
