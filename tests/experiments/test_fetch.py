"""`kgml fetch`, against stand-ins for scikit-learn's fetchers. Nothing here opens a connection."""

import gzip
import socket
from pathlib import Path
from urllib.error import URLError

import pandas as pd
import pytest
import sklearn.datasets
from sklearn.datasets import fetch_openml
from sklearn.utils import Bunch

from kgml.experiments import datasets

AS_PUBLISHED = """\
30, Private, 1000, HS-grad, 9, Divorced, Sales, Unmarried, White, Female, 0, 0, 40, Peru, <=50K
50, ?, 2000, Masters, 14, Widowed, ?, Unmarried, Black, Male, 700, 0, 45, Canada, >50K

"""


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name in ("fetch_openml", "fetch_covtype", "fetch_kddcup99"):
        monkeypatch.setattr(sklearn.datasets, name, lambda **_: pytest.fail("a download was tried"))


def serve_adult(monkeypatch, meanwhile=lambda: None):
    """As fetch_openml gives it: text as categories, and a target that is called `class`."""

    def fetch(*, name, version, as_frame, n_retries):
        assert (name, version, as_frame) == ("adult", 2, True)
        meanwhile()
        data = pd.DataFrame({"age": [30, 50], "workclass": pd.Categorical(["Private", None])})
        return Bunch(data=data, target=pd.Series(["<=50K", ">50K"], name="class", dtype="category"))

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch)


def test_adult_is_written_with_its_target_named_income(kgml, monkeypatch):
    serve_adult(monkeypatch)
    assert "kgml init adult.csv --target income\n" in kgml("fetch", "adult").stdout
    assert Path("adult.csv").read_text() == "age,workclass,income\n30,Private,<=50K\n50,,>50K\n"
    assert kgml("fetch", "Adult", "--out", "a.parquet", "--json").json["rows"] == 2
    assert pd.read_parquet("a.parquet")["income"].tolist() == ["<=50K", ">50K"]


@pytest.mark.parametrize("data", ["uci", "uci/adult.data.gz"])
def test_the_publishers_file_gets_its_column_names(kgml, data):
    Path("uci").mkdir()
    Path("uci/adult.data.gz").write_bytes(gzip.compress(AS_PUBLISHED.encode()))
    kgml("fetch", "adult", "--data", data)
    rows = pd.read_csv("adult.csv")
    assert rows.shape == (2, 15)
    named = ["age", "marital-status", "sex", "capital-gain", "hours-per-week", "income"]
    assert rows.loc[1, named].tolist() == [50, "Widowed", "Male", 700, 45, ">50K"]
    assert rows["workclass"].isna().tolist() == [False, True]


def test_a_table_that_is_published_in_two_files_is_both(kgml):
    test_file = "|1x3 Cross validator\n" + AS_PUBLISHED.replace("K\n", "K.\n").replace("30,", "31,")
    Path("adult.data").write_text(AS_PUBLISHED)
    alone = kgml("fetch", "adult", "--data", ".", "--out", "part.csv")
    assert "adult.data is only part of adult" in alone.stderr

    Path("adult.data.gz").write_bytes(gzip.compress(AS_PUBLISHED.encode()))  # is not read twice
    Path("adult.test").write_text(test_file)
    both = kgml("fetch", "adult", "--data", ".")
    assert "Source: adult.data and adult.test." in both.stdout and "only part" not in both.stderr
    rows = pd.read_csv("adult.csv")
    assert rows["age"].tolist() == [30, 50, 31, 50]
    assert rows["income"].tolist() == ["<=50K", ">50K"] * 2

    kgml("fetch", "adult", "--data", "adult.test", "--out", "test.csv")
    assert pd.read_csv("test.csv")["income"].tolist() == ["<=50K", ">50K"]


def test_the_classes_and_columns_are_those_that_recipes_use(kgml):
    rows = (",".join([str(n)] * 41 + [label, "9"]) for n, label in enumerate(["normal", "smurf"]))
    Path("KDDTrain+.txt").write_text("\n".join(rows))
    kgml("fetch", "nsl_kdd", "--data", ".")
    written = pd.read_csv("nsl_kdd.csv")
    assert written["attack"].tolist() == ["normal", "dos"]
    assert "difficulty" not in written


def test_a_synthetic_table_is_dealt_and_its_codes_are_named(kgml, monkeypatch):
    monkeypatch.setattr(datasets, "PAPER_ROWS", 300)
    assert "--target hand --categorical suit1" in kgml("fetch", "pokerhand-4").stdout
    assert pd.read_csv("pokerhand-4.csv").shape == (300, 9)


def test_a_users_file_is_never_replaced(kgml, monkeypatch):
    serve_adult(monkeypatch, meanwhile=lambda: Path("adult.csv").write_text("mine"))
    assert "exists already" in kgml("fetch", "adult", status=2).stderr
    serve_adult(monkeypatch, meanwhile=lambda: pytest.fail("it should be refused before any work"))
    assert "exists already" in kgml("fetch", "adult", status=2).stderr
    assert Path("adult.csv").read_text() == "mine"


def test_without_a_network_it_gives_up_soon_and_says_what_to_do(kgml, monkeypatch, recwarn):
    """The fetcher is scikit-learn's own here, and only its call to the network is replaced."""
    timeouts = []

    def urlopen(request):
        timeouts.append(socket.getdefaulttimeout())
        raise URLError("no route")

    monkeypatch.setattr("sklearn.datasets._openml.urlopen", urlopen)
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch_openml)
    monkeypatch.setenv("SCIKIT_LEARN_DATA", str(Path("cache").absolute()))
    said = kgml("fetch", "adult", "--out", "my adult.csv", status=2).stderr
    assert "no route" in said and "https://archive.ics.uci.edu/dataset/2" in said
    assert "kgml fetch adult --data FOLDER --out 'my adult.csv'\n" in said
    assert "kgml demo --data-only" in said
    assert timeouts == [15, 15] and socket.getdefaulttimeout() is None
    assert not [warning for warning in recwarn if "network" in str(warning.message)]
    assert not Path("my adult.csv").exists()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("adlut", "Did you mean 'adult'"),
        ("criteo", "kgml cannot download criteo"),
        ("adult --data .", ". has no adult.data"),
        ("adult --data nowhere", "There is no nowhere"),
        ("adult --out adult.json", "Cannot tell the format"),
        ("pokerhand-5 --data .", "Leave out --data"),
    ],
)
def test_bad_input_is_refused_before_any_download(kgml, line, said):
    assert said in kgml("fetch", *line.split(), status=2).stderr
