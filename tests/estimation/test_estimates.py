"""`estimate` against truths that are known by hand, by simulation, or from another library."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

import kgml
from kgml.sources import biased as reading


def rate(rows):
    return (rows.default == "yes").mean()


def yes(result, **group):
    return next(f for f in result.estimates if f.outcome == "yes" and f.group == group)


def counts(rows, *names):
    return rows.groupby(list(names)).size().rename("count").reset_index()


def estimate(table, target="default", **knowledge):
    return kgml.estimate(table, target=target, **knowledge)


@pytest.mark.parametrize("n", [2000, 100_000])
@pytest.mark.parametrize("share", [0.0005, 0.3, 0.98])
def test_a_counted_share_has_wilsons_interval(loans, n, share):
    hits = round(n * share)
    table = pd.DataFrame({"default": ["yes", "no"], "count": [hits, n - hits]})
    found = yes(estimate(loans, marginals=table))
    wanted = proportion_confint(hits, n, method="wilson")
    assert (found.low, found.high) == pytest.approx(wanted, abs=2e-5) and found.n == n


@pytest.mark.parametrize("heavy, sharp", [(15, False), (1, True), (15, True)])
def test_an_interval_holds_wilsons_at_the_effective_size(heavy, sharp):
    """Also where the labels' weights overstate the variance: the heavy ones never default."""
    rng = np.random.default_rng(0)

    def people(n):
        x = rng.normal(size=n)
        defaults = (x > 1.3) if sharp else (x > 0.3) & (rng.random(n) < 0.3)
        return pd.DataFrame({"x": x, "default": np.where(defaults, "yes", "no"), "w": 1.0})

    rows = people(1000)
    rows["w"] = np.where(rows.x > 0.3, 1, heavy)
    references = [rows[rng.random(1000) < 1 / rows.w], people(8000).drop(columns="default")]
    found = yes(estimate(people(1500), kgml.Roles("default", "w"), reference=references))
    size = found.value * (1 - found.value) / found.se**2
    low, high = proportion_confint(found.value * size, size, method="wilson")
    assert found.low <= low and high <= found.high


def test_one_margin_gives_the_post_stratified_mean_and_its_error(loans, everyone):
    found = estimate(loans, "score", marginals=counts(everyone, "job")).estimates[0]
    shares, jobs = everyone.job.value_counts(normalize=True), loans.groupby("job").score
    assert found.value == pytest.approx((shares * jobs.mean()).sum())
    error = np.sqrt((shares**2 * jobs.var() / jobs.size()).sum())
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.02)


def test_labels_alone_give_their_own_weighted_mean(loans, lender):
    audit = lender.everyone(300, 1).assign(w=np.arange(300) % 3 + 1)
    found = estimate(loans, kgml.Roles("score", "w"), reference=audit).estimates[0]
    assert found.value == pytest.approx(np.average(audit.score, weights=audit.w))


def test_unlabelled_rows_narrow_a_measured_interval(make_loans):
    table, audit = make_loans(3000).query("income > 20"), make_loans(300, 1)
    others = make_loans(4000, 2).drop(columns="default")
    alone, both = (yes(estimate(table, reference=r)) for r in (audit, [audit, others]))
    assert both.high - both.low < 0.95 * (alone.high - alone.low)
    assert (both.basis, both.plausible_low, both.plausible_high) == (
        "measured",
        both.low,
        both.high,
    )


def test_a_follow_up_measures_each_group_and_pools_with_an_audit(book, lender, everyone):
    follow_up = lender.rejects(1500, 3)
    result = estimate(book, follow_up=follow_up, by="arrears")
    behind = yes(result, arrears="yes")
    assert (result.basis, behind.basis, behind.caveat) == ("measured", "measured", "absent")
    assert behind.low < rate(everyone.query("arrears == 'yes'")) < behind.high
    one, both = yes(result), yes(estimate(book, follow_up=follow_up, reference=everyone[:2000]))
    assert one.low < rate(everyone) < one.high and both.high - both.low < one.high - one.low


