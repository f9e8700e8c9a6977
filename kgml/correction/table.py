"""The corrected table: the real rows with the one set of weights, and generated rows in the gaps.

No weight can stand for a kind of row that the table lacks. The diagnosis's selection terms say
where those gaps are, a network of the population draws rows for them, and the model gives these
their labels. The completed table is then weighted just as the table alone would be.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from kgml.correction.imputing import Imputer, with_drawn_labels
from kgml.data.arrays import Floats
from kgml.data.row_functions import Lookup, summed
from kgml.estimation.estimator import Estimator
from kgml.model.model import Model
from kgml.network.network import Network
from kgml.notes import without_notes
from kgml.sources.biased import BiasedTable
from kgml.sources.checks.blanks import HotDeck
from kgml.sources.layout import Layout
from kgml.sources.networks import count_network
from kgml.sources.references import Reference
from kgml.sources.sample import Sample, joined
from kgml.sources.sources import Sources
from kgml.weighting.margins import rake_to
from kgml.weighting.selection_model import SelectionModel

LARGEST_WEIGHT = 10.0  # in average rows; a kind of row that would need more is a gap
_REFERENCE_ROWS = 20_000  # of each reference, in the network's counts
_PARTIAL_SHARE = 0.02  # a reference whose missing columns are borrowed only fills the gaps
_DRAWN = 100_000


@dataclass(frozen=True, eq=False)
class CorrectedTable:
    source: BiasedTable
    hot_deck: HotDeck
    weights: SelectionModel  # factors on the starting weights of the table's rows
    audit: Sample | None  # a labelled reference, which stands for the population by itself
    terms: SelectionModel  # which tell the gaps
    network: Network
    generated: Sample  # each with its weight in the corrected table
    imputer: Imputer | None = None  # where the table's rows without a label join those with one

    @classmethod
    def fit(
        cls,
        estimator: Estimator,
        lookups: tuple[Lookup, ...],
        model: Model,
        rng: np.random.Generator,
        *,
        by_class: bool = True,
    ) -> Self:
        """`lookups` add up to the terms' log weights, and `model` draws the labels that rows lack.

        Without `by_class`, no weight depends on a row's class. The table then has the population's
        mix of rows, and leaves the chance of each class given the row as it was.
        """
        sources, seed = estimator.sources, int(rng.integers(2**31))
        source, target = sources.biased, sources.layout.target
        imputer, terms = None, SelectionModel()
        if sources.own is not None:
            imputer, weights, counted = _with_imputed_labels(estimator, model, seed, by_class)
            network, generated = _network(sources, counted, (), seed), counted[np.arange(0)]
        else:
            lookups = lookups if by_class else _without_class_terms(lookups, sources)
            terms = SelectionModel.of_lookups(lookups, target)
            counted = _counted_rows(source, sources.references, terms, model, rng)
            network = _network(sources, counted, lookups, seed)
            generated = _gap_rows(sources, network, lookups, counted, model, rng)
            weights, generated = _completed_weights(estimator, generated, by_class)
        audit = None if sources.audit is None else sources.audit.rows
        return cls(source, sources.hot_deck, weights, audit, terms, network, generated, imputer)

    @property
    def biased(self) -> Sample:
        """The sample of biased rows, weighted to carry all of their part of the corrected table."""
        rows = self._weighted(self.source.rows)
        return rows.reweighted(np.full(len(rows), self.source.n_labelled / len(rows)))

    @property
    def sample(self) -> Sample:
        """A bounded, weighted sample of the corrected table."""
        parts = [self.biased]
        if self.imputer is not None:
            rows = self._weighted(self.imputer.sample)
            n_blank = self.source.table.n_rows - self.source.n_labelled
            parts.append(rows.reweighted(np.full(len(rows), n_blank / len(rows))))
        if self.audit is not None:
            parts.append(_averaging_one(self.audit))
        return joined([*parts, self.generated])

    def carried(self, frame: pd.DataFrame) -> Floats:
        """(rows,): the share of such labelled rows of the population that real rows stand for."""
        return 1 - self.terms.beyond_overlap(self.source.layout.frame(frame), LARGEST_WEIGHT)

    def frame(self) -> pd.DataFrame:
        """All the `chunks` as one."""
        rows = pd.concat(self.chunks(), ignore_index=True)
        # scikit-learn refuses pd.NA in text, and takes NaN.
        for name in [n for n in rows.columns if isinstance(rows[n].dtype, pd.StringDtype)]:
            rows[name] = pd.Series(rows[name].to_numpy(object, na_value=np.nan))
        return rows

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The features and the target, with each row's `weight` and `source`."""
        for _, rows in self.source.chunks():
            yield self._written(self._weighted(rows), "biased")
        if self.imputer is not None:
            for rows, origin in self.imputer.chunks():
                yield self._written(self._weighted(rows), origin)
        if self.audit is not None:
            yield self._written(_averaging_one(self.audit), "reference")
        if len(self.generated):
            yield self._written(self.generated, "generated")

    def _weighted(self, rows: Sample) -> Sample:
        return rows.reweighted(self.weights(self.hot_deck.filled(rows).frame))

    def _written(self, rows: Sample, origin: str) -> pd.DataFrame:
        source, layout = self.source, self.source.layout
        frame = _with_all_columns(layout, rows.frame)[list(layout.known)].reset_index(drop=True)
        for name in source.whole_numbers:
            frame[name] = frame[name].round().astype("Int64")
        if not layout.is_amount:
            labels = layout.target.decode(rows.labels, np.random.default_rng(0))
            frame[layout.target.name] = (
                labels.astype("string") if labels.dtype == "category" else labels
            )
        frame[source.free_name("weight")] = rows.weights
        frame[source.free_name("source")] = pd.Series(origin, frame.index, dtype="string")
        return frame


