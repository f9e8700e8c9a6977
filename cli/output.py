"""Results on stdout. Whatever a user named a column or a level is printed as that text."""

import json
import math
import os
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_NUMBER = re.compile(r"[-+±]?[\d.,]+( ?%|x)?( .*)?|-?")
# A file or a pipe has no width, and a figure broken over two lines cannot be searched for.
_UNBOUNDED_WIDTH = 10_000


def say(text: str = "") -> None:
    """Print a line as it is, apart from control characters, which are shown by their codes."""
    print(_visible(text))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None
) -> None:
    """Print cells as plain text, with columns of numbers aligned to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [["" if cell is None else _visible(str(cell)) for cell in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(header):
        numeric = position > 0 and all(_NUMBER.fullmatch(row[position]) for row in cells)
        table.add_column(
            Text(_visible(name)), justify="right" if numeric else "left", overflow="fold"
        )
    for row in cells:
        table.add_row(*map(Text, row))
    if title:
        say(title)
    console = Console(width=None if sys.stdout.isatty() else _UNBOUNDED_WIDTH)
    with console.capture() as capture:
        console.print(table)
    print("\n".join(line.rstrip() for line in capture.get().splitlines()))


def print_json(result: Mapping[str, Any] | Sequence[Any]) -> None:
    """Print strict JSON: numpy values and paths become plain ones, NaN and infinities null."""
    print(json.dumps(_plain(result), indent=2, allow_nan=False))


def _visible(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
