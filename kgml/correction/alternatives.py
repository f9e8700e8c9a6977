"""What a practitioner might do with the same labelled reference, to set beside the correction."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.correction.table import LARGEST_WEIGHT
from kgml.data.arrays import Floats
from kgml.data.columns import Categorical
from kgml.data.grid import Grid
from kgml.data.row_functions import Features, Lookup
from kgml.data.schema import Schema
from kgml.diagnosis.comparing import Comparer
from kgml.diagnosis.terms import Selection
from kgml.model.amount_steps import Shift
from kgml.model.steps import Offset, Step
from kgml.sources.sample import Sample
from kgml.stats.boosting import boosted, boosted_means
from kgml.stats.ordinal import with_means
from kgml.weighting.selection_model import SelectionModel

_BIASED_ROWS = 8000  # keeps fifteen fits of trees to seconds
_TREES = ("reference only (trees)", "pooled (trees)", "pooled and weighted (trees)")


@dataclass(frozen=True, eq=False)
class Alternatives:
    comparer: Comparer
    features: Features
    n_biased: int
    grid: Grid | None  # of an amount

    @property
    def names(self) -> tuple[str, ...]:
        return "class shares matched" if self.grid is None else "mean matched", *_TREES

    def fit(self, reference: Sample, rng: np.random.Generator) -> dict[str, Step]:
        """Each takes rows and the uncorrected log probabilities, which the trees ignore.

        For an amount the trees give the mean, and borrow the uncorrected spread around it.
        """
        # One code a column, which trees split far faster than a flag for each level.
        codes, n_classes = Schema(self.features.columns).encode, self.comparer.target.n_states
        levels = [isinstance(column, Categorical) for column in self.features.columns]
        biased = self.comparer.biased.at_most(_BIASED_ROWS, rng)
        inputs = np.concatenate([codes(biased.frame), codes(reference.frame)])
        labels = np.concatenate([biased.labels, reference.labels])
        is_reference = np.arange(len(labels)) >= len(biased)
        own = biased.weights * self.n_biased / biased.weights.sum()
        pooled = np.concatenate([own, reference.weights / reference.weights.mean()])
        selection = self.comparer.against_labels(Selection(n_classes), reference)
        terms = SelectionModel.of_lookups(selection.lookups(), self.comparer.target)
        terms = terms.pooled(len(reference) / (self.n_biased + len(reference)))
        factors = np.concatenate(
            [terms.capped(LARGEST_WEIGHT)(r.frame) for r in (biased, reference)]
        )

        grid, target = self.grid, self.comparer.target.name

        def trees(weights: Floats) -> Step:
            used = weights > 0
            if grid is not None:
                amounts = np.concatenate([biased.frame[target], reference.frame[target]])
                means = boosted_means(inputs[used], amounts[used], weights[used], levels)
                return lambda frame, before: with_means(before, grid.means, means(codes(frame)))
            predict = boosted(inputs[used], labels[used], weights[used], n_classes, levels)
            return _ignoring(lambda frame: predict(codes(frame)))

        def shares(rows: Sample) -> Floats:
            return np.bincount(rows.labels, rows.counts, n_classes) + 0.5

        matched: Step = Offset(
            (Lookup((), np.log(shares(reference) / shares(biased))),), "selection"
        )
        if grid is not None:
            old, new = (rows.design.shares @ rows.frame[target] for rows in (biased, reference))
            matched = Shift(grid.means, float(new - old))
        methods = (matched, *map(trees, (pooled * is_reference, pooled, pooled * factors)))
        return dict(zip(self.names, methods, strict=True))


def _ignoring(log_probs_of: Callable[[pd.DataFrame], Floats]) -> Step:
    return lambda frame, log_probs: log_probs_of(frame)
