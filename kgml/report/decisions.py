"""Decisions at each cut-off, as sentences and a table of text."""

import math

from kgml.evaluation.decisions import Decisions
from kgml.evaluation.figures import MetricFigure
from kgml.stats.intervals import Interval
from kgml.stats.performance import Kind


def accepted_rows(of_class: str, kind: Kind, is_reversed: bool) -> str:
    if kind == "probabilities":
        return f"the rows whose chance of {of_class} is below each cut-off"
    return f"the rows whose score is {'at or above' if is_reversed else 'below'} each cut-off"


def decision_lead(found: Decisions, kind: Kind = "probabilities") -> str:
    lead = (
        f"For {accepted_rows(found.of_class, kind, found.is_reversed)}, the table gives their "
        f"share of all rows, and the rate of {found.of_class} among them"
    )
    if found.measured:
        return f"{lead}, with 95% intervals."
    return (
        f"{lead}. No unbiased labels measured these rates: they are what the corrected model "
        "expects, with their plausible ranges."
    )


def decision_table(found: Decisions) -> list[list[str]]:
    """The header, then two lines for each cut-off."""
    names = ["above" if found.is_reversed else "below"]
    if found.cut_offs[0].before is not None:
        names = ["after", "before", "newly below", "newly above"]
    lines = [["Cut-off", "", *names]]
    for each in found.cut_offs:
        lines.append([f"{each.cut_off:g}", "share", *(_figure(g.share) for g in each.groups)])
        lines.append(["", "rate", *(_figure(group.rate) for group in each.groups)])
    return lines


def who_changes_sides(found: Decisions) -> list[str]:
    cut_off = found.cut_offs[len(found.cut_offs) // 2].cut_off
    sides = {"below": found.newly_accepted, "above": found.newly_refused}
    return [
        f"Of the rows that are newly {side} the cut-off {cut_off:g}, {mark.share:.0%} have "
        f"{mark.value}, against {mark.overall:.0%} of all rows."
        for side, mark in sides.items()
        if mark is not None
    ]


def worded_decisions(found: Decisions, kind: Kind = "probabilities") -> dict[str, object]:
    """For a report's page and its JSON."""
    worded = {"lead": decision_lead(found, kind), "table": decision_table(found)}
    return found.to_json() | worded | {"changes": who_changes_sides(found)}


def _figure(found: Interval) -> str:
    if math.isnan(found.value):
        return "-"
    low, high = found.low, found.high
    if isinstance(found, MetricFigure):
        low, high = found.plausible_low, found.plausible_high
    span = "" if math.isnan(low) else f" ({100 * low:.1f} to {100 * high:.1f})"
    return f"{found.value:.1%}{span}"
