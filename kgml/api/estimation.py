"""The verbs that weight a table and estimate from it."""

from collections.abc import Sequence

import numpy as np

from kgml.api.arguments import Names, as_names, columns_in, given_knowledge
from kgml.census.choices import Marginals, Where, Within
from kgml.data.roles import Roles
from kgml.data.table import TableLike, open_table
from kgml.errors import KgmlError
from kgml.estimation.statistics import Statistics, VersusLike
from kgml.estimation.survey import Survey, read_targets
from kgml.estimation.tipping import TippingLike, read_tipping, tipping_point
from kgml.notes import each_note_once
from kgml.progress import progress
from kgml.report.answers import Answer
from kgml.report.assumptions import ANSWERS
from kgml.report.estimates import Estimates
from kgml.report.weighing import Weighing
from kgml.sources.gathering import Tables
from kgml.sources.layout import NO_TARGET
from kgml.sources.outside import OddsLike, ShiftLike
from kgml.spec.reading import SpecLike, open_spec
from kgml.weighting.bounds import BoundsLike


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
    given = given_knowledge(reference, None, marginals, where, within, spec)
    roles = Roles(
        NO_TARGET,
        weight=weight,
        group=group,
        strata=strata,
        ignore=as_names(ignore),
        keep=as_names(keep),
        categorical=as_names(categorical),
        numeric=as_names(numeric),
    )
    survey = Survey.read(table, roles, (), given, seed, wave, population, bounds)
    carry = columns_in(table, carry)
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
    given = given_knowledge(
        reference, follow_up, marginals, where, within, spec, outside_odds, outside_shift
    )
    roles, targets = read_targets(table, open_spec(spec).target if target is None else target)
    if len(targets) > 1 and (given.has_outside or tipping is not None):
        raise KgmlError(
            "--outside-odds, --outside-shift and --tipping are about one target. Give only that."
        )
    survey = Survey.read(table, roles, targets, given, seed, wave, population, bounds)
    levels = np.atleast_1d(quantiles).tolist()
    asked = Statistics.read(
        table, as_names(by), levels, versus, as_names(regress), areas, survey.wave
    )
    survey, carry, answers = survey.for_statistics(asked), columns_in(table, carry), []
    with progress("Questions", len(targets)) as advance:
        for estimator in survey.estimators():
            goal = read_tipping(tipping, estimator.sources.layout.outcome)
            point = None if goal is None else tipping_point(estimator, *goal)
            subject = targets[0] if len(targets) == 1 else ANSWERS
            answers.append(Answer.of(estimator, list(asked.figures(estimator)), subject, point))
            advance(1)
    return Estimates(tuple(answers), Weighing(survey.main_estimator, carry))
