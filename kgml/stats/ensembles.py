"""Boosted trees that LightGBM grows, held as arrays and scored without it."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from kgml.data.arrays import Array, Bools, Floats, Ints
from kgml.extras import extra, with_lightgbm
from kgml.progress import progress
from kgml.stats.softmax import log_normalised

MOST_LEAVES = 32  # a bit for each, in one word
_TREES_AT_ONCE, _ROWS_AT_ONCE = 256, 512  # their words fit the processor's cache
_EVERY_LEAF = np.uint32(2**MOST_LEAVES - 1)
_PATIENCE = 15  # rounds without a gain on the held rows
_LEAST_GAIN = 1e-4  # of the held rows' loss, for a round to count as one
# A class is done once so many of its trees running have found no split. It takes more if each split
# sees only some inputs, since the few that matter may not have been among them.
_TRIES, _TRIES_ON_SAMPLES = 3, 12
_SETTINGS = {
    "objective": "none",
    "use_missing": False,
    "feature_pre_filter": False,
    "max_delta_step": 3.0,  # a rare class has almost no curvature, and Newton's step overshoots
    "deterministic": True,
    "force_row_wise": True,
    "verbosity": -1,
}


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Each tree adds a leaf's value to one class's logit. A tree's root is its first split."""

    intercepts: Floats  # (classes,)
    classes: Ints  # (trees,)
    inputs: Ints  # (trees, splits); -1 after a tree's last split
    thresholds: Array  # (trees, splits) float32; a value up to it takes the first child
    children: Ints  # (trees, splits, 2): a later split, or ~leaf
    leaves: Array  # (trees, splits + 1) float32

    def __call__(self, inputs: Array) -> Floats:
        """(rows, classes) logits for float32 inputs without NaN.

        Each split rules out the leaves on its other side, until one is left, as in QuickScorer
        (Lucchese and others, 2015). So an input costs one look-up for all the trees.
        """
        logits = np.tile(self.intercepts, (len(inputs), 1))
        for trees, tables in self._blocks:
            ranks = [np.searchsorted(edges, inputs[:, place]) for place, edges, _ in tables]
            values, starts = (
                self.leaves[trees].ravel(),
                np.arange(len(trees)) * self.leaves.shape[1],
            )
            adds_to = np.eye(len(self.intercepts))[self.classes[trees]]
            for start in range(0, len(inputs), _ROWS_AT_ONCE):
                rows = slice(start, start + _ROWS_AT_ONCE)
                left = np.full((len(logits[rows]), len(trees)), _EVERY_LEAF)
                for rank, (_, _, possible) in zip(ranks, tables, strict=True):
                    left &= possible[rank[rows]]
                # Its bit is the lowest: the unused bits of a small tree are never cleared.
                logits[rows] += values.take(starts + np.bitwise_count(~left & (left - 1))) @ adds_to
        return logits

    @cached_property
    def _blocks(self) -> list[tuple[Ints, list[tuple[int, Array, Array]]]]:
        """Some trees; and for each input its thresholds, and the leaves left between each two."""
        each = np.arange(len(self.classes))
        under = np.zeros(self.children.shape, np.uint32)  # the leaves on each side of a split
        for split in reversed(range(self.inputs.shape[1])):
            child = self.children[:, split]
            deeper = np.bitwise_or.reduce(under[each[:, None], child.clip(0)], axis=2)
            under[:, split] = np.where(child < 0, np.int64(1) << (~child).clip(0), deeper)

        def table(trees: Ints, place: int) -> tuple[int, Array, Array]:
            tree, split = np.nonzero(self.inputs[trees] == place)
            edges, rank = np.unique(self.thresholds[trees[tree], split], return_inverse=True)
            above, below = np.full((2, len(edges) + 1, len(trees)), _EVERY_LEAF)
            np.bitwise_and.at(above, (rank + 1, tree), ~under[trees[tree], split, 0])
            np.bitwise_and.at(below, (rank, tree), ~under[trees[tree], split, 1])
            running = np.bitwise_and.accumulate
            return place, edges, running(above) & running(below[::-1])[::-1]

        return [
            (trees, [table(trees, place) for place in np.unique(self.inputs[trees]) if place >= 0])
            for trees in np.split(each, each[_TREES_AT_ONCE::_TREES_AT_ONCE])
        ]


