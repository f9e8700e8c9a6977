"""The inputs of a model that adds up one effect for each column, and its fit as tables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.data.binning import fine_quantiles
from kgml.data.columns import Column, Numeric
from kgml.data.row_functions import Lookup
from kgml.data.saving import Bundle
from kgml.data.schema import column_from_json, column_to_json
from kgml.data.special_codes import SpecialCodes

_BINS = 64  # of a number, so that its steps are too small to matter
_PRECISE_BINS = 512
_KNOTS = 6  # of the curve through those bins
_BEND = 0.3  # a knot's or a level's expected effect on the logits; a number's trend has 1


class Additive:
    """A flag for each level, and a smooth curve for each number, as seen in some `rows`.

    A `precise` curve has smaller steps, and can also be straight in the number's own units.
    """

    def __init__(
        self, columns: Sequence[Column], rows: pd.DataFrame, *, precise: bool = False
    ) -> None:
        from scipy import sparse

        n_bins = _PRECISE_BINS if precise else _BINS
        finer = [_finer(column, rows[column.name], n_bins) for column in columns]
        self._columns = [column for column, _ in finer]
        self._codes = [column.encode(rows[column.name]) for column in self._columns]
        self._bases = [sparse.csr_array(_basis(*each)) for each in finer]
        for place, (column, special) in enumerate(finer):
            if precise and isinstance(column, Numeric):
                line = _line(column, special, column.numbers(rows[column.name]))
                self._bases[place] = sparse.hstack([self._bases[place], line], format="csr")

    @cached_property
    def inputs(self) -> Any:
        """(rows, terms), sparse. Each term is scaled by its expected effect."""
        from scipy import sparse

        pairs = zip(self._bases, self._codes, strict=True)
        return sparse.hstack([basis[codes] for basis, codes in pairs]).tocsr()

    def lookups(self, intercepts: Floats, slopes: Floats, weights: Floats) -> tuple[Lookup, ...]:
        """`intercepts` + `inputs` @ `slopes` for any row. A new level gets the mean effect."""
        terms = [Lookup((), intercepts)]
        by_column = np.split(slopes, np.cumsum([basis.shape[1] for basis in self._bases])[:-1])
        for column, codes, basis, own in zip(
            self._columns, self._codes, self._bases, by_column, strict=True
        ):
            values = basis @ own
            unknown = np.average(values[codes], axis=0, weights=weights)
            terms.append(Lookup((column,), np.vstack([values, unknown])))
        return tuple(terms)


def pack_terms(terms: Sequence[Lookup]) -> Bundle:
    columns = [[column_to_json(column) for column in term.columns] for term in terms]
    return Bundle({"terms": columns}, {f"term/{i}": t.values for i, t in enumerate(terms)})


def unpack_terms(saved: Bundle) -> tuple[Lookup, ...]:
    return tuple(
        Lookup(tuple(map(column_from_json, columns)), saved.arrays[f"term/{place}"])
        for place, columns in enumerate(saved.fields["terms"])
    )


def _finer(column: Column, values: pd.Series, n_bins: int) -> tuple[Column, SpecialCodes]:
    """A number in fine bins, and its special codes, which have the bins at the ends."""
    if not isinstance(column, Numeric):
        return column, SpecialCodes()
    numbers = column.numbers(values)
    special = SpecialCodes.among(numbers)
    numbers = numbers[np.isfinite(numbers) & ~special.holds(numbers)]
    if not len(numbers):
        return column, special
    cuts = fine_quantiles([numbers], np.arange(1, n_bins // 2) / (n_bins // 2))
    kept = cuts[cuts > numbers.min()]
    edges = special.with_cuts(tuple(kept.tolist()))
    return Numeric(column.name, edges, missing=column.missing), special


def _line(column: Numeric, special: SpecialCodes, numbers: Floats) -> Floats:
    """(states, 1): each bin's mean, standardised; 0 for blanks and special codes."""
    numbers = numbers[np.isfinite(numbers) & ~special.holds(numbers)]
    if len(np.unique(numbers)) < 2:
        return np.zeros((column.n_states, 1))
    bins, scores = column.bin(numbers), (numbers - numbers.mean()) / numbers.std()
    counts = np.bincount(bins, minlength=column.n_states)
    return np.asarray(np.bincount(bins, scores, column.n_states) / counts.clip(min=1))[:, None]


def _basis(column: Column, special: SpecialCodes) -> object:
    """(states, inputs): a flag for each level; for a number, a trend and bends at a few knots.

    A special code is off that curve, as a blank is, with a flag of its own.
    """
    from scipy import sparse

    if not isinstance(column, Numeric):
        return 2 * _BEND * sparse.eye_array(column.n_states)
    ranks = np.linspace(0, 1, len(column.cuts) + 1 - len(special))[:, None]
    bends = (1 - np.abs(ranks * (_KNOTS - 1) - np.arange(_KNOTS))).clip(0)
    curve = np.column_stack([4 * (ranks - 0.5), _BEND * bends])
    below, above = len(special.low), len(special.high) + column.missing
    return sparse.block_diag([np.eye(below), sparse.csr_array(curve), np.eye(above)])
