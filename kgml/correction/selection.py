"""Find the selection terms: add one at a time, while a test pays for the whole search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kgml.correction.candidates import Candidate, Candidates, Outcome
from kgml.correction.odds import Odds, Pool
from kgml.correction.rows import Rows
from kgml.correction.terms import Selection
from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Column
from kgml.data.schema import Schema

FALSE_ALARMS = 0.03  # the chance of any term in an unbiased table
MAX_TERMS = 12
_FAMILIES = 3  # a first term names a class, a condition, or both


@dataclass(frozen=True, eq=False)
class Side:
    """One of the two tables being compared: real rows, or the cells of a table of counts."""

    codes: Ints  # (rows, columns)
    chances: Floats  # (rows, classes), one-hot if the rows are labelled
    weights: Floats  # they add up to the number of independent observations
    groups: Ints | None = None  # None for cells, whose weights are counts

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[Column], chances: Floats) -> Self:
        return cls(Schema(tuple(columns)).encode(rows.frame), chances, rows.evidence, rows.groups)


def find_selection(
    columns: Sequence[Column],
    biased: Side,
    population: Side,
    *,
    outcome: Outcome = "anywhere",
    false_alarms: float = FALSE_ALARMS,
) -> Selection:
    """Terms that turn `biased` into `population`. None means that there is no evidence of bias."""
    search = _Search(columns, biased, population, outcome, false_alarms)
    for _ in range(MAX_TERMS + MAX_TERMS // 2):
        if len(search.kept) == MAX_TERMS or not search.add():
            break
        search.prune()
    return search.selection()


class _Search:
    def __init__(
        self,
        columns: Sequence[Column],
        biased: Side,
        population: Side,
        outcome: Outcome,
        false_alarms: float,
    ):
        self.sides, self.false_alarms = (biased, population), false_alarms
        self.pool = Pool(
            np.concatenate([biased.chances, population.chances]),
            np.concatenate([biased.weights, np.zeros(len(population.weights))]),
            np.concatenate([np.zeros(len(biased.weights)), population.weights]),
        )
        codes = np.concatenate([biased.codes, population.codes])
        n_classes = biased.chances.shape[1]
        self.candidates = Candidates(columns, codes, n_classes, outcome)
        self.kept: list[Candidate] = []
        constant = np.log([population.weights.sum() / biased.weights.sum()])
        everything = np.ones((len(codes), 1), dtype=bool), np.ones((1, n_classes), dtype=bool)
        self.odds = Odds(self.pool, *everything, constant)
        self.null_deviance = self.odds.deviance

    def add(self) -> bool:
        best, surplus = None, 0.0
        for candidate in self.candidates.shortlist(self.odds, [kept.term for kept in self.kept]):
            design = np.column_stack(
                [self.odds.design, self.candidates.rows_of(candidate.term.conditions)]
            )
            classes = np.vstack([self.odds.classes, candidate.term.classes])
            start = Odds(self.pool, design, classes, np.append(self.odds.effects, 0))
            fitted = start.fitted()
            gain = self.odds.deviance - fitted.deviance
            if gain - self._price(candidate) > surplus:
                gain /= self._design_effect(start)
            if gain - self._price(candidate) > surplus:
                best, surplus = (candidate, start.at(fitted.effects)), gain - self._price(candidate)
        if best:
            self.kept.append(best[0])
            self.odds = best[1]
        return best is not None

    def prune(self) -> None:
        """Drop earlier terms that the latest has made needless."""
        for position in reversed(range(len(self.kept) - 1)):
            others = np.arange(len(self.odds.effects)) != position + 1
            design, classes = self.odds.design[:, others], self.odds.classes[others]
            start = Odds(self.pool, design, classes, self.odds.effects[others])
            fitted = start.fitted()
            if fitted.deviance - self.odds.deviance < self._price(self.kept[position]):
                del self.kept[position]
                self.odds = start.at(fitted.effects)

    def _price(self, candidate: Candidate) -> float:
        """The fall in deviance that chance alone reaches too seldom, given all that was tried."""
        from scipy.special import chdtri

        return float(chdtri(1, self.false_alarms / _FAMILIES / candidate.rivals))

    def _design_effect(self, start: Odds) -> float:
        """How much weights and groups inflate the last term's variance, beyond Kish's rule."""
        information = start.information
        known = np.linalg.solve(information[:-1, :-1], information[:-1, -1])
        scores = start.residuals * (start.slopes[:, -1] - start.slopes[:, :-1] @ known)
        actual = plain = 1e-12
        for side, part in zip(
            self.sides, np.split(scores, [len(self.sides[0].codes)]), strict=True
        ):
            unweighted = (part**2 / side.weights.clip(1e-12)).sum()
            plain += unweighted
            grouped = side.groups is not None
            actual += (np.bincount(side.groups, part) ** 2).sum() if grouped else unweighted
        return max(1.0, actual / plain)

    def selection(self) -> Selection:
        odds, pool = self.odds, self.pool
        errors = np.sqrt(np.diag(np.linalg.inv(odds.information)))
        absent = pool.biased @ (odds.design * (pool.chances @ odds.classes.T)) == 0
        shares = pool.population @ odds.slopes / pool.population.sum()
        terms = [
            replace(
                kept.term,
                effect=float(odds.effects[k]),
                error=float(errors[k]),
                absent=bool(absent[k]),
                share=float(shares[k]),
            )
            for k, kept in enumerate(self.kept, start=1)
        ]
        constant = odds.effects[0] + np.log(pool.biased.sum() / pool.population.sum())
        evidence = self.null_deviance - odds.deviance - sum(map(self._price, self.kept))
        return Selection(pool.chances.shape[1], tuple(terms), float(constant), evidence)
