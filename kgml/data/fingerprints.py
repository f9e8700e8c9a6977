"""A bounded record of which rows were used, to recognise them in another table."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools, Ints
from kgml.data.columns import Numeric
from kgml.data.schema import Schema

MAX_ROWS = 1_000_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def fingerprints(schema: Schema, frame: pd.DataFrame, codes: Ints | None = None) -> Array:
    """(rows,) uint64 from levels and unbinned numbers, whatever file the rows came through.

    Pass `codes` if `schema.encode(frame)` is at hand.
    """
    codes = schema.encode(frame) if codes is None else codes
    mixed = np.zeros(len(frame), dtype=np.uint64)
    for position, column in enumerate(schema.columns):
        cells: Array = codes[:, position]
        if isinstance(column, Numeric) and column.name in frame.columns:
            # Single precision, because a trip through text can move the last digit.
            with np.errstate(over="ignore"):
                single = column.numbers(frame[column.name]).astype(np.float32)
            cells = np.where(np.isnan(single), -1, (single + np.float32(0)).view(np.int32))
        mixed = (mixed ^ cells.astype(np.uint64)) * _MIXER
        mixed ^= mixed >> np.uint64(29)
    return mixed


@dataclass(frozen=True, eq=False)
class RowSet:
    """Sorted fingerprints. Past MAX_ROWS it keeps the smallest, which are a uniform sample."""

    hashes: Array = field(default_factory=lambda: np.empty(0, dtype=np.uint64))

    def plus(self, hashes: Array) -> Self:
        merged = np.sort(np.concatenate([self.hashes, hashes[self.covers(hashes)]]))
        distinct = np.concatenate([merged[:1], merged[1:][merged[1:] != merged[:-1]]])
        return type(self)(distinct[:MAX_ROWS])

    def covers(self, hashes: Array) -> Bools:
        """Whether the set would hold each row, had the row been added."""
        full = len(self.hashes) >= MAX_ROWS
        return hashes <= self.hashes[-1] if full else np.ones(len(hashes), dtype=bool)

    def contains(self, hashes: Array) -> Bools:
        if not len(self.hashes):
            return np.zeros(len(hashes), dtype=bool)
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        found: Bools = self.hashes[places] == hashes
        return found
