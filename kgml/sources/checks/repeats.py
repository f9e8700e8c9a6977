"""Rows that a join has repeated. Rows are equal by chance too, so only an excess counts."""

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools, Ints

_SIGNIFICANCE = 1e-4
_SLACK = 2.0  # a bias, or columns that go together, can make equal rows so much commoner
_SLIGHT = 0.05  # fewer repeats than this share of the rows move no figure
_COMMON = 0.1  # a join does not fill so much of a file with one record
_TOLD_APART = 0.9
_FEWEST_FOR_A_FACTOR = 14  # chance makes so many counts all even once in 10,000 times


def first_copies(frame: pd.DataFrame, others: pd.DataFrame) -> Bools:
    """The rows to keep: all of them, unless they repeat beyond chance.

    `others` are independent rows with the same columns. They, and the frame with each column
    shuffled, show how often rows like these are equal by chance.
    """
    from scipy.special import bdtrc

    kinds, hashes = pd.factorize(_hashes(frame))
    counts, place = np.bincount(kinds), pd.Series(kinds).groupby(kinds).cumcount().to_numpy()
    factor = np.gcd.reduce(counts)
    if len(counts) >= _FEWEST_FOR_A_FACTOR and factor > 1:
        return np.asarray(place % factor == 0)

    distinct = frame[place == 0]
    seen = pd.Series(_hashes(others)).value_counts().reindex(hashes, fill_value=0).to_numpy()
    # Once is no sign of a common row: the very same record may be in both tables.
    expected = (seen - 1).clip(0) * len(frame) / max(len(others), 1)
    by_chance = max(np.mean(1 - np.exp(-expected)), _shuffled_repeats(frame), 1 / len(distinct))
    suspect = (counts > 1) & (expected < 1) & (counts <= max(_COMMON * len(frame), 10))
    if _are_the_commonest(distinct, counts > 1):
        return np.ones(len(frame), dtype=bool)
    keep = (place == 0) | ~suspect[kinds]
    likely = bdtrc((counts > 1).sum() - 1, len(distinct), min(_SLACK * by_chance, 1))
    return np.asarray(keep | (likely >= _SIGNIFICANCE or (~keep).mean() <= _SLIGHT))


def _are_the_commonest(distinct: pd.DataFrame, repeated: Bools) -> bool:
    """Whether the records that repeat are those whose values are common, as like people's are.

    A join repeats records of rare values as readily. The measure is the AUC with which the product
    of a record's values' frequencies tells the repeated records from the others.
    """
    if not repeated.any() or (~repeated).sum() < _FEWEST_FOR_A_FACTOR:
        return False
    codes = (pd.factorize(distinct[name], use_na_sentinel=False)[0] for name in distinct)
    ranks = pd.Series(sum(np.log(np.bincount(own)[own]) for own in codes)).rank(pct=True)
    return bool(0.5 + ranks[repeated].mean() - ranks[~repeated].mean() > _TOLD_APART)


def equal_records(frame: pd.DataFrame) -> Ints:
    """The same code for rows that are equal."""
    return pd.factorize(_hashes(frame))[0]


def has_copies(frame: pd.DataFrame) -> bool:
    """Whether most rows have copies, though there is room for all to differ."""
    repeated = (np.bincount(equal_records(frame)) > 1).mean()
    return bool(repeated > 0.5 and _shuffled_repeats(frame) < repeated / 2 / _SLACK)


def _shuffled_repeats(frame: pd.DataFrame) -> float:
    """The share of distinct rows that would repeat, were the columns independent."""
    rng = np.random.default_rng(0)
    shuffled = sum(rng.permutation(column) for column in _underived(frame))
    return float((pd.Series(shuffled).value_counts() > 1).mean())


def _underived(frame: pd.DataFrame) -> list[Array]:
    """A hash of each cell, without the most varied columns while the others determine them.

    A model's score tells apart no rows that its inputs do not, so it makes no room for more.
    """
    rng, codes = np.random.default_rng(0), [pd.factorize(frame[name])[0] for name in frame]
    codes.sort(key=lambda own: own.max(initial=0))
    columns = [
        rng.integers(2**63, size=own.max(initial=0) + 2, dtype=np.uint64)[own] for own in codes
    ]
    records = np.asarray(np.sum(columns, axis=0, dtype=np.uint64))
    n_records, kept = len(pd.unique(records)), list(columns)
    while len(kept) > 1 and len(pd.unique(records - kept[-1])) == n_records:
        records -= kept.pop()
    # Any column that nearly tells the records apart determines the others, and is no input.
    return kept if len(pd.unique(kept[-1])) <= n_records / 2 else columns


def _hashes(frame: pd.DataFrame) -> Array:
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
