"""The distribution nearest to the present one that meets some facts, and any marginals."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.facts.fact import Fact
from kgml.network.keys import distinct
from kgml.stats.raking import SWEEPS, Margin, Range, rake

_CLOSE = 1e-3  # the solver ends nearer than this to ranges that can all be met


def meet(
    facts: Sequence[Fact],
    cells: Sequence[Ints],
    margins: Sequence[Margin],
    mass: Floats,
    sweeps: int = SWEEPS,
) -> tuple[Floats, list[Floats]]:
    """`mass` (rows, classes) as it then is; the factors of each fact, and then of each margin.

    A fact that holds changes nothing. Where one does not, the truth is seldom at the very end of
    its range, so the share moves into the range by as much as it was outside, up to the middle.
    """
    rules: list[Range | Margin] = [
        *(f.range(c) for f, c in zip(facts, cells, strict=True)),
        *margins,
    ]
    keys = [column for rule in rules for column in np.broadcast_to(rule.cells, mass.shape).T]
    alike, examples = distinct(keys, len(mass))
    merged = np.column_stack([np.bincount(alike, of_class) for of_class in mass.T]).astype(float)
    rules = [replace(rule, cells=rule.cells[examples]) for rule in rules]
    ranges = [rule for rule in rules if isinstance(rule, Range)]

    # Ranges settle slowly where they overlap, and are too rough to be worth more sweeps.
    nearest, factors = rake(merged, rules, SWEEPS if ranges else sweeps)
    if ranges:
        inner = [_narrowed(each, nearest, f) for each, f in zip(ranges, factors, strict=False)]
        deeper, their_factors = rake(merged, [*inner, *rules[len(ranges) :]])
        # The narrower ranges may not all fit together.
        if all(
            _holds(b, deeper) or not _holds(a, nearest) for a, b in zip(ranges, inner, strict=True)
        ):
            factors = their_factors
    for rule, factor in zip(rules, factors, strict=True):
        mass = mass * factor.ravel()[rule.cells][alike]
    return mass, factors


def _narrowed(stated: Range, weights: Floats, factors: Floats) -> Range:
    """From where the share would be without the range's own `factors`."""
    free = stated.value(weights / factors[stated.cells])
    if not stated.is_closed or math.isnan(free):
        return stated
    middle = (stated.low + stated.high) / 2
    low = min(stated.low + max(stated.low - free, 0), middle)
    return replace(stated, low=low, high=max(stated.high - max(free - stated.high, 0), middle))


def _holds(stated: Range, weights: Floats) -> bool:
    slack = _CLOSE * stated.unit
    return stated.low - slack <= stated.value(weights) <= stated.high + slack
