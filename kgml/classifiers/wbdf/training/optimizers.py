"""How each kind of weight is updated.

Departure from the paper, which has one optimiser: the kinds overfit at different speeds.
"""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from kgml.classifiers.wbdf.layers.net import Net
from kgml.classifiers.wbdf.plan import Schedule

_MOMENTUM = 0.9
_DECAY = 0.05
_MAX_MUON_ENTRIES = 2**20  # past this, evening out a matrix would be most of a step
_MAX_STACKED_SIDE = 128  # up to here, calls cost more than their arithmetic


class SparseAdagrad:
    """Adagrad that touches only the rows of a table that the batch looked up.

    It squares each example's gradient on its own, where torch.optim.Adagrad first sorts and sums
    the repeats, which takes longer than the whole step. `prior` slows rows that were rarely seen.
    """

    def __init__(self, table: Tensor, *, rate: float, prior: float) -> None:
        self.table, self.rate = table, rate
        self.squares = torch.full((len(table),), prior, device=table.device)

    def step(self, scale: float) -> None:
        assert self.table.grad is not None
        rows, values = self.table.grad._indices()[0], self.table.grad._values()
        # A product with ones, since `sum` is slow along so short an axis.
        self.squares.scatter_add_(0, rows, values.square() @ values.new_ones(values.shape[1]))
        rates = self.squares.index_select(0, rows).rsqrt_().mul_(-self.rate * scale)
        steps = values * rates[:, None]
        if values.shape[1] == 1:
            self.table.view(-1).scatter_add_(0, rows, steps.view(-1))
        else:
            self.table.index_add_(0, rows, steps)


class Muon:
    """Momentum whose singular values are evened out (Jordan et al., 2024), for hidden layers.

    torch.optim.Muon always works in bfloat16, which is very slow on most CPUs. `matrices` go
    through as one stack, padded with zeros, which stay zero and change nothing.
    """

    def __init__(self, matrices: list[Tensor], *, rate: float, decay: float, half: bool) -> None:
        self.matrices, self.rate, self.decay = matrices, rate, decay
        self.dtype = torch.bfloat16 if half else torch.float32
        shape = [max(matrix.shape[axis] for matrix in matrices) for axis in (0, 1)]
        self.momentum = matrices[0].new_zeros(len(matrices), *shape)
        self.state = [self.momentum]
        self._gradients = torch.zeros_like(self.momentum)
        self._slots = [self._gradients[i, : len(m), : m.shape[1]] for i, m in enumerate(matrices)]

    def step(self, scale: float) -> None:
        for slot, matrix in zip(self._slots, self.matrices, strict=True):
            assert matrix.grad is not None
            slot.copy_(matrix.grad)
        self.momentum.lerp_(self._gradients, 1 - _MOMENTUM)
        update = self._gradients.lerp_(self.momentum, _MOMENTUM)
        update.div_(torch.linalg.matrix_norm(update, keepdim=True).clamp(min=1e-7))
        update.copy_(_evened_out(update.to(self.dtype).squeeze(0)))
        rate = self.rate * scale
        for slot, matrix in zip(self._slots, self.matrices, strict=True):
            # The factor gives a step the size of Adam's, so that their rates compare.
            size = 0.2 * max(matrix.shape) ** 0.5
            matrix.mul_(1 - rate * self.decay).add_(slot, alpha=-rate * size)


def _evened_out(update: Tensor) -> Tensor:
    """Newton-Schulz iterations on a matrix, or a stack. A fourth trained no better."""
    if update.shape[-2] > update.shape[-1]:
        return _evened_out(update.mT).mT
    add_product = torch.addmm if update.ndim == 2 else torch.baddbmm
    for _ in range(3):
        gram = update @ update.mT
        polynomial = add_product(gram, gram, gram, beta=-4.775, alpha=2.0315)
        update = add_product(update, polynomial, update, beta=3.4445)
    return update


