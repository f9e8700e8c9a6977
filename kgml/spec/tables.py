"""The `tables` and `impossible` sections of a spec."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from kgml.census.totals import SUM_TOLERANCE
from kgml.data.arrays import Bools, Floats
from kgml.data.columns import Column
from kgml.data.conditions import Condition, Conjunction
from kgml.data.faults import FaultError, Faults
from kgml.data.widening import find_states
from kgml.network.tables import ANY, ProbabilityTable, StatedRows, Tilt
from kgml.spec.columns import Names
from kgml.spec.document import Item
from kgml.spec.graph import GraphReader

MAX_TABLE_CELLS = 2**22
SOURCES = ("expert", "reference", "marginals", "biased rows")


@dataclass(frozen=True)
class _Row:
    line: int
    when: Conjunction
    probs: Floats
    worth: float


@dataclass(frozen=True)
class Impossible:
    line: int
    when: Conjunction

    def tilt(self) -> Tilt:
        masks = [condition.states for condition in self.when.values()]
        factors = np.ones([len(mask) for mask in masks])
        factors[np.ix_(*masks)] = 0
        return Tilt(tuple(self.when), factors)


class TableReader:
    def __init__(self, columns: Mapping[str, Column], names: Names, faults: Faults) -> None:
        self._columns, self._names, self._faults = columns, names, faults
        self._found: dict[tuple[str, str], Bools] = {}
        self.impossible: list[Impossible] = []

    def _states(self, name: str, label: str, line: int) -> Bools:
        if (name, label) not in self._found:
            self._found[name, label] = find_states(self._columns[name], label, line)
        return self._found[name, label]

    def condition(self, item: Item) -> Conjunction:
        condition, failed = {}, False
        for text, labels in item.entries().items():
            try:
                name = self._names.find(text, labels.key_line)
                masks = [
                    self._states(name, x.text(), x.line) for x in labels.elements() or [labels]
                ]
                states = masks[0] if len(masks) == 1 else np.any(masks, axis=0)
                condition[name] = Condition.of(self._columns[name], states)
            except FaultError as fault:
                self._faults.add(fault.line, fault.message)
                failed = True
        if failed:
            raise FaultError(item.line, "")
        return condition

    def read_impossible(self, section: Item) -> None:
        for item in section.elements():
            with self._faults.caught():
                when = self.condition(item)
                if all(each.states.all() for each in when.values()):
                    raise FaultError(item.line, "This rules out every row. Name fewer states.")
                if math.prod(len(each.states) for each in when.values()) > MAX_TABLE_CELLS:
                    raise FaultError(
                        item.line, f"These columns have more than {MAX_TABLE_CELLS:,} combinations."
                    )
                self.impossible.append(Impossible(item.line, when))

    def read_table(self, node: str, item: Item, graph: GraphReader) -> ProbabilityTable:
        earlier = len(self._faults)
        fields = item.fields(("probabilities", "given", "rows", "worth", "source"), self._faults)
        for parent in self._names.each(fields.get("given", Item([], 0)), self._faults):
            graph.require(parent, node, fields["given"].line)
        worth, sources = math.inf, _sources(fields, self._faults)
        with self._faults.caught():
            worth = _worth(fields, worth)
        rows, items = [], fields.get("rows", Item([], 0)).elements()
        for row in items:
            with self._faults.caught():
                rows.append(self._row(node, row, worth, graph))
        if "probabilities" in fields:
            with self._faults.caught():
                given = fields["probabilities"]
                rows.append(_Row(given.line, {}, self._probabilities(node, given), worth))
        elif not items and len(self._faults) == earlier:
            raise FaultError(item.key_line, f"Give {node!r} its 'probabilities' or 'rows'.")
        parents = graph.close(node)
        for parsed in rows:
            self._check_possible(node, parsed)
        sizes = tuple(self._columns[name].n_states for name in (*parents, node))
        stated = self._stated(node, parents, rows, item.key_line) if rows else None
        if len(rows) < len(items) + ("probabilities" in fields) or stated is None:
            raise FaultError(item.line, "")
        return ProbabilityTable(node, parents, sizes, stated=stated, sources=sources)

    def _row(self, node: str, item: Item, worth: float, graph: GraphReader) -> _Row:
        fields = item.fields(("when", "then", "worth"), self._faults)
        if "then" not in fields:
            raise FaultError(item.line, f"This row needs 'then', the probabilities of {node!r}.")
        when = probs = None
        with self._faults.caught():
            when = self.condition(fields.get("when", Item({}, item.line)))
            for parent in when:
                graph.require(parent, node, item.line)
        with self._faults.caught():
            probs = self._probabilities(node, fields["then"])
        if when is None or probs is None or node in when:
            raise FaultError(item.line, "")
        return _Row(item.line, when, probs, _worth(fields, worth))

    def _probabilities(self, node: str, item: Item) -> Floats:
        column = self._columns[node]
        probs = np.zeros(column.n_states)
        if isinstance(item.value, dict):
            given = set()
            for label, number in item.value.items():
                if not number.value:
                    raise FaultError(
                        number.key_line,
                        f"{label!r} has no probability. Write 'level: 0.25', with a decimal point.",
                    )
                states = self._states(node, label, number.key_line)
                if states.sum() > 1 or states.argmax() in given:
                    raise FaultError(
                        number.key_line,
                        f"Give each state of {node!r} once, with a probability of its own.",
                    )
                given.add(states.argmax())
                probs[states] = number.number()
        elif len(item.elements()) == column.n_states:
            probs[:] = [number.number() for number in item.elements()]
        else:
            raise FaultError(
                item.line,
                f"{node!r} has {column.n_states} states ({'; '.join(column.states[:12])}), and "
                f"this gives {len(item.elements())} numbers. Give one each, with a decimal point.",
            )
        if probs.min() < 0:
            raise FaultError(item.line, f"A probability of {node!r} is {probs.min():g}, below 0.")
        if abs(probs.sum() - 1) > SUM_TOLERANCE:
            raise FaultError(
                item.line, f"The probabilities of {node!r} add up to {probs.sum():.4g}, not to 1."
            )
        return np.asarray(probs / probs.sum())

    def _check_possible(self, node: str, row: _Row) -> None:
        """A row about the very case that is impossible may not give it a chance."""
        for ruled_out in self.impossible:
            inside = all(
                name in row.when and not (row.when[name].states & ~condition.states).any()
                for name, condition in ruled_out.when.items()
                if name != node
            )
            if node in ruled_out.when and inside and row.probs[ruled_out.when[node].states].any():
                self._faults.add(
                    row.line,
                    f"This gives a chance to a state of {node!r} that line {ruled_out.line} calls "
                    "impossible here. Make it 0, or remove that line.",
                )

    def _stated(
        self, node: str, parents: tuple[str, ...], rows: list[_Row], line: int
    ) -> StatedRows:
        contexts: list[tuple[int, ...]] = []
        repeats = []
        for row in rows:
            choices = [
                np.flatnonzero(row.when[p].states).tolist() if p in row.when else [ANY]
                for p in parents
            ]
            repeats.append(math.prod(map(len, choices)))
            if (len(contexts) + repeats[-1]) * len(row.probs) > MAX_TABLE_CELLS:
                raise FaultError(
                    line,
                    f"The rows of {node!r} stand for more than {MAX_TABLE_CELLS:,} probabilities. "
                    "Leave out of 'when' the parents that do not matter.",
                )
            contexts += itertools.product(*choices)
        origin = np.repeat(np.arange(len(rows)), repeats)
        stated = StatedRows(
            np.array(contexts, dtype=np.int32).reshape(len(contexts), len(parents)),
            np.array([row.probs for row in rows])[origin],
            np.array([row.worth for row in rows])[origin],
        )
        applied = origin[np.broadcast_to(stated.find(list(stated.contexts.T)), origin.shape)]
        for shadowed in np.setdiff1d(origin, applied):
            first = rows[applied[origin == shadowed][0]]
            self._faults.add(
                rows[shadowed].line,
                f"This row of {node!r} never applies: line {first.line} comes first and covers it. "
                "Remove one, or put the narrower row first.",
            )
        return stated


def _worth(fields: Mapping[str, Item], default: float) -> float:
    if "worth" not in fields:
        return default
    worth = fields["worth"].number()
    if worth <= 0:
        raise FaultError(fields["worth"].line, "'worth' is a number of observations, above 0.")
    return worth


def _sources(fields: Mapping[str, Item], faults: Faults) -> tuple[str, ...]:
    items = fields["source"].elements() if "source" in fields else []
    for item in items:
        if item.value not in SOURCES:
            faults.add(item.line, f"A source is one of {', '.join(SOURCES)}; not {item.value!r}.")
    return tuple(str(item.value) for item in items) or ("expert",)


def first_gap(table: ProbabilityTable, columns: Mapping[str, Column]) -> str | None:
    """Words for a case that no stated row covers, if there is one."""
    if len(table.counts) or table.stated is None or (table.stated.contexts == ANY).all(1).any():
        return None
    if table.n_contexts * len(table.parents) > MAX_TABLE_CELLS * 8:
        return (
            f"most of the {table.n_contexts:.3g} combinations of its {len(table.parents)} parents"
        )
    contexts = table.contexts()
    gaps = np.flatnonzero(np.broadcast_to(table.stated_rows(contexts), (table.n_contexts,)) < 0)
    if not len(gaps):
        return None
    case = ", ".join(f"{p}: {columns[p].states[contexts[p][gaps[0]]]}" for p in table.parents)
    return f"{{{case}}}" + (f" and {len(gaps) - 1:,} more" if len(gaps) > 1 else "")
