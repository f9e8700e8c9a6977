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
    """Say how `table` differs from its population: which kinds of row are too rare or too common.

    An unbiased table gets a false finding less than 3 times in 100. A bias is missed if too little
    is known of the population to show it. The other arguments are those of `correct`.

    Args:
        questions: Write the questions that are most worth asking an expert to this new YAML file.
            That needs no knowledge of the population.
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
    """Give each row a weight, so that the table matches what is known of the population.

    It needs no target. The arguments from `reference` to `spec` are those of `correct`, and those
    from `weight` to `numeric` name columns, as in `Roles`.

    Args:
        bounds: Limits on the ratio of each weight to its starting weight, as in `(0.3, 3)`. Both
            weights are scaled to average 1.
        replicates: How many sets of bootstrap replicate weights to add. Each is calibrated anew.
        population: The population's size, which the weights then add up to. Otherwise they
            average 1.
        wave: The column of survey waves. Each wave is weighted to the population separately.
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
    """Estimate the population's class shares, or the mean of an amount (a numeric target).

    Each figure has a basis. It is "measured" if unbiased labels support it. Otherwise it is
    "assumed", and has a plausible range that allows for some unmeasured selection. That range is no
    guarantee, since selection on the outcome can leave no trace in the other columns. The other
    arguments are those of `weigh` and `correct`.

    Args:
        target: The column to estimate, or several. If one is given as `Roles`, those roles apply to
            all. Several targets share the weights of `weigh`, and each figure is then a weighted
            mean of those who answered.
        by: Also estimate for each value of these columns. "A,B" gives each combination of two.
        quantiles: Also estimate these quantiles of each amount, as in `[0.5, 0.9]`.
        versus: A group, as in `{"sex": "female"}`. Each other group is compared with it, as a
            difference and as a ratio.
        regress: Estimate the population's linear or logistic regression on these columns.
        areas: A table of predictors for a small-area model, with a row for each level of a `by`
            column.
        population: The population's size. With it, totals are estimated too.
        wave: The column of survey waves. Each is weighted separately, and compared with the one
            before.
        tipping: Say how strong unmeasured selection would have to be to move the estimate to this
            value. Give it as in `{"yes": 0.21}`, or for an amount as a number.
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

    The population's figures are given if `data` has rows without a label, or if any knowledge is
    given; the arguments from `reference` to `outside_shift` are those of `correct`. For a kgml
    model, the result also says which columns have drifted from the population that it was made for.

    Args:
        model: A kgml model or its folder, or a fitted scikit-learn estimator.
        target: The column of labels, or `Roles` for the other columns too. A kgml model knows it.
        score: In place of a model, as in `{"yes": "risk"}`: a column of probabilities for each
            class but one, or one column of points. For an amount, the column of predictions.
        threshold: Cut-offs on the chance of the class that a lone `score` names, or else of the
            rarest. Rows below one are accepted.
        by: Also evaluate for each value of these columns. "A,B" gives each combination of two, and
            dates go by period.
        weight: A column of sampling weights.
        group: A column of clusters: rows that were sampled together. The intervals allow for them.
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
    """Pick the `n` unlabelled rows whose labels would tell most about the population.

    They come from a reference without labels if there is one, and otherwise from the table's own
    unlabelled rows. Once you have filled in their labels, pass them with their weights as
    `reference` in the first case, or as `follow_up` in the second. The other arguments are those of
    `correct`.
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
            others from the same population, for a fair measure of how alike the rows are.
        network: The network that the rows came from, or its folder.
        weight: The real rows' weights. By default, the column that the network was learnt with.
        group: Likewise, the column that says which person or cluster each real row belongs to.
        given: The values that were fixed when the rows were drawn. Only real rows that have them
            are compared.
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