def _with_imputed_labels(
    estimator: Estimator, model: Model, seed: int, by_class: bool
) -> tuple[Imputer, SelectionModel, Sample]:
    """Where the unlabelled rows are the rest of the population, only the first phase is needed.

    Gives their imputer, the weights, and a weighted sample of all the rows.
    """
    sources, weights = estimator.sources, estimator.weights.to_population
    shares = np.array([figure.value for figure in estimator.overall]) if by_class else None
    imputer = Imputer.fit(
        sources.biased, estimator.weights.all_rows, model, shares, sources.follow_up, seed
    )
    rows = weights.weighted(sources.hot_deck.filled(imputer.whole))
    if by_class and sources.outcome_tables:
        raking = rake_to(estimator.tables, rows.frame, rows.weights)
        weights, rows = weights.then(raking.model), replace(rows, weights=raking.weights)
    table = estimator.weights.table
    return imputer, weights.times(1 / table.weights[table.labels >= 0].mean()), rows


def _completed_weights(
    estimator: Estimator, generated: Sample, by_class: bool
) -> tuple[SelectionModel, Sample]:
    """The weights of the table's rows, and the `generated` rows with theirs.

    Those come with their shares of the population. All together weigh as many as the table's rows.
    """
    table, n_labelled = estimator.weights.table, estimator.sources.biased.n_labelled
    labelled = table[table.labels >= 0]
    if not len(generated):
        model = estimator.final_weights.model if by_class else estimator.weights.model
        return model.times(1 / model.weighted(labelled).weights.mean()), generated

    real = estimator.weights.response.weighted(labelled)
    scale = (1 - generated.weights.sum()) / real.weights.sum()
    completed = joined([real.reweighted(np.full(len(real), scale)), generated])
    weights = estimator.weigher.fit(completed)
    model = weights.model
    # Under missing at random alone, the estimate knows less of the gaps than the model does.
    if by_class and estimator.knows_the_outcome:
        model = estimator.outcome_calibration(weights).model
    model = model.times(1 / model.weighted(completed).weights.sum())
    generated = model.times(n_labelled).weighted(generated)
    return estimator.weights.response.then(model).times(scale * len(real)), generated


