"""The factorized part: the compressed interaction network (CIN) of Lian et al. (2018), Eq. 4."""

from itertools import pairwise
from typing import Any, cast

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
        n_rows, n_columns, size = embedded.shape
        # With rows innermost, every product in a layer runs over contiguous memory.
        first = embedded.flatten(1).T.contiguous().view(n_columns, size * n_rows)
        maps, logits = first, self.output.bias[:, None]
        readers = self.output.weight.split([len(filters) for filters in self.filters], dim=1)
        for depth, (filters, reader) in enumerate(zip(self.filters, readers, strict=True), 1):
            # Only the output reads the last layer, so with few classes it makes one map a class.
            folds = depth == len(readers) and len(reader) < len(filters)
            maps = _layer(torch.tensordot(reader, filters, 1) if folds else filters, maps, first)
            pooled = maps.view(len(maps), size, n_rows).sum(dim=1)
            logits = logits + (pooled if folds else reader @ pooled)
        return logits.T


def _layer(filters: Tensor, maps: Tensor, first: Tensor) -> Tensor:
    """The product is symmetric. Its cost follows the second factor, so that is the smaller."""
    if len(maps) < len(first):
        filters, maps, first = filters.transpose(1, 2), first, maps
    return cast(Tensor, _Layer.apply(filters, maps, first))  # type: ignore[no-untyped-call]


class _Layer(torch.autograd.Function):
    """Filters (H, I, p), maps (I, N) and first (p, N) to maps (H, N).

    Autograd would fill five tensors of H * p * N numbers, where this fills two, in half the time.
    """

    @staticmethod
    def forward(context: Any, filters: Tensor, maps: Tensor, first: Tensor) -> Tensor:
        flat, first = filters.transpose(1, 2).flatten(0, 1), first.contiguous()
        product = flat @ maps  # in bfloat16 under autocast
        mixed = product.to(first.dtype).view(len(filters), *first.shape)
        context.save_for_backward(flat.to(product.dtype), maps.to(product.dtype), first, mixed)
        summed = first.new_zeros(len(filters), first.shape[1])
        for term, column in zip(mixed.unbind(1), first, strict=True):
            summed.addcmul_(term, column)
        return summed

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        flat, maps, first, mixed = context.saved_tensors
        upstream, of_first = gradients[0].contiguous(), torch.zeros_like(first)
        for term, row in zip(mixed, upstream, strict=True):
            of_first.addcmul_(term, row)
        of_mixed = (upstream[:, None] * first).flatten(0, 1).to(flat.dtype)
        of_filters = (of_mixed @ maps.T).view(len(mixed), len(first), -1).transpose(1, 2)
        return of_filters.to(first.dtype), (flat.T @ of_mixed).to(first.dtype), of_first
