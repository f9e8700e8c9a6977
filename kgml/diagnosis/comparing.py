"""Compare the biased rows with one piece of knowledge, after undoing what was found before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.census.marginal import Marginal
from kgml.data.arrays import Bools, Ints
from kgml.data.columns import Column, Numeric, class_places
from kgml.diagnosis.selection import EncodedSample, find_selection
from kgml.diagnosis.terms import Selection
from kgml.diagnosis.unlabelled import against_unlabelled
from kgml.sources.published import features_of, table_size
from kgml.sources.sample import Sample
from kgml.stats.softmax import of_own_class


@dataclass(frozen=True, eq=False)
class Comparer:
    biased: Sample
    columns: tuple[Column, ...]
    target: Column  # with a model's classes
    bands: Column  # the same; or for an amount, the runs of its cells that a term may name
    halves: Column  # the same; or a very few runs, which is all that rows without labels can show
    selected_on: tuple[str, ...]  # the columns that decided who got in, if an expert named them
    false_alarms: float  # the chance of any term from one source, were the rows unbiased

    def against_labels(self, earlier: Selection, rows: Sample) -> Selection:
        n_classes = self.target.n_states
        outside = ~of_own_class(_known_absent(earlier, rows.frame), rows.labels)
        if not outside.any():
            return Selection(n_classes)
        columns = [column for column in self.columns if column.name in rows.frame.columns]
        samples = earlier.undone_in(self.biased), rows[outside]
        encoded = [self._encoded(each, columns, self.bands) for each in samples]
        found = find_selection(columns, self.bands, *encoded, false_alarms=self.false_alarms)
        return found.over(self._places(self.bands))

    def against_unlabelled(
        self, earlier: Selection, rows: Sample, rng: np.random.Generator, *, on_outcome: bool
    ) -> Selection:
        outside = np.asarray(~_known_absent(earlier, rows.frame).all(axis=1))
        if not outside.any():
            return Selection(self.target.n_states)
        columns = [column for column in self.columns if column.name in rows.frame.columns]
        biased, places = earlier.undone_in(self.biased), self._places(self.halves)
        found = against_unlabelled(
            [c for c in columns if not self.selected_on or c.name in self.selected_on],
            columns,
            replace(biased, labels=places[biased.labels]),
            rows[outside],
            self.halves,
            rng,
            on_outcome=on_outcome,
            false_alarms=self.false_alarms,
        )
        return found.over(places)

    def against_table(self, earlier: Selection, table: Marginal) -> Selection:
        n_classes, has_target = self.target.n_states, self.target.name in table.names
        columns, bands = features_of(table, self.target).columns, self.halves
        if has_target:
            bands = table.columns[-1]
        places = self._places(bands)
        biased = earlier.undone_in(self.biased)
        biased = biased[table.covered.ravel()[table.cells_of(biased.frame)]]
        if not has_target:
            biased = replace(biased, labels=np.zeros_like(biased.labels))

        cells = np.argwhere(table.shares)
        codes, labels = cells[:, : len(columns)], cells[:, -1]
        if not has_target:
            labels = np.zeros_like(labels)
        rng = np.random.default_rng(0)
        examples = {
            column.name: column.decode(codes[:, i], rng) for i, column in enumerate(columns)
        }
        inside = _known_absent(earlier, pd.DataFrame(examples, index=range(len(cells))))
        outside = ~(inside | has_target & (places != labels[:, None])).all(axis=1)
        if not outside.any() or not len(biased):
            return Selection(n_classes)
        counts = table.shares[tuple(cells.T)] * table_size(table)
        found = find_selection(
            columns,
            bands,
            self._encoded(biased, columns, bands),
            EncodedSample(codes[outside], np.eye(bands.n_states)[labels[outside]], counts[outside]),
            outcome="anywhere" if has_target else "never",
            false_alarms=self.false_alarms,
        )
        return found.over(places)

    def _places(self, bands: Column) -> Ints:
        """(classes,): the band that each is in."""
        if isinstance(bands, Numeric):
            return class_places(self.target, bands)
        return np.arange(self.target.n_states)

    def _encoded(self, rows: Sample, columns: Sequence[Column], bands: Column) -> EncodedSample:
        own = self._places(bands)[rows.labels]
        return EncodedSample.of(rows, columns, np.eye(bands.n_states)[own])


def _known_absent(earlier: Selection, frame: pd.DataFrame) -> Bools:
    """(rows, classes): known to be absent from the biased rows, so not to be found again."""
    inside = np.zeros((len(frame), earlier.n_classes), dtype=bool)
    for term in earlier.terms:
        if term.absent and term.names <= set(frame.columns):
            inside |= term.covers(frame)
    return inside
