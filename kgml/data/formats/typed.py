"""Inputs that bring their own types: DataFrames, Parquet files and folders of Parquet parts."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from kgml.data.formats.cells import ColumnSurvey
from kgml.data.formats.layout import check_width
from kgml.data.formats.source import Reading, chunk_rows, regroup, require_numbers, to_frame
from kgml.data.formats.streams import checksum_of, open_bytes
from kgml.errors import KgmlError

_BLANKS = ("", " ", "?", " ?")  # as pandas leaves them when it reads a text file


class TypedSource(ABC):
    """Values are kept as they are, except for markers of gaps and numbers stored as text."""

    def __init__(self, name: str, names: list[str], missing: tuple[str, ...]) -> None:
        if not names:
            raise KgmlError(f"{name} is empty: it has no columns.")
        check_width(name, len(names))
        self.name, self.names, self.width, self.missing = name, names, len(names), missing

    @abstractmethod
    def _frames(self, names: tuple[str, ...]) -> Iterator[pd.DataFrame]: ...

    def _surveyed(self, values: pd.Series, first_row: int) -> tuple[pa.Array, ColumnSurvey]:
        cells = pa.array(values.astype("string"), pa.string())
        survey = ColumnSurvey(self.missing)
        survey.add(cells, first_row)
        return cells, survey

    def mostly_numbers(self) -> set[int]:
        first = next(self._frames(tuple(map(str, range(self.width)))), pd.DataFrame())
        return {
            position
            for position, (_, values) in enumerate(first.items())
            if pd.api.types.is_string_dtype(values.dtype)
            # The first few cells show most text columns for what they are.
            and not self._surveyed(values.iloc[:100], 0)[1].wordy
            and self._surveyed(values, 0)[1].mostly_numbers
        }

    def chunks(self, reading: Reading) -> Iterator[pd.DataFrame]:
        start = 0
        for frame in self._frames(reading.names):
            for position, name in enumerate(reading.names):
                if self.missing:
                    frame[name] = _without(frame[name], self.missing)
                if position in reading.text and frame[name].dtype.kind == "O":
                    frame[name] = _without(frame[name], _BLANKS)
                if position in reading.numbers and frame[name].dtype.kind not in "biuf":
                    cells, survey = self._surveyed(frame[name], start)
                    require_numbers(self.name, name, survey)
                    numbers = survey.as_numbers(cells, survey.decimal or ".")
                    frame[name] = numbers.cast(pa.float64(), safe=False).to_numpy(False)
            start += len(frame)
            yield frame


def _without(values: pd.Series, markers: tuple[str, ...]) -> pd.Series:
    if values.dtype.kind not in "iuf":
        marked = values.isin(markers) if values.dtype.kind == "O" else None
        return values if marked is None or not marked.any() else values.mask(marked)
    numbers = pd.to_numeric(pd.Series(markers), errors="coerce").dropna()
    if numbers.empty:
        return values
    return (values if values.dtype.kind == "f" else values.astype("Int64")).mask(
        values.isin(numbers)
    )


class FrameSource(TypedSource):
    def __init__(self, frame: pd.DataFrame, name: str, missing: tuple[str, ...]) -> None:
        super().__init__(name, [str(column).strip() for column in frame.columns], missing)
        self.frame, self.n_rows = frame.infer_objects(), len(frame)
        for position, (column, values) in enumerate(self.frame.items()):
            if values.dtype != object:
                continue
            kind = pd.api.types.infer_dtype(values)
            if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
                self.frame.isetitem(position, values.astype("Float64").to_numpy(float))
            elif kind.startswith("mixed") and not values.map(pd.api.types.is_hashable).all():
                raise KgmlError(_nested(name, str(column)))

    @cached_property
    def checksum(self) -> str:
        rows = pd.util.hash_pandas_object(self.frame, index=False).to_numpy()
        return hashlib.sha256(repr(self.names).encode() + rows.tobytes()).hexdigest()

    def _frames(self, names: tuple[str, ...]) -> Iterator[pd.DataFrame]:
        size = chunk_rows(self.width)
        for start in range(0, self.n_rows, size):
            yield self.frame.iloc[start : start + size].set_axis(list(names), axis="columns")


def _nested(source: str, column: str) -> str:
    return f"{source}, column {column!r} holds lists or records. Drop it, or flatten it."


class ParquetSource(TypedSource):
    def __init__(self, path: Path, missing: tuple[str, ...]) -> None:
        self.parts = _parts(path) if path.is_dir() else [path]
        self.n_rows = 0
        self.gaps: set[str] = set()
        schemas: list[pa.Schema] = []
        for part in self.parts:
            with _open_part(part) as file:
                schemas.append(_plain_schema(file.schema_arrow, part))
                self.n_rows += file.metadata.num_rows
                self.gaps |= _columns_with_gaps(file.metadata)
            if odd := set(schemas[0].names) ^ set(schemas[-1].names):
                raise KgmlError(
                    f"{part} and {self.parts[0]} differ in column {min(odd)!r}. "
                    "All the parts in a folder need the same columns."
                )
        try:
            several = len(schemas) > 1
            self.schema = (
                pa.unify_schemas(schemas, promote_options="permissive") if several else schemas[0]
            )
        except pa.ArrowException as error:
            raise KgmlError(f"The parts in {path} disagree on a type: {error}.") from error
        super().__init__(str(path), [name.strip() for name in self.schema.names], missing)

    @cached_property
    def checksum(self) -> str:
        return checksum_of(self.parts)

    def _tables(self) -> Iterator[pa.Table]:
        for part in self.parts:
            with _open_part(part) as file:
                # Arrow holds on to what it has read until the iterator ends, so take one group.
                for group in range(file.num_row_groups):
                    for batch in file.iter_batches(chunk_rows(self.width), row_groups=[group]):
                        table = pa.Table.from_batches([batch]).select(self.schema.names)
                        yield table.cast(self.schema, safe=False)

    def _frames(self, names: tuple[str, ...]) -> Iterator[pd.DataFrame]:
        gaps = {i for i, name in enumerate(self.schema.names) if name in self.gaps}
        for table in regroup(self._tables(), chunk_rows(self.width)):
            yield to_frame(table.columns, names, gaps)


def _parts(folder: Path) -> list[Path]:
    """In natural order, so that part-2 comes before part-10."""
    found = [
        part
        for part in folder.rglob("*")
        if part.is_file()
        and part.suffix.lower() in (".parquet", ".pq")
        and not any(name.startswith((".", "_")) for name in part.relative_to(folder).parts)
    ]
    if not found:
        raise KgmlError(f"{folder} is a folder with no .parquet files. Name a file in it.")
    if keyed := next((p for p in found if "=" in str(p.parent.relative_to(folder))), None):
        raise KgmlError(
            f"{folder} keeps a column in its folder names ({keyed.parent.name}), which kgml does "
            "not read. Save the parts with that column inside them."
        )
    return sorted(found, key=lambda p: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(p)))


@contextmanager
def _open_part(path: Path) -> Iterator[pq.ParquetFile]:
    with open_bytes(path) as stream:
        try:
            yield pq.ParquetFile(stream, buffer_size=1 << 16, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise KgmlError(f"{path} is damaged or cut short ({error}). Copy it again.") from error


def _plain_schema(schema: pa.Schema, path: Path) -> pa.Schema:
    """Without pandas' unnamed index, and with types that are the same in every chunk."""
    fields = []
    for field in schema:
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if pa.types.is_nested(kind):
            raise KgmlError(_nested(str(path), field.name))
        if pa.types.is_decimal(kind) or kind == pa.float16():
            kind = pa.float64()
        elif kind in (pa.string(), pa.binary(), pa.large_binary()):
            kind = pa.large_string()
        if not field.name.startswith("__index_level_"):
            fields.append(pa.field(field.name, kind))
    return pa.schema(fields)


def _columns_with_gaps(metadata: pq.FileMetaData) -> set[str]:
    groups = (metadata.row_group(i) for i in range(metadata.num_row_groups))
    pieces = (group.column(i) for group in groups for i in range(group.num_columns))
    return {
        piece.path_in_schema
        for piece in pieces
        if piece.num_values and (piece.statistics is None or piece.statistics.null_count != 0)
    }
