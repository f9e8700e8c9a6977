"""The core's plausible range and sensitivity line, as other views of the unseen outcomes."""

from collections.abc import Sequence

import numpy as np

from kgml.data.arrays import Floats
from kgml.estimation.figure import Figure
from kgml.estimation.population import Population
from kgml.estimation.sensitivity import PlausibleShifts, line_strengths
from kgml.evaluation.joint import Scenario
from kgml.stats.softmax import tilted

_MOST_CLASSES = 4  # the commonest are shifted in turn, and so is the one that cut-offs are about


def range_ends(
    population: Population, shifts: PlausibleShifts, of_class: int, overall: Sequence[Figure] = ()
) -> list[Scenario]:
    """Each class as rare and as common as the range allows, with the others in proportion.

    No end takes a share, or an amount's mean, outside the plausible range of its `overall` figure,
    which published tables or facts may have narrowed.
    """
    changes = [shifts.changes(population, side) for side in (-1, 1)]
    if overall:
        rooms = np.array([(f.value - f.plausible_low, f.plausible_high - f.value) for f in overall])
        for change, room in zip(changes, rooms.T, strict=True):
            change *= np.fmin(room / np.abs(population.weights @ change).clip(1e-12), 1)
    if population.target.is_amount:
        return [Scenario(shifts=change) for change in changes]
    chances, places = population.predictions, {of_class}
    if chances.shape[1] > 2:
        places.update(np.argsort(-population.weights @ chances)[:_MOST_CLASSES].tolist())
    found = []
    for place in sorted(places):
        own = np.arange(chances.shape[1]) == place
        others = chances * ~own
        towards = own - others / others.sum(axis=1, keepdims=True).clip(1e-300)
        found += [Scenario(population.imputed + change[:, [place]] * towards) for change in changes]
    return found


def sensitivity_line(
    population: Population, at_random: Floats, of_class: int, sd: float
) -> dict[float, Scenario]:
    """With the unseen rows shifted from their predictions `at_random`. `sd` is an amount's."""
    k, found = population.observed[:, None], {}
    for strength in line_strengths(population.target, sd):
        if population.target.is_amount:
            found[strength] = Scenario(
                shifts=(1 - k) * (at_random + strength - population.predictions - population.excess)
            )
        else:
            odds = np.where(np.arange(at_random.shape[1]) == of_class, strength, 1.0)
            change = tilted(at_random, odds) - population.predictions
            found[strength] = Scenario(population.imputed + (1 - k) * change)
    return found
