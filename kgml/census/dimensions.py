"""Match a marginal file's dimensions to the data's columns, and their labels to its levels."""

import logging
import re
from collections.abc import Collection, Mapping

import pandas as pd

from kgml.census.labels import is_known, respelt
from kgml.census.ranges import in_years, is_age
from kgml.data.bands import parse_band
from kgml.data.columns import MISSING_STATE, Categorical, Column
from kgml.data.spellings import numbered

logger = logging.getLogger(__name__)

_TRIMMINGS = re.compile(r"( ?(code|name|label|group|band|range|bracket|category|in years)s?)+$")
_NUMBERING = re.compile(r"^c\d* |( \d\d?)+$")  # Nomis's C2021_AGE_19, and footnotes' numbers
_PLACES = re.compile(r"geo|geography|(ref |reference |geographic )?area|geopolitical entity|name")
_STATISTIC = re.compile(r"(median|mean|average) .*|.* ratio\b.*", re.IGNORECASE)


def stem(heading: str) -> str:
    """'Age (6 categories) Code', 'AGE: Age', 'Age, median age' and 'age_group' are all 'age'."""
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"\(.*?\)|[:,].*", "", heading.casefold())))
    return (_TRIMMINGS.sub("", words) or words).replace("gender", "sex")


def in_the_datas_words(
    name: str, cells: pd.DataFrame, known: Mapping[str, Column]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The cells with the data's names and levels, and the name that each heading stands for."""
    names: dict[str, str] = {}
    taken = {own.casefold() for own in known}
    stems = {heading: stem(heading) for heading in cells.columns}
    for column in sorted(known.values(), key=lambda column: len(column.name)):
        same = [h for h in stems if h.casefold() == column.name.casefold() and h not in names]
        same = sorted(
            (h for h in same if h == column.name or h not in known), key=column.name.__ne__
        )
        free = [h for h in stems if h not in names and h.casefold() not in taken]
        alike = [h for h in free if is_called(h, column.name) and cells[h].nunique() > 1]
        alike += [h for h in free if h not in alike and _labels_tell(stems[h], cells[h], column)]
        is_text = isinstance(column, Categorical) and column.dtype == "text"
        twins = [h for own in same + alike if is_text for h in twin(cells, own) if h in free]
        candidates = sorted(same + alike + twins, key=lambda h: _are_codes(h, free))
        labels = {h: {x: respelt(column, x) for x in cells[h].unique()} for h in candidates}
        fitting = [h for h in candidates if _n_known(column, labels[h].values())]
        chosen = next(iter(fitting or same or alike), None)
        if not chosen:
            continue
        if _are_codes(chosen, free) and chosen != candidates[0]:
            first = cells.iloc[0]
            logger.warning(
                f"In {name}, {column.name!r} is matched by {chosen!r}, where {first[chosen]} is "
                f"{first[candidates[0]]!r}. Check that the data has the same codes."
            )
        elif chosen not in same:
            logger.info(f"In {name}, {chosen!r} is read as {column.name!r}.")
        names |= dict.fromkeys([chosen, *same], column.name)
        stems = {h: own for h, own in stems.items() if h not in candidates}
        cells = cells[~cells[chosen].isin(_counted_twice(column, labels[chosen]))]
        own = cells[chosen].map(labels[chosen])
        # It keeps its place, since a blank label may stand for the one above only on the left.
        cells = cells.drop(columns=[h for h in same if h != chosen])
        cells = cells.rename(columns={chosen: column.name}).assign(**{column.name: own})
        other = [x for x in own.unique() if is_statistic(x, column)]
        if other:
            logger.info(f"Passed over {', '.join(map(repr, other))} in {name}: it is not a count.")
            cells = cells[~own.isin(other)]
    return cells, names


def is_called(heading: str, name: str) -> bool:
    """Whether an office's heading is a column's name in more words."""
    own, wanted = stem(heading), stem(name)
    return bool({own, stem(_NUMBERING.sub("", own))} & {wanted, f"{wanted}s"})


def _are_codes(heading: str, others: Collection[str]) -> bool:
    return heading.casefold().endswith((" code", "_code")) or f"{heading}_NAME" in others


def _counted_twice(column: Column, labels: Mapping[str, str]) -> set[str]:
    """Of 'Owned' and 'Owned: Outright', the part if the data has the whole, and else the whole."""
    twice = set()
    for label in labels:
        wholes = (label[: colon.start()] for colon in re.finditer(": ", label))
        for whole in (whole for whole in wholes if whole in labels):
            twice.add(label if is_known(column, labels[whole]) else whole)
    return twice


def is_statistic(label: str, column: Column | None) -> bool:
    """Such as the median age, among the counts of each age."""
    return bool(_STATISTIC.fullmatch(label)) and not (column and is_known(column, label))


def _n_known(column: Column, labels: Collection[str]) -> int:
    """Bands and single numbers fit answers that are bands, since they can add up to them."""
    bands = isinstance(column, Categorical) and any(map(_is_range, column.levels[:50]))
    own = {*labels} - {MISSING_STATE}
    return sum(is_known(column, x) or (bands and parse_band(x) is not None) for x in own)


def _is_range(label: str) -> bool:
    band = parse_band(label)
    return band is not None and band.low < band.high


def _labels_tell(heading: str, labels: pd.Series, column: Column) -> bool:
    """Offices call any geography 'geo', and may leave the first column without a name."""
    unnamed = heading == numbered(0)
    if unnamed and is_age(column):
        return any(in_years(label) and parse_band(label) for label in labels.unique())
    if not ((unnamed or _PLACES.fullmatch(heading)) and isinstance(column, Categorical)):
        return False
    found = _n_known(column, [respelt(column, label) for label in labels.unique()])
    return column.dtype == "text" and found >= max(2, len(column.levels) / 2)


def twin(cells: pd.DataFrame, heading: str) -> list[str]:
    """The next column, if it holds a name for each code of this one, as in SDMX with labels."""
    pair = cells.iloc[:, list(cells.columns).index(heading) :].iloc[:, :2].drop_duplicates()
    return list(pair.columns[1:]) if len(pair) == pair.nunique().min() else []
