"""All that kgml asks of pgmpy: other tools' files, its models, and hill climbing."""

import json
import logging
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kgml.census.totals import SUM_TOLERANCE
from kgml.data.arrays import Floats
from kgml.data.columns import Column
from kgml.data.faults import Faults
from kgml.data.schema import Schema
from kgml.data.widening import categorical
from kgml.errors import KgmlError
from kgml.exchange.bif import NOTE, check_dense, identifiers
from kgml.exchange.vendors import Parsed, read_dne, read_xdsl
from kgml.network.graph import parents_first
from kgml.network.network import Network
from kgml.network.structure import Constraints, Edge
from kgml.network.tables import ProbabilityTable, StatedRows, States

_KINDS = {".bif": "BIF", ".net": "NET", ".xdsl": "XDSL", ".dne": "DNET", ".dnet": "DNET"}
FILE_SUFFIXES = (*_KINDS, ".xmlbif", ".bifxml", ".xml")
_IN_R = "In R, save it as BIF with bnlearn's write.bif."
_UNREAD = {
    **dict.fromkeys((".dsc", ".rds", ".rda"), _IN_R),
    ".neta": "In Netica, save it as .dne.",
    ".dsl": "In GeNIe, save it as .xdsl.",
    **dict.fromkeys((".hkb", ".oobn"), "In Hugin, save it as .net."),
    **dict.fromkeys((".uai", ".cmpx", ".pgmx", ".xbl"), "Save it as BIF or XMLBIF."),
}
MAX_SEARCH_COLUMNS = 100
_SEARCH_ROWS = 20_000
_SEARCH_STATES = 32  # rarer states are pooled for the search, whose counts are dense
_COMMENT = re.compile(r'("[^"\n]*")|/\*.*?\*/|//[^\n]*', re.DOTALL)


@contextmanager
def _quiet() -> Iterator[None]:
    """pgmpy reports on its own future, and on how it guessed types, as it goes."""
    earlier = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(earlier)


def network_suffix(path: str) -> str:
    """What a file's name says of its format. One that kgml cannot read is refused."""
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if suffix in _UNREAD:
        raise KgmlError(f"kgml does not read {suffix} networks such as {path}. {_UNREAD[suffix]}")
    return suffix


def read_network_file(text: str, suffix: str, name: str) -> Network:
    """Read another tool's file. One that kgml wrote gets its own names and bins back."""
    if not text.strip():
        raise KgmlError(f"{name} is empty. Save the network again.")
    kind = _KINDS.get(suffix, "XMLBIF")
    if text.lstrip().startswith("<"):
        kind = "XDSL" if "<smile" in text else "XMLBIF"
        text = re.sub(r"^\s*<\?xml[^>]*>", "", text)
    readers = {"BIF": _bif, "NET": _net, "XMLBIF": _xmlbif, "XDSL": read_xdsl, "DNET": read_dne}
    try:
        if "<!ENTITY" in text:
            raise KgmlError("it defines XML entities, which kgml does not read. Write them out.")
        parsed = readers[kind](text)
        note = re.search(rf"^{NOTE}(.*)$", text, re.MULTILINE)
        schema = Schema.from_json(json.loads(note[1])) if note else None
    except KgmlError as error:
        raise KgmlError(f"{name}: {error}") from None
    except Exception as error:  # the readers fail in whatever way the text leads them to
        raise KgmlError(
            f"{name} cannot be read as {kind} ({type(error).__name__}: {error}). Check that it is "
            "whole, and that every state in its tables is declared."
        ) from error
    states = parsed.states
    columns: dict[str, Column] = {node: categorical(node, own) for node, own in states.items()}
    if schema is not None:
        for node, column in zip(identifiers(schema.names), schema.columns, strict=True):
            if states.get(node) == identifiers(column.states):  # else it has been edited since
                columns[node] = column
    network = _network(
        name, columns, parsed.parents, parsed.values, schema.target if schema else None
    )
    return replace(network, about={"intervals": parsed.intervals})


@cache
def _bif_reader() -> Any:
    """pgmpy's reader, but building its grammars only once: they take a second."""
    from pgmpy.readwrite import BIFReader

    def once(method: Any) -> Any:
        grammar = method(None)
        return lambda self: grammar

    names = ("get_variable_grammar", "get_probability_grammar")
    return type("Reader", (BIFReader,), {name: once(getattr(BIFReader, name)) for name in names})


