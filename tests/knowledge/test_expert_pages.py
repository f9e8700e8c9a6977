"""Runs the worked example and the spec's reference from their pages."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import log_loss

from kgml import Model
from kgml.learning.learning import learn

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"(?:as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
ANSWERS = {
    "From the table alone": "model/uncorrected",
    "With the doctor's answers": "model",
    "With one of them wrong": "wrong",
}


def test_the_worked_example_runs_and_its_figures_hold(kgml):
    page, outcomes, names = (DOCS / "how-to/expert-knowledge.md").read_text(), {}, {}
    for file, language, text in BLOCK.findall(page):
        if file:
            Path(file).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language == "sh":
            outcomes |= {
                words[-1]: kgml(*words[1:]) for words in map(shlex.split, text.splitlines())
            }

    assert re.search(r"```text\n(.*?)```", page, re.DOTALL)[1] in Path("questions.yaml").read_text()
    assert "Verdict: helped" in outcomes["model"].stdout
    assert "graph" not in outcomes["model"].stderr
    assert "Conflict: wrong.yaml, line 6 and truth.csv" in outcomes["wrong"].stdout
    truth = pd.read_csv("truth.csv")
    ill, coughs = truth.disease == "yes", truth.cough == "yes"
    risks = {"The truth": ill}
    for label, folder in ANSWERS.items():
        risks[label] = Model.load(folder).predict_proba(truth)[:, 1]
    for label, risk in risks.items():
        cells = re.search(rf"\| {label} \| (\S+)% \| (\S+)% \| (\S*)", page).groups()
        shares = [100 * risk.mean(), 100 * risk[coughs].mean()]
        assert list(map(float, cells[:2])) == pytest.approx(shares, abs=1)
        if label in ANSWERS:
            assert float(cells[2]) == pytest.approx(log_loss(ill, risk), abs=0.005)

    claims = {
        "town.csv": r"In the town (\d+)%",
        "clinic.csv": r"At the clinic, (\d+)%",
        "corrected.csv": r"In `corrected.csv` (\d+)%",
    }
    for file, claim in claims.items():
        share = (pd.read_csv(file).disease == "yes").mean()
        assert share == pytest.approx(int(re.search(claim, page)[1]) / 100, abs=0.007)
    assert "a graph alone corrects nothing" in outcomes["graph-only"].stderr
    assert not outcomes["corrected"].stderr
    assert re.search(r"xray .* biased rows\n", outcomes["corrected"].stdout)
    assert set(pd.read_csv("cases.csv").age) == {70}
    assert names["ill"] == pytest.approx(0.046, abs=0.005)
    assert set(learn(spec="review.yaml").parents["cough"]) == {"disease", "smoker"}


def test_the_references_example_is_a_complete_spec(write):
    _, _, text = BLOCK.search((DOCS / "reference/spec.md").read_text()).groups()
    network = learn(spec=write(text))
    assert network.marginal(["region", "age"])[1, 0] == pytest.approx(0.07, abs=1e-5)
    assert network.marginal(["age", "retired"])[0, 0] == 0
