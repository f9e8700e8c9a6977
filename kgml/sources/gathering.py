"""Open the biased table and all that is known about the population, and line them up."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from kgml.census.choices import Marginals, open_marginals
from kgml.data.columns import Column, spelling
from kgml.data.declared_weights import under_one_weight
from kgml.data.faults import Faults
from kgml.data.grid import Grid
from kgml.data.periods import by_period
from kgml.data.roles import Roles, as_roles
from kgml.data.row_functions import Features
from kgml.data.saving import file_digest
from kgml.data.table import Table, TableLike, is_one_table, open_table
from kgml.errors import KgmlError
from kgml.facts.fact import Fact, Trend
from kgml.facts.mean_fact import MeanFact
from kgml.learning.grounding import grounded
from kgml.sources import references as reading
from kgml.sources.biased import MOST_CELLS, BiasedTable, Scan
from kgml.sources.checks.agreement import Claims
from kgml.sources.checks.blanks import HotDeck, unanswered, unmatched_blanks
from kgml.sources.checks.conflicts import NamedSample, source_name
from kgml.sources.checks.repeats import equal_records, has_copies
from kgml.sources.families import stated_tables
from kgml.sources.layout import NO_TARGET, Layout
from kgml.sources.networks import Statements
from kgml.sources.outside import (
    FollowUp,
    OddsLike,
    ShiftLike,
    read_follow_up,
    read_odds,
    read_shift,
)
from kgml.sources.references import Reference
from kgml.sources.sample import joined
from kgml.sources.shared_layout import shared_layout
from kgml.sources.sources import Sources
from kgml.sources.states import compared_column, feature_columns
from kgml.sources.unlabelled_rows import notes_on_blanks, own_rows, place_of_blanks
from kgml.spec.reading import Knowledge, Spec, SpecLike, open_spec, read_knowledge

logger = logging.getLogger(__name__)

_OFTEN_BLANK = 0.01

FEWEST_ROWS = 30
_FEWEST_ANSWERS = 5  # to one of many questions, which may have been put to only a few

Tables: TypeAlias = TableLike | Sequence[TableLike] | None


@dataclass(frozen=True)
class Given:
    """The knowledge as a user gives it. `kgml.correct` says what each kind is."""

    reference: Tables = None
    follow_up: TableLike | None = None
    marginals: Marginals = None
    spec: SpecLike | None = None
    outside_odds: OddsLike = None
    outside_shift: ShiftLike = None

    @property
    def is_empty(self) -> bool:
        has_rows = _listed(self.reference) or _listed(self.follow_up)
        return not (
            has_rows or open_marginals(self.marginals) or self.spec is not None or self.has_outside
        )

    @property
    def has_outside(self) -> bool:
        return bool(self.outside_odds) or self.outside_shift is not None


def gather(
    data: TableLike,
    target: str | Roles | None,
    given: Given,
    seed: int,
    *,
    alone: bool = False,
    by: Sequence[str] = (),
    one_of_many: bool = False,
) -> Sources:
    """Read every source, line them up, and test them against each other. Notes are also logged.

    The target may be a number and not a class: see `Layout.is_amount`. With
    `alone`, the table needs no knowledge beside it, and keeps its constant columns. Dates in the
    `by` columns are read as their months, quarters or years. If the target is `one_of_many`
    questions, its blanks are nonresponse, and it may have few answers, or all alike.
    """
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise KgmlError(f"The seed is {seed!r}. Give a whole number of 0 or more.")
    rng, spec, notes = np.random.default_rng(seed), open_spec(given.spec), list[str]()
    target = spec.target if target is None else target
    if target is None:
        raise KgmlError("Give --target COL, or name the target in the spec.")
    others = [
        open_table(source, name=f"reference {number}" if number > 1 else "the reference")
        for number, source in enumerate(_listed(given.reference), 1)
    ]
    n_references = len(others)
    others += [open_table(source, name="the follow-up") for source in _listed(given.follow_up)]
    table = open_table(data, name="the data")
    for name in by:
        table, *others = by_period([table, *others], name)
    roles = as_roles(target)
    (table, *others), weight = under_one_weight([table, *others], roles.weight, roles.not_weights)
    may_be_thin = one_of_many and roles.target != NO_TARGET
    fewest = _FEWEST_ANSWERS if may_be_thin else FEWEST_ROWS
    scan = Scan.of(table, replace(roles, weight=weight), others, spec, rng, fewest_rows=fewest)
    others = [scan.layout.open(other, scan.table) for other in others]
    samples = [(other, _rows_of(other, rng, notes)) for other in others]
    marginals = open_marginals(given.marginals)
    spec = replace(spec, target=scan.layout.roles.target)
    statements = Statements(spec, marginals, read_knowledge(scan.layout.known, spec, marginals))

    layout = shared_layout(
        scan,
        samples,
        statements.knowledge,
        notes,
        fewest_classes=1 if one_of_many else 2,
        keeps_constants=alone,
    )
    biased = _checked(scan.lined_up(layout, [frame for _, frame in samples]), notes)
    if not may_be_thin:
        reading.check_size(biased.table, biased.rows)
    references = [reading.read_reference(*each, biased, notes) for each in samples[:n_references]]
    _check_kinds(references)
    follow_ups = [read_follow_up(*each, biased, notes) for each in samples[n_references:]]
    stated = (
        read_odds(given.outside_odds, layout.outcome),
        read_shift(given.outside_shift, layout.outcome),
    )
    odds = stated[0] or stated[1]
    has_knowledge = bool(references or marginals or given.spec is not None or odds or alone)
    if not (has_knowledge or len(biased.unlabelled)):
        raise KgmlError(
            f"Nothing says what the population behind {table.name} is like. Give --reference "
            "FILE, --marginals FILE or --spec FILE, or leave in the table the rows that have "
            f"no {layout.roles.target!r}."
        )
    notes += _notes_on_designs(biased, others)

    beside: list[Reference | BiasedTable] = [*references, biased]
    if len(biased.unlabelled):
        beside.insert(-1, own_rows(biased))
    rows = [(each.name, each.rows.frame, each.rows.weights) for each in beside]
    knowledge = _with_exact_means(grounded(statements.knowledge, rows, notes.append), biased)
    statements = replace(statements, knowledge=knowledge)
    tables, expert = stated_tables(statements, biased, shares_weights=one_of_many)
    _check_facts(knowledge, layout)
    if given.spec is not None and not (tables or references or knowledge.facts or knowledge.never):
        notes.append(
            f"{knowledge.name} has no numbers for these columns. Tables counted from "
            "the biased rows only repeat the bias, so a graph alone corrects nothing. Add "
            "probabilities, marginals or a reference."
        )
    follow_up = next(iter(follow_ups), None)
    own, table_is_population = None, False
    if not (one_of_many and has_knowledge):
        own, table_is_population = place_of_blanks(
            biased, references, follow_up, tables, has_knowledge
        )
        notes += notes_on_blanks(biased, table_is_population)

    named = [NamedSample(reference.name, reference.rows) for reference in references]
    claims = Claims(biased, table_is_population, named, follow_up, tables, knowledge)
    conflicts, in_doubt = claims.conflicts()
    outvoted = {conflict.sources[0] for conflict in conflicts if conflict.outvoted}

    def standing(facts: Iterable[Fact | Trend]) -> tuple[Fact, ...]:
        ranges = (fact for fact in facts if isinstance(fact, Fact))
        return tuple(f for f in ranges if source_name(knowledge.name, f) not in outvoted)

    columns = _compared_columns(biased, [*references, *filter(None, [own])])
    hot_deck = _hot_deck(biased, references, columns, notes)
    labelled = next((r for r in references if r.rows.labelled), None)
    checksums = {each.name: each.checksum for each in (table, *others)}
    checksums |= {each.table.name: each.table.checksum for each in marginals}
    sources = Sources(
        biased=biased,
        labelled_reference=labelled,
        unlabelled_reference=next((r for r in references if not r.rows.labelled), None),
        follow_up=follow_up,
        outside_odds=odds,
        tables=tuple(table for table in tables if table.name not in outvoted),
        facts=standing(knowledge.facts),
        impossible=standing(knowledge.never),
        statements=statements,
        expert=expert,
        conflicts=conflicts,
        in_doubt=in_doubt,
        own=own,
        table_is_population=table_is_population,
        columns=columns,
        hot_deck=hot_deck,
        comparable=hot_deck.filled(biased.rows),
        calibration=_calibration(biased, labelled, follow_up),
        checksums=checksums | _spec_checksum(spec),
        notes=tuple(notes),
    )
    if odds is not None and sources.shows_outcome:
        raise KgmlError(
            f"{odds.FLAG} is a guess at outcomes that nobody saw, and the other knowledge has "
            f"{layout.roles.target!r}. Leave out one of them."
        )
    for note in notes:
        logger.warning("%s", note)
    return sources


def _rows_of(table: Table, rng: np.random.Generator, notes: list[str]) -> pd.DataFrame:
    most = max(MOST_CELLS // len(table.columns), reading.MAX_ROWS)
    notes += _note_on_length(table, most)
    return table.sample(most, int(rng.integers(2**31)))


def _note_on_length(table: Table, most: int) -> list[str]:
    if table.n_rows <= most:
        return []
    return [
        f"{table.name} has over {MOST_CELLS:,} cells, so estimates and their intervals rest on "
        f"an even sample of about {most:,} of its rows. To use them all, give fewer columns."
    ]


def _listed(tables: Tables) -> list[TableLike]:
    return [tables] if is_one_table(tables) else list(tables or ())


def _with_exact_means(knowledge: Knowledge, biased: BiasedTable) -> Knowledge:
    """With each fact on a mean reading narrow cells, and not the column's few bins."""

    def exact(fact: Fact | Trend) -> Fact | Trend:
        if not isinstance(fact, MeanFact) or fact.name not in biased.layout.known:
            return fact
        grid, own = biased.layout.grid, fact.amount.column
        if grid is None or grid.column.name != fact.name:
            grid = Grid.fit(fact.name, [own.numbers(biased.rows.frame[fact.name])], own.cuts)
        return fact.on(grid.column)

    return replace(knowledge, facts=tuple(map(exact, knowledge.facts)))


