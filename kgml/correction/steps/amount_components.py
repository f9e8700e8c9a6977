"""The small models that learn an amount from calibration rows, with predictions out of fold."""

import numpy as np

from kgml.correction.steps.components import LEAVES, TREES, Component
from kgml.data.arrays import Floats, Ints
from kgml.data.grid import Grid
from kgml.data.row_functions import Features
from kgml.model.amount_steps import MeanComponent, OrdinalComponent, Refinement, means_of
from kgml.model.non_overlap import LogitNonOverlap
from kgml.sources.sample import Sample
from kgml.stats.folds import cross_fitted
from kgml.stats.forests import grow_forest
from kgml.stats.ordinal import cumulative_logits, fit_ordinal, from_logits, with_means
from kgml.stats.softmax import of_own_class

_LEAF = 5  # rows, as is usual for regression
# What the ordinal fit's coefficients are expected to be, as standard deviations. Each is for where
# biased rows cover a row and then for the gaps, and has one for the shift and one for the scale.
_INTERCEPT = np.array([[0.3, 0.1], [2.0, 0.5]])
_SLOPE = np.array([[0.1, 0.03], [0.4, 0.1]])
_MEAN_SLOPE = np.array([[0.3, 0.1], [1.0, 0.3]])
_FREEDOMS = (0.5, 1.5, 4.5)  # times those; the rows choose one, out of fold


def refinement(grid: Grid, features: Features, log_probs: Floats) -> Refinement:
    levels = np.linspace(0, 1, 21)
    knots = np.quantile(means_of(log_probs, grid.means), levels)
    return Refinement(grid.means, features, np.array([knots, levels]))


def fit_forest(
    inputs: Refinement,
    rows: Sample,
    amounts: Floats,
    log_probs: Floats,
    rng: np.random.Generator,
    *,
    of_residuals: bool,
) -> Component:
    """A forest of the rows' own amounts, or of what the incoming means leave of them."""
    kept = float(of_residuals)
    start = kept * means_of(log_probs, inputs.values)
    forest, out_of_bag = grow_forest(
        inputs(rows.frame, log_probs),
        (amounts - start)[:, None],
        rows.weights,
        rows.clusters,
        rng,
        n_trees=TREES,
        leaf=_LEAF + len(rows) // LEAVES,
    )
    moved = with_means(log_probs, inputs.values, start + out_of_bag[:, 0])
    return Component(MeanComponent(inputs, forest, kept), moved)


def fit_ridge(
    inputs: Refinement, rows: Sample, log_probs: Floats, gap: LogitNonOverlap, folds: Ints
) -> Component:
    """Move and stretch the distributions, gently where biased rows vouch for them.

    A shift is in units of a row's own spread, so a precise model needs more freedom than a rough
    one to move as far. Cross-validation chooses how much.
    """
    raw = inputs(rows.frame, log_probs).astype(float)
    centre, is_flag = raw.mean(axis=0), np.isin(raw, (0, 1)).all(axis=0)
    scale = np.where(is_flag, 1.0, (2 * raw.std(axis=0)).clip(0.2))
    standard = np.column_stack([np.ones(len(rows)), (raw - centre) / scale])
    design = np.column_stack([standard, gap(rows.frame) * standard])
    spreads = np.stack([_INTERCEPT, *[_SLOPE] * (raw.shape[1] - 1), _MEAN_SLOPE], axis=1)
    logits, counts = cumulative_logits(log_probs), rows.counts

    def fit(freedom: float, weights: Floats) -> Floats:
        own = spreads.reshape(-1, 2) * [freedom, 1]
        return fit_ordinal(logits, rows.labels, weights, design, own)

    def out_of_fold(freedom: float) -> Floats:
        terms = cross_fitted(folds, lambda held: design[held] @ fit(freedom, counts * ~held))
        return from_logits((logits - terms[:, :1]) * np.exp(-terms[:, 1:]))

    tried = {freedom: out_of_fold(freedom) for freedom in _FREEDOMS}
    freedom = max(tried, key=lambda each: counts @ of_own_class(tried[each], rows.labels))
    slopes = fit(freedom, counts).reshape(spreads.shape)
    slopes[:, 1:] /= scale[:, None]
    slopes[:, 0] -= centre @ slopes[:, 1:]
    return Component(OrdinalComponent(gap, inputs, slopes), tried[freedom])
