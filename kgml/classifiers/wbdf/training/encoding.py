"""One pass over a mix that leaves its rows as tensors, ready to train on."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from kgml.classifiers.mix import Mix
from kgml.classifiers.mix_sources import OpenSource
from kgml.classifiers.wbdf.inputs import Inputs
from kgml.classifiers.wbdf.layers.batch import Batch
from kgml.classifiers.wbdf.training.shuffling import MixedBatches, ShuffledRows
from kgml.classifiers.wbdf.world import World
from kgml.data.arrays import Array, Floats
from kgml.data.fingerprints import RowSet, fingerprints
from kgml.data.roles import row_weights
from kgml.errors import KgmlError, suggestion
from kgml.progress import progress

logger = logging.getLogger(__name__)


class EncodedMix:
    """`own_bin` says that the BIN was counted from the mix's sample, and not brought along."""

    def __init__(
        self, mix: Mix, inputs: Inputs, world: World, *, own_bin: bool, folder: Path, seed: int
    ) -> None:
        self._mix, self._inputs, self._world, self._own_bin = mix, inputs, world, own_bin
        self._class_weights = np.zeros(len(inputs.schema.classes))
        self._training_rows = RowSet()
        self._validation_hashes: list[Array] = [np.empty(0, dtype=np.uint64)]
        self.stores: dict[str, ShuffledRows] = {}  # this process's training rows
        self.lengths: dict[str, int] = {}  # of all the processes' together
        self.n_held_out: dict[str, int] = {}
        held_out = []
        for place, (name, source) in enumerate(mix.sources.items()):
            own = (seed, place, world.rank) if world.rank else (seed, place)
            n_rows = len(source.table.readers.own_rows(source.table.n_rows))
            self.stores[name] = ShuffledRows(
                expected_rows=n_rows, folder=folder / str(place), seed=own
            )
            rows = self._store(name, source, np.random.default_rng([*own, 1]))
            held_out.append(_with_share(rows, mix.shares[name]))
        self.trained_rows = self._training_rows.plus(np.concatenate(self._validation_hashes))
        if mix.validation is not None:
            rows, hashes = self._encode(None, mix.validation, mix.validation.sample)
            held_out, self._validation_hashes = [rows], [hashes]
        self.validation = Batch.concatenate(held_out)

    def warn_of_unlabelled(self) -> None:
        for name, source in self._mix.sources.items():
            unlabelled = source.table.n_rows - self.lengths[name] - self.n_held_out[name]
            if unlabelled:
                logger.warning(
                    "Skipped %s rows of %s that have no %r. If they are the rest of the "
                    "population, `kgml correct` can use them.",
                    *(f"{unlabelled:,}", source.table.name, source.roles.target),
                )

    def warn_if_validation_is_learnt(self, earlier: RowSet) -> None:
        """`earlier` holds the rows of the model that training starts from."""
        if not len(self.validation):
            logger.warning("Too few rows or groups to hold any out: the model is not calibrated.")
            return
        hashes = np.concatenate(self._validation_hashes)
        learnt = self._training_rows.plus(earlier.hashes)
        seen = learnt.contains(hashes).sum() / max(learnt.covers(hashes).sum(), 1)
        # Where rows repeat among themselves, equal ones are no sign of anything.
        if seen > 0.2 and len(hashes) >= 30 and len(np.unique(hashes)) > 0.97 * len(hashes):
            logger.warning(
                "%.0f%% of the validation rows equal rows that the model trains on, so it may stop "
                "late and be too sure. If they are the same rows, give other ones as --validation.",
                100 * seen,
            )

    @property
    def class_shares(self) -> dict[str, float]:
        return dict(zip(self._inputs.schema.classes, self._class_weights.tolist(), strict=True))

    def batches(self, size: int) -> MixedBatches:
        return MixedBatches([(s, self._mix.shares[n]) for n, s in self.stores.items()], size)

    def _store(self, name: str, source: OpenSource, rng: np.random.Generator) -> Batch:
        """Store the rows that train, and return those that validate.

        Where processes divide the table, each encodes its own stretch of it. The file may be
        sorted by class, so they then deal those rows out among them.
        """
        store, table, target = self.stores[name], source.table, self._inputs.schema.target_column
        held_out, held_hashes, learnt = [], [], RowSet()
        class_weights = np.zeros_like(self._class_weights)
        with progress(f"Encoding {name}", table.n_rows / table.readers.size) as advance:
            for frame in _in_step(source):
                rows, hashes = self._encode(name, source, frame)
                validates = source.validates(frame)
                held_out.append(rows[torch.from_numpy(np.flatnonzero(validates))])
                training = rows[torch.from_numpy(np.flatnonzero(~validates))]
                store.add(training if table.readers.size == 1 else self._world.dealt(training, rng))
                labels = target.encode(frame[source.roles.target])[~validates]
                class_weights += np.bincount(labels, training.weights, len(class_weights))
                if not source.source.generated:
                    learnt = learnt.plus(hashes[~validates])
                    held_hashes.append(hashes[validates])
                advance(len(frame))

        gather = table.readers.gather
        for hashes in gather(learnt.hashes):
            self._training_rows = self._training_rows.plus(hashes)
        self._validation_hashes += table.readers.joined(held_hashes)
        class_weights = np.sum(gather(class_weights), axis=0)
        self._class_weights += self._mix.shares[name] * class_weights / class_weights.sum()
        validation = Batch.concatenate(gather(Batch.concatenate(held_out)))
        self.lengths[name], self.n_held_out[name] = sum(gather(len(store))), len(validation)
        return validation

    def _encode(
        self, name: str | None, source: OpenSource, frame: pd.DataFrame
    ) -> tuple[Batch, Array]:
        """Tensors and fingerprints. `name` is the source's in the mix, if it is in it."""
        schema, target = self._inputs.schema, source.roles.target
        weights = source.weights(frame)
        counted = self._counted(name, source, frame, weights)
        offsets = None
        if any(each.source.offset for each in self._mix.sources.values()):
            offsets = source.offsets(frame, len(schema.classes))
        frame = frame.reindex(columns=schema.names)
        codes = schema.encode(frame)
        strange = np.flatnonzero(codes[:, schema.index(target)] < 0)
        if len(strange):
            label = str(frame[target].iloc[strange[0]])
            raise KgmlError(
                f"{source.table.name} has the label {label!r}, which is not a class of this "
                f"model. {suggestion(label, schema.classes)}"
            )
        rows = self._inputs.batch(
            frame, codes=codes, counted=counted, weights=weights, offsets=offsets
        )
        return rows, fingerprints(schema, frame, codes)

    def _counted(
        self, name: str | None, source: OpenSource, frame: pd.DataFrame, weights: Floats
    ) -> Floats:
        """The weight with which the BIN counted each row; 0 if it did not.

        Departure from the paper: with a row's own count in it, the BIN looks too good in training.
        """
        network = self._inputs.network
        if self._own_bin and name is not None:
            return frame.index.isin(source.sample.index) * weights * self._mix.count_scales[name]
        if network is None or self._own_bin or source.source.generated:
            return np.zeros(len(frame))
        then: Floats = np.full(len(frame), network.mean_weight)
        if network.mean_weight != 1 and source.roles.weight in frame:
            then = row_weights(frame, source.roles.weight)
        return network.was_counted(frame) * then


def _in_step(source: OpenSource) -> Iterator[pd.DataFrame]:
    """This process's chunks, and then empty ones until every process is through."""
    chunks = source.own_chunks()
    while True:
        chunk = next(chunks, None)
        if all(source.table.readers.gather(chunk is None)):
            return
        yield source.sample[:0] if chunk is None else chunk


def _with_share(rows: Batch, share: float) -> Batch:
    total = float(rows.weights.sum())
    return replace(rows, weights=rows.weights * (share / total)) if total else rows[:0]
