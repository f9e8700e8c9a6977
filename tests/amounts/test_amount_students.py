"""`distil` on a model of an amount."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest

from kgml import KgmlError, Model, correct, distil, explain
from kgml.distillation import distilling, students

RULES = """impossible:
  - {kind: glass, cost: ">=400"}
  - {kind: crash, size: ">=6", cost: "<3000"}
facts:
  - {mean: cost, rises with: size}
"""


@pytest.fixture(scope="module", autouse=True)
def few_rows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(distilling, "GENERATED_ROWS", 3000)
        patch.setattr(students, "_SPREAD_ROWS", 4000)
        yield


@pytest.fixture(scope="module")
def teacher(insurer):
    rows, audit = insurer.settled(1500, 0), insurer.claims(300, 1)
    return correct(rows, target="cost", reference=audit, classifier="linear")


def shipped(student, rows, folder):
    student.save(folder / "s.onnx")
    session = onnxruntime.InferenceSession(folder / "s.onnx")
    feed = {
        each.name: rows[[each.name]].to_numpy(object if "string" in each.type else np.float32)
        for each in session.get_inputs()
    }
    (found,) = session.run(["prediction"], feed)
    assert found.shape == (len(rows), 1)
    return found[:, 0]


def rmse(errors):
    return np.sqrt(np.mean(errors**2))


def test_a_student_keeps_the_mean_and_the_shape_and_says_how_closely(teacher, new, tmp_path):
    student = distil(teacher, test=new)
    student.save(tmp_path / "s")
    model, said = Model.load(tmp_path / "s"), student.to_json()
    own, theirs = (each.predict(new, quantiles=[0.5, 0.9]) for each in (model, teacher.model))
    assert ((own - theirs).abs().mean() / theirs.mean() < [0.02, 0.1, 0.1]).all()
    zeros = (each.distributions(new).cdf(0).mean() for each in (model, teacher.model))
    assert abs(np.subtract(*zeros)) < 0.02

    mine, of_teacher = (rmse(each.prediction - new.cost) for each in (own, theirs))
    assert said["student"]["rmse"] == pytest.approx(mine, rel=1e-5)
    assert said["labels"]["teacher_rmse"] == pytest.approx(of_teacher, rel=1e-5)
    assert said["student"]["rmse_change"]["value"] == pytest.approx(mine / of_teacher - 1, abs=1e-6)
    difference = (own.prediction - theirs.prediction).abs().mean()
    assert 0.3 < said["student"]["difference"] / difference < 3
    assert "Mean difference in cost" in student.summary()

    odd = pd.concat([new, new[:50].assign(size=np.nan), new[:50].assign(kind="flood")])
    expected = model.predict(odd).prediction
    np.testing.assert_allclose(shipped(student, odd, tmp_path), expected, rtol=1e-4, atol=0.01)
    assert set(explain(model).columns.column) == {"kind", "size"}


def test_a_student_keeps_an_experts_rules_and_is_never_negative(insurer, tmp_path):
    rows = insurer.claims(1500, 0)
    rows["cost"] = rows.cost.where(rows.kind != "glass", rows.cost.clip(upper=399))
    rows["cost"] = rows.cost.where((rows.kind != "theft") | (rows["size"] > 1.5), 0)
    rows = rows[(rows.kind != "crash") | (rows["size"] < 6)]
    (tmp_path / "s.yaml").write_text(RULES)
    student = distil(correct(rows, target="cost", spec=tmp_path / "s.yaml", classifier="linear"))
    student.save(tmp_path / "s")
    sizes, model = np.linspace(-5, 30, 351), Model.load(tmp_path / "s")
    grid = pd.DataFrame({"kind": np.repeat(["glass", "theft", "crash"], 351), "size": [*sizes] * 3})
    found = model.predict(grid, quantiles=[1e-4, 0.9999])
    for means in (found.prediction.to_numpy(), shipped(student, grid, tmp_path)):
        np.testing.assert_allclose(means, found.prediction, rtol=1e-4, atol=0.01)
        assert means.min() >= 0 and np.diff(means.reshape(3, -1)).min() > -1e-3
    assert found["q_0.9999"][grid.kind == "glass"].max() < 400
    assert found["q_0.0001"][(grid.kind == "crash") & (grid["size"] >= 6)].min() >= 3000


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"threshold": 0.2}, "--threshold"),
        ({"form": "scorecard"}, "A scorecard"),
        ({"points_to_double": 20}, "--points-to-double"),
    ],
)
def test_what_is_about_classes_is_refused(teacher, options, named):
    with pytest.raises(KgmlError, match=f"{named}.* 'cost' is an amount"):
        distil(teacher, **options)
