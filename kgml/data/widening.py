"""Widen a column's states to hold what knowledge says about it, and find states by name."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools
from kgml.data.bands import BAND_EXAMPLES, bins_within, parse_band
from kgml.data.columns import MISSING_STATE, UNKNOWN, Categorical, Column, Numeric
from kgml.data.faults import FaultError
from kgml.data.schema import MAX_LEVELS, fit_categorical
from kgml.data.spellings import variants
from kgml.errors import suggestion


def categorical(name: str, states: Sequence[str]) -> Categorical:
    """A column with these states in this order, of the type that their spelling implies."""
    missing = tuple(states[-1:]) == (MISSING_STATE,)
    levels = tuple(states[: len(states) - missing])
    dtype = fit_categorical(name, pd.Series(levels, dtype=object)).dtype
    return Categorical(name, levels, dtype, missing)


def with_levels(column: Categorical, levels: Iterable[str]) -> Categorical:
    """Add those of `levels` that the column lacks. Past the limit they share a state."""
    new = [level for level in dict.fromkeys(levels) if column.code(level) == UNKNOWN]
    if not new:
        return column
    room = max(0, MAX_LEVELS - len(column.levels))
    pooled = column.pooled or tuple(new[room : room + 1000])
    dtype = categorical(column.name, (*column.levels, *new[:room], *pooled)).dtype
    return replace(column, levels=(*column.levels, *new[:room]), dtype=dtype, pooled=pooled)


def new_levels_merged(texts: pd.Series, column: Categorical) -> pd.Series:
    """Levels that the column lacks, and that are typed in several ways, in the commonest way."""
    known = set(column.levels)
    new = [text for text in texts.value_counts().index.tolist() if text not in known]
    if len(new) < 2:
        return texts
    merged = variants([*column.levels, *new])
    return texts.mask(texts.isin(merged.keys() - known), texts.map(merged))


def with_cuts(column: Numeric, cuts: Iterable[float]) -> Numeric:
    return replace(column, cuts=tuple(sorted({*column.cuts, *filter(math.isfinite, cuts)})))


def with_values(column: Numeric, values: Sequence[float]) -> Numeric:
    """Let each bin that has no values to draw from take those of `values` that fall in it."""
    offered = np.array(values, dtype=np.float64)
    new = offered[~np.isin(column.bin(offered), column.bin(np.array(column.values)))]
    merged = np.concatenate([column.values, new])
    shares = np.concatenate([column.shares, np.full(len(new), 1e-6)])  # only compared within a bin
    order = np.argsort(merged)
    return replace(
        column, values=tuple(merged[order].tolist()), shares=tuple(shares[order].tolist())
    )


def find_states(column: Column, label: str, line: int) -> Bools:
    """(states,): the one state that `label` names, or the bins that a band is made of."""
    code = column.code(label) if isinstance(column, Categorical) else UNKNOWN
    if code == UNKNOWN and label in column.states:
        code = column.states.index(label)
    if code != UNKNOWN:
        return np.asarray(np.arange(column.n_states) == code)
    if isinstance(column, Categorical):
        hint = suggestion(label, column.states)
        raise FaultError(line, f"{label!r} is not a level of {column.name!r}. {hint}")
    band = parse_band(label)
    if band is None:
        raise FaultError(
            line, f"{column.name!r} holds numbers; write {label!r} as a band: {BAND_EXAMPLES}."
        )
    bins = bins_within(column, band)
    if bins is None or not bins.any():
        raise FaultError(
            line,
            f"The band {label!r} does not follow the cuts of {column.name!r}. Change the cuts, "
            f"or use its bins: {'; '.join(column.states)}.",
        )
    return bins
