"""What has to be checked and mended in a model that the user brings, and kgml does not train."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from kgml.correction.actions import Action, Adjustments
from kgml.data.arrays import Floats
from kgml.data.row_functions import Features, Lookup
from kgml.diagnosis.leakage import looks_fitted, means_look_fitted
from kgml.model.amount_steps import Shift, Widening
from kgml.model.model import Model
from kgml.model.steps import Chain, Offset, Tempering
from kgml.sources.sample import Sample
from kgml.sources.sources import Sources
from kgml.stats.comparison import gain_in_log_loss
from kgml.stats.estimate import mean
from kgml.stats.intervals import t_interval
from kgml.stats.ordinal import cumulative_logits, fit_ordinal
from kgml.stats.penalised import Multinomial

logger = logging.getLogger(__name__)

_ROWS = 10_000  # more would only slow the tests
_HELD = 1e7  # a prior's precision, against which so many rows cannot move a factor
_SHIFT = 3.0  # how far a class's logit is expected to be off, as after balancing the classes


def with_leaks_noted(sources: Sources, model: Model) -> Sources:
    """With a note, also logged, for each labelled table that the model seems to have seen."""
    scores = model.about.get("scores", {}).values()
    others = Features(tuple(c for c in sources.features.columns if c.name not in scores))
    notes, mark = (
        [],
        "closer" if model.is_amount else "right more often than they claim, and more often",
    )
    harm_to_verdict = "The correction trusts it too much, and the verdict cannot be trusted."
    for table, harm in (
        (sources.biased, "It will do worse on new rows than the correction expects."),
        (sources.audit, harm_to_verdict),
        (sources.follow_up, harm_to_verdict),
    ):
        if table is None:
            continue
        rows = table.rows.at_most(_ROWS, np.random.default_rng(0))
        if model.is_amount:
            means, amounts = _means_and_amounts(model, rows)
            is_fitted = means_look_fitted(means, amounts, rows, others)
        else:
            is_fitted = looks_fitted(model.log_probs(rows.frame), rows, others)
        if is_fitted:
            notes.append(
                f"Your model's scores look fitted to the rows of {table.name}: they are {mark} "
                f"than the other columns allow. {harm} Give scores that "
                "were made before the outcomes were known, or out of fold."
            )
            logger.warning("%s", notes[-1])
    return replace(sources, notes=(*sources.notes, *notes))


def recalibration(model: Model, biased: Sample) -> Adjustments:
    """A step that fits the model to the table's labels, if those clearly contradict it.

    It is temperature and intercept scaling: a log p + b, with a in [0, 1].
    Every later step takes the classifier to be right about the biased rows, as a trained one is.
    Scores of 0 and 1 are not, nor are those of a model whose classes were balanced.
    """
    rows = biased.at_most(_ROWS, np.random.default_rng(0))
    if model.grid is not None:
        return _recalibrated_mean(model, model.grid.means, rows)
    scores, constant = model.log_probs(rows.frame), np.full((len(rows), 1), _SHIFT)
    fit = partial(Multinomial.fit, rows.labels, rows.counts, scores[None], constant)
    best = fit(mean=np.ones(1), precision=np.eye(1))
    if best.factors[0] < 0:
        logger.warning(
            "Your model's scores run against the labels. Check that each is for the right class."
        )
    # Never sharper, since scores that were fitted to these rows would ask for just that.
    factor = best.factors.clip(0, 1)
    if factor != best.factors:
        best = fit(mean=factor, precision=_HELD * np.eye(1))
    shifts = Lookup((), _SHIFT * best.slopes[0])
    step = Chain((Tempering(float(factor[0]), smoothing=0.0), Offset((shifts,), "calibration")))
    after = step(rows.frame, scores)
    gain = gain_in_log_loss(np.exp(scores), np.exp(after), rows.labels, rows.design)
    return Adjustments.of(step, Action("recalibrated")) if gain.low > 0 else Adjustments()


def _recalibrated_mean(model: Model, values: Floats, rows: Sample) -> Adjustments:
    """The same for an amount: a + b times the mean, with b in [0, 1], by least squares.

    The model's spread was wide enough for its errors as they were, so its scale is fitted again.
    """
    (means, amounts), shares = _means_and_amounts(model, rows), rows.design.shares
    centred = means - shares @ means
    slope = float(np.clip(shares @ (centred * amounts) / (shares @ centred**2 or 1), 0, 1))
    shift = Shift(values, float(shares @ (amounts - slope * means)), slope)
    before, after = (amounts - means) ** 2, (amounts - slope * means - shift.by) ** 2
    if not t_interval(mean(rows.design, before - after)).low > 0:
        return Adjustments()
    logits = cumulative_logits(shift(rows.frame, model.log_probs(rows.frame)))
    constant, only_scale = np.ones((len(rows), 1)), np.array([[0.0, 1.0]])
    scale = fit_ordinal(logits, rows.labels, rows.counts, constant, only_scale)[0, 1]
    step = Chain((shift, Widening(values, float(np.exp(scale)))))
    return Adjustments.of(step, Action("recalibrated"))


def _means_and_amounts(model: Model, rows: Sample) -> tuple[Floats, Floats]:
    return model.distributions(rows.frame).mean, rows.frame[model.target].to_numpy(float)
