"""From a table's rows to the tensors that a net reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import Self

import numpy as np
import pandas as pd
import torch

from kgml.classifiers.bin.cells import BinCells
from kgml.classifiers.mix import typical_codes
from kgml.classifiers.wbdf.layers.batch import Batch, Shape
from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Numeric, class_places
from kgml.data.schema import Schema
from kgml.data.special_codes import SpecialCodes
from kgml.data.target import Amount
from kgml.network.network import Network
from kgml.network.structure import Information

_KNOTS = 48
_MOST_CROSSED, _ROWS_TO_RANK = 64, 20_000


@dataclass(frozen=True)
class Inputs:
    """`schema` holds the predictors and the target. The BIN sums out any other column it has."""

    schema: Schema
    typical: Mapping[str, tuple[int, ...]]  # evenly spaced quantiles of each predictor's codes
    knots: Mapping[str, tuple[float, ...]]
    network: Network | None = None
    cells: BinCells | None = None
    # A BIN with many correlated columns is far surer than it has a right to be.
    least_bin_logit: float = -30.0
    uncrossed: tuple[str, ...] = ()

    @classmethod
    def fit(cls, schema: Schema, sample: pd.DataFrame, *, piecewise: bool) -> Self:
        knots = {}
        for name in schema.features:
            column = schema[name]
            if piecewise and isinstance(column, Numeric):
                points = _choose_knots(column.numbers(sample[name]), column.cuts)
                if len(points) > 2:
                    knots[name] = points
        return cls(
            schema, typical_codes(schema, sample), knots, uncrossed=_uncrossed(schema, sample)
        )

    @cached_property
    def shape(self) -> Shape:
        features = self.schema.features
        return Shape(
            sizes=tuple(self.schema[name].n_states + 1 for name in features),
            commonest=tuple(mode(self.typical[name]) + 1 for name in features),
            knots=tuple(len(self.knots.get(name, ())) for name in features),
            n_classes=self.schema.n_logits,
            uncrossed=tuple(map(features.index, self.uncrossed)),
        )

    @cached_property
    def _bin_shares_states(self) -> bool:
        return self.network is not None and self.network.schema == self.schema

    def batch(
        self,
        frame: pd.DataFrame,
        *,
        codes: Ints | None = None,
        counted: Floats | None = None,
        weights: Floats | None = None,
        offsets: Floats | None = None,
    ) -> Batch:
        """`counted` is each row's own weight in the BIN's counts, to keep out of its output."""
        schema, n_rows = self.schema, len(frame)
        # The label is read only to train, so that it can never reach a prediction.
        names = schema.features if counted is None else schema.names
        frame = frame[[name for name in names if name in frame.columns]]
        codes = schema.encode(frame) if codes is None else codes
        target = schema.index(schema.target_column.name)
        cells: Ints = np.empty((n_rows, 0), dtype=np.int32)
        if self.cells is not None:
            cells = self.cells.find(self.cells.network.schema.encode(frame))
        return Batch(
            codes=_tensor(np.delete(codes, target, axis=1) + 1, np.int32),
            positions=_tensor(self._positions(frame)),
            bin_logits=_tensor(self._bin_logits(frame, codes, counted)),
            bin_cells=_tensor(cells, np.int32),
            labels=self._labels(frame, codes[:, target]),
            weights=_tensor(np.ones(n_rows) if weights is None else weights),
            offsets=_tensor(np.empty((n_rows, 0)) if offsets is None else offsets),
        )

    def _labels(self, frame: pd.DataFrame, codes: Ints) -> torch.Tensor:
        if not self.schema.is_amount:
            return _tensor(codes, np.int64)
        target = Amount.of(self.schema.target_column)
        return _tensor(target.standardised(target.outcomes(frame)[:, 0]))

    def _positions(self, frame: pd.DataFrame) -> Floats:
        positions = np.empty((len(frame), len(self.knots)), dtype=np.float32)
        curved = (column for column in self.schema.columns if column.name in self.knots)
        for place, column in enumerate(curved):
            assert isinstance(column, Numeric)
            knots = self.knots[column.name]
            position = np.interp(column.numbers(frame[column.name]), knots, np.arange(len(knots)))
            positions[:, place] = np.nan_to_num(position, nan=(len(knots) - 1) / 2)
        return positions

    def _bin_logits(self, frame: pd.DataFrame, codes: Ints, counted: Floats | None) -> Floats:
        if self.network is None:
            return np.empty((len(frame), 0))
        n_classes = len(self.schema.classes)
        # The BIN has no opinion on a class that it lacks.
        logits = np.full((len(frame), n_classes), -np.log(n_classes))
        places = class_places(self.network.schema.target_column, self.schema.target_column)
        logits[:, places] = self.network.class_log_probs(
            frame,
            counted=None if counted is None else counted > 0,
            weights=counted,
            codes=codes if self._bin_shares_states else None,
        )
        return logits.clip(min=self.least_bin_logit)


def _tensor(array: np.ndarray, dtype: type = np.float32) -> torch.Tensor:
    return torch.from_numpy(np.array(array, dtype=dtype, order="C"))


def _uncrossed(schema: Schema, sample: pd.DataFrame) -> tuple[str, ...]:
    """The columns that say least of the target, where all pairs would take most of the time."""
    if len(schema.features) <= _MOST_CROSSED:
        return ()
    rows = sample.sample(min(len(sample), _ROWS_TO_RANK), random_state=0)
    states = {column.name: column.encode(rows[column.name]) + 1 for column in schema.columns}
    information = Information(states, schema.target_column.name, np.random.default_rng(0))
    weakest = np.argsort(information.with_target())[:-_MOST_CROSSED]
    return tuple(information.features[place] for place in sorted(weakest))


def _choose_knots(numbers: Floats, cuts: tuple[float, ...]) -> tuple[float, ...]:
    """Quantiles of the rows, and of the distinct values so that a long tail gets its share."""
    numbers = numbers[np.isfinite(numbers)]
    distinct = np.unique(numbers)
    if len(distinct) <= _KNOTS:
        return tuple(distinct.tolist())
    special = SpecialCodes.among(numbers)
    amounts = numbers[~special.holds(numbers)]
    bins = np.searchsorted(cuts, [*special.values, amounts.min(), amounts.max()], side="right")
    if not set(bins[:-2]) <= set(bins[-2:]):
        # Some code has a bin of its own. So each gets a knot, and the quantiles are the amounts'.
        return tuple(sorted({*special.values, *_choose_knots(amounts, ())}))
    by_rows = np.quantile(numbers, np.linspace(0, 1, _KNOTS + 1), method="nearest")
    spare = _KNOTS + 1 - len(np.unique(by_rows))
    by_values = np.quantile(distinct, np.linspace(0, 1, spare), method="nearest")
    return tuple(np.unique(np.concatenate([by_rows, by_values])).tolist())
