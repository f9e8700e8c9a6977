"""Runs every command and Python block of the tutorials, and checks what the pages say of them."""

import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from sklearn.utils import Bunch

from kgml.experiments.datasets import DATASETS

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAPERS_COMMANDS = """\
kgml init adult.csv --target income
kgml make-biased --method shap
kgml generate --n 1e6
kgml train --mix generated,biased
"""


def squeezed(text):
    return " ".join(text.split())


def excerpts(shown):
    return shown.split("...\n")


def lines_without_figures(shown):
    return [line for line in shown.splitlines() if not re.search(r"\d", line)]


@pytest.fixture
def follow(kgml, monkeypatch, capsys):
    """Run a page. Each text block must be in what the block of code before it printed.

    It returns what each command printed, by command, and the names that the Python blocks made.
    """

    def run(page, compared=excerpts):
        printed, names, latest = {}, {}, ""
        for language, text in BLOCK.findall(page):
            if language == "sh":
                latest = ""
                for program, *words in map(shlex.split, text.replace("\\\n", "").splitlines()):
                    if program == "cd":
                        monkeypatch.chdir(*words)
                        continue
                    assert program == "kgml"
                    outcome = kgml(*words)
                    printed.setdefault(words[0], []).append(outcome.stdout)
                    latest += outcome.stderr + outcome.stdout
            elif language == "python":
                exec(text, names)
                latest = capsys.readouterr().out
            else:
                assert language == "text"
                for part in compared(text):
                    assert squeezed(part) in squeezed(latest), f"{part}\nis not in\n{latest}"
        return printed, names

    return run


def read(name):
    return (TUTORIALS / f"{name}.md").read_text(encoding="utf-8")


def test_there_is_a_test_for_each_tutorial():
    assert {page.stem for page in TUTORIALS.glob("*.md")} == {"lender", "survey", "research"}


def test_the_lenders_tutorial(follow):
    _, names = follow(read("lender"))

    assert Path("model/report.html").is_file()
    written = pd.read_csv("scores.csv")
    assert list(written) == ["id", "prediction", "p_no", "p_yes"]
    assert (written["prediction"] == "yes").equals(written["p_yes"] >= 0.3)
    pd.testing.assert_frame_equal(names["scores"], written, check_dtype=False)
    assert (names["risk"] - written["p_yes"]).abs().mean() < 0.03


def test_the_readmes_example(follow):
    page = (TUTORIALS.parents[1] / "README.md").read_text(encoding="utf-8")
    # The lender's tutorial runs the correction, so here only its arguments are checked.
    example = page[page.index("## An example") : page.index("model = kgml.correct")] + "```"
    _, names = follow(example)
    inspect.signature(names["kgml"].correct).bind("book.csv", **names["known"])


def test_the_survey_tutorial(follow):
    page = read("survey")
    _, names = follow(page)

    truth = pd.read_csv("truth.csv", index_col=["question", "answer"])
    figures = names["figures"]
    overall = figures[figures["group"].isna()].fillna({"class": "mean"})
    overall = overall.set_index(["target", "class"]).join(truth.rename_axis(["target", "class"]))
    held = overall["all"].between(overall["low"], overall["high"])
    assert held["council"].all() and held["commute"].all() and not held["tram"].any()
    assert overall["all"].between(overall["plausible_low"], overall["plausible_high"]).all()
    quoted = [truth.loc[("council", "dissatisfied"), "all"], *truth.loc[("tram", "yes")]]
    assert all(f" {share:.1%}" in page for share in quoted)
    assert f"| {truth.loc[('commute', 'mean'), 'all']:.1f} |" in page

    exported = pd.read_excel("results.xlsx", engine="openpyxl")
    np.testing.assert_allclose(exported["value"], figures["value"])
    assert Path("results.html").is_file()
    weights = pd.read_csv("weights.csv")
    assert list(weights) == ["row", "id", "weight"]
    assert weights["weight"].sum() == pytest.approx(100_000)


def small_adult(n=1500):
    """Synthetic rows under Adult's column names, in which marriage all but decides the income.

    Most columns are constant, so that kgml leaves them out and the models are quick to fit.
    """
    rng = np.random.default_rng(0)
    rows = pd.DataFrame("same", index=range(n), columns=DATASETS["adult"].columns)
    married = rng.random(n) < 0.45
    rows["age"] = rng.choice([25, 40, 60], n)
    rows["marital-status"] = np.where(
        married, "Married-civ-spouse", rng.choice(["Divorced", "Never-married", "Widowed"], n)
    )
    rows["relationship"] = np.where(
        married & (rng.random(n) < 0.9),
        "Husband",
        rng.choice(["Own-child", "Unmarried", "Other"], n),
    )
    rich = rng.random(n) < np.where(married, 0.85, 0.1)
    rows["income"] = np.where(rich, ">50K", "<=50K")
    return Bunch(data=rows.drop(columns="income"), target=rows["income"].rename("class"))


def test_the_research_tutorial(follow, monkeypatch):
    """The page shows the real Adult's figures, so only its lines without any are compared."""
    downloads = [small_adult()]  # the recipe must use the fetched file, and not fetch again
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", lambda **_: downloads.pop())
    page = read("research")
    assert PAPERS_COMMANDS in page
    smaller = page.replace("--n 1e6", "--n 1e3").replace("--n 1e4", "--n 30")
    smaller = smaller.replace("kgml train ", "kgml train --epochs 4 ")
    printed, _ = follow(smaller, compared=lines_without_figures)

    biased = pd.read_parquet("tables/biased.parquet")
    assert "Married-civ-spouse" not in set(biased["marital-status"])
    assert "Husband" not in set(biased["relationship"])
    assert "Likeness: 30 generated rows" in printed["generate"][1]
    assert len(pd.read_parquet("tables/generated.parquet")) == 1000
    (evaluation,) = printed["evaluate"]
    assert "Lift" in evaluation
    alone, mixed, unbiased = (
        float(re.search(rf"^{re.escape(mix)}-wbdf +([\d.]+)%", evaluation, re.MULTILINE)[1])
        for mix in ("biased", "biased+generated", "reference")
    )
    assert mixed - alone > 0.8 * (unbiased - alone) > 10
    overall, one_row = printed["explain"]
    assert re.search("Husband|Married-civ-spouse", overall) and "broad" in overall
    assert "Row 1:" in one_row and "Effect" in one_row
    assert "table7" in printed["run"][0]
    assert "83.46" in Path("runs/table7-quick/results.md").read_text(encoding="utf-8")
