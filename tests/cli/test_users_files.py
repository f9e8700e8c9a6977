"""Files as people save them, through the commands."""

import json
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from kgml.classifiers.settings import Settings
from kgml.data.writing import write_table
from kgml.model.model import Model
from kgml.model.training import train
from kgml.network.network import Network

QUICK = ("--epochs", 1, "--k", 0, "--without", "factorized")
COUNTRIES = {"north": "NA", "south": "DE", "west": "FR"}


@pytest.fixture(scope="module")
def rows(make_loans):
    loans = make_loans(300)
    return pd.DataFrame(
        {
            "country": loans["city"].map(COUNTRIES),
            "branch": np.where(loans["owner"] == "yes", "01", "10"),
            "région": np.where(loans["age"] % 2, "Île", None),
            "age": loans["age"].astype("Int64").mask(loans.index % 9 == 0),
            "pay": (loans["income"] * 100 + 0.25).round(2),
            "default": loans["default"].map({"yes": "1", "no": "0"}),
        }
    )


@pytest.fixture(scope="module")
def model(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files") / "model"
    train(rows, "default", settings=Settings(epochs=1, k=0, without=("factorized",))).save(folder)
    return folder


@pytest.fixture(scope="module")
def expected(rows, model):
    return Model.load(model).predict_proba(rows)


def titled(rows, path):
    text = rows.to_csv(index=False, na_rep="?", lineterminator="\r\n").replace(",", " , ")
    path.write_bytes(f"Loans\r\n\r\n{text}\r\n,,,,,\r\n".encode("utf-8-sig"))


def european(rows, path):
    pay = rows["pay"].map(lambda x: f"{x:_.2f}".replace(".", ",").replace("_", "."))
    rows.assign(pay=pay).to_csv(path, index=False, sep=";", encoding="cp1252")


def rearranged(rows, path):
    others = rows.assign(extra="x", age=rows["age"].astype(float), default=rows["default"] + ".0")
    others.iloc[:, ::-1].rename(columns=str.upper).to_csv(path, index=False)


SAVED_AS = {
    "titled.csv": titled,
    "european.csv": european,
    "rearranged.csv": rearranged,
    "unicode.txt": lambda rows, path: rows.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "pipes.csv.zip": lambda rows, path: rows.to_csv(path, index=False, sep="|"),
    "spaces.gz": lambda rows, path: rows.to_csv(path, index=False, sep=" ", na_rep="?"),
    "rows.xlsx": lambda rows, path: rows.to_excel(path, index=False, startrow=2),
    "rows.parquet": lambda rows, path: rows.to_parquet(path),
    "rows.arff": write_table,
    "rows.sav": lambda rows, path: pyreadstat.write_sav(rows.astype({"age": float}), path),
    "rows.dta": lambda rows, path: pyreadstat.write_dta(rows.astype({"age": float}), path),
}


@pytest.mark.parametrize("name", SAVED_AS)
def test_each_form_gives_the_scores_of_the_clean_rows(kgml, rows, model, expected, name):
    SAVED_AS[name](rows, Path(name))
    result = kgml("predict", name, "--model", model, "--out", "scores.csv", "--json").json
    assert result["unseen_rows"] == 0
    np.testing.assert_allclose(pd.read_csv("scores.csv")[["p_0", "p_1"]], expected, atol=1e-6)
    accuracy = np.mean(expected.argmax(axis=1) == rows["default"].astype(int))
    assert kgml("evaluate", name, "--model", model, "--json").json["accuracy"] == pytest.approx(
        accuracy
    )


def test_an_untidy_file_trains_the_same_model(kgml, rows, expected):
    european(rows, Path("rows.csv"))
    kgml("train", "rows.csv", "--target", "DEFAULT", "--out", "again", *QUICK)
    again = Model.load("again")
    assert again.schema["country"].states == ("DE", "FR", "NA")
    assert again.schema["branch"].states == ("01", "10")
    np.testing.assert_allclose(again.predict_proba(rows), expected, atol=1e-6)


def test_one_row_keeps_its_codes(kgml, rows, model, expected):
    position = rows.index[(rows["country"] == "NA") & (rows["branch"] == "10")][0]
    rows.loc[[position]].to_csv("one.csv", index=False)
    kgml("predict", "one.csv", "--model", model, "--out", "scores.csv")
    assert pd.read_csv("scores.csv")["p_1"][0] == pytest.approx(expected[position, 1], abs=1e-6)


def test_a_file_without_names_or_target(kgml, rows, model, expected):
    rows.drop(columns="default").to_csv("rows.csv", index=False, header=False)
    command = ("predict", "rows.csv", "--model", model, "--out", "scores.csv")
    assert "--columns" in kgml(*command, status=2).stderr
    kgml(*command, "--columns", ",".join(rows.columns))
    np.testing.assert_allclose(pd.read_csv("scores.csv")["p_1"], expected[:, 1], atol=1e-6)


def test_clutter_and_unlabelled_rows_are_noted(kgml, rows):
    days = pd.date_range("2024-01-01", periods=len(rows))
    cluttered = rows.assign(id=range(len(rows)), day=days, source="web")
    cluttered.loc[:6, "default"] = None
    cluttered.to_csv("rows.csv", index=False)
    flags = ("--target", "default", "--out", "m", "--keep", "source", "--ignore", "pay", *QUICK)
    notes = kgml("train", "rows.csv", *flags).stderr
    assert "'id' (identifier), 'day' (date)" in notes
    assert "7 rows" in notes and "kgml correct" in notes
    assert Model.load("m").schema.features == ("country", "branch", "région", "age", "source")


def test_carried_columns_come_through_as_text(kgml, rows, model):
    rows[:3].assign(id=["007", "=1+1", "12"]).to_csv("rows.csv", index=False)
    for out in ("scores.csv", "scores.xlsx"):
        kgml("predict", "rows.csv", "--model", model, "--carry", "id", "--out", out)
    assert pd.read_csv("scores.csv", dtype=str)["id"].tolist() == ["007", "'=1+1", "12"]
    cells = openpyxl.load_workbook("scores.xlsx").active["A"][1:]
    assert [(c.value, c.data_type) for c in cells] == [("007", "s"), ("=1+1", "s"), ("12", "s")]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.iloc[:0, :0], "is empty"),
        (lambda rows: rows[:0], "no rows"),
        (lambda rows: rows.assign(default="1"), "two classes"),
        (lambda rows: rows.assign(default=None), "has a value for 'default'"),
        (lambda rows: rows.rename(columns={"pay": "age"}), "two columns named 'age'"),
        (lambda rows: rows.rename(columns={"default": "defaulted"}), "Did you mean 'defaulted'"),
        (lambda rows: rows.assign(default=[float("inf"), *range(len(rows) - 1)]), "infinity"),
        (lambda rows: rows.assign(pay=[*rows["pay"][1:], "12o"]), "'pay', row 300: '12o'"),
    ],
)
def test_a_table_that_cannot_be_learnt_from(kgml, rows, spoil, message):
    spoil(rows).to_csv("rows.csv", index=False)
    refusal = kgml("train", "rows.csv", "--target", "default", "--out", "m", *QUICK, status=2)
    assert message in refusal.stderr
    assert [path.name for path in Path().iterdir()] == ["rows.csv"]


