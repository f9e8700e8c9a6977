"""Conflicts between sources, in plain words."""

from collections.abc import Sequence
from typing import Any

from kgml.report.text import amount
from kgml.sources.checks.conflicts import Conflict


def conflict_sentence(conflict: Conflict) -> str:
    (first, second), (one, other) = conflict.sources, conflict.shares
    subject, shown = "share of rows where", (f"{one:.1%}", f"{other:.1%}")
    if conflict.of_means:
        subject, shown = "mean of", (amount(one), amount(other))
    sentence = (
        f"Conflict: {first} and {second} cannot both be right. The {subject} "
        f"{conflict.group} is {shown[0]} going by the first and {shown[1]} by the second."
    )
    if conflict.outvoted:
        sentence += " The fact is left out, since unbiased sources take priority over an expert."
    if conflict.may_be_follow_up:
        sentence += (
            f" If {second} was drawn from the rows that have no label, such as rejects funded as a "
            "test, give it as --follow-up."
        )
    return sentence


def conflict_lines(conflicts: Sequence[Conflict]) -> list[str]:
    """What leads a result, since all that follows rests on these sources."""
    lines = [conflict_sentence(conflict) for conflict in conflicts]
    if any(not conflict.outvoted for conflict in conflicts):
        lines.append(
            "All that follows takes both as true, and is in doubt until one is corrected or left "
            "out."
        )
    return lines


def conflicts_json(conflicts: Sequence[Conflict]) -> list[dict[str, Any]]:
    return [
        {
            "sources": list(conflict.sources),
            "group": conflict.group,
            "means" if conflict.of_means else "shares": list(conflict.shares),
            "sentence": conflict_sentence(conflict),
        }
        for conflict in conflicts
    ]