def test_a_group_that_is_all_labelled_needs_no_follow_up(lender):
    rows = lender.everyone(3000)
    unseen = (rows.job != "retired") & (rows.score < 650)
    book = rows.assign(default=rows.default.mask(unseen))
    found = yes(estimate(book, follow_up=rows[unseen][:200], by="job"), job="retired")
    assert found.value == pytest.approx(rate(rows.query("job == 'retired'")))
    assert (found.basis, found.caveat) == ("measured", None) and found.high - found.low < 0.1


def test_selection_on_an_interaction_is_undone(make_loans):
    rows, others = make_loans(12_000), make_loans(8000, 1)
    rare = (rows.city == "south") & (rows.owner == "no") & (np.arange(len(rows)) % 8 > 0)
    found = yes(estimate(rows[~rare], reference=others.drop(columns="default")))
    assert found.biased < found.low < rate(make_loans(200_000, 2)) < found.high


def test_the_range_reaches_further_the_way_that_the_estimate_moved(book, everyone):
    result = estimate(book)
    found = yes(result)
    assert found.biased < found.value < found.high < rate(everyone) < found.plausible_high
    assert found.plausible_high - found.high > 2 * (found.low - found.plausible_low) > 0
    assert result.basis == "assumed" and "arrears = yes" in result.answers[0].grounds[-1].groups
    assert [each.kind for each in result.answers[0].grounds] == ["missing at random", "no overlap"]
    assert "kgml choose" in result.summary().splitlines()[-1]
    assert "fails if being in the table depends directly on default" in result.summary()


def test_the_range_of_an_amount_follows_its_stated_model():
    """x explains half of y and is a standard deviation off, so what it misses may be too."""
    x, noise, others = np.random.default_rng(0).normal(size=(3, 5000))
    table, reference = (
        pd.DataFrame({"x": x, "y": 3 * x + 3 * noise}),
        pd.DataFrame({"x": others + 1}),
    )
    found = estimate(table, "y", reference=reference).estimates[0]
    assert found.value == pytest.approx(3, abs=0.2)
    assert found.plausible_high - found.high == pytest.approx(3 * 1.25, rel=0.1)
    assert found.low - found.plausible_low == pytest.approx(3 * 0.25, rel=0.15)


def test_odds_apply_to_the_unseen_rows_alone():
    """Half are seen, at 20%. Four times the odds is 50%, and 2 and 8 times are 1/3 and 2/3."""
    labels = ["yes", "no", "no", "no", "no"] * 1000 + [None] * 5000
    book = pd.DataFrame({"coin": np.tile(["heads", "tails"], 5000), "default": labels})
    found = yes(estimate(book, outside_odds={"yes": (2, 8)}))
    assert found.value == pytest.approx(0.35, abs=0.002)
    assert found.low - found.plausible_low == pytest.approx((1 / 2 - 1 / 3) / 2, abs=0.002)
    assert found.plausible_high - found.high == pytest.approx((2 / 3 - 1 / 2) / 2, abs=0.002)
    beyond = estimate(book, tipping="yes=70%")
    assert beyond.to_json()["tipping"]["outside_odds"] is None
    assert "from 10.0% to 60.0%" in beyond.summary()


def test_the_tipping_odds_give_the_tipping_value(book):
    tipping = estimate(book, tipping={"yes": 0.25}).tipping
    assert yes(estimate(book, outside_odds={"yes": tipping.strength})).value == pytest.approx(
        0.25, abs=1e-5
    )
    # The strongest column's odds make up for leaving it out.
    name, odds = next(iter(tipping.columns.items()))
    without = estimate(book.drop(columns=name), outside_odds={"yes": odds})
    assert name == "score" and yes(without).value == pytest.approx(
        yes(estimate(book)).value, abs=0.01
    )


def test_an_amounts_tipping_point_is_in_its_own_units(lender):
    rows = lender.everyone(2000).drop(columns="default")
    result = estimate(rows.assign(score=rows.score.mask(rows.index % 4 == 0)), "score", tipping=700)
    gap = 700 - result.estimates[0].value
    assert result.to_json()["tipping"]["outside_shift"] == pytest.approx(4 * gap)


