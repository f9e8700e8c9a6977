"""The Bayesian network as a scikit-learn classifier."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from kgml.data.arrays import Floats, Ints
from kgml.data.roles import choose_columns, open_labelled, row_weights
from kgml.data.schema import fit_schema
from kgml.data.table import open_table
from kgml.network.fitting import fit_frame
from kgml.network.structure import Structure
from kgml.sklearn.adapter import Features, RandomState, TableClassifier, seed_of
from kgml.stats.penalised import Multinomial

_CALIBRATION_ROWS = 100_000  # plenty for one factor and a shift for each class


class BINClassifier(TableClassifier):
    """The Bayesian network alone, from counted and smoothed tables. It needs no PyTorch.

    A network is overconfident where columns depend on each other in ways that its graph leaves
    out. So its logits are scaled and shifted, to fit the rows with each row's own counts left out.

    Args:
        structure: "kdb" (k-dependence Bayes), "tan" (tree-augmented naive Bayes) or "nb" (naive
            Bayes).
        k: Parents of a column, besides the class. If None, it is chosen from the rows.
        categorical: Names or positions of numeric columns that hold codes, not amounts.
        random_state: The seed.

    Attributes:
        classes_: The labels, sorted.
        network_: The fitted `Network`, which can also generate rows and be saved.
        sharpness_: The factor on the network's logits.
    """

    def __init__(
        self,
        *,
        structure: Structure = "kdb",
        k: int | None = None,
        categorical: Sequence[str | int] | None = None,
        random_state: RandomState = 0,
    ) -> None:
        self.structure = structure
        self.k = k
        self.categorical = categorical
        self.random_state = random_state

    def fit(self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn from every column of X, which may hold text and missing values."""
        rows, roles = self._table(X, y, sample_weight)
        table, roles = open_labelled(open_table(rows, name="X"), roles)
        seed = seed_of(self.random_state)
        rows = table.frame()
        schema = fit_schema(rows, roles.target, choose_columns(rows, roles))
        weights = None if roles.weight is None else row_weights(rows, roles.weight)
        self.network_ = fit_frame(
            rows,
            schema,
            weights=weights,
            k=self.k,
            structure=self.structure,
            purpose="classify",
            seed=seed,
        )
        sample = table.sample(_CALIBRATION_ROWS, seed)
        weights = row_weights(sample, roles.weight)
        logits = self.network_.class_log_probs(sample, counted=weights > 0, weights=weights)
        labels = schema.target_column.encode(sample[roles.target])
        self.sharpness_, self._shifts = _calibration(logits, labels, weights / weights.mean())
        return self._fitted(schema)

    def _logits(self, rows: pd.DataFrame) -> Floats:
        return self.network_.class_log_probs(rows) * self.sharpness_ + self._shifts


def _calibration(logits: Floats, labels: Ints, weights: Floats) -> tuple[float, Floats]:
    """The factor and (C,) shifts of `logits` with the least log loss. Each has a unit prior."""
    constant = np.ones((len(labels), 1))
    prior: dict[str, Any] = {"mean": np.ones(1), "precision": np.eye(1), "positive": True}
    best = Multinomial.fit(labels, weights, logits[None], constant, **prior)
    return float(best.factors[0]), best.slopes[0]
