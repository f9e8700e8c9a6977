"""Move a network to marginal tables, changing its other dependencies as little as possible.

The nearest distribution that meets the tables, in Kullback-Leibler divergence, is the network's
own times one factor for each table. It differs only in the tables' columns and their ancestors.
`shift_ancestors` (or raking the rows before they are counted) carries the factors upstream.
`tilt_columns` then closes the gap that is left, in the tables of the columns themselves.
"""

from collections.abc import Sequence

import numpy as np

from kgml.census.marginal import Marginal
from kgml.data.arrays import Floats, Ints
from kgml.learning.editing import Draft
from kgml.network.graph import with_ancestors
from kgml.network.inference import Query
from kgml.network.keys import distinct
from kgml.network.sampling import Sampler
from kgml.network.tables import BLOCK_CELLS, ProbabilityTable, Tilt
from kgml.stats.raking import PRECISION, ratio

DRAWS = 2**18  # where exact inference is too large
_MAX_CONTEXTS = 2**18
_SHIFT_ROUNDS = 50
_TILT_ROUNDS = 2000
_TILT_WORK = 3 * 10**8  # cells visited for one node


def weighted_states(draft: Draft, columns: Sequence[str]) -> tuple[dict[str, Ints], Floats, bool]:
    """The columns' joint distribution as weighted rows, and whether it is exact."""
    query = draft.query(columns)
    if query.is_exact and draft.n_cells(columns) <= _MAX_CONTEXTS:
        joint = query.joint()
        cells = np.indices(joint.shape).reshape(len(columns), joint.size)
        return dict(zip(columns, cells, strict=True)), joint.ravel(), True
    states, weights = query.weighted_rows(DRAWS, np.random.default_rng(0))
    return {name: states[name] for name in columns}, weights / weights.sum(), False


def shift_ancestors(draft: Draft, targets: Sequence[Marginal]) -> None:
    """Give each table upstream its distribution under the factors, by exact inference."""
    factors = [np.ones(target.shares.shape) for target in targets]
    tables = dict(draft.tables)

    def query(columns: Sequence[str]) -> Query:
        # Multiplying by a factor is observing a child whose chance is in proportion to it.
        children = {}
        for number, (target, factor) in enumerate(zip(targets, factors, strict=True)):
            name, probability = f"\0{number}", target.tilt(factor / factor.max()).factors
            tilt = Tilt((*target.names, name), np.stack([probability, 1 - probability], axis=-1))
            children[name] = ProbabilityTable(name, target.names, tilt.factors.shape, tilts=(tilt,))
        every = tables | children
        return Query(every, Sampler(every), columns, dict.fromkeys(children, 0))

    upstream = with_ancestors(draft.parents, (name for t in targets for name in t.names))
    families = [tables[node].family for node in draft.in_order(upstream)]
    if not all(draft.n_cells(f) <= BLOCK_CELLS and query(f).is_exact for f in families):
        draft.notes.append(
            "The network is too large to adjust the ancestors of the marginals' columns exactly, "
            "so only the probability tables of those columns themselves were adjusted."
        )
        return
    for _ in range(_SHIFT_ROUNDS):
        moved = 0.0
        for target, factor in zip(targets, factors, strict=True):
            have = target.coarsen(query(target.names).joint())
            wanted = target.wanted(have)
            factor *= ratio(wanted, have)
            moved = max(moved, np.abs(wanted - have).max())
        if moved < 10 * PRECISION:
            break
    for family in families:
        joint = query(family).joint()
        before = tables[family[-1]].dense().reshape(joint.shape)
        step = ratio(joint, before * joint.sum(axis=-1, keepdims=True))
        if np.abs(step - 1).max() > 10 * PRECISION:
            draft.tilt(Tilt(family, step), "marginals")


def tilt_columns(draft: Draft, targets: Sequence[Marginal], wanted: Sequence[Floats]) -> None:
    """By the chain rule, each column must be as wanted given its table's earlier columns.

    A tilt acts only downstream, so one pass from parents to children settles all of them.
    """
    for node in draft.in_order({name for target in targets for name in target.names}):
        parts = []
        for target, joint in zip(targets, wanted, strict=True):
            if node in target.names:
                order = draft.in_order(target.names)
                columns = order[: order.index(node) + 1]
                parts.append((target.over(columns), target.summed(joint, columns)))
        for tilt in _fit_tilts(draft, draft.tables[node], parts):
            draft.tilt(tilt, "marginals")


def _fit_tilts(
    draft: Draft, table: ProbabilityTable, parts: Sequence[tuple[Marginal, Floats]]
) -> list[Tilt]:
    contexts, weights, _ = weighted_states(draft, table.parents)
    published = [contexts[name] for part, _ in parts for name in part.names[:-1]]
    groups, examples = distinct([table.alike(contexts, len(weights))[0], *published], len(weights))
    contexts = {name: codes[examples] for name, codes in contexts.items()}
    weights = np.bincount(groups, weights).astype(np.float64)[:, None]
    probs = np.array(table.distributions(contexts)).reshape(len(examples), table.n_states)

    every = {name: codes[:, None] for name, codes in contexts.items()}
    every[table.node] = np.arange(table.n_states)
    cells = [np.broadcast_to(part.cells(every), probs.shape).copy() for part, _ in parts]
    factors = [np.ones(part.shares.shape) for part, _ in parts]
    for _ in range(min(_TILT_ROUNDS, 20 + _TILT_WORK // (probs.size * len(parts)))):
        before = probs
        for (part, joint), own, factor in zip(parts, cells, factors, strict=True):
            have = part.tally(own, weights * probs)
            scale = ratio(have.sum(axis=-1, keepdims=True), joint.sum(axis=-1, keepdims=True))
            # The bounds keep tables that cannot all be met from driving a factor to 0 or infinity.
            step = np.clip(factor * ratio(joint * scale, have), 1e-30, 1e30) / factor
            factor *= step
            probs = probs * step.ravel()[own]
            probs /= probs.sum(axis=1, keepdims=True)
        if (weights * np.abs(probs - before)).sum() < PRECISION:
            break
    return [part.tilt(factor) for (part, _), factor in zip(parts, factors, strict=True)]
