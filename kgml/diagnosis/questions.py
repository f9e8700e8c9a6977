"""The questions for an expert whose answers would matter most."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats
from kgml.data.columns import Column, Numeric, spelling
from kgml.facts.fact import Fact, Trend
from kgml.sources.sample import Sample

_GROUPS, _DIRECTIONS = 4, 2  # with two questions for a group and one overall, that makes 11
_TAIL = 0.25  # of a number: enough people for an expert to picture
_STEADY = 0.75  # of the changes in the rate from each fifth of a column to the next go one way


@dataclass(frozen=True)
class Question:
    """For a group's `size`, the `rate` of the class in it, or a `direction` with its column."""

    kind: Literal["size", "rate", "direction"]
    level: str | None  # the class; None for an amount, whose rate is its mean
    column: str | None = None
    label: str = ""  # the group, as a spec writes it
    value: float | None = (
        None  # the table's; for a direction, the last fifth's rate less the first's
    )


@dataclass(frozen=True)
class _Group:
    column: str
    label: str
    size: float
    rate: float | None
    stake: float


def questions_for(
    biased: Sample,
    population: Sample | None,
    columns: Sequence[Column],
    target: Column,
    answered: Collection[Fact | Trend],
) -> tuple[Question, ...]:
    """About the rarest class, or a mean. Rows of the `population` settle the groups' sizes."""
    if isinstance(target, Numeric):
        level, event = None, target.numbers(biased.frame[target.name])
    else:
        shares = biased.class_shares(target.n_states)
        code = int(np.where(shares > 0, shares, 2).argmin())
        level, event = target.states[code], 1.0 * (biased.labels == code)
    best = (
        max(_groups(column, biased, population, event), key=lambda g: g.stake, default=None)
        for column in columns
    )
    groups = sorted(filter(None, best), key=lambda group: -group.stake)
    found = [Question("rate", level, value=float(biased.design.shares @ event))]
    for group in groups[:_GROUPS]:
        if not population:
            found.append(Question("size", level, group.column, group.label, group.size))
        if group.size < 1:
            found.append(Question("rate", level, group.column, group.label, group.rate))
    numeric = {column.name for column in columns if isinstance(column, Numeric)}
    slopes = {g.column: _slope(biased, g.column, event) for g in groups if g.column in numeric}
    steady = [Question("direction", level, n, value=slope) for n, slope in slopes.items() if slope]
    said = {_subject(each, target.name) for each in answered}
    return tuple(q for q in found + steady[:_DIRECTIONS] if (q.kind, q.column) not in said)


def _groups(
    column: Column, biased: Sample, population: Sample | None, event: Floats
) -> Iterator[_Group]:
    """A group's stake is the divergence that its rate makes, and the more the thinner it is."""
    known = biased if population is None or column.name not in population.frame else population
    own, theirs = biased.frame[column.name], known.frame[column.name]
    overall, shares = float(biased.design.shares @ event), biased.design.shares
    variance = float(shares @ (event - overall) ** 2)
    for label, inside in _labels(column, own, theirs).items():
        size, wanted = float(shares @ inside[0]), float(known.design.shares @ inside[1])
        rate = float(shares @ (inside[0] * event)) / size if size else None
        stake = wanted * (rate - overall) ** 2 / (variance + 1e-9) if rate else 0.0
        # A column that never varies in the table is likely to be what kept the others out.
        constant = inside[0].all() and known is biased
        stake += max(wanted - size, 0) ** 2 / (wanted or 1) + constant
        yield _Group(column.name, label, 1.0 if inside[0].all() else size, rate, stake)


def _labels(column: Column, own: pd.Series, theirs: pd.Series) -> dict[str, list[Bools]]:
    """Each group's rows in the table, and among those that stand for the population."""
    if not isinstance(column, Numeric):
        levels = theirs.value_counts().index[:20]
        return {spelling(x): [v.isin([x]).to_numpy() for v in (own, theirs)] for x in levels}
    found = {}
    for cut in theirs.quantile([_TAIL, 1 - _TAIL], interpolation="higher").dropna():
        cut = cut if cut > theirs.min() else theirs[theirs > cut].min()
        if np.isfinite(cut):
            cut = cut if cut == round(cut) else float(f"{cut:.3g}")
            shown = np.format_float_positional(cut, trim="-")
            found[f"<{shown}"] = [(v < cut).to_numpy(bool) for v in (own, theirs)]
            found[f">={shown}"] = [(v >= cut).to_numpy(bool) for v in (own, theirs)]
    return found


def _slope(biased: Sample, name: str, event: Floats) -> float:
    """0 unless the rate goes steadily one way."""
    fifths = np.ceil(5 * biased.frame[name].rank(pct=True).to_numpy())
    steps = np.diff(pd.Series(event).groupby(fifths).mean())
    steady = len(steps) > 1 and abs(steps.sum()) >= _STEADY * np.abs(steps).sum()
    return float(steps.sum()) * steady


def _subject(said: Fact | Trend, target: str) -> tuple[str, str | None]:
    if isinstance(said, Trend):
        return "direction", said.column.name
    about = said.among if target in said.event else said.event
    return "rate" if target in said.event else "size", next(iter(about), None)
