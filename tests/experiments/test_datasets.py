"""Named tables. The files here are synthetic, in the layouts that their publishers use."""

import gzip
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from sklearn.utils import Bunch

from kgml.data.roles import choose_columns
from kgml.errors import KgmlError
from kgml.experiments.datasets import DATASETS, MissingTableError, Search
from kgml.experiments.protocols import Population

FETCHERS = ("fetch_openml", "fetch_covtype", "fetch_kddcup99")


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    for name in FETCHERS:
        monkeypatch.setattr(sklearn.datasets, name, lambda **_: pytest.fail("a download was tried"))


def load(name, folder=None, download=False):
    return DATASETS[name].load(name, Search(folder, download, rows=None, seed=0))


def kinds(loaded):
    return choose_columns(loaded.table.frame(), loaded.roles)


def classes(loaded):
    return Population(loaded, None, 0).keys["label"].value_counts().to_dict()


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = "".join(f"{line}\n" for line in lines).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)


@pytest.mark.parametrize("file", ["criteo/train.txt", "dac/train.txt", "dac_sample.txt"])
def test_criteo_has_tabs_gaps_and_hashes_that_look_like_numbers(tmp_path, file):
    rows = [[n % 2, *[n or ""] * 13, *[f"0000{n % 3}e10"] * 25, ""] for n in range(8)]
    write(tmp_path / file, ("\t".join(map(str, row)) for row in rows))
    write(tmp_path / "unrelated" / "train.txt", ["a,b", "1,2"] * 500)
    loaded = load("criteo", tmp_path)
    frame = loaded.table.frame()
    assert frame["C1"].tolist()[:3] == ["00000e10", "00001e10", "00002e10"]
    assert frame["I13"].isna().tolist() == [True] + [False] * 7
    assert list(kinds(loaded).values()) == ["numeric"] * 13 + ["categorical"] * 26
    assert classes(loaded) == {"0": 4, "1": 4}


def test_avazu_drops_its_id_and_reads_every_column_as_a_code(tmp_path):
    rows = [f"1800000000000000000{n},{n % 2},1410210{n % 3},1e{n % 2}00000" for n in range(8)]
    write(tmp_path / "avazu-ctr-prediction" / "train.gz", ["id,click,hour,site_id", *rows])
    loaded = load("avazu", tmp_path / "avazu-ctr-prediction")
    assert kinds(loaded) == {"hour": "categorical", "site_id": "categorical"}
    assert set(loaded.table.frame()["site_id"]) == {"1e000000", "1e100000"}


@pytest.mark.parametrize(("name", "width"), [("susy", 18), ("higgs", 28)])
def test_the_physics_files_have_their_label_first_and_as_a_float(tmp_path, name, width):
    values = np.random.default_rng(0).normal(size=(9, width))
    rows = np.column_stack([np.arange(9) % 3 == 0, values])
    np.savetxt(tmp_path / f"{name.upper()}.csv.gz", rows, delimiter=",")
    loaded = load(name, tmp_path)
    np.testing.assert_allclose(loaded.table.frame()[list(kinds(loaded))], values)
    assert classes(loaded) == {"0": 6, "1": 3}
    assert loaded.most_rows == 1_000_000


def test_attacks_are_grouped_and_the_difficulty_score_is_no_feature(tmp_path):
    labels = ["normal", "smurf", "neptune", "satan", "guess_passwd", "rootkit"]
    rows = [",".join([str(n)] * 41 + [label, str(n)]) for n, label in enumerate(labels)]
    write(tmp_path / "KDDTrain+.txt", rows)
    loaded = load("nsl_kdd", tmp_path)
    assert classes(loaded) == {"normal": 1, "dos": 2, "probe": 1, "r2l": 1, "u2r": 1}
    assert len(kinds(loaded)) == 41


