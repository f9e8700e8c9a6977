"""A published table's margins of error, and the sample size that they amount to."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

from kgml.census.amounts import amount_columns, is_plain_number, numbers_in
from kgml.census.choices import Published
from kgml.census.labels import is_known
from kgml.census.paths import STEP
from kgml.census.totals import SUM_TOLERANCE, Cell, may_be_total, sums
from kgml.census.units import holds_counts
from kgml.data.arrays import Floats, Ints
from kgml.data.columns import MISSING_STATE, Column
from kgml.data.faults import Faults
from kgml.errors import KgmlError

_LIMIT = r"(?=.*\b(ci|cl|conf\w*|limit|bound|\d\d)\b).*\b({})\b.*"
# The first that matches a heading's words, in lower case, says what the column holds.
_KINDS = {
    "relative": r".*\b(rse|cv|relative standard error|coefficient of variation)\b.*",
    "margin": r".*\b(moe|margins? of error)\b.*",
    "error": r".*\b(se|std ?err(or)?|standard errors?)\b.*",
    "lower": "lc[il]|" + _LIMIT.format("lower|low"),
    "upper": "uc[il]|" + _LIMIT.format("upper|high"),
}
_LEVEL = re.compile(r"(?<![\d.])(80|90|95|99)(?![\d.]) ?%?")
# Where the heading names no level. The ACS's margins are at 90%, and intervals are usually at 95%.
_USUAL_LEVEL = {"margin": 90, "lower": 95, "upper": 95}
_CONTROLLED = ("*****", "-555555555")  # the ACS's marks for an estimate without sampling error
_PLUS_MINUS = re.compile(r"^(±|\+/?-) ?")


def error_columns(file: Published, known: Mapping[str, Column]) -> dict[str, str]:
    """The headings of margins of error, standard errors and confidence limits, with their kinds."""
    titles, own = file.titles, {name.casefold() for name in known}
    # Among the headings of a cross table, SE and CV are more likely places.
    is_long = not all(map(may_be_total, amount_columns(list(titles), known)))
    kinds = {}
    for heading, title in titles.items():
        words = " ".join(re.findall(r"[a-z]+|\d+", title.casefold()))
        if heading.casefold() in own or "annotation" in words or (len(words) < 3 and not is_long):
            continue
        if STEP in title:  # the other steps are names, such as Washington SE
            words = "moe" if "margin of error" in words else ""
        kind = next((kind for kind, form in _KINDS.items() if re.fullmatch(form, words)), None)
        if kind and (is_long or not any(is_known(c, heading) for c in known.values())):
            kinds[heading] = kind
    return kinds


def relative_errors(file: Published, kinds: Mapping[str, str], places: pd.Index) -> Floats:
    """The standard error of the number at each row and heading, over that number; or NaN.

    As a ratio it holds in any unit, and for a count whose percentage has the margin.
    """
    errors = np.full(len(places), np.nan)
    if not kinds:
        return errors
    rows, headings = (places.get_level_values(level).to_numpy() for level in (0, 1))
    amounts = amount_columns([h for h in file.text.columns if h not in kinds], ())
    about = _subjects(file, kinds, amounts)
    typed = file.typed([*about, *kinds])
    for heading in pd.unique(headings):
        subjects = [heading, *amounts] if heading in amounts else [heading]
        subject = next((each for each in subjects if each in about), None)
        if subject is not None:
            own, columns = headings == heading, about[subject]
            figures = {h: _read(file, typed, h, rows[own]) for h in (subject, *columns.values())}
            errors[own] = _relative(file, subject, columns, pd.DataFrame(figures, rows[own]))
    return errors


def _subjects(
    file: Published, kinds: Mapping[str, str], amounts: Sequence[str]
) -> dict[str, dict[str, str]]:
    """For each heading of numbers, its columns of errors by their kinds.

    They belong to the ACS estimate of the same title, or else to the nearest numbers on their left.
    """
    titles = file.titles
    by_title = {title: heading for heading, title in titles.items()}
    is_long = not all(map(may_be_total, amounts))
    about: dict[str, dict[str, str]] = {}
    nearest = amounts[0] if amounts else ""
    for heading, title in titles.items():
        if heading in kinds:
            estimate = title.replace("Margin of Error", "Estimate")
            subject = by_title.get(estimate, nearest) if estimate != title else nearest
            about.setdefault(subject, {}).setdefault(kinds[heading], heading)
        elif heading in amounts or not is_long:
            nearest = heading
    return about


def _relative(
    file: Published, subject: str, columns: Mapping[str, str], figures: pd.DataFrame
) -> Floats:
    """From the `figures` of `subject` and of its `columns` of errors, indexed by their rows."""
    kind = next(each for each in ("error", "margin", *columns) if each in columns)
    heading, rows = columns[kind], figures.index.to_numpy()
    errors, numbers = figures[heading].to_numpy(float), figures[subject].to_numpy(float)
    if kind == "relative":
        if not (_in_percent(file, heading, rows) or (errors > 1).any()):
            raise KgmlError(
                f"In {file.name}, {heading!r} could hold fractions or percentages. Give it in "
                f"percent, under the heading '{heading} (%)'."
            )
        return np.asarray(errors / 100)
    if _in_percent(file, heading, rows) and not _in_percent(file, subject, rows):
        if holds_counts(subject) or (numbers > 100).any():
            raise KgmlError(
                f"In {file.name}, {heading!r} is in percent, and {subject!r} is not. Give both in "
                "one unit."
            )
        errors = errors if (numbers > 1).any() else errors / 100
    if kind in ("lower", "upper"):
        errors = _half_width(file.name, subject, columns, figures)
    if kind in _USUAL_LEVEL:
        named = _LEVEL.search(heading) if STEP not in file.titles[heading] else None
        level = int(named[1]) if named else _USUAL_LEVEL[kind]
        errors = errors / NormalDist().inv_cdf(0.5 + level / 200)
    return np.asarray(errors / np.where(numbers > 0, numbers, np.nan))


def _half_width(
    name: str, subject: str, columns: Mapping[str, str], figures: pd.DataFrame
) -> Floats:
    distances = []
    for kind, side in (("lower", -1), ("upper", 1)):
        if kind in columns:
            distance = side * (figures[columns[kind]] - figures[subject])
            if (distance < 0).any():
                raise KgmlError(
                    f"{name}, row {distance.index[distance < 0][0] + 1}: {columns[kind]!r} is on "
                    f"the wrong side of {subject!r} to be its {kind} confidence limit. Correct it, "
                    "or remove the column."
                )
            distances.append(distance.to_numpy(float))
    return np.asarray(np.mean(distances, axis=0))


def _in_percent(file: Published, heading: str, rows: Ints) -> bool:
    said = _LEVEL.sub("", file.titles[heading]) + "".join(file.text[heading].iloc[rows].unique())
    return bool(re.search(r"%|percent|pct", said, re.IGNORECASE))


def _read(file: Published, typed: pd.DataFrame, heading: str, rows: Ints) -> Floats:
    """NaN for the marks and negative codes by which offices say that there is no figure."""
    texts = file.text[heading].iloc[rows].str.replace(_PLUS_MINUS, "", regex=True)
    plain = texts.where(texts.map(is_plain_number), MISSING_STATE)
    faults = Faults(file.name, "row")
    numbers = numbers_in(file.name, typed, plain, faults)
    faults.raise_if_any()
    if texts.str.contains("%").any():  # in points, as a percentage without its sign is
        numbers = 100 * numbers
    return np.where(texts.isin(_CONTROLLED), 0, np.where(numbers >= 0, numbers, np.nan))


def effective_size(
    cells: Sequence[Cell],
    variances: Mapping[tuple[str, ...], float],
    totals: Collection[Cell] = (),
    groups: Sequence[int] = (),
) -> float | None:
    """The size of a simple random sample whose shares are as uncertain as those of `cells`.

    With shares p, it is sum p (1 - p) / sum var(p), over the cells that have a variance. A cell X
    of a total T has var(p) = (var X - p² var T) / T², as in the Census Bureau's formula for a
    proportion, if one of `totals` is T; and else var X / T², which errs on the wide side.
    Shares within `groups` are separate samples, whose sizes add up. None if no cell has an error.
    """
    wholes = sums(cells, groups)
    spread, noise = dict.fromkeys(wholes, 0.0), dict.fromkeys(wholes, 0.0)
    of_total = 0.0 if groups else _variance_of_total(wholes.get((), 0), totals, variances)
    for _, labels, number in cells:
        variance = variances.get(labels, math.nan)
        if number > 0 and not math.isnan(variance):
            group = tuple(labels[axis] for axis in groups)
            share = number / wholes[group]
            net = variance - share**2 * of_total
            spread[group] += share * (1 - share)
            noise[group] += (net if net > 0 else variance) / wholes[group] ** 2
    return sum(spread[group] / noise[group] for group in wholes if noise[group] > 0) or None


def _variance_of_total(
    whole: float, totals: Collection[Cell], variances: Mapping[tuple[str, ...], float]
) -> float:
    for _, labels, number in totals:
        if abs(number - whole) <= SUM_TOLERANCE * whole:
            return float(np.nan_to_num(variances.get(labels, 0.0)))
    return 0.0
