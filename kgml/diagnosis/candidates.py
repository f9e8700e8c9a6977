"""Every term that the search could add, scored roughly and all at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.columns import Column, Numeric
from kgml.data.conditions import Condition
from kgml.diagnosis.odds import Odds
from kgml.diagnosis.terms import Term

# Which terms may name classes: none, those without conditions, or any.
Outcome: TypeAlias = Literal["never", "alone", "anywhere"]

_SHORTLIST = 2  # from each family; the exact test then picks among them


@dataclass(frozen=True)
class Candidate:
    term: Term
    rivals: int  # how many terms of its family were tried, which is what its test must pay for
    approximate_gain: float  # about the fall in deviance


class Candidates:
    """Terms over `columns`, whose `codes` (rows, columns) are those of the pooled rows."""

    def __init__(self, columns: Sequence[Column], codes: Ints, classes: Column, outcome: Outcome):
        from scipy import sparse

        self._outcome = outcome
        self._codes = {column.name: codes[:, i] for i, column in enumerate(columns)}
        self._class_sets = np.ones((1, classes.n_states), dtype=bool)
        if outcome != "never":
            self._class_sets = np.concatenate([self._class_sets, _class_sets(classes)])

        # The last "column" has one state that every row is in, and yields the totals.
        sizes = np.array([column.n_states + 1 for column in columns] + [1])
        states = np.column_stack([codes, np.zeros(len(codes), dtype=int)]) % sizes
        flat = (states + np.cumsum(sizes) - sizes).ravel()
        starts = np.arange(len(codes) + 1) * len(sizes)
        self._one_hot = sparse.csr_array((np.ones(len(flat)), flat, starts))
        by_column = [list(_conditions(column)) for column in columns]
        self._conditions = [condition for listed in by_column for condition in listed]
        blocks = [
            np.array([condition.holds for condition in listed]).reshape(-1, size)
            for listed, size in zip(by_column, sizes, strict=False)
        ]
        self._sums = sparse.block_diag([*map(sparse.csr_array, blocks), [[1.0]]], format="csr")
        self._names = np.array([condition.column.name for condition in self._conditions])
        self._many_levels = np.array([_many_levels(c.column) for c in self._conditions], dtype=bool)
        # "Is not" a rare level is nearly no condition, and would only obscure a plainer term.
        shares = (self._sums @ self._one_hot.mean(axis=0))[:-1]
        self._vague = self._many_levels & (shares > 0.9) & (np.arange(len(shares)) % 2 == 1)

    def rows_of(self, conditions: Sequence[Condition]) -> Bools:
        inside = np.ones(self._one_hot.shape[0], dtype=bool)
        for condition in conditions:
            inside &= condition.holds[self._codes[condition.column.name]]
        return inside

    def by_state(self, term: Term, masses: Floats) -> dict[str, Floats]:
        """The (rows,) `masses` added up by state, as in `holds`, for each of the term's columns."""
        sizes = {each.column.name: len(each.holds) for each in term.conditions}
        return {
            name: np.bincount(self._codes[name] % size, masses, size).astype(float)
            for name, size in sizes.items()
        }

    def shortlist(self, odds: Odds, terms: Sequence[Term]) -> list[Candidate]:
        """Those of the largest approximate gain, and those that narrow a condition of `terms`."""
        n_sets = len(self._class_sets)
        gains = self._approximate_gains(odds, None)
        found = []
        if n_sets > 1:
            alone = np.argsort(-gains[-1, 1:])[:_SHORTLIST] + 1
            alone = alone[gains[-1, alone] > 0]
            rivals = n_sets - 1 if n_sets > 3 else 1
            found += [Candidate(Term((), self._class_sets[s]), rivals, 0.0) for s in alone]
        jointly = n_sets if self._outcome == "anywhere" else 1
        found += self._best(gains[:-1, :1], (), 0) + self._best(gains[:-1, 1:jointly], (), 1)

        parents = list(dict.fromkeys(c for term in terms for c in term.conditions))
        pairs = []
        for parent in parents:
            within = self._approximate_gains(odds, parent)[:-1, :jointly]
            pairs += self._best(within, (parent,), 0, len(parents))
        return found + sorted(pairs, key=lambda pair: -pair.approximate_gain)[: 3 * _SHORTLIST]

    def _best(
        self, gains: Floats, parent: tuple[Condition, ...], first_set: int, families: int = 1
    ) -> list[Candidate]:
        """The top of `gains` (conditions, class sets), each from another column."""
        rivals = families * max(1, int(np.count_nonzero(gains)))
        gains = gains.copy()
        best: list[Candidate] = []
        for _ in range(_SHORTLIST):
            if gains.max(initial=0) <= 0:
                break
            place, class_set = np.unravel_index(gains.argmax(), gains.shape)
            classes = self._class_sets[first_set + class_set]
            # Beside the term that it narrows, its opposite fits alike and may be the simpler story.
            places, opposite = [place], place ^ 1
            if not best and (parent or first_set) and not self._vague[opposite]:
                places.append(opposite)
            for each in places:
                term = Term((*parent, self._conditions[each]), classes)
                best.append(Candidate(term, rivals, float(gains.max())))
            gains[self._names == self._names[place]] = 0
        return best

    def _approximate_gains(self, odds: Odds, parent: Condition | None) -> Floats:
        """(conditions + 1, class sets): about the fall in deviance. Last is no condition at all."""
        inside = np.flatnonzero(self.rows_of([parent] if parent else []))
        pool, variances = odds.pool, odds.variances[inside, None]
        total = pool.biased + pool.population
        posterior = odds.posterior[inside]
        masses = (pool.population, total * odds.chance, total, odds.variances)
        by_row = [mass[inside, None] * posterior for mass in masses]
        if pool.labels is None:
            by_row.append(variances * (posterior @ self._class_sets.T) ** 2)
        sums = self._sums @ (self._one_hot[inside].T @ np.column_stack(by_row))
        *by_class, squares = np.split(sums, np.arange(1, 5) * posterior.shape[1], axis=1)
        seen, expected, rows, spread = (part @ self._class_sets.T for part in by_class)

        # What is left of each term's variance once the constant (or the parent) has had its say.
        left = (squares if pool.labels is None else spread) - spread**2 / (variances.sum() + 1e-12)
        deviance = _log_ratio(seen, expected) + _log_ratio(rows - seen, rows - expected)
        gains: Floats = np.where(left > 1e-6, 2 * deviance * spread / left.clip(1e-6), 0)
        gains[:-1][self._vague] = 0
        if parent:
            if not isinstance(parent.column, Numeric):  # only a range can be narrowed
                gains[:-1][self._names == parent.column.name] = 0
        else:
            gains[:-1, 0] *= self._plainest(seen[:, 0], expected[:, 0], rows[:, 0])
            gains[-1] *= seen[-1] > expected[-1]  # of classes, name those that are too rare
        return gains.clip(0)

    def _plainest(self, seen: Floats, expected: Floats, rows: Floats) -> Bools:
        """Of a condition and its opposite, which fit alike, the one that is easier to read."""
        biased = (rows - seen)[:-1].reshape(-1, 2)
        too_rare = (seen > expected)[:-1].reshape(-1, 2)
        first = np.where(self._many_levels[::2], biased[:, 1] > 1e-6, too_rare[:, 0])
        return np.column_stack([first, ~first]).ravel()


