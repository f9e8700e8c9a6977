"""The small models that learn an amount from calibration rows, with predictions out of fold."""

from functools import partial

import numpy as np

from kgml.classifiers.additive import Additive
from kgml.correction.steps.components import LEAVES, TREES, Component
from kgml.data.arrays import Bools, Floats
from kgml.data.columns import Numeric
from kgml.data.grid import Grid
from kgml.data.row_functions import Features
from kgml.model.amount_steps import Effects, MeanForest, MeanRidge, OrdinalComponent, means_of
from kgml.model.non_overlap import LogitNonOverlap
from kgml.model.steps import Chain, Offset, Step
from kgml.sources.sample import Sample
from kgml.stats.folds import N_FOLDS, cross_fitted
from kgml.stats.forests import grow_forest
from kgml.stats.ordinal import cumulative_logits, fit_ordinal, with_means

_LEAF = 5  # rows, as is usual for regression
# What the coefficients are expected to be, as standard deviations: the constant's, then the
# others'. Each has a row for everywhere and one for the gaps.
_SHIFT = np.array([[0.3, 0.1], [2.0, 0.4]])  # in cumulative logits
_LOG_SCALE = np.array([[0.15, 0.03], [0.4, 0.08]])
_MEAN = np.array([[3.0, 1.0], [18.0, 6.0]])  # beside each other; the rows choose the penalty
_PENALTIES = np.geomspace(1, 3000, 8)
_WINSORISED = 4.0  # mean absolute deviations, which is over three of a normal law's sds


def amount_components(
    grid: Grid,
    features: Features,
    rows: Sample,
    log_probs: Floats,
    offset: Offset,
    gap: LogitNonOverlap,
    rng: np.random.Generator,
) -> dict[str, Component]:
    """Each refines the `log_probs` of the `rows`, with or without the `offset` that they showed.

    Least squares can move a precise model's mean by many times its spread. An ordinal fit makes
    the most of a noisy amount, and a forest can find what is not additive. The offset's sharp
    edges are right for a rule on the amount, and only a rough sketch of a smooth bias.
    """
    fits, undone = _AdditiveFits(grid, features, rows, gap, rng), offset(rows.frame, log_probs)
    found = {"mean ridge": fits.mean_and_shape(log_probs)}
    ridge = found["mean ridge"]
    forest, means = mean_forest(grid, features, rows, means_of(ridge.out_of_fold, grid.means), rng)
    found["forest"] = _after(
        ridge.step, Component(forest, with_means(ridge.out_of_fold, grid.means, means))
    )
    found["ordinal"] = _after(offset, fits.ordinal(undone, keeps_mean=False))
    if offset.acts:
        found["offset"] = Component(offset, undone)
        found["offset and mean ridge"] = _after(offset, fits.mean_and_shape(undone))
    return found


def _after(first: Step, then: Component) -> Component:
    return Component(Chain((first, then.step)), then.out_of_fold)


def mean_forest(
    grid: Grid, features: Features, rows: Sample, means: Floats | None, rng: np.random.Generator
) -> tuple[MeanForest, Floats]:
    """A forest of what the `means` leave of the amounts, if any; and the rows' new means."""
    start = np.zeros(len(rows)) if means is None else means
    forest, out_of_bag = grow_forest(
        features(rows.frame),
        (_amounts(grid, rows) - start)[:, None],
        rows.weights,
        rows.clusters,
        rng,
        n_trees=TREES,
        leaf=_LEAF + len(rows) // LEAVES,
    )
    step = MeanForest(grid.means, features, forest, kept=float(means is not None))
    return step, start + out_of_bag[:, 0]


def _amounts(grid: Grid, rows: Sample) -> Floats:
    return grid.column.numbers(rows.frame[grid.column.name])


