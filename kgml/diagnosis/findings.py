"""Selection terms and absent groups, as a reader is told of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kgml.data.columns import OTHER_STATE, Categorical, Column
from kgml.data.conditions import Condition
from kgml.data.phrases import with_short_edges
from kgml.diagnosis.plainest import plainest
from kgml.diagnosis.stages import Stage
from kgml.diagnosis.terms import Term
from kgml.sources.sample import Sample
from kgml.sources.shifts import Shift
from kgml.stats.intervals import selected_interval

_SURELY_ABSENT = 1e-4  # the chance that a level falls on the population's side alone


@dataclass(frozen=True)
class Finding:
    """A selection term: other things being equal, this `group` is `factor` times too rare.

    A factor below 1 means too common. For an `absent` group, only `low` means anything. The 95%
    interval allows for the term having been picked because it was large.
    """

    group: str
    columns: tuple[str, ...]  # the target among them, if the term is about some classes
    factor: float
    low: float
    high: float | None
    absent: bool
    share: float  # of the population
    source: str
    guess: bool  # about a class, from rows that have no label


@dataclass(frozen=True)
class AbsentGroup:
    group: str
    share: float  # of the population


def findings_of(stages: Sequence[Stage], target: Column) -> tuple[Finding, ...]:
    fits = [(s.source.name, [_with_range(t, target) for t in s.selection.terms]) for s in stages]
    return tuple(_finding(term, source, target) for term, source in plainest(fits))


def _with_range(term: Term, target: Column) -> Term:
    """An amount's classes as one more condition, so that they are told as a range of numbers."""
    if isinstance(target, Categorical) or not term.on_outcome or term.by_class is None:
        return term
    return replace(
        term,
        conditions=(*term.conditions, Condition.of(target, term.classes)),
        classes=np.ones_like(term.classes),
        by_state={**term.by_state, target.name: np.append(term.by_class, 0)},
    )


def _finding(term: Term, source: str, target: Column) -> Finding:
    parts = [replace(each, column=with_short_edges(each.column)).text for each in term.conditions]
    columns = sorted(term.names)
    if term.on_outcome:
        negated = bool(term.classes.sum() > 1)
        verb = "is not" if negated else "is"
        parts.append(f"{target.name} {verb} {target.states[(term.classes != negated).argmax()]}")
        columns.append(target.name)
    low, high = map(math.exp, selected_interval(term.effect, term.error, term.hurdle))
    return Finding(
        group=" and ".join(parts),
        columns=tuple(columns),
        factor=math.exp(term.effect),
        low=low,
        high=None if term.absent else high,
        absent=term.absent,
        share=term.share,
        source=source,
        guess=term.guess,
    )


def absent_groups(
    findings: Sequence[Finding], shifts: Sequence[Shift], biased: Sample, target: Column
) -> tuple[AbsentGroup, ...]:
    """The absent terms, and every level or class that is too common to be missing by chance."""
    groups = {finding.group: finding.share for finding in findings if finding.absent}
    for shift in (shift for shift in shifts if isinstance(shift.column, Categorical)):
        shares, size = np.array(shift.population), shift.size
        log_chance = shares * size * math.log(size / (size + biased.effective_size))
        unlikely = (log_chance < math.log(_SURELY_ABSENT)) | (shift.name == target.name)
        for code in np.flatnonzero((np.array(shift.biased) == 0) & (shares > 0) & unlikely):
            if shift.states[code] != OTHER_STATE:
                groups.setdefault(f"{shift.name} is {shift.states[code]}", float(shares[code]))
    largest_first = sorted(groups.items(), key=lambda item: -item[1])
    return tuple(AbsentGroup(group, share) for group, share in largest_first)
