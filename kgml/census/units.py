"""What a published number stands for: one person, a thousand of them, or a percentage."""

import re

import numpy as np
import pandas as pd

from kgml.census.labels import forms
from kgml.data.arrays import Floats
from kgml.data.columns import MISSING_STATE
from kgml.errors import KgmlError

COUNTS = ("count", "counts", "n", "frequency", "freq", "number", "population", "persons", "total")
SHARES = ("share", "shares", "proportion", "fraction", "percent", "percentage", "pct", "%")
UNIT_IN_HEADING = re.compile(r" ?[(\[,].*| in .*")

# '000 and 1,000 stand alone: they are no part of the year 2000, nor of the band 1,000 to 1,999.
_ZEROS = r"(?<![\d$€£])(?<!\d[ ,.])(1[ ,.]?)?{}(?![ ,.]?\d| ?([-+]|to\b|and\b|or\b))"
_SCALES = {
    r"\bbillion": 1e9,
    r"\bmillion|\bmio\b|" + _ZEROS.format("000[ ,.]?000"): 1e6,
    r"\bthousand|\bths\b|" + _ZEROS.format("000"): 1e3,
    r"\bhundreds\b": 1e2,
    r"\btens\b": 1e1,
}
_UNIT_HEADING = re.compile(r"(units?|uom|unit[ _](of )?measure)([ _](code|id))?", re.IGNORECASE)
_ABOUT_UNITS = re.compile(r"\b(units?|uom|scale|scalar|mult(iplier)?|factor|powercode|measures?)\b")
_MULTIPLIERS = ("scalar_factor", "unit_mult")  # Statistics Canada's words, and SDMX's powers of ten
_PERCENT = re.compile(r"p[ct](_\w+)?|.*(per ?cent|%|proportion|share).*", re.IGNORECASE)
_NO_HEADCOUNT = re.compile(r"eur|usd|yr|.*\b(euros?|dollars|years|index|rate|ratio|per \w+)\b.*")
_PERSONS = ("nr", "per", "ps", "person", "people")  # Eurostat's and the OECD's codes among them
_COUNTED = re.compile(
    r"(number|count|share|rate)( of .*)?|persons|people|households|families|dwellings|units",
    re.IGNORECASE,
)
_UNIT_WORD = re.compile(
    r"\b(hundreds|thousands?|[mb]illions?|ths|mio|per ?cent(ages?)?|pct|proportions?)\b"
    r"|%|(?<![\w,.-])(?<!\d )000s?\b|\b(x|in|per) ?1[ ,.]?000",
    re.IGNORECASE,
)


def holds_counts(heading: str) -> bool | None:
    """False for shares, and None where the heading does not say."""
    words = set(re.findall(r"\w+|%", heading.casefold()))
    if words.intersection(SHARES):
        return False
    return True if words.intersection(COUNTS) or heading_scale(heading) > 1 else None


def heading_scale(heading: str) -> float:
    """What one stands for under a heading such as 'Population (thousands)'.

    The unit is in brackets, after a comma or 'in', or the last word. So Thousand Oaks has none.
    """
    text = heading.casefold().replace("_", " ")
    bracket = UNIT_IN_HEADING.search(text)
    start = bracket.start() if bracket else text.rfind(" ") + 1
    return _scale(text, start)


def _scale(unit: str, start: int = 0) -> float:
    text = unit.casefold().replace("_", " ")
    return next((x for words, x in _SCALES.items() if re.compile(words).search(text, start)), 1.0)


def is_multiplier(heading: str) -> bool:
    return _title(heading).casefold() in _MULTIPLIERS


def is_about_units(heading: str) -> bool:
    return bool(_ABOUT_UNITS.search(heading.casefold().replace("_", " ")))


def unit_named(text: str) -> str | None:
    """The word by which a remark speaks of a unit, as in 'figures in thousands'."""
    found = _UNIT_WORD.search(text) or _COUNTED.fullmatch(text)
    return found[0].casefold() if found else None


def is_unit(text: str) -> bool:
    return bool(_UNIT_WORD.fullmatch(text))


def in_units(name: str, remarks: pd.DataFrame) -> tuple[Floats, bool | None]:
    """Each cell's multiplier, and whether they are counts, as far as `remarks` columns tell."""
    factors, are_counts = np.ones(len(remarks)), None
    for label, cells in remarks.items():
        heading, units = str(label), cells.unique()
        if is_multiplier(heading):
            multipliers = {unit: _multiplier(name, heading, unit) for unit in units}
            factors *= cells.map(multipliers).to_numpy(float)
        elif not _UNIT_HEADING.fullmatch(_title(heading)):
            continue
        elif len(units) > 1:
            raise KgmlError(
                f"The numbers of {name} are in different units: {heading!r} has "
                f"{', '.join(map(repr, units[:6]))}. Choose one with "
                f"--where '{_title(heading)}={units[0]}'."
            )
        elif are_counts is None:
            spellings = [form.casefold() for form in forms(units[0])]
            if any(map(_PERCENT.fullmatch, spellings)):
                are_counts = False
            elif any(map(_NO_HEADCOUNT.fullmatch, spellings)):
                raise KgmlError(
                    f"The numbers of {name} have the {heading} {units[0]!r}, so they do not say "
                    "how large each group is. Give a table of counts or shares."
                )
            elif holds_counts(units[0]) or _scale(units[0]) > 1 or set(spellings) & set(_PERSONS):
                factors, are_counts = factors * _scale(units[0]), True
    return factors, are_counts


def _multiplier(name: str, heading: str, cell: str) -> float:
    power = re.fullmatch(r"(-?\d\d?)(:.*)?", cell)
    if power and _title(heading).casefold() == "unit_mult":
        return float(10.0 ** int(power[1]))
    if _scale(cell) > 1 or cell.casefold() in ("units", MISSING_STATE):
        return _scale(cell)
    raise KgmlError(
        f"In {name}, {heading!r} has {cell!r}, which is not a multiplier that kgml knows. Write "
        "'units', 'thousands' or 'millions', or multiply the numbers out and remove the column."
    )


def _title(heading: str) -> str:
    """SDMX writes 'UNIT_MULT: Unit multiplier'."""
    return heading.partition(":")[0]
