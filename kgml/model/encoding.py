"""One pass over a mix that leaves its rows as tensors, ready to train on."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from kgml.data.arrays import Bools, Ints
from kgml.data.fingerprints import RowSet, fingerprints
from kgml.errors import KgmlError, suggestion
from kgml.model.inputs import Inputs
from kgml.model.mix import Mix
from kgml.model.shuffling import ShuffledRows, mixed_batches
from kgml.model.sources import OpenSource
from kgml.nn.batch import Batch
from kgml.progress import progress

logger = logging.getLogger(__name__)


class EncodedMix:
    """`own_bin` says that the BIN was counted from the mix's sample, and not brought along."""

    def __init__(
        self,
        mix: Mix,
        inputs: Inputs,
        validation: OpenSource | None,
        *,
        own_bin: bool,
        folder: Path,
        seed: int,
    ) -> None:
        self._mix, self._inputs, self._own_bin = mix, inputs, own_bin
        self._class_weights = np.zeros(len(inputs.schema.classes))
        self.trained_rows = RowSet()
        self.stores: dict[str, ShuffledRows] = {}
        held_out = []
        for place, (name, source) in enumerate(mix.sources.items()):
            self.stores[name] = ShuffledRows(
                expected_rows=source.table.n_rows, folder=folder / str(place), seed=(seed, place)
            )
            held_out.append(_with_share(self._store(name, source), mix.shares[name]))
        if validation is not None:
            held_out = [self._encode(validation, validation.sample, in_mix=False)[0]]
        self.validation = Batch.concatenate(held_out)

    @property
    def class_shares(self) -> dict[str, float]:
        return dict(zip(self._inputs.schema.classes, self._class_weights.tolist(), strict=True))

    @property
    def lengths(self) -> dict[str, int]:
        return {name: len(store) for name, store in self.stores.items()}

    def batches(self, size: int, skip: int) -> Iterator[Batch]:
        shares = self._mix.shares
        return mixed_batches(
            [(s, shares[name]) for name, s in self.stores.items()], size, skip=skip
        )

    def _store(self, name: str, source: OpenSource) -> Batch:
        """Store the rows that train, and return those that validate."""
        store, held_out = self.stores[name], []
        class_weights = np.zeros_like(self._class_weights)
        with progress(f"Encoding {name}", source.table.n_rows) as advance:
            for frame in source.chunks():
                rows, codes = self._encode(source, frame, in_mix=True)
                validates = torch.from_numpy(source.validates(frame))
                held_out.append(rows[validates.nonzero().flatten()])
                store.add(training := rows[(~validates).nonzero().flatten()])
                class_weights += np.bincount(training.labels, training.weights, len(class_weights))
                if not source.source.generated:
                    hashes = fingerprints(self._inputs.schema, frame, codes)
                    self.trained_rows = self.trained_rows.plus(hashes)
                advance(len(frame))
        if not store.total_weight:
            raise KgmlError(f"Every training row of {source.table.name} has a weight of 0.")
        if unlabelled := source.table.n_rows - len(store) - sum(map(len, held_out)):
            logger.warning(
                "Skipped %s rows of %s that have no %r. If they are the rest of the population, "
                "`kgml correct` can use them.",
                *(f"{unlabelled:,}", source.table.name, source.roles.target),
            )
        self._class_weights += self._mix.shares[name] * class_weights / class_weights.sum()
        return Batch.concatenate(held_out)

    def _encode(
        self, source: OpenSource, frame: pd.DataFrame, *, in_mix: bool
    ) -> tuple[Batch, Ints]:
        schema, target = self._inputs.schema, source.roles.target
        counted = self._counted(source, frame, in_mix)
        weights = source.weights(frame)
        offsets = None
        if any(each.source.offset for each in self._mix.sources.values()):
            offset = source.source.offset
            offsets = offset(frame) if offset else np.zeros((len(frame), len(schema.classes)))
        frame = frame.reindex(columns=schema.names)
        codes = schema.encode(frame)
        if len(strange := np.flatnonzero(codes[:, schema.index(target)] < 0)):
            label = str(frame[target].iloc[strange[0]])
            raise KgmlError(
                f"{source.table.name} has the label {label!r}, which is not a class of this "
                f"model. {suggestion(label, schema.classes)}"
            )
        rows = self._inputs.batch(
            frame, codes=codes, counted=counted, weights=weights, offsets=offsets
        )
        return rows, codes

    def _counted(self, source: OpenSource, frame: pd.DataFrame, in_mix: bool) -> Bools:
        network = self._inputs.network
        if self._own_bin and in_mix:
            return frame.index.isin(source.sample.index)
        if network is None or self._own_bin or source.source.generated:
            return np.zeros(len(frame), dtype=bool)
        return network.was_counted(frame)


def _with_share(rows: Batch, share: float) -> Batch:
    total = float(rows.weights.sum())
    return replace(rows, weights=rows.weights * (share / total)) if total else rows[:0]
