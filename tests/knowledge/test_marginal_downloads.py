"""Files laid out as statistics offices publish them. Every number in them is made up."""

import logging
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kgml
from kgml.census.choices import open_marginals
from kgml.data.bands import parse_band
from kgml.data.roles import Roles
from kgml.errors import KgmlError
from kgml.learning.grounding import grounded
from kgml.spec.reading import read_knowledge, seen_columns

ANSWERS = ["18-29", "30-44", "45-64", "65+"]
# Women and men aged under 18, 18 to 64, and 65 or more.
COUNTS = np.array([[1011, 3023, 1217], [1109, 2903, 741]])


def survey(**choices):
    rng = np.random.default_rng(0)
    usual = {"age": range(95), "sex": ["Female"] * 3 + ["Male"], "y": ["no", "yes"]}
    usual |= {"region": ["North", "North", "South", "West"], "income": range(0, 90_000, 7)}
    return pd.DataFrame({k: rng.choice(list(own), 600) for k, own in (usual | choices).items()})


@pytest.fixture
def read(write, caplog):
    caplog.set_level(logging.INFO)

    def read(*texts, where=None, within=None, **choices):
        rows = survey(**choices)
        paths = [write(text, f"m{i}.csv") for i, text in enumerate(texts)]
        files = open_marginals(paths, where, within)
        knowledge = read_knowledge(seen_columns(rows, Roles("y")), None, files)
        return grounded(knowledge, [("rows", rows, np.ones(len(rows)))]).marginals

    return read


def at(table, **values):
    """The share of the cell that holds these values."""
    part = table.over(list(values))
    return part.shares.ravel()[part.cells_of(pd.DataFrame([values]))[0]]


def long(header, row, sexes, ages, slices):
    """One row a cell. `sexes` and `ages` end with their totals, if they have any."""
    full = np.pad(COUNTS, (0, 1))
    full[-1] = full.sum(axis=0)
    full[:, -1] = full.sum(axis=1)
    return "\n".join(
        [header]
        + [
            row.format(
                sex=sex, age=age, n=full[i, j] + 977 * k * (j + 1), slice=own, id=f"{k}{i}{j}"
            )
            for k, own in enumerate(slices)
            for i, sex in enumerate(sexes)
            for j, age in enumerate(ages)
        ]
    )


CODES = ["Y_LT18", "Y18-64", "Y_GE65", "TOTAL"]
WORDS = ["Under 18 years", "18 to 64 years", "65 years and over"]
PATHS = {"Total:": COUNTS.sum()}
for sex, own in zip(["Female", "Male"], COUNTS, strict=True):
    PATHS[f"Total:!!{sex}:"] = own.sum()
    PATHS |= {f"Total:!!{sex}:!!{age}": n for age, n in zip(WORDS, own, strict=True)}
INDENT = "\u00a0" * 4

