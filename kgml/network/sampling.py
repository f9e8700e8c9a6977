"""Ancestral sampling: each node is drawn for a block of rows at once, given its parents."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.network.tables import BLOCK_CELLS, ProbabilityTable, States, Tables

# Turns the parents' states and one even draw from [0, 1) a row into the node's states.
Draw: TypeAlias = Callable[[States, Floats], Ints]

_BLOCK_ROWS = 2**14  # a block's temporaries stay in the processor's cache
_MAX_ALIAS_CELLS = 2**19
_MAX_ALIAS_STATES = 1024


class Sampler:
    """Draws nodes from their tables, each by the quickest way that its size allows."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._draws: dict[str, Draw] = {}

    def fill(
        self, known: States, nodes: Iterable[str], n_rows: int, rng: np.random.Generator
    ) -> dict[str, Ints]:
        """`known` and those of `nodes` (parents first) that it lacks."""
        drawn = {node: np.empty(n_rows, dtype=np.int32) for node in nodes if node not in known}
        for node in drawn.keys() - self._draws.keys():
            self._draws[node] = _choose_draw(self._tables[node])
        for start in range(0, n_rows, _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            block = {name: codes[rows] for name, codes in known.items()}
            for node, codes in drawn.items():
                block[node] = codes[rows] = self._draws[node](block, rng.random(len(codes[rows])))
        return {**known, **drawn}


def _choose_draw(table: ProbabilityTable) -> Draw:
    if table.n_contexts <= _MAX_ALIAS_CELLS and table.n_states <= _MAX_ALIAS_STATES:
        contexts = table.contexts()
        rows, examples = table.alike(contexts, table.n_contexts)
        if len(examples) * table.n_states <= _MAX_ALIAS_CELLS:
            probs = table.distributions({name: codes[examples] for name, codes in contexts.items()})
            return _AliasDraw(table, rows, probs.reshape(-1, table.n_states))
    if table.stated is None and not table.tilts:
        return _BackOffDraw(table)
    return partial(_draw_directly, table)


class _AliasDraw:
    """Walker's alias method: a draw takes constant time. Contexts that are alike share a row."""

    def __init__(self, table: ProbabilityTable, rows: Ints, probs: Floats) -> None:
        self._parents = list(zip(table.parents, table.sizes, strict=False))
        self._n_states = table.n_states
        self._starts = (rows * table.n_states).astype(np.int32)
        keep, alias = _alias_rows(probs)
        slots = np.broadcast_to(np.arange(table.n_states), probs.shape)
        self._limits = (slots + keep).ravel()
        self._states = np.stack([slots, alias], axis=-1).astype(np.int32).ravel()

    def __call__(self, states: States, draws: Floats) -> Ints:
        draws *= self._n_states
        cells = draws.astype(np.int32)
        if self._parents:
            context = states[self._parents[0][0]]
            for name, size in self._parents[1:]:
                context = context * size + states[name]
            cells += self._starts.take(context)
        aliased = draws >= self._limits.take(cells)
        cells += cells
        cells += aliased
        return self._states.take(cells)


def _alias_rows(probs: Floats) -> tuple[Floats, Ints]:
    """For each (row, slot): the chance of keeping the slot's own state, and the state otherwise.

    All rows advance together. The likeliest state tops up the least likely ones until it falls
    short itself; the next likeliest then tops it up and takes over.
    """
    n_rows, n_states = probs.shape
    order = np.argsort(probs, axis=1)
    mass = (np.take_along_axis(probs, order, axis=1) * n_states).ravel()
    donors = np.arange(mass.size)
    low = np.arange(n_rows) * n_states
    high = low + n_states - 1
    for _ in range(n_states - 1):
        spent = mass[high] < 1
        short = np.where(spent, high, low)
        high = high - spent
        low = low + ~spent
        donors[short] = high
        mass[high] -= 1 - mass[short]
    keep, alias = np.empty_like(probs), np.empty_like(order)
    np.put_along_axis(keep, order, mass.reshape(probs.shape), axis=1)
    np.put_along_axis(alias, order, order.ravel()[donors].reshape(probs.shape), axis=1)
    return keep, alias


class _BackOffDraw:
    """Back-off is a mixture: pick one of the context's counted rows, or else go down a level.

    Memory follows the counts, however many states and contexts there are.
    """

    def __init__(self, table: ProbabilityTable) -> None:
        self._table = table
        self._ladders = []
        for level, _ in table.levels(dict.fromkeys(table.parents, np.zeros(1, dtype=np.int32))):
            contexts, states = level.cells.parts()
            order = np.argsort(contexts, kind="stable")
            firsts = np.searchsorted(contexts[order], np.arange(len(level.context_weights) + 1))
            ends = np.concatenate([[0], np.cumsum(level.cell_weights[order])])
            self._ladders.append((states[order], firsts, ends))

    def __call__(self, states: States, draws: Floats) -> Ints:
        drawn = np.empty(len(draws), dtype=np.int32)
        waiting = np.arange(len(draws))
        steps = zip(self._table.levels(states), self._table.strengths, self._ladders, strict=True)
        for (level, found), strength, (choices, firsts, ends) in reversed(list(steps)):
            contexts = np.broadcast_to(found, drawn.shape)[waiting]
            total = level.context_weights[contexts]
            places = draws * (total + strength)
            hit = places < total
            contexts = contexts[hit]
            cells = np.searchsorted(ends, ends[firsts[contexts]] + places[hit], side="right") - 1
            drawn[waiting[hit]] = choices[np.minimum(cells, firsts[contexts + 1] - 1)]
            # What is left of a draw that missed is again even on [0, 1).
            waiting, draws = waiting[~hit], (places - total)[~hit] / strength
        drawn[waiting] = np.minimum(draws * self._table.n_states, self._table.n_states - 1)
        return drawn


def _draw_directly(table: ProbabilityTable, states: States, draws: Floats) -> Ints:
    """Work out the distributions that this block needs, a bounded number at a time."""
    groups, examples = table.alike(states, len(draws))
    drawn = np.empty(len(draws), dtype=np.int32)
    step = max(1, BLOCK_CELLS // table.n_states)
    for first in range(0, len(examples), step):
        contexts = {name: states[name][examples[first : first + step]] for name in table.parents}
        rows = np.flatnonzero((groups >= first) & (groups < first + step))
        probs = table.distributions(contexts).reshape(-1, table.n_states)
        drawn[rows] = draw_from_rows(probs, groups[rows] - first, draws[rows])
    return drawn


def draw_from_rows(weights: Floats, rows: Ints, draws: Floats) -> Ints:
    """A state from each of `rows` of `weights` (distributions, states); never one of weight 0."""
    n_states = weights.shape[1]
    ends = np.cumsum(weights, axis=1)
    places = draws * ends[rows, -1]
    states = np.zeros(len(rows), dtype=np.int32)
    for bit in reversed(range((n_states - 1).bit_length())):  # a binary search in every row at once
        further = np.minimum(states + (1 << bit), n_states)
        states = np.where(ends[rows, further - 1] <= places, further, states)
    return states
