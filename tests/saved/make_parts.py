"""Write small synthetic models of the present format, with their scores, into a new folder.

python tests/saved/make_parts.py tests/saved/format-N-parts
python tests/saved/make_parts.py tests/saved/format-N-amounts-parts
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import kgml

RULES = """impossible: [{city: west, default: yes}]
facts:
  - {share: {default: yes}, between: [45%, 50%]}
  - {share: {city: south}, about: 30%}
  - {share: {default: yes}, falls with: income}
"""
MEANS = """facts:
  - {mean: income, between: [36, 38]}
  - {share: {city: south}, about: 30%}
  - {mean: income, falls with: old}
"""


def people(n, seed):
    rng = np.random.default_rng(seed)
    city, income = rng.choice(["north", "south", "west"], n), rng.lognormal(3.4, 0.5, n).round(1)
    risk = 1 / (1 + (income / 25) ** 2)
    default = np.where(rng.random(n) < risk + 0.3 * (city == "south"), "yes", "no")
    return pd.DataFrame({"city": city, "income": income, "old": risk.round(3), "default": default})


def models(scratch):
    everyone, audit = people(900, 0), people(60, 1)
    seen = everyone.city != "south"
    loans, book = everyone[seen], everyone.assign(default=everyone.default.where(seen))
    (spec := scratch / "rules.yaml").write_text(RULES)
    small = kgml.Settings(epochs=2, embedding=2, hidden=(4,), cin=(2,))
    late = audit.assign(default=audit.default.mask(audit.index % 6 == 0, "late"))
    ruled = kgml.correct(loans, target="default", spec=spec, classifier="lightgbm")
    odds = {"score": {"yes": "old"}, "outside_odds": {"yes": (2, 4)}}
    return {
        "wbdf-stacked": kgml.correct(loans, target="default", reference=late, settings=small),
        "lightgbm-facts": ruled,
        "logistic-unlabelled": kgml.correct(book, target="default", classifier="logistic"),
        "score-odds": kgml.correct(book, target="default", **odds),
        "trees": kgml.distil(ruled),
        "scorecard": kgml.distil(ruled, form="scorecard"),
    }


def amounts(scratch):
    everyone, audit = (rows.drop(columns="default") for rows in (people(400, 0), people(40, 1)))
    seen = everyone.city != "south"
    (spec := scratch / "rules.yaml").write_text(MEANS)
    small = kgml.Settings(epochs=2, embedding=2, hidden=(4,), cin=(2,))
    book = everyone.assign(income=everyone.income.where(seen), old=25 / everyone.old**0.5 - 12)
    (capped := scratch / "capped.yaml").write_text('impossible: [{city: west, income: ">=60"}]')
    common = {"table": everyone[seen], "target": "income"}
    return {
        "wbdf-stacked": kgml.correct(**common, reference=audit, settings=small),
        "lightgbm-facts": kgml.correct(**common, spec=spec, classifier="lightgbm"),
        "score-shift": kgml.correct(book, target="income", score="old", outside_shift=(2, 6)),
        "trees": kgml.distil(kgml.correct(**common, spec=capped, classifier="linear")),
    }


def main(folder):
    for part in ("inputs", "expected", "models"):
        (folder / part).mkdir(parents=True)
    (new := people(30, 2)).to_csv(folder / "inputs" / "new.csv", index=False)
    with tempfile.TemporaryDirectory() as scratch:
        make = amounts if "amounts" in folder.name else models
        for name, result in make(Path(scratch)).items():
            result.model.save(Path(scratch, name))
            shutil.make_archive(folder / "models" / name, "zip", scratch, name)
            scores = result.model.predict(new, quantiles=[0.9] if make is amounts else ()).round(6)
            scores.to_csv(folder / "expected" / f"{name}.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
