"""The library's verbs, each doing what the command of its name does."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.random import default_rng

from kgml.bias.removal import make_biased
from kgml.census.choices import Marginals, Where, Within, open_marginals
from kgml.classifiers.kinds import make_learner
from kgml.classifiers.protocol import Supplied
from kgml.classifiers.score_columns import ScoresLike
from kgml.classifiers.settings import Settings
from kgml.correction import correcting
from kgml.data.roles import Roles, as_roles
from kgml.data.table import Table, TableLike, open_table
from kgml.diagnosis import checking, diagnosing
from kgml.distillation import distilling
from kgml.distillation.training_data import open_teacher
from kgml.errors import KgmlError
from kgml.estimation import choosing
from kgml.estimation.estimator import Estimator
from kgml.estimation.grounds import checked_statements
from kgml.estimation.statistics import Statistics, VersusLike
from kgml.estimation.survey import Survey, read_targets
from kgml.estimation.tipping import TippingLike, read_tipping, tipping_point
from kgml.evaluation import evaluating
from kgml.evaluation.labels import NO_LABELS
from kgml.evaluation.scorers import scorer_for
from kgml.explanation.explanation import explain
from kgml.learning.learning import learn
from kgml.model.training import train
from kgml.network.network import Network
from kgml.notes import each_note_once
from kgml.prediction import predict
from kgml.progress import progress
from kgml.report.answers import Answer
from kgml.report.choice import Choice
from kgml.report.correction import Correction
from kgml.report.diagnosis import Diagnosis
from kgml.report.distillation import Distillation
from kgml.report.estimates import Estimates
from kgml.report.evaluation import Evaluation
from kgml.report.generated import GeneratedCheck
from kgml.report.questions import check_questions_path, write_questions
from kgml.report.weighing import Weighing
from kgml.sources.gathering import Given, Tables, gather
from kgml.sources.layout import NO_TARGET
from kgml.sources.outside import OddsLike, ShiftLike
from kgml.spec.exporting import export
from kgml.spec.reading import SpecLike, open_spec
from kgml.weighting.bounds import BoundsLike

__all__ = [
    "Correction",
    "check_generated",
    "choose",
    "correct",
    "diagnose",
    "distil",
    "estimate",
    "evaluate",
    "explain",
    "export",
    "learn",
    "make_biased",
    "predict",
    "train",
    "weigh",
]

Names: TypeAlias = str | Sequence[str]


@each_note_once()
def diagnose(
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
    questions: str | os.PathLike[str] | None = None,
    seed: int = 0,
) -> Diagnosis:
    """Say how `table` differs from its population.

    An unbiased table gets a finding less than 3 times in 100. A bias that the knowledge is too
    thin to show gets none. The other arguments are those of `correct`.

    Args:
        questions: A new YAML file, for the facts that are most worth asking an expert for. It
            needs no other knowledge.
    """
    if questions is not None:
        check_questions_path(questions)
    marginals = open_marginals(marginals, where, within)
    given = Given(reference, follow_up, marginals, spec, outside_odds, outside_shift)
    sources = gather(table, target, given, seed, alone=questions is not None)
    estimator, stages = Estimator(sources, seed), diagnosing.examine(sources, default_rng(seed))
    found = Diagnosis.of(estimator, stages, checked_statements(estimator))
    if questions is not None:
        write_questions(diagnosing.ask(sources), found.target, questions)
    return found


@each_note_once()
def weigh(
    table: TableLike,
    *,
    reference: Tables = None,
    marginals: Marginals = (),
    where: Where = None,
    within: Within = None,
    spec: SpecLike | None = None,
    weight: str | None = None,
    group: str | None = None,
    strata: str | None = None,
    ignore: Names = (),
    keep: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    bounds: BoundsLike = None,
    replicates: int = 0,
    population: float | None = None,
    wave: str | None = None,
    carry: Names = (),
    seed: int = 0,
) -> Weighing:
    """Give each row a weight, under which the table meets the knowledge. It needs no target.

    The knowledge is as for `correct`, and the columns from `weight` to `numeric` as in `Roles`.

    Args:
        bounds: As in `(0.3, 3)`: limits on a weight over its starting weight, both averaging 1.
        replicates: So many bootstrap replicates of the weights, each calibrated again.
        population: Its size, which the weights then add up to. Otherwise they average 1.
        wave: A column, each of whose levels is weighted to the population by itself.
        carry: Columns to copy into the weights, beside those that are named like a key.
    """
    table = open_table(table, name="the data")
    given = Given(reference, None, open_marginals(marginals, where, within), spec)
    roles = Roles(
        NO_TARGET,
        weight=weight,
        group=group,
        strata=strata,
        ignore=_names(ignore),
        keep=_names(keep),
        categorical=_names(categorical),
        numeric=_names(numeric),
    )
    survey = Survey.read(table, roles, (), given, seed, wave, population, bounds)
    carry = _columns(table, carry)
    return Weighing(survey.main_estimator, carry, survey.replicates(replicates))


@each_note_once()
def estimate(
    table: TableLike,
    *,
    target: str | Roles | Sequence[str | Roles] | None = None,
    reference: Tables = None,
    follow_up: TableLike | None = None,
    marginals: Marginals = (),
    where: Where = None,
    within: Within = None,
    spec: SpecLike | None = None,
    outside_odds: OddsLike = None,
    outside_shift: ShiftLike = None,
    by: Names = (),
    quantiles: float | Sequence[float] = (),
    versus: VersusLike = None,
    regress: Names = (),
    areas: TableLike | None = None,
    population: float | None = None,
    wave: str | None = None,
    bounds: BoundsLike = None,
    tipping: TippingLike = None,
    carry: Names = (),
    seed: int = 0,
) -> Estimates:
    """Give the population's class shares, or the mean of an amount, with what they rest on.

    Without unbiased labels the basis is "assumed", and the plausible range is no guarantee:
    selection on the outcome can leave no trace. The other arguments are those of `weigh` and
    `correct`.

    Args:
        target: One column or several. A `Roles` among them speaks for them all. Several share the
            weights of `weigh`, and each figure is a weighted mean of those who answered.
        by: Breakdowns, each a column, or "A,B" for the cells of two.
        quantiles: Of each amount, as in `[0.5, 0.9]`.
        versus: As in `{"sex": "female"}`: each other group's difference from it, and ratio to it.
        regress: The terms of the population's linear or logistic regression.
        areas: A row for each level of a `by` column, with predictors for a small-area model.
        population: Its size, which gives totals.
        wave: A column of waves, each weighted by itself and compared with the one before.
        tipping: A value that matters, as `{"yes": 0.21}`, or for an amount the number alone.
    """
    table = open_table(table, name="the data")
    given = Given(
        reference,
        follow_up,
        open_marginals(marginals, where, within),
        spec,
        outside_odds,
        outside_shift,
    )
    roles, targets = read_targets(table, open_spec(spec).target if target is None else target)
    if len(targets) > 1 and (given.has_outside or tipping is not None):
        raise KgmlError(
            "--outside-odds, --outside-shift and --tipping are about one target. Give only that."
        )
    survey = Survey.read(table, roles, targets, given, seed, wave, population, bounds)
    levels = np.atleast_1d(quantiles).tolist()
    asked = Statistics.read(table, _names(by), levels, versus, _names(regress), areas, survey.wave)
    survey, carry, answers = survey.for_statistics(asked), _columns(table, carry), []
    with progress("Questions", len(targets)) as advance:
        for estimator in survey.estimators():
            goal = read_tipping(tipping, estimator.sources.layout.outcome)
            point = None if goal is None else tipping_point(estimator, *goal)
            subject = targets[0] if len(targets) == 1 else "a question's answer"
            answers.append(Answer.of(estimator, list(asked.figures(estimator)), subject, point))
            advance(1)
    return Estimates(tuple(answers), Weighing(survey.main_estimator, carry))


@each_note_once()
def evaluate(
    model: Any = None,
    data: TableLike | None = None,
    *,
    target: str | Roles | None = None,
    score: ScoresLike = None,
    threshold: float | Sequence[float] = (),
    by: Names = (),
    weight: str | None = None,
    group: str | None = None,
    strata: str | None = None,
    reference: Tables = None,
    follow_up: TableLike | None = None,
    marginals: Marginals = (),
    where: Where = None,
    within: Within = None,
    spec: SpecLike | None = None,
    outside_odds: OddsLike = None,
    outside_shift: ShiftLike = None,
    seed: int = 0,
) -> Evaluation:
    """Say how well a model does on the labelled rows of `data`, and on the population.

    The population's figures come with any knowledge, which is as for `correct`, or with rows that
    have no label. A kgml model also says which columns have drifted from its own population.

    Args:
        model: A kgml model or its folder, or a fitted scikit-learn estimator.
        target: The column of labels, or `Roles` for the other columns too. A kgml model knows it.
        score: In place of a model, as in `{"yes": "risk"}`: a column of probabilities for each
            class but one, or one column of points. For an amount, the column of predictions.
        threshold: Cut-offs on the chance of the class that a lone `score` names, or else of the
            rarest. Rows below one are accepted.
        by: Breakdowns, each a column, or "A,B" for the cells of two. Dates go by period.
        weight: A column of sampling weights.
        group: A column of clusters. The intervals count each cluster as one draw.
        strata: A column of sampling strata. Each `group` is nested in its stratum.
    """
    if data is None:
        raise KgmlError("Give `data`, the rows to evaluate on, as in evaluate(model, rows).")
    table = open_table(data)
    given = Given(
        reference,
        follow_up,
        open_marginals(marginals, where, within),
        spec,
        outside_odds,
        outside_shift,
    )
    roles = as_roles(target or NO_LABELS)
    if roles.target == NO_LABELS and spec is not None:
        roles = replace(roles, target=open_spec(spec).target or NO_LABELS)
    design: dict[str, Any] = {"weight": weight, "group": group, "strata": strata}
    roles = replace(roles, **{role: name for role, name in design.items() if name})
    scorer = scorer_for(model, table, roles, score)
    cut_offs = list(
        dict.fromkeys(np.atleast_1d(threshold if threshold is not None else ()).tolist())
    )
    return Evaluation(evaluating.evaluate(scorer, table, roles, given, _names(by), cut_offs, seed))


@each_note_once()
def choose(
    table: TableLike,
    *,
    n: int,
    target: str | Roles | None = None,
    reference: Tables = None,
    follow_up: TableLike | None = None,
    marginals: Marginals = (),
    where: Where = None,
    within: Within = None,
    spec: SpecLike | None = None,
    outside_odds: OddsLike = None,
    outside_shift: ShiftLike = None,
    seed: int = 0,
) -> Choice:
    """Pick `n` rows to go and label: of an unlabelled reference, or else of the table's own.

    Filled in and with their weights, they are a `reference` or a `follow_up`. The other arguments
    are those of `correct`.
    """
    given = Given(
        reference,
        follow_up,
        open_marginals(marginals, where, within),
        spec,
        outside_odds,
        outside_shift,
    )
    sources = gather(table, target, given, seed)
    if n != int(n):
        raise KgmlError(f"--n is {n}. Give a whole number of rows.")
    return Choice(choosing.choose(Estimator(sources, seed), int(n)))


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

    It cannot repair a bias that the knowledge says nothing about, and without unbiased labels
    its verdict is "unmeasured". A target of over 20 different numbers is an amount, unless `Roles`
    name it as categorical.

    Args:
        table: The biased rows. Those without a label count as the rest of the population.
        target: The column to predict, or `Roles` for the other columns too. A spec may name it.
        reference: Unbiased rows, with or without the target: one table or several.
        follow_up: A labelled random sample of the table's rows that have no label.
        marginals: Published tables: some of the columns, and `count` or `share`.
        where: The slice of them to read, as in `{"geo": "AT", "age": "18+"}`.
        within: The columns within whose levels their shares add up.
        spec: An expert's spec, another tool's network, or a kgml network.
        outside_odds: As in `{"yes": (2, 4)}`: rows whose outcome was not seen have 2 to 4 times
            the odds of "yes" of like rows whose outcome was.
        outside_shift: The same for an amount, as in `(100, 300)`: they lie so far above.
        test: Unbiased labelled rows that serve the verdict only.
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
    marginals = open_marginals(marginals, where, within)
    sources = gather(
        table,
        target,
        Given(reference, follow_up, marginals, spec, outside_odds, outside_shift),
        seed,
    )
    carry = _columns(sources.biased.table, carry)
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
    """Teach one small model the answers of a corrected one, on real rows and generated ones.

    It is close on rows like the population's, and may be far off on others.

    Args:
        teacher: The result of `correct`, or the folder that it was saved to.
        form: trees, or scorecard for points that add up to the log odds. An amount takes trees.
        points_to_double: A lender's scale: so many more points double the odds against the rarer
            class.
        anchor: Points on that scale, and their odds. By default 600 points are 50 to 1.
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
    return Distillation(
        model=student.model,
        form=form,
        rows=student.rows,
        student=student.closeness,
        real_rows_only=real_rows_only.closeness,
        labels=labels,
        threshold=threshold,
        scorecard=student.scorecard,
        scale=scale,
        directions=model.directions,
        allowed=student.allowed,
    )


