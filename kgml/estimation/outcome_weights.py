"""The weights that are handed out: the two phases, then calibrated to the estimate itself.

Where the estimate is the raked mean, that last step changes nothing. Otherwise it passes on what
the weights alone could not know: unbiased labels, stated odds or facts, and the outcome model. Any
other tool then gets kgml's overall figure from these weights.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.data.arrays import Floats
from kgml.data.design_matrix import DesignMatrix
from kgml.data.target import Classes, Target
from kgml.estimation.population import Population
from kgml.facts.fact import Fact
from kgml.sources.facts import absent_bands, absent_groups
from kgml.sources.sample import Sample
from kgml.stats.balancing import balance
from kgml.stats.design import effective_size
from kgml.weighting.margins import Raking
from kgml.weighting.propensity import FITTED_ROWS, reference_deck
from kgml.weighting.selection_model import SelectionModel
from kgml.weighting.weights import Weigher, Weights

_EXACT = 1e8  # rows; a mean that is so sure is met
_WITHIN = 0.15  # the outcome's effect on selection within a kind of row, beside a column's own
_ROUNDS = 20  # of meeting an amount's mean and the tables in turn
_MET = 1e-4  # of a standard deviation


@dataclass(frozen=True, eq=False)
class OutcomeCalibration:
    target: Target
    weigher: Weigher
    measured: Sequence[Population]
    estimate: Floats  # (outcomes,)
    facts: Sequence[Fact]

    def __call__(self, weights: Weights) -> Raking:
        """Its model has all the factors on a starting weight. Rows without a label weigh 0."""
        table, model = weights.table, weights.model
        rows = model.weighted(table).reweighted(table.labels >= 0)
        for population in self.measured:
            step = self._balanced_to(population, rows)
            model, rows = model.then(step), step.weighted(rows)

        first = []
        if isinstance(self.target, Classes):
            # The published tables come last, so that they are met where the two cannot both be.
            first.append(Marginal.of("", [self.target.column], self.estimate, total=_EXACT))
        tilts = self.target.is_amount and not self._lacks_stated_amounts(rows)
        for _ in range(_ROUNDS):
            raking = self.weigher.calibrated(table, model, self.facts, first)
            rows = replace(table, weights=raking.weights)
            to_mean = self._tilted_to_mean(rows) if tilts else None
            if to_mean is None:
                break
            model = raking.model.then(to_mean)
        return replace(raking, misses=tuple(miss for miss in raking.misses if miss.table))

    def _lacks_stated_amounts(self, rows: Sample) -> bool:
        """Then the estimate counts amounts that no row has, and no weights can give it."""
        name, frame = self.target.name, rows.frame[rows.weights > 0]
        stated = [*self.facts, *absent_bands(self.weigher.tables, name, frame)]
        absent = (flag.columns for flag in absent_groups(stated, frame, None))
        return not self.measured and any(c.name == name for columns in absent for c in columns)

    def _balanced_to(self, population: Population, rows: Sample) -> SelectionModel:
        """To undo selection on the outcome too, in any kind of row, as far as labels show it.

        The means of the design matrix, and of its products with the outcomes, are balanced.
        """
        rows = rows[rows.weights > 0].at_most(FITTED_ROWS, np.random.default_rng(0))
        columns = [column for column in self.weigher.columns if column.name in population.names]
        answered = reference_deck(rows.frame, population.sample, columns).filled_frame
        own_frame, their_frame = answered(rows.frame), answered(population.frame)
        matrix = DesignMatrix.of(columns, [own_frame, their_frame])
        marks = _Standardised.of(self.target, rows)
        terms = np.column_stack([population.weights, population.contributions])
        wanted = matrix.totals(their_frame, terms)
        wanted[:, 1:] = (wanted[:, 1:] - np.outer(wanted[:, 0], marks.centre)) / marks.scale
        labels = _WITHIN**2 * effective_size(population.residual_weights)
        sizes = np.append(population.sample.effective_size, np.full(len(marks.centre), labels))
        found = balance(matrix(own_frame), marks(rows.frame), rows.weights, wanted, sizes)

        def factor(frame: pd.DataFrame) -> Floats:
            own, blocks = marks(frame), matrix.blocks(answered(frame))
            return np.concatenate([found(x, own[block]) for block, x in blocks])

        return SelectionModel((factor,))

    def _tilted_to_mean(self, rows: Sample) -> SelectionModel | None:
        """Exponential tilting that gives an amount the estimate as its mean, unless it has it."""
        marks, constant = _Standardised.of(self.target, rows), np.ones((len(rows), 1))
        gap = float(((self.estimate - marks.centre) / marks.scale)[0])
        if abs(gap) < _MET:
            return None
        wanted, sizes = np.array([[1, gap]]), np.full(2, _EXACT)
        found = balance(constant, marks(rows.frame), rows.weights, wanted, sizes, truncated=False)
        return SelectionModel((lambda frame: found(constant[:1], marks(frame)),))


@dataclass(frozen=True, eq=False)
class _Standardised:
    """Gives (rows, 1 + outcomes): a constant, and the standardised outcomes."""

    target: Target
    centre: Floats
    scale: Floats

    @classmethod
    def of(cls, target: Target, rows: Sample) -> "_Standardised":
        outcomes = target.outcomes(rows.frame)
        sd = outcomes[rows.weights > 0].std(axis=0)
        return cls(target, rows.design.shares @ outcomes, np.where(sd > 0, sd, 1))

    def __call__(self, frame: pd.DataFrame) -> Floats:
        outcomes = (self.target.outcomes(frame) - self.centre) / self.scale
        outcomes[frame[self.target.name].isna().to_numpy()] = 0
        return np.column_stack([np.ones(len(frame)), outcomes])
