"""Number the combinations of states that occur, at a cost that ignores those that do not."""

from collections.abc import Iterator, Sequence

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


def _distinct_sorted(keys: Ints, span: int) -> Ints:
    if _fits_array(span, len(keys)):
        return np.flatnonzero(np.bincount(keys))
    keys = np.sort(keys)
    return keys.compress(np.diff(keys, prepend=-1) != 0)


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


class Pairs:
    """Numbers the (prefix, code) pairs that occur. A pair with -1 in it has the number -1."""

    def __init__(self, prefixes: Ints, n_prefixes: int, codes: Ints, n_states: int) -> None:
        self._width = n_states + 2  # room for -1, and for any code past the last
        span = (n_prefixes + 1) * self._width
        keys = self._keys(prefixes, codes)[(prefixes >= 0) & (codes >= 0)]
        self._found = _distinct_sorted(keys, span)
        self._numbers = None
        if _fits_array(span, len(self._found) // 2):
            self._numbers = np.full(span, -1, dtype=np.int32)
            self._numbers[self._found] = np.arange(len(self._found))

    def __len__(self) -> int:
        return len(self._found)

    def _keys(self, prefixes: Ints, codes: Ints) -> Ints:
        keys: Ints = np.multiply(prefixes, self._width, dtype=np.int64) + (self._width + 1) + codes
        return keys

    def find(self, prefixes: Ints, codes: Ints) -> Ints:
        """The number of each pair, or -1 if it did not occur. The arguments broadcast."""
        keys = self._keys(prefixes, np.minimum(codes, self._width - 2))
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
    """Numbers the combinations of the first 0, 1, 2, ... columns that occur in `rows`."""

    def __init__(self, rows: Ints, sizes: Sequence[int]) -> None:
        self._steps: list[Pairs] = []
        self.n_combinations = [1]
        numbers: Ints = np.zeros(len(rows), dtype=np.intp)
        for codes, size in zip(rows.T, sizes, strict=True):
            step = Pairs(numbers, self.n_combinations[-1], codes, size)
            numbers = step.find(numbers, codes)
            self._steps.append(step)
            self.n_combinations.append(len(step))

    def walk(self, columns: Sequence[Ints]) -> Iterator[Ints]:
        """The number at each depth, from 0 up; -1 from where a row leaves those that occurred."""
        numbers: Ints = np.zeros(1, dtype=np.intp)
        yield numbers
        for step, codes in zip(self._steps, columns, strict=False):
            numbers = step.find(numbers, codes)
            yield numbers
