"""Where the table starts and ends among a file's rows, and what its columns are called."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import isclose
from statistics import multimode
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kgml.data.formats.cells import ColumnSurvey, is_number
from kgml.data.formats.source import check_width
from kgml.data.markers import CODE_FENCE, MISSING_MARKERS, NOT_A_NUMBER, Missing, tidied
from kgml.data.options import ReadOptions
from kgml.data.spellings import numbered
from kgml.errors import KgmlError

log = logging.getLogger(__name__)

_HEAD_ROWS = 1000
_FEW_TERMS = 3  # one cell may be the sum of so few by chance
is_footnote = re.compile(rf"[#*] |©|(?i:sources?|(foot)?notes?)( \d)? ?:|{CODE_FENCE}$").match
_is_fence = re.compile(CODE_FENCE).fullmatch
_has_a_mark = re.compile(r"[*†‡¹²³]|[\[(]?\w[\])] |\d\. |\(\d+ rows").match  # as a label may too
_is_total = re.compile(r"(?i:(grand )?totals?|sum) ?:?").fullmatch


class Record(NamedTuple):
    line: int  # the last line of the file that it takes, from 1
    cells: list[str]


class Layout(NamedTuple):
    skip: int  # lines above the first row of data
    width: int  # cells in a row
    used: list[int]  # the cells that are columns; the others are a spreadsheet's empty margins
    names: list[str] | None


def usual_width(records: Sequence[Record]) -> int:
    return max(multimode(len(record.cells) for record in records))


def find_layout(source: str, records: Iterable[Record], options: ReadOptions) -> Layout:
    """From a file's first rows, with their cells stripped."""
    head = list(islice((r for r in records if any(r.cells)), _HEAD_ROWS))
    if not head:
        below = f" below line {options.skip_rows} (--skip-rows)" if options.skip_rows else ""
        raise KgmlError(f"{source} is empty{below}. It needs a row of names and rows of data.")
    width = usual_width(head)
    check_width(source, width)
    told_no_names = options.header is False or (options.header is None and bool(options.columns))
    titles = _count_titles(head, width, told_no_names)
    if titles:
        text = " ".join(head[0].cells).strip()[:60]
        log.info("%s: passed over %d line(s) above the table: %r.", source, titles, text)
    (skip, first), *body = head[titles:]

    # One command may read a file without names and another that has those very names.
    expected = {name.casefold() for name in options.columns or map(numbered, range(width))}
    as_expected = 2 * sum(cell.casefold() in expected for cell in first) > len(first)
    place, start = f"{source}, line {skip}", ", ".join(first[:4])[:80]
    if told_no_names and not as_expected:
        if _is_names(first, body):
            raise KgmlError(
                f"{place} holds names ({start}, ...), but --no-header or --columns says that there "
                "are none. Drop the flag, or add --header to --columns to replace them."
            )
        skip = head[titles - 1].line if titles else options.skip_rows
        return Layout(skip, width, [*range(width)], None)
    if options.header is None and not as_expected and _is_data(first, body):
        raise KgmlError(
            f"{place} looks like data ({start}, ...), not column names. Name the columns with "
            "--columns A,B,..., or pass --no-header to call them c1, c2, ... If they are names, "
            "pass --header."
        )
    names = tidied(pa.array(first)).to_pylist() + [""] * (width - len(first))
    used = [i for i, name in enumerate(names) if name or any(_column(body, i))]
    for i, (line, cells) in enumerate(body[:2]):
        if '{"ImportId"' in cells[-1] or (not i and _describes(cells, body[1:])):  # Qualtrics
            skip = line
            log.info("%s: the rows start below line %d, which describes the columns.", source, line)
    if options.header and options.columns:
        return Layout(skip, width, used, None)
    if used[-1] >= min(width, len(first)):
        raise KgmlError(
            f"{place} has {len(first)} names, but most rows have {width} cells. Give each column "
            "one name, put quotes around cells that hold the delimiter, or use --delimiter."
        )
    return Layout(skip, width, used, [names[i] or numbered(i) for i in used])


def _column(records: Sequence[Record], position: int) -> Iterator[str]:
    return (r.cells[position] for r in records if position < len(r.cells))


def _count_titles(head: Sequence[Record], width: int, told_no_names: bool) -> int:
    """A title is a row with far fewer cells than the table, a comment or a code fence."""
    full = max(width - record.cells.count("") for record in head if len(record.cells) == width)
    for position, (line, cells) in enumerate(head[:-1]):
        below = range(position + 1, min(position + 20, len(head)))
        names_below = (_is_names(head[i].cells, head[i + 1 :]) for i in below)
        filled = sum(map(bool, cells))
        if len(cells) != width:
            short = 2 * filled <= width or (filled < width - 1 and not told_no_names)
            title = short or cells[0].startswith("#") or any(names_below)
        else:  # a spreadsheet pads its titles with empty cells, and a sparse row looks the same
            apart = head[position + 1].line > line + 1 and not any(map(is_number, cells))
            sparse = (filled <= 2 or apart) and 2 * filled <= full and (width > 2 or bool(cells[0]))
            keyed = cells[0].endswith(":")  # as "Date:" is, beside its value
            doubtful = (filled <= 2 and (filled < full or keyed)) or cells[0].startswith("# ")
            title = (sparse and not told_no_names) or (doubtful and any(names_below))
        if not (title or _is_fence("".join(cells))):
            return position
    return len(head) - 1


