"""Open what an expert wrote or another tool saved, and check it against the data."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from kgml.census.cells import build_marginal
from kgml.census.choices import Marginals, Published, open_marginals
from kgml.census.files import read_marginals
from kgml.census.marginal import Marginal
from kgml.census.totals import Cell
from kgml.data.bands import inner_edges, parse_band
from kgml.data.columns import Categorical, Column, Numeric
from kgml.data.faults import FaultError, Faults
from kgml.data.formats.streams import read_text
from kgml.data.grid import fit_bands
from kgml.data.roles import Roles, choose_columns
from kgml.data.saving import shown_name
from kgml.data.schema import fit_schema
from kgml.data.table import ReadOptions, Table
from kgml.data.widening import with_cuts
from kgml.errors import KgmlError, suggestion
from kgml.exchange.pgmpy_adapter import FILE_SUFFIXES, network_suffix, read_network_file
from kgml.facts.fact import Fact, Trend
from kgml.network.network import Network
from kgml.network.structure import Constraints
from kgml.network.tables import ProbabilityTable, Tilt
from kgml.spec.columns import Declared, Names, declared_by, read_column
from kgml.spec.document import Item, parse
from kgml.spec.facts import FactReader, conditions_in, with_absent_level
from kgml.spec.graph import GraphReader
from kgml.spec.tables import TableReader, first_gap

logger = logging.getLogger(__name__)

MAX_CHARACTERS = 50_000_000
_SECTIONS = (
    "target", "columns", "graph", "edges", "tables", "marginals", "facts", "impossible",
    "selection",
)  # fmt: skip


@dataclass(frozen=True)
class Spec:
    """A spec that has been opened, but not yet checked against any data."""

    faults: Faults
    target: str | None = None
    declared: Mapping[str, Declared] = field(default_factory=dict)
    sections: Mapping[str, Item] = field(default_factory=dict)  # of a YAML file
    lenient: bool = False  # for a caller that reports conflicts itself: marginals may clash
    network: Network | None = None  # of any other kind
    file: Path | None = None

    @property
    def categorical(self) -> tuple[str, ...]:
        """The columns to read from a file as text, so that 01 stays 01."""
        return tuple(
            n
            for n, d in self.declared.items()
            if isinstance(d.column, Categorical) and not d.intervals
        )

    @property
    def numeric(self) -> tuple[str, ...]:
        return tuple(n for n, d in self.declared.items() if isinstance(d.column, Numeric))

    def with_declared_target(self, table: Table, roles: Roles) -> Roles:
        """Where no option names the target's kind, the spec's levels or cuts for it do."""
        target = table.column(roles.target)
        if target in map(table.find, (*roles.categorical, *roles.numeric)):
            return roles
        if target in map(table.find, self.numeric):
            return replace(roles, numeric=(*roles.numeric, roles.target))
        return roles.of_classes if target in map(table.find, self.categorical) else roles


SpecLike: TypeAlias = str | os.PathLike[str] | Network | Spec


@dataclass(frozen=True)
class Knowledge:
    """A spec and marginals, checked, and in the data's own spelling of the columns."""

    name: str  # of the spec, for messages
    columns: Mapping[str, Column]  # the data's and the spec's, with the states that both need
    mentioned: tuple[str, ...] = ()  # the columns that the spec or a marginal speaks of
    constraints: Constraints = field(default_factory=Constraints)
    tables: Mapping[str, ProbabilityTable] = field(default_factory=dict)  # the expert's
    marginals: tuple[Marginal, ...] = ()
    impossible: tuple[Tilt, ...] = ()  # zero at the combinations that cannot occur
    selection: tuple[str, ...] = ()  # the columns that decided which rows are in the data
    facts: tuple[Fact | Trend, ...] = ()
    never: tuple[Fact, ...] = ()  # what is impossible, as shares of 0


def open_spec(source: SpecLike | None, encoding: str | None = None) -> Spec:
    """Open kgml's YAML, another tool's network file, or a kgml network, saved or not."""
    if source is None or isinstance(source, Spec):
        return source or Spec(Faults("the spec"))
    if isinstance(source, Network):
        return _network_spec("the network", source)
    if not isinstance(source, str | os.PathLike):
        raise KgmlError(f"A spec is a path or a kgml network, not {type(source).__name__}.")
    shown, file = shown_name(source), Path(source)
    if file.is_dir():
        return _network_spec(shown, Network.load(source), file / "network.safetensors")
    suffix = network_suffix(shown)
    text = read_text(source, limit=MAX_CHARACTERS, encoding=encoding)
    if suffix in FILE_SUFFIXES:
        return _network_spec(shown, read_network_file(text, suffix, shown), file)

    faults = Faults(shown)
    document = parse(text, faults)
    if not isinstance(document.value, dict) or not document.value:
        raise KgmlError(
            f"{source} is not a spec: it has none of the sections {', '.join(_SECTIONS)}. Another "
            f"tool's network has a name that ends in one of {', '.join(FILE_SUFFIXES)}."
        )
    sections = document.fields(_SECTIONS, faults)
    target, declared = None, {}
    with faults.caught():
        target = sections["target"].text() if "target" in sections else None
    for name, item in _entries(sections, "columns", faults).items():
        with faults.caught():
            declared[name] = read_column(name, item, faults)
    return Spec(faults, target, declared, sections, file=file)


