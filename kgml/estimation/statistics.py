"""All the figures that are asked of one target: its breakdowns, and the other statistics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from kgml.data.columns import Categorical
from kgml.data.table import Table, TableLike, open_table
from kgml.errors import KgmlError
from kgml.estimation.area_models import with_area_model
from kgml.estimation.assumed import AssumedPopulation
from kgml.estimation.breakdown import Breakdown
from kgml.estimation.comparisons import comparisons, totals
from kgml.estimation.domains import Domains
from kgml.estimation.estimating import breakdown
from kgml.estimation.estimator import Estimator
from kgml.estimation.figure import Figure
from kgml.estimation.population import Population
from kgml.estimation.quantiles import quantiles
from kgml.estimation.regression import MOST_TERMS, Terms, coefficients
from kgml.sources.areas import Areas
from kgml.stats.design import effective_size
from kgml.stats.estimate import Estimate, domain_shares

VersusLike: TypeAlias = str | Mapping[str, object] | None  # "sex=female", or {"sex": "female"}


@dataclass(frozen=True, eq=False)
class Statistics:
    """What is asked, with columns in the table's own spelling."""

    by: Sequence[tuple[str, ...]] = ()
    quantiles: Sequence[float] = ()
    versus: tuple[str, object] | None = None
    regress: Sequence[str] = ()
    areas: Areas | None = None

    @classmethod
    def read(
        cls,
        table: Table,
        by: Sequence[str],
        quantiles: Sequence[float],
        versus: VersusLike,
        regress: Sequence[str],
        areas: TableLike | None,
        wave: str | None,
    ) -> Self:
        """The columns of `versus` and `wave` are breakdowns too, if `by` does not have them."""
        breakdowns = [named_columns(table, "--by", names) for names in by]
        base = _base(table, versus)
        for name in filter(None, [wave, base and base[0]]):
            if not any(name in names for names in breakdowns):
                breakdowns.append((name,))
        for level in quantiles:
            if not isinstance(level, float | int) or not 0 < level < 1:
                raise KgmlError(
                    f"--quantile is {level!r}. Give a share between 0 and 1, such as 0.5."
                )
        found = None
        if areas is not None:
            found = Areas.read(
                open_table(areas, name="the areas"), [n for names in breakdowns for n in names]
            )
        terms = (name for names in regress for name in named_columns(table, "--regress", names))
        return cls(
            tuple(dict.fromkeys(breakdowns)),
            tuple(dict.fromkeys(quantiles)),
            base,
            tuple(dict.fromkeys(terms)),
            found,
        )

    @property
    def groups(self) -> tuple[str, ...]:
        """The columns of the breakdowns."""
        return tuple(dict.fromkeys(name for names in self.by for name in names))

    def figures(self, estimator: Estimator) -> Iterator[Figure]:
        """The overall shares or mean come first."""
        target, table = estimator.target, estimator.sources.biased.all_rows
        all_domains = [self._domains(names, estimator) for names in self.by]
        for domains in (estimator.whole.domains, *all_domains):
            found = breakdown(estimator, domains) if domains.names else estimator.whole
            yield from with_area_model(found, estimator, self.areas).figures()
            if estimator.options.population is not None:
                yield from totals(found, _sizes(estimator, domains), estimator.options.population)
            if self.quantiles and target.is_amount:
                yield from quantiles(
                    found, _population(estimator, domains.names)[0], table, self.quantiles
                )
            yield from comparisons(found, self._pairs(found, estimator))
        if self.regress:
            population, assumed = _population(estimator, self.regress)
            terms = self._terms(estimator, population)
            yield from coefficients(estimator.whole, population, assumed, table, terms)

    def _domains(self, names: Sequence[str], estimator: Estimator) -> Domains:
        found = Domains.by(names, estimator.sources, self.areas, estimator.options.waves)
        if self.versus is not None and self.versus[0] in names:
            found.state_named(*self.versus)
        return found

    def _pairs(self, found: Breakdown, estimator: Estimator) -> list[tuple[int, int]]:
        """Each domain and its base: the level of `versus`, or else the wave before."""
        domains, waves = found.domains, estimator.options.waves
        if self.versus is not None and self.versus[0] in domains.names:
            name, base = self.versus[0], domains.state_named(*self.versus)
            bases = dict.fromkeys(domains.states_of(name).tolist(), base)
        elif waves is not None and waves.column.name in domains.names:
            name, bases = (
                waves.column.name,
                dict(zip(waves.present[1:], waves.present, strict=False)),
            )
        else:
            return []
        states, has_labels = domains.states_of(name).tolist(), found.means.support.n > 0
        pairs = []
        for code in np.flatnonzero(has_labels).tolist():
            other = domains.with_state(code, name, bases.get(states[code], states[code]))
            if other != code and has_labels[other]:
                pairs.append((code, other))
        return pairs

    def _terms(self, estimator: Estimator, population: Population) -> Terms:
        target, columns = estimator.target, []
        if len(target.labels) > 2:
            raise KgmlError(
                f"--regress needs an amount or two classes, and {target.name!r} has "
                f"{len(target.labels)}. Merge them into two, or give --numeric {target.name}."
            )
        rows = population.frame[population.has_label].dropna(subset=list(self.regress))
        if rows.empty:
            raise KgmlError(
                f"No row has {target.name!r} and all of --regress {','.join(self.regress)}."
            )
        for name in self.regress:
            column = estimator.sources.layout.known[name]
            if isinstance(column, Categorical):
                present = set(rows[name])
                levels = (
                    x for x in Domains.by([name], estimator.sources).labels[0] if x in present
                )
                column = replace(column, levels=tuple(map(str, levels)), missing=False, pooled=())
                if len(column.levels) < 2:
                    raise KgmlError(
                        f"--regress names {name!r}, which is constant among the labelled rows."
                    )
            columns.append(column)
        terms = Terms(columns)
        if len(terms.names) > MOST_TERMS:
            raise KgmlError(
                f"--regress makes {len(terms.names):,} terms, and the limit is {MOST_TERMS}. Merge "
                "the levels of a column, or leave it out."
            )
        return terms


