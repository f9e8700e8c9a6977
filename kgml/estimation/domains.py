"""Domains: the groups of one or more `--by` columns, the same in the table and in the knowledge."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.columns import MISSING_STATE, UNKNOWN, Categorical, Column, Numeric, spelling
from kgml.data.periods import as_dates
from kgml.data.phrases import state_label
from kgml.data.subgroups import MOST_NUMBERS, subgroup_cuts
from kgml.errors import KgmlError, suggestion
from kgml.sources.areas import Areas
from kgml.sources.published import table_size
from kgml.sources.sources import Sources
from kgml.weighting.waves import Waves

_MOST_WAVES = 200
MOST_FIGURES = 10_000  # groups times classes, in one breakdown; each costs a pass over the rows


@dataclass(frozen=True, eq=False)
class Domains:
    """The cells of some columns. Without any, there is one domain of all the rows."""

    columns: tuple[Column, ...] = ()
    labels: tuple[tuple[object, ...], ...] = ()  # of each column's states

    @classmethod
    def by(
        cls,
        names: Sequence[str],
        sources: Sources,
        areas: Areas | None = None,
        waves: Waves | None = None,
    ) -> Self:
        own = {} if waves is None else {waves.column.name: (waves.column, waves.labels)}
        grouped = (own.get(name) or _grouped(name, sources, areas) for name in names)
        columns, labels = zip(*grouped, strict=True)
        n_outcomes = 1 if sources.layout.is_amount else sources.layout.n_classes
        n_groups = math.prod(len(own) - 1 for own in labels)  # without the blanks' group
        if n_groups * n_outcomes > MOST_FIGURES:
            raise KgmlError(
                f"--by {','.join(names)} makes {n_groups:,} groups, and this target allows "
                f"{MOST_FIGURES // n_outcomes:,}. Merge its levels into broader ones."
            )
        return cls(columns, labels)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.labels))

    def __len__(self) -> int:
        return math.prod(self.shape)

    def group(self, code: int) -> dict[str, object]:
        """A domain's level of each column."""
        states = np.unravel_index(code, self.shape) if self.columns else ()
        return {n: own[s] for n, own, s in zip(self.names, self.labels, states, strict=True)}

    def states_of(self, name: str) -> Ints:
        """(domains,): each one's state of a column."""
        return np.asarray(
            np.unravel_index(np.arange(len(self)), self.shape)[self.names.index(name)]
        )

    def with_state(self, code: int, name: str, state: int) -> int:
        """The domain that differs from another only in one column."""
        stride = math.prod(self.shape[self.names.index(name) + 1 :])
        return code + stride * (state - int(self.states_of(name)[code]))

    def state_named(self, name: str, level: object) -> int:
        axis = self.names.index(name)
        column, spelt = self.columns[axis], [spelling(label) for label in self.labels[axis]]
        if spelling(level) in spelt:
            return spelt.index(spelling(level))
        if isinstance(column, Categorical) and column.code(level) != UNKNOWN:
            return column.code(level)
        raise KgmlError(
            f"--versus names {spelling(level)!r}, which is not a group of {name!r}. "
            + suggestion(spelling(level), spelt[:-1])
        )

    def codes(self, frame: pd.DataFrame) -> Ints:
        """Each row's domain, or -1."""
        found, unknown = np.zeros(len(frame), dtype=np.intp), np.zeros(len(frame), dtype=bool)
        for column, size in zip(self.columns, self.shape, strict=True):
            states = column.encode(frame[column.name])
            found, unknown = found * size + states, unknown | (states < 0)
        return np.where(unknown, -1, found)

    def listed_in(self, tables: Sequence[Marginal]) -> Bools:
        """(domains,): those that a published table gives a share."""
        found = np.zeros(len(self), dtype=bool)
        for table in tables:
            counts = self.counts_in(table)
            if counts is not None:
                found |= counts > 0
        return found

    def counts_in(self, table: Marginal, more: Sequence[str] = ()) -> Floats | None:
        """(domains, ...): the table's rows by domain and by `more` columns, if it can tell."""
        if not {*self.names, *more} <= set(table.names):
            return None
        counts = table_size(table) * table.summed(table.shares, [*self.names, *more])
        for axis, column in enumerate(self.columns):
            own = table.columns[table.names.index(column.name)]
            if isinstance(own, Numeric):
                if not isinstance(column, Numeric) or own.cuts != column.cuts:
                    return None
                states: Ints = np.arange(own.n_states)
            else:
                states = column.encode(pd.Series(own.states).replace(MISSING_STATE, None))
            merge = states == np.arange(column.n_states)[:, None]
            merged = np.tensordot(merge, counts.take(range(own.n_states), axis), (1, axis))
            counts = np.moveaxis(merged, 0, axis)
        return counts.reshape(len(self), *counts.shape[len(self.columns) :])