def _checked(biased: BiasedTable, notes: list[str]) -> BiasedTable:
    rows = biased.rows
    if biased.layout.roles.group is None and has_copies(rows.frame):
        notes.append(
            f"Most rows of {biased.name} have exact copies, as after a join. Copies count as one "
            "observation in tests and intervals. Name what they share with --group, so that "
            "training keeps them together too."
        )
        rows = replace(rows, clusters=equal_records(rows.frame), strata=None)
        biased = replace(biased, rows=rows, has_copies=True)
    notes += _note_on_length(biased.table, biased.most_rows)
    return biased


def _notes_on_designs(biased: BiasedTable, others: Sequence[Table]) -> Iterator[str]:
    roles = biased.layout.roles
    for table in (biased.table, *others):
        if roles.weight is not None and roles.weight not in table.columns:
            yield f"{table.name} has no column {roles.weight!r}, so its rows weigh equally."
        if roles.strata is not None and roles.strata in table.columns:
            names = [name for name in biased.layout.design_columns if name in table.columns]
            units = pd.concat(chunk[names] for chunk in table.chunks())
            if roles.group in names:
                units = units.drop_duplicates()
            sizes = units[roles.strata].value_counts()
            lonely = [spelling(stratum) for stratum in sizes.index[sizes == 1]]
            if lonely:
                yield (
                    f"In {table.name}, {len(lonely):,} of the strata have only one cluster: "
                    f"{', '.join(lonely[:6])}. Each is compared with the mean of all the clusters, "
                    "which errs towards wider intervals."
                )


