"""Values to codes and back, and the bins between."""

import json
import logging
from bisect import bisect_right

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgml.data import fingerprints as prints
from kgml.data import schema as schemas
from kgml.data.binning import choose_cuts
from kgml.data.columns import UNKNOWN, Categorical, Numeric
from kgml.data.schema import Schema, fit_categorical, fit_numeric, fit_schema, fit_target
from kgml.data.table import open_table
from kgml.data.writing import write_table
from kgml.errors import KgmlError

KINDS = {"city": "categorical", "age": "numeric", "income": "numeric", "owner": "categorical"}


def cells(values):
    return st.lists(values | st.none(), min_size=1, max_size=60)


def as_list(series):
    return [None if pd.isna(value) else value for value in series]


@given(
    cells(st.text("abé01<,", min_size=1).map("x{}".format))
    | cells(st.integers(-(10**9), 10**9))
    | cells(st.booleans())
    | cells(st.integers(-99, 99).map(lambda n: n / 4))
)
def test_levels_come_back(values):
    series = pd.Series(values)
    column = fit_categorical("x", series)
    assert as_list(column.decode(column.encode(series), np.random.default_rng(0))) == values


@given(cells(st.floats(-1e15, 1e15)) | cells(st.integers(-(10**9), 10**9)))
def test_numbers_come_back_in_their_bins(values):
    series = pd.Series(values, dtype=float)
    column = fit_numeric("x", series)
    codes = column.encode(series)
    last = column.n_states - 1
    assert codes.tolist() == [last if v is None else bisect_right(column.cuts, v) for v in values]
    decoded = column.decode(codes, np.random.default_rng(0))
    assert column.encode(decoded).tolist() == codes.tolist()
    assert set(as_list(decoded)) <= set(values)
    assert len(set(column.states)) == column.n_states


@given(st.sets(st.integers(-50, 50), min_size=1, max_size=6), st.sampled_from([0, 2, None]))
def test_an_experts_bins_decode_into_themselves(cuts, decimals):
    column = Numeric("x", tuple(map(float, sorted(cuts))), decimals=decimals, missing=True)
    codes = np.arange(column.n_states).repeat(50)
    assert (column.encode(column.decode(codes, np.random.default_rng(0))) == codes).all()


@given(st.lists(st.tuples(st.text(max_size=4), st.floats(), st.booleans()), min_size=1))
def test_schema_survives_json(rows):
    frame = pd.DataFrame(rows, columns=["a", "b", "y"])
    schema = fit_schema(frame, "y", {"a": "categorical", "b": "numeric"})
    assert Schema.from_json(json.loads(json.dumps(schema.to_json(), allow_nan=False))) == schema


def test_decoded_numbers_keep_spikes_types_and_shape():
    rng = np.random.default_rng(0)
    gains = pd.Series(np.where(rng.random(20_000) < 0.6, 0, rng.lognormal(8, 1, 20_000)).round())
    column = fit_numeric("gain", gains)
    decoded = column.decode(column.encode(gains), rng)
    assert column.smooth and decoded.dtype == np.int64
    assert ((decoded == 0) == (gains == 0)).all()
    deciles = [0.7, 0.8, 0.9, 0.97]
    np.testing.assert_allclose(decoded.quantile(deciles), gains.quantile(deciles), rtol=0.05)


def test_near_matches_are_noted_and_never_guessed_between(caplog):
    caplog.set_level(logging.INFO, "kgml")
    labels = Categorical("y", ("1", "<=50K", ">50K"))
    assert labels.encode(pd.Series([1.0, "1.0", "1"])).tolist() == [0, 0, 0]
    assert not caplog.text
    found = labels.encode(pd.Series([">50K.", " <=50k", "01", "1,000", "50K", None]))
    assert found.tolist() == [2, 1, 0, UNKNOWN, UNKNOWN, UNKNOWN]
    assert "'>50K.' is read as '>50K'" in caplog.text
    genes = Categorical("g", ("AA", "aa"))
    assert genes.encode(pd.Series(["aa", "Aa"])).tolist() == [1, UNKNOWN]


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        ([">50K", ">50K", ">50K.", "<=50K"], ("<=50K", ">50K")),
        (["1", "1", "1.0", "0"], ("0", "1")),
        (["No", "No", "no ", "Yes", "Yes", "YES"], ("No", "Yes")),
        (["AA", "Aa", "aa"], ("AA", "Aa", "aa")),
        (["01", "1", "1.1", "1.10"], ("01", "1", "1.1", "1.10")),
        (["a", "?", "", None], ("a",)),
    ],
)
def test_one_class_for_each_label_however_typed(values, levels):
    assert fit_target("y", pd.Series(values)).states == levels
    column = fit_categorical("x", pd.Series(values))
    assert (column.encode(pd.Series(values)) != UNKNOWN).all()


