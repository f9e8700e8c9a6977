"""One set of weights, in two phases, under which a table's labelled rows stand for the population.

1. All the rows, labelled or not, are weighted to the knowledge: balanced to a reference sample,
   then raked to the published tables. Without knowledge this changes nothing.
2. The labelled rows are weighted to all the rows. Without blanks this changes nothing.

Both assume that the selection is ignorable: that it depended only on the columns that they use.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kgml.census.marginal import Marginal
from kgml.data.arrays import Floats
from kgml.data.columns import Column
from kgml.errors import KgmlError
from kgml.facts.fact import Fact
from kgml.sources.published import features_of
from kgml.sources.sample import Sample
from kgml.sources.sources import Sources
from kgml.weighting.bounds import Bounds
from kgml.weighting.margins import Raking, rake_to, refuse_unmet
from kgml.weighting.overlap import absent_cells
from kgml.weighting.propensity import balance_to_reference, response_model
from kgml.weighting.selection_model import SelectionModel
from kgml.weighting.waves import Waves

_EXPERTS_SIZE = 400  # the rows behind an expert's table that does not say: 20% is then 16 to 24%
_SKIPPED_TOGETHER = 0.2  # a column is blank so much more often where the label is


@dataclass(frozen=True)
class Options:
    """What a survey's analyst may ask of the weights."""

    population: float | None = None  # its size, which the weights of each wave then add up to
    bounds: Bounds | None = None
    waves: Waves | None = None
    shared: bool = False  # by several questions, so that none has a second phase of its own


@dataclass(frozen=True, eq=False)
class Weights:
    """`table` has all the rows, with their starting weights. The rest are factors on those."""

    table: Sample
    balancing: SelectionModel
    raking: Raking
    response: SelectionModel

    @property
    def to_population(self) -> SelectionModel:
        """The first phase."""
        return self.balancing.then(self.raking.model)

    @property
    def model(self) -> SelectionModel:
        """Both phases, for a labelled row."""
        return self.to_population.then(self.response)

    @property
    def all_rows(self) -> Sample:
        """After the first phase."""
        return replace(self.table, weights=self.raking.weights)


