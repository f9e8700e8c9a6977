"""All that one run of `correct` fitted and measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from kgml.correction.actions import Action
from kgml.correction.table import CorrectedTable
from kgml.correction.training import Holdout
from kgml.correction.verdict import HeldOut, Verdict
from kgml.data.arrays import Floats
from kgml.data.columns import Numeric, class_places
from kgml.data.grid import Grid
from kgml.diagnosis.stages import Stage
from kgml.estimation.basis import Basis
from kgml.estimation.figure import Figure
from kgml.evaluation.decisions import Decisions
from kgml.model.model import Model
from kgml.sources.checks.conflicts import Conflict
from kgml.sources.statements import Checked
from kgml.stats.distributions import Distributions


@dataclass(frozen=True)
class ClassShare:
    """A class's share of the biased rows, and of the population as `estimate` gives it.

    For an amount it is the mean, and has that name.
    """

    name: str
    biased: float
    corrected: float
    low: float
    high: float
    basis: Basis
    plausible_low: float
    plausible_high: float
    modelled: float  # the model's mean prediction over the corrected table

    @classmethod
    def of(cls, figure: Figure, modelled: float) -> Self:
        return cls(
            name="mean" if figure.outcome is None else figure.outcome,
            biased=figure.biased,
            corrected=figure.value,
            low=figure.low,
            high=figure.high,
            basis=figure.basis,
            plausible_low=figure.plausible_low,
            plausible_high=figure.plausible_high,
            modelled=modelled,
        )


@dataclass(frozen=True)
class AmountDistribution:
    """In the `biased` rows, and in the population by the `uncorrected` and `corrected` models."""

    LEVELS: ClassVar = (0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99)

    bands: Numeric
    shares: dict[str, list[float]]  # of the bands
    quantiles: dict[str, list[float]]  # at the `LEVELS`

    @classmethod
    def of(cls, grid: Grid, shares: Mapping[str, Floats]) -> Self:
        """From each one's shares of the cells."""
        places = class_places(grid.column, grid.bands)
        return cls(
            grid.bands,
            {name: np.bincount(places, own).tolist() for name, own in shares.items()},
            {
                name: Distributions(grid, own[None]).quantiles(cls.LEVELS)[0].tolist()
                for name, own in shares.items()
            },
        )


@dataclass(frozen=True, eq=False, repr=False)
class CorrectionRun:
    """The numbers behind a user's `Correction`, whose docstring describes the public ones."""

    model: Model
    uncorrected: Model
    rejected: Model | None
    verdict: Verdict
    held_out: HeldOut | None
    class_shares: tuple[ClassShare, ...]
    decisions: Decisions | None
    mean: ClassShare | None  # this and the next are an amount's, which lacks the two above
    distribution: AmountDistribution | None
    actions: tuple[Action, ...]
    population: CorrectedTable
    stages: Sequence[Stage]  # the selection that was found
    facts: tuple[Checked, ...]  # what the model says of each of an expert's statements
    conflicts: tuple[Conflict, ...]  # those of the test rows among them
    notes: tuple[str, ...]
    test: str | None  # the name of the test table
    inputs: Mapping[str, str]  # each one's checksum
    holdout: Holdout | None