@_quiet()
def _bif(text: str) -> Parsed:
    # The reader ends a block at the first "}" that ends a line, and misses one that does not.
    text = _COMMENT.sub(lambda match: match[1] or "", text)
    text = re.sub(r"\bproperty\s[^;]*;|\bnetwork\s[^{]*\{", "", text)
    text = re.sub(r"\}\s*;", "};", text)
    text = re.sub(r"\}(?!;)", "}\n", text)
    if re.search(r"[{;]\s*default\s", text):
        raise KgmlError("it has a 'default' row, which pgmpy misreads. Write every row out.")
    reader = _bif_reader()(string=text)
    return Parsed(reader.variable_states, reader.variable_parents, reader.variable_cpds)


@_quiet()
def _xmlbif(text: str) -> Parsed:
    from pgmpy.readwrite import XMLBIFReader

    reader = XMLBIFReader(string=text)
    return Parsed(reader.variable_states, reader.variable_parents, reader.variable_CPD)


@_quiet()
def _net(text: str) -> Parsed:
    from pgmpy.readwrite import NETReader

    # The reader splits states at spaces and brackets, and stops a table at a % comment.
    quoted: dict[str, str] = {}

    def stand_in(match: re.Match[str]) -> str:
        if match[1] is None:
            return ""
        key = f"s{len(quoted)}"
        quoted[key] = match[1]
        return f' "{key}" '

    def bare_states(match: re.Match[str]) -> str:  # pyAgrum puts no quotes around them
        return match[1] + re.sub(r"(\S+)", stand_in, match[2])

    text = re.sub(r'"([^"]*)"|%[^\n]*', stand_in, text)
    reader = NETReader(string=re.sub(r'(\bstates\s*=\s*\()([^"]*?)(?=\)\s*;)', bare_states, text))
    states = {node: [quoted[s] for s in keys] for node, keys in reader.variable_states.items()}
    parents = {node: list(own) for node, own in reader.variable_parents.items()}
    return Parsed(states, parents, reader.variable_cpds)


def _network(
    name: str,
    columns: Mapping[str, Column],
    parents: Mapping[str, Sequence[str]],
    values: Mapping[str, Floats],
    target: str | None,
) -> Network:
    """Check and assemble. `values` are (states, contexts), the last parent changing fastest."""
    faults, tables = Faults(name), {}
    if not columns:
        faults.add(0, "It has no variables. Check that it is a network, and whole.")
    for node in {x for child, own in parents.items() for x in (child, *own)} - columns.keys():
        faults.add(0, f"A table mentions {node!r}, which is not declared as a variable.")
    faults.raise_if_any()
    for node, column in columns.items():
        if len(set(column.states)) < column.n_states:
            faults.add(0, f"Two states of {node!r} have the same name. Rename one.")
        if node not in values:
            faults.add(0, f"{node!r} has no table. Check that the file is whole.")
            continue
        family = [columns[member] for member in (*parents[node], node)]
        table = ProbabilityTable(
            column.name, tuple(c.name for c in family[:-1]), tuple(c.n_states for c in family)
        )
        probs = np.asarray(values[node], dtype=np.float64).T
        if probs.shape != (table.n_contexts, table.n_states):
            wanted = table.n_contexts * table.n_states
            faults.add(0, f"The table of {node!r} has {probs.size} numbers, not {wanted}.")
            continue
        contexts = np.array([table.contexts()[p] for p in table.parents], dtype=np.int32)
        contexts = contexts.reshape(-1, table.n_contexts).T
        sums = probs.sum(axis=1)
        for row in np.flatnonzero(~(abs(sums - 1) <= SUM_TOLERANCE) | (probs < 0).any(axis=1))[:3]:
            case = ", ".join(c.states[i] for c, i in zip(family, contexts[row], strict=False))
            faults.add(
                0,
                f"The probabilities of {node!r}{f' given ({case})' if case else ''} must be 0 or "
                f"more and add up to 1; they add up to {sums[row]:.4g}.",
            )
        if not faults:
            stated = StatedRows(contexts, probs / sums[:, None], np.full(len(probs), np.inf))
            tables[column.name] = replace(table, stated=stated, sources=("expert",))
    faults.raise_if_any()
    order = parents_first({node: table.parents for node, table in tables.items()})
    schema = Schema(tuple(columns.values()), target if target in tables else None)
    return Network(schema, {node: tables[node] for node in order})


