"""The one training loop, for every architecture and any number of processes.

`parts.py` takes the steps. Here an epoch is judged, the gate is fitted, and each part is paced.
"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from kgml.classifiers.wbdf.layers.attention import Gate
from kgml.classifiers.wbdf.layers.batch import Batch
from kgml.classifiers.wbdf.layers.net import Net
from kgml.classifiers.wbdf.plan import Schedule
from kgml.classifiers.wbdf.scoring import row_losses, weighted_loss, with_offsets
from kgml.classifiers.wbdf.training import averaging
from kgml.classifiers.wbdf.training.calibration import calibrate_parts, fit_gate, fit_sharpness
from kgml.classifiers.wbdf.training.optimizers import Optimizer
from kgml.classifiers.wbdf.training.pace import LowestLoss, Pace, Standing
from kgml.classifiers.wbdf.training.parts import (
    WHOLE,
    Course,
    PartTrainer,
    Stretch,
    keep_memory_mapped,
)
from kgml.classifiers.wbdf.training.shuffling import MixedBatches
from kgml.classifiers.wbdf.training.workers import Team, Workers
from kgml.classifiers.wbdf.world import World
from kgml.errors import KgmlError

Epoch: TypeAlias = dict[str, Any]

STEPS_IN_A_ROUND = 500  # after which all the parts are level, and a checkpoint can be saved
_PROBE_ROWS = 1000
_ATTENTION_THAT_COUNTS = 0.05  # a part with less does not move the joined loss


@dataclass
class Progress:
    """With the weights, all that a run needs to go on."""

    paces: dict[str, Pace]  # of the parts that train apart, or of the whole net
    step: int = 0
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    sharpness: float = 1.0


@dataclass(frozen=True)
class _Joined:
    """The net on the validation rows, once its gate and its sharpness are fitted to them."""

    logits: Tensor  # (rows, C)
    sharpness: float
    losses: Tensor  # (rows,)
    part_losses: Tensor | None  # (P, rows), under a gate
    attention: dict[str, float]


class Trainer:
    """Trains `net`. `average` is a running average of its weights, which predicts better.

    Under a gate, parts that share no weights train apart: each stops by itself.
    """

    def __init__(
        self,
        net: Net,
        *,
        schedule: Schedule,
        batches: MixedBatches,
        validation: Batch,
        world: World,
        seed: int,
    ) -> None:
        self.net, self.schedule, self.world = net.to(world.device), schedule, world
        self.validation = validation.to(world.device)
        n_probed = min(math.ceil(_PROBE_ROWS / schedule.batch_size), schedule.steps_per_epoch)
        self._probe = Batch.concatenate(list(islice(batches.after(0), n_probed))).to(world.device)
        self._apart = isinstance(net.attention, Gate) and net.embeddings is None
        paths = {name: f"parts.{name}" for name in net.parts} if self._apart else {WHOLE: ""}
        optimizers = {
            name: Optimizer(net, path, schedule=schedule, half=world.half)
            for name, path in paths.items()
        }
        # Averaging a sparse table would touch all of its rows, so the two nets share it.
        shared: dict[int, object] = {id(t): t for o in optimizers.values() for t in o.sparse}
        shared |= {id(fitted): fitted for fitted in net.attention.buffers()}
        self.average = copy.deepcopy(net, shared)
        checked = self.validation[world.own(len(validation))], self._probe
        course = Course(schedule, batches, checked, (seed, world.rank), world.device, world.half)
        self.parts = {
            name: PartTrainer(name, net, self.average, optimizer, course)
            for name, optimizer in optimizers.items()
        }
        self.best: dict[str, Tensor] = {}
        self._best_parts = {n: _weights(part) for n, part in net.parts.items() if self._apart}
        self._lowest = {n: LowestLoss(self.validation.weights, world) for n in (WHOLE, *net.parts)}
        loss_of_shares = _loss_without_columns(validation)
        self.progress = Progress({name: Pace(schedule.patience, loss_of_shares) for name in paths})

    @property
    def finished(self) -> bool:
        epochs = len(self.progress.history)
        return epochs >= self.schedule.epochs or (epochs > 0 and not self._training())

    def _training(self) -> dict[str, PartTrainer]:
        paces = self.progress.paces
        return {n: part for n, part in self.parts.items() if part.trains and not paces[n].stopped}

    def rounds(self, workers: Workers, advance: Callable[[float], None]) -> Iterator[Epoch | None]:
        """Train, yielding after each round of steps: the epoch's record if it ended one, else None.

        `advance` is told of the steps as they are taken.
        """
        keep_memory_mapped()
        with _one_thread() if self._apart else nullcontext(), workers.sharing(self.parts) as team:
            for name in self.parts.keys() - self._training().keys():
                self.parts[name].score()
            together = None
            if self.world.size > 1:
                together = averaging.Averaging([*self.parts.values()], self.world)
            while not self.finished:
                ends_epoch = self._round(team, together, advance)
                yield self._end_epoch() if ends_epoch else None
        self.average.load_state_dict(self.best)

    def _round(
        self, team: Team, together: averaging.Averaging | None, advance: Callable[[float], None]
    ) -> bool:
        """Returns whether it ended an epoch. Then the parts have scored the checked rows."""
        progress, training, length = self.progress, self._training(), self.schedule.steps_per_epoch
        most = STEPS_IN_A_ROUND if together is None else averaging.STEPS_BETWEEN
        left = length - progress.step % length
        start, progress.step = progress.step, progress.step + min(left, most)
        ends_epoch = left <= most
        scored = ends_epoch and together is None
        team.run(
            [Stretch(n, start, progress.step, progress.paces[n].rate, scored) for n in training],
            advance,
        )
        if together is not None and training:
            together([*training.values()])
            for part in training.values() if ends_epoch else ():
                part.score()
        return ends_epoch

    def _end_epoch(self) -> Epoch:
        progress, net = self.progress, self.average
        record: Epoch = {"epoch": len(progress.history) + 1}
        sharpness, kept = 1.0, True
        if len(self.validation):
            sharpness, standing = self._validate(record)
            kept = standing.as_good or not self.schedule.patience
        probed = torch.cat([part.logits[1] for part in self.parts.values()], dim=1)
        record["training_loss"] = self._loss(net.join(probed).logits, self._probe)
        if not math.isfinite(record["training_loss"]):
            raise KgmlError("Training diverged. Lower the learning rate.")
        if kept:
            progress.best_epoch, progress.sharpness = record["epoch"], sharpness
            self.best = _weights(net)
        progress.history.append(record)
        return record

    def _validate(self, record: Epoch) -> tuple[float, Standing]:
        """Fit the gate, set the paces and fill in the record. Returns the logits' sharpness too."""
        net, rows = self.average, self.validation
        joined = self._joined()
        if joined.part_losses is not None:
            standings = {
                name: self._lowest[name].record(losses)
                for name, losses in zip(net.parts, joined.part_losses, strict=True)
            }
            record["part_losses"] = {name: each.loss for name, each in standings.items()}
            if self._apart and self._pace_parts(standings, joined, record["epoch"]):
                joined = self._joined()
        standing = self._lowest[WHOLE].record(joined.losses)
        record["validation_loss"] = standing.loss
        if not rows.is_amount:
            right = with_offsets(joined.logits, rows).argmax(dim=1) == rows.labels
            record["validation_accuracy"] = float(right.float() @ rows.weights / rows.weights.sum())
        record["attention"] = joined.attention
        if not self._apart:
            self.progress.paces[WHOLE].record(standing)
        return joined.sharpness, standing

    @torch.no_grad()
    def _joined(self) -> _Joined:
        """Judged after calibration, or a model that is merely too sure would be stopped early."""
        net, rows, gate = self.average, self.validation, self.average.attention
        parts, part_losses = self._validation_logits(), None
        if isinstance(gate, Gate):
            calibrate_parts(gate, parts, rows)
            part_losses = row_losses((parts * gate.sharpness[:, None]).transpose(0, 1), rows)
            with torch.enable_grad():
                fit_gate(gate, parts, rows)
        output = net.join(parts)
        sharpness = fit_sharpness(output.logits, rows)
        logits = sharpness * output.logits
        shares = [
            self.world.mean(rows.weights @ a / rows.weights.sum()) for a in output.attention.T
        ]
        attention = dict(zip(net.parts, shares, strict=True))
        return _Joined(logits, sharpness, row_losses(logits, rows), part_losses, attention)

    def _validation_logits(self) -> Tensor:
        """(rows, P, C). Each process has scored its own share of the rows."""
        own = torch.cat([part.logits[0] for part in self.parts.values()], dim=1)
        whole = own.new_zeros(len(self.validation), *own.shape[1:])
        whole[self.world.own(len(whole))] = own
        return self.world.add_up(whole)

    def _pace_parts(self, standings: Mapping[str, Standing], joined: _Joined, epoch: int) -> bool:
        """A part that stops goes back to the weights that it kept. Returns whether any did."""
        paces, went_back = self.progress.paces, False
        epochs_left = self.schedule.epochs - epoch
        lead = min(*(s.loss for s in standings.values()), *(pace.best for pace in paces.values()))
        falling = self._lowest[WHOLE].standing(joined.losses).fell
        for name in self._training() if self.schedule.patience else ():
            standing, part = standings[name], self.average.parts[name]
            paces[name].record(
                standing,
                behind=(standing.loss - lead) / max(epochs_left, 1),
                helps=falling and joined.attention[name] >= _ATTENTION_THAT_COUNTS,
            )
            if standing.as_good:
                self._best_parts[name] = _weights(part)
            elif paces[name].stopped or not epochs_left:
                part.load_state_dict(self._best_parts[name])
                self.parts[name].score()
                went_back = True
        return went_back

    def _loss(self, logits: Tensor, rows: Batch) -> float:
        return self.world.mean(weighted_loss(logits.detach(), rows) / rows.weights.sum())

    def state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = {
            f"{holder}/{name}": tensor
            for holder, held in (self._live() | {"best": self.best}).items()
            for name, tensor in held.items()
        }
        return asdict(self.progress), tensors

    @torch.no_grad()
    def restore(self, progress: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> None:
        paces = {name: Pace(**pace) for name, pace in progress["paces"].items()}
        self.progress = Progress(**{**progress, "paces": paces})
        for holder, held in self._live().items():
            for name, tensor in held.items():
                tensor.copy_(tensors[f"{holder}/{name}"])
        self.best = {
            n.removeprefix("best/"): t for n, t in tensors.items() if n.startswith("best/")
        }

    def _live(self) -> dict[str, Mapping[str, Tensor]]:
        states = {name: dict(enumerate(part.state())) for name, part in self.parts.items()}
        return {
            **{f"part-{n}": {str(i): t for i, t in own.items()} for n, own in states.items()},
            **{f"best-{name}": weights for name, weights in self._best_parts.items()},
            "lowest": {name: lowest.losses for name, lowest in self._lowest.items()},
            "gate": dict(self.net.attention.named_buffers()),
        }


@contextmanager
def _one_thread() -> Iterator[None]:
    """The order of a sum follows the number of threads, and a result must not follow the cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _loss_without_columns(rows: Batch) -> float:
    """Of predicting the class shares, or the mean amount, for every row."""
    if rows.is_amount:
        shares = rows.weights / rows.weights.sum()
        return float(shares @ (rows.labels - shares @ rows.labels).square()) / 2
    counts = torch.bincount(rows.labels, rows.weights)
    return float(torch.special.entr(counts / counts.sum()).sum())


def _weights(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}
