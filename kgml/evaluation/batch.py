"""What a model expects of rows whose labels have not come: its metrics, were it right about them.

Each row's outcome is spread by the model's own probabilities, as in confidence-based performance
estimation. No label checks them, so the basis is "assumed".
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Categorical, Numeric
from kgml.data.target import Amount, Classes
from kgml.estimation.population import Population
from kgml.estimation.sensitivity import UNNOTICED, PlausibleShifts
from kgml.evaluation.joint import Joint, Scenario
from kgml.evaluation.outcome_model import NODES
from kgml.evaluation.scenarios import range_ends, sensitivity_line
from kgml.model.model import Model
from kgml.sources.sample import Sample
from kgml.stats.design import Design
from kgml.stats.performance import Forecasts
from kgml.weighting.overlap import Overlap

_ROWS_AT_ONCE = 4096  # each has about a hundred cells


def expected(
    forecasts: Forecasts,
    labels: Ints,
    design: Design,
    of_class: int,
    moved: Floats | float = 0.0,
    ends: Sequence[Floats] = (),
) -> Joint:
    """A row with a label, which is not -1, stands for itself.

    Args:
        moved: (classes,): how far the mean score lies from that of the model's own population, in
            sds. It widens the plausible range as observed selection does.
        ends: The probabilities at the ends of stated odds, which then are the range.
    """
    chances = forecasts.values
    outcome = Categorical("outcome", tuple(map(str, range(chances.shape[1]))))
    frame = pd.DataFrame({"outcome": pd.Categorical.from_codes(labels, pd.Index(outcome.levels))})
    rows = Sample(frame, design.weights, design.cluster_of_row, labels, design.strata)
    nothing = np.zeros(len(rows))
    population = Population(
        Classes(outcome), rows, frozenset(), 1.0 * (labels >= 0), nothing, chances
    )
    joint = Joint(population, forecasts, population.outcomes, chances)
    if ends:
        return replace(joint, scenarios=[Scenario(each) for each in ends], unnoticed=0.0)
    overlap = Overlap(nothing > 0, 0.0, ())
    shifts = PlausibleShifts(np.asarray(moved), overlap, None, doubts_table=False)
    return replace(
        joint,
        scenarios=range_ends(population, shifts, of_class),
        line=sensitivity_line(population, chances, of_class, 1.0),
    )


def expected_amounts(
    forecasts: Forecasts, amounts: Floats, possible: Floats, design: Design, moved: Floats | float
) -> Joint:
    """As `expected`. `amounts` are NaN where they have not come, and then one of `possible`."""
    outcome, labels = Numeric("outcome", ()), np.where(np.isnan(amounts), -1, 0)
    frame = pd.DataFrame({"outcome": amounts})
    rows = Sample(frame, design.weights, design.cluster_of_row, labels, design.strata)
    observed, means = 1.0 * (labels >= 0), forecasts.values[:, :1]
    population = Population(Amount(outcome), rows, frozenset(), observed, 0 * observed, means)
    sds = (1 - observed[:, None]) * possible.std(axis=1, keepdims=True)
    ends = [side * (np.clip(side * moved, 0, None) + UNNOTICED) * sds for side in (-1, 1)]
    overall_sd = float(np.sqrt(np.var(means) + np.mean(sds**2)))
    return replace(
        Joint.of_amounts(population, forecasts, possible),
        scenarios=[Scenario(shifts=each) for each in ends],
        line=sensitivity_line(population, means, 0, overall_sd),
    )


def likely_amounts(model: Model, frame: pd.DataFrame) -> Floats:
    """(rows, NODES): evenly spaced quantiles. The outer two stand for the tails, and lie as far
    out as gives each row the variance of its distribution."""
    parts = []
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        found = model.distributions(frame.iloc[start : start + _ROWS_AT_ONCE])
        nodes, mean = found.quantiles((np.arange(NODES) + 0.5) / NODES), found.mean[:, None]
        is_tail = np.zeros(nodes.shape, dtype=bool)
        is_tail[:, [0, -1]] = nodes[:, [0, -1]] != nodes[:, [1, -2]]  # a spike stays where it is
        tails, rest = (((nodes - mean) ** 2 * each).sum(axis=1) for each in (is_tail, ~is_tail))
        stretch = np.sqrt((NODES * found.variance - rest).clip(0) / np.where(tails, tails, np.inf))
        parts.append(np.where(is_tail, mean + (nodes - mean) * stretch[:, None], nodes))
    return np.concatenate(parts)