DOWNLOADS = {
    "Eurostat, SDMX-CSV": (
        long(
            "DATAFLOW,LAST UPDATE,freq,unit,sex,age,geo,TIME_PERIOD,OBS_VALUE,OBS_FLAG",
            "ESTAT:X(1.0),01/02/24 23:00:00,A,NR,{sex},{age},{slice},{n},",
            "FMT",
            CODES,
            ["AT,2023", "AT,2022", "BE,2023"],
        ),
        {"geo": "AT", "time_period": 2023},
    ),
    "Eurostat, TSV": (
        long(
            "freq,unit,sex,age,geo\\TIME_PERIOD\t2022 \t2023 ",
            "A,NR,{sex},{age},{slice}\t: c\t{n} bep",
            "FMT",
            CODES,
            ["AT", "BE"],
        ),
        ["geo=AT", "TIME_PERIOD=2023"],
    ),
    "SDMX, a column of names beside each of codes": (
        long(
            "STRUCTURE,REF_AREA,Reference area,SEX,Sex,AGE,Age,UNIT_MEASURE,Unit of measure,"
            "OBS_VALUE,Observation value,UNIT_MULT",
            "DATAFLOW,{slice},{sex},{age},PS,Persons,{n},,0",
            ["F,Female", "M,Male", "_T,Total"],
            ["Y_LT18,Less than 18", "Y18T64,From 18 to 64 years", "Y_GE65,65 or over", "_T,Total"],
            ["AUT,Austria", "BEL,Belgium"],
        ),
        "REF_AREA=Austria",
    ),
    "SDMX, code and name in one cell": (
        long(
            "DATAFLOW,REF_AREA: Area,SEX: Sex,AGE: Age,OBS_VALUE",
            "X:Y(1.0),{slice},{sex},{age},{n}",
            ["2: Females", "1: Males", "3: Persons"],
            ["1: Under 18", "2: 18-64", "6599: 65 and over", "TT: All ages"],
            ["AU: Australia", "NZ: New Zealand"],
        ),
        "REF_AREA=AU",
    ),
    "ONS": (
        long(
            "Regions Code,Regions,Sex (2 categories) Code,Sex (2 categories),"
            "Age (3 categories) Code,Age (3 categories),Observation",
            "{slice},{sex},{age},{n}",
            ["1,Female", "2,Male"],
            ["1,Aged 17 years and under", "2,Aged 18 to 64 years", "3,Aged 65 years and over"],
            ["E1,North", "E2,South"],
        ),
        ["Regions Code=E1", "Regions=*"],
    ),
    "Statistics Canada": (
        long(
            '\ufeff"REF_DATE","GEO","DGUID","Gender","Age group","UOM","UOM_ID","SCALAR_FACTOR",'
            '"VECTOR","COORDINATE","VALUE","STATUS","SYMBOL","DECIMALS"',
            '2023,{slice},"{sex}","{age}","Persons","249","units","v{id}","1.{id}","{n}","","","0"',
            ["Women+", "Men+", "Total - gender"],
            ["0 to 17 years", "18 to 64 years", "65 years and older", "All ages"],
            ["Canada,A1", "Ontario,A2"],
        )
        + '\n2023,Canada,A1,"Men+","Median age","Years","308","units","v9","1.9","39.6","","","1"'
        + '\n2023,Canada,A1,"Men+","18 years and older","Persons",249,units,v8,1.8,3644,"","",0',
        "GEO=Canada",
    ),
    "Statistics Canada, a census table": (
        'GEO,"Age (in single years), average age and median age (128)",Coordinate,'
        "Gender (3):Total - Gender[1],Symbol,Gender (3):Men+[2],Symbol,Gender (3):Women+[3]\n"
        + "\n".join(
            f"{geo},{age},1.{i},{women + men},,{men},,{women}"
            for geo, counts in {"Canada": COUNTS, "Ontario": COUNTS[::-1] // 3}.items()
            for i, (age, women, men) in enumerate(zip(WORDS, *counts, strict=True))
        )
        + "\nCanada,Average age,1.3,41.9,,41.0,,42.8",
        "GEO=Canada",
    ),
    "Statistics Canada, as displayed": (
        '"Population, by age 1 2"\n"Frequency: Annual"\n\nGeography,Canada,,Ontario,\n'
        "Gender,Women+,Men+,Women+,Men+\nAge group 3 6,2023,2023,2023,2023\n,Persons,,,\n"
        + "".join(f'{age},"{f:,}","{m:,}",7,9\n' for age, f, m in zip(WORDS, *COUNTS, strict=True))
        + ',Years,,,\nMedian age,41.0,40.2,3,3\n\nFootnotes:\n1,"Final."\n2,"A "b", c, d, e, 5, f"',
        "Geography=Canada",
    ),
    "Nomis, in bulk": (
        "date,geography,"
        + ",".join(f"Sex: {sex}; Age: {age}; measures: Value" for sex in "FM" for age in WORDS)
        + f"\n2011,England,{','.join(map(str, COUNTS.ravel()))}\n2011,Wales,1,2,3,4,5,6",
        "geography=England",
    ),
    "Nomis, from its API": (
        long(
            "GEOGRAPHY_NAME,C_SEX,C_SEX_NAME,C2021_AGE_4,C2021_AGE_4_NAME,OBS_VALUE,URN",
            "{slice},{sex},{age},{n},Nm-{id}",
            ["1,Female", "2,Male", "0,All persons"],
            ["1,Aged 17 years and under", "2,Aged 18 to 64 years", "3,Aged 65+", "0,Total"],
            ["England", "Wales"],
        ),
        "GEOGRAPHY_NAME=England",
    ),
    "US Census Bureau, the decennial table as shown": (
        "Label (Grouping),Ohio,Utah\n"
        + "".join(f'{path.split("!!")[-1]},"{n:,}",7\n' for path, n in PATHS.items())
        + "Allocated,(X),(X)",
        "geography=Ohio",
    ),
    "US Census Bureau, the table as shown": (
        '"Label (Grouping)","Ohio!!Estimate","Ohio!!Margin of Error","Utah!!Estimate"\n'
        + "\n".join(
            f'"{INDENT * path.count("!!")}{path.split("!!")[-1]}","{n:,}","±12","7"'
            for path, n in PATHS.items()
        ),
        "geography=Ohio",
    ),
    "US Census Bureau, the data file": (
        "\n".join(
            [
                "GEO_ID,NAME," + "".join(f"B1_{i}E,B1_{i}M," for i in range(len(PATHS))),
                "Geography,Geographic Area Name,"
                + "".join(f"Estimate!!{path},Margin of Error!!{path}," for path in PATHS),
                "0400000US39,Ohio," + "".join(f"{n},*****," for n in PATHS.values()),
                "0400000US49,Utah," + "7,1," * len(PATHS),
            ]
        ),
        "NAME=Ohio",
    ),
}


@pytest.mark.parametrize(("text", "where"), DOWNLOADS.values(), ids=DOWNLOADS)
def test_each_download_gives_the_same_table(read, caplog, text, where):
    (table,) = read(text, where=where)
    found = [[at(table, sex=sex, age=age) for age in (17, 18, 65)] for sex in ("Female", "Male")]
    np.testing.assert_allclose(found, COUNTS / COUNTS.sum())
    assert table.total == COUNTS.sum()
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize("name", [name for name in DOWNLOADS if name != "ONS"])
def test_without_where_the_slices_are_named(read, name):
    with pytest.raises(KgmlError, match=r"slices, by '(geo|REF_AREA|GEO|Geog|NAME).*--where"):
        read(DOWNLOADS[name][0])


def test_the_us_population_estimates_have_coded_totals_and_a_column_for_each_year(read):
    rows = [(1, age, 900 + age) for age in range(95)] + [(2, age, 801) for age in range(95)]
    rows += [(sex, 999, sum(n for own, _, n in rows if own == sex)) for sex in (1, 2)]
    rows += [(0, age, sum(n for _, own, n in rows if own == age)) for age in (*range(95), 999)]
    text = "SEX,AGE,ESTIMATESBASE2020,POPESTIMATE2022,POPESTIMATE2023\n"
    text += "\n".join(f"{sex},{age},5,5,{n}" for sex, age, n in rows)
    (table,) = read(text, where="TIME_PERIOD=2023", sex=[1, 2])
    assert table.total == 95 * (947 + 801)
    assert at(table, sex=2) == pytest.approx(801 / (947 + 801))
    (named,) = read(text, where="TIME_PERIOD=2023")
    assert at(named, sex="Female") == at(table, sex=2)
    (ages,) = read(text, where=["TIME_PERIOD=2023", "SEX=0"], sex=[1, 2])
    assert (ages.names, ages.total) == (("age",), table.total)


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ("date,Sex: All persons,Sex: Female,Sex: Male\n2021,1001,601,400", None),
        ("sex,citizen,n\nF,TOTAL,601\nM,TOTAL,400\nF,FOR,3\nM,FOR,9", None),
        ("sex,area,n\nF,a,600\nM,a,100\nF,b,1\nM,b,300", "area=*"),
        ("sex,area,n\nF,a,600\nM,a,100\nF,b,1\nM,b,300\nF,c,9\nM,c,9", {"area": ["a", "b"]}),
        ("sex,geo,place,n\nF,a,Ayr,601\nM,a,Ayr,400\nF,b,Bath,1\nM,b,Bath,3", "place=Ayr"),
        ("sex,population_2022,population_2023\nF,7,601\nM,9,400", "TIME_PERIOD=2023"),
        ("sex,2011,2021\nF,7,601\nM,9,400", "TIME_PERIOD=2021"),
        ("year,Male,Female,Male %,Female %\n2021,400,601,40,60", None),
        ("Table 1\nUnits :,Persons\nDate :,2021\n\nSex,Ayr\n\nF,601\nM,400", "heading=Ayr"),
        ('Sex,Ayr,\n"",number,%\nTotal,1001,100\nFemale,601,60\nMale,400,40', None),
        ("area,Sex: Female,Sex: Female: Wed,Sex: Male\na,600,9,100\nb,1,1,300", "area=*"),
        ("sex,n\nAdult,1001\nAdult: Female,601\nAdult: Male,400", None),
        ("sex,count\nF,601\nM,400\nInsgesamt,1001", "sex!=Insgesamt"),
        ("sex,count\nF,601\nM,400\nT,1006\nUNK,5", None),
        ("sex,count\nF,601\nM,400\nT,1040", None),
        ("sex,count\nF,601\nM,400\n,1001", None),
        ("sex,unit,value\nF,THS,0.601\nM,THS,0.4\nF,PC,1\nM,PC,99", "unit=THS"),
        ("sex,years,n\nF,0-17,9\nM,0-17,90\nF,18+,601\nM,18+,400\nF,65+,4\nM,65+,3", "years>=18"),
    ],
)
def test_other_ways_to_601_women_and_400_men(read, text, where):
    (table,) = read(text, where=where)
    assert (table.names, table.total) == (("sex",), pytest.approx(1001))
    assert at(table, sex="Female") == pytest.approx(601 / 1001)


