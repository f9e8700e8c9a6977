"""Conventions of text files: the cells that mean "missing", and the quote that defuses formulas."""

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


def unescape_formulas(cells: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.if_else(_risky(cells, "'"), pc.utf8_slice_codeunits(cells, 1), cells)
