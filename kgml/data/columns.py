"""One column's mapping between its values and the integer codes of its states."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise, repeat
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from kgml.data.arrays import Floats, Ints
from kgml.data.dates import in_days
from kgml.data.markers import MISSING_MARKERS, NOT_A_NUMBER
from kgml.data.spellings import as_digit, loose, may_match, same_number
from kgml.data.spellings import spelling as spelling
from kgml.errors import KgmlError

log = logging.getLogger(__name__)

UNKNOWN = -1  # the code of a value that has no state
MISSING_STATE = "(missing)"
OTHER_STATE = "(other)"
_DRAWS_PER_BIN = 1024
_NOTES_PER_COLUMN = 3

LevelType: TypeAlias = Literal["text", "integer", "float", "boolean"]
_PARSERS: dict[LevelType, Callable[[str], object]] = {
    "integer": int,
    "float": float,
    "boolean": "True".__eq__,
}


@dataclass(frozen=True)
class Categorical:
    """States: each level, then one for pooled rare levels if any, then one for missing if any."""

    name: str
    levels: tuple[str, ...]
    dtype: LevelType = "text"
    missing: bool = False
    pooled: tuple[str, ...] = ()  # examples of the levels that a bounded vocabulary left out
    # Each (code, level) of an SPSS or Stata file, since other sources may give either.
    coded: tuple[tuple[str, str], ...] = field(default=(), compare=False)

    @property
    def states(self) -> tuple[str, ...]:
        states = (*self.levels, OTHER_STATE) if self.pooled else self.levels
        return (*states, MISSING_STATE) if self.missing else states

    @property
    def n_states(self) -> int:
        return len(self.levels) + bool(self.pooled) + self.missing

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _near(self) -> dict[str, int]:
        near: dict[str, int] = {}
        for code, level in enumerate(self.levels):
            key = loose(level)
            near[key] = UNKNOWN if key in near else code
        for number, level in self.coded:
            if loose(level) in near:
                near.setdefault(loose(number), near[loose(level)])
        return near

    @cached_property
    def _near_keys(self) -> pa.Array:
        return pa.array(self._near, pa.large_string())

    @cached_property
    def _noted(self) -> set[str]:
        return set()

    @cached_property
    def _missing_code(self) -> int:
        """Text such as N/A is a level in a DataFrame, but a gap when it comes through CSV."""
        if self.missing:
            return self.n_states - 1
        marked = [self._exact[text] for text in MISSING_MARKERS if text in self._exact]
        return marked[0] if len(marked) == 1 else UNKNOWN

    @cached_property
    def _known(self) -> dict[str, int]:
        return dict.fromkeys(MISSING_MARKERS, self._missing_code) | self._exact

    def code(self, value: object) -> int:
        """The level that `value` spells exactly, else the only one that it nearly spells."""
        text = spelling(value)
        if text in self._exact:
            return self._exact[text]
        code = self._near.get(loose(text), UNKNOWN)
        if code != UNKNOWN and text not in self._noted and len(self._noted) < _NOTES_PER_COLUMN:
            self._noted.add(text)
            if not same_number(text, self.levels[code]):
                log.info("In column %r, %r is read as %r.", self.name, text, self.levels[code])
        return code

    def encode(self, values: pd.Series) -> Ints:
        positions, distinct = pd.factorize(values)
        texts = distinct.tolist()
        is_text = isinstance(distinct.dtype, pd.StringDtype)
        if not is_text:
            texts = [spelling(value) for value in texts]
        found = map(self._known.get, texts, repeat(UNKNOWN))
        codes = np.array([*found, self._missing_code], dtype=np.int32)  # gaps are at position -1
        unknown = doubtful = np.flatnonzero(codes[:-1] == UNKNOWN)
        if self.pooled:  # most of its values are unknown, and too many to look into one by one
            codes[unknown] = len(self.levels)
            spelt = pa.array(distinct if is_text else texts, pa.large_string())
            doubtful = unknown[may_match(spelt.take(unknown), self._near_keys)]
        for position in doubtful.tolist():
            text = texts[position]
            if text.strip() in MISSING_MARKERS:
                codes[position] = self._missing_code
                continue
            code = self.code(text)
            if code != UNKNOWN:
                codes[position] = code
        return codes[positions]

    def decode(self, codes: Ints, rng: np.random.Generator) -> pd.Series:
        """Values in the column's own type. Text comes back as a pandas category."""
        positions = np.where(codes == self.n_states - 1, -1, codes) if self.missing else codes
        if self.pooled:
            example = len(self.levels) + rng.integers(len(self.pooled), size=len(codes))
            positions = np.where(positions == len(self.levels), example, positions)
        texts = self.levels + self.pooled
        if self.dtype == "text":
            text = pd.Categorical.from_codes(positions, pd.Index(texts), validate=False)
            return pd.Series(text, name=self.name)
        typed = np.array([*map(_PARSERS[self.dtype], texts)])
        return _with_gaps(self.name, typed[positions], positions < 0, self.missing)


