"""An expert's rules, which hold for every row whatever the classifier and the other steps say."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats
from kgml.data.columns import Numeric
from kgml.data.row_functions import Linear, Lookup, summed
from kgml.stats.ordinal import with_means
from kgml.stats.softmax import log_normalised

RULED_OUT = -40.0  # a log probability that prints as 0, and keeps logits finite


@dataclass(frozen=True, eq=False)
class Direction:
    """All else equal, the chance of the class with the code `of_class` is monotone in `column`.

    That holds among its amounts, and not for blanks or special codes.
    """

    column: Numeric
    of_class: int
    rises: bool
    held_at: float  # what the classifier and the earlier steps are shown in place of its values


@dataclass(frozen=True, eq=False)
class Monotone:
    """Puts back the effects of columns that all before it saw held still, each as a monotone curve.

    The log odds of the directions' one class are `scale` times the incoming ones, plus `terms`,
    of which only the curves read those columns. The other classes share the rest.
    """

    directions: tuple[Direction, ...]
    scale: float
    terms: tuple[Lookup | Linear, ...]  # each of width 1
    others: Linear  # added to the other classes' logits

    def held_still(self, frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{each.column.name: each.held_at for each in self.directions})

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        own = self.directions[0].of_class
        odds = self.scale * log_odds(log_probs, own)[:, None] + summed(self.terms, frame, 1)
        rest = log_normalised(np.delete(log_probs, own, axis=1) + self.others(frame))
        return np.insert(rest - np.logaddexp(0, odds), own, -np.logaddexp(0, -odds[:, 0]), axis=1)


@dataclass(frozen=True, eq=False)
class MonotoneMean:
    """Moves an amount's distribution to a mean that keeps the directions.

    The `rule` acts on the mean's share of the way across the cells' `values`. It reads the
    distribution of the row with the directed columns held still, which the model has to supply.
    """

    values: Floats
    rule: Monotone

    @property
    def directions(self) -> tuple[Direction, ...]:
        return self.rule.directions

    def __call__(
        self, frame: pd.DataFrame, log_probs: Floats, held: Floats | None = None
    ) -> Floats:
        assert held is not None
        shares = np.exp(self.rule(frame, as_two_classes(held, self.values))[:, 1])
        return with_means(log_probs, self.values, self.values[0] + shares * np.ptp(self.values))


def as_two_classes(log_probs: Floats, values: Floats) -> Floats:
    """(rows, 2) log probabilities of the two ends of `values` that keep each row's mean."""
    shares = (np.exp(log_probs) @ (values - values[0]) / np.ptp(values)).clip(1e-12, 1 - 1e-12)
    return np.asarray(np.log(np.column_stack([1 - shares, shares])))


@dataclass(frozen=True, eq=False)
class Forbid:
    """Rule classes out. A row for which none is left is itself impossible, and is left alone."""

    allowed: tuple[Lookup, ...]  # 1 where a class is possible, else 0
    floor: float = RULED_OUT

    def possible(self, frame: pd.DataFrame) -> Bools:
        """(rows, classes)"""
        allowed = np.all([lookup(frame) for lookup in self.allowed], axis=0)
        return np.asarray(allowed | ~allowed.any(axis=1, keepdims=True))

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        possible = np.where(self.possible(frame), log_probs, -np.inf)
        return np.maximum(log_normalised(possible), self.floor)


@dataclass(frozen=True, eq=False)
class ForbidKeepingMean:
    """Rule some of an amount's cells out, and keep each row's mean within those that are left.

    `values` are the cells' means.
    """

    values: Floats
    rule: Forbid

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        left = np.where(self.rule.possible(frame), self.values, np.nan)
        means = np.exp(log_probs) @ self.values
        means = means.clip(np.nanmin(left, axis=1), np.nanmax(left, axis=1))
        # A mean at the very end of what is left pushes a trace over it, so the rule acts again.
        return self.rule(frame, with_means(self.rule(frame, log_probs), self.values, means))


def log_odds(log_probs: Floats, of_class: int) -> Floats:
    """(rows,): of one class against all the others."""
    others = np.logaddexp.reduce(np.delete(log_probs, of_class, axis=1), axis=1)
    return np.asarray(log_probs[:, of_class] - others)