class AdamW:
    """PyTorch's fused kernel, without torch.optim.AdamW, whose first use costs seconds."""

    def __init__(self, weights: list[Tensor], *, rate: float, decay: float) -> None:
        self.weights, self.rate, self.decay = weights, rate, decay
        self.means = [torch.zeros_like(each) for each in weights]
        self.squares = [torch.zeros_like(each) for each in weights]
        self.steps = [each.new_zeros(()) for each in weights]
        self.state = [*self.means, *self.squares, *self.steps]

    def step(self, scale: float) -> None:
        gradients = [torch.zeros_like(w) if w.grad is None else w.grad for w in self.weights]
        adamw(
            *(self.weights, gradients, self.means, self.squares, [], self.steps),
            fused=True,
            amsgrad=False,
            beta1=_MOMENTUM,
            beta2=0.98,
            lr=self.rate * scale,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )


Rule: TypeAlias = SparseAdagrad | Muon | AdamW


class Optimizer:
    """A rule for each trainable weight of the net, or of the module at the path `within`.

    It expects the gradient of a loss summed over the batch.
    """

    def __init__(self, net: Net, within: str = "", *, schedule: Schedule, half: bool) -> None:
        self.sparse: list[Tensor] = []
        self.dense: list[Tensor] = []
        self._rules: list[Rule] = []
        self._begun: dict[Rule, Future[None]] = {}  # in this step, on a second thread
        self._scale = 0.0
        rate = schedule.learning_rate
        by_rate_and_decay: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
        stacks: dict[str, list[Tensor]] = defaultdict(list)
        for path, weights in net.get_submodule(within).named_parameters(within):
            if not weights.requires_grad:
                continue
            sparse = getattr(net.get_submodule(path.rpartition(".")[0]), "sparse", False)
            (self.sparse if sparse else self.dense).append(weights)
            if sparse and "embeddings" in path:
                self._rules.append(SparseAdagrad(weights, rate=5 * rate, prior=0.1))
            elif sparse:
                self._rules.append(SparseAdagrad(weights, rate=1.5 * rate, prior=10.0))
            elif "embeddings" in path:
                by_rate_and_decay[5 * rate, schedule.embedding_decay].append(weights)
            elif ".broad." in path:
                by_rate_and_decay[0.1 * rate, _DECAY].append(weights)
            elif ".hidden." in path and weights.ndim == 2 and weights.numel() <= _MAX_MUON_ENTRIES:
                stacks["small" if max(weights.shape) <= _MAX_STACKED_SIDE else path].append(weights)
            else:
                decay = _DECAY if weights.ndim > 1 else 0.0
                by_rate_and_decay[rate, decay].append(weights)
        self._rules += [
            Muon(matrices, rate=2 * rate, decay=schedule.hidden_decay, half=half)
            for matrices in stacks.values()
        ]
        self._rules += [AdamW(w, rate=r, decay=d) for (r, d), w in by_rate_and_decay.items()]

    def descend(self, loss: Tensor, scale: float) -> None:
        """Update every weight at `scale` times its rate."""
        self._scale = scale
        loss.backward()
        # The second thread takes its rules from the front, and this one from the back.
        for rule in reversed([*self._begun]):
            if self._begun[rule].cancel():
                self._update(rule)
        for rule in self._rules:
            if rule not in self._begun:
                self._update(rule)
        for update in self._begun.values():
            if not update.cancelled():
                update.result()
        self._begun.clear()
        for weights in (*self.sparse, *self.dense):
            weights.grad = None

    @torch.no_grad()
    def _update(self, rule: Rule) -> None:
        rule.step(self._scale)

    @contextmanager
    def overlapped(self) -> Iterator[None]:
        """A second thread updates each large layer while the backward pass goes on to the next.

        Those updates are up to half of a step. Unlike PyTorch's own threads, which reorder sums,
        this changes no result.
        """
        with ThreadPoolExecutor(1) as thread, ExitStack() as hooks:

            def begin(rule: Muon, _: Tensor) -> None:
                self._begun[rule] = thread.submit(self._update, rule)

            for rule in self._rules:
                if isinstance(rule, Muon) and len(rule.matrices) == 1:
                    layer: Any = rule.matrices[0]
                    hook = layer.register_post_accumulate_grad_hook(partial(begin, rule))
                    hooks.callback(hook.remove)
            yield

    @property
    def sparse_rules(self) -> list[SparseAdagrad]:
        return [rule for rule in self._rules if isinstance(rule, SparseAdagrad)]

    def dense_state(self) -> list[Tensor]:
        return [
            t for rule in self._rules if not isinstance(rule, SparseAdagrad) for t in rule.state
        ]
