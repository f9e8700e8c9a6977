"""The rows of `--test`, which judge a correction and must have had no part in it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kgml.data.arrays import Ints
from kgml.data.clusters import share_a_cluster
from kgml.data.columns import spelling
from kgml.data.roles import weighed_in
from kgml.data.table import Table
from kgml.errors import KgmlError, suggestion
from kgml.sources import references
from kgml.sources.biased import BiasedTable
from kgml.sources.checks.overlap import Matcher
from kgml.sources.outside import FollowUp
from kgml.sources.sample import Sample

logger = logging.getLogger(__name__)

_MOST_SHARED = 0.5  # of a table's rows: no more can be set aside for being in another


@dataclass(frozen=True, eq=False)
class TestRows:
    rows: Sample
    seen: Ints  # positions of biased rows that are among them, or in their groups


def read_test(
    source: Table,
    biased: BiasedTable,
    known: Sequence[references.Reference],
    follow_up: FollowUp | None,
    seed: int,
) -> TestRows:
    """Less any rows that are labelled rows of the `known` tables, or of the `follow_up`."""
    layout, target = biased.layout, biased.layout.target
    table = layout.open(source, biased.table)
    for name in (target.name, *layout.predictors):
        table.column(name)
    frame = table.sample(references.MAX_ROWS, seed)
    gaps = frame[target.name].isna()
    if gaps.mean() > references.STRAY_GAPS:
        raise KgmlError(
            f"{gaps.mean():.0%} of the rows of {table.name} have no {target.name!r}, so the others "
            "are not a fair sample. Give --test rows that were all labelled, or leave it out."
        )
    references.check_weights_used(table, frame, biased)
    notes = [] if layout.is_amount else references.check_labels(layout.classes, table, frame)
    frame = references.without_repeats(table, frame[~gaps], biased, notes)
    for note in notes:
        logger.warning("%s", note)
    rows = replace(layout, roles=weighed_in(table, layout.roles)).rows(
        frame, table.name, labelled=True
    )
    if not rows.labelled:
        label = spelling(rows.frame[target.name].iloc[rows.labels.argmin()])
        raise KgmlError(
            f"{table.name} has the label {label!r}, which is in neither the data nor the "
            "knowledge. " + suggestion(label, target.states)
        )
    references.check_size(table, rows)
    for other in known:
        if other.rows.labelled:
            rows = _without_those_of(other, rows, table, biased)
    if follow_up is not None:
        rows = _without_those_of(follow_up, rows, table, biased)
    return TestRows(rows, _in_biased_table(rows, table, biased))


def _without_those_of(
    other: references.Reference | FollowUp, rows: Sample, table: Table, biased: BiasedTable
) -> Sample:
    """The test rows that are neither labelled rows of `other`, nor in one of their groups."""
    layout, theirs = biased.layout, other.rows.frame
    shared = rows.frame[rows.frame.columns.intersection(theirs.columns)]
    seen = np.zeros(len(rows), dtype=bool)
    if Matcher(other.table, layout, shared).overlap(table.name, rows.frame, theirs):
        seen |= rows.frame.index.isin(Matcher(table, layout, shared).twins(theirs))
    if seen.mean() > _MOST_SHARED:
        raise KgmlError(
            f"{seen.mean():.0%} of the rows of {table.name} are also in {other.name}, which the "
            "correction is fitted to. Leave out --test: the verdict then comes from cross-fitting."
        )
    if layout.roles.group in shared.columns:
        kin = share_a_cluster(shared, theirs, layout.roles.group, layout.roles.strata)
        if kin.mean() > _MOST_SHARED:
            _note_known_groups(table, other.name)
        else:
            seen |= kin
    if seen.any():
        logger.warning(
            "%s rows of %s are also in %s, or in one of its groups. The correction is fitted to "
            "those, so the verdict leaves them out.",
            *(f"{seen.sum():,}", table.name, other.name),
        )
        references.check_size(table, rows[~seen])
    return rows[~seen]


def _in_biased_table(rows: Sample, table: Table, biased: BiasedTable) -> Ints:
    """The positions of the biased rows that are test rows too, or in their groups.

    They leave the training and not the test, which without them would be no fair sample.
    """
    matcher, most = (
        Matcher(biased.table, biased.layout, rows.frame),
        _MOST_SHARED * biased.n_labelled,
    )
    seen = np.empty(0, dtype=int)
    if matcher.overlap(table.name, rows.frame, biased.rows.frame):
        seen = matcher.twins(rows.frame)
    if len(seen) > most:
        raise KgmlError(
            f"{len(seen):,} of the {biased.n_labelled:,} labelled rows of {biased.name} are also "
            f"in {table.name}, too many to keep out of training. Give --test other rows or fewer, "
            "or leave it out."
        )
    with_groups = np.union1d(seen, matcher.companions(rows.frame))
    if len(with_groups) > most:
        _note_known_groups(table, biased.name)
    else:
        seen = with_groups
    if len(seen):
        logger.warning(
            "%s rows of %s are also in %s, or in one of its groups. The classifier trains without "
            "them, so that the verdict is on unseen rows.",
            *(f"{len(seen):,}", biased.name, table.name),
        )
    return seen


def _note_known_groups(table: Table, other: str) -> None:
    logger.warning(
        "%s and %s mostly have the same groups. The verdict is about new rows of groups that the "
        "model has seen, and not about new groups.",
        *(table.name, other),
    )
