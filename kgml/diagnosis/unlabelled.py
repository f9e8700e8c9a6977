"""What population rows without labels can tell: which rows are lacking, and at times which class.

Too few defaulters and too few applicants who look like defaulters leave nearly the same trace in
the other columns, yet only the first calls for a change in the predictions. So a term may name a
class only where it explains the difference far better than models of selection on those columns.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats
from kgml.data.columns import Column
from kgml.data.fingerprints import fingerprints
from kgml.data.row_functions import Features, Standardised
from kgml.data.schema import Schema
from kgml.diagnosis.selection import MAX_TERMS, EncodedSample, find_selection
from kgml.diagnosis.terms import Selection
from kgml.sources.sample import Sample
from kgml.sources.states import feature_columns
from kgml.stats.boosting import boosted
from kgml.stats.folds import N_FOLDS, cross_fitted
from kgml.stats.penalised import Multinomial, minimised
from kgml.stats.softmax import log_normalised, sigmoid

_BIASED_ROWS = 20_000
_POPULATION_ROWS = 10_000
_CLASS_FOLDS = 3
_REFUND = 5.0  # what a term pays to guard against false alarms, and a rival does not
_SLOPE_SPREAD = 0.35  # of a scorecard's weights on standardised columns
# Classes always fit a little better than thresholds where selection is smooth. So terms with them
# must lead by this much deviance, and by this share; see `benchmarks/correction.py guesses`.
_LEAD, _LEAD_SHARE = 50.0, 0.25


def against_unlabelled(
    searched: Sequence[Column],
    columns: Sequence[Column],
    biased: Sample,
    population: Sample,
    classes: Column,
    rng: np.random.Generator,
    *,
    on_outcome: bool,
    false_alarms: float,
) -> Selection:
    """Terms in those `searched` of the shared `columns`, and if `on_outcome` in the classes."""
    n_classes = classes.n_states
    samples = biased.at_most(_BIASED_ROWS, rng), population.at_most(_POPULATION_ROWS, rng)
    encoded = [
        EncodedSample.of(rows, searched, np.eye(n_classes)[[0] * len(rows)]) for rows in samples
    ]
    plain = find_selection(searched, classes, *encoded, outcome="never", false_alarms=false_alarms)
    features = Features(feature_columns(columns))
    if not on_outcome or not features.columns or not plain.terms:
        return plain

    predictions = _cross_fitted_classes(features, *samples, n_classes, rng)
    encoded = [
        EncodedSample.of(rows, searched, q) for rows, q in zip(samples, predictions, strict=True)
    ]
    joint = find_selection(searched, classes, *encoded, false_alarms=false_alarms)
    short = len(joint.terms) < MAX_TERMS and joint.on_outcome
    if not short or joint.strength - plain.strength < max(_LEAD, _LEAD_SHARE * plain.strength):
        return plain
    rivals = _CovariateShiftModels(features, *samples, np.concatenate(predictions))
    beaten = any(
        rivals.gain(fit) >= joint.strength + _REFUND for fit in (rivals.scorecard, rivals.trees)
    )
    guessed = tuple(replace(term, guess=term.on_outcome) for term in joint.terms)
    return plain if beaten else replace(joint, terms=guessed)


class _CovariateShiftModels:
    """Models of the log odds that a row is the population's, which never look at its class."""

    def __init__(self, features: Features, biased: Sample, population: Sample, predictions: Floats):
        names = [column.name for column in features.columns]
        frame = pd.concat([biased.frame[names], population.frame[names]], ignore_index=True)
        self.inputs = Standardised(features, frame).inputs
        risks = np.log((predictions + 1e-3) / (1 - predictions + 1e-3))
        self.risks = risks - risks.mean(axis=0)
        self.is_population = np.repeat([0, 1], [len(biased), len(population)])
        self.weights = np.concatenate([biased.counts, population.counts])
        # A row that is in both tables must not be on both sides of a split.
        self.folds = fingerprints(Schema(features.columns), frame) % N_FOLDS

    def gain(self, fit: Callable[[Bools], Floats]) -> float:
        """The fall in deviance on held-out rows."""

        def predict(held: Bools) -> Floats:
            both_sides = len(set(self.is_population[~held])) == 2
            return fit(~held)[held] if both_sides else np.zeros(held.sum())

        log_odds = cross_fitted(self.folds, predict)
        return self._deviance(np.zeros_like(log_odds)) - self._deviance(log_odds)

    def scorecard(self, used: Bools) -> Floats:
        """Rows got in with a chance that is logistic in a linear score, as at a lender's."""
        design = np.column_stack([np.full(len(used), 5.0), _SLOPE_SPREAD * self.inputs, self.risks])

        def objective(flat: Floats) -> tuple[float, Floats]:
            score = design @ flat[1:]
            loss, pulls = self._loss(flat[0] + np.logaddexp(0, score), self.weights * used)
            slopes = (pulls * sigmoid(score)) @ design + flat[1:]
            return loss + float(flat[1:] @ flat[1:]) / 2, np.append(pulls.sum(), slopes)

        best = minimised(objective, np.append(-2.0, np.zeros(design.shape[1])))
        return np.asarray(best[0] + np.logaddexp(0, design @ best[1:]))

    def trees(self, used: Bools) -> Floats:
        fitted = boosted(self.inputs[used], self.is_population[used], self.weights[used], 2)
        return np.diff(fitted(self.inputs))[:, 0]

    def _loss(self, log_odds: Floats, weights: Floats) -> tuple[float, Floats]:
        loss = weights @ (np.logaddexp(0, log_odds) - self.is_population * log_odds)
        return float(loss), weights * (sigmoid(log_odds) - self.is_population)

    def _deviance(self, log_odds: Floats) -> float:
        """After the best choice of a constant and a scale for the log odds."""
        scores = np.stack([np.ones(len(log_odds)), log_odds - log_odds.mean()])[..., None] * [0, 1]
        flat = np.zeros((2, 2))
        fit = Multinomial.fit(
            self.is_population, self.weights, scores, mean=np.arange(2.0), precision=flat
        )
        return 2 * self._loss(fit.logits(scores)[:, 1], self.weights)[0]


def _cross_fitted_classes(
    features: Features, biased: Sample, others: Sample, n_classes: int, rng: np.random.Generator
) -> list[Floats]:
    """P_biased(y | x) for both samples, each row by trees that saw neither it nor its group."""
    inputs = np.concatenate([features(rows.frame) for rows in (biased, others)])
    folds = np.concatenate([rows.folds(_CLASS_FOLDS, rng) for rows in (biased, others)])

    def predict(held: Bools) -> Floats:
        used = np.flatnonzero(~held[: len(biased)])
        fitted = boosted(inputs[used], biased.labels[used], biased.weights[used], n_classes)
        return fitted(inputs[held])

    logits = cross_fitted(folds, predict)[None]
    own, one = logits[:, : len(biased)], np.ones(1)
    fit = Multinomial.fit(biased.labels, biased.counts, own, mean=one, precision=np.eye(1))
    return np.split(np.exp(log_normalised(fit.logits(logits))), [len(biased)])
