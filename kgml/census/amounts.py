"""Find the column of a marginal file that holds its counts or shares, and read its numbers."""

import logging
import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from kgml.census.choices import NAMES_BELOW, Published
from kgml.census.labels import without_footnote
from kgml.census.units import (
    COUNTS,
    SHARES,
    UNIT_IN_HEADING,
    heading_scale,
    holds_counts,
    in_units,
)
from kgml.data.arrays import Floats
from kgml.data.columns import MISSING_STATE
from kgml.data.faults import Faults
from kgml.data.markers import NOT_A_NUMBER
from kgml.data.table import open_table

logger = logging.getLogger(__name__)

_EITHER = ("value", "values", "observation", "estimate", "len")  # polars counts under len
_OFFICIAL = re.compile(r"obs_value\b.*|v4_\d+", re.IGNORECASE)  # SDMX's, and the ONS's

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?%?", re.IGNORECASE)
# Letters for provisional, estimated, revised and the like. Not k, m or bn, which scale a number,
# nor b unless it stands apart, as in Eurostat's break in a series.
_FLAG = re.compile(r"(?<=[\d%:])( ?[cdefprsu]{1,2}| (?!bn$)[bcdefinprsuz]{1,4})$", re.IGNORECASE)
_NO_NUMBER = NOT_A_NUMBER | {MISSING_STATE, ":", "..."}


def amount_columns(headings: Sequence[str], known: Collection[str]) -> list[str]:
    """The headings that name counts or shares, the best first."""
    official = [name for name in headings if _OFFICIAL.fullmatch(name)]
    if official:
        return official
    folded = {name: name.strip().casefold() for name in headings}
    plain = [name for name in headings if folded[name] in (*COUNTS, *SHARES)]
    # Names such as 'value' may also be a table's keys, so they count only where nothing else does.
    bare = {name: UNIT_IN_HEADING.sub("", folded[name]) for name in headings}
    vague = [x for x in headings if bare[x] in (*COUNTS, *SHARES, *_EITHER)]
    found = [x for x in plain if x not in known] or [x for x in vague if x not in known]
    return sorted(found or plain[-1:], key=lambda name: holds_counts(name) is False)


def has_numbers(cells: Iterable[str]) -> bool:
    """False for a column of nothing but words."""
    texts = set(map(_without_flag, set(cells))) - _NO_NUMBER
    return not texts or any(map(_NUMBER.fullmatch, texts))


def is_plain_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(_without_flag(text)))


def read_amounts(file: Published, remarks: pd.DataFrame) -> tuple[Floats, bool | None]:
    """The numbers at the row and heading of each of `remarks`, and whether they are counts."""
    places, faults = remarks.index, Faults(file.name, "row")
    factors, are_counts = in_units(file.name, remarks)
    rows = places.get_level_values(0).to_numpy()
    codes, headings = pd.factorize(places.get_level_values(1))
    typed = file.typed(headings)
    numbers, percent = np.empty(len(places)), False
    for code, heading in enumerate(headings):
        texts = file.text[heading].iloc[rows[codes == code]]
        numbers[codes == code] = numbers_in(file.name, typed, texts, faults)
        percent |= any("%" in text for text in texts.unique())
    faults.raise_if_any()
    if len(headings) == 1:  # several are the levels of a column
        factors *= heading_scale(headings[0])
        are_counts = holds_counts(headings[0]) if are_counts is None else are_counts
    return (numbers, False) if percent or are_counts is False else (numbers * factors, are_counts)


def numbers_in(name: str, typed: pd.DataFrame, texts: pd.Series, faults: Faults) -> Floats:
    """Some cells of a column as numbers: those in `typed`, if it has the column as numbers."""
    cells = typed[texts.name].iloc[texts.index]
    if cells.dtype.kind not in "biuf":  # though the words may all be in other slices
        cells = _parsed(name, texts, faults)
    return cells.to_numpy(dtype=float, na_value=np.nan)


def _parsed(name: str, texts: pd.Series, faults: Faults) -> pd.Series:
    heading, bare = str(texts.name), texts.map(_without_flag)
    # Apart from its file, 1.020 could be one or a thousand.
    pointed = bare[bare.str.contains(r"\d\.\d")]
    may_be_thousands = pointed.str.fullmatch(r"[1-9]\d{0,2}\.\d{3}").all()
    doubtful = pointed.index if may_be_thousands else pointed.index[:0]
    odd = bare.index[~(bare.isin(_NO_NUMBER) | bare.map(_NUMBER.fullmatch).notna())].tolist()
    for row in odd or doubtful:
        is_heading = row == 0 and not re.search(r"\d", texts[row])
        fix = f"{NAMES_BELOW} " if is_heading else ""
        faults.add(
            row + 1,
            f"{texts[row]!r} under {heading!r} is not a plain number. {fix}Remove any flag or "
            "unit. If the number is suppressed, put in an estimate.",
        )
    if odd or len(doubtful) or bare.isin(_NO_NUMBER).all():
        return pd.Series(np.nan, texts.index)
    flagged = texts[texts != bare]
    if len(flagged):
        logger.info(f"In {name}, {flagged.iloc[0]!r} is read as {_without_flag(flagged.iloc[0])}.")
    table = open_table(pd.DataFrame({heading: bare.mask(bare.isin(_NO_NUMBER), "NaN")}), name=name)
    return table.aligned((), numbers=[heading]).frame()[heading]


def _without_flag(text: str) -> str:
    return _FLAG.sub("", without_footnote(text))
