"""One spelling and one type for each column, whichever table a row came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.clusters import refuse_blanks
from kgml.data.columns import UNKNOWN, Categorical, Column, Numeric, spelling
from kgml.data.grid import Grid
from kgml.data.roles import Roles, row_weights
from kgml.data.schema import Kind, Schema, fit_schema, refuse_infinity
from kgml.data.table import Table
from kgml.data.widening import new_levels_merged
from kgml.sources.sample import Sample
from kgml.stats.design import cluster_codes

NO_TARGET = "(no target)"  # a constant that stands in for the target, where weights need none


@dataclass(frozen=True)
class Layout:
    """`known` has the features and the target, with the biased rows' levels."""

    known: Mapping[str, Column]
    roles: Roles
    grid: Grid | None = None  # an amount's cells, once the knowledge has been read

    @property
    def outcome(self) -> Column:
        """With its classes, or an amount's few bins."""
        return self.known[self.roles.target]

    @property
    def is_amount(self) -> bool:
        """Then a frame holds the target's numbers, and a row's label is the code of its cell."""
        return isinstance(self.outcome, Numeric)

    @property
    def target(self) -> Column:
        """The outcome as a model has it: with its classes, or with an amount's cells as classes."""
        return self.outcome if self.grid is None else self.grid.column

    @property
    def classes(self) -> Categorical:
        """The outcome, where it is no amount."""
        assert isinstance(self.outcome, Categorical)
        return self.outcome

    @property
    def coarse_target(self) -> Column:
        """The outcome as reports and networks have it: an amount is in a dozen bands."""
        return self.outcome if self.grid is None else self.grid.bands

    def drawn(self, labels: Ints, rng: np.random.Generator) -> pd.Series:
        """A value of the target for each label, as a frame holds it."""
        if self.grid is not None:
            return pd.Series(self.grid.draw(labels, rng))
        return pd.Series(np.array(self.target.states, dtype=object)[labels], dtype="string")

    @property
    def numbers(self) -> list[str]:
        return [name for name, column in self.known.items() if isinstance(column, Numeric)]

    @property
    def n_classes(self) -> int:
        return self.target.n_states

    @property
    def not_predictors(self) -> tuple[str, ...]:
        return self.roles.not_predictors

    @property
    def design_columns(self) -> list[str]:
        """Those that hold the clusters and the strata."""
        return self.roles.design_columns

    @cached_property
    def features(self) -> tuple[str, ...]:
        return tuple(name for name in self.known if name != self.roles.target)

    @cached_property
    def predictors(self) -> tuple[str, ...]:
        return tuple(name for name in self.features if name not in self.not_predictors)

    def schema(self, frame: pd.DataFrame, features: Sequence[str]) -> Schema:
        """States for a network over `features` and the target, with every class."""
        kinds: dict[str, Kind] = {
            name: "numeric" if isinstance(self.known[name], Numeric) else "categorical"
            for name in features
        }
        target = self.coarse_target
        columns = fit_schema(
            frame, target if isinstance(target, Numeric) else target.name, kinds
        ).columns
        return Schema(tuple(target if c.name == target.name else c for c in columns), target.name)

    def open(self, table: Table, like: Table) -> Table:
        """Another table, with its columns named and read as in `like`."""
        return table.aligned(
            [*like.columns, *filter(None, [self.roles.weight, *self.design_columns])],
            text=self.known.keys() - set(self.numbers),
            numbers=[*self.numbers, *filter(None, [self.roles.weight])],
            optional=self.roles.target,
        ).in_terms_of(self.known.values())

    def column(self, name: str, values: pd.Series) -> pd.Series:
        """Numbers as floats, and levels as text in the biased table's spelling."""
        known = self.known[name]
        if isinstance(known, Numeric):
            return pd.Series(known.numbers(values), values.index)
        return new_levels_merged(_text(values, known), known)

    def frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The known columns of `frame`, and its clusters and strata."""
        columns = {name: self.column(name, frame[name]) for name in self.known if name in frame}
        for name in self.design_columns:
            if name in frame.columns and name not in columns:
                columns[name] = _text(frame[name], Categorical(name, ()))
        return pd.DataFrame(columns, index=frame.index)

    def weights(self, frame: pd.DataFrame) -> Floats:
        return row_weights(frame, self.roles.weight if self.roles.weight in frame.columns else None)

    def rows(
        self, frame: pd.DataFrame, source: str, *, labelled: bool, weightless: bool = False
    ) -> Sample:
        """Those of weight 0 only if `weightless`. The frame's index stays each row's position."""
        weights = self.weights(frame)
        kept = (weights > 0) | weightless
        if not labelled:
            frame = frame.drop(columns=self.roles.target, errors="ignore")
        return self.sample(self.frame(frame[kept]), weights[kept], source)

    def sample(self, frame: pd.DataFrame, weights: Floats, source: str) -> Sample:
        """From rows that `frame` has lined up. Messages call their table `source`."""
        design = {}
        for role, name in (("group", self.roles.group), ("strata", self.roles.strata)):
            if name is not None and name in frame.columns:
                refuse_blanks(frame[name], weights > 0, f"--{role}", source)
                design[role] = frame[name]
        strata = pd.factorize(design["strata"])[0] if "strata" in design else None
        clusters: Ints = np.arange(len(frame))
        if "group" in design:
            clusters = cluster_codes(design["group"], strata)

        labels, target = np.full(len(frame), -1), self.roles.target
        if target in frame.columns:
            if self.is_amount:
                refuse_infinity(frame[target], source)
            labels = np.where(frame[target].isna(), -1, self.target.encode(frame[target]))
        return Sample(frame, weights, clusters, labels, strata)


def _text(values: pd.Series, known: Categorical) -> pd.Series:
    positions, distinct = pd.factorize(values)
    codes = {value: known.code(value) for value in distinct.tolist()}
    spelt = [
        spelling(value) if codes[value] == UNKNOWN else known.levels[codes[value]]
        for value in distinct.tolist()
    ]
    texts = pd.array(spelt, dtype="string").take(positions, allow_fill=True)
    return pd.Series(texts, values.index)


class Reservoir:
    """At most `n` rows, drawn evenly from chunks of unknown total length, in their order."""

    def __init__(self, n: int, rng: np.random.Generator) -> None:
        self._n, self._rng, self._keys = n, rng, np.empty(0)
        self.rows, self.n_seen = pd.DataFrame(), 0

    def add(self, chunk: pd.DataFrame) -> None:
        self.rows = pd.concat([self.rows, chunk]) if self.n_seen else chunk
        self._keys = np.concatenate([self._keys, self._rng.random(len(chunk))])
        self.n_seen += len(chunk)
        if len(self._keys) > self._n:
            chosen = np.sort(np.argpartition(self._keys, self._n)[: self._n])
            self.rows, self._keys = self.rows.iloc[chosen], self._keys[chosen]
