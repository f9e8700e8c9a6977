"""Check the cells of a published table, and lay them out."""

import logging
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kgml.census.labels import band_axis, forms, is_known, level_axis, without_footnote
from kgml.census.marginal import Marginal
from kgml.census.precision import effective_size
from kgml.census.ranges import (
    as_answers,
    clipped,
    is_age,
    is_ranged,
    narrowest,
    relabelled,
    with_open_end,
)
from kgml.census.totals import (
    Cell,
    adds_up_within,
    is_total,
    is_whole,
    looks_summed,
    without_totals,
)
from kgml.data.bands import Span
from kgml.data.columns import MISSING_STATE, Categorical, Column, Numeric
from kgml.data.faults import FaultError, Faults
from kgml.errors import KgmlError

logger = logging.getLogger(__name__)

MAX_CELLS = 1_000_000
_FEW_UNSTATED = 0.05  # so many can move no share by more than that
_NO_ANSWER = re.compile(
    r"does not apply|not (applicable|stated|specified|known|reported|answered)"
    r"|(\w+ )?unknown|no (response|answer)|unspecified|unk|nap|nrp|_[uxz]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Part:
    """What is wanted of a table."""

    within: tuple[str, ...] = ()  # the groups in which its shares may add up
    ranges: Mapping[str, Sequence[Span]] = field(default_factory=dict)  # of banded columns
    summed: Collection[str] = ()  # banded columns that are added up, once they are cut
    cut: Collection[str] = ()  # these have lost levels, so shares may add up to less than all


@dataclass(frozen=True, eq=False)
class Incomplete(Marginal):
    """A table that leaves some proportions open. They are even, until `grounded` fills them in."""

    within: tuple[str, ...] = ()  # it does not say how large these groups are
    blocks: Mapping[str, list[list[str]]] = field(default_factory=dict)  # nor how these divide


def check_size(name: str, n_cells: int, limit: int = MAX_CELLS) -> None:
    if n_cells > limit:
        raise KgmlError(
            f"{name} has {n_cells:,} cells; the limit is {limit:,}. Give it as several tables "
            "with fewer columns."
        )


def build_marginal(
    name: str,
    columns: Sequence[Column],
    settled: Collection[str],
    cells: Sequence[Cell],
    are_counts: bool | None,
    faults: Faults,
    line: int = 0,
    part: Part | None = None,
    variances: Sequence[float] = (),
) -> Marginal:
    """Check the cells and lay them out. `are_counts` is None where only their sum can tell.

    `variances` are those of the cells' numbers, in their order, and NaN where none is published.
    """
    earlier, part = len(faults), part or Part()
    cells = given = _without_footnotes(name, columns, cells)
    variance_of = dict(zip((labels for _, labels, _ in cells), variances, strict=False))
    ranged = [(axis, column) for axis, column in enumerate(columns) if is_ranged(column)]
    blank = {own for _, own, n in cells if math.isnan(n) and any(map(_is_no_answer, own))}
    cells = [cell for cell in cells if cell[1] not in blank]
    for axis, column in ranged:
        cells = narrowest(name, column, axis, with_open_end(name, column, axis, cells))
    groups = [axis for axis, column in enumerate(columns) if column.name in part.within]
    rates = _rates(columns, cells, groups) if not are_counts else []
    cells = rates or without_totals(name, columns, cells, are_counts, faults, line)
    _check_numbers(cells, faults)
    published = sum(number for *_, number in cells)

    blocks, size = {}, None
    if len(faults) == earlier:
        totals = sorted(set(given) - set(cells))
        size = effective_size(cells, variance_of, totals, groups if rates else ())
        for axis, column in enumerate(columns):
            cells = _with_answers(name, column, axis, cells)
        for axis, column in ranged:
            if column.name in part.ranges:
                cells = clipped(name, column, axis, cells, part.ranges[column.name])
            if isinstance(column, Categorical):
                cells, blocks[column.name] = as_answers(name, column, axis, cells, line)
        if not cells:
            raise FaultError(line, "No cell is left. Check --where, and the table's labels.")
    axes = [_axis(c, axis, cells, c.name in settled, faults) for axis, c in enumerate(columns)]
    shape = tuple(column.n_states for column, _ in axes)
    if len(faults) > earlier:
        raise FaultError(line, "")
    check_size(name, math.prod(shape))

    amounts = np.zeros(shape)
    for place, labels, number in cells:
        cell = tuple(codes[label] for (_, codes), label in zip(axes, labels, strict=True))
        if number and amounts[cell]:  # in two spellings
            faults.add(place, f"{', '.join(labels)} is given twice. Keep one of the two.")
        amounts[cell] += number
    total = float(amounts.sum())
    if total == 0:
        raise FaultError(line, "The table adds up to 0. Give counts or shares.")
    whole = bool(rates) or is_whole(published)
    if are_counts is False and not whole:
        if published > 100 or not any(column.name in part.cut for column in columns):
            raise FaultError(
                line,
                f"The shares add up to {published:.4g}, not to 1 or 100%. Give each cell's share "
                "of the whole population, and leave no cell out. Rates do not say how large a "
                "group is.",
            )
        logger.warning(
            f"The shares that --where leaves of {name} add up to {published:.4g}. They are taken "
            "for the sizes of their groups. If they are rates, give another table."
        )
    names = [{code: label for label, code in codes.items()} for _, codes in axes]
    table = Marginal.of(
        name,
        [column for column, _ in axes],
        amounts / total,
        labels=tuple(tuple(map(axis.get, range(n))) for axis, n in zip(names, shape, strict=True)),
        total=total if are_counts or (are_counts is None and not whole) else None,
    )
    if size is not None:  # the cells that were left out take their part of the sample with them
        table = replace(table, effective_size=size * total / published)
    if part.summed:
        table = table.over([own for own in table.names if own not in part.summed])
    within = tuple(columns[axis].name for axis in groups if rates)
    blocks = {own: found for own, found in blocks.items() if found}
    return Incomplete(**vars(table), within=within, blocks=blocks) if within or blocks else table


def _rates(columns: Sequence[Column], cells: Sequence[Cell], groups: Sequence[int]) -> list[Cell]:
    """The cells without their totals, if they are shares within these groups."""
    if not 0 < len(groups) < len(columns):
        return []
    rates = [cell for cell in cells if not any(map(looks_summed, columns, cell[1]))]
    return rates if adds_up_within(rates, groups) else []


def _check_numbers(cells: Sequence[Cell], faults: Faults) -> None:
    seen = set()
    for place, labels, number in cells:
        if labels in seen:
            faults.add(place, f"{', '.join(labels)} is given twice. Keep one of the two.")
        seen.add(labels)
        if not 0 <= number < math.inf:
            fault = (
                "no number. If it is suppressed, put in an estimate; if there are none, 0."
                if math.isnan(number)
                else f"{number:g}. Give a number of 0 or more."
            )
            faults.add(place, f"{', '.join(labels)} has {fault}")


def _with_answers(name: str, column: Column, axis: int, cells: Sequence[Cell]) -> Sequence[Cell]:
    """Without those who were not asked or did not say, unless the data has that level too."""
    labels = dict.fromkeys(own[axis] for _, own, _ in cells)
    silent = [x for x in labels if _is_no_answer(x) and not is_known(column, x)]
    if "999" in labels and is_age(column) and looks_summed(column, "999"):
        silent.append("999")
    if not silent or (isinstance(column, Categorical) and not column.levels):
        return cells
    kept = relabelled(cells, axis, {label: [] for label in silent})
    before, after = (sum(number for *_, number in own) for own in (cells, kept))
    share = 1 - after / before if before else 0
    logger.log(
        logging.WARNING if share > _FEW_UNSTATED else logging.INFO,
        f"Passed over {' and '.join(map(repr, silent))} in {name}, {share:.1%} of it: no row has "
        f"that {column.name!r}. The table's shares are matched among the other levels.",
    )
    return kept


def _axis(
    column: Column, axis: int, cells: Sequence[Cell], fixed: bool, faults: Faults
) -> tuple[Column, dict[str, int]]:
    lines: dict[str, int] = {}
    for place, labels, _ in cells:
        lines.setdefault(labels[axis], place)
    if fixed and MISSING_STATE in lines and not column.missing:
        faults.add(lines[MISSING_STATE], f"The cell under {column.name!r} is empty. Fill it.")
    if isinstance(column, Numeric):
        return band_axis(column, lines, fixed, faults)
    return level_axis(column, lines, fixed, faults)


def _is_no_answer(label: str) -> bool:
    return any(map(_NO_ANSWER.fullmatch, forms(label)))


def _without_footnotes(name: str, columns: Sequence[Column], cells: Sequence[Cell]) -> list[Cell]:
    """A mark stays where it tells two cells apart, as in the grades A and A*."""
    rows = [labels for _, labels, _ in cells]
    for axis, column in enumerate(columns):
        labels = dict.fromkeys(row[axis] for row in rows)
        marked = {
            label: bare
            for label, bare in zip(labels, map(without_footnote, labels), strict=True)
            if bare != label
            and not is_known(column, label)
            and (is_known(column, bare) or is_total(column, bare))
        }
        if not marked:
            continue
        plain = [(*row[:axis], marked.get(row[axis], row[axis]), *row[axis + 1 :]) for row in rows]
        if len(set(plain)) == len(set(rows)):
            rows = plain
            shown = [f"{label!r} is read as {bare!r}" for label, bare in marked.items()]
            logger.info(f"In {name}, {', '.join(shown[:3])}.")
    return [(place, row, number) for (place, _, number), row in zip(cells, rows, strict=True)]
