"""The parts and the interactions of a model of an amount, in the amount's units."""

from typing import Any

import numpy as np
import pandas as pd

from kgml.classifiers.bin.broad import Bin
from kgml.classifiers.bin.interactions import Interaction
from kgml.data.arrays import Floats
from kgml.data.target import Amount
from kgml.model.model import AVERAGE, Model

INTERACTION = ["interaction", "mean", "difference", "share", "exact", "conditions", "states"]


class BinMeans:
    """Eq. 10 for an amount. The BIN's classes are its bands, so their chances give its mean."""

    def __init__(self, broad: Bin) -> None:
        target = broad.network.schema.target_column
        means = Amount.of(target).bin_means
        self._means = dict(zip(target.states, means.tolist(), strict=False))
        self._overall = float(broad.network.marginal([target.name])[: len(means)] @ means)

    def __call__(self, found: Interaction) -> dict[str, Any]:
        """With the `mean` given the interaction, and its `difference` from the BIN's own mean."""
        mean = sum(chance * self._means[band] for band, chance in found.probabilities.items())
        return found.to_json() | {"mean": mean, "difference": mean - self._overall}


def row_parts(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    """A line for each row and part. A row's `amount`s add up to its prediction."""
    terms, attention = model.contributions(frame), model.attention(frame)
    shares, absent = _shares(terms), np.full(len(frame), np.nan)
    return pd.DataFrame(
        {
            "row": row,
            "part": part,
            "attention": float(attention.get(part, absent)[position]),
            "amount": terms[part][position, 0],
            "share": shares.get(part, absent)[position],
        }
        for position, row in enumerate(frame.index)
        for part in terms
    )


def mean_parts(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    """Means over the rows: each part's attention, how far it moves a prediction, and its share."""
    terms, attention = model.contributions(frame), model.attention(frame)
    return pd.DataFrame(
        {
            "part": part,
            "attention": float(attention[part].mean()) if part in attention else np.nan,
            "importance": np.abs(terms[part]).mean(),
            "share": shares.mean(),
        }
        for part, shares in _shares(terms).items()
    )


def _shares(terms: dict[str, Floats]) -> dict[str, Floats]:
    """(rows,) for each part but the constant: its share of their sizes."""
    sizes = {part: np.abs(term[:, 0]) for part, term in terms.items() if part != AVERAGE}
    total = np.sum(list(sizes.values()), axis=0).clip(min=1e-300)
    return {part: size / total for part, size in sizes.items()}
