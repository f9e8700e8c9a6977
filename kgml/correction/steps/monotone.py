"""Make a model keep an expert's directions, by fitting a monotone form to its own answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Categorical, Column, Numeric
from kgml.data.row_functions import Features, Lookup, Standardised
from kgml.data.special_codes import SpecialCodes
from kgml.facts.fact import Trend
from kgml.model.rules import Direction, Monotone, MonotoneMean, as_two_classes, log_odds
from kgml.stats.penalised import Multinomial

_ROWS = 6000  # each is scored twice
_STEPS = 40  # of a curve


def fit_monotone(
    trends: Sequence[Trend],
    target: Column,
    features: Features,
    frame: pd.DataFrame,
    weights: Floats,
    log_probs_of: Callable[[pd.DataFrame], Floats],
    codes: Mapping[str, SpecialCodes],
    precision: float = 1.0,
) -> Monotone:
    """Fit logit P(class | x) = a logit P(class | x, directed columns held) + sum of f_j(x_j) + b'x.

    Each f_j is a monotone step function of a directed column's amounts. A blank, and each of the
    column's special `codes`, is no amount and gets a free term. The form assumes that a directed
    column does not interact with the others. `frame` and `weights` stand for the population, and
    the trends are about one class, or two. Each row counts `precision` times against the priors.
    """
    assert isinstance(target, Categorical)
    drawn = np.random.default_rng(0).choice(len(frame), _ROWS, p=weights / weights.sum())
    rows, own = frame.iloc[drawn].reset_index(drop=True), target.code(trends[0].level)
    by_column = {trend.column.name: trend for trend in trends}
    curves = [
        _Curve(_direction(trend, target, own, rows, codes[name]), codes[name])
        for name, trend in by_column.items()
    ]
    directions = tuple(curve.direction for curve in curves)
    still = rows.assign(**{each.column.name: each.held_at for each in directions})
    wanted, held = np.exp(log_probs_of(rows)), log_probs_of(still)

    steps = [curve.steps[curve.states_of(rows)] for curve in curves]
    flags = [curve.flags[curve.states_of(rows)] for curve in curves]
    scores = np.column_stack([log_odds(held, own), *steps]).T[..., None] * [0, 1]
    free = Standardised(
        Features(tuple(c for c in features.columns if c.name not in by_column)), rows
    )
    inputs = np.column_stack([np.ones(_ROWS), *flags, free.inputs])
    odds = _fit(precision * np.column_stack([1 - wanted[:, own], wanted[:, own]]), scores, inputs)
    widths = [1, *(each.shape[1] for each in flags)]
    intercept, *of_flags, slopes = np.split(np.diff(odds.slopes), np.cumsum(widths))
    heights = np.split(odds.factors[1:], np.cumsum([each.shape[1] for each in steps])[:-1])
    terms = [
        Lookup((curve.column,), (curve.steps @ height)[:, None] + curve.flags @ of_flag)
        for curve, height, of_flag in zip(curves, heights, of_flags, strict=True)
    ]

    every = Standardised(features, rows)
    inputs = np.column_stack([np.ones(_ROWS), every.inputs])
    others: Floats = np.zeros((inputs.shape[1], target.n_states - 1))
    if target.n_states > 2:
        rest = np.delete(held, own, axis=1)[None]
        others = _fit(np.delete(wanted, own, axis=1), rest, inputs, stiffness=1e6).slopes
    linear = free.linear(slopes, intercept[0])
    return Monotone(
        directions, float(odds.factors[0]), (*terms, linear), every.linear(others[1:], others[0])
    )


def fit_monotone_mean(
    trends: Sequence[Trend],
    target: Column,
    features: Features,
    frame: pd.DataFrame,
    weights: Floats,
    log_probs_of: Callable[[pd.DataFrame], Floats],
    codes: Mapping[str, SpecialCodes],
) -> MonotoneMean:
    """The same for an amount, whose mean is a share of the way across its cells.

    That is a fractional logit (Papke and Wooldridge, 1996). Near the lowest cell, as for a skewed
    cost, the columns' effects multiply, and in the middle they add.
    """
    assert isinstance(target, Numeric)
    values, two = np.array(target.values), Categorical(target.name, ("low", "high"))
    shares = (values - values[0]) / np.ptp(values)
    mean = float(shares @ target.shares)
    precision = mean * (1 - mean) / float((shares - mean) ** 2 @ target.shares)

    def halves(rows: pd.DataFrame) -> Floats:
        return as_two_classes(log_probs_of(rows), values)

    trends = [replace(trend, level="high") for trend in trends]
    return MonotoneMean(
        values, fit_monotone(trends, two, features, frame, weights, halves, codes, precision)
    )


def _direction(
    trend: Trend, target: Categorical, own: int, rows: pd.DataFrame, codes: SpecialCodes
) -> Direction:
    numbers = trend.column.numbers(rows[trend.column.name])
    is_amount = np.isfinite(numbers) & ~codes.holds(numbers)
    numbers = numbers[is_amount] if is_amount.any() else np.zeros(1)
    cuts = np.quantile(numbers, np.arange(1, _STEPS) / _STEPS, method="higher")
    column = Numeric(trend.column.name, tuple(np.union1d(cuts, trend.column.cuts).tolist()))
    rises = trend.rises == (target.code(trend.level) == own)
    return Direction(column, own, rises, float(np.quantile(numbers, 0.5, method="higher")))


class _Curve:
    """The basis of one f_j, over the states of `column`, whose last entry is for a blank.

    `steps` is (states + 1, cuts): each is 0 where the column is held, and none can go the wrong
    way. `flags` is (states + 1, 1 + codes): for a blank, and for each code, where no step acts.
    """

    def __init__(self, direction: Direction, codes: SpecialCodes) -> None:
        self.direction, amounts = direction, direction.column
        # A bin of one unit, so that a new amount beyond a code is still on the curve.
        around_codes = [edge for code in codes.values for edge in (code, code + 1)]
        self.column = Numeric(amounts.name, tuple(np.union1d(amounts.cuts, around_codes).tolist()))
        free = [-1, *self.column.bin(np.array(codes.values, dtype=float)).tolist()]
        self.flags: Floats = np.eye(self.column.n_states + 1)[:, free]

        left_edges, cuts = np.array([-np.inf, *self.column.cuts]), np.array(amounts.cuts)
        above = (left_edges[:, None] >= cuts).astype(float) - (direction.held_at >= cuts)
        self.steps: Floats = np.vstack([above if direction.rises else -above, np.zeros(len(cuts))])
        self.steps[free] = 0

    def states_of(self, rows: pd.DataFrame) -> Ints:
        return self.column.encode(rows[self.column.name])


def _fit(wanted: Floats, scores: Floats, inputs: Floats, stiffness: float = 1.0) -> Multinomial:
    """To (rows, classes) soft labels. The first factor is held to 1 by `stiffness`."""
    k = len(scores)
    precision = np.diag(np.append(stiffness, np.ones(k - 1)))
    prior = {"mean": np.eye(k)[0], "precision": precision}
    return Multinomial.fit(wanted, np.ones(len(wanted)), scores, inputs, **prior, positive=True)
