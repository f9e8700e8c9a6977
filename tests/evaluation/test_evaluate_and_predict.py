from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as oracle

from kgml.api import evaluate
from kgml.classifiers.settings import Settings
from kgml.data.columns import Numeric, spelling
from kgml.data.fingerprints import RowSet, fingerprints
from kgml.data.formats import source
from kgml.data.schema import Schema
from kgml.data.subgroups import subgroups
from kgml.errors import KgmlError
from kgml.evaluation import scores
from kgml.evaluation.reused_rows import Overlap
from kgml.model.training import train
from kgml.prediction import predict

QUICK = Settings(epochs=3)


@pytest.fixture(scope="module")
def model(make_loans):
    return train(make_loans(1500), "default", settings=QUICK)


@pytest.fixture
def fresh(make_loans):
    return make_loans(600, seed=1)


@pytest.fixture
def saved(kgml, model):
    model.save("model")
    return kgml


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 250)


def test_json_has_scikit_learns_figures_at_the_top_level(saved, model, fresh, small_chunks):
    fresh["w"] = np.random.default_rng(0).integers(0, 5, len(fresh))
    fresh.to_csv("fresh.csv", index=False)
    outcome = saved(
        "evaluate", "fresh.csv", "--model", "model", "--weight", "W", "--by", "city", "--json"
    )
    assert outcome.stderr == ""
    south = outcome.json["by"]["city"]["south"]
    for found, rows in ((outcome.json, fresh), (south, fresh[fresh["city"] == "south"])):
        chance, truth = model.predict_proba(rows)[:, 1], rows["default"] == "yes"
        wanted = {
            "accuracy": oracle.accuracy_score(truth, chance > 0.5, sample_weight=rows["w"]),
            "auc": oracle.roc_auc_score(truth, chance, sample_weight=rows["w"]),
            "log_loss": oracle.log_loss(truth, chance, sample_weight=rows["w"]),
        }
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=1e-5)


def test_the_printed_figures_are_the_librarys(saved, model, fresh):
    fresh.to_csv("fresh.csv", index=False)
    printed = saved("evaluate", "fresh.csv", "--model", "model", "--by", "owner").stdout
    found = evaluate(model, fresh, by="owner").to_frame()
    for row in ("all rows", "owner=yes"):
        assert f"{found.loc[row, 'accuracy']:.2%}" in printed
        assert f"{found.loc[row, 'auc_low']:.4f} to {found.loc[row, 'auc_high']:.4f}" in printed


def test_groups_widen_the_intervals(model, fresh):
    copies = pd.concat([fresh.assign(customer=fresh.index)] * 4)
    alone, grouped = (evaluate(model, copies, group=g).metrics for g in (None, "customer"))
    assert grouped.log_loss.error == pytest.approx(2 * alone.log_loss.error, rel=0.01)


def test_training_rows_are_noticed_among_fresh_ones(model, make_loans, fresh, caplog):
    evaluate(model, fresh)
    assert "used in training" not in caplog.text
    found = evaluate(model, pd.concat([fresh, make_loans(1500).head(200)]))
    assert "were used in training" in caplog.text
    assert 0.18 < found.to_json()["trained_share"] < 0.26


def test_rows_that_are_equal_by_chance_raise_no_alarm(make_loans, caplog):
    few = ["city", "owner", "default"]
    rows = make_loans(500)[few]
    model = train(rows, "default", settings=Settings(epochs=1))
    assert evaluate(model, make_loans(300, seed=1)[few]).to_json()["trained_share"] == 1
    assert "used in training" not in caplog.text
    evaluate(model, rows)
    assert "All of the rows" in caplog.text


@pytest.mark.parametrize("tail", ["even", "heavy"])
def test_overlap_is_told_from_chance_where_most_rows_repeat(tail):
    rng = np.random.default_rng(0)
    even = rng.integers(6000, size=25_000)
    drawn = even if tail == "even" else np.where(even < 4200, 0, np.arange(25_000))
    learnt, fresh = pd.DataFrame({"x": drawn[:20_000]}), pd.DataFrame({"x": drawn[20_000:]})
    schema = Schema((Numeric("x", ()),))
    for rows, wanted in ((fresh, False), (learnt.head(5000), True)):
        overlap = Overlap(schema, RowSet().plus(fingerprints(schema, learnt)), len(learnt))
        overlap.add(rows)
        assert overlap.share > 0.65
        assert overlap.beyond_chance == wanted


