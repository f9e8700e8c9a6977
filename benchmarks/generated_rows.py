"""False alarms and power of `generate --check`, on synthetic populations.

    python benchmarks/generated_rows.py --draws 100

In each draw a network is learnt from a sample. The "generated" rows are then a second, independent
sample, in which nothing should be found; the same with a tenth replaced by learnt rows; and the
learnt rows themselves.
"""

import argparse
import logging

import numpy as np
import pandas as pd

import kgml

GENERATED = 2000
PLANTED = 0.1


def codes(n, rng):
    """Skewed levels in related columns, so that many rows are common and many are unique."""
    shared = rng.geometric(0.4, n)
    rows = {f"x{i}": np.minimum(rng.geometric(0.6, n) + shared * (i % 2), 9) for i in range(5)}
    frame = pd.DataFrame(rows).map("level {}".format)
    return frame.assign(y=np.where(rng.random(n) < 1 / (1 + shared), "yes", "no"))


def amounts(n, rng):
    age, city = rng.integers(18, 80, n), rng.choice(["north", "south", "west"], n)
    income = rng.lognormal(3 + age / 100 + 0.3 * (city == "north"), 0.5).round(1)
    y = np.where(rng.random(n) < 1 / (1 + income / 20), "yes", "no")
    return pd.DataFrame({"age": age, "city": city, "income": income, "y": y})


def weighted(n, rng):
    """One class is drawn at a quarter of the other's rate."""
    rows = codes(4 * n, rng)
    rows["w"] = np.where(rows["y"] == "no", 4.0, 1.0)
    return rows[rng.random(len(rows)) < 1 / rows["w"]][:n]


def repeated(n, rng):
    """Each person has four rows, which are equal."""
    people = codes(n // 4, rng).rename_axis("person").reset_index()
    return people.loc[people.index.repeat(4)].reset_index(drop=True)


# The real rows, the population, the real rows' number, their roles, and whether they were learnt.
CASES = {
    "Levels, 200 rows": (codes, codes, 200, {}, True),
    "Levels, 2,000 rows": (codes, codes, 2000, {}, True),
    "Numbers, 2,000 rows": (amounts, amounts, 2000, {}, True),
    "Weighted, 2,000 rows": (weighted, codes, 2000, {"weight": "w"}, True),
    "500 people, four rows each": (repeated, codes, 2000, {"group": "person"}, True),
    "Levels, 2,000 rows not learnt": (codes, codes, 2000, {}, False),
}


def one_draw(case, seed):
    sample, population, n, roles, learnt = case
    rng = np.random.default_rng(seed)
    training, fresh = sample(n, rng), population(GENERATED, rng)
    network = kgml.learn(training, kgml.Roles("y", **roles), k=0)
    real = training if learnt else sample(n, rng)
    copies = training.sample(int(PLANTED * GENERATED), replace=True, random_state=seed)
    leaky = pd.concat([copies[fresh.columns], fresh[len(copies) :]])
    clean, planted, copied = (
        kgml.check_generated(rows, real, network=network) for rows in (fresh, leaky, training)
    )
    # Of rare rows where those are known, and by bins where there are numbers.
    rate = [rate for rate in clean.fidelity.copying.rates if rate.of != "any"][-1]
    return {
        "differs": clean.differs,
        "copies too often": clean.copies_too_often,
        "second sample's rate": rate.generated,
        "holdout's rate": rate.holdout,
        "a tenth copied is found": planted.copies_too_often,
        "all copied is found": copied.copies_too_often,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=100)
    n_draws = parser.parse_args().draws
    logging.getLogger("kgml").setLevel(logging.ERROR)
    for name, case in CASES.items():
        means = pd.DataFrame([one_draw(case, seed) for seed in range(n_draws)]).mean()
        print(f"{name}: " + ", ".join(f"{key} {x:.1%}" for key, x in means.items()), flush=True)