@dataclass(frozen=True)
class Numeric:
    """States: bins closed on the left, one more than there are cuts, then missing if any.

    `values` (sorted) and `shares` describe where the numbers lie, so that a bin decodes to
    realistic ones. If `smooth`, they are points of a continuous law, and draws fall between them.
    """

    name: str
    cuts: tuple[float, ...]
    values: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()
    smooth: bool = False
    decimals: int | None = None  # 0 for integers
    missing: bool = False

    @property
    def n_states(self) -> int:
        return len(self.cuts) + 1 + self.missing

    @property
    def is_flag(self) -> bool:
        return self.values == (0, 1) and len(self.cuts) == 1

    @cached_property
    def states(self) -> tuple[str, ...]:
        edges = (-np.inf, *self.cuts, np.inf)
        bins = (self._label(low, high) for low, high in pairwise(edges))
        return (*bins, MISSING_STATE) if self.missing else tuple(bins)

    def _label(self, low: float, high: float) -> str:
        if low == -np.inf:
            return "any" if high == np.inf else f"<{high:.12g}"
        if high == np.inf:
            return f">={low:.12g}"
        if self.decimals == 0 and np.ceil(high) - np.ceil(low) == 1:
            return f"{np.ceil(low):.0f}"
        return f"[{low:.12g}, {high:.12g})"

    def numbers(self, values: pd.Series) -> Floats:
        """The cells as float64, with NaN for missing ones."""
        if values.dtype.kind == "m":
            values = in_days(values)
        if not pd.api.types.is_numeric_dtype(values):
            digits = values.astype(object).map(lambda x: as_digit(x) if isinstance(x, str) else x)
            parsed = pd.to_numeric(digits, errors="coerce")
            words = parsed.isna() & values.notna()
            words &= ~values.astype(str).str.strip().isin(NOT_A_NUMBER)
            bad = np.flatnonzero(words)
            if bad.size:
                raise KgmlError(
                    f"Column {self.name!r} holds numbers, but one cell is "
                    f"{values.iloc[bad[0]]!r}. Correct that cell or leave it empty."
                )
            values = parsed
        numbers = values.to_numpy(dtype=np.float64, na_value=np.nan)
        return _as_printed(numbers) if str(values.dtype).lower() == "float32" else numbers

    def bin(self, numbers: Floats) -> Ints:
        codes = np.searchsorted(self.cuts, numbers, side="right").astype(np.int32)
        codes[np.isnan(numbers)] = self.n_states - 1 if self.missing else UNKNOWN
        return codes

    def encode(self, values: pd.Series) -> Ints:
        return self.bin(self.numbers(values))

    @cached_property
    def _draws(self) -> Floats:
        """(n_states, _DRAWS_PER_BIN + 1): evenly spaced quantiles of each bin."""
        values, shares = np.array(self.values), np.array(self.shares)
        grid = (np.arange(_DRAWS_PER_BIN + 1) + 0.5) / (_DRAWS_PER_BIN + 1)
        bins = np.searchsorted(self.cuts, values, side="right")
        draws = np.zeros((self.n_states, len(grid)))
        for code in range(len(self.cuts) + 1):
            inside, mass = values[bins == code], shares[bins == code]
            if not len(inside):
                draws[code] = self._even_draws(code, grid)
                continue
            ends = np.cumsum(mass) / mass.sum()
            if self.smooth:
                draws[code] = np.interp(grid, ends - mass / mass.sum() / 2, inside)
            else:
                draws[code] = inside[np.searchsorted(ends, grid).clip(max=len(inside) - 1)]
        return draws

    @property
    def span(self) -> tuple[float, float]:
        """The smallest and the largest number that the column knows of or can draw."""
        numbers = np.append(self._draws[: len(self.cuts) + 1], self.values)
        return float(numbers.min()), float(numbers.max())

    def _even_draws(self, code: int, grid: Floats) -> Floats:
        """Spread a bin with no known values evenly. An open bin is as wide as its neighbour."""
        cuts = self.cuts or (0.0,)
        first, last = (cuts[1] - cuts[0], cuts[-1] - cuts[-2]) if len(cuts) > 1 else (1.0, 1.0)
        floor = 0 if cuts[0] > 0 else -np.inf  # positive cuts are those of ages, sums and the like
        edges = (max(cuts[0] - first, floor), *cuts, cuts[-1] + last)
        step = 10.0 ** -(6 if self.decimals is None else self.decimals)
        low, high = np.ceil(np.round(np.array(edges[code : code + 2]) / step, 6))
        draws: Floats = np.floor(low + grid * max(high - low, 1)) * step
        return draws

    def decode(self, codes: Ints, rng: np.random.Generator) -> pd.Series:
        """A number from each code's bin, in the column's own units and type."""
        flat = self._draws.ravel()
        places = codes.astype(np.intp) * (_DRAWS_PER_BIN + 1)
        places += rng.integers(_DRAWS_PER_BIN, size=len(codes), dtype=np.uint16)
        numbers = flat[places]
        if self.smooth:
            numbers += (flat[places + 1] - numbers) * rng.random(len(codes), dtype=np.float32)
        if self.decimals is not None:
            numbers = numbers.round(self.decimals)
        typed = numbers.astype(np.int64) if self.decimals == 0 else numbers
        return _with_gaps(self.name, typed, codes == len(self.cuts) + 1, self.missing)