def test_a_heading_that_becomes_a_new_level_is_named(read, caplog):
    read(text := "Zone,Male,Female\n39,400,601")
    assert "pass --where 'sex!=Zone'" in caplog.text
    assert read(text, where="sex!=Zone")[0].total == 1001


def test_headings_that_speak_of_ages_are_not_bands_of_an_income(read):
    (table,) = read("Name,All ages,0-17,18,19+\nAyr,100,20,3,77")
    assert at(table, age=18) == pytest.approx(0.03)


def test_an_offices_zip_is_read_without_its_notes(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "1-eng.zip", "w") as archive:
        archive.writestr("1_MetaData.csv", "Title,Id\nPeople,1")
        archive.writestr("1.csv", "sex,n\nF,6\nM,4")
    assert open_marginals(path)[0].text["n"].tolist() == ["6", "4"]


def test_a_level_that_only_looks_like_a_code_for_all_stays(read):
    (table,) = read("flag,count\nT,601\nF,400", flag=["F"] * 9 + ["X"])
    assert at(table, flag="T") == pytest.approx(601 / 1001)
    (table,) = read("cars,count\n0,601\n1,300\n2,100", cars=[1, 2])
    assert at(table, cars=0) == pytest.approx(601 / 1001)


@pytest.mark.parametrize(
    "text",
    [
        "sex,region,n\nF,TOTAL,6\nM,TOTAL,4\nT,North,5\nT,South,3\nT,West,2\nT,TOTAL,10",
        "sex,region,n\nF,,6\nM,,4\n,North,5\n,South,3\n,West,2",
        "variable,level,share\nsex,F,.6\nsex,M,.4\nregion,North,.5\nregion,South,.3\nregion,West,.2",
    ],
)
def test_several_margins_in_a_file(read, text):
    sexes, regions = read(text)
    assert (at(sexes, sex="Female"), at(regions, region="West")) == pytest.approx((0.6, 0.2))


