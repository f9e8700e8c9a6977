"""Coefficients of the population's linear or logistic regression.

They solve mean(x (y - m(x'b))) = 0, where m is the identity or the logistic function. Their
variance is the sandwich: that mean's, carried through the inverse of its derivative (Binder, 1983).
Rows with a blank in a regressor are left out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats
from kgml.data.columns import Categorical, Column
from kgml.errors import KgmlError
from kgml.estimation.assumed import AssumedPopulation
from kgml.estimation.breakdown import Breakdown
from kgml.estimation.direct import Support
from kgml.estimation.figure import Figure
from kgml.estimation.population import Population
from kgml.estimation.sensitivity import UNNOTICED, shift_of
from kgml.sources.sample import Sample
from kgml.stats.design import normalised
from kgml.stats.intervals import t_quantile
from kgml.stats.softmax import sigmoid

MOST_TERMS = 200
_STEPS = 25
_SETTLED = 1e-8
_COLLINEAR = 1e-7  # of a standardised term is left once the earlier ones have explained it


@dataclass(frozen=True, eq=False)
class Terms:
    """A constant, each number, and an indicator for each level of a category but its first."""

    columns: Sequence[Column]  # a category has only the levels that are in use

    @property
    def names(self) -> list[str]:
        found = ["(intercept)"]
        for column in self.columns:
            if isinstance(column, Categorical):
                found += [f"{column.name} = {level}" for level in column.levels[1:]]
            else:
                found.append(column.name)
        return found

    def __call__(self, frame: pd.DataFrame) -> tuple[Floats, Bools]:
        """(rows, terms), and which rows are complete. The others are all 0."""
        blocks = [np.ones((len(frame), 1))]
        for column in self.columns:
            if isinstance(column, Categorical):
                codes = column.encode(frame[column.name])[:, None]
                blocks.append(np.where(codes < 0, np.nan, codes == np.arange(1, column.n_states)))
            else:
                blocks.append(frame[[column.name]].to_numpy(float))
        x = np.column_stack(blocks)
        complete = np.asarray(np.isfinite(x).all(axis=1))
        return np.where(complete[:, None], x, 0), complete


def coefficients(
    overall: Breakdown,
    population: Population,
    assumed: AssumedPopulation | None,
    table: Sample,
    terms: Terms,
) -> Iterator[Figure]:
    """A logistic regression is of the second of two classes. `assumed` is None if it is measured.

    The plausible range spans the refits at its two ends. Each slope also gets the `UNNOTICED`
    shift between a level and the first, or over two standard deviations of a number.
    """
    target, names = overall.target, terms.names
    is_logistic, outcome = not target.is_amount, target.order[-1]
    x, complete = terms(population.frame)
    weights, domains = population.weights * complete, complete - 1
    regression = _Regression.of(x, weights, names, is_logistic)
    mass = population.contributions[:, outcome] * complete
    start = regression.solved(mass)
    if start is None:
        raise regression.separation(mass, target.name)

    def scores(frame: pd.DataFrame, outcomes: Floats) -> Floats:
        return np.asarray(
            regression.x * (outcomes[:, [outcome]] - regression.means(start)[:, None])
        )

    inverse = np.linalg.inv(regression.information(start) / weights.sum())
    estimate = population.mean(scores, domains)[0].map(
        lambda mean: regression.to_units @ (start + inverse @ mean)
    )
    support = Support.of(population, domains, 1)
    spare = population.design.degrees_of_freedom(population.has_label & complete) + 1 - len(names)
    degrees = _degrees_by_term(population, terms, complete).clip(max=spare)
    # The error of a sample that the weights were fitted to moves every row's outcome alike.
    outer = np.broadcast_to(overall.outer_se, len(target.labels))[outcome]
    along = regression.to_units @ inverse @ (normalised(weights) @ regression.x)
    se = np.where(degrees > 0, np.hypot(estimate.se, outer * along), np.nan)
    fitted = support.n[0] / max(support.n[0] - len(names) + 1, 1)
    half = t_quantile(degrees) * se * np.sqrt(support.inflation[0] * fitted)
    half = np.where(np.isnan(half), np.inf, half)

    def moved_by(changes: Floats) -> Floats:
        """The change in the coefficients, if each row's outcome changed by so much."""
        found = regression.solved(mass + weights * changes[:, outcome])
        return (
            regression.to_units @ (found - start)
            if found is not None
            else np.full(len(names), np.nan)
        )

    unit, unseen = (
        target.shift_unit(float(population.residual_sd[0])),
        1 - population.observed[:, None],
    )
    is_assumed = assumed is not None or overall.bases[0] == "assumed"
    if assumed is not None:
        moves = [moved_by(assumed.shifts.changes(population, side)) for side in (-1, 1)]
        slack = UNNOTICED * unit * float(population.unseen_weights.sum()) / regression.spans
        line = {}
        for strength in overall.line:
            shift = shift_of(target, strength) - population.excess
            shifted = target.shifted(population.predictions, shift)
            line[strength] = moved_by(unseen * (shifted - population.predictions))
    else:
        everywhere = np.ones((len(x), 1))
        ends = zip(overall.plausible, overall.interval, strict=True)
        moves = [moved_by(everywhere * (wide - narrow)) for wide, narrow in ends]
        slack = max(abs(each[0]) for each in moves) / regression.spans
        line = {
            strength: moved_by(everywhere * change) for strength, change in overall.line.items()
        }
    below = np.nan_to_num(np.minimum(np.min(moves, axis=0), 0), nan=-np.inf) - slack
    above = np.nan_to_num(np.maximum(np.max(moves, axis=0), 0), nan=np.inf) + slack

    biased = _in_the_table(table, terms, target.outcomes(table.frame)[:, outcome], is_logistic)
    for place, name in enumerate(names):
        value, margin = float(estimate.values[place]), float(half[place])
        values = ((strength, value + float(change[place])) for strength, change in line.items())
        yield Figure(
            target=target.name,
            statistic="coefficient",
            group={},
            outcome=target.labels[outcome],
            biased=float(biased[place]),
            value=value,
            low=value - margin,
            high=value + margin,
            plausible_low=value - margin + (float(below[place]) if is_assumed else 0),
            plausible_high=value + margin + (float(above[place]) if is_assumed else 0),
            basis="assumed" if is_assumed else "measured",
            direct=value,
            se=float(se[place]),
            n=int(support.n[0]),
            labels=float(max(degrees[place] + 1, 0)),
            caveat=None,
            sensitivity=tuple(values) if is_assumed else (),
            term=name,
        )


