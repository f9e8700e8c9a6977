"""The selection model: log s(x, y) as a short sum of terms that a person can read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools, Floats, Ints
from kgml.data.conditions import Condition
from kgml.data.row_functions import Lookup, summed
from kgml.sources.sample import Sample
from kgml.stats.softmax import of_own_class

_LOG_WEIGHTS = (-20.0, np.log(50))  # past 50, a few rows would stand for all that is absent


@dataclass(frozen=True, eq=False)
class Term:
    """Rows that meet all `conditions` and are of one of `classes` are exp(`effect`) too rare."""

    conditions: tuple[Condition, ...]
    classes: Bools
    effect: float = 0.0
    error: float = 0.0  # the standard error of the effect
    absent: bool = False  # no biased row is of this kind, so the effect is only a lower bound
    share: float = 0.0  # of the population
    hurdle: float = 0.0  # the standard errors that the effect had to reach to be found
    guess: bool = False  # about a class, from rows that have no label
    # These let overlapping terms be told as separate groups. The product of two terms' loadings is
    # the correlation of their effects, if one fit found both. `by_state` splits up `share`.
    loadings: Floats | None = None
    by_state: Mapping[str, Floats] = field(default_factory=dict)  # for each condition's column
    by_class: Floats | None = None  # and so does this

    @property
    def names(self) -> set[str]:
        return {condition.column.name for condition in self.conditions}

    @property
    def on_outcome(self) -> bool:
        return not self.classes.all()

    def covers(self, frame: pd.DataFrame) -> Bools:
        """(rows, classes): whether the term is about each row, were it of each class."""
        return replace(self, effect=1.0).lookup()(frame) > 0

    def lookup(self) -> Lookup:
        axes: list[Array] = [condition.holds for condition in self.conditions] + [
            self.effect * self.classes
        ]
        columns = tuple(condition.column for condition in self.conditions)
        return Lookup(columns, reduce(np.multiply.outer, axes))


@dataclass(frozen=True, eq=False)
class Selection:
    """Terms whose sum, with `constant`, is -log s: the log of the weight that undoes selection."""

    n_classes: int
    terms: tuple[Term, ...] = ()
    constant: float = 0.0  # makes the weights average 1 over the biased rows that can carry them
    strength: float = 0.0  # the fall in deviance, less what the search for the terms cost

    @property
    def on_outcome(self) -> bool:
        return any(term.on_outcome for term in self.terms)

    @property
    def is_guess(self) -> bool:
        return any(term.guess for term in self.terms)

    def lookups(self) -> tuple[Lookup, ...]:
        constant = Lookup((), np.full(self.n_classes, self.constant))
        return (constant, *(term.lookup() for term in self.terms))

    def log_weights(self, frame: pd.DataFrame) -> Floats:
        """(rows, classes): -log s(x, y) for each class that a row could have."""
        return summed(self.lookups(), frame, self.n_classes)

    def undone_in(self, rows: Sample) -> Sample:
        """Biased rows with the selection undone, as far as weights can do it."""
        if not self.terms:
            return rows
        own = of_own_class(self.log_weights(rows.frame), rows.labels)
        return rows.reweighted(np.exp(own.clip(*_LOG_WEIGHTS)))

    def over(self, places: Ints) -> Self:
        """For narrower classes, such as an amount's cells, with these `places` among its own."""
        sizes = np.bincount(places)[places]
        terms = (
            replace(
                term,
                classes=term.classes[places],
                by_class=None if term.by_class is None else term.by_class[places] / sizes,
            )
            for term in self.terms
        )
        return replace(self, n_classes=len(places), terms=tuple(terms))

    def without(self, names: Collection[str]) -> Self:
        return replace(self, terms=tuple(t for t in self.terms if t.names.isdisjoint(names)))

    def then(self, later: "Selection") -> Self:
        return type(self)(self.n_classes, self.terms + later.terms, self.constant + later.constant)
