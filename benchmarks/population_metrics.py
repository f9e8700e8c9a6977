"""`evaluate`'s estimates of a model's metrics on the population, beside the usual remedies.

    python benchmarks/population_metrics.py audit [--held-out]    # or unlabelled, marginals

A model that was trained on biased rows has a biased holdout. Each method estimates its AUC, log
loss and accuracy on the population. The last line has kgml's error over the best rival's and over
the holdout's, the coverage of its interval (`audit`) or plausible range, and that range's mean
width over kgml's own mean error.
"""

import argparse
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import lightgbm as lgb
import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import kgml
from suite import cases, rivals
from suite import draws as estimates
from suite.cases import WEIGHT, weights

METRICS = ("auc", "log_loss", "accuracy")
SCORE = "model_score"


@dataclass(frozen=True, eq=False)
class Draw(estimates.Draw):
    """`biased` is the user's holdout. The model predicts the commonest class against the rest."""

    model: lgb.Booster

    def score(self, rows: pd.DataFrame) -> np.ndarray:
        return self.model.predict(rivals.features(self.case, rows)).clip(0.001, 0.999)

    def given(self, rows: pd.DataFrame) -> pd.DataFrame:
        """As kgml gets them: with the score, and a target of yes or no."""
        scored = rows.assign(**{SCORE: self.score(rows)})
        if self.case.target in rows:
            scored[self.case.target] = np.where(self.y(rows), "yes", "no")
        return scored

    @cached_property
    def marginals(self) -> list[pd.DataFrame]:
        rows = self.given(self.whole).assign(count=weights(self.whole))
        tables = (rows.groupby([c, self.case.target])["count"] for c in self.case.published)
        return [table.sum().round(1).reset_index() for table in tables]


def metrics(score: np.ndarray, chance: np.ndarray, weight: np.ndarray) -> pd.Series:
    """`chance` is each row's label, or its probability of being 1."""
    y, score = np.repeat([1, 0], len(score)), np.tile(score, 2)
    mass = np.r_[weight * chance, weight * (1 - chance)]
    right = np.where(y, score, 1 - score)
    values = (
        roc_auc_score(y, score, sample_weight=mass),
        np.average(-np.log(right), weights=mass),
        np.average(right > 0.5, weights=mass),
    )
    return pd.Series(values, METRICS)


def on(draw: Draw, rows: pd.DataFrame, weight: np.ndarray | None = None) -> pd.Series:
    return metrics(draw.score(rows), draw.y(rows), weights(rows) if weight is None else weight)


def holdout(draw: Draw) -> pd.Series:
    return on(draw, draw.biased)


def audit_alone(draw: Draw) -> pd.Series:
    return on(draw, draw.audit)


def recalibrated(draw: Draw) -> pd.Series:
    """Platt scaling on the audit, then the expected metrics on the unlabelled rows."""
    audit, score = draw.audit, draw.score(draw.unlabelled)
    fit = LogisticRegression(C=100).fit(
        logit(draw.score(audit))[:, None], draw.y(audit), weights(audit)
    )
    return metrics(score, fit.predict_proba(logit(score)[:, None])[:, 1], weights(draw.unlabelled))


def weighted(draw: Draw) -> pd.Series:
    return on(draw, draw.biased, draw.propensity_weights)


def cbpe(draw: Draw, weight: np.ndarray | None = None) -> pd.Series:
    """Confidence-based performance estimation: calibrate on the holdout, then take expectations."""
    curve = IsotonicRegression(out_of_bounds="clip")
    curve.fit(draw.score(draw.biased), draw.y(draw.biased), weight)
    score = draw.score(draw.unlabelled)
    return metrics(score, curve.predict(score), weights(draw.unlabelled))


def weighted_cbpe(draw: Draw) -> pd.Series:
    """The same with an importance-weighted calibration, which is the idea of NannyML's PAPE."""
    return cbpe(draw, draw.propensity_weights)


def raked(draw: Draw) -> pd.Series:
    weight = rivals.raking_weights(draw.given(draw.biased), draw.marginals)
    return on(draw, draw.biased, rivals.trimmed(weight))


