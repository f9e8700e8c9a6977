"""What a released kgml saved still opens, and gives what it gave then.

Each folder in tests/saved is a small study of synthetic loans with a corrected model, and the
results that it gave when it was made. They are never rewritten.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from kgml import Network

SAVED = sorted((Path(__file__).parent / "saved").iterdir())


@pytest.fixture(params=SAVED, ids=lambda folder: folder.name, autouse=True)
def study(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return tmp_path


def test_each_saved_model_scores_as_it_did(kgml, study):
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
