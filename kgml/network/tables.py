"""One node's conditional probabilities: sparse counts, an expert's rows, and adjustments."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.network.counts import Counts, Level, sum_levels
from kgml.network.keys import Trie, distinct

States: TypeAlias = Mapping[str, Ints]  # codes by column; the arrays broadcast against each other

BASE_STRENGTH = 0.5  # observations spread evenly over the states, so that none is impossible
BLOCK_CELLS = 2**21  # how many probabilities are worked on at a time


@dataclass(frozen=True, eq=False)
class StatedRows:
    """Distributions that someone gave for some states of the node's first parents."""

    contexts: Ints  # (rows, parents)
    probs: Floats  # (rows, states)
    worth: Floats  # (rows,) in observations; infinite where counts may not move the row


@dataclass(frozen=True, eq=False)
class Tilt:
    """Factors on some parents and the node, which comes last. A zero forbids a combination."""

    columns: tuple[str, ...]
    factors: Floats  # one axis for each column


@dataclass(frozen=True)
class LeftOut:
    """The row whose own count is taken back out, for each place where a table is evaluated."""

    states: States
    weights: Floats


@dataclass(frozen=True, eq=False)
class ProbabilityTable:
    """P(node | parents), in memory that follows the combinations seen.

    Starting from an even distribution, each level j = 0, 1, ... takes in one more parent:

        P_j(x | first j parents) = (count + strength_j * P_{j-1}) / (total + strength_j)

    so a combination that was not seen, or an UNKNOWN parent, backs off to fewer parents. At the
    last level, a stated row and its worth take the place of P_{j-1} and the strength. Tilts then
    multiply the result, which is normalised again; they act however far the counts backed off.
    """

    node: str
    parents: tuple[str, ...]
    sizes: tuple[int, ...]  # of the parents, then the node
    counts: Counts = field(default_factory=Counts.none)  # under the first `counts.depth` parents
    strengths: tuple[float, ...] = (BASE_STRENGTH,)  # one for each level
    stated: StatedRows | None = None
    tilts: tuple[Tilt, ...] = ()
    sources: tuple[str, ...] = ()  # expert, reference, biased rows, marginals

    @property
    def family(self) -> tuple[str, ...]:
        return (*self.parents, self.node)

    @property
    def n_states(self) -> int:
        return self.sizes[-1]

    @property
    def n_contexts(self) -> int:
        return math.prod(self.sizes[:-1])

    @cached_property
    def _counted(self) -> tuple[Trie, list[Level]]:
        return sum_levels(self.counts, self.sizes[: self.counts.depth], self.n_states)

    def levels(self, states: States) -> Iterator[tuple[Level, Ints]]:
        """Each level, with the number of the context that `states` are in there, or -1."""
        trie, levels = self._counted
        return zip(levels, trie.walk([states[name] for name in self.parents]), strict=True)

    @cached_property
    def _stated_index(self) -> tuple[Trie, Ints]:
        assert self.stated is not None
        contexts = self.stated.contexts
        trie = Trie(contexts, self.sizes[: contexts.shape[1]])
        *_, numbers = trie.walk(list(contexts.T))
        rows = np.full(len(contexts) + 1, -1)
        rows[numbers] = np.arange(len(contexts))
        return trie, rows

    def stated_rows(self, states: States) -> Ints:
        """Which stated row applies, or -1."""
        if self.stated is None:
            return np.full(1, -1)
        trie, rows = self._stated_index
        *_, numbers = trie.walk([states[name] for name in self.parents])
        return rows[numbers]

    def tallies(
        self, states: States, left_out: LeftOut | None = None
    ) -> Iterator[tuple[Floats, Floats]]:
        """At each level, the count of the node's state in its context, and the context's total."""
        state = states[self.node]
        own = None if left_out is None else left_out.weights * (left_out.states[self.node] >= 0)
        for depth, (level, contexts) in enumerate(self.levels(states)):
            count = level.cell_weights.take(level.cells.find(contexts, state))
            total = level.context_weights.take(contexts)
            if left_out is not None and own is not None:
                if depth:
                    parent = self.parents[depth - 1]
                    own = own * (states[parent] == left_out.states[parent])
                count = np.maximum(count - own * (state == left_out.states[self.node]), 0)
                total = np.maximum(total - own, count)
            yield count, total

    def _untilted(self, states: States, left_out: LeftOut | None) -> Floats:
        probs: Floats = np.full(1, 1 / self.n_states)
        for (count, total), strength in zip(
            self.tallies(states, left_out), self.strengths, strict=True
        ):
            probs = (count + strength * probs) / (total + strength)
        if self.stated is not None:
            rows = self.stated_rows(states)
            prior, worth = self.stated.probs[rows, states[self.node]], self.stated.worth[rows]
            probs = np.where(rows < 0, probs, prior + (count - total * prior) / (total + worth))
        return np.maximum(probs, 0)

    def distributions(self, states: States, left_out: LeftOut | None = None) -> Floats:
        """(..., n_states): the node's distribution at the parents' `states`."""
        wide = {name: states[name][..., None] for name in self.parents}
        wide[self.node] = np.arange(self.n_states)
        if left_out is not None:
            own = {name: left_out.states[name][..., None] for name in self.family}
            left_out = LeftOut(own, left_out.weights[..., None])
        probs = self._untilted(wide, left_out)
        if self.tilts:
            for tilt in self.tilts:
                factors = tilt.factors[tuple(wide[name] for name in tilt.columns)]
                for name in tilt.columns[:-1]:
                    factors = np.where(wide[name] < 0, 1.0, factors)
                probs = probs * factors
            # A context with no state left is itself impossible, so any distribution will do.
            probs = np.where(probs.any(axis=-1, keepdims=True), probs, 1.0)
            probs /= probs.sum(axis=-1, keepdims=True)
        return _spread(probs, list(wide.values()))

    def probs(self, states: States, left_out: LeftOut | None = None) -> Floats:
        """P(node's state | parents' states), and 1 where the node's own state is UNKNOWN."""
        state = states[self.node]
        family = [states[name] for name in self.family]
        if not self.tilts:
            return _spread(np.where(state < 0, 1.0, self._untilted(states, left_out)), family)
        rows = self.distributions(states, left_out)
        shape = np.broadcast_shapes(rows.shape[:-1], state.shape)
        rows = np.broadcast_to(rows, (*shape, self.n_states))
        picked = np.take_along_axis(rows, np.broadcast_to(state, shape)[..., None], axis=-1)
        return np.where(state < 0, 1.0, picked[..., 0])

    @property
    def cost(self) -> int:
        """How many probabilities `probs` works out for each one that it returns."""
        return self.n_states if self.tilts else 1

    def alike(self, states: States, n_rows: int) -> tuple[Ints, Ints]:
        """Group contexts with one distribution: each row's group, and one row of each group."""
        marks = [contexts for _, contexts in self.levels(states)]
        marks.append(self.stated_rows(states))
        marks += [states[name] for tilt in self.tilts for name in tilt.columns[:-1]]
        return distinct(marks, n_rows)

    def contexts(self) -> dict[str, Ints]:
        """Every combination of the parents' states, the last parent changing fastest."""
        numbers, columns = np.arange(self.n_contexts), {}
        for name, size in reversed(list(zip(self.parents, self.sizes, strict=False))):
            numbers, columns[name] = np.divmod(numbers, size)
        return columns

    def dense(self) -> Floats:
        """(n_contexts, n_states), in the order of `contexts`. The caller checks the size."""
        return self.distributions(self.contexts()).reshape(self.n_contexts, self.n_states)


Tables: TypeAlias = Mapping[str, ProbabilityTable]  # by node, parents before children


def _spread(values: Floats, arrays: Sequence[Ints]) -> Floats:
    """Broadcast `values` over the axes of parents that had no effect on them."""
    return np.broadcast_to(values, np.broadcast_shapes(values.shape, *(a.shape for a in arrays)))


def grid(sizes: Mapping[str, int]) -> dict[str, Ints]:
    """Every state of each column, on an axis of its own."""
    return dict(zip(sizes, np.indices(tuple(sizes.values()), sparse=True), strict=True))
