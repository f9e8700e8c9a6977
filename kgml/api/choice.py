"""The verb that picks rows to label."""

from kgml.api.arguments import given_knowledge
from kgml.census.choices import Marginals, Where, Within
from kgml.data.roles import Roles
from kgml.data.table import TableLike
from kgml.errors import KgmlError
from kgml.estimation import choosing
from kgml.estimation.estimator import Estimator
from kgml.notes import each_note_once
from kgml.report.choice import Choice
from kgml.sources.gathering import Tables, gather
from kgml.sources.outside import OddsLike, ShiftLike
from kgml.spec.reading import SpecLike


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
    given = given_knowledge(
        reference, follow_up, marginals, where, within, spec, outside_odds, outside_shift
    )
    sources = gather(table, target, given, seed)
    if n != int(n):
        raise KgmlError(f"--n is {n}. Give a whole number of rows.")
    return Choice(choosing.choose(Estimator(sources, seed), int(n)))
