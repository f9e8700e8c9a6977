"""`correct` on an amount, beside LightGBM regression with the usual remedies.

    python benchmarks/amounts.py labelled [claims ...]    # or unlabelled, marginals
    python benchmarks/amounts.py plain                    # no bias: WBDF beside LightGBM
    python benchmarks/amounts.py time                     # beside the same table with two classes

Ratios are of RMSE, as geometric means. `pinball` is the loss of the 10% and 90% quantiles over that
of conformalized quantile regression, and `covered` is the share of test rows between them.
"""

import argparse
import time
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

import kgml
from suite import cases, rivals, tables
from suite.cases import WEIGHT, Case, weights

ENDS = np.array([0.1, 0.9])  # of the 80% prediction interval
Cases = dict[str, Callable[[int], Case]]
Predictor = Callable[[pd.DataFrame], np.ndarray]


def outcome(case: Case, rows: pd.DataFrame) -> np.ndarray:
    return rows[case.target].to_numpy(float)


def quantile(values: np.ndarray, shares: np.ndarray | float, weight: np.ndarray) -> np.ndarray:
    return np.quantile(values, shares, weights=weight, method="inverted_cdf")


def boost(
    case: Case, rows: pd.DataFrame, y: np.ndarray, weight: np.ndarray, **objective: object
) -> Predictor:
    """With early stopping; small tables average five folds."""
    x, small = rivals.features(case, rows), len(y) < 2000
    centre, spread = y.mean(), y.std()
    sizes = {"num_leaves": 6, "min_data_in_leaf": 8} if small else {"num_leaves": 15}
    settings = rivals.SETTINGS | {"objective": "l2"} | sizes | objective
    fold = np.random.default_rng(0).permutation(len(y)) % (5 if small else 10)

    def part(inside: np.ndarray) -> lgb.Dataset:
        scaled = (y[inside] - centre) / spread
        return lgb.Dataset(x[inside], scaled, weight=weight[inside] / weight.mean())

    stop = lgb.early_stopping(25, verbose=False)
    models = [
        lgb.train(settings, part(fold != k), 1000, [part(fold == k)], callbacks=[stop])
        for k in range(5 if small else 1)
    ]

    def predict(rows: pd.DataFrame) -> np.ndarray:
        inputs = rivals.features(case, rows)
        return centre + spread * np.mean([model.predict(inputs) for model in models], axis=0)

    return predict


def trained_on(case: Case, rows: pd.DataFrame, weight: np.ndarray | None = None) -> np.ndarray:
    weight = weights(rows) if weight is None else weight
    return boost(case, rows, outcome(case, rows), weight)(case.test)


@lru_cache(maxsize=1)
def uncorrected(case: Case) -> Predictor:
    return boost(case, case.biased, outcome(case, case.biased), weights(case.biased))


def residuals(case: Case) -> np.ndarray:
    return outcome(case, case.labelled()) - uncorrected(case)(case.labelled())


def shifted(case: Case) -> np.ndarray:
    shift = np.average(residuals(case), weights=weights(case.labelled()))
    return uncorrected(case)(case.test) + shift


@lru_cache(maxsize=1)
def linear(case: Case) -> np.ndarray:
    """A ridge regression of the reference's residuals on the prediction and the columns."""
    rows = case.labelled()
    both = pd.concat([rows, case.test], ignore_index=True)
    x, start = rivals.features(case, both), uncorrected(case)(both)
    numbers = x.select_dtypes("number").rank(pct=True).fillna(0.5)
    x[numbers.columns] = 2 * (numbers - 0.5)
    x = np.c_[pd.get_dummies(x).to_numpy(float), start / start.std()]
    fit = RidgeCV(np.geomspace(1, 3000, 12)).fit(x[: len(rows)], residuals(case), weights(rows))
    return (start + fit.predict(x))[len(rows) :]


@lru_cache(maxsize=1)
def fine_tuned(case: Case) -> np.ndarray:
    extra = boost(case, case.labelled(), residuals(case), weights(case.labelled()))
    return uncorrected(case)(case.test) + extra(case.test)


@lru_cache(maxsize=1)
def pooled_weighted(case: Case) -> np.ndarray:
    rows = pd.concat([case.biased, case.labelled()], ignore_index=True)
    x = rivals.features(case, rows).assign(_outcome=outcome(case, rows))
    chance = rivals.density_ratio(x, np.arange(len(rows)) >= len(case.biased), weights(rows))
    return trained_on(case, rows, rivals.trimmed(chance * weights(rows)))


@lru_cache(maxsize=1)
def covariate_weights(case: Case) -> np.ndarray:
    rows = pd.concat([case.biased, case.unlabelled()], ignore_index=True)
    outside = np.arange(len(rows)) >= len(case.biased)
    chance = rivals.density_ratio(rivals.features(case, rows), outside, weights(rows))[~outside]
    return rivals.trimmed(chance / (1 - chance))


