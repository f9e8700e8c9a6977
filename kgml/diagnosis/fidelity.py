"""How like real rows the generated ones are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Floats, Ints
from kgml.data.columns import Column, Numeric
from kgml.diagnosis.copying import CopyCounter, Copying
from kgml.diagnosis.distributions import coarse_column, state_codes
from kgml.network.network import Network
from kgml.sources.sample import Sample
from kgml.stats.boosting import boosted
from kgml.stats.design import Design, effective_size
from kgml.stats.distances import chance_gaps
from kgml.stats.intervals import Interval
from kgml.stats.metrics import measure

ROWS = 4000  # of each kind
_MOST_COLUMNS = 200
_LEVELS = 10
_LEVELS_FOR_TREES = 60
_WORST_PAIRS = 8
_FEWEST_TO_CLASSIFY = 40  # clusters of each kind
_FALSE_ALARMS = 0.0125  # among the columns, and again among the pairs; the classifier has 0.025


@dataclass(frozen=True)
class Distance:
    """Total variation distance, beside what two fair samples of these sizes show on average."""

    columns: tuple[str, ...]  # none for a mean
    distance: float
    chance: float
    threshold: float | None = None  # allows for the number of columns or pairs; none for a mean
    differs: bool = False  # the distance is above the threshold


@dataclass(frozen=True)
class Fidelity:
    against: str  # the real rows, in words
    real_rows: int
    generated_rows: int
    one_way: Distance  # the mean over columns
    two_way: Distance | None  # the mean over pairs
    columns: list[Distance]  # the furthest beyond chance first
    worst_pairs: list[Distance]
    pairs_that_differ: int
    columns_left_out: int  # of a very wide table
    auc: Interval | None  # of boosted trees that tell the two apart, on rows they have not seen
    copies: float | None  # generated rows that equal a row that the network counted
    real_copies: float  # real rows that equal another of the real rows
    copying: Copying

    @property
    def differs(self) -> bool:
        told_apart = self.auc is not None and self.auc.low > 0.5
        return told_apart or self.pairs_that_differ > 0 or any(c.differs for c in self.columns)


def measure_fidelity(
    generated: Sample,
    real: Sample,
    against: str,
    network: Network,
    seed: int,
    copies: CopyCounter | None = None,
) -> Fidelity | None:
    """None if the real rows have none of the network's columns.

    Pass `copies` if it has been through the whole tables that these rows were drawn from.
    """
    shared = set(real.frame.columns) & set(generated.frame.columns)
    every = [column for column in network.schema.columns if column.name in shared]
    if not every:
        return None
    real = real[real.weights > 0]
    if copies is None:
        copies = CopyCounter(network, shared)
        copies.add_real(real.frame, real.weights, real.clusters, np.ones(len(real), dtype=bool))
        copies.add_generated(generated.frame)
    copying = copies.result()

    rng, likes = np.random.default_rng(seed), every[:_MOST_COLUMNS]
    generated, real = _shuffled(generated, rng), _shuffled(real, rng)
    columns = [coarse_column(like, [real], _LEVELS) for like in likes]
    distances, chances, noise = _distances(columns, generated, real)
    singles, pairs = np.diag_indices(len(columns)), np.triu_indices(len(columns), k=1)
    excess = (distances - chances) / noise
    thresholds = np.full(distances.shape, np.inf)
    for family in (singles, pairs):
        thresholds[family] = chances[family] + noise[family] * _hurdle(len(family[0]))
    differs = distances > thresholds

    def of(*places: int) -> Distance:
        cell = places[0], places[-1]
        names = tuple(columns[place].name for place in places)
        distance, chance, threshold = (float(x[cell]) for x in (distances, chances, thresholds))
        return Distance(names, distance, chance, threshold, bool(differs[cell]))

    worst = np.argsort(-excess[pairs], kind="stable")[:_WORST_PAIRS]
    return Fidelity(
        against=against,
        real_rows=len(real.frame),
        generated_rows=len(generated.frame),
        one_way=_mean(distances[singles], chances[singles]),
        two_way=_mean(distances[pairs], chances[pairs]) if len(worst) else None,
        columns=[of(place) for place in np.argsort(-excess[singles], kind="stable")],
        worst_pairs=[of(pairs[0][pair], pairs[1][pair]) for pair in worst],
        pairs_that_differ=int(differs[pairs].sum()),
        columns_left_out=len(every) - len(likes),
        auc=_two_sample_auc(likes, generated, real),
        copies=copies.learnt_copies,
        real_copies=1 - copying.unique_share,
        copying=copying,
    )


def _shuffled(rows: Sample, rng: np.random.Generator) -> Sample:
    """At most ROWS of them, with their clusters numbered in a random order."""
    rows = rows[rng.permutation(len(rows))[:ROWS]]
    return replace(rows, clusters=pd.factorize(rows.clusters)[0], strata=None)


def _mean(distances: Floats, chances: Floats) -> Distance:
    return Distance((), float(distances.mean()), float(chances.mean()))


def _hurdle(n_tables: int) -> float:
    """How many times sqrt(1/n + 1/m) a distance must lie above chance, among so many tables.

    One row of n moves a distance by at most 1/n. So by McDiarmid's inequality, it passes its mean
    by t sqrt(1/n + 1/m) with a chance of at most exp(-2 t^2).
    """
    return math.sqrt(math.log(max(n_tables, 1) / _FALSE_ALARMS) / 2)


def _distances(
    columns: Sequence[Column], one: Sample, other: Sample
) -> tuple[Floats, Floats, Floats]:
    """The distances, their means by chance, and sqrt(1/n + 1/m) for the effective sizes.

    Each is (columns, columns), for each pair's joint table, with single columns on the diagonal.
    """
    widths = np.array([column.n_states + 1 for column in columns])
    starts = widths.cumsum() - widths

    def joints(sample: Sample) -> tuple[Floats, Floats]:
        """Each pair of states' share, and each pair of columns' effective size."""
        flags = np.zeros((len(sample.frame), widths.sum()), dtype=np.float32)
        codes = [state_codes(sample, column) for column in columns]
        places = np.column_stack(codes) + starts
        np.put_along_axis(flags, places, np.sqrt(sample.design.shares)[:, None], axis=1)
        sizes = np.array([_effective_size(own, sample.design) for own in codes])
        return (flags.T @ flags).astype(np.float64), np.minimum.outer(sizes, sizes)

    def by_pair(cells: Floats) -> Floats:
        return np.add.reduceat(np.add.reduceat(cells, starts, axis=0), starts, axis=1)

    def by_cell(pairs: Floats) -> Floats:
        return pairs.repeat(widths, axis=0).repeat(widths, axis=1)

    (first, size), (second, other_size) = joints(one), joints(other)
    pooled = first + (second - first) * by_cell(other_size / (size + other_size))
    noise = np.sqrt(1 / size + 1 / other_size)
    # A cell's gap by chance is in proportion to the noise, which is 1 for two samples of 2.
    chances = by_pair(chance_gaps(pooled, 2, 2)) * noise
    return by_pair(np.abs(first - second) / 2), chances, noise


def _effective_size(codes: Ints, design: Design) -> float:
    """Of a column: the rows' Kish size, or less if its values go together in the clusters."""
    flags = np.eye(codes.max() + 1)[codes]
    shares, size = design.shares @ flags, effective_size(design.weights)
    variance = (design.deviations(design.shares[:, None] * (flags - shares)) ** 2).sum()
    if np.isnan(variance):  # one cluster
        return 1.0
    return min(size, max(1.0, shares @ (1 - shares) / variance)) if variance > 1e-20 else size


