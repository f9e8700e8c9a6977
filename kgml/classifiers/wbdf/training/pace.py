"""When to slow a net or a part down, when to stop it, and which epoch's weights to keep."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from kgml.classifiers.wbdf.world import World

_LEAST_GAIN = 0.003  # of the loss
_CLEARLY_BELOW = 0.99
_SLOWDOWN = 0.25  # of the rate, over a whole patience
_NOISE = 1.0  # standard errors


class Standing(NamedTuple):
    """An epoch's validation loss, beside the lowest before it."""

    loss: float
    gain: float
    standard_error: float  # of the gain

    @property
    def fell(self) -> bool:
        return self.gain > _LEAST_GAIN * self.loss

    @property
    def as_good(self) -> bool:
        """Within the noise the later epoch is kept, since a lowest loss is partly luck."""
        return self.gain >= -_NOISE * self.standard_error


class LowestLoss:
    """Each validation row's loss at the epoch whose mean was lowest. At first they are infinite."""

    def __init__(self, weights: Tensor, world: World) -> None:
        self._shares, self._world = weights / weights.sum(), world
        self.losses = torch.full_like(weights, math.inf)

    def standing(self, losses: Tensor) -> Standing:
        """A paired comparison. With d a row's gain and w its share of the weight, the gain is the
        sum of w d, and its variance is the sum of (w (d - gain))^2."""
        mean, shares = self._world.mean, self._shares
        if self.losses.isinf().all():
            return Standing(mean(shares @ losses), math.inf, 0.0)
        gains = self.losses - losses
        gain = mean(shares @ gains)
        return Standing(mean(shares @ losses), gain, mean((shares * (gains - gain)).norm()))

    def record(self, losses: Tensor) -> Standing:
        standing = self.standing(losses)
        if standing.gain > 0:
            self.losses.copy_(losses)
        return standing


@dataclass
class Pace:
    """An epoch that gains too little is a miss. It lowers the rate, and `patience` in a row stop.

    Lowering comes first because a stalled loss is often only the noise of large steps.
    """

    patience: int
    loss_of_shares: float
    best: float = math.inf
    misses: int = 0
    rate: float = 1.0

    @property
    def stopped(self) -> bool:
        return 0 < self.patience <= self.misses

    def record(self, standing: Standing, *, behind: float = 0.0, helps: bool = False) -> None:
        """A part must gain `behind` too, so as to catch up with the best part in time.

        One that `helps` a joined loss that is still falling goes on, unless it is clearly worse.
        """
        self.best = min(self.best, standing.loss)
        goes_on = (standing.fell and standing.gain > behind) or (helps and standing.as_good)
        # Where only interactions matter, the loss first rests at that of the class shares.
        has_learnt = self.best < _CLEARLY_BELOW * self.loss_of_shares
        if self.patience and has_learnt and not goes_on:
            self.misses += 1
            self.rate *= _SLOWDOWN ** (1 / self.patience)
        else:
            self.misses = 0
