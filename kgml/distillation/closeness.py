"""How close a student comes to its teacher."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Floats
from kgml.data.declared_weights import weight_of
from kgml.data.table import TableLike
from kgml.distillation.training_data import DistillationData
from kgml.evaluation.decisions import Decisions, Rule
from kgml.evaluation.labelled import OnRows
from kgml.evaluation.scorers import of_model
from kgml.evaluation.scores import DesignColumns
from kgml.model.model import Model
from kgml.stats.comparison import class_losses, relative_change
from kgml.stats.design import Design
from kgml.stats.distributions import Distributions
from kgml.stats.intervals import Interval
from kgml.stats.metrics import LabelledRows
from kgml.stats.performance import INTERVAL_ENDS, Forecasts
from kgml.stats.softmax import of_own_class


@dataclass(frozen=True)
class Closeness:
    """The first four are on rows of the corrected table that the student was not taught."""

    probability: float  # the mean share of a row's probability that went to other classes
    probability_99: float  # 99% of the rows are within this
    divergence: float  # Kullback-Leibler: the log loss that it adds, if the teacher is right
    decisions_changed: float
    log_loss: float | None = None  # on unbiased labels
    log_loss_change: Interval | None = None  # over the teacher's, less 1


@dataclass(frozen=True)
class AmountCloseness:
    """In the amount's units. The first four are on rows that the student was not taught."""

    difference: float  # the mean absolute difference between the two predictions
    difference_99: float  # 99% of the rows are within this
    rms_difference: float  # its square is the squared error that it adds, if the teacher is right
    quantile_difference: float  # the mean absolute difference at the ends of the 80% intervals
    rmse: float | None = None  # on unbiased labels
    rmse_change: Interval | None = None  # over the teacher's, less 1


@dataclass(frozen=True, eq=False)
class Labels:
    """Unbiased labelled rows."""

    name: str
    frame: pd.DataFrame
    labels: Array  # the codes of their classes, or their amounts
    design: Design
    teachers: Floats  # as `Model.outputs` gives them
    seen: bool  # whether the teacher was fitted to them
    is_amount: bool = False

    def losses(self, outputs: Floats) -> Floats:
        """(rows,): log losses, or an amount's squared errors.

        A class that only these rows have costs every model the same.
        """
        if self.is_amount:
            return np.asarray((outputs[:, 0] - self.labels) ** 2)
        padded = np.pad(outputs, [(0, 0), (0, max(self.labels.max() + 1 - outputs.shape[1], 0))])
        return of_own_class(class_losses(padded), self.labels)

    @property
    def teacher_loss(self) -> float:
        """Its log loss, or its RMSE."""
        mean = float(self.design.shares @ self.losses(self.teachers))
        return math.sqrt(mean) if self.is_amount else mean

    def compared(self, student: Model) -> tuple[float, Interval]:
        """The student's mean loss, and its change from the teacher's."""
        losses = self.losses(student.outputs(self.frame))
        change = relative_change(losses, self.losses(self.teachers), self.design)
        if self.seen:  # then sampling error is not the only error
            change = Interval(change.value, math.nan, math.nan, math.nan)
        return float(self.design.shares @ losses), change

    def decisions(self, student: Model, threshold: float) -> Decisions:
        """The student's at this cut-off are `after`, and the teacher's are `before`."""
        own = student.outputs(self.frame)
        own = np.pad(own, [(0, 0), (0, self.teachers.shape[1] - own.shape[1])])
        rows = LabelledRows.of(Forecasts(own, baseline=self.teachers), self.labels, self.design)
        return Decisions.of(
            Rule(student.rarer_class, student.classes.index(student.rarer_class)),
            lambda metric: [rows.figure(metric)],
            rows.forecasts,
            rows.design.weights,
            pd.DataFrame(),  # nobody asks who changes sides
            measured=True,
            cut_offs=[threshold],
        )


def labels_of_test(teacher: Model, test: TableLike, weight: str | None, seed: int) -> Labels:
    table, roles = teacher.open(test), teacher.about["roles"]
    weight = weight_of(table, weight or None)
    named = roles["group"], roles.get("strata")  # formats 1 and 2 have no strata
    group, strata = (table.find(name) if name else None for name in named)
    columns = DesignColumns(weight, group, strata)
    found = OnRows.of(of_model(teacher), table, columns, seed, kept=list(teacher.predictors))
    scores, seen = found.scores, found.table.flattering
    outputs = scores.values[:, :1] if teacher.is_amount else scores.values  # not its quantiles
    return Labels(
        table.name, scores.columns, scores.truth, found.design, outputs, seen, teacher.is_amount
    )


def labels_in_table(teacher: Model, data: DistillationData) -> Labels | None:
    """Each row counts once, since the corrected table does not keep its source's own weights."""
    for source in ("reference", "follow-up"):
        rows = data[data.sources == source]
        if len(rows):
            values, grid = rows.frame[teacher.target], teacher.grid
            labels: Array = teacher.schema.target_column.encode(values)
            outputs = rows.probabilities
            if grid is not None:
                labels, outputs = values.to_numpy(float), outputs @ grid.means[:, None]
            name, design = f"the {source} (unweighted)", Design.simple(len(rows))
            return Labels(name, rows.frame, labels, design, outputs, True, teacher.is_amount)
    return None


def closeness(
    student: Model,
    teacher: Model,
    held: DistillationData,
    labels: Labels | None,
    threshold: float | None,
) -> Closeness:
    own, theirs = (model.predict(held.frame, threshold) for model in (student, teacher))
    probabilities, shares = own.iloc[:, 1:].to_numpy(), held.weights / held.weights.sum()
    moved = np.abs(probabilities - held.probabilities).sum(axis=1) / 2
    added = held.probabilities * (class_losses(probabilities) - class_losses(held.probabilities))
    found = Closeness(
        float(shares @ moved),
        float(np.quantile(moved, 0.99, weights=shares, method="inverted_cdf")),
        float(shares @ added.sum(axis=1)),
        float(shares @ (own["prediction"] != theirs["prediction"]).to_numpy()),
    )
    if labels is None:
        return found
    log_loss, change = labels.compared(student)
    return replace(found, log_loss=log_loss, log_loss_change=change)


def amount_closeness(
    student: Model, held: DistillationData, labels: Labels | None
) -> AmountCloseness:
    own, shares = student.distributions(held.frame), held.weights / held.weights.sum()
    theirs = Distributions(own.grid, held.probabilities)
    gaps = np.abs(own.mean - theirs.mean)
    at_ends = np.abs(own.quantiles(INTERVAL_ENDS) - theirs.quantiles(INTERVAL_ENDS))
    found = AmountCloseness(
        float(shares @ gaps),
        float(np.quantile(gaps, 0.99, weights=shares, method="inverted_cdf")),
        math.sqrt(shares @ gaps**2),
        float(shares @ at_ends.mean(axis=1)),
    )
    if labels is None:
        return found
    squared_error, change = labels.compared(student)
    # The ratio of two RMSEs is the root of the ratio of their squares.
    value, low, high = np.sqrt(1 + np.clip([change.value, change.low, change.high], -1, None))
    change = Interval(value - 1, low - 1, high - 1, change.error / (2 * value))
    return replace(found, rmse=math.sqrt(squared_error), rmse_change=change)
