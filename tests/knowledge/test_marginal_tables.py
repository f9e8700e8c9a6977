import math

import numpy as np
import pandas as pd
import pytest

from kgml.data.bands import parse_band
from kgml.data.roles import Roles
from kgml.errors import KgmlError
from kgml.learning import projection
from kgml.learning.learning import learn
from kgml.network.tables import LeftOut
from kgml.spec.reading import read_knowledge, seen_columns

INF = math.inf


@pytest.fixture(scope="module")
def loans(make_loans):
    return make_loans(4000)


@pytest.fixture(scope="module")
def seen(loans):
    return seen_columns(loans, Roles("default"))


def counts(rows, *columns):
    return rows.groupby(list(columns), observed=True).size().reset_index(name="count")


def shares(column, table):
    return pd.DataFrame({column: list(table), "share": list(table.values())})


@pytest.mark.parametrize(
    ("label", "edges"),
    [
        ("18-24", (18, 25)),
        ("18 \u2013 24 years", (18, 25)),
        ("65+", (65, INF)),
        ("85 years and over", (85, INF)),
        ("[25, 40)", (25, 40)),
        ("(20, 30]", (21, 31)),
        ("[100,200)", (100, 200)),
        ("Under 5", (-INF, 5)),
        ("<=17", (-INF, 18)),
        (">64", (65, INF)),
        ("$10,000 to $14,999", (10_000, 15_000)),
        ("-10--5", (-10, -4)),
        ("(-inf, 3]", (-INF, 4)),
        ("7", (7, 8)),
        ("young", None),
        ("30-20", None),
    ],
)
def test_bands_of_whole_numbers(label, edges):
    band = parse_band(label)
    assert (band and band.edges(0)) == edges


@pytest.mark.parametrize(
    ("labels", "cuts"),
    [
        (["<20", "20-39", "40+"], (20, 40)),
        (["0-20", "20-40", "40-999"], (20, 40)),
        (["<=20", "(20, 40]", ">40"], (20.1, 40.1)),
    ],
)
def test_adjoining_bands_leave_no_gap_in_a_column_with_decimals(seen, labels, cuts):
    table = pd.DataFrame({"income": labels, "count": [1, 2, 1]})
    assert read_knowledge(seen, None, [table]).marginals[0].columns[0].cuts == cuts


@pytest.mark.parametrize(
    "text",
    [
        "city,default,count\nnorth,no,4000\nnorth,yes,1000\nsouth,no,2000\nwest,yes,3000\n",
        "Default;City;Percent\nNo;North;40,0\nYes;North;10,0\nNo;South;20,0\nYes;West;30,0\n",
        "city,default,share\nnorth,no,40%\nnorth,yes,10%\nsouth,no,20%\nwest,yes,30%\nTotal,,100%\n",
        "year,city,default,count,remarks\n1,north,no,4,\n1,north,yes,1,x\n1,south,no,2,\n1,west,yes,3,",
        "default,north,south,west,Total\nno,4,2,0,6\nyes,1,0,3,4\nTotal,5,2,3,10\n",
    ],
)
def test_tables_as_they_are_published(seen, loans, write, text):
    (marginal,) = read_knowledge(seen, None, [write(text, "table.csv")]).marginals
    rows = pd.DataFrame({"city": ["north", "north", "south", "south", "west", "isle"]})
    cells = marginal.cells_of(rows.assign(default=["no", "yes"] * 2 + ["yes"] * 2))
    np.testing.assert_allclose(marginal.shares.ravel()[cells[:5]], [0.4, 0.1, 0.2, 0, 0.3])
    assert not marginal.covered.ravel()[cells[5]]
    assert (marginal.total is None) == ("count" not in text and "Total\n" not in text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cty,count\nnorth,1\nsouth,2", "'cty'.*Did you mean 'city'"),
        ("city,sex,count\nnorth,f,1\nnorth,m,2", "'sex' .* that neither"),
        ("city,people\nnorth,1\nsouth,2", "'count' or 'share'"),
        ("city,count\nnorth,1\nsouht,2\nwest,1", "row 2: 'souht'.*Did you mean 'south'"),
        ("city,no,yes\nnorth,1,2", "levels of 'owner' or 'default'"),
        ("city,count\nN,1\nS,2", "None of the table's levels"),
        ("city,count\nnorth,1\nnorth,2", "row 2: north is given twice"),
        ("city,count\nnorth,-1\nsouth,", "row 1: north has -1.*row 2: south has no number"),
        ("city,owner,count\nnorth,,1\nnorth,,2\nsouth,,3\nsouth,,4", "'owner' is empty in every"),
        ("city,owner,count\n,no,1\n,yes,2\n,no,3\n,yes,4", "'city' is empty in every row"),
        ("city,count\nnorth,0\nsouth,0", "adds up to 0"),
        ("city,share\nnorth,0.5\nsouth,0.4", "add up to 0.9"),
        ("age,count\n18-30,1\n25-40,1\nold,1", "row 2: .*overlap.*row 3: .*'old'"),
    ],
)
def test_a_faulty_table_is_refused(seen, write, text, message):
    with pytest.raises(KgmlError, match=f"(?s)table.csv.*{message}"):
        read_knowledge(seen, None, [write(text, "table.csv")])


