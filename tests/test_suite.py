"""The suite in benchmarks/, on which the manual's figures rest. Its tables are synthetic here."""

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from sklearn.metrics import log_loss
from sklearn.utils import Bunch

from suite import cases, scoring, tables


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KGML_DATA", str(tmp_path))


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(10_000), "town": rng.choice(["north", "south"], 10_000)})
    rows["ill"] = rng.choice(["no", "yes"], len(rows))
    return cases.thinned(rows, "ill", lambda r: 0.8 * (r.ill == "yes"), 0, ("town",))


def test_a_table_that_cannot_be_fetched_names_its_source(empty_folder):
    with pytest.raises(SystemExit, match=r"swiss_trees.parquet .* cannot be fetched.* Zimmermann"):
        tables.pair("swiss_trees")


def test_a_fetched_table_has_the_names_that_the_cases_use(empty_folder, monkeypatch):
    data = pd.DataFrame({"Hillshade_9am": [7, 9], "Wilderness_Area_0": [1, 0], "Soil_Type_39": 0})
    fetched = Bunch(data=data, target=pd.Series([5, 2]))
    monkeypatch.setattr(sklearn.datasets, "fetch_covtype", lambda **_: fetched)
    assert tables.table("covtype").to_dict("list") == {
        "hillshade_9am": [7, 9],
        "wilderness_area1": [1, 0],
        "soil_type40": [0, 0],
        "cover_type": ["5", "2"],
    }


def test_a_planted_case_is_biased_and_keeps_its_tables_apart(case):
    assert (case.biased.ill == "yes").mean() == pytest.approx(1 / 6, abs=0.03)
    assert not pd.concat([case.biased, case.unlabelled(), case.test]).id.duplicated().any()
    assert not case.test.id.isin(case.population.id).any()


def test_the_score_is_the_log_loss_of_the_test_rows(case):
    chances = np.random.default_rng(1).dirichlet([5, 5], len(case.test))
    found = scoring.score(case, lambda _: chances)
    assert found["log_loss"] == pytest.approx(log_loss(case.test.ill, chances))