def _compared_columns(biased: BiasedTable, references: Sequence[Reference]) -> tuple[Column, ...]:
    found = []
    for name in biased.layout.features:
        own = biased.rows.frame[name]
        others = [each.rows.frame[name] for each in references if name in each.names]
        found.append(compared_column(biased.layout.known[name], own, pd.concat([own[:0], *others])))
    return tuple(found)


def _hot_deck(
    biased: BiasedTable,
    references: Sequence[Reference],
    columns: Sequence[Column],
    notes: list[str],
) -> HotDeck:
    own = biased.rows.frame[list(biased.layout.features)]
    names = list(dict.fromkeys(n for r in references for n in unanswered(own, r.rows.frame)))
    notes += [
        f"{name!r} has blanks in {biased.name}, and far fewer or none in the reference. "
        "An unanswered question is not taken as a sign of selection bias."
        for name in names
    ]
    for reference in references:
        frame = reference.rows.frame
        often = [n for n in unmatched_blanks(own, frame) if frame[n].isna().mean() >= _OFTEN_BLANK]
        if often:
            notes.append(
                f"{reference.name} has blanks in {', '.join(map(repr, often))}, where "
                f"{biased.name} has few or none. The weights match the answers, and not the blanks."
            )
    return HotDeck.fit(biased.rows, names, Features(feature_columns(columns)))


