"""Weights without a target, many questions, and the other statistics, beside literal arithmetic."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kgml
from kgml import KgmlError, Roles

SEXES = pd.DataFrame({"sex": ["f", "m"], "count": [5e6, 5e6]})
AGES = pd.DataFrame({"age": ["old", "mid", "young"], "count": [3e6, 4e6, 3e6]})
CENSUS = {"marginals": [SEXES, AGES]}
SCALE = ["low", "some", "high"]


def panel(n=600, seed=0, women=0.65):
    rng = np.random.default_rng(seed)
    sex, age = (
        rng.choice(["f", "m"], n, p=[women, 1 - women]),
        rng.choice(AGES.age, n, p=[0.2, 0.3, 0.5]),
    )
    level = (sex == "f") + 0.8 * (age == "old") + rng.normal(size=n)
    trust = pd.Categorical.from_codes(np.digitize(level, [0.2, 1.2]), SCALE, ordered=True)
    rows = {"sex": sex, "age": age, "pay": (50 + 10 * level).round(1), "trust": trust}
    rows["vote"] = np.where(level + rng.logistic(size=n) > 1, "yes", "no")
    return pd.DataFrame(rows, index=[f"r{number}" for number in range(n)])


def one(result, **fields):
    fields = {"group": {}} | fields
    (found,) = (f for f in result.estimates if all(getattr(f, k) == v for k, v in fields.items()))
    return found


def shares(rows, weights, name):
    return (weights.groupby(rows[name]).sum() / weights.sum()).to_dict()


@given(st.integers(0, 1000), st.floats(0.2, 0.45), st.floats(2.6, 6))
def test_bounded_weights_meet_the_margins(seed, low, high):
    rows = panel(300, seed, women=0.58)
    weights = kgml.weigh(rows, **CENSUS, bounds=(low, high)).weights().weight
    assert weights.index.equals(rows.index)
    assert weights.between(low - 1e-6, high + 1e-6).all()
    assert shares(rows, weights, "sex") == pytest.approx({"f": 0.5, "m": 0.5}, abs=1e-4)
    assert shares(rows, weights, "age")["old"] == pytest.approx(0.3, abs=1e-4)


def test_the_summary_is_of_the_weights_that_are_given_out():
    result = kgml.weigh(panel(), **CENSUS, population=1e7)
    weights, said = result.weights().weight, result.to_json()["weights"]
    assert weights.sum() == pytest.approx(1e7)
    assert said["design_effect"] == pytest.approx(600 * (weights**2).sum() / 1e14)
    assert said["smallest"] * said["mean"] == pytest.approx(weights.min())
    assert said["largest"] * said["mean"] == pytest.approx(weights.max())


def test_weights_balance_a_reference_and_meet_an_experts_word(tmp_path):
    rows = panel(2000)[["sex", "age"]]
    reference = panel(4000, 1, women=0.4)[["sex", "age"]]
    weights = kgml.weigh(rows, reference=reference).weights().weight
    assert shares(rows, weights, "sex")["f"] == pytest.approx(0.4, abs=0.02)
    for text in (
        "facts:\n  - {share: {sex: f}, between: [45%, 45%]}",
        "tables:\n  sex:\n    probabilities: {f: 45%, m: 55%}",
    ):
        (tmp_path / "spec.yaml").write_text(text)
        weights = kgml.weigh(rows, spec=tmp_path / "spec.yaml").weights().weight
        assert shares(rows, weights, "sex")["f"] == pytest.approx(0.45, abs=0.01)


@pytest.mark.parametrize("labelled", [False, True])
def test_a_references_skipped_questions_give_no_one_a_huge_weight(labelled):
    def people(n, seed):
        rng = np.random.default_rng(seed)
        rows = pd.DataFrame(rng.integers(7, size=(n, 4)) / 2, columns=list("abcd"))
        rows["pet"] = rng.choice(["cat", "dog"], n)
        return rows.assign(y=rng.choice(["yes", "no"], n))

    panel, reference, questions = people(2000, 0), people(1500, 1), [*"abcd", "pet"]
    panel.loc[:2, questions], reference.loc[:150, questions] = None, None
    if labelled:
        found = kgml.estimate(panel, target="y", reference=reference)
    else:
        found = kgml.weigh(panel.drop(columns="y"), reference=reference.drop(columns="y"))
        assert max(margin.after for margin in found.balance.margins) < 0.04
    assert found.weights().weight.max() < 3


def test_replicates_are_calibrated_and_give_the_linearised_error():
    rows = panel().assign(home=np.arange(600) // 3, w=np.r_[0, np.ones(599)])
    found = kgml.weigh(rows, **CENSUS, weight="w", group="home", replicates=400).weights()
    replicates = found.filter(like="replicate_")
    assert (found.iloc[0, 1:] == 0).all()
    assert replicates.sum().to_numpy() == pytest.approx(found.weight.sum())
    assert replicates[rows.sex == "f"].sum().to_numpy() == pytest.approx(
        found.weight.sum() / 2, rel=1e-4
    )
    se = kgml.estimate(rows, target=Roles("pay", "w", "home"), **CENSUS).estimates[0].se
    assert (rows.pay @ replicates / replicates.sum()).std() == pytest.approx(se, rel=0.1)


@pytest.mark.parametrize("bounds", [None, (0.4, 2.4)])
@pytest.mark.parametrize("knowledge", [CENSUS, {"reference": panel(900, 5, 0.5)[["sex", "age"]]}])
def test_each_question_is_the_weighted_mean_of_those_who_answered(knowledge, bounds):
    rows = panel()
    rows = rows.assign(vote=rows.vote.where(rows.pay > 48), pay=rows.pay.where(rows.age != "mid"))
    weights = kgml.weigh(rows, **knowledge, bounds=bounds).weights().weight
    result = kgml.estimate(rows, target=["pay", "vote", "trust"], **knowledge, bounds=bounds)
    assert result.weights().weight.to_numpy() == pytest.approx(weights)
    for name, values in (("pay", rows.pay), ("vote", rows.vote == "yes")):
        asked = rows[name].notna()
        found = one(result, target=name, outcome=None if name == "pay" else "yes")
        assert found.value == pytest.approx(np.average(values[asked], weights=weights[asked]))
        assert found.n == asked.sum()
    assert [f.outcome for f in result.estimates if f.target == "trust"] == SCALE


def test_a_question_that_a_table_counts_is_measured_and_weights_the_others():
    votes = pd.DataFrame({"vote": ["no", "yes"], "count": [7e6, 3e6]})
    rows = panel()
    result = kgml.estimate(rows, target=["vote", "pay"], marginals=votes)
    vote, pay = one(result, outcome="yes"), one(result, target="pay")
    assert (vote.basis, vote.value) == ("measured", pytest.approx(0.3))
    assert (pay.basis, pay.value) == (
        "assumed",
        pytest.approx(rows.groupby("vote").pay.mean() @ [0.7, 0.3]),
    )


def test_a_surveys_own_weights_need_no_knowledge():
    rows = panel().assign(w=np.arange(1, 601))
    result = kgml.estimate(rows, target=[Roles("pay", weight="w"), "vote"])
    assert one(result, target="pay").value == pytest.approx(np.average(rows.pay, weights=rows.w))


def test_each_wave_meets_the_margins_and_is_compared_with_the_one_before():
    waves = {"wave 10": panel(seed=1, women=0.8), "wave 2": panel(400, 2), "wave 1": panel(seed=3)}
    rows = pd.concat(own.assign(wave=name) for name, own in waves.items())
    weights = kgml.weigh(rows, **CENSUS, wave="wave", population=1e7).weights().weight.to_numpy()
    totals = pd.Series(weights).groupby([rows.wave.to_numpy(), rows.sex.to_numpy()]).sum()
    assert totals.to_numpy() == pytest.approx(5e6, rel=1e-4)
    result = kgml.estimate(rows, target="pay", **CENSUS, wave="wave")
    change = one(result, statistic="difference", group={"wave": "wave 10"})
    last, before = (
        kgml.estimate(waves[w], target="pay", **CENSUS).estimates[0] for w in list(waves)[:2]
    )
    assert change.versus == {"wave": "wave 2"}
    assert change.value == pytest.approx(last.value - before.value, abs=1e-4)
    assert change.se == pytest.approx(np.hypot(last.se, before.se), rel=0.01)


def test_a_comma_in_a_columns_name_wins():
    rows = panel().assign(**{"sex,age": np.tile(["a", "b"], 300)})
    result = kgml.estimate(rows, target="pay", **CENSUS, by=["sex,age", "age,sex"])
    assert {tuple(f.group) for f in result.estimates} == {(), ("sex,age",), ("age", "sex")}


def test_the_table_is_tidy_and_the_json_is_strict():
    rows = panel()
    rows.loc[rows.age == "old", "vote"] = "no"
    result = kgml.estimate(rows, target=["vote", "pay"], **CENSUS, versus="age=old", quantiles=0.5)
    table, said = result.table(), json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert len(table) == len(said["estimates"])
    assert not table.duplicated(["target", "statistic", "class", "by", "group", "at"]).any()
    assert not table.map(lambda cell: isinstance(cell, dict | list | tuple)).any(axis=None)
    assert table.query("statistic == 'ratio' and `class` == 'yes'").high.isna().all()


def towns(seed, n=1200):
    """40 towns, whose wealth explains most of how they differ. Nobody from the last answered."""
    rng = np.random.default_rng(seed)
    areas = pd.DataFrame(
        {"town": [f"t{number:02}" for number in range(40)], "wealth": rng.normal(size=40)}
    )
    truth = pd.Series((50 + 4 * areas.wealth + rng.normal(size=40)).to_numpy(), areas.town)
    rows = pd.DataFrame(
        {"town": rng.choice(areas.town[:39], n), "sex": rng.choice(["f", "m"], n, p=[0.7, 0.3])}
    )
    rows["pay"] = (
        truth[rows.town].to_numpy() + np.where(rows.sex == "f", -5, 5) + rng.normal(0, 15, n)
    )
    return rows, areas, areas[["town"]].merge(SEXES, how="cross"), truth


@pytest.mark.parametrize("is_joint", [True, False])
def test_small_areas_beat_their_direct_estimates_and_cover(is_joint):
    found = []
    for seed in range(3):
        rows, areas, joint, truth = towns(seed)
        result = kgml.estimate(
            rows, target="pay", marginals=joint if is_joint else SEXES, by="town", areas=areas
        )
        found.append(result.table().dropna(subset="group").assign(truth=truth.to_numpy()))
    found = pd.concat(found)
    assert (found.caveat == "modelled").all() and (found.n == 0).sum() == 3
    assert (found.value - found.truth).std() < 0.55 * (found.direct - found.truth).std()
    assert found.truth.between(found.low, found.high).mean() > 0.88


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"bounds": (0.95, 1.05)}, "No weights within --bounds 0.95:1.05"),
        ({"bounds": "3:0.3"}, "LOW < 1 < HIGH"),
        ({"versus": "sex=x"}, "'x', which is not a group of 'sex'"),
        ({"versus": "sex"}, "as in sex=female"),
        (
            {"by": "age", "areas": pd.DataFrame({"age": ["old", "mid"], "x": [1, 2]})},
            "no row for age = young",
        ),
        ({"areas": AGES}, "none of the --by columns"),
        ({"target": "vote", "quantiles": 0.5}, "'vote' holds classes"),
        ({"quantiles": 50}, "between 0 and 1"),
        ({"population": 599}, "has 600 rows"),
        ({"regress": "sex,twin"}, "'twin = m'"),
        ({"target": "vote", "regress": "echo"}, "echo"),
        ({"target": "trust", "regress": "sex"}, "an amount or two classes"),
        ({"target": ["pay", "vote"], "by": "vote"}, "both --by and --target"),
        ({"target": ["pay", "vote"], "tipping": 3}, "about one target"),
        ({"target": [Roles("pay"), Roles("vote", group="twin")]}, "differ only in `target`"),
        ({"wave": "gappy"}, "blank in row 1"),
    ],
)
def test_bad_input_is_refused_with_its_cause(asked, said):
    rows = panel().assign(
        twin=lambda t: t.sex, echo=lambda t: t.vote, gappy=lambda t: t.sex.shift()
    )
    with pytest.raises(KgmlError) as refusal:
        kgml.estimate(rows, **CENSUS, **{"target": "pay"} | asked)
    assert said in str(refusal.value)


def test_the_commands_write_their_files_and_keep_text_as_text(kgml):
    rows = panel().assign(id=range(600), note=np.tile(["<b>x</b>", "=1+1"], 300))
    rows.to_csv("t.csv", index=False)
    SEXES.to_csv("m.csv", index=False)
    known = "t.csv", "--marginals", "m.csv"
    kgml(
        "weigh", *known, "--out", "w.csv", "--carry", "age", "--replicates", 2, "--report", "w.html"
    )
    assert list(pd.read_csv("w.csv")) == [
        "row",
        "age",
        "id",
        "weight",
        "replicate_1",
        "replicate_2",
    ]
    targets = "--target", "pay", "--target", "note"
    kgml("estimate", *known, *targets, "--by", "sex", "--table", "f.xlsx", "--report", "f.html")
    assert set(pd.read_excel("f.xlsx", engine="openpyxl")["class"].dropna()) == {"<b>x</b>", "=1+1"}
    assert "&lt;b&gt;x" in Path("f.html").read_text()
    assert "need --out" in kgml("weigh", *known, "--replicates", 9, status=2).stderr
    assert "Nothing says" in kgml("weigh", "t.csv", status=2).stderr


def test_bounds_keep_the_balance_to_a_reference_or_are_refused():
    rows, reference = panel(2000, women=0.8)[["sex", "age"]], panel(4000, 1, 0.5)[["sex", "age"]]
    weights = kgml.weigh(rows, reference=reference, bounds=(0.3, 3)).weights().weight
    assert shares(rows, weights, "sex")["f"] == pytest.approx(
        (reference.sex == "f").mean(), abs=0.01
    )
    with pytest.raises(KgmlError, match="sex = "):
        kgml.weigh(rows, reference=reference, bounds=(0.3, 2))


@pytest.mark.parametrize(
    "waves",
    [
        list(range(1, 37)),
        ["Q3 2023", "Q4 2023", "Q1 2024"],
        ["2024-03-04", "2024-03-11", "2024-03-18"],
        ["Nov-2023", "Dec-2023", "Jan-2024"],
    ],
)
def test_waves_are_in_the_order_of_time_and_never_merged(waves):
    rows = panel(120 * len(waves)).assign(wave=np.repeat(waves[::-1], 120))
    result = kgml.estimate(rows, target="pay", marginals=SEXES, wave="wave")
    pairs = [
        (f.versus["wave"], f.group["wave"]) for f in result.estimates if f.statistic == "difference"
    ]
    assert pairs == list(pairwise(waves))


def test_quantiles_and_intercepts_carry_the_error_of_a_small_reference():
    rows = panel(8000).assign(pay=lambda t: t.pay + 60 * (t.sex == "f"), x=np.arange(8000) % 2)
    asked = {"reference": panel(100, 1, 0.6)[["sex"]], "quantiles": 0.8, "regress": "x"}
    result = kgml.estimate(rows[["sex", "pay", "vote", "x"]], target=["pay", "vote"], **asked)
    assert one(result, target="pay", statistic="mean").se > 2.5
    assert one(result, statistic="quantile").se > 2.5
    assert one(result, target="pay", term="(intercept)").se > 2.5


def test_a_level_of_one_row_has_a_coefficient_without_an_interval():
    rows = panel().assign(town=["z", *np.tile(["a", "b"], 300)[1:]])
    result = kgml.estimate(rows, target="pay", **CENSUS, regress="town")
    assert np.isfinite(one(result, term="town = b").high) and np.isinf(
        one(result, term="town = z").high
    )


def test_a_groups_total_counts_those_who_skipped_the_question():
    rows = panel().assign(pay=lambda t: t.pay.where((t.sex == "f") | (np.arange(600) % 2 == 0)))
    result = kgml.estimate(rows, target=["pay", "vote"], marginals=SEXES, by="sex", population=1e6)
    total = one(result, target="pay", statistic="total", group={"sex": "m"})
    assert total.value == pytest.approx(5e5 * rows.pay[rows.sex == "m"].mean())


def test_a_follow_up_measures_each_of_several_questions():
    everyone = panel(2000)
    seen, asked = everyone.pay > 55, ["pay", "vote"]
    rows = everyone.assign(**{name: everyone[name].where(seen) for name in asked})
    result = kgml.estimate(rows, target=asked, follow_up=everyone[~seen][:200])
    found = one(result, target="pay")
    assert result.basis == "measured" and found.low < everyone.pay.mean() < found.high


def test_a_word_among_an_areas_numbers_is_refused(tmp_path):
    rows, areas, joint, _ = towns(0, 200)
    areas.astype(object).replace({areas.wealth[1]: "about 2"}).to_csv(
        tmp_path / "a.csv", index=False
    )
    with pytest.raises(KgmlError, match="'about 2' is not a number"):
        kgml.estimate(rows, target="pay", marginals=joint, by="town", areas=tmp_path / "a.csv")


def test_a_model_of_areas_leaves_counted_shares_alone():
    counts = pd.DataFrame({"age": np.repeat(AGES.age, 2), "vote": ["no", "yes"] * 3})
    counts["count"] = [9e5, 1e5, 2e5, 8e5, 5e5, 5e5]
    result = kgml.estimate(panel(), target="vote", marginals=counts, by="age", areas=AGES)
    assert one(result, outcome="yes", group={"age": "old"}).value == pytest.approx(0.1)


def test_a_question_with_few_answers_or_one_does_not_stop_the_rest():
    rows = panel().assign(rare=["x", "y"] * 4 + [None] * 592, same="x")
    asked = {"by": "sex", "versus": "sex=f", "population": 1e4}
    result = kgml.estimate(rows, target=["pay", "rare", "same"], **CENSUS, **asked)
    rare, same = (
        one(result, target=name, statistic="share", outcome="x") for name in ("rare", "same")
    )
    assert rare.n == 8 and rare.high - rare.low > 0.5
    assert same.value == 1 and 0.98 < same.low < 1
    assert (
        max(f.plausible_high for f in result.estimates if f.statistic == "total" and f.outcome)
        <= 1e4
    )


@pytest.mark.parametrize("value", [2024, "north", np.nan])
def test_a_constant_column_is_one_group(value):
    rows = panel().assign(year=value)
    overall, group = kgml.estimate(rows, target="pay", **CENSUS, by="year").estimates
    assert (group.direct, group.n) == (pytest.approx(overall.direct), 600)
    with pytest.raises(KgmlError, match="year"):
        kgml.estimate(rows, target="pay", **CENSUS, wave="year")
    with pytest.raises(KgmlError, match="year"):
        kgml.estimate(rows, target="pay", **CENSUS, regress="year")
