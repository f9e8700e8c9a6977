"""Find the selection terms: add one at a time, while a test pays for the whole search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Column
from kgml.data.schema import Schema
from kgml.diagnosis.candidates import Candidate, Candidates, Outcome
from kgml.diagnosis.odds import Odds, Pool
from kgml.diagnosis.terms import Selection, Term
from kgml.sources.sample import Sample

FALSE_ALARMS = 0.03  # the chance of any term in an unbiased table
MAX_TERMS = 12
_MOST_TO_SWAP = 6
_FAMILIES = 3  # a first term names a class, a condition, or both


@dataclass(frozen=True, eq=False)
class EncodedSample:
    """One of the two tables being compared: real rows, or the cells of a table of counts."""

    codes: Ints  # (rows, columns)
    probabilities: Floats  # (rows, classes), one-hot if the rows are labelled
    weights: Floats  # they add up to the number of independent observations
    clusters: Ints | None = None  # None for cells, whose weights are counts

    @classmethod
    def of(cls, rows: Sample, columns: Sequence[Column], probabilities: Floats) -> Self:
        return cls(
            Schema(tuple(columns)).encode(rows.frame), probabilities, rows.counts, rows.clusters
        )


def find_selection(
    columns: Sequence[Column],
    classes: Column,
    biased: EncodedSample,
    population: EncodedSample,
    *,
    outcome: Outcome = "anywhere",
    false_alarms: float = FALSE_ALARMS,
) -> Selection:
    """Terms that turn `biased` into `population`. None means that there is no evidence of bias.

    The log density ratio, population to table, is taken to be a constant plus an effect for each
    term that covers a row. It is fitted by logistic regression of which sample a row is from. The
    search is stepwise: a term stays if the fall in deviance, over its design effect, passes a
    chi-squared threshold with Bonferroni's correction for all the terms that were tried.
    `classes` are those of the samples' probabilities.
    """
    search = _Search(columns, classes, biased, population, outcome, false_alarms)
    best = search.empty
    for _ in range(MAX_TERMS + MAX_TERMS // 2):
        longer = search.extended(best) if len(best.kept) < MAX_TERMS else None
        better = search.pruned(longer) if longer else search.swapped(best)
        if better is None:
            break
        best = better
    return search.selection(best)


@dataclass(frozen=True, eq=False)
class _Fit:
    kept: tuple[Candidate, ...]
    odds: Odds
    cost: float  # the deviance, and the price of each term


class _Search:
    def __init__(
        self,
        columns: Sequence[Column],
        classes: Column,
        biased: EncodedSample,
        population: EncodedSample,
        outcome: Outcome,
        false_alarms: float,
    ):
        self.samples, self.false_alarms = (biased, population), false_alarms
        self.pool = Pool(
            np.concatenate([biased.probabilities, population.probabilities]),
            np.concatenate([biased.weights, np.zeros(len(population.weights))]),
            np.concatenate([np.zeros(len(biased.weights)), population.weights]),
        )
        codes = np.concatenate([biased.codes, population.codes])
        n_classes = biased.probabilities.shape[1]
        self.candidates = Candidates(columns, codes, classes, outcome)
        constant = np.log([population.weights.sum() / biased.weights.sum()])
        all_rows = np.ones((len(codes), 1), dtype=bool)
        odds = Odds(self.pool, all_rows, np.ones((1, n_classes), dtype=bool), constant)
        self.empty = _Fit((), odds, odds.deviance)

    def extended(self, fit: _Fit, parents: _Fit | None = None) -> _Fit | None:
        """With the best new term, if one pays. It may narrow a condition of `parents`."""
        best, surplus, odds = None, 0.0, fit.odds
        for candidate in self.candidates.shortlist(odds, [c.term for c in (parents or fit).kept]):
            inside = self.candidates.rows_of(candidate.term.conditions)
            design = np.column_stack([odds.design, inside])
            classes = np.vstack([odds.classes, candidate.term.classes])
            start = Odds(self.pool, design, classes, np.append(odds.effects, 0))
            fitted, price = start.fitted(), self._price(candidate)
            gain = odds.deviance - fitted.deviance
            if gain - price > surplus and gain / self._design_effect(_last_scores(start)) > price:
                surplus = gain - price
                best = _Fit((*fit.kept, candidate), start.at(fitted.effects), fit.cost - surplus)
        return best

    def pruned(self, fit: _Fit) -> _Fit:
        """Without the earlier terms that the latest has made needless."""
        for position in reversed(range(len(fit.kept) - 1)):
            fit = min(fit, self._without(fit, (position,)), key=lambda option: option.cost)
        return fit

    def swapped(self, fit: _Fit) -> _Fit | None:
        """With one term in place of one or two, if that is cheaper: a greedy start can miss it."""
        if not 1 < len(fit.kept) <= _MOST_TO_SWAP:
            return None
        terms = [candidate.term for candidate in fit.kept]
        places = range(len(terms))
        related = [(a, b) for a, b in combinations(places, 2) if _related(terms[a], terms[b])]
        for dropped in (*related, *combinations(places, 1)):
            other = self.extended(self._without(fit, dropped), parents=fit)
            if other is not None and other.cost < fit.cost - 1:
                return self.pruned(other)
        return None

    def _without(self, fit: _Fit, dropped: tuple[int, ...]) -> _Fit:
        others = np.delete(np.arange(len(fit.kept) + 1), np.add(dropped, 1))
        odds = fit.odds
        start = Odds(self.pool, odds.design[:, others], odds.classes[others], odds.effects[others])
        fitted, kept = start.fitted(), tuple(fit.kept[place - 1] for place in others[1:])
        return _Fit(kept, start.at(fitted.effects), fitted.deviance + sum(map(self._price, kept)))

    def _price(self, candidate: Candidate) -> float:
        """The fall in deviance that chance alone reaches too seldom, given all that was tried."""
        from scipy.special import chdtri

        return float(chdtri(1, self.false_alarms / _FAMILIES / candidate.rivals))

    def _design_effect(self, scores: Floats) -> float:
        """How much weights and groups inflate the variance of a sum, beyond Kish's rule."""
        actual = plain = 1e-12
        for sample, part in zip(
            self.samples, np.split(scores, [len(self.samples[0].codes)]), strict=True
        ):
            unweighted = (part**2 / sample.weights.clip(1e-12)).sum()
            plain += unweighted
            actual += (
                (np.bincount(sample.clusters, part) ** 2).sum()
                if sample.clusters is not None
                else unweighted
            )
        return max(1.0, actual / plain)

    def selection(self, fit: _Fit) -> Selection:
        odds, pool = fit.odds, self.pool
        covariance = np.linalg.inv(odds.information)
        influences = odds.residuals[:, None] * odds.slopes @ covariance
        errors = np.sqrt(np.diag(covariance) * [self._design_effect(each) for each in influences.T])
        absent = pool.biased @ (odds.design * (pool.probabilities @ odds.classes.T)) == 0
        loadings = _loadings(covariance)
        masses = pool.population[:, None] * odds.slopes / pool.population.sum()
        shares = pool.population / pool.population.sum()
        terms = [
            replace(
                kept.term,
                effect=float(odds.effects[k]),
                error=float(errors[k]),
                absent=bool(absent[k]),
                share=float(masses[:, k].sum()),
                hurdle=self._price(kept) ** 0.5,
                loadings=loadings[k],
                by_state=self.candidates.by_state(kept.term, masses[:, k]),
                by_class=shares @ (odds.design[:, [k]] * odds.posterior) * kept.term.classes,
            )
            for k, kept in enumerate(fit.kept, start=1)
        ]
        constant = odds.effects[0] + np.log(pool.biased.sum() / pool.population.sum())
        strength = self.empty.cost - fit.cost
        return Selection(
            pool.probabilities.shape[1], tuple(terms), float(constant), strength=strength
        )


def _loadings(covariance: Floats) -> Floats:
    """Rows of length 1, whose products are the correlations."""
    variances, axes = np.linalg.eigh(covariance)
    root = axes * np.sqrt(variances.clip(0))
    return np.asarray(root / np.linalg.norm(root, axis=1, keepdims=True))


def _related(one: Term, other: Term) -> bool:
    return (one.on_outcome and other.on_outcome) or not one.names.isdisjoint(other.names)


def _last_scores(odds: Odds) -> Floats:
    """Each row's pull on the last term, once the others have had their say."""
    information = odds.information
    known = np.linalg.solve(information[:-1, :-1], information[:-1, -1])
    return np.asarray(odds.residuals * (odds.slopes[:, -1] - odds.slopes[:, :-1] @ known))
