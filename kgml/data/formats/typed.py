"""What the inputs that bring their own types share: frames, Parquet, Stata and SPSS."""

import logging
from abc import abstractmethod
from collections.abc import Iterator

import pandas as pd
import pyarrow as pa

from kgml.data.dates import in_days
from kgml.data.formats.cells import ColumnSurvey
from kgml.data.formats.source import Source
from kgml.data.markers import BLANKS, Missing
from kgml.data.options import Reading
from kgml.errors import KgmlError

log = logging.getLogger(__name__)

NESTED = "{}, column {!r} holds lists or records. Drop it, or flatten it."
_TEXT = {pa.string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.binary_view()}


class TypedSource(Source):
    """Values are kept as they are, except for blanks, durations and numbers stored as text."""

    categories: frozenset[int] = frozenset()  # positions of text that the input declares as levels

    @abstractmethod
    def _frames(self, reading: Reading) -> Iterator[pd.DataFrame]: ...

    def mostly_numbers(self, reading: Reading) -> set[int]:
        """Here someone chose to store text, so a few codes such as A12 make it codes throughout.

        Only a plain word among fractions, such as "unknown" beside 12.50, is taken for a slip.
        """
        surveys: dict[int, ColumnSurvey] = {}
        for number, frame in enumerate(self._frames(reading)):
            if number == 0:
                kinds = enumerate(frame.dtypes)
                texts = {i for i, kind in kinds if pd.api.types.is_string_dtype(kind)}
                surveys = {i: ColumnSurvey(reading.missing[i]) for i in texts - self.categories}
            for i, survey in surveys.items():
                survey.add(_cells(frame.iloc[:, i]), number * self.chunk_rows)
            surveys = {i: survey for i, survey in surveys.items() if survey.mostly_numbers}
            if not surveys:
                break
        numbers = set()
        for i, survey in surveys.items():
            has_codes = any(character.isdigit() for word in survey.words for character in word)
            if not survey.words or (survey.marks and not has_codes):
                numbers.add(i)
            elif i not in reading.text:
                log.info(
                    "%s, column %r is text, and holds %r, so its numbers are read as codes too "
                    "(see --numeric and --missing).",
                    *(self.name, reading.names[i], min(survey.words)[:60]),
                )
        return numbers

    def chunks(self, reading: Reading) -> Iterator[pd.DataFrame]:
        for number, frame in enumerate(self._frames(reading)):
            for i, (_, values) in enumerate(() if reading.copied else frame.items()):
                if values.dtype.kind == "m" and i not in reading.text:
                    log.info("Durations in column %r are read as days.", reading.names[i])
                    frame.isetitem(i, in_days(values).array)
                elif i in reading.numbers and values.dtype.kind not in "biuf":
                    row = self.first_row + number * self.chunk_rows
                    survey, cells = _survey(values, reading.missing[i], row)
                    survey.require_numbers(self.name, reading.names[i])
                    numbers = survey.read(cells, survey.decimal or ".")
                    frame.isetitem(i, numbers.cast(pa.float64(), safe=False).to_numpy(False))
                elif values.dtype.kind == "O":
                    masked = BLANKS.mask(values)
                    if masked is not values:
                        frame.isetitem(i, masked.array)
            yield frame


def plain_type(kind: pa.DataType, source: object, column: str) -> pa.DataType:
    """One Arrow type for all the ways to store text, and none that pandas handles badly."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if pa.types.is_nested(kind):
        raise KgmlError(NESTED.format(source, column))
    if kind == pa.float16():
        return pa.float64()
    return pa.large_string() if kind in _TEXT else kind


def _cells(values: pd.Series) -> pa.Array:
    return pa.table({"cells": values.astype("string")})[0].combine_chunks()


def _survey(values: pd.Series, missing: Missing, row: int) -> tuple[ColumnSurvey, pa.Array]:
    survey = ColumnSurvey(missing)
    return survey, survey.add(_cells(values), row)
