"""The US Census Bureau's label paths, such as Estimate!!Total:!!Male:!!Under 5 years."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import pandas as pd

from kgml.census.labels import is_known, respelt
from kgml.census.ranges import in_years, is_age, is_ranged
from kgml.census.totals import may_be_total
from kgml.data.bands import parse_band
from kgml.data.columns import Categorical, Column, Numeric
from kgml.errors import KgmlError

STEP = "!!"


def as_paths(labels: Iterable[str], known: Mapping[str, Column]) -> list[str]:
    """For labels that are only indented. One that ends in a colon stands above those after it,
    until another of its kind."""
    above: list[tuple[object, str]] = []
    paths = []
    for label in labels:
        step = label.rstrip(":")
        kind = may_be_total(step) or tuple(_columns_with(step, known))
        kinds = [own for own, _ in above]
        above = above[: kinds.index(kind)] if kind in kinds and (kind or step != label) else above
        paths.append(STEP.join([*(own for _, own in above), step]))
        above = [*above, (kind, step)] if step != label else above
    return paths


def along_paths(
    name: str, cells: pd.DataFrame, heading: str, known: Mapping[str, Column]
) -> pd.DataFrame:
    """A column for each of the data's that some step is a level or a band of.

    A path that stops short of a column is a total. Steps that belong to no column stay under
    `heading`, for --where to choose among; a path that ends in one is finer than the data.
    """
    paths = {}
    for path in cells[heading].unique():
        words = (step.strip(" :") for step in path.split(STEP))
        paths[path] = tuple(x for x in words if x and x != "Estimate" and not may_be_total(x))
    owners: dict[tuple[str, ...], str] = {}
    siblings = defaultdict(set)
    for steps in paths.values():
        for end, step in enumerate(steps):
            siblings[steps[:end]].add(step)
    for above, steps_here in siblings.items():
        found = {step: _columns_with(step, known) for step in sorted(steps_here)}
        for step, names in found.items():
            if len(names) > 1:
                raise KgmlError(
                    f"In {name}, {step!r} could belong to {names[0]!r} or {names[1]!r}. Give one "
                    "row for each cell, with the name of its column as a heading."
                )
        shared = {own for names in found.values() for own in names}
        for step, names in found.items():
            # A leaf beside the levels of one column is a level too, though the data lacks it.
            if names or (len(shared) == 1 and (*above, step) not in siblings):
                owners[*above, step] = (names or [*shared])[0]

    rows = {}
    for path, steps in paths.items():
        if not steps or steps in owners:
            own = [(owners.get(steps[: end + 1]), step) for end, step in enumerate(steps)]
            rest = ", ".join(step for owner, step in own if owner is None)
            rows[path] = {owner: step for owner, step in own if owner} | {heading: rest}
    if not owners:
        raise KgmlError(
            f"No part of the labels of {name}, such as {[*paths][-1]!r}, is a level or a band of "
            "one of the data's columns. Spell the data's levels as the table does."
        )
    cells = cells[cells[heading].isin(rows)]
    names = [*dict.fromkeys(owners.values()), heading]
    return cells.assign(
        **{n: [rows[path].get(n, "Total") for path in cells[heading]] for n in names}
    )


def _columns_with(step: str, known: Mapping[str, Column]) -> list[str]:
    """The columns that have this level, or else those that it can be a band of."""
    text = [column for column in known.values() if isinstance(column, Categorical)]
    found = [c.name for c in text if is_known(c, respelt(c, step))]
    if found:
        return found
    ranged = [c for c in known.values() if is_ranged(c)] if parse_band(step) else []
    if in_years(step):
        return [column.name for column in ranged if is_age(column)]
    # Other bands, such as sums of money, are not those of an age or a flag.
    ranged = [c for c in ranged if not (isinstance(c, Numeric) and c.is_flag)]
    return [column.name for column in ranged if not is_age(column)]
