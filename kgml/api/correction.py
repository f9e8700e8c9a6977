"""The verbs that correct a model and make a small one of it."""

import os
from typing import Any

from kgml.api.arguments import Names, columns_in, given_knowledge
from kgml.census.choices import Marginals, Where, Within
from kgml.classifiers.kinds import make_learner
from kgml.classifiers.protocol import Supplied
from kgml.classifiers.score_columns import ScoresLike
from kgml.classifiers.settings import Settings
from kgml.correction import correcting
from kgml.data.roles import Roles, as_roles
from kgml.data.table import TableLike, open_table
from kgml.distillation import distilling
from kgml.distillation.training_data import open_teacher
from kgml.errors import KgmlError
from kgml.estimation.estimator import Estimator
from kgml.notes import each_note_once
from kgml.report.correction import Correction
from kgml.report.diagnosis import Diagnosis
from kgml.report.distillation import Distillation
from kgml.sources.gathering import Tables, gather
from kgml.sources.outside import OddsLike, ShiftLike
from kgml.spec.reading import SpecLike, open_spec


@each_note_once()
def correct(
    table: TableLike,
    *,
    target: str | Roles | None = None,
    reference: Tables = None,
    follow_up: TableLike | None = None,
    marginals: Marginals = (),
    where: Where = None,
    within: Within = None,
    spec: SpecLike | None = None,
    outside_odds: OddsLike = None,
    outside_shift: ShiftLike = None,
    test: TableLike | None = None,
    classifier: Any = None,
    score: ScoresLike = None,
    carry: Names = (),
    settings: Settings | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Correction:
    """Train on a biased table, correct the model with what is known, and say whether it helped.

    The arguments from `reference` to `outside_shift` are the knowledge: what is known of the
    population. It cannot repair a bias that they say nothing about, and without unbiased labels
    its verdict is "unmeasured". A target of over 20 different numbers is an amount, which gets a
    regression, unless `Roles` name it as categorical.

    Args:
        table: The biased rows. Those without a label count as the rest of the population.
        target: The column to predict, or `Roles` for the other columns too. A spec may name it.
        reference: Unbiased rows, with or without the target: one table or several.
        follow_up: A labelled random sample of the table's rows that have no label.
        marginals: Published tables, as from a census. Each has some of the table's columns, and a
            column named `count` or `share`.
        where: The part of those tables to read, as in `{"geo": "AT", "age": "18+"}`.
        within: The columns within each of whose levels the published shares add up to 100%.
        spec: An expert's knowledge: a YAML spec, another tool's network file, or a kgml network.
        outside_odds: An assumption, as in `{"yes": (2, 4)}`: rows whose outcome was not seen have
            2 to 4 times the odds of "yes", compared with similar labelled rows.
        outside_shift: The same for an amount, as in `(100, 300)`: amounts that were not seen are
            100 to 300 higher than those of similar labelled rows.
        test: Unbiased labelled rows that are used only to test whether the correction helped.
        classifier: wbdf (the default), lightgbm, logistic, or a scikit-learn estimator. A fitted
            estimator is used as it is; another is cloned and fitted.
        score: In place of a classifier, as in `{"yes": "risk"}`: your own model's probabilities,
            as a column for each class but one. For an amount, the column of its predictions.
        carry: Columns to copy into the weights, beside those that are named like a key.
        settings: WBDF's sizes and schedule.
        device: auto, cpu or cuda.
        seed: The same seed gives the same result on one machine.
    """
    learner = make_learner(classifier, settings, device, score)
    if isinstance(learner, Supplied):
        target = target or open_spec(spec).target
        target = learner.roles(as_roles(target)) if target else None
    given = given_knowledge(
        reference, follow_up, marginals, where, within, spec, outside_odds, outside_shift
    )
    sources = gather(table, target, given, seed)
    carry = columns_in(sources.biased.table, carry)
    opened = None if test is None else open_table(test, name="the test table")
    estimator = Estimator(sources, seed)
    run = correcting.correct(estimator, learner, opened)
    return Correction(Diagnosis.of_correction(estimator, run), run, estimator, carry)


@each_note_once()
def distil(
    teacher: Correction | str | os.PathLike[str],
    *,
    form: str = "trees",
    points_to_double: float | None = None,
    anchor: tuple[float, float] | None = None,
    threshold: float | None = None,
    test: TableLike | None = None,
    weight: str | None = None,
    seed: int = 0,
) -> Distillation:
    """Train one small model (the student) to imitate a corrected model (the teacher).

    It learns from real rows and generated ones. It is close to the teacher on rows like the
    population's, and may be far off on others.

    Args:
        teacher: The result of `correct`, or the folder that it was saved to.
        form: trees, or scorecard for points that add up to the log odds. An amount takes trees.
        points_to_double: Scale a scorecard so that this many more points double the odds against
            the rarer class.
        anchor: One score on that scale, and its odds. By default 600 points mean odds of 50 to 1.
        threshold: Count the decisions that change at this probability of the rarer class.
        test: Unbiased labelled rows, on which both models' log losses or RMSEs are measured.
        weight: The column with their weights.
        seed: The same seed gives the same bytes on one machine.
    """
    if weight is not None and test is None:
        raise KgmlError("--weight names a column of the test rows. Give --test, or drop it.")
    model, table = open_teacher(teacher.run if isinstance(teacher, Correction) else teacher, seed)
    scale = distilling.scale_for(model, form, points_to_double, anchor)
    student, real_rows_only, labels = distilling.distil(
        model,
        table,
        form=form,
        scale=scale,
        threshold=threshold,
        test=test,
        weight=weight,
        seed=seed,
    )
    decisions = None
    if labels is not None and test is not None and threshold is not None:
        decisions = labels.decisions(student.model, threshold)
    return Distillation(
        model=student.model,
        form=form,
        rows=student.rows,
        student=student.closeness,
        real_rows_only=real_rows_only.closeness,
        labels=labels,
        threshold=threshold,
        decisions=decisions,
        scorecard=student.scorecard,
        scale=scale,
        directions=model.directions,
        allowed=student.allowed,
    )
