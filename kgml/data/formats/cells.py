"""What a column of text cells means: numbers in some notation, or text, and what is missing."""

import re
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from kgml.data.markers import MISSING_MARKERS, NOT_A_NUMBER, unescape_formulas

_FEW_WORDS = 5  # more kinds of word than this, and a column is text beyond doubt
_MANY_NUMBERS = 20
_SPACES = " \u00a0\u202f\u2009"
_DECORATION = f"[$€£¥₹%'\u2019{_SPACES}]"
_PLAIN_NUMBER = r"^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,3})?$"
_CODE = r"^(0[0-9]+|-?[0-9]{19,})$"  # as a number, it would lose zeros or digits


def _notation(decimal: str, thousands: str) -> str:
    point, sign = re.escape(decimal), "[-+\u2212]?"
    money = f"([$€£¥₹][{_SPACES}]?)?"
    groups = f"[1-9][0-9]{{0,2}}([{thousands}'\u2019{_SPACES}][0-9]{{3}})+"
    lakhs = f"[1-9][0-9]?([{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    digits = f"(([0-9]+|{groups}|{lakhs})({point}[0-9]*)?|{point}[0-9]+)([eE][+-]?[0-9]{{1,3}})?"
    unit = f"([{_SPACES}]?[$€£¥₹%])?"
    signed = f"({sign}{money}|{money}{sign}){digits}{unit}"
    owed = rf"\({money}{digits}{unit}\)|{money}{digits}-"  # as accountants write a negative
    return f"^({signed}|{owed}|[-+]?(?i:inf|infinity))$"


NOTATIONS = {".": _notation(".", ","), ",": _notation(",", ".")}


def is_number(cell: str) -> bool:
    return any(re.match(pattern, cell) for pattern in NOTATIONS.values())


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def _any(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.any(_matching(cells, pattern)).as_py())


def _all(cells: pa.Array, pattern: str) -> bool:
    return bool(pc.all(_matching(cells, pattern), min_count=0).as_py())


def _blank_out(cells: pa.Array, markers: frozenset[str]) -> pa.Array:
    marked = pc.is_in(cells, pa.array(markers, cells.type))
    return pc.if_else(marked, None, cells) if pc.any(marked).as_py() else cells


@dataclass
class ColumnSurvey:
    """What has been seen in one column, gathered chunk by chunk so that all chunks agree."""

    missing: tuple[str, ...] = ()  # the user's own markers
    words: dict[str, int] = field(default_factory=dict)  # a few cells that are no number, by row
    misfits: dict[str, str] = field(
        default_factory=dict
    )  # decimal mark: a number that rules it out
    marks: dict[str, str] = field(default_factory=dict)  # "." or ",": a number that holds it
    distinct_numbers: int = 0  # the most in any one chunk
    gaps: bool = False
    codes: bool = False
    plain: bool = True  # Arrow can parse the numbers as they stand
    scaled: bool = False  # by an exponent or a percent sign
    capitals: bool = True  # every word is a short code, such as DE or EMEA
    has_na: bool = False

    @property
    def _not_numbers(self) -> frozenset[str]:
        return NOT_A_NUMBER.union(self.missing)

    def add(self, cells: pa.Array, first_row: int) -> None:
        if self.wordy and not self.capitals:
            return
        distinct = pc.utf8_trim_whitespace(pc.unique(cells))
        self.has_na |= bool(pc.any(pc.equal(distinct, "NA")).as_py())
        values = _blank_out(distinct, self._not_numbers)
        self.gaps |= values.null_count > 0
        values = values.drop_null()
        if not len(values):
            return
        self.capitals = self.capitals and _all(values, "^[A-Z]{2,5}$")
        if not (plain := _all(values, _PLAIN_NUMBER)):
            numeric = pc.or_(*(_matching(values, pattern) for pattern in NOTATIONS.values()))
            for word in values.filter(pc.invert(numeric))[: _FEW_WORDS + 1].to_pylist():
                if word not in self.words and not self.wordy:
                    row = pc.index(pc.utf8_trim_whitespace(cells), word).as_py()
                    self.words[word] = first_row + row
            values = values.filter(numeric)
            self.plain = False
        self._add_numbers(values, plain)

    def _add_numbers(self, numbers: pa.Array, plain: bool) -> None:
        self.distinct_numbers = max(self.distinct_numbers, len(numbers))
        if plain and "," in self.misfits and "." in self.marks:
            return  # decimals with a point, and nothing more to learn
        self.codes = self.codes or _any(numbers, _CODE)
        self.scaled = self.scaled or _any(numbers, "[eE%fF]")
        for mark in NOTATIONS:
            if len(marked := numbers.filter(pc.match_substring(numbers, mark))):
                self.marks.setdefault(mark, marked[0].as_py())
        for mark, pattern in NOTATIONS.items() if self.marks else ():
            if len(odd := numbers.filter(pc.invert(_matching(numbers, pattern)))):
                self.misfits.setdefault(mark, odd[0].as_py())

    @property
    def wordy(self) -> bool:
        return len(self.words) > _FEW_WORDS

    @property
    def numeric(self) -> bool:
        return not self.words and len(self.misfits) < 2 and not (self.codes and not self.marks)

    @property
    def mostly_numbers(self) -> bool:
        """Many different numbers, and so few words that those are likely to be slips."""
        many = self.distinct_numbers > _MANY_NUMBERS
        return many and not self.wordy and not (self.codes and not self.marks)

    @property
    def decimal(self) -> str | None:
        """The decimal mark, if the column's own numbers settle it."""
        possible = NOTATIONS.keys() - self.misfits.keys()
        return possible.pop() if len(possible) == 1 else None

    @property
    def na_is_a_code(self) -> bool:
        """NA among DE and FR is Namibia. NA among YES and NO is a missing answer."""
        answers = {"YES", "NO", "TRUE", "FALSE", "GOOD", "BAD", "MALE", "HIGH", "LOW", "OK"}
        return self.capitals and not (self.words and self.words.keys() <= answers | {"FAIL"})

    def as_text(self, cells: pa.Array) -> pa.Array:
        markers = frozenset(self.missing) or MISSING_MARKERS - (
            {"NA"} if self.na_is_a_code else set()
        )
        return unescape_formulas(_blank_out(pc.utf8_trim_whitespace(cells), markers | {""}))

    def as_numbers(self, cells: pa.Array, decimal: str) -> pa.Array:
        """int64 if no cell of the whole column has a fraction, else float64."""
        cells = pc.utf8_trim_whitespace(cells)
        if self.gaps:
            cells = _blank_out(cells, self._not_numbers)
        whole = self.distinct_numbers and decimal not in self.marks and not self.scaled
        kind = pa.int64() if whole and not self.codes else pa.float64()
        if self.plain and (decimal == "." or not self.marks):
            return cells.cast(kind)
        thousands = "," if decimal == "." else r"\."
        bare = pc.replace_substring_regex(cells, rf"{_DECORATION}|{thousands}|^\+", "")
        bare = pc.replace_substring_regex(bare, r"^\((.*)\)$|^(.*)-$", r"-\1\2")
        bare = pc.replace_substring(pc.replace_substring(bare, ",", "."), "\u2212", "-")
        numbers = bare.cast(pa.float64())
        if self.scaled:
            return pc.if_else(pc.match_substring(cells, "%"), pc.divide(numbers, 100.0), numbers)
        return numbers.cast(kind, safe=False)
