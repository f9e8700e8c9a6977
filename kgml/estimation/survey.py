"""A table with its knowledge and design, which is weighted and asked any number of targets."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from kgml.data.arrays import Floats
from kgml.data.roles import Roles
from kgml.data.table import Table
from kgml.errors import KgmlError
from kgml.estimation.domains import waves_of
from kgml.estimation.estimator import Estimator
from kgml.estimation.statistics import Statistics
from kgml.sources.biased import MOST_CELLS
from kgml.sources.gathering import Given, gather
from kgml.sources.layout import NO_TARGET
from kgml.sources.sources import Sources
from kgml.weighting.bounds import Bounds, BoundsLike
from kgml.weighting.weights import Options


@dataclass(frozen=True, eq=False)
class Survey:
    """Names are in the table's own spelling.

    Attributes:
        roles: Of the columns that are not asked. Its own target is not read.
        targets: The questions. With none, the survey is only weighted.
        groups: The columns that divide the rows, whose dates are read as periods.
    """

    table: Table
    roles: Roles
    targets: tuple[str, ...]
    given: Given
    seed: int
    groups: tuple[str, ...] = ()
    wave: str | None = None
    population: float | None = None
    bounds: Bounds | None = None

    @classmethod
    def read(
        cls,
        table: Table,
        roles: Roles,
        targets: Sequence[str],
        given: Given,
        seed: int,
        wave: str | None,
        population: float | None,
        bounds: BoundsLike,
    ) -> Self:
        if not targets and given.is_empty and not _is_weighted(table, roles):
            raise KgmlError(
                f"Nothing says what the population behind {table.name} is like. Give --marginals "
                "FILE, --reference FILE or --spec FILE."
            )
        wave = None if wave is None else table.column(str(wave))
        found = cls(
            table, roles, tuple(targets), given, seed, (), wave, population, Bounds.read(bounds)
        )
        return found._keeping("--wave", [] if wave is None else [wave])

    def for_statistics(self, asked: Statistics) -> Self:
        """With the columns that they need. A quantile makes a target of numbers an amount."""
        found = self._keeping("--by", asked.groups)._keeping("--regress", asked.regress)
        roles = found.roles
        if asked.quantiles:
            first, codes = next(self.table.chunks()), set(map(self.table.find, roles.categorical))
            numbers = {
                *self.table.mostly_numbers(),
                *map(self.table.find, roles.numeric),
                *first.select_dtypes("number"),
            }
            amounts = [name for name in self.targets if name in numbers - codes]
            if len(self.targets) > 1:  # among several questions, 0 and 1 are classes
                amounts = [name for name in amounts if first[name].nunique() > 2]
            if not amounts:
                raise KgmlError(
                    f"--quantile needs an amount, and {self.targets[0]!r} holds "
                    "classes. Leave it out, or give a --target of numbers."
                )
            roles = replace(roles, numeric=(*roles.numeric, *amounts))
        return replace(
            found, roles=roles, groups=tuple(name for name in asked.groups if name != self.wave)
        )

    def _keeping(self, flag: str, names: Sequence[str]) -> Self:
        """With these columns read, though they may look like identifiers or dates."""
        roles, find = self.roles, self.table.find
        taken = {"target": self.targets, "weight": [roles.weight], "ignore": roles.ignore}
        for role, columns in taken.items():
            both = set(names).intersection(find(name) for name in columns if name)
            if both:
                raise KgmlError(
                    f"Column {min(both)!r} is given to both {flag} and --{role}. Choose one."
                )
        clusters = [name for name in names if roles.group and name == find(roles.group)]
        keep = (*roles.keep, *(name for name in names if name not in clusters))
        roles = replace(roles, keep=keep, not_predictors=(*roles.not_predictors, *clusters))
        return replace(self, roles=roles)

    @cached_property
    def main_estimator(self) -> Estimator:
        """Whose weights are the survey's: its only target's, or else those that need no target."""
        if len(self.targets) == 1:
            return self._estimator(
                self._gather(self.table, replace(self.roles, target=self.targets[0]))
            )
        if not (self._unnamed and self._every_column.references):
            return self._estimator(self._every_column)
        roles = self._roles_without(self._unnamed)
        return self._estimator(
            self._without_target(replace(roles, ignore=(*roles.ignore, *self._unnamed)))
        )

    def replicates(self, count: int) -> Floats | None:
        """(rows, count). This is when weights that cannot be found are refused."""
        if count != int(count) or count < 0 or count == 1:
            raise KgmlError(
                f"--replicates is {count}. Give a whole number of 2 or more, such as 200."
            )
        n_rows = len(self.main_estimator.final_weights.weights)
        if count and (
            n_rows * count > MOST_CELLS or self.main_estimator.sources.biased.held_share < 1
        ):
            raise KgmlError(
                f"--replicates {count:,} of {self.table.n_rows:,} rows is past the limit of "
                f"{MOST_CELLS:,} cells. Give fewer replicates, or fewer columns."
            )
        return self.main_estimator.replicates(int(count)) if count else None

    def estimators(self) -> Iterator[Estimator]:
        """One for each target, in turn, since each holds a copy of the rows.

        No question helps to weight another, unless the knowledge names it.
        """
        if len(self.targets) == 1:
            yield self.main_estimator
            return
        weight = self._every_column.layout.roles.weight
        can_be_held = self.table.n_rows * len(self.table.columns) <= MOST_CELLS
        for target in self.targets:
            others = [name for name in self._unnamed if name != target]
            table, roles = (
                self.table,
                replace(self._roles_without(others), target=target, weight=weight),
            )
            if can_be_held:
                table = table.held([name for name in table.columns if name not in others])
            else:
                roles = replace(roles, ignore=(*roles.ignore, *others))
            yield self._estimator(self._gather(table, roles))

    @property
    def _shares_weights(self) -> bool:
        """A follow-up says that the blanks matter, so each question then has a second phase."""
        return len(self.targets) > 1 and self.given.follow_up is None

    @cached_property
    def _every_column(self) -> Sources:
        return self._without_target(self.roles)

    @cached_property
    def _unnamed(self) -> list[str]:
        """The targets of which no published table or spec speaks."""
        named = self._every_column.statements.knowledge.mentioned
        return [name for name in self.targets if name not in named]

    def _roles_without(self, names: Sequence[str]) -> Roles:
        def rest(columns: Sequence[str]) -> tuple[str, ...]:
            return tuple(column for column in columns if self.table.find(column) not in names)

        roles = self.roles
        return replace(
            roles,
            keep=rest(roles.keep),
            numeric=rest(roles.numeric),
            categorical=rest(roles.categorical),
        )

    def _without_target(self, roles: Roles) -> Sources:
        roles = replace(roles, target=NO_TARGET, numeric=(*roles.numeric, NO_TARGET))
        survey = replace(self, given=replace(self.given, follow_up=None))
        return survey._gather(self.table.with_constant(NO_TARGET), roles)

    def _gather(self, table: Table, roles: Roles) -> Sources:
        return gather(
            table,
            roles,
            self.given,
            self.seed,
            alone=roles.target == NO_TARGET or (_is_weighted(table, roles) and self.given.is_empty),
            by=self.groups,
            one_of_many=self._shares_weights,
        )

    def _estimator(self, sources: Sources) -> Estimator:
        waves = None if self.wave is None else waves_of(self.wave, sources)
        shared = self._shares_weights and not sources.table_is_population
        return Estimator(sources, self.seed, Options(self.population, self.bounds, waves, shared))


def _is_weighted(table: Table, roles: Roles) -> bool:
    """A survey's own weights say what the population is like."""
    return roles.weight is not None or table.declared_weight is not None


def read_targets(
    table: Table, given: str | Roles | Sequence[str | Roles] | None
) -> tuple[Roles, list[str]]:
    """The roles that all the targets share, and their names."""
    several = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if given is None or not several:
        raise KgmlError("Give --target COL, or name the target in the spec.")
    shared = {replace(each, target=NO_TARGET) for each in several if isinstance(each, Roles)}
    if len(shared) > 1:
        raise KgmlError(
            "The targets share one set of weights, so their Roles may differ only in `target`."
        )
    names = (each.target if isinstance(each, Roles) else each for each in several)
    spelt = (
        table.column(str(name))
        for each in names
        for name in (each if isinstance(each, list | tuple) else [each])
    )
    return next(iter(shared), Roles(NO_TARGET)), list(dict.fromkeys(spelt))
