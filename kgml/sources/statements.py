"""Each thing that an expert said, beside the table, any unbiased rows, and the result."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Column, Numeric
from kgml.data.conditions import Condition
from kgml.data.phrases import describe_state
from kgml.facts.fact import Fact, Trend, about, cells_in
from kgml.facts.mean_fact import MeanFact, has_value
from kgml.network.tables import ANY, ProbabilityTable, States
from kgml.sources.checks.conflicts import NamedSample, against_facts, conflicts_among, source_name
from kgml.sources.facts import classes_of
from kgml.sources.sample import Sample
from kgml.sources.sources import Sources
from kgml.stats.raking import AMONG, EVENT

Kind: TypeAlias = Literal["range", "mean", "comparison", "direction", "probability", "impossible"]
MOST_PROBABILITIES = 200  # another tool's network can state millions


@dataclass(frozen=True)
class Checked:
    """The values are shares, means, or a comparison's ratios. None where no row can tell.

    A direction's is the share or the mean in the column's upper half, over that in its lower half.
    """

    text: str
    kind: Kind
    line: int | None
    note: str | None
    before: float | None  # in the biased rows
    unbiased: float | None
    after: float | None
    met: bool  # afterwards
    already_met: bool
    shows_bias: bool  # the biased rows miss it by more than chance
    outvoted: bool  # by unbiased sources, and so left out
    moved: float | None  # the mean share of a row's probability that it sent to other classes


def check_statements(
    sources: Sources,
    frame: pd.DataFrame,
    mass: Floats,
    moved: Mapping[Fact, float] | None = None,
) -> tuple[Checked, ...]:
    """The facts in order, then the rest. `mass` (rows, classes) is the population as it now is."""
    knowledge, layout, biased = sources.statements.knowledge, sources.layout, sources.biased
    target = classes_of(mass, layout)
    ranges = [fact for fact in knowledge.facts if isinstance(fact, Fact)]
    tests = against_facts(knowledge.name, ranges, [NamedSample(biased.name, biased.rows)])
    missed, used = {c.sources[0] for c in conflicts_among(list(tests))}, sources.facts

    said: list[tuple[Fact, Kind]] = [
        (_halves(each, layout.target, biased.rows), "direction")
        if isinstance(each, Trend)
        else (each, _kind(each))
        for each in knowledge.facts
    ]
    known = layout.known.keys()
    said += [(fact, "impossible") for fact in knowledge.never if known >= set(fact.names)]
    tables = (table for table in knowledge.tables.values() if known >= set(table.family))
    stated = (fact for table in tables for fact in _probabilities(table, knowledge.columns))
    said += [(fact, "probability") for fact in islice(stated, MOST_PROBABILITIES)]
    facts = [fact for fact, _ in said]
    in_table = dict(zip(facts, cells_in(facts, biased.rows.frame), strict=True))
    in_result = dict(zip(facts, cells_in(facts, frame, target), strict=True))

    def checked(fact: Fact, kind: Kind) -> Checked:
        whole = (r.rows for r in sources.samples if set(fact.names) <= set(r.rows.frame.columns))
        unbiased = max(whole, key=len, default=None)
        before = fact.value(in_table[fact], biased.rows.weights[:, None])
        after = fact.value(in_result[fact], mass)
        values = before, math.nan if unbiased is None else _value(fact, unbiased), after
        own, theirs, now = (value if math.isfinite(value) else None for value in values)
        return Checked(
            *(fact.text, kind, fact.line or None, fact.note, own, theirs, now),
            met=fact.is_met(after),
            already_met=fact.is_met(before),
            shows_bias=fact in ranges and source_name(knowledge.name, fact) in missed,
            outvoted=fact in ranges and fact not in used,
            moved=(moved or {}).get(fact),
        )

    return tuple(checked(*each) for each in said)


def _kind(fact: Fact) -> Kind:
    if fact.versus is not None:
        return "comparison"
    return "mean" if isinstance(fact, MeanFact) else "range"


def _value(fact: Fact, rows: Sample) -> float:
    return fact.value(fact.cells_of(rows.frame), rows.weights[:, None])


def _halves(trend: Trend, target: Column, rows: Sample) -> Fact:
    values = rows.frame[trend.column.name]
    middle = values[values > values.min()].min(), values.median()
    column = Numeric(trend.column.name, (float(np.nan_to_num(max(middle))),))
    lower, upper = ({column.name: Condition.of(column, half)} for half in np.eye(2, dtype=bool))
    ends = (1.0, math.inf) if trend.rises else (0.0, 1.0)
    said = trend.text, trend.text, trend.line, trend.note
    if isinstance(target, Numeric):
        event = has_value(target)
        return MeanFact(*said, (target, column), event, upper, *ends, lower, name=target.name)
    return Fact(*said, (target, column), trend.event(target), upper, *ends, versus=lower)


@dataclass(frozen=True, eq=False)
class _Probability(Fact):
    """It is among the rows for which a `row` of the `table` is the first to match."""

    table: ProbabilityTable = field(kw_only=True)
    row: int = field(kw_only=True)

    def cells(self, states: States) -> Ints:
        parents = np.broadcast_arrays(*states.values())
        flat = {name: codes.ravel() for name, codes in zip(states, parents, strict=True)}
        inside = np.broadcast_to(self.table.stated_rows(flat) == self.row, parents[0].size)
        return np.asarray(
            super().cells(states) & (EVENT + AMONG * inside.reshape(parents[0].shape))
        )


def _probabilities(table: ProbabilityTable, columns: Mapping[str, Column]) -> Iterator[Fact]:
    """Of each state but a row's likeliest, which follows from the others."""
    if table.stated is None:
        return
    family, node = tuple(columns[name] for name in table.family), columns[table.node]
    for row, (context, chances) in enumerate(
        zip(table.stated.contexts, table.stated.probs, strict=True)
    ):
        named = (pair for pair in zip(family, context, strict=False) if pair[1] != ANY)
        among = " and ".join(describe_state(*pair) for pair in named) or "the other rows" * bool(
            row
        )
        for state in np.delete(np.arange(len(chances)), chances.argmax()):
            group = describe_state(node, int(state)) + f", among {among}," * bool(among)
            said = f"The share of {group} is {100 * chances[state]:.3g}%", group, 0, None
            event = {node.name: Condition.of(node, np.arange(node.n_states) == state)}
            yield _Probability(
                *said, family, event, {}, *about(chances[state]), table=table, row=row
            )
