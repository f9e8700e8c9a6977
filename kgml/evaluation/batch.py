"""What a model expects of rows whose labels have not come: its metrics, were it right about them.

Each row's outcome is spread by the model's own probabilities, as in confidence-based performance
estimation. No label checks them, so the basis is "assumed".
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Categorical
from kgml.data.target import Classes
from kgml.estimation.population import Population
from kgml.estimation.sensitivity import PlausibleShifts
from kgml.evaluation.joint import Joint, Scenario
from kgml.evaluation.scenarios import range_ends, sensitivity_line
from kgml.sources.sample import Sample
from kgml.stats.design import Design
from kgml.stats.performance import Forecasts
from kgml.weighting.overlap import Overlap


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
