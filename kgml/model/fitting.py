"""`train`: from tables to a fitted model."""

import copy
import hashlib
import json
import logging
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from kgml.data.roles import Roles
from kgml.data.table import TableLike, open_table
from kgml.errors import KgmlError
from kgml.model.bin_cells import BinCells
from kgml.model.checkpoint import Checkpoint
from kgml.model.encoding import EncodedMix
from kgml.model.inputs import Inputs
from kgml.model.interactions import EpochInteractions
from kgml.model.mix import Mix, lined_up
from kgml.model.model import Model, build_net
from kgml.model.plan import chosen_parts, plan_design, plan_schedule
from kgml.model.settings import Settings
from kgml.model.sources import MAX_VALIDATION_ROWS, OpenSource, Source
from kgml.model.training import Epoch, Trainer
from kgml.model.world import joined_world
from kgml.network.network import Network
from kgml.nn.architectures import ARCHITECTURES
from kgml.progress import progress

logger = logging.getLogger(__name__)

_FIXED_BY_START = ("without", "broad", "attention", "k", "embedding", "hidden", "cin", "dropout")


def train(
    data: TableLike | Mapping[str, TableLike | Source],
    target: str | Roles,
    *,
    network: Network | None = None,
    validation: TableLike | None = None,
    settings: Settings | None = None,
    classes: Sequence[object] = (),
    start: Model | None = None,
    on_epoch: Callable[[Epoch], None] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Model:
    """Train a classifier on one table, or on a mix of named ones.

    Args:
        data: A table, or tables by name. They weigh equally unless a `Source` gives a share.
        target: The column to predict, or `Roles` for the other columns too.
        network: The BIN. Without one, a BIN is learnt from `data` alone.
        validation: Rows that decide when to stop. Without them, some real rows are held out.
        settings: The architecture, sizes and schedule.
        classes: Classes to predict though no row may have them.
        start: A model to go on training, with its bins and BIN. It is left unchanged.
        on_epoch: Called with each epoch's entry in the history.
        checkpoint: A folder for the run's state. The same call resumes from it.
        device: auto, cpu or cuda.
        seed: The same seed gives the same model on one machine.
    """
    settings = settings or Settings()
    _check(settings, network, start)
    named = data if isinstance(data, Mapping) else {"data": data}
    with joined_world(device) as world, tempfile.TemporaryDirectory(prefix="kgml-") as scratch:
        mix = Mix.open(
            {name: s if isinstance(s, Source) else Source(s) for name, s in named.items()},
            Roles(target) if isinstance(target, str) else target,
            hold_out=validation is None,
            by_rows=settings.weigh == "rows",
            seed=seed,
        )
        model = _untrained(mix, settings, network, classes, seed) if start is None else _copy(start)
        rows = EncodedMix(
            mix,
            model.inputs,
            None if validation is None else _open_validation(validation, mix, seed),
            own_bin=network is None and start is None,
            folder=Path(scratch),
            seed=seed,
        )
        schedule = plan_schedule(settings, mix.epoch_rows(rows.lengths))
        model.about = _about(mix, rows, settings, seed) | {"schedule": asdict(schedule)}
        model.trained_rows = model.trained_rows.plus(rows.trained_rows.hashes)
        for part in settings.freeze:
            model.net.freeze(part)
        new_trainer = partial(
            Trainer, schedule=schedule, validation=rows.validation, world=world, seed=seed
        )
        with torch.random.fork_rng(devices=[world.device] * (world.device.type == "cuda")):
            if start is None:
                _pretrain_embeddings(model, settings, new_trainer, rows, seed)
            _run(new_trainer(model.net), model, rows, on_epoch, checkpoint)
    return model


def _check(settings: Settings, network: Network | None, start: Model | None) -> None:
    if start is not None:
        fixed = [name for name in _FIXED_BY_START if getattr(settings, name) not in (None, ())]
        if fixed or network is not None:
            raise KgmlError(f"The model to start from fixes {(*fixed, 'network')[0]!r}. Drop it.")
        if unknown := set(settings.freeze) - set(start.design.parts):
            raise KgmlError(f"The model to start from has no part {min(unknown)!r} to freeze.")
        return
    parts = chosen_parts(settings)
    if untrained := set(settings.freeze) - {"broad"}:
        raise KgmlError(
            f"The {min(untrained)} part would be frozen before it has learnt anything. Name a "
            "model to start from with --start, or leave the part out with --without."
        )
    if network is not None and "broad" not in parts:
        raise KgmlError("This model has no broad part, so it cannot use a network. Drop it.")
    if network is not None and settings.k is not None:
        raise KgmlError("The network is already learnt, so k cannot act. Give k to `learn`.")


def _untrained(
    mix: Mix, settings: Settings, network: Network | None, classes: Sequence[object], seed: int
) -> Model:
    if network is not None and network.schema.target != mix.roles.target:
        raise KgmlError(
            f"The network's target is {network.schema.target!r}, not {mix.roles.target!r}. "
            "Learn it again with this target."
        )
    schema = mix.fit_schema([*classes, *(() if network is None else network.schema.classes)])
    inputs = Inputs.fit(schema, mix.sample, piecewise=settings.numbers == "piecewise")
    lengths = {name: each.table.n_rows for name, each in mix.sources.items()}
    design = plan_design(settings, inputs.shape, mix.epoch_rows(lengths))
    if "broad" in design.parts:
        network = network or mix.learn_bin(schema, k=settings.k, seed=seed)
        cells = None
        if design.broad != "frozen":
            codes = network.schema.encode(mix.sample[list(schema.names)])
            cells = BinCells.of_rows(network, codes)
        inputs = replace(inputs, network=network, cells=cells)
    return Model(inputs, design, build_net(design, inputs, seed))


def _copy(start: Model) -> Model:
    if start.adjustment is not None:
        raise KgmlError("A corrected model cannot be trained further. Run `kgml correct` again.")
    return replace(start, net=copy.deepcopy(start.net).requires_grad_(True))


def _open_validation(validation: TableLike, mix: Mix, seed: int) -> OpenSource:
    table = lined_up(open_table(validation, name="validation"), mix.first, mix.roles)
    return OpenSource(Source(table), table, mix.roles, 0.0, MAX_VALIDATION_ROWS, seed)


def _about(mix: Mix, rows: EncodedMix, settings: Settings, seed: int) -> dict[str, Any]:
    sources = {
        name: {
            "rows": rows.lengths[name],
            "share": mix.shares[name],
            "generated": each.source.generated,
            "checksum": each.table.checksum,
        }
        for name, each in mix.sources.items()
    }
    about = {
        "settings": asdict(settings),
        "roles": asdict(mix.roles),
        "seed": seed,
        "sources": sources,
        "validation_rows": len(rows.validation),
        "class_shares": rows.class_shares,
        "versions": {name: version(name) for name in ("kgml", "torch", "numpy", "pandas")},
    }
    return dict(json.loads(json.dumps(about)))  # as it will be once saved and loaded


def _pretrain_embeddings(
    model: Model,
    settings: Settings,
    new_trainer: Callable[..., Trainer],
    rows: EncodedMix,
    seed: int,
) -> None:
    if (first := ARCHITECTURES[settings.architecture].embeddings_from) is None:
        return
    design = replace(model.design, parts=ARCHITECTURES[first].parts)
    earlier = Model(model.inputs, design, build_net(design, model.inputs, seed))
    _run(new_trainer(earlier.net), earlier, rows, None, None)
    model.net.embeddings = earlier.net.embeddings


def _run(
    trainer: Trainer,
    model: Model,
    rows: EncodedMix,
    on_epoch: Callable[[Epoch], None] | None,
    folder: str | os.PathLike[str] | None,
) -> None:
    """Train to the end, and leave the best weights in `model`."""
    schedule, checkpoint = trainer.schedule, None
    if folder is not None:
        checkpoint = Checkpoint(Path(folder), trainer, _run_identity(model, rows))
        checkpoint.resume()
    top_interactions = EpochInteractions(model.inputs)
    steps = schedule.epochs * schedule.steps_per_epoch - trainer.progress.step
    with progress("Training", steps) as advance:
        for epoch in trainer.steps(partial(rows.batches, schedule.batch_size)):
            advance(1)
            if epoch is not None:
                epoch["interactions"] = top_interactions(trainer.average)
                if on_epoch is not None:
                    on_epoch(epoch)
            if checkpoint is not None:
                checkpoint.save_if_due()
    model.net, model.sharpness = trainer.average, trainer.progress.sharpness
    model.history = trainer.progress.history
    model.about |= {"best_epoch": trainer.progress.best_epoch, "processes": trainer.world.size}
    if checkpoint is not None:
        checkpoint.remove()


def _run_identity(model: Model, rows: EncodedMix) -> str:
    """A digest of all that shapes a run. The tensors stand for the BIN and the validation rows."""
    digest = hashlib.sha256(json.dumps(model.about).encode())
    first = next(rows.batches(256, 0))
    for tensors in (first.tensors(), rows.validation.tensors(), model.net.state_dict()):
        for tensor in tensors.values():
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
