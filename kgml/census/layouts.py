"""Bring each layout of a marginal file to one row a cell.

The result has the cells' labels alone. Its index says where each number is: row, then heading.
"""

import logging
import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from kgml.census.amounts import amount_columns, has_numbers
from kgml.census.cells import MAX_CELLS, check_size
from kgml.census.choices import Published
from kgml.census.dimensions import is_called
from kgml.census.labels import is_known, misspelt, respelt, without_footnote
from kgml.census.paths import STEP, along_paths, as_paths
from kgml.census.precision import error_columns
from kgml.census.ranges import in_years, is_age, is_open_end, is_ranged
from kgml.census.totals import may_be_total
from kgml.census.units import holds_counts, is_about_units
from kgml.data.bands import parse_band, spans
from kgml.data.columns import MISSING_STATE, Categorical, Column, Numeric
from kgml.data.spellings import numbered
from kgml.errors import KgmlError

logger = logging.getLogger(__name__)

_MAX_UNSLICED = 20 * MAX_CELLS  # of a file that --where will cut down; they are held in memory
# 2023, the US Census Bureau's POPESTIMATE2023, and the ONS's population_2023 and Mid-2023.
_YEAR = re.compile(r"(?:pop[a-z]*|mid)?[ _-]?((?:19|20)\d\d)(?:_civ)?", re.IGNORECASE)
# Nomis's 'Sex: Female; Age: 16 to 24; measures: Value', Statistics Canada's 'Gender (3):Men+[2]'.
_NAMED_LEVEL = re.compile(r"([^:;]+): ?(.+?)(?:\[\d+\])?(?:; (?=[^:;]+:)|$)")
_CENSUS_BUREAU_SEXES = {"1": "1: Male", "2": "2: Female"}  # in its population estimates
_KEY = re.compile(
    r"(ref_)?(date|year|time|period|time_period)|(.*[ _])?(code|id|fips)", re.IGNORECASE
)
_MOST_STACKED = 3  # rows of headings below the first
_HEADING = "heading"  # the dimension by which --where picks a column of counts


