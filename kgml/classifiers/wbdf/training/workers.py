"""More cores for a net whose parts train apart.

A step's operations are too small to gain from threads, so each core gets a process. The parts'
weights lie in one mapped file. Each process, this one among them, takes the next stretch of steps
of whichever part has most left to do. So three parts keep two cores busy, and a part that is left
alone is offered the idle one. No result depends on who took which stretch, or on how many cores.
"""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import gettempdir

import torch

from kgml.classifiers.wbdf.training import worker
from kgml.classifiers.wbdf.training.parts import PartTrainer, Stretch
from kgml.data.saving import scratch_folder
from kgml.errors import KgmlError

_SHORTEST = 0.05  # seconds of a stretch; handing one over takes about a millisecond
_SHORTEST_ALONE = 2.0  # on one core, where a stretch is cut only to show progress
_SHARE_OF_WHAT_IS_LEFT = 0.2


def spare_cores() -> int:
    """Within OMP_NUM_THREADS, which PyTorch follows, and within a container's limit."""
    from joblib import cpu_count

    if sys.platform == "win32" or not sys.executable:  # PyTorch cannot share a mapped file there
        return 0
    return int(min(torch.get_num_threads(), cpu_count())) - 1


class _Worker:
    """It starts as a new program, so that neither a notebook nor a user's script runs again."""

    def __init__(self) -> None:
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1"},
            process_group=0,  # Ctrl-C goes to this process alone, which then ends the workers
        )
        self.thread = ThreadPoolExecutor(1)
        self._ready = self.thread.submit(self._answer)

    def serve(self, board: "_Board", path: Path) -> None:
        """One that could not start has harmed nothing, and the others do its share."""
        if self._ready.result():
            board.serve(lambda stretch: self._run(stretch, path))

    def _run(self, stretch: Stretch, path: Path) -> None:
        order = json.dumps({"path": str(path), "stretch": asdict(stretch)})
        with suppress(BrokenPipeError):
            print(order, file=self._process.stdin, flush=True)
        if not self._answer():
            status = self._process.wait()
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            raise KgmlError(
                f"A worker process {how} while it trained the {stretch.part} part, so training has "
                "stopped and nothing was replaced. If memory ran out, set OMP_NUM_THREADS=1 to "
                "train in one process."
            )

    def _answer(self) -> bool:
        assert self._process.stdout is not None
        return bool(self._process.stdout.readline())

    def close(self) -> None:
        self._process.kill()
        self.thread.shutdown(cancel_futures=True)
        with suppress(BrokenPipeError):
            self._process.communicate()


@dataclass(frozen=True)
class Workers:
    """With none, this process takes every stretch."""

    members: Sequence[_Worker] = ()
    cores: int = 1

    @classmethod
    @contextmanager
    def started(cls, count: int) -> Iterator["Workers"]:
        """They load PyTorch while this process reads the tables. It never waits for them."""
        with ExitStack() as stack:
            members = []
            with suppress(OSError):  # where no process may be started, this one does it all
                for _ in range(count):
                    members.append(_Worker())
                    stack.callback(members[-1].close)
            yield cls(members, 1 + spare_cores() if members else 1)

    @contextmanager
    def sharing(self, parts: Mapping[str, PartTrainer]) -> Iterator["Team"]:
        if not self.members:
            yield Team(parts, self)
            return
        with scratch_folder(Path(gettempdir())) as folder:
            path, own = folder / "parts.pt", _changing(parts)
            torch.save(dict(parts), path)
            mapped = _changing(worker.mapped_parts(str(path)))
            for tensor, shared in zip(own, mapped, strict=True):
                tensor.data = shared.data
            yield Team(parts, self, path)
            for tensor in own:
                tensor.data = tensor.data.clone()


def _changing(parts: Mapping[str, PartTrainer]) -> list[torch.Tensor]:
    return [tensor for part in parts.values() for tensor in (*part.state(), *part.logits)]


@dataclass(frozen=True)
class Team:
    parts: Mapping[str, PartTrainer]
    workers: Workers
    path: Path = Path()
    _costs: dict[str, float] = field(default_factory=dict)  # seconds a step

    def run(self, stretches: Sequence[Stretch], advance: Callable[[float], None]) -> None:
        """Take them all, one for each part. `advance` is told of their mean progress."""
        board = _Board(
            stretches, self._costs, self.workers.cores, lambda n: advance(n / len(stretches))
        )
        for member in self.workers.members:
            member.thread.submit(member.serve, board, self.path)
        board.serve(lambda stretch: self.parts[stretch.part].run(stretch))
        if board.error is not None:
            raise board.error


class _Board:
    """What is left of each part's stretch. A part is with one process at a time."""

    def __init__(
        self,
        stretches: Sequence[Stretch],
        costs: dict[str, float],
        cores: int,
        advance: Callable[[int], None],
    ) -> None:
        self._cores, self._shortest = cores, _SHORTEST if cores > 1 else _SHORTEST_ALONE
        self._waiting, self._costs, self._advance = list(stretches), costs, advance
        self._n_taken, self._changed = 0, threading.Condition()
        self.error: BaseException | None = None

    def serve(self, run: Callable[[Stretch], None]) -> None:
        """Take pieces until all are done, or until any process has failed."""
        try:
            for piece, rest in iter(self._take, None):
                started = time.perf_counter()
                run(piece)
                self._give_back(piece, rest, time.perf_counter() - started)
        except BaseException as error:
            with self._changed:
                self.error = self.error or error
                self._changed.notify_all()

    def _take(self) -> tuple[Stretch, Stretch | None] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or not self._n_taken or self.error)
            if self.error or not self._waiting:
                return None
            whole = max(self._waiting, key=self._seconds)
            self._waiting.remove(whole)
            self._n_taken += 1
            whole = replace(whole, spare_core=self._n_taken + len(self._waiting) < self._cores)
            left, cost = whole.stop - whole.start, self._costs.get(whole.part)
            n_steps = (
                4 if cost is None else max(_SHARE_OF_WHAT_IS_LEFT * left, self._shortest / cost)
            )
            cut = whole.start + int(n_steps) + 1
            if cut >= whole.stop:
                return whole, None
            return replace(whole, stop=cut, scored=False), replace(whole, start=cut)

    def _give_back(self, piece: Stretch, rest: Stretch | None, seconds: float) -> None:
        with self._changed:
            if not piece.scored and not (piece.spare_core and piece.part in self._costs):
                self._costs[piece.part] = seconds / (piece.stop - piece.start)
            self._waiting += [] if rest is None else [rest]
            self._n_taken -= 1
            self._advance(piece.stop - piece.start)
            self._changed.notify_all()

    def _seconds(self, stretch: Stretch) -> float:
        return (stretch.stop - stretch.start) * self._costs.get(stretch.part, 1.0)
