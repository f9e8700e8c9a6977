from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from kgml.data.columns import Categorical
from kgml.data.schema import Schema
from kgml.errors import KgmlError
from kgml.network import generation, inference, sampling
from kgml.network.fitting import fit_frame
from kgml.network.network import Network
from kgml.network.tables import ProbabilityTable, StatedRows, Tilt


def enumerated(network):
    """The joint over all columns, as the literal product of the tables."""
    sizes = network.schema.sizes
    codes = np.indices(sizes).reshape(len(sizes), -1).T
    return np.exp(sum(network.log_probs(node, codes) for node in network.tables)).reshape(sizes)


def assert_fits(network, rows, joint):
    cells = np.ravel_multi_index(tuple(network.schema.encode(rows).T), joint.shape)
    seen, expected = np.bincount(cells, minlength=joint.size), joint.ravel() * len(rows)
    assert not seen[expected == 0].any()
    common = expected > 5
    scale = seen[common].sum() / expected[common].sum()
    assert scale == pytest.approx(1, abs=0.01)
    assert chisquare(seen[common], expected[common] * scale).pvalue > 1e-3


@pytest.fixture
def network(make_chain, schema_of):
    frame = make_chain(60, n_columns=3)  # so few rows that many contexts back off
    return fit_frame(frame, schema_of(frame, "y"), k=2)


@pytest.mark.parametrize("tilted", [False, True])
@pytest.mark.parametrize("alias_cells", [2**19, 0])
def test_sampled_frequencies_fit_the_tables(network, monkeypatch, alias_cells, tilted):
    monkeypatch.setattr(sampling, "_MAX_ALIAS_CELLS", alias_cells)
    if tilted:
        tilt = Tilt(("y", "x1"), np.array([[0, 1, 5], [1, 1, 0], [2, 1, 1.0]]))
        tables = {**network.tables, "x1": replace(network.tables["x1"], tilts=(tilt,))}
        network = replace(network, tables=tables)
    assert_fits(network, network.generate(100_000), enumerated(network))


@given(st.lists(st.sampled_from([0, 0, 1e-9, 0.1, 1, 1, 7]), min_size=1, max_size=12).filter(any))
def test_alias_rows_hold_exactly_the_distribution(weights):
    probs = np.array([weights]) / sum(weights)
    keep, alias = (part[0] for part in sampling._alias_rows(probs))
    held = (keep + np.bincount(alias, 1 - keep, len(weights))) / len(weights)
    np.testing.assert_allclose(held, probs[0], atol=1e-14)
    assert not held[probs[0] == 0].any()


def test_marginals_equal_the_sum_over_the_joint(network):
    joint = enumerated(network)  # y, x0, x1, x2
    np.testing.assert_allclose(network.marginal(["x2", "x0"]), joint.sum(axis=(0, 2)).T)
    given_x2 = joint[..., 1].sum(axis=(1, 2))
    np.testing.assert_allclose(network.marginal(["y"], {"x2": 1}), given_x2 / given_x2.sum())


@pytest.mark.parametrize("exact", [True, False])
def test_given_draws_from_the_conditional(network, monkeypatch, caplog, exact):
    joint = enumerated(network)
    *_, last = network.tables
    wanted = joint * (np.indices(joint.shape)[network.schema.index(last)] == 2)
    if not exact:
        monkeypatch.setattr(inference, "MAX_EXACT_CELLS", 10)
    assert_fits(network, network.generate(8000, given={last: 2}), wanted / wanted.sum())
    assert ("effective sample size" in caplog.text) != exact


@pytest.fixture
def rare():
    """An alarm that rings once in 100,000 rows, and only after a fault of one of two kinds."""

    def stated(node, parents, sizes, probs):
        contexts = np.arange(len(probs))[:, None][:, : len(parents)]
        rows = StatedRows(contexts, np.array(probs), np.full(len(probs), np.inf))
        return ProbabilityTable(node, parents, sizes, stated=rows)

    columns = Categorical("fault", ("none", "a", "b")), Categorical("alarm", ("off", "on"))
    tables = {
        "fault": stated("fault", (), (3,), [[1 - 2e-5, 1e-5, 1e-5]]),
        "alarm": stated("alarm", ("fault",), (3, 2), [[1, 0], [0.2, 0.8], [0.8, 0.2]]),
    }
    return Network(Schema(columns), tables)


def test_evidence_of_one_in_a_hundred_thousand(rare):
    rows = rare.generate(20_000, given={"alarm": "on"})
    assert set(rows.fault) == {"a", "b"}
    assert (rows.fault == "a").mean() == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("cells", [2**24, 0])
def test_impossible_evidence_is_refused_before_any_row(rare, monkeypatch, cells):
    monkeypatch.setattr(inference, "MAX_EXACT_CELLS", cells)
    with pytest.raises(KgmlError, match="No row can have alarm=on and fault=none"):
        rare.generate_chunks(10**10, given={"alarm": "on", "fault": "none"})


@pytest.mark.parametrize("n_shards", [2, 7, 300])
def test_shards_are_the_same_rows_for_any_number_of_workers(network, monkeypatch, n_shards):
    monkeypatch.setattr(generation, "CHUNK_ROWS", 64)
    whole = network.generate(200, seed=5, given={"x1": 0})
    parts = [
        chunk
        for part in range(n_shards)
        for chunk in network.generate_chunks(200, seed=5, given={"x1": 0}, shard=(part, n_shards))
    ]
    pd.testing.assert_frame_equal(pd.concat(parts, ignore_index=True), whole)
    assert not whole[:64].equals(whole[64:128].reset_index(drop=True))
    assert not whole.equals(network.generate(200, seed=6, given={"x1": 0}))
