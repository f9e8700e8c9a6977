"""Between scikit-learn's X and y, and a table with roles."""

from abc import ABCMeta, abstractmethod
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import (
    Tags,
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from kgml.data.arrays import Array, Floats
from kgml.data.formats.frames import ArrowStream, as_pandas
from kgml.data.roles import Roles
from kgml.data.schema import Schema, fit_categorical
from kgml.errors import KgmlError

Features = pd.DataFrame | ArrayLike
RandomState = int | np.random.RandomState | None


class TableEstimator(BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """Turns X and y into a table with roles."""

    categorical: Sequence[str | int] | None
    random_state: RandomState
    _takes_unlabelled = False

    @abstractmethod
    def _labels(self, y: ArrayLike) -> Array:
        """y as the table's target, once it is checked."""

    @abstractmethod
    def _with_kind(self, roles: Roles) -> Roles:
        """The estimator's class says whether y is an amount, however many values it has."""

    def _target_name(self, y: ArrayLike) -> str:
        name = getattr(y, "name", None)
        return name.strip() if isinstance(name, str) and name.strip() else "y"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _table(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[pd.DataFrame, Roles]:
        rows = self._rows(X, y, reset=True)
        labels = self._labels(y)
        check_consistent_length(rows, labels, sample_weight)
        features = tuple(rows.columns)
        roles = Roles(
            _unused(self._target_name(y), features),
            weight=None if sample_weight is None else _unused("sample_weight", features),
            keep=features,
            categorical=_named(self.categorical, features),
        )
        rows[roles.target] = labels
        if roles.weight is not None:
            rows[roles.weight] = _weights(sample_weight)
        return rows, self._with_kind(roles)

    def _rows(self, X: Features, y: object, *, reset: bool) -> pd.DataFrame:
        if isinstance(X, ArrowStream) and not isinstance(X, pd.Series):
            X = as_pandas(X, "X")
        if isinstance(X, pd.DataFrame) and X.size:
            rows = X.reset_index(drop=True)
        else:
            # NumPy would turn the numbers in a list of mixed rows into text.
            kind = object if isinstance(X, list | tuple) else None
            cells = check_array(X, dtype=kind, ensure_all_finite=False, estimator=self)
            rows = pd.DataFrame(cells).infer_objects()
        validate_data(self, X, y, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(rows.shape[1])])
        return rows.set_axis([name.strip() for name in names], axis="columns")


class TableClassifier(ClassifierMixin, TableEstimator):  # type: ignore[misc]
    """Turns class probabilities back into scikit-learn's order."""

    @abstractmethod
    def _logits(self, rows: pd.DataFrame) -> Floats: ...

    def _with_kind(self, roles: Roles) -> Roles:
        return roles.of_classes

    def _fitted(self, schema: Schema) -> Self:
        self._order = [schema.target_column.encode(pd.Series([c]))[0] for c in self.classes_]
        return self

    def predict_log_proba(self, X: Features) -> Floats:
        """(rows, classes), in the order of `classes_`."""
        check_is_fitted(self)
        logits = self._logits(self._rows(X, "no_validation", reset=False))
        return np.asarray(log_softmax(logits[:, self._order], axis=1))

    def predict_proba(self, X: Features) -> Floats:
        """(rows, classes), in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Features) -> Array:
        """The likeliest class of each row."""
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _labels(self, y: ArrayLike) -> Array:
        labels: Array = column_or_1d(y, warn=True)
        gaps = pd.isna(labels)
        if gaps.all() or (gaps.any() and not self._takes_unlabelled):
            raise KgmlError(f"Input y contains NaN: {gaps.sum():,} rows have no label. Drop them.")
        given = pd.Series(labels[~gaps]).infer_objects().to_numpy() if gaps.any() else labels
        assert_all_finite(given, input_name="y")
        check_classification_targets(given)
        self.classes_ = np.unique(given)
        if len(self.classes_) < 2:
            raise KgmlError(f"y has one class, {self.classes_[0]}. A classifier needs two or more.")
        if len(fit_categorical("y", pd.Series(self.classes_)).levels) < len(self.classes_):
            raise KgmlError(
                "Some labels in y are blank, or differ only in case, spacing or a final dot: "
                f"{self.classes_[:12].tolist()}. Spell each class one way."
            )
        return labels


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _named(columns: Sequence[str | int] | None, names: Sequence[str]) -> tuple[str, ...]:
    """Names for columns that are given by name or by position."""
    given = [] if columns is None else [columns] if isinstance(columns, str) else list(columns)
    for column in given:
        if isinstance(column, bool) or not (isinstance(column, str) or 0 <= column < len(names)):
            raise KgmlError(
                f"categorical holds {column}. Give names, or positions from 0 to {len(names) - 1}."
            )
    return tuple(column if isinstance(column, str) else names[column] for column in given)


def seed_of(random_state: RandomState) -> int:
    """An integer is used as it is, and so gives the same model as the command's --seed."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def _weights(sample_weight: ArrayLike | None) -> Floats:
    weights: Floats = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.ndim != 1 or not weights.any():
        raise KgmlError("sample_weight needs one number for each row, and not all weights zero.")
    return weights