@each_note_once()
def check_generated(
    generated: TableLike,
    data: TableLike,
    *,
    network: Network | str | os.PathLike[str],
    weight: str | None = None,
    group: str | None = None,
    given: Mapping[str, object] | None = None,
    seed: int = 0,
) -> GeneratedCheck:
    """Compare generated rows with real ones, as `kgml generate --check` does.

    It is a measurement, and no guarantee of privacy. Both tables are streamed.

    Args:
        generated: The rows to check.
        data: Real rows: those that the network learnt from, to look for copies of rare ones, or
            others from the same population, for an unflattered likeness.
        network: The network that the rows came from, or its folder.
        weight: The real rows' weights. By default, the column that the network was learnt with.
        group: Likewise, the column that says whose each real row is.
        given: The values that the rows were drawn given. Only real rows with them are compared.
        seed: Chooses the rows of a large table on which likeness is measured.
    """
    network = network if isinstance(network, Network) else Network.load(network)
    rows = checking.generated_chunks(open_table(generated, name="the generated table"), network)
    found = checking.check_generated(
        rows, open_table(data), network, weight=weight, group=group, given=given, seed=seed
    )
    return GeneratedCheck.of(found, network)


def _names(given: Names) -> tuple[str, ...]:
    """A DataFrame's columns may be numbers, which a table spells as text."""
    return (given,) if isinstance(given, str) else tuple(map(str, given))


def _columns(table: Table, names: Names) -> tuple[str, ...]:
    """In the table's own spelling."""
    return tuple(map(table.column, _names(names)))
