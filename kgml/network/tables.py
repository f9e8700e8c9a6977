"""One node's conditional probabilities: sparse counts, an expert's rows, and adjustments."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.network.counts import Counts, Level, sum_levels
from kgml.network.keys import Trie, distinct, members

States: TypeAlias = Mapping[str, Ints]  # codes by column; the arrays broadcast against each other

ANY = -1
BASE_STRENGTH = 0.5  # observations spread evenly over the states, so that none is impossible
BLOCK_CELLS = 2**21  # how many probabilities are worked on at a time


@dataclass(frozen=True, eq=False)
class StatedRows:
    """Distributions given for some states of the node's first parents. The first match applies."""

    contexts: Ints  # (rows, parents), with ANY where a parent's state does not matter
    probs: Floats  # (rows, states)
    worth: Floats  # (rows,) in observations; infinite where counts may not move the row

    @property
    def width(self) -> int:
        return int(self.contexts.shape[1])

    @cached_property
    def _indexes(self) -> list[tuple[Ints, Trie, Ints]]:
        """For each set of parents that rows name: those parents, and the first row by context."""
        named = self.contexts != ANY
        indexes: list[tuple[Ints, Trie, Ints]] = []
        for rows in members(distinct(list(named.T), len(named))[0]):
            parents = np.flatnonzero(named[rows[0]])
            contexts = self.contexts[rows][:, parents]
            trie, walked = Trie.of(contexts, (contexts.max(axis=0) + 1).tolist())
            first = np.full(len(rows) + 1, len(named))
            np.minimum.at(first, walked[-1], rows)
            indexes.append((parents, trie, first))
        return indexes

    def find(self, columns: Sequence[Ints]) -> Ints:
        """The first row that matches each combination of the parents' codes, or -1."""
        found = np.full(1, len(self.probs))
        for parents, trie, first in self._indexes:
            *_, numbers = trie.walk([columns[place] for place in parents])
            found = np.minimum(found, first[numbers])
        return np.where(found < len(self.probs), found, -1)


@dataclass(frozen=True, eq=False)
class Tilt:
    """A factor for each combination of some columns' states."""

    columns: tuple[str, ...]
    factors: Floats  # one axis for each column

    def at(self, states: States) -> Floats:
        """The factors at `states`, and 1 where one of them is UNKNOWN."""
        factors: Floats = self.factors[tuple(states[name] for name in self.columns)]
        for name in self.columns:
            factors = np.where(states[name] < 0, 1.0, factors)
        return factors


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
    tilts: tuple[Tilt, ...] = ()  # each on some parents and then the node; a zero forbids
    sources: tuple[str, ...] = ()  # expert, reference, biased rows, marginals
    # A row was counted as its weight times `unit` times its factors in `raking`.
    unit: float = 1.0
    raking: tuple[Tilt, ...] = ()

    @property
    def family(self) -> tuple[str, ...]:
        return (*self.parents, self.node)

    @property
    def n_states(self) -> int:
        return self.sizes[-1]

    @property
    def n_contexts(self) -> int:
        return math.prod(self.sizes[:-1])

    def renamed(self, names: Mapping[str, str]) -> Self:
        def tilts(old: tuple[Tilt, ...]) -> tuple[Tilt, ...]:
            return tuple(Tilt(tuple(names[n] for n in t.columns), t.factors) for t in old)

        return replace(
            self,
            node=names[self.node],
            parents=tuple(names[name] for name in self.parents),
            tilts=tilts(self.tilts),
            raking=tilts(self.raking),
        )

    @cached_property
    def _counted(self) -> tuple[Trie, list[Level]]:
        return sum_levels(self.counts, self.sizes[: self.counts.depth], self.n_states)

    def levels(self, states: States) -> Iterator[tuple[Level, Ints]]:
        """Each level, with the number of the context that `states` are in there, or -1."""
        trie, levels = self._counted
        return zip(levels, trie.walk([states[name] for name in self.parents]), strict=True)

    def stated_rows(self, states: States) -> Ints:
        """Which stated row applies, or -1."""
        if self.stated is None:
            return np.full(1, -1)
        return self.stated.find([states[name] for name in self.parents[: self.stated.width]])

    @property
    def counted_columns(self) -> tuple[str, ...]:
        """The columns that decide where a row was counted, and for how much."""
        return (*self.family, *(name for factor in self.raking for name in factor.columns))

    def _own_count(self, left_out: LeftOut) -> Floats:
        own: Floats = left_out.weights * self.unit * (left_out.states[self.node] >= 0)
        for factor in self.raking:
            own = own * factor.at(left_out.states)
        return own

    def tallies(
        self, states: States, left_out: LeftOut | None = None
    ) -> Iterator[tuple[Floats, Floats]]:
        """At each level, the count of the node's state in its context, and the context's total."""
        state = states[self.node]
        own = None if left_out is None else self._own_count(left_out)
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

    def unnormalised(self, states: States, left_out: LeftOut | None = None) -> Floats:
        """The probabilities times the tilts."""
        probs: Floats = np.full(1, 1 / self.n_states)
        for (count, total), strength in zip(
            self.tallies(states, left_out), self.strengths, strict=True
        ):
            probs = (count + strength * probs) / (total + strength)
        if self.stated is not None:
            rows = self.stated_rows(states)
            prior, worth = self.stated.probs[rows, states[self.node]], self.stated.worth[rows]
            probs = np.where(rows < 0, probs, prior + (count - total * prior) / (total + worth))
        for tilt in self.tilts:
            probs = probs * tilt.at(states)
        return np.maximum(probs, 0)

    def distributions(self, states: States, left_out: LeftOut | None = None) -> Floats:
        """(..., n_states): the node's distribution at the parents' `states`."""
        wide = {name: states[name][..., None] for name in self.parents}
        wide[self.node] = np.arange(self.n_states)
        if left_out is not None:
            own = {name: left_out.states[name][..., None] for name in self.counted_columns}
            left_out = LeftOut(own, left_out.weights[..., None])
        probs = self.unnormalised(wide, left_out)
        if self.tilts:
            # A context with no state left is itself impossible, so any distribution will do.
            probs = np.where(probs.any(axis=-1, keepdims=True), probs, 1.0)
            probs /= probs.sum(axis=-1, keepdims=True)
        return _spread(probs, list(wide.values()))

    def probs(self, states: States, left_out: LeftOut | None = None) -> Floats:
        """P(node's state | parents' states), and 1 where the node's own state is UNKNOWN."""
        state = states[self.node]
        family = [states[name] for name in self.family]
        if not self.tilts:
            return _spread(np.where(state < 0, 1.0, self.unnormalised(states, left_out)), family)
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
