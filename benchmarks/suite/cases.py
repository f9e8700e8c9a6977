"""Real tables, each split into a biased part, the population behind it and a test set."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.datasets import make_classification

from suite import rules
from suite.tables import pair, table

WEIGHT = "weight"  # a survey weight; only unbiased rows can have one
LABELLED_ROWS = 500
UNLABELLED_ROWS = 5000
Cells = dict[str, object]  # a value for each of some columns


@dataclass(frozen=True, eq=False)
class Case:
    """`population` is unbiased and shares no row with `test`; `reference` is a part of it."""

    target: str
    biased: pd.DataFrame
    reference: pd.DataFrame
    population: pd.DataFrame
    test: pd.DataFrame
    published: tuple[str, ...] = ()  # columns whose cross-table with the target is known

    def offers(self, kind: str) -> bool:
        """Whether there is knowledge of this kind."""
        return bool(self.published) or kind not in ("marginals", "expert")

    def labelled(self) -> pd.DataFrame:
        return self.reference.head(LABELLED_ROWS)

    def unlabelled(self) -> pd.DataFrame:
        return self.population.head(UNLABELLED_ROWS).drop(columns=self.target)

    def marginals(self) -> list[pd.DataFrame]:
        """Each published column by the target."""
        return [self._counts([column, self.target]) for column in self.published]

    def census(self) -> list[pd.DataFrame]:
        """Each published column alone."""
        return [self._counts([column]) for column in self.published]

    def facts(self) -> list["Fact"]:
        """An expert's rough ranges: the largest groups' sizes, and the commonest class in each."""
        rows, rng = self.population, np.random.default_rng(len(self.biased))
        weight = pd.Series(weights(rows), rows.index)
        outcome = {self.target: rows[self.target].mode()[0]}

        def guess(share: Cells, among: Cells, error: float) -> Fact:
            inside = members(rows, among)
            true = np.average(members(rows, share)[inside], weights=weight[inside])
            middle = logit(np.clip(true, 0.02, 0.98)) + rng.normal(0, error)
            ends = expit(middle + np.array([-1.75, 1.75]) * error)  # one range in twelve misses
            return Fact(share, among, *ends.round(3).tolist())

        groups = [
            {column: level}
            for column in self.published
            for level in weight.groupby(rows[column]).sum().nlargest(2).index.tolist()
        ]
        sizes = [guess(group, {}, 0.1) for group in groups]
        return sizes + [guess(outcome, among, 0.2) for among in [*groups, {}]]

    def spec(self) -> str:
        """The facts, as an expert's file."""
        lines = ["facts:"]
        for share, among, *ends in self.facts():
            said = {
                key: {column: str(value) for column, value in cells.items()}
                for key, cells in (("share", share), ("among", among))
                if cells
            }
            lines.append(f"  - {json.dumps(said | {'between': ends})}")
        return "\n".join(lines) + "\n"

    def _counts(self, columns: list[str]) -> pd.DataFrame:
        rows = self.population.assign(count=weights(self.population))
        return rows.groupby(columns)["count"].sum().round(1).reset_index()


Cases = dict[str, Callable[[int], Case]]  # each from a seed


class Fact(NamedTuple):
    share: Cells
    among: Cells
    low: float
    high: float


def members(rows: pd.DataFrame, cells: Cells) -> np.ndarray:
    return (rows[list(cells)] == pd.Series(cells, dtype=object)).all(axis=1).to_numpy(bool)


def weights(rows: pd.DataFrame) -> np.ndarray:
    return rows[WEIGHT].fillna(1.0).to_numpy() if WEIGHT in rows else np.ones(len(rows), int)


def shuffled(rows: pd.DataFrame, seed: int, limit: int | None = None) -> pd.DataFrame:
    return rows.sample(frac=1, random_state=seed).iloc[:limit].reset_index(drop=True)


