"""Stream a real table and generated rows into one measure of their likeness."""

import logging
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools
from kgml.data.clusters import cluster_names, refuse_blanks
from kgml.data.columns import Numeric
from kgml.data.declared_weights import weight_of
from kgml.data.roles import row_weights
from kgml.data.table import Table
from kgml.diagnosis.copying import CopyCounter
from kgml.diagnosis.distributions import independent_rows
from kgml.diagnosis.fidelity import ROWS, Fidelity, measure_fidelity
from kgml.errors import KgmlError, first_few
from kgml.network.generation import rows_given
from kgml.network.network import Network
from kgml.progress import progress
from kgml.sources.layout import Reservoir
from kgml.sources.sample import Sample

logger = logging.getLogger(__name__)


def check_generated(
    generated: Iterable[pd.DataFrame],
    table: Table,
    network: Network,
    *,
    weight: str | None = None,
    group: str | None = None,
    given: Mapping[str, object] | None = None,
    seed: int = 0,
) -> Fidelity:
    """Every row is searched for copies, and the other figures are of a random sample of each kind.

    `generated` are chunks in the network's columns, drawn `given` some values. Without `weight` or
    `group`, the table's rows have those that the network was learnt with, if it has the column.
    """
    table = _lined_up(table, network)
    names = _shared_columns(table, network)
    weight = weight_of(table, weight or _recorded(table, network, "weight"), names)
    if weight is None and "weight" not in network.about and abs(network.mean_weight - 1) > 1e-6:
        logger.warning(
            f"The network was learnt from weighted rows. If {table.name} has weights, name their "
            "column with --weight."
        )
    group = table.column(group) if group else _recorded(table, network, "group")
    strata = _recorded(table, network, "strata")
    table = table.aligned((), numbers=filter(None, [weight]))
    kept = list(dict.fromkeys(filter(None, [*names, weight, group, strata])))

    rng = np.random.default_rng(seed)
    copies = CopyCounter(network, names)
    real, drawn = Reservoir(ROWS, rng), Reservoir(ROWS, rng)
    for chunk in _counted_rows(table, network.schema.target, weight):
        wanted = rows_given(network.schema, chunk, given or {})
        holders = _holders(chunk, group, strata, table.name)
        copies.add_real(chunk, row_weights(chunk, weight), holders, wanted)
        real.add(chunk.loc[wanted, kept])
    if not real.n_seen:
        raise KgmlError(_why_none(table, network, weight, given or {}))
    for chunk in generated:
        copies.add_generated(chunk)
        drawn.add(chunk[names])
    if not drawn.n_seen:
        raise KgmlError("There are no generated rows to check. Ask for more with --n.")

    clusters = pd.factorize(_holders(real.rows, group, strata, table.name))[0]
    no_labels = np.full(len(clusters), -1)
    sample = Sample(real.rows, row_weights(real.rows, weight), clusters, no_labels)
    against = f"real rows of {table.name}"
    found = measure_fidelity(independent_rows(drawn.rows), sample, against, network, seed, copies)
    assert found is not None  # since some columns are shared
    return found


def generated_chunks(table: Table, network: Network) -> Iterator[pd.DataFrame]:
    """A table of generated rows, as the network would have given them."""
    table = _lined_up(table, network)
    for name in network.schema.names:
        table.column(name)  # which refuses one that is absent
    return table.every_row().chunks()


def _lined_up(table: Table, network: Network) -> Table:
    """With its columns named and read as the network's are."""
    schema = network.schema
    numbers = {column.name for column in schema.columns if isinstance(column, Numeric)}
    table = table.aligned(schema.names, text=set(schema.names) - numbers, numbers=numbers)
    return table.in_terms_of(schema.columns)


def _shared_columns(table: Table, network: Network) -> list[str]:
    names = [name for name in network.schema.names if name in table.columns]
    absent = first_few([repr(x) for x in network.schema.names if x not in names], 8, " and more")
    if not names:
        raise KgmlError(
            f"{table.name} has none of the network's columns, which are {absent}. Check against "
            "the table that it was learnt from, or one like it."
        )
    if absent:
        logger.warning(f"{table.name} lacks {absent}, so rows are compared in the other columns.")
    return names


def _recorded(table: Table, network: Network, role: str) -> str | None:
    """The table's column for a role that a column had when the network was learnt."""
    name = network.about.get(role)
    found = None if name is None else table.find(name)
    if name is not None and found is None and role != "strata":
        logger.warning(
            f"The network was learnt with --{role} {name}, which {table.name} lacks. If it has "
            f"such a column, name it with --{role}."
        )
    return found


def _counted_rows(table: Table, target: str | None, weight: str | None) -> Iterator[pd.DataFrame]:
    """Those that `learn` would count: with a label, and with some weight."""
    with progress("Reading real rows", table.n_rows) as advance:
        for chunk in table.chunks():
            rows = chunk.dropna(subset=[target]) if target in chunk.columns else chunk
            yield rows[row_weights(rows, weight) > 0]
            advance(len(chunk))


def _holders(rows: pd.DataFrame, group: str | None, strata: str | None, source: str) -> Array:
    """A number for each row's cluster that is the same in every chunk, or else its position."""
    clusters = cluster_names(rows, group, strata)
    if group is None or clusters is None:
        return rows.index.to_numpy()
    every: Bools = np.ones(len(rows), dtype=bool)
    refuse_blanks(rows[group], every, "--group", source)
    return pd.util.hash_array(clusters.to_numpy())


def _why_none(
    table: Table, network: Network, weight: str | None, given: Mapping[str, object]
) -> str:
    needs = [f"{name}={value}" for name, value in given.items()]
    if network.schema.target in table.columns:
        needs.append(f"a value for {network.schema.target!r}")
    if weight is not None:
        needs.append(f"a {weight!r} above 0")
    return (
        f"No row of {table.name} has {' and '.join(needs)}, so there is nothing to compare with. "
        "Check against another table."
    )
