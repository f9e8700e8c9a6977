"""The core's populations, with a model's forecasts for their rows and an outcome model to suit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Floats, Ints
from kgml.data.columns import UNKNOWN, Categorical, Numeric, spelling
from kgml.data.design_matrix import DesignMatrix
from kgml.estimation.assumed import AssumedPopulation
from kgml.estimation.domains import EVERYONE, Domains
from kgml.estimation.estimator import Estimator
from kgml.estimation.population import Population
from kgml.estimation.sensitivity import UNNOTICED
from kgml.evaluation import outcome_model as outcome
from kgml.evaluation.figures import DomainJoints
from kgml.evaluation.joint import Joint, Scenario
from kgml.evaluation.scenarios import range_ends, sensitivity_line
from kgml.evaluation.scorer import Scorer
from kgml.sources.sample import Sample
from kgml.stats.comparison import LEAST_CHANCE
from kgml.stats.metrics import LabelledRows
from kgml.stats.performance import Forecasts

_BLOCK = 50_000  # rows that are scored at once
_FARTHEST_POINTS = 4.0  # in sds
_PREDICTION = "(prediction)"
# `Joint.unnoticed` where the knowledge measures the outcome itself. Selection on that is what most
# often escapes the columns, and the weights have undone it.
_BESIDE_A_KNOWN_OUTCOME = UNNOTICED / 5


@dataclass(frozen=True, eq=False)
class OnPopulation:
    """Outcomes are the scorer's classes, and then any others that the tables have."""

    estimator: Estimator
    scorer: Scorer
    _joints: dict[Population | AssumedPopulation, Joint] = field(default_factory=dict)

    def breakdown(self, names: Sequence[str] = ()) -> DomainJoints:
        """Measured by the samples that have these columns and the scorer's, or else assumed."""
        estimator, needed = self.estimator, [*names, *self.scorer.reads]
        domains = Domains.by(names, estimator.sources) if names else EVERYONE

        def in_domains(joint: Joint) -> Joint:
            return joint.by(domains.codes(joint.population.frame), len(domains))

        measured = [in_domains(self._joint(each)) for each in estimator.measured_by(needed)]
        assumed = None
        if not measured or estimator.sources.in_doubt:
            assumed = in_domains(self._joint(estimator.assumed_by(needed)))
        groups = (domains.group(code).values() for code in range(len(domains)))
        rows, frame = self._biased
        codes = domains.codes(frame)
        return DomainJoints(
            [", ".join(map(spelling, group)) for group in groups],
            [rows[codes == code] for code in range(len(domains))],
            measured,
            assumed,
        )

    # The forecasts

    @cached_property
    def _places(self) -> Ints:
        """(the table's classes,): each one's place among the outcomes."""
        own, levels = self.scorer.target, self.estimator.sources.layout.target.states
        assert isinstance(own, Categorical)
        codes = np.array([own.code(level) for level in levels])
        new = np.flatnonzero(codes == UNKNOWN)
        if self.scorer.unnamed is not None and len(new):
            codes[new[0]], new = own.code(self.scorer.unnamed), new[1:]
        codes[new] = len(own.levels) + np.arange(len(new))
        return codes

    def _spread(self, by_class: Floats) -> Floats:
        """From the table's classes to the outcomes."""
        found = np.zeros((len(by_class), max(len(self.scorer.classes), self._places.max() + 1)))
        np.add.at(found.T, self._places, by_class.T)
        return found

    def _forecasts(self, frame: pd.DataFrame) -> Forecasts:
        blocks = (frame.iloc[start : start + _BLOCK] for start in range(0, len(frame), _BLOCK))
        values = np.concatenate([self.scorer.predict(block) for block in blocks])
        if self.scorer.classes:
            values[np.isnan(values).any(axis=1)] = np.nan
            values = np.pad(values, [(0, 0), (0, max(self._places.max() + 1 - values.shape[1], 0))])
        return Forecasts(values, self.scorer.kind)

    @cached_property
    def _biased(self) -> tuple[LabelledRows, pd.DataFrame]:
        """The table's labelled rows that have a score, with their starting weights."""
        table = self.estimator.sources.biased.all_rows
        table = table[table.labels >= 0]
        forecasts = self._forecasts(table.frame)
        scored = ~np.isnan(forecasts.values[:, 0])
        table = table[scored]
        truth: Array
        if self.scorer.classes:
            truth = self._places[table.labels]
        else:
            truth = self.estimator.target.outcomes(table.frame)[:, 0]
        return LabelledRows.of(forecasts[scored], truth, table.design), table.frame

    # The outcome model

    def _joint(self, source: Population | AssumedPopulation) -> Joint:
        if source not in self._joints:
            build = self._measured if isinstance(source, Population) else self._assumed
            self._joints[source] = build(source)  # type: ignore[arg-type]
        return self._joints[source]

    def _measured(self, population: Population) -> Joint:
        forecasts = self._forecasts(population.frame)
        labels = replace(population.sample, weights=population.residual_weights)
        if not self.scorer.classes:
            possible = self._amounts(population, labels, forecasts)
            population = replace(population, predictions=possible.mean(axis=1, keepdims=True))
            return replace(Joint.of_amounts(population, forecasts, possible), is_measured=True)

        weights = self.estimator.weights
        table = weights.model.weighted(weights.table)
        table = table[(table.labels >= 0) & (table.weights > 0)].at_most(outcome.ROWS, self._rng)
        table, matrix = replace(table, weights=np.sqrt(table.weights)), self._matrix(population)
        first = outcome.Recalibration.of(
            table, self._logits(self._forecasts(table.frame)), matrix, self._prior
        )
        start = first(labels, self._logits(forecasts))
        chances = outcome.cross_fitted_chances(
            labels, start, matrix, outcome.FOR_UNBIASED_LABELS, self._rng
        )
        population = replace(population, predictions=chances)
        return replace(self._of_classes(population, forecasts), is_measured=True)

    def _assumed(self, assumed: AssumedPopulation) -> Joint:
        """The square roots of the weights trade a little bias for much variance. Weights that were
        raked to the outcome count in full, since they carry what is known of it."""
        before = assumed.at_random
        forecasts = self._forecasts(before.frame)
        power = 1.0 if before.is_reweighted_table else 0.5
        labels = replace(before.sample, weights=before.residual_weights**power)
        if self.scorer.classes:
            start, matrix = self._logits(forecasts), self._matrix(before)
            predictions = outcome.cross_fitted_chances(
                labels, start, matrix, self._prior, self._rng
            )
        else:
            possible = self._amounts(before, labels, forecasts)
            predictions = possible.mean(axis=1, keepdims=True)
        assumed = self.estimator.with_predictions(assumed, predictions)

        population, constrained = assumed.population, assumed.constrained
        origins = np.arange(len(predictions)) if constrained is None else constrained.origins
        if len(origins) > len(predictions):  # facts have added rows of absent groups
            forecasts = self._forecasts(population.frame)
        place, sd = 0, float(np.std(population.outcomes[population.has_label, 0]))
        if self.scorer.classes:
            joint = self._of_classes(population, forecasts)
            own = self.scorer.classes.index(str(self.scorer.of_class))
            place = int(np.argmax(self._places == own))
            if constrained is not None:
                joint = replace(joint, stated=self._spread(constrained.mass))
        else:
            possible = (possible - predictions)[origins] + population.predictions
            joint = Joint.of_amounts(population, forecasts, possible)
        overall = self.estimator.overall
        ends = range_ends(population, assumed.shifts, place, overall)
        joint = replace(joint, scenarios=[*map(self._aligned, ends)])
        if overall[0].basis == "measured":
            return replace(joint, unnoticed=_BESIDE_A_KNOWN_OUTCOME)
        line = sensitivity_line(population, assumed.at_random.predictions[origins], place, sd)
        return replace(
            joint,
            line={strength: self._aligned(each) for strength, each in line.items()},
            unnoticed=joint.unnoticed if assumed.shifts.odds is None else 0.0,
        )

    def _aligned(self, scenario: Scenario) -> Scenario:
        if scenario.imputed is None:
            return scenario
        return replace(scenario, imputed=self._spread(scenario.imputed))

    def _of_classes(self, population: Population, forecasts: Forecasts) -> Joint:
        seen, chances = map(self._spread, (population.outcomes, population.predictions))
        return Joint(population, forecasts, seen, chances)

    def _amounts(self, population: Population, labels: Sample, forecasts: Forecasts) -> Floats:
        means = forecasts.values[:, 0]
        start = np.where(np.isnan(means), np.nanmean(means), means)
        labels = replace(labels, frame=labels.frame.assign(**{_PREDICTION: start}))
        columns = [c for c in self.estimator.sources.columns if c.name in population.names]
        matrix = DesignMatrix.of([*columns, Numeric(_PREDICTION, ())], [labels.frame])
        return outcome.possible_amounts(labels, population.outcomes[:, 0], start, matrix, self._rng)

    def _matrix(self, population: Population) -> DesignMatrix:
        columns = (c for c in self.estimator.sources.columns if c.name in population.names)
        return DesignMatrix.of(columns, [self.estimator.weights.table.frame, population.frame])

    def _logits(self, forecasts: Forecasts) -> Floats:
        """(rows, the table's classes). Points are standardised; a row without a score has 0."""
        values = forecasts.values[:, self._places]
        if forecasts.kind == "probabilities":
            return np.asarray(np.nan_to_num(np.log(values.clip(LEAST_CHANCE))))
        own = self._biased[0].forecasts.values[:, self._places]
        points = (values - own.mean(axis=0)) / own.std(axis=0).clip(1e-300)
        return np.asarray(np.nan_to_num(points).clip(-_FARTHEST_POINTS, _FARTHEST_POINTS) / 2)

    @property
    def _prior(self) -> outcome.Prior:
        return outcome.FOR_POINTS if self.scorer.kind == "ranks" else outcome.FOR_BIASED_ROWS

    @property
    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.estimator.seed, 4])
