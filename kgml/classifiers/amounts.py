"""A classifier of an amount's cells: any learner's regression, and the spread around it.

Every learner can fit an amount. It then gives two logits, whose difference is its least-squares
prediction of the standardised amount (`data/target.py`). That keeps all the precision that the
columns allow, which a dozen classes would lose, and it costs what two classes cost.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from kgml.classifiers.extrapolation import Extrapolation
from kgml.classifiers.kinds import classifier_type
from kgml.classifiers.mix import Mix, typical_codes
from kgml.classifiers.mix_sources import Source
from kgml.classifiers.protocol import (
    Classifier,
    HeldRows,
    Learner,
    Record,
    Supplied,
    learns,
    predicted,
)
from kgml.classifiers.spread import Spread
from kgml.data.arrays import Floats
from kgml.data.columns import Numeric
from kgml.data.grid import Grid
from kgml.data.roles import Roles
from kgml.data.saving import Bundle
from kgml.data.schema import Schema
from kgml.data.table import TableLike
from kgml.errors import KgmlError

logger = logging.getLogger(__name__)

_OUTLYING = 10.0  # times the range of all the other amounts
_SPREAD_ROWS = 20_000  # more would only slow a fit of so few slopes
_MOST_FACTOR = 4.0  # by which the scale of the user's predictions may be off
_CLEAR = 4.0  # standard errors


@dataclass(frozen=True, eq=False)
class AmountClassifier:
    """Its classes are the cells of `grid`, and a row's mean is the regression's."""

    kind: ClassVar[str] = "amount"

    regression: Classifier
    spread: Spread
    beyond: Extrapolation = field(default_factory=Extrapolation.none)

    @property
    def grid(self) -> Grid:
        return self.spread.grid

    @property
    def record(self) -> Record:
        return self.regression.record

    @cached_property
    def schema(self) -> Schema:
        """The spread may read columns that the user's own model does not."""
        target = self.grid.column
        columns = {c.name: c for term in self.spread.terms for c in term.columns}
        own = {column.name: column for column in self.regression.schema.columns}
        others = {name: column for name, column in columns.items() if name not in own}
        return Schema(tuple((own | others | {target.name: target}).values()), target.name)

    def means(self, frame: pd.DataFrame) -> Floats:
        """(rows,): those of `log_probs`, without the work of the spread."""
        found = predicted(self.regression, frame) + self.beyond(frame)
        return np.asarray(found.clip(self.grid.means[0], self.grid.means[-1]))

    def log_probs(self, frame: pd.DataFrame) -> Floats:
        return self.spread(frame, self.means(frame))

    def pack(self, folder: Path) -> Bundle:
        own, spread = self.regression.pack(folder), self.spread.pack()
        fields = {
            "regression": {"kind": self.regression.kind, **own.fields},
            "regression_schema": self.regression.schema.to_json(),
            "spread": spread.fields,
            "extrapolated": self.beyond.names,
        }
        arrays = {f"regression/{name}": array for name, array in own.arrays.items()}
        arrays |= {f"spread/{name}": array for name, array in spread.arrays.items()}
        arrays |= {"beyond/ends": self.beyond.ends, "beyond/slopes": self.beyond.slopes}
        return Bundle(fields, arrays | {"grid/lows": self.grid.lows, "grid/highs": self.grid.highs})

    @classmethod
    def unpack(cls, saved: Bundle, schema: Schema, record: Record, folder: Path) -> Self:
        fields, target = saved.fields, schema.target_column
        assert isinstance(target, Numeric)
        regression = classifier_type(fields["regression"]["kind"]).unpack(
            Bundle(fields["regression"], saved.under("regression/")),
            Schema.from_json(fields["regression_schema"]),
            record,
            folder,
        )
        grid = Grid(target, **saved.under("grid/"))
        spread = Spread.unpack(Bundle(fields["spread"], saved.under("spread/")), grid)
        beyond = Extrapolation(tuple(fields["extrapolated"]), **saved.under("beyond/"))
        return cls(regression, spread, beyond)