@pytest.mark.parametrize(
    ("text", "choices", "message"),
    [
        ("sex,geo,n\nF,AT,1\nM,AT,2", {"where": "goe=AT"}, "no dimension 'goe'.*'geo'"),
        ("sex,geo,n\nF,AT,1\nM,AT,2", {"where": "geo"}, "COL=VALUE"),
        ("sex,geo,n\nF,AT,1\nM,AT,2", {"where": "geo>3"}, "compares numbers"),
        ("sex,geo,n\nF,AT,1\nM,AT,2", {"where": "geo!=AT"}, "leaves nothing"),
        ("sex,geo,n\nF,AT,1\nM,AT,2", {"where": "geo=FR"}, "picks nothing.*'AT'"),
        ("sex,geo,n\nF,AT,1\nM,AT,:", {}, "row 2: Male has no number"),
        ("sex,geo,n\nF,a,1\nM,a,2\nF,b,1\nM,b,:", {"where": "geo=*"}, "Male has no number"),
        ("sex,n\nT,3", {}, "only totals"),
        ("sex,UOM,VALUE\nF,Dollars,3\nM,Dollars,4", {}, "'Dollars', so they do not say"),
        ("sex,y,n\nF,no,8\nF,yes,3\nM,no,2\nM,yes,2", {"within": "sex"}, "need no --within"),
        ("age,n\n0-64,80\n65+,50\n65-79,15\n80+,5", {}, "overlap"),
        ("age,n\n0-64,80\n65+,20", {"where": "age<0"}, "No cell is left"),
        ("age,n\n1,80\n2,20", {"age": range(18, 90)}, "covers 0% .* 'age' has 1, 2"),
        ("age,n\n18-34,1\n35+,2", {"age": ANSWERS}, r"\(18-34, 35\+\) share no edge"),
    ],
)
def test_what_cannot_be_read_is_refused(read, text, choices, message):
    with pytest.raises(KgmlError, match=message):
        read(text, **choices)


def test_a_choice_needs_a_file_and_can_name_one(read, tmp_path):
    with pytest.raises(KgmlError, match="--where acts on the files of --marginals"):
        kgml.diagnose(survey(), target="y", reference=survey(), where="geo=AT")
    text = "{0},year,n\n{1},1,1\n{2},1,3\n{1},2,3\n{2},2,1"
    files = text.format("sex", "F", "M"), text.format("y", "no", "yes")
    sexes, ys = read(*files, where=[f"{tmp_path / 'm0.csv'}=year=1", "m1.csv=year=2"])
    assert (at(sexes, sex="Male"), at(ys, y="yes")) == (0.75, 0.25)


@pytest.mark.parametrize(
    ("label", "edges"),
    [
        ("Y_LT1", (-np.inf, 1)),
        ("Y7", (7, 8)),
        ("Y15T24", (15, 25)),
        ("AGE_10YRBANDS_YGE65", (65, np.inf)),
        ("From 15 to 24 years", (15, 25)),
        ("18 and 19 years", (18, 20)),
        ("Under 5 years of age", (-np.inf, 5)),
    ],
)
def test_offices_words_and_codes_for_ages(label, edges):
    assert parse_band(label).edges(0) == edges