def test_a_flag_that_cannot_act_is_refused(kgml, rows, model):
    rows.to_csv("rows.csv", index=False)
    refusal = kgml("evaluate", "rows.csv", "--model", model, "--sheet", "1", status=2)
    assert "--sheet" in refusal.stderr


def test_a_damaged_or_newer_model(kgml, rows, model):
    rows.to_csv("rows.csv", index=False)
    command = ("predict", "rows.csv", "--model", "copy", "--out", "scores.csv")
    files = [path.relative_to(model) for path in model.rglob("[!.]*.*")]
    assert len(files) >= 4
    for file in files:
        shutil.copytree(model, "copy", dirs_exist_ok=True)
        Path("copy", file).write_bytes((model / file).read_bytes()[:-9])
        assert "damaged or incomplete" in kgml(*command, status=2).stderr
    shutil.copytree(model, "copy", dirs_exist_ok=True)
    fields = json.loads((model / "model.json").read_text())
    Path("copy/model.json").write_text(json.dumps(fields | {"format_version": 99}))
    assert "Upgrade kgml" in kgml(*command, status=2).stderr
    assert not Path("scores.csv").exists()


@pytest.mark.parametrize(
    ("name", "target", "flags", "n_rows"),
    [
        ("criteo-10k.txt", "c1", ["--no-header"], 10_000),
        ("avazu-10k.csv", "click", [], 9_999),
        ("german.data", "c21", ["--no-header"], 1_000),
        ("nursery.arff", "class", [], 12_960),
    ],
)
def test_published_files_train_and_predict(kgml, shared_data, name, target, flags, n_rows):
    path = shared_data / "as-published" / f"{name}.gz"
    kgml("train", path, "--target", target, "--out", "m", *flags, *QUICK)
    kgml("predict", path, "--model", "m", "--out", "scores.csv", *flags)
    scores = pd.read_csv("scores.csv").drop(columns="prediction")
    assert len(scores) == n_rows
    np.testing.assert_allclose(scores.sum(axis=1), 1)
    assert kgml("evaluate", path, "--model", "m", "--json", *flags).json["auc"] > 0.65


def test_adults_dotted_labels_are_its_classes(kgml, shared_data):
    data, test = (shared_data / "as-published" / f"adult.{part}.gz" for part in ("data", "test"))
    kgml("train", data, "--no-header", "--target", "c15", "--out", "m", *QUICK)
    outcome = kgml("evaluate", test, "--no-header", "--model", "m", "--json")
    assert "'>50K.' is read as '>50K'" in outcome.stderr
    assert outcome.json["accuracy"] > 0.84


