"""CSV and its kin. Arrow parses each block of lines; Python takes the irregular ones."""

import csv
import io
import logging
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from kgml.data.formats.cells import is_number
from kgml.data.formats.grid import GridFile, as_tables
from kgml.data.formats.layout import Record, find_layout, first_filled, is_footnote, usual_width
from kgml.data.formats.streams import find_encoding, open_text
from kgml.data.options import DELIMITERS, ReadOptions
from kgml.errors import KgmlError

log = logging.getLogger(__name__)

BLOCK_CHARACTERS = 4 << 20
MAX_LINE = 4 << 20
_HEAD_CHARACTERS = 1 << 19


class DelimitedFile(GridFile):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.encoding = find_encoding(path, options.encoding)
        skip, head = next(self._blocks(options.skip_rows, _HEAD_CHARACTERS), (0, ""))
        declared = re.match(r'"?sep=(.)"?\n', head)  # Excel's own hint
        if declared:
            skip, head = skip + 1, head[declared.end() :]
        given = declared[1] if declared else options.delimiter_character
        self.delimiter = given if given and given in head else _find_delimiter(head)
        if given and given != self.delimiter:
            log.info("%s has no %r, so its delimiter is worked out.", path, given)
        if self.delimiter != ",":
            self.assumed_decimal = None
        records = first_filled(self._records(head, skip))
        super().__init__(path, options, find_layout(str(path), records, options))

    def _blocks(self, skip: int, size: int) -> Iterator[tuple[int, str]]:
        """Runs of whole rows, each with the number of lines before it."""
        with open_text(self.path, self.encoding) as stream:
            deque(islice(stream, skip), maxlen=0)
            while block := stream.read(size):
                rest = stream.readline(MAX_LINE)
                if len(rest) == MAX_LINE:
                    raise KgmlError(
                        f"{self.path} has a line past the limit of {MAX_LINE:,} characters. "
                        "Check that it is a table, with one row on each line."
                    )
                lines = [block, rest]
                if '"' in block + rest and (block + rest).count('"') % 2:
                    # A quoted cell may run on. A stray quote, as in 5", never closes.
                    for line in islice(stream, 10_000):
                        lines.append(line)
                        if line.count('"') % 2:
                            break
                block = "".join(lines)
                yield skip, block.removesuffix("\x1a")
                skip += block.count("\n")

    def _records(self, block: str, skip: int) -> Iterator[Record]:
        lines = io.StringIO(block).readlines()
        start = 0
        try:
            for end, cells in _split(lines, self.delimiter):
                if end > start + 1:  # an open quote would swallow rows without a word
                    spanned = (line.rstrip() + "\n" for line in lines[start:end])
                    list(_split(spanned, self.delimiter, strict=True))
                start = end
                if any(cells) or len(cells) > 1:
                    yield Record(skip + end, cells)
        except csv.Error as error:
            raise KgmlError(
                f"{self.path}, line {skip + start + 1}: a quote is not closed, or a cell is past "
                f"the limit of {csv.field_size_limit():,} characters ({error}). Correct that line."
            ) from error

    def _cells(self) -> Iterator[pa.Table]:
        for skip, block in self._blocks(self.layout.skip, BLOCK_CHARACTERS):
            if (table := self._regular(block)) is not None:
                yield table
            else:
                rows = filter(None, map(self._checked, self._records(block, skip)))
                yield from as_tables(rows, self.layout.width)

    def _regular(self, block: str) -> pa.Table | None:
        quoted = '"' in block
        if not block or self.delimiter == " " or (quoted and f'{self.delimiter} "' in block):
            return None
        names = [str(position) for position in range(self.layout.width)]
        content = block.encode()
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(content),
                pyarrow.csv.ReadOptions(
                    column_names=names, use_threads=False, block_size=len(content) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), check_utf8=False
                ),
            )
        except pa.ArrowInvalid:
            return None
        if quoted and (len(table) != block.count("\n") + (block[-1] != "\n") or '  "' in block):
            return None
        return table

    def _checked(self, record: Record) -> list[str]:
        """The row at the table's width, or no cells for a footnote."""
        cells, width, needed = record.cells, self.layout.width, self.layout.used[-1] + 1
        if any(cells) and (len(cells) < needed or any(cells[width:])):
            shown = self.delimiter.join(cells)
            if is_footnote(cells):
                self._note(f"passed over the note on line {record.line}: {shown[:60]!r}.")
                return []
            fix = (
                f"Put quotes around any cell that holds {self.delimiter!r}."
                if len(cells) > width
                else "Complete the line or remove it; the file may have been cut short."
            )
            raise KgmlError(
                f"{self.path}, line {record.line} has {len(cells)} cell(s) where the table has "
                f"{needed}: {shown[:80]!r}. {fix}"
            )
        return (cells + [""] * width)[:width] if len(cells) != width else cells


def _split(lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[Record]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    for cells in reader:
        yield Record(reader.line_num, [cell.strip() for cell in cells])


def _find_delimiter(head: str) -> str:
    """The character that cuts the most rows alike, the row of names among them."""
    lines = list(islice(io.StringIO(head), 200))

    def merit(delimiter: str) -> tuple[float, ...]:
        try:
            records = [record for record in _split(lines, delimiter) if any(record.cells)]
        except csv.Error:
            return (0.0,)
        if not records or (width := usual_width(records)) == 1:
            return (0.0,)
        alike = [record.cells for record in records if len(record.cells) == width]
        if delimiter == " " and any(mark in "".join(alike[0]) for mark in ",;|"):
            return (0.0,)
        share = len(alike) / len(records)
        if share <= 0.5 and len(records) > 4:
            return (0.0,)
        # Decimal commas can cut rows evenly too, but they leave the true delimiter in the cells.
        cells = [cell for row in alike[:20] for cell in row if not is_number(cell)]
        clean = not any(mark in cell for cell in cells[: 2 * width] for mark in ";\t|")
        return (float(delimiter != " "), share + 0.2 * clean, width)

    return max(DELIMITERS.values(), key=merit)
