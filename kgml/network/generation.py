"""Rows in the original columns, in chunks that each have a random stream of their own."""

import logging
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from kgml.data.columns import UNKNOWN, Column, Numeric, spelling
from kgml.data.schema import Schema
from kgml.errors import KgmlError, suggestion
from kgml.network.inference import ImpossibleEvidenceError, Query
from kgml.network.sampling import Sampler
from kgml.network.tables import Tables

logger = logging.getLogger(__name__)

CHUNK_ROWS = 2**16


def find_state(column: Column, value: object) -> tuple[int, float | None]:
    """The state that a given value means, and the number if it is one of a numeric column."""
    text = spelling(value)
    if isinstance(column, Numeric):
        try:
            number = float(text)
        except ValueError:
            number = np.nan
        if np.isfinite(number):
            if column.decimals == 0 and not number.is_integer():
                raise KgmlError(
                    f"Column {column.name!r} holds whole numbers, and {text} is not one."
                )
            code, (low, high) = int(column.bin(np.array([number]))[0]), column.span
            if not low <= number <= high:
                logger.warning(
                    f"{column.name}={text} is outside the numbers that the network generates, "
                    f"{low:.10g} to {high:.10g}. The other columns are drawn as for the bin "
                    f"{column.states[code]}."
                )
            return code, number
    elif (code := column.code(value)) != UNKNOWN:
        return code, None
    if text in column.states:
        return column.states.index(text), None
    if column.missing and (value is None or value is pd.NA or text in ("", "nan")):
        return column.n_states - 1, None
    if isinstance(column, Numeric):
        raise KgmlError(
            f"{text!r} is not a number or bin of column {column.name!r}. Give one number, or one "
            f"of its bins: {'; '.join(column.states)}."
        )
    raise KgmlError(
        f"{text!r} is not a level of column {column.name!r}. {suggestion(text, column.states)}"
    )


def impossible(given: Mapping[str, object], error: ImpossibleEvidenceError) -> KgmlError:
    values = " and ".join(f"{name}={value}" for name, value in given.items())
    return KgmlError(f"No row can have {values}: {error}. Change or drop one of these values.")


class RowSource:
    """Draws from a network, given some values. Impossible ones are refused on construction."""

    def __init__(
        self, schema: Schema, tables: Tables, sampler: Sampler, given: Mapping[str, object]
    ) -> None:
        self._schema, self._tables, self._sampler = schema, tables, sampler
        found = {name: find_state(schema[name], value) for name, value in given.items()}
        self._numbers = {name: number for name, (_, number) in found.items() if number is not None}
        self._query = Query(tables, sampler, (), {name: code for name, (code, _) in found.items()})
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
