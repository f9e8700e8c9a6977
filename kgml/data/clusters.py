"""The columns of a sample's design: its strata, and the clusters that are nested in them."""

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools
from kgml.data.spellings import spelling
from kgml.errors import KgmlError

_SEPARATOR = "\x1f"  # ASCII's unit separator, which no label holds


def cluster_names(rows: pd.DataFrame, group: str | None, strata: str | None) -> pd.Series | None:
    """Each row's cluster, as text that is the same in any chunk of any table.

    A label that two strata use is two clusters. A row without a label gets a blank, and a table
    without the column `group` gives None.
    """
    if group is None or group not in rows.columns:
        return None
    names = _spelt(rows[group])
    if strata is not None and strata in rows.columns:
        names = _spelt(rows[strata]) + _SEPARATOR + names
    return pd.Series(names, rows.index, dtype=object).where(rows[group].notna().to_numpy())


def share_a_cluster(
    rows: pd.DataFrame, others: pd.DataFrame, group: str | None, strata: str | None
) -> Bools:
    """(rows,): those whose cluster has a row among `others`. Strata count if both have them."""
    if strata not in rows.columns or strata not in others.columns:
        strata = None
    own, theirs = cluster_names(rows, group, strata), cluster_names(others, group, strata)
    if own is None or theirs is None:
        return np.zeros(len(rows), dtype=bool)
    return own.isin(theirs.dropna()).to_numpy(bool)


def refuse_blanks(values: pd.Series, used: Bools, flag: str, source: str) -> None:
    """Every `used` row needs its place in the design. The index holds the rows' positions."""
    blank = values.index[values.isna().to_numpy() & used]
    if len(blank):
        raise KgmlError(
            f"Row {blank[0] + 1} of {source} is blank in {values.name!r}, the column of {flag}, so "
            "its place in the sampling design is unknown. Fill it in. A row that stands alone "
            "needs a value of its own."
        )


def _spelt(values: pd.Series) -> Array:
    codes, distinct = pd.factorize(values)
    return np.array([*map(spelling, distinct.tolist()), ""], dtype=object)[codes]
