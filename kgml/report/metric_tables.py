"""A model's metrics, decisions and drift as tables of text, for a terminal and for a page."""

import math
from collections.abc import Mapping, Sequence

from kgml.evaluation.drift import MATTERS, Drift, Move
from kgml.evaluation.figures import MetricFigure, Performance
from kgml.report.assumptions import listed
from kgml.report.decisions import ACCEPTED, ALL_ROWS, PREDICTED, group_figures
from kgml.report.figure_tables import Form, TextTable
from kgml.stats.intervals import Interval
from kgml.stats.metrics import Metrics
from kgml.stats.performance import METRICS, Kind

NAMES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "auc": "AUC",
    "gini": "Gini",
    "ks": "KS",
    "log_loss": "Log loss",
    "calibration_error": "Calibration error",
    "rmse": "RMSE",
    "mae": "MAE",
    "mean_error": "Mean error",
    "coverage": "80% interval's coverage",
}
_SHARES = ("accuracy", "balanced_accuracy", "coverage")
_IN_UNITS = ("rmse", "mae", "mean_error")
_PERCENT = Form("z.1%")


def forms_of(overall: Mapping[str, Interval]) -> dict[str, Form]:
    """An amount's errors have the places that give its RMSE four digits."""
    size = overall["rmse"].value if "rmse" in overall else math.nan
    places = max(3 - math.floor(math.log10(size)), 0) if size > 0 else 2
    return {
        key: Form("z.2%" if key in _SHARES else f"z,.{places}f" if key in _IN_UNITS else "z.4f")
        for key in overall
    }


def shown_metrics(kind: Kind, overall: Mapping[str, Interval]) -> list[str]:
    """A column of predictions has no interval, and so no coverage."""
    return [k for k in METRICS[kind] if k != "coverage" or not math.isnan(overall[k].value)]


def _span(form: Form, found: Interval) -> str:
    return "-" if math.isnan(found.low) else form.span(found.low, found.high)


# The rows as they are


def rows_table(metrics: Metrics) -> TextTable:
    found = metrics.estimates()
    forms = forms_of(found)
    return ["Metric", "Value", "95% interval"], [
        [NAMES[key], forms[key](found[key].value), _span(forms[key], found[key])]
        for key in shown_metrics(metrics.kind, found)
    ]


def side_by_side(heading: str, named: Mapping[str, Metrics], overall: Metrics) -> TextTable:
    """A line for each. The Gini coefficient follows from the AUC, and is left out for room."""
    forms = forms_of(overall.estimates())
    keys = [key for key in shown_metrics(overall.kind, overall.estimates()) if key != "gini"]
    return [heading, *(NAMES[key] for key in keys)], [
        [name, *(forms[key](own.estimates()[key].value) for key in keys)]
        for name, own in named.items()
    ]


def subgroup_table(column: str, levels: Mapping[str, Metrics], overall: Metrics) -> TextTable:
    """Two lines for each level: the values, and their intervals."""
    (heading, *names), values = side_by_side(column, levels, overall)
    forms, keys = forms_of(overall.estimates()), {name: key for key, name in NAMES.items()}
    lines = []
    for (level, *cells), own in zip(values, levels.values(), strict=True):
        lines.append([level, f"{own.rows:,}", *cells])
        lines.append(["", "", *(_span(forms[keys[n]], own.estimates()[keys[n]]) for n in names)])
    return [heading, "Rows", *names], lines


# The population

Line = tuple[list[str], MetricFigure, Form]  # its leading cells, its figure and how to write that


def metric_lines(found: Performance, keys: Sequence[str], forms: Mapping[str, Form]) -> list[Line]:
    return [([NAMES[key]], found.metrics[key], forms[key]) for key in keys]


def decision_lines(found: Performance, of_class: str, *, is_expected: bool) -> list[Line]:
    """For all the rows, and then for each cut-off.

    If the rates are only what the model expects, they are its mean predictions already.
    """
    assert found.overall is not None
    groups = [(ALL_ROWS, found.overall), *((f"{d.cut_off:g}", d.after) for d in found.decisions)]
    lines: list[Line] = []
    for label, group in groups:
        figures = group_figures(group, of_class)
        if group is found.overall:
            del figures[ACCEPTED]
        if is_expected:
            figures.pop(PREDICTED, None)
        for place, (name, figure) in enumerate(figures.items()):
            assert isinstance(figure, MetricFigure)
            lines.append((["" if place else label, name], figure, _PERCENT))
    return lines