def banded(case: Case, rows: pd.DataFrame) -> pd.DataFrame:
    """With the target in the five bands that an office would publish."""
    everyone = case.population
    cuts = quantile(outcome(case, everyone), np.arange(1, 5) / 5, weights(everyone))
    cuts = np.unique([float(f"{cut:.3g}") for cut in cuts])
    inner = [f"[{low:.10g}, {high:.10g})" for low, high in pairwise(cuts)]
    names = np.array([f"<{cuts[0]:.10g}", *inner, f">={cuts[-1]:.10g}"])
    return rows.assign(**{case.target: names[np.searchsorted(cuts, rows[case.target], "right")]})


def marginals(case: Case) -> list[pd.DataFrame]:
    rows = banded(case, case.population).assign(count=weights(case.population))
    counts = (rows.groupby([column, case.target])["count"] for column in case.published)
    return [each.sum().round(1).reset_index() for each in counts]


@lru_cache(maxsize=1)
def raking_weights(case: Case) -> np.ndarray:
    return rivals.trimmed(rivals.raking_weights(banded(case, case.biased), marginals(case)))


def conformal(case: Case, kind: str) -> np.ndarray:
    """Conformalized quantile regression, calibrated on the reference or on weighted biased rows."""
    rows, weight = case.biased, weights(case.biased)
    if kind == "labelled":
        held, held_weight = case.labelled(), weights(case.labelled())
    else:
        weight = {"unlabelled": covariate_weights, "marginals": raking_weights}[kind](case)
        apart = np.arange(len(rows)) % 4 == 0
        held, held_weight, rows, weight = rows[apart], weight[apart], rows[~apart], weight[~apart]
    ends = []
    for share in ENDS:
        model = boost(case, rows, outcome(case, rows), weight, objective="quantile", alpha=share)
        shift = quantile(outcome(case, held) - model(held), share, held_weight)
        ends.append(model(case.test) + shift)
    return np.column_stack(ends)


BASELINES = {
    "oracle": lambda case: trained_on(case, case.population),
    "biased": lambda case: uncorrected(case)(case.test),
}
RIVALS: dict[str, dict[str, Callable[[Case], np.ndarray]]] = {
    "labelled": {
        "reference": lambda case: trained_on(case, case.labelled()),
        "shifted": shifted,
        "linear": linear,
        "fine-tuned": fine_tuned,
        "weighted": pooled_weighted,
        "careful": lambda case: (linear(case) + fine_tuned(case) + pooled_weighted(case)) / 3,
    },
    "unlabelled": {"weighted": lambda c: trained_on(c, c.biased, covariate_weights(c))},
    "marginals": {"raked": lambda case: trained_on(case, case.biased, raking_weights(case))},
}


def knowledge(case: Case, kind: str) -> dict[str, object]:
    if kind == "marginals":
        return {"marginals": marginals(case)}
    return {"reference": case.labelled() if kind == "labelled" else case.unlabelled()}


def product(case: Case, kind: str, classifier: str | None) -> np.ndarray:
    """Each test row's mean, and the two ends of its interval."""
    weight = WEIGHT if kind != "marginals" and WEIGHT in case.population else None
    roles = kgml.Roles(case.target, weight=weight, numeric=(case.target,))
    result = kgml.correct(case.biased, target=roles, classifier=classifier, **knowledge(case, kind))
    rows = case.test.drop(columns=[case.target, WEIGHT], errors="ignore")
    said = kgml.predict(result.model, rows, quantiles=ENDS.tolist())
    return said[["prediction", "q_0.1", "q_0.9"]].to_numpy(float)


def rmse(case: Case, predicted: np.ndarray) -> float:
    squares = (outcome(case, case.test) - predicted) ** 2
    return float(np.sqrt(np.average(squares, weights=weights(case.test))))


def interval_scores(case: Case, ends: np.ndarray) -> tuple[float, float]:
    """The pinball loss of the two ends, and the share of rows between them."""
    gaps, weight = outcome(case, case.test)[:, None] - ends, weights(case.test)
    pinball = np.maximum(ENDS * gaps, (ENDS - 1) * gaps).mean(axis=1)
    inside = (gaps[:, 0] >= 0) & (gaps[:, 1] <= 0)
    return np.average(pinball, weights=weight), np.average(inside, weights=weight)


def _real(name: str, target: str, *published: str) -> Callable[[int], Case]:
    return lambda seed: cases.observed(tables.pair(name), target, seed, published)


def _hours(drop: Callable[[pd.DataFrame], pd.Series]) -> Callable[[int], Case]:
    def build(seed: int) -> Case:
        rows = tables.table("adult").drop(columns="fnlwgt")
        return cases.thinned(rows, "hours_per_week", drop, seed, ("sex", "race"), 25_000)

    return build


