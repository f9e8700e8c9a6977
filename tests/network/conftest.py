import numpy as np
import pandas as pd
import pytest

from kgml.data.schema import fit_schema


@pytest.fixture(scope="session")
def schema_of():
    """schema_of(frame, target): floats are numeric, and all else is categorical."""

    def fit(frame, target):
        kinds = {n: "numeric" if frame[n].dtype.kind == "f" else "categorical" for n in frame}
        return fit_schema(frame, target, {n: kind for n, kind in kinds.items() if n != target})

    return fit


@pytest.fixture(scope="session")
def make_chain():
    """Synthetic rows in which each column mostly follows the class and the column before it."""

    def make(n_rows, n_columns=5, n_states=3, seed=0):
        rng = np.random.default_rng(seed)
        columns = {"y": rng.integers(3, size=n_rows)}
        last = rng.integers(n_states, size=n_rows)
        for number in range(n_columns):
            noise = rng.integers(n_states, size=n_rows)
            followed = (last + (columns["y"] == number % 3)) % n_states
            last = columns[f"x{number}"] = np.where(rng.random(n_rows) < 0.7, followed, noise)
        return pd.DataFrame(columns)

    return make
