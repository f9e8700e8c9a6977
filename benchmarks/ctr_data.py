"""Synthetic rows shaped like Criteo's: 13 numeric and 26 categorical columns, and a click.

Levels are heavy-tailed, and the chance of a click holds planted interactions.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

PART_ROWS = 250_000


def _effect(keys: np.ndarray, salt: int) -> np.ndarray:
    """A fixed number between -1 and 1 for each key."""
    return pd.util.hash_array(keys * 1000 + salt) / 2.0**63 - 1


def click_rows(n: int, seed: int, most_levels: int = 10_000_000) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    numbers = [np.floor(rng.lognormal(i / 3, 1.5, n)) for i in range(13)]
    sizes = np.geomspace(4, most_levels, 26).astype(int)
    levels = [np.floor((size + 1.0) ** rng.random(n)).astype(np.int64) for size in sizes]
    logit = np.full(n, -1.4)
    for i in range(0, 13, 2):
        logit += 0.35 * np.sin(np.log1p(numbers[i]) + i)
    for i in range(0, 26, 2):
        logit += 0.45 * _effect(levels[i], i)
    for i, j in [(0, 3), (1, 5), (2, 7), (4, 9)]:
        logit += 1.0 * _effect(levels[i], 30 + i) * _effect(levels[j], 60 + j)
    logit += 0.6 * _effect(levels[0] * 10_000 + levels[1] * 100 + levels[2], 99)
    logit += 0.5 * np.tanh(np.log1p(numbers[3]) - 1) * _effect(levels[6], 98)

    columns: dict[str, object] = {"click": (rng.random(n) < 1 / (1 + np.exp(-logit))).astype(int)}
    for i, values in enumerate(numbers):
        columns[f"I{i + 1}"] = np.where(rng.random(n) < i % 4 / 10, np.nan, values)
    for i, values in enumerate(levels):
        columns[f"C{i + 1}"] = "x" + pa.array(values).cast(pa.string()).to_pandas()
    return pd.DataFrame(columns)


def write_parts(folder: Path, n: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for part in range(n // PART_ROWS):
        if not (path := folder / f"part-{part:04}.parquet").exists():
            click_rows(PART_ROWS, part).to_parquet(path)
