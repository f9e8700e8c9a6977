"""The wide part: a linear model over every state and every pair of states (Eq. 1 and 2)."""

import torch
from torch import Tensor, nn

from kgml.classifiers.wbdf.layers.batch import Batch, Shape, Sizes, starts

_GOLDEN = 0x9E3779B1


class Wide(nn.Module):
    """With `order=1`, the linear term alone.

    Each column's commonest state is its baseline and has no weight, as in dummy coding. The
    model can express the same functions, and a row looks up only the crosses in which it is
    unusual, which in sparse tables are few.
    """

    reads_embeddings = False
    first_code: Tensor
    commonest: Tensor
    first_cross: Tensor
    columns: Tensor

    def __init__(
        self, *, shape: Shape, order: int = 2, most_weights: int = Sizes.wide_weights
    ) -> None:
        super().__init__()
        outputs = 1 if shape.n_classes == 2 else shape.n_classes
        states = torch.arange(sum(shape.sizes))
        # The cross of states a <= b is row first_cross[b] + a.
        first_cross = states * (states + 1) // 2 if order == 2 else torch.zeros_like(states)
        limit = most_weights // outputs
        if first_cross[-1] > limit:
            first_cross = (first_cross % 2**31 * _GOLDEN >> 16) % limit
        weights = torch.zeros(int(first_cross.max()) + len(states), outputs)
        self.table = nn.EmbeddingBag.from_pretrained(weights, False, mode="sum", sparse=True)
        self.bias = nn.Parameter(torch.zeros(shape.n_classes))
        self.register_buffer("first_code", starts(shape.sizes), persistent=False)
        self.register_buffer("commonest", torch.tensor(shape.commonest), persistent=False)
        self.register_buffer("first_cross", first_cross, persistent=False)
        # Crossed columns come first, so that a state's partners lie just before it.
        crossed = [c for c in range(shape.n_columns) if order == 2 and c not in shape.uncrossed]
        self.n_crossed = len(crossed)
        columns = crossed + sorted(set(range(shape.n_columns)) - set(crossed))
        self.register_buffer("columns", torch.tensor(columns), persistent=False)

    def forward(self, batch: Batch, embedded: Tensor | None = None) -> Tensor:
        """(B, C) logits."""
        columns = self.columns.expand(len(batch), -1)
        unusual = ((batch.codes != self.commonest) & (batch.codes != 0)).gather(1, columns)
        places = unusual.flatten().nonzero().flatten()
        states = (batch.codes + self.first_code).gather(1, columns).take(places)
        partners = unusual.long()
        partners[:, : self.n_crossed] *= partners[:, : self.n_crossed].cumsum(dim=1)
        per_row = partners.sum(dim=1)
        keys = self._crosses(states, partners.take(places))
        summed: Tensor = self.table(keys, per_row.cumsum(0) - per_row)
        if summed.requires_grad:
            # The loss's gradient comes back transposed, which makes looking its rows up slow.
            summed.register_hook(Tensor.contiguous)
        if summed.shape[1] == 1:
            summed = torch.cat([-summed, summed], dim=1) / 2
        return summed + self.bias

    def _crosses(self, states: Tensor, partners: Tensor) -> Tensor:
        """Pair each of the rows' `states`, laid end to end, with the `partners` that end at it."""
        later = torch.repeat_interleave(partners)
        shift = torch.arange(1, len(states) + 1, device=states.device) - partners.cumsum(0)
        earlier = shift.index_select(0, later).add_(torch.arange(len(later), device=later.device))
        firsts = self.first_cross.index_select(0, states)
        return firsts.index_select(0, later).add_(states.index_select(0, earlier))
