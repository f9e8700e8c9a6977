"""What unmeasured selection could do to an assumed figure.

All of it is one pattern-mixture model (Little, 1993). Rows whose outcome was not seen differ from
like rows whose outcome was by a shift: in log odds for a class, and in its own units for an amount.
Missing at random is a shift of 0.

- The sensitivity line gives the figure under some fixed shifts.
- The plausible range takes the shifts from the selection that the columns do show.
- The worst-case bounds (Manski, 1989) assume nothing about the unseen rows.
"""

from dataclasses import dataclass

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.data.target import Target
from kgml.estimation.basis import UNLIKE
from kgml.estimation.population import Population
from kgml.sources.outside import Outside, OutsideShift
from kgml.sources.sample import Sample
from kgml.stats.design import normalised
from kgml.stats.estimate import domain_means
from kgml.weighting.overlap import Overlap

UNNOTICED = 0.25  # the standardised difference that balance checks let pass, so it may be there
_ODDS = (0.2, 0.5, 2.0, 5.0)
_SDS = (-1.0, -0.5, 0.5, 1.0)


def line_strengths(target: Target, sd: float) -> tuple[float, ...]:
    """Those of the sensitivity line: odds ratios, or round shifts of an amount of this `sd`."""
    if not target.is_amount:
        return _ODDS
    unit = float(f"{sd:.1g}")
    return tuple(float(f"{unit * each:.2g}") for each in _SDS)


def shift_of(target: Target, strength: float) -> float:
    return strength if target.is_amount else float(np.log(strength))


def shifted_means(population: Population, shift: float, domains: Ints, n_domains: int) -> Floats:
    """(domains, outcomes): the direct estimates, with each outcome in turn shifted by `shift`.

    For a class this is `Population.with_odds`, for that class against all the others.
    """
    predictions = population.target.shifted(population.predictions, shift + population.excess)
    k = population.observed[:, None]
    imputed = k * population.outcomes + (1 - k) * predictions
    found = domain_means(np.column_stack([1 - k, imputed]), population.weights, domains, n_domains)

    residuals, tilts = population.residuals, np.ones_like(predictions)
    if not population.target.is_amount:
        more = np.expm1(shift)
        tilts = (1 + more * population.outcomes) / (1 + more * population.predictions)
        residuals = population.outcomes - predictions
    terms, weights = np.column_stack([tilts * residuals, tilts]), population.residual_weights
    own = domain_means(terms, weights, domains, n_domains)
    tops, bottoms = np.split(np.where(np.isnan(own), normalised(weights) @ terms, own), 2, axis=1)
    return np.asarray(found[:, 1:] + found[:, :1] * tops / bottoms)


def worst_case(
    table: Sample, target: Target, domains: Ints, n_domains: int
) -> tuple[Floats, Floats]:
    """Each class's share of all the rows if none without a label is of it, and if all are."""
    terms = np.column_stack([table.labels < 0, target.outcomes(table.frame)])
    found = domain_means(terms, table.weights, domains, n_domains)
    return found[:, 1:], found[:, 1:] + found[:, :1]


@dataclass(frozen=True, eq=False)
class PlausibleShifts:
    """The shifts that the plausible range allows, in sds of what the columns leave unexplained.

    The unmeasured selection may be as strong as the `observed` one and go the same way, and
    `UNNOTICED` more either way. Rows that lack `overlap` may lie `UNLIKE` off. Stated `odds` take
    the place of this rule.

    Attributes:
        doubts_table: The table is taken for the population, though it may be only a sample of it.
            Its labelled rows then have the `UNNOTICED` shift too.
    """

    observed: Floats  # (outcomes,)
    overlap: Overlap
    odds: Outside | None
    doubts_table: bool

    def bias_bounds(self, population: Population, domains: Ints, n_domains: int) -> list[Floats]:
        """How far below and above its estimate each figure may be: two of (domains, outcomes)."""
        changes = (self.changes(population, side) for side in (-1, 1))
        return [domain_means(each, population.weights, domains, n_domains) for each in changes]

    def differences(
        self, population: Population, domains: Ints, n_domains: int
    ) -> tuple[Floats, Floats]:
        """The same for half of `UNNOTICED`, so that two domains may differ by the whole of it."""
        target, predictions = population.target, population.predictions
        shift = target.shift_unit(float(population.residual_sd[0])) * UNNOTICED / 2
        unseen = 1 - population.observed[:, None]
        changes = (
            unseen * (target.shifted(predictions, side * shift) - predictions) for side in (-1, 1)
        )
        below, above = (
            domain_means(each, population.weights, domains, n_domains) for each in changes
        )
        return np.nan_to_num(below), np.nan_to_num(above)

    def changes(self, population: Population, side: int) -> Floats:
        """(rows, outcomes): the change in each row's imputed outcome."""
        target, predictions, k = population.target, population.predictions, population.observed
        unit = target.shift_unit(float(population.residual_sd[0])) or 1.0

        def change(sds: Floats | float) -> Floats:
            return np.asarray(target.shifted(predictions, side * unit * sds) - predictions)

        if self.odds is None:
            sds = (side * self.observed).clip(0) + UNNOTICED
            found = (1 - k[:, None]) * change(np.maximum(sds, UNLIKE * self.overlap.rows[:, None]))
            if self.doubts_table:
                found += k[:, None] * change(UNNOTICED)
        elif isinstance(self.odds, OutsideShift):
            found = (1 - k[:, None]) * change((self.odds.high - self.odds.middle) / unit)
        else:
            # A class is at its end when its own odds are, and the others' are at the opposite end.
            own = (self.odds.high / self.odds.middle) ** side
            others = (predictions / own).sum(axis=1, keepdims=True) - predictions / own
            at_end = predictions * own / (predictions * own + others)
            found = (1 - k[:, None]) * (at_end - predictions)
        unlisted = self.overlap.unlisted
        return np.asarray((1 - unlisted) * found + unlisted * change(UNLIKE)) if unlisted else found