def _numeric(body: Sequence[Record], width: int) -> list[int]:
    columns = (set(_column(body[:50], i)) - NOT_A_NUMBER for i in range(width))
    return [i for i, cells in enumerate(columns) if cells and all(map(is_number, cells))]


def _is_names(cells: list[str], body: Sequence[Record]) -> bool:
    """A word stands above each column of numbers."""
    above = [cells[i] for i in _numeric(body, len(cells)) if cells[i]]
    return bool(above) and not any(is_number(cell) or cell in NOT_A_NUMBER for cell in above)


def _describes(cells: list[str], body: Sequence[Record]) -> bool:
    """Units above most columns of numbers and no other, or a question above every column."""
    if any(map(is_number, cells)):
        return False
    filled = {i for i, cell in enumerate(cells) if cell not in MISSING_MARKERS}
    numeric, every = set(_numeric(body, len(cells))), set(range(len(cells)))
    if filled <= numeric < every:
        return 2 * len(filled) > len(numeric)
    new = {cell for i, cell in enumerate(cells) if i in filled and cell not in _column(body, i)}
    return len(numeric) > 1 and len(new) == len(cells) and any("?" in cell for cell in cells)


def _is_data(cells: list[str], body: Sequence[Record]) -> bool:
    above = [cells[i] for i in _numeric(body, len(cells)) if cells[i] not in NOT_A_NUMBER]
    if above:
        # pandas calls columns 0, 1, 2, and people call them 2021, 2022, 2023.
        counting = len(above) > 2 and all(map(str.isdecimal, above))
        counting = counting and [int(c) - int(above[0]) for c in above] == [*range(len(above))]
        return all(map(is_number, above)) and not counting
    # With no numbers to go by: levels come again further down, and names do not.
    others = [record for record in body if record.cells != cells]
    return 2 * sum(cell in _column(others, i) for i, cell in enumerate(cells) if cell) > len(cells)


def without_footer(source: str, tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Without notes, a total and empty rows at the end.

    Runs of `size` rows pass once more have followed.
    """
    rows, whole = None, True
    for table in _without_empty_end(tables):
        rows = table if rows is None else pa.concat_tables([rows, table])
        while len(rows) > size + _HEAD_ROWS:
            yield rows[:size]
            rows, whole = rows[size:], False
    if rows is None:
        return
    end, below = len(rows), ""  # text that is in doubt until a mark or a gap above it settles it
    for at in range(len(rows) - 1, 0, -1):
        cells = [column[at].as_py() for column in rows.columns]
        text, *others = [cell.strip() for cell in cells if cell and cell.strip()] or [""]
        alone = len(cells) > 1 and bool(cells[0]) and not others
        sentence = alone and " " in text and pc.index(rows[0], cells[0]).as_py() == at
        marked = is_footnote(text) and (alone or (len(others) == 1 and text.endswith(":")))
        marked = marked or (sentence and _has_a_mark(text)) or (not others and _is_fence(text))
        if not text:
            end = at if " " in below else end
        elif marked or (_is_total(text) and _adds_up(rows[: at + 1], whole)):
            end, below = at, f"{text} "
        elif sentence or cells[-1] is None:
            below += text
        else:
            break
    notes = [line[:60] for line in rows[0][end:].to_pylist() if line and line.strip()]
    if notes:
        log.info("%s: passed over %d line(s) under the table: %r.", source, len(notes), notes[0])
    yield rows[:end]


def _without_empty_end(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """A spreadsheet saves rows that were once in use as bare delimiters, up to a million."""
    waiting: list[pa.Table] = []  # empty rows, which count only if a filled one follows
    for table in tables:
        end = 0
        for column in table.columns:
            if end == len(table):
                break
            filled = pc.indices_nonzero(pc.not_equal(pc.utf8_trim_whitespace(column[end:]), ""))
            end += filled[-1].as_py() + 1 if len(filled) else 0
        if end:
            yield from waiting
            yield table[:end]
            waiting = []
        if end < len(table):
            waiting.append(table[end:])


def _adds_up(rows: pa.Table, whole: bool) -> bool:
    """Whether the last row holds one sure sum, or mostly sums. Unless `whole`, rows went before."""
    votes = []
    for column in rows.drop_null().combine_chunks().columns:
        survey = ColumnSurvey(Missing())
        cells = survey.add(column.chunk(0), 0)
        last = column[-1].as_py().strip()
        if last in NOT_A_NUMBER or _is_total(last):
            continue
        above, near = [], False
        if survey.numeric:
            *above, total = survey.read(cells, survey.decimal or ".").fill_null(0).to_pylist()
            near = isclose(sum(above), total, rel_tol=0.01) if whole else total > sum(above) > 0
        terms = len(above) - above.count(0)
        if terms > _FEW_TERMS and near:
            return True
        votes += [near] if terms > 1 or not near else []  # zeros add up whatever the row is
    return 2 * sum(votes) > len(votes)
