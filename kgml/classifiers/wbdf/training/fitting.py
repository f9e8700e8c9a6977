"""The learner: from a mix of tables to a trained net."""

import copy
import hashlib
import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import Any

import torch

from kgml.classifiers.bin.cells import BinCells
from kgml.classifiers.bin.interactions import EpochInteractions
from kgml.classifiers.mix import Mix
from kgml.classifiers.mix_sources import Source
from kgml.classifiers.protocol import Classifier, HeldRows, Record, predicted
from kgml.classifiers.settings import Settings
from kgml.classifiers.wbdf.architectures import ARCHITECTURES
from kgml.classifiers.wbdf.classifier import Wbdf
from kgml.classifiers.wbdf.inputs import Inputs
from kgml.classifiers.wbdf.plan import plan_design, plan_schedule
from kgml.classifiers.wbdf.training.checkpoint import Checkpoint
from kgml.classifiers.wbdf.training.checks import (
    check_network,
    check_same_run,
    check_settings,
    checked_start,
)
from kgml.classifiers.wbdf.training.encoding import EncodedMix
from kgml.classifiers.wbdf.training.loop import Epoch, Trainer
from kgml.classifiers.wbdf.training.workers import Workers, spare_cores
from kgml.classifiers.wbdf.world import World, joined_world
from kgml.data.roles import Roles
from kgml.data.saving import scratch_folder
from kgml.data.schema import Schema
from kgml.data.table import TableLike, open_table
from kgml.network.network import Network
from kgml.progress import progress

logger = logging.getLogger(__name__)

_WORTH_A_WORKER = 2000  # rows; fewer are learnt before one has started


@dataclass(frozen=True)
class WbdfLearner:
    """`kgml.train` says what each of these is for."""

    settings: Settings
    device: str = "auto"
    network: Network | None = None
    validation: TableLike | None = None
    start: Classifier | None = None
    on_epoch: Callable[[Epoch], None] | None = None
    checkpoint: str | os.PathLike[str] | None = None
    warns_of_rows: bool = True  # False under `correct`, which accounts for the rows itself
    workers: Workers | None = None  # that several fits share; otherwise each starts its own

    def fit(
        self, sources: Mapping[str, Source], roles: Roles, classes: Sequence[object], seed: int
    ) -> Wbdf:
        settings, network, start = self.settings, self.network, self.start
        if start is None:
            check_settings(settings, network)
        with ExitStack() as stack:
            world = stack.enter_context(joined_world(self.device))
            scratch = stack.enter_context(scratch_folder(Path(gettempdir())))
            shares = [(source.share, source.generated) for source in sources.values()]
            options = settings, list(classes), seed, roles, shares, self.validation is None
            check_same_run(world, options, network, start)
            sources = {
                name: replace(source, table=world.shared(open_table(source.table, name=name)))
                for name, source in sources.items()
            }
            validation = self.validation
            if validation is not None:
                validation = world.shared(open_table(validation, name="validation"))
            workers = self.workers or stack.enter_context(workers_for(settings, sources, world))
            by_rows = settings.weigh == "rows"
            mix = Mix.open(sources, roles, validation=validation, by_rows=by_rows, seed=seed)
            if start is None:
                model = _untrained(mix, settings, network, classes, seed)
            else:
                model = checked_start(start, settings, mix.roles, network)
                model = replace(model, net=copy.deepcopy(model.net).requires_grad_(True))
            own_bin = network is None and start is None
            rows = EncodedMix(mix, model.inputs, world, own_bin=own_bin, folder=scratch, seed=seed)
            if self.warns_of_rows:
                rows.warn_of_unlabelled()
                rows.warn_if_validation_is_learnt(model.record.rows)
            n_rows = mix.epoch_rows(rows.lengths)
            schedule = plan_schedule(settings, model.inputs.shape, n_rows, world.size)
            about = _about(mix, rows, model.schema, settings, seed) | {"schedule": asdict(schedule)}
            about["label"] = settings.label if start is None else start.record.about["label"]
            seen = model.record.rows.plus(rows.trained_rows.hashes)
            model.record = Record(model.record.typical, about, rows=seen)
            for part in settings.freeze:
                model.net.freeze(part)
            new_trainer = partial(
                Trainer,
                schedule=schedule,
                batches=rows.batches(schedule.batch_size),
                validation=rows.validation,
                world=world,
                seed=seed,
            )
            gpus = [world.device] if world.device.type == "cuda" else []
            with torch.random.fork_rng(devices=gpus):
                if start is None:
                    _pretrain_embeddings(model, settings, new_trainer, rows, seed)
                _run(new_trainer(model.net), workers, model, rows, self.on_epoch, self.checkpoint)
        model.net.cpu()
        if model.schema.is_amount:
            model.record.held_rows = _held_rows(model, mix)
        return model


