"""Each metric of a model, as a function of the joint distribution of rows and outcomes.

That distribution is a (rows, outcomes) `mass` that adds up to 1. Labelled rows put their weight on
the outcome that they had. A row without a label spreads it by its chances. A difference estimator
adds residuals, so some entries may be negative.

A metric gives its value, and its derivative z(x, y) by the mass. To first order its error is then
that of the mean of z (von Mises, 1947), so any estimator of a mean gives it a standard error.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self, TypeAlias

import numpy as np

from kgml.data.arrays import Array, Bools, Floats, Ints

SMALLEST_PROBABILITY = 1e-15
CALIBRATION_BINS = 10
INTERVAL_ENDS = (0.1, 0.9)  # the quantiles that bound an amount's prediction interval
_ABSENT = 1e-12  # a class or a group with no more mass than this

Kind: TypeAlias = Literal["probabilities", "ranks", "amounts"]


@dataclass(frozen=True, eq=False)
class Forecasts:
    """What a model said of some rows.

    Attributes:
        values: (rows, classes) probabilities, or scores that only rank. For amounts, (rows, 3):
            the mean and the `INTERVAL_ENDS`, which are NaN if the model gives no interval.
        outcomes: For amounts, (rows, outcomes): the numbers that the mass lies on.
        baseline: The `values` of another model, to compare decisions with.
        weights: Calibration bins have equal shares of these, or else equally many rows.
    """

    values: Floats
    kind: Kind = "probabilities"
    outcomes: Floats | None = None
    baseline: Floats | None = None
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> Self:
        outcomes, baseline, weights = (
            None if each is None else each[rows]
            for each in (self.outcomes, self.baseline, self.weights)
        )
        return type(self)(self.values[rows], self.kind, outcomes, baseline, weights)

    def shifted(self, shifts: Floats) -> Self:
        """With the amounts that may come true higher by `shifts`."""
        assert self.outcomes is not None
        return replace(self, outcomes=self.outcomes + shifts)

    @cached_property
    def right(self) -> Bools:
        """(rows, classes): the likeliest class."""
        return np.asarray(self.values.argmax(axis=1)[:, None] == np.arange(self.values.shape[1]))

    @cached_property
    def _ranks(self) -> dict[int, Ints]:
        return {}

    def ranks(self, label: int) -> Ints:
        """(rows,): 0, 1, ... by the score of a class. Tied rows share a rank."""
        if label not in self._ranks:
            ranks = np.unique(self.values[:, label], return_inverse=True)[1]
            self._ranks[label] = ranks.astype(np.int32)
        return self._ranks[label]

    @cached_property
    def claims(self) -> tuple[Floats, Bools, Ints]:
        """Each row's claimed chance, the classes that make it true, and its bin.

        With two classes the claim is about the second, and with more about the likeliest.
        """
        if self.values.shape[1] == 2:
            claimed, true = self.values[:, 1], np.broadcast_to([False, True], self.values.shape)
        else:
            claimed, true = self.values.max(axis=1), self.right
        levels = np.arange(1, CALIBRATION_BINS) / CALIBRATION_BINS
        if self.weights is None:
            edges = np.quantile(claimed, levels)
        else:
            edges = np.quantile(claimed, levels, weights=self.weights, method="inverted_cdf")
        return claimed.astype(np.float64), true, np.searchsorted(edges, claimed)


@dataclass(frozen=True, eq=False)
class Linearised:
    """A metric at one distribution.

    Attributes:
        derivative: (rows, outcomes), up to a constant.
        limits: The least and the most that it can be.
        informed: The share of the labels that it rests on, such as that of the rarest class.
        upward_bias: In standard errors, the most that noise alone is expected to add to it. For a
            share they are those of a half, among the labels that it rests on.
        hides_shares: It is a mean of shares, one of which may be near 0 or 1 while it is not.
        needs_labels: False if it is a property of the scores alone.
    """

    value: float
    derivative: Floats
    limits: tuple[float, float] = (0.0, 1.0)
    informed: float = 1.0
    upward_bias: float = 0.0
    hides_shares: bool = False
    needs_labels: bool = True

    @property
    def is_share(self) -> bool:
        return self.limits == (0.0, 1.0)


Metric: TypeAlias = Callable[[Forecasts, Floats], Linearised]


def mean_of(z: Array, mass: Floats, limits: tuple[float, float] = (0.0, 1.0)) -> Linearised:
    return Linearised(float((mass * z).sum()), np.asarray(z, dtype=float), limits)


def share_of(inside: Bools, mass: Floats) -> Linearised:
    """The share of the (rows,) `inside`."""
    return replace(mean_of(np.broadcast_to(inside[:, None], mass.shape), mass), needs_labels=False)


def rate_among(inside: Bools, events: Array, mass: Floats) -> Linearised:
    """P(event | inside), for `events` among the classes, or among each row's classes."""
    share = float(mass[inside].sum())
    if share <= _ABSENT:
        return _undefined(mass)
    rate = float((mass * events)[inside].sum()) / share
    return Linearised(rate, inside[:, None] * (events - rate) / share, informed=share)