def _calibration(
    biased: BiasedTable, audit: Reference | None, follow_up: FollowUp | None
) -> Reference | None:
    """The labelled rows that stand for the population: the audit's, and the follow-up's."""
    if audit is not None and not audit.has(biased.layout.predictors):
        audit = None
    if follow_up is None:
        return audit
    rows, name = follow_up.with_labelled(biased), follow_up.name
    if audit is not None:
        rows = joined([replace(each, weights=each.counts) for each in (rows, audit.rows)])
        name = f"{name} and {audit.name}"
    names = tuple(name for name in biased.layout.features if name in follow_up.rows.frame)
    overlap = audit.overlap if audit else None
    return Reference(follow_up.table, rows, rows, names, overlap=overlap, joined_name=name)


def _check_kinds(found: Sequence[Reference]) -> None:
    for labelled in (True, False):
        alike = [r.name for r in found if r.rows.labelled == labelled]
        if len(alike) > 1:
            raise KgmlError(
                f"{alike[0]} and {alike[1]} are both references {'with' if labelled else 'without'}"
                " labels, and kgml takes one of each kind. Join them into one file."
            )


def _check_facts(knowledge: Knowledge, layout: Layout) -> None:
    faults, target = Faults(knowledge.name), layout.roles.target
    trends = [each for each in knowledge.facts if isinstance(each, Trend)]
    for each in knowledge.facts:
        names = (each.target, each.column.name) if isinstance(each, Trend) else each.names
        absent = [name for name in names if name not in layout.known]
        if absent:
            faults.add(
                each.line, f"This fact is about {absent[0]!r}, a column which the rows lack."
            )
    for trend in [] if target == NO_TARGET else trends:
        if trend.target != target or trend.column.name in layout.not_predictors:
            faults.add(
                trend.line,
                f"A direction must say how the target {target!r} rises or falls with one of the "
                "model's predictors.",
            )
        elif layout.is_amount and trend.level is not None:
            faults.add(trend.line, f"{target!r} is an amount. Give a direction of its 'mean'.")
        elif layout.n_classes > 2 and trend.level != trends[0].level:
            faults.add(
                trend.line, "With over two classes, all directions must be about the same class."
            )
    faults.raise_if_any()


def _spec_checksum(spec: Spec) -> dict[str, str]:
    return {spec.faults.name: file_digest(spec.file)} if spec.file else {}
