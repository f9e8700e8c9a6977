import numpy as np
import pandas as pd
import pytest


class Insurer:
    """Skewed costs, a fifth of them exactly 0. Large claims stay open."""

    @staticmethod
    def claims(n, seed):
        rng = np.random.default_rng(seed)
        kind, size = rng.choice(["glass", "theft", "crash"], n), rng.gamma(2, 1, n).round(2)
        middle = np.exp(5.6 + 0.25 * size + 0.8 * (kind == "crash"))
        cost = (middle * rng.lognormal(0, 0.5, n)).round(2) * (rng.random(n) > 0.2)
        return pd.DataFrame({"kind": kind, "size": size, "cost": cost})

    @staticmethod
    def mean(rows):
        return 0.8 * np.exp(5.725 + 0.25 * rows["size"] + 0.8 * (rows.kind == "crash"))

    def settled(self, n, seed):
        rows = self.claims(n, seed)
        chance = np.where(rows.cost >= 900, 0.25, 1)
        return rows[np.random.default_rng(seed + 100).random(n) < chance]


@pytest.fixture(scope="session")
def insurer():
    return Insurer()


@pytest.fixture(scope="session")
def new(insurer):
    return insurer.claims(4000, 99)