def test_eurostats_open_class_begins_where_the_single_years_stop(read):
    singles = "\n".join(f"Y{age},{10 if age < 90 else ':'}" for age in range(1, 100))
    (table,) = read(f"age,OBS_VALUE\nTOTAL,1000\nY_LT1,10\n{singles}\nY_OPEN,100\nUNK,:")
    assert (at(table, age=89), at(table, age=94)) == pytest.approx((0.01, 0.1))


@pytest.mark.parametrize(
    ("last", "n", "is_open"), [(85, 60, True), (85, 12, False), (21, 60, False)]
)
def test_a_last_year_of_age_that_holds_all_the_old_is_an_open_band(read, last, n, is_open):
    """The US Census Bureau writes 85 for 85 and over, and the ONS 90."""
    singles = "\n".join(f"{age},10" for age in range(last))
    (table,) = read(f"age,n\n{singles}\n{last},{n}\n999,{10 * last + n}")
    assert at(table, age=last) == pytest.approx(n / (10 * last + n))
    assert at(table, age=last + 4) == (at(table, age=last) if is_open else 0)


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(1, 29)), max_size=6), st.randoms())
def test_wider_bands_in_any_order_change_nothing(wider, random):
    counts = np.arange(30) * 7 + 101
    rows = {str(age): n for age, n in enumerate(counts)}
    rows |= {f"{a}-{a + k}": counts[a : a + k + 1].sum() for a, k in wider if a + k < 30}
    shuffled = pd.DataFrame(random.sample(list(rows.items()), len(rows)), columns=["age", "n"])
    seen = seen_columns(pd.DataFrame({"age": range(30), "y": ["a", "b"] * 15}), Roles("y"))
    (table,) = read_knowledge(seen, None, [shuffled]).marginals
    np.testing.assert_allclose(table.shares[:-1], counts / counts.sum())


ALL_AGES = "age,n\n0-14,150\n15-24,100\n25-64,500\n65+,230"


@pytest.mark.parametrize("where", [None, "age=18+", "age>17", {"age": ["18-64", "65+"]}])
def test_children_stay_out_of_a_survey_of_adults(read, caplog, where):
    (table,) = read(ALL_AGES, where=where, age=range(18, 90))
    assert (table.total, at(table, age=24)) == pytest.approx((800, 70 / 800))
    assert min(table.columns[0].values) == 18
    assert ("counts children" in caplog.text) == (where is None)
    assert "70% of it is kept" in caplog.text


def test_children_come_in_when_asked_and_absent_adults_unasked(read):
    assert read(ALL_AGES, where="age=0+", age=range(18, 90))[0].total == 980
    assert read("age,n\nunder 25,3\n25+,7", age=range(25, 90))[0].total == 10
    (table,) = read("age,n\n0-17,5\n18-29,1\n30-44,2\n45-64,3\n65+,4", age=ANSWERS[1:])
    assert (table.total, at(table, age="18-29")) == pytest.approx((10, 0.1))


def test_a_band_that_may_hold_children_gets_a_warning(read, caplog):
    assert read("age,n\n15-24,3\n25+,7\n999,1", age=range(18, 90))[0].total == 10
    assert "'15-24' may count children" in caplog.text


def test_a_subject_table_has_captions_and_a_sex_in_its_headings(read):
    text = """Label (Grouping),US!!Total!!Estimate,US!!Percent!!Estimate,US!!Male!!Estimate,US!!F
        Total population,1003,(X),501,502
        AGE,,,,
        Under 20 years,203,20.2%,101,102
        20 years and over,800,79.8%,400,400
        18 years and over,820,81.8%,410,410
        Median age (years),38.2,(X),37.5,39.1"""
    (table,) = read(text)
    assert (table.total, at(table, sex="Male", age=3)) == pytest.approx((1003, 101 / 1003))


def test_a_wider_band_divides_as_the_rows_do(read, caplog):
    ages = survey(age=ANSWERS).age.value_counts()
    (table,) = read("age,n\n18-34,2\n35-44,1\n45-54,3\n55-64,1\n65+,3", age=ANSWERS)
    first = 0.3 * ages["18-29"] / ages[ANSWERS[:2]].sum()
    assert [at(table, age=x) for x in ANSWERS] == pytest.approx([first, 0.3 - first, 0.4, 0.3])
    assert "how 'age' divides into 18-29 and 30-44" in caplog.text


RATES = "region,no,yes,Total\nNorth,80,20,100\nSouth,60,40,100\nWest,90,10,100\nAll,75,25,100"


