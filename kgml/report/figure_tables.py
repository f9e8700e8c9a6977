"""Estimated figures as tables of text, and as JSON. Every command shows them the same way."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Self

import numpy as np
import pandas as pd

from kgml.data.spellings import spelling, without_point
from kgml.estimation.figure import Figure, Statistic
from kgml.report.assumptions import FEW, SIMILAR
from kgml.report.shown import of_one_class, reported_class
from kgml.report.text import aligned

_CAVEATS = {
    None: "",
    "absent": "not in the table",
    "few": FEW,
    "unknown": "no population data",
    "modelled": "modelled",
}
_TITLES = {
    "total": "Totals",
    "quantile": "Quantiles",
    "difference": "Differences",
    "ratio": "Ratios",
}

TextTable = tuple[list[str], list[list[str]]]  # the header, and the rows


@dataclass(frozen=True)
class Form:
    """Shares in percent, and amounts to the place that their interval supports."""

    spec: str

    @classmethod
    def of(cls, overall: Figure) -> Self:
        scale = 100 if _is_in_percent(overall) else 1
        width = scale * (overall.high - overall.low)
        places = 1 - math.floor(math.log10(width)) if 0 < width < math.inf else 1
        sign = "+" if overall.statistic == "difference" else ""
        return cls(
            sign + (f"z,.{max(places, 0)}f" if scale == 1 else f"z.{min(max(places, 1), 2)}%")
        )

    def __call__(self, value: float) -> str:
        return format(value, self.spec) if math.isfinite(value) else "-"

    def span(self, low: float, high: float) -> str:
        if math.isfinite(low) and math.isfinite(high):
            return f"{self(low)} to {self(high)}"
        if math.isfinite(low):
            return f"{self(low)} or more"
        return f"{self(high)} or less" if math.isfinite(high) else "anything"


def _is_in_percent(figure: Figure) -> bool:
    return figure.outcome is not None and figure.statistic in ("share", "difference")


@dataclass(frozen=True)
class Section:
    """One statistic of one breakdown, as a table of text and as what a plot needs."""

    statistic: Statistic
    title: str
    figures: list[Figure]
    header: list[str]
    cells: list[list[str]]
    axis: str  # the form of a `Scale`
    origin: float | None  # where there is no difference


def sections(
    figures: Sequence[Figure], overall: Sequence[Figure], reported: str | None
) -> Iterator[Section]:
    """Of one target. Of two classes, a group shows only the one that is `reported`."""
    groups = of_one_class([figure for figure in figures if figure.group], reported)
    whole = [f for f in figures if not f.group and f.statistic != "coefficient"]
    terms = [figure for figure in figures if figure.statistic == "coefficient"]
    for (by, statistic), alike in groupby(
        [*whole, *groups, *terms], lambda f: (", ".join(f.group), f.statistic)
    ):
        shown = list(alike)
        first = shown[0]
        title = f"By {by}"
        if statistic == "coefficient":
            title = (
                "Coefficients"
                if first.outcome is None
                else f"Coefficients, in log odds of {level_name(first.outcome)}"
            )
        elif statistic in _TITLES:
            title = _TITLES[statistic] + (f" by {by}" if by else "")
        form = Form.of(overall[0]) if statistic in ("share", "mean") else None
        axis = ("+%" if statistic == "difference" else "%") if _is_in_percent(first) else ",g"
        origin = {"difference": 0.0, "coefficient": 0.0, "ratio": 1.0}.get(statistic)
        yield Section(statistic, title, shown, *figure_table(shown, form, by), axis, origin)


def figure_json(figure: Figure) -> dict[str, Any]:
    found = {"class" if key == "outcome" else key: value for key, value in vars(figure).items()}
    key = "outside_shift" if figure.outcome is None else "outside_odds"
    found["sensitivity"] = [{key: size, "value": value} for size, value in figure.sensitivity]
    return found


def figure_table(figures: Sequence[Figure], form: Form | None, heading: str = "") -> TextTable:
    """Without the columns that would say nothing. An assumed figure always has its range.

    With no `form`, each figure takes its own.
    """
    bases = {figure.basis for figure in figures}
    header = [heading, figures[0].target, "table", "population", "95% interval"]
    if "assumed" in bases:
        header.append("plausible range")
    if len(bases) > 1:
        header.append("basis")
    rows = []
    for figure in figures:
        own = form or Form.of(figure)
        cells = [_row_name(figure), _outcome_name(figure), own(figure.biased), own(figure.value)]
        cells += [
            own.span(figure.low, figure.high),
            own.span(figure.plausible_low, figure.plausible_high),
            figure.basis,
        ]
        rows.append([*cells[: len(header)], f"{figure.n:,}", _CAVEATS[figure.caveat]])
    return [*header, "n", ""], rows


def topline_table(figures: Sequence[Figure]) -> TextTable:
    """The overall figures of several targets."""
    header, rows = figure_table(figures, None)
    for row, figure, before in zip(rows, figures, [None, *figures], strict=False):
        row[0] = "" if before is not None and before.target == figure.target else figure.target
    return ["question", "answer", *header[2:]], rows


def tidy_table(figures: Sequence[Figure]) -> pd.DataFrame:
    """`by` names a figure's columns, and `group` their levels. Unknown or unbounded is NaN."""
    rows = []
    for figure in figures:
        worst_low, worst_high = figure.worst_case or (np.nan, np.nan)
        names = {
            "target": figure.target,
            "statistic": figure.statistic,
            "class": figure.outcome,
            "by": ", ".join(figure.group) or None,
            "group": _levels(figure.group) or None,
            "versus": _levels(figure.versus or {}) or None,
            "term": figure.term,
            "at": np.nan if figure.at is None else figure.at,
        }
        keys = "value low high plausible_low plausible_high basis direct se n labels biased caveat"
        values = {key: getattr(figure, key) for key in keys.split()}
        rows.append(names | values | {"worst_low": worst_low, "worst_high": worst_high})
    texts = "target", "statistic", "class", "by", "group", "versus", "term", "basis", "caveat"
    found = pd.DataFrame(rows).astype(dict.fromkeys(texts, "string"))
    return found.replace([np.inf, -np.inf], np.nan)


