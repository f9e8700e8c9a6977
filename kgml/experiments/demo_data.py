"""A synthetic lender: its biased loan book, and what it could find out about all applicants."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np
import pandas as pd

from kgml.data.saving import atomic_path
from kgml.data.writing import write_table
from kgml.knowledge.learning import learn

TARGET = "default"
AUDIT_ROWS = 500
NEW_APPLICANTS = 200
LOW_SCORE = 580
APPROVED_WITH_LOW_SCORE = 0.3
APPROVED_THOUGH_DOOMED = 0.1  # of the self-employed who would default: an interview finds most


@dataclass(frozen=True, eq=False)
class Lending:
    """No applicant is in two of the tables. Only `loans` is biased."""

    loans: pd.DataFrame  # the past applicants who were approved
    reference: pd.DataFrame  # as many rows as there were past applicants
    audit: pd.DataFrame  # a few applicants, approved at random
    holdout: pd.DataFrame  # only for measuring
    applicants: pd.DataFrame  # with an `id` and no outcome
    regulator: pd.DataFrame  # counts of the reference, by employment and outcome

    def write(self, folder: Path) -> None:
        with atomic_path(folder) as draft:
            draft.mkdir()
            for name, rows in vars(self).items():
                write_table(rows, draft / f"{name}.csv")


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
    return Lending(
        loans=past[approved].reset_index(drop=True),
        reference=reference,
        audit=audit,
        holdout=holdout,
        applicants=new.drop(columns=TARGET),
        regulator=counts.reset_index(name="count"),
    )


def approval_chance(rows: pd.DataFrame) -> pd.Series:
    low = rows["credit_score"] < LOW_SCORE
    doomed = (rows["employment"] == "self-employed") & (rows[TARGET] == "yes")
    return APPROVED_WITH_LOW_SCORE**low * APPROVED_THOUGH_DOOMED**doomed
