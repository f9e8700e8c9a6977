"""A file of text cells, surveyed once so that each column has one type in every chunk."""

import logging
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, repeat
from operator import call
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgml.data.formats.cells import ColumnSurvey, Stored
from kgml.data.formats.layout import Layout, is_footnote, without_footer
from kgml.data.formats.source import Source, Spool, regroup, to_frame
from kgml.data.markers import MISSING_MARKERS, blank_out, tidied
from kgml.data.options import Reading, ReadOptions
from kgml.errors import KgmlError

log = logging.getLogger(__name__)


class GridFile(Source):
    """What delimited text, workbooks and ARFF share. Each brings its layout and its cells."""

    stored: Sequence[Stored] = ()  # for each column, if the format has types
    assumed_decimal: str | None = "."  # for numbers that read both ways
    fault = ""  # what is wrong with the first line that is no row

    def __init__(self, path: Path, options: ReadOptions, layout: Layout) -> None:
        super().__init__(str(path), layout.names, len(layout.used), [path])
        self.options, self.layout = options, layout
        self._surveys: dict[object, tuple[Spool, list[ColumnSurvey]]] = {}
        self._spelt = set[int]()  # the columns that some pass has wanted as text

    @abstractmethod
    def _cells(self) -> Iterator[pa.Table]:
        """The used columns below the header. A line that is no row has nulls after its text."""

    def _rows(self, every_row: bool) -> Iterator[pa.Table]:
        for rows in without_footer(self.name, self._cells(), self.chunk_rows):
            last = rows.columns[-1]
            if last.null_count:
                for line in rows[0].filter(last.is_null()).drop_null().to_pylist():
                    if not is_footnote(line):
                        raise KgmlError(self.fault)
                    log.info("%s: passed over the note %r.", self.name, line[:60])
                # In a table of one column, a blank line is a missing cell.
                rows = rows.drop_null() if self.width > 1 else pa.table({"0": last.fill_null("")})
            rows = rows if every_row else self._without(rows, [""] * self.width, "empty rows")
            yield self._without(rows, self.names, "repeated headers") if self.names else rows

    def _without(self, rows: pa.Table, cells: list[str], what: str) -> pa.Table:
        same = pa.repeat(True, len(rows))
        for column, text in zip(rows.columns, cells, strict=True):
            same = pc.and_(same, pc.equal(pc.utf8_trim_whitespace(column), text))
            if not pc.any(same).as_py():
                return rows
        if pc.any(pc.and_not(same[:-1], same[1:])).as_py():
            log.info("%s: passed over %s among the others.", self.name, what)
        return rows.filter(pc.invert(same))

    def _survey(self, reading: Reading) -> tuple[Spool, list[ColumnSurvey]]:
        """Kept for later passes, until one wants as text a column that was kept as numbers."""
        self._spelt |= reading.text | reading.copied
        key = reading.every_row, reading.missing
        if key not in self._surveys or any(self._surveys[key][1][i].parsed for i in self._spelt):
            kept = Spool(lambda: regroup(self._rows(reading.every_row), self.chunk_rows))
            surveys = [*map(ColumnSurvey, reading.missing, self.stored or repeat(None))]
            for rows in kept.make():
                columns = enumerate(column.chunk(0) for column in rows.columns)
                kept.add([surveys[i].add(x, kept.n_rows, i in self._spelt) for i, x in columns])
            self._surveys[key] = kept, surveys
        return self._surveys[key]

    def n_rows(self, reading: Reading) -> int:
        return self._survey(reading)[0].n_rows

    def mostly_numbers(self, reading: Reading) -> set[int]:
        return {i for i, survey in enumerate(self._survey(reading)[1]) if survey.mostly_numbers}

    def chunks(self, reading: Reading) -> Iterator[pd.DataFrame]:
        surveys = self._survey(reading)[1]
        shown = {s.decimal for s in surveys if s.numeric and s.decimal and s.marks}
        decimals = [self._decimal(reading, i, survey, shown) for i, survey in enumerate(surveys)]
        self._spelt |= {i for i, decimal in enumerate(decimals) if decimal is None}
        kept, surveys = self._survey(reading)
        readers = [partial(s.read, decimal=mark) for s, mark in zip(surveys, decimals, strict=True)]
        for i in reading.copied:  # as numbers only if they would be written as they were read
            back = ((readers[i](each[i]).cast(pa.string()), _copy(each[i])) for each in kept)
            if not (i in reading.numbers or surveys[i].stored) or any(a != b for a, b in back):
                readers[i] = partial(_copy)
        gaps = {i for i, survey in enumerate(surveys) if survey.gaps}
        for columns in kept:
            yield to_frame([*map(call, readers, columns)], gaps)

    def _decimal(self, reading: Reading, i: int, own: ColumnSurvey, shown: set[str]) -> str | None:
        """A column's decimal mark, or None for text. Those `shown` by others change no number."""
        place, given = f"{self.name}, column {reading.names[i]!r}", self.options.decimal
        wanted_as_text = i in reading.text and not (own.stored and i in reading.copied)
        lists = own.decimal == "," and given != "," and self.assumed_decimal in shown  # as "1,2"
        if i in reading.numbers:
            own.require_numbers(self.name, reading.names[i])
        elif wanted_as_text or lists or not own.numeric:
            if own.words and "NA" in own.gaps and own.gaps_in_text == MISSING_MARKERS - {"NA"}:
                log.info(
                    "%s: NA is read as a code, and not as missing. If it means missing, pass "
                    "--missing NA.",
                    place,
                )
            elif own.marks and not (own.words or wanted_as_text or own.stored == "text"):
                log.info("%s: %r is read as text (see --numeric).", place, min(own.marks.values()))
            return None
        if own.decimal or not own.marks:
            return own.decimal or "."
        mark, example = next(iter(own.marks.items()))
        # A command's --decimal may have been meant for another of its files.
        astray = given == "," and self.assumed_decimal and "," not in shown | {mark}
        if given and (not astray or self.options.is_named("decimal", self.parts[0])):
            return given
        # A sheet keeps 12.000 as text where its own locale could not read it, so that is no guide.
        typed = mark == "." and bool(self.stored) and own.stored != "fractions"
        if not (given or typed) and (shown != {","} if self.assumed_decimal else shown == {mark}):
            if mark == "," and self.assumed_decimal:
                log.info("%s: %r is read as thousands (see --decimal).", place, example)
            return self.assumed_decimal or mark
        raise KgmlError(
            f"{place}: in {example!r}, {mark!r} could mark decimals or thousands. Say which mark "
            f"is the decimal one: --decimal {self.name}=. or --decimal {self.name}=,"
        )


def _copy(cells: pa.Array) -> pa.Array:
    return blank_out(tidied(cells.cast(pa.string())), {""})


def as_tables(rows: Iterable[Sequence[str | None]], width: int) -> Iterator[pa.Table]:
    """Rows that were parsed in Python, `width` cells each, in Arrow's columns."""
    rows = iter(rows)
    while True:
        batch = list(islice(rows, max(1, 500_000 // width)))
        if not batch:
            return
        columns = [pa.array(column, pa.string()) for column in zip(*batch, strict=True)]
        yield pa.table(columns, names=[str(position) for position in range(width)])