def mean_among(inside: Bools, values: Floats, mass: Floats) -> Linearised:
    """The mean of (rows,) non-negative `values` among the rows `inside`. No label bears on it."""
    found = rate_among(inside, np.broadcast_to(values[:, None], mass.shape), mass)
    return replace(found, limits=(0.0, math.inf), needs_labels=False)


def _undefined(mass: Floats) -> Linearised:
    return Linearised(math.nan, np.zeros(mass.shape))


# Classes


def accuracy(forecasts: Forecasts, mass: Floats) -> Linearised:
    return mean_of(forecasts.right, mass)


def balanced_accuracy(forecasts: Forecasts, mass: Floats) -> Linearised:
    """The plain mean of the recalls of the classes that are present."""
    sizes = mass.sum(axis=0)
    present = sizes > _ABSENT
    sizes = np.where(present, sizes, np.inf)
    recalls = (mass * forecasts.right).sum(axis=0) / sizes
    derivative = (forecasts.right - recalls) / (sizes * present.sum())
    return Linearised(
        float(recalls[present].mean()), derivative, informed=float(sizes.min()), hides_shares=True
    )


def log_loss(forecasts: Forecasts, mass: Floats) -> Linearised:
    """The mean of -log p(y), which is finite even for a class that was given no chance."""
    losses = -np.log(np.maximum(forecasts.values, SMALLEST_PROBABILITY, dtype=np.float64))
    return mean_of(losses, mass, (0.0, math.inf))


def auc(forecasts: Forecasts, mass: Floats) -> Linearised:
    """The chance that a row of a class outranks a row of another, with ties counting half.

    A row's derivative is the share of the other side that it outranks (DeLong et al., 1988).
    """

    def placements(own: Floats, others: Floats) -> tuple[float, Floats, Floats]:
        others_below, own_above = others.cumsum() - others / 2, 1 - own.cumsum() + own / 2
        return float(own @ others_below), others_below, own_above

    # Placements are uniform for a useless score, with a third of the variance of a coin.
    found = _each_against_the_rest(forecasts, mass, placements)
    return replace(found, informed=3 * found.informed * (1 - found.informed))


def ks(forecasts: Forecasts, mass: Floats) -> Linearised:
    """Kolmogorov and Smirnov's largest gap between the two sides' distribution functions.

    The derivative is that of the gap at the best cut-off. Choosing that cut-off on noisy rows adds
    to the gap. One more standard error allows for it: 2.96 in all is the 97.5% point of
    Kolmogorov's distribution, which is the worst case of a score that tells nothing.
    """

    def gap(own: Floats, others: Floats) -> tuple[float, Floats, Floats]:
        gaps = others.cumsum() - own.cumsum()
        best = int(np.abs(gaps).argmax())
        below = np.sign(gaps[best]) * (np.arange(len(gaps)) <= best)
        return float(abs(gaps[best])), -below, below

    return replace(_each_against_the_rest(forecasts, mass, gap), upward_bias=1.0)


