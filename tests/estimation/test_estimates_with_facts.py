"""`estimate` keeps to an expert's facts, and is no surer than they are."""

import numpy as np
import pandas as pd
import pytest

import kgml

FACTS = """facts:
  - {share: {default: yes}, between: [18%, 24%], note: a <b>bureau</b> study}
  - {share: {default: yes}, among: {job: self-employed}, between: [25%, 35%]}
  - {share: {default: yes}, among: {score: <600}, at least: 40%}
  - {share: {job: self-employed}, about: 20%}
"""


@pytest.fixture
def estimate(tmp_path):
    def run(table, spec, target="default", verb=kgml.estimate, **knowledge):
        (tmp_path / "s.yaml").write_text(f"target: {target}\n{spec}")
        return verb(table, spec=tmp_path / "s.yaml", **knowledge)

    return run


def yes(result, **group):
    return next(f for f in result.estimates if f.outcome == "yes" and f.group == group)


def ends(figure):
    return figure.plausible_low, figure.plausible_high


@pytest.mark.parametrize("kind", ["alone", "own", "odds", "reference", "partial", "tables"])
def test_figures_and_weights_meet_the_facts_and_span_them(kind, estimate, loans, book, everyone):
    others = everyone[:2000].drop(columns="default")
    table, knowledge = {
        "alone": (loans, {}),
        "own": (book, {}),
        "odds": (book, {"outside_odds": "yes=1.5"}),
        "reference": (loans, {"reference": others}),
        "partial": (loans, {"reference": others.drop(columns="job")}),
        "tables": (loans, {"marginals": everyone.value_counts("job").reset_index()}),
    }[kind]
    result = estimate(table, FACTS, by="job", **knowledge)
    whole, part = yes(result), yes(result, job="self-employed")
    assert result.basis == "assumed" and whole.biased < 0.179 < whole.low < whole.value < 0.24
    assert ends(whole) == pytest.approx((0.18, 0.24), abs=0.002)
    assert ends(part) == pytest.approx((0.25, 0.35), abs=0.002)
    facts = result.to_json()["facts"]
    assert [fact["met"] for fact in facts] == [True] * 4
    assert [fact["after"] for fact in facts[:2]] == pytest.approx([whole.value, part.value], 1e-3)

    weights = result.weights()
    rows = table.iloc[weights.row - 1].assign(w=weights.weight.to_numpy())

    def share(among):
        return np.average(among.default == "yes", weights=among.w)

    assert share(rows) == pytest.approx(whole.value, abs=1e-3)
    assert 0.25 < share(rows.query("job == 'self-employed'")) < 0.35
    assert share(rows.query("score < 600")) > 0.399


def test_facts_on_the_parts_bound_the_whole(estimate):
    """Halves of 10 to 20% and 30 to 50% allow 20 to 35%."""
    table = pd.DataFrame({"side": ["a", "b"] * 500, "default": ["yes"] * 100 + ["no"] * 900})
    spec = """facts:
  - {share: {default: yes}, among: {side: a}, between: [10%, 20%]}
  - {share: {default: yes}, among: {side: b}, between: [30%, 50%]}
"""
    halves = pd.DataFrame({"side": ["a", "b"], "count": [10**6] * 2})
    assert ends(yes(estimate(table, spec, marginals=halves))) == pytest.approx((0.2, 0.35), 0.01)


def test_a_fact_that_holds_moves_nothing_and_one_end_leaves_the_other_open(estimate, book):
    free = yes(kgml.estimate(book, target="default"))
    found = yes(estimate(book, f"facts: [{{share: {{default: yes}}, at least: {free.low}}}]"))
    assert found.value == pytest.approx(free.value)
    assert ends(found) == pytest.approx((free.low, free.plausible_high), abs=1e-3)


def test_a_fact_leaves_the_labelled_rows_of_a_book_as_they_are(estimate, lender):
    rows = lender.everyone(3000)
    book = rows.assign(default=rows.default.mask((rows.job != "retired") & (rows.score < 650)))
    result = estimate(book, "facts: [{share: {default: yes}, about: 30%}]", by="job")
    retired = yes(result, job="retired")
    assert yes(result).value > 0.25 and retired.value == pytest.approx(retired.biased, abs=1e-3)