def one_row_a_cell(file: Published, known: Mapping[str, Column]) -> pd.DataFrame:
    limit = _MAX_UNSLICED if file.where else MAX_CELLS
    if file.table.n_rows > limit:
        raise KgmlError(f"{file.name} has {file.table.n_rows:,} rows; the limit is {limit:,}.")
    names = {name.casefold() for name in known}
    own = [heading for heading in file.text.columns if heading.casefold() in names]
    text = _without_captions(file.text.drop(columns=list(error_columns(file, known))), own)

    def spread(keys: pd.DataFrame, labels: Mapping[str, Mapping[str, str]]) -> pd.DataFrame:
        """`labels` has, for each heading of numbers, what it stands for in each new column."""
        check_size(file.name, len(keys) * len(labels), limit)
        cells = keys.iloc[np.tile(np.arange(len(keys)), len(labels))]
        cells.index = pd.MultiIndex.from_product([list(labels), keys.index]).swaplevel()
        new = pd.DataFrame([*labels.values()]).fillna(MISSING_STATE).items()
        return cells.assign(**{str(name): own.to_numpy().repeat(len(keys)) for name, own in new})

    def melted(keys: pd.DataFrame, name: str, labels: Mapping[str, str]) -> pd.DataFrame:
        return spread(keys, {heading: {name: label} for heading, label in labels.items()})

    first, *others = text.columns
    if "," in first and "\\" in first:  # Eurostat's TSV: freq,sex,geo\TIME_PERIOD
        dimensions, _, across = first.partition("\\")
        keys = text[first].str.split(",", expand=True).astype(object).fillna(MISSING_STATE)
        keys = keys.rename(columns=dict(enumerate(dimensions.split(","))))
        return melted(keys, across, {heading: heading.strip() for heading in others})

    # Statistics Canada stacks a row of headings for each dimension, down to that of the rows.
    for depth, label in enumerate(text[first].iloc[:_MOST_STACKED], 1):
        if not any(is_called(label, name) for name in known):
            continue
        top = _stacked(text.iloc[:depth])
        if top:
            return spread(text[[first]].iloc[depth:].set_axis([label], axis=1), top)

    # The US Census Bureau has paths in its headings, or in the row under headings that are codes.
    titles = {heading: file.titles[heading] for heading in text.columns}
    coded = any(heading != title for heading, title in titles.items())
    pathed = [heading for heading, title in titles.items() if STEP in title]
    pathed = others if first == "Label (Grouping)" else pathed
    if pathed:
        paths = {h: titles[h] for h in pathed if "annotation" not in titles[h].casefold()}
        paths = {h: path for h, path in paths.items() if "Percent" not in path} or paths
        body = text.iloc[int(coded) :]
        keys = body[~body[[*paths]].isin([MISSING_STATE, "(X)"]).all(axis=1)].drop(columns=pathed)
        if not first.casefold().startswith("label"):
            return along_paths(file.name, melted(keys, "label", paths), "label", known)
        cells = melted(keys.assign(**{first: as_paths(keys[first], known)}), "Geography", paths)
        place, _, rest = (part for _, part in cells["Geography"].str.partition(STEP).items())
        cells = cells.drop(columns=first).assign(Geography=place, label=rest + STEP + cells[first])
        return along_paths(file.name, cells, "label", known)

    numeric = [h for h in text.columns if h in own or has_numbers(text[h].unique()[:1000])]
    amounts = amount_columns(_without_levels(numeric, known), own)
    headings = [h for h in numeric if h not in (*own, *amounts) and not _KEY.fullmatch(h)]
    spare = [c for c in known.values() if c.name.casefold() not in map(str.casefold, own)]
    guess = all(map(may_be_total, amounts))
    parts = {h: dict(_NAMED_LEVEL.findall(h)) for h in headings if _NAMED_LEVEL.search(h)}
    if guess and len(parts) > 1 and len({next(iter(part)) for part in parts.values()}) == 1:
        return spread(text.drop(columns=list(parts)), parts)
    column = _column_across(file.name, headings, spare, guess=guess)
    if column:
        headings = [h for h in headings if is_known(column, h) or not is_about_units(h)]
        levels = _as_levels(file, column, [*headings, *filter(may_be_total, amounts)])
        return melted(text.drop(columns=[*headings, *amounts]), column.name, levels)
    if amounts and len(amounts) < len(text.columns):
        cells = spread(text.drop(columns=amounts), {amounts[0]: {}})
        for heading in (heading for heading in cells.columns if heading not in own):
            if STEP in "".join(cells[heading].iloc[:5]):
                return along_paths(file.name, cells, heading, known)
        return _unstacked(cells, known)
    years = {match[0]: match[1] for match in map(_YEAR.fullmatch, headings) if match}
    if years:
        if "SEX" in text and min(years).startswith("POPEST"):
            text = text.replace({"SEX": _CENSUS_BUREAU_SEXES})
        # Other series, such as ESTIMATESBASE2020, are named by their years too.
        series = [heading for heading in headings if re.search(r"(19|20)\d\d", heading)]
        return melted(text.drop(columns=series), "TIME_PERIOD", years)
    if headings and any(condition.name == _HEADING for condition in file.where):
        return melted(text.drop(columns=headings), _HEADING, {h: h for h in headings})
    choice = f" If one holds counts, pick it as in --where '{_HEADING}={{}}'." if headings else ""
    raise KgmlError(
        f"{file.name} has the columns {', '.join(map(repr, text.columns[:30]))}. A marginal table "
        "needs some of the data's columns, and either one named 'count' or 'share', or "
        "headings that are the levels of another column as the data spells them."
        + choice.format(*headings[-1:])
    )


def _stacked(top: pd.DataFrame) -> dict[str, dict[str, str]]:
    """What each heading stands for, if these rows are headings too. A blank repeats its left."""
    named = [MISSING_STATE if x == numbered(i) else x for i, x in enumerate(top.columns)]
    rows = pd.DataFrame([named, *top.to_numpy()], columns=top.columns).T
    names, rows = rows.iloc[0], rows.iloc[1:].replace(MISSING_STATE, None).ffill()
    if not all(map(_YEAR.fullmatch, rows.iloc[:, -1].fillna(""))):
        return {}
    rows.columns = pd.Index([*names.iloc[:-1], "TIME_PERIOD"])
    return {str(h): {str(k): x for k, x in row.dropna().items()} for h, row in rows.iterrows()}


def _without_captions(text: pd.DataFrame, own: Sequence[str]) -> pd.DataFrame:
    """A row that has one word and no label, such as "Persons", gives the unit of those below."""
    rows = text[(text[[text.columns[0], *own]] == MISSING_STATE).all(axis=1)]
    alone = (rows != MISSING_STATE).sum(axis=1) == 1
    return text.drop(rows.index[alone & ~rows.map(lambda x: any(map(str.isdigit, x))).any(axis=1)])


