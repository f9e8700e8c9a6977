"""Explanations add up to the prediction, and find what was planted."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from kgml.classifiers.settings import Settings
from kgml.data.roles import Roles
from kgml.errors import KgmlError
from kgml.explanation import attribution
from kgml.explanation.attribution import Attributor, Reasons
from kgml.explanation.explanation import explain
from kgml.model.model import Model
from kgml.model.training import train
from kgml.prediction import predict

QUICK = Settings(epochs=4, hidden=(16,), cin=(4,))


@pytest.fixture(scope="module")
def loans(make_loans):
    rows = make_loans(2000)
    return rows.assign(noise=np.random.default_rng(1).choice(["x", "y"], len(rows)))


@pytest.fixture(scope="module")
def model(loans):
    return train(loans, "default", settings=QUICK)


@pytest.fixture(scope="module")
def folder(model, loans, tmp_path_factory):
    path = tmp_path_factory.mktemp("explained")
    model.save(path / "model")
    loans[:30].to_csv(path / "rows.csv", index=False)
    return path


def assert_adds_up(model, rows, **options):
    found, scores = explain(model, rows, **options), model.predict(rows)
    for row in found.to_json()["rows"]:
        chances = {name: scores.loc[row["row"], f"p_{name}"] for name in model.classes}
        effects = sum(each["effect"] for each in row["attributions"])
        assert row["baseline"] + effects == pytest.approx(chances[row["class"]], abs=1e-5)
        logits = [sum(part["logits"][name] for part in row["parts"]) for name in model.classes]
        assert softmax(logits) == pytest.approx(list(chances.values()), abs=1e-6)
        odds = math.log(chances[row["class"]] / chances[row["rival"]])
        assert sum(part["log_odds"] for part in row["parts"]) == pytest.approx(odds, abs=1e-5)
        assert np.nansum([part["attention"] for part in row["parts"]]) == pytest.approx(1, abs=1e-5)
    return found


def test_everything_adds_up_to_the_prediction(model, loans, caplog):
    rows = loans[100:108].copy()
    rows.loc[101, "city"], rows.loc[102, "income"] = "atlantis", np.nan
    found = assert_adds_up(model, rows)
    assert "2 of the 8 rows" in caplog.text
    assert found.predictions["row"].tolist() == list(range(100, 108))
    assert found.predictions["class"].tolist() == model.predict(rows)["prediction"].tolist()
    assert {"city = atlantis", "income is missing"} <= set(found.attributions["text"])
    assert all(lifts.is_monotonic_decreasing for _, lifts in found.interactions.groupby("row").lift)


@pytest.mark.parametrize(
    "settings",
    [Settings(architecture="wd", epochs=1), Settings(attention="eq8", broad="eq7", epochs=1)],
)
def test_other_architectures_and_three_classes(loans, settings):
    rows = loans[:600].assign(grade=lambda rows: rows["age"] // 30).drop(columns="default")
    model = train(rows, "grade", settings=settings)
    found = assert_adds_up(model, rows[:3], of_class=2)
    assert set(found.predictions["class"]) == {"2"}
    assert found.interactions.empty == (model.network is None)


def exact_shapley_values(model, attributor, rows):
    names, background = attributor.columns, attributor.background

    def worth(members):
        mixed = background.loc[background.index.repeat(len(rows))].reset_index(drop=True)
        for name in members:
            mixed[name] = np.tile(rows[name].to_numpy(), len(background))
        return model.predict_proba(mixed).reshape(len(background), len(rows), -1).mean(axis=0)

    sizes = range(len(names) + 1)
    worths = {frozenset(s): worth(s) for n in sizes for s in itertools.combinations(names, n)}
    exact = np.zeros((len(rows), len(names), 2))
    for (place, name), members in itertools.product(enumerate(names), worths):
        if name not in members:
            weight = 1 / (len(names) * math.comb(len(names) - 1, len(members)))
            exact[:, place] += weight * (worths[members | {name}] - worths[members])
    assert np.abs(exact).max() > 0.1
    return exact


def test_attributions_estimate_shapley_values_to_a_point(model, loans):
    attributor = Attributor(model)
    exact = exact_shapley_values(model, attributor, loans[:5])
    np.testing.assert_allclose(attributor(loans[:5]), exact, atol=0.01)


def test_attributions_are_exact_for_effects_of_one_or_two_columns(model, loans, monkeypatch):
    def pairwise(frame):
        chance = frame["age"] / 200 + 0.5 * ((frame["city"] != "north") & (frame["owner"] == "no"))
        return np.column_stack([1 - chance, chance])

    monkeypatch.setattr(model, "predict_proba", pairwise)
    attributor = Attributor(model)
    exact = exact_shapley_values(model, attributor, loans[:5])
    np.testing.assert_allclose(attributor(loans[:5]), exact, atol=1e-12)


def test_a_row_gets_the_same_values_alone_in_any_block_and_after_saving(
    model, loans, folder, monkeypatch
):
    together = Attributor(model)(loans[:7])
    assert (Attributor(Model.load(folder / "model"))(loans[:7]) == together).all()
    monkeypatch.setattr(attribution, "_CELLS_AT_ONCE", 1)
    np.testing.assert_allclose(Attributor(model)(loans.iloc[[5, 2]]), together[[5, 2]], atol=1e-5)


def test_the_callers_random_numbers_are_left_alone(model, loans):
    before = np.random.get_state()  # noqa: NPY002
    Attributor(model, background=2)(loans[:1])
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002


@pytest.mark.parametrize("architecture", ["wbdf", "lr"])
def test_the_background_is_typical(loans, architecture):
    rows = loans.assign(rare=np.where(loans["age"] < 24, "yes", "no"))
    model = train(rows, "default", settings=Settings(architecture=architecture, epochs=3))
    attributor = Attributor(model)
    assert attributor.baseline == pytest.approx(model.predict_proba(rows).mean(axis=0), abs=0.03)
    assert (attributor.background["rare"] == "yes").mean() == pytest.approx(6 / 62, abs=0.05)
    assert attributor.background["age"].mean() == pytest.approx(rows["age"].mean(), abs=3)


def test_the_model_relies_on_what_drives_the_outcome(model):
    found = explain(model, top=4)
    importance = found.columns.set_index("column")["importance"]
    assert importance.is_monotonic_decreasing
    assert (set(importance.index[:2]), importance.index[-1]) == ({"income", "city"}, "noise")
    assert len(found.interactions) == 4
    totals = found.parts.groupby("class")[["attention", "share"]].sum()
    np.testing.assert_allclose(totals, np.ones((2, 2)), atol=1e-4)


def test_a_not_predictor_appears_nowhere(loans):
    model = train(loans[:500], Roles("default", not_predictors=("owner",)), settings=QUICK)
    for found in (explain(model), explain(model, loans[:2])):
        assert "owner" not in str(found.to_json())


def test_reasons_are_the_values_that_most_favour_the_prediction(model, loans):
    rows = pd.concat([loans[:1].assign(income=4.0), loans[1:20]])
    predicted = model.predict(rows)["prediction"]
    reasons = Reasons(model, 9)(rows, predicted)
    assert list(reasons.columns[:3]) == ["reason_1", "reason_1_effect", "reason_2"]
    assert reasons.shape == (20, 10)
    assert (predicted[0], reasons.loc[0, "reason_1"]) == ("yes", "income = 4")
    for row, own in explain(model, rows).attributions.groupby("row"):
        wanted = own[own["effect"] >= 5e-5].sort_values("effect", ascending=False)
        assert reasons.loc[row].dropna().tolist()[1::2] == pytest.approx(wanted["effect"], abs=1e-4)
        assert set(reasons.loc[row].dropna().tolist()[::2]) == set(wanted["text"])


def test_options_that_cannot_act_are_refused(model, loans):
    for call, message in [
        (lambda: explain(model, of_class="yes"), "Give some rows"),
        (lambda: explain(model, loans[:1], top=3), "has no effect"),
        (lambda: explain(model, top=0), "at least 1"),
        (lambda: explain(model, loans[:1], of_class="yess"), "Did you mean 'yes'"),
        (lambda: Reasons(model, 0), "at least 1"),
    ]:
        with pytest.raises(KgmlError, match=message):
            call()


def test_the_command_explains_the_rows_that_it_is_asked_for(kgml, folder, model, loans):
    words = ("explain", folder / "rows.csv", "--model", folder / "model")
    found = kgml(*words, "--rows", "30, 2-3", "--class", "yes", "--top", 2, "--json").json["rows"]
    assert [row["row"] for row in found] == [2, 3, 30]
    wanted = model.predict(loans.iloc[[1, 2, 29]])["p_yes"]
    assert [row["probability"] for row in found] == pytest.approx(wanted, abs=1e-5)
    assert {len(row["attributions"]) for row in found} == {2}

    shown = kgml(*words)
    assert shown.stdout.count("for a typical row") == 5
    assert f"income = {loans['income'][0]:g}" in shown.stdout
    assert "first 5 of 30 rows" in shown.stderr
    assert "Chance of no   Ratio for no   Ratio for yes" in shown.stdout
    assert "+ favours no, and - favours yes" in shown.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["rows.csv", "--rows", "31"], "run from 1 to 30"),
        (["rows.csv", "--rows", "0"], "run from 1 to 30"),
        (["rows.csv", "--rows", "5-2"], "run from 1 to 30"),
        (["rows.csv", "--rows", "first"], "such as 1,5-9"),
        (["--rows", "1"], "--rows needs rows"),
        (["--class", "yes"], "--class needs rows"),
        (["--delimiter", ";"], "needs rows"),
    ],
)
def test_the_command_refuses(kgml, folder, monkeypatch, words, message):
    monkeypatch.chdir(folder)
    assert message in kgml("explain", *words, "--model", "model", status=2).stderr


def test_reasons_follow_the_class_or_the_threshold(model, loans):
    rows = loans[:60]
    risk = predict(model, rows).p_yes
    refused = rows[(risk > 0.3) & (risk < 0.5)]
    likeliest = predict(model, refused, reasons=1)
    asked = predict(model, refused, reasons=1, of_class="yes")
    assert len(refused) and (asked.prediction == "no").all()
    effects = explain(model, refused, of_class="yes").attributions.groupby("row").effect.max()
    assert asked.reason_1_effect.fillna(0).tolist() == pytest.approx(effects.clip(0), abs=1e-4)
    assert (asked.reason_1 != likeliest.reason_1).all()
    assert predict(model, refused, reasons=1, threshold=0.3).reason_1.equals(asked.reason_1)
    with pytest.raises(KgmlError, match="--reasons"):
        predict(model, refused, of_class="yes")
