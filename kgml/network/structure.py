"""Graphs from mutual information: naive Bayes, TAN and KDB, within an expert's constraints."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Literal, TypeAlias

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.network.graph import parents_first, with_ancestors
from kgml.network.keys import distinct
from kgml.network.tables import States

Structure: TypeAlias = Literal["nb", "tan", "kdb"]
Edge: TypeAlias = tuple[str, str]  # parent, child
Graph: TypeAlias = dict[str, tuple[str, ...]]  # each node's parents, the most telling first

_MAX_PAIR_ROWS = 10**8  # rows times pairs of columns
_MIN_ROWS = 2000


@dataclass(frozen=True)
class Constraints:
    """What is settled about a graph before it is learnt."""

    required: tuple[Edge, ...] = ()
    forbidden: frozenset[Edge] = frozenset()
    closed: frozenset[str] = field(default_factory=frozenset)  # these get no further parents

    def start(self, names: Sequence[str]) -> dict[str, list[str]]:
        parents: dict[str, list[str]] = {name: [] for name in names}
        for parent, child in dict.fromkeys(self.required):
            parents[child].append(parent)
        return parents

    def allow(self, parent: str, child: str) -> bool:
        return child not in self.closed and (parent, child) not in self.forbidden


class Information:
    """Mutual information in nats, less what unrelated columns of these sizes would show.

    The plain estimate grows with the number of levels, and would put an identifier first.
    """

    def __init__(self, states: States, target: str | None, rng: np.random.Generator) -> None:
        """`states` are rows in random order."""
        n_rows = max(_MIN_ROWS, 2 * _MAX_PAIR_ROWS // len(states) ** 2)
        self._states = {name: _compact(codes[:n_rows]) for name, codes in states.items()}
        n_rows = len(next(iter(self._states.values())))
        self._nothing = np.zeros(n_rows, dtype=np.intp)
        self._labels = self._nothing if target is None else self._states.pop(target)
        self._logs = np.arange(n_rows + 1) * np.log(np.arange(n_rows + 1).clip(min=1))
        self._rng = rng

    def _entropy(self, first: Ints, second: Ints, sizes: tuple[int, int]) -> tuple[float, int]:
        """The joint entropy of two columns, up to a constant, and the number of cells seen."""
        keys = first * sizes[1] + second
        if sizes[0] * sizes[1] <= 8 * len(keys):
            counts = np.bincount(keys)
        else:
            counts = np.unique_counts(keys).counts
        return -self._logs[counts].sum() / len(keys), int(np.count_nonzero(counts))

    def _matrix(
        self, columns: Sequence[Ints], given: Ints, pairs: Sequence[tuple[int, int]]
    ) -> Floats:
        """I(a; b | given) for each pair of positions in `columns`."""
        n_rows, n_given = len(given), int(given.max()) + 1
        sizes = [int(codes.max()) + 1 for codes in columns]
        joined = [given * size + codes for codes, size in zip(columns, sizes, strict=True)]
        alone = [self._entropy(given, c, (n_given, s)) for c, s in zip(columns, sizes, strict=True)]
        base, _ = self._entropy(self._nothing, given, (1, n_given))
        shuffle = np.empty(n_rows, dtype=np.intp)  # within each state of `given`
        shuffle[np.argsort(given, kind="stable")] = np.lexsort((self._rng.random(n_rows), given))

        scores = np.zeros((len(columns), len(columns)))
        for a, b in pairs:
            shape = (n_given * sizes[a], sizes[b])
            together, _ = self._entropy(joined[a], columns[b], shape)
            freedom = (alone[a][1] - n_given) * (alone[b][1] - n_given) / n_given
            if freedom < n_rows / 10:  # the chi-squared approximation holds
                unrelated = alone[a][0] + alone[b][0] - base - freedom / (2 * n_rows)
            else:
                unrelated, _ = self._entropy(joined[a], columns[b][shuffle], shape)
            scores[a, b] = scores[b, a] = unrelated - together
        return scores

    @property
    def features(self) -> list[str]:
        return list(self._states)

    def with_target(self) -> Floats:
        """(features,): I(feature; target)."""
        columns = [self._labels, *self._states.values()]
        return self._matrix(columns, self._nothing, [(0, b) for b in range(1, len(columns))])[0, 1:]

    def between_features(self) -> Floats:
        """(features, features): I(a; b | target)."""
        pairs = list(combinations(range(len(self._states)), 2))
        return self._matrix(list(self._states.values()), self._labels, pairs)


def _compact(codes: Ints) -> Ints:
    return distinct([codes], len(codes))[0]


def learn_graph(
    states: States,
    target: str | None,
    structure: Structure,
    k: int,
    constraints: Constraints,
    rng: np.random.Generator,
) -> Graph:
    """A node's parents are the required ones, the target, then learnt ones by falling merit.

    So the KDB graph for a smaller k is this one with each list cut short.
    """
    parents = constraints.start(list(states))
    if target is not None:
        above = with_ancestors(parents, [target])
        for name in states:
            if (
                name not in above
                and target not in parents[name]
                and constraints.allow(target, name)
            ):
                parents[name].append(target)
    if structure != "nb" and k > 0 and len(states) > 1 and not constraints.closed >= set(states):
        information = Information(states, target, rng)
        features, between = information.features, information.between_features()
        merit = between.sum(axis=1) if target is None else information.with_target()
        order: Ints = np.argsort(-merit, kind="stable")
        if structure == "tan":
            order = _spanning_order(between, int(order[0]))
        ranked = [features[position] for position in order]
        scores = {
            a: dict(zip(features, between[i].tolist(), strict=True)) for i, a in enumerate(features)
        }
        _add_best_parents(parents, ranked, scores, target, k, constraints)
    return {name: tuple(parents[name]) for name in parents_first(parents)}


def _spanning_order(scores: Floats, root: int) -> Ints:
    """Prim's order: each column's best earlier partner then makes the maximum spanning tree."""
    order, best = [root], scores[root].copy()
    while len(order) < len(scores):
        best[order] = -np.inf
        order.append(int(best.argmax()))
        best = np.maximum(best, scores[order[-1]])
    return np.array(order)


def _add_best_parents(
    parents: dict[str, list[str]],
    ranked: list[str],
    scores: Mapping[str, Mapping[str, float]],
    target: str | None,
    k: int,
    constraints: Constraints,
) -> None:
    """Give each feature up to k parents among those before it, the target aside."""
    # Columns that take no parents can only inform the others by coming before them.
    ranked = sorted(ranked, key=lambda name: name not in constraints.closed)
    order = parents_first(
        {name: parents[name] for name in [*([target] if target else []), *ranked]}
    )
    features = [name for name in order if name != target]
    for position, child in enumerate(features):
        room = k - len(set(parents[child]) - {target})
        candidates = [
            name
            for name in features[:position]
            if name not in parents[child] and constraints.allow(name, child)
        ]
        parents[child] += sorted(candidates, key=scores[child].__getitem__, reverse=True)[
            : max(room, 0)
        ]
