"""Relative propensities of being in the table, however they were fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.columns import Column
from kgml.data.row_functions import Lookup, summed
from kgml.sources.sample import Sample
from kgml.stats.softmax import of_own_class

Factor: TypeAlias = Callable[[pd.DataFrame], Floats]

_LARGEST_LOG = 30.0  # keeps the weight of an absent kind of row finite


@dataclass(frozen=True, eq=False)
class SelectionModel:
    """1 / s(x, y), the inverse of a row's relative propensity, as a product of `factors`.

    A factor reads the row's outcome from the frame, if selection depended on it. Balancing, raking
    and the diagnosis's terms each give factors, and so can follow one another.
    """

    factors: tuple[Factor, ...] = ()

    @classmethod
    def of_lookups(cls, lookups: Sequence[Lookup], target: Column) -> Self:
        """From lookups that add up to -log s for each class."""

        def factor(frame: pd.DataFrame) -> Floats:
            by_class = summed(lookups, frame, target.n_states)
            own = of_own_class(by_class, target.encode(frame[target.name]))
            return np.asarray(np.exp(own.clip(-_LARGEST_LOG, _LARGEST_LOG)))

        return cls((factor,))

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """(rows,): the factor on each row's starting weight."""
        found = np.ones(len(frame))
        for factor in self.factors:
            found *= factor(frame)
        return found

    def weighted(self, sample: Sample) -> Sample:
        return sample.reweighted(self(sample.frame))

    def then(self, later: "SelectionModel") -> Self:
        return type(self)(self.factors + later.factors)

    def times(self, constant: float) -> Self:
        return type(self)((*self.factors, lambda frame: np.full(len(frame), constant)))

    def inverse(self) -> Self:
        return type(self)((lambda frame: 1 / self(frame),))

    def pooled(self, share: float) -> Self:
        """The same for a pool in which `share` of the rows are a fair sample of the population."""
        return type(self)((lambda frame: 1 / ((1 - share) / self(frame) + share),))

    def capped(self, most: float) -> Self:
        return type(self)((lambda frame: np.minimum(self(frame), most),))

    def beyond_overlap(self, frame: pd.DataFrame, most: float) -> Floats:
        """(rows,): the share of such rows of the population that weights up to `most` leave out."""
        return np.asarray((1 - most / self(frame)).clip(0))
