"""Boosted trees as a classifier. LightGBM grows them, and is not needed to score them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from kgml.classifiers.mix import Mix, typical_codes
from kgml.classifiers.mix_sources import Source, validation_share
from kgml.classifiers.protocol import HeldRows, Record
from kgml.data.arrays import Array, Bools, Floats, Ints
from kgml.data.binning import fine_quantiles
from kgml.data.columns import Column, Numeric
from kgml.data.roles import Roles
from kgml.data.saving import Bundle
from kgml.data.schema import Schema
from kgml.data.special_codes import SpecialCodes
from kgml.data.target import Amount
from kgml.extras import require_lightgbm
from kgml.stats.design import cluster_codes
from kgml.stats.ensembles import MOST_LEAVES, Ensemble, boost, boost_amount
from kgml.stats.folds import N_FOLDS, cross_fitted, deal_folds
from kgml.stats.softmax import log_normalised

_ORDERINGS = 3  # of a column's levels, one for each of the commonest classes
_PRIOR_ROWS = 10.0  # a level with so many rows is placed halfway to the mean of all rows
_MANY_LEVELS = 64  # with more, a row's own label shows in its level's place
_ROWS_A_LEAF = 400  # a shorter table gets smaller trees
_ROWS_TO_SPARE = 10_000  # a shorter table is fitted again, with the rows that were held out
_MOST_ROUNDS = 600
_EDGES = 230  # among a column's amounts, which leaves room for its codes in LightGBM's 255 bins
_SETTINGS: dict[str, Any] = {
    "learning_rate": 0.1,
    "feature_fraction_bynode": 0.5,
    "lambda_l2": 3.0,
    "min_gain_to_split": 0.05,
    "min_data_in_leaf": 5,
}
# An amount can be all but determined by the columns, so small gains count and take more rounds.
_MOST_AMOUNT_ROUNDS = 1500
_AMOUNT_SETTINGS: dict[str, Any] = {
    "learning_rate": 0.05,
    "min_gain_to_split": 0.0,
    "min_data_in_leaf": 20,
}


@dataclass(frozen=True, eq=False)
class Inputs:
    """Rows as float32 numbers, so that every split is a threshold in any runtime.

    A number's table holds what stands in for a gap, and then any codes that it stands in for too.
    A flag follows the number for each such code, and one for gaps if any were seen. A level's
    table is (states + 1, k): its place in k orderings. The last entry is for an unknown level.
    """

    columns: tuple[Column, ...]
    tables: tuple[Array, ...]

    @classmethod
    def fit(
        cls,
        schema: Schema,
        frame: pd.DataFrame,
        targets: Floats,
        weights: Floats,
        flagged: Mapping[str, SpecialCodes] | None = None,
    ) -> Self:
        """Levels are ordered by their mean `targets`, which are probabilities or one amount.

        The `flagged` codes become flags, which a monotone constraint on their column leaves free.
        """

        def table(column: Column) -> Array:
            if not isinstance(column, Numeric):
                return _places(column, column.encode(frame[column.name]), targets, weights)
            numbers = _single(column.numbers(frame[column.name]))
            codes = _single(np.array((flagged or {}).get(column.name, SpecialCodes()).values))
            given = np.sort(numbers[np.isfinite(numbers) & ~np.isin(numbers, codes)])
            median = given[[len(given) // 2]] if len(given) else np.zeros(1, np.float32)
            return np.concatenate([median, codes])

        columns = tuple(schema[name] for name in schema.features)
        return cls(columns, tuple(map(table, columns)))

    @property
    def owners(self) -> Ints:
        """(inputs,): the position of the column that each input comes from."""
        pairs = zip(self.columns, self.tables, strict=True)
        widths = [t.shape[-1] + (isinstance(c, Numeric) and c.missing) for c, t in pairs]
        return np.repeat(np.arange(len(widths)), widths)

    def code_edges(self, frame: pd.DataFrame) -> dict[int, list[float]]:
        """For each input whose special codes LightGBM's bins would merge, the edges to use."""
        edges = {
            int(np.argmax(self.owners == place)): _code_edges(column.numbers(frame[column.name]))
            for place, column in enumerate(self.columns)
            if isinstance(column, Numeric)
        }
        return {place: own for place, own in edges.items() if own}

    def __call__(self, frame: pd.DataFrame) -> Array:
        blocks = []
        for column, table in zip(self.columns, self.tables, strict=True):
            if isinstance(column, Numeric):
                numbers = _single(column.numbers(frame[column.name]))
                gaps, is_code = np.isnan(numbers), numbers == table[1:, None]
                blocks += [np.where(gaps | is_code.any(axis=0), table[0], numbers), *is_code]
                if column.missing:
                    blocks.append(gaps)
            else:
                blocks += list(table[column.encode(frame[column.name])].T)
        return np.array(blocks, dtype=np.float32).T


