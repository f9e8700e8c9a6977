"""Variable elimination on dense factors, in logarithms so that long products cannot underflow."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kgml.data.arrays import Floats

Axis: TypeAlias = str | None  # a column, or None for the rows of a batch


@dataclass(frozen=True, eq=False)
class Factor:
    axes: tuple[Axis, ...]
    logs: Floats


@dataclass(frozen=True)
class Plan:
    """An order of elimination, and the size of the product formed at each step."""

    order: tuple[str, ...]
    cells: tuple[int, ...]

    @property
    def work(self) -> int:
        return sum(self.cells)

    @property
    def hardest(self) -> str:
        return self.order[self.cells.index(max(self.cells))]


def plan(scopes: Iterable[Iterable[str]], sizes: Mapping[str, int], remove: Iterable[str]) -> Plan:
    """Always remove the column whose product is smallest."""
    linked: dict[str, set[str]] = {name: {name} for name in sizes}
    for scope in map(set, scopes):
        for name in scope:
            linked[name] |= scope

    def cells(name: str) -> int:
        return math.prod(sizes[other] for other in linked[name])

    left = {name: cells(name) for name in remove}
    steps = {}
    while left:
        name = min(left, key=left.__getitem__)
        steps[name] = left.pop(name)
        for other in linked[name] - {name}:
            linked[other] = (linked[other] | linked[name]) - {name}
            if other in left:
                left[other] = cells(other)
    return Plan(tuple(steps), tuple(steps.values()))


def product(factors: Sequence[Factor], first: Sequence[Axis] = ()) -> Factor:
    """Multiply factors. The result's axes begin with `first`."""
    axes = tuple(dict.fromkeys([*first, *(axis for factor in factors for axis in factor.axes)]))
    logs: Floats = np.zeros((1,) * len(axes))
    for factor in sorted(factors, key=lambda factor: factor.logs.size):
        padded = factor.logs.reshape(factor.logs.shape + (1,) * (len(axes) - len(factor.axes)))
        places = [axes.index(axis) for axis in factor.axes]
        logs = logs + np.moveaxis(padded, range(len(places)), places)
    return Factor(axes, logs)


def eliminate(
    factors: Sequence[Factor], order: Iterable[str], products: list[Factor] | None = None
) -> list[Factor]:
    """Sum columns out. `products` collects each step's factor, the summed column first."""
    for name in order:
        joint = product([factor for factor in factors if name in factor.axes], [name])
        factors = [factor for factor in factors if name not in factor.axes]
        factors.append(Factor(joint.axes[1:], log_sum(joint.logs, axis=0)))
        if products is not None:
            products.append(joint)
    return list(factors)


def log(values: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_sum(logs: Floats, axis: int) -> Floats:
    peak = logs.max(axis=axis, keepdims=True)
    peak[peak == -np.inf] = 0
    return np.asarray(log(np.exp(logs - peak).sum(axis=axis)) + peak.squeeze(axis))