def _two_sample_auc(likes: Sequence[Column], generated: Sample, real: Sample) -> Interval | None:
    """A classifier two-sample test: its AUC is 0.5 if the two have one distribution."""
    if min(real.clusters.max(), generated.clusters.max()) + 1 < _FEWEST_TO_CLASSIFY:
        return None

    def feature(like: Column) -> Array:
        if isinstance(like, Numeric):
            numbers = np.concatenate([like.numbers(s.frame[like.name]) for s in (generated, real)])
            # Binned here, since the trees take long to bin weighted rows. Gaps come last.
            return np.searchsorted(np.sort(numbers), numbers) * _LEVELS_FOR_TREES // len(numbers)
        column = coarse_column(like, [generated, real], _LEVELS_FOR_TREES)
        return np.concatenate([state_codes(generated, column), state_codes(real, column)])

    features = np.column_stack([feature(like) for like in likes]).astype(np.float64)
    labels = np.repeat([0, 1], [len(generated.frame), len(real.frame)])
    weights = np.concatenate([generated.design.shares, real.design.shares]) * len(labels) / 2
    clusters = np.concatenate([generated.clusters, real.clusters + len(generated)])
    learns = clusters % 2 == 0  # the samples are already shuffled
    levels = [not isinstance(like, Numeric) for like in likes]
    predict = boosted(features[learns], labels[learns], weights[learns], 2, levels)
    probabilities = np.exp(predict(features[~learns]))
    design = Design(weights[~learns], clusters[~learns])
    return measure(probabilities, labels[~learns], design).auc
