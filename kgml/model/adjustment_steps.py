"""The steps of an adjustment. Each maps rows and their log probabilities to new ones."""

from dataclasses import dataclass
from typing import Protocol

import pandas as pd

from kgml.data.arrays import Floats
from kgml.model.adjustment_parts import Lookup, log_normalised, summed


class Step(Protocol):
    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        """(rows, classes) log probabilities in, and out."""
        ...


@dataclass(frozen=True, eq=False)
class Chain:
    """Steps in turn. With none, it changes nothing."""

    steps: tuple[Step, ...] = ()

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        for step in self.steps:
            log_probs = step(frame, log_probs)
        return log_probs


@dataclass(frozen=True, eq=False)
class Offset:
    """Undo selection: P(y | x) is proportional to P_biased(y | x) / s(x, y)."""

    lookups: tuple[Lookup, ...]  # they add up to -log s

    def __call__(self, frame: pd.DataFrame, log_probs: Floats) -> Floats:
        return log_normalised(log_probs + summed(self.lookups, frame, log_probs.shape[1]))


KINDS = (Chain, Offset)
