"""A model's figures on a population, each with its basis, its interval and its plausible range."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from kgml.estimation.basis import Basis, Unverified, basis_of
from kgml.evaluation.decisions import Decision, Group, Rule
from kgml.evaluation.joint import Found, Joint
from kgml.stats.intervals import Interval
from kgml.stats.metrics import LabelledRows, transformed
from kgml.stats.performance import METRICS, Metric


@dataclass(frozen=True)
class MetricFigure(Interval):
    """As `estimation.figure.Figure`. `error` is the standard error of `direct`."""

    biased: float
    plausible_low: float
    plausible_high: float
    basis: Basis
    direct: float
    n: int
    sensitivity: tuple[tuple[float, float], ...] = ()

    def transformed(self, transform: Callable[[float], float]) -> "MetricFigure":
        names = ("biased", "plausible_low", "plausible_high", "direct")
        return replace(
            self,
            **vars(transformed(Interval(self.value, self.low, self.high, self.error), transform)),
            **{name: transform(getattr(self, name)) for name in names},  # type: ignore[arg-type]
            sensitivity=tuple((at, transform(value)) for at, value in self.sensitivity),
        )


@dataclass(frozen=True)
class Performance:
    """Of the whole population, or of one group. Its decisions hold `MetricFigure`s too.

    Attributes:
        overall: All the rows, as one accepted group. An amount has none.
    """

    metrics: dict[str, MetricFigure]
    decisions: list[Decision]
    overall: Group | None = None

    @property
    def basis(self) -> Basis:
        defined = [each for each in self.metrics.values() if not math.isnan(each.value)]
        is_measured = bool(defined) and all(each.basis == "measured" for each in defined)
        return "measured" if is_measured else "assumed"


@dataclass(frozen=True, eq=False)
class DomainJoints:
    """The joint distributions behind some domains' figures.

    Attributes:
        levels: The domains' names.
        biased: Each domain's labelled rows in the table, as they are.
        measured: One for each sample of unbiased labels.
        assumed: Where there is none of them, or they contradict each other.
    """

    levels: Sequence[str]
    biased: Sequence[LabelledRows]
    measured: Sequence[Joint]
    assumed: Joint | None

    @property
    def main(self) -> Joint:
        found = self.measured[0] if self.measured else self.assumed
        assert found is not None
        return found

    def performance(self, rule: Rule | None, cut_offs: Sequence[float]) -> dict[str, Performance]:
        """By level, for those that the table or the population has a row of."""
        figures = cache(self.figures)
        metrics = {
            name: [figure.transformed(each.transform) for figure in figures(each.metric)]
            for name, each in METRICS[self.main.forecasts.kind].items()
        }
        found = [
            Performance({name: own[code] for name, own in metrics.items()}, [])
            for code in range(len(self.levels))
        ]
        if rule is not None:
            predicted = self.main.forecasts.kind == "probabilities"
            tables = rule.decide(self.figures, [rule.no_cut_off, *cut_offs], predicted=predicted)
            found = [
                replace(own, overall=table[0].after, decisions=table[1:])
                for own, table in zip(found, tables, strict=True)
            ]
        return {
            level: found[code]
            for code, level in enumerate(self.levels)
            if len(self.biased[code]) or self.main.parts[code].is_present
        }

    def figures(self, metric: Metric) -> list[MetricFigure]:
        parts = [joint.estimate(metric) for joint in self.measured]
        assumed = [] if self.assumed is None else [self.assumed.estimate(metric)]
        found = Found.pooled(parts or assumed)
        low, high = found.interval()
        in_doubt = bool(parts and assumed)  # any one of them may be the right one, or none

        unverified = None
        if found.verifiable and not in_doubt:
            nothing = np.zeros_like(low)
            unverified = Unverified(nothing, nothing, found.below[:, None], found.above[:, None])
        bases = basis_of(unverified, found.se[:, None], (high - low)[:, None])
        matters = np.array(bases) == "assumed"
        least, most = low + matters * found.below, high + matters * found.above
        for each in [*parts, *assumed] if in_doubt else ():
            own_low, own_high = each.interval()
            least, most = np.fmin(least, own_low + each.below), np.fmax(most, own_high + each.above)

        def bounded(values: np.ndarray) -> list[float]:
            return list(
                np.where(np.isnan(found.value), np.nan, values.clip(*found.limits)).tolist()
            )

        value, low_ends, high_ends, leasts, mosts, direct = map(
            bounded, (found.value, low, high, least, most, found.direct)
        )
        line = {at: bounded(found.value + change) for at, change in found.line.items()}
        return [
            MetricFigure(
                value=value[code],
                low=low_ends[code],
                high=high_ends[code],
                error=float(found.se[code]),
                biased=rows.value(metric),
                plausible_low=leasts[code],
                plausible_high=mosts[code],
                basis=bases[code],
                direct=direct[code],
                n=int(found.n[code]),
                sensitivity=tuple((at, own[code]) for at, own in line.items()),
            )
            for code, rows in enumerate(self.biased)
        ]
