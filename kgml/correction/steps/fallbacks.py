"""What answers for rows unlike any biased one, where no calibration rows can decide."""

import numpy as np

from kgml.correction.actions import Action, Adjustments
from kgml.correction.steps.amount_components import mean_forest
from kgml.correction.steps.components import fit_forest
from kgml.data.grid import Grid
from kgml.data.row_functions import Features
from kgml.diagnosis.terms import Selection
from kgml.model.amount_steps import Widening
from kgml.model.non_overlap import ForestNonOverlap
from kgml.model.steps import Chain, Fallback, Graft, Step, Tempering
from kgml.sources.references import Reference
from kgml.sources.sample import Sample
from kgml.stats.forests import grow_forest

_ROWS = 10_000  # of the reference; more would only slow the forests
_NOVELTY_TREES, _LEAF = 30, 5  # together they average a ratio over 150 rows or more
_MIDWAY_RATIO = (
    20.0  # at this density ratio, population to table, the fallback gets half the weight
)
# It keeps the ranking, and a row's loss under log(5 C).
_TEMPERED = Tempering(sharpness=0.6, smoothing=0.2)
_WIDER = 1.3  # an amount's spread


def fit_fallbacks(
    features: Features,
    biased: Sample,
    reference: Reference,
    found: Selection,
    grid: Grid | None,
    rng: np.random.Generator,
) -> Adjustments:
    """A labelled reference with fewer columns answers from those; one without labels cannot."""
    features = Features(tuple(c for c in features.columns if c.name in reference.names))
    if not features.columns:
        return Adjustments()
    rows, adjustments = reference.rows.at_most(_ROWS, rng), Adjustments()
    fallback: Step = _TEMPERED if grid is None else Widening(grid.means, _WIDER)
    action = Action("tempered without overlap")
    if rows.labelled and grid is not None:
        forest, _ = mean_forest(grid, features, rows, None, rng)
        fallback, action = Chain((fallback, forest)), Action("replaced without overlap")
    elif rows.labelled:
        fallback = fit_forest(features, rows, found.n_classes, rng, leaf=_LEAF).step
        action = Action("replaced without overlap")
        absent = biased.class_shares(found.n_classes) == 0
        if absent.any():
            adjustments += Adjustments.of(Graft(absent, fallback), Action("classes grafted"))
    if found.terms:
        novelty = _fit_novelty(features, biased, rows, rng)
        adjustments += Adjustments.of(Fallback(novelty, fallback), action)
    return adjustments


def _fit_novelty(
    features: Features, biased: Sample, population: Sample, rng: np.random.Generator
) -> ForestNonOverlap:
    """A score of non-overlap, from the density ratio of a forest that tells the tables apart."""
    samples = biased.at_most(min(2 * _ROWS, 4 * len(population)), rng), population
    inputs = np.concatenate([features(rows.frame) for rows in samples])
    is_population = np.repeat([0.0, 1.0], [len(rows) for rows in samples])[:, None]
    weights, clusters = np.ones(len(is_population)), np.arange(len(is_population))
    forest, _ = grow_forest(
        inputs, is_population, weights, clusters, rng, n_trees=_NOVELTY_TREES, leaf=_LEAF
    )
    return ForestNonOverlap(features, forest, len(samples[0]) / len(samples[1]) / _MIDWAY_RATIO)
