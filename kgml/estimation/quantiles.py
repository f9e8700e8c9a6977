"""Quantiles of an amount, with Woodruff's (1952) interval.

The P quantile is the least value q at which F(q) = mean(y <= q) reaches P: the inverse of the
weighted distribution function. Its interval is the quantiles at the ends of F(q) +- t se(F(q)),
as in R's `svyquantile`, and its standard error is the interval's width over 2 t.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.estimation.breakdown import Breakdown
from kgml.estimation.direct import Support
from kgml.estimation.figure import Figure
from kgml.estimation.population import Population
from kgml.sources.sample import Sample
from kgml.stats.estimate import Estimate
from kgml.stats.intervals import t_quantile

_TIED = 3  # rows' worth of weight at one value
_ROUNDING = 1e-12  # in a sum of weights


def quantiles(
    breakdown: Breakdown, population: Population, table: Sample, levels: Sequence[float]
) -> Iterator[Figure]:
    """Unmeasured selection shifts an amount, so it moves a quantile as it moves the mean."""
    domains, target = breakdown.domains, breakdown.target
    codes, n_domains = domains.codes(population.frame), len(domains)
    support = Support.of(population, codes, n_domains)
    wanted = np.tile(levels, (n_domains, 1))
    value = _inverse(population, codes, wanted)

    up_to, below = (
        _distribution(population, codes, at) for at in (value, np.nextafter(value, -np.inf))
    )
    # Among ties F(q) lies far beyond P.
    step = 1 / support.effective_size.clip(1)[:, None]
    is_tied = (up_to.values - wanted > _TIED * step) | (up_to.values > 1 - _ROUNDING)
    centre = np.where(is_tied, wanted, up_to.values)
    # Whichever way the row at q is counted: in a thin tail, one row is much of the variance.
    variance = np.fmax(up_to.variance, below.variance)
    quantile = t_quantile(support.degrees_of_freedom)[:, None]
    margin = quantile * np.sqrt(variance * support.inflation[:, None])
    low, high = (_inverse(population, codes, centre + side * margin) for side in (-1, 1))
    if np.any(breakdown.outer_se):  # it shifts the whole distribution
        outer = quantile * breakdown.outer_se
        low, high = value - np.hypot(value - low, outer), value + np.hypot(high - value, outer)
    se = (high - low) / (2 * quantile)
    # The sample's extremes bound nothing: an interval that passes one is open there.
    low = np.where(centre - margin > 0, low, -np.inf)
    high = np.where(centre + margin < 1, high, np.inf)

    with np.errstate(invalid="ignore"):  # an unbounded end stays so
        ends = zip(breakdown.plausible, breakdown.interval, strict=True)
        down, up = (np.nan_to_num(wide - narrow)[:, 0] for wide, narrow in ends)
    own_codes, amounts = domains.codes(table.frame), target.outcomes(table.frame)[:, 0]
    for code in breakdown.shown:
        rows, biased = (own_codes == code) & (table.labels >= 0), np.full(len(levels), np.nan)
        if rows.any():
            biased = np.quantile(
                amounts[rows], levels, weights=table.weights[rows], method="inverted_cdf"
            )
        is_assumed = breakdown.bases[code] == "assumed"
        for place, level in enumerate(levels):
            at = code, place
            found = float(value[at]) if support.n[code] else np.nan
            line = (
                (size, found + float(change[code, 0])) for size, change in breakdown.line.items()
            )
            yield Figure(
                target=target.name,
                statistic="quantile",
                group=domains.group(code),
                outcome=None,
                biased=float(biased[place]),
                value=found,
                low=float(low[at]),
                high=float(high[at]),
                plausible_low=float(low[at] + min(down[code], 0)),
                plausible_high=float(high[at] + max(up[code], 0)),
                basis=breakdown.bases[code],
                direct=found,
                se=float(se[at]),
                n=int(support.n[code]),
                labels=support.labels(code),
                caveat=None if support.n[code] else "absent",
                sensitivity=tuple(line) if is_assumed else (),
                at=level,
            )


def _distribution(population: Population, codes: Ints, points: Floats) -> Estimate:
    """F at each domain's own (domains, k) `points`."""

    def at_most(frame: pd.DataFrame, amounts: Floats) -> Floats:
        return np.asarray(amounts <= points[codes], dtype=float)

    return population.mean(at_most, codes, len(points))


def _inverse(population: Population, codes: Ints, shares: Floats) -> Floats:
    """By bisection among the labelled rows' values."""
    seen = population.outcomes[population.has_label, 0]
    values = np.union1d(seen, seen + population.excess)
    low, high = np.zeros(shares.shape, dtype=int), np.full(shares.shape, len(values) - 1)
    while (low < high).any():
        middle = (low + high) // 2
        found = _distribution(population, codes, values[middle]).values
        reached = found >= np.maximum(shares - _ROUNDING, _ROUNDING)
        low, high = (
            np.where(reached, low, np.minimum(middle + 1, high)),
            np.where(reached, middle, high),
        )
    return np.asarray(values[low])
