"""The curves of a validation report, for the labelled rows and for the population."""

import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from kgml.data.arrays import Floats
from kgml.evaluation.decisions import Estimating, Rule
from kgml.evaluation.evaluating import EvaluationRun
from kgml.evaluation.labelled import rule_of
from kgml.stats.performance import Forecasts, Linearised, rate_among, roc_curve

_ACCEPTED = (*np.arange(0.05, 1, 0.05).tolist(), 0.98)
_ROC_STEPS = 100

Points = list[dict[str, Any]]


def curves(run: EvaluationRun) -> dict[str, dict[str, Points]]:
    """By curve, and then "biased" and "population" if there are such rows. An amount has none."""
    rule, rows, found = rule_of(run.rows.scorer), run.rows.rows, dict[str, dict[str, Points]]()
    if rule is None:
        return found
    views: dict[str, tuple[Estimating, Forecasts, Floats]] = {}
    if len(rows):
        views["biased"] = (lambda metric: [rows.figure(metric)]), rows.forecasts, rows.mass
    if run.population is not None:
        whole = run.population.whole
        views["population"] = (
            whole.figures,
            whole.main.parts[0].forecasts,
            whole.main.parts[0].modelled,
        )
    drawn: dict[str, Callable[[Rule, Estimating, Forecasts, Floats], Points]] = {
        "roc": _roc,
        "calibration": _calibration,
        "trade_off": _trade_off,
    }
    for name, draw in drawn.items():
        points = {view: draw(rule, *own) for view, own in views.items()}
        found[name] = {view: own for view, own in points.items() if own}
    return found


def _roc(rule: Rule, estimating: Estimating, forecasts: Forecasts, mass: Floats) -> Points:
    """At evenly spaced places along the curve."""
    false, true = roc_curve(forecasts, mass, rule.place)
    if np.isnan(false[-1] + true[-1]):
        return []
    along = np.maximum.accumulate(false + true)
    kept = np.unique(
        np.searchsorted(along, np.linspace(0, 2, _ROC_STEPS + 1)).clip(max=len(true) - 1)
    )
    return [{"false": false[at], "true": true[at]} for at in kept]


def _calibration(rule: Rule, estimating: Estimating, forecasts: Forecasts, mass: Floats) -> Points:
    """The rate of the class in each tenth of the rows, by their chance of it."""
    if forecasts.kind != "probabilities":
        return []
    chances, weights = forecasts.values[:, rule.place], mass.sum(axis=1)
    edges = np.unique(
        np.quantile(chances, np.arange(1, 10) / 10, weights=weights.clip(0), method="inverted_cdf")
    )
    bins, points = np.searchsorted(edges, chances), []
    for position in np.unique(bins[weights > 0]).tolist():

        def rate(own: Forecasts, own_mass: Floats, position: int = position) -> Linearised:
            inside = np.searchsorted(edges, own.values[:, rule.place]) == position
            return rate_among(inside, np.arange(own_mass.shape[1]) == rule.place, own_mass)

        (found,) = estimating(rate)
        predicted = np.average(chances[bins == position], weights=weights[bins == position])
        points.append({"predicted": predicted, "observed": found.value, **_range(asdict(found))})
    return points


def _trade_off(rule: Rule, estimating: Estimating, forecasts: Forecasts, mass: Floats) -> Points:
    """The rate of the class among the accepted rows, against their share."""
    cut_offs = rule.cut_offs(forecasts, mass.sum(axis=1).clip(0), _ACCEPTED)
    (decisions,) = rule.decide(estimating, [*cut_offs, rule.no_cut_off])
    return [
        {
            "threshold": each.cut_off,
            "accepted": each.after.share.value,
            "rate": each.after.rate.value,
            **_range(asdict(each.after.rate)),
        }
        for each in decisions
        if not math.isnan(each.after.rate.value)
    ]


def _range(figure: dict[str, Any]) -> dict[str, float]:
    """The plausible range, which for a measured figure is its interval."""
    return {end: figure.get(f"plausible_{end}", figure[end]) for end in ("low", "high")}
