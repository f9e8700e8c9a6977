"""The biased table: opened, counted and sampled, whatever its length."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from kgml.data.columns import Column
from kgml.data.roles import Roles, choose_columns, open_labelled, row_weights, with_kind_of_target
from kgml.data.schema import fit_amount, fit_categorical, fit_schema, refuse_infinity
from kgml.data.table import Table
from kgml.errors import KgmlError
from kgml.sources.checks.repeats import equal_records
from kgml.sources.layout import NO_TARGET, Layout, Reservoir
from kgml.sources.sample import Sample
from kgml.spec.reading import Spec

BIASED_ROWS = 50_000  # of a longer table, so many serve the diagnosis and a model's steps
MOST_CELLS = 100_000_000  # that estimates hold of one table, at about 15 bytes each
MAX_CLASSES = 100


@dataclass(frozen=True, eq=False)
class BiasedTable:
    table: Table
    layout: Layout
    rows: Sample  # a sample of the labelled rows
    n_labelled: int
    unlabelled: Sample  # a sample of the others
    unlabelled_share: float  # of the whole table's weight
    identifiers: tuple[str, ...]  # the table's other columns that can tell its rows apart
    whole_numbers: tuple[str, ...]  # the features that hold integers in every table
    has_copies: bool = False  # most rows have exact copies, which then form a cluster

    @property
    def name(self) -> str:
        return self.table.name

    @cached_property
    def all_rows(self) -> Sample:
        """Every row of positive weight, labelled or not. Past `MOST_CELLS`, an even sample."""
        chance, rng = self.held_share, np.random.default_rng(0)
        frames, weights = [], []
        for chunk in self.table.chunks():
            own = self.layout.weights(chunk)
            kept = (own > 0) & (rng.random(len(chunk)) < chance)
            frames.append(self.layout.frame(chunk[kept]))
            weights.append(own[kept])
        rows = self.layout.sample(pd.concat(frames), np.concatenate(weights), self.name)
        return replace(rows, clusters=equal_records(rows.frame)) if self.has_copies else rows

    @property
    def held_share(self) -> float:
        return min(self.most_rows / self.table.n_rows, 1)

    @property
    def most_rows(self) -> int:
        return max(MOST_CELLS // len(self.layout.known), BIASED_ROWS)

    @cached_property
    def whole(self) -> Sample:
        """A bounded sample of all the rows, without their labels."""
        rows = self.all_rows.at_most(BIASED_ROWS, np.random.default_rng(0))
        frame = rows.frame.drop(columns=self.layout.roles.target)
        return replace(rows, frame=frame, labels=np.full(len(rows), -1))

    def chunks(self, *, labelled: bool = True) -> Iterator[tuple[pd.DataFrame, Sample]]:
        """All the rows with a label, or without, as read and as lined up. Some may weigh 0."""
        target = self.layout.roles.target
        for chunk in self.table.chunks():
            chunk = chunk[chunk[target].notna() == labelled]
            yield chunk, self.layout.rows(chunk, self.name, labelled=labelled, weightless=True)

    def free_name(self, name: str, others: Sequence[str] = ()) -> str:
        """For a new column beside the table's own."""
        taken = {own.casefold() for own in (*self.layout.known, *others)}
        return self.free_name(f"kgml_{name}", others) if name in taken else name