def test_a_comparison_reaches_an_absent_group(estimate, loans):
    spec = """columns: {arrears: [no, yes]}
facts:
  - {share: {arrears: yes}, between: [9.9%, 10.1%]}
  - {share: {default: yes}, among: {arrears: yes}, times: [1.9, 2.1], versus: {arrears: no}}
"""
    result = estimate(loans, spec, by="arrears")
    whole, behind = yes(result), yes(result, arrears="yes")
    assert whole.value == pytest.approx(whole.biased * (0.9 + 0.1 * 2), rel=0.02)
    assert behind.caveat == "absent" and behind.value == pytest.approx(2 * whole.biased, rel=0.05)
    assert 0 < behind.plausible_low < behind.value < behind.plausible_high < 0.5


def test_facts_on_a_groups_size_move_an_amount_and_its_range(estimate):
    table = pd.DataFrame({"side": ["a"] * 900 + ["b"] * 100, "pay": [0] * 900 + [100] * 100})
    table["pay"] += np.random.default_rng(0).normal(size=1000)
    spec = "facts: [{share: {side: b}, between: [30%, 50%]}]"
    (found,) = estimate(table, spec, "pay").estimates
    assert found.value == pytest.approx(40, abs=0.2)
    assert found.plausible_low < 30 and found.plausible_high > 50


def test_what_is_impossible_has_no_share(estimate, loans, everyone):
    others = everyone[:2000].drop(columns="default")
    spec = "impossible: [{job: retired, default: yes}]"
    table = loans.query("job != 'retired' or default == 'no'")
    result = estimate(table, spec, reference=others, by="job")
    assert yes(result, job="retired").value < 1e-6 and result.to_json()["stated"][0]["met"]


@pytest.mark.parametrize(
    "spec",
    [
        "facts: [{share: {default: yes}, about: 50%}]",
        "tables: {default: {probabilities: {yes: 0.5, no: 0.5}}}",
        "tables: {job: {probabilities: {retired: 0.6, salaried: 0.2, self-employed: 0.2}}}",
    ],
)
def test_unbiased_labels_outvote_an_expert_and_stay_measured(spec, estimate, loans, everyone):
    alone = kgml.estimate(loans, target="default", reference=everyone[:1000])
    result = estimate(loans, spec, reference=everyone[:1000])
    assert result.basis == "measured" and yes(result) == yes(alone)
    assert "The fact is left out" in result.summary().splitlines()[0]
    assert result.weights().equals(alone.weights())


def test_an_experts_table_is_no_survey(estimate, loans):
    found = yes(estimate(loans, "tables: {default: {probabilities: {yes: 0.2, no: 0.8}}}"))
    assert found.low < 0.17 and found.high > 0.24


def test_the_output_sets_the_facts_out(estimate, loans, tmp_path):
    result = estimate(loans, FACTS + "  - {share: {default: yes}, falls with: score}\n")
    result.report(tmp_path / "r.html")
    assert "a <b>bureau</b> study" in result.summary() and "is only checked" in result.summary()
    assert "a &lt;b&gt;bureau" in (tmp_path / "r.html").read_text()
    with pytest.raises(kgml.KgmlError, match="Leave it out"):
        estimate(loans, FACTS, tipping="yes=0.3")


def test_correct_states_shares_that_meet_the_facts(estimate, loans):
    found = estimate(loans, FACTS, verb=kgml.correct, classifier="logistic").class_shares[1]
    assert 0.18 < found.corrected < 0.24 and ends(found) == pytest.approx((0.18, 0.24), abs=0.002)


def test_a_group_that_is_compared_with_everyone_keeps_its_size(estimate, loans):
    everyone = "{job: [retired, salaried, self-employed]}"
    fact = (
        f"{{share: {{default: yes}}, among: {{job: retired}}, times: [2, 3], versus: {everyone}}}"
    )
    result = estimate(loans, f"facts: [{fact}]", by="job")
    assert 2 <= yes(result, job="retired").value / yes(result).value <= 3
    size = np.average(loans.job == "retired", weights=result.weights().weight)
    assert size == pytest.approx((loans.job == "retired").mean(), abs=0.005)


def test_a_fact_that_the_labelled_rows_rule_out_is_outvoted(estimate, book):
    result = estimate(book, "facts: [{share: {default: yes}, between: [1%, 2%]}]")
    assert result.to_json()["facts"][0]["outvoted"]
    assert yes(result) == yes(kgml.estimate(book, target="default"))