def boost(
    inputs: Array,
    targets: Floats,
    weights: Floats,
    held: Bools,
    *,
    rounds: int,
    enough: tuple[int, float] = (0, -np.inf),
    signs: Ints | None = None,
    offsets: Floats | None = None,
    edges: Mapping[int, Sequence[float]] | None = None,
    **settings: Any,
) -> tuple[Ensemble, int]:
    """Trees for the (rows, classes) probabilities `targets`, and the rounds that they took.

    The `held` rows only say when to stop: once their weighted sum of log losses no longer falls, or
    both the rounds and that sum are `enough`. `signs` (classes, inputs) is 1 where a logit may only
    rise with an input and -1 where it may only fall, so each class has a booster of its own.
    `offsets` join the logits in training alone. `edges` are thresholds that some inputs must be
    able to split at, however few rows lie beyond. `settings` are LightGBM's.
    """
    limits = rounds, enough, signs
    return with_lightgbm(
        _grow, inputs, targets, weights, held, offsets, *limits, edges or {}, settings
    )


def _grow(
    inputs: Array,
    targets: Floats,
    weights: Floats,
    held: Bools,
    offsets: Floats | None,
    rounds: int,
    enough: tuple[int, float],
    signs: Ints | None,
    edges: Mapping[int, Sequence[float]],
    settings: dict[str, Any],
) -> tuple[Ensemble, int]:
    lightgbm, settings = extra("lightgbm", "Growing trees"), _SETTINGS | settings
    training = weights * ~held
    shares = training @ targets / training.sum()
    intercepts = np.log(shares.clip(1e-7))
    start = np.asfortranarray(intercepts + (np.zeros_like(targets) if offsets is None else offsets))
    targets, odds = np.asfortranarray(targets), np.exp(start)
    total = odds.sum(axis=1)

    def gradients(label: int, scores: Floats, _: object) -> tuple[Floats, Floats]:
        own = np.exp(start[:, label] + scores)
        total[:] += own - odds[:, label]
        odds[:, label] = own
        chance = (own / total).clip(0, 1)
        return training * (chance - targets[:, label]), training * chance * (1 - chance)

    data, boosters = _binned(lightgbm, inputs, edges, settings), {}
    data.construct()
    if not any(data.feature_num_bin(place) > 1 for place in range(inputs.shape[1])):
        return _parsed({}, intercepts), 0  # LightGBM fails where it has nothing to split
    # Of two classes, the first one's logit can stay as it is.
    present = np.flatnonzero(shares).tolist()
    for label in present[len(present) <= 2 :]:
        rules = {} if signs is None else {"monotone_constraints": signs[label].tolist()}
        boosters[label] = lightgbm.Booster(settings | rules, data)

    most_tries = _TRIES_ON_SAMPLES if "feature_fraction_bynode" in settings else _TRIES
    tries = dict.fromkeys(boosters, most_tries)
    least, best, kept = np.inf, 0, dict.fromkeys(boosters, 0)
    with progress("Growing trees", rounds) as advance:
        for done in range(rounds + 1):
            # A booster shows its scores as it starts a tree, so the loss is of the earlier trees.
            sizes = {label: booster.current_iteration() for label, booster in boosters.items()}
            for label in filter(tries.get, boosters):
                found_none = boosters[label].update(fobj=partial(gradients, label))
                tries[label] = tries[label] - 1 if found_none else most_tries
            total[:] = odds.sum(axis=1)  # afresh, lest rounding errors add up
            loss = -weights[held] @ (targets[held] * log_normalised(np.log(odds[held]))).sum(axis=1)
            if not held.any() or loss < least * (1 - _LEAST_GAIN):
                least, best, kept = loss, done, sizes
            if done - best >= _PATIENCE or (done >= enough[0] and least <= enough[1]):
                break
            advance(1)
    texts = {c: boosters[c].model_to_string(num_iteration=n) for c, n in kept.items() if n}
    return _parsed(texts, intercepts), best


