"""The choices that settle what a file leaves open."""

import codecs
from dataclasses import dataclass, replace
from typing import Self

from kgml.errors import KgmlError

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """How to read text files and workbooks. Whatever is left out is worked out from the file.

    One set serves all the files of a command, so each choice yields where a file is plain about
    the matter: a byte-order mark beats `encoding`, and 1.5 is one and a half under any `decimal`.

    Attributes:
        header: Whether the first row holds names. Without names, columns are c1, c2, ...
        columns: Names for a file that has none. With `header=True` they replace the file's.
        delimiter: One character, or comma, semicolon, tab, pipe or space.
        encoding: A Python codec name.
        decimal: "." or ",", for numbers such as 1,234 that read both ways.
        missing: Cells that mean "missing". Among text they replace the usual markers.
        sheet: The name of a workbook's sheet, or its position from 1.
        skip_rows: Lines to pass over at the top.
    """

    header: bool | None = None
    columns: tuple[str, ...] = ()
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    sheet: str | None = None
    skip_rows: int = 0

    def __post_init__(self) -> None:
        if (mark := self.delimiter_character) is not None and (
            len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'
        ):
            raise KgmlError(
                f"--delimiter is {mark!r}. Give one character, or one of {', '.join(DELIMITERS)}."
            )
        if self.decimal not in (None, ".", ","):
            raise KgmlError(f"--decimal is {self.decimal!r}. Give '.' or ','.")
        if self.skip_rows < 0:
            raise KgmlError(f"--skip-rows is {self.skip_rows}. Give 0 or more.")
        if not all(name.strip() for name in self.columns):
            raise KgmlError("--columns has an empty name. Give one name for each column.")
        try:
            codecs.lookup(self.encoding or "utf-8")
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise KgmlError(
                f"--encoding is {self.encoding!r}, which is unknown. Try utf-8, utf-16 or cp1252."
            ) from None

    @property
    def delimiter_character(self) -> str | None:
        if self.delimiter is None:
            return None
        return (DELIMITERS | {"\\t": "\t"}).get(self.delimiter.lower(), self.delimiter)

    def for_headed_file(self) -> Self:
        """The choices that also suit a side file with names of its own, such as marginals."""
        return replace(self, header=None, columns=(), skip_rows=0)
