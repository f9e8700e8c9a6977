"""The choices that settle what a file leaves open."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Self

from kgml.data.markers import Missing
from kgml.data.spellings import find_name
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
        missing: Cells that mean "missing". Among text they replace the usual markers. One written
            "COL=CODE" holds for that column alone, beside them; "COL=" turns them off there.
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
        mark = self.delimiter_character
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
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

    def missing_in(self, names: Sequence[str]) -> tuple[Missing, ...]:
        """The missing codes of each of these columns."""
        general = [text for text in self.missing if "=" not in text]
        codes = {name: list(general) for name in names} if self.missing else {}
        for text in self.missing:
            found = column_and_code(text, names)
            if found:
                codes[found[0]].append(found[1])
            elif "=" in text:  # another file's column, or a marker such as <=LOD
                for own in codes.values():
                    own.append(text)
        lists = (tuple(codes.get(name, ())) for name in names)
        return tuple(Missing(own, usual=not general and "" not in own) for own in lists)

    def for_file(self, path: Path) -> Self:
        return self

    def is_named(self, option: str, path: Path) -> bool:
        """Whether `option` is known to be meant for this file, and not for another."""
        return True

    def for_headed_file(self, path: Path) -> Self:
        """The choices that suit a side file with names of its own, such as marginals."""
        shared = replace(self, columns=(), skip_rows=0)
        return replace(shared, header=None if shared.for_file(path).columns else True)


@dataclass(frozen=True)
class Reading:
    """Each column's name and missing codes, and the positions whose type is not left to a guess."""

    names: tuple[str, ...]
    missing: tuple[Missing, ...]
    text: frozenset[int] = frozenset()
    numbers: frozenset[int] = frozenset()
    every_row: bool = False  # even one with nothing in any cell
    copied: frozenset[int] = frozenset()  # positions to give as they are stored
    labels: Mapping[int, Mapping[str, str]] = field(default_factory=dict)  # to replace a file's own


def column_and_code(text: str, names: Sequence[str]) -> tuple[str, str] | None:
    """COL=CODE, split where a column's name ends: either may hold "=" itself."""
    splits = ((find_name(names, head), rest.strip()) for head, rest in _splits(text))
    return next(((name, code) for name, code in splits if name is not None), None)


def without_column(codes: Iterable[str], names: Sequence[str]) -> list[str]:
    """Those written COL=CODE whose column is not among `names`. A marker such as <=1 is none."""
    return [x for x in codes if re.match(r"[^=]*\w[^=]*=", x) and not column_and_code(x, names)]


def _splits(text: str) -> list[tuple[str, str]]:
    return [(text[: sign.start()], text[sign.end() :]) for sign in re.finditer("(?<=.)=", text)]


@dataclass(frozen=True, repr=False)
class CommandOptions(ReadOptions):
    """A command's flags. Those written FILE=VALUE are in `by_file`, and overrule the others."""

    by_file: Mapping[Path, Mapping[str, Any]] = field(default_factory=dict)

    @classmethod
    def parse(cls, flags: Mapping[str, Iterable[str]], header: bool | None = None) -> Self:
        """From the texts that were given to each flag."""
        given: dict[Path | None, dict[str, Any]] = {None: {"header": header}}
        for option, texts in flags.items():
            for text in texts:
                named = ((Path(head).expanduser(), rest) for head, rest in _splits(text))
                file, value = next(
                    ((p.resolve(), x) for p, x in named if _is_file(p)), (None, text)
                )
                own, flag = given.setdefault(file, {}), f"--{option.replace('_', '-')}"
                if option == "missing":
                    own[option] = (*own.get(option, ()), value)
                elif file is None and re.match(r"[^=,]+\.[A-Za-z]\w{1,6}=", text):
                    raise KgmlError(f"{flag} is {text!r}, but there is no such file.")
                else:
                    parsed = _parsed(option, value)
                    if own.setdefault(option, parsed) != parsed:
                        raise KgmlError(f"{flag} has two values. For one file, write FILE=VALUE.")
        by_file = {file: own for file, own in given.items() if file is not None}
        for own in by_file.values():
            ReadOptions(**own)  # refuses a senseless value
        return cls(**given[None], by_file=by_file)

    def for_file(self, path: Path) -> Self:
        own = self.by_file.get(path.resolve(), {})
        return replace(self, **{**own, "missing": (*self.missing, *own.get("missing", ()))})

    def is_named(self, option: str, path: Path) -> bool:
        return option in self.by_file.get(path.resolve(), {})

    def __repr__(self) -> str:
        """Runs record this, so without FILE=VALUE it is that of the same `ReadOptions`."""
        shared = ReadOptions(
            **{each.name: getattr(self, each.name) for each in fields(ReadOptions)}
        )
        return repr(shared) + "".join(f" {file.name}={own}" for file, own in self.by_file.items())


def _is_file(path: Path) -> bool:
    """A folder counts if it holds parts, so that a column may share another folder's name."""
    with suppress(OSError):  # as for a name that is too long
        return path.is_file() or (path.is_dir() and any(path.rglob("*.p*q*")))
    return False


def _parsed(option: str, value: str) -> object:
    if option == "columns":
        return tuple(name.strip() for name in value.split(","))
    if option == "skip_rows":
        if not re.fullmatch(r"-?[0-9]{1,9}", value):
            raise KgmlError(f"--skip-rows is {value!r}. Give a number of lines, or FILE=N.")
        return int(value)
    return value
