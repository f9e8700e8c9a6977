"""Encoded rows in random order, from files that any process of the run can map."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from pathlib import Path

import numpy as np
import torch

from kgml.classifiers.wbdf.layers.batch import Batch

BUCKET_BYTES = 2**27
_GATHERED_ROWS = 8192  # at a time, so that a batch is a slice


class ShuffledRows:
    """A two-pass shuffle: deal the rows into random buckets, then permute one bucket at a time.

    Every bucket is a uniform sample of the table, even if the file is sorted by class.
    """

    def __init__(self, *, expected_rows: int, folder: Path, seed: Sequence[int]) -> None:
        self._expected_rows, self._folder, self._seed = expected_rows, folder, tuple(seed)
        self._dealer = np.random.default_rng(seed)
        self._like: Batch | None = None  # no rows, but their types and widths
        self._lengths: list[int] = []
        self.total_weight = 0.0

    def __len__(self) -> int:
        return sum(self._lengths)

    def add(self, rows: Batch) -> None:
        if not len(rows):
            return
        if self._like is None:
            self._like = rows[:0].map(torch.clone)
            row_bytes = sum(tensor.nbytes for tensor in rows.tensors().values()) / len(rows)
            self._lengths = [0] * math.ceil(self._expected_rows * row_bytes / BUCKET_BYTES)
            self._folder.mkdir(exist_ok=True)
        self.total_weight += float(rows.weights.sum(dtype=torch.float64))
        n_buckets = len(self._lengths)
        if n_buckets == 1:
            self._append(0, rows)
            return
        dealt = torch.from_numpy(self._dealer.permutation(len(rows)))
        first = int(self._dealer.integers(n_buckets))
        for turn, hand in enumerate(dealt.tensor_split(min(n_buckets, len(rows)))):
            self._append((first + turn) % n_buckets, rows[hand])

    def _append(self, bucket: int, rows: Batch) -> None:
        for name, tensor in rows.tensors().items():
            with (self._folder / f"{bucket}-{name}").open("ab") as file:
                file.write(tensor.numpy().tobytes())
        self._lengths[bucket] += len(rows)

    def _mapped(self, bucket: int) -> Batch:
        assert self._like is not None
        n_rows, tensors = self._lengths[bucket], {}
        for name, like in self._like.tensors().items():
            shape, path = (n_rows, *like.shape[1:]), str(self._folder / f"{bucket}-{name}")
            size = math.prod(shape)
            flat = torch.from_file(path, size=size, dtype=like.dtype) if size else like
            tensors[name] = flat.view(shape)
        return Batch(**tensors)

    def batches(self, size: int, *, skip: int = 0) -> Iterator[Batch]:
        """Batches of exactly `size` rows, pass after pass, starting after `skip` of them."""
        left: list[Batch] = []
        for block in self._blocks(skip * size):
            start, needed = 0, size - sum(map(len, left))
            while len(block) - start >= needed:
                yield Batch.concatenate([*left, block[start : start + needed]])
                left, start, needed = [], start + needed, size
            left.append(block[start:])

    def _blocks(self, skip: int) -> Iterator[Batch]:
        passes, skip = divmod(skip, len(self))
        for lap in count(passes):
            for bucket in np.random.default_rng([*self._seed, lap]).permutation(len(self._lengths)):
                length = self._lengths[bucket]
                if skip < length:
                    rows, order = (
                        self._mapped(bucket),
                        _order((*self._seed, lap, bucket + 1), length),
                    )
                    yield from (rows[own] for own in order[skip:].split(_GATHERED_ROWS))
                skip = max(skip - length, 0)


@lru_cache(maxsize=4)
def _order(seed: tuple[int, ...], length: int) -> torch.Tensor:
    """Each part of a net reads the same pass, a stretch at a time."""
    return torch.from_numpy(np.random.default_rng(seed).permutation(length))


@dataclass(frozen=True)
class MixedBatches:
    """Batches in which each source holds its share of the rows, and of a weight that sums to 1."""

    sources: Sequence[tuple[ShuffledRows, float]]
    size: int

    def after(self, skip: int) -> Iterator[Batch]:
        streams, scales = [], []
        for rows, share in self.sources:
            taken = max(1, round(self.size * share))
            streams.append(rows.batches(taken, skip=skip))
            scales.append(share / taken * len(rows) / rows.total_weight)
        for batches in zip(*streams, strict=True):
            weights = [b.weights * scale for b, scale in zip(batches, scales, strict=True)]
            yield Batch(**Batch.concatenate(batches).tensors() | {"weights": torch.cat(weights)})