RIVALS: dict[str, list[Callable[[Draw], pd.Series]]] = {
    "audit": [holdout, audit_alone, recalibrated],
    "unlabelled": [holdout, weighted, cbpe, weighted_cbpe],
    "marginals": [holdout, raked],
}


def product(draw: Draw, kind: str) -> pd.DataFrame:
    knowledge = {
        "audit": lambda: {"reference": [draw.given(draw.audit), draw.given(draw.unlabelled)]},
        "unlabelled": lambda: {"reference": draw.given(draw.unlabelled)},
        "marginals": lambda: {"marginals": draw.marginals},
    }[kind]()
    weight = WEIGHT if kind != "marginals" and WEIGHT in draw.whole else None
    result = kgml.evaluate(
        data=draw.given(draw.biased),
        target=draw.case.target,
        score={"yes": SCORE},
        weight=weight,
        **knowledge,
    ).to_json()["population"]
    if result["basis"] != ("measured" if kind == "audit" else "assumed"):
        raise SystemExit(f"kgml calls its basis {result['basis']} with {kind}")
    ends = ["low", "high"] if kind == "audit" else ["plausible_low", "plausible_high"]
    table = pd.DataFrame(result["metrics"]).T.loc[list(METRICS), ["value", *ends]].astype(float)
    return table.set_axis(["value", "low", "high"], axis=1)


def draws_of(case: cases.Case, seeds: range) -> list[Draw]:
    """One model for all draws, trained on biased rows that no holdout has."""
    rows = cases.shuffled(case.biased, 0)
    train, rest = rows.iloc[: len(rows) // 3], rows.iloc[len(rows) // 3 :]
    case = cases.Case(case.target, rest, case.reference, case.population, case.test, case.published)
    y = estimates.Draw(case, False, 0).y(train)
    settings = rivals.SETTINGS | {"objective": "binary", "num_leaves": 8, "learning_rate": 0.05}
    model = lgb.train(settings, lgb.Dataset(rivals.features(case, train), y), 120)
    return [Draw(case, False, seed, model) for seed in seeds]


def scores(draws: list[Draw], method: Callable[[Draw], pd.Series | pd.DataFrame]) -> pd.Series:
    """Root mean square errors in hundredths; for a range, its coverage and mean width too."""
    truth = on(draws[0], draws[0].whole)
    said = pd.concat([pd.DataFrame(method(draw)).rename(columns={0: "value"}) for draw in draws])
    said["truth"] = truth[said.index].to_numpy()
    found = 100 * ((said.value - said.truth) ** 2).groupby(level=0).mean()[list(METRICS)] ** 0.5
    if "low" in said:
        found["covered"] = said.truth.between(said.low, said.high).mean()
        found["width"] = 100 * (said.high - said.low).mean()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("kind", choices=RIVALS)
    parser.add_argument("cases", nargs="*", help="default: all")
    parser.add_argument("--held-out", action="store_true", help="cases that chose no default")
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the first draw")
    args = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)

    known = cases.HELD_OUT if args.held_out else estimates.SHARES
    methods = {rival.__name__: rival for rival in RIVALS[args.kind]}
    methods["kgml"] = lambda draw: product(draw, args.kind)
    results = {}
    for name in args.cases or known:
        draws = draws_of(known[name](0), range(args.seed, args.seed + args.draws))
        results[name] = pd.DataFrame({m: scores(draws, run) for m, run in methods.items()}).T
        print(name, results[name].round(2).to_string(), sep="\n", flush=True)
    table = pd.concat(results)
    errors = np.exp(np.log(table[list(METRICS)]).mean(axis=1).groupby(level=1).mean())
    print(errors.round(2).to_string())
    best, own = errors.drop("kgml").idxmin(), table.xs("kgml", level=1)
    print(
        f"{args.kind}: error={errors['kgml'] / errors[best]:.3f} ({best})"
        f" vs_holdout={errors['kgml'] / errors['holdout']:.3f}"
        f" covered={own.covered.mean():.3f}"
        f" width={own.width.mean() / own[list(METRICS)].to_numpy().mean():.1f}"
    )


if __name__ == "__main__":
    main()
