"""How far a batch's columns and scores have moved from the population that a model was made for.

The population stability index, PSI = sum of (b - p) log(b / p) over the states' shares b in the
batch and p in the population, says how far. Pearson's two-sample test says whether chance could
have done it (Yurdakul and Naranjo, 2020). A move is `shifted` only if it passes both, so neither a
short batch nor a long one raises an alarm by its length.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.columns import OTHER_STATE
from kgml.data.phrases import state_label
from kgml.model.model import Model
from kgml.model.profile import Counts, Profile
from kgml.stats.design import Design

MATTERS = 0.1  # the PSI from which credit scoring's rule of thumb calls for a look
FALSE_ALARMS = 0.01  # for all the columns and the score together
_FEWEST_EXPECTED = 5  # rows; the test pools a state that has fewer with its neighbours
# A corrected model's network was weighted to knowledge whose size its folder does not keep.
_SIZE_OF_A_CORRECTED_NETWORK = 300


@dataclass(frozen=True)
class Move:
    """Of a column, or of the score for a class.

    Attributes:
        states, expected, found: Each state that has a share, with that in the population and here.
        contributions: Each of those states' term of the PSI.
    """

    column: str
    psi: float
    p_value: float
    shifted: bool
    states: tuple[str, ...]
    expected: tuple[float, ...]
    found: tuple[float, ...]
    contributions: tuple[float, ...]

    @classmethod
    def of(cls, name: str, counts: Counts, found: Floats, size: float, level: float) -> Self:
        """From the batch's shares, and its effective `size`."""
        expected = counts.shares
        floor = 0.5 / max(min(size, counts.size), 1)  # half a row, where a side has none
        own, theirs = found.clip(floor), expected.clip(floor)
        contributions = (own - theirs) * np.log(own / theirs)
        psi = float(contributions.sum())
        p_value = _two_sample_test(found, size, expected, counts.size)
        column, used = counts.column, np.flatnonzero(found + expected > 0).tolist()
        labels = [*(state_label(column, code) for code in range(column.n_states)), OTHER_STATE]
        return cls(
            name,
            psi,
            p_value,
            psi >= MATTERS and p_value < level,
            tuple(labels[code] for code in used),
            tuple(expected[used].tolist()),
            tuple(found[used].tolist()),
            tuple(contributions[used].tolist()),
        )

    @property
    def largest_move(self) -> tuple[str, float, float]:
        """The state whose rise or fall adds most to the PSI, with its two shares."""
        place = int(np.argmax(self.contributions))
        return self.states[place], self.expected[place], self.found[place]


@dataclass(frozen=True)
class Drift:
    """`score` is that of the class that has moved most. It is None if the model has no counts."""

    rows: int
    columns: tuple[Move, ...]
    score: Move | None

    @property
    def shifted(self) -> list[Move]:
        """The columns, the largest move first."""
        return sorted((move for move in self.columns if move.shifted), key=lambda move: -move.psi)


def profile_of(model: Model) -> Profile:
    """Its own counts. A model from before 0.3.0 has at most its network's, of the columns."""
    if model.profile is not None:
        # A saved estimator is read through its scores, and no longer through its columns.
        read = {n: each for n, each in model.profile.columns.items() if n in model.predictors}
        return replace(model.profile, columns=read)
    network = model.population or model.network
    if network is None:
        return Profile({}, {})
    size = network.about.get("rows") or _SIZE_OF_A_CORRECTED_NETWORK
    if model.population is not None:
        size = _SIZE_OF_A_CORRECTED_NETWORK
    return Profile.of_network(network, list(model.predictors), size)


@dataclass(frozen=True, eq=False)
class Batch:
    """Each row's state of the `profile`'s columns, and the model's outputs for it."""

    profile: Profile
    states: Mapping[str, Ints]
    outputs: Floats
    output_names: tuple[str, ...]
    design: Design

    def drift(self, rows: Bools, n_groups: int = 1) -> Drift:
        """Of some rows. `FALSE_ALARMS` is shared among so many groups of them (Bonferroni)."""
        profile, weights = self.profile, self.design.weights[rows]
        size = self.design.effective_size(rows)
        level = FALSE_ALARMS / max(len(profile.columns) + len(profile.outputs), 1) / n_groups

        def move(name: str, counts: Counts, states: Ints) -> Move:
            return Move.of(name, counts, counts.tally(states, weights), size, level)

        columns = [move(n, counts, self.states[n][rows]) for n, counts in profile.columns.items()]
        scores = [
            move(self.output_names[at], counts, counts.states_of(pd.Series(self.outputs[rows, at])))
            for at, counts in profile.outputs.items()
        ]
        most = max(scores, key=lambda each: (each.shifted, each.psi), default=None)
        return Drift(int(rows.sum()), tuple(columns), most)


def _two_sample_test(one: Floats, size: float, other: Floats, other_size: float) -> float:
    """The p-value of Pearson's chi-square, for two samples' shares and effective sizes."""
    from scipy.special import chdtrc

    pooled = (size * one + other_size * other) / (size + other_size)
    starts = _runs(pooled * min(size, other_size))
    gaps, pooled = np.add.reduceat(one - other, starts), np.add.reduceat(pooled, starts)
    if len(pooled) < 2:
        return 1.0
    return float(chdtrc(len(pooled) - 1, (gaps**2 / pooled).sum() / (1 / size + 1 / other_size)))


def _runs(expected: Floats) -> list[int]:
    """Where each run of neighbouring states starts, so that each expects enough rows."""
    starts, total = [0], 0.0
    for place, rows in enumerate(expected.tolist()):
        total += rows
        if total >= _FEWEST_EXPECTED:
            starts.append(place + 1)
            total = 0.0
    return starts[:-1] or [0]  # what is left over joins the last run
