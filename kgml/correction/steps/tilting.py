"""Correct with published tables: tilt the classifier until the rows that it scores meet them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.correction.actions import Action, Adjustments
from kgml.correction.steps.holes import EmptyCells
from kgml.correction.steps.offsets import PredictorProjection
from kgml.data.arrays import Floats
from kgml.data.row_functions import Lookup, summed
from kgml.diagnosis.stages import Stage, combined
from kgml.diagnosis.terms import Selection
from kgml.model.steps import Chain, Offset, Step, Tempering
from kgml.sources.layout import Layout
from kgml.sources.published import rake_classes
from kgml.sources.sample import Sample

_ROWS = 20_000  # more would only slow the scoring
# The uniform distribution's share: always, for each further term that names a class, and at most.
_HEDGE, _HEDGE_PER_TERM, _LARGEST_HEDGE = 0.001, 0.005, 0.05
# How far a class's log factor is expected to be from 0: overall, if the diagnosis found selection
# on the outcome; and in a cell, at the least and for each unit of the largest effect that it found.
_FREE, _LEAST_SPREAD, _SPREAD_PER_EFFECT = 1.0, 0.1, 0.2


@dataclass(frozen=True, eq=False)
class Tilt:
    adjustments: Adjustments
    raking: tuple[Lookup, ...]  # log factors on the selection weights, which then meet the tables
    frame: pd.DataFrame  # with `weights`, rows that meet the tables, some in their empty cells
    weights: Floats


@dataclass(frozen=True, eq=False)
class Tilter:
    tables: Sequence[Marginal]
    layout: Layout
    projection: PredictorProjection
    biased: Sample
    expert: Step | None  # the BIN of a spec that gives the target's probabilities

    def fit(
        self,
        stages: Sequence[Stage],
        whole: Selection,
        score: Callable[[pd.DataFrame], Floats],
        rng: np.random.Generator,
    ) -> Tilt:
        """Exponential tilting: P(y | x) times exp(the sum of a term for each table's cell).

        It assumes that selection on the outcome is log-linear in those cells. `score` gives log
        probabilities with what the references among `stages` found undone. Only the raking sees
        the `whole` selection, part of which calibration rows may have shown.
        """
        tables, target, n_classes = self.tables, self.layout.target, self.layout.n_classes
        # The classifier cannot tell a hidden column's cells apart, nor a gap in them from the rest.
        with_hidden = [t for t in tables if not set(t.names).isdisjoint(self.layout.not_predictors)]
        without_hidden = [table for table in tables if table not in with_hidden]
        empty = EmptyCells(without_hidden, self.layout, self.biased.frame, rng)
        real = self.biased.at_most(_ROWS, rng)

        def mass_of(probabilities: Floats, rows: Sample) -> Floats:
            return np.asarray(
                probabilities * rows.weights[:, None] / rows.weights.sum() * (1 - empty.share)
            )

        adjustments = Adjustments()
        frame, synthetic, labels = real.frame, np.empty((0, n_classes)), real.one_hot(n_classes)
        if empty.share:
            log_probs = score(empty.frame)
            seen = mass_of(labels, combined(stages, n_classes).undone_in(real))
            fallback = empty.fallback(log_probs, real.frame, seen, self.expert)
            adjustments += Adjustments.of(fallback, Action("replaced without overlap"))
            synthetic = np.exp(fallback(empty.frame, log_probs)) * empty.share / len(empty.frame)
            frame = pd.concat([frame, empty.frame], ignore_index=True)

        def raked(tables: Sequence[Marginal], mass: Floats, spread: float) -> tuple[Lookup, ...]:
            return rake_classes(tables, target, frame, mass, real.effective_size, spread)

        def times(mass: Floats, lookups: Sequence[Lookup]) -> Floats:
            return np.asarray(mass * np.exp(summed(lookups, frame, n_classes)))

        found = combined([stage for stage in stages if stage.published], n_classes)
        # An even guess at an amount's cells would be no hedge, and would move its mean.
        hedge = Tempering(1.0, 0.0) if self.layout.is_amount else _hedge(found)
        others = combined([s for s in stages if not s.published], n_classes).undone_in(real)
        probabilities = labels if with_hidden else np.exp(hedge(real.frame, score(real.frame)))
        mass = np.concatenate([mass_of(probabilities, others), synthetic])
        if any(target.name in table.names for table in tables):
            lookups: tuple[Lookup, ...] = ()
            if found.on_outcome:  # the classes' shares move freely, and the cells only from there
                shares = times(mass, raked(tables, mass, _FREE)).sum(axis=0)
                lookups = raked([Marginal.of("", [target], shares / shares.sum())], mass, _FREE)
            lookups += raked(tables, times(mass, lookups), _spread(found))
            offset = self.projection.offset(lookups, others, "tables")
            if hedge.smoothing:
                adjustments += Adjustments.of(hedge, Action("smoothed", share=hedge.smoothing))
            adjustments += Adjustments.of(offset, Action("tables met"))
            totals = [t.over([target.name]) for t in with_hidden if target.name in t.names]
            if totals:  # projecting the hidden columns out has moved the classes' shares
                sizes = times(mass, lookups).sum(axis=1, keepdims=True)
                projected = np.exp(Chain(adjustments.steps)(frame, score(frame))) * sizes
                offset = Offset(raked(totals, projected, _FREE), "tables")
                adjustments += Adjustments.of(offset, Action("tables met"))
        own = np.concatenate([mass_of(labels, whole.undone_in(real)), synthetic])
        raking = raked(tables, own, _FREE)
        return Tilt(adjustments, raking, frame, times(own, raking).sum(axis=1))


def _hedge(found: Selection) -> Tempering:
    """The more tangled a bias, the less likely it is that a few tables tell all of it."""
    more = max(0, sum(term.on_outcome for term in found.terms) - 1)
    return Tempering(1.0, min(_HEDGE + _HEDGE_PER_TERM * more, _LARGEST_HEDGE))


def _spread(found: Selection) -> float:
    effects = (abs(term.effect) for term in found.terms if term.on_outcome and term.conditions)
    return max(_LEAST_SPREAD, _SPREAD_PER_EFFECT * max(effects, default=0))
