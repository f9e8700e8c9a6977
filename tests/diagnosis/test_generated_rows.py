"""`generate --check`, on rows with faults that were planted in them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kgml import KgmlError, Roles, check_generated, learn
from kgml.diagnosis import copying
from kgml.diagnosis.copying import CopyCounter
from kgml.study.study import find_workspace


@pytest.fixture(scope="module")
def loans(make_loans):
    return make_loans(1000)


@pytest.fixture(scope="module")
def network(loans):
    return learn(loans, "default", k=1)


def skewed(n, seed):
    """Many rows are common and many are unique, so that some are equal by chance."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.geometric(0.4, (n, 4)).clip(max=9), columns=[*"abcd"])
    return rows.map("v{}".format).assign(y=rng.choice(["no", "yes"], n))


def counted(network, real, generated, holders=None):
    counter = CopyCounter(network, real.columns)
    for part in np.array_split(np.arange(len(real)), 3):
        own = part if holders is None else holders[part]
        counter.add_real(real.iloc[part], np.ones(len(part)), own, np.ones(len(part), bool))
    counter.add_generated(generated)
    return counter.result()


def test_a_copied_table_is_flagged_and_an_independent_draw_is_not(make_loans, loans, network):
    copied = check_generated(loans.sample(frac=1, random_state=0), loans, network=network)
    exact = copied.fidelity.copying.rates[0]
    assert exact.rows == (~loans.duplicated(keep=False)).sum()
    assert (copied.copies_too_often, copied.differs) == (True, False)
    assert "There are too many copies" in str(copied)
    assert "flatters" in str(copied)

    fresh = check_generated(make_loans(1000, seed=1), loans, network=network)
    assert (fresh.copies_too_often, fresh.differs) == (False, False)
    assert "no guarantee of privacy" in str(fresh)
    assert "no more copies than coincidence can explain" in str(fresh)
    furthest = fresh.fidelity.columns[0]
    assert furthest.chance < furthest.distance < furthest.threshold
    # McDiarmid's bound, for two samples of 1,000 rows.
    margin = np.sqrt(np.log(len(fresh.fidelity.columns) / 0.0125) / 1000)
    assert furthest.threshold == pytest.approx(furthest.chance + margin, rel=0.01)
    assert f"{furthest.threshold:.1%} no" in " ".join(str(fresh).split())


def test_copies_with_nudged_numbers_are_found_by_their_bins(loans, network):
    few = loans[:200]
    exact, binned, *_ = counted(network, few, few.assign(income=few["income"] + 0.01)).rates
    assert (exact.rows, exact.excess, binned.excess) == (0, False, True)


def test_the_holdouts_rate_is_that_of_leaving_out_each_row_in_turn():
    real, fresh = skewed(150, 0), skewed(400, 1)
    rows = list(real.itertuples(index=False))
    left_out = [(rows[:i] + rows[i + 1 :]).count(row) for i, row in enumerate(rows)]
    equals = [rows.count(row) for row in fresh.itertuples(index=False)]
    rare, of_any = counted(learn(real, "y", k=0), real, fresh).rates
    assert (rare.rows, rare.holdout) == (equals.count(1), pytest.approx(left_out.count(1) / 150))
    assert of_any.rows == 400 - equals.count(0)
    assert of_any.holdout == pytest.approx(1 - left_out.count(0) / 150)


def test_the_holdouts_rate_among_unique_rows_has_no_minus_sign(loans, network):
    unique = loans.drop_duplicates()[:20]  # twenty shares of 1/20 add up to just over 1
    rates = counted(network, unique, unique).rates
    assert {f"{rate.holdout:.1%}" for rate in rates if rate.match == "exact"} == {"0.0%"}


def test_chance_matches_seldom_raise_an_alarm():
    rows = skewed(60_000, 0)
    network = learn(rows[:1000], "y", k=0)
    unrecorded = type(network)(network.schema, network.tables)
    parts = [rows[start : start + 1500] for start in range(0, len(rows), 1500)]
    found = [counted(unrecorded, part[:300], part[300:]).rates for part in parts]
    assert sum(rare.excess or of_any.excess for rare, of_any in found) <= 1
    rates = [rare for rare, _ in found]
    generated, holdout = np.mean([(rate.generated, rate.holdout) for rate in rates], axis=0)
    assert 0.1 < generated == pytest.approx(holdout, rel=0.08)


def test_rows_that_were_not_learnt_are_a_true_holdout(make_loans, loans, network):
    test = pd.concat([make_loans(495, seed=1).assign(income=0.01), loans[:5]])
    found = check_generated(loans, test, network=network)
    (rate,) = found.fidelity.copying.rates
    assert found.fidelity.copying.basis == "holdout"
    assert (rate.generated, rate.holdout, rate.excess) == (1, pytest.approx(0.01), True)


@pytest.mark.parametrize("rows", [slice(0, 300), slice(0, 3000)], ids=["a part", "more"])
def test_a_table_with_learnt_rows_is_never_taken_for_a_holdout(rows):
    table = skewed(3000, 0)
    found = check_generated(skewed(30, 1), table[rows], network=learn(table[:1000], "y", k=0))
    assert found.fidelity.copying.basis == "leave-one-out"
    assert ("also learnt from other rows" in str(found)) == (rows.stop < 1000)


