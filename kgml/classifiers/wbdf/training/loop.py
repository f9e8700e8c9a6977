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
from kgml.classifiers.wbdf.scoring import weighted_loss, with_offsets
from kgml.classifiers.wbdf.training import averaging
from kgml.classifiers.wbdf.training.calibration import calibrate_parts, fit_gate, fit_sharpness
from kgml.classifiers.wbdf.training.optimizers import Optimizer
from kgml.classifiers.wbdf.training.pace import Pace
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


@dataclass
class Progress:
    """With the weights, all that a run needs to go on."""

    paces: dict[str, Pace]  # of the parts that train apart, or of the whole net
    step: int = 0
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    sharpness: float = 1.0


class Trainer:
    """Trains `net`. `average` is a running average of its weights, which predicts better.

    Under a gate, parts that share no weights train apart: each stops by itself, at its own best.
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
        sharpness, improved = 1.0, True
        if len(self.validation):
            sharpness = self._validate(record)
            if progress.best_epoch and self.schedule.patience:
                best = progress.history[progress.best_epoch - 1]
                improved = record["validation_loss"] < best["validation_loss"]
        probed = torch.cat([part.logits[1] for part in self.parts.values()], dim=1)
        record["training_loss"] = self._loss(net.join(probed).logits, self._probe)
        if not math.isfinite(record["training_loss"]):
            raise KgmlError("Training diverged. Lower the learning rate.")
        if improved:
            progress.best_epoch, progress.sharpness = record["epoch"], sharpness
            self.best = _weights(net)
        progress.history.append(record)
        return record

    def _validate(self, record: Epoch) -> float:
        """Set the paces, fit the gate and fill in the record. Returns the logits' sharpness."""
        net, rows = self.average, self.validation
        parts, epochs_left = self._validation_logits(), self.schedule.epochs - record["epoch"]
        gate = net.attention
        if isinstance(gate, Gate):
            calibrate_parts(gate, parts, rows)
            losses = [self._loss(p, rows) for p in (parts * gate.sharpness[:, None]).unbind(1)]
            record["part_losses"] = dict(zip(net.parts, losses, strict=True))
            if self._apart and self._pace_parts(record["part_losses"], epochs_left):
                parts = self._validation_logits()
                calibrate_parts(gate, parts, rows)
            fit_gate(gate, parts, rows)
        with torch.no_grad():
            output = net.join(parts)
        # Judged after calibration, or a model that is merely too sure would be stopped early.
        sharpness = fit_sharpness(output.logits, rows)
        logits, shares = sharpness * output.logits, rows.weights / rows.weights.sum()
        record["validation_loss"] = loss = self._loss(logits, rows)
        if not rows.is_amount:
            right = with_offsets(logits, rows).argmax(dim=1) == rows.labels
            record["validation_accuracy"] = float(right.float() @ shares)
        attention = (shares @ output.attention).tolist()
        record["attention"] = dict(zip(net.parts, attention, strict=True))
        if not self._apart:
            self.progress.paces[WHOLE].record(loss, lead=loss, epochs_left=epochs_left)
        return sharpness

    def _validation_logits(self) -> Tensor:
        """(rows, P, C). Each process has scored its own share of the rows."""
        own = torch.cat([part.logits[0] for part in self.parts.values()], dim=1)
        whole = own.new_zeros(len(self.validation), *own.shape[1:])
        whole[self.world.own(len(whole))] = own
        return self.world.add_up(whole)

    def _pace_parts(self, losses: Mapping[str, float], epochs_left: int) -> bool:
        """A part that stops goes back to its best weights. Returns whether that changed any."""
        paces, went_back = self.progress.paces, False
        lead = min(*losses.values(), *(pace.best for pace in paces.values()))
        for name in self._training() if self.schedule.patience else ():
            pace, loss, part = paces[name], losses[name], self.average.parts[name]
            if loss < pace.best:
                self._best_parts[name] = _weights(part)
            pace.record(loss, lead=lead, epochs_left=epochs_left)
            if (pace.stopped or not epochs_left) and loss > pace.best:
                part.load_state_dict(self._best_parts[name])
                self.parts[name].score()
                went_back = True
        return went_back

    def _loss(self, logits: Tensor, rows: Batch) -> float:
        """Averaged, so that processes whose arithmetic differs still stop together."""
        loss = weighted_loss(logits.detach(), rows) / rows.weights.sum()
        return float(self.world.add_up(loss)) / self.world.size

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
