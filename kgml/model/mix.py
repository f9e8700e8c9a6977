"""Several sources lined up as one training set: their columns, shares, bins and BIN."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.columns import Categorical
from kgml.data.roles import Roles, choose_columns, open_labelled
from kgml.data.schema import MAX_CLASSES, Schema, fit_categorical, fit_schema, fit_target
from kgml.data.table import Table, TableLike, open_table
from kgml.errors import KgmlError
from kgml.model.sources import OpenSource, Source, validation_share
from kgml.network.fitting import fit_frame
from kgml.network.network import Network

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 500_000  # at most so many rows, over all sources, fit the bins and the BIN
_LEAST_ROWS_A_LEVEL = 5  # in a large vocabulary, a classifier could only memorise rarer ones
_GENERATED_ROWS_PER_EPOCH = 100_000


@dataclass(frozen=True)
class Mix:
    """The first real table sets the columns and their spelling; the others line up with it."""

    sources: Mapping[str, OpenSource]
    roles: Roles
    first: Table

    @classmethod
    def open(
        cls,
        sources: Mapping[str, Source],
        roles: Roles,
        *,
        hold_out: bool,
        by_rows: bool,
        seed: int,
    ) -> Self:
        if not sources:
            raise KgmlError("There is no table to train on.")
        tables = {name: open_table(source.table, name=name) for name, source in sources.items()}
        first = min(sources, key=lambda name: sources[name].generated)
        tables[first], roles = open_labelled(tables[first], roles)
        all_generated = sources[first].generated
        opened = {}
        for name, source in sources.items():
            if not 0 < source.share < math.inf:
                raise KgmlError(f"The share of {name} is {source.share}. It must be above 0.")
            table = tables[name] if name == first else lined_up(tables[name], tables[first], roles)
            validates = hold_out and (all_generated or not source.generated)
            opened[name] = OpenSource(
                replace(source, share=source.share * table.n_rows) if by_rows else source,
                table,
                roles,
                held_out=validation_share(table.n_rows) if validates else 0.0,
                sample_rows=SAMPLE_ROWS // len(sources),
                seed=seed,
            )
            if not len(opened[name].sample):
                raise KgmlError(f"No row of {table.name} has a value for {roles.target!r}.")
        return cls(opened, roles, tables[first])

    @cached_property
    def shares(self) -> dict[str, float]:
        total = sum(each.source.share for each in self.sources.values())
        return {name: each.source.share / total for name, each in self.sources.items()}

    @cached_property
    def sample(self) -> pd.DataFrame:
        samples = [
            each.sample.reindex(columns=self.first.columns) for each in self.sources.values()
        ]
        return pd.concat(samples, ignore_index=True)

    def epoch_rows(self, lengths: Mapping[str, int]) -> int:
        """An epoch shows the real rows about once, however many generated ones there are."""
        real = [name for name, each in self.sources.items() if not each.source.generated]
        if not real:
            return min(sum(lengths.values()), _GENERATED_ROWS_PER_EPOCH)
        rows = sum(lengths[name] for name in real) / sum(self.shares[name] for name in real)
        return min(round(rows), sum(lengths.values()))

    def fit_schema(self, more_classes: Sequence[object]) -> Schema:
        target = self.roles.target
        classes = self._classes(more_classes)
        kinds = choose_columns(self.sample, self.roles)
        kinds = {
            name: kind for name, kind in kinds.items() if name not in self.roles.not_predictors
        }
        for each in self.sources.values():
            if absent := [name for name in kinds if name not in each.table.columns]:
                logger.warning("%s lacks %s: taken as missing.", each.table.name, ", ".join(absent))
        columns = fit_schema(self.sample, target, kinds, _LEAST_ROWS_A_LEVEL).columns
        return Schema(tuple(classes if each.name == target else each for each in columns), target)

    def _classes(self, more: Sequence[object]) -> Categorical:
        """Labels from later tables join the first table's classes where they nearly match one."""
        target = self.roles.target
        real_first = sorted(self.sources.values(), key=lambda each: each.source.generated)
        classes = fit_target(target, real_first[0].sample[target])
        for labels in (*(each.labels() for each in real_first), more):
            if new := [label for label in labels if classes.code(label) < 0]:
                classes = fit_categorical(target, pd.Series([*classes.levels, *new], dtype=object))
        if len(classes.levels) > MAX_CLASSES:
            raise KgmlError(f"{target!r} has over {MAX_CLASSES:,} classes. Group the rare ones.")
        if len(classes.levels) < 2:
            raise KgmlError(
                f"Every row has {target} = {classes.levels[0]!r}. Training needs two classes."
            )
        return classes

    def learn_bin(self, schema: Schema, *, k: int | None, seed: int) -> Network:
        weights = np.concatenate([each.weights(each.sample) for each in self.sources.values()])
        return fit_frame(
            self.sample,
            schema,
            weights=weights if (weights != 1).any() else None,
            k=k,
            purpose="classify",
            seed=seed,
        )


def lined_up(source: TableLike, first: Table, roles: Roles) -> Table:
    """`source`, with the column names and types of `first`."""
    kinds = next(first.chunks()).dtypes
    used = [name for name in first.columns if name not in roles.ignore]
    numbers = [name for name in used if kinds[name].kind in "iuf" and name != roles.target]
    text = [name for name in used if name not in numbers]
    table = open_table(source).aligned(first.columns, text=text, numbers=numbers)
    table.column(roles.target)
    return table