def _class_sets(classes: Column) -> Bools:
    """(sets, classes): each class, and all but each. Of an amount's bands, those to one side."""
    if isinstance(classes, Numeric):
        below = np.tri(classes.n_states - 1, classes.n_states, dtype=bool)
        return np.concatenate([below, ~below])
    each = np.eye(classes.n_states, dtype=bool)
    return np.concatenate([each, ~each]) if classes.n_states > 2 else each


def _log_ratio(seen: Floats, expected: Floats) -> Floats:
    seen = seen.clip(1e-12)
    return np.asarray(seen * np.log(seen / expected.clip(1e-12)))


def _many_levels(column: Column) -> bool:
    return not isinstance(column, Numeric) and column.n_states > 2


def _conditions(column: Column) -> Iterator[Condition]:
    """Each threshold or level, followed by its opposite."""
    codes = np.arange(column.n_states + 1)
    levels = range(column.n_states)
    if isinstance(column, Numeric):
        numbers = codes <= len(column.cuts)
        for code in range(len(column.cuts)):
            yield Condition(column, codes <= code)
            yield Condition(column, numbers & (codes > code))
        levels = levels[len(column.cuts) + 1 :]  # the blanks, if there are any
    for code in levels:
        yield Condition(column, codes == code)
        yield Condition(column, codes != code)