def test_labels_that_nearly_match_are_matched_with_a_note(model, fresh, caplog):
    with caplog.at_level("INFO"):
        dotted = evaluate(model, fresh.assign(default=fresh["default"].str.upper() + "."))
    assert dotted.metrics == evaluate(model, fresh).metrics
    assert "'YES.' is read as 'yes'" in caplog.text


def test_a_class_that_the_model_lacks_counts_as_an_error(model, fresh, caplog):
    right = model.predict(fresh)["prediction"] == fresh["default"]
    fresh.loc[:49, "default"], fresh.loc[50:99, "default"] = "fraud", None
    found = evaluate(model, fresh).metrics
    assert (found.rows, found.accuracy.value) == (550, pytest.approx(right[100:].sum() / 550))
    assert "'fraud'" in caplog.text
    assert "50 of the 600 rows" in caplog.text


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"default": "1"}, {}, "holds '1', but the classes are 'no', 'yes'"),
        ({"default": ["no", "y-e-s"] * 300}, {}, "nearly a class. Did you mean 'yes'"),
        ({"default": None}, {"outside_odds": {"yes": (2, 4)}}, "nothing to weight"),
        ({"w": 0}, {"weight": "w"}, "Every weight"),
        ({"w": -1}, {"weight": "w"}, "row 1 is -1"),
        ({}, {"by": "ctiy"}, "Did you mean 'city'"),
    ],
)
def test_evaluate_refuses(model, fresh, change, options, message):
    with pytest.raises(KgmlError, match=message):
        evaluate(model, fresh.assign(**change), **options)


def test_a_very_large_table_is_sampled_evenly(model, fresh, monkeypatch, small_chunks):
    monkeypatch.setattr(scores, "MOST_PROBABILITIES", 600)
    found = evaluate(model, fresh.sort_values("default"), by="default")
    assert found.metrics.rows == pytest.approx(300, abs=40)
    share = found.by["default"]["yes"].rows / found.metrics.rows
    assert share == pytest.approx((fresh["default"] == "yes").mean(), abs=0.06)


def test_subgroups_of_numbers_and_of_many_levels():
    def sizes(values):
        return {level: rows.sum() for level, rows in subgroups(pd.Series(values)).items()}

    fifths = ["<20", "[20, 40)", "[40, 60)", "[60, 80)", ">=80"]
    assert sizes([*range(100), None]) == dict.fromkeys(fifths, 20) | {"(missing)": 1}
    assert sizes([0] * 360 + [*range(1, 41)]) == {"<1": 360, ">=1": 40}
    assert sizes(["Yes", "Yes", "yes", None]) == {"Yes": 3, "(missing)": 1}
    assert sizes([None, None]) == {"(missing)": 2}
    assert sizes([1, 2, 10, 10]) == {"1": 1, "2": 1, "10": 2}
    assert sizes([f"v{i}" for i in [*range(30), *range(50)]])["(other)"] == 20


def test_predict_writes_one_row_for_each_in_order(saved, model, fresh, small_chunks):
    rows = fresh.drop(columns="default").assign(id=[f"{i:05}" for i in range(600)])
    rows.loc[[3, 400], "city"] = "east"
    rows.to_csv("new.csv", index=False)
    outcome = saved(
        "predict", "new.csv", "--model", "model", "--carry", "ID", "--out", "s.csv", "--json"
    )
    written = pd.read_csv("s.csv", dtype={"id": str})
    assert list(written) == ["id", "prediction", "p_no", "p_yes"]
    assert list(written["id"]) == list(rows["id"])
    np.testing.assert_allclose(written[["p_no", "p_yes"]], model.predict_proba(rows), atol=1e-6)
    assert outcome.json["unseen_rows"] == 2
    assert outcome.json["predicted"] == written["prediction"].value_counts().to_dict()
    assert "2 of the 600 rows" in outcome.stderr


