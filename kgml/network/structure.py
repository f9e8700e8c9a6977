"""Graphs from mutual information: naive Bayes, TAN and KDB, within an expert's constraints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, TypeAlias

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.network.graph import parents_first, with_ancestors
from kgml.network.tables import States
from kgml.threads import in_threads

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


@dataclass(frozen=True)
class _Column:
    """Codes from 0 up to `size`, in the narrowest type, which is the quickest."""

    codes: Ints
    size: int

    @classmethod
    def of(cls, codes: Ints) -> "_Column":
        """UNKNOWN is one more state here."""
        codes = codes + 1 if codes.min() < 0 else codes
        size = int(codes.max()) + 1
        return cls(codes.astype(np.min_scalar_type(size)), size)

    def joined(self, other: "_Column") -> "_Column":
        if self.size == 1:
            return other
        size = self.size * other.size
        codes = self.codes.astype(np.min_scalar_type(size))
        codes *= other.size
        codes += other.codes
        return _Column(codes, size)

    def counts(self) -> Ints:
        """Of every code if they are few, and otherwise of those that occur."""
        if self.size <= 4 * len(self.codes):
            return np.bincount(self.codes, minlength=self.size)
        return np.unique_counts(self.codes).counts


class Information:
    """Mutual information in nats, less what unrelated columns of these sizes would show.

    The plain estimate grows with the number of levels, and would put an identifier first.
    """

    def __init__(self, states: States, target: str | None, rng: np.random.Generator) -> None:
        """`states` are rows in random order."""
        limit = max(_MIN_ROWS, 2 * _MAX_PAIR_ROWS // len(states) ** 2)
        self._columns = {name: _Column.of(codes[:limit]) for name, codes in states.items()}
        n_rows = len(next(iter(self._columns.values())).codes)
        self._nothing = _Column(np.zeros(n_rows, dtype=np.uint8), 1)
        self._labels = self._nothing if target is None else self._columns.pop(target)
        self._seed = int(rng.integers(2**32))

    @property
    def features(self) -> list[str]:
        return list(self._columns)

    def with_target(self) -> Floats:
        """(features,): I(feature; target)."""
        columns = [self._labels, *self._columns.values()]
        return np.array(next(self._scores(columns, self._nothing, 1)))

    def between_features(self) -> Floats:
        """(features, features): I(a; b | target)."""
        columns = list(self._columns.values())
        scores = np.zeros((len(columns), len(columns)))
        for first, later in enumerate(self._scores(columns, self._labels, len(columns))):
            scores[first, first + 1 :] = later
        return scores + scores.T

    def _scores(
        self, columns: Sequence[_Column], given: _Column, n_first: int
    ) -> Iterator[list[float]]:
        """For each of the first columns a, I(a; b | given) with each later column b."""
        n_rows = len(given.codes)
        base, n_given = _entropy(given.counts())
        alone = [_entropy(given.joined(column).counts()) for column in columns]

        twos = [_Column.joined(*columns[b : b + 2]) for b in range(0, len(columns) - 1, 2)]

        @cache
        def shuffle() -> Ints:
            """A permutation within each state of `given`: the same whichever thread asks first."""
            lots = np.random.default_rng(self._seed).random(n_rows)
            order = np.empty(n_rows, dtype=np.intp)
            order[np.argsort(given.codes)] = np.lexsort((lots, given.codes))
            return order

        def with_later(a: int) -> list[float]:
            first, scores = given.joined(columns[a]), []
            for b, counts in enumerate(_pair_counts(first, columns, twos, a + 1), a + 1):
                freedom = (alone[a][1] - n_given) * (alone[b][1] - n_given) / n_given
                if freedom < n_rows / 10:  # the chi-squared approximation holds
                    unrelated = alone[a][0] + alone[b][0] - base - freedom / (2 * n_rows)
                else:
                    shuffled = _Column(columns[b].codes[shuffle()], columns[b].size)
                    unrelated, _ = _entropy(first.joined(shuffled).counts())
                scores.append(unrelated - _entropy(counts)[0])
            return scores

        return in_threads(with_later, range(n_first), cells=n_rows * n_first)


def _pair_counts(
    first: _Column, columns: Sequence[_Column], twos: Sequence[_Column], start: int
) -> Iterator[Ints]:
    """The counts of `first` with each column from `start` on. Small ones share a pass in twos."""
    while start < len(columns):
        two = twos[start // 2] if start % 2 == 0 and start + 1 < len(columns) else None
        if two is not None and first.size * two.size <= len(first.codes) // 2:
            counts = first.joined(two).counts().reshape(first.size, columns[start].size, -1)
            yield from (np.einsum("abc->ab", counts), np.einsum("abc->ac", counts))
            start += 2
        else:
            yield first.joined(columns[start]).counts()
            start += 1


def _entropy(counts: Ints) -> tuple[float, int]:
    """The entropy, up to a constant, and the number of cells seen."""
    seen = counts[counts > 0]
    # Not `@`: on long vectors it wakes BLAS threads, which then spin on the other cores.
    return -float((seen * np.log(seen)).sum() / seen.sum()), len(seen)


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
