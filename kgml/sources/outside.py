"""What is known of the rows whose outcome was not seen: a follow-up of some, or their odds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, TypeAlias

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.columns import UNKNOWN, Categorical, Column
from kgml.data.table import Table
from kgml.errors import KgmlError, suggestion
from kgml.sources.biased import BiasedTable
from kgml.sources.checks.overlap import Matcher
from kgml.sources.layout import Layout
from kgml.sources.references import (
    FEWEST_ROWS,
    MOST_GAPS,
    blank_labels_note,
    check_size,
    check_weights_used,
    without_repeats,
)
from kgml.sources.sample import Sample, joined, mixed
from kgml.stats.design import normalised

_MOST_SPARED = 0.15  # of the labelled rows, which then calibrate and do not train

# "yes=2:4", several of those, or {"yes": (2, 4)}.
OddsLike: TypeAlias = str | Sequence[str] | Mapping[object, float | Sequence[float]] | None
# "100:300", (100, 300), or one number.
ShiftLike: TypeAlias = str | float | Sequence[float] | None


@dataclass(frozen=True, eq=False)
class FollowUp:
    """A labelled random sample of the table's rows that have no label."""

    table: Table
    rows: Sample  # those with a label
    all_rows: Sample

    @property
    def name(self) -> str:
        return self.table.name

    @property
    def blank_share(self) -> float:
        """Of the weight: the rows without a label."""
        return float(self.all_rows.design.shares @ (self.all_rows.labels < 0))

    def companions(self, biased: BiasedTable) -> Sample:
        """Whole groups of labelled rows: as many as match, if training can spare them."""
        rows, share = biased.rows, biased.unlabelled_share
        wanted = min(len(self.rows) * (1 - share) / share, _MOST_SPARED * biased.n_labelled)
        order = np.random.default_rng(0).permutation(rows.clusters.max() + 1)[rows.clusters]
        return rows[order <= np.quantile(order, min(max(wanted, FEWEST_ROWS) / len(rows), 1))]

    def with_table(self, table: Sample, layout: Layout) -> Sample:
        """All the table's rows and then all of these, in one design.

        Where both name their clusters, a followed-up row stays in its own.
        """
        both, names = joined([table, self.all_rows]), set(layout.design_columns)
        own, theirs = (names.intersection(rows.frame.columns) for rows in (table, self.all_rows))
        if layout.roles.group in own and own == theirs:
            return layout.sample(both.frame, both.weights, self.name)
        return both

    def second_phase(self, table: Sample, layout: Layout) -> Sample:
        """The same, weighted so that these rows take the place of the table's blank ones."""
        blank, rows = table.labels < 0, self.all_rows
        own = normalised(rows.weights * (rows.labels >= 0)) * (table.weights @ blank)
        return replace(
            self.with_table(table, layout), weights=np.append(table.weights * ~blank, own)
        )

    def with_labelled(self, biased: BiasedTable) -> Sample:
        """A weighted sample of the whole table: these rows, and their companions."""
        return mixed(self.companions(biased), self.rows, biased.unlabelled_share)


@dataclass(frozen=True, eq=False)
class OutsideOdds:
    """Unseen rows have `low` to `high` (classes,) times the odds of like rows that were seen."""

    FLAG: ClassVar = "--outside-odds"

    low: Floats
    high: Floats

    @property
    def middle(self) -> Floats:
        return np.asarray(np.sqrt(self.low * self.high))


@dataclass(frozen=True)
class OutsideShift:
    """Unseen rows have amounts from `low` to `high` above those of like rows that were seen."""

    FLAG: ClassVar = "--outside-shift"

    low: float
    high: float

    @property
    def middle(self) -> float:
        return (self.low + self.high) / 2


Outside: TypeAlias = OutsideOdds | OutsideShift