def _network_spec(name: str, network: Network, file: Path | None = None) -> Spec:
    network, declared = declared_by(network)
    return Spec(Faults(name), network.schema.target, declared, network=network, file=file)


def _entries(sections: Mapping[str, Item], name: str, faults: Faults) -> dict[str, Item]:
    with faults.caught():
        return sections[name].entries() if name in sections else {}
    return {}


def seen_columns(sample: pd.DataFrame, roles: Roles) -> dict[str, Column]:
    """Every column that knowledge may speak of, a constant one too, fitted to `sample`."""
    kinds = choose_columns(sample, replace(roles, keep=tuple(sample.columns)))
    target = fit_bands(roles.target, sample[roles.target]) if roles.is_amount else roles.target
    return {column.name: column for column in fit_schema(sample, target, kinds).columns}


def read_knowledge(
    seen: Mapping[str, Column] | None,
    spec: SpecLike | None = None,
    marginals: Marginals = (),
    options: ReadOptions | None = None,
) -> Knowledge:
    """Check a spec and marginal tables against the data's columns, or None if there is no data.

    All of a spec's faults are raised together.
    """
    return _Reader(open_spec(spec, (options or ReadOptions()).encoding), seen).read(
        marginals, options
    )


class _Reader:
    def __init__(self, spec: Spec, seen: Mapping[str, Column] | None) -> None:
        self._spec, self._faults, self._seen = spec, spec.faults.copy(), seen or {}
        self._has_data = seen is not None
        self._table_items = _entries(spec.sections, "tables", self._faults)
        self._columns = dict(self._seen)
        self._lines: dict[str, int] = {}  # of the declared columns
        self._spelling: dict[str, str] = {}
        in_data, with_table = Names(self._seen), Names(self._table_items)
        for written, declared in spec.declared.items():
            name = self._spelling[written] = in_data.get(written) or written
            has_table = spec.network is not None or with_table.get(written) is not None
            column = declared.meet(self._seen.get(name), has_table=has_table, faults=self._faults)
            self._columns[name], self._lines[name] = replace(column, name=name), declared.line
        broken = _entries(spec.sections, "columns", self._faults).keys() - spec.declared.keys()
        self._names = Names(self._columns, broken)
        self._marginals: list[Marginal] = []
        self._any_column = not (self._columns or broken)  # then the marginals bring their own

    def _section(self, name: str) -> Item:
        return self._spec.sections.get(name, Item("", 0))

    def read(self, sources: Marginals, options: ReadOptions | None) -> Knowledge:
        faults = self._faults
        files = open_marginals(sources, options=options)
        self._read_marginals(files)
        banded = [c.name for m in self._marginals for c in m.columns if isinstance(c, Numeric)]
        if len(set(banded)) < len(banded):
            self._read_marginals(files)  # a later table may hold numbers outside an earlier's bands
        self._add_absent_levels()
        self._cut_at_conditions()

        graph, reader = (
            GraphReader(self._names, faults),
            TableReader(self._columns, self._names, faults),
        )
        with faults.caught():
            graph.read_graph(self._section("graph"))
        with faults.caught():
            graph.read_edges(self._section("edges"))
        reader.read_impossible(self._section("impossible"))
        tables = self._read_tables(reader, graph)
        fact_reader = FactReader(self._columns, self._names, reader.condition, faults)
        facts: tuple[Fact | Trend, ...] = ()
        with faults.caught():
            facts = fact_reader.read(self._section("facts"), reader.impossible)
        selection = self._names.each(self._section("selection"), faults)
        if self._spec.target is not None and "target" in self._spec.sections:
            with faults.caught():
                self._names.find(self._spec.target, self._section("target").line)
        constraints = graph.constraints()
        self._check_complete(tables)
        faults.raise_if_any()
        published = (name for marginal in self._marginals for name in marginal.names)
        return Knowledge(
            faults.name,
            self._columns,
            tuple(dict.fromkeys([*self._lines, *self._names.used, *published])),
            constraints,
            tables,
            tuple(self._marginals),
            tuple(ruled_out.tilt() for ruled_out in reader.impossible),
            tuple(selection),
            facts,
            tuple(map(fact_reader.never, reader.impossible)),
        )

    def _read_marginals(self, files: Sequence[Published]) -> None:
        self._marginals = []
        for item in self._section("marginals").elements():
            with self._faults.caught():
                self._add(self._inline_marginal(item))
        try:
            for table in read_marginals(files, self._columns, self._lines, self._any_column):
                self._add(table)
        except KgmlError:
            self._faults.raise_if_any()  # a fault in the spec may well be the cause
            raise
        if self._any_column:
            self._names = Names(self._columns)

    def _add(self, marginal: Marginal) -> None:
        self._marginals.append(marginal)
        for own in marginal.columns:
            if own.name not in self._lines:
                self._columns[own.name] = marginal.widen(self._columns.get(own.name, own))

    def _inline_marginal(self, item: Item) -> Marginal:
        fields = item.fields(("columns", "counts", "shares"), self._faults)
        if "columns" not in fields or len(fields) != 2 or not fields["columns"].value:
            raise FaultError(item.line, "A marginal has 'columns', and 'counts' or 'shares'.")
        for text in (x.text() for x in fields["columns"].elements() if self._any_column):
            self._columns.setdefault(self._names.get(text) or text, Categorical(text, ()))
            self._names = Names(self._columns)
        names = self._names.each(fields["columns"], self._faults)
        if len(names) < len(fields["columns"].elements()):
            raise FaultError(item.line, "")

        def cells(part: Item, labels: tuple[str, ...]) -> Iterator[Cell]:
            if len(labels) == len(names):
                yield part.key_line, labels, part.number()
            else:
                for label, inner in part.entries().items():
                    yield from cells(inner, (*labels, label))

        found = list(cells(fields["counts" if "counts" in fields else "shares"], ()))
        columns = [self._columns[name] for name in names]
        name = f"{self._faults.name}, line {item.line}"
        counts = "counts" in fields
        return build_marginal(name, columns, self._lines, found, counts, self._faults, item.line)

    def _add_absent_levels(self) -> None:
        target = self._spec.target and self._names.get(self._spec.target)
        for condition in conditions_in(self._section("facts")):
            for text, item in condition.items():
                name = self._names.get(text)
                # The spec's own columns are complete, and a new class is more likely a slip.
                if name is None or name in self._lines or name == target:
                    continue
                for label in (x.value for x in item.elements() if isinstance(x.value, str)):
                    column = self._columns[name]
                    self._columns[name] = with_absent_level(column, label, self._faults.name)

    def _cut_at_conditions(self) -> None:
        """Cut the data's numeric columns wherever a condition's band begins or ends."""
        conditions: list[Any] = [item.value for item in self._section("impossible").elements()]
        conditions += conditions_in(self._section("facts"))
        for table in self._table_items.values():
            rows = table.value.get("rows") if isinstance(table.value, dict) else None
            for row in rows.elements() if rows else ():
                if isinstance(row.value, dict) and "when" in row.value:
                    conditions.append(row.value["when"].value)
        labels: dict[str, set[str]] = {}
        for condition in (entries for entries in conditions if isinstance(entries, dict)):
            for text, item in condition.items():
                name = self._names.get(text)
                if name is not None and name not in self._lines:
                    found = labels.setdefault(name, set())
                    found |= {x.value for x in item.elements() if isinstance(x.value, str)}
        for name, found in labels.items():
            column = self._columns[name]
            if isinstance(column, Numeric):
                bands = [band for band in map(parse_band, found) if band is not None]
                starts = [band.start(column.decimals) for band in bands]
                edges = [
                    inner_edges(column, *band.edges(column.decimals, starts)) for band in bands
                ]
                # A band that holds all the rows must still be told from what lies beyond them.
                whole = (
                    b for b, own in zip(bands, edges, strict=True) if own == (-math.inf, math.inf)
                )
                edges += [band.edges(column.decimals, starts) for band in list(whole)]
                self._columns[name] = with_cuts(column, [edge for pair in edges for edge in pair])

    def _read_tables(self, reader: TableReader, graph: GraphReader) -> dict[str, ProbabilityTable]:
        tables = {}
        if self._spec.network is not None:
            for table in self._spec.network.tables.values():
                table = table.renamed(self._spelling)
                for parent in table.parents:
                    graph.require(parent, table.node, 0)
                graph.close(table.node)
                tables[table.node] = table
        for text, item in self._table_items.items():
            with self._faults.caught():
                node = self._names.find(text, item.key_line)
                if isinstance(self._columns[node], Numeric) and node not in self._lines:
                    raise FaultError(
                        item.key_line, f"{node!r} holds numbers. Give its cuts under 'columns'."
                    )
                tables[node] = reader.read_table(node, item, graph)
        return tables

    def _check_complete(self, tables: Mapping[str, ProbabilityTable]) -> None:
        """What the data lacks, the spec or a marginal has to give."""
        written = {self._names.get(text): item for text, item in self._table_items.items()}
        published = {name for marginal in self._marginals for name in marginal.names}
        absent = [name for name in self._lines if name not in self._seen]
        for name in absent:
            gap = first_gap(tables[name], self._columns) if name in tables else None
            if gap:
                self._faults.add(
                    written[name].key_line if name in written else 0,
                    f"The table of {name!r} has no row for {gap}, and there is no data to count "
                    "from. Add rows, or 'probabilities' for all other cases.",
                )
            elif name not in tables and name not in written and name not in published:
                hint = suggestion(name, self._seen) if self._has_data else "Add one, or give data."
                where = "is not in the data and has no table" if self._has_data else "has no table"
                self._faults.add(self._lines[name], f"{name!r} {where}. {hint}")
        if absent and self._has_data and not self._faults:
            logger.info(
                f"The data lacks {', '.join(map(repr, absent))}, so the spec alone describes that "
                "part of the network."
            )
