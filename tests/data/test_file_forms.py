"""Each way of saving a table gives the values of the clean one, or names the cause."""

import bz2
import gzip
import logging
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from kgml.data.formats.streams import read_text
from kgml.data.option_checks import check_options
from kgml.data.table import ReadOptions, open_table
from kgml.errors import KgmlError

TRUTH = pd.DataFrame(
    {
        "city": ["Zürich", "Nice", None, "Nice"],
        "age": pd.array([39, None, 28, 51], dtype="Int64"),
        "pay": [1234.5, 20.25, 1000000.0, -3.5],
        "label": [">50K", "<=50K", "<=50K", ">50K"],
    }
)
CLEAN = (
    "city,age,pay,label\nZürich,39,1234.5,>50K\nNice,,20.25,<=50K\n"
    ",28,1000000,<=50K\nNice,51,-3.5,>50K\n"
)
HEADER, BODY = CLEAN.split("\n", 1)
MARKED = CLEAN.replace(",,", ",?,").replace("\n,", "\nNA,")
SEMICOLONS = CLEAN.replace(",", ";")
ARFF_HEAD = (
    "% a comment\n@RELATION pay\n@attribute city string\n@attribute 'age' integer\n"
    "@ATTRIBUTE pay REAL\n@attribute label{'<=50K', '>50K'}\n\n@data\n"
)


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(path, ReadOptions(**options)).frame()

    return read


def each_line(pattern):
    return "".join(pattern.format(line) + "\n" for line in CLEAN.splitlines())


FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "spaces": MARKED.replace(",", " "),
    "aligned with spaces": MARKED.replace(",", "    ").replace("\n", " \n  "),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.strip(),
    "decimal commas": SEMICOLONS.replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1234.5", '"1234,5"')
    .replace("20.25", '"20,25"')
    .replace("-3.5", '"-3,5"'),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("1000000", '"1,000,000"'),
    "thousands with points": SEMICOLONS.replace(".", ",")
    .replace("1234", "1.234")
    .replace("1000000", "1.000.000"),
    "thousands with spaces": CLEAN.replace("1234", "1\u00a0234").replace("1000000", "1 000 000"),
    "money": CLEAN.replace("1234", "$1234").replace("-3.5", "\u2212$3.50"),
    "full-width digits": CLEAN.replace("1234.5", "\uff11\uff12\uff13\uff14\uff0e\uff15"),
    "negative in brackets": CLEAN.replace("-3.5", "(3.5)"),
    "trailing minus": CLEAN.replace("-3.5", "3.5-"),
    "units": f"{HEADER}\n,years,EUR,\n{BODY}",
    "total": CLEAN + "Total,,1001251.25,\n",
    "footnote": CLEAN + "\nSource: the survey, 2024\n",
    "padded footnotes": CLEAN + "Total,,1001251.25,\nNote: rounded,,,\n* estimated,,,\n",
    "notes below a blank line": CLEAN + "\nPay is before tax.\nSaved on 3 May, at noon\n",
    "notes below an empty row": CLEAN + ",,,\nPay is before tax.,,,\n,,,\n1. Or after,,,\n",
    "source in two cells": CLEAN + "Source:,The survey,,\n",
    "a comment among the rows": CLEAN.replace("\n,28", "\n# checked to here\n,28"),
    "questions": f"{HEADER}\nWhere do you live?,Your age,Your pay,Class\n{BODY}",
    "import ids": f"{HEADER}\nCity,Age,Pay,Class\n"
    + ",".join(['"{""ImportId"":""QID1""}"'] * 4)
    + f"\n{BODY}",
    "title": "Pay survey, spring\n\n" + CLEAN,
    "padded title": "Pay survey,,,\nExported,2024-05-01,,\n,,,\n" + CLEAN,
    "comment": "# city, age, pay, and label\n" + CLEAN,
    "excel's hint": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\nNice", "\n\n,,,\n  \nNice") + ",,,\n\n",
    "padded cells": CLEAN.replace(",", " , "),
    "padded quotes": each_line('"{}"').replace(",", '", "'),
    "all quoted": each_line('"{}"').replace(",", '","'),
    "markers": MARKED,
    "margins": each_line(",{},,"),
    "delimiter after data rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("\n,28", f"\n{HEADER}\n,28"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "arff": ARFF_HEAD + MARKED.split("\n", 1)[1].replace("NA", "?").replace("Nice", " 'Nice'"),
    "arff with tabs and comments": ARFF_HEAD.replace("pay REAL", "pay\tinteger % gross")
    + MARKED.split("\n", 1)[1].replace("NA", "?").replace(",", "\t").replace("\n", " % ok\n"),
    "sparse arff": ARFF_HEAD
    + "{0 Zürich,1 39,2 1234.5,3 '>50K'}\n{0 'Nice', 1 ?, 2 20.25}\n{0 ?,1 28,2 1e6}\n"
    + "{0 Nice,1 51,2 -3.5,3 >50K}\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_form_reads_as_the_clean_table(read, form):
    pd.testing.assert_frame_equal(read(FORMS[form]), TRUTH)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (BODY, {"columns": tuple(TRUTH)}),
        ("|1x3 Cross validator\n" + BODY, {"columns": tuple(TRUTH)}),
        (CLEAN, {"columns": tuple(TRUTH)}),
        ("a,b,c,d\n" + BODY, {"columns": tuple(TRUTH), "header": True}),
        ("a,b,c,d\n1,2,3,4\n" + CLEAN, {"skip_rows": 2}),
        (CLEAN.replace(",", "~"), {"delimiter": "~"}),
        (CLEAN.replace(",", "\t"), {"delimiter": "tab"}),
        (CLEAN.encode("mac-roman"), {"encoding": "mac-roman"}),
        (CLEAN.replace(",,", ",-99,").replace("\n,", "\nnone,"), {"missing": ("-99", "none")}),
    ],
)
def test_option_settles_a_file(read, content, options):
    pd.testing.assert_frame_equal(read(content, **options), TRUTH)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Besançon", "São Paulo", "Málaga", "Ærø", "Crème", "20 m³", "£5"]),
        ("cp1250", ["Mężczyzna", "Kobieta", "wyższe", "średnie", "śląskie"]),
        ("cp1251", ["Москва", "Казань", "Новосибирск"]),
        ("shift_jis", ["東京都", "大阪府", "さいたま市"]),
        ("euc_kr", ["서울특별시", "부산광역시"]),
        ("gbk", ["北京市", "广东省", "黑龙江省"]),
        ("utf-8", ["±310", "≥5", "µg/m³", "€€€"]),
        ("utf-16-le", ["Zürich", "Nice"]),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 20_000])
