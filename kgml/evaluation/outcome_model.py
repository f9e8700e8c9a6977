"""The outcome model behind a model's metrics: p(y | x), starting from what that model says.

For classes it is a multinomial logit: a factor on the starting logits, an intercept, and a ridge
fit on the design matrix. It is fitted first to the biased rows, and then to any unbiased labels.
A labelled row's own prediction is cross-fitted, so its residual is an honest one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kgml.data.arrays import Floats
from kgml.data.design_matrix import DesignMatrix
from kgml.estimation.outcome_model import Ridge
from kgml.sources.sample import Sample
from kgml.stats.design import normalised
from kgml.stats.folds import N_FOLDS
from kgml.stats.penalised import Multinomial
from kgml.stats.softmax import log_normalised

NODES = 20  # equally likely amounts, which stand for a row's distribution
ROWS = 20_000  # give the coefficients, which then serve all the rows
_INTERCEPT_SD = 1.0
_LEAST_SPREAD = 0.2  # of the mean absolute residual


@dataclass(frozen=True)
class Prior:
    """Standard deviations of the factor around 1, and of each term's effect on a class's logit."""

    factor: float
    term: float


# The biased rows are many, and say how the score is to be read. A few hundred unbiased labels can
# move the intercept, and little else.
FOR_BIASED_ROWS = Prior(factor=0.15, term=0.15)
FOR_POINTS = Prior(factor=1.0, term=0.15)
FOR_UNBIASED_LABELS = Prior(factor=0.1, term=0.1)


@dataclass(frozen=True, eq=False)
class Recalibration:
    """Gives (rows, classes) log probabilities, from a frame and its starting logits."""

    matrix: DesignMatrix
    centre: Floats
    scales: Floats
    fit: Multinomial

    @classmethod
    def of(cls, labelled: Sample, start: Floats, matrix: DesignMatrix, prior: Prior) -> Self:
        used = np.random.default_rng(0).permutation(len(labelled))[:ROWS]
        rows = labelled[used]
        terms, counts = matrix(rows.frame), rows.counts
        centre = np.append(0, normalised(counts) @ terms[:, 1:])
        scales = np.append(_INTERCEPT_SD, np.full(len(centre) - 1, prior.term))
        fit = Multinomial.fit(
            rows.labels,
            counts,
            start[None, used],
            (terms - centre) * scales,
            mean=np.ones(1),
            precision=np.eye(1) / prior.factor**2,
        )
        return cls(matrix, centre, scales, fit)

    def __call__(self, rows: Sample, start: Floats) -> Floats:
        parts = [
            self.fit.logits(start[None, block], (terms - self.centre) * self.scales)
            for block, terms in self.matrix.blocks(rows.frame)
        ]
        return log_normalised(np.concatenate(parts))


def cross_fitted_chances(
    rows: Sample, start: Floats, matrix: DesignMatrix, prior: Prior, rng: np.random.Generator
) -> Floats:
    """(rows, classes), fitted to the `rows` of positive weight."""
    labelled = np.flatnonzero(rows.weights > 0)
    folds = rows[labelled].folds(N_FOLDS, rng)
    found = np.empty_like(start)
    for fold in np.unique(folds):
        held, rest = labelled[folds == fold], labelled[folds != fold]
        rest = rest if len(rest) else held  # one cluster, which gives no interval anyway
        fit = Recalibration.of(rows[rest], start[rest], matrix, prior)
        found[held] = fit(rows[held], start[held])
    others = rows.weights == 0
    if others.any():
        whole = Recalibration.of(rows[labelled], start[labelled], matrix, prior)
        found[others] = whole(rows[others], start[others])
    return np.exp(found)


def possible_amounts(
    rows: Sample, amounts: Floats, start: Floats, matrix: DesignMatrix, rng: np.random.Generator
) -> Floats:
    """(rows, NODES): a location and a scale from ridge fits, and the residuals' own shape.

    They are fitted to the `amounts` of the `rows` of positive weight, less the `start`.
    """
    labelled = rows.weights > 0
    sample = rows[labelled]

    def fitted(values: Floats) -> Floats:
        ridge, found = Ridge.fit(sample, matrix, values[:, None], rng), np.empty(len(rows))
        found[labelled] = ridge.fitted[:, 0]
        found[~labelled] = ridge(rows.frame[~labelled])[:, 0]
        return np.asarray(found + sample.design.shares @ values)

    location = start + fitted((amounts - start)[labelled])
    residuals = (amounts - location)[labelled]
    least = _LEAST_SPREAD * float(sample.design.shares @ np.abs(residuals))
    scale = fitted(np.abs(residuals)).clip(max(least, 1e-300))
    shape = np.quantile(
        residuals / scale[labelled],
        (np.arange(NODES) + 0.5) / NODES,
        weights=sample.weights,
        method="inverted_cdf",
    )
    return np.asarray(location[:, None] + scale[:, None] * shape)