def test_a_training_and_a_test_file_are_joined_only_if_their_columns_agree(tmp_path):
    write(tmp_path / "KDDTrain+.txt", ["1," * 41 + "normal,9"] * 3)
    write(tmp_path / "KDDTest+.txt", ["2," * 41 + "mailbomb,9"] * 2)
    loaded = load("nsl_kdd", tmp_path)
    assert classes(loaded) == {"normal": 3, "dos": 2}
    assert loaded.origin == "KDDTrain+.txt and KDDTest+.txt"
    write(tmp_path / "KDDTest+.txt", ["duration,attack", "1,normal"])
    with pytest.raises(KgmlError, match="their columns differ"):
        load("nsl_kdd", tmp_path)


def test_a_tidy_copy_comes_first_and_the_whole_before_a_sample(tmp_path):
    row = "\t".join("1" * 40)
    write(tmp_path / "dac_sample.txt", [row] * 3)
    write(tmp_path / "criteo" / "train.txt", [row] * 9)
    assert load("criteo", tmp_path).table.n_rows == 9
    write(tmp_path / "a" / "b" / "Criteo.csv", ["Clicks", "Label;I1;C1", "0;1;07", "1;2;08"])
    assert load("criteo", tmp_path).table.frame()["C1"].tolist() == ["07", "08"]


def test_another_table_under_a_known_name_is_refused(tmp_path):
    write(tmp_path / "susy.csv", ["a,b", "1,2", "3,4"])
    with pytest.raises(KgmlError, match=r"susy\.csv is taken for susy.* 19 columns"):
        load("susy", tmp_path)


@pytest.mark.parametrize("name", [n for n in DATASETS if not n.startswith("pokerhand")])
def test_a_missing_table_says_where_it_is_published(tmp_path, name):
    with pytest.raises(MissingTableError, match=rf"{name} is not under .* published at https://"):
        load(name, tmp_path)


@pytest.mark.parametrize("name", ["criteo", "avazu", "susy"])
def test_some_come_only_from_the_users_copy(name):
    with pytest.raises(MissingTableError, match="needs --data DIR"):
        load(name, download=True)


def test_a_fetched_table_is_tidied(monkeypatch):
    """This fetcher returns every cell as an object, and text as bytes."""
    data = pd.DataFrame({"duration": [0, 5, 9], "protocol": [b"tcp", b"udp", b"tcp"]}, dtype=object)
    labels = pd.Series([b"normal.", b"smurf.", b"back."], name="labels")
    monkeypatch.setattr(
        sklearn.datasets, "fetch_kddcup99", lambda **_: Bunch(data=data, target=labels)
    )
    loaded = load("kdd99", download=True)
    assert kinds(loaded) == {"duration": "numeric", "protocol": "categorical"}
    assert loaded.table.frame()["protocol"].tolist() == ["tcp", "udp", "tcp"]
    assert classes(loaded) == {"normal": 1, "dos": 2}


def test_fetched_cards_are_codes(monkeypatch):
    def fetch(*, as_frame, n_retries, data_id):
        hands = pd.Series(["1", "2", "1"], dtype="category")
        return Bunch(data=pd.DataFrame({"V1": [1, 2, 4], "V2": [13, 1, 7]}), target=hands)

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch)
    loaded = load("poker", download=True)
    assert kinds(loaded) == {"V1": "categorical", "V2": "categorical"}
    assert classes(loaded) == {"1": 2, "2": 1}


def test_a_failed_fetch_is_a_missing_table(monkeypatch):
    def fetch(**_):
        raise URLError("no route")

    monkeypatch.setattr(sklearn.datasets, "fetch_covtype", fetch)
    with pytest.raises(MissingTableError, match=r"could not be fetched .*no route.* published at"):
        load("covtype", download=True)


@pytest.mark.parametrize(
    ("name", "rows", "features"),
    [
        ("criteo", 10_000, 39),
        ("avazu", 9_999, 22),
        ("higgs", 18_477, 28),
        ("kdd99", 494_021, 41),
        ("nsl_kdd", 148_517, 41),
        ("poker", 125_009, 10),
        ("covtype", 581_012, 54),
        ("localization", 16_486, 5),
        ("adult", 48_842, 14),
    ],
)
def test_the_public_tables_are_found(shared_data, name, rows, features):
    loaded = load(name, shared_data)
    assert loaded.table.n_rows == rows
    assert len(loaded.table.columns) - len(loaded.roles.ignore) - 1 == features
