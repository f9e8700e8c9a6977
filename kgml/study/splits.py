"""Stratified `reference`, `validation` and `test` tables."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools
from kgml.data.clusters import share_a_cluster
from kgml.data.columns import Column
from kgml.data.grid import fit_bands
from kgml.data.roles import Roles, as_roles, check_strata, choose_columns, open_for_model
from kgml.data.schema import fit_target, has_label, match_labels, refuse_infinity
from kgml.data.table import Table, TableLike, open_table
from kgml.errors import KgmlError
from kgml.stats.design import cluster_codes

logger = logging.getLogger(__name__)

TEST_SHARE = 0.2
VALIDATION_SHARE = 0.1  # of what is left


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of a table, not yet read."""

    table: Table
    labels: pd.Series  # for the rows of this part only, by position in the table

    def chunks(self) -> Iterator[pd.DataFrame]:
        for chunk in self.table.chunks():
            labels = self.labels.loc[chunk.index[0] : chunk.index[-1]]
            if len(labels):
                rows = chunk.loc[labels.index]
                rows[self.labels.name] = labels
                yield rows


def split(
    data: TableLike, target: str | Roles, *, test: TableLike | None = None, seed: int = 0
) -> dict[str, pd.DataFrame]:
    """The tables of `kgml init`: `test` (20%), `validation` (a tenth of the rest), `reference`.

    Each class, or band of an amount, is split in those shares, and the rows of one `Roles.group`
    stay together. Given `test`, all of `data` goes to the other two. Rows without a label go to
    none.
    """
    table, roles = open_for_model(data, as_roles(target))
    parts = plan_parts(table, roles, None if test is None else open_table(test), seed)
    return {name: pd.concat(part.chunks()) for name, part in parts.items()}


def plan_parts(table: Table, roles: Roles, test: Table | None, seed: int) -> dict[str, Part]:
    keys = _keys(table, roles)
    labels = keys[roles.target]
    target: Column = (fit_bands if roles.is_amount else fit_target)(roles.target, labels)
    classes = target.encode(labels)
    if target.n_states < 2:
        raise KgmlError(
            f"Column {roles.target!r} of {table.name} has fewer than two classes. "
            "Name another --target, or add rows of the other classes."
        )
    labels = _spelt(target.states, classes, labels)
    clusters = roles.clusters(keys)
    groups = np.arange(len(keys)) if clusters is None else cluster_codes(clusters)
    rng = np.random.default_rng(seed)

    tested = hold_out(classes, groups, TEST_SHARE if test is None else 0.0, rng)
    validated = np.zeros(len(keys), dtype=bool)
    validated[~tested] = hold_out(classes[~tested], groups[~tested], VALIDATION_SHARE, rng)
    parts = {
        "reference": Part(table, labels[~tested & ~validated]),
        "validation": Part(table, labels[validated]),
        "test": Part(table, labels[tested]) if test is None else _given(test, table, roles, keys),
    }
    if any(part.labels.empty for part in parts.values()) or parts["reference"].labels.nunique() < 2:
        groups_too = f" in {groups.max() + 1:,} groups of {roles.group!r}" if roles.group else ""
        raise KgmlError(
            f"{table.name} has {len(keys):,} labelled rows{groups_too}: too few to fill three "
            f"tables. Use a larger table{', or a finer --group' if roles.group else ''}."
        )
    return parts


def hold_out(classes: Array, groups: Array, share: float, rng: np.random.Generator) -> Bools:
    """(n,) whole groups with about `share` of each class. A group counts as its rarest class."""
    _, members, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    strata = np.full(len(sizes), len(rarity))
    np.minimum.at(strata, members, rarity[classes])
    held = np.zeros(len(sizes), dtype=bool)
    for stratum in np.unique(strata):
        shuffled = rng.permutation(np.flatnonzero(strata == stratum))
        ends = np.cumsum(sizes[shuffled])
        held[shuffled[ends - sizes[shuffled] / 2 < share * ends[-1]]] = True
    return held[members]


def _keys(table: Table, roles: Roles) -> pd.DataFrame:
    """The labels, clusters and strata of the rows that have a label."""
    check_strata(table, roles)
    names = [roles.target, *roles.design_columns]
    keys = pd.concat(chunk[names] for chunk in table.chunks())
    labelled = has_label(keys[roles.target])
    unlabelled = int((~labelled).sum())
    if unlabelled:
        logger.warning(
            "Left out %s rows of %s that have no %r. `kgml correct` can use such rows.",
            f"{unlabelled:,}",
            table.name,
            roles.target,
        )
    return keys[labelled]


def _given(test: Table, table: Table, roles: Roles, keys: pd.DataFrame) -> Part:
    """A test table of the user's own, with the columns and labels spelt as in `table`."""
    if test.checksum == table.checksum:
        raise KgmlError(f"{test.name} is the same table as {table.name}. Leave out --test.")
    first = next(table.chunks()).drop(columns=list(table.empty_columns()))
    text = {*first.select_dtypes(exclude=["number", "bool"])}
    if not roles.is_amount:
        text.add(roles.target)
    numbers = {*first.select_dtypes("number")} - text
    test = test.aligned(table.columns, text=text, numbers=numbers).spelt_like(table)
    absent = [name for name in table.columns if name not in (*test.columns, *roles.ignore)]
    if absent:  # an identifier or a remark is left out anyway
        used = {*choose_columns(first, roles), roles.target, roles.weight, *roles.design_columns}
        absent = [name for name in absent if name in used]
    if absent:
        raise KgmlError(
            f"{test.name} lacks the column {absent[0]!r} of {table.name}. "
            f"Add it, or leave it out with --ignore {absent[0]}."
        )
    own = _keys(test, roles)
    shared = share_a_cluster(own, keys, roles.group, roles.strata).sum()
    if shared:
        logger.warning(
            "%s rows of %s have a %r that is in %s too, so results on them will look too good.",
            f"{shared:,}",
            test.name,
            roles.group,
            table.name,
        )
    labels = own[roles.target]
    if roles.is_amount:
        refuse_infinity(labels, test.name)
        return Part(test, labels)
    known = fit_target(roles.target, keys[roles.target]).levels
    return Part(test, _spelt(*match_labels(labels, known, test.name), labels))


def _spelt(classes: tuple[str, ...], codes: Array, labels: pd.Series) -> pd.Series:
    """Labels of text with one spelling for each class. Numbers stay as they are."""
    if labels.dtype.kind in "biuf":
        return labels
    return pd.Series(pd.Index(classes).take(codes), index=labels.index, name=labels.name)
