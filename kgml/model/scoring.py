"""Running a net over rows without training it, and calibrating its logits."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from kgml.nn.batch import Batch
from kgml.nn.net import Net, Output

_ROWS_AT_ONCE = 1024  # small enough for the CIN's products to stay in cache
_PULL_TO_ONE = 10.0  # keeps a few, perfectly classified rows from sharpening without end


@torch.no_grad()
def run_net(net: Net, rows: Batch) -> Output:
    """The net's output for any number of rows, on the CPU."""
    net.eval()
    device = next(net.parameters(), rows.codes).device
    outputs = [
        net(rows[start : start + _ROWS_AT_ONCE].to(device))
        for start in range(0, max(len(rows), 1), _ROWS_AT_ONCE)
    ]
    return Output(*(torch.cat(pieces).cpu() for pieces in zip(*outputs, strict=True)))


def with_offsets(logits: Tensor, rows: Batch) -> Tensor:
    return logits + rows.offsets if rows.offsets.shape[1] else logits


def weighted_loss(logits: Tensor, rows: Batch) -> Tensor:
    """Eq. 9, summed over the rows with their weights."""
    return cross_entropy(with_offsets(logits, rows), rows.labels, reduction="none") @ rows.weights


def fit_sharpness(logits: Tensor, rows: Batch) -> float:
    """The factor on the logits (one over the temperature) with the least loss, by Newton's method."""
    weights, sharpness = rows.weights / rows.weights.mean(), 1.0
    own = logits.gather(1, rows.labels[:, None]).flatten()
    for _ in range(8):
        chances = with_offsets(sharpness * logits, rows).softmax(dim=1)
        mean = (chances * logits).sum(dim=1)
        variance = (chances * (logits - mean[:, None]).square()).sum(dim=1)
        slope = float((mean - own) @ weights) + _PULL_TO_ONE * (sharpness - 1)
        step = slope / (float(variance @ weights) + _PULL_TO_ONE)
        sharpness = min(max(sharpness - step, sharpness / 2), sharpness * 2)
    return sharpness
