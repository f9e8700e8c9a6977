"""A model's metrics on the population, against scikit-learn on the whole of it."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax
from scipy.stats import ks_2samp
from sklearn import metrics as oracle
from sklearn.linear_model import LogisticRegression

from kgml import KgmlError, Roles, estimate, evaluate
from kgml.sources.checks.repeats import has_copies
from kgml.stats.performance import METRICS, Forecasts

SCORE = {"target": "default", "score": {"yes": "risk"}}


def scored(rows):
    return rows.assign(risk=expit(-2.2 - (rows.score - 660) / 80 + 2 * (rows.debt - 1 / 3)))


def by_scikit_learn(rows, weights=None):
    bad, risk = rows.default == "yes", rows.risk
    false, true, _ = oracle.roc_curve(bad, risk, sample_weight=weights)
    return {
        "auc": oracle.roc_auc_score(bad, risk, sample_weight=weights),
        "ks": (true - false).max(),
        "log_loss": oracle.log_loss(bad, risk, sample_weight=weights),
        "accuracy": oracle.accuracy_score(bad, risk > 0.5, sample_weight=weights),
    }


@pytest.fixture(scope="module")
def everyone(lender):
    return scored(lender.everyone(100_000, 9))


@pytest.fixture(scope="module")
def book(lender):
    return scored(lender.book(4000))


@pytest.fixture(scope="module")
def followed(lender, book):
    funded = scored(lender.rejects(1500, 1))
    return evaluate(data=book, **SCORE, follow_up=funded, threshold=0.12, by="job")


@given(st.sampled_from(list(METRICS["probabilities"])), st.integers(2, 4), st.integers(0, 1000))
def test_a_metrics_derivative_is_its_slope(name, classes, seed):
    rng = np.random.default_rng(seed)
    forecasts = Forecasts(rng.dirichlet(np.ones(classes), 12)[rng.integers(12, size=40)])  # ties
    mass, other = rng.dirichlet(np.ones(40 * classes), 2).reshape(2, 40, classes)
    metric, step = METRICS["probabilities"][name].metric, 1e-7 * (other - mass)
    found = metric(forecasts, mass)
    change = metric(forecasts, mass + step).value - found.value
    assert change == pytest.approx((found.derivative * step).sum(), rel=1e-3, abs=1e-13)


def test_a_column_of_scores_is_measured_as_it_stands(everyone):
    rows = everyone[:3000].assign(risk=everyone.risk[:3000].round(2), w=np.arange(3000) % 5)
    found = evaluate(data=rows, **SCORE, weight="w").to_json()
    wanted = by_scikit_learn(rows, rows.w)
    assert {name: found[name] for name in wanted} == pytest.approx(wanted)
    assert found["gini"] == pytest.approx(2 * wanted["auc"] - 1) and "population" not in found
    risks = (rows.risk[rows.default == label] for label in ("yes", "no"))
    assert evaluate(data=rows, **SCORE).metrics.ks.value == pytest.approx(ks_2samp(*risks)[0])


def test_a_constant_score_ranks_like_a_coin(everyone):
    found = evaluate(data=everyone[:200].assign(risk=0.2), **SCORE).metrics
    assert (found.auc.value, found.ks.value) == pytest.approx((0.5, 0))


def test_a_follow_up_measures_every_figure_overall_and_by_group(followed, everyone, book):
    groups = followed.run.population.by["job"]
    for found, rows in (
        (followed.population, everyone),
        (groups["salaried"], everyone[everyone.job == "salaried"]),
    ):
        assert found.basis == "measured"
        for name, wanted in by_scikit_learn(rows).items():
            figure = found.metrics[name]
            assert abs(figure.value - wanted) < 3 * figure.error < 0.12, name
            assert (figure.plausible_low, figure.plausible_high) == (figure.low, figure.high)
        (decision,), accepted = found.decisions, rows.risk < 0.12
        assert decision.after.share.value == pytest.approx(accepted.mean(), abs=0.02)
        rate = decision.after.rate
        assert rate.biased < rate.low < (rows.default[accepted] == "yes").mean() < rate.high
    loss = followed.population.metrics["log_loss"]
    assert loss.biased == pytest.approx(by_scikit_learn(book.dropna())["log_loss"])
    assert followed.to_frame().loc["population", "log_loss"] == loss.value


def test_the_direct_figure_is_the_two_phase_estimator_when_nothing_predicts():
    """With the same score for all and no column, it is the mean of each phase by its share."""
    labels = np.repeat(["yes", "no", None], [100, 900, 1000])
    book = pd.DataFrame({"default": labels, "risk": np.tile([0.2, 0.2001], 1000)})
    funded = pd.DataFrame(
        {"default": np.repeat(["yes", "no"], [120, 280]), "risk": book.risk[:400]}
    )
    accuracy = evaluate(data=book, **SCORE, follow_up=funded).population.metrics["accuracy"]
    assert accuracy.direct == pytest.approx((0.9 + 0.7) / 2, abs=1e-3)
    # The follow-up's error, and that of the table as a sample of applicants.
    variance = 0.25 * 0.21 / 400 + (0.5 * 0.09 + 0.01) / 2000
    assert accuracy.error == pytest.approx(variance**0.5, rel=0.05)


def test_without_unbiased_labels_there_is_a_range_and_a_sensitivity(book, everyone):
    found = evaluate(data=book, **SCORE, threshold=0.12)
    loss, (decision,) = found.population.metrics["log_loss"], found.population.decisions
    assert found.population.basis == "assumed" and "missing at random" in found.summary()
    assert loss.high < by_scikit_learn(everyone)["log_loss"] < loss.plausible_high
    assert decision.after.share.basis == "measured" and decision.after.rate.basis == "assumed"
    stated = evaluate(data=book, **SCORE, outside_odds={"yes": (2, 2)}).population
    assert stated.metrics["log_loss"].value == pytest.approx(dict(loss.sensitivity)[2], abs=0.015)


def test_published_tables_give_the_metrics_under_the_weights_of_estimate(lender, everyone):
    loans = scored(lender.loans(5000))
    table = everyone.groupby(["job", "default"]).size().rename("count").reset_index()
    found = evaluate(data=loans, **SCORE, marginals=table).population
    weights = estimate(loans, target="default", marginals=table).weights().weight
    assert found.basis == "assumed" and not found.metrics["auc"].sensitivity
    for name, wanted in by_scikit_learn(loans, weights).items():
        assert found.metrics[name].direct == pytest.approx(wanted, abs=1e-3), name


def test_facts_move_the_figures(book, tmp_path):
    spec = tmp_path / "spec.yaml"
    spec.write_text("facts:\n  - {share: {default: yes}, between: [24%, 26%]}\n")
    (decision,) = evaluate(data=book, **SCORE, spec=spec, threshold=0.999).population.decisions
    assert decision.after.rate.value == pytest.approx(0.245, abs=0.01)


def test_sources_in_conflict_measure_nothing(lender, book):
    found = evaluate(data=book, **SCORE, reference=scored(lender.rejects(2000, 1))).to_json()
    assert found["population"]["basis"] == "assumed" and found["population"]["conflicts"]


def test_three_classes_with_a_wrong_outcome_model():
    def draw(n, seed):
        rng = np.random.default_rng(seed)
        x, z = rng.normal(size=(2, n))
        y = (np.column_stack([0 * x, x + 2 * x * z, z - 1]) + rng.gumbel(size=(n, 3))).argmax(
            axis=1
        )
        a, b, _ = softmax(np.column_stack([0 * x, x, z - 1]), axis=1).T
        return pd.DataFrame({"x": x, "z": z, "y": y, "a": a, "b": b})

    table, whole = draw(2000, 0).query("x * z > 0"), draw(100_000, 1)
    reference = [draw(1500, 2), draw(3000, 3).drop(columns="y")]
    found = evaluate(data=table, target="y", score={0: "a", 1: "b"}, reference=reference).population
    chances = np.column_stack([whole.a, whole.b, 1 - whole.a - whole.b])
    area, wanted = found.metrics["auc"], oracle.roc_auc_score(whole.y, chances, multi_class="ovr")
    assert area.biased < area.low < wanted < area.high


def test_points_get_the_metrics_that_rank_whichever_way_they_run(followed, lender, book):
    def in_points(rows):
        return rows.assign(points=600 - 30 * np.log(rows.risk / (1 - rows.risk))).drop(
            columns="risk"
        )

    found = evaluate(
        data=in_points(book),
        target="default",
        score="yes=points",
        follow_up=in_points(scored(lender.rejects(1500, 1))),
        threshold=600 - 30 * np.log(0.12 / 0.88),
    )
    assert found.metrics.auc.value == pytest.approx(followed.metrics.auc.value, abs=1e-3)
    assert found.to_json()["log_loss"] is None and "as a lower chance of yes" in found.summary()
    own, theirs = found.population, followed.population
    assert list(own.metrics) == ["auc", "gini", "ks"]
    assert own.metrics["auc"].value == pytest.approx(theirs.metrics["auc"].value, abs=0.01)
    assert own.decisions[0].after.share.value == pytest.approx(
        theirs.decisions[0].after.share.value
    )


def test_a_fitted_estimator_gives_what_its_scores_give(everyone):
    rows, columns = everyone[:2000].drop(columns="risk"), ["score", "debt"]
    model = LogisticRegression(max_iter=300).fit(rows[columns], rows.default)
    wanted = by_scikit_learn(rows.assign(risk=model.predict_proba(rows[columns])[:, 1]))
    assert evaluate(model, rows, target="default").metrics.auc.value == pytest.approx(wanted["auc"])
    batch = evaluate(model, rows[columns].assign(debt=0.3)).population
    chances = model.predict_proba(rows[columns].assign(debt=0.3))
    assert batch.metrics["accuracy"].value == pytest.approx(chances.max(axis=1).mean())
    with pytest.raises(KgmlError, match="not fitted"):
        evaluate(LogisticRegression(), rows, target="default")
    with pytest.raises(KgmlError, match="Spell the labels"):
        evaluate(model, rows.assign(default=1 * (rows.default == "yes")), target="default")


def test_rows_without_a_score_are_left_out_with_a_word(book, caplog):
    rows = book.assign(risk=book.risk.where(np.arange(len(book)) % 50 > 0))
    found = evaluate(data=rows, **SCORE, threshold=0.12)
    assert "80 rows" in caplog.text and found.metrics.rows == len(rows.dropna())
    share = found.population.decisions[0].after.share.value
    assert share == pytest.approx((rows.risk.dropna() < 0.12).mean())


def test_trouble_with_a_population_that_nobody_asked_for_leaves_the_rows_figures(book, caplog):
    rows = book.assign(branch=np.where(book.default.isna(), None, "a"))
    found = evaluate(data=rows, **SCORE, strata="branch")
    assert found.population is None and found.metrics.rows == book.default.count()
    assert "labelled rows alone" in caplog.text


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda rows: {"reference": rows.drop(columns=["risk", "default"])}, "lacks the score"),
        (lambda rows: {"reference": rows.assign(risk=100 * rows.risk)}, "one scale"),
        (lambda rows: {"score": {"bad": "risk"}}, "names the class 'bad'"),
        (lambda rows: {"score": {"yes": "risk", "no": "debt"}}, "add up to"),
        (lambda rows: {"score": {"yes": "rsk"}}, "risk"),
        (lambda rows: {"score": None}, "--model MODEL, or"),
        (lambda rows: {"target": "defualt"}, "no column 'defualt'"),
        (lambda rows: {"target": "job", "score": {"retired": "risk"}}, "every class but one"),
        (lambda rows: {"target": Roles("default", ignore="risk")}, "another role"),
        (lambda rows: {"target": Roles("default", ignore="jbo")}, "no column 'jbo'"),
        (lambda rows: {"threshold": 15}, "between 0 and 1"),
        (lambda rows: {"data": rows.assign(risk=np.nan)}, "empty"),
    ],
)
def test_bad_input_is_refused_by_name(book, everyone, change, said):
    with pytest.raises(KgmlError, match=said):
        evaluate(**{"data": book, **SCORE} | change(everyone[:300]))


def test_rejects_that_were_never_scored_are_no_population(book):
    with pytest.raises(KgmlError, match="without a label lack the score"):
        evaluate(data=book.assign(risk=book.risk.where(book.default.notna())), **SCORE)


def test_rows_that_share_a_score_are_not_taken_for_copies():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(4, size=(3000, 4)))
    assert not has_copies(rows.assign(risk=rows @ rng.normal(size=4)))
    people = pd.DataFrame(rng.normal(size=(500, 2))).assign(sex=rng.integers(2, size=500))
    assert has_copies(pd.concat([people, people]))


def test_the_report_draws_both_curves_and_keeps_text_as_text(followed, tmp_path):
    followed.report(tmp_path / "page.html", "<b>mine</b>")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "<b>mine" not in page and page.count("<img") == 3
    curves = json.loads((tmp_path / "page.json").read_text())["validation"]["curves"]
    roc, trade_off = (pd.DataFrame(curves[name]["population"]) for name in ("roc", "trade_off"))
    area = np.trapezoid(roc["true"], roc["false"])
    assert area == pytest.approx(followed.population.metrics["auc"].value, abs=0.01)
    assert trade_off.accepted.iloc[-1] == 1
    assert trade_off.low.iloc[-1] > curves["trade_off"]["biased"][-1]["rate"]


def test_the_mean_prediction_stands_beside_the_rate(followed, book):
    found, below = followed.to_json()["population"], book.risk < 0.12
    (cut,) = found["decisions"]
    assert cut["predicted"]["value"] == pytest.approx(book.risk[below].mean())
    assert cut["predicted"]["biased"] == pytest.approx(
        book.risk[below & book.default.notna()].mean()
    )
    assert found["overall"]["predicted"]["value"] == pytest.approx(book.risk.mean())
    assert found["overall"]["rate"]["biased"] == pytest.approx(
        (book.default.dropna() == "yes").mean()
    )
    assert f"{book.risk.mean():.1%}" in followed.summary().split("mean predicted")[1]
    points = book.dropna().assign(risk=1000 * book.risk)
    assert "predicted" not in evaluate(data=points, **SCORE).summary()
