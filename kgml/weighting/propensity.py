"""Inverse propensity weights by approximate entropy balancing.

The weights are exp(x'b) times the starting ones, with b such that the weighted means of the design
matrix x meet those of another sample (Hainmueller, 2012). A ridge penalty meets them no more
closely than the two samples' own noise warrants. This is a logistic propensity model, fitted by
balance and not by likelihood (Zhao and Percival, 2017).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Categorical, Column
from kgml.data.design_matrix import DesignMatrix
from kgml.data.row_functions import Features
from kgml.sources.checks.blanks import HotDeck, unmatched_blanks
from kgml.sources.sample import Sample
from kgml.sources.states import feature_columns
from kgml.stats.balancing import balance
from kgml.stats.raking import rake, shrunk_margin, tally
from kgml.weighting.selection_model import Factor, SelectionModel

FITTED_ROWS = 50_000  # a model's coefficients come from so many rows, and then serve all the rows
_DONOR_ROWS = 5000


def balance_to(sample: Sample, others: Sample, matrix: DesignMatrix) -> SelectionModel:
    """Under which `sample` looks like `others`. The factors average 1 over `sample`."""
    fitted = sample.at_most(FITTED_ROWS, np.random.default_rng(0))
    wanted = matrix.totals(others.frame, others.design.shares)[:, None]
    size = 1 / (1 / fitted.effective_size + 1 / others.effective_size)
    found = balance(
        matrix(fitted.frame), np.ones((len(fitted), 1)), fitted.weights, wanted, np.array([size])
    )
    model = SelectionModel((lambda f: np.concatenate([found(x) for _, x in matrix.blocks(f)]),))
    weighted = model.weighted(sample)
    for column in matrix.many_levels:
        step = SelectionModel((_by_level(column, weighted, others),))
        model, weighted = model.then(step), step.weighted(weighted)
    return model.times(sample.weights.sum() / weighted.weights.sum())


def balance_to_reference(
    table: Sample, reference: Sample, columns: Sequence[Column]
) -> SelectionModel:
    """`balance_to`, on answers rather than on who left them out."""
    deck = reference_deck(table.frame, reference, columns)
    table, reference = (replace(s, frame=deck.filled_frame(s.frame)) for s in (table, reference))
    model = balance_to(table, reference, DesignMatrix.of(columns, [table.frame, reference.frame]))
    return SelectionModel((lambda frame: model(deck.filled_frame(frame)),))


def reference_deck(table: pd.DataFrame, reference: Sample, columns: Sequence[Column]) -> HotDeck:
    """It imputes the blanks that a reference often has and the table hardly ever.

    Otherwise a respondent who skipped five questions would get five large factors.
    """
    shared = [column for column in columns if column.name in reference.frame.columns]
    names = unmatched_blanks(table[[column.name for column in shared]], reference.frame)
    rows = reference.at_most(_DONOR_ROWS, np.random.default_rng(0)) if names else reference
    rows = replace(rows, labels=np.full(len(rows), -1))
    answered = [name for name in names if rows.frame[name].notna().any()]
    return HotDeck.fit(rows, answered, Features(feature_columns(shared)))


def response_model(table: Sample, columns: Sequence[Column]) -> SelectionModel:
    """Under which the labelled rows stand for all the rows of `table`, if missing at random.

    With r the labelled share and g the factor that balances them to the others, it is
    1 + g (1 - r) / r: each stands for itself, and for its part of the rows without a label.
    """
    if table.labelled:
        return SelectionModel()
    labelled, blank = table[table.labels >= 0], table[table.labels < 0]
    others = balance_to(labelled, blank, DesignMatrix.of(columns, [table.frame]))
    odds = blank.weights.sum() / labelled.weights.sum()
    return SelectionModel((lambda frame: 1 + odds * others(frame),))


def _by_level(column: Categorical, sample: Sample, others: Sample) -> Factor:
    """A random effect for each level: as far as the two samples differ by more than chance."""
    size = column.n_states + 1  # the last place is for a level that neither has

    def cells(frame: pd.DataFrame) -> Ints:
        return column.encode(frame[column.name]) % size

    shares = tally(cells(others.frame), others.design.shares, (size,))
    margin = shrunk_margin(cells(sample.frame), sample.weights, shares, others.effective_size)
    factors: Floats = np.ones(size) if margin is None else rake(sample.weights, [margin])[1][0]
    return lambda frame: factors[cells(frame)]
