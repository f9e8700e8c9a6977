"""What is fitted on held-out rows after each epoch: the gate, and the logits' sharpness."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from scipy.optimize import minimize
from threadpoolctl import ThreadpoolController
from torch import Tensor

from kgml.classifiers.wbdf.layers.attention import Gate
from kgml.classifiers.wbdf.layers.batch import Batch
from kgml.classifiers.wbdf.scoring import weighted_loss, with_offsets
from kgml.data.arrays import Floats

# Priors, in units of one row's loss. They decide only when the held-out rows are few.
_PULL_TO_ONE = 5.0
_PULL_TO_EQUAL = 0.4
_PULL_TO_CONSTANT = 1.0


def fit_sharpness(logits: Tensor, rows: Batch) -> float:
    """The factor on (rows, C) logits with the least loss: one over the temperature."""
    weights, sharpness = rows.weights / rows.weights.mean(), 1.0
    if rows.is_amount:
        predictions = logits[:, 1] - logits[:, 0]
        weights = weights / _noise(logits, rows)
        along = float(weights @ (predictions * rows.labels)) + _PULL_TO_ONE
        return max(along / (float(weights @ predictions.square()) + _PULL_TO_ONE), 0.0)
    # With the few classes outermost, every pass runs over contiguous rows.
    logits = logits.T.contiguous()
    own = logits.gather(0, rows.labels[None]).flatten()
    for _ in range(12):
        probabilities = with_offsets(sharpness * logits.T, rows).T.softmax(dim=0)
        mean = (probabilities * logits).sum(dim=0)
        variance = (probabilities * (logits - mean).square()).sum(dim=0)
        slope = float((mean - own) @ weights) + _PULL_TO_ONE * (sharpness - 1)
        newton_step = slope / (float(variance @ weights) + _PULL_TO_ONE)
        sharpness = min(max(sharpness - newton_step, sharpness * 0.6), sharpness * 2)
        if abs(newton_step) < 1e-3:
            break
    return sharpness


def _noise(logits: Tensor, rows: Batch) -> float:
    """An amount's mean squared error. Divided by it, a loss is in nats, as the priors are."""
    return max(2 * float(weighted_loss(logits, rows) / rows.weights.sum()), 1e-8)


def calibrate_parts(gate: Gate, logits: Tensor, rows: Batch) -> None:
    """Give each part's logits (rows, P, C) a sharpness of their own."""
    gate.sharpness.copy_(torch.tensor([fit_sharpness(part, rows) for part in logits.unbind(1)]))


def fit_gate(gate: Gate, logits: Tensor, rows: Batch) -> None:
    """The attention with the least loss, for logits (rows, P, C) whose parts are calibrated."""
    calibrated, signs = gate.read(logits)
    noise = min(_noise(part, rows) for part in calibrated.unbind(1)) if rows.is_amount else 1
    calibrated, signs = calibrated.permute(1, 2, 0).contiguous(), signs.T.contiguous()  # rows last
    rows = replace(rows, weights=rows.weights / rows.weights.mean() / noise)
    pull = torch.full_like(gate.weights, _PULL_TO_CONSTANT)
    pull[:, 0] = _PULL_TO_EQUAL

    def loss_and_gradient(values: Floats) -> tuple[float, Floats]:
        """The last value is a sharpness, since an average of good parts is too unsure."""
        free = pull.new_tensor(values, requires_grad=True)
        weights = free[:-1].view_as(pull)
        attention = (weights @ signs).softmax(dim=0) * free[-1].exp()
        loss = weighted_loss((calibrated * attention[:, None]).sum(dim=0).T, rows)
        loss = loss + (pull * weights.square()).sum() / 2 + _PULL_TO_ONE * free[-1].square() / 2
        return loss.item(), torch.autograd.grad(loss, free)[0].double().cpu().numpy()

    start = np.append(gate.weights.cpu().numpy().ravel(), 0.0)
    with _scipy_threads().limit(limits=1):
        best = minimize(
            loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxfun": 15}
        )
    gate.weights.copy_(torch.from_numpy(best.x[:-1]).view_as(pull))


@cache
def _scipy_threads() -> ThreadpoolController:
    """Once woken, these spin on the cores that PyTorch needs, and make a fit four times as slow."""
    return ThreadpoolController().select(internal_api="openblas")
