"""Small fitted functions of a row, which the steps of an adjustment are built from."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Floats, Ints
from kgml.data.columns import Categorical, Column, Numeric

_TREE_CELLS = 2_000_000  # (row, tree) pairs that descend together


def log_normalised(logits: Floats) -> Floats:
    """(rows, classes) logits as log probabilities."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    normalised: Floats = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return normalised


@dataclass(frozen=True, eq=False)
class Lookup:
    """A vector for each combination of some columns' states.

    `values` has an axis a column, then the vector's. Each column's axis ends with one more entry
    than it has states: the one that the code UNKNOWN (-1) picks.
    """

    columns: tuple[Column, ...]
    values: Floats

    def __call__(self, frame: pd.DataFrame) -> Floats:
        cells = tuple(column.encode(frame[column.name]) for column in self.columns)
        return np.broadcast_to(self.values[cells], (len(frame), self.values.shape[-1]))


def summed(lookups: tuple[Lookup, ...], frame: pd.DataFrame, width: int) -> Floats:
    total = np.zeros((len(frame), width))
    for lookup in lookups:
        total += lookup(frame)
    return total


@dataclass(frozen=True, eq=False)
class Features:
    """Rows as numbers in [0, 1]: a flag for each level, and a number's place among its cuts."""

    columns: tuple[Column, ...]

    def __call__(self, frame: pd.DataFrame) -> Array:
        blocks = [np.empty((len(frame), 0), dtype=np.float32)]
        for column in self.columns:
            values = frame[column.name]
            if isinstance(column, Categorical):
                blocks.append(column.encode(values)[:, None] == np.arange(column.n_states))
            else:
                blocks.append(_placed(column, column.numbers(values)))
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def _placed(column: Numeric, numbers: Floats) -> Array:
    gaps = np.isnan(numbers)
    places = np.interp(numbers, column.cuts, np.linspace(0, 1, len(column.cuts)))
    return np.column_stack([np.where(gaps, 0.5, places), *[gaps] * column.missing])


@dataclass(frozen=True, eq=False)
class Forest:
    """Decision trees laid end to end. A leaf's children are itself."""

    roots: Ints  # (trees,)
    feature: Ints  # (nodes,)
    threshold: Floats  # (nodes,)
    children: Ints  # (nodes, 2): for values up to the threshold, and above it
    value: Array  # (nodes, outputs)

    def __call__(self, inputs: Array) -> Floats:
        """(rows, outputs): the mean of the leaves that each row falls into."""
        step = max(1, _TREE_CELLS // (len(self.roots) * self.value.shape[1]))
        blocks = np.split(inputs, np.arange(step, len(inputs), step))
        means = [self.value[self._leaves(block)].mean(axis=1, dtype=np.float64) for block in blocks]
        return np.concatenate(means)

    def _leaves(self, inputs: Array) -> Ints:
        nodes = np.tile(self.roots, len(inputs))
        moving = np.arange(len(nodes))
        while len(moving):
            at = nodes[moving]
            above = inputs[moving // len(self.roots), self.feature[at]] > self.threshold[at]
            nodes[moving] = self.children[at, above.view(np.int8)]
            moving = moving[nodes[moving] != at]
        return nodes.reshape(len(inputs), len(self.roots))
