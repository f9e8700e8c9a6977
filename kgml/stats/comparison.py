"""Whether one model is better than another, from their log losses on the same labelled rows."""

import math
from typing import Literal, TypeAlias

import numpy as np

from kgml.data.arrays import Array, Floats, Ints
from kgml.stats.design import Design
from kgml.stats.estimate import mean
from kgml.stats.intervals import Interval, Z, t_interval
from kgml.stats.softmax import of_own_class

Word: TypeAlias = Literal["helped", "unclear", "hurt"]

LEAST_CHANCE = 1e-6  # so that one row of a class that was ruled out cannot settle a comparison
TOO_SMALL = 0.01  # of the log loss; another seed can change a model by half of this


def class_losses(chances: Floats) -> Floats:
    """(rows, classes): each row's log loss, were it of each class."""
    return np.asarray(-np.log(chances.clip(LEAST_CHANCE)))


def gain_in_log_loss(
    before: Floats, after: Floats, labels: Ints, design: Design, *, cross_fitted: bool = False
) -> Interval:
    """The log loss of the (rows, classes) probabilities `before`, less that of those `after`.

    Rows that were `cross_fitted` are not independent: each helped to score the others. Where the
    fits only follow noise, that doubles the variance, since each pair of rows is counted twice.
    """
    gains = class_losses(before) - class_losses(after)
    gain = t_interval(mean(design, of_own_class(gains, labels)))
    unshown = _error_from_rare_classes(gains, before, labels, design)
    inflation = math.sqrt(1 + cross_fitted)
    margin = math.hypot(inflation * (gain.high - gain.value), Z * unshown)
    error = math.hypot(inflation * gain.error, unshown)
    return Interval(gain.value, gain.value - margin, gain.value + margin, error)


def relative_change(new: Array, old: Array, design: Design) -> Interval:
    """mean(new) / mean(old) - 1 on the same rows. For hits, this is the paper's lift."""
    return t_interval(mean(design, new) / mean(design, old) - 1)


def word_for(gain: Interval, yardstick: float) -> Word:
    """The one rule for a verdict. For classes, the `yardstick` is the log loss before."""
    if abs(gain.value) < TOO_SMALL * yardstick:
        return "unclear"
    return "helped" if gain.low > 0 else "hurt" if gain.high < 0 else "unclear"


def g_statistic(share: float, size: float, other: float, other_size: float) -> float:
    """The likelihood-ratio statistic, with one degree of freedom, for two shares being equal."""
    from scipy.special import rel_entr

    if not (size and other_size):
        return 0.0
    shares, sizes = np.clip([share, other], 0, 1), np.array([size, other_size])
    pooled = np.average(shares, weights=sizes)
    return float(2 * sizes @ (rel_entr(shares, pooled) + rel_entr(1 - shares, 1 - pooled)))


def _error_from_rare_classes(gains: Floats, chances: Floats, labels: Ints, design: Design) -> float:
    """The standard error that is hidden when a sample happens to lack the rows of a rare class.

    Without a default among them, lowering every risk gains on each row, and looks certain. So the
    spread counts the rows that `chances` lead one to expect, up to Wilson's bound for none seen.
    """
    size, expected = design.effective_size(), design.shares @ chances
    squares = design.shares @ (chances * gains**2) / expected.clip(min=1e-12)
    seen = size * np.bincount(labels, design.shares, len(expected))
    return math.sqrt((np.minimum(size * expected, Z**2) - seen).clip(min=0) @ squares) / size
