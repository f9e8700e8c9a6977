"""The weights and the populations that one target's figures come from.

Unbiased labels that have a breakdown's columns measure it: `ppi.py` for samples, and `counted.py`
for published tables. Otherwise it is assumed, and comes from `aipw.py`. `estimating.py` picks.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.data.arrays import Floats
from kgml.data.target import Target, target_of
from kgml.estimation.aipw import Nuisance
from kgml.estimation.assumed import AssumedPopulation
from kgml.estimation.breakdown import Breakdown
from kgml.estimation.direct import DomainMeans
from kgml.estimation.domains import EVERYONE
from kgml.estimation.figure import Figure
from kgml.estimation.outcome_weights import OutcomeCalibration
from kgml.estimation.population import Population
from kgml.estimation.ppi import Measurer
from kgml.facts.fact import Fact
from kgml.sources.layout import NO_TARGET
from kgml.sources.published import features_of, table_size
from kgml.sources.sample import Sample
from kgml.sources.sources import Sources
from kgml.weighting.margins import Raking
from kgml.weighting.output import weights_table
from kgml.weighting.replicates import replicate_weights
from kgml.weighting.weights import Options, Weigher, Weights


@dataclass(frozen=True, eq=False)
class Estimator:
    """Each part is worked out when it is first needed, with a random stream of its own."""

    sources: Sources
    seed: int
    options: Options = field(default_factory=Options)

    # What is read, and how far it is trusted

    @cached_property
    def target(self) -> Target:
        outcome = self.sources.layout.outcome
        return target_of(outcome, self.sources.biased.table.declared_levels(outcome.name))

    @property
    def tables(self) -> Sequence[Marginal]:
        return self.weigher.tables

    @cached_property
    def counted_tables(self) -> list[Marginal]:
        """The files of counts with the classes, largest first. A spec's are an expert's word."""
        files = {table.name for table in self.sources.statements.marginals}
        tables = [] if self.target.is_amount else self.sources.outcome_tables
        return sorted(
            (table for table in tables if table.name in files), key=table_size, reverse=True
        )

    @cached_property
    def unbiased_labels(self) -> dict[str, set[str]]:
        """The columns of each source of unbiased labels, by its name."""
        sources = self.sources
        follow_up = sources.follow_up if sources.table_is_population else None
        samples = filter(None, [follow_up, sources.labelled_reference])
        found = {sample.name: set(sample.rows.frame.columns) for sample in samples}
        return found | {table.name: set(table.names) for table in self.counted_tables}

    @cached_property
    def facts(self) -> list[Fact]:
        """Those that act. What unbiased labels measure, an expert's word does not move."""
        known, measured = self.sources.layout.known.keys(), self.unbiased_labels.values()
        stated = [*self.sources.facts, *(f for f in self.sources.impossible if known >= {*f.names})]
        acting = [fact for fact in stated if not any(own >= set(fact.names) for own in measured)]
        return acting if self.options.waves is None else self.options.waves.facts(acting)

    @property
    def is_told_the_target(self) -> bool:
        """Whether a table, a follow-up or a fact that acts speaks of it."""
        return self.target.name in self._named or self.sources.follow_up is not None

    @property
    def knows_the_outcome(self) -> bool:
        """Whether anything is known or stated of the target, beyond the biased rows."""
        sources = self.sources
        return bool(self.is_told_the_target or sources.shows_outcome or sources.outside_odds)

    @property
    def _named(self) -> set[str]:
        """The columns of the tables, and of the facts that act."""
        in_tables = {name for table in self.tables for name in table.names}
        return in_tables.union(*(fact.names for fact in self.facts))

    # The weights

    @cached_property
    def weigher(self) -> Weigher:
        return Weigher.of(self.sources, self.options)

    @cached_property
    def weights(self) -> Weights:
        """The two phases. Published margins that they cannot meet are refused."""
        return self.weigher.checked(self.weigher.fit(self._table))

    @cached_property
    def outcome_calibration(self) -> OutcomeCalibration:
        value = np.array([figure.value for figure in self.overall])
        return OutcomeCalibration(
            self.target, self.weigher, [*self.measured.values()], value, self.facts
        )

    @cached_property
    def final_weights(self) -> Raking:
        """Under which the labelled rows meet the knowledge, and give the overall estimate."""
        weigher, weights = self.weigher, self.weights
        if self.target.name == NO_TARGET:
            found = weigher.calibrated(weights.table, weights.balancing, self.facts)
        elif self._estimate_is_weighted_mean:
            found = weigher.calibrated(weights.table, weights.balancing.then(weights.response))
        else:
            found = self.outcome_calibration(weights)
        also = [column for fact in self.facts for column in fact.columns]
        if self.knows_the_outcome:
            also.append(self.target.column)
        return weigher.bounded(found, weights.table, also)

    @property
    def weighted_rows(self) -> Sample:
        """The labelled rows, with those weights."""
        table = self.weights.table
        return replace(table, weights=self.final_weights.weights)[table.labels >= 0]

    @property
    def weight_scale(self) -> float:
        """What the final weights are multiplied by when they are given out."""
        return self.weigher.scale(self.final_weights.weights, self.sources.biased.held_share)

    def replicates(self, count: int) -> Floats:
        """(rows, count): the weights of bootstrap samples, each calibrated again."""
        return replicate_weights(self.weigher, self.weights.table, self.facts, count, self._rng(3))

    def weights_table(self, carry: Sequence[str] = ()) -> Iterator[pd.DataFrame]:
        model = self.final_weights.model.times(self.weight_scale)
        return weights_table(self.sources.biased, self.sources.hot_deck, model, carry)

    @cached_property
    def _table(self) -> Sample:
        return self.sources.hot_deck.filled(self.sources.biased.all_rows)

    @property
    def _estimate_is_weighted_mean(self) -> bool:
        return not (self.knows_the_outcome or self.facts) and self.at_random.is_reweighted_table

    # The populations

    @cached_property
    def measured(self) -> dict[str, Population]:
        """By the name of each sample of unbiased labels."""
        sources, found = self.sources, {}
        follow_up, audit = sources.follow_up, sources.labelled_reference
        if follow_up is not None and sources.table_is_population:
            both = follow_up.with_table(self._table, sources.layout)
            found[follow_up.name] = self._measurer.with_follow_up(
                follow_up.all_rows, both, self._rng(1)
            )
        if audit is not None:
            others = sources.unlabelled_reference
            rows = None if others is None else others.all_rows
            found[audit.name] = self._measurer.with_audit(audit.all_rows, rows, self._rng(2))
        return found

    def measured_by(self, names: Collection[str]) -> list[Population]:
        """Those that have these columns."""
        usable = {name: p for name, p in self.measured.items() if p.names >= set(names)}
        audit = self.sources.labelled_reference
        if audit is not None and audit.name not in usable and audit.has(names):
            usable[audit.name] = self._audit_alone  # the unlabelled rows lack one of them
        return list(usable.values())

    @cached_property
    def _audit_alone(self) -> Population:
        assert self.sources.labelled_reference is not None
        return self._measurer.with_audit(
            self.sources.labelled_reference.all_rows, None, self._rng(2)
        )

    @cached_property
    def _measurer(self) -> Measurer:
        """It rakes only to what was counted: a measurement must not lean on an expert's word."""
        tables = [features_of(t, self.target.column) for t in self.sources.tables if not t.stated]
        return Measurer(
            self.target, self._table, self.sources.columns, [t for t in tables if t.names]
        )

    @cached_property
    def nuisance(self) -> Nuisance:
        """Its outcome model reads the columns in which the population is known."""
        sources, known = self.sources, set(self.sources.layout.features)
        if self.weigher.reference is None and not sources.table_is_population:
            known = self._named
        rows = None
        if sources.follow_up is not None and not sources.table_is_population:
            rows = sources.follow_up.second_phase(self._table, sources.layout)
        return Nuisance.fit(self.target, self.weigher, self.weights, rows, known, self._rng(0))

    @cached_property
    def at_random(self) -> Population:
        """Under missing at random, over the best rows that can carry all the knowledge."""
        nuisance, reference, found = self.nuisance, self.weigher.reference, None
        # These options are about the table's own weights, and only its rows have the target.
        needs_its_rows = self.options.bounds or self.options.waves or self.options.shared
        named = [table.names for table in self.tables]
        if self.target.is_amount:  # a fact on classes can move m(x), and one on an amount the rows
            named += [fact.names for fact in self.facts]
        if not needs_its_rows and not any(self.target.name in names for names in named):
            if self.sources.table_is_population:
                return nuisance.over_table()
            if (
                reference is not None
                and {*reference.frame.columns, self.target.name} >= self._named
            ):
                found = nuisance.over_reference(self.tables)
        return nuisance.over_raked_rows(self._labelled_share) if found is None else found

    @cached_property
    def assumed(self) -> AssumedPopulation:
        sources = self.sources
        doubts_table = sources.table_is_population and bool(self.tables or sources.references)
        return AssumedPopulation.of(
            self.at_random,
            self.nuisance,
            sources.layout,
            self.tables,
            self.facts,
            sources.outside_odds,
            doubts_table=doubts_table,
        )

    @cached_property
    def weighted(self) -> AssumedPopulation:
        """The labelled rows with their final weights. They have the columns that others lack."""
        rows = self.nuisance.over_weighted_rows(self.final_weights, self._labelled_share)
        sources = self.sources
        found = AssumedPopulation.of(
            rows, self.nuisance, sources.layout, self.tables, self.facts, None
        )
        # These weights have the stated odds in them already.
        return replace(found, shifts=replace(found.shifts, odds=sources.outside_odds))

    def assumed_by(self, names: Collection[str]) -> AssumedPopulation:
        """The one that serves these columns, where no unbiased labels have them."""
        if self.measured_whole is None and self.at_random.names >= set(names):
            return self.assumed
        return self.weighted

    def with_predictions(self, found: AssumedPopulation, predictions: Floats) -> AssumedPopulation:
        """Under another outcome model, whose `predictions` are for the rows of `at_random`."""
        at_random = replace(found.at_random, predictions=predictions).targeted()
        odds = None if found.with_odds is found.at_random else found.shifts.odds
        known = self.nuisance, self.sources.layout, self.tables, self.facts, odds
        again = AssumedPopulation.of(at_random, *known, doubts_table=found.shifts.doubts_table)
        return replace(again, shifts=replace(again.shifts, odds=found.shifts.odds))

    @property
    def _labelled_share(self) -> float:
        """Of the population: the table's labelled rows, where they are known to be a part of it."""
        biased, size, waves = self.sources.biased, self.options.population, self.options.waves
        if size is not None and not (
            self.sources.table_is_population and self.sources.outside_odds
        ):
            return biased.n_labelled / size / (1 if waves is None else len(waves.present))
        return 1 - biased.unlabelled_share if self.sources.table_is_population else 0.0

    # The overall figures, which the final weights are calibrated to

    @cached_property
    def measured_whole(self) -> DomainMeans | None:
        """By the unbiased labels, if there are any and they do not contradict each other."""
        from kgml.estimation.estimating import measurement

        return None if self.sources.in_doubt else measurement(self, EVERYONE)

    @cached_property
    def whole(self) -> Breakdown:
        from kgml.estimation.estimating import breakdown

        return breakdown(self, EVERYONE)

    @cached_property
    def overall(self) -> tuple[Figure, ...]:
        """In the order of the target's classes, and not in that of its scale."""
        found = {figure.outcome: figure for figure in self.whole.figures()}
        return tuple(found[label] for label in self.target.labels)

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])
