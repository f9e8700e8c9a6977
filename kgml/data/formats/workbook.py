"""One sheet of an Excel workbook."""

import datetime
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from kgml.data.formats.grid import GridFile, as_tables
from kgml.data.formats.layout import Record, find_layout, first_filled
from kgml.data.formats.streams import open_bytes
from kgml.data.options import ReadOptions
from kgml.errors import KgmlError, suggestion


class WorkbookFile(GridFile):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        with _open_book(path) as book:
            sheet = _choose_sheet(book, path, options.sheet)
            self.sheet = sheet.title
            head = first_filled(_records(sheet, options.skip_rows))
        width = max((len(record.cells) for record in head), default=0)
        head = [Record(line, _padded(cells, width)) for line, cells in head]
        super().__init__(path, options, find_layout(str(path), head, options))

    def _cells(self) -> Iterator[pa.Table]:
        with _open_book(self.path) as book:
            records = _records(book[self.sheet], self.layout.skip)
            yield from as_tables(map(self._checked, records), self.layout.width)

    def _checked(self, record: Record) -> list[str]:
        if len(record.cells) > self.layout.width:
            raise KgmlError(
                f"{self.path}, row {record.line}: {record.cells[-1][:60]!r} lies to the right of "
                "the table. Remove it, or give its column a name."
            )
        return _padded(record.cells, self.layout.width)


def _padded(cells: list[str], width: int) -> list[str]:
    return cells + [""] * (width - len(cells))


@contextmanager
def _open_book(path: Path) -> Iterator[Any]:
    import openpyxl

    with open_bytes(path) as stream:
        try:
            with warnings.catch_warnings(action="ignore"):  # about styles, which we do not read
                book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            yield book
        except KgmlError:
            raise
        except (KeyError, SyntaxError, ValueError) as error:
            raise KgmlError(f"{path} is not a whole workbook ({error}). Save it again.") from error


def _choose_sheet(book: Any, path: Path, wanted: str | None) -> Any:
    sheets = book.worksheets
    titles = [sheet.title for sheet in sheets]
    if wanted is None:
        filled = [s for s in sheets if s.sheet_state == "visible" and first_filled(_records(s, 0))]
        if len(filled) > 1:
            names = ", ".join(repr(sheet.title) for sheet in filled)
            raise KgmlError(f"{path} has several sheets ({names}). Choose one with --sheet.")
        return (filled or sheets)[0]
    by_name = {str(i): sheet for i, sheet in enumerate(sheets, 1)}
    by_name |= {sheet.title.casefold(): sheet for sheet in sheets}
    if wanted.casefold() not in by_name:
        raise KgmlError(f"{path} has no sheet {wanted!r}. {suggestion(wanted, titles)}")
    return by_name[wanted.casefold()]


def _records(sheet: Any, skip: int) -> Iterator[Record]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the table short
    for line, row in enumerate(sheet.iter_rows(min_row=skip + 1), skip + 1):
        cells = [_text(cell) for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        yield Record(line, cells)


def _text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    if type(value) is int and set(cell.number_format) == {"0"}:
        return str(value).zfill(len(cell.number_format))  # a code shown as 007
    return str(value).strip()
