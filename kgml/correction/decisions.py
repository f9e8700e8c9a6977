"""The decisions of a corrected model: measured on unbiased labels, or else as it expects them."""

from collections.abc import Sequence

import numpy as np

from kgml.correction.verdict import CORRECTED, UNCORRECTED, HeldOut
from kgml.evaluation.batch import expected
from kgml.evaluation.decisions import Decisions, Estimating, Rule
from kgml.evaluation.figures import DomainJoints
from kgml.model.model import Model
from kgml.sources.sample import Sample
from kgml.stats.intervals import Interval
from kgml.stats.metrics import LabelledRows
from kgml.stats.performance import Forecasts, Metric


def decisions(
    model: Model,
    uncorrected: Model,
    held_out: HeldOut | None,
    population: Sample,
    extremes: Sequence[Model],
) -> Decisions:
    """With stated odds, an expected rate's plausible range spans what the `extremes` give."""
    rule = Rule(model.rarer_class, model.classes.index(model.rarer_class))
    rows = population if held_out is None else held_out.rows
    frame = rows.frame[list(model.predictors)]
    estimating: Estimating
    if held_out is not None:
        after, before = (held_out.probabilities[name] for name in (CORRECTED, UNCORRECTED))
        forecasts = Forecasts(after, baseline=before)
        labelled = LabelledRows.of(forecasts, rows.labels, rows.design)

        def estimating(metric: Metric) -> list[Interval]:
            return [labelled.figure(metric)]
    else:
        after, before, *ends = (m.predict_proba(frame) for m in (model, uncorrected, *extremes))
        forecasts, no_labels = Forecasts(after, baseline=before), np.full(len(rows), -1)
        joint = expected(forecasts, no_labels, rows.design, rule.place, ends=ends)
        nobody = LabelledRows(forecasts, no_labels, rows.design)[no_labels >= 0]
        estimating = DomainJoints([""], [nobody], (), joint).figures
    return Decisions.of(
        rule, estimating, forecasts, rows.weights, frame, measured=held_out is not None
    )
