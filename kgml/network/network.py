"""A discrete Bayesian network over a schema's columns."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools, Floats, Ints
from kgml.data.columns import UNKNOWN
from kgml.data.fingerprints import RowSet, fingerprints
from kgml.data.saving import Bundle, atomic_folder, load_bundle, refusing_damage, save_bundle
from kgml.data.schema import Schema
from kgml.errors import KgmlError
from kgml.network.elimination import log
from kgml.network.generation import Given, RowSource, impossible
from kgml.network.inference import ImpossibleEvidenceError, Query
from kgml.network.posterior import Posterior
from kgml.network.sampling import Sampler
from kgml.network.storage import pack, unpack
from kgml.network.tables import BLOCK_CELLS, LeftOut, Tables

FORMAT_VERSION = 3  # format 2 lacks the codes of labelled levels, and format 1 checksums too


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """A Bayesian network: a directed acyclic graph with a probability table for each column.

    It is immutable. `kgml.learn` makes one, and `Network.load` reads a saved one.
    """

    schema: Schema
    tables: Tables  # parents before children
    counted: RowSet = field(default_factory=RowSet)  # the rows behind the counts
    mean_weight: float = 1.0  # of those rows
    about: Mapping[str, Any] = field(default_factory=dict)  # how it was made, as JSON

    def __repr__(self) -> str:
        n_edges = sum(map(len, self.parents.values()))
        return f"Network({len(self.tables)} nodes, {n_edges} edges, target={self.schema.target!r})"

    @property
    def parents(self) -> dict[str, tuple[str, ...]]:
        """Each node's parents, in topological order."""
        return {node: table.parents for node, table in self.tables.items()}

    @cached_property
    def sampler(self) -> Sampler:
        return Sampler(self.tables)

    @cached_property
    def _posterior(self) -> Posterior:
        return Posterior(self.tables, self.schema.target_column.name)

    def _states(self, codes: Ints) -> dict[str, Ints]:
        return dict(zip(self.schema.names, codes.T, strict=True))

    def log_probs(self, node: str, codes: Ints) -> Floats:
        """(rows,): log P(node's state | parents' states), for `codes` (rows, columns).

        An UNKNOWN parent makes the table back off, and an UNKNOWN state of the node gives 0.
        """
        table = self.tables[self.schema[node].name]
        blocks = np.array_split(codes, 1 + len(codes) * table.cost // BLOCK_CELLS)
        return np.concatenate([log(table.probs(self._states(block))) for block in blocks])

    def class_log_probs(
        self,
        frame: pd.DataFrame,
        *,
        counted: Bools | None = None,
        weights: Floats | None = None,
        hidden: Collection[str] = (),
        codes: Ints | None = None,
    ) -> Floats:
        """(rows, classes): log P(class | row), always finite.

        Absent columns, values with no state and `hidden` columns are summed out. The rows marked
        in `counted` are scored as if they had not been counted; `frame` then has the target, and
        `weights` are those that the rows were counted with, if any. Pass `codes` if
        `schema.encode(frame)` is at hand.
        """
        states = self._states(self.schema.encode(frame) if codes is None else codes)
        own = None
        if counted is not None and counted.any():
            row_weights = self.mean_weight if weights is None else weights
            own = LeftOut(states, counted * row_weights)
        unknown = np.full(len(frame), UNKNOWN, dtype=np.int32)
        visible = {name: unknown if name in hidden else states[name] for name in self.tables}
        return self._posterior.log_probs(visible, own)

    def was_counted(self, frame: pd.DataFrame) -> Bools:
        """(rows,): whether each row, with its label, is among those that were counted."""
        hashes = fingerprints(self.schema, frame)
        found, recorded = self.counted.contains(hashes), self.counted.covers(hashes)
        # Only a sample of a very large table is on record; the other rows follow its majority.
        return found | (~recorded & bool(2 * found.sum() > recorded.sum()))

    def marginal(self, columns: Sequence[str], given: Mapping[str, object] | None = None) -> Floats:
        """P(columns | given), with an axis over the states of each column.

        Exact up to a stated size; past it, a warning gives the effective size of the sample used.
        """
        given = given or {}
        names = [self.schema[name].name for name in columns]
        if len(set(names)) < len(names):
            raise KgmlError(f"The columns {names} repeat a name. Give each column once.")
        found = Given(self.schema, self.tables, given)
        try:
            return Query(found.tables, self.sampler, names, found.sources).joint()
        except ImpossibleEvidenceError as error:
            raise impossible(given, error) from None

    def generate_chunks(
        self,
        n: int,
        *,
        seed: int = 0,
        given: Mapping[str, object] | None = None,
        shard: tuple[int, int] = (0, 1),
    ) -> Iterator[pd.DataFrame]:
        """The rows of `generate` in bounded chunks, indexed by their position.

        `shard=(i, m)` gives part i, from 0, of m. The parts in order are the same rows for any m.
        """
        part, n_parts = shard
        if n < 0 or seed < 0:
            raise KgmlError(f"The number of rows ({n}) and the seed ({seed}) cannot be negative.")
        if not 0 <= part < n_parts:
            raise KgmlError(f"There is no shard {part} of {n_parts}. They are numbered from 0.")
        source = RowSource(self.schema, self.tables, self.sampler, given or {})
        return source.chunks(n, seed, n * part // n_parts, n * (part + 1) // n_parts)

    def generate(
        self, n: int, *, seed: int = 0, given: Mapping[str, object] | None = None
    ) -> pd.DataFrame:
        """`n` rows in the original columns, types and units, drawn given some columns' values."""
        return pd.concat(self.generate_chunks(int(n), seed=seed, given=given), ignore_index=True)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder, replacing only a network that was saved there before."""
        arrays: dict[str, Array] = {"counted": self.counted.hashes}
        tables = []
        for place, table in enumerate(self.tables.values()):
            table_fields, table_arrays = pack(table, str(place))
            tables.append(table_fields)
            arrays |= table_arrays
        fields = {
            "about": dict(self.about),
            "mean_weight": self.mean_weight,
            "tables": tables,
            "schema": self.schema.to_json(),
        }
        with atomic_folder(path, "network") as folder:
            save_bundle(folder, "network", FORMAT_VERSION, Bundle(fields, arrays))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        if Path(path).is_file():
            raise KgmlError(
                f"{path} is a file, and a network is a folder. If it is a spec, make the network "
                f"first: kgml learn --spec {path} --out NETWORK"
            )
        fields, arrays = load_bundle(path, "network", FORMAT_VERSION)
        with refusing_damage(path, "network"):
            tables = [unpack(saved, arrays, str(i)) for i, saved in enumerate(fields["tables"])]
            return cls(
                Schema.from_json(fields["schema"]),
                {table.node: table for table in tables},
                RowSet(arrays["counted"]),
                fields["mean_weight"],
                fields["about"],
            )
