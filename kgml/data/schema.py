"""A table's columns, and how to fit their states and its classes to rows."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools, Floats, Ints
from kgml.data.binning import choose_cuts
from kgml.data.columns import UNKNOWN, Categorical, Column, LevelType, Numeric
from kgml.data.spellings import find_name, loose, same_number, spelling, variants
from kgml.errors import KgmlError, suggestion
from kgml.threads import in_threads

log = logging.getLogger(__name__)

Kind: TypeAlias = Literal["numeric", "categorical"]

MAX_CLASSES = 1000
MAX_LEVELS = 50_000  # rarer levels share one state
_PLAUSIBLE_CLASSES = 50  # past this, a target that seldom repeats is a measurement
_MOST_NEW_CLASSES = 100
_LEVELS_ALWAYS_KEPT = 1000
_POOLED_EXAMPLES = 1000
_EXACT_VALUES = 1000  # up to here a numeric column remembers each value that it took
_POINTS_PER_BIN = 64


@dataclass(frozen=True)
class Schema:
    """Columns in the table's order, the target among them."""

    columns: tuple[Column, ...]
    target: str | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(column.n_states for column in self.columns)

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for name in self.names if name != self.target)

    @property
    def target_column(self) -> Column:
        if self.target is None:
            raise KgmlError("No column is the target. Name one with --target.")
        return self[self.target]

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target_column.states

    @property
    def is_amount(self) -> bool:
        return isinstance(self.target_column, Numeric)

    @property
    def n_logits(self) -> int:
        """That a learner's classifier gives: one for each class, or two for an amount."""
        return 2 if self.is_amount else len(self.classes)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def index(self, name: str) -> int:
        found = find_name(self._positions, str(name))
        if found is None:
            raise KgmlError(f"There is no column {name!r}. {suggestion(name, self.names)}")
        return self._positions[found]

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.index(name)]

    def encode(self, frame: pd.DataFrame) -> Ints:
        """(rows, columns) int32, each column contiguous. A column that is absent is UNKNOWN."""
        codes = np.full((len(frame), len(self.columns)), UNKNOWN, dtype=np.int32, order="F")
        present = {name: frame[name] for name in self.names if name in frame.columns}
        encoded = in_threads(lambda n: self[n].encode(present[n]), present, cells=codes.size)
        for name, column in zip(present, encoded, strict=True):
            codes[:, self.index(name)] = column
        return codes

    def decode(self, codes: Ints, rng: np.random.Generator) -> pd.DataFrame:
        values = {c.name: c.decode(codes[:, i], rng) for i, c in enumerate(self.columns)}
        return pd.DataFrame(values, copy=False)

    def to_json(self) -> dict[str, Any]:
        return {"target": self.target, "columns": [column_to_json(c) for c in self.columns]}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(tuple(map(column_from_json, saved["columns"])), saved["target"])


def column_to_json(column: Column) -> dict[str, Any]:
    both = {"name": column.name, "missing": column.missing}
    if isinstance(column, Categorical):
        levels = {"levels": column.levels, "dtype": column.dtype, "pooled": column.pooled}
        coded = {"coded": column.coded} if column.coded else {}
        return {"kind": "categorical", **both, **levels, **coded}
    numbers = {"cuts": column.cuts, "values": column.values, "shares": column.shares}
    return {
        "kind": "numeric",
        **both,
        **numbers,
        "smooth": column.smooth,
        "decimals": column.decimals,
    }


def column_from_json(saved: Mapping[str, Any]) -> Column:
    name, missing = saved["name"], saved["missing"]
    if saved["kind"] == "categorical":
        levels, pooled = tuple(saved["levels"]), tuple(saved["pooled"])
        coded = tuple((code, level) for code, level in saved.get("coded", ()))
        return Categorical(name, levels, saved["dtype"], missing, pooled, coded)
    cuts, values, shares = (tuple(saved[key]) for key in ("cuts", "values", "shares"))
    return Numeric(name, cuts, values, shares, saved["smooth"], saved["decimals"], missing)


