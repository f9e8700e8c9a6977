"""Several sources lined up as one training set: their columns, shares, bins and BIN."""

import json
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

import numpy as np
import pandas as pd

from kgml.classifiers.mix_sources import (
    MAX_VALIDATION_ROWS,
    OpenSource,
    Source,
    group_cutoff,
    validation_share,
)
from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Categorical, Numeric
from kgml.data.fingerprints import RowSet, fingerprints
from kgml.data.roles import Roles, check_strata, choose_columns, open_labelled, weighed_in
from kgml.data.schema import (
    MAX_CLASSES,
    Schema,
    fit_amount,
    fit_categorical,
    fit_schema,
    fit_target,
    refuse_infinity,
)
from kgml.data.table import Table, TableLike, open_table
from kgml.data.target import Amount
from kgml.errors import KgmlError
from kgml.network.fitting import fit_frame
from kgml.network.network import Network
from kgml.stats.softmax import of_own_class

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 500_000  # at most so many rows, over all sources, fit the bins and the BIN
_LEAST_ROWS_A_LEVEL = 5  # in a large vocabulary, a classifier could only memorise rarer ones
_GENERATED_ROWS_PER_EPOCH = 100_000
_TYPICAL_AT = [(place + 0.5) / 32 for place in range(32)]
_LARGEST_OFFSET = 5.0  # as a weight, more would let one row stand for hundreds


