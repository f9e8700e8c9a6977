"""Each method's probabilities for unbiased labelled rows that it was not fitted to."""

from collections.abc import Mapping

import numpy as np

from kgml.correction.alternatives import Alternatives
from kgml.correction.procedure import Fitted
from kgml.correction.training import Holdout
from kgml.correction.verdict import CORRECTED, UNCORRECTED, HeldOut
from kgml.data.arrays import Bools, Floats
from kgml.model.model import Model
from kgml.model.steps import Step
from kgml.progress import progress
from kgml.sources.sample import Sample, joined
from kgml.stats.folds import N_FOLDS, cross_fitted


def cross_fit(
    fitted: Fitted,
    uncorrected: Model,
    holdout: Holdout,
    alternatives: Alternatives | None,
    rng: np.random.Generator,
) -> HeldOut:
    """Redo every step that reads a calibration label, without each fold in turn."""
    rows, refit = holdout.calibration, fitted.refit
    before, base = uncorrected.log_probs(rows.frame), fitted.model.classifier.log_probs(rows.frame)

    def predict(held: Bools) -> Floats:
        assert refit is not None
        frame = rows.frame[held]
        corrected = refit(rows[~held], base[~held], rng).log_probs(frame)
        known = joined([rows[~held], *filter(None, [holdout.surplus])])
        rivals = alternatives.fit(known, apart) if alternatives else {}
        advance(1)
        others = (method(frame, before[held]) for method in rivals.values())
        return np.stack([corrected, before[held], *others], axis=1)

    folds, (apart,) = rows.folds(N_FOLDS, rng), rng.spawn(1)
    with progress("Cross-fitting", N_FOLDS) as advance:
        probabilities = np.exp(cross_fitted(folds, predict)).swapaxes(0, 1)
    names = (CORRECTED, UNCORRECTED, *(alternatives.names if alternatives else ()))
    by_method = dict(zip(names, probabilities, strict=True))
    return HeldOut(rows, by_method, holdout.source, cross_fitted=True, grid=uncorrected.grid)


def on_test(
    model: Model, uncorrected: Model, rivals: Mapping[str, Step], rows: Sample, source: str
) -> HeldOut:
    before = uncorrected.log_probs(rows.frame)
    log_probs = {CORRECTED: model.log_probs(rows.frame), UNCORRECTED: before}
    log_probs |= {name: method(rows.frame, before) for name, method in rivals.items()}
    by_method = {name: np.exp(values) for name, values in log_probs.items()}
    return HeldOut(rows, by_method, source, grid=model.grid)