@dataclass(frozen=True, eq=False)
class Weigher:
    """The knowledge as weights read it. It weighs the table, a replicate, or a completed table."""

    outcome: Column
    columns: Sequence[Column]
    reference: Sample | None  # without its labels
    tables: Sequence[Marginal]  # with waves, each table once for each
    options: Options
    table_is_population: bool

    @classmethod
    def of(cls, sources: Sources, options: Options) -> Self:
        tables = [
            replace(t, total=t.total or _EXPERTS_SIZE) if t.stated else t for t in sources.tables
        ]
        if options.waves is not None:
            tables = options.waves.tables(tables)
        if options.population is not None:
            _check_population(options, sources.biased.all_rows, sources.biased.name)
        known = sources.layout.outcome, sources.columns, _reference(sources), tables
        return cls(*known, options, sources.table_is_population)

    def fit(self, table: Sample) -> Weights:
        waves = self.options.waves
        if waves is None:
            balancing = self._balancing(table)
        else:
            codes = waves.codes(table.frame)
            balancing = waves.joined(
                self._balancing(table[codes == wave]) for wave in waves.present
            )
        tables = [t for t in (features_of(each, self.outcome) for each in self.tables) if t.names]
        raking = rake_to(tables, table.frame, balancing.weighted(table).weights)
        response = SelectionModel()
        if not self.options.shared:
            response = response_model(table, self.for_response(table))
        return Weights(table, balancing, raking, response)

    def checked(self, weights: Weights) -> Weights:
        """Refuses counted margins that are missed, unless an absent group explains it."""
        tables = [t for t in self.tables if not (t.stated or self.outcome.name in t.names)]
        misses = [miss for miss in weights.raking.misses if miss.table in {t.name for t in tables}]
        if misses and not any(absent_cells(table, weights.table.frame).any() for table in tables):
            refuse_unmet(misses, tables)
        return weights

    def calibrated(
        self,
        rows: Sample,
        model: SelectionModel,
        facts: Sequence[Fact] = (),
        first: Sequence[Marginal] = (),
    ) -> Raking:
        """The labelled `rows` under `model`, raked to the facts, those tables and all of its own.

        The result's model has all the factors on a starting weight. A row without a label weighs 0.
        """
        weights = model.weighted(rows).weights * (rows.labels >= 0)
        raking = rake_to([*first, *self.tables], rows.frame, weights, facts)
        return replace(raking, model=model.then(raking.model))

    def bounded(
        self, raking: Raking, rows: Sample, also: Sequence[Column] = (), *, strict: bool = True
    ) -> Raking:
        """Within any bounds, beside the starting weights of the `rows`.

        The columns that were balanced to a reference keep their shares, and so do those of `also`.
        """
        bounds = self.options.bounds
        if bounds is None:
            return raking
        scale = self._wave_scale(rows)
        unscaled = replace(raking, model=raking.model.then(scale.inverse()))
        balanced = () if self.reference is None else self.reference.frame.columns
        columns = [*(column for column in self.columns if column.name in balanced), *also]
        waves = () if self.options.waves is None else (self.options.waves.column,)
        kept = [(*waves, column) for column in columns if column not in waves] or [waves]
        found = bounds.applied(unscaled, rows.frame, scale.weighted(rows).weights, kept)
        if strict:
            bounds.refuse_unmet(raking, found, rows.frame, kept)
        return replace(found, model=scale.then(found.model))

    def scale(self, weights: Floats, held_share: float = 1.0) -> float:
        """What makes weights average 1, or add up to the population in each wave.

        These are the weights of the `held_share` of the table's rows that is in memory.
        """
        population, waves = self.options.population, self.options.waves
        if population is None:
            return float(np.count_nonzero(weights) / weights.sum())
        return float(
            held_share * population * (1 if waves is None else len(waves.present)) / weights.sum()
        )

    def _balancing(self, table: Sample) -> SelectionModel:
        """For one wave, or for a table without waves."""
        model = SelectionModel()
        if self.reference is not None:
            waves = self.options.waves
            columns = [c for c in self.columns if waves is None or c.name != waves.column.name]
            model = balance_to_reference(table, self.reference, columns)
        return model if self.options.waves is None else model.times(self._wave_factor(table))

    def _wave_factor(self, wave: Sample) -> float:
        """A wave weighs as much as it has rows, or as any other if each is the population."""
        total = len(wave) if self.options.population is None else 1
        return float(total / wave.weights.sum())

    def _wave_scale(self, rows: Sample) -> SelectionModel:
        waves = self.options.waves
        if waves is None:
            return SelectionModel()
        codes = waves.codes(rows.frame)
        return waves.joined(
            SelectionModel().times(self._wave_factor(rows[codes == w])) for w in waves.present
        )

    def for_response(self, table: Sample) -> list[Column]:
        """Questions that were skipped together with this one cannot say who skipped it."""
        blank = table.labels < 0
        if self.table_is_population or not blank.any():
            return list(self.columns)
        gaps = table.frame[[column.name for column in self.columns]].isna()
        more_often = gaps[blank].mean() - gaps[~blank].mean()
        return [column for column in self.columns if more_often[column.name] < _SKIPPED_TOGETHER]


def _reference(sources: Sources) -> Sample | None:
    """The rows that the table is balanced to."""
    if sources.unlabelled_reference is not None:
        return sources.unlabelled_reference.all_rows
    if sources.labelled_reference is None or sources.table_is_population:
        return None
    rows = sources.labelled_reference.all_rows
    frame = rows.frame.drop(columns=sources.layout.roles.target)
    return replace(rows, frame=frame, labels=np.full(len(rows), -1))


def _check_population(options: Options, table: Sample, name: str) -> None:
    size, n_rows = options.population, len(table)
    if options.waves is not None:
        n_rows = int(np.bincount(options.waves.codes(table.frame)).max())
    if size is None or not n_rows <= size < np.inf:
        raise KgmlError(
            f"--population is {size:,.12g}, and {name} has {n_rows:,} rows of that population. "
            "Give the population's whole size."
        )