Column: TypeAlias = Categorical | Numeric


def class_places(own: Column, target: Column) -> Ints:
    """For each state of `own`, the one of `target` that it lies in. A bin goes by its start."""
    if isinstance(own, Categorical):
        return target.encode(pd.Series(own.states))
    below = [np.nextafter(cut, -np.inf) for cut in own.cuts[:1]]
    return target.encode(pd.Series([min([*own.values[:1], *below], default=0.0), *own.cuts]))


def _as_printed(singles: Floats) -> Floats:
    """The float32 0.1 is 0.100000001 as a double, and would not share a bin with a file's 0.1."""
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.maximum(6 - np.floor(np.log10(np.abs(singles))), 0)
        rounded = np.round(singles * scale) / scale
        return np.where(rounded.astype(np.float32) == singles, rounded, singles)


def _with_gaps(name: str, values: np.ndarray, gaps: np.ndarray, nullable: bool) -> pd.Series:
    """The type follows the column and not the chunk, so that all chunks agree."""
    if not nullable:
        return pd.Series(values, name=name, copy=False)
    if values.dtype.kind == "f":
        return pd.Series(np.where(gaps, np.nan, values), name=name)
    masked = pd.arrays.BooleanArray if values.dtype.kind == "b" else pd.arrays.IntegerArray
    return pd.Series(masked(values, gaps), name=name)