def test_the_encoding_is_found_however_late_it_shows(read, encoding, words, plain_rows):
    text = "n,place\n" + "1,plain\n" * plain_rows + "".join(f"2021,{word}\n" for word in words * 5)
    assert read(text.encode(encoding))["place"].tolist()[plain_rows:] == words * 5


def test_a_stray_zero_byte_does_not_make_a_file_utf_16(read):
    assert read(CLEAN.replace("Nice", "Ni\0ce", 1))["city"][:2].tolist() == ["Zürich", "Ni\0ce"]


def test_zip_with_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "rows.zip", "w") as archive:
        archive.writestr("data/rows.csv", CLEAN)
        archive.writestr("__MACOSX/data/._rows.csv", b"\0")
    pd.testing.assert_frame_equal(open_table(tmp_path / "rows.zip").frame(), TRUTH)
    with zipfile.ZipFile(tmp_path / "rows.zip", "a") as archive:
        archive.writestr("more.csv", CLEAN)
    with pytest.raises(KgmlError, match=r"holds 2 files.*more\.csv"):
        open_table(tmp_path / "rows.zip")


def test_workbook_with_a_title_margins_and_sheets(tmp_path):
    path = tmp_path / "rows.xlsx"
    with pd.ExcelWriter(path) as book:
        TRUTH.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
        book.sheets["Data"]["A1"] = "Pay survey"
        book.book.create_sheet("Blank")
    pd.testing.assert_frame_equal(open_table(path).frame(), TRUTH)

    book = openpyxl.load_workbook(path)
    book["Blank"].append(["Exported in May"])
    book.save(path)
    pd.testing.assert_frame_equal(open_table(path).frame(), TRUTH)

    book["Blank"]["A1"], book["Blank"]["B1"] = "code", "town"
    book["Blank"].append([7, "Nice"])
    book["Blank"]["A2"].number_format = "000"
    book.save(path)
    with pytest.raises(KgmlError, match=r"'Data', 'Blank'.*--sheet"):
        open_table(path)
    with pytest.raises(KgmlError, match="Did you mean 'Data'"):
        open_table(path, ReadOptions(sheet="Dta"))
    pd.testing.assert_frame_equal(open_table(path, ReadOptions(sheet="data")).frame(), TRUTH)
    assert open_table(path, ReadOptions(sheet="2")).frame()["code"].tolist() == ["007"]


