"""The arguments that several verbs take, in the form that the layers below read."""

from collections.abc import Sequence
from typing import TypeAlias

from kgml.census.choices import Marginals, Where, Within, open_marginals
from kgml.data.table import Table, TableLike
from kgml.sources.gathering import Given, Tables
from kgml.sources.outside import OddsLike, ShiftLike
from kgml.spec.reading import SpecLike

Names: TypeAlias = str | Sequence[str]


def given_knowledge(
    reference: Tables,
    follow_up: TableLike | None,
    marginals: Marginals,
    where: Where,
    within: Within,
    spec: SpecLike | None,
    outside_odds: OddsLike = None,
    outside_shift: ShiftLike = None,
) -> Given:
    """Collect a verb's knowledge arguments, which come here in the order of its signature."""
    tables = open_marginals(marginals, where, within)
    return Given(reference, follow_up, tables, spec, outside_odds, outside_shift)


def as_names(given: Names) -> tuple[str, ...]:
    """One name or several, as text. A DataFrame's columns may be numbers."""
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def columns_in(table: Table, names: Names) -> tuple[str, ...]:
    """The named columns, in the table's own spelling."""
    return tuple(map(table.column, as_names(names)))
