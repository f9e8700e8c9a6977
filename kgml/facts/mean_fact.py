"""What an expert says of an amount's mean."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Numeric, class_places
from kgml.data.conditions import Condition, Conjunction
from kgml.data.target import Amount
from kgml.facts.fact import Fact
from kgml.network.tables import States
from kgml.stats.mean_range import MeanRange
from kgml.stats.raking import FLAGS

_ROUNDING = 0.005  # a mean within so many standard deviations of its range meets it
_ABOUT = 0.12  # standard deviations, which is as far as "about" lets a share's odds move
_LEAST_RANK = 0.02  # beyond it and its opposite, all amounts are tilted alike


@dataclass(frozen=True, eq=False)
class MeanFact(Fact):
    """E(amount | `among`) is from `low` to `high`; with `versus`, times E(amount | `versus`).

    Its `event` is that the amount has a value, and it reads each value as the mean of its bin.
    """

    name: str = field(kw_only=True)  # of the amount

    @cached_property
    def amount(self) -> Amount:
        return Amount.of(self.event[self.name].column)

    @property
    def is_closed(self) -> bool:
        return (
            super().is_closed
            if self.versus is not None
            else bool(np.isfinite(self.high - self.low))
        )

    def on(self, finer: Numeric) -> Self:
        """The same fact, reading the amount in bins whose cuts include its own."""

        def restated(group: Conjunction) -> Conjunction:
            if self.name not in group:
                return group
            own = group[self.name]
            holds = own.holds[class_places(finer, own.column)]
            return {**group, self.name: Condition.of(finer, holds, own.written)}

        return replace(
            self,
            columns=tuple(finer if c.name == self.name else c for c in self.columns),
            event=has_value(finer),
            among=restated(self.among),
            versus=None if self.versus is None else restated(self.versus),
        )

    def cells(self, states: States) -> Ints:
        bins = np.clip(states[self.name], 0, len(self.amount.column.cuts)).astype(np.int32)
        return np.asarray(FLAGS * bins + super().cells(states))

    def range(self, cells: Ints) -> MeanRange:
        values, compared = self.amount.bin_means, self.versus is not None
        return MeanRange(cells, self.low, self.high, compared, values=values, scores=self._scores)

    def is_met(self, value: float) -> bool:
        if self.versus is not None:
            return super().is_met(value)
        slack = _ROUNDING * self.amount.sd
        return bool(self.low - slack <= value <= self.high + slack)

    @cached_property
    def _scores(self) -> Floats:
        """(bins,): the normal score of each one's middle rank."""
        from scipy.special import ndtri

        shares = self.amount.bin_shares
        return np.asarray(ndtri((shares.cumsum() - shares / 2).clip(_LEAST_RANK, 1 - _LEAST_RANK)))


def has_value(column: Numeric) -> Conjunction:
    return {column.name: Condition.of(column, np.arange(column.n_states) <= len(column.cuts))}


def about_mean(value: float, column: Numeric) -> tuple[float, float]:
    """The range that a mean stands for when it is given as one number."""
    slack = _ABOUT * Amount(column).sd
    return value - slack, value + slack
