"""Quick boosted trees: for a diagnosis, for a verdict's alternatives, and to tell samples apart."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kgml.data.arrays import Array, Floats, Ints
from kgml.stats.design import effective_size
from kgml.stats.softmax import log_normalised

_FLOOR = 1e-6


def boosted(
    inputs: Array,
    labels: Ints,
    weights: Floats,
    n_classes: int,
    levels: Sequence[bool] | None = None,
) -> Callable[[Array], Floats]:
    """Fit, and return a function that gives (rows, classes) log probabilities.

    `levels` says which inputs are codes, whose order means nothing.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier

    present = np.unique(labels)
    trees = HistGradientBoostingClassifier(**_settings(weights, levels))
    if len(present) > 1:
        trees.fit(inputs, labels, sample_weight=weights / weights.mean())

    def log_probs(rows: Array) -> Floats:
        chances = np.full((len(rows), n_classes), _FLOOR)
        if len(rows):
            chances[:, present] += trees.predict_proba(rows) if len(present) > 1 else 1
        return log_normalised(np.log(chances))

    return log_probs


def boosted_means(
    inputs: Array, amounts: Floats, weights: Floats, levels: Sequence[bool] | None = None
) -> Callable[[Array], Floats]:
    """The same by least squares. The function gives (rows,) means."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    trees = HistGradientBoostingRegressor(**_settings(weights, levels))
    trees.fit(inputs, amounts, sample_weight=weights / weights.mean())
    return lambda rows: np.asarray(trees.predict(rows))


def _settings(weights: Floats, levels: Sequence[bool] | None) -> dict[str, Any]:
    return {
        "learning_rate": 0.15,
        "max_iter": 50,
        "max_leaf_nodes": int(np.clip(effective_size(weights) // 150, 3, 20)),
        "min_samples_leaf": 10,
        "l2_regularization": 3.0,
        "categorical_features": levels,
        "early_stopping": False,
        "random_state": 0,
    }