def _each_against_the_rest(
    forecasts: Forecasts,
    mass: Floats,
    compare: Callable[[Floats, Floats], tuple[float, Floats, Floats]],
) -> Linearised:
    """The plain mean over the classes that are present; with two, the second's figure.

    `compare` gets the distributions over the ranks of a class and of the rest. It gives the figure,
    and its derivatives by each of them.
    """
    sizes, of_row = mass.sum(axis=0), mass.sum(axis=1)
    present = np.flatnonzero(sizes > _ABSENT)
    if len(present) < 2:
        return _undefined(mass)
    scored = present[1:] if mass.shape[1] == 2 else present
    values, derivative, as_other = [], np.zeros(mass.shape), np.zeros(len(mass))
    for label in scored.tolist():
        ranks, size = forecasts.ranks(label), sizes[label]
        own = np.bincount(ranks, mass[:, label]) / size
        others = np.bincount(ranks, of_row - mass[:, label]) / (1 - size)
        value, by_own, by_others = compare(own, others)
        values.append(value)
        other = ((by_others - others @ by_others) / (1 - size))[ranks]
        derivative[:, label] = ((by_own - own @ by_own) / size)[ranks] - other
        as_other += other
    derivative += as_other[:, None]
    derivative /= len(scored)
    return Linearised(float(np.mean(values)), derivative, informed=float(sizes[present].min()))


def calibration_error(forecasts: Forecasts, mass: Floats) -> Linearised:
    """The mean distance of the calibration curve from the diagonal.

    Chance alone gives each bin a gap of sqrt(2 / pi) times its standard error, so a perfect
    model's figure is above zero.
    """
    claimed, true, bins = forecasts.claims
    misses = true - claimed[:, None]
    gaps = np.bincount(bins, (mass * misses).sum(axis=1))
    spreads = np.sqrt(np.bincount(bins, (np.abs(mass) * misses**2).sum(axis=1)))
    bias = math.sqrt(2 / math.pi) * spreads.sum() / (np.linalg.norm(spreads) or 1)
    found = mean_of(np.sign(gaps)[bins, None] * misses, mass, (0.0, math.inf))
    return replace(found, upward_bias=float(bias))


def roc_curve(forecasts: Forecasts, mass: Floats, label: int) -> tuple[Floats, Floats]:
    """The false and the true positive rates of a class, from the highest cut-off to the lowest."""
    ranks = forecasts.ranks(label)
    sides = mass.sum(axis=1) - mass[:, label], mass[:, label]
    false, true = (np.append(0, np.bincount(ranks, side)[::-1].cumsum()) for side in sides)
    return false / (false[-1] or math.nan), true / (true[-1] or math.nan)


# Amounts


def _errors(forecasts: Forecasts) -> Floats:
    assert forecasts.outcomes is not None
    return np.asarray(forecasts.values[:, :1] - forecasts.outcomes)


def squared_error(forecasts: Forecasts, mass: Floats) -> Linearised:
    return mean_of(_errors(forecasts) ** 2, mass, (0.0, math.inf))


def absolute_error(forecasts: Forecasts, mass: Floats) -> Linearised:
    return mean_of(np.abs(_errors(forecasts)), mass, (0.0, math.inf))


def mean_error(forecasts: Forecasts, mass: Floats) -> Linearised:
    """The prediction less the outcome."""
    return mean_of(_errors(forecasts), mass, (-math.inf, math.inf))


def coverage(forecasts: Forecasts, mass: Floats) -> Linearised:
    """The share of outcomes inside the prediction interval, its ends included."""
    low, high = forecasts.values[:, 1:2], forecasts.values[:, 2:3]
    if np.isnan(low).any():
        return _undefined(mass)
    assert forecasts.outcomes is not None
    return mean_of((low <= forecasts.outcomes) & (forecasts.outcomes <= high), mass)


# The lists


@dataclass(frozen=True)
class Reported:
    """A metric, or a rising function of one, which then applies to its limits too."""

    metric: Metric
    transform: Callable[[float], float] = float


_RANKING = {
    "auc": Reported(auc),
    "gini": Reported(auc, lambda area: 2 * area - 1),
    "ks": Reported(ks),
}
METRICS: Mapping[Kind, Mapping[str, Reported]] = {
    "probabilities": {
        "accuracy": Reported(accuracy),
        "balanced_accuracy": Reported(balanced_accuracy),
        **_RANKING,
        "log_loss": Reported(log_loss),
        "calibration_error": Reported(calibration_error),
    },
    "ranks": _RANKING,
    "amounts": {
        "rmse": Reported(squared_error, lambda squares: math.sqrt(max(squares, 0.0))),
        "mae": Reported(absolute_error),
        "mean_error": Reported(mean_error),
        "coverage": Reported(coverage),
    },
}
