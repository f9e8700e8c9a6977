"""Conventions of text files: cells that mean "missing", code fences, the quote before formulas."""

import re
from collections.abc import Set
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

MISSING_MARKERS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N"}
)
# Among words these can be real answers, but among numbers they cannot.
NOT_A_NUMBER = MISSING_MARKERS | {
    *("-", "--", "\u2013", "\u2014", ".", "..", "na", "n.a.", "None", "none", "NAN", "Null"),
    *("#DIV/0!", "#NUM!", "#REF!", "#VALUE!"),
}
# The line that Markdown puts above and below a file that was copied from a page or a chat.
CODE_FENCE = r"`{3,}\w*"


@dataclass(frozen=True)
class Missing:
    """The user's codes for a missing cell in one column."""

    codes: tuple[str, ...] = ()
    usual: bool = True  # whether MISSING_MARKERS hold among text too

    def mask(self, values: pd.Series) -> pd.Series:
        """A code that is a number also covers its other spellings: -999 covers -999.0."""
        numbers = [float(x.replace(",", ".")) for x in self.codes if _NUMBER.fullmatch(x)]
        if values.dtype.kind in "iuf" and numbers:
            if values.dtype.kind != "f":  # nullable even without a gap, so that all chunks agree
                values = values.convert_dtypes()
            return values.mask(
                values.isin(np.array(numbers, "f4" if values.dtype == "f4" else "f8"))
            )
        if values.dtype.kind != "O" or not self.codes:
            return values
        whole = [f"{x:.0f}{zeros}" for x in numbers if x % 1 == 0 for zeros in ("", ".0", ".00")]
        markers = {*self.codes, *whole}
        if isinstance(values.dtype, pd.StringDtype) and _all_longer(pa.array(values), markers):
            return values
        marked = values.isin(markers)
        return values.mask(marked) if marked.any() else values


_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})([.,][0-9]+)?")
BLANKS = Missing(("", " ", "?", " ?", "? ", " ? "))  # as pandas leaves them, reading a text file


def _all_longer(cells: pa.Array, markers: Set[str]) -> bool:
    """A quick way to see that none of the cells is a marker."""
    shortest: int = pc.min(pc.binary_length(cells)).as_py() or 0
    return shortest > max(map(len, map(str.encode, markers)))


def blank_out(cells: pa.Array, markers: Set[str]) -> pa.Array:
    if not markers or _all_longer(cells, markers):
        return cells
    marked = pc.is_in(cells, pa.array(markers, cells.type))
    return pc.if_else(marked, None, cells) if pc.any(marked).as_py() else cells


def tidied(cells: pa.Array) -> pa.Array:
    """Without padding, and without the quote that `escape_formulas` adds."""
    # As signed bytes, every kind of space lies below the quote. Most columns have neither.
    if np.frombuffer(cells.buffers()[2] or b"", np.int8).min(initial=127) > ord("'"):
        return cells
    cells = pc.utf8_trim_whitespace(cells)
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.if_else(_risky(cells, "'"), pc.utf8_slice_codeunits(cells, 1), cells)


# A sign alone or before a plain number is harmless, and classes such as -1 and + stay as they are.
_FORMULA = r"'*([=@\t\r]|[+-].*[^0-9., \n])"
_SIGNED_NUMBER = r"^'*[+-][0-9.,]+[eE][+-]?[0-9]+$"


def _risky(cells: pa.Array, prefix: str) -> pa.Array:
    formula = pc.match_substring_regex(cells, f"(?s)^{prefix}{_FORMULA}")
    return pc.and_not(formula, pc.match_substring_regex(cells, _SIGNED_NUMBER))


def escape_formulas(cells: pa.Array) -> pa.Array:
    """Put a quote before each cell that a spreadsheet would run. Reading takes it off again."""
    risky = _risky(cells, "")
    if not pc.any(risky).as_py():
        return cells
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
