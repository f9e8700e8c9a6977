"""The cells of the BIN's tables that Eq. 6 and 7 train, and which of them each row meets.

A cell is a seen combination of a family's columns, the target aside. Where the target is a
parent, the states never seen under a combination of the other parents share one more cell, so
that every distribution is whole and Eq. 7 can keep it summing to 1.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Floats, Ints
from kgml.data.columns import Column, class_places
from kgml.network.network import Network

_LEAST = 1e-12  # keeps an impossible cell's logarithm finite


@dataclass(frozen=True)
class Family:
    """`seen` holds one row of codes for each cell: the node's `columns`, its own last."""

    node: str
    columns: list[int]
    seen: Ints
    lumps: Ints  # the combinations of parents; none in the target's own family

    def __len__(self) -> int:
        return len(self.seen) + len(self.lumps)

    def find(self, codes: Ints) -> Ints:
        """Each row's cell, counted within the family; -1 for none."""
        own = codes[:, self.columns]
        cell = _positions(self.seen, own)
        if len(self.lumps):
            lump = _positions(self.lumps, own[:, :-1])
            lumped = (cell < 0) & (lump >= 0) & (own[:, -1] >= 0)
            cell[lumped] = len(self.seen) + lump[lumped]
        return cell


@dataclass(frozen=True)
class BinCells:
    network: Network
    families: tuple[Family, ...]

    @classmethod
    def of_rows(cls, network: Network, codes: Ints) -> Self:
        """`codes` (rows, columns) are in the network's schema."""
        seen = {}
        for node, columns in _families(network).items():
            own = codes[:, columns]
            seen[node] = _distinct(own[(own >= 0).all(axis=1)])
        return cls.from_seen(network, seen)

    @classmethod
    def from_seen(cls, network: Network, seen: Mapping[str, Ints]) -> Self:
        families = []
        for node, columns in _families(network).items():
            rows = seen[node]
            lumps = rows[:0] if node == network.schema.target else _distinct(rows[:, :-1])
            families.append(Family(node, columns, rows, lumps))
        return cls(network, tuple(families))

    def find(self, codes: Ints) -> Ints:
        """(rows, families) cells, numbered from 1 through all the families; 0 for none."""
        found, first = np.zeros((len(codes), len(self.families)), dtype=np.int32), 1
        for place, family in enumerate(self.families):
            cell = family.find(codes)
            found[:, place] = np.where(cell < 0, 0, first + cell)
            first += len(family)
        return found

    def arrays(self, target: Column) -> dict[str, Array]:
        """What the trained broad part of a model with this `target` is built from."""
        n_classes = len(self.network.schema.classes)
        classes = np.arange(n_classes)
        probabilities: list[Floats] = [np.ones((1, n_classes))]
        groups, single = [classes[None]], [[False]]
        first = n_classes
        for family in self.families:
            probability = self._probabilities(family)
            if family.node == self.network.schema.target:
                group = np.arange(len(probability))[:, None].repeat(n_classes, axis=1)
            else:
                lump = _positions(family.lumps, family.seen[:, :-1])
                rest = np.ones((len(family.lumps), n_classes))
                np.subtract.at(rest, lump, probability)
                probability = np.concatenate([probability, rest])
                group = np.concatenate([lump, np.arange(len(rest))])[:, None] * n_classes + classes
            probabilities.append(probability)
            groups.append(first + group)
            single.append([True] * len(family.seen) + [False] * len(family.lumps))
            first += int(group.max(initial=-1)) + 1
        counted = np.log(np.concatenate(probabilities).clip(min=_LEAST)).astype(np.float32)
        return {
            "places": class_places(self.network.schema.target_column, target).astype(np.int64),
            "counted": counted,
            "groups": np.concatenate(groups),
            "single": np.concatenate(single).astype(bool),
        }

    def _probabilities(self, family: Family) -> Floats:
        """(seen, C) theta under each class."""
        schema = self.network.schema
        codes = np.zeros((len(family.seen), len(schema.names)), dtype=np.int32, order="F")
        codes[:, family.columns] = family.seen
        probabilities = []
        for label in range(len(schema.classes)):
            codes[:, schema.index(schema.target_column.name)] = label
            probabilities.append(np.exp(self.network.log_probs(family.node, codes)))
        return np.stack(probabilities, axis=1)


def _families(network: Network) -> dict[str, list[int]]:
    """The columns, the target aside, of each table that mentions the target."""
    schema = network.schema
    return {
        node: [schema.index(name) for name in (*parents, node) if name != schema.target]
        for node, parents in network.parents.items()
        if schema.target in (*parents, node)
    }


def _keys(rows: Ints) -> Array:
    keys = np.zeros(len(rows), dtype=np.uint64)
    for column in rows.T:
        keys = (keys + column.astype(np.uint64) + np.uint64(2)) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(31)
    return keys


def _distinct(rows: Ints) -> Ints:
    return rows[np.unique(_keys(rows), return_index=True)[1]]


def _positions(known: Ints, rows: Ints) -> Ints:
    return pd.Index(_keys(known)).get_indexer(pd.Index(_keys(rows)))