def read_follow_up(
    table: Table, frame: pd.DataFrame, biased: BiasedTable, notes: list[str]
) -> FollowUp:
    """`frame` has the rows of `table`. What the user should know goes to `notes`."""
    layout, target = biased.layout, biased.layout.roles.target
    if not len(biased.unlabelled):
        raise KgmlError(
            f"A follow-up is a sample of the rows of {biased.name} that have no {target!r}, and "
            f"it has none. Leave those rows in it, or if {table.name} is a sample of the whole "
            "population, give it as --reference."
        )
    for name in (target, *layout.predictors):
        table.column(name)
    gaps = frame[target].isna()
    if gaps.mean() > MOST_GAPS:
        raise KgmlError(
            f"{gaps.sum():,} of the {len(frame):,} rows of {table.name} have no {target!r}. Fill "
            "them in. To leave them out assumes that they are like the rest; if so, delete them."
        )
    if gaps.any():
        notes.append(blank_labels_note(table, int(gaps.sum()), target))
    frame = without_repeats(table, frame, biased, notes)
    matcher = Matcher(biased.table, layout, frame)
    overlap = matcher.overlap(table.name, frame, biased.rows.frame)
    if overlap:
        raise KgmlError(
            f"{overlap.observed:.0%} of the rows of {table.name} have a label in {biased.name} "
            "already. A follow-up is a sample of the rows that have none. Leave the table as it "
            "was before the follow-up, or give a sample of all its rows as --reference."
        )
    check_weights_used(table, frame, biased)
    all_rows = layout.rows(frame, table.name, labelled=True)
    rows = all_rows[all_rows.labels >= 0]
    check_size(table, rows)
    return FollowUp(table, rows, all_rows)


def read_shift(given: ShiftLike, target: Column) -> OutsideShift | None:
    if given is None:
        return None
    if isinstance(target, Categorical):
        raise KgmlError(
            f"--outside-shift is about an amount, and {target.name!r} has classes. Give "
            "--outside-odds CLASS=LOW:HIGH."
        )
    parts = given.split(":") if isinstance(given, str) else np.ravel(given).tolist()
    try:
        ends = [float(part) for part in parts]
    except (TypeError, ValueError):
        ends = []
    if not 1 <= len(ends) <= 2 or not -math.inf < ends[0] <= ends[-1] < math.inf:
        raise KgmlError(
            f"--outside-shift is {given!r}. Give LOW:HIGH in the units of {target.name!r}, with "
            "the lower first, as in 100:300 or -50:0."
        )
    return OutsideShift(ends[0], ends[-1])


def read_odds(given: OddsLike, target: Column) -> OutsideOdds | None:
    if not given:
        return None
    if not isinstance(target, Categorical):
        raise KgmlError(
            f"--outside-odds is about classes, and {target.name!r} is an amount. Give "
            "--outside-shift LOW:HIGH, in its units."
        )
    if isinstance(given, Mapping):
        given = [f"{name}={':'.join(map(str, np.ravel(ends)))}" for name, ends in given.items()]
    ends, named = np.ones((2, target.n_states)), set[int]()
    for text in [given] if isinstance(given, str) else given:
        name, _, numbers = text.rpartition("=")
        try:
            low, high = map(float, (numbers.split(":") * 2)[:2])
        except ValueError:
            low = high = math.nan
        if not name or numbers.count(":") > 1 or not 0 < low <= high < math.inf:
            raise KgmlError(
                f"--outside-odds is {text!r}. Give CLASS=LOW:HIGH with 0 < LOW <= HIGH, as in "
                f"{target.levels[-1]}=2:4."
            )
        code = target.code(name.strip())
        if code == UNKNOWN:
            raise KgmlError(
                f"--outside-odds names {name!r}, which is not a class of {target.name!r}. "
                + suggestion(name, target.levels)
            )
        if code in named or len(named) == target.n_states - 1:
            raise KgmlError(
                "Give --outside-odds at most once for each class, and leave one class without it, "
                "as the baseline for the odds."
            )
        ends[:, code] = low, high
        named.add(code)
    return OutsideOdds(*ends)
