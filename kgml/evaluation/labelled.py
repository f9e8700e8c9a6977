"""A model on the labelled rows as they are: overall, by subgroup, and against another model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools
from kgml.data.subgroups import cells
from kgml.data.table import Table
from kgml.errors import KgmlError
from kgml.evaluation.decisions import Decisions, Rule
from kgml.evaluation.scorer import Scorer
from kgml.evaluation.scores import DesignColumns, ScoredTable, Scores, score_table
from kgml.stats.comparison import relative_change
from kgml.stats.design import Design
from kgml.stats.intervals import Interval
from kgml.stats.metrics import LabelledRows, Metrics, calibration_curve
from kgml.stats.performance import Forecasts


@dataclass(frozen=True, eq=False)
class OnRows:
    """Its figures describe the population only if the rows are a fair sample of it.

    Attributes:
        breakdowns: Each is one column, or several for their cells.
    """

    scorer: Scorer
    table: ScoredTable
    design: Design
    breakdowns: Sequence[tuple[str, ...]] = ()

    @classmethod
    def of(
        cls,
        scorer: Scorer,
        table: Table,
        columns: DesignColumns,
        seed: int,
        kept: Sequence[str] = (),
    ) -> "OnRows":
        """Its `scores` have the design's `columns`, and those that are `kept`."""
        scored = score_table(scorer, scorer.open(table), [*kept, *columns.names], seed)
        if not len(scored.labelled):
            raise KgmlError(f"No row of {table.name} has a value for {scorer.target.name!r}.")
        return cls(scorer, scored, columns.design(scored.labelled.columns, table.name))

    @property
    def scores(self) -> Scores:
        return self.table.labelled

    @cached_property
    def rows(self) -> LabelledRows:
        return self._rows(Forecasts(self.scores.values, self.scorer.kind))

    @cached_property
    def metrics(self) -> Metrics:
        return self.rows.metrics()

    @cached_property
    def by(self) -> dict[str, dict[str, Metrics]]:
        """By breakdown, then by level."""
        found = {}
        for names in self.breakdowns if len(self.rows) else ():
            codes, levels = cells(self.scores.columns, names)
            codes = codes[self.design.weights > 0]
            found[",".join(names)] = {
                level: self.rows[codes == code].metrics() for code, level in enumerate(levels)
            }
        return found

    @cached_property
    def calibration(self) -> pd.DataFrame:
        """See `calibration_curve`. It is empty unless the scores are probabilities."""
        if self.scorer.kind != "probabilities" or not len(self.rows):
            return pd.DataFrame()
        return calibration_curve(self.scores.values, self.scores.truth, self.design.weights)

    def decisions(
        self, baseline: "OnRows | None" = None, cut_offs: Sequence[float] = ()
    ) -> Decisions | None:
        """Who is accepted at each cut-off, and who is by `baseline`. An amount has none."""
        rule = rule_of(self.scorer)
        if rule is None or not len(self.rows):
            return None
        rows = self.rows
        if baseline is not None:
            theirs = pd.DataFrame(self._same_rows(baseline).values, columns=baseline.scores.classes)
            before = theirs.reindex(columns=self.scores.classes, fill_value=0.0).to_numpy()
            rows = self._rows(replace(Forecasts(self.scores.values), baseline=before))
        names = list(dict.fromkeys(name for names in self.breakdowns for name in names))
        return Decisions.of(
            rule,
            lambda metric: [rows.figure(metric)],
            rows.forecasts,
            rows.design.weights,
            self.scores.columns.loc[self.design.weights > 0, names],
            measured=True,
            cut_offs=cut_offs,
        )

    def lift_over(self, baseline: "OnRows") -> Interval:
        """The paper's lift, accuracy / baseline's accuracy - 1, with a paired interval.

        For an amount it is the share of the baseline's squared error that the model takes away.
        """
        own, theirs = self.scores, self._same_rows(baseline)
        if self.scorer.kind != "amounts":
            return relative_change(_right(own), _right(theirs), self.design)
        after, before = ((each.values[:, 0] - each.truth) ** 2 for each in (own, theirs))
        change = relative_change(after, before, self.design)
        return Interval(-change.value, -change.high, -change.low, change.error)

    def _rows(self, forecasts: Forecasts) -> LabelledRows:
        return LabelledRows.of(forecasts, self.scores.truth, self.design)

    def _same_rows(self, baseline: "OnRows") -> Scores:
        mine, other = self.scores.columns.index, baseline.scores.columns.index
        if self.table.name != baseline.table.name or not mine.equals(other):
            raise KgmlError("Two models are compared on the same rows. Evaluate both on one table.")
        return baseline.scores


def rule_of(scorer: Scorer) -> Rule | None:
    if scorer.of_class is None:
        return None
    return Rule(scorer.of_class, scorer.classes.index(scorer.of_class), scorer.is_reversed)


def _right(scores: Scores) -> Bools:
    return np.asarray(scores.values.argmax(axis=1) == scores.truth)