def thinned(
    rows: pd.DataFrame,
    target: str,
    drop: Callable[[pd.DataFrame], pd.Series],
    seed: int,
    published: tuple[str, ...] = (),
    limit: int = 50_000,
) -> Case:
    """Bias `rows` by dropping each one with the probability that `drop` gives it."""
    rows = shuffled(rows, seed, limit)
    test, population = rows.iloc[: len(rows) // 5], rows.iloc[len(rows) // 5 :]
    pool = population.iloc[UNLABELLED_ROWS:]  # no reference row is also a biased row
    keep = np.random.default_rng(seed).random(len(pool)) >= drop(pool).to_numpy(float)
    return Case(target, pool[keep], population.head(LABELLED_ROWS), population, test, published)


def shifted(
    source: pd.DataFrame,
    wanted: pd.DataFrame,
    target: str,
    seed: int,
    published: tuple[str, ...] = (),
) -> Case:
    """Two sources that differ by nature: train on `source`, be judged on `wanted`."""
    wanted = shuffled(wanted, seed, 50_000)
    test, population = wanted.iloc[: len(wanted) // 3], wanted.iloc[len(wanted) // 3 :]
    biased = shuffled(source, seed, 40_000)
    return Case(target, biased, population.head(LABELLED_ROWS), population, test, published)


def subsample(rows: pd.DataFrame, size: int, seed: int) -> pd.DataFrame:
    """An unbiased sample. Weighted rows are drawn in proportion, so that little weight is left."""
    if WEIGHT not in rows:
        return shuffled(rows, seed, size)
    chance = weights(rows) / weights(rows).sum()
    for _ in range(50):
        chance = np.minimum(chance * size / chance.sum(), 1.0)
    steps = np.floor(np.cumsum(chance) + np.random.default_rng(seed).random())
    drawn = np.diff(steps, prepend=0) > 0
    left = (weights(rows) / chance)[drawn]
    return shuffled(rows[drawn].assign(**{WEIGHT: left / left.mean()}), seed)


def observed(rows: pd.DataFrame, target: str, seed: int, published: tuple[str, ...] = ()) -> Case:
    """A bias that nobody planted: `source` says which rows are biased, and which the population."""
    is_biased, rows = rows.source == "biased", rows.drop(columns="source")
    biased = shuffled(rows[is_biased].drop(columns=WEIGHT, errors="ignore"), seed, 40_000)
    wanted = shuffled(rows[~is_biased], seed)
    test, population = wanted.iloc[: len(wanted) // 2], wanted.iloc[len(wanted) // 2 :]
    reference = subsample(population, LABELLED_ROWS, seed)
    return Case(target, biased, reference, population, test, published)


def _adult(drop: Callable[[pd.DataFrame], pd.Series]) -> Callable[[int], Case]:
    published = ("marital_status", "sex", "education")
    return lambda seed: thinned(table("adult"), "income", drop, seed, published)


def _married(rows: pd.DataFrame) -> pd.Series:
    return rows.marital_status == "Married-civ-spouse"


def _split(
    name: str, column: str, source: str, wanted: str, target: str, published: tuple[str, ...]
) -> Callable[[int], Case]:
    def build(seed: int) -> Case:
        rows = table(name)
        side = rows.pop(column)
        return shifted(rows[side == source], rows[side == wanted], target, seed, published)

    return build


PLANTED: Cases = {
    "adult-unbiased": _adult(lambda r: 0.4 + 0.0 * r.age),
    "adult-thin": _adult(lambda r: 0.9 * _married(r)),
    "adult-hole": _adult(_married),
    "adult-label": _adult(lambda r: 0.8 * (r.income == ">50K")),
    "adult-joint": _adult(lambda r: 0.9 * (_married(r) & (r.income == ">50K"))),
    "acs-smooth": lambda seed: thinned(
        table("acs_income"),
        "PINCP",
        lambda r: 1 / (1 + np.exp((r.AGEP - 45) / 8 * (2 * r.PINCP - 1) - 0.5 * r.PINCP)),
        seed,
        ("SEX", "MAR", "COW"),
    ),
    "acs-regions": _split(
        "acs_regions", "region", "ma", "national", "income", ("SEX", "RAC1P", "HISP")
    ),
    "nsl-kdd": _split("nsl_kdd", "split", "train", "test", "attack", ("protocol_type", "flag")),
    "kdd99-hole": lambda seed: thinned(
        table("kdd99").drop_duplicates(),
        "attack",
        lambda r: r.protocol_type != "tcp",
        seed,
        ("protocol_type", "flag"),
    ),
    "covtype-area": lambda seed: thinned(
        table("covtype"),
        "cover_type",
        lambda r: 1 - r.wilderness_area1,
        seed,
        ("wilderness_area1", "wilderness_area3"),
    ),
    "higgs-hole": lambda seed: thinned(table("higgs"), "label", lambda r: r.m_bb > 0.95, seed),
    "connect4-joint": lambda seed: thinned(
        table("connect4"),
        "outcome",
        lambda r: np.where(r.iloc[:, 18] == 0, 0.9, 0.3) * (r.outcome != "win"),
        seed,
    ),
}


def _real(name: str, target: str, *published: str) -> Callable[[int], Case]:
    return lambda seed: observed(pair(name), target, seed, published)


def _interest(seed: int) -> Case:
    rows = pair("lucid_interest").astype({"political_interest": int})
    return observed(rows, "political_interest", seed, ("sex", "race", "region"))


def _pressure(seed: int) -> Case:
    rows = pair("nhanes_pressure")
    rows["high_pressure"] = np.where(rows.pop("systolic_pressure") >= 130, "yes", "no")
    return observed(rows, "high_pressure", seed, ("sex", "race", "education"))


REAL: Cases = {
    "crash": _real("crash_injury", "serious_injury", "impact_speed_kmh", "seatbelt", "sex"),
    "swiss": _real("swiss_trees", "species_present", "calcareous_bedrock", "summer_frost"),
    "vacancies": _real("polish_vacancies", "firm_size", "private", "industry_nace"),
    "lending": _real("lending_policy", "not_fully_paid", "purpose"),
    "vote": _real("cces2016_vote", "voted_trump", "sex", "race", "college_degree"),
    "interest": _interest,
    "pressure": _pressure,
}


def other_target(
    name: str, target: str, dropped: list[str], *published: str
) -> Callable[[int], Case]:
    """Another column of a real pair as the target, without the columns that follow from it."""
    return lambda seed: observed(
        pair(name).drop(columns=dropped).dropna(subset=target), target, seed, published
    )


# No default of kgml was chosen on these. Keep it so: tune on the cases above.
HELD_OUT: Cases = {
    "seatbelt": other_target(
        "crash_injury", "seatbelt", ["serious_injury"], "impact_speed_kmh", "sex"
    ),
    "diabetes": other_target("nhanes_pressure", "diabetes", [], "sex", "race", "education"),
    "services": other_target(
        "cces2016_vote", "attends_services", [], "sex", "race", "college_degree"
    ),
    "voted": other_target(
        "lucid_interest", "voted", ["registered_to_vote"], "sex", "race", "region"
    ),
    "private": other_target("polish_vacancies", "private", [], "region", "firm_size"),
    "lawyer": other_target("injury_claims", "lawyer", ["settlement"], "first_injury"),
    "gearbox": other_target("truck_miles", "transmission", [], "region", "truck_type"),
    "comedy": other_target("film_ratings", "comedy", [], "action", "short"),
    "native": other_target("army_weight", "born_in_us", [], "sex", "race"),
    "bedrock": other_target(
        "swiss_trees", "calcareous_bedrock", ["species_present"], "summer_frost"
    ),
}
BIASES = {"planted": PLANTED, "real": REAL, "held-out": HELD_OUT}


def add_biases_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--biases",
        choices=BIASES,
        default="planted",
        help="real: those that nobody planted; held-out: real ones that no default was chosen on",
    )


def unbiased(rows: pd.DataFrame, target: str, seed: int) -> Case:
    rows = shuffled(rows.drop(columns="split", errors="ignore"), seed, 200_000)
    test, train = rows.iloc[: len(rows) // 5], rows.iloc[len(rows) // 5 :]
    return Case(target, train, train.head(0), train, test)


def _plain(name: str, target: str) -> Callable[[int], Case]:
    return lambda seed: unbiased(table(name), target, seed)


PLAIN: Cases = {
    "adult": _plain("adult", "income"),
    "acs-income": _plain("acs_income", "PINCP"),
    "nsl-kdd": _plain("nsl_kdd", "attack"),
    "covtype": _plain("covtype", "cover_type"),
    "higgs": _plain("higgs", "label"),
    "poker": _plain("poker", "hand"),
    "localization": _plain("localization", "activity"),
    "connect4": _plain("connect4", "outcome"),
}


def _wide(seed: int) -> Case:
    x, y = make_classification(5000, 200, n_informative=30, n_classes=11, random_state=0)
    return unbiased(pd.DataFrame(x.round(3)).add_prefix("x").assign(outcome=y), "outcome", seed)


SYNTHETIC: Cases = {
    "wide": _wide,
    "maze": lambda seed: unbiased(rules.maze(), "outcome", seed),
    "dice": lambda seed: unbiased(rules.dice(), "outcome", seed),
    "tariff": lambda seed: unbiased(rules.tariff(), "outcome", seed),
}
