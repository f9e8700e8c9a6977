"""A run's state on disk, so that the same run, started again, goes on where it was killed."""

import logging
import shutil
import time
from pathlib import Path

import torch

from kgml.classifiers.wbdf.training.loop import Trainer
from kgml.data.saving import Bundle, atomic_folder, check_replaceable, load_bundle, save_bundle

logger = logging.getLogger(__name__)

_KIND, _VERSION = "checkpoint", 3
SECONDS_BETWEEN = 30.0


class Checkpoint:
    """`run` identifies the data, settings and seed: a checkpoint of any other run is not used."""

    def __init__(self, folder: Path, trainer: Trainer, run: str) -> None:
        check_replaceable(folder, _KIND)
        self._folder, self._trainer, self._run = folder, trainer, run
        self._saved_at = time.monotonic()

    def resume(self) -> None:
        """From the first process's folder, which the others need not see."""
        world = self._trainer.world
        saved = world.gathered(None if world.rank else self._saved())[0]
        if saved is not None:
            tensors = {name: torch.tensor(array) for name, array in saved.arrays.items()}
            self._trainer.restore(saved.fields["progress"], tensors)
            logger.info("Resuming from step %d of %s.", self._trainer.progress.step, self._folder)

    def _saved(self) -> Bundle | None:
        if not (self._folder / f"{_KIND}.json").exists():
            return None
        saved = load_bundle(self._folder, _KIND, _VERSION)
        if (saved.fields["run"], saved.fields["format_version"]) != (self._run, _VERSION):
            logger.warning("%s is from other data or settings; starting afresh.", self._folder)
            return None
        return saved

    def save_if_due(self) -> None:
        if self._trainer.world.rank or time.monotonic() - self._saved_at < SECONDS_BETWEEN:
            return
        progress, tensors = self._trainer.state()
        arrays = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
        with atomic_folder(self._folder, _KIND) as draft:
            save_bundle(
                draft, _KIND, _VERSION, Bundle({"run": self._run, "progress": progress}, arrays)
            )
        self._saved_at = time.monotonic()

    def remove(self) -> None:
        if not self._trainer.world.rank and (self._folder / f"{_KIND}.json").exists():
            shutil.rmtree(self._folder)
