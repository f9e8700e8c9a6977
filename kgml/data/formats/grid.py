"""A file of text cells, surveyed once so that each column has one type in every chunk."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgml.data.formats.cells import ColumnSurvey
from kgml.data.formats.layout import Layout, is_footnote
from kgml.data.formats.source import Reading, chunk_rows, regroup, require_numbers, to_frame
from kgml.data.formats.streams import checksum_of
from kgml.data.options import ReadOptions
from kgml.errors import KgmlError

log = logging.getLogger(__name__)

KEPT_BYTES = 64 << 20  # a file with less text than this is parsed only once
_TOTALS = ("total", "totals", "grand total", "sum")


class GridFile(ABC):
    """What delimited text, workbooks and ARFF share. Each brings its layout and its cells."""

    declared_text: frozenset[int] = frozenset()
    assumed_decimal: str | None = "."  # for numbers that read both ways, if nothing settles them

    def __init__(self, path: Path, options: ReadOptions, layout: Layout) -> None:
        self.path, self.options, self.layout = path, options, layout
        self.name, self.names, self.width = str(path), layout.names, len(layout.used)
        self._kept: list[pa.Table] | None = None
        self._noted: set[str] = set()

    @abstractmethod
    def _cells(self) -> Iterator[pa.Table]:
        """The rows below the header, as `layout.width` columns of strings."""

    def _rows(self) -> Iterator[pa.Table]:
        if self._kept is not None:
            return iter(self._kept)
        size = chunk_rows(self.width)
        chunks = enumerate(regroup(map(self._tidy, self._cells()), size))
        return (
            rows if i or len(rows) == size else self._without_footer(rows) for i, rows in chunks
        )

    def _without_footer(self, rows: pa.Table) -> pa.Table:
        """A small table without its footnotes, or a last "Total" that is the sum of the others."""
        last = [column[-1].as_py().strip() for column in rows.columns]
        while len(rows) > 1 and len(last) > 1 and is_footnote(last) and not any(last[1:]):
            self._note(f"passed over the note {last[0][:60]!r}.")
            rows = rows[:-1]
            last = [column[-1].as_py().strip() for column in rows.columns]
        if next(filter(None, last)).strip(" :").casefold() not in _TOTALS:
            return rows
        for cells in rows.columns:
            survey = ColumnSurvey(self.options.missing)
            survey.add(cells, 0)
            if survey.numeric:
                numbers = survey.as_numbers(cells, survey.decimal or ".").to_numpy()
                if np.isclose(np.nansum(numbers[:-1]), numbers[-1], rtol=0.01, atol=0):
                    self._note("passed over the last row, which is a total.")
                    return rows[:-1]
        return rows

    def _tidy(self, cells: pa.Table) -> pa.Table:
        """Drop empty rows, and the header where joining files has repeated it."""
        cells = cells.select(self.layout.used)
        for filler in ([""] * self.width, self.names):
            if filler is None:
                continue
            same = pa.repeat(True, len(cells))
            for column, text in zip(cells.columns, filler, strict=True):
                same = pc.and_(same, pc.equal(pc.utf8_trim_whitespace(column), text))
                if not pc.any(same).as_py():
                    break
            else:
                # Scores pasted back beside such a file would no longer line up with its rows.
                if pc.any(pc.and_not(same[:-1], same[1:])).as_py():
                    what = "repeated headers" if any(filler) else "empty rows"
                    self._note(f"passed over {what} among the others.")
                cells = cells.filter(pc.invert(same))
        return cells

    @cached_property
    def _survey(self) -> tuple[int, list[ColumnSurvey]]:
        surveys = [ColumnSurvey(self.options.missing) for _ in range(self.width)]
        n_rows = size = 0
        kept: list[pa.Table] = []
        for rows in self._rows():
            for survey, cells in zip(surveys, rows.columns, strict=True):
                survey.add(cells, n_rows)
            n_rows, size = n_rows + len(rows), size + rows.nbytes
            kept = [*kept, rows] if size <= KEPT_BYTES else []
        self._kept = kept if size <= KEPT_BYTES else None
        return n_rows, surveys

    @property
    def n_rows(self) -> int:
        return self._survey[0]

    @cached_property
    def checksum(self) -> str:
        return checksum_of([self.path])

    def mostly_numbers(self) -> set[int]:
        found = {i for i, survey in enumerate(self._survey[1]) if survey.mostly_numbers}
        return found - self.declared_text

    def chunks(self, reading: Reading) -> Iterator[pd.DataFrame]:
        surveys = self._survey[1]
        decimals = {}
        for i, (name, survey) in enumerate(zip(reading.names, surveys, strict=True)):
            if i in reading.numbers:
                require_numbers(self.name, name, survey)
            if i in reading.numbers or (
                survey.numeric and i not in reading.text | self.declared_text
            ):
                decimals[i] = self._decimal(name, survey)
            elif survey.has_na and survey.words and survey.na_is_a_code and not survey.missing:
                self._note(f"NA in column {name!r} is read as a code. If it is not: --missing NA.")
        gaps = {i for i, survey in enumerate(surveys) if survey.gaps}
        for rows in self._rows():
            columns = [
                survey.as_numbers(cells, decimals[i]) if i in decimals else survey.as_text(cells)
                for i, (survey, cells) in enumerate(zip(surveys, rows.columns, strict=True))
            ]
            yield to_frame(columns, reading.names, gaps)

    def _decimal(self, name: str, survey: ColumnSurvey) -> str:
        """The column's own evidence, then the user's word, then the rest of the file."""
        if decimal := survey.decimal or self.options.decimal or (None if survey.marks else "."):
            return decimal
        elsewhere = {other.decimal for other in self._survey[1] if other.numeric and other.decimal}
        if len(elsewhere) == 1:
            return elsewhere.pop()
        mark, example = next(iter(survey.marks.items()))
        if self.assumed_decimal is None:
            raise KgmlError(
                f"{self.name}, column {name!r}: in {example!r}, {mark!r} could mark decimals or "
                "thousands. Say which mark is the decimal one: --decimal . or --decimal ,"
            )
        if mark != self.assumed_decimal:
            self._note(f"in column {name!r}, {example!r} is read as thousands (see --decimal).")
        return self.assumed_decimal

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            log.info("%s: %s", self.name, text)


def as_tables(rows: Iterable[Sequence[str]], width: int) -> Iterator[pa.Table]:
    """Rows that were parsed in Python, `width` cells each, in Arrow's columns."""
    rows = iter(rows)
    while batch := list(islice(rows, max(1, 500_000 // width))):
        columns = [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]
        yield pa.table(columns, names=[str(position) for position in range(width)])
