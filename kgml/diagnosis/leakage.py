"""Whether a model's scores look fitted to the very rows that they come with.

Such scores have two marks. They beat what trees learn from other rows of the same table, which an
honest score can do too, from outside data. And their rows bear them out more than they claim,
which an honest but timid score shares. So it takes both.
"""

import numpy as np

from kgml.data.arrays import Floats
from kgml.data.row_functions import Features
from kgml.sources.sample import Sample
from kgml.stats.boosting import boosted, boosted_means
from kgml.stats.comparison import gain_in_log_loss
from kgml.stats.estimate import mean
from kgml.stats.folds import cross_fitted
from kgml.stats.intervals import t_interval
from kgml.stats.penalised import Multinomial
from kgml.stats.softmax import floored, log_normalised, of_own_class

_FLOOR = 1e-3  # so that scores of 0 and 1 can still be too timid
_TIMID = 1.2  # the factor on the logits that would calibrate them
_AHEAD = 0.1  # of the trees' log loss, beyond chance


def looks_fitted(log_probs: Floats, rows: Sample, features: Features) -> bool:
    """`log_probs` are the model's for the labelled `rows`. A mild overfit goes unnoticed."""
    scores, constant = floored(log_probs, _FLOOR)[None], np.ones((len(rows), 1))
    best = Multinomial.fit(
        rows.labels, rows.counts, scores, constant, mean=np.ones(1), precision=np.eye(1)
    )
    flawless = (log_probs.argmax(axis=1) == rows.labels).all()
    if (best.factors[0] < _TIMID and not flawless) or not features.columns:
        return False
    inputs, n_classes = features(rows.frame), log_probs.shape[1]
    honest = cross_fitted(
        rows.folds(3, np.random.default_rng(0)),
        lambda held: boosted(inputs[~held], rows.labels[~held], rows.weights[~held], n_classes)(
            inputs[held]
        ),
    )
    calibrated = log_normalised(best.logits(scores, constant))
    gain = gain_in_log_loss(np.exp(honest), np.exp(calibrated), rows.labels, rows.design)
    return gain.low > _AHEAD * -float(rows.design.shares @ of_own_class(honest, rows.labels))


def means_look_fitted(means: Floats, amounts: Floats, rows: Sample, features: Features) -> bool:
    """The same for an amount's predictions, by their squared errors.

    Honest errors are unrelated to anything that was known. A fitted model has taken up a part of
    each row's own noise, so its errors lie on the side to which it left the trees' prediction.
    """
    if not features.columns:
        return False
    inputs, shares = features(rows.frame), rows.design.shares
    honest = cross_fitted(
        rows.folds(3, np.random.default_rng(0)),
        lambda held: boosted_means(inputs[~held], amounts[~held], rows.weights[~held])(
            inputs[held]
        ),
    )
    errors, theirs, moves = amounts - means, amounts - honest, means - honest
    is_timid = shares @ (theirs * moves) >= _TIMID * shares @ moves**2
    flawless = shares @ errors**2 < _FLOOR * shares @ theirs**2
    gain = t_interval(mean(rows.design, theirs**2 - errors**2))
    return bool((is_timid or flawless) and gain.low > _AHEAD * shares @ theirs**2)
