"""The steps that only an amount's model has, since they use the order of its cells.

Each takes (rows, cells) log probabilities and gives new ones, as any step does. `values` are the
cells' means.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.row_functions import Features, Lookup, summed
from kgml.model.non_overlap import LogitNonOverlap
from kgml.stats.forests import Forest
from kgml.stats.ordinal import cumulative_logits, from_logits, moved_and_stretched, with_means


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
class Effects:
    """Functions that are additive in the columns and in the incoming mean.

    The `terms` read that mean under the `target`'s name. The first half of what they give acts
    everywhere, and the second half in the gaps.
    """

    values: Floats
    target: str
    gap: LogitNonOverlap
    terms: tuple[Lookup, ...]

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        rows = frame.assign(**{self.target: means_of(log_probs, self.values)})
        both = summed(self.terms, rows, self.terms[0].values.shape[-1])
        everywhere, in_gaps = np.split(both, 2, axis=1)
        return np.asarray(everywhere + self.gap(frame) * in_gaps)


@dataclass(frozen=True, eq=False)
class OrdinalComponent:
    """The cumulative logits L become (L - a) / s, where a and log s are the two `effects`."""

    effects: Effects
    keeps_mean: bool

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        return self.applied(log_probs, self.effects(frame, log_probs))

    def applied(self, log_probs: Floats, terms: Floats) -> Floats:
        found, values = moved_and_stretched(log_probs, terms), self.effects.values
        return with_means(found, values, means_of(log_probs, values)) if self.keeps_mean else found


@dataclass(frozen=True, eq=False)
class MeanRidge:
    """The mean rises by the one of the `effects`."""

    effects: Effects

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        values, rises = self.effects.values, self.effects(frame, log_probs)[:, 0]
        return with_means(log_probs, values, means_of(log_probs, values) + rises)


@dataclass(frozen=True, eq=False)
class MeanForest:
    """The mean becomes `kept` times the incoming one, plus a forest's prediction."""

    values: Floats
    features: Features
    forest: Forest
    kept: float

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        means = self.kept * means_of(log_probs, self.values)
        return with_means(log_probs, self.values, means + self.forest(self.features(frame))[:, 0])
