"""Fit a user's estimator to weighted rows, whether or not it takes weights."""

import logging
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    StackingClassifier,
    StackingRegressor,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from kgml.classifiers.own_model_inputs import is_search
from kgml.data.arrays import Array, Floats, Ints

logger = logging.getLogger(__name__)

_WEIGHT = "sample_weight"


def fit_weighted(
    estimator: Any, rows: pd.DataFrame, labels: Array, weights: Floats, rng: np.random.Generator
) -> Array:
    """Fit it, and return the label that each column of any `predict_proba` stands for."""
    arguments = {}
    if not np.allclose(weights, weights[0]):
        name = _weight_argument(estimator)
        if name is not None:
            arguments[name] = weights / weights.mean()
        else:
            drawn = _drawn(estimator, weights, rng)
            rows, labels = rows.iloc[drawn], labels[drawn]
    # Under metadata routing, each step and scorer would have to say whether it wants weights.
    with config_context(enable_metadata_routing=False):
        try:
            estimator.fit(rows, labels, **arguments)
        except ValueError as error:
            # XGBoost takes only 0, 1, ... Others need the labels themselves, for `class_weight`.
            if "Invalid classes" not in str(error):
                raise
            classes, codes = np.unique(labels, return_inverse=True)
            estimator.fit(rows, codes, **arguments)
            return np.asarray(classes[estimator.classes_])
    return np.asarray(getattr(estimator, "classes_", ()))


def _weight_argument(estimator: Any) -> str | None:
    """The argument of `fit` by which weights reach the classifier inside, if there is one."""
    if isinstance(estimator, Pipeline):
        step, last = estimator.steps[-1]
        inner = _weight_argument(last)
        return None if inner is None else f"{step}__{inner}"
    if is_search(estimator):  # it hands each fold its rows' weights
        tried = all(map(_weight_argument, _candidates(estimator)))
        return _weight_argument(estimator.estimator) if tried else None
    members = []
    if isinstance(
        estimator, VotingClassifier | StackingClassifier | VotingRegressor | StackingRegressor
    ):
        members = [own for _, own in estimator.estimators if own != "drop"]
        members.append(getattr(estimator, "final_estimator", None))
    elif isinstance(estimator, CalibratedClassifierCV):
        members = [estimator.estimator]
    elif not has_fit_parameter(estimator, _WEIGHT):
        return None
    takes = all(own is None or _weight_argument(own) == _WEIGHT for own in members)
    return _WEIGHT if takes else None


def _candidates(search: Any) -> list[Any]:
    """The classifiers that a search's grid puts in the place of a step."""
    grids = getattr(search, "param_grid", getattr(search, "param_distributions", []))
    grids = [grids] if isinstance(grids, dict) else grids
    choices = [own for grid in grids for own in grid.values() if isinstance(own, list | tuple)]
    return [value for own in choices for value in own if hasattr(value, "predict")]


def _drawn(estimator: Any, weights: Floats, rng: np.random.Generator) -> Ints:
    """Rows that stand for the weighted ones, for an estimator that takes no weights.

    One that holds rows out gets none twice. A row's copy would otherwise be tested on, and the
    settings that overfit most would win.
    """
    settings = estimator.get_params().items()
    holds_out = any(
        name.rpartition("__")[2] == "cv" or (name.endswith("early_stopping") and value)
        for name, value in settings
    )
    if not holds_out:
        return rng.choice(len(weights), len(weights), p=weights / weights.sum())
    kept = np.flatnonzero(rng.random(len(weights)) < weights / weights.max())
    logger.log(
        logging.WARNING if 2 * len(kept) < len(weights) else logging.INFO,
        "Your estimator takes no sample_weight and holds rows out, so it is fitted to %s of the %s "
        "rows, each kept with a chance in proportion to its weight.",
        *(f"{len(kept):,}", f"{len(weights):,}"),
    )
    return kept
