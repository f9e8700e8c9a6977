"""The factorized part: the compressed interaction network (CIN) of Lian et al. (2018), Eq. 4."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from kgml.nn.batch import Batch, Sizes


class Factorized(nn.Module):
    """Layer k computes x^k[h] = sum over i and j of F^k[h, i, j] (x^(k-1)[i] * x^0[j])."""

    reads_embeddings = True

    def __init__(self, *, n_columns: int, sizes: Sizes, n_classes: int) -> None:
        super().__init__()
        self.filters = nn.ParameterList(
            torch.randn(after, before, n_columns) / (before * n_columns) ** 0.5
            for before, after in pairwise((n_columns, *sizes.cin))
        )
        self.output = nn.Linear(sum(sizes.cin), n_classes)

    def forward(self, batch: Batch, embedded: Tensor) -> Tensor:
        """(B, p, d) embeddings to (B, C) logits."""
        # With rows innermost, (maps, d, B), every product below runs over contiguous memory.
        first = embedded.permute(1, 2, 0).contiguous()
        maps, pooled = first, []
        *inner, last = self.filters
        for filters in inner:
            mixed = filters.transpose(1, 2).flatten(0, 1) @ maps.flatten(1)
            maps = (mixed.view(len(filters), *first.shape) * first).sum(dim=1)
            pooled.append(maps.sum(dim=1).T)
        # The last layer is only ever pooled, so sum over d before its filters, not after.
        products = torch.bmm(maps.permute(2, 0, 1).contiguous(), embedded.transpose(1, 2))
        pooled.append(products.flatten(1) @ last.flatten(1).T)
        logits: Tensor = self.output(torch.cat(pooled, dim=1))
        return logits
