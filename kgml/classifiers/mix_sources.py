"""The tables of a mix, and which of their rows train, validate or lack a label."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools, Floats
from kgml.data.roles import Roles, row_weights
from kgml.data.schema import MAX_CLASSES
from kgml.data.table import Table, TableLike

MAX_VALIDATION_ROWS = 50_000
_LEAST_ROWS_TO_VALIDATE = 40


@dataclass(frozen=True)
class Source:
    """One table of a mix.

    `share` is its weight against the other tables, whatever their lengths. `generated` rows never
    decide when to stop if there are real ones. `weight` maps rows to (n,) factors on their weights,
    and `offset` to (n, C) terms added to their logits in training only.
    """

    table: TableLike
    share: float = 1.0
    generated: bool = False
    offset: Callable[[pd.DataFrame], Floats] | None = None
    weight: Callable[[pd.DataFrame], Floats] | None = None


def validation_share(n_rows: int) -> float:
    if n_rows < _LEAST_ROWS_TO_VALIDATE:
        return 0.0
    return min(0.2 if n_rows < 5000 else 0.1, MAX_VALIDATION_ROWS / n_rows)


def _lots(rows: pd.DataFrame, roles: Roles, seed: int) -> Floats:
    """A number between 0 and 1 for each row, drawn by its position or shared by its cluster."""
    keys: Array = rows.index.to_numpy(dtype=np.uint64)
    clusters = roles.clusters(rows)
    if clusters is not None:
        names = clusters.to_numpy(dtype=object, na_value="")
        keys = np.where(clusters.isna(), keys, pd.util.hash_array(names))
    salt = np.random.SeedSequence(seed).generate_state(1, np.uint64)
    return np.asarray(pd.util.hash_array(keys ^ salt) / 2.0**64)


def group_cutoff(table: Table, roles: Roles, seed: int) -> float | None:
    """The lot below which groups validate: near the usual share, with a group on each side."""
    if roles.group is None:
        return None
    share = validation_share(table.n_rows)
    rows = table.sample(MAX_VALIDATION_ROWS, seed).dropna(subset=roles.target)
    lots, counts = np.unique(_lots(rows, roles, seed), return_counts=True)
    if not share or len(lots) < 2:
        return 0.0
    return float(lots[1 + np.abs(np.cumsum(counts)[:-1] / len(rows) - share).argmin()])


@dataclass(frozen=True)
class OpenSource:
    """A source whose table is open. Rows whose lot is below `held_out` validate."""

    source: Source
    table: Table
    roles: Roles
    held_out: float
    sample_rows: int
    seed: int

    @cached_property
    def sample(self) -> pd.DataFrame:
        """Labelled training rows, few enough for memory. They fit the bins and the BIN."""
        rows = self.labelled(self.table.sample(self.sample_rows, self.seed))
        return rows[~self.validates(rows)]

    def labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        known = rows[self.roles.target].notna()
        return rows if known.all() else rows[known]

    def own_chunks(self) -> Iterator[pd.DataFrame]:
        return map(self.labelled, self.table.own_chunks())

    def labels(self) -> list[object]:
        """Every distinct label, however rare. The schema will say if they are too many."""
        return self.table.distinct(self.roles.target, MAX_CLASSES)

    def validates(self, rows: pd.DataFrame) -> Bools:
        """Decided by a row's position or group, so that each pass over the table agrees."""
        return _lots(rows, self.roles, self.seed) < self.held_out

    def validation_rows(self) -> pd.DataFrame:
        own = [chunk[self.validates(chunk)] for chunk in self.own_chunks()]
        return pd.concat(self.table.readers.joined(own))

    def weights(self, rows: pd.DataFrame) -> Floats:
        column = self.roles.weight if self.roles.weight in rows.columns else None
        weights = row_weights(rows, column)
        return weights if self.source.weight is None else weights * self.source.weight(rows)

    def offsets(self, rows: pd.DataFrame, n_classes: int) -> Floats:
        offset = self.source.offset
        return offset(rows) if offset else np.zeros((len(rows), n_classes))
