import pandas as pd
import pytest

from kgml import KgmlError
from kgml.data.subgroups import subgroups


def days(n):
    return pd.Series(pd.date_range("2020-01-01", periods=n), name="when")


@pytest.mark.parametrize(
    ("n_days", "first", "n_periods", "size"),
    [(366, "2020-01", 12, 31), (1096, "2020Q1", 12, 91), (3653, "2020", 10, 366)],
)
@pytest.mark.parametrize(
    "form", [None, "%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y", "%Y-%m"]
)
def test_dates_fall_into_the_finest_periods_that_are_few(n_days, first, n_periods, size, form):
    found = subgroups(days(n_days) if form is None else days(n_days).dt.strftime(form))
    assert (next(iter(found)), len(found), found[first].sum()) == (first, n_periods, size)


def test_dates_that_read_both_ways_are_refused_and_bands_are_no_dates():
    with pytest.raises(KgmlError, match="day first"):
        subgroups(pd.Series(["01/02/2020", "03/04/2020"], name="when"))
    assert list(subgroups(pd.Series(["18-24", "25-34", "1-12"], name="age"))) == [
        "1-12",
        "18-24",
        "25-34",
    ]
