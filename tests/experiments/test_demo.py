from pathlib import Path

import pytest

from kgml.experiments.demo_data import draw_lending


def test_only_the_loan_book_is_biased():
    lending = draw_lending(20_000, seed=0)

    def odds(rows):
        self_employed = rows[
            (rows["employment"] == "self-employed") & (rows["credit_score"] >= 580)
        ]
        return (self_employed["default"] == "yes").sum() / (self_employed["default"] == "no").sum()

    assert odds(lending.loans) / odds(lending.holdout) == pytest.approx(0.1, rel=0.2)
    assert odds(lending.reference) / odds(lending.holdout) == pytest.approx(1, rel=0.15)
    assert lending.holdout.merge(lending.reference).empty


def test_the_demo_shows_both_remedies_and_a_verdict(kgml):
    lines = kgml("demo", "--rows", 1500).stdout.splitlines()
    before, mixed, corrected = (
        float(next(line for line in lines if line.startswith(name)).split()[-3])
        for name in ("loan book alone", "with generated rows", "corrected")
    )
    assert max(mixed, corrected) < 0.95 * before
    assert lines[-1].startswith("Verdict: helped")
    assert not list(Path().iterdir())


def test_the_demo_writes_only_to_a_new_folder(kgml):
    Path("mine").mkdir()
    Path("mine/loans.csv").write_text("mine")
    assert "exists already" in kgml("demo", "--out", "mine", status=2).stderr
    assert Path("mine/loans.csv").read_text() == "mine"
    assert "needs --out" in kgml("demo", "--data-only", status=2).stderr
