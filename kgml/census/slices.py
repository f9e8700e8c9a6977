"""Take the slice of a marginal file that --where asks for, or the one that its totals give."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence

import pandas as pd

from kgml.census.choices import NAMES_BELOW
from kgml.census.dimensions import is_statistic, stem, twin
from kgml.census.labels import forms, is_remark, misspelt, respelt
from kgml.census.ranges import is_ranged
from kgml.census.totals import may_be_total
from kgml.data.bands import BAND_EXAMPLES, Span, parse_band, spans
from kgml.data.columns import Column, Numeric
from kgml.data.conditions import Comparison
from kgml.data.spellings import find_name, loose
from kgml.errors import KgmlError, first_few, suggestion

logger = logging.getLogger(__name__)

EVERY = "*"  # as a value of --where: add the dimension up
_UNKNOWN = "that neither the data nor the spec has"


def find_dimension(text: str, cells: pd.DataFrame, names: Mapping[str, str]) -> str | None:
    """The column that a flag means by the file's heading, the data's name, or the stem of one."""
    choices = {**{heading: heading for heading in cells.columns}, **names}
    choices = dict(sorted(choices.items(), key=lambda item: item[1] not in names.values()))
    for key in (str, str.casefold, stem):
        found = [own for heading, own in choices.items() if key(heading) == key(text)]
        if found:
            return found[0]
    return None


def chosen_cells(
    name: str,
    cells: pd.DataFrame,
    dimension: str,
    given: Sequence[Comparison],
    column: Column | None,
) -> tuple[pd.DataFrame, list[Span] | None]:
    """The cells with any label given by =, and none given by !=. Bands are left to cut later."""
    labels = cells[dimension].unique().tolist()
    decimals = column.decimals if isinstance(column, Numeric) else 0
    bands: list[Span] = []
    low, high, kept, dropped = -math.inf, math.inf, list[str](), list[str]()
    for condition in given:
        _, sign, value = condition
        compares = sign not in ("=", "!=")
        band = parse_band(sign * compares + value)
        # The name of a slice, such as the month 2023-04 or the years 2018-2022, may look like one.
        is_band = is_ranged(column) if column else value not in labels and bool(spans(labels))
        if compares and not (band and is_band):
            raise KgmlError(
                f"{condition} compares numbers, and in {name} {dimension!r} has {labels[0]!r}. "
                f"Give a level after =, or a band such as {BAND_EXAMPLES}."
            )
        if band and compares:
            start, end = band.edges(decimals)
            low, high = max(low, start), min(high, end)
        elif band and is_band and sign == "=" and band.low < band.high:
            bands.append(band.edges(decimals))
        else:
            found = _labels_meant(name, condition, cells, dimension, column)
            (kept if sign == "=" else dropped).extend(found)
    wanted = None
    if bands or math.isfinite(low) or math.isfinite(high):
        bands += spans(kept, decimals).values()
        wanted = [(max(a, low), min(b, high)) for a, b in bands or [(low, high)]]
        kept, dropped = [], dropped + [label for label in labels if is_statistic(label, column)]
    cells = cells[cells[dimension].isin(set(kept or labels) - set(dropped))]
    if cells.empty:
        raise KgmlError(f"{' and '.join(map(str, given))} leaves nothing of {name}.")
    return cells, wanted


def _labels_meant(
    name: str, condition: Comparison, cells: pd.DataFrame, dimension: str, column: Column | None
) -> list[str]:
    """Those that are spelt as the value is, or nearly, or else have it beside them as a name."""
    value, labels = condition.value, cells[dimension].unique().tolist()
    wanted = loose(value if column is None else respelt(column, value))
    found = [x for x in labels if x == value] or [
        x for x in labels if wanted in map(loose, forms(x))
    ]
    for heading in () if found else twin(cells, dimension):
        pairs = cells[[dimension, heading]].drop_duplicates().itertuples(index=False)
        found = [code for code, title in pairs if loose(title) == wanted]
    if not found:
        shown = first_few([repr(label) for label in labels], 12)
        near = misspelt(value, labels)
        raise KgmlError(
            f"{condition} picks nothing: in {name}, {condition.name!r} has {shown}. "
            + (f"Did you mean {near!r}?" if near else "Choose one of them.")
        )
    return found


def one_slice(
    name: str,
    cells: pd.DataFrame,
    keys: Sequence[str],
    chosen: Collection[str],
    known: Collection[str],
) -> tuple[pd.DataFrame, list[str]]:
    """The cells at the totals of any other dimensions, and those of `chosen` to add up.

    A dimension is a column that tells apart cells with the same `keys`. The rest are remarks.
    """
    others = [heading for heading in cells.columns if heading not in keys]
    spare = [own for own in known if own not in keys]
    slip = next((h for h in others if h not in chosen and misspelt(h, spare)), None)
    if slip:
        raise KgmlError(f"{name} has a column {slip!r} {_UNKNOWN}. {suggestion(slip, spare)}")
    if not keys:
        if any(find_name(known, label) for label in cells[others].iloc[:1].to_numpy().ravel()):
            raise KgmlError(f"{name} has the data's columns in its first row. {NAMES_BELOW}")
        raise KgmlError(
            f"{name} has none of the data's columns: it has {', '.join(map(repr, others))}. "
            f"Name one as the data does. {suggestion(''.join(others[:1]), known)}"
        )
    while True:
        varying = _dimensions(cells, keys, chosen)
        totals = {h: [x for x in cells[h].unique() if _is_everyone(x)] for h in varying}
        heading = next((h for h in varying if len(totals[h]) == 1), None)
        if not heading:
            break
        logger.info(
            f"In {name}, {heading!r} is taken at its total: only the rows with "
            f"{totals[heading][0]!r} are read."
        )
        cells = cells[cells[heading] == totals[heading][0]]
    open_ = [heading for heading in varying if heading not in chosen]
    if open_:
        values = {heading: [*filter(None, cells[heading].unique())] for heading in open_}
        listed = (f"{h!r} ({first_few(own, 6)})" for h, own in values.items())
        flags = " ".join(f"--where '{heading}={own[-1]}'" for heading, own in values.items())
        raise KgmlError(
            f"{name} has several slices, by {' and '.join(listed)} {_UNKNOWN}. Choose one, as in "
            f"{flags}, or add them up with --where '{open_[0]}={EVERY}'. If the data has such a "
            "column, name it as the data does."
        )
    return cells, varying


def _is_everyone(label: str) -> bool:
    return any(form == "T" or may_be_total(form) for form in forms(label))


def _dimensions(cells: pd.DataFrame, keys: Sequence[str], chosen: Collection[str]) -> list[str]:
    """Few columns that tell the cells apart. A code says no more than the name beside it."""
    others = [heading for heading in cells.columns if heading not in keys]
    sizes = {heading: cells[heading].nunique() for heading in others}
    sizes = {heading: size for heading, size in sizes.items() if size > 1}

    def merit(h: str) -> tuple[object, ...]:
        coded = h.casefold().endswith(" code") or any(map(str.isdigit, cells[h].iloc[0]))
        return h not in chosen, is_remark(h), sizes[h], coded

    found: list[str] = []
    repeats = cells.duplicated(list(keys)).sum() if sizes else 0
    for heading in sorted(sizes, key=merit):
        if not repeats:
            break
        left = cells.duplicated([*keys, *found, heading]).sum()
        if left < repeats:
            found, repeats = [*found, heading], left
    for heading in [heading for heading in found if heading not in chosen]:
        if cells.duplicated([h for h in (*keys, *found) if h != heading]).sum() == repeats:
            found.remove(heading)  # a region, say, beside its states
    return found
