"""A population that meets an expert's facts, and how far its figures can move within them.

The rows' shares in every class are moved as little as meets the facts, in Kullback-Leibler
divergence (Csiszar, 1975), while the published tables stay met.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.data.arrays import Bools, Floats, Ints
from kgml.estimation.population import Population
from kgml.facts.fact import Fact
from kgml.facts.mean_fact import MeanFact
from kgml.sources.facts import solve_facts, with_absent_groups
from kgml.sources.layout import Layout
from kgml.sources.published import cells_by_class
from kgml.sources.sample import Sample, joined
from kgml.stats.estimate import domain_means
from kgml.stats.raking import AMONG, Margin, Range, rake, ratio
from kgml.stats.softmax import tilted
from kgml.weighting.margins import exact_margins

_TRACE = 1e-4  # of a row, in each class that it lacks: a fact can then raise a share from 0
# A fact is pushed so many times as far as its end, since the others hold it back. Meeting the
# facts again takes the excess away.
_OVERSHOOT = 3.0
_MOST_PUSH = 5.0  # in log odds, so that raking soon takes it back
_ROUNDS = 3  # of pushing and meeting, since meeting one fact can pull another from its end
_STEPS = 500  # of raking in a round. With dozens of facts it stops early, and an end is rough.
_PUSHED_ROWS = 50_000  # give the ends more finely than an expert does


@dataclass(frozen=True, eq=False)
class ConstrainedPopulation:
    layout: Layout
    population: Population
    origins: Ints  # each row's place in the unconstrained population, or that of its original
    mass: Floats  # (rows, classes), adding up to 1; for an amount, (rows, 1)
    facts: dict[Fact, Range]  # each on the cells of `mass`
    held: list[Margin]  # what no fact may move

    @classmethod
    def of(
        cls,
        layout: Layout,
        population: Population,
        tables: Sequence[Marginal],
        facts: Sequence[Fact],
    ) -> Self:
        build = cls._of_reweighted_table if population.is_reweighted_table else cls._of_sample
        return build(layout, population, tables, facts)

    @classmethod
    def _of_reweighted_table(
        cls, layout: Layout, before: Population, tables: Sequence[Marginal], facts: Sequence[Fact]
    ) -> Self:
        """Nothing has measured these rows' mix, so the facts move it, and add absent groups."""
        classes = None if layout.is_amount else layout.target
        frame, weights, origins = with_absent_groups(
            facts, layout, before.frame, before.weights, classes
        )
        n_real = len(before.sample)
        is_real, predictions = np.arange(len(frame)) < n_real, before.predictions[origins]
        start = weights[:, None]
        if not layout.is_amount:
            outcomes = np.concatenate([before.outcomes, predictions[n_real:]])
            start = start * (outcomes + _TRACE * predictions)
            start *= before.weights @ before.imputed / start.sum(axis=0)  # with any stated odds
        held = _margins(layout, tables, frame, weights)
        solved = solve_facts(facts, layout, frame, held, start, is_real & (weights > 0))
        if not layout.is_amount:
            predictions = tilted(predictions, ratio(solved.mass, start))

        copies, weights = np.arange(len(frame) - n_real), solved.mass.sum(axis=1)
        added = Sample(frame[n_real:], weights[n_real:], copies, np.full(len(copies), -1))
        observed = before.observed[origins] * is_real
        after = replace(
            before,
            sample=replace(joined([before.sample, added]), weights=weights),
            observed=observed,
            residual_weights=weights * (1 - observed) * is_real,
            predictions=predictions,
            calibration=None,
        )
        after = after.targeted()
        if layout.is_amount and any(layout.roles.target in fact.names for fact in facts):
            # The facts were met with the copies' own amounts, so those are what they stand for.
            own = np.where(is_real[:, None], after.predictions, after.outcomes)
            after = replace(after, predictions=own)
        return cls(layout, after, origins, solved.mass, solved.ranges, held)

    @classmethod
    def _of_sample(
        cls, layout: Layout, before: Population, tables: Sequence[Marginal], facts: Sequence[Fact]
    ) -> Self:
        """The rows are the population's own, so a fact about the target moves only m(x)."""
        about_target = [fact for fact in facts if layout.roles.target in fact.names]
        others = [fact for fact in facts if fact not in about_target]
        start = before.weights[:, None] * (1 if layout.is_amount else before.imputed)
        if others:
            margins = _margins(layout, tables, before.frame, before.weights)
            start = solve_facts(others, layout, before.frame, margins, start).mass
            before = before.reweighted(start.sum(axis=1))
        rows = np.arange(len(start))
        in_use = before.weights > 0
        held = [Margin(np.where(in_use, rows, in_use.argmin())[:, None], before.weights, in_use)]
        solved = solve_facts(about_target, layout, before.frame, held, start)
        if about_target:
            before = replace(
                before, predictions=tilted(before.predictions, ratio(solved.mass, start))
            )
        return cls(layout, before, rows, solved.mass, solved.ranges, held)

    def means(self, mass: Floats, codes: Ints, n_groups: int) -> Floats:
        """(groups, outcomes), were the population `mass`."""
        return self._means(mass, codes, n_groups, slice(None))

    def _means(self, mass: Floats, codes: Ints, n_groups: int, rows: Ints | slice) -> Floats:
        weights, population = mass.sum(axis=1), self.population
        if not self.layout.is_amount:
            return domain_means(mass / weights.clip(1e-300)[:, None], weights, codes, n_groups)
        own = population.is_reweighted_table & population.has_label[rows, None]
        values = np.where(own, population.outcomes[rows], population.imputed[rows])
        return domain_means(values, weights, codes, n_groups)

    def stated(self, codes: Ints, n_groups: int, *, closed: bool = False) -> Bools:
        """(groups,): those whose classes or mean a fact speaks of; if `closed`, with two ends."""
        found = np.zeros(n_groups, dtype=bool)
        for fact, code in self._of_groups(codes):
            found[code] |= fact.is_closed >= closed
        return found

    def _of_groups(self, codes: Ints) -> Iterator[tuple[Fact, int]]:
        """The facts on the figure of a whole group, each with that group."""
        counted = self.mass.any(axis=1) | (not self.layout.is_amount)  # a blank amount is in none
        for fact, each in self.facts.items():
            among = np.asarray((each.cells & AMONG > 0).any(axis=1))
            is_figure = isinstance(fact, MeanFact) or not self.layout.is_amount
            if self.layout.roles.target in fact.event and is_figure and among.any():
                code = codes[among.argmax()]
                if np.array_equal(among[counted], codes[counted] == code):
                    yield fact, int(code)

    def spanned(self, codes: Ints, ends: Sequence[Floats], known: Bools) -> tuple[Floats, Floats]:
        """The plausible range, given its two `ends` (groups, outcomes) were there no facts.

        Each group starts at an end, each fact is pushed past its own, and all are met again. That
        bounds the whole, and the groups that facts speak of. Another group may lie further out.
        `known` marks the groups that have an interval of their own.
        """
        n_groups, known = len(known), known[:, None]
        stated, closed = (self.stated(codes, n_groups, closed=c)[:, None] for c in (False, True))
        value = self.means(self.mass, codes, n_groups)
        changes = [np.nan_to_num(np.where(known, end - value, 0)) for end in ends]
        reached = np.sort([value, *self._extremes(codes, stated[:, 0], value, changes)], axis=0)
        bound = closed | (stated | (n_groups == 1)) & known
        low = np.where(bound, reached[0], np.fmin(reached[0], ends[0]))
        high = np.where(bound, reached[-1], np.fmax(reached[-1], ends[1]))
        for fact, code in self._of_groups(codes):
            if isinstance(fact, MeanFact) and fact.versus is None:  # the changes know nothing of it
                low[code] = np.minimum(low[code].clip(min=fact.low), value[code])
                high[code] = np.maximum(high[code].clip(max=fact.high), value[code])
        return low, high

    def _extremes(
        self, codes: Ints, stated: Bools, value: Floats, changes: Sequence[Floats]
    ) -> Iterator[Floats]:
        """The groups' means with each outcome as low and as high as the facts let it be."""
        chance = _PUSHED_ROWS * self.population.weights
        chance = chance.clip(
            _PUSHED_ROWS / len(chance), 1
        )  # heavy rows and small tables stay whole
        rows = np.flatnonzero(np.random.default_rng(0).random(len(chance)) < chance)
        start, codes = self.mass[rows] / chance[rows, None], codes[rows]
        ranges = {fact: replace(each, cells=each.cells[rows]) for fact, each in self.facts.items()}
        closed = [each for fact, each in ranges.items() if fact.is_closed]
        rules: list[Range | Margin] = [*ranges.values()]
        rules += [replace(margin, cells=margin.cells[rows]) for margin in self.held]

        inside = np.append(stated, False)[codes]
        aimed = np.where(inside | ~inside.any(), 0, -1)
        gains = [
            self._means(self._pushed(start, each, rises=True), aimed, 1, rows)[0]
            - self._means(self._pushed(start, each, rises=False), aimed, 1, rows)[0]
            for each in closed
        ]
        n_outcomes = 1 if value.shape[1] == 2 else value.shape[1]  # two classes mirror each other
        for outcome, (side, change) in product(
            range(n_outcomes), zip((-1, 1), changes, strict=True)
        ):
            mass: Floats = start
            if not self.layout.is_amount:
                now, more = (np.append(each[:, outcome], 0)[codes] for each in (value, change))
                mass = _moved(mass, outcome, np.nan_to_num(now), more)
            for _ in range(_ROUNDS):
                for each, gain in zip(closed, gains, strict=True):
                    mass = self._pushed(mass, each, rises=side * gain[outcome] > 0)
                mass = rake(mass, rules, sweeps=_STEPS // max(len(rules), 1) + 1)[0]
                found = self._means(mass, codes, len(stated), rows)
                yield found + change if self.layout.is_amount else found

    def _pushed(self, mass: Floats, fact: Range, *, rises: bool) -> Floats:
        """With the fact well past one of its ends, unless it is there already."""
        past = (
            replace(fact, low=fact.high, high=np.inf)
            if rises
            else replace(fact, low=-np.inf, high=fact.low)
        )
        times = _OVERSHOOT / self.population.unseen_weights.sum()
        logs = np.log(past.step(mass, np.ones(fact.shape)))
        logs *= min(times, _MOST_PUSH / np.abs(logs).max(initial=_TRACE))
        return np.asarray(mass * np.exp(logs)[fact.cells])


def _margins(
    layout: Layout, tables: Sequence[Marginal], frame: pd.DataFrame, weights: Floats
) -> list[Margin]:
    parts = [part for table in tables for part in exact_margins(table, frame, weights)]
    if layout.is_amount:
        return [table.margin(table.cells_of(frame)[:, None]) for table in parts]
    return [table.margin(cells_by_class(table, frame, layout.target)) for table in parts]


def _moved(mass: Floats, outcome: int, now: Floats, change: Floats) -> Floats:
    """With each row's weight as it is, and a class's share in its group, `now`, changed."""
    own, rises = np.arange(mass.shape[1]) == outcome, change[:, None] > 0
    step = (np.abs(change) / np.where(change > 0, 1 - now, now).clip(_TRACE)).clip(max=1 - _TRACE)
    towards = mass.sum(axis=1, keepdims=True) * np.where(rises, own, ~own / (~own).sum())
    return np.asarray(mass + step[:, None] * (towards - mass))
