"""Counts of the population that a model was made for, against which a batch's drift is measured.

They are shares of a few states for each column and for the model's own output, and hold no row.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.columns import OTHER_STATE, Column, Numeric, spelling
from kgml.data.schema import column_from_json, column_to_json
from kgml.network.network import Network
from kgml.stats.design import normalised

ROWS = 20_000  # give every share to about a third of a point
_BINS = 10
_MOST_LEVELS = 50
_FEWEST_ROWS = 10  # a rarer level is counted with the new ones, and so is never named
_MOST_OUTPUTS = 5
_SAME = 1e-5  # as a share of a constant


@dataclass(frozen=True, eq=False)
class Rows:
    """A weighted sample, and the effective number of independent rows behind it.

    Attributes:
        outputs: Cross-fitted ones, where the model was fitted to these rows' labels. Its own would
            be more spread out than on any new rows.
    """

    frame: pd.DataFrame
    weights: Floats
    size: float
    outputs: Floats | None = None


@dataclass(frozen=True, eq=False)
class Counts:
    """The `shares` of a column's states, and then of the values that have no state."""

    column: Column
    shares: Floats
    size: float  # effective

    @classmethod
    def of(cls, like: Column, values: pd.Series, rows: Rows) -> Self:
        """In tenths of the weight for numbers, and by the commonest levels for categories."""
        column: Column
        if isinstance(like, Numeric):
            column = Numeric(like.name, _deciles(like.numbers(values), rows.weights), missing=True)
        else:
            counts = values.value_counts()
            counts = counts.groupby([spelling(level) for level in counts.index]).sum()
            common = counts[counts >= _FEWEST_ROWS].nlargest(_MOST_LEVELS).index
            column = replace(like, levels=tuple(common), missing=True, pooled=(OTHER_STATE,))
        found = cls(column, np.zeros(column.n_states + 1), rows.size)
        return replace(found, shares=found.tally(found.states_of(values), rows.weights))

    def states_of(self, values: pd.Series) -> Ints:
        return np.asarray(self.column.encode(values) % len(self.shares))

    def tally(self, states: Ints, weights: Floats) -> Floats:
        return normalised(np.bincount(states, weights, len(self.shares)).astype(float))

    def to_json(self) -> dict[str, Any]:
        column = column_to_json(self.column)
        return {"column": column, "shares": self.shares.tolist(), "size": self.size}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(column_from_json(saved["column"]), np.array(saved["shares"]), saved["size"])


@dataclass(frozen=True, eq=False)
class Profile:
    """The model's outputs are each class's probability, or an amount's mean.

    Attributes:
        outputs: By their places: the largest ones on average. Two classes need only the rarer.
        means, sds: Of all the outputs.
    """

    columns: Mapping[str, Counts]
    outputs: Mapping[int, Counts]
    means: tuple[float, ...] = ()
    sds: tuple[float, ...] = ()

    @classmethod
    def of(
        cls,
        columns: Collection[Column],
        samples: Sequence[Rows],
        outputs_of: Callable[[pd.DataFrame], Floats],
    ) -> Self:
        """Each column from the first of the `samples` that has it. The last has them all."""
        counts = {}
        for column in columns:
            rows = next(each for each in samples if column.name in each.frame.columns)
            counts[column.name] = Counts.of(column, rows.frame[column.name], rows)
        scored = next(s for s in samples if all(c.name in s.frame.columns for c in columns))
        outputs = outputs_of(scored.frame) if scored.outputs is None else scored.outputs
        shares = normalised(scored.weights)
        means = shares @ outputs
        places = np.argsort(-means, kind="stable").tolist()
        places = places[1:] if len(places) == 2 else places[:_MOST_OUTPUTS]
        of_outputs = {
            place: Counts.of(Numeric("score", ()), pd.Series(outputs[:, place]), scored)
            for place in places
        }
        sds = np.sqrt(shares @ (outputs - means) ** 2)
        return cls(counts, of_outputs, tuple(means.tolist()), tuple(sds.tolist()))

    @classmethod
    def of_network(cls, network: Network, names: Sequence[str], size: float) -> Self:
        """For a model that was saved without counts of its own. A network has no scores."""
        counts = {
            name: Counts(network.schema[name], np.append(network.marginal([name]), 0), size)
            for name in names
            if name in network.schema.names
        }
        return cls(counts, {})

    def to_json(self) -> dict[str, Any]:
        return {
            "columns": [counts.to_json() for counts in self.columns.values()],
            "outputs": [{"place": at, **counts.to_json()} for at, counts in self.outputs.items()],
            "means": self.means,
            "sds": self.sds,
        }

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        columns = {counts.column.name: counts for counts in map(Counts.from_json, saved["columns"])}
        outputs = {each["place"]: Counts.from_json(each) for each in saved["outputs"]}
        return cls(columns, outputs, tuple(saved["means"]), tuple(saved["sds"]))


def _deciles(numbers: Floats, weights: Floats) -> tuple[float, ...]:
    """A spike, such as one at zero, keeps a bin of its own."""
    known = np.isfinite(numbers) & (weights > 0)
    if not known.any():
        return ()
    numbers, levels = numbers[known], np.arange(1, _BINS) / _BINS
    found = np.quantile(numbers, levels, weights=weights[known], method="inverted_cdf")
    cuts, times = np.unique(found, return_counts=True)
    distinct = np.unique(numbers)
    if len(distinct) == 1:  # a constant has moved if anything lies on either side of it
        return tuple((cuts + np.array([-1, 1]) * _SAME * max(abs(cuts[0]), 1)).tolist())
    above = np.searchsorted(distinct, cuts[(times > 1) | (cuts == distinct[0])], side="right")
    cuts = np.union1d(cuts[cuts > distinct[0]], distinct[above[above < len(distinct)]])
    # Each is cut short at about a hundredth of its bin, for a reader.
    places = 2 - np.floor(np.log10(np.diff(cuts, prepend=distinct[0])))
    return tuple(
        _rounded_down(*each)
        for each in zip(cuts.tolist(), places.astype(int).tolist(), strict=True)
    )


def _rounded_down(number: float, places: int) -> float:
    nearest = round(number, places)
    return nearest if nearest <= number else round(nearest - 10.0**-places, places)
