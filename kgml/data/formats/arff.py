"""Weka's ARFF, dense or sparse."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa

from kgml.data.formats.grid import GridFile, as_tables
from kgml.data.formats.layout import Layout, check_width
from kgml.data.formats.streams import find_encoding, open_text
from kgml.data.options import ReadOptions
from kgml.errors import KgmlError

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_CELL = re.compile(rf"\s*((?:\d+\s+)?(?:{_QUOTED})|[^,]*?)\s*(?:,|$)")
_NUMERIC = ("numeric", "real", "integer")


class ArffFile(GridFile):
    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path = path
        self.encoding = find_encoding(path, options.encoding)
        names: list[str] = []
        kinds: list[str] = []
        for number, line in self._lines(0):
            if line.lower().startswith("@data") and names:
                break
            attribute = _ATTRIBUTE.match(line)
            if attribute and not attribute[2].lower().startswith("relational"):
                names.append(_unquoted(attribute[1]))
                kinds.append(attribute[2])
                check_width(str(path), len(names))
            elif not line.lower().startswith("@relation"):
                raise KgmlError(
                    f"{path}, line {number}: expected '@attribute NAME TYPE' with a numeric, "
                    f"nominal, string or date type, but found {line[:60]!r}."
                )
        else:
            raise KgmlError(f"{path} has no @data line. It is empty, cut short or not ARFF.")
        self.declared_text = frozenset(
            i for i, kind in enumerate(kinds) if not kind.lower().startswith(_NUMERIC)
        )
        # A sparse row leaves out zeros, and zero stands for a nominal column's first level.
        self.zeros = [
            _unquoted(_split(kind[1:].rpartition("}")[0])[0]) if kind[0] == "{" else "0"
            for kind in kinds
        ]
        options = replace(options, missing=("?", *options.missing))  # NA is a level here
        super().__init__(path, options, Layout(number, len(names), [*range(len(names))], names))

    def _lines(self, skip: int) -> Iterator[tuple[int, str]]:
        with open_text(self.path, self.encoding) as stream:
            for number, line in islice(enumerate(map(str.strip, stream), 1), skip, None):
                if line and not line.startswith("%"):
                    yield number, line

    def _cells(self) -> Iterator[pa.Table]:
        rows = (self._row(number, line) for number, line in self._lines(self.layout.skip))
        return as_tables(rows, self.width)

    def _row(self, number: int, line: str) -> list[str]:
        if line.startswith("{") and line.endswith("}"):
            row = list(self.zeros)
            for entry in filter(None, _split(line[1:-1])):
                position, _, value = entry.partition(" ")
                if not position.isdecimal() or int(position) >= self.width:
                    raise KgmlError(
                        f"{self.path}, line {number}: {entry[:60]!r} does not start with the "
                        f"position of an attribute, from 0 to {self.width - 1}."
                    )
                row[int(position)] = _unquoted(value.strip())
            return row
        row = [_unquoted(cell) for cell in _split(line)]
        if len(row) != self.width:
            raise KgmlError(
                f"{self.path}, line {number} has {len(row)} values for {self.width} attributes: "
                f"{line[:80]!r}. Give one value for each, with ? for a missing one."
            )
        return row


def _split(line: str) -> list[str]:
    if "'" not in line and '"' not in line:
        return [cell.strip() for cell in line.split("," if "," in line else "\t")]
    cells: list[str] = _CELL.findall(line)
    return cells if line.endswith(",") else cells[:-1]


def _unquoted(cell: str) -> str:
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    escapes = {"n": "\n", "r": "\r", "t": "\t"}
    return re.sub(r"\\(.)", lambda found: escapes.get(found[1], found[1]), cell[1:-1])
