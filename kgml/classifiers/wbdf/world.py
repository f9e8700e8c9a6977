"""Where training runs: a device, and under torchrun a rank among several processes."""

import atexit
import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, distributed

from kgml.classifiers.wbdf.layers.batch import Batch
from kgml.data.readers import Readers
from kgml.data.table import Table
from kgml.errors import KgmlError, suggestion

logger = logging.getLogger(__name__)

DEVICES = ("auto", "cpu", "cuda")
_WORTH_SHARING = 10_000  # rows


def choose_device(name: str) -> torch.device:
    if name not in DEVICES:
        raise KgmlError(f"There is no device {name!r}. {suggestion(name, DEVICES)}")
    if name == "cuda" and not torch.cuda.is_available():
        raise KgmlError("PyTorch finds no CUDA device here. Use --device cpu.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    rank, n_devices = os.environ.get("LOCAL_RANK", "0"), max(torch.cuda.device_count(), 1)
    if rank not in map(str, range(n_devices)):
        raise KgmlError(
            f"LOCAL_RANK is {rank}, and PyTorch finds {n_devices} CUDA device(s). Start at most "
            "one process for each, or use --device cpu."
        )
    device = torch.device("cuda", int(rank))
    try:  # a device is listed even if it is full, taken, or too old for this build
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError) as error:
        reason = str(error).strip().partition("\n")[0]
        problem = f"PyTorch lists the device {device} but cannot use it ({reason})."
        # The other processes would wait on their GPUs for one that had moved to the CPU.
        if name == "cuda" or _is_one_of_several():
            raise KgmlError(f"{problem} Use --device cpu.") from error
        logger.warning(f"{problem} Using the CPU.")
        return torch.device("cpu")
    return device


def _is_one_of_several() -> bool:
    return os.environ.get("WORLD_SIZE", "1") != "1" and "MASTER_ADDR" in os.environ


def is_first_process() -> bool:
    """Under torchrun, only the first process writes."""
    return os.environ.get("RANK", "0") == "0" or "MASTER_ADDR" not in os.environ


@dataclass(frozen=True)
class World:
    """A single process is a world of size one."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @cached_property
    def half(self) -> bool:
        """Whether the device multiplies bfloat16 natively, which is then several times faster."""
        native = bool(torch.cpu._is_avx512_bf16_supported())
        if self.device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        return self.all_agree(native) and native

    def all_agree(self, number: int) -> bool:
        numbers = torch.zeros(self.size, dtype=torch.int64, device=self.device)
        numbers[self.rank] = int(number)
        return bool((self.add_up(numbers) == int(number)).all())

    def all_have(self, content: bytes) -> bool:
        """Whether every process has the same bytes, by 56 bits of their digest."""
        return self.all_agree(int.from_bytes(hashlib.sha256(content).digest()[:7]))

    def own(self, n_rows: int) -> slice:
        """This process's share of some rows that all of them have."""
        return slice(self.rank, n_rows, self.size)

    def shared(self, table: Table) -> Table:
        """With its reading divided among the processes, unless that is too little to matter.

        No process then sees the others' rows, so their copies are compared first: by their bytes,
        and by their first rows as they were read, since one file can be read in several ways.
        """
        if self.size == 1 or table.readers.size > 1:
            return table
        first = pd.util.hash_pandas_object(next(table.chunks())).to_numpy().tobytes()
        if not self.all_have(repr((table.checksum, table.columns)).encode() + first):
            raise KgmlError(
                f"The {self.size} processes read different rows from {table.name}. Each needs the "
                "whole table, and takes its own share of it: give them all one file, or exact "
                "copies of it."
            )
        if table.n_rows < _WORTH_SHARING:
            return table
        return table.read_by(Readers(self.rank, self.size, self.gathered))

    def add_up(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            with _among_processes():
                distributed.all_reduce(tensor)
        return tensor

    def mean(self, number: Tensor) -> float:
        """Over the processes, so that they decide alike even where their arithmetic differs."""
        return float(self.add_up(number)) / self.size

    def gathered(self, own: Any) -> list[Any]:
        """Every process's, in order of rank."""
        everyone = [own] * self.size
        if self.size > 1:
            with _among_processes():
                distributed.all_gather_object(everyone, own)
        return everyone

    def dealt(self, rows: Batch, rng: np.random.Generator) -> Batch:
        """Each process deals its rows out evenly at random, and gets this hand from them all."""
        rows = rows[torch.from_numpy(rng.permutation(len(rows)))]
        places = (np.arange(len(rows)) + rng.integers(self.size)) % self.size
        sent = np.bincount(places, minlength=self.size).tolist()
        received = [counts[self.rank] for counts in self.gathered(sent)]

        def exchanged(tensor: Tensor) -> Tensor:
            hand = tensor.new_empty(sum(received), *tensor.shape[1:])
            if all(tensor.shape[1:]):
                with _among_processes():
                    distributed.all_to_all_single(hand, tensor, received, sent)
            return hand

        return rows.map(exchanged)


@contextmanager
def _among_processes() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise KgmlError(
            "Another process of this run has stopped, or cannot be reached; its own output says "
            "why. Nothing was replaced. Start them all again to resume from the last checkpoint."
        ) from error


@contextmanager
def joined_world(device_name: str) -> Iterator[World]:
    """Join the process group that torchrun describes, if there is one."""
    device = choose_device(device_name)
    on_gpu, world = device.type == "cuda", World(device)
    if _is_one_of_several():
        if on_gpu:
            torch.cuda.set_device(device)
        # The group lasts as long as the process. A second one would read the first's addresses.
        if not distributed.is_initialized():
            distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
            atexit.register(_leave_group)
        world = World(device, distributed.get_rank(), distributed.get_world_size())
    with deterministic_kernels() if on_gpu else nullcontext():
        yield world


def _leave_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


@contextmanager
def deterministic_kernels() -> Iterator[None]:
    """Ask CUDA for sums in a fixed order. PyTorch warns of any operation that has none."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # without it, cuBLAS has none
    asked = torch.are_deterministic_algorithms_enabled()
    lenient = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=lenient or not asked)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(asked, warn_only=lenient)