def test_codes_keep_their_spelling(read):
    rows = read(
        "zip,country,answer,id,hex\n01,NA,NA,10000169349117863715,12e45678\n"
        "10,DE,YES,10000169349117863716,00012345\n"
    )
    assert rows["zip"].tolist() == ["01", "10"]
    assert rows["country"].tolist() == ["NA", "DE"]
    assert rows["answer"].isna().tolist() == [True, False]
    assert rows["id"].tolist() == ["10000169349117863715", "10000169349117863716"]
    assert rows["hex"].tolist() == ["12e45678", "00012345"]
    assert read("a,b\nNA,1\nDE,2\n", missing=("NA",))["a"].isna().tolist() == [True, False]


def test_quoted_cells_hold_delimiters_quotes_and_newlines(read):
    rows = read('a,b\n"x, y",1\n"say ""hi""",2\n"two\nlines",3\n5" nail,4\n')
    assert rows["a"].tolist() == ["x, y", 'say "hi"', "two\nlines", '5" nail']


def test_a_level_called_total_is_kept(read):
    assert read("damage,n\nPartial,7\nTotal,2\n")["damage"].tolist() == ["Partial", "Total"]


def test_arff_levels_are_as_declared(read):
    rows = read("@relation r\n@attribute a {N/A,x}\n@attribute b {0,1}\n@data\nN/A,0\nx,1\n")
    assert rows.to_dict("list") == {"a": ["N/A", "x"], "b": ["0", "1"]}


def test_percentages_are_fractions(read):
    assert read("a,share\nx,12.5%\ny,50 %\n")["share"].tolist() == [0.125, 0.5]


def test_a_number_that_reads_both_ways(read, caplog):
    caplog.set_level(logging.INFO, "kgml")
    doubtful = "a;b\nx;1.234\ny;12\n"
    with pytest.raises(KgmlError, match=r"column 'b'.*'1\.234'.*--decimal"):
        read(doubtful)
    assert read(doubtful, decimal=",")["b"].tolist() == [1234, 12]
    assert read(doubtful, decimal=".")["b"].tolist() == [1.234, 12]
    assert read("a;b\n0.5;1.234\n1;12\n")["b"].tolist() == [1.234, 12]
    for other_column_has_commas in ("a;b\n0,5;1.234\n", 'a,b\n"1,2",1.234\n'):
        with pytest.raises(KgmlError, match=r"column 'b'.*--decimal"):
            read(other_column_has_commas)
    assert read("a,b\nx,1.234\n")["b"].tolist() == [1.234]
    assert read("a;b\nx;1.5\n", decimal=",")["b"].tolist() == [1.5]
    assert read('a,b\nx,"1,234"\n')["b"].tolist() == [1234]
    assert "'1,234' is read as thousands" in caplog.text


def test_names_that_are_numbers(read):
    assert list(read("0,1,2\n5,6,7\n")) == ["0", "1", "2"]
    assert list(read("a,2010,2020\nx,6,7\n", header=True)) == ["a", "2010", "2020"]
    assert list(read(",a\n0,x\n1,y\n")) == ["c1", "a"]


def test_a_sparse_first_row_is_data(read):
    rows = read("1,,,\n2,3,4,5\n6,7,8,9\n", header=False)
    assert rows["c1"].tolist() == [1, 2, 6]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("\n \n", {}, "is empty"),
        (HEADER, {}, "no rows"),
        (BODY, {}, "line 1 looks like data.*--no-header"),
        ("x,u\ny,v\nx,v\ny,u\n", {}, "line 1 looks like data"),
        (CLEAN, {"header": False}, "line 1 holds names"),
        (BODY, {"columns": ("a", "b")}, "gives 2 names.*has 4 columns"),
        (CLEAN.replace("pay", "age"), {}, r"two columns named 'age' \(columns 2 and 3\)"),
        (CLEAN + "Paris, TX,1,2,>50K\n", {}, "line 6 has 5 cell.*quotes"),
        (CLEAN + "Paris,1", {}, "line 6 has 2 cell.*cut short"),
        (CLEAN.replace(",<=", ',"<=', 1), {}, "line 3: a quote is not closed"),
        (CLEAN.replace(",label", ""), {}, "3 names, but most rows have 4"),
        (CLEAN.encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        (FORMS["gzip"][:-12], {}, "cut short"),
        (b"PAR1\0\1\2", {}, "cut short"),
        (b"PK\3\4 and no more", {}, "cut short"),
        (b"\xd0\xcf\x11\xe0\0", {}, "damaged"),
        (b"ARROW1\0\0", {}, "is Feather"),
        (b"\x89PNG\r\n\x1a\n\0\0\1\1" + b"x" * 40, {}, "is not text"),
        ('[{"a": 1}]', {}, "is JSON"),
        (ARFF_HEAD + "Nice,1,2\n", {}, "line 9 is not ARFF: 'Nice,1,2'"),
        ("@relation x\n@attribute a numeric\n", {}, "line 2 is not ARFF.*@data"),
        (",".join(f"x{i}" for i in range(10_001)), {}, "limit is 10,000"),
        ("x" * (5 << 20), {}, "line past the limit"),
    ],
    ids=lambda value: "binary" if isinstance(value, bytes) else repr(value)[:24],
)
def test_refusal_names_the_file_and_cause(read, content, options, message):
    with pytest.raises(KgmlError, match=message) as refusal:
        read(content, **options)
    assert "rows.csv" in str(refusal.value)