def _unstacked(cells: pd.DataFrame, known: Mapping[str, Column]) -> pd.DataFrame:
    """Margins listed as variable, level and count get a column for each variable."""
    names = {name.casefold() for name in known}
    if any(heading.casefold() in names for heading in cells.columns):
        return cells
    for variable, level in zip(cells.columns, cells.columns[1:], strict=False):
        if {name.casefold() for name in cells[variable].unique()} <= names:
            own = {
                n: cells[level].where(cells[variable] == n, "Total")
                for n in cells[variable].unique()
            }
            return cells.drop(columns=[variable, level]).assign(**own)
    return cells


def _without_levels(headings: Sequence[str], known: Mapping[str, Column]) -> list[str]:
    """Beside the heading Y, N is a level and not the count."""
    levels = set()
    for column in known.values():
        own = {*headings} & {*column.levels} if isinstance(column, Categorical) else set()
        if column.name not in headings and len(own) > 1:
            levels |= own
    return [heading for heading in headings if heading not in levels]


def _column_across(
    name: str, headings: Sequence[str], columns: Sequence[Column], *, guess: bool
) -> Column | None:
    """The one column whose levels or bands a cross table has as its headings.

    With `guess`, no other column can hold the cells, so bands and misspelt levels count too.
    """
    if len(headings) < 2:
        return None
    bare = [*dict.fromkeys([*headings, *map(without_footnote, headings)])]
    text = [column for column in columns if isinstance(column, Categorical)]
    found: Sequence[Column] = [c for c in text if any(is_known(c, respelt(c, h)) for h in bare)]
    if not found and guess:
        slips = [sum(bool(misspelt(h, column.levels)) for h in headings) for column in text]
        nearest = [c for c, n in zip(text, slips, strict=True) if 0 < n == max(slips)]
        found = _with_bands(headings, columns) or nearest
    if len(found) > 1:
        banded = is_ranged(found[0])
        example = f"{found[0].name} {headings[-1]}"
        raise KgmlError(
            f"The headings of {name}, such as {headings[-1]!r}, could be "
            f"{'bands' if banded else 'levels'} of {found[0].name!r} or {found[1].name!r}. "
            + (
                f"Put the name of their column in each heading, as in {example!r}."
                if banded
                else "Give one row for each cell, with that column and one named 'count'."
            )
        )
    return found[0] if found else None


def _as_levels(file: Published, column: Column, headings: Sequence[str]) -> dict[str, str]:
    """The label that each heading of a cross table stands for. Percentages beside counts go."""
    labels = {heading: _label(heading, column) for heading in headings}
    chosen = {condition.value for condition in file.where}
    for heading, label in list(labels.items()):
        bare = without_footnote(label)
        if any(is_known(column, respelt(column, x)) for x in (label, bare)) or may_be_total(bare):
            continue
        is_band = parse_band(bare) is not None or is_open_end(bare)
        if holds_counts(heading) is False:
            del labels[heading]
        elif isinstance(column, Categorical) and not (is_band or label in chosen):
            logger.warning(
                f"In {file.name}, the heading {heading!r} is read as a level of {column.name!r} "
                f"that no row has. If it is not a level, pass --where '{column.name}!={label}'."
            )
    return labels


def _with_bands(headings: Sequence[str], columns: Sequence[Column]) -> list[Column]:
    """The columns of numbers or of bands that the headings can be bands of, the likeliest first."""
    ages = any(map(in_years, headings))
    headings = [without_footnote(h) for h in headings if not may_be_total(without_footnote(h))]
    headings = [h for h in headings if not is_open_end(h)]
    ranged = [
        c for c in filter(is_ranged, columns) if all(parse_band(_label(h, c)) for h in headings)
    ]
    named = [c for c in ranged if any(h.casefold().startswith(c.name.casefold()) for h in headings)]
    named = named or [column for column in ranged if ages and is_age(column)]
    # Single numbers are more often years.
    ranges = any(band and band.low < band.high for band in map(parse_band, headings))
    starts = sorted(band.low for band in map(parse_band, headings) if band)

    def bands_filled(column: Column) -> int:
        lows = [low for low, _ in spans(column.states).values()]
        values = column.values if isinstance(column, Numeric) else lows
        return len(set(np.searchsorted(starts, values, "right")) - {0})

    return named or (sorted(ranged, key=bands_filled, reverse=True) if ranges else [])


def _label(heading: str, column: Column) -> str:
    """A heading less the name of its column, as in 'income 0-999'."""
    named = heading.casefold().startswith(column.name.casefold())
    if is_ranged(column) and named and not (is_known(column, heading) or parse_band(heading)):
        return heading[len(column.name) :].lstrip(" :_")
    return heading
