"""Numbers and tables as plain text, and results as strict JSON."""

import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import starmap
from typing import Any

from rich.cells import cell_len

SHOWN_DIGITS = 6  # more than any figure of a report deserves


def times(factor: float) -> str:
    """Two significant digits, which is all that a factor's interval supports."""
    return (
        f"{factor:.1f}" if factor < 9.95 else f"{round(factor, 1 - int(math.log10(factor))):,.0f}"
    )


def amount_form(size: float, digits: int = 4) -> str:
    """The format that shows so many significant digits of an amount of this `size`."""
    places = digits - 1 - math.floor(math.log10(abs(size))) if 0 < abs(size) < math.inf else 0
    return f"z,.{max(places, 0)}f"


def amount(value: float) -> str:
    return format(value, amount_form(value))


def aligned(
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    flush_left: Collection[int] = (0,),
    indent: str = "  ",
) -> list[str]:
    """A table's lines. Columns at the positions `flush_left` are so, and the others right."""
    cells = [header, *rows]
    # In a terminal's cells, of which a Chinese character takes two.
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def padded(position: int, text: str) -> str:
        spaces = " " * (widths[position] - cell_len(text))
        return text + spaces if position in flush_left else spaces + text

    return [indent + "   ".join(starmap(padded, enumerate(row))).rstrip() for row in cells]


def strict_json(found: Mapping[str, Any], digits: int | None = None) -> dict[str, Any]:
    """Each value as `plain_value` gives it."""
    return {str(key): plain_value(value, digits) for key, value in found.items()}


def plain_value(value: Any, digits: int | None = None) -> Any:
    """In JSON's own types, with None for what is NaN or infinite.

    With `digits`, floats keep so many significant ones.
    """
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    if isinstance(value, Mapping):
        return strict_json(value, digits)
    if isinstance(value, list | tuple):
        return [plain_value(item, digits) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, float) and digits is not None:
        return float(f"{value:.{digits}g}")
    return value


def quoted(tables: list[str]) -> str:
    return " and ".join(f"“{name}”" for name in tables)
