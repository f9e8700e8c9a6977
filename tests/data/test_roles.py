import logging

import numpy as np
import pandas as pd
import pytest

from kgml.data.roles import Roles, choose_columns, open_labelled, row_weights
from kgml.errors import KgmlError

USEFUL = {"city": "categorical", "age": "numeric", "income": "numeric", "owner": "categorical"}


@pytest.fixture
def cluttered(make_loans):
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=200)
    return make_loans(200).assign(
        row=np.arange(200),
        customerId=rng.choice(10**9, 200, replace=False),
        token=[f"a{i:x}" for i in range(200)],
        source="web",
        blank=np.nan,
        day=days,
        typed_day=days.strftime("%d/%m/%Y"),
        stamp=days.strftime("%Y-%m-%dT%H:%M:%S"),
        remark=[f"called back on day {i}" for i in range(200)],
    )


def test_clutter_is_left_out_with_a_note(cluttered, caplog):
    caplog.set_level(logging.INFO, "kgml")
    assert choose_columns(cluttered, Roles("default")) == USEFUL
    for reason, names in {
        "identifier": ["row", "customerId", "token"],
        "constant": ["source"],
        "empty": ["blank"],
        "date": ["day", "typed_day", "stamp"],
        "free text": ["remark"],
    }.items():
        assert all(f"'{name}' ({reason})" in caplog.text for name in names)


def test_lookalikes_are_kept(make_loans):
    rng = np.random.default_rng(0)
    rows = make_loans(200).assign(
        paid=rng.choice(10**6, 200, replace=False),
        store_id=rng.choice(["s1", "s2"], 200),
        ticked=rng.choice(["x", None], 200),
        answer=rng.choice(["I agree with it fully", "I do not agree with it"], 200),
    )
    assert set(choose_columns(rows, Roles("default"))) == set(rows) - {"default"}


def test_flags_override_each_guess(cluttered):
    roles = Roles(
        "default",
        weight="income",
        group="city",
        ignore="owner",
        keep=["source", "day", "remark", "token"],
        categorical=["age"],
        numeric=["row"],
    )
    kept = dict.fromkeys(["source", "day", "remark", "token", "age"], "categorical")
    assert choose_columns(cluttered, roles) == kept | {"row": "numeric"}


def test_nothing_to_predict_from(cluttered):
    with pytest.raises(KgmlError, match=r"no columns to predict 'default' from.*--keep"):
        choose_columns(cluttered[["row", "default"]], Roles("default"))


def test_open_labelled_resolves_names_and_keeps_spellings(tmp_path):
    (tmp_path / "rows.csv").write_text("Size,Y\n1.50,1.0\n2,0.0\n")
    table, roles = open_labelled(tmp_path / "rows.csv", Roles("y", categorical=["size"]))
    assert roles == Roles("Y", categorical=("Size",))
    assert table.frame().to_dict("list") == {"Size": ["1.50", "2"], "Y": ["1.0", "0.0"]}
    with pytest.raises(KgmlError, match="no column 'sise'"):
        open_labelled(table, Roles("y", ignore=["sise"]))
    with pytest.raises(KgmlError, match="'Y' is given to both --ignore and --target"):
        open_labelled(table, Roles("y", ignore=["y"]))


@pytest.mark.parametrize("slip", ["unknown", "1,5"])
def test_one_slip_does_not_turn_numbers_into_categories(tmp_path, make_loans, slip):
    rows = make_loans(200).astype({"income": str})
    rows.loc[150, "income"] = slip
    rows.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(KgmlError, match=f"column 'income'.*'{slip}'"):
        open_labelled(tmp_path / "rows.csv", Roles("default"))[0].frame()
    table, _ = open_labelled(tmp_path / "rows.csv", Roles("default", categorical=["income"]))
    assert table.frame()["income"][150] == slip


def test_numbers_that_a_dataframe_holds_as_text(make_loans):
    rows = make_loans(200).astype({"age": str})
    rows.loc[0, "age"] = "?"
    found = open_labelled(rows, Roles("default"))[0].frame()
    np.testing.assert_array_equal(found["age"], [np.nan, *make_loans(200)["age"][1:]])


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf, "x"])
def test_row_weights(bad):
    assert row_weights(pd.DataFrame({"w": [0, 2.5]}), "w").tolist() == [0, 2.5]
    assert row_weights(pd.DataFrame({"w": [0, 2.5]}), None).tolist() == [1, 1]
    with pytest.raises(KgmlError, match="column 'w', row 2"):
        row_weights(pd.DataFrame({"w": [1, bad]}), "w")


def test_a_question_mark_in_a_dataframe_is_no_label():
    rows = pd.DataFrame({"x": [1, 2, 3], "y": ["a", "?", ""]})
    assert open_labelled(rows, Roles("y"))[0].frame()["y"].isna().tolist() == [False, True, True]
