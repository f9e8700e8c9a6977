"""The biased table and all that is known about its population, lined up and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from kgml.census.marginal import Marginal
from kgml.data.columns import Column
from kgml.data.row_functions import Features
from kgml.facts.fact import Fact, Trend
from kgml.network.network import Network
from kgml.sources.biased import BiasedTable
from kgml.sources.checks.agreement import Claims
from kgml.sources.checks.blanks import HotDeck
from kgml.sources.checks.conflicts import Conflict, NamedSample
from kgml.sources.layout import Layout
from kgml.sources.networks import Statements
from kgml.sources.outside import FollowUp, Outside
from kgml.sources.references import Reference
from kgml.sources.sample import Sample
from kgml.sources.states import feature_columns


@dataclass(frozen=True, eq=False)
class Sources:
    """A record, which `gathering.gather` fills in once for a command.

    What an unbiased source contradicts of an expert's word is among the `conflicts`, and is left
    out of the `tables`, the `facts` and what is `impossible`.
    """

    biased: BiasedTable
    labelled_reference: Reference | None
    unlabelled_reference: Reference | None
    follow_up: FollowUp | None
    outside_odds: Outside | None  # or for an amount, a shift
    tables: tuple[Marginal, ...]  # lined up with the target; a spec's tables are among them
    facts: tuple[Fact, ...]
    impossible: tuple[Fact, ...]
    statements: Statements  # the spec and the marginals, as they were given
    expert: Network | None  # over the columns of a spec that gives the target's probabilities

    conflicts: tuple[Conflict, ...]
    in_doubt: bool  # unbiased sources contradict each other, so none of them measures anything
    # All the table's rows, if its blank labels are the selection: see `checks/blank_labels.py`.
    own: Reference | None
    table_is_population: bool  # and nothing else says that the population is another

    columns: tuple[Column, ...]  # the features, in states for comparing the samples
    hot_deck: HotDeck  # fills the blanks that the table has and a reference has not
    comparable: Sample  # the table's bounded sample of labelled rows, with those filled in
    calibration: Reference | None  # labelled rows of the population that a model can score
    checksums: Mapping[str, str]
    notes: tuple[str, ...] = ()

    @property
    def layout(self) -> Layout:
        return self.biased.layout

    @property
    def references(self) -> tuple[Reference, ...]:
        return tuple(filter(None, [self.labelled_reference, self.unlabelled_reference]))

    @property
    def audit(self) -> Reference | None:
        """The labelled reference, if a model can score its rows."""
        found = self.labelled_reference
        return found if found is not None and found.has(self.layout.predictors) else None

    @property
    def samples(self) -> tuple[Reference, ...]:
        """What the labelled rows are compared with. The calibration rows take an audit's place."""
        labelled = self.labelled_reference if self.audit is None else None
        found = self.calibration, labelled, self.unlabelled_reference, self.own
        return tuple(filter(None, found))

    def conflicts_with(self, sample: NamedSample) -> tuple[Conflict, ...]:
        """Of a further sample that nothing is fitted to, and that so outvotes nobody."""
        samples = [*(NamedSample(each.name, each.rows) for each in self.references), sample]
        known = self.follow_up, self.tables, self.statements.knowledge
        found = Claims(self.biased, self.table_is_population, samples, *known).conflicts()[0]
        return tuple(replace(c, outvoted=False) for c in found if sample.name in c.sources)

    @property
    def features(self) -> Features:
        """What small models read."""
        predictors = self.layout.predictors
        return Features(feature_columns(c for c in self.columns if c.name in predictors))

    @property
    def trends(self) -> list[Trend]:
        return [each for each in self.statements.knowledge.facts if isinstance(each, Trend)]

    @property
    def outcome_tables(self) -> list[Marginal]:
        return [table for table in self.tables if self.layout.roles.target in table.names]

    @property
    def shows_outcome(self) -> bool:
        """Whether a sample or a table of the population has the target."""
        return bool(self.labelled_reference or self.follow_up or self.outcome_tables)

    @property
    def states_outcome(self) -> bool:
        """Whether a fact is about the target."""
        return any(self.layout.roles.target in fact.names for fact in self.facts)
