"""How close a student comes to its teacher."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.declared_weights import weight_of
from kgml.data.table import TableLike
from kgml.distillation.training_data import DistillationData
from kgml.evaluation.labelled import OnRows
from kgml.evaluation.scorers import of_model
from kgml.evaluation.scores import DesignColumns
from kgml.model.model import Model
from kgml.stats.comparison import class_losses, relative_change
from kgml.stats.design import Design
from kgml.stats.intervals import Interval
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


@dataclass(frozen=True, eq=False)
class Labels:
    """Unbiased labelled rows."""

    name: str
    frame: pd.DataFrame
    labels: Ints
    design: Design
    teachers: Floats  # (rows, classes) probabilities
    seen: bool  # whether the teacher was fitted to them

    def losses(self, probabilities: Floats) -> Floats:
        """(rows,). A class that only these rows have costs every model the same."""
        padded = np.pad(
            probabilities, [(0, 0), (0, max(self.labels.max() + 1 - probabilities.shape[1], 0))]
        )
        return of_own_class(class_losses(padded), self.labels)

    @property
    def teacher_log_loss(self) -> float:
        return float(self.design.shares @ self.losses(self.teachers))


def labels_of_test(teacher: Model, test: TableLike, weight: str | None, seed: int) -> Labels:
    table, roles = teacher.open(test), teacher.about["roles"]
    weight = weight_of(table, weight or None)
    named = roles["group"], roles.get("strata")  # formats 1 and 2 have no strata
    group, strata = (table.find(name) if name else None for name in named)
    columns = DesignColumns(weight, group, strata)
    found = OnRows.of(of_model(teacher), table, columns, seed, kept=list(teacher.predictors))
    scores, seen = found.scores, found.table.flattering
    return Labels(table.name, scores.columns, scores.truth, found.design, scores.values, seen)


def labels_in_table(teacher: Model, data: DistillationData) -> Labels | None:
    """Each row counts once, since the corrected table does not keep its source's own weights."""
    for source in ("reference", "follow-up"):
        rows = data[data.sources == source]
        if len(rows):
            labels = teacher.schema.target_column.encode(rows.frame[teacher.target])
            name = f"the {source} (unweighted)"
            return Labels(
                name, rows.frame, labels, Design.simple(len(rows)), rows.probabilities, seen=True
            )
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
    losses = labels.losses(student.predict_proba(labels.frame))
    change = relative_change(losses, labels.losses(labels.teachers), labels.design)
    if labels.seen:  # then sampling error is not the only error
        change = Interval(change.value, math.nan, math.nan, math.nan)
    return replace(found, log_loss=float(labels.design.shares @ losses), log_loss_change=change)