def fit_schema(
    frame: pd.DataFrame,
    target: str | Numeric | None,
    kinds: Mapping[str, Kind],
    least_rows: int = 1,
) -> Schema:
    """Fit the columns in `kinds`, and the `target` unless it is an amount with its bins.

    A row without a label adds no class.
    """
    fitted: dict[str, Column] = {}
    labels = None
    if target is not None:
        column = target if isinstance(target, Numeric) else fit_target(target, frame[target])
        target, fitted[column.name] = column.name, column
        labels = fitted[target].encode(frame[target])

    def fit(values: pd.Series) -> Column:
        name = str(values.name)
        if kinds[name] == "numeric":
            return fit_numeric(name, values, labels)
        return fit_categorical(name, values, least_rows)

    columns = in_threads(fit, (frame[name] for name in kinds), cells=frame.size)
    fitted |= {column.name: column for column in columns}
    return Schema(tuple(fitted[name] for name in frame.columns if name in fitted), target)


def fit_target(name: str, values: pd.Series) -> Categorical:
    """The classes. A row without a label adds none, and a measurement is refused."""
    labels = values[has_label(values)]
    column = replace(fit_categorical(name, labels), missing=False)
    count = len(column.levels)
    if count > _PLAUSIBLE_CLASSES:
        numbers = pd.to_numeric(pd.Series(column.levels), errors="coerce")
        if count > MAX_CLASSES or 2 * count > len(labels) or (numbers % 1 > 0).mean() > 0.5:
            fix = (
                f"It looks like a measurement: name it an amount with --numeric {name}"
                if numbers.notna().mean() > 0.5
                else "Group the rare ones first"
            )
            raise KgmlError(
                f"The target {name!r} has {labels.nunique():,} different values in "
                f"{len(labels):,} rows, too many for classes ({MAX_CLASSES:,} at most). "
                f"{fix}, or name another column with --target."
            )
    return column


def fit_amount(name: str, values: pd.Series) -> Numeric:
    """A target that is an amount, in a few bins. A row without a value adds no state."""
    return replace(fit_numeric(name, values), missing=False)


def refuse_infinity(amounts: pd.Series, table: str) -> None:
    """The index of the `amounts` is each row's position in the `table` of this name."""
    infinite = amounts.index[np.isinf(amounts.to_numpy(float, na_value=np.nan))]
    if len(infinite):
        raise KgmlError(
            f"{amounts.name!r} in {table} holds an infinity in row {infinite[0] + 1:,}, so it has "
            "no mean. Correct that cell or leave it empty."
        )


def has_label(labels: pd.Series) -> Bools:
    """In a DataFrame or Parquet, a gap may be typed as a blank or a question mark."""
    positions, distinct = pd.factorize(labels)
    typed = [str(label).strip() not in ("", "?") for label in distinct.tolist()]
    return np.array([*typed, False])[positions]


def match_labels(
    labels: pd.Series, classes: Sequence[str], table: str, coded: tuple[tuple[str, str], ...] = ()
) -> tuple[tuple[str, ...], Ints]:
    """`classes` and then any new ones, with each label's position among them.

    A label that differs from a class only in case, padding or a final dot is that class. One that
    differs only in other punctuation is refused: it could be the class, or mean something else.
    """
    positions, distinct = pd.factorize(labels)
    texts = [spelling(label) for label in distinct.tolist()]
    known = Categorical(str(labels.name), tuple(classes), coded=coded)
    codes = np.array([known.code(text) for text in texts], dtype=np.int32)
    new = [text for text, code in zip(texts, codes, strict=True) if code == UNKNOWN]
    codes[codes == UNKNOWN] = len(classes) + np.arange(len(new))
    letters = {_letters(name) for name in classes}
    doubtful = [text for text in new if _letters(text) in letters]
    if doubtful:
        raise KgmlError(
            f"Column {labels.name!r} of {table} holds {doubtful[0]!r}, which is nearly a class. "
            f"{suggestion(doubtful[0], classes)}"
        )
    if len(new) == len(texts) or len(new) > _MOST_NEW_CLASSES:
        raise KgmlError(
            f"Column {labels.name!r} of {table} holds {_some(new)}, but the classes are "
            f"{_some(classes)}. Spell the labels as the classes are spelt."
        )
    if new:
        log.warning(
            "%s has the labels %s, which are not among the classes %s. Their rows count as errors.",
            table,
            _some(new),
            _some(classes),
        )
    return (*classes, *new), codes[positions]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:6])) + (", ..." if len(names) > 6 else "")


