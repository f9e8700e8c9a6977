"""Samples of the population: which columns they have, and whether their labels can be trusted."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.data.columns import UNKNOWN, Categorical, spelling
from kgml.data.identifying import KEY_NAME
from kgml.data.spellings import same_number
from kgml.data.table import Table
from kgml.errors import KgmlError, suggestion
from kgml.sources.biased import MAX_CLASSES, BiasedTable
from kgml.sources.checks.overlap import Matcher, Overlap
from kgml.sources.checks.repeats import first_copies
from kgml.sources.layout import Layout
from kgml.sources.sample import Sample

MAX_ROWS = 200_000  # of a longer reference or test table, so many serve models
FEWEST_ROWS = 10
STRAY_GAPS = 0.02  # a verdict on a model can do without this share of a sample's labels
MOST_GAPS = 0.1  # an estimate takes the worst case for so many. Past that it would say little.
_WEIGHT_NAME = re.compile(
    r"(?i)(kgml|final|sampl(e|ing)|survey|design|person|hh|case|base|p)?[\W_]?(weights?|wg?t|wght)\d*"
)
_SAME_ROWS = 0.95
_SURELY_LOST = 10  # rows expected


@dataclass(frozen=True, eq=False)
class Reference:
    table: Table
    rows: Sample  # a bounded sample, for models; all labelled, or none
    all_rows: Sample  # for estimates; a labelled reference's may have a few blanks
    names: tuple[str, ...]  # the features that it has
    own: bool = False  # all rows of the biased table, those without a label included
    overlap: Overlap | None = None
    joined_name: str | None = None  # of rows from several tables
    strata: pd.DataFrame | None = None  # its own column of them, which is no feature of its rows

    @property
    def name(self) -> str:
        return self.joined_name or self.table.name

    def has(self, names: Iterable[str]) -> bool:
        return set(names) <= set(self.names)

    @property
    def blank_share(self) -> float:
        """Of the weight: the rows without a label."""
        return float(self.all_rows.design.shares @ (self.all_rows.labels < 0))

    @property
    def role(self) -> str:
        if self.own:
            return "all rows, with or without a label"
        return "labelled reference" if self.rows.labelled else "unlabelled reference"


def check_labels(target: Categorical, table: Table, frame: pd.DataFrame) -> list[str]:
    """Notes on labels that are spelt another way, or new. Refuses labels that share nothing."""
    labels = [spelling(label) for label in frame[target.name].dropna().unique().tolist()]
    new = [label for label in labels if target.code(label) == UNKNOWN]
    if len(target.levels) == 1 and len(new) > MAX_CLASSES:
        raise KgmlError(
            f"Every biased row has {target.name} = {target.levels[0]}, and {table.name} has "
            f"{len(labels):,} values, so there is nothing to learn from. Check the column."
        )
    if new and len(new) == len(labels):
        raise KgmlError(
            f"No label of {table.name}, such as {new[0]!r}, is a class of the biased rows. "
            f"{suggestion(new[0], target.levels)} Spell the classes alike in both tables."
        )
    unused = sorted(
        set(target.levels) - {target.states[target.code(x)] for x in labels if x not in new}
    )
    for label in new:
        alike = [name for name in unused if _digits(name) == _digits(label)]
        near = difflib.get_close_matches(label, alike, n=1, cutoff=0.8)
        if near:
            raise KgmlError(
                f"{table.name} has the label {label!r}, and the biased rows have {near[0]!r} "
                "instead. Spell the class alike in both tables."
            )
    return [
        f"In {table.name}, {label!r} is read as {target.levels[target.code(label)]!r}."
        for label in labels
        if label not in new and not same_number(label, target.levels[target.code(label)])
    ]


def read_reference(
    table: Table, frame: pd.DataFrame, source: BiasedTable, notes: list[str]
) -> Reference:
    """`frame` has the rows of `table`. What the user should know goes to `notes`."""
    check_weights_used(table, frame, source)
    layout, data, biased = source.layout, source.table, source.rows
    target, features = layout.roles.target, layout.features
    # A column that was left empty was not recorded; it does not say that everyone lacks a value.
    frame = frame.drop(
        columns=[n for n in features if n in frame.columns and frame[n].isna().all()]
    )
    # Two surveys number their strata apart, so those are compared only where --keep asks for it.
    apart = {layout.roles.strata} - set(layout.roles.keep)
    features = tuple(name for name in features if name not in apart)
    names = tuple(name for name in features if name in frame.columns)
    frame = without_repeats(table, frame, source, notes) if names else frame
    gaps = frame[target].isna() if target in frame.columns else pd.Series(True, frame.index)
    if not names and gaps.all():
        raise KgmlError(
            f"{table.name} has none of the columns of {data.name}: it has "
            f"{', '.join(map(repr, table.columns[:8]))}. Name the columns alike in both."
        )
    absent = [name for name in features if name not in names]
    if absent:
        notes.append(f"{table.name} lacks {_listed(absent)}, and is compared on the rest.")
    notes += _strange_levels(layout, table, frame, names, biased)
    swap = None if gaps.all() or layout.is_amount else _swapped(layout, target, frame, biased)
    if swap:
        raise KgmlError(
            f"{table.name} has the label {swap[0]!r}, which the biased rows lack, and lacks "
            f"{swap[1]!r}, which is common in them. Spell the class alike in both tables."
        )

    compared = frame.drop(columns=target, errors="ignore") if gaps.all() else frame[~gaps]
    overlap = Matcher(data, layout, compared).overlap(table.name, compared, biased.frame)
    if overlap:
        notes.append(
            f"{overlap.observed:.0%} of the {'' if gaps.all() else 'labelled '}rows of "
            f"{table.name} are also in {data.name}, where chance would give {overlap.expected:.0%}."
        )
    same_rows = table.checksum == data.checksum or bool(overlap and overlap.excess > _SAME_ROWS)
    labelled = gaps.mean() <= MOST_GAPS and not same_rows
    if labelled and gaps.any():
        notes.append(blank_labels_note(table, int(gaps.sum()), target))
    elif not labelled and not gaps.all():
        why = (
            f"{gaps.mean():.0%} of its rows have no {target!r}"
            if gaps.any()
            else "they are the biased rows' own"
        )
        notes.append(
            f"The outcomes in {table.name} are not taken as unbiased: {why}. Its rows serve as the "
            "population, without their outcomes."
        )
    all_rows = layout.rows(frame, table.name, labelled=labelled)
    unused = [name for name in all_rows.frame.columns if name in apart]
    strata = all_rows.frame[unused] if unused else None
    all_rows = replace(all_rows, frame=all_rows.frame.drop(columns=unused))
    rows = all_rows[all_rows.labels >= 0] if labelled else all_rows
    check_size(table, rows)
    rows = rows.at_most(MAX_ROWS, np.random.default_rng(0))
    return Reference(table, rows, all_rows, names, overlap=overlap, strata=strata)


def blank_labels_note(table: Table, count: int, target: str) -> str:
    return (
        f"{count:,} rows of {table.name} have no {target!r}. They are taken to be like its other "
        "rows, and the plausible range allows for their being unlike them."
    )


def check_weights_used(table: Table, frame: pd.DataFrame, biased: BiasedTable) -> None:
    """Rows that had unequal chances say nothing of the population without their weights."""
    roles = biased.layout.roles
    if roles.weight in frame.columns:
        return
    for name in filter(_WEIGHT_NAME.fullmatch, frame.columns):
        is_feature = biased.table.find(name) is not None
        is_ignored = name in map(table.find, roles.ignore)
        if not (is_feature or is_ignored) and frame[name].nunique() > 1:
            raise KgmlError(
                f"{table.name} has a column {name!r}, so its rows may not have had equal chances. "
                f"Give --weight {name}, or --ignore {name} if it is no sampling weight."
            )


def without_repeats(
    table: Table, frame: pd.DataFrame, biased: BiasedTable, notes: list[str]
) -> pd.DataFrame:
    """Rows that repeat beyond chance count once. Named groups say it better, and are left be."""
    layout = biased.layout
    if layout.roles.group in frame.columns:
        return frame
    own = layout.frame(frame).dropna(axis=1, how="all")
    others = biased.rows.frame.reindex(columns=own.columns)
    # Rows that differ in an identifier or a weight are different records.
    telling = [name for name in (*biased.identifiers, layout.roles.weight) if name in frame.columns]
    keys = [telling] if telling else [[name] for name in frame.columns if KEY_NAME.search(name)]
    if keys and not any(frame.duplicated([*own.columns, *each]).any() for each in keys):
        return frame
    keep = first_copies(own, others)
    if not keep.all():
        notes.append(
            f"{(~keep).sum():,} of the {len(frame):,} rows of {table.name} repeat another, "
            "far more "
            "than chance would give, as after a join. Each counts once. If the copies are meant as "
            "weights, give them with --weight."
        )
    return frame[keep]


def check_size(table: Table, rows: Sample) -> None:
    n = len(pd.unique(rows.clusters))
    if n < FEWEST_ROWS:
        unit = "usable rows" if n == len(rows) else "groups"
        raise KgmlError(f"{table.name} has {n} {unit}, and kgml needs at least {FEWEST_ROWS}.")


def _strange_levels(
    layout: Layout, table: Table, frame: pd.DataFrame, names: tuple[str, ...], biased: Sample
) -> list[str]:
    notes = []
    for column in (layout.known[name] for name in names):
        values = frame[column.name].dropna()
        comparable = isinstance(column, Categorical) and len(column.levels) > 1 and len(values)
        swap = _swapped(layout, column.name, frame, biased) if comparable else None
        if comparable and (column.encode(values) == UNKNOWN).all():
            notes.append(
                f"No level of {column.name!r} in {table.name}, such as "
                f"{spelling(values.iloc[0])!r},"
                f" occurs in the biased rows, which have {_listed(list(column.states))}. If they "
                "mean the same, spell them alike: as it is, whole groups look absent."
            )
        elif swap:
            notes.append(
                f"In {column.name!r}, {table.name} has {swap[0]!r}, which the biased rows lack, "
                f"and lacks {swap[1]!r}, which is common in them. If they mean the same, spell "
                "them alike: as it is, they are two groups."
            )
    return notes


def _swapped(
    layout: Layout, name: str, frame: pd.DataFrame, biased: Sample
) -> tuple[str, str] | None:
    """A level that only `frame` has, and one that it lacks though chance cannot explain that."""
    theirs, own = layout.column(name, frame[name]).value_counts(), biased.frame[name].value_counts()
    new, lost = theirs.drop(own.index, errors="ignore"), own.drop(theirs.index, errors="ignore")
    if new.empty or lost.empty:
        return None
    expected = lost.iloc[0] / own.sum() * (theirs.sum() - new.sum())
    return (new.index[0], lost.index[0]) if expected >= _SURELY_LOST else None


def _digits(label: str) -> str:
    """Codes that differ in their digits are not slips for each other."""
    return "".join(filter(str.isdigit, label))


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:6])) + (f" and {len(names) - 6} more" if names[6:] else "")