def test_markers_line_up_between_frames_and_files():
    assert Categorical("x", ("a",), missing=True).encode(pd.Series(["?", "NA"])).tolist() == [1, 1]
    assert Categorical("x", ("N/A", "a")).encode(pd.Series([None, "a"])).tolist() == [0, 1]
    number = Numeric("x", (5.0,), missing=True)
    assert number.encode(pd.Series(["7", " ?"])).tolist() == [1, 2]
    with pytest.raises(KgmlError, match="'7o'"):
        number.encode(pd.Series(["7o"]))


def test_single_precision_shares_bins_with_text():
    tenths = pd.Series(np.arange(12) / 10)
    column = fit_numeric("x", tenths.astype("float32"))
    assert column.encode(tenths).tolist() == list(range(12))
    assert column.decimals == 1


@pytest.mark.parametrize(
    ("values", "fix"),
    [
        (np.arange(3000).repeat(3), "--numeric y"),
        (np.arange(200).repeat(9) / 7, "--numeric y"),
        ([f"name {i}" for i in range(100)], "Group the rare"),
    ],
)
def test_a_target_that_is_not_classes_is_refused(values, fix):
    with pytest.raises(KgmlError, match=f"target 'y' has .* different values.*{fix}"):
        fit_target("y", pd.Series(values))
    assert fit_target("y", pd.Series(np.arange(300).repeat(5))).n_states == 300


def test_rare_levels_are_pooled(monkeypatch):
    monkeypatch.setattr(schemas, "MAX_LEVELS", 2)
    column = fit_categorical("x", pd.Series(list("aaabbcd")))
    assert column.states == ("a", "b", "(other)")
    assert column.encode(pd.Series(["b", "c", "new"])).tolist() == [1, 2, 2]
    assert set(column.decode(np.full(50, 2), np.random.default_rng(0))) == {"c", "d"}


@given(st.lists(st.text("aB01_ .\u00e9\u0301", min_size=1, max_size=3), min_size=2, unique=True))
def test_pooling_changes_only_what_would_be_unknown(texts):
    plain = Categorical("x", tuple(texts[::2]), missing=False)
    pooling = Categorical("x", plain.levels, pooled=("rare",))
    retyped = [f(text) for text in texts if text.strip() for f in (str, str.swapcase, "0{}".format)]
    for dtype in (object, "str"):
        expected = plain.encode(values := pd.Series(retyped, dtype=dtype))
        expected[expected == UNKNOWN] = len(plain.levels)
        assert pooling.encode(values).tolist() == expected.tolist()


def test_a_rare_spelling_of_a_common_level_is_not_pooled(monkeypatch):
    monkeypatch.setattr(schemas, "MAX_LEVELS", 2)
    column = fit_categorical("x", pd.Series(["Nice", "Orl\u00e9ans"] * 2 + ["NICE", "Pau"]))
    assert column.pooled == ("Pau",)
    assert column.encode(pd.Series(["NICE", "Orle\u0301ans", "Pau"])).tolist() == [0, 1, 2]


def test_cuts_find_a_planted_threshold_over_a_floor_of_quantiles():
    rng = np.random.default_rng(0)
    numbers = rng.random(5000)
    planted = np.array(choose_cuts(numbers, (numbers > 0.31).astype(int)))
    assert np.abs(planted - 0.31).min() < 0.002
    noise = choose_cuts(numbers, rng.integers(2, size=5000))
    np.testing.assert_allclose(noise, np.quantile(numbers, np.arange(1, 8) / 8), atol=0.002)


def test_few_values_get_a_bin_each():
    assert choose_cuts(np.array([3, 1, np.nan, 2, np.inf, 1]), None) == (2, 3)


def test_rows_are_recognised_after_a_trip_through_csv(tmp_path, make_loans):
    rows = make_loans(300)
    schema = fit_schema(rows, "default", KINDS)
    used = prints.RowSet().plus(prints.fingerprints(schema, rows[:200]))
    write_table(rows.iloc[:, ::-1], tmp_path / "rows.csv")
    again = prints.fingerprints(schema, open_table(tmp_path / "rows.csv").frame())
    expected = rows.apply(tuple, axis=1).isin(set(rows[:200].apply(tuple, axis=1)))
    assert used.contains(again).tolist() == expected.tolist()


def test_a_full_row_set_knows_what_it_covers(monkeypatch):
    monkeypatch.setattr(prints, "MAX_ROWS", 50)
    hashes = np.random.default_rng(0).integers(2**63, size=400).astype(np.uint64)
    used = prints.RowSet().plus(hashes[:200]).plus(hashes[200:])
    assert used.hashes.tolist() == sorted(hashes.tolist())[:50]
    assert (used.contains(hashes) == used.covers(hashes)).all()
