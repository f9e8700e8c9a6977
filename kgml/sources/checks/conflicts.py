"""Test every pair of sources on what they share: both cannot be the population if they differ."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.data.arrays import Bools, Floats
from kgml.data.columns import MISSING_STATE, OTHER_STATE, Categorical, Column, Numeric
from kgml.data.phrases import describe_state
from kgml.data.schema import Schema
from kgml.facts.fact import Fact
from kgml.facts.mean_fact import MeanFact
from kgml.network.tables import grid
from kgml.sources.biased import BiasedTable
from kgml.sources.published import table_size
from kgml.sources.sample import Sample
from kgml.stats.comparison import g_statistic
from kgml.stats.raking import AMONG, EVENT, VERSUS

FALSE_ALARMS = 0.03  # the chance of any conflict among sources that agree
_SLIGHT = 0.01  # sources from different years or surveys differ by about so much
_SURE = 1e9  # the rows that the end of an expert's range counts as
_STEPS = np.arange(1, 10) / 10  # the quantiles at which numbers are compared
_FEWEST_FOR_A_MEAN = 10
_MOST_CELLS = 200  # of two tables or a table and a sample; the largest are compared


@dataclass(frozen=True)
class Conflict:
    """The `sources` give the rows that meet `group` such different `shares` that one is wrong."""

    sources: tuple[str, str]
    may_be_follow_up: bool = False  # the second may be drawn from the first's unlabelled rows
    outvoted: bool = False  # the first is an expert's word, which is then left out
    group: str = ""
    shares: tuple[float, float] = (0, 0)
    of_means: bool = False  # the two are means of what `group` names, and not shares

    @property
    def gap(self) -> float:
        return abs(self.shares[0] - self.shares[1])


class NamedSample(NamedTuple):
    name: str
    rows: Sample


class Share(NamedTuple):
    value: float
    size: float  # the independent rows that it is worth


class Pair(NamedTuple):
    """Two sources' shares of one group."""

    group: str
    one: Share
    other: Share
    statistic: float | None = None  # for two means: their squared gap, in standard errors


Source: TypeAlias = NamedSample | Marginal
Test: TypeAlias = tuple[Conflict, list[Pair]]  # the conflict without its group, and what to compare


def tests_between(sources: Sequence[Source], columns: Sequence[Column]) -> Iterator[Test]:
    for one, other in combinations(sorted(sources, key=lambda s: isinstance(s, NamedSample)), 2):
        if isinstance(one, Marginal):
            pairs = _of_table(one, other)
        else:
            assert isinstance(other, NamedSample)
            pairs = of_samples(one.rows, other.rows, columns)
        yield Conflict((one.name, other.name)), list(pairs)


def conflicts_among(tests: Sequence[Test], level: float = FALSE_ALARMS) -> tuple[Conflict, ...]:
    """The plainest difference of each test, if it is beyond chance (by Bonferroni's bound)."""
    from scipy.special import chdtri

    tests, found = [test for test in tests if test[1]], []
    for conflict, pairs in tests:
        needed = chdtri(1, level / len(tests) / len(pairs))
        worst = max(pairs, key=_g_statistic)
        if _g_statistic(worst) > needed:
            shares = max(worst.one.value, -np.inf if conflict.of_means else 0.0), worst.other.value
            found.append(replace(conflict, group=worst.group, shares=shares))
    return tuple({conflict.sources: conflict for conflict in found}.values())


def _g_statistic(pair: Pair) -> float:
    if pair.statistic is not None:
        return pair.statistic
    return (
        g_statistic(*pair.one, *pair.other) if abs(pair.one[0] - pair.other[0]) > _SLIGHT else 0.0
    )


def share_of(rows: Sample, inside: Bools, among: Bools) -> Share:
    """Worth Kish's size, or less where the rows' own influences show that it is less sure."""
    if not among.any():
        return Share(0.0, 0.0)
    weights = rows.weights * among / (rows.weights @ among)
    value = float(weights @ inside)
    totals, influences = (
        np.bincount(rows.clusters, w) for w in (weights, weights * (inside - value))
    )
    own = influences @ influences / max(value * (1 - value), 1e-12)
    return Share(value, float(1 / max(totals @ totals, own)))


