"""Running a net over rows without training it, and its loss."""

from collections.abc import Iterable
from itertools import chain

import torch
from torch import Tensor

from kgml.classifiers.wbdf.layers.batch import Batch, rows_at_once
from kgml.classifiers.wbdf.layers.net import Net, Output


@torch.no_grad()
def part_logits(net: Net, rows: Batch, only: Iterable[str] | None = None) -> Tensor:
    """(rows, P, C) for any number of rows, on the net's device."""
    net.eval()
    device = next(chain(net.parameters(), net.buffers()), rows.codes).device
    size = rows_at_once(rows.codes.shape[1])
    starts = range(0, max(len(rows), 1), size)
    return torch.cat([net.part_logits(rows[i : i + size].to(device), only=only) for i in starts])


@torch.no_grad()
def run_net(net: Net, rows: Batch) -> Output:
    """The net's output for any number of rows, on the CPU."""
    return Output(*(tensor.cpu() for tensor in net.join(part_logits(net, rows))))


def with_offsets(logits: Tensor, rows: Batch) -> Tensor:
    return logits + rows.offsets if rows.offsets.shape[1] else logits


def row_losses(logits: Tensor, rows: Batch) -> Tensor:
    """Eq. 9 for each row: (rows,) from (rows, C) logits, or (P, rows) from the parts' (P, rows, C).

    An amount's loss is half its squared error.
    """
    if rows.is_amount:
        return (logits[..., 1] - logits[..., 0] - rows.labels).square() / 2
    # With the few classes outermost, the softmax runs over contiguous rows.
    log_probs = with_offsets(logits, rows).transpose(-1, -2).contiguous().log_softmax(dim=-2)
    return -log_probs.gather(-2, rows.labels.expand(*logits.shape[:-2], 1, -1)).squeeze(-2)


def weighted_loss(logits: Tensor, rows: Batch) -> Tensor:
    """The sum of `row_losses`, with the rows' weights."""
    return (row_losses(logits, rows) * rows.weights).sum()