def test_a_table_of_the_target_is_counted_and_an_experts_is_assumed(loans, everyone, tmp_path):
    result = estimate(loans, marginals=counts(everyone, "job", "default"), by=["job", "debt"])
    retired = yes(result, job="retired")
    assert retired.value == pytest.approx(rate(everyone.query("job == 'retired'")))
    assert (yes(result).basis, retired.basis, result.basis) == ("measured", "measured", "assumed")
    assert [(each.kind, each.columns) for each in result.answers[0].grounds] == [
        ("no column", ("debt",))
    ]

    spec = tmp_path / "spec.yaml"
    spec.write_text("target: default\ntables:\n  default: {probabilities: {yes: 0.3, no: 0.7}}\n")
    said = yes(estimate(loans, None, spec=spec, by="job"))
    assert (said.value, said.basis) == (pytest.approx(0.3, abs=0.005), "assumed")


def test_a_source_in_doubt_measures_nothing(book, lender, everyone):
    result = estimate(book, reference=lender.rejects(1200, 1))
    assert result.basis == "assumed" and result.summary().startswith("Conflict:")
    assert "--follow-up" in result.to_json()["conflicts"][0]["sentence"]
    assert yes(result).plausible_low < rate(everyone) < yes(result).low


def test_groups_that_are_absent_or_small_are_said_to_be(loans, everyone):
    result = estimate(loans, marginals=counts(everyone, "arrears"), by="arrears")
    row = result.to_json()["estimates"][-1]
    assert (row["group"], row["caveat"], row["value"]) == ({"arrears": "yes"}, "absent", None)
    assert (row["plausible_low"], row["plausible_high"]) == (0, 1)
    assert "not in the table" in result.summary()

    audit = pd.concat(
        [everyone[:300].query("job != 'retired'"), everyone.query("job == 'retired'")[:3]]
    )
    small = yes(estimate(loans, reference=audit, by="job"), job="retired")
    assert small.caveat == "few" and small.high - small.low > 0.5


def test_a_by_column_serves_whichever_source_has_it(loans, everyone):
    audit, others = everyone[:400], everyone[400:3000].drop(columns="default")
    assert (
        estimate(loans, reference=[audit, others.drop(columns="job")], by="job").basis == "measured"
    )
    for reference in (audit, others):
        result = estimate(loans, reference=reference.drop(columns="job"), by="job")
        assert result.basis == "assumed" and result.answers[0].grounds[-1].columns == ("job",)
        assert yes(result, job="self-employed").value > yes(result, job="salaried").value


def test_numbers_are_grouped_by_value_by_published_band_or_in_fifths(loans, everyone):
    def groups(name, **knowledge):
        found = estimate(loans.assign(cards=loans.score % 3), by=name, **knowledge).estimates
        return list(dict.fromkeys(f.group[name] for f in found if f.group))

    bands = pd.DataFrame({"score": ["<650", "650+"], "count": [4300, 5700]})
    assert groups("cards", marginals=bands) == [0, 1, 2]
    assert groups("score", marginals=bands) == ["<650", "650+"]
    assert len(groups("debt", marginals=bands)) == 5


def test_groups_of_rows_widen_the_interval(loans, lender):
    homes = lender.everyone(100, 1).rename_axis("home").reset_index()
    audit = pd.concat([homes] * 4, ignore_index=True)
    once = yes(estimate(loans, reference=homes))
    grouped = yes(estimate(loans, kgml.Roles("default", group="home"), reference=audit))
    assert grouped.high - grouped.low == pytest.approx(once.high - once.low, rel=0.02)


@pytest.mark.parametrize("kind", ["own", "odds", "audit", "tables", "mixed"])
def test_weights_give_the_estimate_and_meet_the_tables(kind, book, loans, everyone):
    others, jobs = everyone[:3000].drop(columns="default"), counts(everyone, "job")
    table, knowledge = {
        "own": (book, {}),
        "odds": (book, {"outside_odds": "yes=3"}),
        "audit": (loans, {"reference": everyone[:400]}),
        "tables": (loans, {"marginals": jobs}),
        "mixed": (loans, {"reference": others.drop(columns="job"), "marginals": jobs}),
    }[kind]
    result = estimate(table, **knowledge)
    weights = result.weights()
    rows = table.iloc[weights.row - 1]
    assert rows.default.notna().all() and weights.weight.mean() == pytest.approx(1)
    assert np.average(rows.default == "yes", weights=weights.weight) == pytest.approx(
        yes(result).value, abs=1e-4
    )
    size = weights.weight.sum() ** 2 / (weights.weight**2).sum()
    assert result.balance.effective_size == pytest.approx(size)
    margin = next(margin for margin in result.balance.margins if margin.name == "job")
    retired = next(cell for cell in margin.cells if "retired" in cell.name)
    assert retired.achieved == pytest.approx(
        np.average(rows.job == "retired", weights=weights.weight)
    )
    assert margin.after < (1e-5 if "marginals" in knowledge else 0.02)


