"""The one training loop (Algorithm 1), for every architecture and any number of processes."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from kgml.classifiers.wbdf.layers.attention import Gate
from kgml.classifiers.wbdf.layers.batch import Batch
from kgml.classifiers.wbdf.layers.net import Net
from kgml.classifiers.wbdf.plan import Schedule
from kgml.classifiers.wbdf.scoring import part_logits, weighted_loss, with_offsets
from kgml.classifiers.wbdf.training.calibration import calibrate_parts, fit_gate, fit_sharpness
from kgml.classifiers.wbdf.training.optimizers import Optimizer
from kgml.classifiers.wbdf.training.pace import Pace
from kgml.classifiers.wbdf.world import World
from kgml.errors import KgmlError

Epoch: TypeAlias = dict[str, Any]

_WARM_UP_STEPS = 20
_AVERAGE_EVERY = 4  # steps
_PROBE_ROWS = 1000
_WHOLE = ""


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
        self, net: Net, *, schedule: Schedule, validation: Batch, world: World, seed: int
    ) -> None:
        self.net, self.schedule, self.world, self.seed = net.to(world.device), schedule, world, seed
        self.validation = validation.to(world.device)
        self._apart = isinstance(net.attention, Gate) and net.embeddings is None
        paths = {name: f"parts.{name}" for name in net.parts} if self._apart else {_WHOLE: ""}
        self.optimizers = {
            name: Optimizer(net, path, schedule=schedule, half=world.half)
            for name, path in paths.items()
        }
        # Averaging a sparse table would touch all of its rows, so the two nets share it.
        shared: dict[int, object] = {id(t): t for o in self.optimizers.values() for t in o.sparse}
        shared |= {id(fitted): fitted for fitted in net.attention.buffers()}
        self.average = copy.deepcopy(net, shared)
        self._twins: dict[Tensor, Tensor] = dict(
            zip(net.parameters(), self.average.parameters(), strict=True)
        )
        self.best: dict[str, Tensor] = {}
        self._best_parts = {n: _weights(part) for n, part in net.parts.items() if self._apart}
        self._settled: dict[Tensor, dict[str, Tensor]] = {}  # by the rows' codes
        loss_of_shares = _loss_without_columns(validation)
        self.progress = Progress({name: Pace(schedule.patience, loss_of_shares) for name in paths})

    @property
    def finished(self) -> bool:
        epochs = len(self.progress.history)
        return epochs >= self.schedule.epochs or (epochs > 0 and not self._training())

    def _training(self) -> dict[str, Optimizer]:
        return {
            name: optimizer
            for name, optimizer in self.optimizers.items()
            if (optimizer.dense or optimizer.sparse) and not self.progress.paces[name].stopped
        }

    def steps(self, batches: Callable[[int], Iterator[Batch]]) -> Iterator[Epoch | None]:
        """Train, yielding after each step: the epoch's record if it ended one, else None.

        `batches(n)` starts after n batches, whose weights sum to 1 on average.
        """
        # Once glibc has seen a large block freed, it reuses memory below that size instead of
        # mapping fresh pages for every step's tensors, which costs a third of the step.
        torch.empty(30 * 2**20, dtype=torch.uint8)
        n_probed = min(
            math.ceil(_PROBE_ROWS / self.schedule.batch_size), self.schedule.steps_per_epoch
        )
        probe = Batch.concatenate(list(islice(batches(0), n_probed))).to(self.world.device)
        stream = batches(self.progress.step)
        while not self.finished:
            self._step(next(stream))
            yield self._end_epoch(probe) if self._ends_epoch() else None
        self.average.load_state_dict(self.best)

    def _step(self, batch: Batch) -> None:
        progress, world, training = self.progress, self.world, self._training()
        if not self.net.training:
            self.net.train()
        self._seed_dropout()
        own = batch[world.own(len(batch))].to(world.device)
        if training:
            parts = self.net.part_logits(
                own, only=training if self._apart else None, half=world.half
            )
            gated = isinstance(self.net.attention, Gate)
            # Departure from the paper: on a joint loss, a part that memorises starves the rest.
            logits = parts.transpose(0, 1) if gated else self.net.join(parts).logits
            (weighted_loss(logits, own) * len(batch)).backward()
            world.add_gradients(self.net.parameters())
        for name, optimizer in training.items():
            optimizer.step(self._rate() * progress.paces[name].rate)
        progress.step += 1
        if progress.step % _AVERAGE_EVERY == 0 or self._ends_epoch():
            self._update_average()

    def _ends_epoch(self) -> bool:
        return self.progress.step % self.schedule.steps_per_epoch == 0

    @torch.no_grad()
    def _update_average(self) -> None:
        """It spans about the last eighth of the steps so far, however long the run turns out."""
        span = 8 * _AVERAGE_EVERY
        for optimizer in self._training().values():
            for weights in optimizer.dense:
                self._twins[weights].lerp_(weights, span / (span + self.progress.step))

    def _seed_dropout(self) -> None:
        """Seed from the step alone, so that a resumed run draws the same masks."""
        device = self.world.device
        generator = torch.default_generator
        if device.type == "cuda":
            generator = torch.cuda.default_generators[device.index]
        words = [self.seed, self.progress.step, self.world.rank]
        generator.manual_seed(int(np.random.SeedSequence(words).generate_state(1)[0]))

    def _rate(self) -> float:
        """Rise briefly, hold, and fall to nothing over the second half of the allowed epochs."""
        left = 1 - self.progress.step / (self.schedule.epochs * self.schedule.steps_per_epoch)
        return min((self.progress.step + 1) / _WARM_UP_STEPS, 1.0, 2 * left)

    def _end_epoch(self, probe: Batch) -> Epoch:
        """`probe` holds the training rows on which the training loss is measured."""
        progress, net = self.progress, self.average
        record: Epoch = {"epoch": len(progress.history) + 1}
        sharpness, improved = 1.0, True
        if len(self.validation):
            sharpness = self._validate(record)
            if progress.best_epoch and self.schedule.patience:
                best = progress.history[progress.best_epoch - 1]
                improved = record["validation_loss"] < best["validation_loss"]
        record["training_loss"] = self._loss(net.join(self._part_logits(probe)).logits, probe)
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
        parts, epochs_left = self._part_logits(rows), self.schedule.epochs - record["epoch"]
        gate = net.attention
        if isinstance(gate, Gate):
            calibrate_parts(gate, parts, rows)
            losses = [self._loss(p, rows) for p in (parts * gate.sharpness[:, None]).unbind(1)]
            record["part_losses"] = dict(zip(net.parts, losses, strict=True))
            if self._apart and self._pace_parts(record["part_losses"], epochs_left):
                parts = self._part_logits(rows)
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
            self.progress.paces[_WHOLE].record(loss, lead=loss, epochs_left=epochs_left)
        return sharpness

    def _part_logits(self, rows: Batch) -> Tensor:
        """(rows, P, C). Those of a part that has stopped are worked out once."""
        if not self._apart:
            return part_logits(self.average, rows)
        logits, training = self._settled.get(rows.codes, {}), self._training()
        for name in self.net.parts.keys() - logits.keys():
            logits[name] = part_logits(self.average, rows, [name])
        self._settled[rows.codes] = {name: t for name, t in logits.items() if name not in training}
        return torch.cat([logits[name] for name in self.net.parts], dim=1)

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
        return {
            "net": self.net.state_dict(),
            "average": {str(i): t for i, (w, t) in enumerate(self._twins.items()) if t is not w},
            **{f"optimizer-{name}": each.state() for name, each in self.optimizers.items()},
            **{f"best-{name}": weights for name, weights in self._best_parts.items()},
        }


def _loss_without_columns(rows: Batch) -> float:
    """Of predicting the class shares, or the mean amount, for every row."""
    if rows.is_amount:
        shares = rows.weights / rows.weights.sum()
        return float(shares @ (rows.labels - shares @ rows.labels).square()) / 2
    counts = torch.bincount(rows.labels, rows.weights)
    return float(torch.special.entr(counts / counts.sum()).sum())


def _weights(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}
