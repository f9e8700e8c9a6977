"""The small models that learn from calibration rows, each with its predictions out of fold."""

from dataclasses import dataclass

import numpy as np

from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.columns import Categorical, Column
from kgml.data.row_functions import Features, Standardised
from kgml.data.schema import Schema
from kgml.model.non_overlap import LogitNonOverlap
from kgml.model.stack import (
    COMPONENT_FLOOR,
    ForestComponent,
    ForestInputs,
    NetworkComponent,
    RidgeComponent,
)
from kgml.model.steps import Step
from kgml.network.fitting import fit_frame
from kgml.network.network import Network
from kgml.sources.sample import Sample
from kgml.stats.folds import cross_fitted
from kgml.stats.forests import grow_forest
from kgml.stats.penalised import Multinomial
from kgml.stats.softmax import floored, log_normalised

TREES = 100  # leaves each row 30 for its own prediction
LEAVES = 1000  # about the most in a tree, which bounds the saved model's size
# What the ridge fit's coefficients are expected to be, as standard deviations: everywhere, in gaps.
_INTERCEPT = (0.2, 2.0)
_SLOPE = (0.1, 0.4)
_SHARPENING = (0.1, 0.5)


@dataclass(frozen=True, eq=False)
class Component:
    step: Step
    out_of_fold: Floats  # (rows, classes) log probabilities, from fits without the row's group


def fit_forest(
    features: Features, rows: Sample, n_classes: int, rng: np.random.Generator, *, leaf: int = 1
) -> Component:
    forest, probabilities = grow_forest(
        features(rows.frame),
        rows.one_hot(n_classes),
        rows.weights,
        rows.clusters,
        rng,
        n_trees=TREES,
        leaf=leaf + len(rows) // LEAVES,
    )
    out_of_bag = log_normalised(np.log(probabilities + COMPONENT_FLOOR))
    return Component(ForestComponent(ForestInputs(features), forest), out_of_bag)


def fit_ridge(
    features: Features, rows: Sample, log_probs: Floats, gap: LogitNonOverlap, folds: Ints
) -> Component:
    """Fine-tune the logits, gently where biased rows vouch for them and freely in the gaps."""
    standardised = Standardised(features, rows.frame)
    gates = np.column_stack([np.ones(len(rows)), gap(rows.frame)])
    spreads = np.array([_INTERCEPT, *[_SLOPE] * standardised.inputs.shape[1]]).T
    inputs = np.column_stack([np.ones(len(rows)), standardised.inputs])
    design = (gates[:, :, None] * inputs[:, None] * spreads).reshape(len(rows), -1)
    scores = gates.T[:, :, None] * floored(log_probs, COMPONENT_FLOOR)
    mean, precision = np.array([1.0, 0.0]), np.diag(np.power(_SHARPENING, -2))

    def fit(weights: Floats) -> Multinomial:
        return Multinomial.fit(rows.labels, weights, scores, design, mean=mean, precision=precision)

    weights = rows.counts
    logits = cross_fitted(
        folds, lambda held: fit(weights * ~held).logits(scores[:, held], design[held])
    )
    best = fit(weights)
    slopes = best.slopes.reshape(2, -1, log_probs.shape[1]) * spreads[:, :, None]
    everywhere, in_gaps = (standardised.linear(part[1:], part[0]) for part in slopes)
    step = RidgeComponent(gap, everywhere, in_gaps, best.factors - mean)
    return Component(step, log_normalised(logits))


def fit_bin(schema: Schema, rows: Sample, log_probs: Floats, folds: Ints) -> Component:
    """A BIN counted from the rows."""

    def fit(used: Sample) -> NetworkComponent:
        network = fit_frame(used.frame, schema, weights=used.weights, k=1, purpose="classify")
        return as_component(network, schema.target_column, schema.features)

    def predict(held: Bools) -> Floats:
        return fit(rows[~held])(rows.frame[held], log_probs[held])

    return Component(fit(rows), cross_fitted(folds, predict))


def as_component(network: Network, target: Column, predictors: tuple[str, ...]) -> NetworkComponent:
    theirs = Categorical("", network.schema.classes)
    reads = tuple(column for column in network.schema.columns if column.name in predictors)
    return NetworkComponent(network, reads, np.array([theirs.code(name) for name in target.states]))