@dataclass(frozen=True)
class Mix:
    """The first real table sets the columns and their spelling; the others line up with it."""

    sources: Mapping[str, OpenSource]
    roles: Roles
    first: Table
    validation: OpenSource | None

    @classmethod
    def open(
        cls,
        sources: Mapping[str, Source],
        roles: Roles,
        *,
        validation: TableLike | None = None,
        holds_out: bool = True,
        by_rows: bool = False,
        seed: int,
    ) -> Self:
        """Without a `validation` table, it `holds_out` some real rows to validate on."""
        if not sources:
            raise KgmlError("There is no table to train on.")
        tables = {name: open_table(source.table, name=name) for name, source in sources.items()}
        first = min(sources, key=lambda name: sources[name].generated)
        all_generated, weight = sources[first].generated, roles.weight
        if all_generated and validation is not None:
            validation = open_table(validation, name="validation")
            roles = _without_real_columns(roles, tables[first], validation)
        tables[first], roles = open_labelled(tables[first], roles, amounts=True)
        # One cutoff for all tables, so that a group is on the same side in each.
        cutoff = group_cutoff(tables[first], roles, seed)
        opened = {}
        for name, source in sources.items():
            if not 0 < source.share < math.inf:
                raise KgmlError(f"The share of {name} is {source.share}. It must be above 0.")
            table = tables[name] if name == first else lined_up(tables[name], tables[first], roles)
            validates = holds_out and validation is None and (all_generated or not source.generated)
            held_out = validation_share(table.n_rows) if cutoff is None else cutoff
            opened[name] = OpenSource(
                replace(source, share=source.share * table.n_rows) if by_rows else source,
                table,
                weighed_in(table, roles),
                held_out=held_out if validates else 0.0,
                sample_rows=SAMPLE_ROWS // len(sources),
                seed=seed,
            )
        given = None
        if validation is not None:
            table = lined_up(open_table(validation, name="validation"), tables[first], roles)
            own = weighed_in(table, replace(roles, weight=roles.weight or weight))
            given = OpenSource(Source(table), table, own, 0.0, MAX_VALIDATION_ROWS, seed)
        for each in filter(None, [*opened.values(), given]):
            if not each.source.generated:
                check_strata(each.table, each.roles)
            if not len(each.sample):
                raise KgmlError(f"No row of {each.table.name} has a value for {roles.target!r}.")
            if not each.weights(each.sample).any():
                raise KgmlError(f"Every row of {each.table.name} has a weight of 0.")
        return cls(opened, roles, tables[first], given)

    @cached_property
    def shares(self) -> dict[str, float]:
        """Departure from the paper: weighed by length, generated rows would drown the real ones."""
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

    @cached_property
    def count_scales(self) -> dict[str, float]:
        """Factors on each table's row weights that give it its share of a BIN's counts."""
        totals = {name: each.weights(each.sample).sum() for name, each in self.sources.items()}
        return {name: self.shares[name] * sum(totals.values()) / totals[name] for name in totals}

    @property
    def _real_first(self) -> list[OpenSource]:
        return sorted(self.sources.values(), key=lambda each: each.source.generated)

    def fit_schema(self, more_classes: Sequence[object], network: Schema | None) -> Schema:
        target, roles = self.roles.target, self.roles
        outcome = (
            self._amount_of(network) if roles.is_amount else self.classes(more_classes, network)
        )
        kinds = choose_columns({name: self._cells(name) for name in self.first.columns}, roles)
        kinds = {name: kind for name, kind in kinds.items() if name not in roles.not_predictors}
        for each in filter(None, [*self.sources.values(), self.validation]):
            table = each.table
            absent = [name for name in kinds if name not in table.columns]
            if absent:
                logger.warning(
                    "%s lacks %s, so those values are taken as missing in its rows.",
                    table.name,
                    ", ".join(absent),
                )
            extra = [name for name in table.columns if name not in self.first.columns]
            if extra:
                logger.info("Left out %s, which %s lacks.", ", ".join(extra), self.first.name)
        binned_by = outcome if isinstance(outcome, Numeric) else target
        columns = fit_schema(self.sample, binned_by, kinds, _LEAST_ROWS_A_LEVEL).columns
        columns = tuple(outcome if each.name == target else each for each in columns)
        return Schema(tuple(map(self.first.with_its_codes, columns)), target)

    def _cells(self, name: str) -> pd.Series:
        """What a column is judged on. Pooled with other tables, an identifier would not show."""
        own, *others = (s.sample[name] for s in self._real_first if name in s.table.columns)
        return own if not others or own.nunique() > 1 else pd.concat([own, *others])

    @cached_property
    def amount(self) -> Numeric:
        """The target, where it is one. It is the same whichever rows are held out."""
        target = self.roles.target
        for each in filter(None, [*self.sources.values(), self.validation]):
            for rows in each.own_chunks():
                refuse_infinity(rows[target], each.table.name)
        samples = (each.table.sample(each.sample_rows, seed=0) for each in self.sources.values())
        column = fit_amount(target, pd.concat(rows[target] for rows in samples))
        if len(column.values) < 2:
            raise KgmlError(
                f"Every row of {self.first.name} has {target} = {column.values[0]:g}, so there is "
                "nothing to predict. Name another column with --target."
            )
        return column

    def _amount_of(self, network: Schema | None) -> Numeric:
        """In the bins of a network that has it, since those are the BIN's classes."""
        own = self.amount
        theirs = None if network is None or network.target != own.name else network.target_column
        return theirs if isinstance(theirs, Numeric) else own

    def classes(self, more: Sequence[object], network: Schema | None) -> Categorical:
        """Labels from later tables join the first table's classes where they nearly match one."""
        target = self.roles.target
        classes = fit_target(target, self._real_first[0].sample[target])
        holders = [(each.table.name, each.labels()) for each in self._real_first]
        if network is not None and network.target == target:
            holders.append(("the network", list(network.classes)))
        for holder, labels in [*holders, ("`classes`", list(more))]:
            new = [label for label in labels if classes.code(label) < 0]
            if len(new) == len(labels) > 1 and len(classes.levels) > 1:
                raise KgmlError(
                    f"{target!r} has labels such as {classes.levels[0]!r} in {self.first.name}, "
                    f"but {str(new[0])!r} in {holder}, and none in common. Spell them alike."
                )
            if new:
                classes = fit_categorical(target, pd.Series([*classes.levels, *new], dtype=object))
        if len(classes.levels) > MAX_CLASSES:
            raise KgmlError(f"{target!r} has over {MAX_CLASSES:,} classes. Group the rare ones.")
        if len(classes.levels) < 2:
            raise KgmlError(
                f"Every row has {target} = {classes.levels[0]!r}. Training needs two classes."
            )
        return classes

    @cached_property
    def sample_weights(self) -> Floats:
        each = (s.weights(s.sample) * self.count_scales[name] for name, s in self.sources.items())
        return np.concatenate(list(each))

    def labels_and_weights(self, schema: Schema) -> tuple[Ints, Floats]:
        """Of the sample, for a learner that takes no offsets. The weights average 1.

        Weighing a row by exp(-offset) of its own class has the same best fit as the offset. An
        amount's labels are its bins.
        """
        labels = schema.target_column.encode(self.sample[self.roles.target])
        offsets = np.concatenate(
            [each.offsets(each.sample, len(schema.classes)) for each in self.sources.values()]
        )
        own = of_own_class(offsets, labels) - offsets.max(axis=1)
        weights = self.sample_weights * np.exp(-own.clip(-_LARGEST_OFFSET))
        return labels, weights / weights.mean()

    def standardised(self, schema: Schema) -> Floats:
        """The sample's amounts, as a learner fits them."""
        target = Amount.of(schema.target_column)
        return target.standardised(target.column.numbers(self.sample[target.name]))

    def real_rows(self, schema: Schema) -> RowSet:
        """Those of the sample that have any weight."""
        real = [[not s.source.generated] * len(s.sample) for s in self.sources.values()]
        seen = np.concatenate(real) & (self.sample_weights > 0)
        return RowSet().plus(fingerprints(schema, self.sample[seen]))

    def about(self, schema: Schema, seed: int, library: str) -> dict[str, Any]:
        """What every classifier's record says of its training, as if it used the sample alone."""
        labels = schema.target_column.encode(self.sample[self.roles.target])
        shares = np.bincount(labels, self.sample_weights, len(schema.classes))
        about = {
            "roles": asdict(self.roles),
            "table_width": len(self.first.columns),
            "seed": seed,
            "sources": {
                name: {
                    "rows": len(each.sample),
                    "share": self.shares[name],
                    "generated": each.source.generated,
                    "checksum": each.table.checksum,
                }
                for name, each in self.sources.items()
            },
            "class_shares": dict(
                zip(schema.classes, (shares / shares.sum()).tolist(), strict=True)
            ),
            "versions": {name: version(name) for name in ("kgml", library, "numpy", "pandas")},
        }
        return dict(json.loads(json.dumps(about)))  # as it will be once saved and loaded

    def learn_bin(self, schema: Schema, *, k: int | None, seed: int) -> Network:
        weights = self.sample_weights
        return fit_frame(
            self.sample,
            schema,
            weights=weights if (weights != 1).any() else None,
            k=k,
            purpose="classify",
            seed=seed,
        )


