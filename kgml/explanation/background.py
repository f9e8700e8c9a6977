"""Rows that stand for a model's data, drawn from its BIN or its schema. None is a user's row."""

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.columns import Column, Numeric
from kgml.model.model import Model

_POOL = 1024


def typical_rows(model: Model, n: int, seed: int) -> pd.DataFrame:
    """`n` rows of the model's predictors. A column that the network lacks is drawn on its own.

    A corrected model's BIN has the table's bias, so its rows come from the population's network.
    """
    rng = np.random.default_rng(seed)
    network = model.population or model.network
    generated = pd.DataFrame() if network is None else network.generate(n, seed=seed)
    columns = {}
    for name, column in model.predictors.items():
        if network and name in generated and type(network.schema[name]) is type(column):
            columns[name] = generated[name]
        elif name in model.classifier.record.typical:
            codes = rng.choice(np.array(model.classifier.record.typical[name]), n)
            columns[name] = model.schema[name].decode(codes.clip(min=0), rng).where(codes >= 0)
        else:
            columns[name] = column.decode(rng.integers(column.n_states, size=n), rng)
    return pd.DataFrame(columns)


def background_rows(model: Model, n: int, seed: int) -> pd.DataFrame:
    """`n` typical rows that match many more in each column and in the model's mean prediction.

    They are picked one at a time, each to mend what those before it lack (kernel herding).
    """
    pool = typical_rows(model, _POOL, seed)
    outputs = model.outputs(pool)
    spread = max(outputs.var(axis=0).sum(), 1e-12)
    centred = outputs - outputs.mean(axis=0)
    alike = np.zeros((_POOL, _POOL), dtype=np.float32)
    for name, column in model.predictors.items():
        alike += _likeness(column, pool[name])
    likeness = alike / len(model.predictors) + 0.25 * centred @ centred.T / spread

    wanted, covered, chosen = likeness.mean(axis=1), np.zeros(_POOL), []
    for count in range(1, n + 1):
        chosen.append(int((count * wanted - covered - likeness.diagonal() / 2).argmax()))
        covered += likeness[chosen[-1]]
    return pool.iloc[chosen].reset_index(drop=True)


def _likeness(column: Column, values: pd.Series) -> Floats:
    """(n, n): 1 for equal cells, falling with the distance between two numbers' ranks."""
    if not isinstance(column, Numeric):
        codes = column.encode(values)
        return np.asarray(codes[:, None] == codes, dtype=np.float32)
    ranks = values.rank(pct=True, na_option="top").to_numpy(dtype=np.float32)
    return np.asarray(1 - np.abs(ranks[:, None] - ranks))