def workers_for(
    settings: Settings, sources: Mapping[str, Source], world: World
) -> AbstractContextManager[Workers]:
    """One for each part but the first, where the parts train apart and there is enough to do."""
    n_rows = sum(open_table(source.table).n_rows for source in sources.values())
    is_gated = ARCHITECTURES[settings.architecture].attends and settings.attention in (None, "gate")
    if not is_gated or n_rows < _WORTH_A_WORKER or world.size > 1 or world.device.type != "cpu":
        return Workers.started(0)
    parts = set(ARCHITECTURES[settings.architecture].parts) - {*settings.without, *settings.freeze}
    parts -= {"broad"} if settings.broad in (None, "frozen") else set()
    return Workers.started(min(len(parts) - 1, spare_cores()))


def _held_rows(model: Wbdf, mix: Mix) -> HeldRows:
    parts = []
    for each in mix.sources.values() if mix.validation is None else [mix.validation]:
        rows = each.sample if each is mix.validation else each.validation_rows()
        frame = rows.reindex(columns=mix.first.columns)
        parts.append(HeldRows(frame, predicted(model, frame), each.weights(rows)))
    return HeldRows.joined(parts)


def _untrained(
    mix: Mix, settings: Settings, network: Network | None, classes: Sequence[object], seed: int
) -> Wbdf:
    schema = mix.fit_schema(classes, None if network is None else network.schema)
    if network is not None:
        check_network(network, schema, mix.sample)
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
    return Wbdf.untrained(inputs, design, seed)


def _about(
    mix: Mix, rows: EncodedMix, schema: Schema, settings: Settings, seed: int
) -> dict[str, Any]:
    about = mix.about(schema, seed, library="torch")
    for name, source in about["sources"].items():
        source |= {"rows": rows.lengths[name], "held_out": rows.n_held_out[name]}
    return about | {
        "settings": json.loads(json.dumps(asdict(settings))),  # as it will be once loaded
        "validation_rows": len(rows.validation),
        "class_shares": rows.class_shares,
    }


def _pretrain_embeddings(
    model: Wbdf,
    settings: Settings,
    new_trainer: Callable[..., Trainer],
    rows: EncodedMix,
    seed: int,
) -> None:
    first = ARCHITECTURES[settings.architecture].embeddings_from
    if first is None:
        return
    design = replace(model.design, parts=ARCHITECTURES[first].parts)
    earlier = Wbdf.untrained(model.inputs, design, seed)
    _run(new_trainer(earlier.net), Workers(), earlier, rows, None, None)
    model.net.embeddings = earlier.net.embeddings


def _run(
    trainer: Trainer,
    workers: Workers,
    model: Wbdf,
    rows: EncodedMix,
    on_epoch: Callable[[Epoch], None] | None,
    folder: str | os.PathLike[str] | None,
) -> None:
    """Train to the end, and leave the best weights in `model`."""
    schedule, checkpoint = trainer.schedule, None
    if folder is not None:
        checkpoint = Checkpoint(Path(folder), trainer, _run_identity(model, rows))
        checkpoint.resume()
    top_interactions = EpochInteractions()
    steps = schedule.epochs * schedule.steps_per_epoch - trainer.progress.step
    with progress("Training", steps) as advance:
        for epoch in trainer.rounds(workers, advance):
            if epoch is not None:
                epoch["interactions"] = top_interactions(replace(model, net=trainer.average).bin)
                if on_epoch is not None:
                    on_epoch(epoch)
            if checkpoint is not None:
                checkpoint.save_if_due()
    model.net, model.sharpness = trainer.average, trainer.progress.sharpness
    model.record.history = trainer.progress.history
    model.record.about |= {
        "best_epoch": trainer.progress.best_epoch,
        "processes": trainer.world.size,
    }
    if checkpoint is not None:
        checkpoint.remove()


def _run_identity(model: Wbdf, rows: EncodedMix) -> str:
    """A digest of all that shapes a run. The tensors stand for the BIN and the validation rows."""
    digest = hashlib.sha256(json.dumps(model.record.about).encode())
    first = next(rows.batches(256).after(0))
    for tensors in (first.tensors(), rows.validation.tensors(), model.net.state_dict()):
        for tensor in tensors.values():
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
