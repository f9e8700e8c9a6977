"""An expert's facts, met by weighted rows: each with a share of the population for every class."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.data.arrays import Array, Bools, Floats, Ints
from kgml.data.columns import UNKNOWN, Column
from kgml.data.conditions import Condition, Conjunction, meets
from kgml.data.row_functions import Lookup
from kgml.facts.fact import Fact, cells_in
from kgml.facts.mean_fact import MeanFact
from kgml.facts.solving import meet
from kgml.network.tables import States, grid
from kgml.sources.layout import Layout
from kgml.sources.published import as_lookup, class_margins
from kgml.stats.raking import AMONG, Margin, Range, ratio

_IMAGINED_ROWS = 500  # for each absent group
_IMAGINED_SHARE = 0.005  # of the population, unless a fact gives the group's size


@dataclass(frozen=True, eq=False)
class Solved:
    mass: Floats  # (rows, classes), adding up to 1
    total: float  # what it added up to
    ranges: dict[Fact, Range]  # each fact, on the cells of `mass`
    factors: list[Floats]  # of each fact, and then of each margin


@dataclass(frozen=True, eq=False)
class Met:
    frame: pd.DataFrame  # the rows, then copies of some that were moved into absent groups
    mass: Floats  # (rows, classes), adding up to 1
    lookups: tuple[Lookup, ...]  # the log factors that led to it
    moved: Mapping[Fact, float]  # the mean share of a row's probability that each one moved


def absent_groups(
    facts: Sequence[Fact], frame: pd.DataFrame, target: Column | None
) -> list[Lookup]:
    """A flag for each group that a fact speaks of, or leaves a share for, and that has no row.

    Any row could be in any class of `target`. Without one, an amount is a column like the others.
    """
    found: dict[tuple[object, ...], Lookup] = {}
    for fact in facts:
        groups: list[Conjunction] = [
            fact.among,
            fact.versus or {},
            fact.event if fact.low > 0 else {},
        ]
        if (
            not isinstance(fact, MeanFact)
            and len(fact.event) == 1
            and fact.high < 1
            and fact.versus is None
        ):
            groups.append({name: each.negated() for name, each in fact.event.items()})
        for group in groups:
            columns = tuple(column for column in fact.features(target) if column.name in group)
            own = {column.name: group[column.name] for column in columns}
            states = {column.name: column.encode(frame[column.name]) for column in columns}
            if all(each.states.any() for each in own.values()) and not meets(own, states).any():
                flag = _on_grid(columns, partial(meets, own))
                found[(*own, flag.tobytes())] = Lookup(columns, 1.0 * flag)
    return list(found.values())


def absent_bands(tables: Sequence[Marginal], amount: str, frame: pd.DataFrame) -> list[Fact]:
    """As facts, the tables' shares of those bands of an `amount` that no row of `frame` is in."""
    found = []
    for table in (table.over([amount]) for table in tables if amount in table.names):
        (column,), seen = table.columns, table.tally(table.cells_of(frame), np.ones(len(frame)))
        for band in np.flatnonzero((seen == 0) & (table.shares > 0)):
            event = {amount: Condition.of(column, np.arange(column.n_states) == band)}
            group, share = table.describe([int(band)]), float(table.shares[band])
            found.append(Fact(group, group, 0, None, (column,), event, {}, share, share))
    return found


def with_absent_groups(
    facts: Sequence[Fact],
    layout: Layout,
    frame: pd.DataFrame,
    weights: Floats,
    target: Column | None,
) -> tuple[pd.DataFrame, Floats, Ints]:
    """The rows, then copies moved into the absent groups; each one's share, and its original."""
    rng, size = np.random.default_rng(0), len(frame)
    frames, shares, origins = [frame], [weights / weights.sum()], [np.arange(size)]
    for flag in absent_groups(facts, frame[weights > 0], target):
        origins.append(rng.choice(size, _IMAGINED_ROWS, p=shares[0]))
        copies = frame.iloc[origins[-1]].reset_index(drop=True)
        cells = rng.choice(np.argwhere(flag.values[..., 0]), _IMAGINED_ROWS)
        for column, codes in zip(flag.columns, cells.T, strict=True):
            copies[column.name] = layout.column(column.name, column.decode(codes, rng))
        frames.append(copies)
        shares.append(np.full(_IMAGINED_ROWS, _IMAGINED_SHARE / _IMAGINED_ROWS))
    return pd.concat(frames, ignore_index=True), np.concatenate(shares), np.concatenate(origins)


