"""The scorer of a kgml model, of a fitted estimator, or of columns of scores."""

import os
from typing import Any

import numpy as np
import pandas as pd

from kgml.classifiers.mix_sources import Source
from kgml.classifiers.protocol import predicted
from kgml.classifiers.score_columns import ScoresLike
from kgml.data.arrays import Floats
from kgml.data.roles import Roles
from kgml.data.table import Table, open_table
from kgml.errors import KgmlError
from kgml.evaluation.labels import NO_LABELS, Labels, target_in
from kgml.evaluation.score_columns import of_columns
from kgml.evaluation.scorer import Scorer, of_predictions
from kgml.model.model import Model, as_model
from kgml.stats.performance import INTERVAL_ENDS

_EXAMPLES = 2000  # rows, to learn an estimator's columns from


def scorer_for(model: Any, table: Table, roles: Roles, score: ScoresLike) -> Scorer:
    """The target in `roles` may be `NO_LABELS`: a model knows its own, and a batch has none."""
    if score and model is not None:
        raise KgmlError("--score takes the place of a model. Give only one of them.")
    if score:
        return of_columns(table, roles, score)
    if model is None:
        raise KgmlError(
            "Give --model MODEL, or your own model's scores, as in --target default --score "
            "yes=risk."
        )
    if not isinstance(model, Scorer | Model | str | os.PathLike) and hasattr(model, "predict"):
        return _of_estimator(model, table, roles)
    found = model if isinstance(model, Scorer) else of_model(as_model(model))
    if roles.target.casefold() not in (NO_LABELS, found.target.name.casefold()):
        raise KgmlError(
            f"--target is {roles.target!r}, and the model predicts {found.target.name!r}. Leave "
            "--target out, and give the labels' column the model's name for it."
        )
    return found


def of_model(model: Model, name: str = "the model") -> Scorer:
    """Give a `name` where there are several models, so that each note says whose it is."""
    target, reads = model.schema.target_column, model.predictors
    if not model.is_amount:
        rarest = model.rarer_class
        return Scorer(name, target, reads, model.predict_proba, of_class=rarest, model=model)

    def predict(frame: pd.DataFrame) -> Floats:
        return model.predict(frame, quantiles=INTERVAL_ENDS).to_numpy(float)

    return Scorer(name, target, reads, predict, "amounts", model=model)


def _of_estimator(estimator: Any, table: Table, roles: Roles) -> Scorer:
    """It meets the table's columns as in `correct`, on examples with made-up outcomes."""
    from kgml.classifiers.boosters import LightGbmBooster, column_names, is_lightgbm_booster
    from kgml.classifiers.own_model import EstimatorLearner

    learner = EstimatorLearner(estimator)
    if learner.learns:
        raise KgmlError(
            f"Your {type(estimator).__name__} is not fitted. Fit it first, on other rows."
        )
    wrapped = LightGbmBooster(estimator) if is_lightgbm_booster(estimator) else estimator
    target, is_amount = target_in(table, roles), learner.is_regressor
    outcomes = np.arange(100.0) if is_amount else wrapped.classes_
    examples = table.sample(_EXAMPLES, 0)
    examples = examples.iloc[np.resize(np.arange(len(examples)), max(len(examples), len(outcomes)))]
    examples = examples.assign(**{target: np.resize(outcomes, len(examples))})
    aside = set(map(table.find, roles.set_aside))
    named = map(table.find, column_names(wrapped) or table.columns)
    own = Roles(
        target,
        keep=tuple(name for name in named if name and name not in (target, *aside)),
        ignore=tuple(name for name in table.columns if name in aside),
        numeric=(target,) if is_amount else (),
    )
    source = Source(open_table(examples.reset_index(drop=True), name=table.name))
    fitted = learner.fit({table.name: source}, own, (), 0)
    schema, name = fitted.schema, f"your {fitted.record.about['label']}"
    reads = {name: schema[name] for name in schema.features}
    if is_amount:
        return of_predictions(name, target, reads, lambda frame: predicted(fitted, frame))
    rarest = Labels.read(table, target, []).rarest_of(schema.classes)
    return Scorer(name, schema.target_column, reads, fitted.probabilities, of_class=rarest)
