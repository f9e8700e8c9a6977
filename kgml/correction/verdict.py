"""Did the correction help? Paired log losses on unbiased rows that no fit has seen."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from kgml.data.arrays import Bools, Floats
from kgml.data.grid import Grid
from kgml.data.subgroups import subgroups
from kgml.sources.sample import Sample
from kgml.stats.comparison import (
    TOO_SMALL,
    Word,
    class_losses,
    gain_in_log_loss,
    word_for,
)
from kgml.stats.distributions import Distributions
from kgml.stats.estimate import mean
from kgml.stats.intervals import Interval, t_interval
from kgml.stats.softmax import of_own_class

CORRECTED, UNCORRECTED = "corrected", "uncorrected"
_ERRORS_TO_DETECT = 2.8  # a gain of so many standard errors is significant 4 times in 5
_FEWEST_IN_SUBGROUP = 10


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Labelled rows, and each method's (rows, classes) probabilities from fits without them."""

    rows: Sample
    probabilities: Mapping[str, Floats]
    source: str
    cross_fitted: bool = False
    grid: Grid | None = None  # an amount's cells, which are then the classes

    @property
    def amounts(self) -> Floats:
        assert self.grid is not None
        return self.grid.column.numbers(self.rows.frame[self.grid.column.name])

    def distributions(self, method: str) -> Distributions:
        assert self.grid is not None
        return Distributions(self.grid, self.probabilities[method])


@dataclass(frozen=True)
class Score:
    """A method's figures. `gain` is the uncorrected log loss less this one, row by row."""

    name: str
    log_loss: float
    accuracy: float
    gain: Interval

    @property
    def yardstick(self) -> float:
        """What a gain is large or small beside."""
        return self.log_loss


@dataclass(frozen=True)
class AmountScore:
    """The same for an amount. Its log loss is of the cell that each row's amount is in."""

    name: str
    log_loss: float
    rmse: float
    crps: float
    gain: Interval

    @property
    def yardstick(self) -> float:
        """The log loss itself depends on the cells' widths. A gain of 0.01 is 1% more density."""
        return 1.0


@dataclass(frozen=True)
class Subgroup:
    column: str
    level: str
    rows: int
    uncorrected: Score | AmountScore
    corrected: Score | AmountScore


@dataclass(frozen=True)
class Movement:
    """How far the correction moved the predictions, over the population."""

    probability: float  # the mean share of a row's probability that went to other classes
    flipped: float  # the share of rows whose likeliest class changed


@dataclass(frozen=True)
class AmountMovement:
    """The same for an amount, in its units."""

    distance: float  # the mean absolute change in a row's prediction
    change: float  # the mean change


@dataclass(frozen=True)
class Verdict:
    """For `helped` or `hurt`, the gain in log loss must matter, and its interval exclude 0."""

    word: Word | Literal["unmeasured"]
    moved: Movement | AmountMovement
    rows: int = 0
    scores: tuple[
        Score | AmountScore, ...
    ] = ()  # corrected, uncorrected, then the simple alternatives
    subgroups: tuple[Subgroup, ...] = ()
    in_doubt: bool = False
    detectable_gain: float | None = None  # when unclear: in log loss
    open_gain: float | None = None  # when unclear: the gain that was seen, or one worth finding
    more_labels: int | None = None  # when unclear: about so many would settle that


def movement(
    before: Floats, after: Floats, weights: Floats, grid: Grid | None = None
) -> Movement | AmountMovement:
    if grid is not None:
        changes = (after - before) @ grid.means
        return AmountMovement(*np.average([np.abs(changes), changes], 1, weights).tolist())
    moved = np.abs(after - before).sum(axis=1) / 2
    flipped = after.argmax(axis=1) != before.argmax(axis=1)
    return Movement(
        probability=float(np.average(moved, weights=weights)),
        flipped=float(np.average(flipped, weights=weights)),
    )


def judge(
    held_out: HeldOut, by: Sequence[str], moved: Movement | AmountMovement, in_doubt: bool = False
) -> Verdict:
    """`by` names the columns whose subgroups get figures of their own.

    The gain is the weighted mean of log p_corrected(y) - log p_uncorrected(y) over the rows, which
    are assumed to be a fair sample. Rows that are `in_doubt`, since another source contradicts
    them, settle nothing.
    """
    rows, scores = held_out.rows, tuple(_score(held_out, name) for name in held_out.probabilities)
    gain, groups = scores[0].gain, tuple(g for name in by for g in _subgroups(held_out, name))
    verdict = Verdict(word_for(gain, scores[1].yardstick), moved, len(rows), scores, groups)
    if in_doubt:
        return replace(verdict, word="unclear", in_doubt=True)
    if held_out.grid is not None and _is_further_off(held_out):
        return replace(verdict, word="hurt")
    if verdict.word != "unclear":
        return verdict
    detectable = _ERRORS_TO_DETECT * gain.error
    wanted = max(abs(gain.value), TOO_SMALL * scores[1].yardstick)
    more = _rounded(len(rows) * ((detectable / wanted) ** 2 - 1))
    return replace(verdict, detectable_gain=detectable, open_gain=wanted, more_labels=more)


def _is_further_off(held_out: HeldOut) -> bool:
    """Whether an amount's CRPS is clearly worse.

    Log loss hardly notices a small chance of an absurd amount, which is enough to ruin the mean.
    """
    design = held_out.rows.design
    before, after = (
        held_out.distributions(name).crps(held_out.amounts) for name in (UNCORRECTED, CORRECTED)
    )
    gain = t_interval(mean(design, before - after))
    margin = math.sqrt(1 + held_out.cross_fitted) * (gain.high - gain.value)
    return gain.value < -max(margin, TOO_SMALL * float(design.shares @ before))


def _rounded(count: float) -> int:
    return int(round(count, 1 - int(math.log10(count)))) if count >= 1 else 0


def _score(
    held_out: HeldOut, name: str, inside: Bools | slice = slice(None)
) -> Score | AmountScore:
    rows = held_out.rows[np.arange(len(held_out.rows))[inside]]
    before, probabilities = (held_out.probabilities[each][inside] for each in (UNCORRECTED, name))
    design = rows.design
    loss = design.shares @ of_own_class(class_losses(probabilities), rows.labels)
    gain = gain_in_log_loss(
        before, probabilities, rows.labels, design, cross_fitted=held_out.cross_fitted
    )
    if held_out.grid is not None:
        amounts, found = held_out.amounts[inside], held_out.distributions(name)[inside]
        rmse = math.sqrt(design.shares @ (found.mean - amounts) ** 2)
        return AmountScore(
            name, float(loss), rmse, float(design.shares @ found.crps(amounts)), gain
        )
    right = design.shares @ (probabilities.argmax(axis=1) == rows.labels)
    return Score(name, float(loss), float(right), gain)


def _subgroups(held_out: HeldOut, column: str) -> list[Subgroup]:
    if column not in held_out.rows.frame.columns:
        return []
    found = []
    for level, inside in subgroups(held_out.rows.frame[column]).items():
        if len(np.unique(held_out.rows.clusters[inside])) >= _FEWEST_IN_SUBGROUP:
            before, after = (_score(held_out, name, inside) for name in (UNCORRECTED, CORRECTED))
            found.append(Subgroup(column, level, int(inside.sum()), before, after))
    return found