def fit_categorical(name: str, values: pd.Series, least_rows: int = 1) -> Categorical:
    """Levels that are typed in several ways become one, under the commonest spelling.

    In a large vocabulary, levels with fewer than `least_rows` rows are pooled.
    """
    counts = values.value_counts()
    counts = counts[counts > 0]
    n_kept = min(max(int((counts >= least_rows).sum()), _LEVELS_ALWAYS_KEPT), MAX_LEVELS)
    every = max(1, (len(counts) - n_kept) // _POOLED_EXAMPLES)
    seen = dict.fromkeys(map(spelling, counts.index[:n_kept].tolist()))
    tail = dict.fromkeys(map(spelling, counts.index[n_kept::every].tolist()))
    blank = {text for text in (*seen, *tail) if not text.strip()}
    merged = variants([*seen])
    shown = [f"{a!r} is read as {b!r}" for a, b in merged.items() if not same_number(a, b)]
    if shown:
        log.info("In column %r, %s.", name, ", ".join(shown[:3]))
    levels = [text for text in seen if text not in merged and text not in blank]
    taken = {*map(loose, seen)} if tail else set()
    pooled = [text for text in tail if loose(text) not in taken and text not in blank]
    dtype = _level_type(levels + pooled)
    return Categorical(
        name,
        tuple(sorted(levels, key=float) if dtype in ("integer", "float") else sorted(levels)),
        dtype,
        missing=bool(blank or values.isna().any()),
        pooled=tuple(pooled),
    )


def _level_type(levels: list[str]) -> LevelType:
    """The type that gives every level back with the spelling that it has."""
    if levels and set(levels) <= {"True", "False"}:
        return "boolean"
    if levels and all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", level) for level in levels):
        return "integer"
    decimal = r"-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?"
    return "float" if levels and all(re.fullmatch(decimal, x) for x in levels) else "text"


def fit_numeric(
    name: str, values: pd.Series, labels: Ints | None = None, cuts: tuple[float, ...] | None = None
) -> Numeric:
    """Choose cuts unless they are given, and record where the numbers lie within each bin."""
    numbers = Numeric(name, ()).numbers(values)
    cuts = choose_cuts(numbers, labels) if cuts is None else cuts
    ordered = np.sort(numbers[np.isfinite(numbers)])
    distinct, counts = np.unique(ordered, return_counts=True)
    smooth = len(distinct) > _EXACT_VALUES
    points, mass = _bin_quantiles(ordered, cuts) if smooth else (distinct, counts)
    return Numeric(
        name,
        cuts,
        values=tuple(points.tolist()),
        shares=tuple((mass / max(len(ordered), 1)).tolist()),
        smooth=smooth,
        decimals=decimals_of(distinct),
        missing=bool(np.isnan(numbers).any()),
    )


def _bin_quantiles(ordered: Floats, cuts: tuple[float, ...]) -> tuple[Floats, Floats]:
    grid = (np.arange(_POINTS_PER_BIN) + 0.5) / _POINTS_PER_BIN
    bins = [part for part in np.split(ordered, np.searchsorted(ordered, cuts)) if len(part)]
    points = np.concatenate([part[(grid * len(part)).astype(int)] for part in bins])
    return points, np.repeat([len(part) / len(grid) for part in bins], len(grid))


def decimals_of(numbers: Floats) -> int | None:
    """The places that all the numbers are recorded to; None for over six."""
    if np.abs(numbers).max(initial=0) >= 2**62:
        return None
    return next((d for d in range(7) if np.array_equal(numbers.round(d), numbers)), None)
