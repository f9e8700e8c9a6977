"""`explain` and `predict --reasons` in an amount's units."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kgml import KgmlError, Settings, explain, predict, train
from kgml.model.amount_steps import Shift


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "size": rng.uniform(0, 10, 1500).round(1),
            "city": rng.choice(["north", "south"], 1500),
            "noise": rng.choice(["p", "q"], 1500),
        }
    )
    rent = 100 * rows["size"] + 300 * (rows.city == "north") + rng.normal(0, 40, 1500)
    return rows.assign(rent=(rent - 150).clip(lower=0).round())


@pytest.fixture(scope="module")
def plain(rows):
    return train(rows, "rent", settings=Settings(epochs=8, embedding=4, hidden=(16,), cin=(2,)))


@pytest.fixture(scope="module")
def shifted(plain):
    return replace(plain, steps=(Shift(plain.grid.means, by=70.0),))


def test_effects_and_parts_add_up_to_the_prediction(plain, shifted, rows):
    chosen = pd.concat([rows[:3], rows[3:4].assign(size=0.0, city="south")])
    for model in (plain, shifted):
        found, expected = explain(model, chosen), model.predict(chosen).prediction
        np.testing.assert_allclose(found.predictions.prediction, expected, atol=1e-3)
        effects = found.attributions.groupby("row").effect.sum()
        np.testing.assert_allclose(found.predictions.baseline + effects, expected, atol=0.01)
        np.testing.assert_allclose(found.parts.groupby("row").amount.sum(), expected, atol=0.01)
    correction = found.parts[found.parts.part == "correction"]
    np.testing.assert_allclose(correction.amount, 70, atol=0.01)


def test_effects_and_interactions_have_the_true_sizes(plain, rows):
    found = explain(plain, pd.DataFrame({"size": [9.0], "city": "south", "noise": "p"}))
    effects = found.attributions.set_index("column").effect
    assert effects.to_dict() == pytest.approx({"size": 400, "city": -145, "noise": 0}, abs=35)
    for each in found.interactions.itertuples():
        schema, own = plain.network.schema, rows
        for name, state in each.states.items():
            own = own[schema[name].encode(own[name]) == schema[name].states.index(state)]
        assert each.mean == pytest.approx(own.rent.mean(), abs=50)
        assert each.difference == pytest.approx(each.mean - rows.rent.mean(), abs=5)
    assert len(found.interactions)
    importance = explain(plain).columns.set_index("column").importance
    assert importance.to_dict() == pytest.approx({"size": 240, "city": 145, "noise": 0}, abs=30)


def test_reasons_go_by_size_and_add_up_with_the_baseline(shifted, rows):
    found = predict(shifted, rows[:20], reasons=3, quantiles=0.9)
    effects = found.filter(like="_effect").fillna(0)
    np.testing.assert_allclose(found.baseline + effects.sum(axis=1), found.prediction, atol=0.05)
    assert (np.diff(effects.abs()) <= 0).all() and (found.reason_1_effect < 0).any()
    for call in (explain, lambda *given, **more: predict(*given, reasons=1, **more)):
        with pytest.raises(KgmlError, match="--class needs a model of classes"):
            call(shifted, rows[:1], of_class=500)


def test_the_command_speaks_in_the_amounts_units(kgml, shifted, rows):
    shifted.save("m")
    rows[:1].to_csv("new.csv", index=False)
    (row,) = kgml("explain", "new.csv", "--model", "m", "--json").json["rows"]
    said = kgml("explain", "new.csv", "--model", "m").stdout
    assert f"a mean rent of {row['prediction']:,.1f}" in said and "Mean rent" in said
    overall = kgml("explain", "--model", "m").stdout
    assert "moves the predicted rent" in overall and "probability" not in said + overall
