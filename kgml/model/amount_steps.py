"""The steps that only an amount's model has, since they use the order of its cells.

Each takes (rows, cells) log probabilities and gives new ones, as any step does. `values` are the
cells' means.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Floats
from kgml.data.row_functions import Features
from kgml.model.non_overlap import LogitNonOverlap
from kgml.stats.forests import Forest
from kgml.stats.ordinal import cumulative_logits, from_logits, with_means


def means_of(log_probs: Floats, values: Floats) -> Floats:
    return np.asarray(np.exp(log_probs) @ values)


@dataclass(frozen=True, eq=False)
class Shift:
    """Each row's mean becomes `times` what it was, raised `by` so much."""

    values: Floats
    by: float
    times: float = 1.0

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        means = self.times * means_of(log_probs, self.values) + self.by
        return with_means(log_probs, self.values, means)


@dataclass(frozen=True, eq=False)
class Widening:
    """Stretch each row's distribution by about this `factor`, and keep its mean."""

    values: Floats
    factor: float

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        wider = from_logits(cumulative_logits(log_probs) / self.factor)
        return with_means(wider, self.values, means_of(log_probs, self.values))


@dataclass(frozen=True, eq=False)
class Refinement:
    """What a component reads: the features, and the incoming mean as a number from 0 to 1."""

    values: Floats
    features: Features
    ranks: Floats  # (2, knots): some means, and their ranks among the rows that it was fitted to

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Array:
        rank = np.interp(means_of(log_probs, self.values), self.ranks[0], self.ranks[1])
        return np.column_stack([self.features(frame), rank]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class OrdinalComponent:
    """The cumulative logits L become (L - a) / s, where a and log s are linear in the inputs.

    A second pair of linear functions acts in the gaps.
    """

    gap: LogitNonOverlap
    inputs: Refinement
    slopes: (
        Floats  # (2, 1 + inputs, 2): everywhere and in the gaps; the constant first; a and log s
    )

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        everywhere, in_gaps = (
            self.slopes[:, :1] + self.inputs(frame, log_probs) @ self.slopes[:, 1:]
        )
        terms = everywhere + self.gap(frame) * in_gaps
        return from_logits((cumulative_logits(log_probs) - terms[:, :1]) * np.exp(-terms[:, 1:]))


@dataclass(frozen=True, eq=False)
class MeanComponent:
    """The mean becomes `kept` times the incoming one, plus a forest's prediction."""

    inputs: Refinement
    forest: Forest
    kept: float

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        values, own = self.inputs.values, self.forest(self.inputs(frame, log_probs))[:, 0]
        return with_means(log_probs, values, self.kept * means_of(log_probs, values) + own)