def test_within_takes_sizes_from_a_table_even_for_a_group_without_rows(read, caplog):
    sizes = "region,n\nNorth,2\nSouth,5\nWest,3"
    table, _ = read(RATES, sizes, within="Region", region=["North", "South"])
    assert at(table, region="West", y="yes") == pytest.approx(0.03)
    assert at(table, y="yes") == pytest.approx(0.04 + 0.2 + 0.03)
    assert not caplog.records
    read(RATES, within="Region")  # without the sizes, it says that the rows gave them
    assert any("'region'" in record.getMessage() for record in caplog.records)


def test_within_takes_sizes_from_a_reference_before_the_biased_rows(write):
    reference = survey(region=["South"] * 8 + ["North", "West"]).drop(columns="y")
    path = write(RATES, "m.csv")
    found = kgml.diagnose(
        survey(), target="y", reference=reference, marginals=path, within="region"
    )
    assert any("taken from the reference" in note for note in found.notes)
    with pytest.raises(KgmlError, match=r"how large each group of 'region' is.*Give rows"):
        kgml.learn(
            marginals=write("region,y,%\na,no,80\na,yes,20\nb,no,100", "r.csv"), within="region"
        )


def test_a_table_that_covers_a_part_of_the_rows_says_so(read, caplog):
    (table,) = read("sex,y,percent\nF,no,30\nF,yes,20\nM,no,45\nM,yes,5", where="sex=Male")
    assert at(table, y="yes") == pytest.approx(0.1)
    assert "the other rows have Female" in caplog.text


def test_a_level_that_no_weights_can_reach_is_named():
    rows = survey(region=["North", "West"])
    table = pd.DataFrame({"region": ["North", "West", "South"], "count": [3100, 2900, 4000]})
    result = kgml.correct(rows, target="y", marginals=table, classifier="logistic")
    assert "region is South are absent; they make up 40.0%" in result.summary()
    (note,) = kgml.weigh(rows, marginals=table).to_json()["notes"]
    assert "40.0%" in note and "region = South" in note


@pytest.mark.parametrize(
    ("heading", "single", "first", "last"),
    [
        ("age", "Y{0}", "Y_LT1", "Y_OPEN"),
        ("age", "{0}", "0", "90"),
        ("AGE: Age", "A{0}: {0} years", "A0: 0 years", "A90: 90 and over"),
        ("Age Code,Age (91 categories)", "{1},Aged {0} years", "1,Aged 0", "91,Aged 90"),
    ],
)
def test_single_years_add_up_to_banded_answers(read, heading, single, first, last):
    singles = "".join(single.format(age, age + 1) + ",10\n" for age in range(1, 90))
    (table,) = read(f"{heading},OBS_VALUE\n{first},10\n{singles}{last},280", age=ANSWERS)
    assert [at(table, age=x) for x in ANSWERS] == pytest.approx([0.12, 0.15, 0.2, 0.53])


@pytest.mark.parametrize(("single", "last"), [("Y{}", "Y_OPEN"), ("Aged {}", "Aged 90+")])
def test_single_years_as_headings_are_ages_and_not_incomes(read, single, last):
    headings = ",".join(single.format(age) for age in range(18, 90))
    (table,) = read(f"geo,{headings},{last}\nAT{',10' * 72},280", age=ANSWERS)
    assert [at(table, age=x) for x in ANSWERS] == pytest.approx([0.12, 0.15, 0.2, 0.53])


@pytest.mark.parametrize(
    ("text", "where", "total"),
    [
        ("sex,unit,value\nF,PER,60\nM,PER,40", None, 100),
        ("sex,unit,value\nF,THS_PER,6\nM,THS_PER,4", None, 10_000),
        ("sex,unit,value\nF,Per cent,60\nM,Per cent,40", None, None),
        ("sex,2000\nF,6\nM,4", None, 10),
        ("sex,population_2000\nF,6\nM,4", None, 10),
        ("sex,Thousand Oaks\nF,6\nM,4", "heading=Thousand Oaks", 10),
        ('sex,"income 1,000-79,999",income 80000+\nF,6,1\nM,4,9', "income!=80000+", 10),
        ("sex,Number ('000)\nF,6\nM,4", None, 10_000),
        ("sex,Population in 1000\nF,6\nM,4", None, 10_000),
        ("sex,Population (in 2000)\nF,6\nM,4", None, 10),
        ("sex,SCALAR_FACTOR,SCALAR_ID,VALUE\nF,thousands,3,6\nM,hundreds,2,40", None, 10_000),
        ("sex,UNIT_MULT,OBS_VALUE\nF,3,6\nM,0,4000", None, 10_000),
    ],
)
def test_units(read, text, where, total):
    (table,) = read(text, where=where)
    assert (table.total, at(table.over(["sex"]), sex="Female")) == pytest.approx((total, 0.6))