def of_samples(one: Sample, other: Sample, columns: Sequence[Column]) -> Iterator[Pair]:
    """Each level, and each of a few thresholds, among the rows that have a value."""
    for column in (c for c in columns if c.name in one.frame and c.name in other.frame):
        values = [rows.frame[column.name] for rows in (one, other)]
        if isinstance(column, Numeric):
            cuts = pd.concat(values).quantile(_STEPS, interpolation="higher").dropna().unique()
            groups = {f"{column.name} < {cut:.6g}": [v < cut for v in values] for cut in cuts}
        else:
            levels = pd.concat(values).value_counts().index[: len(_STEPS) * 3]
            groups = {f"{column.name} = {x}": [v.isin([x]) for v in values] for x in levels}
        for group, inside in groups.items():
            both = zip((one, other), inside, values, strict=True)
            first, second = (share_of(r, i.to_numpy(), v.notna().to_numpy()) for r, i, v in both)
            yield Pair(group, first, second)


def _of_table(table: Marginal, other: Source) -> Iterator[Pair]:
    """The cells of each shared column alone, and of all of them together."""
    theirs = other.names if isinstance(other, Marginal) else other.rows.frame.columns
    shared = [name for name in table.names if name in theirs]
    for names in [[name] for name in shared] + [shared] * (len(shared) > 1):
        own = table.over(names)
        if isinstance(other, Marginal):
            own, shares = _on_common_states(own, other.over(names))
        else:
            cells = own.cells_of(other.rows.frame)
        for cell in np.argsort(-own.shares.ravel() - own.covered.ravel(), kind="stable")[
            :_MOST_CELLS
        ]:
            if not own.covered.ravel()[cell]:
                continue
            if isinstance(other, Marginal):
                found = Share(float(shares.ravel()[cell]), table_size(other))
            else:
                found = share_of(other.rows, cells == cell, own.covered.ravel()[cells])
            group = own.describe(map(int, np.unravel_index(cell, own.shares.shape)))
            yield Pair(group, Share(float(own.shares.ravel()[cell]), table_size(table)), found)


def _on_common_states(one: Marginal, other: Marginal) -> tuple[Marginal, Floats]:
    """`one` over the states that both tables tell apart and cover, and `other`'s shares."""
    columns = [_common(a, b) for a, b in zip(one.columns, other.columns, strict=True)]
    sums = []
    for table in (one, other):
        values = np.stack([table.shares, table.covered], axis=-1)
        for axis, (own, common) in enumerate(zip(table.columns, columns, strict=True)):
            examples = own.decode(np.arange(own.n_states), np.random.default_rng(0))
            merge = common.encode(examples) == np.arange(common.n_states)[:, None]
            values = np.moveaxis(
                np.tensordot(merge, values.take(range(own.n_states), axis), (1, axis)), 0, axis
            )
        sums.append(values)
    both = (sums[0][..., 1] > 0) & (sums[1][..., 1] > 0)
    first, second = (each[..., 0] * both / max((each[..., 0] * both).sum(), 1e-12) for each in sums)
    return Marginal.of(one.name, columns, first), np.pad(second, (0, 1))


def _common(one: Column, other: Column) -> Column:
    if isinstance(one, Numeric) and isinstance(other, Numeric):
        return Numeric(one.name, tuple(sorted(set(one.cuts) & set(other.cuts))))
    levels = (x for x in one.states if x in other.states and x not in (MISSING_STATE, OTHER_STATE))
    return Categorical(one.name, tuple(levels))


def beyond_bounds(biased: BiasedTable, other: Source) -> Iterator[Pair]:
    """The classes that a source puts below what the table's labelled rows alone make sure of."""
    target = biased.layout.target
    least = biased.rows.class_shares(target.n_states) * (1 - biased.unlabelled_share)
    for code in range(target.n_states):
        if isinstance(other, Marginal):
            theirs = Share(float(other.over([target.name]).shares[code]), table_size(other))
        else:
            theirs = share_of(other.rows, other.rows.labels == code, other.rows.labels >= 0)
        # Where the source is above the bound, the table can match it.
        own = Share(max(float(least[code]), theirs.value), biased.whole.effective_size)
        yield Pair(describe_state(target, code), own, theirs)


def facts_beyond_bounds(spec: str, facts: Sequence[Fact], biased: BiasedTable) -> Iterator[Test]:
    """The facts on the target that no outcomes of the table's unlabelled rows could meet."""
    target, share = biased.layout.target, biased.unlabelled_share
    seen, unseen = biased.rows, biased.unlabelled
    for fact in facts:
        on_target = target.name in fact.event and target.name not in fact.among
        if not on_target or fact.versus is not None or {*fact.names} - biased.layout.known.keys():
            continue
        own, theirs = fact.cells_of(seen.frame), fact.cells_of(unseen.frame, target)
        weights = np.append((1 - share) * seen.design.shares, share * unseen.design.shares)
        weights *= np.append(own[:, 0], theirs[:, 0]) & AMONG > 0
        if not weights.any():
            continue
        least, most = (
            float(weights @ np.append(own & EVENT, end(theirs & EVENT, axis=1)) / weights.sum())
            for end in (np.min, np.max)
        )
        allowed = float(np.clip(least, fact.low, fact.high))
        size = biased.whole.effective_size * weights.sum()
        nearest = Share(float(np.clip(allowed, least, most)), size)
        pair = Pair(fact.group, Share(allowed, _SURE), nearest)
        yield Conflict((source_name(spec, fact), biased.name)), [pair]


