"""The broad part: the BIN's logits, as counted or with trained tables (Eq. 5 to 7)."""

from typing import Literal, TypeAlias

import torch
from torch import Tensor, nn

from kgml.classifiers.wbdf.layers.batch import Batch

BroadForm: TypeAlias = Literal["frozen", "eq7", "eq6"]


class Broad(nn.Module):
    """The frozen BIN. Its logits are computed once, and come with the batch."""

    reads_embeddings = False

    def forward(self, batch: Batch, embedded: Tensor | None = None) -> Tensor:
        """(B, C) logits."""
        return batch.bin_logits


class MeanOfBins(nn.Module):
    """For an amount: the mean that a BIN's classes give, which are its bins, as two logits."""

    reads_embeddings = False
    logits: Tensor  # (bins, 2), of each bin's mean

    def __init__(self, broad: Broad, logits: Tensor) -> None:
        super().__init__()
        self.broad = broad
        self.register_buffer("logits", logits, persistent=False)

    def forward(self, batch: Batch, embedded: Tensor | None = None) -> Tensor:
        """(B, 2) logits."""
        bins: Tensor = self.broad(batch)
        return bins.softmax(dim=1) @ self.logits


class TrainedBroad(Broad):
    """The counted logits, plus what training has changed in each cell that a row meets.

    `counted` (N, C) holds log theta of N cells under each class. `groups` (N, C) numbers the
    distribution that each entry belongs to, and the entries of a group sum to 1. Cell 0 stands
    for "no cell", and `single` (N,) is false for it and for cells that lump unseen states.
    `places` (C,) says where the network's classes stand among the model's.
    """

    counted: Tensor
    groups: Tensor
    single: Tensor
    places: Tensor

    def __init__(
        self, *, form: BroadForm, counted: Tensor, groups: Tensor, single: Tensor, places: Tensor
    ) -> None:
        super().__init__()
        self.form = form
        self.n_groups = int(groups.max()) + 1
        self.register_buffer("counted", counted, persistent=False)
        self.register_buffer("groups", groups, persistent=False)
        self.register_buffer("single", single, persistent=False)
        self.register_buffer("places", places, persistent=False)
        self.shift = nn.Parameter(torch.zeros_like(counted))

    def log_tables(self) -> Tensor:
        """(N, C). Eq. 6: b log theta, with b = 1 + shift. Eq. 7: a softmax within each group."""
        if self.form == "eq6":
            return self.counted * (1 + self.shift * self.single[:, None])
        free, groups = self.counted + self.shift, self.groups.flatten()
        totals = free.new_zeros(self.n_groups).index_add(0, groups, free.exp().flatten())
        return free - totals.log().index_select(0, groups).view_as(free)

    def forward(self, batch: Batch, embedded: Tensor | None = None) -> Tensor:
        """(B, C) logits."""
        change = self.log_tables() - self.counted
        met = change.index_select(0, batch.bin_cells.flatten())
        summed = met.unflatten(0, batch.bin_cells.shape).sum(dim=1)
        return batch.bin_logits.index_add(1, self.places, summed)
