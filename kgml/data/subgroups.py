"""The groups into which a column divides rows, for results by subgroup."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.binning import quantile_cuts
from kgml.data.columns import MISSING_STATE, OTHER_STATE, Column, Numeric
from kgml.data.periods import as_dates, as_periods
from kgml.data.phrases import state_label, with_short_edges
from kgml.data.schema import fit_categorical

MOST_LEVELS = 30  # rarer levels of a `by` column are measured together
MOST_NUMBERS = 30  # a `by` column with more is cut into fifths


def subgroup_cuts(numbers: Floats) -> tuple[float, ...]:
    """The bands of a numeric `--by` column: one for each of a few numbers, or else fifths."""
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if len(distinct) <= MOST_NUMBERS:
        return tuple(distinct[1:].tolist())
    return quantile_cuts(numbers, 5)


def cells(frame: pd.DataFrame, names: Sequence[str]) -> tuple[Ints, list[str]]:
    """Each row's cell of some columns' `subgroups`, and the names of the cells that have a row."""
    codes, levels = np.zeros(len(frame), dtype=np.intp), []
    for name in names:
        found = subgroups(frame[name])
        codes *= len(found)
        for code, rows in enumerate(found.values()):
            codes += code * rows
        levels.append(list(found))
    used, codes = np.unique(codes, return_inverse=True)
    labels = [", ".join(each) for each in product(*levels)]
    return codes, [labels[code] for code in used]


def subgroups(values: pd.Series, *, in_words: bool = False) -> dict[str, Bools]:
    """The rows of each level of a column, of each fifth of many numbers, or of each period.

    A fifth is named `[27, 34)` or, `in_words`, `27 to <34`.
    """
    dates = as_dates(values)
    if dates is not None:
        dated = as_periods(dates, like=dates)
        found = {period: (dated == period).to_numpy() for period in sorted(dated.dropna().unique())}
        return found | ({MISSING_STATE: dated.isna().to_numpy()} if dated.hasnans else {})
    column: Column
    name = str(values.name)
    if values.dtype.kind in "iuf" and values.nunique() > MOST_NUMBERS:
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        column = Numeric(name, subgroup_cuts(numbers), missing=True)
    else:
        present = values.dropna()
        commonest = present.isin(present.value_counts().index[:MOST_LEVELS])
        column = fit_categorical(name, present[commonest])
        column = replace(column, missing=True, pooled=() if commonest.all() else (OTHER_STATE,))
    codes = column.encode(values)
    names = with_short_edges(column).states
    if in_words:
        names = tuple(state_label(column, code) for code in range(column.n_states))
    return {names[code]: codes == code for code in np.unique(codes)}
