"""Plain models of an amount: each learner, the user's own model, and `predict`."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

from kgml import KgmlError, Model, Roles, Settings, Source, correct, predict, train
from kgml.classifiers.amounts import AmountLearner
from kgml.classifiers.kinds import make_learner

SMALL = Settings(epochs=8, embedding=4, hidden=(16,), cin=(2,))


def fitted(rows, target, classifier=None, **more):
    learner, roles = make_learner(classifier, **more), Roles(target, numeric=target)
    return Model(AmountLearner(learner).fit({"rows": Source(rows)}, roles, (), 0))


def profits(n, seed):
    """Of either sign, and precise where `age` is low, which the mean does not tell."""
    rng = np.random.default_rng(seed)
    size, age = rng.uniform(0, 10, (2, n)).round(2)
    profit = 8 * size - 45 + (0.3 + age / 3) * rng.normal(size=n)
    return pd.DataFrame({"size": size, "age": age, "profit": profit.round(2)})


@pytest.mark.parametrize("classifier", ["linear", "lightgbm", DecisionTreeRegressor(), "wbdf"])
def test_each_learner_gives_the_mean_and_intervals_that_hold_in_each_group(classifier):
    rows, new = profits(2000, 0), profits(3000, 1)
    if classifier == "wbdf":
        model = train(rows, "profit", settings=SMALL)
    else:
        model = fitted(rows, "profit", classifier)
    found = predict(model, new, quantiles=[0.9, 0.1])
    assert list(found.columns) == ["prediction", "q_0.9", "q_0.1"]
    errors = found.prediction - (8 * new["size"] - 45)
    assert (errors**2).mean() ** 0.5 < (2.5 if isinstance(classifier, DecisionTreeRegressor) else 1)
    inside = new.profit.between(found["q_0.1"], found["q_0.9"])
    assert inside.groupby(new.age > 5).mean().to_numpy() == pytest.approx(0.8, abs=0.08)


def test_a_spike_at_zero_stays_and_nothing_is_negative(insurer, new, tmp_path):
    model = fitted(insurer.claims(3000, 0), "cost", "linear")
    far = pd.concat([new, new.assign(size=-100.0), new.assign(size=1e9)])
    found = model.predict(far, quantiles=[0.001, 0.5, 0.51, 0.999])
    assert (found >= 0).all(axis=None) and (np.diff(found.to_numpy()[:, 1:]) >= 0).all()
    assert model.distributions(new).cdf(0).mean() == pytest.approx(0.2, abs=0.03)
    model.save(tmp_path / "m")
    pd.testing.assert_frame_equal(Model.load(tmp_path / "m").predict(new), model.predict(new))
    assert model.predict(new[:0], quantiles=[0.5]).shape == (0, 2)


def test_training_goes_on_from_a_model_of_an_amount_and_with_trained_tables():
    rows = profits(400, 0)
    first = train(rows, "profit", settings=Settings(epochs=1, architecture="b"))
    later = train(rows, start=first, settings=Settings(epochs=1))
    assert later.is_amount and np.corrcoef(later.predict(rows).prediction, rows.profit)[0, 1] > 0.9
    with pytest.raises(KgmlError, match="is an amount in the model"):
        train(rows, Roles("profit", categorical="profit"), start=first)


def test_codes_stay_classes_when_named_so():
    rows = profits(600, 0).assign(profit=lambda rows: rows.profit // 3)
    model = train(
        rows, Roles("profit", categorical="profit"), settings=Settings(epochs=1, architecture="lr")
    )
    assert len(model.classes) == rows.profit.nunique() > 20 and not model.is_amount
    with pytest.raises(KgmlError, match="--quantile needs a model of an amount"):
        predict(model, rows, quantiles=0.5)


def test_a_column_of_predictions_is_kept_beyond_the_tables_range_and_recalibrated():
    rows = profits(1500, 0).assign(own=lambda rows: 8 * rows["size"] - 41)
    result = correct(rows, target="profit", score="own", outside_shift=0)
    new = pd.DataFrame({"size": 5.0, "age": 5.0, "own": [-3.0, 80.0]})
    assert result.uncorrected.predict(new).prediction.tolist() == pytest.approx([-3, 80], abs=0.01)
    assert result.model.predict(new).prediction.tolist() == pytest.approx([-7, 76], abs=0.7)


def test_a_fitted_regressor_is_saved_as_a_column_and_its_leak_is_told(tmp_path, caplog):
    rows = profits(800, 0)
    own = DecisionTreeRegressor(random_state=0).fit(rows[["size", "age"]], rows.profit)
    result = correct(rows, target="profit", classifier=own, outside_shift=0)
    assert "look fitted to the rows" in caplog.text
    result.model.save(tmp_path / "m")
    new = profits(50, 1)
    with pytest.raises(KgmlError, match=r"lacks 'score_profit'.*its prediction"):
        predict(tmp_path / "m", new)
    scored = new.assign(score_profit=own.predict(new[["size", "age"]]))
    np.testing.assert_allclose(predict(tmp_path / "m", scored), predict(result.model, new))


@pytest.mark.parametrize(
    ("change", "more", "message"),
    [
        ({"profit": lambda r: r.profit.mask(r.index == 7, np.inf)}, {}, "infinity in row 8"),
        ({"profit": lambda r: r.profit.astype(object).mask(r.index == 7, "lots")}, {}, "'lots'"),
        ({"profit": 3.5}, {"target": Roles("profit", numeric="profit")}, "nothing to predict"),
        ({}, {"classifier": LogisticRegression()}, "is an amount, and your LogisticRegression"),
        (
            {"profit": lambda r: r.profit > 0},
            {"classifier": LinearRegression(), "outside_shift": None, "outside_odds": {True: 2}},
            "has classes, and your",
        ),
        ({"own": lambda r: r.profit / 1000}, {"classifier": None, "score": "own"}, "its own units"),
        ({"own": lambda r: r.profit}, {"classifier": None, "score": "3=own"}, "the one column"),
        ({"profit": 3.5}, {"reference": profits(200, 1)}, "Every biased row has profit = 3.5"),
        ({}, {"outside_shift": "3:1"}, "lower first"),
        ({}, {"outside_odds": "3=2"}, "--outside-shift LOW:HIGH"),
        ({"profit": lambda r: r.profit > 0}, {}, "--outside-odds CLASS"),
    ],
)
def test_bad_input_is_refused(change, more, message):
    options = {"target": "profit", "classifier": "linear", "outside_shift": 0} | more
    with pytest.raises(KgmlError, match=message):
        correct(profits(300, 0).assign(**change), **options)


def test_the_command_writes_quantiles_and_refuses_a_threshold(kgml, tmp_path):
    rows = profits(300, 0)
    fitted(rows, "profit", "linear").save(tmp_path / "m")
    rows.to_csv(tmp_path / "new.csv", index=False)
    line = ["predict", "new.csv", "--model", "m", "--out", "p.csv"]
    said = kgml(*line, "--quantile", "0.9", "--json").json
    found = pd.read_csv(tmp_path / "p.csv")
    assert said["means"] == pytest.approx(found.mean().to_dict()) and "q_0.9" in json.dumps(said)
    for options, message in (
        ({"threshold": 0.5}, "--threshold needs"),
        ({"quantiles": 90}, "between 0 and 1"),
    ):
        with pytest.raises(KgmlError, match=message):
            predict(tmp_path / "m", rows, **options)


def test_a_slope_goes_on_beyond_the_table_and_a_flat_end_stays_flat(tmp_path):
    rows = profits(2000, 0)
    fitted(rows.assign(profit=rows.profit + 3 * rows.age.clip(upper=5)), "profit", "linear").save(
        tmp_path / "m"
    )
    new = pd.DataFrame({"size": [10, 14, 20, 500, 10], "age": [10, 10, 10, 10, 15]})
    edge, *others = predict(tmp_path / "m", new).prediction
    assert np.array(others) - edge == pytest.approx([32, 80, 80, 0], rel=0.08, abs=1.5)
    parts = Model.load(tmp_path / "m").contributions(new)
    assert "limits" not in parts and sum(parts.values())[:, 0] == pytest.approx([edge, *others])


def test_one_amount_far_beyond_the_others_is_named(caplog):
    rows = profits(200, 0)
    fitted(rows, "profit", "linear")
    assert not caplog.text
    fitted(rows.assign(profit=rows.profit.mask(rows.index < 2, 99999)), "profit", "linear")
    assert "--missing profit=99999" in caplog.text


def test_predictions_that_are_all_too_low_get_the_spread_of_the_mended_ones(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 3000)
    rows = pd.DataFrame({"x": x, "y": 3 * x + rng.normal(size=3000), "own": 3 * x - 2})
    correct(rows[:1000], target="y", score="own", outside_shift=0).model.save(tmp_path / "m")
    said = Model.load(tmp_path / "m").predict(rows[1000:], quantiles=[0.1, 0.9])
    assert rows.y[1000:].between(said["q_0.1"], said["q_0.9"]).mean() == pytest.approx(
        0.8, abs=0.06
    )
