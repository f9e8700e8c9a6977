"""The steps of training (Algorithm 1), for weights that need no others' gradients.

Those are one part under a gate, which has its own loss and embeddings, or else the whole net. A
step depends only on its number and on these weights, so any process can take it.
"""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kgml.classifiers.wbdf.layers.attention import Gate
from kgml.classifiers.wbdf.layers.batch import Batch
from kgml.classifiers.wbdf.layers.net import Net
from kgml.classifiers.wbdf.plan import Schedule
from kgml.classifiers.wbdf.scoring import part_logits, weighted_loss
from kgml.classifiers.wbdf.training.optimizers import Optimizer
from kgml.classifiers.wbdf.training.shuffling import MixedBatches

WHOLE = ""  # the name of a net that trains as one
_WARM_UP_STEPS = 20
_AVERAGE_EVERY = 4  # steps


@dataclass(frozen=True)
class Course:
    """What all the parts of a net train on.

    Attributes:
        checked: The rows that are scored at the end of an epoch.
        seed: Of the dropout.
        half: Whether to multiply matrices in bfloat16.
    """

    schedule: Schedule
    batches: MixedBatches
    checked: Sequence[Batch]
    seed: tuple[int, ...]
    device: torch.device
    half: bool


@dataclass(frozen=True)
class Stretch:
    """The steps from `start` up to `stop`, at `pace` times their rate. Then it may be `scored`.

    With a `spare_core`, they may use a second thread.
    """

    part: str
    start: int
    stop: int
    pace: float
    scored: bool
    spare_core: bool = False


class PartTrainer:
    """Trains the part `name` of `net`. That of `average` follows as a running average.

    Attributes:
        logits: (rows, parts, C): the average's, for each set of checked rows.
    """

    def __init__(
        self, name: str, net: Net, average: Net, optimizer: Optimizer, course: Course
    ) -> None:
        self.net, self.average, self.optimizer, self._course = net, average, optimizer, course
        self._only = None if name == WHOLE else [name]
        twins: dict[Tensor, Tensor] = dict(zip(net.parameters(), average.parameters(), strict=True))
        self._twins = [(weights, twins[weights]) for weights in optimizer.dense]
        self.logits = [
            torch.zeros(len(rows), *self._logits_of(rows[:0]).shape[1:], device=course.device)
            for rows in course.checked
        ]

    @property
    def trains(self) -> bool:
        return bool(self.optimizer.dense or self.optimizer.sparse)

    def dense_state(self) -> Iterator[Tensor]:
        """What its steps change, apart from the sparse tables."""
        for pair in self._twins:
            yield from pair
        yield from self.optimizer.dense_state()

    def state(self) -> list[Tensor]:
        """All that its steps change."""
        sparse = [t for rule in self.optimizer.sparse_rules for t in (rule.table, rule.squares)]
        return [*self.dense_state(), *sparse]

    def run(self, stretch: Stretch) -> None:
        self.net.train()
        steps, batches = range(stretch.start, stretch.stop), self._course.batches
        with self.optimizer.overlapped() if stretch.spare_core else nullcontext():
            for step, batch in zip(steps, batches.after(stretch.start), strict=False):
                self._step(step, batch.to(self._course.device), stretch.pace)
        if stretch.scored:
            self.score()

    def score(self) -> None:
        for logits, rows in zip(self.logits, self._course.checked, strict=True):
            logits.copy_(self._logits_of(rows))

    def _logits_of(self, rows: Batch) -> Tensor:
        return part_logits(self.average, rows, self._only)

    def _step(self, step: int, batch: Batch, pace: float) -> None:
        """A batch's weights add up to 1 on average."""
        self._seed_dropout(step)
        parts = self.net.part_logits(batch, only=self._only, half=self._course.half)
        # Departure from the paper: on a joint loss, a part that memorises starves the rest.
        gated = isinstance(self.net.attention, Gate)
        logits = parts.transpose(0, 1) if gated else self.net.join(parts).logits
        self.optimizer.descend(weighted_loss(logits, batch) * len(batch), self._rate(step) * pace)
        taken = step + 1
        if taken % _AVERAGE_EVERY == 0 or taken % self._course.schedule.steps_per_epoch == 0:
            self._update_average(taken)

    @torch.no_grad()
    def _update_average(self, taken: int) -> None:
        """It spans about the last eighth of the steps so far, however long the run turns out."""
        span = 8 * _AVERAGE_EVERY
        for weights, twin in self._twins:
            twin.lerp_(weights, span / (span + taken))

    def _seed_dropout(self, step: int) -> None:
        """From the step alone, so that a resumed run, or another process, draws the same masks."""
        device, (seed, rank) = self._course.device, self._course.seed
        generator = torch.default_generator
        if device.type == "cuda":
            generator = torch.cuda.default_generators[device.index]
        generator.manual_seed(int(np.random.SeedSequence([seed, step, rank]).generate_state(1)[0]))

    def _rate(self, step: int) -> float:
        """Rise briefly, hold, and fall to nothing over the second half of the allowed epochs."""
        schedule = self._course.schedule
        left = 1 - step / (schedule.epochs * schedule.steps_per_epoch)
        return min((step + 1) / _WARM_UP_STEPS, 1.0, 2 * left)


def keep_memory_mapped() -> None:
    """Once glibc has seen a large block freed, it reuses memory below that size instead of mapping
    fresh pages for every step's tensors, which costs a third of the step."""
    torch.empty(30 * 2**20, dtype=torch.uint8)
