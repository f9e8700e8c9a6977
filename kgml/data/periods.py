"""Read a column of dates, and group them into months, quarters or years."""

import warnings
from collections.abc import Iterator, Sequence

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from kgml.data.table import Table
from kgml.errors import KgmlError

_MOST_PERIODS = 24  # two years of months
_TRIED = 50  # cells that suggest a format of dates
_MONTH_FORMATS = ("%b-%Y", "%b %Y", "%B-%Y", "%B %Y", "%m/%Y")  # pandas does not guess these


def by_period(tables: Sequence[Table], name: str) -> Iterator[Table]:
    """If the first table's column holds dates, each table's as periods of one length."""
    first = None
    for table in tables:
        own = table.find(name)
        if own is not None and (first is not None or table is tables[0]):
            values = pd.concat(c[own].drop_duplicates() for c in table.chunks()).drop_duplicates()
            dates = as_dates(values)
            if dates is not None:
                first = dates if first is None else first
                table = table.recoded(own, as_periods(dates, like=first).set_axis(values))
            elif first is not None and values.notna().any():
                raise KgmlError(
                    f"{name!r} holds dates in {tables[0].name}, and in {table.name} values such as "
                    f"{str(values.dropna().iloc[0])!r}. Write them all as 2024-03-31."
                )
        yield table


def as_periods(dates: pd.Series, like: pd.Series) -> pd.Series:
    """Text that sorts by time, in the finest unit that gives `like` few enough periods."""
    unit = next((u for u in "MQ" if like.dt.to_period(u).nunique() <= _MOST_PERIODS), "Y")
    return pd.Series(dates.dt.to_period(unit).astype(str)).where(dates.notna())


def as_dates(values: pd.Series) -> pd.Series | None:
    dates = values if values.dtype.kind == "M" else _parsed(values)
    return None if dates is None or dates.isna().all() else dates.dt.tz_localize(None)


def _parsed(values: pd.Series) -> pd.Series | None:
    texts = values.astype("string")
    examples = texts.dropna().drop_duplicates()[:_TRIED]
    if values.dtype.kind != "O" or not examples.str.contains(r"\d[-/. ]|[-/. ]\d").all():
        return None
    with warnings.catch_warnings(action="ignore"):  # that a day came first, as was asked
        forms = {guess_datetime_format(x, first) for x in examples for first in (False, True)}
    forms |= {
        f
        for f in _MONTH_FORMATS
        if pd.to_datetime(examples, format=f, errors="coerce").notna().all()
    }
    # No one writes the year, the day and then the month.
    known = sorted(
        f for f in forms if f and "%Y" in f and not f.replace("/", "-").startswith("%Y-%d")
    )
    tried = (
        pd.to_datetime(texts, format=f, errors="coerce", utc=True) for f in (*known, "ISO8601")
    )
    whole = [dates for dates in tried if known and dates.notna().sum() == texts.notna().sum()]
    if any(not dates.equals(whole[0]) for dates in whole):
        raise KgmlError(
            f"The dates in {values.name!r}, such as {examples.iloc[0]!r}, can be read with either "
            "the day first or the month first. Write them as 2024-03-31."
        )
    return whole[0] if whole else None
