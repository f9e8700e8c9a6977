"""Count the rows that hold a value that training never saw, and say where."""

import logging
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.columns import Numeric
from kgml.model.model import Model
from kgml.model.saved_steps import columns_read

logger = logging.getLogger(__name__)

_NAMED_COLUMNS = 3
_TAIL_SHARE = 0.01  # a smooth column keeps only quantiles, so its own tail may look far
_COUNT_MARGIN = 5  # a count that has been 0 or 1 may well be 4; a code such as 9 is still far


@dataclass(frozen=True)
class _Range:
    """The least and the greatest number of a column that any part of a model knows."""

    column: Numeric
    low: float
    high: float
    is_rough: bool  # its ends are only outer quantiles

    @classmethod
    def all_of(cls, model: Model) -> list[Self]:
        """Each part describes a column by the rows that it was fitted to, which may be few."""
        columns = [*model.schema.columns, *columns_read(model.steps)]
        if model.population is not None:
            columns += model.population.schema.columns
        known: dict[str, list[Numeric]] = {}
        for column in columns:
            if isinstance(column, Numeric) and column.values:
                known.setdefault(column.name, []).append(column)
        ranges = []
        for name, column in model.predictors.items():
            if isinstance(column, Numeric) and name in known:
                ends = [end for each in known[name] for end in (each.values[0], each.values[-1])]
                is_rough = any(each.smooth for each in known[name])
                ranges.append(cls(column, min(ends), max(ends), is_rough))
        return ranges

    def far_numbers(self, values: pd.Series) -> Floats:
        """Those beyond the range by more than its width, or under a tenth of a positive one."""
        numbers, width = self.column.numbers(values), self.high - self.low
        is_count = self.low == 0 and self.column.decimals == 0
        highest = self.high + (max(width, _COUNT_MARGIN) if is_count else width)
        far = (numbers < self.low - width) | (numbers > highest)
        return np.asarray(numbers[far | ((self.low > 0) & (numbers < self.low / 10))])


class Unseen:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._by_column: Counter[str] = Counter()
        self._n_checked = self._n_with_new_values = self.n_rows = 0
        self._ranges = _Range.all_of(model)
        self._far: Counter[str] = Counter()
        self._examples: dict[str, float] = {}
        self._blank_scores: Counter[str] = Counter()

    def add(self, rows: pd.DataFrame) -> None:
        cells = self._model.unseen(rows)
        self._n_checked += len(rows)
        self.n_rows += int(cells.any(axis=1).sum())
        for name in self._model.score_columns:
            self._blank_scores[name] += int(np.isnan(Numeric(name, ()).numbers(rows[name])).sum())
        cells = cells.drop(columns=self._model.score_columns, errors="ignore")
        self._by_column += Counter({str(name): int(n) for name, n in cells.sum().items()})
        self._n_with_new_values += int(cells.any(axis=1).sum())
        for known in self._ranges:
            name = known.column.name
            far = known.far_numbers(rows[name])
            if len(far):
                self._far[name] += len(far)
                self._examples.setdefault(name, far[0])

    def warn(self, table: str, model: str = "the model") -> None:
        of_all = f"of the {self._n_checked:,} rows of {table}"
        for name, n_blank in self._blank_scores.items():
            if n_blank:
                logger.warning(
                    f"{n_blank:,} {of_all} lack the score {name!r}, which the model needs. "
                    "They are predicted as if it were about average, which can be far off. Fill it "
                    "in, or decide those rows in another way."
                )
        for known in self._ranges:
            name = known.column.name
            if self._far[name] > known.is_rough * _TAIL_SHARE * self._n_checked:
                logger.warning(
                    f"In {self._far[name]:,} {of_all}, {name!r} is far outside the {known.low:.6g} "
                    f"to {known.high:.6g}{' or so' if known.is_rough else ''} that {model} has "
                    f"seen, with a value such as {self._examples[name]:.6g}. Check its unit, and "
                    "pass --missing COL=CODE for a missing code."
                )
        if not self._n_with_new_values:
            return
        names = [repr(name) for name, _ in self._by_column.most_common(_NAMED_COLUMNS)]
        columns = ", ".join(names) + (" and more" if len(self._by_column) > len(names) else "")
        rows = f"{self._n_with_new_values:,} {of_all}"
        if self._model.about.get("supplied"):  # what it was trained on is not known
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
