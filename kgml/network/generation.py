"""Rows in the original columns, in chunks that each have a random stream of their own."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from kgml.data.arrays import Bools
from kgml.data.bands import bins_within, parse_band
from kgml.data.columns import UNKNOWN, Column, Numeric, spelling
from kgml.data.markers import MISSING_MARKERS
from kgml.data.schema import Schema
from kgml.data.spellings import loose
from kgml.errors import KgmlError, suggestion
from kgml.network.inference import ImpossibleEvidenceError, Query
from kgml.network.sampling import Sampler
from kgml.network.tables import ProbabilityTable, Tables, Tilt

logger = logging.getLogger(__name__)

CHUNK_ROWS = 2**16


def _find_states(column: Column, value: object) -> tuple[Bools, float | None]:
    """(states,): those that a value means; and the number, if a numeric column is given one."""
    text, states = spelling(value), np.arange(column.n_states)
    if isinstance(column, Numeric):
        number = _number(column, text)
        if number is not None:
            return states == column.bin(np.array([number]))[0], number
    else:
        code = column.code(value)
        if code != UNKNOWN:
            return states == code, None
    if text in column.states:
        return states == column.states.index(text), None
    if column.missing and (value is None or value is pd.NA or text in MISSING_MARKERS):
        return states == states[-1], None
    if not isinstance(column, Numeric):
        hint = suggestion(text, column.states)
        raise KgmlError(f"{text!r} is not a level of column {column.name!r}. {hint}")
    band = parse_band(text)
    bins = None if band is None else bins_within(column, band)
    if bins is None or not bins.any():
        raise KgmlError(
            f"{text!r} is not a number or bin of column {column.name!r}. Give one number, or a "
            f"band that is made of its bins: {'; '.join(column.states)}."
        )
    return bins, None


def _number(column: Numeric, text: str) -> float | None:
    try:
        number = float(loose(text))
    except ValueError:
        return None
    if not np.isfinite(number):
        return None
    if column.decimals == 0 and not number.is_integer():
        raise KgmlError(f"Column {column.name!r} holds whole numbers, and {text} is not one.")
    low, high = column.span
    if not low <= number <= high:
        logger.warning(
            f"{column.name}={text} is outside the numbers that the network generates, "
            f"{low:.10g} to {high:.10g}. The other columns are drawn as for the bin "
            f"{column.states[column.bin(np.array([number]))[0]]}."
        )
    return number


class Given:
    """Values by column, as evidence on a network's tables."""

    def __init__(self, schema: Schema, tables: Tables, given: Mapping[str, object]) -> None:
        self.tables, self.sources, self.numbers = (
            dict(tables),
            dict[str, int](),
            dict[str, float](),
        )
        columns = [schema[name] for name in given]
        if len({column.name for column in columns}) < len(columns):
            raise KgmlError(f"The given names {list(given)} repeat a column. Give each once.")
        for column, value in zip(columns, given.values(), strict=True):
            states, number = _find_states(column, value)
            if number is not None:
                self.numbers[column.name] = number
            if states.sum() == 1:
                self.sources[column.name] = int(states.argmax())
                continue
            # Several bins: observe a new child of the column, which says whether it lies in them.
            child = f"{column.name} in {value}"
            tilt = Tilt((column.name, child), np.stack([~states, states], axis=1).astype(float))
            sizes = (column.n_states, 2)
            self.tables[child] = ProbabilityTable(child, (column.name,), sizes, tilts=(tilt,))
            self.sources[child] = 1


def rows_given(schema: Schema, frame: pd.DataFrame, given: Mapping[str, object]) -> Bools:
    """(rows,): those that have the values, as rows that are drawn given them would."""
    chosen = np.ones(len(frame), dtype=bool)
    for name, value in given.items():
        column = schema[name]
        if column.name not in frame.columns:
            raise KgmlError(
                f"The rows are drawn given {column.name!r}, which the real table lacks. Add that "
                "column to it, or drop the value."
            )
        states, number = _find_states(column, value)
        if number is not None and isinstance(column, Numeric):
            chosen &= column.numbers(frame[column.name]) == number
        else:
            chosen &= np.isin(column.encode(frame[column.name]), np.flatnonzero(states))
    return chosen


def impossible(given: Mapping[str, object], error: ImpossibleEvidenceError) -> KgmlError:
    values = " and ".join(f"{name}={value}" for name, value in given.items())
    return KgmlError(f"No row can have {values}: {error}. Change or drop one of these values.")


class RowSource:
    """Draws from a network, given some values. Impossible ones are refused on construction."""

    def __init__(
        self, schema: Schema, tables: Tables, sampler: Sampler, given: Mapping[str, object]
    ) -> None:
        self._schema, self._tables, self._sampler = schema, tables, sampler
        found = Given(schema, tables, given)
        self._numbers, self._query = found.numbers, Query(found.tables, sampler, (), found.sources)
        try:
            self._query.prepare()
        except ImpossibleEvidenceError as error:
            raise impossible(given, error) from None

    def chunks(self, n_rows: int, seed: int, start: int, stop: int) -> Iterator[pd.DataFrame]:
        """Rows `start` to `stop` of the `n_rows` that `seed` stands for. No rows is one chunk."""
        if start == stop:
            yield self._chunk(1, np.random.default_rng(seed)).iloc[:0]
            return
        for number in range(start // CHUNK_ROWS, (stop - 1) // CHUNK_ROWS + 1):
            first = number * CHUNK_ROWS
            rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(number,)))
            frame = self._chunk(min(CHUNK_ROWS, n_rows - first), rng)
            frame.index = pd.RangeIndex(first, first + len(frame))
            yield frame.iloc[max(start - first, 0) : stop - first]

    def _chunk(self, n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
        states = self._sampler.fill(self._query.draw(n_rows, rng), self._tables, n_rows, rng)
        values = {c.name: c.decode(states[c.name], rng) for c in self._schema.columns}
        for name, number in self._numbers.items():
            values[name] = pd.Series(np.full(n_rows, number)).astype(values[name].dtype)
        return pd.DataFrame(values, copy=False)
