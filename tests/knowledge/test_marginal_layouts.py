"""Marginal tables that could be misread: totals, other names, percentages and flags."""

import logging

import numpy as np
import pandas as pd
import pytest

from kgml.data.roles import Roles
from kgml.errors import KgmlError
from kgml.learning.learning import learn
from kgml.spec.reading import read_knowledge, seen_columns

CITIES = {"north": 0.45, "south": 0.35, "west": 0.2}
ROWS = "north,450\nsouth,350\nwest,200\n"


@pytest.fixture(scope="module")
def loans(make_loans):
    return make_loans(1000).drop(columns="owner")


@pytest.fixture
def read(loans, write, caplog):
    caplog.set_level(logging.INFO)

    def read(text, rows=loans):
        seen = seen_columns(rows, Roles("default"))
        return read_knowledge(seen, None, [write(text, "table.csv")]).marginals[0]

    return read


def shares(marginal):
    return {
        " ".join(labels[i] for labels, i in zip(marginal.labels, cell, strict=True)): share
        for cell, share in np.ndenumerate(marginal.shares)
        if share
    }


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("city,no,yes\nnorth,80,20\nsouth,66.7,33.4", "city"),
        ("city,no,yes,Total\nnorth,80%,20%,100%\nsouth,60%,40%,100%", "city"),
        ("city,no,yes\nnorth,0.7,0.4\nsouth,0.3,0.6", "default"),
        ("default,north,south,Total\nno,50,30,100\nyes,40,25,100", "default"),
        ("city,default,Value\nnorth,no,80\nnorth,yes,20\nsouth,no,60\nsouth,yes,40", "city"),
        ("city,default,%\nnorth,no,80\nnorth,yes,20\nsouth,no,60\nsouth,yes,40", "city"),
    ],
)
def test_row_and_column_percentages_are_refused(read, text, column):
    with pytest.raises(KgmlError, match=f"each value of '{column}', so they are row or column"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "city,no,yes\nnorth,40%,10%\nsouth,30%,20%",
        "city,default,count\nnorth,no,80\nnorth,yes,20\nsouth,no,60\nsouth,yes,40",
        "city,default,count\nnorth,no,8\n,yes,2\nsouth,no,6\n,yes,4",
        "city,no (1),yes*,Persons\nnorth,8,2,10\nsouth,6,4,10\nAll cities,14,6,20",
        "city,no,yes,remarks\nnorth,8,2,revised\nsouth,6,4,",
    ],
)
def test_joint_tables_in_other_layouts(read, caplog, text):
    wanted = {"north no": 0.4, "north yes": 0.1, "south no": 0.3, "south yes": 0.2}
    assert shares(read(text)) == pytest.approx(wanted)
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "city,count\nPersons,1000\n" + ROWS,
        "city,count\nAll usual residents,1001\n" + ROWS,
        "city,count\nTotal - City,1000\n" + ROWS,
        "city,count\nTotal (1),1000\n" + ROWS,
        "city,count\nAll cities,1000\nnorth,450\nTotal elsewhere,550\nsouth,350\nwest,200",
        "city,count\nnorth [note 1],450\nsouth*,350\nwest (a),200",
        "city,count\nnorth,450 p\nsouth,350e\nwest,200*",
        "city,Value\n" + ROWS,
        "city,OBS_VALUE\n" + ROWS,
        "city,Estimate,Margin of Error\nnorth,450,9\nsouth,350,8\nwest,200,7",
        'city,"Population (thousands)"\nnorth,0.45\nsouth,0.35\nwest,0.2',
    ],
)
def test_totals_marks_and_names_of_the_amount(read, caplog, text):
    marginal = read(text)
    assert shares(marginal) == pytest.approx(CITIES)
    assert marginal.total == pytest.approx(1000)
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("city,count\nnorth,500\neast,500", 0.5),
        ("city,share\neast,0.5\nnorth,0.3\nsouth,0.1\nwest,0.1", 0.5),
        ("city,count\nTotal,2000\neast,1000\n" + ROWS, 0.5),
        ("city,count\neast,250\n" + ROWS, 0.2),
        ("city,count\nnorth,400\neast,300\nsouth,200\nwest,100", 0.3),
    ],
)
def test_a_new_level_is_not_taken_for_a_total(read, text, wanted):
    assert shares(read(text))["east"] == pytest.approx(wanted)


