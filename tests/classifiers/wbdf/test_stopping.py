import math

import numpy as np
import pytest
import torch
from scipy.stats import sem

from kgml.classifiers.wbdf.training.pace import LowestLoss, Pace, Standing
from kgml.classifiers.wbdf.world import World

CPU = World(torch.device("cpu"))


def test_an_epoch_is_compared_with_the_lowest_one_row_by_row():
    rng = np.random.default_rng(0)
    first = rng.exponential(size=600)
    second, third = first + rng.normal(-0.1, 0.3, 600), first + rng.normal(0, 0.3, 600)
    lowest = LowestLoss(torch.ones(600, dtype=torch.float64), CPU)
    assert lowest.record(torch.tensor(first)).gain == math.inf
    assert lowest.record(torch.tensor(second)).fell
    for _ in range(2):  # a worse epoch does not become the one to beat
        standing = lowest.record(torch.tensor(third))
        expected = third.mean(), (second - third).mean(), sem(second - third, ddof=0)
        assert standing == pytest.approx(expected)
    assert not standing.as_good


@pytest.mark.parametrize(("gain", "kept"), [(0.01, True), (-0.004, True), (-0.006, False)])
def test_a_later_epoch_is_kept_within_one_standard_error(gain, kept):
    assert Standing(loss=0.3, gain=gain, standard_error=0.005).as_good == kept


@pytest.mark.parametrize(
    ("gain", "helps", "stops"),
    [
        (0.02, False, False),  # it will catch up
        (0.005, False, True),  # it gains, but too slowly
        (0.005, True, False),
        (-0.001, True, False),  # a setback within the noise
        (-0.01, True, True),  # it has begun to overfit
    ],
)
def test_a_trailing_part_goes_on_while_it_helps_a_falling_loss(gain, helps, stops):
    pace = Pace(patience=2, loss_of_shares=0.69)
    for _ in range(2):
        pace.record(Standing(0.3, gain, 0.002), behind=0.01, helps=helps)
    assert pace.stopped == stops
    assert pace.rate == pytest.approx(0.25 if stops else 1)
