"""Running a net over rows without training it, and its loss."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from kgml.nn.batch import Batch
from kgml.nn.net import Net, Output

_ROWS_AT_ONCE = 1024  # small enough for the CIN's products to stay in cache


@torch.no_grad()
def part_logits(net: Net, rows: Batch) -> Tensor:
    """(rows, P, C) for any number of rows, on the net's device."""
    net.eval()
    device = next(net.parameters(), rows.codes).device
    starts = range(0, max(len(rows), 1), _ROWS_AT_ONCE)
    return torch.cat([net.part_logits(rows[i : i + _ROWS_AT_ONCE].to(device)) for i in starts])


@torch.no_grad()
def run_net(net: Net, rows: Batch) -> Output:
    """The net's output for any number of rows, on the CPU."""
    return Output(*(tensor.cpu() for tensor in net.join(part_logits(net, rows))))


def with_offsets(logits: Tensor, rows: Batch) -> Tensor:
    return logits + rows.offsets if rows.offsets.shape[1] else logits


def weighted_loss(logits: Tensor, rows: Batch) -> Tensor:
    """Eq. 9, summed over the rows with their weights."""
    return cross_entropy(with_offsets(logits, rows), rows.labels, reduction="none") @ rows.weights
