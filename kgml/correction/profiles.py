"""Which rows stand for the population in the counts that a corrected model keeps."""

from dataclasses import replace

import numpy as np

from kgml.correction.verdict import CORRECTED, HeldOut
from kgml.model.model import Model
from kgml.model.profile import ROWS, Rows
from kgml.sources.sample import Sample
from kgml.sources.sources import Sources


def for_population(
    model: Model, sources: Sources, corrected: Sample, cross_fitted: HeldOut | None = None
) -> Model:
    """Each column from the largest fair sample that has it, or else from the `corrected` table.

    The `cross_fitted` rows take the place of the labelled sample that the steps were fitted to.
    """
    fair = [
        *sources.references,
        *filter(None, [sources.own if sources.table_is_population else None]),
    ]
    samples = []
    for each in fair:
        if cross_fitted is not None and each is sources.audit:
            samples.append(_with_outputs(cross_fitted))
        else:
            samples.append(_rows(each.rows))
    samples.sort(key=lambda rows: -rows.size)
    weighted = _rows(corrected)
    if samples:  # weights are no surer than the sample that they were fitted to
        weighted = replace(weighted, size=min(weighted.size, samples[0].size))
    return model.profiled([*samples, weighted])


def for_biased_rows(model: Model, sources: Sources) -> Model:
    return model.profiled([_rows(sources.biased.rows)])


def _rows(sample: Sample) -> Rows:
    sample = sample.at_most(ROWS, np.random.default_rng(0))
    return Rows(sample.frame, sample.weights, sample.effective_size)


def _with_outputs(held_out: HeldOut) -> Rows:
    rows, outputs = held_out.rows, held_out.probabilities[CORRECTED]
    if held_out.grid is not None:
        outputs = outputs @ held_out.grid.means[:, None]
    return Rows(rows.frame, rows.weights, rows.effective_size, outputs)
