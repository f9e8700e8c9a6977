"""`distil`: from a corrected model to one small one, and how close that comes."""

from dataclasses import dataclass, replace
from importlib.metadata import version

import pandas as pd

from kgml.classifiers.mix import typical_codes
from kgml.classifiers.protocol import Classifier, Record
from kgml.data.columns import Numeric
from kgml.data.fingerprints import RowSet, fingerprints
from kgml.data.row_functions import Lookup
from kgml.data.schema import Kind, Schema, fit_schema
from kgml.data.table import TableLike
from kgml.distillation.closeness import (
    AmountCloseness,
    Closeness,
    Labels,
    amount_closeness,
    closeness,
    labels_in_table,
    labels_of_test,
)
from kgml.distillation.scorecard import Scale, as_points, fit_scorecard
from kgml.distillation.students import StudentConstraints, fit_amount_trees, fit_trees
from kgml.distillation.training_data import DistillationData
from kgml.errors import KgmlError, suggestion
from kgml.extras import require_lightgbm
from kgml.model.model import Model
from kgml.model.rules import Forbid, ForbidKeepingMean
from kgml.model.steps import Step

GENERATED_ROWS = 60_000
_ANCHOR = (600.0, 50.0)  # the usual example in books on credit scoring
_FORMS = ("trees", "scorecard")
# From the teacher's record.
_INHERITED = ("roles", "table_width", "sources", "class_shares", "scores")


@dataclass(frozen=True, eq=False)
class Student:
    model: Model
    scorecard: pd.DataFrame | None
    allowed: tuple[Lookup, ...]  # the teacher's impossible outcomes, which it keeps
    rows: dict[str, int]  # how many real and generated rows it was fitted to, and measured on
    closeness: Closeness | AmountCloseness


def distil(
    teacher: Model,
    table: pd.DataFrame,
    *,
    form: str,
    scale: Scale | None,
    threshold: float | None,
    test: TableLike | None,
    weight: str | None,
    seed: int,
) -> tuple[Student, Student, Labels | None]:
    """The student, one that saw no generated row, and the labels that both were scored on.

    Each minimises the weighted cross-entropy to the teacher's probabilities, or the squared
    distance from its mean amounts, over the corrected `table` and rows from the population's
    network. So it is close to the teacher only where those rows lie. `scale` is from `scale_for`.
    """
    if scale not in (None, Scale()) and len(teacher.classes) != 2:
        raise KgmlError(
            f"Odds need two classes, and {teacher.target!r} has {len(teacher.classes)}. Leave out "
            "--points-to-double: each class then gets points of its own."
        )
    teacher.predict(table.head(1), threshold)  # refuses a bad one before the long work
    labels = None if test is None else labels_of_test(teacher, test, weight, seed)
    data = DistillationData.of(teacher, table, GENERATED_ROWS, seed)
    labels = labels or labels_in_table(teacher, data)
    training, held = data[~data.is_test], data[data.is_test]
    forbids = tuple(step for step in teacher.steps if isinstance(step, Forbid))
    allowed, grid = tuple(lookup for rule in forbids for lookup in rule.allowed), teacher.grid
    rules: tuple[Step, ...] = forbids
    if grid is not None and allowed:  # the trees have learnt means that obey them already
        rules = (ForbidKeepingMean(grid.means, Forbid(allowed)),)

    def student(rows: DistillationData) -> Student:
        schema, record = _described(teacher, rows, form, seed)
        constraints, card = StudentConstraints(schema, record, teacher.directions, allowed), None
        fitted: Classifier
        if grid is not None:
            fitted = fit_amount_trees(rows, constraints, grid, seed)
        elif scale is None:
            fitted = fit_trees(rows, constraints, seed)
        else:
            rare = teacher.classes.index(teacher.rarer_class)
            fitted, card = as_points(fit_scorecard(rows, constraints), scale, rare, allowed)
        model = replace(teacher, classifier=fitted, steps=rules, reference_rows=RowSet())
        counts = model.about["taught"] | {"held_out": len(held)}
        measured = (
            closeness(model, teacher, held, labels, threshold)
            if grid is None
            else amount_closeness(model, held, labels)
        )
        return Student(model, card, allowed, counts, measured)

    return student(training), student(training[training.is_real]), labels


def scale_for(
    teacher: Model, form: str, doubling: float | None, anchor: tuple[float, float] | None
) -> Scale | None:
    """A scorecard's scale, or None for trees."""
    if form not in _FORMS:
        raise KgmlError(f"There is no form {form!r}. {suggestion(form, _FORMS)}")
    if doubling is not None or anchor is not None:
        teacher.require_classes("A lender's scale (--points-to-double, --anchor)")
    if form == "scorecard":
        teacher.require_classes("A scorecard, whose points are log odds,")
    if anchor is not None and doubling is None:
        raise KgmlError(
            "--anchor fixes one point of the scale that --points-to-double sets. Give "
            "--points-to-double too."
        )
    if form == "scorecard":
        return Scale() if doubling is None else Scale.lenders(doubling, anchor or _ANCHOR)
    if doubling is not None:
        raise KgmlError("Only a scorecard has points. Add --form scorecard, or drop the scale.")
    require_lightgbm("Distilling into trees")
    return None


def _described(
    teacher: Model, data: DistillationData, form: str, seed: int
) -> tuple[Schema, Record]:
    kinds: dict[str, Kind] = {
        name: "numeric" if isinstance(column, Numeric) else "categorical"
        for name, column in teacher.predictors.items()
    }
    # Only the commonest levels of a large vocabulary get points of their own.
    columns = fit_schema(data.frame, None, kinds, least_rows=len(data)).columns
    schema = Schema((*columns, teacher.schema.target_column), teacher.target)
    libraries = ["kgml", "numpy", "pandas"]
    if form == "trees":
        libraries.append("lightgbm")
    about = {key: teacher.about[key] for key in _INHERITED if key in teacher.about}
    about |= {"label": form, "seed": seed, "versions": {name: version(name) for name in libraries}}
    n_real = int(data.is_real.sum())
    about["taught"] = {"real": n_real, "generated": len(data) - n_real}
    seen = RowSet().plus(fingerprints(schema, data.frame[data.is_real]))
    return schema, Record(typical_codes(schema, data.frame), about, rows=seen)
