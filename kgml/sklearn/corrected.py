"""The correction as scikit-learn meta-estimators, for classes and for an amount."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, clone
from sklearn.utils import assert_all_finite, check_consistent_length
from sklearn.utils.validation import check_is_fitted, column_or_1d

from kgml.api import Correction, correct
from kgml.census.choices import Marginals, Where, Within
from kgml.classifiers.amounts import AmountLearner
from kgml.classifiers.boosters import is_lightgbm_booster
from kgml.classifiers.kinds import make_learner
from kgml.classifiers.mix_sources import Source
from kgml.data.arrays import Floats
from kgml.data.columns import Numeric
from kgml.data.roles import Roles
from kgml.data.table import TableLike, open_table
from kgml.errors import KgmlError
from kgml.model.model import Model
from kgml.sklearn.adapter import Features, RandomState, TableClassifier, TableEstimator, seed_of
from kgml.sources.gathering import Tables
from kgml.sources.outside import OddsLike, ShiftLike
from kgml.spec.reading import SpecLike

logger = logging.getLogger(__name__)

_KNOWLEDGE = ("reference", "follow_up", "marginals", "where", "within", "spec")


class _Corrected(TableEstimator):
    """The fit that classes and amounts share."""

    estimator: Any
    reference: Tables
    _knowledge: ClassVar[tuple[str, ...]]  # the parameters that `correct` takes as they are
    _takes_unlabelled = True

    def _correct(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None, unbiased: ArrayLike | None
    ) -> None:
        rows, roles = self._table(X, y, sample_weight)
        known: dict[str, Any] = {name: getattr(self, name) for name in self._knowledge}
        if unbiased is not None:
            marked = column_or_1d(unbiased)
            check_consistent_length(rows, marked)
            if not np.isin(marked, (0, 1)).all() or self.reference is not None:
                raise KgmlError("`unbiased` takes a flag for each row, and replaces `reference`.")
            parts = rows[marked == 1].groupby(rows[roles.target].isna())
            rows, known["reference"] = rows[marked == 0], [part for _, part in parts] or None
        as_it_is = isinstance(self.estimator, str) or is_lightgbm_booster(self.estimator)
        own = self.estimator if as_it_is else clone(self.estimator)
        table, seed = open_table(rows, name="X"), seed_of(self.random_state)
        self.correction_: Correction | None = None
        if rows[roles.target].isna().any() or any(each is not None for each in known.values()):
            self.correction_ = correct(table, target=roles, classifier=own, seed=seed, **known)
            self.model_ = self.correction_.model
        else:
            logger.warning("Nothing is known of the population, so nothing is corrected.")
            learner = AmountLearner(make_learner(own)) if roles.is_amount else make_learner(own)
            self.model_ = Model(learner.fit({"X": Source(table)}, roles, (), seed))


class CorrectedClassifier(TableClassifier, _Corrected):
    """Any classifier, fitted to a biased sample and corrected as `kgml.correct` does it.

    The rows of X are the biased table, and those whose y is missing are the rest of the
    population. With no such rows and no other knowledge, it warns and corrects nothing.

    Args:
        estimator: A scikit-learn classifier or pipeline, or "logistic", "lightgbm" or "wbdf". It is
            cloned and fitted; wrap it in `FrozenEstimator` to use a fitted one as it is.
        reference: Unbiased rows with the columns of X. After a transformer, mark such rows of X
            with `fit(unbiased=...)` instead.
        follow_up: A labelled random sample of the rows whose y is missing.
        marginals: Published tables of counts or shares. There, as in all the knowledge, the
            outcome's column has the name of y, or "y" if y has none.
        where: The part of those tables to read, as in `{"geo": "AT"}`.
        within: The columns within each of whose levels the published shares add up to 100%.
        spec: An expert's knowledge: a YAML spec, another tool's network file, or a kgml network.
        outside_odds: An assumption, as in `{"yes": (2, 4)}`: rows whose outcome was not seen have
            2 to 4 times the odds of "yes", compared with similar labelled rows.
        categorical: Names or positions of numeric columns that hold codes, not amounts.
        random_state: The seed.

    Attributes:
        classes_: The labels, sorted.
        model_: The fitted `Model`. After the verdict `hurt` it is the uncorrected one.
        correction_: What `kgml.correct` gives, with the verdict; None if nothing was known.
    """

    _knowledge = (*_KNOWLEDGE, "outside_odds")

    def __init__(
        self,
        estimator: Any = "logistic",
        *,
        reference: Tables = None,
        follow_up: TableLike | None = None,
        marginals: Marginals = None,
        where: Where = None,
        within: Within = None,
        spec: SpecLike | None = None,
        outside_odds: OddsLike = None,
        categorical: Sequence[str | int] | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.estimator = estimator
        self.reference = reference
        self.follow_up = follow_up
        self.marginals = marginals
        self.where = where
        self.within = within
        self.spec = spec
        self.outside_odds = outside_odds
        self.categorical = categorical
        self.random_state = random_state

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        unbiased: ArrayLike | None = None,
    ) -> Self:
        """Fit and correct. `unbiased` marks the rows drawn at random from the population."""
        self._correct(X, y, sample_weight, unbiased)
        # The knowledge may have classes that y lacks.
        target = self.model_.schema.target_column
        new = np.setdiff1d(np.arange(target.n_states), target.encode(pd.Series(self.classes_)))
        if len(new):
            added = np.asarray(target.decode(new, np.random.default_rng(0)))
            self.classes_ = np.union1d(self.classes_, added)
        return self._fitted(self.model_.schema)

    def _logits(self, rows: pd.DataFrame) -> Floats:
        return self.model_.log_probs(rows)


class CorrectedRegressor(RegressorMixin, _Corrected):  # type: ignore[misc]
    """Any regressor, fitted to a biased sample and corrected as `kgml.correct` does it.

    The rows of X are the biased table, and those whose y is missing are the rest of the
    population. With no such rows and no other knowledge, it warns and corrects nothing. y is an
    amount however few values it has, and each row gets a whole distribution of it.

    Args:
        estimator: A scikit-learn regressor of the mean or a pipeline, or "linear", "lightgbm" or
            "wbdf". It is cloned and fitted; wrap it in `FrozenEstimator` to use a fitted one.
        reference: Unbiased rows with the columns of X. After a transformer, mark such rows of X
            with `fit(unbiased=...)` instead.
        follow_up: A labelled random sample of the rows whose y is missing.
        marginals: Published tables of counts or shares. There, as in all the knowledge, the
            amount's column has the name of y, or "y" if y has none.
        where: The part of those tables to read, as in `{"geo": "AT"}`.
        within: The columns within each of whose levels the published shares add up to 100%.
        spec: An expert's knowledge: a YAML spec, another tool's network file, or a kgml network.
        outside_shift: An assumption, as in `(100, 300)`: amounts that were not seen are 100 to
            300 higher than those of similar labelled rows.
        categorical: Names or positions of numeric columns that hold codes, not amounts.
        random_state: The seed.

    Attributes:
        model_: The fitted `Model`. After the verdict `hurt` it is the uncorrected one.
        correction_: What `kgml.correct` gives, with the verdict; None if nothing was known.
    """

    _knowledge = (*_KNOWLEDGE, "outside_shift")

    def __init__(
        self,
        estimator: Any = "linear",
        *,
        reference: Tables = None,
        follow_up: TableLike | None = None,
        marginals: Marginals = None,
        where: Where = None,
        within: Within = None,
        spec: SpecLike | None = None,
        outside_shift: ShiftLike = None,
        categorical: Sequence[str | int] | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.estimator = estimator
        self.reference = reference
        self.follow_up = follow_up
        self.marginals = marginals
        self.where = where
        self.within = within
        self.spec = spec
        self.outside_shift = outside_shift
        self.categorical = categorical
        self.random_state = random_state

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        unbiased: ArrayLike | None = None,
    ) -> Self:
        """Fit and correct. `unbiased` marks the rows drawn at random from the population."""
        self._correct(X, y, sample_weight, unbiased)
        return self

    def predict(self, X: Features) -> Floats:
        """Predict the mean of y for each row."""
        check_is_fitted(self)
        return self.model_.outputs(self._rows(X, "no_validation", reset=False))[:, 0]

    def predict_quantiles(self, X: Features, quantiles: float | Sequence[float]) -> Floats:
        """Predict quantiles such as `[0.1, 0.9]`, with a column for each. They never cross."""
        check_is_fitted(self)
        rows, levels = self._rows(X, "no_validation", reset=False), np.atleast_1d(quantiles)
        self.model_.check_options(None, levels.tolist())
        return self.model_.distributions(rows).quantiles(levels)

    def _labels(self, y: ArrayLike) -> Floats:
        amounts = Numeric("y", ()).numbers(pd.Series(column_or_1d(y, warn=True)))
        given = amounts[~np.isnan(amounts)]
        if not len(given):
            raise KgmlError("Input y contains NaN in every row. Give some rows their amount.")
        assert_all_finite(given, input_name="y")
        if not np.ptp(given):
            raise KgmlError(
                f"y is {given[0]:g} in each of its {len(given):,} samples, so there is nothing to "
                "predict."
            )
        return amounts

    def _with_kind(self, roles: Roles) -> Roles:
        return replace(roles, numeric=(roles.target,))
