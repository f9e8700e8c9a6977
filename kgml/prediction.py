"""Predictions for a whole table, a chunk at a time."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from kgml.data.columns import spelling
from kgml.data.table import TableLike
from kgml.errors import KgmlError
from kgml.explanation.attribution import Reasons
from kgml.model.model import Model, ModelLike, as_model
from kgml.model.unseen import Unseen
from kgml.notes import each_note_once
from kgml.progress import progress


class Predictions:
    """Iterate for frames as `Model.predict` gives them. The counts grow as they are read.

    Attributes:
        predicted: The rows so far of each predicted class.
        totals: For an amount, the sum so far of each column that was predicted.
    """

    def __init__(
        self,
        model: Model,
        data: TableLike,
        *,
        threshold: float | None = None,
        quantiles: float | Sequence[float] = (),
        carry: str | Sequence[str] = (),
        reasons: int | None = None,
        of_class: object = None,
        seed: int = 0,
    ) -> None:
        if of_class is not None and reasons is None:
            raise KgmlError("--class says which class the reasons are for. Add --reasons N.")
        self._quantiles = np.atleast_1d(quantiles).tolist()
        model.check_options(threshold, self._quantiles)
        table = model.open(data)
        names = [carry] if isinstance(carry, str) else carry
        self._carried = list(dict.fromkeys(map(table.column, names)))
        # A column that the model does not read can then give no trouble as a number.
        self.table = table.aligned((), text=set(table.columns) - set(model.predictors)).every_row()
        self._model, self._threshold = model, threshold
        self._reasons = None if reasons is None else Reasons(model, reasons, seed, of_class)
        self.unseen = Unseen(model)
        self.predicted = {} if model.is_amount else dict.fromkeys(model.classes, 0)
        self.totals: dict[str, float] = {}

    def __iter__(self) -> Iterator[pd.DataFrame]:
        with progress("Predicting", self.table.n_rows) as advance:
            copies = self.table.copies(self._carried)
            for chunk in self.table.chunks():
                yield pd.concat([next(copies, None), self._predict(chunk)], axis=1)
                advance(len(chunk))
        self.unseen.warn(self.table.name)

    def _predict(self, chunk: pd.DataFrame) -> pd.DataFrame:
        scores = self._model.predict(chunk, self._threshold, self._quantiles).set_axis(chunk.index)
        self._count(scores)
        if self._reasons is not None:
            scores = scores.join(self._reasons(chunk, scores["prediction"]))
        clashes = [name for name in self._carried if name in scores.columns]
        if clashes:
            raise KgmlError(
                f"Cannot carry the column {clashes[0]!r} of {self.table.name}: the predictions "
                "have one of that name. Rename it."
            )
        self.unseen.add(chunk)
        return scores

    def _count(self, scores: pd.DataFrame) -> None:
        if self._model.is_amount:
            for name in scores.columns:
                self.totals[name] = self.totals.get(name, 0.0) + float(scores[name].sum())
        else:
            for label, count in scores["prediction"].value_counts().items():
                self.predicted[spelling(label)] += count


@each_note_once()
def predict(
    model: ModelLike,
    data: TableLike,
    *,
    threshold: float | None = None,
    quantiles: float | Sequence[float] = (),
    carry: str | Sequence[str] = (),
    reasons: int | None = None,
    of_class: object = None,
    seed: int = 0,
) -> pd.DataFrame:
    """One row for each row of `data`, in order: `prediction`, and `p_<class>` for each class.

    For an amount, `prediction` is the mean.

    Args:
        threshold: With two classes, predict the rarer one from this probability upwards.
        quantiles: Of an amount, as in `[0.1, 0.9]`: the columns `q_0.1` and `q_0.9`.
        carry: Columns of `data` to put first, such as an identifier.
        reasons: How many of the values that most favour each prediction to add, with their effects.
            For an amount, those that move it furthest either way, after the `baseline`.
        of_class: The class that the reasons are for. By default it is each row's prediction.
        seed: For the reasons, which are estimated by sampling. Scores do not depend on it.
    """
    model = as_model(model)
    chunks = Predictions(
        model,
        data,
        threshold=threshold,
        quantiles=quantiles,
        carry=carry,
        reasons=reasons,
        of_class=of_class,
        seed=seed,
    )
    scores = pd.concat(chunks)
    return scores.set_axis(data.index) if isinstance(data, pd.DataFrame) else scores
