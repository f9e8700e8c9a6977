"""Files that are easy to misread in silence. Each is read rightly or refused."""

import csv
import datetime
import decimal
import io
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kgml.data.columns import Categorical
from kgml.data.formats import delimited, source
from kgml.data.roles import Roles, choose_columns
from kgml.data.schema import fit_categorical
from kgml.data.table import ReadOptions, open_table
from kgml.data.writing import write_table
from kgml.errors import KgmlError
from kgml.learning.counting import with_all_states
from kgml.sources.layout import Layout

LONG_IDS = [2**53, 2**53 + 1, 2**53 + 3]


@pytest.fixture
def table(tmp_path):
    def table(text, **options):
        (tmp_path / "rows.csv").write_text(text, encoding="utf-8")
        return open_table(tmp_path / "rows.csv", ReadOptions(**options))

    return table


@pytest.fixture
def sheet(tmp_path):
    def sheet(rows, merge=(), **options):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merge:
            book.active.merge_cells(cells)
        book.save(tmp_path / "rows.xlsx")
        return open_table(tmp_path / "rows.xlsx", ReadOptions(**options))

    return sheet


def copied(table, *names):
    return pd.concat(table.copies(names))


@settings(max_examples=150)
@given(
    st.lists(st.lists(st.text('aé ,"\n', max_size=3), min_size=2, max_size=2), min_size=1),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from([1, 20, 1000]),
)
def test_blocks_give_the_cells_that_were_written(tmp_path_factory, rows, quoting, size):
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows([["n", "a", "b"], *([7, *row] for row in rows)])
    path = tmp_path_factory.mktemp("blocks") / "rows.csv"
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_CHARACTERS", size)
        found = copied(open_table(path, ReadOptions(delimiter=",")), "a", "b")
    assert found.fillna("").to_numpy().tolist() == [[x.strip() for x in row] for row in rows]


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ('Leeds,1\n",2\n",3\n', 3),
        ('Leeds,1\n",x\nYork,y\n",z\n', 3),
        ('"long nail,1\nbolt,2\nscrew 2",3\n', 2),
        ('a,1\nb,"2\n', 3),
    ],
)
def test_stray_quotes_do_not_merge_rows(table, rows, line):
    with pytest.raises(KgmlError, match=f"line {line}: a quote is not closed"):
        table(f"item,n\n{rows}").frame()


def test_an_address_of_two_lines_is_one_cell(table):
    rows = table('n,address,kind\n1,"12 High St, Leeds\nLS1, UK",x\n2,York,y\n').frame()
    assert rows["address"].tolist() == ["12 High St, Leeds\nLS1, UK", "York"]


@pytest.mark.parametrize("title", ["", "Orders\n\n"])
@pytest.mark.parametrize("inside", "|;\t")
def test_another_delimiter_inside_cells(table, title, inside):
    rows = table(f"{title}n,tags\n" + f"1,new{inside}web\n" * 30).frame()
    assert set(rows["tags"]) == {f"new{inside}web"}


@pytest.mark.parametrize(
    ("rows", "firms"),
    [
        ("A,30,F,0\n,,,\nB,41,M,0\n,,,\n", ["A", "", "B"]),
        ("A,30,F,0\n\nB,41,M,0\n\n,,,\n", ["A", "B"]),
        ("A,30,F,0\n,,,\nB7,,,\n", ["A", "", "B7"]),
        ("A,30,F,0\nAcme Holdings Ltd,,,\n", ["A", "Acme Holdings Ltd"]),
        ("A,30,F,0\nB,41,M,0\nTotal,35,F,0\n", ["A", "B", "Total"]),
        ("A,30,F,1\nB,41,M,1\nTotal,35,,2\n", ["A", "B", "Total"]),
        ("A,30,F,0\nB,41,M,0\n,,,\nTotal,71,,0\nAll in pounds,,,\n", ["A", "B"]),
        ("A,30,F,0\n*Ages are provisional.,,,\n(1) Revised in May,,,\n(1 rows)\n", ["A"]),
        ("A,30,F,0\n,,,\nAges are provisional.,,,\nSaved on 3 May,,,\n", ["A"]),
    ],
)
def test_every_row_and_no_note(table, rows, firms):
    opened = table(f"firm,age,sex,arrears\n{rows}")
    assert opened.every_row().frame()["firm"].fillna("").tolist() == firms
    assert opened.frame()["firm"].tolist() == [firm for firm in firms if firm]