def to_pgmpy(network: Network) -> Any:
    """A pgmpy `DiscreteBayesianNetwork` with the same names and probabilities."""
    check_dense(network)
    with _quiet():
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork

    model = DiscreteBayesianNetwork()
    model.add_nodes_from(network.schema.names)
    model.graph["kgml"] = network.schema.to_json()
    for node, table in network.tables.items():
        model.add_edges_from((parent, node) for parent in table.parents)
        states = {name: list(network.schema[name].states) for name in table.family}
        given = {"evidence": list(table.parents), "evidence_card": list(table.sizes[:-1])}
        model.add_cpds(
            TabularCPD(node, table.n_states, table.dense().T, state_names=states, **given)
        )
    return model


def from_pgmpy(model: Any, target: str | None = None) -> Network:
    """The network of a pgmpy `DiscreteBayesianNetwork`. Integer states stay integers."""
    name = "The pgmpy model"
    cpds = {str(cpd.variable): cpd for cpd in getattr(model, "cpds", ())}
    if not cpds or not all(hasattr(cpd, "state_names") for cpd in cpds.values()):
        raise KgmlError(
            f"{name} must be a DiscreteBayesianNetwork with a TabularCPD for each node."
        )
    lacking = [node for node in map(str, model.nodes) if node not in cpds]
    if lacking:
        raise KgmlError(f"{name} has no table for {lacking[0]!r}. Add one with add_cpds.")
    states = {node: cpds[node].state_names[cpds[node].variable] for node in map(str, model.nodes)}
    columns: dict[str, Column] = {n: categorical(n, [*map(str, own)]) for n, own in states.items()}
    if "kgml" in model.graph:
        schema = Schema.from_json(model.graph["kgml"])
        target = target or schema.target
        columns |= {c.name: c for c in schema.columns if list(c.states) == states.get(c.name)}
    for node, cpd in cpds.items():
        for parent in cpd.variables[1:]:
            if cpd.state_names[parent] != states.get(str(parent)):
                raise KgmlError(
                    f"In the pgmpy model, the table of {node!r} has other states for {parent!r} "
                    "than that node's own table. Give both the same state_names."
                )
    if target is not None:
        Schema(tuple(columns.values())).index(target)
    parents = {node: [*map(str, cpd.variables[1:])] for node, cpd in cpds.items()}
    return _network(name, columns, parents, {n: c.get_values() for n, c in cpds.items()}, target)


def check_search_size(n_columns: int) -> None:
    if n_columns > MAX_SEARCH_COLUMNS:
        raise KgmlError(
            f"Hill climbing takes up to {MAX_SEARCH_COLUMNS} columns, and there are {n_columns:,}. "
            "Use --structure kdb, or --ignore some."
        )


def climb_hill(rows: States, constraints: Constraints, max_parents: int | None) -> list[Edge]:
    """The edges that hill climbing on the BIC score adds to the required ones."""
    check_search_size(len(rows))
    # Numbered names keep pgmpy's sets in the same order in every process, and ties with them.
    names, numbers = list(rows), {name: number for number, name in enumerate(rows)}
    columns = {}
    for name, codes in rows.items():
        values = pd.Series(codes[:_SEARCH_ROWS])
        common = values.isin(values.value_counts().index[: _SEARCH_STATES - 1])
        columns[numbers[name]] = values.where(common, -2).astype("category")
    # As objects the names stay Python's integers. pandas 2 cannot unstack by NumPy's.
    frame = pd.DataFrame(columns, columns=pd.Index(list(columns), dtype=object))
    required = {(numbers[a], numbers[b]) for a, b in constraints.required}
    forbidden = {
        (numbers[a], numbers[b]) for a in names for b in names if not constraints.allow(a, b)
    }
    with _quiet():
        from pgmpy.causal_discovery import ExpertKnowledge, HillClimbSearch

        search = HillClimbSearch(
            scoring_method="bic-d",
            max_indegree=max_parents,
            expert_knowledge=ExpertKnowledge(list(forbidden - required), list(required)),
            return_type="dag",
            show_progress=False,
        ).fit(frame)
    return [(names[a], names[b]) for a, b in sorted(set(search.causal_graph_.edges) - required)]
