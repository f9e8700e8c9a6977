"""The examples of docs/development.md, against independent figures."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import brier_score_loss

from kgml.data.columns import Numeric
from kgml.data.target import Amount
from kgml.estimation.population import Population
from kgml.sources.sample import Sample
from kgml.stats.performance import Forecasts, mean_of

PAGE = (Path(__file__).parents[1] / "docs" / "development.md").read_text(encoding="utf-8")


@pytest.fixture
def examples():
    names = {"np": np, "mean_of": mean_of}
    exec("".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    return names


def test_the_new_statistic_gets_its_standard_error(examples):
    y, ones = np.random.default_rng(0).normal(5, 2, 4000), np.ones(4000)
    sample = Sample(pd.DataFrame({"y": y}), ones, np.arange(4000), np.zeros(4000, int))
    target = Amount(Numeric("y", ()))
    population = Population(target, sample, frozenset(), ones, 0 * ones, 0 * y[:, None])
    found = examples["standard_deviations"](population)
    assert found.values.item() == pytest.approx(y.std())
    assert found.se.item() == pytest.approx(2 / np.sqrt(2 * 4000), rel=0.05)


def test_the_new_metric_is_the_brier_score(examples):
    rng = np.random.default_rng(0)
    p, y = rng.dirichlet([1, 1], 50), rng.integers(2, size=50)
    found = examples["brier"](Forecasts(p), np.eye(2)[y] / 50)
    assert found.value == pytest.approx(2 * brier_score_loss(y, p[:, 1]))
