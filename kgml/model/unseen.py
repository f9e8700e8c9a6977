"""Count the rows that hold a value that training never saw, and say where."""

import logging
from collections import Counter

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.columns import Numeric
from kgml.model.model import Model

logger = logging.getLogger(__name__)

_NAMED_COLUMNS = 3
_TAIL_SHARE = 0.01  # a smooth column keeps only quantiles, so its own tail may look far


class Unseen:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._by_column: Counter[str] = Counter()
        self._n_checked = self.n_rows = 0
        columns = model.predictors.values()
        self._numeric = [c for c in columns if isinstance(c, Numeric) and c.values]
        self._far: Counter[str] = Counter()
        self._examples: dict[str, float] = {}

    def add(self, rows: pd.DataFrame) -> None:
        cells = self._model.unseen(rows)
        self._by_column += Counter({str(name): int(n) for name, n in cells.sum().items()})
        self._n_checked += len(rows)
        self.n_rows += int(cells.any(axis=1).sum())
        for column in self._numeric:
            far = _far_numbers(column, column.numbers(rows[column.name]))
            if len(far):
                self._far[column.name] += len(far)
                self._examples.setdefault(column.name, far[0])

    def warn(self, table: str, model: str = "the model") -> None:
        # What a user's own model was trained on is not known.
        supplied = self._model.about.get("supplied")
        known = f"of {model}'s table" if supplied else f"that {model} was trained on"
        for column in self._numeric:
            if self._far[column.name] > column.smooth * _TAIL_SHARE * self._n_checked:
                logger.warning(
                    f"In {self._far[column.name]:,} of the {self._n_checked:,} rows of {table}, "
                    f"{column.name!r} is far outside the {column.values[0]:.6g} to "
                    f"{column.values[-1]:.6g} {known}, as {self._examples[column.name]:.6g} "
                    "is. Check its unit, and pass --missing COL=CODE for a missing code."
                )
        if not self.n_rows:
            return
        names = [repr(name) for name, _ in self._by_column.most_common(_NAMED_COLUMNS)]
        columns = ", ".join(names) + (" and more" if len(self._by_column) > len(names) else "")
        rows = f"{self.n_rows:,} of the {self._n_checked:,} rows of {table}"
        if supplied:
            logger.warning(f"{rows} hold a value in {columns} that {model}'s table lacked.")
            return
        logger.warning(
            "%s hold a value in %s that %s never saw in training. The classifier scores them from "
            "their other columns%s.",
            rows,
            columns,
            model,
            ", and the correction adds what it knows" if self._model.steps else "",
        )


def _far_numbers(column: Numeric, numbers: Floats) -> Floats:
    """Those beyond the known range by more than its width, or under a tenth of a positive one."""
    low, high = column.values[0], column.values[-1]
    far = (numbers < low - (high - low)) | (numbers > high + (high - low))
    return np.asarray(numbers[far | ((low > 0) & (numbers < low / 10))])
