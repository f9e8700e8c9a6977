"""The distribution of an amount around a regression's prediction m(x).

It is a location-scale model with a hurdle. A multinomial logit gives each spike its chance. The
other rows have

    t(y) = t(m) + a(x, m) + s(x, m) e

where e follows the residuals' own distribution, and the scale s has one value below the middle and
one above. a, log s and the spikes' logits are additive in the columns and in m. The transformation
t is the identity or the amount's normal scores, whichever has the higher likelihood. Each cell
gets a factor that brings its total to the table's, which keeps heaps and bounds. Last, the
distribution is moved until its mean is m.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from kgml.classifiers.additive import Additive, pack_terms, unpack_terms
from kgml.classifiers.protocol import HeldRows
from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.columns import Column, Numeric
from kgml.data.grid import Grid
from kgml.data.row_functions import Lookup, summed
from kgml.data.saving import Bundle
from kgml.stats.design import effective_size
from kgml.stats.ordinal import LEAST_LOG, cumulative_logits, fit_ordinal, from_logits, with_means
from kgml.stats.penalised import Multinomial, fit_poisson
from kgml.stats.softmax import log_normalised, of_own_class, sigmoid

_LOCATION_PENALTY = 30.0  # in rows; the regression has taken most of what the columns say
_SCALE_SPREAD = 0.3  # a term's expected effect on log s, beside that on a class's logit
_CONSTANT = 10.0  # as an input, so large that the penalty leaves its slope all but free
_FEWEST_BESIDE_SPIKES = 20
_NOISE_KNOTS = 17
_STEEPEST_TAIL = 2.0  # in logits for each mean absolute residual, so that no outcome is ruled out
_FAR = 1e4  # mean absolute residuals
_SCORE_SHARES = np.array([0, 0.002, 0.01, 0.04, 0.12, 0.3, 0.5, 0.7, 0.88, 0.96, 0.99, 0.998, 1])
_PRIOR_ROWS = 1.0  # that hold a cell's factor to 1
_RAKINGS = 6
_ARRAYS = ("scores", "noise", "factors", "spikes")


@dataclass(frozen=True, eq=False)
class Spread:
    grid: Grid
    terms: tuple[Lookup, ...]  # a, log s below and above, then the spikes' logits; m is the target
    scores: Floats  # (cells - 1,): t at the cells' borders
    noise: Floats  # (2, knots): values of e, and their cumulative logits
    factors: Floats  # (cells,), in logs
    spikes: Ints  # their cells

    def __call__(self, frame: pd.DataFrame, predictions: Floats) -> Floats:
        """(rows, cells) log probabilities, whose means are the `predictions`."""
        return self._log_probs(self._terms_of(frame, predictions), predictions)

    def _log_probs(self, terms: Floats, predictions: Floats) -> Floats:
        chances = log_normalised(np.pad(terms[:, 3:], [(0, 0), (1, 0)]))
        log_probs = log_normalised(self._beside_spikes(terms, predictions) + self.factors)
        log_probs += chances[:, :1]
        log_probs[:, self.spikes] = chances[:, 1:]
        return with_means(log_probs, self.grid.means, predictions)

    def _terms_of(self, frame: pd.DataFrame, predictions: Floats) -> Floats:
        rows = frame.assign(**{self.grid.column.name: predictions})
        return summed(self.terms, rows, 3 + len(self.spikes))

    def _beside_spikes(self, terms: Floats, predictions: Floats) -> Floats:
        middles = np.interp(predictions, self.grid.borders, self.scores) + terms[:, 0]
        gaps, scales = self.scores - middles[:, None], np.exp(terms[:, 1:3])
        noise = gaps / np.where(gaps < 0, scales[:, :1], scales[:, 1:])
        log_probs = from_logits(np.interp(noise, self.noise[0], self.noise[1]))
        log_probs[:, self.spikes] = 2 * LEAST_LOG
        return log_probs

    @classmethod
    def fit(cls, grid: Grid, columns: tuple[Column, ...], held: HeldRows) -> "Spread":
        """To rows whose predictions are as far off as those of new rows would be."""
        name, rows, predictions, weights = (
            grid.column.name,
            held.frame,
            held.predictions,
            held.weights,
        )
        amounts = grid.column.numbers(rows[name])
        cells, spikes = grid.column.bin(amounts), np.flatnonzero(grid.spikes)
        rest = ~np.isin(cells, spikes)
        if rest.sum() < _FEWEST_BESIDE_SPIKES or not np.ptp(amounts[rest]):
            spikes, rest = spikes[:0], np.ones(len(rows), dtype=bool)
        counts = weights * effective_size(weights) / weights.sum()
        additive = Additive((*columns, Numeric(name, ())), rows.assign(**{name: predictions}))
        inputs = _with_constant(additive.inputs)
        hurdle = _spike_slopes(inputs, cells, spikes, counts)

        def fitted(scores: Floats) -> tuple[Spread, Floats]:
            gaps = np.interp(amounts, grid.borders, scores)
            gaps -= np.interp(predictions, grid.borders, scores)
            slopes, noise = _location_and_scale(inputs[rest], gaps[rest], counts[rest])
            slopes = np.column_stack([slopes, hurdle])
            terms = additive.lookups(_CONSTANT * slopes[0], slopes[1:], counts)
            spread = cls(grid, terms, scores, noise, np.zeros(len(grid.means)), spikes)
            log_probs = spread._beside_spikes(inputs[rest] @ slopes, predictions[rest])
            factors = _cell_factors(log_probs, cells[rest], counts[rest])
            spread = replace(spread, factors=factors)
            return spread, spread._log_probs(inputs @ slopes, predictions)

        options = grid.borders / np.ptp(amounts), _normal_scores(grid.borders, amounts[rest])
        spread, log_probs = max(
            map(fitted, options), key=lambda option: counts @ of_own_class(option[1], cells)
        )
        # The scale was fitted around t(m) + a, which can be a better centre than the mean m is.
        constant, only_scale = np.ones((len(rows), 1)), np.array([[0.0, 1.0]])
        wider = fit_ordinal(cumulative_logits(log_probs), cells, counts, constant, only_scale)
        return replace(spread, noise=spread.noise * [[np.exp(wider[0, 1])], [1]])

    def pack(self) -> Bundle:
        terms = pack_terms(self.terms)
        return Bundle(terms.fields, {**terms.arrays, **{n: getattr(self, n) for n in _ARRAYS}})

    @classmethod
    def unpack(cls, saved: Bundle, grid: Grid) -> Self:
        return cls(grid, unpack_terms(saved), *(saved.arrays[name] for name in _ARRAYS))


def _with_constant(inputs: Any) -> Any:
    from scipy import sparse

    return sparse.hstack([np.full((inputs.shape[0], 1), _CONSTANT), inputs], format="csr")


def _spike_slopes(inputs: Any, cells: Ints, spikes: Ints, counts: Floats) -> Floats:
    """(inputs, spikes): of each one's logit against the other rows."""
    if not len(spikes):
        return np.empty((inputs.shape[1], 0))
    labels = (cells[:, None] == spikes) @ np.arange(1, len(spikes) + 1)
    no_scores = np.empty((0, len(cells), len(spikes) + 1))
    found = Multinomial.fit(
        labels, counts, no_scores, inputs, mean=np.empty(0), precision=np.eye(0)
    )
    return np.asarray(found.slopes[:, 1:] - found.slopes[:, :1])


