"""Ways to move and stretch (rows, cells) probabilities of ordered cells.

They act on the cumulative logits, log F / (1 - F), as a proportional-odds model does (McCullagh,
1980). No cell of probability 0 gains any, so a bound stays a bound, and a spike stays in its place.
"""

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.stats.penalised import minimised
from kgml.stats.softmax import log_normalised, of_own_class, sigmoid, tilted

LEAST_LOG = -40.0  # of a cell's probability, which keeps its cumulative logits finite
_ENDLESS = 1e4  # the cumulative logit after the last cell
_STEPS = 60
_FURTHEST = 50.0  # in logits: past it, all of a row's probability is in the last cell
_CLOSE = 1e-10  # of the cells' range


def cumulative_logits(log_probs: Floats) -> Floats:
    """(rows, cells - 1). Each tail is summed from its own end, so that neither loses digits."""
    probabilities = np.exp(log_probs.clip(min=LEAST_LOG))
    below = probabilities[:, :-1].cumsum(axis=1)
    above = probabilities[:, :0:-1].cumsum(axis=1)[:, ::-1]
    return np.asarray(np.log(below / above))


def from_logits(logits: Floats) -> Floats:
    """The log probabilities that have these cumulative logits."""
    odds = np.exp(logits.clip(-300, 300))
    above = 1 / (1 + odds)
    below = odds * above
    inner = np.where(logits[:, 1:] < 0, np.diff(below, axis=1), -np.diff(above, axis=1))
    probabilities = np.column_stack([below[:, 0], inner, above[:, -1]])
    return log_normalised(np.log(probabilities.clip(min=np.exp(LEAST_LOG))))


def moved_and_stretched(log_probs: Floats, terms: Floats) -> Floats:
    """With the cumulative logits L as (L - a) / s, for the (rows, 2) `terms` a and log s."""
    return from_logits((cumulative_logits(log_probs) - terms[:, :1]) * np.exp(-terms[:, 1:]))


def with_means(log_probs: Floats, values: Floats, means: Floats) -> Floats:
    """With each row's cumulative logits shifted until it has its entry of `means`.

    `values` are the cells'. The mean rises with the shift, so Newton's method is kept inside a
    shrinking bracket. A mean beyond the first or last cell gives that cell.
    """
    logits, gaps = cumulative_logits(log_probs), np.diff(values)
    odds, wanted = np.exp(logits), means.clip(values[0], values[-1]) - values[0]
    shifts, moving = np.zeros(len(odds)), np.arange(len(odds))
    low, high = np.full(len(odds), -_FURTHEST), np.full(len(odds), _FURTHEST)
    for _ in range(_STEPS):
        now = shifts[moving]
        above = 1 / (1 + odds[moving] * np.exp(-now)[:, None])
        misses = above @ gaps - wanted[moving]
        low[moving] = np.where(misses < 0, now, low[moving])
        high[moving] = np.where(misses > 0, now, high[moving])
        newton = now - misses / ((above * (1 - above)) @ gaps).clip(min=1e-200)
        inside = (low[moving] < newton) & (newton < high[moving])
        unmet = np.abs(misses) > _CLOSE * gaps.sum()
        further = np.where(inside, newton, (low[moving] + high[moving]) / 2)
        shifts[moving] = np.where(unmet, further, now)
        moving = moving[unmet]
        if not len(moving):
            break
    return from_logits(logits - shifts[:, None])


def odds_for_mean(probabilities: Floats, shares: Floats, values: Floats, mean: float) -> Floats:
    """(cells,): odds, log-linear in a cell's rank, that give rows of these `shares` a `mean`."""
    from scipy.optimize import brentq

    pooled = shares @ probabilities
    ranks = pooled.cumsum() - pooled / 2

    def miss(slope: float) -> float:
        return float(shares @ tilted(probabilities, np.exp(slope * ranks)) @ values) - mean

    if miss(-_FURTHEST) * miss(_FURTHEST) >= 0:
        return np.ones(len(values))
    return np.asarray(np.exp(brentq(miss, -_FURTHEST, _FURTHEST) * ranks))


def fit_ordinal(
    logits: Floats, cells: Ints, weights: Floats, inputs: Floats, spreads: Floats
) -> Floats:
    """(inputs, 2): the slopes of a and of log s, under which (`logits` - a) / s fit best.

    It is the mode of the posterior, for rows that fell in these `cells`. The slopes' priors are
    normal, with these (inputs, 2) `spreads`.
    """
    padded = np.pad(logits, [(0, 0), (1, 1)], constant_values=(-_ENDLESS, _ENDLESS))
    ends = np.array([of_own_class(padded, cells), of_own_class(padded, cells + 1)])

    def objective(flat: Floats) -> tuple[float, Floats]:
        shift, log_scale = (inputs @ (flat.reshape(-1, 2) * spreads)).T
        precision = np.exp(-log_scale.clip(-5, 5))
        low, high = (ends - shift) * precision
        # The cell's probability is sigmoid(high) sigmoid(-low) (1 - exp(-width)).
        width = (high - low).clip(1e-12, 500)
        losses = np.logaddexp(0, -high) + np.logaddexp(0, low) - np.log(-np.expm1(-width))
        by_low, by_high = sigmoid(low), -sigmoid(-high)
        by_shift = -precision * (by_low + by_high)
        by_scale = width / np.expm1(width) - low * by_low - high * by_high
        pulls = inputs.T @ (weights * np.array([by_shift, by_scale])).T * spreads
        return float(weights @ losses + flat @ flat / 2), pulls.ravel() + flat

    return np.asarray(minimised(objective, np.zeros(spreads.size)).reshape(-1, 2) * spreads)
