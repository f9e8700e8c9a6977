"""The result of `evaluate`: in words, as JSON, as a table and as a page."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from typing import Any

import pandas as pd

from kgml.evaluation.decisions import Decisions, Group
from kgml.evaluation.drift import Drift
from kgml.evaluation.evaluating import EvaluationRun
from kgml.evaluation.figures import MetricFigure, Performance
from kgml.evaluation.labelled import OnRows
from kgml.report import metric_tables as tables
from kgml.report.conflicts import conflict_lines, conflicts_json
from kgml.report.decisions import (
    accepted_rows,
    changes_table,
    decision_lead,
    decision_table,
    who_changes_sides,
)
from kgml.report.evaluation_curves import curves
from kgml.report.evaluation_grounds import Grounds, drift_limits, reading_of
from kgml.report.figure_tables import TextTable
from kgml.report.pages.page import render, write_report
from kgml.report.text import SHOWN_DIGITS, aligned, strict_json
from kgml.stats.intervals import Interval
from kgml.stats.metrics import Metrics

_MOST_LINES = 100  # of one table in a terminal
_MOST_COLUMNS = 12  # whose drift a terminal shows


@dataclass(frozen=True)
class Section:
    """A sentence, and the table that it leads to, whose first columns are `n_labels` of words."""

    lead: str
    table: TextTable | None = None
    n_labels: int = 1
    is_detail: bool = False  # a page folds it away, and a terminal leaves it out

    def lines(self) -> list[str]:
        lines = [self.lead] if self.lead else []
        if self.table is not None:
            header, rows = self.table
            lines += aligned(header, rows[:_MOST_LINES], range(self.n_labels), indent="")
            if rows[_MOST_LINES:]:
                lines.append(
                    f"and {len(rows) - _MOST_LINES:,} more, which --json and --report give"
                )
        return lines


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """How a model does on a table's labelled rows, and on the population.

    Attributes:
        baseline: Another model on the same rows, whose decisions stand beside this one's.
    """

    run: EvaluationRun
    baseline: OnRows | None = None

    @property
    def metrics(self) -> Metrics:
        """Of the labelled rows as they are."""
        return self.run.rows.metrics

    @property
    def by(self) -> dict[str, dict[str, Metrics]]:
        """The same by column, and then by level."""
        return self.run.rows.by

    @property
    def population(self) -> Performance | None:
        """With knowledge, or with rows that have no label."""
        return None if self.run.population is None else self.run.population.overall

    @property
    def drift(self) -> Drift | None:
        """Of a kgml model's columns and score."""
        return self.run.drift

    @cached_property
    def decisions(self) -> Decisions | None:
        """At each cut-off, on the labelled rows as they are."""
        return self.run.rows.decisions(self.baseline, self.run.cut_offs)

    def lift_over(self, baseline: "Evaluation") -> Interval:
        """The paper's lift, accuracy / baseline's accuracy - 1, with a paired interval."""
        return self.run.rows.lift_over(baseline.run.rows)

    def to_frame(self) -> pd.DataFrame:
        """One row for all the labelled rows, and one for each subgroup; then the population's."""
        named: dict[str, tuple[int, Mapping[str, Interval]]] = {}
        if self.metrics.rows:
            named["all rows"] = self.metrics.rows, self.metrics.estimates()
        for column, levels in self.by.items():
            named |= {f"{column}={k}": (own.rows, own.estimates()) for k, own in levels.items()}
        for name, found in self._groups():
            n = next(iter(found.metrics.values())).n
            named[f"population, {name}" if name else "population"] = n, found.metrics
        rows = {}
        for name, (n, figures) in named.items():
            row: dict[str, float] = {"rows": n}
            for key, each in figures.items():
                ends = ["low", "high"]
                if isinstance(each, MetricFigure):
                    ends += ["plausible_low", "plausible_high"]
                row |= {key: each.value} | {f"{key}_{end}": getattr(each, end) for end in ends}
            rows[name] = row
        return pd.DataFrame.from_dict(rows, orient="index")

    def to_json(self) -> dict[str, Any]:
        """What is unknown or unbounded is None."""
        rows, run = self.run.rows, self.run
        found = self.metrics.to_json() | {
            "table": rows.table.name,
            "classes": list(rows.scores.classes),
            "unlabelled_rows": rows.table.n_unlabelled,
            "unseen_rows": rows.table.unseen_rows,
            "trained_share": rows.table.trained_share,
            "by": {
                column: {level: metrics.to_json() for level, metrics in levels.items()}
                for column, levels in self.by.items()
            },
            "decisions": self.decisions and self.decisions.to_json(),
            "calibration": rows.calibration.to_dict("records"),
            "notes": [*filter(None, [reading_of(rows.scorer)]), *drift_limits(run)],
        }
        if run.population is not None and self._grounds is not None:
            found["population"] = self._performance_json(run.population.overall) | {
                "basis": self._grounds.basis,
                "assumptions": self._grounds.assumptions,
                "conflicts": conflicts_json(self._grounds.conflicts),
                "by": {
                    column: {level: self._performance_json(own) for level, own in levels.items()}
                    for column, levels in run.population.by.items()
                },
                "notes": self._grounds.notes,
            }
        if run.drift is not None:
            found |= _drift_json(run.drift)
            found["drift_by"] = {
                column: {
                    level: {"rows": own.rows, **_drift_json(own)} for level, own in levels.items()
                }
                for column, levels in run.drift_by.items()
            }
        return strict_json(found)

    def summary(self, name: str | None = None) -> str:
        """`name` is what it calls the model."""
        parts = [[self._heading(name), *filter(None, [reading_of(self.run.rows.scorer)])]]
        grounds = self._grounds
        if grounds is None:
            parts += [section.lines() for section in self._row_sections()]
        else:
            parts += [conflict_lines(grounds.conflicts), [grounds.headline]]
            sections = [*self._population_sections(grounds), *self._group_sections()]
            parts += [section.lines() for section in sections if not section.is_detail]
            parts += [[f"Assumed: {text}" for text in grounds.assumptions], list(grounds.limits)]
        parts += [section.lines() for section in self._drift_sections(in_full=False)]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Evaluation of {self._heading(None)}>"

    def report(self, path: str | os.PathLike[str], name: str | None = None) -> None:
        """Write one self-contained page, and its numbers as JSON under the same name."""
        write_report(self._page(name), path, "standalone.html")

    def _repr_html_(self) -> str:
        return render("evaluation-body.html", self._page(None))

    def validation(self) -> dict[str, Any]:
        """What the template `validation.html` shows."""
        grounds, scorer = self._grounds, self.run.rows.scorer
        found = {
            "of_class": scorer.of_class,
            "population": self._population_name,
            "grounds": grounds
            and {
                "basis": grounds.basis,
                "headline": grounds.headline,
                "conflicts": conflict_lines(grounds.conflicts),
                "sentences": [
                    *(f"Assumed: {text}" for text in grounds.assumptions),
                    *grounds.limits,
                    *grounds.notes,
                ],
            },
            "sections": [*map(asdict, self._population_sections(grounds))] if grounds else [],
            "groups": [*map(asdict, self._group_sections())],
            "curves": curves(self.run),
            "drift": [*map(asdict, self._drift_sections(in_full=True))],
            "moves": [asdict(move) for move in self.run.drift.shifted] if self.run.drift else [],
        }
        return strict_json(found, SHOWN_DIGITS)

    def _page(self, name: str | None) -> dict[str, Any]:
        run, scorer = self.run, self.run.rows.scorer
        drift = next((section.lead for section in self._drift_sections(in_full=False)), None)
        page = {
            "title": f"Validation of {name or scorer.name} for {scorer.target.name}",
            "body": "evaluation-body.html",
            "lead": [self._heading(name) + ".", *filter(None, [reading_of(scorer), drift])],
            "rows": [*map(asdict, self._row_sections())],
        }
        about = {"seed": run.seed, "inputs": run.inputs, "version": version("kgml")}
        found = (
            self.to_json() | about | {"page": strict_json(page), "validation": self.validation()}
        )
        return {"format": "kgml-report"} | found

    # The parts

    @cached_property
    def _grounds(self) -> Grounds | None:
        found, rows = self.run.population, self.run.rows
        return None if found is None else Grounds.of(found, rows.scorer, rows.table.name)

    @property
    def _population_name(self) -> str:
        found = self.run.population
        return "expected" if found is not None and found.estimator is None else "population"

    @property
    def _keys(self) -> list[str]:
        """The population's metrics that are worth showing. A model expects no bias of itself."""
        found = self.run.population
        assert found is not None
        keys = tables.shown_metrics(self.metrics.kind, found.overall.metrics)
        idle = ("calibration_error", "mean_error") if found.estimator is None else ()
        return [key for key in keys if key not in idle]

    def _groups(self) -> Iterator[tuple[str, Performance]]:
        if self.run.population is not None:
            yield "", self.run.population.overall
            for column, levels in self.run.population.by.items():
                yield from ((f"{column}={level}", own) for level, own in levels.items())

    def _heading(self, name: str | None) -> str:
        rows, weight = self.run.rows, self.run.columns.weight
        counts = [f"{self.metrics.rows:,} rows"]
        if rows.table.n_unlabelled:
            counts = [f"{self.metrics.rows:,} labelled rows"] if self.metrics.rows else []
            counts.append(f"{rows.table.n_unlabelled:,} rows without a label")
        name = name or rows.scorer.name[0].upper() + rows.scorer.name[1:]
        weighted = f", weighted by {weight}" if weight else ""
        return f"{name} on {rows.table.name}: {' and '.join(counts)}{weighted}"

    def _row_sections(self) -> Iterator[Section]:
        if not self.metrics.rows:
            return
        yield Section("", tables.rows_table(self.metrics))
        for column, levels in self.by.items():
            yield Section("", tables.subgroup_table(column, levels, self.metrics))
        if self.decisions is not None:
            lead = decision_lead(self.decisions, self.metrics.kind)
            yield Section(lead, decision_table(self.decisions), 2)
            changes = changes_table(self.decisions)
            if changes is not None:
                yield Section("", changes, 2)
            yield from map(Section, who_changes_sides(self.decisions))

    def _population_sections(self, grounds: Grounds) -> Iterator[Section]:
        found, scorer, name = self.run.population, self.run.rows.scorer, self._population_name
        assert found is not None
        overall, of_class = found.overall, str(scorer.of_class)
        lines = tables.metric_lines(overall, self._keys, tables.forms_of(overall.metrics))
        yield Section("", tables.population_table(["Metric"], lines, name))
        if overall.decisions:
            rows = accepted_rows(of_class, scorer.kind, scorer.is_reversed)
            decided = self._decision_lines(overall)
            table = tables.population_table(["Cut-off", ""], decided, name)
            yield Section(f"If {rows} are accepted:", table, 2)
        sensitivity = tables.sensitivity_table(overall, lines, scorer.kind)
        if sensitivity is not None:
            how = f"have the odds of {of_class} multiplied by the factor shown"
            if scorer.kind == "amounts":
                how = f"differ in {scorer.target.name} by the amount shown"
            like = "labelled rows that look the same"
            if found.estimator is None:
                like = "what the model predicts"
            lead = (
                f"Sensitivity: what each figure would be if {grounds.unseen} {how}, compared with "
                f"{like}."
            )
            yield Section(lead, sensitivity)

    def _group_sections(self) -> Iterator[Section]:
        found, name = self.run.population, self._population_name
        if found is None:
            return
        overall = found.overall
        shown, forms = [k for k in self._keys if k != "gini"], tables.forms_of(overall.metrics)
        for column, levels in found.by.items():
            own = {level: tables.metric_lines(each, shown, forms) for level, each in levels.items()}
            yield Section("", tables.population_table([column, "Metric"], _under(own), name), 2)
            if overall.decisions:
                own = {k: self._decision_lines(v) for k, v in levels.items()}
                table = tables.population_table([column, "Cut-off", ""], _under(own), name)
                yield Section(
                    f"The cut-offs by {column}", table, 3, is_detail=not self.run.cut_offs
                )

    def _decision_lines(self, found: Performance) -> list[tables.Line]:
        of_class, is_expected = self.run.rows.scorer.of_class, self._population_name == "expected"
        return tables.decision_lines(found, str(of_class), is_expected=is_expected)

    def _drift_sections(self, *, in_full: bool) -> Iterator[Section]:
        """A terminal shows a table only for a batch, or where something has shifted."""
        drift = self.run.drift
        if drift is not None and (drift.columns or drift.score):
            moves = sorted(drift.columns, key=lambda move: (not move.shifted, -move.psi))
            is_wanted = in_full or bool(self.run.rows.table.n_unlabelled or drift.shifted)
            table = tables.drift_table(moves if in_full else moves[:_MOST_COLUMNS], drift.score)
            yield Section(
                tables.drift_sentence(drift, self.run.drift_by), table if is_wanted else None
            )
            for column, levels in self.run.drift_by.items() if is_wanted else ():
                yield Section("", tables.drift_by_table(column, levels))
            if is_wanted:
                yield Section(tables.DRIFT_RULE)
        yield from map(Section, drift_limits(self.run))

    def _performance_json(self, found: Performance) -> dict[str, Any]:
        key = "outside_shift" if self.metrics.kind == "amounts" else "outside_odds"

        def figure(each: Interval) -> dict[str, Any]:
            assert isinstance(each, MetricFigure)
            own = {"se" if name == "error" else name: value for name, value in vars(each).items()}
            return own | {"sensitivity": [{key: at, "value": x} for at, x in each.sensitivity]}

        def rates(group: Group) -> dict[str, Any]:
            predicted = group.predicted and figure(group.predicted)
            return {"rate": figure(group.rate), "predicted": predicted}

        return {
            "basis": found.basis,
            "metrics": {name: figure(each) for name, each in found.metrics.items()},
            "decisions": [
                {"threshold": d.cut_off, "accepted": figure(d.after.share), **rates(d.after)}
                for d in found.decisions
            ],
            "overall": found.overall and rates(found.overall),
        }


def _under(named: Mapping[str, list[tables.Line]]) -> list[tables.Line]:
    """One after the other, with each name before its first line."""
    return [
        (["" if place else name, *leading], figure, form)
        for name, lines in named.items()
        for place, (leading, figure, form) in enumerate(lines)
    ]


def _drift_json(drift: Drift) -> dict[str, Any]:
    return {
        "drift": [asdict(move) for move in drift.columns],
        "score_drift": drift.score and asdict(drift.score),
    }
