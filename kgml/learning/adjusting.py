"""Make a network meet marginal tables, and account for what that took."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from kgml.census.marginal import Marginal
from kgml.data.arrays import Floats
from kgml.data.columns import Categorical
from kgml.errors import KgmlError
from kgml.learning.editing import Draft
from kgml.learning.projection import DRAWS, shift_ancestors, tilt_columns, weighted_states
from kgml.network.counts import Counts
from kgml.network.graph import with_ancestors
from kgml.network.keys import distinct
from kgml.network.tables import States
from kgml.stats.raking import rake

logger = logging.getLogger(__name__)

# Gaps between an achieved and a wanted share.
_MET = 0.001
_MET_BY_DRAWS = 0.004
TOLERATED = 0.01  # tables from different years or surveys differ a little
_PASSES = 10
_SEED_SHARE = 1e-3
_MAX_MERGED_CELLS = 2**18


def meet_marginals(
    draft: Draft, targets: Sequence[Marginal], lenient: bool = False
) -> tuple[Draft, list[dict[str, Any]]]:
    """The adjusted tables, and for each marginal its cells' wanted and achieved shares.

    If `lenient`, tables that contradict each other are met as nearly as they can be.
    """
    for target in targets:
        _seed_absent_cells(draft, target)
        draft.link(target.names, target.name)
    upstream = with_ancestors(draft.parents, (name for t in targets for name in t.names))
    raked = all(draft.tables[n].raking and draft.tables[n].stated is None for n in upstream)
    if not raked:
        shift_ancestors(draft, targets)
    start = draft.copy()
    have, exact = _close_gaps(draft, targets)
    met = _MET if exact else _MET_BY_DRAWS

    clashes = list(_clashes(targets))
    if _gap(targets, have) > met and not clashes and raked:
        # Raking cannot make room upstream for a cell that has no rows. That matters where the cell
        # is impossible under most states of its parents.
        shifted = start.copy()
        shift_ancestors(shifted, targets)
        again = _close_gaps(shifted, targets)
        if _gap(targets, again[0]) < _gap(targets, have):
            draft, (have, exact) = shifted, again
    merged = _merged(start, draft, targets) if _gap(targets, have) > met and not clashes else None
    if merged:
        start.link(merged.names, "meeting all the marginal tables at once")
        shift_ancestors(start, [merged])
        _close_gaps(start, [merged])
        again = _measure(start, targets)
        if _gap(targets, again[0]) < _gap(targets, have):
            draft, (have, exact) = start, again
    gap = _gap(targets, have)
    if gap > met or clashes:
        problem = " ".join(clashes) or _shortfall(targets, have)
        if gap > TOLERATED and not (lenient and clashes):
            raise KgmlError(f"{problem} Correct or leave out one of them.")
        if gap > met:
            logger.warning(f"{problem} The network is within {100 * gap:.2f} points of every cell.")
    if not exact:
        draft.notes.append(
            "The network is too large for exact inference, so the achieved shares are "
            f"approximations, from an effective sample of {DRAWS:,} drawn rows."
        )
    for target, own in zip(targets, have, strict=True):
        rest = own[~target.covered].sum()
        if rest > 1e-4:
            draft.notes.append(
                f"{target.name} does not cover {rest:.2%} of the rows: they have a level that it "
                "does not list, a number outside its bands or a missing cell. They keep their "
                "share, and the table's shares are matched among the other rows."
            )
    return draft, [_report(target, own) for target, own in zip(targets, have, strict=True)]


def _measure(draft: Draft, targets: Sequence[Marginal]) -> tuple[list[Floats], bool]:
    have, all_exact = [], True
    for target in targets:
        states, weights, exact = weighted_states(draft, target.names)
        have.append(target.tally(target.cells(states), weights))
        all_exact &= exact
    return have, all_exact


def _gap(targets: Sequence[Marginal], have: Sequence[Floats]) -> float:
    return max(target.gap(own) for target, own in zip(targets, have, strict=True))


def _close_gaps(draft: Draft, targets: Sequence[Marginal]) -> tuple[list[Floats], bool]:
    """More than one pass is needed where tables cover different rows."""
    have, exact = _measure(draft, targets)
    for _ in range(_PASSES):
        before = _gap(targets, have)
        if before < 1e-6:
            break
        # A cell that no draw fell in may well be possible.
        wanted = [
            t.wanted(own if exact else own + 1e-12) for t, own in zip(targets, have, strict=True)
        ]
        tilt_columns(draft, targets, wanted)
        have, exact = _measure(draft, targets)
        if _gap(targets, have) > 0.8 * before or (not exact and _gap(targets, have) < _MET):
            break
    return have, exact


def _seed_absent_cells(draft: Draft, target: Marginal) -> None:
    """Give what no row has the same small share in every context, for a tilt to scale up.

    Left to back-off, it would fall mostly in the contexts that have the fewest rows.
    """
    for node in draft.in_order(target.names):
        table = draft.tables[node]
        counts, counted = table.counts, table.parents[: table.counts.depth]
        if not len(counts):
            continue
        part = target.over([*(name for name in counted if name in target.names), node])
        states = dict(zip((*counted, node), counts.cells.T, strict=True))
        have = part.tally(part.cells(states), counts.weights)
        absent = (part.shares > 0) & (have == 0) & (have.sum(axis=-1, keepdims=True) > 0)
        if not absent.any():
            continue
        groups, examples = distinct(list(counts.cells.T[:-1]), len(counts))
        every = {name: codes[examples, None] for name, codes in states.items()}
        cells = part.cells(every | {node: np.arange(table.n_states)})
        rows, codes = np.nonzero(
            np.broadcast_to(absent.ravel()[cells], (len(examples), table.n_states))
        )
        seeds = Counts(
            np.column_stack([counts.cells[examples[rows], :-1], codes]),
            _SEED_SHARE * np.bincount(groups, counts.weights)[rows],
        )
        draft.tables[node] = replace(table, counts=Counts.total([counts, seeds]))
        _note_absent(draft, part, have, absent)


def _note_absent(draft: Draft, part: Marginal, have: Floats, absent: Floats) -> None:
    alone = part.over(part.names[-1:])
    levels = (alone.shares > 0) & (part.summed(have, alone.names) == 0)
    cases = [alone.describe(cell) for cell in np.argwhere(levels)]
    cases += [part.describe(cell) for cell in np.argwhere(absent * ~levels)]
    shown = "; ".join(cases[:5]) + (f"; and {len(cases) - 5} more" if len(cases) > 5 else "")
    draft.notes.append(
        f"No row has {shown}. {part.name} gives the shares. In the columns that it does not "
        "cover, such rows are assumed to be like the other rows that agree with them in the rest "
        "of the table. Nothing in the data can check that."
    )


def _clashes(targets: Sequence[Marginal]) -> Iterator[str]:
    """Words for each two tables that disagree on the columns that they share."""
    for first, second in combinations(targets, 2):
        shared = [name for name in first.names if name in second.names]
        if not shared:
            continue
        one, other = first.over(shared), second.over(shared)
        cells = np.indices([len(places) for places in one.places]).reshape(len(shared), -1)
        states = dict(zip(shared, cells, strict=True))
        weights = _raked(states, np.ones(cells.shape[1]), [one, other])
        have = one.tally(one.cells(states), weights)
        if one.gap(have) > _MET:
            cell, wanted, implied = _worst(one, have)
            yield (
                f"{first.name} and {second.name} contradict each other: {cell} has "
                f"{wanted:.2%} in the first and {implied:.2%} by the second."
            )


def _worst(target: Marginal, have: Floats) -> tuple[str, float, float]:
    achieved = target.achieved(have)
    cell = np.unravel_index(np.abs(achieved - target.shares).argmax(), achieved.shape)
    return target.describe([*map(int, cell)]), float(target.shares[cell]), float(achieved[cell])


def _shortfall(targets: Sequence[Marginal], have: Sequence[Floats]) -> str:
    target, own = max(zip(targets, have, strict=True), key=lambda pair: pair[0].gap(pair[1]))
    cell, wanted, achieved = _worst(target, own)
    others = [t.name for t in targets if t is not target and set(t.names) & set(target.names)]
    against = " and ".join(others) + ", taken together, or " if others else ""
    return (
        f"{target.name} contradicts {against}what the spec calls impossible or gives probability "
        f"0: {cell} should have {wanted:.2%}, and reaches {achieved:.2%}."
    )


def _merged(draft: Draft, tilted: Draft, targets: Sequence[Marginal]) -> Marginal | None:
    """One table over the columns of those that overlap, the nearest that meets them all.

    Tables that share a column can imply a dependence between columns that they do not share. A
    parent that rules out some of a column's states has to move with it, so it joins too.
    """
    published = {name for target in targets for name in target.names}
    zeros = [t for name in published for t in draft.tables[name].tilts if not t.factors.all()]
    columns = draft.in_order(published.union(*(tilt.columns for tilt in zeros)))
    nothing_new = len(targets) < 2 and len(columns) == len(published)
    if nothing_new or draft.n_cells(columns) > _MAX_MERGED_CELLS:
        return None
    states, weights, exact = weighted_states(draft, columns)
    if not exact:  # draws miss an absent cell until a tilt has scaled it up
        more, their_weights, _ = weighted_states(tilted, columns)
        states = {name: np.append(states[name], more[name]) for name in columns}
        weights = np.append(weights, _SEED_SHARE * their_weights)
    weights = _raked(states, weights, targets)
    shape = [draft.tables[name].n_states for name in columns]
    joint = np.zeros(shape)
    np.add.at(joint, tuple(states.values()), weights / weights.sum())
    numbered = [
        Categorical(n, tuple(map(str, range(k)))) for n, k in zip(columns, shape, strict=True)
    ]
    return Marginal.of("all tables", numbered, joint)


def _raked(states: States, weights: Floats, targets: Sequence[Marginal]) -> Floats:
    return rake(weights, [target.margin(target.cells(states)) for target in targets])[0]


def _report(target: Marginal, have: Floats) -> dict[str, Any]:
    achieved = target.achieved(have)
    cells = [
        {
            "labels": [labels[place] for labels, place in zip(target.labels, cell, strict=True)],
            "wanted": float(target.shares[cell]),
            "achieved": float(achieved[cell]),
        }
        for cell in map(tuple, np.argwhere(target.covered))
    ]
    return {"name": target.name, "columns": list(target.names), "cells": cells}