@dataclass(frozen=True, eq=False)
class Scan:
    """One pass over the table, before the knowledge has added classes or kept constant columns."""

    table: Table
    layout: Layout
    labelled: pd.DataFrame  # a sample
    unlabelled: pd.DataFrame  # a sample
    n_labelled: int
    unlabelled_share: float
    constant: tuple[str, ...]  # among the labelled rows

    @classmethod
    def of(
        cls,
        table: Table,
        roles: Roles,
        others: Sequence[Table],
        spec: Spec,
        rng: np.random.Generator,
        *,
        fewest_rows: int,
    ) -> Self:
        roles = with_kind_of_target(table, spec.with_declared_target(table, roles))
        table, roles = _opened(table, roles, others, spec)
        target, weight = roles.target, roles.weight if roles.weight in table.columns else None
        is_amount = roles.is_amount

        samples = Reservoir(BIASED_ROWS, rng), Reservoir(BIASED_ROWS, rng.spawn(1)[0])
        labels, totals = dict[object, None](), np.zeros(2)
        for chunk in table.chunks():
            gaps = chunk[target].isna().to_numpy()
            totals += np.bincount(gaps, row_weights(chunk, weight), 2)
            samples[0].add(chunk[~gaps])
            samples[1].add(chunk[gaps])
            if is_amount:
                refuse_infinity(chunk[target], table.name)
            else:
                labels |= dict.fromkeys(chunk[target].dropna().unique().tolist())
            if len(labels) > MAX_CLASSES:
                raise KgmlError(
                    f"{target!r} in {table.name} has over {MAX_CLASSES} different values, too many "
                    "for classes. Group the rare ones, or name an amount with --numeric."
                )
        sample, n_labelled = samples[0].rows, samples[0].n_seen
        if n_labelled < fewest_rows:
            which = "" if target == NO_TARGET else f" with a value for {target!r}"
            raise KgmlError(
                f"{table.name} has {n_labelled} rows{which}, and kgml needs at least {fewest_rows}."
            )

        constant = tuple(name for name in sample.columns if sample[name].nunique(dropna=False) == 1)
        kinds = choose_columns(sample, replace(roles, keep=(*roles.keep, *constant)))
        outcome: Column = fit_categorical(target, pd.Series(list(labels), dtype=object))
        if is_amount:
            outcome = fit_amount(target, sample[target])
        known = fit_schema(sample, None if is_amount else target, kinds).columns
        layout = Layout({c.name: table.with_its_codes(c) for c in (*known, outcome)}, roles)
        share = float(totals[1] / (totals.sum() or 1))
        return cls(table, layout, sample, samples[1].rows, n_labelled, share, constant)

    def lined_up(self, layout: Layout, others: Sequence[pd.DataFrame]) -> BiasedTable:
        sample, roles = self.labelled, layout.roles
        spare = [name for name in sample.columns if name not in (*layout.known, roles.weight)]
        frames = [sample, *others]
        return BiasedTable(
            self.table,
            layout,
            layout.rows(sample, self.table.name, labelled=True),
            self.n_labelled,
            layout.rows(self.unlabelled, self.table.name, labelled=False),
            self.unlabelled_share,
            tuple(n for n in spare if n == roles.group or sample[n].nunique() > len(sample) / 2),
            tuple(
                name
                for name in layout.numbers
                if all(frame[name].dtype.kind in "iu" for frame in frames if name in frame.columns)
            ),
        )


def _text_elsewhere(table: Table, others: Sequence[Table]) -> set[str]:
    """The table's empty columns that hold text in another table."""
    return {
        name
        for name in (table.empty_columns() if others else ())
        for other in others
        if other.find(name) and next(other.chunks())[other.column(name)].dtype.kind in "Ob"
    }


def _opened(table: Table, roles: Roles, others: Sequence[Table], spec: Spec) -> tuple[Table, Roles]:
    """The weights, the clusters, the strata and what is ignored may be in any of the tables."""
    elsewhere: dict[str, Any] = {
        role: other.column(name)
        for role, name in (
            ("weight", roles.weight),
            ("group", roles.group),
            ("strata", roles.strata),
        )
        if name is not None and table.find(name) is None
        for other in others
        if other.find(name) is not None
    }
    theirs = [n for n in roles.ignore if not table.find(n) and any(t.find(n) for t in others)]
    absent: dict[str, Any] = dict.fromkeys(elsewhere)
    absent["ignore"] = tuple(name for name in roles.ignore if name not in theirs)
    table = table.aligned((), text=spec.categorical)
    table, own = open_labelled(table, replace(roles, **absent), amounts=True)
    declared = set(filter(None, map(table.find, spec.categorical)))
    declared |= _text_elsewhere(table, others)
    declared -= {own.target, own.weight, own.group, *own.ignore, *own.numeric}
    own = replace(own, categorical=tuple(sorted({*own.categorical, *declared})))
    if own.strata is not None and own.strata not in own.numeric:
        # Published tables and --by may name the strata, and a model reads them only with --keep.
        hidden = () if own.strata in (*own.keep, *own.not_predictors) else (own.strata,)
        own = replace(
            own,
            categorical=tuple(sorted({*own.categorical, own.strata})),
            not_predictors=(*own.not_predictors, *hidden),
        )
    own = replace(own, **elsewhere, ignore=(*own.ignore, *theirs))
    return table.aligned((), text=own.categorical), own
