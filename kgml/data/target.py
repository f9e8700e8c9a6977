"""The outcome whose population figures are wanted, and what differs by its kind."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self, TypeAlias

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.columns import Categorical, Column, Numeric

# z(x, y): (rows, k) numbers from the rows, and from their outcomes as `Target.outcomes` has them.
RowFunction: TypeAlias = Callable[[pd.DataFrame, Floats], Floats]

LOGISTIC_SD = np.pi / np.sqrt(3)  # of the logistic variable behind a class
CONTRAST = np.array([-0.5, 0.5])  # two logits that differ by 1


@dataclass(frozen=True)
class Classes:
    """An outcome is a flag for each class, so its mean is the classes' shares."""

    column: Categorical
    scale: tuple[str, ...] = ()  # its classes from low to high, if they are ordered
    is_amount: ClassVar[bool] = False
    limits: ClassVar[tuple[float, float]] = (0.0, 1.0)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def labels(self) -> tuple[str | None, ...]:
        return self.column.levels

    @property
    def order(self) -> tuple[int, ...]:
        """The outcomes' places, in the order in which they are shown."""
        places = (self.column.levels.index(x) for x in self.scale if x in self.column.levels)
        return tuple(dict.fromkeys([*places, *range(len(self.labels))]))

    def outcomes(self, frame: pd.DataFrame) -> Floats:
        """(rows, classes); all 0 for a row without a label."""
        if self.name not in frame.columns:
            return np.zeros((len(frame), len(self.labels)))
        values = frame[self.name]
        codes = np.where(values.isna(), -1, self.column.encode(values))
        return np.asarray(codes[:, None] == np.arange(len(self.labels)), dtype=float)

    def expected(
        self, z: RowFunction, frame: pd.DataFrame, predictions: Floats, residuals: Floats
    ) -> Floats:
        """E[z | x]: the sum over the classes of p(y | x) z(x, y)."""
        terms = (
            predictions[:, [code]] * z(frame, np.broadcast_to(flags, predictions.shape))
            for code, flags in enumerate(np.eye(len(self.labels)))
        )
        return np.asarray(sum(terms))

    def shift_unit(self, residual_sd: float) -> float:
        """One standard deviation of what the columns leave unexplained, in log odds."""
        return float(LOGISTIC_SD)

    def shifted(self, predictions: Floats, shifts: Floats | float) -> Floats:
        """Each class's probability, were its log odds against all the others higher by `shifts`."""
        probabilities = predictions.clip(0, 1)
        raised = probabilities * np.exp(shifts)
        return np.asarray(predictions - probabilities + raised / (raised + 1 - probabilities))


@dataclass(frozen=True)
class Amount:
    """An outcome is one number."""

    column: Numeric
    is_amount: ClassVar[bool] = True
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    labels: ClassVar[tuple[str | None, ...]] = (None,)
    order: ClassVar[tuple[int, ...]] = (0,)

    @classmethod
    def of(cls, column: Column) -> Self:
        assert isinstance(column, Numeric)
        return cls(column)

    @property
    def name(self) -> str:
        return self.column.name

    def outcomes(self, frame: pd.DataFrame) -> Floats:
        """(rows, 1); 0 for a row without a value."""
        if self.name not in frame.columns:
            return np.zeros((len(frame), 1))
        return np.asarray(np.nan_to_num(frame[[self.name]].to_numpy(float, na_value=np.nan)))

    def expected(
        self, z: RowFunction, frame: pd.DataFrame, predictions: Floats, residuals: Floats
    ) -> Floats:
        """E[z | x], if y is its prediction plus one of these equally likely `residuals`."""
        return np.asarray(sum(z(frame, predictions + each) for each in residuals) / len(residuals))

    def shift_unit(self, residual_sd: float) -> float:
        """One standard deviation of what the columns leave unexplained, in the amount's units."""
        return residual_sd

    def shifted(self, predictions: Floats, shifts: Floats | float) -> Floats:
        return np.asarray(predictions + shifts)

    # A learner fits the standardised amount, as the difference between two logits.

    @cached_property
    def mean(self) -> float:
        """Of the numbers that the column was fitted to."""
        return float(np.average(self.column.values, weights=self.column.shares))

    @cached_property
    def sd(self) -> float:
        squares = (np.array(self.column.values) - self.mean) ** 2
        return float(np.sqrt(np.average(squares, weights=self.column.shares))) or 1.0

    @property
    def bin_shares(self) -> Floats:
        bins = self.column.bin(np.array(self.column.values))
        return np.bincount(bins, self.column.shares, len(self.column.cuts) + 1) / sum(
            self.column.shares
        )

    @property
    def bin_means(self) -> Floats:
        """(bins,). A bin without numbers takes its nearest cut."""
        column, size = self.column, len(self.column.cuts) + 1
        bins = column.bin(np.array(column.values))
        counts = np.add(column.shares, 1e-15)  # a cell that no row was in still has its value
        shares = np.bincount(bins, counts, size)
        totals = np.bincount(bins, counts * column.values, size)
        edges = np.array([*column.cuts[:1], *column.cuts] or [self.mean])
        return np.asarray(np.divide(totals, shares, out=edges, where=shares > 0))

    def standardised(self, amounts: Floats) -> Floats:
        return np.asarray((amounts - self.mean) / self.sd)

    def to_logits(self, amounts: Floats) -> Floats:
        """(rows, 2)"""
        return np.outer(self.standardised(amounts), CONTRAST)

    def from_logits(self, logits: Floats) -> Floats:
        """(rows,)"""
        return np.asarray(self.mean + self.sd * (logits[:, 1] - logits[:, 0]))


Target: TypeAlias = Classes | Amount


def target_of(column: Column, scale: tuple[str, ...] = ()) -> Target:
    return Amount(column) if isinstance(column, Numeric) else Classes(column, scale)
