"""A network from rows, a spec and marginal tables, in any mix."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from kgml.census.choices import Marginals, Where, Within, open_marginals
from kgml.census.labels import check_other_names
from kgml.data.columns import Categorical, Column
from kgml.data.roles import (
    Roles,
    as_roles,
    check_strata,
    choose_columns,
    open_for_model,
    open_labelled,
    row_weights,
)
from kgml.data.schema import Schema
from kgml.data.table import ReadOptions, Table, TableLike, open_table
from kgml.errors import KgmlError
from kgml.exchange.pgmpy_adapter import MAX_SEARCH_COLUMNS, check_search_size
from kgml.facts.fact import Trend
from kgml.facts.mean_fact import MeanFact
from kgml.learning.adjusting import meet_marginals
from kgml.learning.counting import count, raking_factors, with_all_states
from kgml.learning.editing import Draft, check_tilt_size
from kgml.learning.fact_tables import as_marginals
from kgml.learning.grounding import grounded
from kgml.learning.moves import warn_of_moves
from kgml.learning.shaping import Search, check_search, learn_shape
from kgml.network.fitting import sample_states
from kgml.network.graph import parents_first, with_ancestors
from kgml.network.network import Network
from kgml.network.tables import ProbabilityTable
from kgml.notes import each_note_once
from kgml.spec.columns import Names
from kgml.spec.reading import (
    Knowledge,
    Spec,
    SpecLike,
    open_spec,
    read_knowledge,
    seen_columns,
)
from kgml.spec.tables import first_gap

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 200_000  # these choose the bins
_DESIGN_ROLES = ("weight", "group", "strata")


@each_note_once()
def learn(
    data: TableLike | None = None,
    target: str | Roles | None = None,
    *,
    k: int | None = None,
    structure: Search | None = None,
    spec: SpecLike | None = None,
    marginals: Marginals = (),
    where: Where = None,
    within: Within = None,
    biased: bool | None = None,
    options: ReadOptions | None = None,
    seed: int = 0,
) -> Network:
    """Learn a Bayesian network that generates rows like the population's.

    It is only as unbiased as what goes into it: a graph alone corrects nothing. A target
    of over 20 different numbers is an amount, which it holds in about a dozen bands.

    Args:
        data: Rows to count, streamed. A complete spec needs none.
        target: The column to predict, or the roles of several. The spec may name it instead.
        k: The most parents that a column learns, besides the target in KDB. By default it is
            chosen, like the smoothing, on held-out rows.
        structure: nb, tan, kdb (the default) or hill-climb, around the edges that the spec settles.
        spec: kgml's YAML, another tool's network file, or a kgml network.
        marginals: Tables of counts or shares that generated rows must meet.
        where: The part of those tables to read, as in `{"geo": "AT", "age": "18+"}`.
        within: The columns within each of whose levels the published shares add up to 100%.
        biased: Whether `data` is a biased sample. It is taken to be with marginals or facts, or if
            the spec names selection columns. This decides the tables' sources and the warnings.
        options: How to read text files.
        seed: Chooses the rows that bins, graph and smoothing are judged on.
    """
    check_search(structure, k)
    opened = open_spec(spec, (options or ReadOptions()).encoding)
    marginals = open_marginals(marginals, where, within, options)
    target = opened.target if target is None else target
    roles = None if target is None else as_roles(target)
    if data is not None:
        if roles is None:
            raise KgmlError("Give --target COL, the column to predict.")
        table = open_table(data, options)
        width = len(table.columns) - len(roles.set_aside)
        # By the header alone, where identifiers and constants can hardly explain the excess.
        if structure == "hill-climb" and width > 2 * MAX_SEARCH_COLUMNS:
            check_search_size(width)
        table, roles = _open(table, roles, opened)
        check_strata(table, roles)
        sample = _labelled_sample(table, roles, seed)
        if structure == "hill-climb" and width > MAX_SEARCH_COLUMNS:
            check_search_size(1 + len(choose_columns(sample, roles)))
        seen = seen_columns(sample, roles)
        if table.n_rows > _SAMPLE_ROWS:
            seen = with_all_states(seen, table, roles)
        seen = {name: table.with_its_codes(column) for name, column in seen.items()}
        knowledge = read_knowledge(seen, opened, marginals, options)
        _check_levels(knowledge, seen, sample, opened)
        rows = [(table.name, sample, row_weights(sample, roles.weight))]
        knowledge = grounded(knowledge, rows, logger.info if biased is False else logger.warning)
        network = _from_rows(table, sample, roles, knowledge, structure, k, biased, seed)
        _warn_of_bias(network, knowledge, biased, table.name)
    elif spec is None and not marginals:
        raise KgmlError("There is nothing to learn from. Give a table, --spec or --marginals.")
    elif (k, structure, biased) != (None,) * 3 or (roles and roles != Roles(roles.target)):
        raise KgmlError(
            "--k, --structure, --biased and the column options act on rows, and there are none. "
            "Give a table, or leave them out."
        )
    else:
        knowledge = grounded(read_knowledge(None, opened, marginals, options))
        network = _from_knowledge(knowledge, roles.target if roles else None, opened.network)
    return _adjusted(network, knowledge, opened.lenient)


def _open(table: Table, roles: Roles, spec: Spec) -> tuple[Table, Roles]:
    """Read the columns that the spec declares as it declares them."""
    if table.find(roles.target) is None and roles.target == spec.target:
        raise KgmlError(
            f"{spec.faults.name} has the target {roles.target!r}, which {table.name} lacks. Mend "
            "the spec, or name another with --target."
        )
    table, roles = open_for_model(table, spec.with_declared_target(table, roles))

    def declared(names: Sequence[str]) -> list[str]:
        return [own for own in map(table.find, names) if own and own != roles.target]

    levels, numbers = declared(spec.categorical), declared(spec.numeric)
    clash = set(levels) & {*roles.numeric, *roles.set_aside}
    clash |= set(numbers) & {*roles.categorical, *roles.set_aside, *roles.design_columns}
    if clash:
        raise KgmlError(
            f"{spec.faults.name} declares {min(clash)!r}, and a column option gives it another "
            "role. Remove one of the two."
        )
    categorical, numeric = (*roles.categorical, *levels), (*roles.numeric, *numbers)
    roles = replace(roles, categorical=categorical, numeric=numeric)
    return open_labelled(table, roles, amounts=True)


def _labelled_sample(table: Table, roles: Roles, seed: int) -> pd.DataFrame:
    sample = table.sample(_SAMPLE_ROWS, seed).dropna(subset=[roles.target])
    if sample.empty:
        raise KgmlError(f"No row of {table.name} has a value for {roles.target!r}.")
    return sample


def _check_levels(
    knowledge: Knowledge, seen: Mapping[str, Column], sample: pd.DataFrame, spec: Spec
) -> None:
    declared = Names(spec.declared)  # a spec vouches for the levels that it lists
    for marginal in knowledge.marginals:
        for own in marginal.columns:
            column = None if declared.get(own.name) else seen.get(own.name)
            if isinstance(own, Categorical) and isinstance(column, Categorical):
                check_other_names(marginal.name, own, column, sample[own.name])


def _from_rows(
    table: Table,
    sample: pd.DataFrame,
    roles: Roles,
    knowledge: Knowledge,
    structure: Search | None,
    k: int | None,
    biased: bool | None,
    seed: int,
) -> Network:
    useful = choose_columns(sample, replace(roles, keep=(*roles.keep, *knowledge.mentioned)))
    wanted = {roles.target, *useful, *knowledge.mentioned}
    schema = Schema(tuple(c for c in knowledge.columns.values() if c.name in wanted), roles.target)
    if len(schema.classes) < 2:
        raise KgmlError(
            f"The target {roles.target!r} has only one class in {table.name}, "
            f"{schema.classes[0]!r}. Add rows of another class, or give its share with --marginals."
        )
    for marginal in knowledge.marginals:  # before the rows are counted
        check_tilt_size(math.prod(schema[name].n_states for name in marginal.names), marginal.name)
    whole_graph = knowledge.constraints.closed >= wanted
    if whole_graph and (k, structure) != (None, None):
        raise KgmlError(
            f"{knowledge.name} settles the whole graph, so --k and --structure have nothing to "
            "choose. Leave them out."
        )
    if biased is False and knowledge.selection:
        logger.info(f"{table.name} is unbiased, so the spec's selection columns play no part.")
        knowledge = replace(knowledge, selection=())
    biased = (
        bool(knowledge.selection or knowledge.marginals or knowledge.facts)
        if biased is None
        else biased
    )

    rng = np.random.default_rng(seed)
    shape = learn_shape(
        sample_states(schema.encode(sample), schema, rng),
        schema,
        knowledge,
        structure or "kdb",
        k,
        rng,
    )
    targets = [marginal.on(schema) for marginal in knowledge.marginals]
    raking = raking_factors(sample, roles, schema, targets)
    source = "biased rows" if biased else "reference"
    counted = count(table, roles, schema, shape, knowledge, raking, source)

    tables = {}
    for node, own in counted.tables.items():
        expert = knowledge.tables.get(node)
        if expert is None:
            tables[node] = own if len(own.counts) else replace(own, sources=())
        elif _is_final(expert, knowledge) or not len(own.counts):
            tables[node] = replace(expert, unit=0.0)  # these rows are not in its counts
        else:
            sources = tuple(dict.fromkeys((*expert.sources, *own.sources)))
            stated = expert.stated
            if biased and stated is not None:  # `worth` weighs an expert against unbiased rows only
                stated = replace(stated, worth=np.full_like(stated.worth, np.inf))
            tables[node] = replace(own, stated=stated, sources=sources)
    if not any(own.unit for own in tables.values()):
        logger.info(f"{knowledge.name} fixes every table, so no row of {table.name} is counted.")
    about: dict[str, Any] = {"structure": "given" if whole_graph else structure or "kdb"}
    about |= {
        "k": k if whole_graph or structure == "hill-climb" else shape.k,
        "rows": counted.n_rows,
    }
    # So that a check of generated rows weighs and groups the real ones in the same way.
    about |= {role: getattr(roles, role) for role in _DESIGN_ROLES if getattr(roles, role)}
    return Network(schema, tables, counted.rows, counted.mean_weight, about)


def _is_final(expert: ProbabilityTable, knowledge: Knowledge) -> bool:
    """Whether the table leaves nothing for counts to fill in or to refine."""
    if expert.stated is None or len(expert.counts) or expert.tilts:
        return True
    return bool(np.isinf(expert.stated.worth).all()) and not first_gap(expert, knowledge.columns)


def _from_knowledge(knowledge: Knowledge, target: str | None, earlier: Network | None) -> Network:
    if not knowledge.columns:
        raise KgmlError(f"{knowledge.name} declares no columns. Add some, or give a table.")
    schema = Schema(tuple(knowledge.columns.values()))
    if target is not None:
        schema = replace(schema, target=schema[Names(schema.names).get(target) or target].name)
    tables, graph = {}, knowledge.constraints.start(schema.names)
    for node in parents_first(graph):
        sizes = tuple(schema[name].n_states for name in (*graph[node], node))
        tables[node] = knowledge.tables.get(node, ProbabilityTable(node, tuple(graph[node]), sizes))
    about = {"structure": "given", "k": None, "rows": None}
    if earlier is None:
        return Network(schema, tables, about=about)
    about |= {key: earlier.about.get(key, value) for key, value in about.items()}
    about |= {role: earlier.about[role] for role in _DESIGN_ROLES if role in earlier.about}
    return replace(earlier, schema=schema, tables=tables, about=about)


def _adjusted(network: Network, knowledge: Knowledge, lenient: bool) -> Network:
    draft = Draft(network.tables, knowledge.constraints.forbidden)
    for zeros in knowledge.impossible:
        draft.forbid(zeros)
    possible = draft.copy()
    reports: list[dict[str, Any]] = []
    targets = [marginal.on(network.schema) for marginal in knowledge.marginals]
    means = [
        fact
        for fact in knowledge.facts
        if isinstance(fact, MeanFact) or (isinstance(fact, Trend) and fact.level is None)
    ]
    if means:
        raise KgmlError(
            f"{knowledge.name}, line {means[0].line}: a network holds shares, and cannot meet a "
            "fact on a mean. Give the shares of some bands, or use `kgml correct`."
        )
    if knowledge.facts:
        targets += as_marginals(knowledge.facts, targets, draft, network.schema)
    if targets:
        draft, reports = meet_marginals(draft, targets, lenient)
    name, schema = knowledge.name, network.schema
    warn_of_moves(
        network.tables,
        possible,
        schema,
        f"What {name} calls impossible moves the probabilities that it states",
        "Where a state is impossible, its probability is shared among the other states. To set "
        "those yourself, give such cases rows of their own in the spec's table.",
    )
    warn_of_moves(
        possible.tables,
        draft,
        schema,
        f"Meeting {' and '.join(t.name for t in targets)} moves the probabilities of {name}",
        "Where the spec and a published table disagree, the published table is followed.",
    )
    for node, table in draft.tables.items():
        if not table.sources:  # an even table that met the marginals as it was
            draft.tables[node] = replace(table, sources=("marginals",))
    for note in draft.notes:
        logger.info(note)
    about = {
        **network.about,
        "marginals": reports[: len(knowledge.marginals)],
        "notes": draft.notes,
    }
    return replace(network, tables=draft.tables, about=about)


def _warn_of_bias(network: Network, knowledge: Knowledge, biased: bool | None, name: str) -> None:
    if biased is False:
        return
    if not (knowledge.marginals or knowledge.tables or knowledge.facts):
        known = biased or knowledge.selection
        if known or knowledge.constraints.required:
            logger.warning(
                f"Every table was counted from {name}. "
                + ("Those rows are biased, so" if known else "If those rows are biased,")
                + " the network has the same bias: a graph alone corrects nothing. Add "
                "probabilities or marginals, or learn from unbiased rows."
            )
        return
    published = {column for marginal in knowledge.marginals for column in marginal.names}
    upstream = with_ancestors(network.parents, set(knowledge.selection) - published)
    counted = [n for n, table in network.tables.items() if table.unit and table.stated is None]
    left = [node for node in counted if node in upstream - published]
    if left:
        logger.warning(
            f"The tables of {', '.join(map(repr, left))} depend on the selection and were counted "
            "from biased rows, so they keep its bias. Give the joint marginal table of "
            f"{', '.join(knowledge.selection)}, or probabilities for them."
        )