def _location_and_scale(inputs: Any, gaps: Floats, counts: Floats) -> tuple[Floats, Floats]:
    """(inputs, 3) slopes of a and of both log scales, and `Spread.noise`, from t(y) - t(m)."""
    from sklearn.linear_model import Ridge

    ridge = Ridge(_LOCATION_PENALTY, fit_intercept=False, solver="lsqr", tol=1e-6)
    location = ridge.fit(inputs, gaps, counts).coef_
    residuals = gaps - inputs @ location
    unit = max(float(np.average(np.abs(residuals), weights=counts)), 1e-9)

    def log_scale(side: Bools) -> Floats:
        slopes = _SCALE_SPREAD * fit_poisson(
            _SCALE_SPREAD * inputs[side], np.abs(residuals[side]) / unit, counts[side]
        )
        slopes[0] += np.log(unit) / _CONSTANT
        return slopes

    below, above = log_scale(residuals < 0), log_scale(residuals >= 0)
    noise = residuals / np.exp(np.where(residuals < 0, inputs @ below, inputs @ above))
    return np.column_stack([location, below, above]), _noise_table(noise, counts)


def _noise_table(noise: Floats, counts: Floats) -> Floats:
    """Its quantiles as far out as five rows show them, and exponential tails from there."""
    furthest = np.clip(np.log(counts.sum() / 5), 1, 7)
    logits = np.linspace(-furthest, furthest, _NOISE_KNOTS)
    knots = np.quantile(noise, sigmoid(logits), weights=counts, method="inverted_cdf")
    knots += 1e-6 * logits  # ties would be a jump
    low, high = (
        min((logits[end] - logits[start]) / (knots[end] - knots[start]), _STEEPEST_TAIL)
        for start, end in ((0, 3), (-4, -1))
    )
    return np.array(
        [
            [knots[0] - _FAR, *knots, knots[-1] + _FAR],
            [logits[0] - _FAR * low, *logits, logits[-1] + _FAR * high],
        ]
    )


def _normal_scores(points: Floats, amounts: Floats) -> Floats:
    """At the `points`: straight between a few quantiles of the `amounts`, and beyond them."""
    from scipy.interpolate import make_interp_spline
    from scipy.special import ndtri

    ordered = np.sort(amounts)
    knots = np.unique(np.quantile(ordered, _SCORE_SHARES, method="nearest"))
    ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, side="right")
    return np.asarray(make_interp_spline(knots, ndtri(ranks / (2 * len(ordered))), k=1)(points))


def _cell_factors(log_probs: Floats, cells: Ints, counts: Floats) -> Floats:
    """Log factors under which the rows expect about as many in each cell as they have."""
    probabilities, factors = np.exp(log_probs), np.ones(log_probs.shape[1])
    seen = np.bincount(cells, counts, len(factors))
    for _ in range(_RAKINGS):
        expected = (counts / (probabilities @ factors)) @ probabilities
        factors = (seen + _PRIOR_ROWS) / (expected + _PRIOR_ROWS)
    return np.asarray(np.log(factors))
