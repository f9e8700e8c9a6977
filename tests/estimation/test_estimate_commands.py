import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def files(kgml, lender):
    audit = lender.everyone(300, 1)
    tables = {
        "book": lender.book(1500),
        "loans": lender.loans(1500),
        "audit": audit,
        "others": audit.drop(columns="default"),
        "wordy": lender.loans(1500).astype({"score": object}).replace({"score": {700: "high"}}),
    }
    for name, rows in tables.items():
        rows.to_csv(f"{name}.csv", index=False)


@pytest.mark.parametrize(
    "page",
    [
        "how-to/estimate.md",
        "how-to/weight-a-survey.md",
        "how-to/rejected-applicants.md",
        "how-to/census-tables.md",
        "how-to/evaluate-a-model.md",
    ],
)
def test_a_worked_example_runs_and_prints_what_its_page_shows(kgml, monkeypatch, page):
    blocks = re.findall(
        r"^```(\w+)\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE
    )
    names, printed, compared = {}, "", 0
    for language, text in blocks:
        if language == "python":
            exec(text, names)
        elif language == "sh":
            for program, *words in map(shlex.split, text.replace("\\\n", " ").splitlines()):
                if program == "cd":
                    monkeypatch.chdir(*words)
                else:
                    printed = " ".join(kgml(*words).stdout.split())
        elif language == "text":
            for shown in text.split("..."):
                assert " ".join(shown.split()) in printed
                compared += 1
    assert compared


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("estimate book.csv --follow-up loans.csv", "have a label in book.csv already"),
        ("estimate book.csv --outside-odds maybe=2", "'maybe'"),
        ("estimate book.csv --by jobs", "Did you mean 'job'"),
        ("estimate book.csv --by default", "both --by and --target"),
        ("estimate book.csv --by job --ignore job", "both --by and --ignore"),
        ("estimate book.csv --tipping 21%", "as in yes=20%"),
        ("estimate book.csv --tipping yes=21", "between 0 and 1"),
        ("estimate book.csv --tipping maybe=0.2", "'maybe'"),
        ("estimate loans.csv --reference audit.csv --tipping yes=0.2", "Leave it out"),
        ("estimate loans.csv", "Nothing says"),
        ("estimate book.csv --out book.csv", "which this command reads"),
        ("estimate book.csv --report page.pdf", "NAME.html"),
        ("estimate wordy.csv --reference audit.csv --target score", "'high'"),
        ("choose book.csv --n 5000 --out ask.csv", "at most the"),
        ("choose book.csv --n 3 --out ask.csv", "at least 10"),
        ("choose loans.csv --reference audit.csv --n 50 --out ask.csv", "no rows to choose from"),
        ("choose book.csv --n 50 --out audit.csv", "is in the way"),
    ],
)
def test_bad_input_is_refused_with_its_fix(kgml, files, line, said):
    target = [] if "--target" in line else ["--target", "default"]
    assert said in " ".join(kgml(*line.split(), *target, status=2).stderr.split())


def test_the_report_shows_users_text_as_text_and_repeats(kgml, lender):
    book = lender.book(1500)
    book.assign(job=book.job.replace("retired", "<b>$old$</b>")).to_csv("t.csv", index=False)
    line = "estimate t.csv --target default --by job --tipping yes=0.2 --report r.html --out w.csv"
    printed = kgml(*line.split(), "--json").json
    page, weights = Path("r.html").read_text(), Path("w.csv").read_bytes()
    assert "&lt;b&gt;$old$" in page and "<b>$old$" not in page
    assert all(f'id="{part}"' in page for part in ("grounds", "tipping", "balance"))
    assert json.loads(Path("r.json").read_text())["estimates"] == printed["estimates"]
    assert "effective sample size" in kgml(*line.split()).stdout
    assert (Path("r.html").read_text(), Path("w.csv").read_bytes()) == (page, weights)


def test_flags_settle_whether_numbers_are_classes(kgml, lender):
    for name, rows in {"t": lender.loans(1500), "r": lender.everyone(300, 1)}.items():
        rows.assign(stars=rows.score // 100).drop(columns="score").to_csv(
            f"{name}.csv", index=False
        )
    line = ["estimate", "t.csv", "--target", "stars", "--reference", "r.csv", "--json"]
    shares = {int(row["class"]): row["value"] for row in kgml(*line).json["estimates"]}
    (mean,) = kgml(*line, "--numeric", "stars").json["estimates"]
    assert mean["class"] is None
    assert mean["value"] == pytest.approx(sum(stars * share for stars, share in shares.items()))


def test_correct_states_the_same_shares_and_weights(kgml, files):
    given = ["book.csv", "--target", "default", "--json"]
    found = kgml("estimate", *given, "--out", "w.csv").json["estimates"][1]
    corrected = kgml("correct", *given, "--classifier", "logistic", "--out", "m").json
    share = corrected["class_shares"][1]
    assert share["plausible_high"] == found["plausible_high"]
    assert (share["corrected"], share["basis"]) == (found["value"], "assumed")
    pd.testing.assert_frame_equal(pd.read_csv("w.csv"), pd.read_csv("m/weights.csv"))
    assert "kgml choose" in json.dumps(corrected)


def test_estimating_loads_no_torch(files):
    script = "import sys, kgml; kgml.estimate('book.csv', target='default'); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "scipy" in done.stdout.split() and "torch" not in done.stdout.split()