def test_rows_without_names_or_target_line_up_though_the_last_column_is_unused(kgml, make_loans):
    rows = make_loans(300)[["default", "age", "income"]].assign(year=2024)
    rows.to_csv("rows.csv", header=False, index=False)
    rows.drop(columns="default").to_csv("short.csv", header=False, index=False)
    kgml("train", "rows.csv", "--no-header", "--target", "c1", "--out", "m", *QUICK)
    for name in ("rows", "short"):
        kgml("predict", f"{name}.csv", "--no-header", "--model", "m", "--out", f"p-{name}.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p-short.csv"), pd.read_csv("p-rows.csv"))


def test_scores_line_up_with_the_file_and_carry_its_cells(kgml, rows, model, expected):
    given = rows[:5].drop(columns="default").assign(ref=["NA", "1E5", "008.45", "NULL", "-9"])
    given = given.astype(object).assign(pay=["1.50", "N/A", "$1,200", "7", "-9"])
    given = given.drop(index=1).reindex(range(6))  # the empty row at the end is no applicant
    given.to_csv("rows.csv", index=False)
    flags = ("--carry", "ref", "--carry", "pay", "--missing", "-9", "--out", "scores.csv")
    kgml("predict", "rows.csv", "--model", model, *flags)
    scores = pd.read_csv("scores.csv", dtype=str, keep_default_na=False)
    carried = given[:5][["ref", "pay"]].fillna("").astype(scores.ref.dtype)
    assert scores[["ref", "pay"]].equals(carried)
    assert scores["p_1"][1] != ""


@pytest.mark.parametrize(("age", "warned"), [(85, False), (480, True), (0.4, True), (-99, True)])
def test_numbers_far_outside_the_training_range(kgml, rows, model, age, warned):
    rows[:20].assign(age=age).to_csv("rows.csv", index=False)
    for command in (("predict", "--out", "scores.csv"), ("evaluate",)):
        notes = kgml(*command, "rows.csv", "--model", model).stderr
        assert ("'age' is far outside the 18 to 79" in notes) == warned
        assert "'pay' is far" not in notes


def test_a_flag_for_one_file_spares_the_other(kgml, make_loans):
    loans = make_loans(300).assign(city=lambda rows: rows.city.replace("west", "запад"))
    text = loans.fillna(-9).to_csv(index=False, header=False, sep="~", decimal=",")
    Path("t.csv").write_text(f"a~b~c~d~e\n{text}", encoding="cp1251")
    loans.to_csv("r.csv", index=False)
    values = {"skip-rows": 1, "delimiter": "~", "encoding": "cp1251", "columns": ",".join(loans)}
    flags = [word for flag, x in values.items() for word in (f"--{flag}", f"./t.csv={x}")]
    command = ("diagnose", "t.csv", "--target", "default", "--reference", "r.csv", *flags)
    found = kgml(*command, "--json").json
    assert not found["biased"] and not found["absent"] and found["knowledge"][0]["rows"] == 300
    assert "Did you mean 'age'" in kgml(*command, "--missing", "aeg=9", status=2).stderr


def test_true_is_1_in_tables_marginals_specs_and_given(kgml, make_loans):
    loans = make_loans(300).assign(owner=lambda rows: (rows.owner == "yes").astype(int))
    loans.to_csv("t.csv", index=False)
    Path("m.csv").write_text("owner,count\nTRUE,900\nFALSE,100\n")
    Path("s.yaml").write_text("impossible:\n  - {owner: false, city: west}\n")
    knowledge = ("--marginals", "m.csv", "--spec", "s.yaml")
    kgml("learn", "t.csv", "--target", "default", *knowledge, "--out", "net")
    network = Network.load("net")
    np.testing.assert_allclose(network.marginal(["owner"]), [0.1, 0.9], atol=0.01)
    drawn = network.generate(500, given={"OWNER": "False"})
    assert set(drawn.owner) == {0} and "west" not in set(drawn.city)


def test_given_takes_a_band_of_several_bins(kgml, make_loans):
    make_loans(1000).to_csv("t.csv", index=False)
    Path("m.csv").write_text("age,count\n18-39,400\n40+,600\n")
    kgml("learn", "t.csv", "--target", "default", "--marginals", "m.csv", "--out", "net")
    network = Network.load("net")
    inside = np.array([0, *network.schema["age"].cuts]) >= 40
    joint = network.marginal(["age", "owner"])[inside]
    assert inside.sum() > 1
    exact = network.marginal(["owner"], given={"age": "40+"})
    np.testing.assert_allclose(exact, joint.sum(axis=0) / joint.sum())
    drawn = network.generate(20_000, given={"age": "40 and over"})
    assert (drawn.age.min(), drawn.age.max()) == (40, 79)
    assert (drawn.owner == "yes").mean() == pytest.approx(exact[1], abs=0.015)
    command = ("generate", "--network", "net", "--out", "x.csv", "--given", "age=20-21")
    assert "made of its bins" in kgml(*command, status=2).stderr