def boost_amount(
    inputs: Array,
    amounts: Floats,
    weights: Floats,
    held: Bools,
    *,
    rounds: int,
    enough: tuple[int, float] = (0, -np.inf),
    signs: Ints | None = None,
    edges: Mapping[int, Sequence[float]] | None = None,
    **settings: Any,
) -> tuple[Ensemble, int]:
    """As `boost`, by least squares. The first of two logits is 0, and the second the prediction.

    `signs` is (inputs,).
    """
    if signs is not None:
        settings["monotone_constraints"] = signs.tolist()
    return with_lightgbm(
        _grow_amount, inputs, amounts, weights, held, rounds, enough, edges or {}, settings
    )


def _grow_amount(
    inputs: Array,
    amounts: Floats,
    weights: Floats,
    held: Bools,
    rounds: int,
    enough: tuple[int, float],
    edges: Mapping[int, Sequence[float]],
    settings: dict[str, Any],
) -> tuple[Ensemble, int]:
    lightgbm = extra("lightgbm", "Growing trees")
    settings, training = _SETTINGS | {"max_delta_step": 0.0} | settings, weights * ~held
    intercepts = np.array([0, np.average(amounts, weights=training)])
    data = _binned(lightgbm, inputs, edges, settings)
    if not any(data.feature_num_bin(place) > 1 for place in range(inputs.shape[1])):
        return _parsed({}, intercepts), 0
    booster, errors = lightgbm.Booster(settings, data), np.zeros(len(amounts))

    def gradients(scores: Floats, _: object) -> tuple[Floats, Floats]:
        errors[:] = intercepts[1] + scores - amounts
        return training * errors, training

    least, best, kept = np.inf, 0, 0
    with progress("Growing trees", rounds) as advance:
        for done in range(rounds + 1):
            size = booster.current_iteration()  # the errors are those of so many trees
            booster.update(fobj=gradients)
            loss = float(weights[held] @ errors[held] ** 2)
            if not held.any() or loss < least * (1 - _LEAST_GAIN):
                least, best, kept = loss, done, size
            if done - best >= 2 * _PATIENCE or (done >= enough[0] and least <= enough[1]):
                break
            advance(1)
    return _parsed(
        {1: booster.model_to_string(num_iteration=kept)} if kept else {}, intercepts
    ), best


def _binned(
    lightgbm: Any, inputs: Array, edges: Mapping[int, Sequence[float]], settings: dict[str, Any]
) -> Any:
    """LightGBM's Dataset. It takes the edges that its bins must have only from a file."""
    forced = [{"feature": place, "bin_upper_bound": list(own)} for place, own in edges.items()]
    with tempfile.TemporaryDirectory() as scratch:
        if forced:
            file = Path(scratch, "bins.json")
            file.write_text(json.dumps(forced), encoding="utf-8")
            settings = settings | {"forcedbins_filename": str(file)}
        return lightgbm.Dataset(inputs, params=settings).construct()


def _parsed(texts: dict[int, str], intercepts: Floats) -> Ensemble:
    """From each class's model, in LightGBM's text format."""

    def lines(key: str, text: str) -> list[str]:
        return re.findall(rf"^{key}=(.*)$", text, re.MULTILINE)

    def field(key: str, kind: type, padding: int, width: int = MOST_LEAVES - 1) -> Array:
        rows: Sequence[str] = lines(key, "\n".join(texts.values()))
        values = np.full((len(rows), width), padding, np.float64)
        for own, cells in zip(values, map(str.split, rows), strict=True):
            own[: len(cells)] = np.array(cells, dtype=np.float64)
        return values.astype(kind)

    # Rounded down, a threshold splits float32 inputs exactly as it did.
    exact = field("threshold", np.float64, 0).clip(*np.finfo(np.float32).max * np.array([-1, 1]))
    single = exact.astype(np.float32)
    return Ensemble(
        intercepts,
        np.array([c for c, text in texts.items() for _ in lines("Tree", text)], dtype=np.int32),
        field("split_feature", np.int32, -1),
        np.where(single > exact, np.nextafter(single, -np.inf), single),
        np.stack([field(f"{side}_child", np.int32, -1) for side in ("left", "right")], axis=2),
        field("leaf_value", np.float32, 0, MOST_LEAVES),
    )
