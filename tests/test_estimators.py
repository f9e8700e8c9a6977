import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from kgml.errors import KgmlError
from kgml.sklearn import BINClassifier, CorrectedClassifier, CorrectedRegressor, WBDFClassifier

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Weights are survey weights: they change what a row stands for, and add no evidence. Bins, "
        "smoothing and held-out rows follow the rows, so a weight of 2 is not a repeated row."
    )
}


def small_wbdf(**changes):
    sizes = {"hidden": (8,), "cin": (2,), "embedding": 2, "epochs": 2, "k": 1}
    return WBDFClassifier(**sizes | changes)


both = pytest.mark.parametrize("make", [BINClassifier, small_wbdf])


@parametrize_with_checks(
    [
        BINClassifier(),
        small_wbdf(),
        CorrectedClassifier(LogisticRegression()),
        CorrectedRegressor(),
    ],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def loans(make_loans):
    rows = make_loans(6000, truth=True)
    rows.loc[::17, "owner"] = None
    rows.loc[::19, "age"] = np.nan
    return rows.drop(columns=["default", "chance"]), rows["default"], rows["chance"]


@both
def test_probabilities_are_near_the_true_ones(make, loans):
    X, y, chance = loans
    model = make().fit(X[:4000], y[:4000])
    assert model.classes_.tolist() == ["no", "yes"]
    found = model.predict_proba(X[4000:])
    assert np.abs(found[:, 1] - chance[4000:]).mean() < 0.5 * np.abs(chance - chance.mean()).mean()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X[4000:]), found)
    assert np.isfinite(model.predict_log_proba(X[:5].assign(city="new", income=np.nan))).all()


@both
def test_labels_keep_their_type_and_order(make):
    X = pd.DataFrame({"y": list("abc") * 100, "row": range(300)}, index=[5] * 300)
    y = np.array([10, 9, 100] * 100)
    for labels in (y, y.astype(str), y > 9):
        np.testing.assert_array_equal(make().fit(X, labels).predict(X), labels, strict=True)


@both
def test_weights_move_the_probabilities(make):
    X, y = np.zeros((2000, 1)), np.arange(2000) % 2
    found = make().fit(X, y, sample_weight=1 + 3 * y).predict_proba(X[:1])
    assert found[0, 1] == pytest.approx(0.8, abs=0.05)


@both
def test_grid_search_over_a_pipeline(make):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(["p", "q"], (600, 3)), columns=["a", "b", "extra"])
    select = make_column_transformer(("passthrough", ["a", "b"])).set_output(transform="pandas")
    pipeline = make_pipeline(select, make())
    k = f"{pipeline.steps[-1][0]}__k"
    search = GridSearchCV(pipeline, {k: np.arange(2)}, cv=2, scoring="neg_log_loss")
    search.fit(X, X["a"] == X["b"])
    assert search.best_params_ == {k: 1}  # naive Bayes cannot see an exclusive or
    assert search.score(X, X["a"] == X["b"]) > -0.2


def test_copies_of_a_column_do_not_make_the_bin_overconfident(loans):
    X, y, _ = loans
    copies = pd.DataFrame({f"copy {i}": X["income"] for i in range(4)})
    once = BINClassifier(structure="nb").fit(copies.iloc[:4000, :1], y[:4000])
    often = BINClassifier(structure="nb").fit(copies[:4000], y[:4000])
    loss = log_loss(y[4000:], often.predict_proba(copies[4000:]))
    assert loss < log_loss(y[4000:], np.exp(often.network_.class_log_probs(copies[4000:])))
    assert loss < log_loss(y[4000:], once.predict_proba(copies.iloc[4000:, :1])) + 0.03


def test_a_given_network_is_the_broad_part_and_the_model_serves_the_command(kgml, loans):
    X, y, _ = loans
    network = BINClassifier().fit(X, y).network_
    model = small_wbdf(network=network, k=None).fit(X[:500], y[:500].to_numpy())
    assert model.model_.network is network
    model.model_.save("model")
    X[:50].to_csv("rows.csv", index=False)
    kgml("predict", "rows.csv", "--model", "model", "--out", "scores.csv")
    expected = model.predict_proba(X[:50])
    np.testing.assert_allclose(pd.read_csv("scores.csv")[["p_no", "p_yes"]], expected, atol=1e-6)


def test_categorical_by_name_or_position(loans):
    X, y, _ = loans
    for given in (["age"], [1], "AGE"):
        assert BINClassifier(categorical=given).fit(X, y).network_.schema["age"].states[0] == "18"
    with pytest.raises(KgmlError, match="positions from 0 to 3"):
        BINClassifier(categorical=[4]).fit(X, y)


