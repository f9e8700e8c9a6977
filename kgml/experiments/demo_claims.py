"""A synthetic motor insurer, whose target is an amount: what a claim costs."""

import numpy as np
import pandas as pd

FILED, AUDITED, HELD_OUT, NEW = 6_000, 500, 4_000, 200
USUAL_COST = {"glass": 250, "theft": 900, "crash": 1_100}
LARGE = 1_500
SETTLED_THOUGH_LARGE = 0.25


def draw_claims(seed: int) -> dict[str, pd.DataFrame]:
    """The insurer's tables by name. Only `settled` is biased.

    Large claims take longer to settle, so three in four of them are missing from it. That is
    selection on the outcome, which only the costs in the audit can show.
    """
    rng = np.random.default_rng([seed, 3])
    filed = _draw(FILED, rng)
    settled = rng.random(FILED) < np.where(filed["cost"] >= LARGE, SETTLED_THOUGH_LARGE, 1)
    new = _draw(NEW, rng).drop(columns="cost")
    new.insert(0, "id", [f"C{number:04}" for number in range(1, NEW + 1)])
    return {
        "settled": filed[settled],
        "audit": _draw(AUDITED, rng),
        "holdout": _draw(HELD_OUT, rng),
        "open": new,
    }


def _draw(n_claims: int, rng: np.random.Generator) -> pd.DataFrame:
    """A fair sample of claims. Given the other columns, the cost is lognormal."""
    kind = pd.Series(rng.choice(list(USUAL_COST), n_claims, p=[0.3, 0.15, 0.55]))
    driver_age = rng.integers(18, 80, n_claims)
    car_value = 100 * np.ceil(rng.lognormal(np.log(140), 0.5, n_claims)).astype(int)
    injury = (kind == "crash") & (rng.random(n_claims) < 0.15)
    log_cost = np.log(kind.map(USUAL_COST)) + 0.5 * np.log(car_value / 14_000) + 0.9 * injury
    log_cost += 0.3 * (driver_age < 25) + rng.normal(0, 0.6, n_claims)
    return pd.DataFrame(
        {
            "kind": kind,
            "driver_age": driver_age,
            "car_value": car_value,
            "injury": np.where(injury, "yes", "no"),
            "cost": np.ceil(np.exp(log_cost)).astype(int),
        }
    )
