"""A synthetic town: an opt-in panel of its adults, its census, and the true answers."""

import numpy as np
import pandas as pd

ADULTS = 100_000
DOORSTEP_INTERVIEWS = 400
REGIONS = {"centre": 0.40, "harbour": 0.30, "hills": 0.18, "valley": 0.12}
AGE_BANDS = {"18-34": 34, "35-49": 49, "50-64": 64, "65+": 120}  # each with its oldest age
SKIPPED = {"council": 0.04, "commute": 0.07}  # the share of the panel who leave it blank


def draw_survey(seed: int) -> dict[str, pd.DataFrame]:
    """The survey's tables by name. Only `panel` is biased.

    The young and graduates join the panel more often, which the census can undo. So do people who
    are keen on the tram, which no column records, so weights leave some bias in that answer.
    """
    rng = np.random.default_rng([seed, 2])
    keenness = rng.normal(size=ADULTS)
    town = _draw_town(keenness, rng)
    log_odds = (50 - town["age"]) / 35 + 0.9 * (town["degree"] == "yes") + 0.4 * keenness
    panel = town[rng.random(ADULTS) < 0.013 * np.exp(log_odds)].copy()
    for question, share in SKIPPED.items():
        panel[question] = panel[question].mask(rng.random(len(panel)) < share)
    panel.insert(0, "id", [f"P{number:04}" for number in range(1, len(panel) + 1)])
    bands = pd.cut(town["age"], [0, *AGE_BANDS.values()], labels=list(AGE_BANDS))
    return {
        "panel": panel,
        "people": _count(town.assign(age=bands), ["age", "degree"]),
        "regions": _count(town, ["region"]),
        "doorstep": town.iloc[rng.choice(ADULTS, DOORSTEP_INTERVIEWS, replace=False)],
        "truth": _true_answers(town),
    }


def _draw_town(keenness: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Every adult, with an answer to each of the three questions."""
    age = rng.integers(18, 85, ADULTS)
    codes = rng.choice(len(REGIONS), ADULTS, p=list(REGIONS.values()))
    region = pd.Categorical.from_codes(codes, pd.Index(list(REGIONS)))
    rural = region.isin(["hills", "valley"])
    degree = rng.random(ADULTS) < np.where(region == "centre", 0.38, 0.24)
    support = (50 - age) / 30 + 0.8 * degree - 0.9 * rural + 0.5 * keenness - 0.2
    content = (age - 50) / 25 - 0.4 * degree - 0.6 * (region == "harbour")
    minutes = 24 + 9 * degree + 12 * rural - 0.2 * (age - 50)
    return pd.DataFrame(
        {
            "age": age,
            "degree": _answers(degree, "no", "yes"),
            "region": region,
            "tram": _answers(support + rng.logistic(size=ADULTS) > 0, "no", "yes"),
            "council": _answers(
                np.digitize(content + rng.logistic(size=ADULTS), [-0.9, 0.4]),
                "dissatisfied",
                "neutral",
                "satisfied",
            ),
            "commute": pd.array(np.ceil(rng.gamma(4, minutes / 4)), dtype="Int64"),
        }
    )


def _answers(codes: np.ndarray, *levels: str) -> "pd.Categorical[str]":
    return pd.Categorical.from_codes(codes.astype(int), pd.Index(levels))


def _count(town: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    return town.groupby(columns, observed=True).size().reset_index(name="count")


def _true_answers(town: pd.DataFrame) -> pd.DataFrame:
    """The share of each answer and the mean commute: a column for the town, and for each region."""
    figures = pd.get_dummies(town[["tram", "council"]], prefix_sep=" ", dtype=float)
    figures["commute mean"] = town["commute"].astype(float)
    by_region = figures.groupby(town["region"], observed=True).mean()
    truth = pd.DataFrame({"all": figures.mean()} | {name: by_region.loc[name] for name in REGIONS})
    labels = [tuple(name.split()) for name in figures.columns]
    truth.index = pd.MultiIndex.from_tuples(labels, names=["question", "answer"])
    return truth.round(3).reset_index()