def test_a_misspelt_path_gets_a_suggestion(read, tmp_path):
    read(CLEAN)
    with pytest.raises(KgmlError, match=r"Did you mean 'rows\.csv'"):
        open_table(tmp_path / "row.csv")


@pytest.mark.parametrize(
    "options",
    [{"delimiter": "::"}, {"decimal": ";"}, {"encoding": "klingon"}, {"columns": ("a", "")}],
)
def test_a_senseless_option_is_refused(options):
    with pytest.raises(KgmlError, match=f"--{next(iter(options))}"):
        ReadOptions(**options)


def test_an_option_that_fits_no_file_is_refused(read, tmp_path):
    read(CLEAN)
    TRUTH.to_parquet(tmp_path / "rows.parquet")
    check_options(ReadOptions(delimiter=";"), [tmp_path / "rows.parquet", tmp_path / "rows.csv"])
    with pytest.raises(KgmlError, match="--sheet"):
        check_options(ReadOptions(sheet="x"), [tmp_path / "rows.csv"])
    with pytest.raises(KgmlError, match="--no-header"):
        check_options(ReadOptions(header=False), [tmp_path / "rows.parquet"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_text(tmp_path, encoding):
    (tmp_path / "spec.yaml").write_bytes("a: é\r\nb: €\r\n".encode(encoding))
    assert read_text(tmp_path / "spec.yaml", limit=10) == "a: é\nb: €\n"
    with pytest.raises(KgmlError, match="limit of 9"):
        read_text(tmp_path / "spec.yaml", limit=9)


@pytest.mark.parametrize(
    ("name", "header", "shape", "numeric", "first"),
    [
        ("adult.data", False, (32561, 15), 6, [39, "State-gov", 77516]),
        ("adult.test", False, (16281, 15), 6, [25, "Private", 226802]),
        ("criteo-10k.txt", False, (10000, 40), 14, [0, 1, 1]),
        ("german.data", False, (1000, 21), 8, ["A11", 6, "A34"]),
        ("avazu-10k.csv", None, (9999, 24), 14, ["1000009418151094273", 0, 14102100]),
        ("nursery.arff", None, (12960, 9), 0, ["usual", "proper", "complete"]),
    ],
)
def test_published_files(shared_data, name, header, shape, numeric, first):
    path = shared_data / "as-published" / f"{name}.gz"
    rows = open_table(path, ReadOptions(header=header)).frame()
    assert rows.shape == shape
    assert len(rows.select_dtypes(np.number).columns) == numeric
    assert rows.iloc[0, :3].tolist() == first


@pytest.mark.parametrize(("form", "noted"), [("empty rows", True), ("padded footnotes", False)])
def test_an_empty_row_between_others_gets_a_note(read, form, noted, caplog):
    caplog.set_level("INFO")
    read(FORMS[form] + ",,,\n")
    assert ("passed over empty rows" in caplog.text) == noted


@pytest.mark.parametrize("text", [CLEAN, SEMICOLONS, "pay\n1.5\n2.5\n", "city,pay\nNice,1.5\n"])
@pytest.mark.parametrize("fence", ["```csv", "```"])
def test_a_code_fence_is_no_part_of_a_table(read, text, fence):
    pd.testing.assert_frame_equal(read(f"{fence}\n{text}```\n"), read(text, "clean.csv"))


def test_a_code_fence_around_a_text_file_leaves_its_lines_in_place(tmp_path):
    (tmp_path / "spec.yaml").write_text("\n```yaml\ntitle: |\n  ```\ntarget: y\n```\n\n")
    assert read_text(tmp_path / "spec.yaml", limit=99) == "\n\ntitle: |\n  ```\ntarget: y\n\n\n"
