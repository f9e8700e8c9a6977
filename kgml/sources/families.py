"""A spec as published tables: the joint of each family whose numbers an expert gave."""

import logging
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kgml.census.marginal import Marginal
from kgml.data.columns import Categorical
from kgml.errors import KgmlError
from kgml.network.network import Network
from kgml.network.tables import ProbabilityTable
from kgml.notes import without_notes
from kgml.sources.biased import BiasedTable
from kgml.sources.networks import Statements
from kgml.sources.published import lined_up
from kgml.spec.reading import Knowledge

_MOST_CELLS = 50_000


def stated_tables(
    statements: Statements, biased: BiasedTable, *, shares_weights: bool = False
) -> tuple[tuple[Marginal, ...], Network | None]:
    """The marginals and a spec's families, and its network if it gives the target's table.

    For a target that `shares_weights` with others, raking has already tested the marginals.
    """
    knowledge, layout, expert = statements.knowledge, biased.layout, None
    found = [table for table in knowledge.marginals if set(table.names) <= layout.known.keys()]
    if layout.is_amount and layout.target.name not in knowledge.mentioned:  # or there is no target
        if knowledge.tables:
            found += _families_without_target(statements, biased)
        return tuple(found), None
    may_contradict = not shares_weights and (knowledge.marginals or not knowledge.facts)
    if knowledge.mentioned and (knowledge.tables or (may_contradict and not layout.is_amount)):
        wanted = {*knowledge.mentioned, layout.target.name}
        wanted |= set(layout.predictors if len(wanted) == 1 else ())
        names = [name for name in layout.known if name in wanted]
        # Even with no expert's table to pass on, this brings out contradictions before training.
        with without_notes(below=logging.WARNING):
            expert = statements.learn(layout, biased.rows, biased.name, names, facts=False)
        found += _family_tables(knowledge, expert, set(layout.known))
    # Otherwise its word on the target would only be the biased rows' own. An amount's few bins
    # make no model, so they act only as tables.
    speaks = layout.target.name in knowledge.tables and not layout.is_amount
    return tuple(lined_up(table, layout.target) for table in found), expert if speaks else None


def _families_without_target(statements: Statements, biased: BiasedTable) -> Iterator[Marginal]:
    """A network needs a target that varies, so one of the spec's own columns stands in."""
    knowledge, layout = statements.knowledge, biased.layout
    names = [name for name in layout.known if name in knowledge.mentioned]
    classes = [name for name in names if isinstance(layout.known[name], Categorical)]
    if not names:
        return iter(())
    if not classes:
        raise KgmlError(
            f"The tables of {knowledge.name} need a target with classes, and {names[0]!r} is an "
            "amount. Give its numbers as marginals."
        )
    if len(names) == 1:  # and a column to predict it from
        names += [name for name in layout.known if name != classes[0]][:1]
    own = replace(layout, roles=replace(layout.roles, target=classes[0]), grid=None)
    statements = replace(statements, spec=replace(statements.spec, target=classes[0]))
    with without_notes(below=logging.WARNING):
        network = statements.learn(own, biased.rows, biased.name, names, facts=False)
    return _family_tables(knowledge, network, set(layout.known))


def _family_tables(knowledge: Knowledge, network: Network, columns: set[str]) -> Iterator[Marginal]:
    """The tables over the data's `columns` that `network`, learnt with `knowledge`, implies."""
    target = network.schema.target_column.name
    complete = knowledge.tables.keys() >= set(network.schema.names)
    families: dict[frozenset[str], ProbabilityTable] = {}
    for table in knowledge.tables.values():
        # A complete network also knows how each family goes with the target.
        names = [name for name in (*[target] * complete, table.node) if name in columns]
        for parent in (name for name in table.parents if name in columns):
            if math.prod(network.schema[name].n_states for name in {*names, parent}) <= _MOST_CELLS:
                names.append(parent)
        if names:
            families.setdefault(frozenset(names), table)
    for family, table in families.items():
        if any(family < other for other in families):
            continue
        own = tuple(column for column in network.schema.columns if column.name in family)
        shares = network.marginal([column.name for column in own])
        name = f"{knowledge.name} ({table.node})"
        yield replace(Marginal.of(name, own, shares, total=_worth(table)), stated=True)


def _worth(table: ProbabilityTable) -> float | None:
    """The observations behind a table, or None if the expert is sure of it."""
    worth = table.counts.weights.sum() if table.stated is None else table.stated.worth.sum()
    return float(worth) if np.isfinite(worth) and worth > 0 else None