def level_name(level: object) -> str:
    """1.0 is shown as 1, since only the file's format or the column's type makes them differ."""
    return without_point(spelling(level))


def _levels(group: dict[str, object]) -> str:
    return ", ".join(map(level_name, group.values()))


def _row_name(figure: Figure) -> str:
    name = figure.term or _levels(figure.group) or "all"
    if figure.versus is None:
        return name
    base = {
        column: level for column, level in figure.versus.items() if figure.group[column] != level
    }
    return f"{name} vs {_levels(base)}"


def _outcome_name(figure: Figure) -> str:
    if figure.at is not None:
        return f"{100 * figure.at:g}% quantile"
    of_amount = {"total": "total", "coefficient": ""}.get(figure.statistic, "mean")
    return of_amount if figure.outcome is None else level_name(figure.outcome)


def sensitivity_lead(figure: Figure, unseen: str) -> str:
    if figure.outcome is None:
        return (
            f"Sensitivity: what the mean would be if {unseen} differed by the amount shown from "
            f"{SIMILAR}."
        )
    return (
        f"Sensitivity: what the share would be if {unseen} differed from {SIMILAR}. "
        "x2 means that they have twice the odds of the outcome shown, and x0.5 half the odds."
    )


def sensitivity_table(figures: Sequence[Figure], form: Form) -> TextTable:
    """A line for each of the `figures`, which all have a sensitivity."""
    first, has_bounds = figures[0], any(figure.worst_case for figure in figures)
    spec = "{:+,.12g}" if first.outcome is None else "x{:g}"
    header = ["", first.target, *(spec.format(size) for size, _ in first.sensitivity)]
    if has_bounds:
        header.append("worst case")
    rows = []
    for figure in figures:
        group = ", ".join(f"{name} = {level_name(level)}" for name, level in figure.group.items())
        cells = [group or "all", _outcome_name(figure)]
        cells += [form(value) for _, value in figure.sensitivity]
        if has_bounds:
            cells.append(form.span(*figure.worst_case) if figure.worst_case else "")
        rows.append(cells)
    return header, rows


def sensitivity_lines(figures: Sequence[Figure], form: Form, unseen: str) -> list[str]:
    assumed = [figure for figure in figures if figure.sensitivity]
    if not assumed:
        return []
    return [sensitivity_lead(assumed[0], unseen), *aligned(*sensitivity_table(assumed, form))]


def sensitivity_section(figures: Sequence[Figure], unseen: str) -> dict[str, Any] | None:
    """What the template `sensitivity.html` shows."""
    assumed = [figure for figure in figures if figure.sensitivity]
    if not assumed:
        return None
    header, cells = sensitivity_table(assumed, Form.of(figures[0]))
    lead = sensitivity_lead(assumed[0], unseen)
    return {"lead": lead, "header": header, "cells": cells, "limits": []}


def overall_lines(overall: Sequence[Figure], unseen: str) -> list[str]:
    """The overall figures and their sensitivity, as `diagnose` and `correct` print them."""
    form = Form.of(overall[0])
    lines = aligned(*figure_table(overall, form))
    sensitivity = sensitivity_lines(of_one_class(overall, reported_class(overall)), form, unseen)
    return [*lines, "", *sensitivity] if sensitivity else lines
