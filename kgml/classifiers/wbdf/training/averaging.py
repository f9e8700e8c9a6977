"""Several processes, each with rows of its own, as one net: local SGD (Stich, 2019).

Each takes whole batches by itself, and every few steps their weights are averaged. That is one
exchange where averaging gradients would need one a step, and no process repeats another's update.
"""

from collections.abc import Sequence

import torch

from kgml.classifiers.wbdf.training.parts import PartTrainer
from kgml.classifiers.wbdf.world import World

STEPS_BETWEEN = 32
_UNTOUCHED = 1e-12  # the weight of a row of a table that a process has not looked up


class Averaging:
    """It averages the optimisers' state too, so that any one process can save a checkpoint."""

    def __init__(self, parts: Sequence[PartTrainer], world: World) -> None:
        self._world = world
        self._squares = {
            rule: rule.squares.clone() for part in parts for rule in part.optimizer.sparse_rules
        }

    @torch.no_grad()
    def __call__(self, parts: Sequence[PartTrainer]) -> None:
        """A sparse table's row is weighted by what each process has learnt of it since the last
        time, its squared gradients (Agarwal et al., 2014). One that a single process has looked up
        then keeps its whole step."""
        dense = [tensor for part in parts for tensor in part.dense_state()]
        rules = [rule for part in parts for rule in part.optimizer.sparse_rules]
        learnt = [(rule.squares - self._squares[rule])[:, None] + _UNTOUCHED for rule in rules]
        own = [*dense, *learnt, *(rule.table * w for rule, w in zip(rules, learnt, strict=True))]
        flat = self._world.add_up(torch.cat([tensor.flatten() for tensor in own]))
        totals = [
            t.view_as(x) for t, x in zip(flat.split([*map(torch.numel, own)]), own, strict=True)
        ]

        for tensor, total in zip(dense, totals, strict=False):
            torch.div(total, self._world.size, out=tensor)
        weights, tables = totals[len(dense) :][: len(rules)], totals[len(dense) + len(rules) :]
        for rule, weight, table in zip(rules, weights, tables, strict=True):
            torch.div(table, weight, out=rule.table)
            rule.squares.copy_(self._squares[rule].add_(weight[:, 0]))