def test_a_gap_in_a_table_of_one_column_is_a_row(table):
    ages = table("age\n30\n\n41\n\n").every_row().frame()["age"]
    assert ages.fillna(0).tolist() == [30, 0, 41]


def test_a_line_that_is_cut_short_is_no_note(table):
    with pytest.raises(KgmlError, match="line 6 has 2"):
        table("a,b,c\nx,1,2\n\ny,1,2\n\nz,1\n").frame()


def test_the_footer_of_a_table_of_many_chunks(table, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 100)
    rows = table("a,n\n" + "x,2\n" * 3000 + "Total,6000\n\nIn thousands\n").frame()
    assert len(rows) == 3000 and rows["n"].sum() == 6000


@pytest.mark.parametrize("codes", [["1E5", "10E4"], ["008.45", "401.9"], ["2,10", "1,2"]])
def test_codes_that_look_like_numbers(table, codes):
    rows = table("height,code\n" + "".join(f'1.75,"{code}"\n' for code in codes)).frame()
    assert rows["code"].tolist() == codes


def test_exponents_and_long_grouped_integers_are_numbers(table):
    rows = table('a,b,c\n1e5,1e+05,"9,007,199,254,740,993"\n2.5,3,1\n').frame()
    assert rows.to_dict("list") == {"a": [1e5, 2.5], "b": [1e5, 3], "c": [2**53 + 1, 1]}


def test_whole_numbers_past_a_float_are_levels():
    rows = pd.DataFrame({"product": LONG_IDS * 20, "y": [0, 1] * 30})
    assert choose_columns(rows, Roles("y")) == {"product": "categorical"}
    column = fit_categorical("product", rows["product"])
    assert column.decode(np.arange(3), np.random.default_rng(0)).tolist() == LONG_IDS


def test_spellings_match_within_a_column_and_among_numbers(table):
    assert fit_categorical("x", pd.Series(["South West"] * 2 + ["south-west"])).n_states == 1
    assert fit_categorical("x", pd.Series(["TRUE", "1", "0", "False"])).n_states == 2
    flags = table("a,b\nx,TRUE\ny,false\n").aligned((), numbers=["b"]).frame()["b"]
    assert flags.tolist() == [1, 0]


def test_copies_are_numbers_only_if_that_keeps_their_spelling(table):
    opened = table("a,b,c,d\n1,1.5,1.50,NA\n,2,2,3\n").aligned((), numbers="abcd")
    rows = copied(opened, *"abcd")
    assert rows.iloc[0].tolist() == [1, 1.5, "1.50", "NA"] and rows["a"].dtype == "Int64"


