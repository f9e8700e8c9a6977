"""Labels for the table's own rows that have none, so that real rows come before generated ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.model.model import Model
from kgml.sources.biased import BIASED_ROWS, BiasedTable
from kgml.sources.layout import Layout
from kgml.sources.outside import FollowUp
from kgml.sources.sample import Sample, mixed
from kgml.stats.design import normalised
from kgml.stats.ordinal import odds_for_mean
from kgml.stats.softmax import draw_classes, odds_to_meet


@dataclass(frozen=True, eq=False)
class Imputer:
    """Draws the missing labels from the model, with its intercepts shifted by the `odds`."""

    source: BiasedTable
    model: Model
    odds: Floats  # (classes,)
    follow_up: FollowUp | None
    seed: int

    @classmethod
    def fit(
        cls,
        source: BiasedTable,
        weighted: Sample,
        model: Model,
        shares: Floats | None,
        follow_up: FollowUp | None,
        seed: int,
    ) -> Self:
        """So that all the `weighted` rows have these class `shares`, or else the model's own.

        For an amount, the one entry of `shares` is its mean.
        """
        rng, n_classes = np.random.default_rng(0), source.layout.n_classes
        is_blank = weighted.labels < 0
        rest = float(weighted.design.shares @ is_blank)
        seen, unseen = weighted[~is_blank], weighted[is_blank].at_most(BIASED_ROWS, rng)
        probabilities = model.predict_proba(unseen.frame)
        grid = source.layout.grid
        if grid is not None:
            odds: Floats = np.ones(n_classes)
            if shares is not None:
                own = seen.design.shares @ grid.column.numbers(seen.frame[grid.column.name])
                mean = float(shares[0] - (1 - rest) * own) / rest
                odds = odds_for_mean(probabilities, unseen.design.shares, grid.means, mean)
            return cls(source, model, odds, follow_up, seed)
        if shares is None:
            some = seen.at_most(BIASED_ROWS, rng)
            shares = (1 - rest) * some.design.shares @ model.predict_proba(some.frame)
            shares = shares + rest * unseen.design.shares @ probabilities
        goal = normalised((shares - (1 - rest) * seen.class_shares(n_classes)).clip(1e-6))
        return cls(
            source, model, odds_to_meet(probabilities, unseen.design.shares, goal), follow_up, seed
        )

    @cached_property
    def sample(self) -> Sample:
        return self._drawn(self.source.unlabelled, np.random.default_rng(self.seed))

    @cached_property
    def whole(self) -> Sample:
        """A weighted sample of all the table's rows."""
        return mixed(self.source.rows, self.sample, self.source.unlabelled_share)

    def chunks(self) -> Iterator[tuple[Sample, str]]:
        """All the rows without a label, each with one, and where that comes from."""
        rng, names = np.random.default_rng(self.seed), list(self.source.layout.predictors)
        target, known = self.source.layout.target, pd.Series(dtype=int)
        if self.follow_up is not None:
            theirs = self.follow_up.rows.frame
            known = theirs[target.name].set_axis(_keys(theirs[names]))
            known = known[~known.index.duplicated(keep=False)]
        for _, rows in self.source.chunks(labelled=False):
            keys = _keys(rows.frame[names])
            found = keys.isin(known.index) & ~keys.duplicated(keep=False)
            if found.any():
                own, values = rows[found], known[keys[found]]
                frame = own.frame.assign(**{target.name: values.array})
                yield replace(own, frame=frame, labels=target.encode(values)), "follow-up"
            if not found.all():
                yield self._drawn(rows[~found], rng), "unlabelled"

    def _drawn(self, rows: Sample, rng: np.random.Generator) -> Sample:
        drawn = with_drawn_labels(self.source.layout, rows.frame, self.model, rng, self.odds)
        return replace(drawn, weights=rows.weights, clusters=rows.clusters)


def _keys(frame: pd.DataFrame) -> pd.Index:
    return pd.Index(pd.util.hash_pandas_object(frame, index=False))


def with_drawn_labels(
    layout: Layout,
    frame: pd.DataFrame,
    model: Model,
    rng: np.random.Generator,
    odds: Floats | float = 1.0,
) -> Sample:
    target = layout.target
    probabilities = (
        model.predict_proba(frame) * odds if len(frame) else np.empty((0, target.n_states))
    )
    labels = draw_classes(probabilities / probabilities.sum(axis=1, keepdims=True), rng)
    values = layout.drawn(labels, rng).set_axis(frame.index)
    return Sample(
        frame.assign(**{target.name: values}), np.ones(len(frame)), np.arange(len(frame)), labels
    )
