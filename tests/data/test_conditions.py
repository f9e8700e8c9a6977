import numpy as np
import pandas as pd
import pytest

from kgml.data.binning import fine_quantiles, quantile_cuts
from kgml.data.columns import Categorical, Numeric
from kgml.data.conditions import Comparison, Condition, meets
from kgml.data.phrases import describe_value, state_label
from kgml.data.subgroups import subgroups

AGE = Numeric("age", (25.0, 40.0), missing=True)
JOB = Categorical("job", ("clerk", "cook", "nurse"), missing=True)


@pytest.mark.parametrize(
    ("column", "states", "text"),
    [
        (AGE, [0], "age < 25"),
        (AGE, [1], "25 <= age < 40"),
        (AGE, [1, 2], "age >= 25"),
        (AGE, [3], "age is missing"),
        (AGE, [0, 1, 2], "age is not missing"),
        (Numeric("owns", (1.0,), (0.0, 1.0)), [1], "owns is 1"),
        (JOB, [0, 1], "job is clerk or cook"),
        (JOB, [1, 2, 3], "job is not clerk"),
    ],
)
def test_wording(column, states, text):
    assert Condition.of(column, np.isin(np.arange(column.n_states), states)).text == text


def test_an_unknown_value_meets_neither_a_condition_nor_its_negation():
    rows = pd.DataFrame({"job": ["clerk", "cook", None, "pilot"], "age": [20, 20, 30, 20]})
    clerks = Condition.of(JOB, np.array([True, False, False, False]))
    young = Condition.of(AGE, np.array([True, False, False, False]))
    assert clerks.mask(rows).tolist() == [True, False, False, False]
    assert clerks.negated().mask(rows).tolist() == [False, True, True, False]
    codes = {column.name: column.encode(rows[column.name]) for column in (JOB, AGE)}
    both = meets({"job": clerks.negated(), "age": young}, codes)
    assert both.tolist() == [False, True, False, False]


def test_a_comparison_splits_at_its_first_sign():
    assert Comparison.parse(" income = >50K ") == ("income", "=", ">50K")
    assert Comparison.parse("geo!=EU27") == ("geo", "!=", "EU27")


def test_a_spike_at_the_lowest_value_gets_a_bin_and_hides_no_tail():
    numbers = np.concatenate([np.zeros(900), np.arange(1.0, 101)])
    assert quantile_cuts(np.append(numbers, np.nan), 5) == (1,)
    assert quantile_cuts(np.zeros(9), 5) == ()
    assert fine_quantiles([numbers], np.array([0.25, 0.5])).tolist() == [0, 25, 50]


def test_over_thirty_numbers_are_cut_into_fifths():
    assert [len(subgroups(pd.Series(range(n)))) for n in (13, 30, 31)] == [13, 30, 5]


def test_long_numbers_are_shortened_for_a_reader_and_stay_distinct():
    def labels(*cuts, **options):
        column = Numeric("x", cuts)
        return [state_label(column, code, **options) for code in range(1, len(cuts))]

    assert labels(7 / 12, 2 / 3) == ["0.5833 to <0.6666"]
    assert labels(7 / 12, 2 / 3, exact=True) == ["0.583333333333 to <0.666666666667"]
    assert labels(51.5073511, 51.5074922) == ["51.5073 to <51.5074"]
    assert labels(101.77, 19999.99, 20230111.25) == [
        "101.77 to <19999.99",
        "19999.99 to <20230111.25",
    ]
    assert labels(-1 / 3, 123456.789) == ["-0.3334 to <123456"]
    assert describe_value("x", 0.480338322808) == "x = 0.4803"
    thirds = pd.Series(np.arange(100) / 3)
    assert list(subgroups(thirds))[1] == "[6.666, 13.33)"
    assert list(subgroups(thirds, in_words=True))[1] == "6.666 to <13.33"