def test_what_only_looks_like_a_mark_a_total_or_a_merged_label_stays(read, loans):
    assert shares(read("city,count\nnorth,3\nnorth*,1")) == {"north": 0.75, "north*": 0.25}
    assert shares(read("city,count\nnorth,1\nAll other,3")) == {"north": 0.25, "All other": 0.75}
    gappy = loans.assign(city=loans.city.mask(loans.city == "west"))
    marginal = read("city,default,count\nnorth,no,3\n,yes,1", gappy)
    assert shares(marginal) == {"north no": 0.75, "(missing) yes": 0.25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("city,count\nInsgesamt,1000\n" + ROWS, "'Insgesamt' .* sum of 'north', 'south', 'west'"),
        (
            "city,count\nnorth,450\nrest,550\nsouth,350\nwest,200",
            "row 2: 'rest' .* 'south', 'west'",
        ),
        ("city,count\nnorth,450\nsouth,x", "row 2: 'x' under 'count' .* suppressed"),
        ("city,count\nnorth,450\nsouth,..", "row 2: south has no number. If it is suppressed"),
        ("city,count\nnorth,450\nsouth,1.2m", "row 2: '1.2m' .* flag or unit"),
        ("default,norths,souths\nno,1,2\nyes,3,5", "Did you mean 'north'"),
        ("city,18-39,40+\nnorth,1,2\nsouth,3,4", "bands of 'age' or 'income'.*'age 40\\+'"),
        ("default,north,south\nno,30%,20%\nyes,10%,5%", "add up to 0.65"),
    ],
)
def test_the_cause_of_a_refusal_is_named(read, text, message):
    with pytest.raises(KgmlError, match=message):
        read(text)


def test_bands_as_headings(read, loans):
    named = read("city,age 18-39,age 40+\nnorth,1,2\nsouth,3,4")
    only = read("city,18-39,40+,Total\nnorth,1,2,3\nsouth,3,4,7", loans.drop(columns="income"))
    for marginal in (named, only):
        assert (marginal.names, marginal.columns[1].cuts) == (("city", "age"), (40,))
        np.testing.assert_allclose(marginal.shares[:-1, :-1], [[0.1, 0.2], [0.3, 0.4]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "city,count\nnorth,490\nsouth,51\nTotal,1000",
            "'Total' is 1,000, but its cells add up to 541",
        ),
        ("city,count\nAll cities,1200\n" + ROWS, "'All cities' is 1,200, but"),
        ("city,no,yes,Total\nnorth,80,2,100\nsouth,30,20,50", "'north, Total' is 100, but"),
        ("city,count\nTotal,1000\nnorth,495\nsouth,510", None),
        ("city,percent\nTotal,100\nnorth,33\nsouth,33\nwest,33", None),
    ],
)
def test_a_total_that_its_cells_miss_gets_a_warning(read, caplog, text, words):
    read(text)
    assert ("WARNING" in caplog.text) == (words is not None)
    assert (words or "") in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "city,count\nnorth,450\nSouth and islands,350\nwest,200",
        "default,north,west,Southern region\nno,40,15,30\nyes,5,5,5",
    ],
)
def test_another_name_for_a_common_level_is_refused(loans, write, text):
    with pytest.raises(KgmlError, match=r"'South.* leaves out 'south', which 3\d% .* list both"):
        learn(loans, "default", marginals=write(text, "table.csv"), k=0)


def test_a_new_level_is_met_if_the_omitted_one_is_rare_or_a_spec_lists_both(loans, write):
    table = pd.DataFrame({"city": ["north", "south", "east"], "count": [45, 35, 20]})
    rare = pd.concat([loans[loans.city != "west"], loans[loans.city == "west"][:2]])
    spec = write("columns: {city: [north, south, west, east]}")
    for rows, given in ((rare, None), (loans, spec)):
        north, _, _, east = learn(rows, "default", spec=given, marginals=table).marginal(["city"])
        assert east / north == pytest.approx(20 / 45, abs=1e-4)


@pytest.mark.parametrize("header", ["default,city,count", "DEFAULT,CITY,COUNT"])
def test_merged_labels_are_filled_however_the_headings_are_spelt(read, header):
    found = read(f"{header}\nno,north,40\n,south,30\nyes,north,20\n,south,10\n")
    wanted = {"no north": 0.4, "no south": 0.3, "yes north": 0.2, "yes south": 0.1}
    assert shares(found) == pytest.approx(wanted)


def test_a_level_padded_with_nul_is_that_level(loans, write):
    table = write("city,count\n" + ROWS.replace("north", "north\0"), "cities.csv")
    network = learn(loans, "default", k=0, marginals=table)
    assert network.marginal(["city"]) == pytest.approx([*CITIES.values()], abs=1e-4)


def test_a_second_row_of_names_is_refused_with_the_flag_that_settles_it(kgml, loans, write):
    loans.to_csv("loans.csv", index=False)
    write(f"Details,Values\ncity,count\n{ROWS}", "cities.csv")
    words = ("learn", "loans.csv", "--target", "default", "--marginals", "cities.csv", "--out", "n")
    assert "--skip-rows FILE=N" in kgml(*words, status=2).stderr
    alone = kgml("learn", "--marginals", "cities.csv", "--out", "n", status=2)
    assert "--skip-rows FILE=N" in alone.stderr
    cells = kgml(*words, "--skip-rows", "cities.csv=1", "--json").json["marginals"][0]["cells"]
    assert {cell["labels"][0]: cell["wanted"] for cell in cells} == pytest.approx(CITIES)
