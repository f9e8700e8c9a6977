"""When two texts name the same level or column, though they are not spelt alike.

Tables, marginals, specs and `--given` all match by these rules.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgml.data.arrays import Bools

TRUTHS = {"true": "1", "false": "0"}
EXACT_INTEGERS = 2**53  # from here up, a float skips whole numbers

# A comma before three digits may mark thousands, so it is left alone.
_NUMBER = re.compile(r"([+-]?)0*([0-9]+)(?:(?:\.|,(?![0-9]{3}$))([0-9]*?)0*)?")
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_JOINER = re.compile(r"(?<=[^\W\d_])[-_](?=[^\W\d_])")  # between letters only: A- is not A
_SHORT_WORDS = {"y", "n", "t", "f", "m", "no", "ok"}


def spelling(value: object) -> str:
    """The text of a cell. A whole float is spelt as an integer: gaps turn integers to floats."""
    if isinstance(value, float | np.floating):
        number = float(value)
        if number.is_integer() and abs(number) < EXACT_INTEGERS:
            return str(int(number))
    return str(value)


def numbered(position: int) -> str:
    """The name of a column that has none."""
    return f"c{position + 1}"


def _folded(text: str) -> str:
    padded = unicodedata.normalize("NFKC", text).replace("\0", " ")  # as fixed-width exports pad
    return " ".join(padded.split()).casefold()


def find_name(names: Collection[str], name: str) -> str | None:
    """`name`, or else the only one of `names` that differs from it just in case and spacing."""
    if name in names:
        return name
    wanted = _folded(name)
    near = [own for own in names if _folded(own) == wanted]
    return near[0] if len(near) == 1 else None


def as_digit(text: str) -> str:
    """True as 1 and false as 0, for a column of numbers. Other text stays as it is."""
    return TRUTHS.get(text.strip().casefold(), text)


def _tidy(text: str) -> str:
    return _JOINER.sub(" ", as_digit(_folded(text).removesuffix(".")))


def loose(text: str) -> str:
    """Without case, spacing, hyphens in words, a final dot and idle zeros. True is 1."""
    text = _tidy(text)
    number = _NUMBER.fullmatch(text)
    if number:
        sign, whole, fraction = number.groups()
        return f"{sign.strip('+')}{whole}.{fraction or ''}".removesuffix(".")
    return text


def may_match(texts: pa.Array, keys: pa.Array) -> Bools:
    """False for most of the texts whose `loose` form is not among `keys`, and for no others."""
    only_case_differs = pc.match_substring_regex(texts, r"^[A-Za-z1-9]([A-Za-z0-9]|[-_][0-9])*$")
    among = pc.is_in(pc.ascii_lower(texts), pa.concat_arrays([keys, pa.array(TRUTHS, keys.type)]))
    return np.asarray(pc.or_(pc.invert(only_case_differs), among))


def same_number(one: str, other: str) -> bool:
    """1 and 1.0, which differ only by the type of the column that they came through."""
    return without_point(one) == without_point(other)


def without_point(text: str) -> str:
    """1.0 as 1. Other text stays as it is."""
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else text


def variants(levels: Sequence[str]) -> dict[str, str]:
    """Map each level that is only another way to type an earlier one to that earlier one.

    The rule is that of `loose`, but for levels that may stand side by side on purpose: 01 and 1,
    1.1 and 1.10, or the genotypes AA, Aa and aa.
    """
    groups = defaultdict(list)
    for level in levels:
        groups[without_point(_tidy(level))].append(level)
    alike = {key: group for key, group in groups.items() if len(group) > 1}
    case_matters = any(
        len(key) <= 2 and key not in _SHORT_WORDS and len({x.strip(". ") for x in group}) > 1
        for key, group in alike.items()
        if key.isalpha()
    )
    if case_matters:
        return {}
    return {level: group[0] for group in alike.values() for level in group[1:]}
