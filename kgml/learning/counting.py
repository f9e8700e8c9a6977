"""Stream a table into a network's counts, with its rows raked to the marginals."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.data.arrays import Floats
from kgml.data.columns import UNKNOWN, Categorical, Column, spelling
from kgml.data.fingerprints import RowSet, fingerprints
from kgml.data.roles import Roles, row_weights
from kgml.data.schema import Schema
from kgml.data.table import Table
from kgml.data.widening import new_levels_merged, with_levels
from kgml.network.fitting import Shape, Tally
from kgml.network.graph import with_ancestors
from kgml.network.tables import ProbabilityTable, Tilt
from kgml.progress import progress
from kgml.spec.reading import Knowledge
from kgml.stats.raking import rake

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Counted:
    tables: dict[str, ProbabilityTable]
    rows: RowSet
    n_rows: int
    mean_weight: float


def labelled_chunks(table: Table, roles: Roles, task: str) -> Iterator[pd.DataFrame]:
    with progress(task, table.n_rows) as advance:
        for chunk in table.chunks():
            labelled = chunk[roles.target].notna()
            yield chunk if labelled.all() else chunk[labelled]
            advance(len(chunk))


def with_all_states(columns: Mapping[str, Column], table: Table, roles: Roles) -> dict[str, Column]:
    """Add the rare levels and missing cells that a sample of the table did not show."""
    found = dict(columns)
    for chunk in labelled_chunks(table, roles, "Finding levels"):
        for name, column in found.items():
            values = chunk[name]
            if isinstance(column, Categorical) and not column.pooled:
                levels = values.dropna().drop_duplicates()
                new = levels[column.encode(levels) == UNKNOWN].tolist()
                spelt = pd.Series([*map(spelling, new)], dtype="string")
                column = with_levels(column, new_levels_merged(spelt, column))
            found[name] = (
                column if column.missing or not values.hasnans else replace(column, missing=True)
            )
    return found


def raking_factors(
    sample: pd.DataFrame, roles: Roles, schema: Schema, targets: Sequence[Marginal]
) -> tuple[Tilt, ...]:
    """No row comes to stand for more rows than its cell has, or ten."""
    states = {n: schema[n].encode(sample[n]) for t in targets for n in t.names if n in sample}
    shared = [(target, [name for name in target.names if name in states]) for target in targets]
    usable = [target.over(names) for target, names in shared if names]
    margins = []
    for target in usable:
        # A handful of rows must not decide what a large group looks like.
        cells = target.cells(states)
        sizes = target.tally(cells, np.ones(len(sample)))
        margins.append(replace(target.margin(cells), limits=(1e-3, np.maximum(sizes, 10))))
    _, factors = rake(row_weights(sample, roles.weight), margins)
    return tuple(target.tilt(factor) for target, factor in zip(usable, factors, strict=True))


def count(
    table: Table,
    roles: Roles,
    schema: Schema,
    shape: Shape,
    knowledge: Knowledge,
    raking: tuple[Tilt, ...],
    source: str,
) -> Counted:
    """Count every family.

    Given its true parents, a column downstream of the marginals' columns and of the selection is
    independent of both. If an expert gave those parents, it is counted without raking, which
    would only waste rows.
    """
    upstream = with_ancestors(
        shape.graph, [*knowledge.selection, *(n for f in raking for n in f.columns)]
    )
    settled = knowledge.constraints.closed - upstream
    raked_graph = {n: parents for n, parents in shape.graph.items() if raking and n not in settled}
    plain = Tally(
        schema, {n: parents for n, parents in shape.graph.items() if n not in raked_graph}
    )
    raked = Tally(schema, raked_graph)
    rows, n_labelled, n_impossible = RowSet(), 0, 0
    for chunk in labelled_chunks(table, roles, "Counting"):
        codes, weights = schema.encode(chunk), row_weights(chunk, roles.weight)
        states = dict(zip(schema.names, codes.T, strict=True))
        plain.add(codes, weights)
        raked.add(codes, weights * _product(raking, states))
        rows = rows.plus(fingerprints(schema, chunk, codes)[weights > 0])
        n_labelled += len(chunk)
        n_impossible += int(np.sum(_product(knowledge.impossible, states) == 0))
    skipped = table.n_rows - n_labelled
    if skipped:
        logger.info(f"Skipped {skipped:,} rows of {table.name} that have no {roles.target!r}.")
    if n_impossible:
        logger.warning(
            f"{n_impossible:,} rows of {table.name} have a combination that {knowledge.name} calls "
            "impossible. The network follows the spec."
        )
    tables = plain.tables(shape.strengths, source)
    for node, counted in raked.tables(shape.strengths, source).items():
        tables[node] = replace(counted, raking=raking, sources=(source, "marginals"))
    return Counted({n: tables[n] for n in shape.graph}, rows, plain.n_rows, plain.mean_weight)


def _product(tilts: Sequence[Tilt], states: Mapping[str, np.ndarray]) -> Floats:
    return np.asarray(np.prod([tilt.at(states) for tilt in tilts], axis=0))