def _code_edges(numbers: Floats) -> list[float]:
    """Edges around the codes, and among the amounts too, or LightGBM would thin out a long tail."""
    special = SpecialCodes.among(numbers)
    amounts = numbers[np.isfinite(numbers) & ~special.holds(numbers)]
    distinct = np.unique(amounts)
    # It gives each of few values a bin, but negative ones share bins in proportion to their rows.
    if not special or (not special.low and len(distinct) <= _EDGES):
        return []
    after = np.arange(1, len(distinct))
    if len(distinct) > _EDGES:
        values = fine_quantiles([amounts], np.linspace(0, 1, _EDGES // 2))
        after = np.searchsorted(distinct, values)[1:]
    between = (distinct[after - 1] + distinct[after]) / 2
    return sorted([*between.tolist(), *(cut - 0.5 for cut in special.cuts)])


def _single(numbers: Floats) -> Array:
    with np.errstate(over="ignore"):
        return numbers.astype(np.float32)


def _places(
    column: Column, codes: Ints, targets: Floats, weights: Floats, among: Bools | bool = True
) -> Array:
    """(states + 1, k): how far some classes' shares of each level are from those of all rows."""
    mean, size = np.average(targets, axis=0, weights=weights), column.n_states + 1
    width = max(1, min(_ORDERINGS, len(mean) - 1, column.n_states - 1))
    counts = weights / weights.mean() * (among & (codes >= 0))
    sums = [
        np.bincount(codes % size, counts * (targets[:, label] - mean[label]), size)
        for label in np.argsort(-mean, kind="stable")[:width]
    ]
    return _single((sums / (np.bincount(codes % size, counts, size) + _PRIOR_ROWS)).T)


@dataclass(frozen=True, eq=False)
class Trees:
    kind: ClassVar[str] = "lightgbm"

    schema: Schema
    record: Record
    inputs: Inputs
    ensemble: Ensemble

    def log_probs(self, frame: pd.DataFrame) -> Floats:
        return log_normalised(self.ensemble(self.inputs(frame)))

    def pack(self, folder: Path) -> Bundle:
        trees = {f"trees/{f.name}": getattr(self.ensemble, f.name) for f in fields(Ensemble)}
        return Bundle({}, trees | {f"input/{i}": t for i, t in enumerate(self.inputs.tables)})

    @classmethod
    def unpack(cls, saved: Bundle, schema: Schema, record: Record, folder: Path) -> Self:
        columns = tuple(schema[name] for name in schema.features)
        inputs = Inputs(columns, tuple(saved.arrays[f"input/{i}"] for i in range(len(columns))))
        return cls(schema, record, inputs, Ensemble(**saved.under("trees/")))


class LightGbmLearner:
    def __init__(self) -> None:
        require_lightgbm("The classifier lightgbm")

    def fit(
        self, sources: Mapping[str, Source], roles: Roles, classes: Sequence[object], seed: int
    ) -> Trees:
        mix = Mix.open(sources, roles, holds_out=False, seed=seed)
        schema, rng = mix.fit_schema(classes, None), np.random.default_rng(seed)
        labels, weights = mix.labels_and_weights(schema)
        used = weights > 0
        rows, labels, weights = mix.sample[used], labels[used], weights[used] / weights[used].mean()
        if schema.is_amount:
            targets = mix.standardised(schema)[used, None]
        else:
            targets = np.eye(len(schema.classes))[labels]
        clusters = mix.roles.clusters(rows)
        groups = np.arange(len(rows)) if clusters is None else cluster_codes(clusters)

        inputs = Inputs.fit(schema, rows, targets, weights)
        matrix, folds = inputs(rows), deal_folds(groups, labels, N_FOLDS, rng)
        for place, column in enumerate(inputs.columns):
            if not isinstance(column, Numeric) and column.n_states > _MANY_LEVELS:
                matrix[:, inputs.owners == place] = _unleaked(column, rows, targets, weights, folds)

        share = validation_share(len(rows))
        held = deal_folds(groups, labels, round(1 / share) if share else 1, rng) == 1
        leaves = int(np.clip(len(rows) // _ROWS_A_LEAF, 4, MOST_LEAVES))
        settings: dict[str, Any] = dict(_SETTINGS, num_leaves=leaves, seed=seed % 2**31)
        settings["edges"] = inputs.code_edges(rows)

        def grow(held: Bools, rounds: int) -> tuple[Ensemble, int]:
            if not schema.is_amount:
                return boost(matrix, targets, weights, held, rounds=rounds, **settings)
            own = settings | _AMOUNT_SETTINGS
            return boost_amount(matrix, targets[:, 0], weights, held, rounds=rounds, **own)

        ensemble, rounds = grow(held, _MOST_AMOUNT_ROUNDS if schema.is_amount else _MOST_ROUNDS)
        held_rows = None
        if schema.is_amount:
            predictions = Amount.of(schema.target_column).from_logits(ensemble(matrix[held]))
            held_rows = HeldRows(rows[held], predictions, weights[held])
        if len(rows) < _ROWS_TO_SPARE:
            ensemble, _ = grow(held & False, rounds)
        about = mix.about(schema, seed, library="lightgbm") | {"label": Trees.kind}
        record = Record(typical_codes(schema, rows), about, rows=mix.real_rows(schema))
        record.held_rows = held_rows
        return Trees(schema, record, inputs, ensemble)


def _unleaked(
    column: Column, rows: pd.DataFrame, targets: Floats, weights: Floats, folds: Ints
) -> Floats:
    """Each row's level, as the other folds place it."""
    codes = column.encode(rows[column.name])
    return cross_fitted(
        folds, lambda held: _places(column, codes, targets, weights, ~held)[codes[held]]
    )
