"""Stata and SPSS files, missing codes for one column, and flags for one file."""

import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from kgml.data.option_checks import check_options
from kgml.data.options import CommandOptions
from kgml.data.table import ReadOptions, open_table
from kgml.errors import KgmlError

CODES = pd.DataFrame(
    {
        "sex": [1, 2, 9, 1],
        "age": [30, 999, 41, 52],
        "pay": [0.1, 2.5, 3, 4],
        "town": [*"ab", "", "c"],
    }
)
LABELS = {"sex": {1: "Male", 2: "Female", 9: "Refused"}, "age": {999: "Unknown"}}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def cells(table, name):
    return [None if pd.isna(cell) else cell for cell in table.frame()[name]]


@pytest.fixture(params=[114, 118, "sav", "zsav"])
def survey(request):
    if isinstance(request.param, int):  # by another writer than the library that reads it
        rows = CODES.astype({"pay": "float32"})
        rows.to_stata("survey", write_index=False, value_labels=LABELS, version=request.param)
    else:
        packed = request.param == "zsav"
        pyreadstat.write_sav(CODES, "survey", variable_value_labels=LABELS, compress=packed)
    return Path("survey")


def test_codes_become_labels_unless_most_have_none(survey, caplog):
    caplog.set_level("INFO")
    table = open_table(survey)
    assert cells(table, "sex") == ["Male", "Female", "Refused", "Male"]
    assert cells(table, "age") == [30, None, 41, 52] and "age=999 (Unknown)" in caplog.text
    assert cells(table, "town") == ["a", "b", None, "c"]
    assert str(table.frame()["pay"].to_numpy()[0]) == "0.1"
    assert cells(table.aligned((), numbers=["sex"]), "sex") == [1, 2, None, 1]
    assert cells(open_table(survey, ReadOptions(missing=("age=",))), "age") == [30, 999, 41, 52]
    assert next(table.copies(["age"]))["age"].tolist() == [30, 999, 41, 52]
    assert table.checksum == hashlib.sha256(survey.read_bytes()).hexdigest()


@pytest.mark.parametrize("codes", [("sex=9", "age=999"), ("SEX=Refused", "age=Unknown")])
def test_a_missing_code_is_a_code_or_its_label(survey, codes, caplog):
    table = open_table(survey, ReadOptions(missing=codes))
    assert cells(table, "sex") == ["Male", "Female", None, "Male"]
    assert cells(table, "age") == [30, None, 41, 52] and not caplog.text


def test_a_survey_that_is_cut_short(survey):
    survey.write_bytes(survey.read_bytes()[:200])
    with pytest.raises(KgmlError, match=r"survey.*cut short"):
        open_table(survey)


def test_declared_missing_codes_are_gaps():
    ranges = {"age": [{"lo": 900, "hi": 999}], "sex": [9]}
    pyreadstat.write_sav(CODES, "t.sav", variable_value_labels=LABELS, missing_ranges=ranges)
    rows = CODES.assign(age=[30, "a", 41, 52], sex=[1, 2, "b", 1])
    own = {"age": ["a"], "sex": ["b"]}
    pyreadstat.write_dta(rows, "t.dta", variable_value_labels=LABELS, missing_user_values=own)
    for table in map(open_table, ("t.sav", "t.dta")):
        assert cells(table, "age") == [30, None, 41, 52]
        assert cells(table, "sex") == ["Male", "Female", None, "Male"]


@pytest.mark.parametrize("saved", ["csv", "parquet", "xlsx", None])
def test_a_missing_code_for_one_column(saved):
    rows = pd.DataFrame({"age": [99, 9], "a=b": [99.0, 0.5], "kids": [9, 1], "job": ["9.0", "x"]})
    if saved:
        writer = {"csv": rows.to_csv, "parquet": rows.to_parquet, "xlsx": rows.to_excel}[saved]
        writer(rows := f"t.{saved}", index=False)
    table = open_table(rows, ReadOptions(missing=("a=b=99", "Kids=9.0", "job=9")))
    assert table.frame().isna().to_numpy().tolist() == [[False, True, True, True], [False] * 4]


def test_a_columns_code_adds_to_the_usual_markers():
    Path("t.csv").write_text("a,b,n\nN/A,N/A,1\nx,x,<=LOD\nno,no,2\n")
    table = open_table("t.csv", ReadOptions(missing=("a=x", "b=", "<=LOD")))
    assert cells(table, "a") == [None, None, "no"]
    assert cells(table, "b") == ["N/A", "x", "no"]
    assert cells(table, "n") == [1, None, 2]


def test_a_code_follows_its_column_in_a_file_that_lacks_the_target():
    Path("t.csv").write_text("9,9\n")
    table = open_table("t.csv", ReadOptions(columns=("y", "a", "b"), missing=("a=9",)))
    rows = table.aligned(["y", "a", "b"], optional="y").frame()
    assert np.isnan(rows.to_numpy(float, na_value=np.nan)).tolist() == [[True, False]]


def test_an_unknown_column_is_named_in_python(caplog):
    open_table(CODES, ReadOptions(missing=("aeg=9",)))
    assert "'aeg=9'" in caplog.text


@pytest.fixture
def files():
    for name in ("t.csv", "r.csv", "unread.csv"):
        Path(name).write_text("dose,job\n4.431,-9\n2.257,N/A\n")
    Path("job").mkdir()
    return ["t.csv", "r.csv"]


def test_a_value_for_one_file(files):
    flags = {"decimal": ["t.csv=,"], "missing": ["t.csv=job=-9"]}
    check_options(options := CommandOptions.parse(flags), files)
    own, other = (open_table(name, options) for name in files)
    assert (cells(own, "dose"), cells(own, "job")) == ([4431, 2257], [None, None])
    assert (cells(other, "dose"), cells(other, "job")) == ([4.431, 2.257], [-9, None])


def test_a_shared_decimal_comma_does_not_multiply_a_comma_separated_file(files):
    with pytest.raises(KgmlError, match=r"r\.csv, column 'dose'.*--decimal r\.csv=\."):
        open_table("r.csv", CommandOptions.parse({"decimal": [","]})).frame()


def test_a_column_may_have_a_folders_name(files):
    options = CommandOptions.parse({"missing": ["job=-9"]})
    assert repr(options) == repr(ReadOptions(missing=("job=-9",)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"delimiter": ["tt.csv=pipe"]}, "no such file"),
        ({"missing": ["tt.csv=9"]}, r"Did you mean 't\.csv'"),
        ({"missing": ["t.csv=jobs=9"]}, "Did you mean 'job'"),
        ({"delimiter": ["unread.csv=pipe"]}, "not one of the tables"),
        ({"sheet": ["t.csv=1"]}, r"t\.csv is not one"),
        ({"decimal": ["t.csv=;"]}, "--decimal is ';'"),
        ({"skip_rows": ["two"]}, "--skip-rows is 'two'"),
        ({"encoding": ["utf-8", "cp1252"]}, "two values"),
    ],
)
def test_a_flag_that_cannot_act(files, flags, message):
    with pytest.raises(KgmlError, match=message):
        check_options(CommandOptions.parse(flags), files)
