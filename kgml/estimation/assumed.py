"""A population that no unbiased labels measure: what is stated about it, and what stays open."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kgml.census.marginal import Marginal
from kgml.data.arrays import Floats, Ints
from kgml.estimation.aipw import Nuisance
from kgml.estimation.constraints import ConstrainedPopulation
from kgml.estimation.population import Population
from kgml.estimation.sensitivity import PlausibleShifts, shifted_means
from kgml.facts.fact import Fact
from kgml.sources.facts import absent_bands
from kgml.sources.layout import Layout
from kgml.sources.outside import Outside, OutsideShift
from kgml.stats.design import normalised
from kgml.weighting.overlap import Overlap, absent_in_sample, absent_in_tables


@dataclass(frozen=True, eq=False)
class AssumedPopulation:
    """Three populations, each of which follows from the one before."""

    at_random: Population  # under missing at random
    with_odds: Population  # under any stated odds or shift
    population: Population  # meeting any facts
    constrained: ConstrainedPopulation | None
    shifts: PlausibleShifts

    @classmethod
    def of(
        cls,
        at_random: Population,
        nuisance: Nuisance,
        layout: Layout,
        tables: Sequence[Marginal],
        facts: Sequence[Fact],
        odds: Outside | None,
        *,
        doubts_table: bool = False,
    ) -> Self:
        with_odds = at_random
        if isinstance(odds, OutsideShift):
            with_odds = replace(at_random, excess=odds.middle)
        elif odds is not None:
            with_odds = at_random.with_odds(odds.middle).targeted()
        population, constrained = with_odds, None
        origins: Ints = np.arange(len(at_random.sample))
        if layout.is_amount and at_random.is_reweighted_table:  # no weight can stand for those
            facts = [*facts, *absent_bands(tables, layout.roles.target, at_random.frame)]
        if facts:
            constrained = ConstrainedPopulation.of(layout, with_odds, tables, facts)
            population, origins = constrained.population, constrained.origins
        observed = nuisance.observed_selection(population.unseen_weights, origins)
        overlap = _overlap(population, len(at_random.sample), layout, tables)
        shifts = PlausibleShifts(observed, overlap, odds, doubts_table)
        return cls(at_random, with_odds, population, constrained, shifts)

    @property
    def mass(self) -> Floats:
        """(rows, outcomes): each row's part in the population's mean."""
        return self.population.contributions if self.constrained is None else self.constrained.mass

    @property
    def beyond_overlap(self) -> float:
        """The share of the population that is unlike any labelled row."""
        overlap = self.shifts.overlap
        return overlap.unlisted + float(self.population.weights @ overlap.rows)

    def change_under(self, shift: float, domains: Ints, n_domains: int) -> Floats:
        """(domains, outcomes): what this shift, in place of any stated odds, adds to a figure."""
        domains = domains[: len(self.at_random.sample)]
        now = shifted_means(self.with_odds, 0.0, domains, n_domains)
        return np.asarray(shifted_means(self.at_random, shift, domains, n_domains) - now)


def _overlap(
    population: Population, n_real: int, layout: Layout, tables: Sequence[Marginal]
) -> Overlap:
    """Rows beyond `n_real` are copies that facts moved into absent groups."""
    frame, labelled = population.frame, population.frame[population.has_label]
    names = [name for name in layout.features if name in population.names]
    rows, kinds = absent_in_sample(names, labelled, frame, normalised(population.unseen_weights))
    rows[n_real:] = True
    unlisted = 0.0
    if population.is_reweighted_table or population.observed.any():
        carried = [table for table in tables if set(table.names) <= population.names]
        unlisted, more = absent_in_tables(carried, frame[population.weights > 0])
        kinds += more
    return Overlap(rows, unlisted, tuple(dict.fromkeys(kinds)))
