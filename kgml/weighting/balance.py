"""What an estimate's weights achieve: each margin before and after, beside what was wanted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kgml.data.columns import MISSING_STATE
from kgml.sources.checks.blanks import unmatched_blanks
from kgml.sources.sample import Sample
from kgml.sources.shifts import column_shifts
from kgml.sources.sources import Sources
from kgml.stats.design import effective_size
from kgml.stats.distances import distance
from kgml.weighting.margins import Miss


@dataclass(frozen=True)
class Cell:
    name: str
    biased: float
    wanted: float
    achieved: float


@dataclass(frozen=True)
class Margin:
    """`before` and `after` are the shares of the rows that are out of place."""

    name: str
    source: str
    before: float
    after: float
    cells: tuple[Cell, ...]

    @classmethod
    def of(cls, name: str, source: str, cells: tuple[Cell, ...]) -> Self:
        biased, wanted, achieved = np.array([(c.biased, c.wanted, c.achieved) for c in cells]).T
        return cls(name, source, distance(biased, wanted), distance(achieved, wanted), cells)

    @property
    def furthest(self) -> Cell:
        """After weighting; or before it, where all are met."""
        return max(
            self.cells,
            key=lambda c: (round(abs(c.achieved - c.wanted), 3), abs(c.biased - c.wanted)),
        )


@dataclass(frozen=True)
class Balance:
    rows: int
    effective_size: float
    design_effect: float  # Kish's, of unequal weights alone: rows over their effective size
    mean: float  # weight
    smallest: float  # weight, over the mean
    largest: float
    margins: tuple[Margin, ...]  # the most biased first
    misses: tuple[Miss, ...]
    has_reference: bool

    @classmethod
    def of(
        cls, sources: Sources, after: Sample, misses: tuple[Miss, ...], scale: float = 1.0
    ) -> Self:
        """`after` has the rows with their final weights, which are given out times `scale`."""
        starting = sources.biased.all_rows
        before = replace(
            after, weights=starting.weights[starting.frame.index.isin(after.frame.index)]
        )
        margins = sorted(_margins(sources, before, after), key=lambda margin: -margin.before)
        weights = after.weights[after.weights > 0]
        size, mean = effective_size(weights), float(weights.mean())
        return cls(
            rows=len(weights),
            effective_size=size,
            design_effect=len(weights) / size,
            mean=scale * mean,
            smallest=float(weights.min() / mean),
            largest=float(weights.max() / mean),
            margins=tuple(margins),
            misses=misses,
            has_reference=bool(sources.references),
        )


def _margins(sources: Sources, before: Sample, after: Sample) -> Iterator[Margin]:
    """Each published table, and each other column that a reference has."""
    for table in sources.tables:
        places = table.cells_of(before.frame)
        own, met = (table.achieved(table.tally(places, rows.weights)) for rows in (before, after))
        cells = tuple(
            Cell(table.describe(at), float(own[at]), float(table.shares[at]), float(met[at]))
            for at in map(tuple, np.argwhere(table.covered & (table.shares + own > 0)))
        )
        yield Margin.of(" by ".join(table.names), table.name, cells)
    published = {name for table in sources.tables for name in table.names}
    references = [*sources.references, *filter(None, [sources.own])]
    unmatched = {
        n for r in sources.references for n in unmatched_blanks(before.frame, r.rows.frame)
    }
    for shift in column_shifts(before, sources.columns, sources.layout.outcome, references):
        if shift.name not in published:
            achieved = shift.after(after).corrected or ()
            states, shares = (
                np.array(shift.states),
                np.array([shift.biased, shift.population, achieved]),
            )
            if shift.name in unmatched:  # it was balanced among those who answered
                states, shares = states[states != MISSING_STATE], shares[:, states != MISSING_STATE]
                shares /= shares.sum(axis=1, keepdims=True)
            rows = zip(states.tolist(), shares.T.tolist(), strict=True)
            cells = tuple(Cell(f"{shift.name} = {state}", *own) for state, own in rows)
            yield Margin.of(shift.name, shift.source, cells)
