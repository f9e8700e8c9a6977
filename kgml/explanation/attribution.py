"""Shapley values of the whole model: how much each column moves a row's probabilities or amount.

Against each of a few background rows, shap swaps the row's values in and out in one random
order. That is exact for effects of one and two columns, and always adds up to the prediction.
The orders and the background follow from the model and the seed alone, so a row gets the same
values whichever rows come with it.
"""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.columns import UNKNOWN, Column, Numeric, spelling
from kgml.data.phrases import describe_value
from kgml.data.target import Amount
from kgml.errors import KgmlError, suggestion
from kgml.explanation.background import background_rows
from kgml.model.model import Model
from kgml.network.keys import distinct
from kgml.progress import progress

logger = logging.getLogger(__name__)

_BACKGROUND_CELLS = 1300  # rows times columns, within these bounds on the rows:
_FEWEST_ROWS, _MOST_ROWS = 6, 24
_CELLS_AT_ONCE = 2**22
_PLACES = 4  # of a reason's effect: on a probability, or past the first digit of an amount's spread


class Attributor:
    """`baseline` (C,) is the mean prediction for the background rows. An amount has C = 1."""

    def __init__(self, model: Model, seed: int = 0, background: int | None = None) -> None:
        self._model, self._seed = model, seed
        self.columns = tuple(model.predictors)
        affordable = min(max(_BACKGROUND_CELLS // len(self.columns), _FEWEST_ROWS), _MOST_ROWS)
        self.background = background_rows(model, background or affordable, seed)
        self.baseline: Floats = model.outputs(self.background).mean(axis=0)

    def __call__(self, frame: pd.DataFrame) -> Floats:
        """(rows, columns, C). Over the columns they add up to the prediction less `baseline`."""
        width, n_classes = len(self.columns), len(self.baseline)
        step = max(1, _CELLS_AT_ONCE // ((2 * width + 1) * max(width, n_classes)))
        values = np.zeros((len(frame), width, n_classes))
        with progress("Explaining", len(frame) * len(self.background)) as advance:
            for start in range(0, len(frame), step):
                rows = frame.iloc[start : start + step]
                for against in self._against_each(_Swaps.of(self._model, rows, self.background)):
                    values[start : start + step] += against / len(self.background)
                    advance(len(rows))
        return values

    def _against_each(self, swaps: "_Swaps") -> Iterator[Floats]:
        """To shap, all the rows are one game with many outputs, which saves a call for each."""
        import shap

        width = len(self.columns)
        orders = np.random.SeedSequence(self._seed).generate_state(len(self.background))
        for other, order in enumerate(orders.tolist()):
            with _global_generator_kept():
                explainer = shap.PermutationExplainer(
                    partial(swaps.predict, other), lambda mask, _: mask[None], seed=order
                )
                evaluations = 2 * width + 1
                found = explainer(
                    np.ones((1, width)), max_evals=evaluations, batch_size=evaluations, silent=True
                )
            yield found.values.reshape(width, swaps.n_rows, -1).swapaxes(0, 1)


@contextmanager
def _global_generator_kept() -> Iterator[None]:
    """shap seeds and uses numpy's global generator, which belongs to the caller."""
    state = np.random.get_state()  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002


@dataclass(frozen=True)
class _Swaps:
    """Some rows and then the background's, as (rows, columns) `places` in each column's `cells`."""

    model: Model
    cells: dict[str, pd.api.extensions.ExtensionArray]
    places: Ints
    n_rows: int

    @classmethod
    def of(cls, model: Model, rows: pd.DataFrame, background: pd.DataFrame) -> "_Swaps":
        cells, places = {}, []
        for name, column in model.predictors.items():
            both = pd.concat([_plain(column, rows[name]), _plain(column, background[name])])
            codes, values = pd.factorize(both, use_na_sentinel=False)
            kind = "float64" if isinstance(column, Numeric) else "category"
            cells[name] = pd.Series(values, dtype=kind).array
            places.append(codes)
        return cls(model, cells, np.column_stack(places).astype(np.int32), len(rows))

    def predict(self, other: int, masks: Bools) -> Floats:
        """(masks, rows * C), with the rows' values where a mask is set and `other`'s elsewhere."""
        own, theirs = self.places[: self.n_rows], self.places[self.n_rows + other]
        mixed = np.where(masks.T[..., None], own.T[:, None], theirs[:, None, None])
        mixed = mixed.reshape(len(theirs), -1)
        # Many of the mixed rows are repeats, since rows share values.
        numbers, examples = distinct(list(mixed), mixed.shape[1])
        columns = zip(self.cells.items(), mixed[:, examples], strict=True)
        frame = pd.DataFrame({name: cells.take(places) for (name, cells), places in columns})
        return self.model.outputs(frame)[numbers].reshape(len(masks), -1)


def _plain(column: Column, values: pd.Series) -> pd.Series:
    if isinstance(column, Numeric):
        return pd.Series(column.numbers(values))
    return values.astype(object).map(spelling, na_action="ignore").astype(object)


def cell_values(model: Model, frame: pd.DataFrame) -> dict[str, list[object]]:
    """Each predictor's cells as the model reads them: text, or numbers."""
    return {name: _plain(c, frame[name]).tolist() for name, c in model.predictors.items()}


def class_code(model: Model, name: object) -> int:
    model.require_classes("--class")
    code = int(model.schema.target_column.encode(pd.Series([name]))[0])
    if code == UNKNOWN:
        raise KgmlError(f"The model has no class {name!r}. {suggestion(str(name), model.classes)}")
    return code


class Reasons:
    """Call it with rows and their predicted classes, for the `n` values that most favour them.

    It gives `reason_1`, `reason_1_effect`, `reason_2` and so on. An effect is what the value adds
    to the class's probability. Cells stay empty once no other value speaks for the class. With
    `of_class`, every row gets the reasons for that class, whatever was predicted.

    An amount's reasons are the values that move it furthest, up or down, from the `baseline`
    that comes before them. With all of its effects, that adds up to the prediction.
    """

    def __init__(self, model: Model, n: int, seed: int = 0, of_class: object = None) -> None:
        self._label = None if of_class is None else class_code(model, of_class)
        if n < 1:
            raise KgmlError(f"The number of reasons must be at least 1, not {n}.")
        if n > len(model.predictors):
            n = len(model.predictors)
            logger.info("The model reads %s columns, so a row has no more reasons than that.", n)
        self._model, self._n, self._attributor = model, n, Attributor(model, seed)

    def __call__(self, frame: pd.DataFrame, predicted: pd.Series) -> pd.DataFrame:
        model, each, reasons = self._model, np.arange(len(frame)), {}
        # Rounded, so that the last digits of single precision cannot reorder two reasons.
        if model.is_amount:
            places = _PLACES - math.floor(math.log10(Amount.of(model.schema.target_column).sd))
            effects = self._attributor(frame)[:, :, 0].round(places)
            strengths = np.abs(effects)
            reasons["baseline"] = pd.Series(self._attributor.baseline[0].round(places), each)
        else:
            labels = model.schema.target_column.encode(predicted)
            labels = labels if self._label is None else np.full(len(frame), self._label)
            effects = strengths = self._attributor(frame)[each, :, labels].round(_PLACES)
        names, values = self._attributor.columns, cell_values(model, frame)
        for rank, columns in enumerate(np.argsort(-strengths, kind="stable").T[: self._n], 1):
            is_reason = strengths[each, columns] > 0
            texts = [describe_value(names[c], values[names[c]][r]) for r, c in enumerate(columns)]
            reasons[f"reason_{rank}"] = pd.Series(texts, dtype="str").where(is_reason)
            reasons[f"reason_{rank}_effect"] = pd.Series(effects[each, columns]).where(is_reason)
        return pd.DataFrame(reasons).set_axis(frame.index)