def _without_real_columns(roles: Roles, generated: Table, real: Table) -> Roles:
    """Generated rows have no weights, clusters or strata, and lack the ignored columns."""

    def only_real(name: str | None) -> bool:
        return name is not None and generated.find(name) is None and real.find(name) is not None

    return replace(
        roles,
        weight=None if only_real(roles.weight) else roles.weight,
        group=None if only_real(roles.group) else roles.group,
        strata=None if only_real(roles.strata) else roles.strata,
        ignore=tuple(name for name in roles.ignore if not only_real(name)),
    )


def lined_up(source: TableLike, first: Table, roles: Roles) -> Table:
    """`source`, with the column names and types of `first`."""
    kinds = next(first.chunks()).dtypes
    untyped = {*roles.ignore, *first.empty_columns()}
    used = [name for name in first.columns if name not in untyped]
    numbers = [name for name in used if kinds[name].kind in "iuf"]
    numbers = [name for name in numbers if name != roles.target or roles.is_amount]
    text = [name for name in used if name not in numbers]
    table = open_table(source).aligned(first.columns, text=text, numbers=numbers)
    table.column(roles.target)
    return table.spelt_like(first)


def typical_codes(schema: Schema, sample: pd.DataFrame) -> dict[str, tuple[int, ...]]:
    """Evenly spaced quantiles of each predictor's codes."""
    rows = sample.iloc[:: 1 + len(sample) // 10_000]
    codes = {name: schema[name].encode(rows[name]) for name in schema.features}
    return {
        n: tuple(np.quantile(c, _TYPICAL_AT, method="nearest").tolist()) for n, c in codes.items()
    }
