"""Many draws of each case for `kgml.estimate`, the usual estimators, and their errors."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import lightgbm as lgb
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

import kgml
from suite import cases, rivals
from suite.cases import WEIGHT, Case, Cases, shuffled, subsample, weights
from suite.tables import pair

BIASED_ROWS, AUDIT_ROWS, UNLABELLED_ROWS = 4000, 300, 3000
SMALLEST_GROUP = 0.03  # of the population; the truth about a smaller one is itself too noisy
ALL = "(all)"


@dataclass(frozen=True, eq=False)
class Draw:
    """One user's tables. The quantity is the target's mean, or its commonest class's share."""

    case: Case
    is_amount: bool
    seed: int

    @cached_property
    def whole(self) -> pd.DataFrame:
        return pd.concat([self.case.population, self.case.test], ignore_index=True)

    @cached_property
    def biased(self) -> pd.DataFrame:
        return shuffled(self.case.biased, self.seed, min(BIASED_ROWS, len(self.case.biased) // 2))

    @cached_property
    def _halves(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        rows = shuffled(self.whole, self.seed)
        return rows.iloc[::2], rows.iloc[1::2]

    @cached_property
    def audit(self) -> pd.DataFrame:
        rows = self._halves[0]
        return subsample(rows, min(AUDIT_ROWS, len(rows) // 3), self.seed)

    @cached_property
    def unlabelled(self) -> pd.DataFrame:
        rows = self._halves[1].drop(columns=self.case.target)
        return rows if len(rows) <= UNLABELLED_ROWS else subsample(rows, UNLABELLED_ROWS, self.seed)

    @cached_property
    def census(self) -> list[pd.DataFrame]:
        rows = self.whole.assign(count=weights(self.whole))
        return [rows.groupby(c)["count"].sum().round(1).reset_index() for c in self.case.published]

    @cached_property
    def of(self) -> object:
        return None if self.is_amount else self.whole[self.case.target].mode()[0]

    @cached_property
    def groups(self) -> list[str]:
        shares = pd.Series(weights(self.whole)).groupby(self.labels(self.whole)).sum()
        return [ALL, *shares.index[shares >= SMALLEST_GROUP * shares.sum()]]

    @property
    def by(self) -> str:
        return max(self.case.published, key=lambda column: self.whole[column].nunique())

    def labels(self, rows: pd.DataFrame) -> np.ndarray:
        return rows[self.by].astype(str).to_numpy()

    def y(self, rows: pd.DataFrame) -> np.ndarray:
        values = rows[self.case.target]
        return (values if self.is_amount else values == self.of).to_numpy(float)

    def means(
        self, rows: pd.DataFrame, values: np.ndarray, weight: np.ndarray | None = None
    ) -> pd.DataFrame:
        """Each group's weighted mean and its variance; a group without rows gets the whole's."""
        weight, found = weights(rows) if weight is None else weight, {}
        for group in self.groups:
            inside = (self.labels(rows) == group) | (group == ALL)
            if inside.sum() < 2:
                found[group] = found[ALL]
                continue
            share = weight[inside] / weight[inside].sum()
            mean = share @ values[inside]
            found[group] = mean, share**2 @ (values[inside] - mean) ** 2
        return pd.DataFrame(found, ["value", "variance"]).T

    @cached_property
    def guess(self) -> Callable[[pd.DataFrame], np.ndarray]:
        """Boosted trees on the biased rows."""
        settings = rivals.SETTINGS | {"objective": "l2" if self.is_amount else "binary"}
        settings |= {"num_leaves": 8, "learning_rate": 0.05}
        rows = lgb.Dataset(rivals.features(self.case, self.biased), self.y(self.biased))
        model = lgb.train(settings, rows, 120)
        return lambda rows: model.predict(rivals.features(self.case, rows))

    @cached_property
    def propensity_weights(self) -> np.ndarray:
        both = rivals.features(self.case, pd.concat([self.biased, self.unlabelled]))
        numbers = both.select_dtypes("number").rank(pct=True).fillna(0.5)
        both[numbers.columns] = 2 * (numbers - 0.5)
        x, outside = pd.get_dummies(both).to_numpy(float), np.arange(len(both)) >= len(self.biased)
        weight = np.r_[np.ones(len(self.biased)), weights(self.unlabelled)]
        weight[outside] /= weight[outside].mean()
        fit = LogisticRegression(max_iter=500).fit(x, outside, sample_weight=weight)
        return rivals.trimmed(np.exp(fit.decision_function(x[~outside])))


def interval(means: pd.DataFrame) -> pd.DataFrame:
    half = 1.96 * np.sqrt(means.variance)
    return means.assign(low=means.value - half, high=means.value + half)


def uncorrected(draw: Draw) -> pd.DataFrame:
    return draw.means(draw.biased, draw.y(draw.biased))


def audit_alone(draw: Draw) -> pd.DataFrame:
    return draw.means(draw.audit, draw.y(draw.audit))


def ppi(draw: Draw) -> pd.DataFrame:
    """PPI++ (Angelopoulos, Duchi and Zrnic, 2023), with the biased rows' model as the predictor."""
    y, guess = draw.y(draw.audit), draw.guess(draw.audit)
    slope = np.cov(y, guess, aweights=weights(draw.audit))
    trust = np.clip(slope[0, 1] / slope[1, 1] / (1 + len(y) / len(draw.unlabelled)), 0, 1)
    guessed = draw.means(draw.unlabelled, trust * draw.guess(draw.unlabelled))
    return guessed + draw.means(draw.audit, y - trust * guess)


def imputed(draw: Draw) -> pd.DataFrame:
    return draw.means(draw.unlabelled, draw.guess(draw.unlabelled))


def shifted(draw: Draw) -> pd.DataFrame:
    """The model's group means, all moved by its mean error on the audit."""
    errors = draw.y(draw.audit) - draw.guess(draw.audit)
    return imputed(draw) + draw.means(draw.audit, errors).loc[ALL]


def weighted(draw: Draw) -> pd.DataFrame:
    return draw.means(draw.biased, draw.y(draw.biased), draw.propensity_weights)


def doubly_robust(draw: Draw) -> pd.DataFrame:
    errors = draw.y(draw.biased) - draw.guess(draw.biased)
    return imputed(draw) + draw.means(draw.biased, errors, draw.propensity_weights)


def raked(draw: Draw) -> pd.DataFrame:
    weight = rivals.trimmed(rivals.raking_weights(draw.biased, draw.census))
    return draw.means(draw.biased, draw.y(draw.biased), weight)


RIVALS: dict[str, list[Callable[[Draw], pd.DataFrame]]] = {
    "audit": [audit_alone, ppi, shifted],
    "unlabelled": [uncorrected, weighted, imputed, doubly_robust],
    "census": [uncorrected, raked],
}


def product(draw: Draw, kind: str) -> pd.DataFrame:
    knowledge = {
        "audit": {"reference": [draw.audit, draw.unlabelled]},
        "unlabelled": {"reference": draw.unlabelled},
        "census": {"marginals": draw.census},
    }[kind]
    roles = kgml.Roles(
        draw.case.target,
        weight=WEIGHT if kind != "census" and WEIGHT in draw.whole else None,
        numeric=(draw.case.target,) if draw.is_amount else (),
    )
    result = kgml.estimate(draw.biased, target=roles, by=[draw.by], **knowledge).to_json()
    if result["basis"] != ("measured" if kind == "audit" else "assumed"):
        raise SystemExit(f"kgml calls its basis {result['basis']} with {kind}")
    said = {
        str(row["group"].get(draw.by, ALL)): row
        for row in result["estimates"]
        if draw.is_amount or row["class"] == str(draw.of)
    }
    ends = ["low", "high"] if kind == "audit" else ["plausible_low", "plausible_high"]
    table = pd.DataFrame(said).T.loc[draw.groups, ["value", *ends]].astype(float)
    return table.set_axis(["value", "low", "high"], axis=1)


def scores(draws: list[Draw], method: Callable[[Draw], pd.DataFrame]) -> dict[str, float]:
    """Errors and widths in hundredths of the outcome's standard deviation."""
    started, whole = time.perf_counter(), draws[0].whole
    y = draws[0].y(whole)
    truth, unit = draws[0].means(whole, y).value, np.sqrt(np.cov(y, aweights=weights(whole))) / 100
    said = pd.concat([method(draw).assign(truth=truth) for draw in draws])
    said = said.assign(square=((said.value - said.truth) / unit) ** 2)
    said = said.assign(covers=said.truth.between(said.low, said.high))
    overall, groups = said.loc[[ALL]], said.drop(index=ALL)
    return {
        "error": np.sqrt(overall.square.mean()),
        "covered": overall.covers.mean(),
        "width": (overall.high - overall.low).mean() / unit,
        "group_error": np.sqrt(groups.square.mean()),
        "group_covered": groups.covers.mean(),
        "seconds": (time.perf_counter() - started) / len(draws),
    }


def summary(results: pd.DataFrame, kind: str) -> str:
    """Compare kgml with its rivals; `results` is indexed by case and method."""

    def ratio(figure: str, rival: str = "") -> str:
        logs = np.log(results[figure].unstack()).mean()
        rival = rival or logs.drop("kgml").idxmin()
        return f"{figure}={np.exp(logs.kgml - logs[rival]):.3f} ({rival})"

    own = results.xs("kgml", level=1)
    return (
        f"{kind}: {ratio('error')} {ratio('group_error')}"
        f" {ratio('width', RIVALS[kind][1].__name__)}"
        f" covered={own.covered.mean():.3f} worst_covered={own.covered.min():.2f}"
        f" group_covered={own.group_covered.mean():.3f} mean_width={own.width.mean():.1f}"
    )


def _amount(name: str, target: str, *published: str) -> Callable[[int], Case]:
    return lambda seed: cases.observed(pair(name), target, seed, published)


SHARES: Cases = {
    name: cases.REAL[name] for name in ("crash", "swiss", "vacancies", "lending", "vote")
} | {name: cases.PLANTED[name] for name in ("adult-unbiased", "adult-joint", "acs-regions")}
AMOUNTS: Cases = {
    "earnings": _amount("lalonde_earnings", "earnings_1978", "married", "race"),
    "pressure": _amount("nhanes_pressure", "systolic_pressure", "sex", "race", "education"),
    "interest": _amount("lucid_interest", "political_interest", "sex", "race", "region"),
}
HELD_OUT_AMOUNTS: Cases = {
    "bmi": cases.other_target("nhanes_pressure", "bmi", [], "sex", "race", "education"),
    "rate": cases.other_target("lending_policy", "interest_rate", ["not_fully_paid"], "purpose"),
    "slope": cases.other_target(
        "swiss_trees", "slope", ["species_present"], "calcareous_bedrock", "summer_frost"
    ),
    "schooling": cases.other_target(
        "lalonde_earnings", "years_of_education", ["high_school_degree"], "married", "race"
    ),
}