class _AdditiveFits:
    """Ridge fits that are gentle where biased rows vouch for a model, and freer in the gaps."""

    def __init__(
        self,
        grid: Grid,
        features: Features,
        rows: Sample,
        gap: LogitNonOverlap,
        rng: np.random.Generator,
    ) -> None:
        self._grid, self._rows, self._folds = grid, rows, rows.folds(N_FOLDS, rng)
        self._design = partial(_Design, grid, features, rows, gap)

    def mean_and_shape(self, log_probs: Floats) -> Component:
        moved = self._mean_ridge(log_probs)
        return _after(moved.step, self.ordinal(moved.out_of_fold, keeps_mean=True))

    def _mean_ridge(self, log_probs: Floats) -> Component:
        """Of the residuals, with the penalty that does best out of fold.

        They are winsorised, or one large claim among a few hundred would decide the fit.
        """
        from sklearn.linear_model import Ridge

        means, counts = means_of(log_probs, self._grid.means), self._rows.counts
        residuals, design = _amounts(self._grid, self._rows) - means, self._design(means)
        centre = np.average(residuals, weights=counts)
        furthest = _WINSORISED * np.average(np.abs(residuals - centre), weights=counts)
        residuals, spreads = (
            residuals.clip(centre - furthest, centre + furthest),
            design.spreads(_MEAN),
        )
        inputs = design.inputs * spreads

        def fit(used: Bools, penalties: Floats) -> Floats:
            """(inputs, penalties)"""
            ridge = Ridge(penalties, fit_intercept=False, solver="cholesky")
            ridge.fit(inputs[used], np.tile(residuals[used], (len(penalties), 1)).T, counts[used])
            return np.asarray(ridge.coef_.reshape(len(penalties), -1).T)

        rises = cross_fitted(self._folds, lambda held: inputs[held] @ fit(~held, _PENALTIES))
        best = int((counts @ (residuals[:, None] - rises) ** 2).argmin())
        slopes = fit(counts > 0, _PENALTIES[[best]]) * spreads[:, None]
        moved = with_means(log_probs, self._grid.means, means + rises[:, best])
        return Component(MeanRidge(design.effects(slopes)), moved)

    def ordinal(self, log_probs: Floats, *, keeps_mean: bool) -> Component:
        """Move and stretch the distributions, by their likelihood."""
        design, counts = self._design(means_of(log_probs, self._grid.means)), self._rows.counts
        spreads = np.column_stack([design.spreads(_SHIFT), design.spreads(_LOG_SCALE)])
        logits = cumulative_logits(log_probs)

        def fit(weights: Floats) -> Floats:
            return fit_ordinal(logits, self._rows.labels, weights, design.inputs, spreads)

        terms = cross_fitted(self._folds, lambda held: design.inputs[held] @ fit(counts * ~held))
        step = OrdinalComponent(design.effects(fit(counts)), keeps_mean)
        return Component(step, step.applied(log_probs, terms))


class _Design:
    """A constant and the centred additive terms; then the same times each row's gap."""

    def __init__(
        self, grid: Grid, features: Features, rows: Sample, gap: LogitNonOverlap, means: Floats
    ) -> None:
        self._grid, self._rows, self._gap = grid, rows, gap
        frame = rows.frame.assign(**{grid.column.name: means})
        columns = (*features.columns, Numeric(grid.column.name, ()))
        self._additive = Additive(columns, frame, precise=True)
        terms = self._additive.inputs.toarray()
        self._centre = terms.mean(axis=0)
        centred = np.column_stack([np.ones(len(terms)), terms - self._centre])
        self.inputs: Floats = np.column_stack([centred, self._gap(frame) * centred])

    def spreads(self, expected: Floats) -> Floats:
        """(inputs,), from a constant's and the others', everywhere and in the gaps."""
        return np.repeat(expected, [1, len(self._centre)], axis=1).ravel()

    def effects(self, slopes: Floats) -> Effects:
        """For (inputs, outputs) `slopes`."""
        both = np.column_stack(np.split(slopes, 2))
        constant = both[0] - self._centre @ both[1:]
        terms = self._additive.lookups(constant, both[1:], self._rows.weights)
        return Effects(self._grid.means, self._grid.column.name, self._gap, terms)
