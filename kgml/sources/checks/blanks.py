"""Questions that only the biased rows, or only a reference, often left unanswered."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Ints
from kgml.data.row_functions import Features
from kgml.sources.sample import Sample

_RARER = 10  # blanks that are so many times rarer in a reference were filled in or screened out
_TOO_FEW, _COMMONER = 30, 5  # so few blank rows cannot stand for so many times their share
_DONORS = 10  # the fewest like rows that a blank draws from
_ROWS_AT_ONCE = 50_000


def unanswered(biased: pd.DataFrame, reference: pd.DataFrame) -> list[str]:
    shared = biased.columns.intersection(reference.columns)
    own, theirs = biased[shared].isna().mean(), reference[shared].isna().mean()
    return [name for name in shared if _RARER * theirs[name] < own[name] < 1]


def unmatched_blanks(biased: pd.DataFrame, reference: pd.DataFrame) -> list[str]:
    """The columns whose blanks in a reference would be met by huge weights on a few rows."""
    shared = biased.columns.intersection(reference.columns)
    own, theirs = biased[shared].isna(), reference[shared].isna().mean()
    return [
        name
        for name in shared
        if own[name].sum() < _TOO_FEW and _COMMONER * own[name].mean() < theirs[name] < 1
    ]


@dataclass(frozen=True, eq=False)
class _Donors:
    """The answers to one question, in the order of their rows' leaves in a regression tree."""

    others: Features
    tree: Any
    leaves: Ints
    answers: pd.Series

    def draw(self, rows: Sample) -> pd.Series:
        """The same row always gets the same answer, in whatever chunk it comes."""
        starts = range(0, len(rows), _ROWS_AT_ONCE)
        parts = (rows[np.arange(len(rows))[start : start + _ROWS_AT_ONCE]] for start in starts)
        leaves = np.concatenate([self.tree.apply(_inputs(self.others, part)) for part in parts])
        first, last = (np.searchsorted(self.leaves, leaves, side) for side in ("left", "right"))
        lots = (pd.util.hash_array(rows.frame.index.to_numpy()) >> np.uint64(1)).astype(np.int64)
        return self.answers.iloc[first + lots % (last - first)]


@dataclass(frozen=True, eq=False)
class HotDeck:
    """Hot-deck imputation: a blank takes the answer of a random row in the same leaf of a tree."""

    donors: dict[str, _Donors]

    @classmethod
    def fit(cls, rows: Sample, names: Sequence[str], features: Features) -> Self:
        donors = {}
        for column in (column for column in features.columns if column.name in names):
            from sklearn.tree import DecisionTreeRegressor

            answered = rows[rows.frame[column.name].notna().to_numpy()]
            others = Features(tuple(other for other in features.columns if other is not column))
            inputs = _inputs(others, answered)
            tree = DecisionTreeRegressor(
                min_samples_leaf=_DONORS, max_leaf_nodes=200, random_state=0
            )
            leaves = tree.fit(inputs, Features((column,))(answered.frame)).apply(inputs)
            order = np.argsort(leaves, kind="stable")
            answers = answered.frame[column.name].iloc[order]
            donors[column.name] = _Donors(others, tree, leaves[order], answers)
        return cls(donors)

    def filled(self, rows: Sample) -> Sample:
        if not self.donors:
            return rows
        frame = rows.frame.copy()
        for name, donors in self.donors.items():
            blank = rows.frame[name].isna().to_numpy()
            if blank.any():
                frame.loc[blank, name] = donors.draw(rows[blank]).to_numpy()
        return replace(rows, frame=frame)

    def filled_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        """For a deck that was fitted without labels."""
        n_rows = len(frame)
        rows = Sample(frame, np.ones(n_rows), np.arange(n_rows), np.full(n_rows, -1))
        return self.filled(rows).frame


def _inputs(others: Features, rows: Sample) -> Array:
    return np.column_stack([others(rows.frame), rows.labels])