def test_reasons_follow_the_scores_and_name_the_rows_own_values(saved, fresh):
    rows = fresh.nsmallest(5, "income")
    rows.to_csv("new.csv", index=False)
    saved("predict", "new.csv", "--model", "model", "--reasons", 1, "--out", "s.csv")
    written = pd.read_csv("s.csv")
    assert list(written) == ["prediction", "p_no", "p_yes", "reason_1", "reason_1_effect"]
    for reason, (_, row) in zip(written["reason_1"], rows.iterrows(), strict=True):
        column, value = reason.split(" = ")
        assert value == spelling(row[column])


@pytest.mark.parametrize("classes", [("0", "1"), ("01", "02"), ("0.5", "2"), ("False", "True")])
def test_classes_keep_the_users_spelling(kgml, fresh, classes):
    spelt = fresh["default"].map(dict(zip(["no", "yes"], classes, strict=True)))
    fresh.assign(default=spelt).to_csv("rows.csv", index=False)
    kgml("train", "rows.csv", "--target", "default", "--epochs", 1, "--out", "model")
    kgml("predict", "rows.csv", "--model", "model", "--out", "s.csv")
    written = pd.read_csv("s.csv", dtype=str)
    assert list(written) == ["prediction", *(f"p_{name}" for name in classes)]
    accuracy = kgml("evaluate", "rows.csv", "--model", "model", "--json").json["accuracy"]
    assert (written["prediction"] == spelt).mean() == pytest.approx(accuracy)


def test_a_threshold_is_on_the_rarer_class(saved, fresh):
    fresh.to_csv("new.csv", index=False)
    outcome = saved("predict", "new.csv", "--model", "model", "--threshold", 0.2, "--out", "s.csv")
    written = pd.read_csv("s.csv")
    assert "p_yes >= 0.2" in outcome.stdout
    assert list(written["prediction"] == "yes") == list(written["p_yes"] >= 0.2)
    assert written["p_yes"].between(0.2, 0.5).any()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--threshold", 20], "between 0 and 1"),
        (["--carry", "prediction"], "have one of that name"),
        (["--carry", "nothing"], "no column 'nothing'"),
        (["--device", "gpu"], "no device 'gpu'"),
        (["--out", "new.csv"], "which this command reads"),
        (["--out", "scores.docx"], "format"),
    ],
)
def test_a_refused_predict_leaves_earlier_scores_whole(saved, fresh, words, message):
    fresh.assign(prediction=1).to_csv("new.csv", index=False)
    Path("s.csv").write_text("earlier")
    refused = saved("predict", "new.csv", "--model", "model", "--out", "s.csv", *words, status=2)
    assert message in refused.stderr
    assert Path("s.csv").read_text() == "earlier"


def test_the_library_keeps_a_dataframes_index(model, fresh):
    rows = fresh.set_axis([f"r{i}" for i in range(600)]).iloc[::-1]
    found = predict(model, rows, carry="age")
    pd.testing.assert_series_equal(found["age"], rows["age"])
    np.testing.assert_allclose(found["p_yes"], model.predict_proba(rows)[:, 1])


def test_the_verbs_take_a_models_folder_and_name_the_column_of_a_new_level(
    saved, model, fresh, caplog
):
    fresh.loc[:4, "city"] = "east"
    pd.testing.assert_frame_equal(predict("model", fresh), predict(model, fresh))
    assert "5 of the 600 rows of the DataFrame hold a value" in caplog.text
    assert "in 'city' that the model never saw in training." in caplog.text
    assert evaluate(Path("model"), fresh).metrics == evaluate(model, fresh).metrics
    with pytest.raises(KgmlError, match="not dict"):
        predict({}, fresh)


def test_saving_over_a_model_keeps_the_users_files_and_none_of_the_old_model(saved, make_loans):
    mine = {Path("model/scores.csv"): "mine", Path("model/bin/notes/why.txt"): "also mine"}
    for path, text in mine.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    linear = train(make_loans(200), "default", settings=Settings(architecture="lr", epochs=1))
    for _ in range(2):
        linear.save("model")
        assert {path: path.read_text() for path in mine} == mine
    assert [path.name for path in Path("model/bin").iterdir()] == ["notes"]
