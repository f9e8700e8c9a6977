import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgml.errors import KgmlError
from kgml.study.file import StudyFile
from kgml.study.splits import hold_out, split
from kgml.study.study import find_workspace, model_name

SPLITS = ("reference", "validation", "test")


def read(name):
    return pd.read_parquet(f"tables/{name}.parquet")


@pytest.fixture
def study(kgml, make_loans):
    make_loans(1000).assign(id=range(1000)).to_csv("loans.csv", index=False)
    kgml("init", "loans.csv", "--target", "default")
    return kgml


def test_init_splits_each_class_in_the_stated_shares(study):
    loans = pd.read_csv("loans.csv")
    together = pd.concat(map(read, SPLITS)).sort_values("id", ignore_index=True)
    pd.testing.assert_frame_equal(together, loans, check_dtype=False)
    counts = loans["default"].value_counts()
    for name, share in {"test": 0.2, "validation": 0.08}.items():
        assert (read(name)["default"].value_counts() - share * counts).abs().max() < 1


def test_init_gives_the_same_bytes_for_the_same_seed(study):
    first = Path("tables/test.parquet").read_bytes()
    study("init", "loans.csv")
    assert Path("tables/test.parquet").read_bytes() == first
    study("init", "loans.csv", "--seed", 1)
    assert Path("tables/test.parquet").read_bytes() != first


@given(st.integers(0, 1000), st.integers(1, 6))
def test_groups_stay_whole_and_a_rare_class_is_shared_out(seed, size):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(200), size))
    classes = np.where(groups < 10, 2, rng.integers(2, size=len(groups)))
    held = hold_out(classes, groups, 0.2, rng)
    assert not set(groups[held]) & set(groups[~held])
    assert held[classes == 2].mean() == pytest.approx(0.2)
    assert held.mean() == pytest.approx(0.2, abs=0.01)


def test_init_keeps_a_customer_in_one_table(kgml, make_loans):
    make_loans(600).assign(customer=np.arange(600) % 150).to_csv("loans.csv", index=False)
    kgml("init", "loans.csv", "--target", "default", "--group", "customer")
    assert sum(read(name)["customer"].nunique() for name in SPLITS) == 150


def test_a_lone_class_stays_in_the_reference_and_unlabelled_rows_go_nowhere(make_loans, caplog):
    loans = make_loans(300)
    loans.loc[0, "default"], loans.loc[1:20, "default"] = "fraud", None
    tables = split(loans, "default")
    assert "fraud" in set(tables["reference"]["default"])
    assert sum(map(len, tables.values())) == 280
    assert "Left out 20 rows" in caplog.text


def test_a_test_file_is_lined_up_with_the_data(kgml, make_loans):
    make_loans(500).to_csv("loans.csv", index=False)
    own = make_loans(100, seed=1)
    spoilt = own.assign(default=own["default"] + ".").rename(columns=str.upper).iloc[:, ::-1]
    spoilt.to_csv("own.csv", index=False)
    outcome = kgml("init", "loans.csv", "--target", "default", "--test", "own.csv", "--json")
    assert "'yes.' is read as 'yes'" in outcome.stderr
    assert [outcome.json["tables"][name]["rows"] for name in SPLITS] == [450, 50, 100]
    pd.testing.assert_frame_equal(read("test")[list(own)], own, check_dtype=False)

    own.drop(columns="age").to_csv("own.csv", index=False)
    assert (
        "lacks the column 'age'" in kgml("init", "loans.csv", "--test", "own.csv", status=2).stderr
    )
    assert "same table" in kgml("init", "loans.csv", "--test", "loans.csv", status=2).stderr


@pytest.mark.parametrize(
    ("rows", "words", "message"),
    [
        (100, [], "--target"),
        (100, ["--target", "defualt"], "Did you mean 'default'"),
        (1, ["--target", "default"], "fewer than two classes"),
        (300, ["--target", "income", "--categorical", "income"], "measurement"),
        (6, ["--target", "default"], "too few"),
        (100, ["--target", "default", "--group", "owner"], "finer --group"),
        (100, ["--target", "default", "--sheet", "1"], "--sheet applies to workbook"),
    ],
)
def test_a_refused_init_writes_nothing(kgml, make_loans, rows, words, message):
    make_loans(rows).assign(default=np.resize(["no", "yes"], rows)).to_csv("loans.csv", index=False)
    assert message in kgml("init", "loans.csv", *words, status=2).stderr
    assert [path.name for path in Path().rglob("*") if path.is_file()] == ["loans.csv"]


def test_init_replaces_all_of_its_tables_or_none(study):
    earlier = Path("tables/reference.parquet").read_bytes()
    read("test").head().to_parquet("tables/test.parquet")
    assert "is in the way" in study("init", "loans.csv", "--seed", 1, status=2).stderr
    assert Path("tables/reference.parquet").read_bytes() == earlier
    assert len(read("test")) == 5


def test_a_foreign_kgml_yaml_is_left_alone(kgml, make_loans):
    make_loans(100).to_csv("loans.csv", index=False)
    Path("kgml.yaml").write_text("mine: true\n")
    assert "not a study's file" in kgml("init", "loans.csv", "--target", "default", status=2).stderr
    assert Path("kgml.yaml").read_text() == "mine: true\n"


