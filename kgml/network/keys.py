"""Number the combinations of states that occur, at a cost that ignores those that do not."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Ints

_MAX_KEY = 2**62


def _fits_array(span: int, n_keys: int) -> bool:
    """Whether an array with a slot for every possible key beats a hash table."""
    return span <= max(4096, 8 * n_keys)


def _group(keys: Ints, span: int) -> tuple[Ints, Ints]:
    if not _fits_array(span, len(keys)):
        keys, found = pd.factorize(keys)
        span = len(found)
    slots = np.full(span, -1)
    slots[keys] = np.arange(len(keys))
    present = np.flatnonzero(slots >= 0)
    examples = slots[present]
    slots[present] = np.arange(len(present))
    return slots.take(keys), examples


def _ranked(keys: Ints, span: int) -> tuple[Ints, Ints]:
    """The distinct keys in order, and each key's place among them."""
    if not _fits_array(span, len(keys)):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (present.cumsum() - 1).take(keys)


def distinct(columns: Sequence[Ints | Bools], n_rows: int) -> tuple[Ints, Ints]:
    """Group equal rows of codes (-1 included): each row's group, and one row of each group."""
    keys: Ints = np.zeros(n_rows, dtype=np.int64)
    span = 1
    for column in columns:
        size = int(column.max(initial=0)) + 2
        if span * size > _MAX_KEY:
            keys, examples = _group(keys, span)
            span = len(examples)
        keys *= size
        keys += column + 1
        span *= size
    return _group(keys, span)


def members(groups: Ints) -> list[Ints]:
    """The rows of each group that `distinct` found."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def _keys(prefixes: Ints, codes: Ints, width: int) -> Ints:
    keys: Ints = np.multiply(prefixes, width, dtype=np.int64) + (width + 1) + codes
    return keys


class Pairs:
    """Numbers the (prefix, code) pairs that occur. A pair with -1 in it has the number -1."""

    def __init__(self, found: Ints, span: int, width: int) -> None:
        self._found, self._width = found, width
        self._numbers = None
        if _fits_array(span, len(found) // 2):
            self._numbers = np.full(span, -1, dtype=np.int32)
            self._numbers[found] = np.arange(len(found))

    @classmethod
    def of(cls, prefixes: Ints, n_prefixes: int, codes: Ints, n_states: int) -> tuple[Self, Ints]:
        """The numbering, and the number of each pair that it was made from."""
        width = n_states + 2  # room for -1, and for any code past the last
        span, known = (n_prefixes + 1) * width, (prefixes >= 0) & (codes >= 0)
        numbers = np.full(len(known), -1, dtype=np.int32)
        found, numbers[known] = _ranked(_keys(prefixes, codes, width)[known], span)
        return cls(found, span, width), numbers

    def __len__(self) -> int:
        return len(self._found)

    def find(self, prefixes: Ints, codes: Ints) -> Ints:
        """The number of each pair, or -1 if it did not occur. The arguments broadcast."""
        keys = _keys(prefixes, np.minimum(codes, self._width - 2), self._width)
        if self._numbers is not None:
            return self._numbers.take(keys)
        # A hash table would take five times the memory. In order, the search stays in the cache.
        numbers = np.full(keys.size, -1, dtype=np.int32)
        asked = np.flatnonzero(keys.ravel() >= self._width)
        if len(self._found):
            asked = asked[np.argsort(keys.ravel()[asked])]
            wanted = keys.ravel()[asked]
            places = np.searchsorted(self._found, wanted).clip(max=len(self._found) - 1)
            numbers[asked] = np.where(self._found[places] == wanted, places, -1)
        return numbers.reshape(keys.shape)

    def parts(self) -> tuple[Ints, Ints]:
        """The prefix and the code of each numbered pair."""
        prefixes, codes = np.divmod(self._found, self._width)
        return prefixes - 1, codes - 1


class Trie:
    """Numbers the combinations of the first 0, 1, 2, ... columns that occur in some rows."""

    def __init__(self, steps: Sequence[Pairs]) -> None:
        self._steps = steps
        self.n_combinations = [1, *map(len, steps)]

    @classmethod
    def of(cls, rows: Ints, sizes: Sequence[int]) -> tuple[Self, list[Ints]]:
        """The numbering, and the numbers of `rows` at each depth."""
        steps: list[Pairs] = []
        walked: list[Ints] = [np.zeros(len(rows), dtype=np.intp)]
        for codes, size in zip(rows.T, sizes, strict=True):
            step, numbers = Pairs.of(walked[-1], len(steps[-1]) if steps else 1, codes, size)
            steps.append(step)
            walked.append(numbers)
        return cls(steps), walked

    def walk(self, columns: Sequence[Ints]) -> Iterator[Ints]:
        """The number at each depth, from 0 up; -1 from where a row leaves those that occurred."""
        numbers: Ints = np.zeros(1, dtype=np.intp)
        yield numbers
        for step, codes in zip(self._steps, columns, strict=False):
            numbers = step.find(numbers, codes)
            yield numbers