def test_one_persons_equal_rows_are_one_rare_row(make_loans):
    people = make_loans(250).rename_axis("person").reset_index()
    visits = pd.concat([people] * 5, ignore_index=True)
    network = learn(visits, Roles("default", group="person"), k=0)
    assert check_generated(people, visits, network=network).copies_too_often
    fresh = check_generated(make_loans(1000, seed=1), visits, network=network)
    assert (fresh.differs, fresh.copies_too_often) == (False, False)
    # Their chunks differ, and a person is still one holder.
    found = counted(network, visits, people, visits["person"].to_numpy())
    assert found.unique_share == pytest.approx(1)


def test_real_rows_are_weighed_as_the_network_was_learnt(make_loans):
    people = make_loans(4000)
    people["w"] = np.where(people["owner"] == "yes", 4.0, 1.0)
    survey = people[(people["owner"] == "no") | (people.index % 4 == 0)]
    network, fresh = learn(survey, Roles("default", weight="w"), k=0), make_loans(1500, seed=1)
    assert not check_generated(fresh, survey, network=network).differs
    unweighted = check_generated(fresh, survey.assign(one=1), network=network, weight="one")
    assert unweighted.fidelity.columns[0].columns == ("owner",)
    assert unweighted.fidelity.columns[0].differs


def test_a_broken_pair_is_named(make_loans, loans, network):
    broken = make_loans(2000, seed=1).assign(owner=lambda rows: rows["owner"].to_numpy()[::-1])
    found = check_generated(broken, loans, network=network).to_json()
    assert [pair["columns"] for pair in found["worst_pairs"] if pair["differs"]] == [
        ["age", "owner"]
    ]
    assert found["differs"]
    assert not any(column["differs"] for column in found["columns"])


def test_a_copy_is_found_where_most_rows_are_common_and_only_a_part_is_searched(monkeypatch):
    real, fresh = skewed(20_000, 0), skewed(20_000, 1)
    network = learn(real, "y", k=0)
    whole, _ = counted(network, real, fresh).rates
    monkeypatch.setattr(copying, "MAX_ROWS", 3000)
    found = counted(network, real, fresh)
    assert 0.2 < found.searched_share < 0.6
    assert found.rates[0].rows == pytest.approx(whole.rows * found.searched_share, rel=0.15)
    assert found.rates[0].holdout == pytest.approx(whole.holdout, rel=0.2)
    assert not any(rate.excess for rate in found.rates)
    _, of_any = counted(network, real, real).rates
    assert (of_any.generated, of_any.excess) == (1, True)


@pytest.fixture
def files(kgml, loans, network):
    loans.to_csv("loans.csv", index=False)
    network.save("network")
    return ("generate", "--network", "network", "--n", 500)


def test_the_command_checks_the_rows_that_it_writes(kgml, files, loans):
    kgml(*files, "--out", "plain.csv")
    found = kgml(*files, "--check", "loans.csv", "--out", "rows.csv", "--json").json
    assert Path("rows.csv").read_bytes() == Path("plain.csv").read_bytes()
    in_python = check_generated("rows.csv", "loans.csv", network="network").to_json()
    assert found["check"] == json.loads(json.dumps(in_python))

    loans.rename(columns=str.upper).to_csv("other.csv", sep=";", decimal=",", index=False)
    alone = kgml(*files, "--check", "other.csv", "--json").json
    assert alone["out"] is None
    assert alone["check"]["copying"] == found["check"]["copying"]


@pytest.mark.parametrize("given", ["city=south", "age=40"])
def test_rows_drawn_given_a_value_meet_the_real_rows_with_it(kgml, files, loans, given):
    name, value = given.split("=")
    found = kgml(*files, "--check", "loans.csv", "--given", given, "--json").json["check"]
    assert found["real_rows"] == (loans[name].astype(str) == value).sum()
    assert found["copying"]["learnt_share"] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--check", "nowhere.csv"], "There is no file nowhere.csv"),
        (["--check", "other.csv"], "other.csv has none of the network's columns"),
        (["--check", "loans.csv", "--weight", "w"], "loans.csv has no column 'w'"),
        (["--check", "loans.csv", "--given", "income=30.001"], "No row of loans.csv has income="),
        (["--check", "rows.csv"], "would replace rows.csv, which this command reads"),
        (["--delimiter", "tab"], "Give --check DATA"),
    ],
)
def test_a_check_that_cannot_be_made_leaves_earlier_rows_alone(kgml, files, words, message):
    Path("other.csv").write_text("a,b\n1,2\n")
    kgml(*files, "--out", "rows.csv", "--seed", 1)
    earlier = Path("rows.csv").read_bytes()
    assert message in kgml(*files, *words, "--out", "rows.csv", status=2).stderr
    assert Path("rows.csv").read_bytes() == earlier


def test_the_checked_table_is_no_input_of_a_studys_rows(kgml, files, loans):
    kgml("init", "loans.csv", "--target", "default")
    loans[:50].drop(columns="city").to_csv("few.csv", index=False)
    done = kgml("generate", "--n", 30, "--check", "few.csv")
    assert "few.csv lacks 'city'" in done.stderr
    assert "kgml cannot tell whether the network learnt from these rows" in done.stdout
    loans[:60].to_csv("few.csv", index=False)
    assert find_workspace().table("generated").n_rows == 30


def test_generated_rows_need_every_column(loans, network):
    with pytest.raises(KgmlError, match="the generated table has no column 'age'"):
        check_generated(loans.drop(columns="age"), loans, network=network)
