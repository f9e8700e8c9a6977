"""Any model, as `evaluate` sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.columns import Categorical, Column, Numeric
from kgml.data.table import Table
from kgml.errors import KgmlError, first_few, suggestion
from kgml.model.model import Model
from kgml.stats.performance import Kind


@dataclass(frozen=True, eq=False)
class Scorer:
    """It gives `Forecasts.values` for a frame, with NaN in a row that has no score.

    Attributes:
        name: What the output calls it.
        reads: The columns that it needs.
        of_class: The class that cut-offs are about.
        is_reversed: A higher score means a lower chance of that class, as with a lender's points.
        model: The kgml model, if it is one.
        is_columns: It only reads another model's scores.
        unnamed: A class that stands for "any other", since no label or flag has named it.
    """

    name: str
    target: Column
    reads: Mapping[str, Column]
    predict: Callable[[pd.DataFrame], Floats]
    kind: Kind = "probabilities"
    of_class: str | None = None
    is_reversed: bool = False
    model: Model | None = None
    is_columns: bool = False
    unnamed: str | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.levels if isinstance(self.target, Categorical) else ()

    def open(self, table: Table) -> Table:
        """The table with its columns spelt as the scorer's. Refuses one that it cannot score."""
        if self.model is not None:
            return self.model.open(table)
        absent = [name for name in self.reads if table.find(name) is None]
        if absent:
            raise KgmlError(
                f"{table.name} lacks {first_few([*map(repr, absent)], 8, ' and more')}, which "
                f"{self.name} reads. {suggestion(absent[0], table.columns)}"
            )
        numbers = [name for name, column in self.reads.items() if isinstance(column, Numeric)]
        text = [self.target.name] if self.classes else []
        numbers += [] if self.classes else [self.target.name]
        return table.aligned([*self.reads, self.target.name], text=text, numbers=numbers)


def of_predictions(
    name: str, target: str, reads: Mapping[str, Column], predict: Callable[[pd.DataFrame], Floats]
) -> Scorer:
    """For a model of an amount that gives (rows,) means, and no interval."""

    def values(frame: pd.DataFrame) -> Floats:
        return np.column_stack([predict(frame), np.full((len(frame), 2), np.nan)])

    return Scorer(name, Numeric(target, ()), reads, values, "amounts")
