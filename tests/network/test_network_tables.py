import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgml.data.columns import Categorical
from kgml.data.schema import Schema
from kgml.errors import KgmlError
from kgml.network import counts as counts_module
from kgml.network.counts import Counts
from kgml.network.fitting import Tally, fit_frame, fit_network
from kgml.network.keys import distinct
from kgml.network.network import Network
from kgml.network.tables import ANY, ProbabilityTable, StatedRows, Tilt


def table_of(rows, sizes, strengths, weights=None, **more):
    counts = Counts.of(list(np.array(rows).T), weights)
    return ProbabilityTable("x", ("a", "b"), sizes, counts, strengths, **more)


@given(st.integers(0, 10**6), st.sampled_from([3, 5000]))
def test_back_off_equals_a_literal_loop(seed, n_levels):
    rng = np.random.default_rng(seed)
    rows = rng.integers(3, size=(12, 3)) * [(n_levels - 1) // 2, 1, 1]
    rows[0, 1] = -1
    weights, strengths = rng.random(12) + 0.1, (0.5, 2.0, 0.3)
    table = table_of(rows, (n_levels, 3, 4), strengths, weights)
    for a, b, x in itertools.product([-1, 0, 1, n_levels - 1], range(-1, 3), range(4)):
        expected = 1 / 4
        for depth, strength in enumerate(strengths):
            context = [a, b][:depth]
            match = np.array([list(row[:depth]) == context and -1 not in context for row in rows])
            count = weights[match & (rows[:, 2] == x)].sum()
            expected = (count + strength * expected) / (weights[match].sum() + strength)
        states = {"a": np.array([a]), "b": np.array([b]), "x": np.array([x])}
        assert table.probs(states)[0] == pytest.approx(expected)


def test_stated_rows_are_refined_by_what_they_are_worth_and_the_first_match_applies():
    stated = StatedRows(
        np.array([[0, 0], [0, ANY]]), np.array([[0.9, 0.1], [0.3, 0.7]]), np.array([10, np.inf])
    )
    rows = [[0, 0, 1]] * 10 + [[0, 1, 0]] * 10 + [[1, 1, 0]] * 1000
    dense = table_of(rows, (2, 2, 2), (0.5, 1, 1), stated=stated).dense()
    np.testing.assert_allclose(dense[0], [9 / 20, 11 / 20])
    np.testing.assert_allclose(dense[1], [0.3, 0.7])
    np.testing.assert_allclose(dense[3], [1, 0], atol=1e-6)


def test_tilts_and_zeros_act_where_the_counts_back_off():
    plain = table_of([[0, 0, 0], [0, 0, 1], [0, 0, 2]], (2, 2, 3), (0.5, 1, 1))
    tilted = replace(plain, tilts=(Tilt(("b", "x"), np.array([[1, 1, 1], [0, 1, 3.0]])),))
    np.testing.assert_allclose(tilted.dense()[3], [0, 0.25, 0.75])


@given(st.integers(0, 1000), st.integers(1, 80))
def test_distinct_groups_exactly_the_equal_rows_of_any_width(seed, width):
    rng = np.random.default_rng(seed)
    rows = rng.integers(-1, 1000, size=(8, width))[rng.integers(8, size=30)]
    rows[0, 0] = 1001
    groups, examples = distinct(list(rows.T), len(rows))
    assert len(examples) == len(np.unique(rows, axis=0))
    np.testing.assert_array_equal(rows[examples][groups], rows)


def test_counts_add_up_over_chunks(make_chain, schema_of):
    frame = make_chain(3000)
    schema, weights = schema_of(frame, "y"), np.linspace(0, 5, 3000)
    chunks = [(frame[i : i + 170], weights[i : i + 170]) for i in range(0, 3000, 170)]
    streamed = fit_network(lambda: chunks, schema, frame, k=2)
    for node, table in fit_frame(frame, schema, weights=weights, k=2).tables.items():
        np.testing.assert_allclose(streamed.tables[node].dense(), table.dense())


@given(
    seed=st.integers(0, 10**6),
    n_states=st.sampled_from([3, 254, 255, 256, 1000]),
    at_once=st.sampled_from([2, 40, 10**6]),
)
def test_a_tally_equals_a_literal_count(seed, n_states, at_once):
    rng = np.random.default_rng(seed)
    codes = rng.choice([-1, 0, 1, n_states - 1], (60, 2)).astype(np.int32)
    weights, expected = rng.choice([0, 0.5, 2], len(codes)), Counter()
    for (parent, own), weight in zip(codes.tolist(), weights, strict=True):
        if weight and own >= 0:
            expected[parent, own] += weight * weights.sum() / np.square(weights).sum()
    levels = tuple(map(str, range(n_states)))
    tally = Tally(Schema((Categorical("a", levels), Categorical("x", levels))), {"x": ("a",)})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counts_module, "_CELLS_AT_ONCE", at_once)
        for rows in np.array_split(np.arange(len(codes)), 7):
            tally.add(codes[rows], weights[rows])
        counts = tally.tables({"x": (1.0, 1.0)}, "reference")["x"].counts
    found = dict(zip(map(tuple, counts.cells.tolist()), counts.weights, strict=True))
    assert len(found) == len(counts) and found == pytest.approx(dict(expected))


def test_weights_act_by_their_ratios_alone(make_chain, schema_of):
    frame = make_chain(3000)
    schema, weights = schema_of(frame, "y"), np.where(frame.y == 0, 4.0, 1.0)
    small, large = (fit_frame(frame, schema, weights=weights * unit) for unit in (1e-3, 1e4))
    assert small.marginal(["y"])[0] == pytest.approx(
        np.average(frame.y == 0, weights=weights), 1e-3
    )
    np.testing.assert_allclose(small.class_log_probs(frame), large.class_log_probs(frame))


@pytest.mark.parametrize(("n_states", "k"), [(20, 5), (1000, 3)])
def test_memory_follows_the_combinations_seen(make_chain, schema_of, tmp_path, n_states, k):
    frame = make_chain(4000, n_columns=7, n_states=n_states)
    network = fit_frame(frame, schema_of(frame, "y"), k=k)
    assert max(map(len, network.parents.values())) == k + 1
    network.save(tmp_path / "n")
    assert (tmp_path / "n/network.safetensors").stat().st_size < 2e6
    rows = network.generate(5000)
    assert ((rows.x1 - rows.x0) % n_states <= 1).mean() > 0.3  # 2 / n_states without the link
    assert np.isfinite(network.class_log_probs(rows)).all()


def test_a_saved_network_is_the_same_network(make_loans, schema_of, tmp_path):
    frame = make_loans(500)
    network = fit_frame(frame, schema_of(frame, "default"), k=2)
    network.save(tmp_path / "n")
    loaded = Network.load(tmp_path / "n")
    assert loaded.generate(200, seed=3).equals(network.generate(200, seed=3))
    assert loaded.was_counted(frame).all()
    assert not loaded.was_counted(make_loans(100, seed=1)).any()
    (tmp_path / "n/network.safetensors").write_bytes(b"cut short")
    with pytest.raises(KgmlError, match="damaged"):
        Network.load(tmp_path / "n")
