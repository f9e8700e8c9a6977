"""The verb that says how a table is biased."""

import os

from numpy.random import default_rng

from kgml.api.arguments import given_knowledge
from kgml.census.choices import Marginals, Where, Within
from kgml.data.roles import Roles
from kgml.data.table import TableLike
from kgml.diagnosis import diagnosing
from kgml.estimation.estimator import Estimator
from kgml.estimation.grounds import checked_statements
from kgml.notes import each_note_once
from kgml.report.diagnosis import Diagnosis
from kgml.report.questions import check_questions_path, write_questions
from kgml.sources.gathering import Tables, gather
from kgml.sources.outside import OddsLike, ShiftLike
from kgml.spec.reading import SpecLike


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
    given = given_knowledge(
        reference, follow_up, marginals, where, within, spec, outside_odds, outside_shift
    )
    sources = gather(table, target, given, seed, alone=questions is not None)
    estimator, stages = Estimator(sources, seed), diagnosing.examine(sources, default_rng(seed))
    found = Diagnosis.of(estimator, stages, checked_statements(estimator))
    if questions is not None:
        write_questions(diagnosing.ask(sources), found.target, questions)
    return found
