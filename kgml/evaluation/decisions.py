"""What a cut-off on a risk decides: who is accepted, and how often the outcome befalls them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats
from kgml.data.subgroups import subgroups
from kgml.stats.intervals import Interval
from kgml.stats.performance import Forecasts, Linearised, Metric, mean_among, rate_among, share_of

ACCEPTED = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9)  # the default cut-offs accept about these shares
_FEWEST_TO_DESCRIBE = 20
_MOST_COLUMNS = 50
_BEFORE = 1  # among a decision's groups, the one that the baseline accepts

# A metric's figure in each domain: on labelled rows, or on a population.
Estimating: TypeAlias = Callable[[Metric], Sequence[Interval]]


@dataclass(frozen=True)
class Group:
    share: Interval  # of all rows
    rate: Interval  # of the outcome among them
    predicted: Interval | None = None  # their mean probability of it, if the scores are such


@dataclass(frozen=True)
class Decision:
    """All but `after` are None without an earlier model."""

    cut_off: float
    after: Group
    before: Group | None = None
    newly_accepted: Group | None = None
    newly_refused: Group | None = None


@dataclass(frozen=True)
class Rule:
    """A row is accepted while its score for the class at `place` is below the cut-off.

    If `is_reversed`, that score is minus the user's points, and a row is accepted from the cut-off
    upwards.
    """

    of_class: str
    place: int
    is_reversed: bool = False

    def accepts(self, values: Floats, cut_off: float) -> Bools:
        risks = values[:, self.place]
        return np.asarray(risks <= -cut_off if self.is_reversed else risks < cut_off)

    @property
    def no_cut_off(self) -> float:
        """The one that accepts every row."""
        return -math.inf if self.is_reversed else math.inf

    def cut_offs(
        self, forecasts: Forecasts, weights: Floats, accepted: Sequence[float] = ACCEPTED
    ) -> list[float]:
        """Round ones that accept about these shares of the weight, the strictest first."""
        risks = forecasts.values[:, self.place]
        used = ~np.isnan(risks)
        found = np.quantile(risks[used], accepted, weights=weights[used], method="inverted_cdf")
        digits = 2 if forecasts.kind == "probabilities" else 3
        rounded = sorted({float(f"{risk:.{digits}g}") for risk in found})
        return [-risk if self.is_reversed else risk for risk in rounded]

    def decide(
        self,
        estimating: Estimating,
        cut_offs: Sequence[float],
        *,
        compared: bool = False,
        predicted: bool = False,
    ) -> list[list[Decision]]:
        """For each domain, the decision at each cut-off.

        Args:
            compared: Put the baseline's beside it.
            predicted: Give each group's mean score too, which suits only probabilities.
        """
        by_cut_off = []
        for cut_off in cut_offs:
            sides = range(4 if compared else 1)
            groups = [self._groups(estimating, cut_off, side, predicted) for side in sides]
            by_cut_off.append([Decision(cut_off, *own) for own in zip(*groups, strict=True)])
        return [list(own) for own in zip(*by_cut_off, strict=True)]

    def sides(self, forecasts: Forecasts, cut_off: float) -> tuple[Bools, ...]:
        """The rows of each of a decision's groups, in their order."""
        now = self.accepts(forecasts.values, cut_off)
        if forecasts.baseline is None:
            return (now,)
        was = self.accepts(forecasts.baseline, cut_off)
        return now, was, now & ~was, was & ~now

    def _groups(
        self, estimating: Estimating, cut_off: float, side: int, predicted: bool
    ) -> list[Group]:
        def share(forecasts: Forecasts, mass: Floats) -> Linearised:
            return share_of(self.sides(forecasts, cut_off)[side], mass)

        def rate(forecasts: Forecasts, mass: Floats) -> Linearised:
            events = np.arange(mass.shape[1]) == self.place
            return rate_among(self.sides(forecasts, cut_off)[side], events, mass)

        def mean_score(forecasts: Forecasts, mass: Floats) -> Linearised:
            values = forecasts.baseline if side == _BEFORE else forecasts.values
            assert values is not None
            return mean_among(self.sides(forecasts, cut_off)[side], values[:, self.place], mass)

        metrics = (share, rate, mean_score) if predicted else (share, rate)
        return [Group(*figures) for figures in zip(*map(estimating, metrics), strict=True)]


@dataclass(frozen=True)
class Typical:
    """The value that best marks the rows that change sides, with its share of them and of all."""

    value: str
    share: float
    overall: float


@dataclass(frozen=True)
class Decisions:
    """A table of cut-offs on the class `of_class`. See `Rule`."""

    of_class: str
    measured: bool  # or else the rates are the corrected model's own expectations
    cut_offs: list[Decision]
    overall: Decision  # if every row is accepted
    newly_accepted: Typical | None = None  # at the middle cut-off
    newly_refused: Typical | None = None
    is_reversed: bool = False

    @classmethod
    def of(
        cls,
        rule: Rule,
        estimating: Estimating,
        forecasts: Forecasts,
        weights: Floats,
        frame: pd.DataFrame,
        *,
        measured: bool,
        cut_offs: Sequence[float] = (),
    ) -> "Decisions":
        """`estimating` has one domain, of these rows. `frame` describes those that change sides."""
        cut_offs, compared = cut_offs or rule.cut_offs(forecasts, weights), forecasts.baseline
        (table,) = rule.decide(
            estimating,
            [rule.no_cut_off, *cut_offs],
            compared=compared is not None,
            predicted=forecasts.kind == "probabilities",
        )
        overall = Decision(table[0].cut_off, table[0].after, table[0].before)
        found = cls(rule.of_class, measured, table[1:], overall, is_reversed=rule.is_reversed)
        if compared is None:
            return found
        _, _, *moved = rule.sides(forecasts, cut_offs[len(cut_offs) // 2])
        accepted, refused = (_typical(frame, rows, weights / weights.sum()) for rows in moved)
        return replace(found, newly_accepted=accepted, newly_refused=refused)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def _typical(frame: pd.DataFrame, moved: Bools, shares: Floats) -> Typical | None:
    if moved.sum() < _FEWEST_TO_DESCRIBE:
        return None
    among = shares * moved / (shares @ moved)
    options = [
        Typical(f"{name} is {level}", float(among @ inside), float(shares @ inside))
        for name in frame.columns[:_MOST_COLUMNS]
        for level, inside in subgroups(frame[name], in_words=True).items()
    ]
    return max(options, key=lambda option: option.share - option.overall, default=None)
