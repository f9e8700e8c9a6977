"""Decisions at each cut-off, as sentences and a table of text."""

import math

from kgml.evaluation.decisions import Decisions, Group
from kgml.evaluation.figures import MetricFigure
from kgml.report.figure_tables import TextTable
from kgml.stats.intervals import Interval
from kgml.stats.performance import Kind

ALL_ROWS, ACCEPTED, PREDICTED = "(all rows)", "accepted", "mean predicted"


def accepted_rows(of_class: str, kind: Kind, is_reversed: bool) -> str:
    if kind == "probabilities":
        return f"the rows whose chance of {of_class} is below each cut-off"
    return f"the rows whose score is {'at or above' if is_reversed else 'below'} each cut-off"


def decision_lead(found: Decisions, kind: Kind = "probabilities") -> str:
    lead = f"If {accepted_rows(found.of_class, kind, found.is_reversed)} are accepted"
    if found.measured:
        return f"{lead} (with 95% intervals):"
    return (
        f"{lead}, the corrected model expects these rates, which no unbiased labels have measured "
        "(with plausible ranges):"
    )


def decision_table(found: Decisions, names: tuple[str, str] = ("after", "before")) -> TextTable:
    """Lines for all the rows, and then for each cut-off. `names` head two models' columns."""
    is_compared = found.overall.before is not None
    lines = []
    for each in (found.overall, *found.cut_offs):
        groups = [group for group in (each.after, each.before) if group is not None]
        columns = [_cells(group, found.of_class) for group in groups]
        label = ALL_ROWS if each is found.overall else f"{each.cut_off:g}"
        for name in columns[0]:
            if name != ACCEPTED or each is not found.overall:
                lines.append([label, name, *(column[name] for column in columns)])
                label = ""
    return ["Cut-off", "", *(names if is_compared else ["Value"])], lines


def changes_table(found: Decisions) -> TextTable | None:
    """The rows that change sides, if there is a model to compare with."""
    lines = []
    for each in found.cut_offs:
        if each.newly_accepted is None or each.newly_refused is None:
            return None
        accepted, refused = (
            _cells(group, found.of_class) for group in (each.newly_accepted, each.newly_refused)
        )
        lines.append([f"{each.cut_off:g}", "newly accepted", *accepted.values()])
        lines.append(["", "newly refused", *refused.values()])
    return ["Cut-off", "", "share of all rows", *list(accepted)[1:]], lines


def who_changes_sides(found: Decisions) -> list[str]:
    cut_off = found.cut_offs[len(found.cut_offs) // 2].cut_off
    sides = {"accepted": found.newly_accepted, "refused": found.newly_refused}
    return [
        f"At the cut-off {cut_off:g}, {mark.value} in {mark.share:.0%} of the rows that are newly "
        f"{side}, and in {mark.overall:.0%} of all rows."
        for side, mark in sides.items()
        if mark is not None
    ]


def worded_decisions(found: Decisions, kind: Kind = "probabilities") -> dict[str, object]:
    """For a report's page and its JSON. A table's first line is its header."""
    table, changes = (
        each and [each[0], *each[1]] for each in (decision_table(found), changes_table(found))
    )
    return found.to_json() | {
        "lead": decision_lead(found, kind),
        "table": table,
        "changes_table": changes,
        "changes": who_changes_sides(found),
    }


def group_figures(group: Group, of_class: str) -> dict[str, Interval]:
    """By the names that every table of cut-offs gives them."""
    figures = {ACCEPTED: group.share, f"rate of {of_class}": group.rate}
    return figures if group.predicted is None else figures | {PREDICTED: group.predicted}


def _cells(group: Group, of_class: str) -> dict[str, str]:
    return {name: _figure(each) for name, each in group_figures(group, of_class).items()}


def _figure(found: Interval) -> str:
    if math.isnan(found.value):
        return "-"
    low, high = found.low, found.high
    if isinstance(found, MetricFigure):
        low, high = found.plausible_low, found.plausible_high
    span = "" if math.isnan(low) else f" ({100 * low:.1f} to {100 * high:.1f})"
    return f"{found.value:.1%}{span}"