@pytest.mark.parametrize("exact", [True, False])
def test_generated_rows_meet_overlapping_tables(make_loans, monkeypatch, exact):
    def banded(rows):
        return rows.assign(age=pd.cut(rows.age, [17, 24, 64, 99], labels=["18-24", "25-64", "65+"]))

    rows = make_loans(12_000)
    biased = rows[(rows.age > 24) & ((rows.default == "no") | (np.arange(12_000) % 4 == 0))]
    groups = [("age", "owner"), ("city", "default"), ("age", "default")]
    if not exact:
        monkeypatch.setattr(projection, "_MAX_CONTEXTS", 0)
    network = learn(biased, "default", marginals=[counts(banded(rows), *g) for g in groups], k=1)
    made = network.generate(200_000)
    for group in groups:
        wanted, got = (counts(banded(own), *group)["count"] / len(own) for own in (rows, made))
        np.testing.assert_allclose(got, wanted, atol=0.004)
    assert set(made.age[made.age < 25]) == set(range(18, 25))
    notes = " ".join(network.about["notes"])
    assert "No row has age = 18-24" in notes
    assert ("effective sample" in notes) != exact


def test_an_experts_network_moves_to_the_nearest_that_meets_the_table(lending):
    names = ["city", "age", "employment"]
    wanted = np.array([0.4, 0.4, 0.1, 0.1])
    table = shares(
        "employment", dict(zip(lending.schema["employment"].states, wanted, strict=True))
    )
    moved = learn(spec=lending, marginals=table)
    before = lending.marginal(names)
    nearest = before * wanted / before.sum(axis=(0, 1))
    np.testing.assert_allclose(moved.marginal(["age", "employment"]), nearest.sum(0), atol=1e-6)
    np.testing.assert_allclose(moved.marginal(names), nearest, atol=1e-6)
    np.testing.assert_array_equal(moved.tables["income"].dense(), lending.tables["income"].dense())
    assert moved.tables["age"].sources == ("expert", "marginals")


def test_a_table_across_families_adds_an_edge_unless_that_is_forbidden(loans, write):
    table = counts(loans[(loans.city == "north") | (loans.owner == "no")], "city", "owner")
    network = learn(loans, "default", marginals=table, k=0)
    assert any(note.startswith("Added the edge") for note in network.about["notes"])
    assert network.marginal(["city", "owner"])[1:, 1].sum() < 1e-6
    one_way = write("edges: {forbidden: [city -> owner]}")
    assert "owner" in learn(loans, "default", spec=one_way, marginals=table, k=0).parents["city"]
    both_ways = write("edges: {forbidden: [city -> owner, owner -> city]}")
    with pytest.raises(KgmlError, match=r"is needed for marginal table 1, .* forbids it"):
        learn(loans, "default", spec=both_ways, marginals=table)


def test_tables_that_imply_a_further_dependence_are_met(write):
    spec = """
        columns: {a: [0, 1], b: [0, 1], c: [0, 1]}
        marginals:
          - {columns: [a, c], shares: {0: {0: 45, 1: 5}, 1: {0: 5, 1: 45}}}
          - {columns: [b, c], counts: {0: {0: 9, 1: 1}, 1: {0: 1, 1: 9}}}
    """
    network = learn(spec=write(spec))
    for pair in ("ac", "bc"):
        np.testing.assert_allclose(network.marginal(pair), [[0.45, 0.05], [0.05, 0.45]], atol=1e-4)


def test_tables_that_contradict_each_other_are_named(loans, write, caplog):
    def learnt(yes):
        counts(loans, "city", "owner").to_csv(joint := write("", "joint.csv"), index=False)
        single = write(f"owner,share\nyes,{yes}\nno,{1 - yes}", "single.csv")
        return learn(loans, "default", marginals=[counts(loans, "default"), joint, single])

    with pytest.raises(
        KgmlError, match=r"joint.csv and \S*single.csv contradict each other: owner"
    ):
        learnt(0.8)
    learnt((loans.owner == "yes").mean() + 0.006)
    assert "contradict each other" in caplog.text


def test_a_share_for_the_impossible_is_refused(loans, write):
    spec = write("impossible: [{city: west, owner: yes}]")
    with pytest.raises(KgmlError, match=r"calls impossible.*city = west and owner = yes"):
        learn(loans, "default", spec=spec, marginals=counts(loans, "city", "owner"))


