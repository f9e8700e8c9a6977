"""A reader flag acts on one of a command's files, or is refused."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from kgml.data.formats.readers import READERS, column_names, open_file
from kgml.data.formats.streams import existing, file_format
from kgml.data.options import CommandOptions, ReadOptions, without_column
from kgml.errors import KgmlError, suggestion

_APPLIES_TO = {
    "header": {"delimited", "workbook"},
    "columns": {"delimited", "workbook"},
    "skip_rows": {"delimited", "workbook"},
    "delimiter": {"delimited"},
    "encoding": {"delimited", "ARFF", "Stata", "SPSS"},
    "decimal": {"delimited", "workbook", "ARFF"},
    "missing": set(READERS),
    "sheet": {"workbook"},
}


def check_options(options: ReadOptions, paths: Iterable[str | os.PathLike[str]]) -> None:
    """Refuse an option that applies to none of a command's files, or not to the one it names."""
    files = [Path(path).expanduser() for path in paths]
    shared = {
        f.name: getattr(options, f.name)
        for f in fields(ReadOptions)
        if getattr(options, f.name) != f.default
    }
    _check_given(shared, options, files, "this command reads none")
    for file, own in options.by_file.items() if isinstance(options, CommandOptions) else ():
        same = [path for path in files if path.resolve() == file]
        if not same:
            hint = suggestion(file.name, map(str, files)) if files else "Leave it out."
            raise KgmlError(
                f"A flag names {file.name}, which is not one of the tables that this command "
                f"reads. {hint}"
            )
        _check_given(own, options, same, f"{same[0]} is not one")


def _check_given(
    given: Mapping[str, Any], options: ReadOptions, files: list[Path], otherwise: str
) -> None:
    formats = {file_format(existing(path)) for path in files} if given else set()
    for option, value in given.items():
        if not _APPLIES_TO[option] & formats:
            flag = "no-header" if value is False else option.replace("_", "-")
            kinds = " and ".join(sorted(_APPLIES_TO[option], key=str.lower))
            raise KgmlError(f"--{flag} applies to {kinds} files, and {otherwise}. Leave it out.")
    unknown, names = without_column(given.get("missing", ()), ()), list[str]()
    for path in files:
        if unknown:
            own = options.for_file(path)
            names += column_names(open_file(path, own), own)
            unknown = without_column(unknown, [*dict.fromkeys(names)])
    if unknown:
        name = unknown[0].split("=")[-2]
        raise KgmlError(
            f"--missing is {unknown[0]!r}, but there is no such column or file. "
            f"{suggestion(name, [*names, *map(str, files)])}"
        )
