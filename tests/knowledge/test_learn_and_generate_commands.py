import shutil
from pathlib import Path

import pandas as pd
import pytest


@pytest.fixture
def run(kgml, make_loans):
    make_loans(600).to_csv("loans.csv", index=False)
    return lambda line, status=0: kgml(*line.split(), status=status)


@pytest.fixture
def learnt(run):
    run("learn loans.csv --target default --out n")
    return run


def test_generate_learns_a_studys_network_and_defaults_to_the_references_size(run):
    run("init loans.csv --target default")
    run("generate")
    made, reference = (pd.read_parquet(f"tables/{x}.parquet") for x in ("generated", "reference"))
    assert made.shape == reference.shape
    assert made.dtypes.equals(reference.dtypes)
    first = Path("tables/generated.parquet").read_bytes()
    assert run("learn --json").json["nodes"]["city"]["sources"] == ["reference"]
    run("generate")
    assert Path("tables/generated.parquet").read_bytes() == first


def test_a_study_knows_its_biased_table_and_an_edited_marginal(run):
    run("init loans.csv --target default")
    run("make-biased --where city=west")
    learnt = run("learn biased")
    assert "biased rows" in learnt.stdout
    assert "corrects nothing" in learnt.stderr
    Path("census.csv").write_text("city,share\nnorth,0.5\nsouth,0.3\nwest,0.2\n")
    cells = run("learn biased --marginals census.csv --json").json["marginals"][0]["cells"]
    assert cells[2] == {"labels": ["west"], "wanted": 0.2, "achieved": pytest.approx(0.2, abs=1e-5)}
    Path("census.csv").write_text("city,share\nnorth,0.4\nsouth,0.3\nwest,0.3\n")
    assert "census.csv has changed" in run("generate", status=2).stderr


@pytest.mark.parametrize("n", ["1e3", "1000", "1_000", "1,000"])
def test_n_as_people_write_it(learnt, n):
    learnt(f"generate --network n --n {n} --out rows.csv")
    assert len(pd.read_csv("rows.csv")) == 1000


def test_shards_join_to_the_whole(learnt):
    learnt("generate --network n --n 1000 --out whole.parquet --seed 4")
    for part in (1, 2, 3):
        learnt(f"generate --network n --n 1000 --shard {part}/3 --out rows/{part}.parquet --seed 4")
    parts = [pd.read_parquet(f"rows/{part}.parquet") for part in (1, 2, 3)]
    assert pd.concat(parts, ignore_index=True).equals(pd.read_parquet("whole.parquet"))


def test_given_takes_levels_and_numbers(learnt):
    learnt("generate --network n --given City=west --given age=33 --out rows.csv")
    rows = pd.read_csv("rows.csv")
    assert (set(rows.city), set(rows.age), rows.age.dtype) == ({"west"}, {33}, "int64")


def test_given_takes_a_bin_as_a_comparison_and_warns_outside_the_range(run, lending_spec):
    shutil.copy(lending_spec, "lending.yaml")
    run("learn --spec lending.yaml --out n")
    line = "generate --network n --n 2000 --out rows.csv --given "
    for given, ages in (("age>=65", range(65, 80)), ("age<25", range(18, 25)), ("age=79", [79])):
        assert not run(line + given).stderr
        assert set(pd.read_csv("rows.csv").age) == set(ages)
    assert "its bins: <25; [25, 35)" in run(line + "age>=60", status=2).stderr
    for age in (17, 80):
        assert "that the network generates, 18 to 79" in run(f"{line}age={age}").stderr


def test_learn_writes_a_spec_that_needs_no_data(run):
    run("learn loans.csv --target default --k 1 --out learnt.yaml")
    assert "source: [reference]" in Path("learnt.yaml").read_text()
    assert run("learn --spec learnt.yaml --out n --json").json["target"] == "default"
    assert run("generate --network n --out rows.csv --json").json["rows"] == 10_000


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("generate --network n --out x.csv --n 1.5", "whole number"),
        ("generate --network n --out x.csv --n nan", "whole number"),
        ("generate --network n --out x.csv --n 1e999999999", "whole number"),
        ("generate --network n --out x.csv --shard 0/2", "--shard is '0/2'"),
        ("generate --network n --out x.csv --given city", "COL=VALUE"),
        ("generate --network n --out x.csv --given cty=west", "Did you mean 'city'"),
        ("generate --network n --out x.csv --given city=wset", "Did you mean 'west'"),
        ("generate --network n --out x.csv --given age=30.5", "whole numbers"),
        ("generate --network n --out x.csv --given city=west --given city=north", "two values"),
        ("generate --network lending.yaml --out x.csv", "kgml learn --spec lending.yaml"),
        ("generate --out x.csv", "--network"),
        ("learn --out m", "nothing to learn from"),
        ("learn loans.csv --out m", "--target"),
        ("learn loans.csv --target default --structure tan --k 2 --out m", "k = 1"),
        ("learn loans.csv --target default --structure forest --out m", "hill-climb"),
        ("learn loans.csv --target default --not-predictor age --out m", "kgml train"),
        ("learn --spec lending.yaml --k 2 --out m", "there are none"),
        ("learn --spec lending.yaml --delimiter ; --out m", "--delimiter"),
        ("learn --spec lending.yaml --target defalt --out m", "Did you mean 'default'"),
        ("learn --spec lending.yaml --out lending.yaml", "which this command reads"),
        ("learn --spec nowhere.yaml --out m", "nowhere.yaml"),
        ("learn --spec loans.csv --out m", "not a spec"),
        ("learn loans.csv --spec n --k 1 --out m", "settles the whole graph"),
    ],
)
def test_bad_input_is_refused_and_writes_nothing(learnt, lending_spec, line, message):
    shutil.copy(lending_spec, "lending.yaml")
    before = sorted(Path().iterdir())
    assert message in learnt(line, status=2).stderr
    assert sorted(Path().iterdir()) == before
