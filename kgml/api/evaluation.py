"""The verb that says how well a model does."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kgml.api.arguments import Names, as_names, given_knowledge
from kgml.census.choices import Marginals, Where, Within
from kgml.classifiers.score_columns import ScoresLike
from kgml.data.roles import Roles, as_roles
from kgml.data.table import TableLike, open_table
from kgml.errors import KgmlError
from kgml.evaluation import evaluating
from kgml.evaluation.labels import NO_LABELS
from kgml.evaluation.scorers import scorer_for
from kgml.notes import each_note_once
from kgml.report.evaluation import Evaluation
from kgml.sources.gathering import Tables
from kgml.sources.outside import OddsLike, ShiftLike
from kgml.spec.reading import SpecLike, open_spec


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
    given = given_knowledge(
        reference, follow_up, marginals, where, within, spec, outside_odds, outside_shift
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
    return Evaluation(
        evaluating.evaluate(scorer, table, roles, given, as_names(by), cut_offs, seed)
    )
