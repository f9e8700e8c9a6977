import numpy as np
import pandas as pd
import pytest

import kgml
from kgml import threads


@pytest.fixture
def always_threads(monkeypatch):
    def switch_on():
        monkeypatch.setattr(threads, "_LEAST_CELLS", 0)
        monkeypatch.setattr(threads.pyarrow, "cpu_count", lambda: 3)

    return switch_on


def test_threads_learn_the_same_network_and_give_the_same_posteriors(always_threads):
    rng = np.random.default_rng(0)
    base = rng.integers(60, size=3000)
    rows = pd.DataFrame({f"c{i}": (base + rng.integers(i + 2, size=3000)) % 60 for i in range(6)})
    rows = ("x" + rows.astype(str)).assign(y=np.where(base % 3, "no", "yes"))
    alone = kgml.learn(rows, "y", k=2)
    expected = alone.class_log_probs(rows)
    always_threads()
    together = kgml.learn(rows, "y", k=2)
    assert all(together.tables[n].parents == table.parents for n, table in alone.tables.items())
    np.testing.assert_array_equal(together.class_log_probs(rows), expected)


def test_results_keep_their_order_and_an_error_comes_through(always_threads):
    always_threads()
    results = threads.in_threads(lambda n: 12 // n, [1, 2, 3, 4, 6, 0, 12], cells=1)
    assert [next(results) for _ in range(5)] == [12, 6, 4, 3, 2]
    with pytest.raises(ZeroDivisionError):
        next(results)