def population_table(headings: Sequence[str], lines: Sequence[Line], name: str) -> TextTable:
    """Without the columns that would say nothing. `name` heads the population's values."""
    defined = [figure for _, figure, _ in lines if not math.isnan(figure.value)]
    bases = {figure.basis for figure in defined}
    wanted = {
        "labelled rows": any(not math.isnan(figure.biased) for _, figure, _ in lines),
        name: True,
        "95% interval": True,
        "plausible range": "assumed" in bases,
        "basis": len(bases) > 1,
    }
    rows = []
    for leading, figure, form in lines:
        is_open = figure.basis == "assumed" and not math.isnan(figure.value)
        cells = [
            form(figure.biased),
            form(figure.value),
            _span(form, figure),
            form.span(figure.plausible_low, figure.plausible_high) if is_open else "",
            "" if math.isnan(figure.value) else figure.basis,
        ]
        rows.append([*leading, *(c for c, w in zip(cells, wanted.values(), strict=True) if w)])
    return [*headings, *(heading for heading, is_wanted in wanted.items() if is_wanted)], rows


def sensitivity_table(found: Performance, lines: Sequence[Line], kind: Kind) -> TextTable | None:
    """Of the metrics' `lines`, and of the rate at each cut-off."""
    rates = [([f"Rate at {d.cut_off:g}"], d.after.rate, _PERCENT) for d in found.decisions]
    shown = [
        (leading, figure, form)
        for leading, figure, form in (*lines, *rates)
        if isinstance(figure, MetricFigure) and figure.sensitivity and not math.isnan(figure.value)
    ]
    if not shown:
        return None
    spec = "{:+,.12g}" if kind == "amounts" else "x{:g}"
    return ["", *(spec.format(size) for size, _ in shown[0][1].sensitivity)], [
        [*leading, *(form(value) for _, value in figure.sensitivity)]
        for leading, figure, form in shown
    ]


# Drift


def drift_sentence(drift: Drift, by: Mapping[str, Mapping[str, Drift]]) -> str:
    names = [move.column for move in drift.shifted]
    lead = f"{len(names)} of the {len(drift.columns)} columns" if names else "no column"
    found = f"Drift: over all the rows, {lead} {'have' if len(names) > 1 else 'has'} shifted"
    found += f" ({listed(names)})" if names else ""
    if drift.score is not None:
        moved = "has shifted" if drift.score.shifted else "has not shifted"
        found += f". The score {moved}, with a PSI of {drift.score.psi:.3f}"
    for column, levels in by.items():
        shifted = [
            k for k, own in levels.items() if own.shifted or (own.score and own.score.shifted)
        ]
        found += f". By {column}, there is a shift in {listed(shifted)}" if shifted else ""
    return f"{found}."


DRIFT_RULE = (
    "The population stability index (PSI) compares these rows with the population that the model "
    f"was made for. A move counts as a shift if its PSI is {MATTERS} or more, and chance cannot "
    "explain it. The largest move is the rise or fall that adds most to the PSI."
)


def drift_table(moves: Sequence[Move], score: Move | None) -> TextTable:
    named = [(move.column, move) for move in moves]
    if score is not None:
        named.insert(0, (f"(the score for {score.column})", score))
    rows = []
    for name, move in named:
        state, before, after = move.largest_move
        shifted = "yes" if move.shifted else "no"
        rows.append([name, f"{move.psi:.3f}", shifted, state, f"{before:.1%}", f"{after:.1%}"])
    return ["Column", "PSI", "Shifted", "Largest move", "From", "To"], rows


def drift_by_table(column: str, levels: Mapping[str, Drift]) -> TextTable:
    rows = []
    for level, drift in levels.items():
        score = drift.score
        psi = "-" if score is None else f"{score.psi:.3f}{', shifted' if score.shifted else ''}"
        moves = [f"{move.column} ({move.psi:.2f})" for move in drift.shifted]
        rows.append([level, f"{drift.rows:,}", psi, listed(moves) or "none"])
    return [column, "Rows", "The score's PSI", "Shifted columns, with their PSI"], rows
