import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kgml.bias.removal import make_biased
from kgml.errors import KgmlError


@pytest.fixture(scope="module")
def planted():
    """`colour=red` matters most and `shape=star` next; `size` and `noise` do not matter."""
    rng = np.random.default_rng(0)
    n = 1500
    rows = pd.DataFrame(
        {
            "noise": rng.choice(list("abc"), n),
            "colour": rng.choice(["red", "green", "blue", "grey"], n),
            "shape": rng.choice(["star", "ring", "box", "dot"], n),
            "size": rng.integers(10, 20, n),
        }
    )
    logit = -3 + 5 * (rows["colour"] == "red") + 3 * (rows["shape"] == "star")
    return rows.assign(y=np.where(rng.logistic(size=n) < logit, ">50K", "<=50K"))


@pytest.mark.parametrize("method", ["rf", "shap"])
def test_ranking_finds_the_planted_values_and_drops_all_their_rows(planted, method):
    planted = planted.drop(columns="size")
    biased = make_biased(planted, "y", method=method)
    assert [shift.value for shift in biased.removal.values] == ["colour=red", "shape=star"]
    wanted = planted[(planted["colour"] != "red") & (planted["shape"] != "star")]
    pd.testing.assert_frame_equal(biased.rows, wanted, check_dtype=False)
    red, rich = biased.removal.values[0], biased.removal.classes[1]
    assert (red.before, red.after) == ((planted["colour"] == "red").mean(), 0)
    assert (rich.value, rich.after) == ("y=>50K", (wanted["y"] == ">50K").mean())


def test_a_column_gives_one_value_unless_asked_for_more(planted):
    rows = planted.assign(y=planted["colour"].where(planted["colour"].isin(["red", "blue"]), "x"))
    one, two = (make_biased(rows, "y", per_column=n, drop=0.5).removal.values for n in (None, 2))
    assert [shift.value.startswith("colour") for shift in one] == [True, False]
    assert {shift.value for shift in two} == {"colour=red", "colour=blue"}


def test_a_value_that_would_leave_too_little_is_skipped_with_a_note(planted, caplog):
    rows = pd.concat([planted] * 2, ignore_index=True)
    rows["gain"] = np.where(rows.index < 240, "some" + (rows.index % 8).astype(str), "none")
    rows["y"] = np.where((rows["gain"] == "none") ^ (rows.index % 50 == 0), "no", "yes")
    with caplog.at_level("INFO"):
        removal = make_biased(rows, "y", top=1).removal
    assert removal.skipped == {"gain=none": "it would leave only 8.0% of the rows"}
    assert "Skipped gain=none" in caplog.text
    assert removal.rows_after > 2000


@pytest.mark.parametrize(
    ("where", "query"),
    [
        ("COLOUR=Red", "colour == 'red'"),
        ("size=12", "size == 12"),
        ("size>=17", "size >= 17"),
        ("size > 17", "size > 17"),
        ("size<12", "size < 12"),
        ("size<=12", "size <= 12"),
        ("size=[12, 15)", "12 <= size < 15"),
        ("shape=(missing)", "shape.isna()"),
        ("noise!=a", "noise != 'a'"),
        (["colour=red", "noise=a"], "colour == 'red' or noise == 'a'"),
    ],
)
def test_named_values(planted, where, query):
    rows = planted.assign(shape=planted["shape"].replace("dot", None))
    kept = make_biased(rows, "y", where=where).rows
    assert list(kept.index) == list(rows.query(f"not ({query})").index)


def test_a_share_is_dropped_within_one_class_only(planted):
    options = {"where": "colour=red", "only_class": ">50K", "drop": 0.8}
    kept = make_biased(planted, "y", **options).rows
    gone = planted.drop(kept.index)
    hit = planted.query("colour == 'red' and y == '>50K'")
    assert set(gone.index) < set(hit.index)
    assert len(gone) == round(0.8 * len(hit))
    assert kept.equals(make_biased(planted, "y", **options).rows)
    assert not kept.equals(make_biased(planted, "y", **options, seed=1).rows)


def test_warns_below_a_tenth_of_the_rows(planted, caplog):
    rows = pd.concat([planted] * 3)
    make_biased(rows, "y", where=["size>10", "noise=a"])
    assert "of the rows are left" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "size>10"}, "200 are needed. Lower --drop"),
        ({"where": "y=<=50K"}, "fewer than two classes"),
        ({"where": "colour=rde"}, "Did you mean 'red'"),
        ({"where": "color=red"}, "Did you mean 'colour'"),
        ({"where": "colour"}, "COL=VALUE"),
        ({"where": "size=big"}, "give a number"),
        ({"where": "size>99"}, "No row"),
        ({"where": "y>50K"}, "write 'y=>50K'"),
        ({"where": "colour=red", "top": 3}, "--top has nothing to do"),
        ({"only_class": "rich"}, "no value 'rich'"),
        ({"method": "shapp"}, "Did you mean 'shap'"),
        ({"drop": 80}, "such as 0.8"),
        ({"top": 0}, "at least 1"),
    ],
)
def test_refusals_say_what_to_change(planted, options, message):
    with pytest.raises(KgmlError, match=message):
        make_biased(planted, "y", **options)


def test_the_command_prints_and_saves_what_was_removed(kgml, planted):
    planted.to_csv("all.csv", index=False)
    words = ["make-biased", "all.csv", "--target", "y", "--where", "colour=red", "--drop", "50%"]
    printed = kgml(*words, "--out", "biased.csv").stdout
    removed = round((planted["colour"] == "red").sum() / 2)
    assert len(pd.read_csv("biased.csv")) == len(planted) - removed
    assert f"leaving {len(planted) - removed:,} of 1,500" in printed
    record = json.loads(Path("biased.csv.kgml.json").read_text())
    assert record["details"]["values"][0]["rows_removed"] == removed
    assert "--out FILE" in kgml(*words, status=2).stderr
    assert "which this command reads" in kgml(*words, "--out", "all.csv", status=2).stderr


def test_a_value_of_an_empty_column_is_refused_as_such(planted):
    with pytest.raises(KgmlError, match="column 'town' of the DataFrame is empty"):
        make_biased(planted.assign(town=np.nan), "y", where=["town=Nice"])
