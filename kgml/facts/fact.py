"""What an expert says: that a share lies in a range, compares with another, or has a direction."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.columns import Column, Numeric, class_places
from kgml.data.conditions import Condition, Conjunction, meets
from kgml.network.tables import States
from kgml.stats.raking import AMONG, EVENT, VERSUS, Range

_ROUNDING = 0.005  # a share within half a point of its range, or a ratio within 2.5%, meets it
_ABOUT = 1.25  # "about" is within this factor of the odds, or of a ratio: 20% is 17 to 24%


@dataclass(frozen=True, eq=False)
class Fact:
    """P(`event` | `among`) is from `low` to `high`; with `versus`, times P(`event` | `versus`)."""

    text: str
    group: str  # the rows whose share it is, in words
    line: int
    note: str | None
    columns: tuple[Column, ...]
    event: Conjunction
    among: Conjunction
    low: float
    high: float
    versus: Conjunction | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @property
    def is_closed(self) -> bool:
        """Whether its range has two ends."""
        return self.low > 0 and self.high < (1 if self.versus is None else np.inf)

    def cells(self, states: States) -> Ints:
        """Each row's cell in a `Range`. A row with no value for the event is in no group."""
        answered: Bools = np.array(True)
        for column in (column for column in self.columns if column.name in self.event):
            known = np.append(np.ones(column.n_states, dtype=bool), False)
            known[-2] = not column.missing or self.event[column.name].states[-1]
            answered = answered & known.take(states[column.name])
        versus = False if self.versus is None else meets(self.versus, states)
        groups = np.int8(AMONG) * meets(self.among, states) + np.int8(VERSUS) * versus
        return np.asarray(np.int8(EVENT) * meets(self.event, states) + groups * answered)

    def cells_of(self, frame: pd.DataFrame, target: Column | None = None) -> Ints:
        """(rows, 1) from their values, or (rows, classes) for each class of `target`."""
        return cells_in([self], frame, target)[0]

    def features(self, target: Column | None) -> tuple[Column, ...]:
        return tuple(c for c in self.columns if target is None or c.name != target.name)

    def classes(self, target: Column | None) -> dict[str, Ints]:
        """Its own code for each class of `target`, if it speaks of that."""
        own = (c for c in self.columns if target is not None and c.name == target.name)
        return {c.name: class_places(target, c) for c in own if target is not None}

    def range(self, cells: Ints) -> Range:
        return Range(cells, self.low, self.high, compared=self.versus is not None)

    def value(self, cells: Ints, weights: Floats) -> float:
        """The share or the ratio among weighted rows; NaN if they have none of the group."""
        return self.range(cells).value(weights)

    def is_met(self, value: float) -> bool:
        slack = _ROUNDING * (1 if self.versus is None else 5 * value)
        return bool(self.low - slack <= value <= self.high + slack)


@dataclass(frozen=True, eq=False)
class Trend:
    """All else equal, the chance that `target` is `level` `rises` with `column`, or falls.

    Without a level, it is the mean of the amount `target` that does.
    """

    text: str
    line: int
    note: str | None
    target: str
    level: str | None
    column: Numeric
    rises: bool

    def event(self, target: Column) -> Conjunction:
        return {target.name: Condition.of(target, np.array(target.states) == self.level)}


def about(value: float, *, ratio: bool = False) -> tuple[float, float]:
    """The range that a share, or a ratio, stands for when it is given as one number."""
    low, high = (value * f / (1 if ratio else 1 - value + value * f) for f in (1 / _ABOUT, _ABOUT))
    return low, high


def kinds_of_state(facts: Sequence[Fact], column: Column) -> Ints:
    """(states,): the same number for the states of `column` that no fact tells apart."""
    conditions = (c for fact in facts for c in (fact.event, fact.among, fact.versus or {}))
    masks = [condition[column.name].states for condition in conditions if column.name in condition]
    missing = (np.arange(column.n_states) == column.n_states - 1) & column.missing
    return np.unique(np.column_stack([missing, *masks]), axis=0, return_inverse=True)[1].ravel()


def cells_in(
    facts: Sequence[Fact], frame: pd.DataFrame, target: Column | None = None
) -> list[Ints]:
    """`Fact.cells_of` for each, reading a column once however many of them name it."""
    columns = {column for fact in facts for column in fact.features(target)}
    codes = {column: column.encode(frame[column.name])[:, None] for column in columns}
    shape = len(frame), 1 if target is None else target.n_states
    states = ({c.name: codes[c] for c in f.features(target)} | f.classes(target) for f in facts)
    return [np.broadcast_to(f.cells(own), shape) for f, own in zip(facts, states, strict=True)]
