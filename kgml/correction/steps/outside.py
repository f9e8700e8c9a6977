"""Rows whose outcome was not seen: how likely a row is to be one, and stated odds for them."""

import numpy as np

from kgml.data.arrays import Floats
from kgml.data.grid import Grid
from kgml.data.row_functions import Features, Linear, Lookup, Standardised
from kgml.diagnosis.terms import Selection
from kgml.model.amount_steps import Shift
from kgml.model.non_overlap import LogitNonOverlap
from kgml.model.steps import Fallback, Offset, Step
from kgml.sources.biased import BiasedTable
from kgml.sources.sample import mixed
from kgml.stats.penalised import Multinomial

_ROWS = 20_000  # of each kind; more would only slow a fit of so few slopes
_INTERCEPT = 5.0  # its expected size, which leaves it all but free


def fit_nonresponse(
    features: Features, table: BiasedTable, selection: Selection
) -> LogitNonOverlap:
    """The propensity of nonresponse, P(no label | x).

    It is logistic in the features, for a scorecard, and in the `selection` terms, for sharp rules.
    """
    rng = np.random.default_rng(0)
    labelled, unlabelled = table.rows.at_most(_ROWS, rng), table.unlabelled.at_most(_ROWS, rng)
    rows = mixed(labelled, unlabelled, table.unlabelled_share)
    is_unlabelled = np.repeat([0, 1], [len(labelled), len(unlabelled)])
    lookups = (term.lookup() for term in selection.terms if not term.on_outcome)
    terms = [Lookup(lookup.columns, lookup.values[..., :1]) for lookup in lookups]
    scores = np.array([term(rows.frame) * [0, 1] for term in terms]).reshape(-1, len(rows), 2)
    standardised = Standardised(features, rows.frame)
    inputs = np.column_stack([np.full(len(rows), _INTERCEPT), standardised.inputs])
    prior = {"mean": np.zeros(len(terms)), "precision": np.eye(len(terms))}
    best = Multinomial.fit(is_unlabelled, rows.counts, scores, inputs, **prior, positive=False)
    slopes = np.diff(best.slopes)
    scaled = (Lookup(t.columns, t.values * f) for t, f in zip(terms, best.factors, strict=True))
    constant = Lookup((), _INTERCEPT * slopes[0])
    others: list[Lookup | Linear] = [*scaled, standardised.linear(slopes[1:], np.zeros(1))]
    return LogitNonOverlap((constant, *others))


def outside_step(
    stated: Floats | float, grid: Grid | None, nonresponse: LogitNonOverlap | None
) -> Step:
    """A pattern mixture: (1 - r(x)) p(y | x) + r(x) q(y | x), with q for the unseen rows.

    q is in proportion to the `stated` odds times p, or for an amount is p with its mean raised.
    r is the propensity of `nonresponse`. Without one, all of the population is unseen and r is 1.
    """
    unseen: Step
    if grid is None:
        unseen = Offset((Lookup((), np.log(np.asarray(stated))),), "outside odds")
    else:
        unseen = Shift(grid.means, float(stated))
    return unseen if nonresponse is None else Fallback(nonresponse, unseen)