def _gap_rows(
    sources: Sources,
    network: Network,
    lookups: tuple[Lookup, ...],
    counted: Sample,
    model: Model,
    rng: np.random.Generator,
) -> Sample:
    """The network's rows, kept as often as real rows cannot stand for them, with their shares."""
    layout, n_drawn = sources.layout, min(sources.biased.n_labelled, _DRAWN)
    terms = SelectionModel.of_lookups(lookups, layout.target)
    frame = layout.frame(network.generate(n_drawn, seed=int(rng.integers(2**31))))
    log_weights = summed(lookups, frame, layout.n_classes).max(axis=1)  # in the rarest class
    most = (1 - LARGEST_WEIGHT * np.exp(-log_weights.clip(-30, 30))).clip(0)
    # The network says who is missing. Their labels come from the model, which knows more.
    uniforms = rng.random(n_drawn)
    rows = with_drawn_labels(layout, frame[uniforms < most], model, rng)
    rows = rows[uniforms[uniforms < most] < terms.beyond_overlap(rows.frame, LARGEST_WEIGHT)]
    share = len(rows) / n_drawn
    if sources.references:  # they measure the share better than a smoothed network does
        share = float(counted.design.shares @ terms.beyond_overlap(counted.frame, LARGEST_WEIGHT))
    if not share:
        return rows[np.arange(0)]
    return rows.reweighted(np.full(len(rows), min(share, 0.99) / max(len(rows), 1)))


def _network(sources: Sources, counted: Sample, lookups: Sequence[Lookup], seed: int) -> Network:
    layout, statements = sources.layout, sources.statements
    if not statements.knowledge.mentioned:
        return count_network(layout, counted, lookups, seed)
    with without_notes(below=logging.ERROR):
        return statements.learn(layout, counted, sources.biased.name, list(layout.known), seed)


def _without_class_terms(lookups: tuple[Lookup, ...], sources: Sources) -> tuple[Lookup, ...]:
    """The terms that are the same for every class, scaled to keep the rows' total weight."""
    rows, target = sources.biased.rows, sources.layout.target
    kept = tuple(term for term in lookups if not np.ptp(term.values, axis=-1).any())
    before, after = (
        SelectionModel.of_lookups(terms, target).weighted(rows).weights.sum()
        for terms in (lookups, kept)
    )
    return (Lookup((), np.full(target.n_states, np.log(before / after))), *kept)


def _averaging_one(rows: Sample) -> Sample:
    return replace(rows, weights=rows.weights / rows.weights.mean())


def _with_all_columns(layout: Layout, frame: pd.DataFrame) -> pd.DataFrame:
    empty = pd.Series(np.nan, frame.index)
    return frame.assign(**{n: layout.column(n, empty) for n in layout.known if n not in frame})


def _counted_rows(
    biased: BiasedTable,
    references: Sequence[Reference],
    terms: SelectionModel,
    model: Model,
    rng: np.random.Generator,
) -> Sample:
    """All the real rows that there are, each weighted by the population's density over theirs."""
    if not references:
        return terms.capped(LARGEST_WEIGHT).weighted(_averaging_one(biased.rows))
    parts, sizes = [biased.rows], [float(biased.n_labelled)]
    for reference in references:
        parts.append(_completed(reference.rows, biased, model, rng))
        whole = reference.has(biased.layout.predictors)
        sizes.append(min(len(reference.rows), np.inf if whole else _PARTIAL_SHARE * sizes[0]))
    scaled = zip(parts, sizes, strict=True)
    pool = joined([replace(rows, weights=size * rows.design.shares) for rows, size in scaled])
    return terms.pooled(sum(sizes[1:]) / sum(sizes)).weighted(pool)


def _completed(rows: Sample, biased: BiasedTable, model: Model, rng: np.random.Generator) -> Sample:
    """With their missing columns from random biased rows, and missing labels from the model."""
    rows = rows.at_most(_REFERENCE_ROWS, rng)
    donors = biased.rows.frame.iloc[rng.integers(len(biased.rows), size=len(rows))]
    frame = donors.set_axis(rows.frame.index).assign(
        **{n: rows.frame[n] for n in rows.frame.columns}
    )
    if rows.labelled:
        return replace(rows, frame=frame)
    return with_drawn_labels(biased.layout, frame, model, rng).reweighted(rows.weights)
