"""The paper's workflow on an amount, and studies whose numbers are classes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kgml import KgmlError, Model, Network, Roles, learn, make_biased, split

QUICKLY = ("--epochs", 1, "--architecture", "lr")


def test_a_study_of_an_amount_runs_from_init_to_export(kgml, insurer, new):
    insurer.claims(2500, 0).to_csv("all.csv", index=False)
    tables = kgml("init", "all.csv", "--target", "cost", "--json").json["tables"]
    for table in tables.values():
        assert table["classes"]["<0.01"] / table["rows"] == pytest.approx(0.2, abs=0.02)
    removed = kgml("make-biased", "--where", "kind=crash", "--json").json
    assert removed["classes"][-1]["after"] < removed["classes"][-1]["before"] / 2
    kgml("generate", "--n", 5000)
    small = ("--epochs", 6, "--embedding", 4, "--hidden", 16, "--cin", 2)
    kgml("train", "--mix", "generated,biased", *small)
    kgml("correct", "--reference", "validation", "--classifier", "linear")
    crashes = new[new.kind == "crash"]
    for name in ("biased+generated-wbdf", "corrected-linear"):
        found = Model.load(f"models/{name}").predict(crashes).prediction
        assert found.mean() == pytest.approx(insurer.mean(crashes).mean(), rel=0.2)
    kgml("export", "--out", "network.yaml")
    assert (
        learn(spec="network.yaml").schema["cost"].cuts
        == Network.load("network").schema["cost"].cuts
    )


def test_generated_rows_alone_train_in_a_study_with_weights(kgml, insurer):
    insurer.claims(600, 0).assign(w=2.0).to_csv("all.csv", index=False)
    kgml("init", "all.csv", "--target", "cost", "--weight", "w")
    kgml("generate")
    kgml("train", "--mix", "generated", *QUICKLY, "--out", "m")
    assert Model.load("m").is_amount


def test_generated_amounts_keep_the_spike_the_tail_and_the_mean():
    rng = np.random.default_rng(0)
    size = rng.normal(size=20_000).round(1)
    cost = np.exp(5 + size + 1.5 * rng.normal(size=20_000)).round(2) * (rng.random(20_000) > 0.06)
    rows = pd.DataFrame({"size": size, "cost": cost})
    drawn = learn(rows, "cost").generate(400_000)
    assert (drawn.cost == 0).mean() == pytest.approx((cost == 0).mean(), abs=0.003)
    assert drawn.cost.between(0, cost.max()).all() and drawn.cost.equals(drawn.cost.round(2))
    assert drawn.cost.mean() == pytest.approx(cost.mean(), rel=0.03)
    for level in (0.5, 0.99, 0.9995):
        assert drawn.cost.quantile(level) == pytest.approx(rows.cost.quantile(level), rel=0.1)
    assert drawn.corr("spearman").iloc[0, 1] == pytest.approx(
        rows.corr("spearman").iloc[0, 1], abs=0.04
    )


@pytest.mark.parametrize("method", ["rf", "shap"])
def test_values_are_ranked_by_what_they_say_of_the_amount(method):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.choice(["a", "b", "c"], (600, 3)), columns=["p", "q", "r"])
    rows["y"] = 1e7 + 50 * (rows.q == "b") + rng.normal(0, 10, 600)
    (value,) = make_biased(rows, "y", method=method, top=1).removal.values
    assert value.value == "q=b"


def test_only_a_range_of_the_amount_is_dropped(insurer):
    rows = insurer.claims(1000, 0)
    left = make_biased(rows, "cost", where="kind=crash", only_class=">900").rows
    assert left.index.equals(rows.index[(rows.kind != "crash") | (rows.cost <= 900)])
    with pytest.raises(KgmlError, match="--only-class is a range"):
        make_biased(rows, "cost", where="kind=crash", only_class=123456)


@pytest.fixture
def grades():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 12, 1500)
    side = rng.choice(["p", "q"], 1500)
    return pd.DataFrame({"level": level, "side": side, "grade": 2 * level + (side == "q")})


@pytest.mark.parametrize("is_earlier", [False, True])
def test_a_study_of_many_numbered_classes_keeps_them(kgml, grades, is_earlier):
    grades.to_csv("all.csv", index=False)
    kgml("init", "all.csv", "--target", "grade", "--categorical", "grade")
    if is_earlier:  # as 0.1.0 and 0.2.0 wrote it
        Path("kgml.yaml").write_text("kgml: 1\ncolumns:\n  target: grade\n")
    kgml("make-biased", "--where", "level<6", "--drop", 0.5)
    kgml("generate", "--n", 500)
    kgml("init", "all.csv")  # changes nothing
    kgml("train", "--mix", "generated,biased", *QUICKLY, "--out", "trained")
    assert len(Network.load("network").schema.classes) == len(Model.load("trained").classes) == 24
    found = kgml("diagnose", "--reference", "validation", "--json").json
    assert len(found["classes"]["states"]) == 24
    if is_earlier:
        (figure,) = kgml("estimate", "--reference", "validation", "--json").json["estimates"]
        assert figure["statistic"] == "mean"


def test_a_spec_says_what_the_target_is_unless_an_option_does(grades):
    of_classes = learn(grades, Roles("grade", categorical="grade"))
    assert not of_classes.schema.is_amount and not learn(grades, spec=of_classes).schema.is_amount
    few = grades.assign(grade=grades.grade // 4)
    of_amount = learn(few, Roles("grade", numeric="grade"))
    assert of_amount.schema.is_amount and learn(few, spec=of_amount).schema.is_amount


def test_a_network_meets_a_table_of_bands_and_refuses_a_direction(insurer, tmp_path):
    rows = insurer.settled(2000, 0)
    bands = pd.DataFrame({"cost": ["0-999.99", "1000+"], "share": [0.8, 0.2]})
    drawn = learn(rows, "cost", marginals=bands).generate(20_000)
    assert (drawn.cost >= 1000).mean() == pytest.approx(0.2, abs=0.01)
    (tmp_path / "s.yaml").write_text("facts:\n  - {mean: cost, rises with: size}\n")
    with pytest.raises(KgmlError, match="line 2: a network holds shares"):
        learn(rows, "cost", spec=tmp_path / "s.yaml")


@pytest.mark.parametrize(
    "line",
    ["init t.csv", "make-biased t.csv --out b.csv", "learn t.csv --out n", "train t.csv --out m"],
)
@pytest.mark.parametrize(
    ("cell", "message"), [("inf", "infinity in row 8"), ("lots", "'lots'"), (None, "nothing to")]
)
def test_a_bad_amount_is_refused_by_each_command(kgml, insurer, line, cell, message):
    rows, flags = insurer.claims(300, 0).astype({"cost": object}), []
    if cell is None:
        rows["cost"], flags = 7.5, ["--numeric", "cost"]
    else:
        rows.loc[7, "cost"] = cell
    rows.to_csv("t.csv", index=False)
    assert message in kgml(*line.split(), "--target", "cost", *flags, status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_a_test_table_of_ones_own_has_amounts_too(insurer):
    rows, test = insurer.claims(300, 0), insurer.claims(50, 1)
    assert split(rows, "cost", test=test)["test"].cost.tolist() == test.cost.tolist()
    with pytest.raises(KgmlError, match="infinity in row 1"):
        split(rows, "cost", test=test.assign(cost=np.inf))


def test_a_recipe_refuses_an_amount(kgml, grades):
    grades.to_csv("t.csv", index=False)
    line = ("run", "table2", "--table", "t.csv", "--target", "grade", "--quick")
    assert "A recipe compares classifiers" in kgml(*line, status=2).stderr