@pytest.mark.parametrize(
    ("heading", "women", "men"),
    [
        ("scale", "thousands", "units"),
        ("measure", "households", "adults"),
        ("multiplier", "1000", "1"),
        ("multiplier", "1000", ""),
        ("unit_code", "3", "0"),
        ("sex unit", "a", "b"),
        ("note", "in thousands", ""),
        ("OBS_FLAG", "%", "p"),
        ("variable", "households", "adults"),
        ("label", "households", "persons"),
        ("status", "employed", "retired"),
        ("marital_status", "M", "S"),
        ("year", "2011", "2021"),
        ("geo", "AT", "BE"),
        ("SCALAR_FACTOR", "lakhs", "units"),
    ],
)
def test_a_column_that_varies_and_is_not_understood_is_refused_by_name(read, heading, women, men):
    with pytest.raises(KgmlError, match=f"'{heading}' has '{women}'"):
        read(f"sex,{heading},value\nF,{women},60\nM,{men},40000")


def test_a_column_of_units_is_no_variable_where_the_tables_bring_their_own(write):
    with pytest.raises(KgmlError, match="different units: 'scale'"):
        kgml.learn(marginals=write("sex,scale,value\nF,thousands,60\nM,units,40000", "m.csv"))


@pytest.mark.parametrize(
    ("text", "where"),
    [
        ("sex,colour,n\nF,red,601\nM,blue,400", "colour=*"),
        ("sex,Frequency,Percent,Valid Percent,Cum.\nF,601,60,60,60\nM,400,40,40,100", None),
        ("sex,STATUS,len\nF,E,601\nM,,400", None),
        (",sex,n\n0,F,601\n1,M,400", None),
        ("sex,variable,n\nF,B01001_026,601\nM,B01001_002,400", None),
        ("sex,OBS_FLAG,CONF_STATUS,Footnote,n\nF,p,F,revised,601\nM,,N,,400", None),
        ("C_SEX_NAME,C_SEX_SORTORDER,RECORD_OFFSET,n\nF,0,0,601\nM,1,1,400", None),
        ("NAME,STATE,SEX,n\nA,1,F,600\nA,1,M,100\nB,2,F,1\nB,2,M,300", "NAME=*"),
        ("SEX,ESTIMATESBASE2020,POPESTIMATE2023\nF,598,601\nM,395,400", None),
    ],
)
def test_identifiers_and_flags_are_passed_over(read, text, where):
    (table,) = read(text, where=where)
    assert (table.total, at(table, sex="Female")) == pytest.approx((1001, 601 / 1001))


# 20% women, with a standard error of 2 points, is what a random sample of 400 gives.
@pytest.mark.parametrize(
    ("text", "where"),
    [
        ("sex,estimate,moe\nF,20000,3290\nM,80000,3290", None),
        ("sex,estimate,MOE (95%)\nF,20000,±3920\nM,80000,±3920", None),
        ("sex,share,se\nF,0.2,0.02\nM,0.8,0.02", None),
        ("sex,share,standard error\nF,0.2,2%\nM,0.8,2%", None),
        ("sex,share,se\nF,20%,2\nM,80%,2", None),
        ("sex,count,percent,se\nF,20000,20,2\nM,80000,80,2", None),
        ("sex,Number (thousands),RSE\nF,20,10\nM,80,2.5", None),
        ("sex,percent,ci_lower,ci_upper\nF,20,16.08,23.92\nM,80,76.08,83.92", None),
        ("geo,Female,Female MOE,Male,Male MOE\nAT,20000,3290,80000,3290", None),
        ("sex,geo,n,se\nF,a,5000,1200\nM,a,9000,1600\nF,b,15000,1600\nM,b,71000,1200", "geo=*"),
        # The total's own error is no error of the shares: 2,088² - 0.2² 3,000² = 2,000².
        ("sex,n,se\nTotal,100000,3000\nF,20000,2088\nM,80000,3124", None),
        (
            "Label (Grouping),A!!Estimate,A!!Margin of Error,B!!Estimate,B!!Margin of Error\n"
            'Total:,9,±1,"100,000",*****\nFemale,5,±1,"20,000","±3,290"\n'
            'Male,4,±1,"80,000","±3,290"',
            "Geography=B",
        ),
        (
            "NAME,B1_1M,B1_1MA,B1_1E,B1_2E,B1_2M\nName,Margin of Error!!Total:!!Female,"
            "Annotation of Margin of Error!!Total:!!Female,Estimate!!Total:!!Female,"
            "Estimate!!Total:!!Male,Margin of Error!!Total:!!Male\nA,3290,null,20000,80000,**",
            None,
        ),
    ],
)
def test_margins_of_error_give_an_effective_sample_size(read, text, where):
    (table,) = read(text, where=where)
    assert (table.effective_size, at(table, sex="Female")) == pytest.approx((400, 0.2), rel=0.001)


