"""The labels beside a user's own scores, which say what its classes are."""

import logging
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.columns import Numeric
from kgml.data.roles import Roles
from kgml.data.schema import fit_categorical, has_label
from kgml.data.table import Table
from kgml.errors import KgmlError, suggestion
from kgml.sources.biased import MAX_CLASSES
from kgml.sources.layout import Reservoir

logger = logging.getLogger(__name__)

NO_LABELS = "(outcome)"  # stands in for the target where none is named
_ORIENTING_ROWS = 50_000


def target_in(table: Table, roles: Roles) -> str:
    """In the table's own spelling, or `NO_LABELS`."""
    name = NO_LABELS if roles.target == NO_LABELS else table.find(roles.target)
    if name is None:
        raise KgmlError(
            f"{table.name} has no column {roles.target!r}. "
            f"{suggestion(roles.target, table.columns)} Without labels, leave out --target."
        )
    if name == NO_LABELS:
        logger.warning("Without --target, the rows of %s are taken to have no label.", table.name)
    return name


@dataclass(frozen=True, eq=False)
class Labels:
    """One pass over the target and the scores.

    Attributes:
        rows: A sample of the labelled rows, or of all if none has a label.
        span: The least and the largest score.
    """

    name: str
    counts: Mapping[str, int]
    coded: tuple[tuple[str, str], ...]
    rows: pd.DataFrame
    span: tuple[float, float]

    @classmethod
    def read(cls, table: Table, name: str, scores: list[str]) -> Self:
        samples = [Reservoir(_ORIENTING_ROWS, np.random.default_rng(0)) for _ in range(2)]
        counts, low, high = Counter[Hashable](), np.inf, -np.inf
        for chunk in table.aligned((), text=[name]).chunks():
            chunk = chunk.reindex(columns=[name, *scores])
            labelled = has_label(chunk[name])
            samples[0].add(chunk[labelled])
            samples[1].add(chunk[~labelled])
            counts.update(chunk.loc[labelled, name].astype(object).value_counts().to_dict())
            if len(counts) > MAX_CLASSES:
                raise KgmlError(
                    f"{name!r} in {table.name} has over {MAX_CLASSES} different values, too many "
                    "for classes. For an amount, name its predictions as --score COL."
                )
            for score in scores:
                numbers = Numeric(score, ()).numbers(chunk[score])
                low = float(np.fmin.reduce(numbers, initial=low))
                high = float(np.fmax.reduce(numbers, initial=high))
        values = pd.Series(list(counts), dtype=object)
        classes = table.with_its_codes(fit_categorical(name, values))
        totals = np.bincount(classes.encode(values), list(counts.values()))
        by_class = dict(zip(classes.levels, totals.astype(int).tolist(), strict=True))
        rows = samples[0].rows if samples[0].n_seen else samples[1].rows
        return cls(name, by_class, classes.coded, rows, (low, high))

    @property
    def levels(self) -> tuple[str, ...]:
        return tuple(self.counts)

    def rarest_of(self, classes: tuple[str, ...]) -> str:
        """Of equally rare ones, the last."""
        return min(reversed(classes), key=lambda name: self.counts.get(name, 0))