def test_rows_beyond_the_sample_get_weights_and_blanks_are_no_selection(lender, monkeypatch):
    monkeypatch.setattr(reading, "BIASED_ROWS", 1500)
    rows = lender.everyone(3000)
    rows.loc[::5, "job"] = None
    weights = estimate(rows, reference=lender.everyone(3000, 1).drop(columns="default")).weights()
    assert len(weights) == 3000 and weights.weight[::5].mean() == pytest.approx(1, abs=0.05)


@given(st.integers(0, 10**6), st.integers(30, 120), st.integers(2, 4), st.booleans())
def test_figures_are_in_order_on_any_small_table(seed, n, n_classes, labelled):
    rng = np.random.default_rng(seed)

    def draw(size):
        x = np.where(rng.random(size) < 0.2, np.nan, rng.normal(size=size))
        y = np.append(np.arange(n_classes), rng.geometric(0.7, size) % n_classes)[:size]
        return pd.DataFrame({"x": x, "g": rng.geometric(0.5, size).astype(str), "y": y})

    reference = draw(n // 2).drop(columns=[] if labelled else "y")
    table = estimate(draw(n), "y", reference=reference, by="g").table()
    ends = ["plausible_low", "low", "value", "high", "plausible_high"]
    known = table.dropna(subset="value")
    ordered = np.diff(known[ends].to_numpy(float), prepend=0, append=1)
    assert (ordered > -1e-9).all()
    assert known.groupby(known.group.astype(str)).value.sum().to_numpy() == pytest.approx(1)


def test_dates_are_grouped_by_the_same_periods_in_every_table(lender):
    def dated(rows, days):
        return rows.assign(on=pd.Timestamp("2021-01-01") + pd.to_timedelta(rows.index % days, "D"))

    table, audit = dated(lender.loans(3000), 1095), dated(lender.everyone(1095, 1), 365)
    audit.loc[:40, "on"] = None
    result = estimate(table.assign(on=table.on.dt.strftime("%d/%m/%Y")), reference=audit, by="on")
    groups = [
        figure.group["on"]
        for figure in result.estimates
        if figure.outcome == "yes" and figure.group
    ]
    assert groups[:12] == [f"{year}Q{n}" for year in (2021, 2022, 2023) for n in (1, 2, 3, 4)]
    spring = yes(result, on="2021Q2")
    assert spring.biased == pytest.approx(rate(table[table.on.between("2021-04-01", "2021-06-30")]))
    assert spring.low < rate(audit[audit.on.dt.quarter == 2]) < spring.high
    with pytest.raises(kgml.KgmlError, match="such as '44197'"):  # as a spreadsheet counts days
        estimate(table, reference=audit.assign(on=44197 + audit.index), by="on")


def test_rows_that_a_join_repeated_count_once(loans, lender):
    audit = lender.everyone(80, 1)
    once, repeated = (yes(estimate(loans, reference=pd.concat([audit] * n))) for n in (1, 10))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))
    others = lender.everyone(2000, 2).drop(columns="default")
    once, repeated = (yes(estimate(pd.concat([loans] * n), reference=others)) for n in (1, 4))
    assert repeated.high - repeated.low == pytest.approx(once.high - once.low, rel=0.1)


def test_counts_that_contradict_the_labels_lead_the_output(loans, everyone):
    wrong = pd.DataFrame({"default": ["yes", "no"], "count": [60_000, 40_000]})
    result = estimate(loans, reference=everyone[:500], marginals=wrong)
    assert result.basis == "assumed" and result.summary().startswith("Conflict:")
    assert yes(result).plausible_low < rate(everyone) and yes(result).plausible_high > 0.6
