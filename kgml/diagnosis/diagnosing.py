"""From the sources to the parts of a diagnosis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kgml.census.marginal import Marginal
from kgml.data.columns import Column
from kgml.diagnosis.comparing import Comparer
from kgml.diagnosis.findings import AbsentGroup, Finding, absent_groups
from kgml.diagnosis.questions import Question, questions_for
from kgml.diagnosis.selection import FALSE_ALARMS
from kgml.diagnosis.stages import BlindSpot, Stage, combined, find_stages
from kgml.estimation.figure import Figure
from kgml.sources.published import table_size
from kgml.sources.references import Reference
from kgml.sources.shifts import Shift, column_shifts
from kgml.sources.sources import Sources

# The quantiles of an amount at which a term may begin or end: with labels, and without.
_THRESHOLDS = np.array([0.005, 0.01, *np.arange(1, 50) / 50, 0.99, 0.995])
_THIRDS = np.array([1, 2]) / 3


@dataclass(frozen=True)
class Known:
    """One piece of knowledge."""

    name: str
    role: str
    rows: int  # its length, or the rows that a published table is taken to rest on


def comparer_for(sources: Sources) -> Comparer:
    n_sources = max(len(sources.tables) + len(sources.samples), 1)
    layout = sources.layout
    return Comparer(
        sources.comparable,
        sources.columns,
        layout.target,
        layout.target if layout.grid is None else layout.grid.coarser(_THRESHOLDS),
        layout.target if layout.grid is None else layout.grid.coarser(_THIRDS),
        sources.statements.knowledge.selection,
        FALSE_ALARMS / n_sources,
    )


def examine(sources: Sources, rng: np.random.Generator) -> list[Stage]:
    # Labels show selection on the outcome, and what an expert states overrules a guess at it.
    may_guess = not (sources.shows_outcome or sources.states_outcome or sources.outside_odds)
    return find_stages(comparer_for(sources), sources.samples, sources.tables, rng, may_guess)


def ask(sources: Sources) -> tuple[Question, ...]:
    samples = filter(None, [*sources.references, sources.own])
    population = max((each.rows for each in samples), key=len, default=None)
    rows, said = sources.biased.rows, sources.statements.knowledge.facts
    return questions_for(rows, population, sources.columns, sources.layout.target, said)


def shifts_of(sources: Sources, shares: Sequence[Figure]) -> tuple[tuple[Shift, ...], Shift | None]:
    """Each column's shift, largest first, and the classes' shift to the estimated `shares`.

    For an amount it is that of its bands, where a source has them.
    """
    target = sources.layout.target
    shifts = {shift.name: shift for shift in _column_shifts(sources, coarse=True)}
    seen = shifts.pop(target.name, None)
    if sources.layout.is_amount:
        return tuple(shifts.values()), seen
    return tuple(shifts.values()), _class_shift(shares, seen, target) if shares else None


def absent_from(sources: Sources, findings: Sequence[Finding]) -> tuple[AbsentGroup, ...]:
    """None without a finding, so that an unbiased table keeps its rate of false alarms."""
    if not findings:
        return ()
    shifts = _column_shifts(sources, coarse=False)
    return absent_groups(findings, shifts, sources.biased.rows, sources.layout.target)


def _column_shifts(sources: Sources, *, coarse: bool) -> Sequence[Shift]:
    others: list[Marginal | Reference] = [*sources.tables, *sources.samples]
    target = sources.layout.coarse_target
    return column_shifts(sources.comparable, sources.columns, target, others, coarse=coarse)


def knowledge_in(sources: Sources) -> Iterator[Known]:
    for reference in filter(None, [*sources.references, sources.own]):
        yield Known(reference.name, reference.role, reference.table.n_rows)
    if sources.follow_up is not None:
        yield Known(sources.follow_up.name, "follow-up", sources.follow_up.table.n_rows)
    for table in sources.tables:
        yield Known(table.name, "published table", round(table_size(table)))
    knowledge = sources.statements.knowledge
    if knowledge.facts:
        yield Known(knowledge.name, "expert's facts", len(knowledge.facts))


def _class_shift(shares: Sequence[Figure], seen: Shift | None, target: Column) -> Shift:
    """`seen` is the shift that one source with labels shows, if there is such a source."""
    biased, population = zip(*((figure.biased, figure.value) for figure in shares), strict=True)
    if seen is not None:
        return replace(seen, biased=biased, population=population)
    size = shares[0].labels
    return Shift(target.name, "the estimate", target.states, biased, population, 0.0, size, target)


def blind_spot_of(sources: Sources, stages: Sequence[Stage]) -> BlindSpot | None:
    knows_outcome = sources.shows_outcome or sources.states_outcome
    if knows_outcome or not (sources.samples or sources.tables):
        return None
    if combined(stages, sources.layout.n_classes).on_outcome:
        return "outcome guessed"
    return "no labels" if sources.samples else "tables lack the target"