def test_a_table_of_the_users_is_not_replaced(study):
    read("test").to_parquet("tables/biased.parquet")
    for out in ([], ["--out", "biased"], ["--out", "tables/biased.parquet"]):
        refusal = study("make-biased", "--where", "city=west", *out, status=2)
        assert "tables/biased.parquet is in the way" in refusal.stderr
    assert read("biased").equals(read("test"))
    assert (
        "kgml init"
        in study("make-biased", "--where", "city=west", "--out", "test", status=2).stderr
    )


@pytest.mark.parametrize("change", ["split", "source", "roles"])
def test_an_output_whose_inputs_changed_is_refused_by_name_and_noted_by_path(study, change):
    study("make-biased", "--where", "city=west")
    if change == "split":
        study("init", "loans.csv", "--seed", 1)
    elif change == "source":
        pd.read_csv("loans.csv").head(900).to_csv("loans.csv", index=False)
    else:
        study("init", "loans.csv", "--ignore", "age")
    rest = ["--where", "age>70", "--out", "again.csv"]
    assert "'biased' is out of date" in study("make-biased", "biased", *rest, status=2).stderr
    assert "is out of date" in study("make-biased", "tables/biased.parquet", *rest).stderr


def test_a_study_can_be_moved_and_its_source_deleted(study, monkeypatch, tmp_path_factory):
    study("make-biased", "--where", "city=west")
    moved = shutil.copytree(".", tmp_path_factory.mktemp("elsewhere") / "study")
    study("init", "loans.csv", "--seed", 1)
    monkeypatch.chdir(moved)
    Path("loans.csv").unlink()
    assert study("make-biased", "biased", "--where", "age>70", "--out", "again.csv").stderr == ""


def test_missing_and_misspelt_names(study):
    assert "Run `kgml make-biased` first" in study("evaluate", "biased", status=2).stderr
    assert "Did you mean 'test'" in study("evaluate", "tset", status=2).stderr
    assert "no model yet" in study("evaluate", status=2).stderr


def test_edits_to_kgml_yaml_take_effect_and_faults_are_named_together(study):
    text = Path("kgml.yaml").read_text()
    edited = text.replace("columns:", "columns:\n  ignore: [no, age]") + "  mine: loans.csv\n"
    Path("kgml.yaml").write_text(edited)
    here = find_workspace()
    assert here.table("mine").n_rows == 1000
    assert here.roles().ignore == ("no", "age")
    assert here.roles(keep=("age",)).ignore == ("no",)
    assert here.roles(target="city").ignore == ()

    Path("kgml.yaml").write_text(text.replace("target:", "traget:"))
    with pytest.raises(KgmlError, match=r"(?s)needs a 'target'.*Did you mean 'target'"):
        find_workspace()
    Path("kgml.yaml").write_text(text + "oops: [\n")
    with pytest.raises(KgmlError, match=r"kgml\.yaml, line"):
        find_workspace()


def test_kgml_yaml_is_read_as_people_save_it_and_no_entry_is_lost(tmp_path):
    path = tmp_path / "kgml.yaml"
    roles = {"target": "coût\u00a0(€)", "ignore": ["a:\u00a0b"]}
    StudyFile(roles, {}).write(path)
    text = path.read_text(encoding="utf-8")
    pasted = text.replace("  target: ", "\u00a0\u00a0target:\u00a0")
    for content in (text.encode("cp1252"), pasted.encode(), f"```yaml\n{text}```\n".encode()):
        path.write_bytes(content)
        assert StudyFile.read(path).roles == roles

    path.write_text(text.replace("columns:", "columns:\n  ignore: [email]"), encoding="utf-8")
    with pytest.raises(KgmlError, match="line 7: 'ignore' is already given on line 5"):
        StudyFile.read(path)
    path.write_text(text.replace("  target", "\ttarget"), encoding="utf-8")
    with pytest.raises(KgmlError, match=r"line 5: .* Indent with spaces, not tabs"):
        StudyFile.read(path)


def test_a_generated_table_knows_its_network_and_a_baseline_gets_no_validation(study, caplog):
    study("make-biased", "--where", "city=west")
    study("generate", "--n", 300)
    here = find_workspace()
    assert (here.network_of("generated"), here.network_of("biased")) == (Path("network"), None)
    assert here.validation_for(["generated", "biased"]).n_rows == 80
    assert here.validation_for(["biased"]) is None
    assert here.validation_for(["reference", "validation"]) is None

    study("generate", "--n", 300, "--out", "mine.csv")
    assert find_workspace().network_of("mine.csv") == Path("network")
    pd.read_csv("mine.csv").head(250).to_csv("mine.csv", index=False)
    assert find_workspace().network_of("mine.csv") is None
    assert "mine.csv has been edited" in caplog.text

    shutil.rmtree("network")
    with pytest.raises(KgmlError, match="changed or moved"):
        find_workspace().network_of("generated")


def test_models_are_named_by_mix_and_architecture():
    assert model_name({"generated": 2, "biased": 2}) == "biased+generated-wbdf"
    assert model_name({"generated": 3, "../a b.csv": 1}, "lr") == "a_b.csv@1+generated@3-lr"
