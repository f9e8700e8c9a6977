"""Where the table starts among a file's first rows, and what its columns are called."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pyarrow as pa

from kgml.data.formats.cells import is_number
from kgml.data.markers import MISSING_MARKERS, NOT_A_NUMBER, unescape_formulas
from kgml.data.options import ReadOptions
from kgml.errors import KgmlError

log = logging.getLogger(__name__)

HEAD_ROWS = 1000
MAX_COLUMNS = 10_000
_FOOTNOTE = re.compile(r"[#*] |©|(?i:sources?|notes?) ?:")


class Record(NamedTuple):
    line: int  # the last line of the file that it takes, from 1
    cells: list[str]


@dataclass(frozen=True)
class Layout:
    skip: int  # lines above the first row of data
    width: int  # cells in a row
    used: list[int]  # the cells that are columns; the others are a spreadsheet's empty margins
    names: list[str] | None


def first_filled(records: Iterable[Record]) -> list[Record]:
    """The rows from which a layout is worked out."""
    return list(islice((record for record in records if any(record.cells)), HEAD_ROWS))


def numbered(position: int) -> str:
    """The name of a column that has none."""
    return f"c{position + 1}"


def is_footnote(cells: Sequence[str]) -> bool:
    return bool(_FOOTNOTE.match(cells[0]))


def check_width(source: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise KgmlError(
            f"{source} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer."
        )


def usual_width(records: Sequence[Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width))


def find_layout(source: str, head: Sequence[Record], options: ReadOptions) -> Layout:
    """`head` holds the first rows that are not blank, with their cells stripped."""
    if not head:
        below = f" below line {options.skip_rows} (--skip-rows)" if options.skip_rows else ""
        raise KgmlError(f"{source} is empty{below}. It needs a row of names and rows of data.")
    width = usual_width(head)
    check_width(source, width)
    told_no_names = options.header is False or (options.header is None and bool(options.columns))
    titles = _count_titles(head, width, told_no_names)
    first, *body = head[titles:]
    if titles:
        text = " ".join(head[0].cells).strip()[:60]
        log.info("%s: passed over %d line(s) above the table: %r.", source, titles, text)

    # One command may read a file without names and another that has those very names.
    expected = {name.casefold() for name in options.columns or map(numbered, range(width))}
    as_expected = 2 * sum(cell.casefold() in expected for cell in first.cells) > len(first.cells)
    place, start = f"{source}, line {first.line}", ", ".join(first.cells[:4])[:80]
    if told_no_names and not as_expected:
        if _is_names(first.cells, body):
            raise KgmlError(
                f"{place} holds names ({start}, ...), but --no-header or --columns says that there "
                "are none. Drop the flag, or add --header to --columns to replace them."
            )
        skip = head[titles - 1].line if titles else options.skip_rows
        return Layout(skip, width, [*range(width)], None)
    if options.header is None and not as_expected and _is_data(first.cells, body):
        raise KgmlError(
            f"{place} looks like data ({start}, ...), not column names. Name the columns with "
            "--columns A,B,..., or pass --no-header to call them c1, c2, ... If they are names, "
            "pass --header."
        )
    names = unescape_formulas(pa.array(first.cells)).to_pylist() + [""] * (width - len(first.cells))
    used = [i for i, name in enumerate(names) if name or any(_column(body, i))]
    skip = first.line
    if body and _is_units(body[0].cells, body[1:]):
        skip = body[0].line
        log.info("%s: passed over line %d, which holds units and not data.", source, skip)
    if options.header and options.columns:
        return Layout(skip, width, used, None)
    if used[-1] >= min(width, len(first.cells)):
        raise KgmlError(
            f"{place} has {len(first.cells)} names, but most rows have {width} cells. Give each "
            "column one name, put quotes around cells that hold the delimiter, or name the "
            "delimiter with --delimiter."
        )
    return Layout(skip, width, used, [names[i] or numbered(i) for i in used])


def _column(records: Sequence[Record], position: int) -> list[str]:
    return [r.cells[position] for r in records if position < len(r.cells)]


def _count_titles(head: Sequence[Record], width: int, told_no_names: bool) -> int:
    """A title is a row with far fewer cells than the table, or a comment."""
    full = max(sum(map(bool, record.cells)) for record in head if len(record.cells) == width)

    def above_names(position: int) -> bool:
        below = range(position + 1, min(position + 20, len(head)))
        return any(_is_names(head[i].cells, head[i + 1 :]) for i in below)

    def is_title(position: int) -> bool:
        cells = head[position].cells
        filled = sum(map(bool, cells))
        if len(cells) != width:
            short = 2 * filled <= width or (filled < width - 1 and not told_no_names)
            return short or cells[0].startswith("#") or above_names(position)
        # A spreadsheet pads its titles with empty cells, and a sparse row of data looks the same.
        sparse = filled <= 2 and 2 * filled <= full and (width > 2 or bool(cells[0]))
        if sparse and not told_no_names:
            return True
        return ((filled <= 2 and filled < full) or cells[0].startswith("# ")) and above_names(
            position
        )

    return next(p for p in range(len(head)) if p == len(head) - 1 or not is_title(p))


def _numeric_positions(body: Sequence[Record], width: int) -> list[int]:
    columns = (set(_column(body[:50], i)) - NOT_A_NUMBER for i in range(width))
    return [i for i, cells in enumerate(columns) if cells and all(map(is_number, cells))]


def _is_names(cells: list[str], body: Sequence[Record]) -> bool:
    """A word stands above each column of numbers."""
    above = [cells[i] for i in _numeric_positions(body, len(cells)) if cells[i]]
    return bool(above) and not any(is_number(cell) or cell in NOT_A_NUMBER for cell in above)


def _is_units(cells: list[str], body: Sequence[Record]) -> bool:
    """Words stand above most columns of numbers, and nothing above any other column."""
    filled = {i for i, cell in enumerate(cells) if cell not in MISSING_MARKERS}
    numeric = set(_numeric_positions(body, len(cells)))
    only_there = filled <= numeric < set(range(len(cells))) and 2 * len(filled) > len(numeric)
    return only_there and not any(is_number(cells[i]) for i in filled)


def _is_data(cells: list[str], body: Sequence[Record]) -> bool:
    numeric = _numeric_positions(body, len(cells))
    above = [cells[i] for i in numeric if cells[i] not in NOT_A_NUMBER]
    if above and all(map(is_number, above)):
        # pandas calls columns 0, 1, 2, and people call them 2021, 2022, 2023.
        digits = len(above) > 2 and all(cell.isdecimal() for cell in above)
        return not (digits and [int(c) - int(above[0]) for c in above] == [*range(len(above))])
    if above:
        return False
    # With no numbers to go by: levels come again further down, and names do not.
    others = [record for record in body if record.cells != cells]
    return 2 * sum(cell in _column(others, i) for i, cell in enumerate(cells) if cell) > len(cells)