EVERYONE = Domains()


def waves_of(name: str, sources: Sources) -> Waves:
    """Each value is a wave, and none is merged with another."""
    biased = sources.biased
    values = biased.all_rows.frame[name]
    if values.hasnans:
        raise KgmlError(
            f"--wave {name!r} is blank in row {values.index[values.isna()][0] + 1:,} of "
            f"{biased.name}. Give every row its wave."
        )
    levels = values.unique().tolist()
    if not 2 <= len(levels) <= _MOST_WAVES:
        raise KgmlError(
            f"--wave {name!r} has {len(levels):,} different value(s). Give a column of 2 to "
            f"{_MOST_WAVES} waves."
        )
    column: Column
    if isinstance(sources.layout.known[name], Numeric):
        levels.sort()
        column = Numeric(name, tuple(levels[1:]), missing=True)
        levels = [int(level) if name in biased.whole_numbers else level for level in levels]
    else:
        levels = _in_order_of_time(levels, biased.table.declared_levels(name))
        column = Categorical(name, tuple(levels), missing=True)
    return Waves(column, (*levels, MISSING_STATE), tuple(range(len(levels))))


def _in_order_of_time(levels: list[str], declared: Sequence[str]) -> list[str]:
    """As declared; or by date; or by the numbers in their names, a year first; or as they come."""
    if set(levels) <= set(declared):
        return sorted(levels, key=declared.index)
    dates = as_dates(pd.Series(levels))
    if dates is not None:
        return [levels[place] for place in dates.argsort()]
    numbers = {level: re.findall(r"\d+", level) for level in levels}
    if len({tuple(own) for own in numbers.values() if own}) < len(levels):
        return levels

    def key(level: str) -> list[int]:
        return [int(number) for number in sorted(numbers[level], key=lambda text: len(text) != 4)]

    return sorted(levels, key=key)


def _grouped(name: str, sources: Sources, areas: Areas | None) -> tuple[Column, tuple[object, ...]]:
    frames = [sources.biased.all_rows.frame, *(r.all_rows.frame for r in sources.references)]
    if sources.follow_up is not None:
        frames.append(sources.follow_up.all_rows.frame)
    values = pd.concat([frame[name] for frame in frames if name in frame.columns])
    # A table with the target comes first, since its groups can then be counted.
    tables = [t.over([name]) for t in (*sources.outcome_tables, *sources.tables) if name in t.names]
    known = sources.layout.known[name]
    if isinstance(known, Numeric):
        return _bands(values, tables, whole=name in sources.biased.whole_numbers)
    listed = {str(s) for t in tables for s in np.array(t.columns[0].states)[t.shares[:-1] > 0]}
    said = (c for fact in sources.facts for c in fact.columns if c.name == name)
    listed |= {level for c in said if isinstance(c, Categorical) for level in c.levels}
    if areas is not None and areas.name == name and not tables:
        listed |= set(sources.layout.column(name, areas.levels))
    levels = {*values.dropna().unique(), *listed} - {MISSING_STATE}
    scale = [level for level in sources.biased.table.declared_levels(name) if level in levels]
    column = Categorical(
        name, (*scale, *sorted(levels - set(scale))), missing=True, coded=known.coded
    )
    return column, column.states


def _bands(
    values: pd.Series, tables: Sequence[Marginal], *, whole: bool
) -> tuple[Numeric, tuple[object, ...]]:
    """A band that holds just one of a few numbers is labelled by that number."""
    numbers = values.to_numpy(float)
    distinct = np.unique(numbers[np.isfinite(numbers)])
    few = len(distinct) <= MOST_NUMBERS
    column = Numeric(str(values.name), subgroup_cuts(numbers), missing=True)
    published: Sequence[str | None] = ()
    own = tables[0].columns[0] if tables else None
    if isinstance(own, Numeric):
        column, published = replace(column, cuts=own.cuts), tables[0].labels[0]
    labels: list[object] = [state_label(column, code) for code in range(column.n_states)]
    for code in range(len(column.cuts) + 1):
        inside = distinct[column.bin(distinct) == code].tolist()
        if len(inside) == 1 and (few or published):
            labels[code] = int(inside[0]) if whole else inside[0]
        elif published and published[code]:
            labels[code] = published[code]
    return column, tuple(labels)