CASES: Cases = {
    "claims": _real("injury_claims", "settlement", "accident_year", "lawyer"),
    "army": _real("army_weight", "body_mass_kg", "sex", "race"),
    "films": _real("film_ratings", "rating", "certificate", "short"),
    "trucks": _real("truck_miles", "annual_miles", "truck_type", "operator"),
    "pressure": _real("nhanes_pressure", "systolic_pressure", "sex", "race"),
    "hours-unbiased": _hours(lambda rows: 0.4 + 0.0 * rows.age),
    "hours-outcome": _hours(lambda rows: 0.8 * (rows.hours_per_week < 40)),
    "hours-hole": _hours(lambda rows: (rows.age < 25) | (rows.age > 62)),
}


def _everyone(name: str) -> pd.DataFrame:
    rows = tables.pair(name)
    return rows[rows.source != "biased"].drop(columns=["source", WEIGHT], errors="ignore")


PLAIN: dict[str, tuple[Callable[[], pd.DataFrame], str]] = {
    "schools": (lambda: _everyone("county_schools"), "performance_index"),
    "films": (lambda: _everyone("film_ratings"), "rating"),
    "trucks": (lambda: _everyone("truck_miles"), "annual_miles"),
    "elevation": (lambda: tables.table("covtype"), "elevation"),
}


def plain(names: list[str], seed: int) -> None:
    """On up to 16,000 unbiased rows. LightGBM gets the better of two sizes of tree."""
    for name in names or PLAIN:
        load, target = PLAIN[name]
        rows = cases.shuffled(load(), seed, 20_000)
        test, rows = rows.iloc[: len(rows) // 5], rows.iloc[len(rows) // 5 :]
        case, y = Case(target, rows, rows[:0], rows, test), rows[target].to_numpy(float)
        trees = (boost(case, rows, y, weights(rows), num_leaves=size) for size in (15, 127))
        best = min(rmse(case, each(test)) for each in trees)
        own = rmse(case, kgml.train(rows, target).predict(test).prediction.to_numpy())
        print(f"{name:12} LightGBM {best:.5g}  WBDF {own:.5g}  ratio {own / best:.3f}", flush=True)


def timed(names: list[str], seed: int, classifier: str | None) -> None:
    """Processor seconds with a labelled reference: for the amount, and for its two halves."""
    for name in names or CASES:
        case, seconds = CASES[name](seed), []
        roles = kgml.Roles(case.target, weight=WEIGHT if WEIGHT in case.population else None)
        amounts = case.biased, case.labelled()
        middle = case.biased[case.target].median()
        halves = [rows.assign(**{case.target: rows[case.target] > middle}) for rows in amounts]
        for table, reference in (halves, halves, amounts):  # the first run loads the libraries
            table = table if seconds else table[:200]
            started = time.process_time()
            kgml.correct(table, target=roles, reference=reference, classifier=classifier)
            seconds.append(time.process_time() - started)
        _, two, amount = seconds
        print(f"{name:15} two classes {two:.1f} s  amount {amount:.1f} s  {amount / two:.2f}x")


def compared(kind: str, names: list[str], seed: int, classifier: str | None) -> None:
    errors, pinballs, covered = {}, [], []
    for name in names or CASES:
        case = CASES[name](seed)
        methods = BASELINES | RIVALS[kind]
        errors[name] = {label: rmse(case, run(case)) for label, run in methods.items()}
        pinball, inside = interval_scores(case, conformal(case, kind))
        line = f"| conformal {pinball:.4g}/{inside:.0%}"
        said = product(case, kind, classifier)
        errors[name]["kgml"] = rmse(case, said[:, 0])
        own, inside = interval_scores(case, said[:, 1:])
        pinballs.append(own / pinball), covered.append(inside)
        cells = (f"{label} {error:.5g}" for label, error in errors[name].items())
        print(f"{name:15}", "  ".join(cells), line, f" kgml {own:.4g}/{inside:.0%}", flush=True)
    logs = np.log(pd.DataFrame(errors).T)
    best = logs.drop(columns=["kgml", "oracle"]).mean().idxmin()
    print(
        f"{kind}: best_single={np.exp((logs.kgml - logs[best]).mean()):.3f} ({best})"
        f" oracle={np.exp((logs.kgml - logs.oracle).mean()):.3f}"
        f" worst_vs_biased={np.exp(logs.kgml - logs.biased).max():.3f}"
        f" pinball={np.exp(np.log(pinballs).mean()):.3f}"
        f" covered={np.mean(covered):.3f} worst_covered={min(covered):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("kind", choices=[*RIVALS, "plain", "time"])
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--classifier")
    args = parser.parse_args()
    if args.kind == "plain":
        plain(args.cases, args.seed)
    elif args.kind == "time":
        timed(args.cases, args.seed, args.classifier)
    else:
        compared(args.kind, args.cases, args.seed, args.classifier)


if __name__ == "__main__":
    main()
