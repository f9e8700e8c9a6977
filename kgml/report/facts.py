"""An expert's statements beside the table and the result: as text, as JSON and for a page."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from kgml.report.text import aligned, amount
from kgml.sources.statements import Checked

_SHOWN_PROBABILITIES = 6  # as text, those that moved furthest; the JSON and the page have all
_MOVERS = 3
_SLIGHT_MOVE = 0.001


def facts_json(checked: Sequence[Checked]) -> dict[str, list[dict[str, Any]]]:
    """The spec's `facts`, and under `stated` its probabilities and what it calls impossible."""
    found: dict[str, list[dict[str, Any]]] = {}
    for each in checked:
        fields = asdict(each)
        key = "stated" if each.kind in ("probability", "impossible") else "facts"
        found.setdefault(key, []).append({"fact": fields.pop("text"), **fields})
    return found


def fact_lines(checked: Sequence[Checked], after: str = "now") -> list[str]:
    """`after` heads the column of the result."""
    stated = [each for each in checked if each.kind == "probability"]
    stated.sort(key=lambda each: -abs((each.after or 0) - (each.before or 0)))
    shown = [each for each in checked if each not in stated[_SHOWN_PROBABILITIES:]]
    section = facts_section(shown, after)
    if section is None:
        return []
    header, *rows = aligned(section["header"], section["rows"])
    lines = [header]
    for row, note in zip(rows, section["notes"], strict=True):
        lines.append(row)
        if note:
            lines.append(f"    ({note})")
    if len(shown) < len(checked):
        lines.append(f"  and {len(checked) - len(shown)} more, in --json")
    return [*lines, *section["remarks"]]


def facts_section(checked: Sequence[Checked], after: str = "now") -> dict[str, Any] | None:
    """What the template `facts.html` shows."""
    if not checked:
        return None
    unbiased = any(each.unbiased is not None for each in checked)
    rows = []
    for each in checked:
        values = [each.before, each.unbiased, each.after] if unbiased else [each.before, each.after]
        rows.append([each.text, *(_figure(each, value) for value in values), _status(each)])
    headings = ["table", "unbiased", after] if unbiased else ["table", after]
    return {
        "header": ["The expert said", *headings, ""],
        "rows": rows,
        "notes": [each.note for each in checked],
        "remarks": _remarks(checked),
    }


def _figure(checked: Checked, value: float | None) -> str:
    if value is None:
        return "-"
    if checked.kind == "mean":
        return amount(value)
    return f"{value:.2f}x" if checked.kind in ("comparison", "direction") else f"{value:.1%}"


def _status(checked: Checked) -> str:
    if checked.outvoted:
        return "outvoted"
    return "NOT MET" if not checked.met else "already met" if checked.already_met else "met"


def _remarks(checked: Sequence[Checked]) -> list[str]:
    movers = sorted(checked, key=lambda each: -(each.moved or 0))[:_MOVERS]
    moves = [
        f"line {each.line} ({100 * each.moved:.1f} points a row)"
        for each in movers
        if each.moved and each.moved > _SLIGHT_MOVE
    ]
    remarks = [f"The facts that moved the model most: {', '.join(moves)}."] if moves else []
    if any(each.kind == "direction" for each in checked):
        remarks.append(
            "For a direction, the figure is a ratio: the share or mean in the upper half of the "
            "column's values, divided by that in the lower half."
        )
    return remarks
