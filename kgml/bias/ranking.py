"""Rank feature-values by their importance to a random forest on one-hot columns."""

from typing import Any

import numpy as np
import pandas as pd

from kgml.bias.values import in_state
from kgml.data.arrays import Array
from kgml.data.columns import OTHER_STATE
from kgml.data.conditions import Condition
from kgml.data.grid import fit_bands
from kgml.data.roles import Roles, choose_columns, row_weights
from kgml.data.schema import Schema, fit_schema
from kgml.data.target import Amount
from kgml.errors import KgmlError
from kgml.progress import progress

METHODS = ("rf", "shap")

_FOREST_ROWS = 40_000
_MOST_VALUES = 1000  # the commonest compete; a rarer one holds too few rows to bias a table
_TREES = 100
_DEPTH = 10  # SHAP on unbounded trees takes seconds a row
_EXPLAINED_ROWS = 500
_EXPLAINED_AT_ONCE = 50


def rank_values(
    rows: pd.DataFrame, roles: Roles, method: str, rng: np.random.Generator
) -> list[tuple[Condition, float]]:
    """Each value of labelled rows with its share of all importance, the most important first.

    `rf` is the mean fall in impurity; `shap` is the mean absolute SHAP value over all classes.
    For an amount the forest is a regression, whose impurity is the variance.
    """
    from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

    kinds = choose_columns(rows, roles)
    sample = rows.iloc[rng.permutation(len(rows))[:_FOREST_ROWS]]
    predictors = {name: kind for name, kind in kinds.items() if name not in roles.not_predictors}
    target = fit_bands(roles.target, rows[roles.target]) if roles.is_amount else None
    schema = fit_schema(sample, target or roles.target, predictors)
    codes = schema.encode(sample)
    values = _candidates(schema, codes)
    if not values:
        raise KgmlError("No column is left to rank. Name the rows to drop with --where COL=VALUE.")
    one_hot = np.column_stack(
        [value.holds[codes[:, schema.index(value.column.name)]] for value in values]
    ).astype(np.float32)
    weights = row_weights(sample, roles.weight)
    kind = RandomForestClassifier
    outcomes: Array = codes[:, schema.index(roles.target)]
    settings: dict[str, Any] = {"max_depth": _DEPTH, "random_state": int(rng.integers(2**31))}
    if target is not None:
        kind, settings["max_features"] = RandomForestRegressor, "sqrt"  # as a classifier's has
        outcomes = Amount(target).standardised(target.numbers(sample[roles.target]))
    forest = kind(_TREES, **settings).fit(one_hot, outcomes, sample_weight=weights)

    if method == "shap":
        explained = rng.choice(len(sample), _EXPLAINED_ROWS, p=weights / weights.sum())
        importance = _total_shap(forest, one_hot[explained])
    else:
        importance = forest.feature_importances_
    shares = importance / (importance.sum() or 1.0)
    return [(values[i], float(shares[i])) for i in np.argsort(-shares, kind="stable")]


def _candidates(schema: Schema, codes: Array) -> list[Condition]:
    counted = [
        (count, name, state)
        for name in schema.features
        for state, count in enumerate(np.bincount(codes[:, schema.index(name)]).tolist())
        if 0 < count < len(codes)
    ]
    commonest = sorted(counted, key=lambda entry: -entry[0])[:_MOST_VALUES]
    return [
        in_state(schema[name], state)
        for _, name, state in commonest
        if schema[name].states[state] != OTHER_STATE
    ]


def _total_shap(forest: Any, one_hot: Array) -> Array:
    """(values,) from SHAP's (rows, values, classes). The rows are dense: sparse ones mislead it."""
    import shap

    explainer = shap.TreeExplainer(forest)
    total = np.zeros(one_hot.shape[1])
    with progress("Computing SHAP values", len(one_hot)) as advance:
        for start in range(0, len(one_hot), _EXPLAINED_AT_ONCE):
            block = one_hot[start : start + _EXPLAINED_AT_ONCE]
            found = np.atleast_3d(explainer.shap_values(block, check_additivity=True))
            total += np.abs(found).sum(axis=(0, 2))
            advance(len(block))
    return total