def test_arff_keeps_a_quoted_question_mark_and_dates(table):
    head = "@relation r\n@attribute k {a,'?'}\n@attribute d date 'yyyy'\n@data\n"
    rows = table(head + "a,2024\n'?',2025\n?,?\n").frame()
    assert fit_categorical("k", rows["k"]).states == ("?", "a", "(missing)")
    assert open_table(rows).frame()["k"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize("mark", [None, ".", ","])
def test_number_cells_keep_their_value(sheet, mark):
    rows = [["dose", "ticked", "mixed"], [4.431, "1,2", 3], [2.257, "3,4", "1 000"]]
    found = sheet(rows, decimal=mark).frame()
    assert found["dose"].tolist() == [4.431, 2.257] and found["mixed"].tolist() == [3, 1000]


def test_text_cells_that_numbers_would_merge_stay_text(sheet):
    rows = sheet([["version", "pay"], ["1.10", "1.5"], ["1.1", "2.25"]]).frame()
    assert rows.to_dict("list") == {"version": ["1.10", "1.1"], "pay": [1.5, 2.25]}


def test_merged_cells_hold_for_their_rows(sheet):
    rows = [["town", "age", "sex"], ["Leeds", 30, "F"], [None, 41, "M"], [], ["Ages in years"]]
    found = sheet(rows, merge=["A2:A3", "A5:C6"]).every_row().frame()
    assert found.to_numpy().tolist() == [["Leeds", 30, "F"], ["Leeds", 41, "M"]]


@pytest.mark.parametrize(("value", "months"), [("", None), ("0", None), ("360", 360)])
def test_formulas_need_their_values(sheet, tmp_path, value, months):
    with pytest.raises(KgmlError, match="cell B2 holds a formula"):
        sheet([["age", "months"], [30, "=A2*12"]])
    saved = tmp_path / "saved.xlsx"
    with zipfile.ZipFile(tmp_path / "rows.xlsx") as old, zipfile.ZipFile(saved, "w") as new:
        for name in old.namelist():
            content = old.read(name).replace(b"<v />", b"<v></v>")
            new.writestr(name, content.replace(b"<v></v>", f"<v>{value}</v>".encode()))
    if months:
        assert open_table(saved).frame()["months"].tolist() == [months]
    else:
        with pytest.raises(KgmlError, match="formula"):
            open_table(saved)


def test_a_sheet_gets_as_text_what_it_cannot_hold(tmp_path):
    days = [datetime.date(1850, 1, 2), datetime.date(9999, 12, 31)]
    write_table(pd.DataFrame({"id": [LONG_IDS[1], 7], "day": days}), tmp_path / "rows.xlsx")
    _, first, second = openpyxl.load_workbook(tmp_path / "rows.xlsx").active.values
    assert first == (str(LONG_IDS[1]), "1850-01-02")
    assert second == (7, datetime.datetime(9999, 12, 31))


def test_parquet_keys_and_far_dates(tmp_path):
    ids, far = [*map(decimal.Decimal, LONG_IDS)], datetime.datetime(9999, 12, 31)
    columns = {"id": pa.array(ids, pa.decimal128(20)), "n": pa.array([1, 2, 3], pa.decimal128(38))}
    rows = pa.table(columns | {"until": [far] * 3})
    path = tmp_path / "rows.parquet"
    pq.write_table(rows, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert open_table(path).frame().iloc[1].tolist() == [str(LONG_IDS[1]), 2.0, far]
    for opened in (open_table(path), open_table(pd.DataFrame({"id": ids}))):
        assert copied(opened, "id")["id"].tolist() == ids
        assert opened.frame()["id"].nunique() == 3


def test_partitions_are_columns(tmp_path):
    rows = pd.DataFrame({"n": [1, 2, 3], "year": [2023, 2024, 2024], "zip": ["01", "01", "a b"]})
    rows.to_parquet(tmp_path, partition_cols=["year", "zip"])
    assert open_table(tmp_path).frame().to_dict("list") == rows.to_dict("list")


def test_parts_may_differ_in_order_type_and_depth(tmp_path):
    (deeper := tmp_path / "year=2024").mkdir()
    pd.DataFrame({"n": [1], "note": [None]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"note": ["x"], "n": [1.5]}).to_parquet(deeper / "b.parquet")
    rows = open_table(tmp_path).frame().astype(object)
    assert rows.fillna("-").to_dict("list") == {
        "n": [1, 1.5],
        "note": ["-", "x"],
        "year": ["-", 2024],
    }


def test_a_long_row_group_is_not_decoded_whole(tmp_path):
    rows = pa.table({"n": pa.repeat(1, 5_000_000)})
    pq.write_table(rows, tmp_path / "rows.parquet", row_group_size=len(rows))
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() for _ in open_table(tmp_path / "rows.parquet").chunks()]
    assert max(held) - before < rows.nbytes / 4


def test_empty_rows_under_a_table_may_fill_many_chunks(table, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_ROWS", 100)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 500)
    text = "a,n\nx,1\n" + ",\n" * 400 + "y,2\n,\nSource: a survey,\n" + ", \n" * 3000
    assert table(text).every_row().frame()["n"].fillna(0).tolist() == [1, *[0] * 400, 2]


@pytest.mark.parametrize("mark", [None, ".", ","])
def test_a_typed_decimal_comma_among_number_cells(sheet, mark):
    rows = [["dose", "kids", "ticked"], [1.25, 1, 1], ["2,5", "2,5", "1,2"], [4.431, 3, "2,3"]]
    assert sheet(rows, decimal=mark).frame()[["dose", "kids"]].to_dict("list") == {
        "dose": [1.25, 2.5, 4.431],
        "kids": [1, 2.5, 3],
    }
    assert sheet(rows).frame()["ticked"].tolist() == ["1", "1,2", "2,3"]


@pytest.mark.parametrize(("mark", "value"), [(None, 1234), (",", 1.234)])
def test_a_typed_cell_that_reads_both_ways_follows_the_flag(sheet, mark, value):
    rows = sheet([["k", "dose"], ["a", 1.5], ["b", "1,234"]], decimal=mark).frame()
    assert rows["dose"].tolist() == [1.5, value]


def test_text_in_a_workbook_that_reads_both_ways_is_refused(sheet):
    rows = [["share", "count"], [0.5, "12.000"], [0.5, 800]]
    with pytest.raises(KgmlError, match=r"'12\.000'.*--decimal"):
        sheet(rows).frame()
    assert sheet(rows, decimal=",").frame()["count"].tolist() == [12000, 800]
    assert sheet(rows, decimal=".").frame()["count"].tolist() == [12, 800]


def test_a_workbooks_durations_are_days(sheet):
    hours = datetime.timedelta(hours=6)
    opened = sheet([["k", "wait"], ["a", hours], ["b", 6 * hours], ["c", None]])
    for each in (opened, opened.aligned((), numbers=["wait"])):
        assert each.frame()["wait"].fillna(-1).tolist() == [0.25, 1.5, -1]
    assert opened.aligned((), text=["wait"]).frame()["wait"][0] == "6:00:00"


def test_partitions_with_escaped_names_links_and_bare_parts(tmp_path):
    rows = pd.DataFrame({"n": [1, 2, 3], "Home région": ["a/b", "c", "d"]})
    rows.to_parquet(folder := tmp_path / "t", partition_cols=["Home région"])
    _, linked, bare = sorted(folder.iterdir())
    linked.symlink_to(linked.rename(tmp_path / "elsewhere"))
    next(bare.iterdir()).rename(bare / "000000_0")
    (folder / "README").write_text("Not a part.")
    assert open_table(folder).frame().to_dict("list") == rows.to_dict("list")


def test_a_delta_table_is_its_current_version(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    when = datetime.datetime(2024, 5, 1)
    rows = pa.table({"n": [1, 2, 3], "zip": ["01", "a b%", "gone"], "at": [when] * 3})
    deltalake.write_deltalake(tmp_path, rows, partition_by="zip")
    later = pa.table({"n": [4], "zip": ["01"], "at": [when], "added": [7]})
    deltalake.write_deltalake(tmp_path, later, mode="append", schema_mode="merge")
    deltalake.DeltaTable(tmp_path).delete("n = 3")
    pq.write_table(rows, tmp_path / "never committed.parquet")
    found = open_table(tmp_path).frame().sort_values("n").fillna({"added": 0})
    assert found.to_dict("list") == {
        "n": [1, 2, 4],
        "zip": ["01", "a b%", "01"],
        "at": [when] * 3,
        "added": [0, 0, 7],
    }


def test_a_delta_table_that_cannot_be_read_is_refused(tmp_path, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    vectors = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path, pa.table({"n": [1]}), configuration=vectors)
    with pytest.raises(KgmlError, match=r"plain Parquet.*deletionVectors"):
        open_table(tmp_path)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(KgmlError, match=r"kgml\[deltalake\]"):
        open_table(tmp_path)


def test_a_new_level_that_is_typed_in_two_ways_is_one_level():
    city = Categorical("city", ("Nice",))
    rows = pd.DataFrame({"city": ["Nice", "Zu\u0308rich", "Zürich", "Zürich", None], "y": "a"})
    roles = Roles("y")
    lined_up = Layout({"city": city}, roles).column("city", rows["city"])
    assert lined_up.fillna("").tolist() == ["Nice", "Zürich", "Zürich", "Zürich", ""]
    widened = with_all_states({"city": city}, open_table(rows), roles)["city"]
    assert widened.encode(rows["city"]).tolist() == [0, 1, 1, 1, 2]
