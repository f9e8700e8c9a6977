import json
import os
from dataclasses import dataclass
from pathlib import Path

# Tests are small, so they run faster side by side than with threads of their own.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings

from kgml.cli.main import main

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parent.parent


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def kgml(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")

    def run(*words, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(word) for word in words])
        outcome = Outcome(stop.value.code or 0, *capsys.readouterr())
        assert outcome.status == status, outcome.stderr
        return outcome

    return run


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(os.environ.get("KGML_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the public data sets; set KGML_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def make_loans():
    """Synthetic loans whose chance of default is known: make_loans(n, seed, truth=False)."""

    def make(n, seed=0, truth=False):
        rng = np.random.default_rng(seed)
        city = rng.choice(["north", "south", "west"], n, p=[0.5, 0.3, 0.2])
        age = rng.integers(18, 80, n)
        income = np.round(rng.lognormal(3.4 + 0.3 * (city == "north"), 0.5), 1)
        owner = np.where(rng.random(n) < age / 100, "yes", "no")
        logit = 4.5 - 1.6 * np.log(income) + 2.0 * ((city == "south") & (owner == "no")) - age / 80
        chance = 1 / (1 + np.exp(-logit))
        default = np.where(rng.random(n) < chance, "yes", "no")
        rows = {"city": city, "age": age, "income": income, "owner": owner, "default": default}
        return pd.DataFrame(rows | ({"chance": chance} if truth else {}))

    return make