def test_the_effective_size_is_that_of_the_cells_that_are_kept(read):
    text = "age,n,se\n0-17,20000,2000\n18+,80000,2000"
    assert read(text, where="age=18+")[0].effective_size == pytest.approx(320)
    rates = "sex,y,%,se\nF,no,80,2\nF,yes,20,2\nM,no,50,5\nM,yes,50,5"
    assert read(rates, within="sex")[0].effective_size == pytest.approx(400 + 100)
    (controlled,) = read("sex,n,moe\nF,601,*****\nM,400,-555555555")
    assert (controlled.total, controlled.effective_size) == (1001, None)


def test_a_place_called_se_is_no_standard_error(read):
    (table,) = read("sex,NW,SE\nF,1,2\nM,3,4", region=["NW", "SE"])
    assert (at(table, region="SE"), table.effective_size) == (pytest.approx(0.6), None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sex,count,moe\nF,601,3%\nM,400,3%", "'moe' is in percent, and 'count' is not"),
        ("sex,count,cv\nF,601,0.3\nM,400,0.4", "fractions or percentages"),
        ("sex,count,lower bound\nF,601,700\nM,400,300", "row 1: 'lower bound' is on the wrong"),
    ],
)
def test_errors_in_doubtful_units_are_refused(read, text, message):
    with pytest.raises(KgmlError, match=message):
        read(text)


def test_a_table_within_its_margin_of_error_is_in_no_conflict(write):
    reference = pd.DataFrame({"y": ["no", "no", "no", "yes"] * 1500})
    yes = round(100_000 * (reference.y.eq("yes").mean() + 0.04))

    def conflicts(margin):
        path = write(f"y,estimate,moe\nyes,{yes},{margin}\nno,{100_000 - yes},{margin}", "m.csv")
        found = kgml.estimate(survey(), target="y", marginals=path, reference=reference)
        return len(found.to_json()["conflicts"])

    assert (conflicts(4000), conflicts(300)) == (0, 1)


def test_a_title_of_several_cells_above_a_gap_is_no_header(read):
    (table,) = read("Table 2,,Useful?,,Yes,\n,,,,,\nCode,Name,Area,All,F,M\nA1,Ayr,x,1001,601,400")
    assert at(table, sex="Female") == pytest.approx(601 / 1001)


@pytest.mark.parametrize(
    "tabulate",
    [
        lambda d: d[["sex", "y"]].value_counts(),
        lambda d: d[["y", "sex", "region"]].value_counts(normalize=True),
        lambda d: d[["sex", "y"]].value_counts().to_frame(),
        lambda d: d.groupby(["sex", "y"]).size(),
        lambda d: pd.crosstab(d.sex, d.y),
        lambda d: pd.crosstab(d.sex, d.y, margins=True),
        lambda d: pd.crosstab(d.sex, d.y).reset_index(),
        lambda d: pd.crosstab([d.sex, d.region], d.y, margins=True, normalize=True),
        lambda d: pd.crosstab(d.y, [d.region, d.sex], margins=True, margins_name="Total"),
    ],
)
def test_pandas_own_tables(tabulate):
    rows = survey()
    (table,) = read_knowledge(seen_columns(rows, Roles("y")), None, tabulate(rows)).marginals
    wanted = ((rows.sex == "Male") & (rows.y == "yes")).mean()
    assert at(table, sex="Male", y="yes") == pytest.approx(wanted)


def test_a_series_of_one_column():
    rows = survey()
    seen, men = seen_columns(rows, Roles("y")), (rows.sex == "Male").mean()
    tables = [
        rows.sex.value_counts(),
        rows.sex.value_counts(normalize=True),
        pd.Series({"F": 1 - men, "M": men}, name="sex"),
    ]
    found = read_knowledge(seen, None, tables).marginals
    assert [at(table, sex="Male") for table in found] == pytest.approx([men] * 3)
    assert [table.total for table in found] == [600, None, None]
    with pytest.raises(KgmlError, match="give its value_counts"):
        read_knowledge(seen, None, rows.age)
    with pytest.raises(KgmlError, match="has the columns 'sex', 'income'"):
        read_knowledge(seen, None, rows.groupby("sex").income.mean())


def test_a_column_of_multipliers_is_no_level_of_a_cross_table(read):
    with pytest.raises(KgmlError, match="'multiplier' has '1000', '1'"):
        read("sex,multiplier,no,yes\nF,1000,40,20\nM,1,30000,10000")
    (table,) = read("sex,UNIT_MULT,no,yes\nF,3,40,20\nM,0,30000,10000")
    assert at(table, sex="Female") == pytest.approx(0.6)