def test_rows_that_a_table_does_not_cover_keep_their_share(loans):
    network = learn(loans, "default", marginals=shares("city", {"north": 0.25, "south": 0.75}))
    west = (loans.city == "west").mean()
    expected = [0.25 * (1 - west), 0.75 * (1 - west), west]
    np.testing.assert_allclose(network.marginal(["city"]), expected, atol=0.003)
    assert "does not cover" in network.about["notes"][0]


def test_a_class_and_a_constant_columns_other_level_come_back(loans):
    biased = loans[(loans.owner == "yes") & (loans.default == "no")]
    with pytest.raises(KgmlError, match="only one class"):
        learn(biased, "default")
    network = learn(biased, "default", marginals=counts(loans, "owner", "default"))
    made = network.generate(100_000).astype({"owner": str, "default": str})
    wanted, got = (counts(own, "owner", "default")["count"] / len(own) for own in (loans, made))
    np.testing.assert_allclose(got, wanted, atol=0.005)


def test_an_absent_level_is_like_the_other_rows_and_not_like_the_rare_ones(lending):
    rows = lending.generate(5000).astype({"purpose": str})
    network = learn(rows[rows.purpose != "car"], "default", marginals=counts(rows, "purpose"), k=3)
    parents = network.parents["purpose"]
    assert parents[0] == "default"
    np.testing.assert_allclose(
        network.marginal(parents[1:2], {"purpose": "car"}),
        network.marginal(parents[1:2]),
        atol=0.03,
    )


def test_bands_must_follow_the_cuts_of_a_spec(lending):
    network = learn(spec=lending, marginals=shares("age", {"18-34": 0.5, "35+": 0.5}))
    assert network.marginal(["age"])[:2].sum() == pytest.approx(0.5, abs=1e-5)
    adults = learn(spec=lending, marginals=shares("age", {"25-34": 0.5, "35-64": 0.5}))
    young, rest = adults.marginal(["age"])[1], adults.marginal(["age"])[2:4].sum()
    assert young == pytest.approx(rest, abs=1e-5)
    with pytest.raises(KgmlError, match="'30\\+' needs a cut at 30"):
        learn(spec=lending, marginals=shares("age", {"18-29": 0.5, "30+": 0.5}))


@pytest.mark.parametrize("step", [1, -1])
def test_a_table_of_adults_beside_one_of_all_ages(loans, step):
    adults = shares("age", {"18-39": 0.5, "40+": 0.5})
    everyone = shares("age", {"under 18": 0.2, "18+": 0.8})
    tables = [adults, everyone][::step]
    age = learn(loans, "default", marginals=tables, where="age=0+").generate(50_000).age
    found = np.histogram(age, [0, 18, 40, 200])[0] / len(age)
    np.testing.assert_allclose(found, [0.2, 0.4, 0.4], atol=0.01)
    assert age[age < 18].nunique() > 1


def test_a_raked_row_is_left_out_with_the_weight_that_it_had(loans):
    network = learn(loans[:300], "default", marginals=shares("owner", {"yes": 0.9, "no": 0.1}), k=1)
    table, codes = network.tables["city"], network.schema.encode(loans[:300])
    states = dict(zip(network.schema.names, codes.T, strict=True))

    *_, (_, whole) = table.tallies(states)
    *_, (_, rest) = table.tallies(states, LeftOut(states, np.ones(300)))
    assert (whole - rest).sum() == pytest.approx(table.counts.weights.sum())
    assert (whole - rest)[loans.owner[:300] == "yes"].min() > 5 * (whole - rest).min()


def test_adult_without_married_people_meets_their_table(kgml, shared_data):
    adult = pd.read_parquet(shared_data / "tables/adult.parquet")
    adult[~adult.marital_status.str.startswith("Married")].to_parquet("biased.parquet")
    counts(adult, "marital_status", "income").to_csv("census.csv", index=False)
    learnt = kgml("learn", "biased.parquet", "--target=income", "--marginals=census.csv", "--out=n")
    assert "No row has marital_status = Married" in learnt.stderr
    assert "20.44%     20.44%" in learnt.stdout
    kgml(*["generate", "--network", "n", "--n", "2e5", "--out", "made.parquet"])
    made = pd.read_parquet("made.parquet")
    wanted, got = (pd.crosstab(x.marital_status, x.income, normalize=True) for x in (adult, made))
    print(f"largest gap: {100 * (wanted - got).abs().max().max():.3f} points")
    np.testing.assert_allclose(got, wanted, atol=0.005)


def test_the_heading_n_beside_y_is_a_level_and_not_the_count(loans):
    rows = loans.replace({"owner": {"yes": "Y", "no": "N"}})
    table = pd.DataFrame({"default": ["no", "yes"], "Y": [100, 250], "N": [450, 200]})
    found = learn(rows, "default", marginals=[table]).marginal(["default", "owner"])
    np.testing.assert_allclose(found, [[0.45, 0.1], [0.2, 0.25]], atol=1e-3)
