"""An amount's cells, and the arithmetic on their probabilities."""

import numpy as np
import pytest
from scipy.special import expit, logit

from kgml.data.grid import Grid
from kgml.stats.distributions import Distributions
from kgml.stats.ordinal import cumulative_logits, fit_ordinal, from_logits, with_means
from kgml.stats.softmax import draw_classes


@pytest.fixture(scope="module")
def grid(insurer):
    return Grid.fit("cost", [insurer.claims(3000, 0).cost.to_numpy()], cuts=[777.0])


@pytest.fixture(scope="module")
def some(grid):
    shares = np.array(grid.column.shares) + 1e-9
    return Distributions(grid, np.random.default_rng(0).dirichlet(20 * shares, 5))


def test_cells_keep_a_spike_a_stated_cut_and_the_mean(grid, insurer):
    assert (grid.lows[0], grid.highs[0]) == (0, 0) and np.flatnonzero(grid.spikes).tolist() == [0]
    assert 777.0 in grid.column.cuts and set(grid.bands.cuts) <= set(grid.column.cuts)
    assert grid.means @ grid.column.shares == pytest.approx(insurer.claims(3000, 0).cost.mean())


@pytest.mark.parametrize(
    "numbers",
    [
        [0, 1],
        [5],
        [-3, -2, 0],
        [1e-9, 2e-9, 5e-9],
        [1e15, 1e15 + 2],
        [0, 0, 0, 0, 1e7],
        [1 / 3, 2 / 3],
    ],
)
def test_any_numbers_fall_in_ordered_cells_that_hold_them(numbers):
    numbers = np.repeat(np.array(numbers, dtype=float), 10)
    grid = Grid.fit("y", [numbers])
    cells = grid.column.bin(numbers)
    assert (grid.lows[cells] <= numbers).all() and (numbers <= grid.highs[cells]).all()
    assert (np.diff(grid.means) > 0).all() and (grid.highs[:-1] <= grid.lows[1:]).all()
    assert (grid.lows[0] >= 0) == (numbers.min() >= 0)


def test_quantiles_the_distribution_function_and_the_crps_agree_with_draws(some):
    rng = np.random.default_rng(1)
    draws = some[np.repeat(np.arange(5), 40_000)].draw(rng).reshape(5, -1)
    assert some.cdf(500) == pytest.approx((draws <= 500).mean(axis=1), abs=0.01)
    assert some.cdf(some.quantiles([0.8])[:, 0]) == pytest.approx(0.8, abs=0.001)
    assert some.mean == pytest.approx(draws.mean(axis=1), rel=0.03)
    apart = np.abs(draws - np.roll(draws, 1, axis=1)).mean(axis=1)
    outcomes = np.array([0, 130.0, 777, 2500, 1e6])
    wanted = np.abs(draws - outcomes[:, None]).mean(axis=1) - apart / 2
    assert some.crps(outcomes) == pytest.approx(wanted, rel=0.04)


def test_moving_a_mean_is_one_shift_of_the_cumulative_logits(grid):
    log_probs = np.tile(np.log(np.array(grid.column.shares) + 1e-6), (4, 1))
    wanted = np.array([3.0, 400, 3000, -50])
    moved = with_means(log_probs, grid.means, wanted)
    assert np.exp(moved) @ grid.means == pytest.approx(wanted.clip(0), abs=1e-3)
    shifts = (cumulative_logits(moved) - cumulative_logits(log_probs))[:3]
    assert np.ptp(shifts, axis=1) == pytest.approx(0, abs=1e-6)


def test_an_ordinal_fit_finds_a_shift_and_a_scale():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(6000), rng.normal(size=6000)])
    logits = np.tile(logit(np.arange(1, 20) / 20), (6000, 1))
    truth = np.array([[0.5, 0.3], [-0.8, 0.2]])
    shift, log_scale = (x @ truth).T[..., None]
    log_probs = from_logits((logits - shift) / np.exp(log_scale))
    assert np.exp(log_probs[:, 0]) == pytest.approx(
        expit((logits - shift) / np.exp(log_scale))[:, 0]
    )
    cells = draw_classes(np.exp(log_probs), rng)
    assert fit_ordinal(logits, cells, np.ones(6000), x, np.ones((2, 2))) == pytest.approx(
        truth, abs=0.07
    )
