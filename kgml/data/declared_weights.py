"""The weights that files declare for themselves, as SPSS's WEIGHT BY and Stata's svyset do."""

import logging
from collections.abc import Collection, Sequence

from kgml.data.table import Table

log = logging.getLogger(__name__)


def weight_of(table: Table, given: str | None, other_roles: Collection[str] = ()) -> str | None:
    """The column that weighs a table's rows: the one given, or else the one that the file declares.

    A declared weight that is among `other_roles`, as by --ignore, is not used.
    """
    if given is not None:
        return table.column(given)
    declared = table.declared_weight
    if declared is None or declared in map(table.find, other_roles):
        return None
    log.warning(
        "%s declares %r as its weight, so its rows are weighted by it.", table.name, declared
    )
    return declared


def under_one_weight(
    tables: Sequence[Table], given: str | None, other_roles: Collection[str] = ()
) -> tuple[list[Table], str | None]:
    """The tables with their weights under one name, and that name, if any of them has weights.

    A table that lacks the column `given` is weighed by its own declared weight.
    """
    own = [
        None if given is not None and table.find(given) else weight_of(table, None, other_roles)
        for table in tables
    ]
    if not any(own) or (given is not None and not any(table.find(given) for table in tables)):
        return list(tables), given  # a misspelt --weight is still refused
    name = given or next(filter(None, own))
    if given is None and own[0] is None:
        while tables[0].find(name) is not None:  # there it is an ordinary column
            name = f"kgml_{name}"
    renamed = [
        table if declared is None else table.renamed(declared, name)
        for table, declared in zip(tables, own, strict=True)
    ]
    return renamed, name
