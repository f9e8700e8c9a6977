"""Methods side by side on the same labelled rows: overall, calibration and by subgroup."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools, Ints
from kgml.data.columns import Categorical, Column
from kgml.data.subgroups import subgroups
from kgml.stats.comparison import LEAST_CHANCE, Word, class_losses, gain_in_log_loss, word_for
from kgml.stats.design import Design
from kgml.stats.intervals import Interval
from kgml.stats.metrics import Metrics, calibration_curve, measure
from kgml.stats.softmax import of_own_class

_SUBGROUP_COLUMNS = 3
_SUBGROUP_LEVELS = 12


@dataclass(frozen=True, eq=False)
class Scored:
    """One method's (n, C) probabilities, with the labels' places among its `classes`."""

    probabilities: Array
    classes: tuple[str, ...]
    labels: Ints
    design: Design
    cross_fitted: bool = False

    def measure(self, rows: Bools | slice = slice(None)) -> Metrics:
        return measure(self.probabilities[rows], self.labels[rows], self.design.domain(rows))

    def gain_over(self, baseline: "Scored") -> tuple[Interval, float]:
        """In log loss, with a paired interval; and the baseline's log loss."""
        theirs = pd.DataFrame(baseline.probabilities, columns=baseline.classes)
        before = theirs.reindex(columns=self.classes, fill_value=0.0).to_numpy()
        design = self.design
        loss = design.shares @ of_own_class(class_losses(before), self.labels)
        after, crossed = self.probabilities, self.cross_fitted
        return gain_in_log_loss(before, after, self.labels, design, cross_fitted=crossed), float(
            loss
        )

    def change_from(self, baseline: "Scored") -> Interval:
        """In log loss, as a share of the baseline's."""
        gain, loss = self.gain_over(baseline)
        figures = np.array([-gain.value, -gain.high, -gain.low, gain.error])
        return Interval(*(figures / max(loss, LEAST_CHANCE)).tolist())


@dataclass(frozen=True)
class Method:
    name: str
    log_loss: Interval
    change: Interval | None  # see `Scored.change_from`
    accuracy: Interval | None = None
    auc: Interval | None = None


@dataclass(frozen=True)
class Subgroup:
    level: str
    rows: int
    metrics: dict[str, Metrics]  # by method


@dataclass(frozen=True)
class Results:
    """Calibration and subgroups cover the `main` method and the `baseline`."""

    word: Word | None  # the verdict on the main method, if there is a baseline
    basis: str  # "on 500 rows of audit.csv"
    main: str
    baseline: str | None
    methods: list[Method]
    calibration: dict[str, list[dict[Any, Any]]]
    calibration_error: dict[str, Interval]
    subgroups: dict[str, list[Subgroup]]  # by column

    @property
    def own(self) -> Method:
        return next(method for method in self.methods if method.name == self.main)


def compare(
    scored: Mapping[str, Scored], main: str, baseline: str | None, by: pd.DataFrame, basis: str
) -> Results:
    """`by` has the scored rows' values in the columns that define subgroups."""
    metrics = {name: each.measure() for name, each in scored.items()}
    methods = [
        Method(
            name,
            metrics[name].log_loss,
            None if baseline in (None, name) else each.change_from(scored[str(baseline)]),
            metrics[name].accuracy,
            metrics[name].auc,
        )
        for name, each in scored.items()
    ]
    pair = {name: scored[name] for name in (baseline, main) if name is not None}
    return Results(
        word=None if baseline is None else word_for(*scored[main].gain_over(scored[baseline])),
        basis=basis,
        main=main,
        baseline=baseline,
        methods=sorted(methods, key=lambda method: method.log_loss.value),
        calibration={
            name: calibration_curve(s.probabilities, s.labels, s.design.weights).to_dict("records")
            for name, s in pair.items()
        },
        calibration_error={name: metrics[name].calibration_error for name in pair},
        subgroups={
            column: [
                Subgroup(level, int(inside.sum()), {n: s.measure(inside) for n, s in pair.items()})
                for level, inside in subgroups(by[column], in_words=True).items()
            ]
            for column in by.columns
        },
    )


def subgroup_columns(named: Iterable[str], others: Iterable[Column]) -> list[str]:
    """Those `named`, then the first of the `others` that have few enough levels to read."""
    chosen = dict.fromkeys(named)
    for column in others:
        readable = not isinstance(column, Categorical) or column.n_states <= _SUBGROUP_LEVELS
        if len(chosen) < _SUBGROUP_COLUMNS and readable:
            chosen[column.name] = None
    return list(chosen)
