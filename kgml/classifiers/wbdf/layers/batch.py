"""What a network is built from, and what it reads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor


@dataclass(frozen=True)
class Shape:
    """The input columns. Code 0 of each is for values that it has never seen."""

    sizes: tuple[int, ...]  # codes of each column, 0 included
    commonest: tuple[int, ...]  # the most frequent code of each column
    knots: tuple[int, ...]  # knots of each column's piecewise-linear embedding; 0 for none
    n_classes: int
    uncrossed: tuple[int, ...] = ()  # columns that the wide part pairs with no other

    @property
    def n_columns(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True)
class Sizes:
    embedding: int
    hidden: tuple[int, ...]
    cin: tuple[int, ...]
    dropout: float
    cross_layers: int = 3
    squeeze: int = 3  # the reduction of FiBiNET's squeeze-and-excitation layer, as published
    wide_weights: int = 2**22  # past this, the wide part's crosses share weights by hashing


@dataclass(frozen=True)
class Batch:
    """B rows, p columns of which q have knots, C classes, and F trainable tables of the BIN."""

    codes: Tensor  # (B, p) int32
    positions: Tensor  # (B, q) a number's place among its knots: 2.5 is midway from 2 to 3
    bin_logits: Tensor  # (B, C) the counted BIN's log posterior, or (B, 0) without a BIN
    bin_cells: Tensor  # (B, F) int32
    labels: Tensor  # (B,) int64 classes, or float32 standardised amounts
    weights: Tensor  # (B,)
    offsets: Tensor  # (B, C) added to the logits in the loss only, or (B, 0)

    def __len__(self) -> int:
        return self.codes.shape[0]

    @property
    def is_amount(self) -> bool:
        """Then a net's prediction is the second of its two logits, less the first."""
        return self.labels.is_floating_point()

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        return type(self)(**{name: change(tensor) for name, tensor in self.tensors().items()})

    def __getitem__(self, rows: slice | Tensor) -> Self:
        if isinstance(rows, slice):
            return self.map(lambda tensor: tensor[rows])
        return self.map(lambda tensor: tensor.index_select(0, rows))

    def to(self, device: torch.device) -> Self:
        return self if self.codes.device == device else self.map(lambda tensor: tensor.to(device))

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        tensors = [batch.tensors() for batch in batches]
        return cls(**{name: torch.cat([each[name] for each in tensors]) for name in tensors[0]})


def rows_at_once(n_columns: int) -> int:
    """The most rows for one pass through a net, whose memory grows with the pairs of columns."""
    return min(max(2**24 // n_columns**2, 4), 1024)


def starts(sizes: Sequence[int]) -> Tensor:
    """Where each column's rows begin in a table that all columns share."""
    counts = torch.tensor(sizes, dtype=torch.int64)
    return counts.cumsum(0) - counts
