"""WBDF beside DeepCTR-Torch's xDeepFM, with the same sizes, batch, threads and rows.

pip install --no-deps deepctr-torch==0.3.0
python benchmarks/training_speed.py DATA/tables/adult.parquet
"""

import argparse
import contextlib
import io
import sys
import time
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import torch
from ctr_data import click_rows
from sklearn.metrics import log_loss

from kgml.model.fitting import train
from kgml.model.settings import Settings
from kgml.model.world import World

# Importing deepctr_torch starts an online version check, unless its `utils` is already loaded.
sys.modules["deepctr_torch.utils"] = SimpleNamespace(check_version=lambda version: None)
from deepctr_torch.inputs import SparseFeat  # noqa: E402
from deepctr_torch.models import xDeepFM  # noqa: E402

SIZES = Settings(embedding=8, hidden=(128,) * 3, cin=(16,) * 3, batch_size=512, dropout=0.0)
PATIENCE = 2


@dataclass
class Run:
    rows_per_second: float  # over a whole epoch, its pass over the validation rows included
    seconds: list[float]  # since the start, at the end of each epoch
    losses: list[float]


def run_wbdf(rows, validation, target, settings) -> Run:
    """The clock includes bins, the BIN's structure, encoding, validation and the gate."""
    start, seconds = time.perf_counter(), []
    model = train(
        rows,
        target,
        validation=validation,
        settings=settings,
        on_epoch=lambda _: seconds.append(time.perf_counter() - start),
    )
    losses = [epoch["validation_loss"] for epoch in model.history]
    return Run(len(rows) / np.median(np.diff(seconds)), seconds, losses)


def run_xdeepfm(rows, validation, target) -> Run:
    """Each column is one field, in kgml's bins. Its clock leaves the binning out."""
    schema = train(rows, target, settings=Settings(architecture="lr", epochs=1)).schema
    fields = [
        SparseFeat(name, schema[name].n_states + 1, SIZES.embedding) for name in schema.features
    ]

    def encoded(table):
        features = {name: schema[name].encode(table[name]) + 1 for name in schema.features}
        return features, schema.target_column.encode(table[target]).astype(np.float32)

    (x, y), (held_x, held_y) = encoded(rows), encoded(validation)
    start, seconds, losses = time.perf_counter(), [], []
    model = xDeepFM(fields, fields, SIZES.hidden, SIZES.cin, cin_split_half=False)
    model.compile("adam", "binary_crossentropy")
    while not losses or len(losses) - 1 - np.argmin(losses) < PATIENCE:
        with contextlib.redirect_stdout(io.StringIO()):
            model.fit(x, y, batch_size=SIZES.batch_size, verbose=0)
        losses.append(log_loss(held_y, model.predict(held_x, SIZES.batch_size)))
        seconds.append(time.perf_counter() - start)
    return Run(len(rows) / np.median(np.diff(seconds)), seconds, losses)


def compare(name: str, table: pd.DataFrame, target: str) -> None:
    table = table.sample(frac=1, random_state=0)
    rows, validation = table[len(table) // 10 :], table[: len(table) // 10]
    peer = run_xdeepfm(rows, validation, target)
    best = min(peer.losses)
    peer_seconds = peer.seconds[peer.losses.index(best)]
    print(
        f"| {name} | xDeepFM | {peer.rows_per_second:,.0f} | | {best:.4f} | {peer_seconds:.1f} | |"
    )
    for label, half in [("WBDF", World(torch.device("cpu")).half), ("WBDF, float32 only", False)]:
        with mock.patch.object(World, "half", half):
            ours = run_wbdf(rows, validation, target, replace(SIZES, patience=PATIENCE))
        reached = (s for s, loss in zip(ours.seconds, ours.losses, strict=True) if loss <= best)
        seconds = next(reached, np.inf)
        print(
            f"| {name} | {label} | {ours.rows_per_second:,.0f} "
            f"| {ours.rows_per_second / peer.rows_per_second:.2f} | {min(ours.losses):.4f} "
            f"| {seconds:.1f} | {seconds / peer_seconds:.2f} |",
            flush=True,
        )


def vocabulary_growth() -> None:
    """Uniform levels, so that the whole of each vocabulary is in use."""
    milliseconds = {}
    for levels in (100, 10_000):
        rows, rng = click_rows(60_000, 0), np.random.default_rng(0)
        for name in rows.filter(like="C"):
            rows[name] = "x" + pd.Series(rng.permutation(len(rows)) % levels).astype(str)
        run = run_wbdf(rows, rows[:512], "click", replace(SIZES, epochs=3, patience=0))
        milliseconds[levels] = 1000 * SIZES.batch_size / run.rows_per_second
    small, large = milliseconds.values()
    print(f"\nA step: {small:.1f} ms at 100 levels, {large:.1f} at 10,000: {large / small:.2f}x")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("adult", help="the Adult table, as Parquet")
    parser.add_argument("--click-rows", type=int, default=200_000)
    arguments = parser.parse_args()
    print(f"{torch.get_num_threads()} threads\n")
    print("| Data | Model | Rows/s | Ratio | Best loss | Seconds to xDeepFM's best | Ratio |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    compare("Adult", pd.read_parquet(arguments.adult), "income")
    compare("Criteo-shaped", click_rows(arguments.click_rows, 0), "click")
    vocabulary_growth()
