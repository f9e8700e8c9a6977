"""Carry a regression's slopes on past the numbers that it saw.

Trees and nets are flat there, and a biased table often stops short of its population: a study of
soldiers has no one very heavy. A class's probability levels off anyway, but an amount does not.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kgml.classifiers.protocol import Classifier, predicted
from kgml.data.arrays import Floats
from kgml.data.columns import Numeric
from kgml.data.special_codes import SpecialCodes

_AT = np.array([[0.01, 0.12, 0.3], [0.99, 0.88, 0.7]])  # quantiles, from each end inwards
_ROWS = 100  # near each end, over which a slope is averaged
_FEWEST_VALUES = 10  # fewer are more likely a scale or codes, which have no beyond
_MOST_COLUMNS = 50  # each costs a few hundred predictions


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """What is added for a number beyond a column's `ends`, up to the width of its range."""

    names: tuple[str, ...]
    ends: Floats  # (columns, 2)
    slopes: Floats  # (columns, 2), at the lower end and at the upper

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """(rows,); 0 for a row within every range."""
        added = np.zeros(len(frame))
        for name, (low, high), slopes in zip(self.names, self.ends, self.slopes, strict=True):
            numbers = Numeric(name, ()).numbers(frame[name])
            beyond = np.nan_to_num(numbers - numbers.clip(low, high)).clip(low - high, high - low)
            added += beyond * np.where(beyond < 0, *slopes)
        return added

    @classmethod
    def none(cls) -> Self:
        return cls((), np.empty((0, 2)), np.empty((0, 2)))

    @classmethod
    def fit(cls, regression: Classifier, rows: pd.DataFrame) -> Self:
        """For the numeric columns of the `rows` that it was fitted to, unless they hold codes."""
        schema, found = regression.schema, dict[str, tuple[float, ...]]()
        for column in (schema[name] for name in schema.features):
            if not isinstance(column, Numeric) or len(found) == _MOST_COLUMNS:
                continue
            numbers = column.numbers(rows[column.name])
            own, numbers = rows[np.isfinite(numbers)], numbers[np.isfinite(numbers)]
            if len(np.unique(numbers)) >= _FEWEST_VALUES and not SpecialCodes.among(numbers):
                slopes = [_slope(regression, own, column.name, numbers, at) for at in _AT]
                found[column.name] = numbers.min(), numbers.max(), *slopes
        table = np.array([*found.values()]).reshape(-1, 4)
        return cls(tuple(found), table[:, :2].copy(), table[:, 2:].copy())


def _slope(
    regression: Classifier, rows: pd.DataFrame, name: str, numbers: Floats, at: Floats
) -> float:
    """The smaller of the slopes over the last two stretches, and 0 if they go different ways."""
    points = np.quantile(numbers, at)
    if not np.diff(points).all():
        return 0.0
    near = rows.iloc[np.argsort(np.abs(numbers - points[1]), kind="stable")[:_ROWS]]
    copies = pd.concat([near.assign(**{name: point}) for point in points], ignore_index=True)
    means = predicted(regression, copies).reshape(len(points), -1).mean(axis=1)
    outer, inner = np.diff(means) / np.diff(points)
    return float(min(outer, inner, key=abs)) if outer * inner > 0 else 0.0
