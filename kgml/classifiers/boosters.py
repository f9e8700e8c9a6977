"""What is particular to a user's LightGBM or XGBoost model. Neither library is imported here."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.errors import KgmlError

_OBJECTIVES = ("binary", "cross_entropy", "multiclass", "multiclassova")  # these give probabilities
_OF_AMOUNTS = (
    "regression",
    "regression_l1",
    "huber",
    "fair",
    "poisson",
    "gamma",
    "tweedie",
    "quantile",
    "mape",
)


def comes_from(library: str, model: Any) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(model).__mro__)


class LightGbmBooster:
    """What `lightgbm.train` returns, as a fitted classifier of 0, 1 and so on, or a regressor."""

    def __init__(self, booster: Any) -> None:
        about = booster.dump_model(num_iteration=1)
        objective = about.get("objective", "custom").split()[0]
        self.is_regressor = objective in _OF_AMOUNTS
        if objective not in _OBJECTIVES and not self.is_regressor:
            raise KgmlError(
                f"The Booster's objective is {objective!r}, so it gives no probabilities or "
                "amounts. Put those into a column, and name that with `score=`."
            )
        self.booster_, self.classes_ = booster, np.arange(max(about["num_class"], 2))
        self.feature_names_in_ = booster.feature_name()
        self.n_features_in_ = booster.num_feature()

    def predict(self, rows: pd.DataFrame | Floats) -> Floats:
        return np.asarray(self.booster_.predict(rows))

    def predict_proba(self, rows: pd.DataFrame | Floats) -> Floats:
        probabilities = self.predict(rows)
        return (
            probabilities
            if probabilities.ndim == 2
            else np.column_stack([1 - probabilities, probabilities])
        )


def is_lightgbm_booster(model: Any) -> bool:
    return comes_from("lightgbm", model) and hasattr(model, "dump_model")


def column_names(model: Any) -> list[str] | None:
    """Those that it was fitted to. LightGBM makes up Column_0, Column_1, ... for an array."""
    names = [str(name) for name in getattr(model, "feature_names_in_", ())]
    return None if names == [f"Column_{place}" for place in range(len(names))] else names


def fitted_levels(model: Any, rows: pd.DataFrame) -> dict[str, list[Any]]:
    """The categories that it was fitted to, by their names in `rows`, which has its columns."""
    if isinstance(model, LightGbmBooster) or comes_from("lightgbm", model):
        # It keeps a list for each column of categories, in their order, and not their names.
        levels, settings = model.booster_.pandas_categorical or [], model.booster_.params
        places = settings.get("categorical_column", settings.get("categorical_feature", []))
        names = [
            name
            for place, name in enumerate(rows.columns)
            if rows[name].dtype.kind not in "biuf" or place in list(places)
        ]
        return dict(zip(names, levels, strict=True)) if len(names) == len(levels) else {}
    if comes_from("xgboost", model) and hasattr(model.get_booster(), "get_categories"):  # from 3.1
        found = model.get_booster().get_categories(export_to_arrow=True)
        pairs = () if found.empty() else zip(rows, found.to_arrow(), strict=False)
        return {str(name): own.to_pylist() for name, (_, own) in pairs if own is not None}
    return {}


def reads_categories(model: Any, names: Sequence[str]) -> bool:
    """Whether it can be fitted to pandas' categories, in a frame with these columns."""
    if comes_from("xgboost", model):
        return bool(model.enable_categorical) and takes_names(model, names)
    return comes_from("lightgbm", model) and takes_names(model, names)


def takes_names(model: Any, names: Sequence[str]) -> bool:
    """Each library refuses some characters in a column's name."""
    barred = {"lightgbm": r'[\[\]{}":,]', "xgboost": r"[\[\]<]"}
    text = "".join(names)
    return not any(comes_from(own, model) and re.search(x, text) for own, x in barred.items())