@dataclass(frozen=True)
class AmountLearner:
    """`grid` has the cells to predict. Without it they follow the sources' own amounts."""

    learner: Learner
    grid: Grid | None = None
    validation: TableLike | None = None  # the learner's; it has the roles that generated rows lack

    def fit(
        self, sources: Mapping[str, Source], roles: Roles, classes: Sequence[object], seed: int
    ) -> AmountClassifier:
        if any(source.offset for source in sources.values()):
            raise KgmlError(
                "An offset is added to the logits of classes, and this target is an amount. Give a "
                "weight instead."
            )
        mix = Mix.open(sources, roles, validation=self.validation, holds_out=False, seed=seed)
        target = mix.amount
        _warn_of_outlier(target.numbers(mix.sample[target.name]), target.name, mix.first.name)
        regression = self.learner.fit(sources, roles, (), seed)
        grid = self.grid or Grid.fit(target.name, [target.numbers(mix.sample[target.name])])
        schema = regression.schema if learns(self.learner) else mix.fit_schema((), None)
        held, regression.record.held_rows = regression.record.held_rows, None
        rows = _as_if_new(regression, mix, held, np.random.default_rng(seed))
        if not learns(self.learner):
            _check_units(rows, target, mix.first.name)
        columns = tuple(schema[name] for name in schema.features)
        found = AmountClassifier(regression, Spread.fit(grid, columns, rows))
        if not isinstance(self.learner, Supplied):  # the user's own model has its own way
            beyond = Extrapolation.fit(regression, mix.sample[mix.sample_weights > 0])
            found = replace(found, beyond=beyond)
        regression.record.typical = {
            **typical_codes(found.schema, rows.frame),
            **regression.record.typical,
        }
        return found


def _warn_of_outlier(amounts: Floats, name: str, table: str) -> None:
    """A code such as 99999999, or a slip, decides a mean by itself. But it may be a real amount."""
    distances = np.abs(amounts - np.median(amounts))
    furthest = amounts[distances.argmax()]
    others = amounts[amounts != furthest]
    if len(np.unique(others)) > 1 and distances.max() > _OUTLYING * np.ptp(others):
        logger.warning(
            "%r in %s lies from %.6g to %.6g, apart from %.12g, which will dominate the model. If "
            "that is a code or a slip, correct it or give --missing %s=%.12g.",
            *(name, table, others.min(), others.max(), furthest, name, furthest),
        )


def _check_units(rows: HeldRows, target: Numeric, table: str) -> None:
    """Refuse predictions that are of a logarithm, or in thousands or cents."""
    amounts = target.numbers(rows.frame[target.name])
    (variance, covariance), (_, own) = np.cov(amounts, rows.predictions, aweights=rows.weights)
    gap = np.average(rows.predictions - amounts, weights=rows.weights)
    is_related = covariance**2 * len(amounts) > _CLEAR**2 * variance * own
    too_flat = is_related and covariance > _MOST_FACTOR * own
    if too_flat or max(own, gap**2) > _MOST_FACTOR**2 * variance:
        low, high = np.quantile([rows.predictions, amounts], [0.05, 0.95], axis=1)
        raise KgmlError(
            f"Your model's predictions for {table} mostly lie from {low[0]:.4g} to {high[0]:.4g}, "
            f"and {target.name!r} from {low[1]:.4g} to {high[1]:.4g}. Give predictions of its "
            "mean in its own units, and not of a logarithm."
        )


def _as_if_new(
    regression: Classifier, mix: Mix, held: HeldRows | None, rng: np.random.Generator
) -> HeldRows:
    """Rows to fit the spread to. A regression is closer to its own rows than to new ones.

    Where only some rows were `held` out, all the rows' errors are scaled up to the size of theirs,
    as a leave-one-out residual is by 1 / (1 - leverage).
    """
    used = np.flatnonzero(mix.sample_weights > 0)
    if held is not None and len(held.frame) >= min(len(used), _SPREAD_ROWS):
        return held[np.sort(rng.permutation(len(held.frame))[:_SPREAD_ROWS])]
    used = np.sort(rng.permutation(used)[:_SPREAD_ROWS])
    frame, target = mix.sample.iloc[used], mix.amount
    own = HeldRows(frame, predicted(regression, frame), mix.sample_weights[used])
    if held is None or not held.weights.any():
        return own

    def errors(rows: HeldRows) -> Floats:
        return np.asarray(target.numbers(rows.frame[target.name]) - rows.predictions)

    new, old = (np.average(np.abs(errors(rows)), weights=rows.weights) for rows in (held, own))
    excess = max(new / old - 1, 0) if old else 0
    return replace(own, predictions=own.predictions - excess * errors(own))
