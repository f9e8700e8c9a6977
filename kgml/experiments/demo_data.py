"""A synthetic lender: its biased loan book, and what it could find out about all applicants."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd

from kgml.data.saving import atomic_path
from kgml.data.writing import write_table
from kgml.learning.learning import learn

TARGET = "default"
AUDIT_ROWS = 500
NEW_APPLICANTS = 200
FUNDED_REJECTS = 400
LOW_SCORE = 580
APPROVED_WITH_LOW_SCORE = 0.3
APPROVED_THOUGH_DOOMED = 0.1  # of the self-employed who would default: an interview finds most


@dataclass(frozen=True, eq=False)
class Lending:
    """Only `loans` is biased. It is the labelled part of `book`; `funded` are from the rest."""

    loans: pd.DataFrame  # the past applicants who were approved
    reference: pd.DataFrame  # as many rows as there were past applicants
    audit: pd.DataFrame  # a few applicants, approved at random
    holdout: pd.DataFrame  # only for measuring
    applicants: pd.DataFrame  # with an `id` and no outcome
    regulator: pd.DataFrame  # counts of the reference, by employment and outcome
    book: pd.DataFrame  # all past applicants, the rejects without an outcome
    funded: pd.DataFrame  # a few rejects, funded at random


def write_folders(folders: Mapping[str, Mapping[str, pd.DataFrame]], out: Path) -> None:
    """Write each table as FOLDER/NAME.csv under `out`, which appears whole or not at all."""
    with atomic_path(out) as draft:
        draft.mkdir()
        for folder, tables in folders.items():
            for name, rows in tables.items():
                write_table(rows, draft / folder / f"{name}.csv")


def draw_lending(n_applicants: int, seed: int) -> Lending:
    """Draw every table from the population in `recipes/specs/lending.yaml`."""
    with resources.as_file(resources.files("kgml.recipes") / "specs" / "lending.yaml") as spec:
        population = learn(spec=spec)
    ends = np.cumsum([n_applicants, n_applicants, AUDIT_ROWS, n_applicants, NEW_APPLICANTS])
    everyone = population.generate(int(ends[-1]), seed=seed)
    past, reference, audit, holdout, new = (
        everyone.iloc[start:end].reset_index(drop=True)
        for start, end in zip([0, *ends], ends, strict=False)
    )
    approved = np.random.default_rng([seed, 1]).random(len(past)) < approval_chance(past)
    new.insert(0, "id", [f"A{number:04}" for number in range(1, len(new) + 1)])
    counts = reference.groupby(["employment", TARGET], observed=True).size()
    rejects = past[~approved]
    funded = rejects.sample(min(FUNDED_REJECTS, len(rejects)), random_state=seed)
    return Lending(
        loans=past[approved].reset_index(drop=True),
        reference=reference,
        audit=audit,
        holdout=scored(holdout),
        applicants=scored(new.drop(columns=TARGET)),
        regulator=counts.reset_index(name="count"),
        book=scored(past.assign(**{TARGET: past[TARGET].where(approved)})),
        funded=scored(funded),
    )


def scored(rows: pd.DataFrame) -> pd.DataFrame:
    """With `old_risk`, from the lender's present scorecard, which trusts the self-employed."""
    log_odds = -0.011 * (rows["credit_score"] - 660) + 0.7 * np.log(rows["amount"] / rows["income"])
    log_odds += 0.9 * (rows["employment"] == "unemployed") - 0.9
    return rows.assign(old_risk=(1 / (1 + np.exp(-log_odds))).round(4))


def approval_chance(rows: pd.DataFrame) -> pd.Series:
    low = rows["credit_score"] < LOW_SCORE
    doomed = (rows["employment"] == "self-employed") & (rows[TARGET] == "yes")
    return APPROVED_WITH_LOW_SCORE**low * APPROVED_THOUGH_DOOMED**doomed