def _degrees_by_term(population: Population, terms: Terms, complete: Bools) -> Floats:
    """A level's indicator has only as many as that level, or its base, has."""
    overall = Support.of(population, complete - 1, 1).degrees_of_freedom
    found = [overall]
    for column in terms.columns:
        if isinstance(column, Categorical):
            codes = np.where(complete, column.encode(population.frame[column.name]), -1)
            own = Support.of(population, codes, column.n_states).degrees_of_freedom
            found.append(np.minimum(own[1:], own[0]))
        else:
            found.append(overall)
    return np.concatenate(found)


def _in_the_table(table: Sample, terms: Terms, outcomes: Floats, is_logistic: bool) -> Floats:
    """The coefficients under the starting weights; NaN if the labelled rows cannot give them."""
    x, complete = terms(table.frame)
    weights, unknown = table.weights * complete * (table.labels >= 0), np.full(x.shape[1], np.nan)
    try:
        regression = _Regression.of(x, normalised(weights), terms.names, is_logistic)
    except KgmlError:  # the table may lack a level that a reference has
        return unknown
    found = regression.solved(regression.weights * outcomes)
    return unknown if found is None else regression.to_units @ found


@dataclass(frozen=True, eq=False)
class _Regression:
    """On standardised terms. `to_units` turns their coefficients into those of the user's."""

    x: Floats
    weights: Floats
    to_units: Floats
    spans: (
        Floats  # 1 for an indicator, two standard deviations of a number, infinity for the constant
    )
    names: Sequence[str]
    is_logistic: bool

    @classmethod
    def of(
        cls, x: Floats, weights: Floats, names: Sequence[str], is_logistic: bool
    ) -> "_Regression":
        shares = normalised(weights)
        centre = shares @ x
        sd = np.sqrt(shares @ (x - centre) ** 2)
        centre[0], sd[0] = 0, 1
        standardised = (x - centre) / np.where(sd > 1e-12 * np.abs(centre), sd, np.inf).clip(1e-300)
        left = np.zeros(len(names))
        own = np.abs(np.diag(np.linalg.qr(np.sqrt(shares)[:, None] * standardised, mode="r")))
        left[: len(own)] = own
        if (left < _COLLINEAR).any():
            raise KgmlError(
                f"--regress cannot tell {names[int((left < _COLLINEAR).argmax())]!r} apart from "
                "the other terms: among the labelled rows it is constant, or collinear with "
                "earlier terms. Leave it out."
            )
        to_units = np.diag(1 / sd)
        to_units[0, 1:] = -centre[1:] / sd[1:]
        spans = np.where(np.isin(x, (0, 1)).all(axis=0), 1, 2 * sd)
        spans[0] = np.inf
        return cls(standardised, weights, to_units, spans, names, is_logistic)

    def means(self, coefficients: Floats) -> Floats:
        linear = np.asarray(self.x @ coefficients)
        return sigmoid(linear) if self.is_logistic else linear

    def information(self, coefficients: Floats) -> Floats:
        means = self.means(coefficients)
        slopes = means * (1 - means) if self.is_logistic else 1
        return np.asarray((self.x.T * (self.weights * slopes)) @ self.x)

    def solved(self, mass: Floats) -> Floats | None:
        """For rows whose weights times their outcomes are `mass`; None if there is no solution."""
        coefficients, step = self._newton(mass)
        return coefficients if not self.is_logistic or np.abs(step).max() < _SETTLED else None

    def separation(self, mass: Floats, target: str) -> KgmlError:
        step = np.abs(self._newton(mass)[1])
        name = self.names[1 + int(step[1:].argmax())] if len(step) > 1 else self.names[0]
        return KgmlError(
            f"--regress has no finite coefficient for {name!r}: it separates the classes of "
            f"{target!r} completely, in some of the rows. Leave it out, or merge some levels."
        )

    def _newton(self, mass: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and the last step to them."""
        coefficients = step = np.zeros(self.x.shape[1])
        for _ in range(_STEPS if self.is_logistic else 1):
            score = self.x.T @ (mass - self.weights * self.means(coefficients))
            information = self.information(coefficients) + 1e-14 * np.eye(len(score))
            step = np.asarray(np.linalg.solve(information, score))
            coefficients = coefficients + step
            if np.abs(step).max() < _SETTLED:
                break
        return coefficients, step