def named_columns(table: Table, flag: str, text: str) -> tuple[str, ...]:
    """A,B names two columns, unless one is called just that."""
    names = (
        [text]
        if table.find(text) or "," not in text
        else [part.strip() for part in text.split(",")]
    )
    found = tuple(map(table.column, names))
    if len(set(found)) < len(found):
        raise KgmlError(f"{flag} {text} names a column twice.")
    return found


def _base(table: Table, versus: VersusLike) -> tuple[str, object] | None:
    if versus is None:
        return None
    if isinstance(versus, Mapping) and len(versus) == 1:
        ((name, level),) = versus.items()
        return table.column(str(name)), level
    if isinstance(versus, str) and "=" in versus:
        # A column's name or a level may hold a = itself.
        splits = [(versus[:at], versus[at + 1 :]) for at, sign in enumerate(versus) if sign == "="]
        name, level = next((each for each in splits if table.find(each[0].strip())), splits[0])
        return table.column(name.strip()), level.strip()
    raise KgmlError(f"--versus is {versus!r}. Give one column and its level, as in sex=female.")


def _population(
    estimator: Estimator, names: Sequence[str]
) -> tuple[Population, AssumedPopulation | None]:
    """The rows that best stand for the population in these columns, and what they assume."""
    measured = [] if estimator.sources.in_doubt else estimator.measured_by(names)
    if measured:
        return max(measured, key=lambda each: effective_size(each.residual_weights)), None
    assumed = estimator.assumed_by(names)
    return assumed.population, assumed


def _sizes(estimator: Estimator, domains: Domains) -> Estimate:
    """(domains,): how many of the population are in each. A wave is the whole population."""
    population, waves = _population(estimator, domains.names)[0], estimator.options.waves
    design = population.design
    if estimator.options.shared and population.is_reweighted_table and not estimator.facts:
        # Those who skipped the question are in a group too.
        design = replace(design, weights=estimator.nuisance.all_rows_raked.weights)
    shares = domain_shares(design, domains.codes(population.frame), len(domains))
    if waves is not None and waves.column.name in domains.names:
        of_waves = domain_shares(design, waves.codes(population.frame), waves.column.n_states)
        shares /= of_waves[domains.states_of(waves.column.name)]
    return shares * float(estimator.options.population or 1)
