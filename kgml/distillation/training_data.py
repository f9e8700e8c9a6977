"""The rows that a student learns from, each with the teacher's probabilities."""

import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from kgml.correction.result import CorrectionRun
from kgml.data.arrays import Array, Bools, Floats
from kgml.data.columns import Numeric, spelling
from kgml.data.table import open_table
from kgml.errors import KgmlError
from kgml.model.model import Model
from kgml.progress import progress

logger = logging.getLogger(__name__)

_TABLE = "corrected.parquet"
_REJECTED = "The correction hurt and was rejected, so the teacher is the uncorrected model."
_TABLE_ROWS = 100_000  # of a longer corrected table, so many are drawn
_HELD_SHARE = 0.1  # stops the training, and as much again measures the student
_DRAWN_SHARE = 0.2  # of the weight goes to fresh rows; the table's own generated rows fill the gaps
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True, eq=False)
class DistillationData:
    frame: pd.DataFrame  # the teacher's predictors and its target
    probabilities: Floats  # (rows, classes), the teacher's; an amount's classes are its cells
    weights: Floats
    sources: Array  # as in the corrected table
    is_validation: Bools  # only says when to stop training
    is_test: Bools  # has no part in training

    @classmethod
    def of(cls, teacher: Model, table: pd.DataFrame, n_drawn: int, seed: int) -> Self:
        """The corrected table, and `n_drawn` fresh rows from the population's network."""
        assert teacher.population is not None
        added = [name for name in table.columns if name not in teacher.population.schema.names]
        weights = table[_added_column("weight", added)].to_numpy(float)
        sources = table[_added_column("source", added)].to_numpy(str)
        table, weights, sources = table[weights > 0], weights[weights > 0], sources[weights > 0]
        places = np.random.default_rng(seed).permutation(len(table)) / len(table) / _HELD_SHARE
        places = np.append(places, np.full(n_drawn, np.inf))
        each = weights.sum() * _DRAWN_SHARE / (1 - _DRAWN_SHARE) / max(n_drawn, 1)
        # Not the seed of `correct`, whose generated rows may be in the table.
        drawn = teacher.population.generate(n_drawn, seed=seed + 1)
        frame = pd.concat([_typed(teacher, rows) for rows in (table, drawn)], ignore_index=True)
        probabilities = []
        with progress("Asking the teacher", len(frame)) as advance:
            for start in range(0, len(frame), _ROWS_AT_ONCE):
                probabilities.append(
                    teacher.predict_proba(frame.iloc[start : start + _ROWS_AT_ONCE])
                )
                advance(len(probabilities[-1]))
        return cls(
            frame,
            np.concatenate(probabilities),
            np.append(weights, np.full(n_drawn, each)),
            np.append(sources, ["generated"] * n_drawn),
            is_validation=places < 1,
            is_test=(places >= 1) & (places < 2),
        )

    def __getitem__(self, chosen: Bools) -> Self:
        return replace(self, **{name: values[chosen] for name, values in vars(self).items()})

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def is_real(self) -> Bools:
        return np.asarray(self.sources != "generated")


def _added_column(name: str, columns: Iterable[str]) -> str:
    """What `correct` called a column of its own. It prefixes a name until that is free."""
    found = [column for column in columns if re.fullmatch(f"(kgml_)*{name}", column)]
    if not found:
        raise KgmlError(f"{_TABLE} has lost its column {name!r}. Run `kgml correct` again.")
    return max(found, key=len)


def _typed(teacher: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """Floats and text, so that rows from a file and from the network agree."""
    columns = teacher.predictors | {teacher.target: teacher.schema.target_column}
    return pd.DataFrame(
        {
            name: column.numbers(rows[name])
            if isinstance(column, Numeric)
            else rows[name].astype(object).map(spelling, na_action="ignore").astype("string").array
            for name, column in columns.items()
        }
    )


def open_teacher(
    source: CorrectionRun | str | os.PathLike[str], seed: int
) -> tuple[Model, pd.DataFrame]:
    """The corrected model, and a sample of its table, with each row's weight and source."""
    if isinstance(source, CorrectionRun):
        if source.rejected is not None:
            logger.warning(_REJECTED)
        return source.model, open_table(source.population.frame()).sample(_TABLE_ROWS, seed)
    if not isinstance(source, str | os.PathLike):
        raise KgmlError(
            "`distil` needs the rows too: give the result of `correct` or its folder, not a "
            f"{type(source).__name__}."
        )
    teacher = Model.load(source)
    path = Path(source, _TABLE)
    if teacher.population is None or not path.is_file():
        raise KgmlError(
            f"{source} has no {_TABLE}, whose rows teach the small model. Give --model a folder "
            "as `kgml correct` wrote it."
        )
    if Path(source, "rejected", "model.json").is_file():
        logger.warning(_REJECTED)
    table = open_table(path)
    absent = [name for name in teacher.predictors if name not in table.columns]
    if absent:
        raise KgmlError(
            f"{path} lacks {absent[0]!r}, which the model reads. If it corrects an estimator, "
            "distil the result of `kgml.correct` in Python, where the estimator is at hand."
        )
    return teacher, table.sample(_TABLE_ROWS, seed)