def source_name(spec: str, fact: Fact) -> str:
    return f"{spec}, line {fact.line}"


def against_facts(spec: str, facts: Sequence[Fact], sources: Sequence[Source]) -> Iterator[Test]:
    """Each source's share against the nearest one that a fact allows."""
    for fact, source in ((fact, source) for fact in facts for source in sources):
        if isinstance(fact, MeanFact):
            conflict = Conflict((source_name(spec, fact), source.name), of_means=True)
            yield conflict, list(_against_mean(fact, source))
            continue
        shares = _shares_in(fact, source)
        if shares is None:
            continue
        found, base = shares
        scale = 1.0 if fact.versus is None else base.value
        allowed = float(np.clip(found.value, fact.low * scale, min(fact.high * scale, 1)))
        size = _SURE if fact.versus is None else base.size * min(base.value / (allowed or 1), 1)
        # Any one row contradicts an impossibility, however small its share.
        stated = Share(-_SLIGHT if fact.high == 0 and found.value else allowed, size)
        yield Conflict((source_name(spec, fact), source.name)), [Pair(fact.group, stated, found)]


def _against_mean(fact: MeanFact, source: Source) -> Iterator[Pair]:
    """A sample's mean against the nearest that the fact allows. A table's bands tell no mean.

    A sample that misses a long tail has too small a mean and too small a variance. So below the
    stated mean, its standard error is scaled up in proportion.
    """
    if isinstance(source, Marginal) or not set(fact.names) <= set(source.rows.frame.columns):
        return
    rows = source.rows
    cells, amounts = fact.cells_of(rows.frame)[:, 0], fact.amount.outcomes(rows.frame)[:, 0]

    def mean_in(group: int) -> tuple[float, Floats]:
        """And each row's influence on it."""
        weights = rows.weights * (cells & group > 0)
        if np.count_nonzero(weights) < _FEWEST_FOR_A_MEAN:
            return np.nan, weights
        mean = float(np.average(amounts, weights=weights))
        return mean, weights * (amounts - mean) / weights.sum()

    own, influences = mean_in(AMONG)
    allowed = float(np.clip(own, fact.low, fact.high))
    if fact.versus is not None:
        base, theirs = mean_in(VERSUS)
        times = float(np.clip(own / base, fact.low, fact.high)) if base > 0 else np.nan
        allowed, influences = times * base, influences - times * theirs
    variance = float((np.bincount(rows.clusters, influences) ** 2).sum())
    variance *= (allowed / own) ** 2 if allowed > own > 0 else 1
    if variance > 0 and np.isfinite(allowed):
        yield Pair(
            fact.group, Share(allowed, _SURE), Share(own, 0), (own - allowed) ** 2 / variance
        )


def _shares_in(fact: Fact, source: Source) -> list[Share] | None:
    """The event's share of the fact's two groups; None if the source cannot tell them."""
    if isinstance(source, NamedSample):
        if not set(fact.names) <= set(source.rows.frame.columns):
            return None
        cells = fact.cells_of(source.rows.frame)[:, 0]
        return [share_of(source.rows, cells & EVENT > 0, cells & g > 0) for g in (AMONG, VERSUS)]
    if not set(fact.names) <= set(source.names):
        return None
    table = source.over(fact.names).on(Schema(fact.columns))
    states = grid({column.name: column.n_states for column in fact.columns})
    theirs, own = (
        each.ravel() for each in np.broadcast_arrays(table.cells(states), fact.cells(states))
    )
    pairs = np.unique(np.column_stack([theirs, own])[table.covered.ravel()[theirs]], axis=0)
    if len(np.unique(pairs[:, 0])) < len(pairs):  # the fact cuts through one of the table's bands
        return None
    shares, cells = table.shares.ravel()[pairs[:, 0]], pairs[:, 1]
    sizes = [(shares * (cells & group > 0)) for group in (AMONG, VERSUS)]
    return [Share(s @ (cells & EVENT) / (s.sum() or 1), s.sum() * table_size(table)) for s in sizes]
