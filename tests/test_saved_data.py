"""What a released kgml saved still opens, and gives what it gave then.

In tests/saved, `format-N` is a small study of synthetic loans with corrected models, and
`format-N-parts` has a model or a network for every other kind of saved part. Each comes with the
results that it gave when it was made. They are never rewritten.
"""

import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kgml import Model, Network
from kgml.model.saved_steps import KINDS

SAVED = Path(__file__).parent / "saved"
STUDIES = sorted(folder for folder in SAVED.iterdir() if (folder / "kgml.yaml").exists())
MODELS = sorted(SAVED.glob("*-parts/models/*"))
NETWORKS = sorted(SAVED.glob("*-parts/networks/*"))


def named(path):
    return path.relative_to(SAVED).as_posix()


@pytest.fixture(params=STUDIES, ids=named)
def study(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_each_model_of_a_saved_study_scores_as_it_did(kgml, study):
    expected = sorted((study / "expected").glob("*.csv"))
    assert len(expected) >= 3
    for scores in expected:
        kgml("predict", "test", "--model", scores.stem, "--out", "scores.csv")
        pd.testing.assert_frame_equal(pd.read_csv("scores.csv"), pd.read_csv(scores), atol=1e-4)


def test_a_saved_study_is_still_current_and_its_network_generates(kgml, study):
    assert kgml("evaluate", "--json").json["accuracy"] > 0.6
    kgml("generate", "--n", "20000", "--out", "more.parquet")
    reference, more = pd.read_parquet("tables/reference.parquet"), pd.read_parquet("more.parquet")
    share = (reference.default == "yes").mean()
    assert Network.load("network").marginal(["default"])[1] == pytest.approx(share, abs=0.01)
    assert (more.default == "yes").mean() == pytest.approx(share, abs=0.02)


@pytest.mark.parametrize("saved", MODELS, ids=named)
def test_a_saved_model_scores_as_it_did_and_again_once_saved_anew(saved, tmp_path):
    parts, name = saved.parents[1], saved.stem
    if saved.suffix == ".zip":
        shutil.unpack_archive(saved, tmp_path)
        saved = tmp_path / name
    rows = pd.read_csv(parts / "inputs" / ("new-clicks.csv" if name == "hashed" else "new.csv"))
    expected = pd.read_csv(parts / "expected" / f"{name}.csv")
    model = Model.load(saved)
    model.save(tmp_path / "again")
    for each in (model, Model.load(tmp_path / "again")):
        if each.is_amount:
            np.testing.assert_allclose(each.predict(rows, quantiles=[0.9]), expected, atol=0.11)
        else:
            found = each.predict_proba(rows)
            np.testing.assert_allclose(found, expected.filter(like="p_"), atol=1e-4)


@pytest.mark.parametrize("saved", NETWORKS, ids=named)
def test_a_saved_network_holds_the_same_distribution(saved):
    expected = json.loads((saved.parents[1] / "expected" / "networks.json").read_text("utf-8"))
    network = Network.load(saved)
    for node, shares in expected[f"networks/{saved.name}"]["with_target"].items():
        np.testing.assert_allclose(network.marginal([node, "default"]), shares, atol=1e-6)


def test_every_kind_of_step_is_in_a_saved_model():
    found = set()
    for archive in map(zipfile.ZipFile, SAVED.glob("format-[23]*-parts/models/*.zip")):
        for name in (n for n in archive.namelist() if n.endswith("adjustment.json")):
            found |= set(re.findall(r'"kind": "(.*?)"', archive.read(name).decode()))
    assert set(KINDS) <= found