def test_mixed_lists_keep_their_numbers():
    X = [["a", n] for n in range(100)]
    model = BINClassifier().fit(X, [n >= 50 for n in range(100)])
    assert model.predict([["a", 10.5], ["a", 80.5]]).tolist() == [False, True]


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None, "b"], "1 rows have no label"),
        (["Yes", "yes", "no"], "one way"),
        ([1] * 3, "one class"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(KgmlError, match=message):
        BINClassifier().fit([[1], [2], [3]], y)


def test_rows_marked_unbiased_correct_a_pipeline(loans):
    X, y, chance = loans
    unbiased = X.index < 400
    kept = unbiased | ((X.index < 2500) & ((y == "no") | (X.index % 4 == 0)))
    numbers = make_column_transformer((SimpleImputer(), ["age", "income"]))
    pipeline = make_pipeline(numbers, CorrectedClassifier(LogisticRegression()))
    plain = pipeline.fit(X[kept], y[kept]).predict_proba(X)[:, 1]
    assert pipeline[-1].correction_ is None and plain.mean() < 0.7 * chance.mean()
    pipeline.fit(X[kept], y[kept], correctedclassifier__unbiased=unbiased[kept])
    assert pipeline[-1].correction_.verdict.word == "helped"
    assert pipeline.predict_proba(X)[:, 1].mean() == pytest.approx(chance.mean(), abs=0.04)


def test_a_frozen_model_is_corrected_by_a_table_with_a_class_of_its_own(loans):
    X, y = loans[0][["income"]][:1500], (loans[1][:1500] == "yes").astype(int)
    own = FrozenEstimator(LogisticRegression().fit(X, y))
    census = pd.DataFrame({"default": [0, 1, 2], "share": [0.4, 0.5, 0.1]})
    model = CorrectedClassifier(own, marginals=census).fit(X, y.where(X.index > 10))
    assert model.classes_.tolist() == [0, 1, 2]
    np.testing.assert_allclose(model.predict_proba(X).mean(axis=0), census.share, atol=0.03)
    before = model.correction_.uncorrected.predict_proba(X)[:, :2]
    np.testing.assert_allclose(before, own.predict_proba(X), atol=1e-5)


@pytest.fixture(scope="module")
def prices():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.uniform(30, 130, 1500), "floor": rng.integers(0, 9, 1500)})
    return X, (3 * X.area + rng.normal(0, 70, 1500)).round().rename("price")


def test_a_regressor_is_corrected_in_a_pipeline(prices):
    X, y = prices
    unbiased = X.index < 250
    kept = unbiased | (y < 250) | (X.index % 5 == 0)
    pipeline = make_pipeline(SimpleImputer(), CorrectedRegressor(Ridge()))
    assert pipeline.fit(X[kept], y[kept]).predict(X).mean() < y.mean() - 15
    pipeline.fit(X[kept], y[kept], correctedregressor__unbiased=unbiased[kept])
    assert pipeline.predict(X).mean() == pytest.approx(y.mean(), abs=8)
    low, high = pipeline[-1].predict_quantiles(X.to_numpy(), [0.1, 0.9]).T
    assert y.between(low, high).mean() == pytest.approx(0.8, abs=0.06)


def test_a_grid_search_reaches_the_regressor_and_few_values_are_an_amount(prices):
    X, y = prices[0][:400], prices[1][:400] // 100
    grid = {"estimator__alpha": [1e6, 1.0]}
    search = GridSearchCV(CorrectedRegressor(Ridge()), grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_params_ == {"estimator__alpha": 1.0} and search.best_score_ > 0.4


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1, "lots", 3], "'lots'"),
        ([1, np.inf, 3], "infinity"),
        ([2, 2, None], "nothing to predict"),
    ],
)
def test_bad_amounts_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        CorrectedRegressor().fit([[1], [2], [3]], np.array(y, dtype=object))


def test_the_pages_examples_run():
    page, names = Path(__file__).parents[1] / "docs" / "how-to/scikit-learn.md", {}
    exec("".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)), names)
    after, before = (names[name].predict_proba(names["X"]) for name in ("corrected", "model"))
    assert np.median(after[:, 1] / after[:, 0] * before[:, 0] / before[:, 1]) < 0.6
    assert names["pipeline"][-1].correction_.verdict.scores
    assert names["rent"].between(names["low"], names["high"]).mean() == pytest.approx(0.8, abs=0.1)