def solve_facts(
    facts: Sequence[Fact],
    layout: Layout,
    frame: pd.DataFrame,
    margins: Sequence[Margin],
    mass: Floats,
    is_real: Bools | None = None,
) -> Solved:
    """Move `mass` (rows, classes) as little as meets the facts and the margins.

    Rows that are not `is_real` are copies in absent groups. What is said of such a group is met
    first, or a comparison with it would move the real rows.
    """
    cells = cells_in(facts, frame, classes_of(mass, layout))
    absent = []
    if is_real is not None:
        absent = [place for place, own in enumerate(cells) if not (own[is_real] & AMONG).any()]
    mass, first = meet([facts[i] for i in absent], [cells[i] for i in absent], (), mass)
    mass, factors = meet(facts, cells, margins, mass)
    for place, factor in zip(absent, first, strict=True):
        factors[place] *= factor
    ranges = {fact: fact.range(own) for fact, own in zip(facts, cells, strict=True)}
    return Solved(mass / mass.sum(), float(mass.sum()), ranges, factors)


def classes_of(mass: Floats, layout: Layout) -> Column | None:
    """What the columns of `mass` are. An estimate of an amount has one: each row's own value."""
    return None if layout.is_amount and mass.shape[1] == 1 else layout.target


def meet_facts(
    facts: Sequence[Fact],
    tables: Sequence[Marginal],
    layout: Layout,
    frame: pd.DataFrame,
    weights: Floats,
    chances: Callable[[pd.DataFrame], Floats],
) -> Met:
    """For a model, which gives the (rows, classes) `chances` of rows that have these `weights`."""
    size, target = len(frame), layout.target
    frame, shares, _ = with_absent_groups(facts, layout, frame, weights, target)
    parts, margins = class_margins(tables, target, frame, size, spread=1.0)
    start, is_real = chances(frame) * shares[:, None], np.arange(len(frame)) < size
    found = solve_facts(facts, layout, frame, margins, start, is_real)
    solved, factors = found.mass, found.factors

    lookups = [Lookup((), np.full(target.n_states, -np.log(found.total)))]
    moved = dict.fromkeys(facts, 0.0)
    for fact, factor in zip(facts, factors, strict=False):
        if (factor != 1).any():
            moved[fact] = _distance(solved, solved / factor[found.ranges[fact].cells])
            lookups.append(
                Lookup(fact.features(target), np.log(factor)[cells_on_grid(fact, target)])
            )
    lookups += [as_lookup(t, f, target) for t, f in zip(parts, factors[len(facts) :], strict=True)]
    return Met(frame, solved, tuple(lookups), moved)


def _distance(mass: Floats, other: Floats) -> float:
    """Between the classes' chances within each row, on average over `mass`."""
    rescaled = other * ratio(mass.sum(axis=1), other.sum(axis=1))[:, None]
    return float(np.abs(mass - rescaled).sum() / mass.sum() / 2)


def cells_on_grid(fact: Fact, target: Column) -> Ints:
    """As a Lookup's values: the fact's cell for each combination of states, and each class."""
    columns = fact.features(target)
    cells = _on_grid(columns, lambda states: fact.cells({**states, **fact.classes(target)}))
    return np.broadcast_to(cells, (*cells.shape[:-1], target.n_states))


def _on_grid(columns: Sequence[Column], work: Callable[[States], Array]) -> Array:
    """With an axis for each column, whose last place is for UNKNOWN, and one for the classes."""
    sizes = {column.name: column.n_states + 1 for column in columns}
    states = {n: np.where(c < sizes[n] - 1, c, UNKNOWN)[..., None] for n, c in grid(sizes).items()}
    return np.asarray(work(states) + np.zeros((*sizes.values(), 1), dtype=int))
