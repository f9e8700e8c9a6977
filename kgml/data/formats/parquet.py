"""A Parquet file, a folder of parts with or without partitions, or a Delta table."""

import copy
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, reduce
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, Self
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from kgml.data.formats.source import regroup, to_frame
from kgml.data.formats.streams import file_format, open_bytes, reading_errors
from kgml.data.formats.typed import TypedSource, plain_type
from kgml.data.options import Reading
from kgml.data.spellings import EXACT_INTEGERS, spelling
from kgml.errors import KgmlError
from kgml.extras import extra


class Parts(NamedTuple):
    keys: dict[Path, dict[str, Any]]  # each file, in order, with the values of its partition
    key_schema: pa.Schema
    schema: pa.Schema | None = None  # of the whole table, where a log declares it


class RowGroup(NamedTuple):
    part: Path
    place: int  # in its part
    rows: range  # in the table


class ParquetSource(TypedSource):
    def __init__(self, path: Path) -> None:
        found = _find_parts(path)
        self._keys_of, parts = found.keys, list(found.keys)
        if not parts:
            raise KgmlError(f"{path} is a folder with no .parquet files in use. Name a file in it.")
        schemas, self.gaps = [], set(found.key_schema.names)
        self._row_groups: list[RowGroup] = []
        for part in parts:
            with _opened(part) as file:
                for place in range(file.metadata.num_row_groups):
                    start, self.count = (
                        self.count,
                        self.count + file.metadata.row_group(place).num_rows,
                    )
                    self._row_groups.append(RowGroup(part, place, range(start, self.count)))
                self.gaps |= _columns_with_gaps(file.metadata)
                schemas.append(file.schema_arrow)
        if found.schema is None:
            own = _shared_schema([_plain(schema, path) for schema in schemas], parts, path)
            keys = (key for key in found.key_schema if key.name not in own.names)
            self.schema = pa.schema([*own, *keys])
        else:  # a column that was added later is empty in the earlier parts
            self.schema = _plain(found.schema, path)
            self.gaps |= {x for each in schemas for x in set(self.schema.names) - set(each.names)}
        super().__init__(str(path), [*map(str.strip, self.schema.names)], len(self.schema), parts)
        self._dictionaries = {
            self.schema.names.index(field.name): field.type
            for field in schemas[0]
            if pa.types.is_dictionary(field.type) and field.name in self.schema.names
        }
        self.categories = frozenset(self._dictionaries)

    def declared_levels(self, position: int) -> tuple[str, ...]:
        """Each row group has a dictionary. One that holds all the levels gives the order."""
        if position not in self._dictionaries or not self._dictionaries[position].ordered:
            return ()
        orders = set[tuple[str, ...]]()
        for part in self.parts:
            with _opened(part) as file:
                for rows in file.iter_batches(columns=[self.schema.names[position]]):
                    if pa.types.is_dictionary(rows[0].type):
                        orders.add(tuple(map(spelling, rows[0].dictionary.to_pylist())))
        whole = max(orders, key=len, default=())
        agree = all(tuple(x for x in whole if x in order) == order for order in orders)
        return whole if agree else ()

    def around(self, rows: range) -> Self:
        if len(rows) == self.count:
            return self
        _ = self._decimals  # their types follow the whole table
        found = copy.copy(self)
        found._row_groups = [
            group
            for group in self._row_groups
            if group.rows.start < rows.stop and rows.start < group.rows.stop
        ]
        found.first_row = found._row_groups[0].rows.start if found._row_groups else rows.start
        return found

    def _tables(self, names: list[str] | None = None) -> Iterator[pa.Table]:
        schema = pa.schema(map(self.schema.field, names)) if names else self.schema
        for part, groups in groupby(self._row_groups, key=lambda group: group.part):
            keys, places = self._keys_of[part], [group.place for group in groups]
            with _opened(part) as file:
                for rows in map(pa.table, file.iter_batches(self.chunk_rows, places, names)):
                    for name in set(schema.names) - set(rows.column_names):
                        rows = rows.append_column(name, pa.repeat(keys.get(name), len(rows)))
                    yield rows.select(schema.names).cast(schema)

    @cached_property
    def _decimals(self) -> dict[int, pa.DataType]:
        """Decimals are floats, but for whole ones that floats would merge: a database's keys."""
        kinds = {}
        for i, (name, kind) in enumerate(zip(self.schema.names, self.schema.types, strict=True)):
            if pa.types.is_decimal(kind):
                sizes = (pc.max(pc.abs(rows[0])).as_py() or 0 for rows in self._tables([name]))
                long = not kind.scale and max(sizes) >= EXACT_INTEGERS
                kinds[i] = pa.string() if long else pa.float64()
        return kinds

    def _frames(self, reading: Reading) -> Iterator[pd.DataFrame]:
        gaps = {i for i, name in enumerate(self.schema.names) if name in self.gaps}
        for rows in regroup(self._tables(), self.chunk_rows):
            columns = rows.columns
            for i in self._decimals.keys() - reading.copied:  # text gives the nearest float
                columns[i] = columns[i].cast(pa.string()).cast(self._decimals[i])
            yield to_frame(columns, gaps)


@contextmanager
def _opened(part: Path) -> Iterator[Any]:
    """Arrow's datasets would decode a whole row group at once, however large. This does not."""
    with open_bytes(part) as stream, reading_errors(part, pa.ArrowException, OSError, KeyError):
        packed = not isinstance(stream, io.BufferedReader)
        source = pa.py_buffer(stream.read()) if packed else pa.OSFile(str(part))
        # In nanoseconds, the default for Spark's timestamps, the year 9999 would wrap round.
        yield pq.ParquetFile(
            source, coerce_int96_timestamp_unit="us", pre_buffer=False, buffer_size=2**18
        )


def _find_parts(path: Path) -> Parts:
    if not path.is_dir():
        return Parts({path: {}}, pa.schema([]))
    is_delta = (path / "_delta_log").exists()
    if not is_delta and (any(path.glob("metadata/*.metadata.json")) or (path / ".hoodie").exists()):
        raise KgmlError(
            f"{path} is an Iceberg or Hudi table, and kgml cannot tell which of its rows were "
            "deleted. Export its current version as plain Parquet."
        )
    files = SubTreeFileSystem(str(path.resolve()), LocalFileSystem())
    with reading_errors(path, pa.ArrowException):
        return _delta_parts(path, files) if is_delta else _hive_parts(path, files)


def _hive_parts(folder: Path, files: Any) -> Parts:
    """Columns may be kept in folders' names, as in year=2024."""
    listed = ds.dataset("", pa.schema([]), "parquet", files).files
    # Hive gives its parts no extension. One that is damaged must not be passed over.
    names = [
        name
        for name in listed
        if name.lower().endswith((".parquet", ".pq")) or _is_bare_part(folder / name)
    ]
    segments = (segment for name in names for segment in name.split("/")[:-1] if "=" in segment)
    # Read as text, since Arrow would take the code 01 for the number 1.
    as_text = pa.schema({unquote(x.partition("=")[0]): pa.large_string() for x in segments})
    partitioning = ds.HivePartitioning(as_text)
    keys = _keys(folder, ds.dataset(names, as_text, "parquet", files, partitioning))

    def kind(key: str) -> pa.DataType:
        values = (own[key] for own in keys.values() if own.get(key) is not None)
        whole = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", value) for value in values)
        return pa.int64() if whole else pa.large_string()

    return Parts(keys, pa.schema({key: kind(key) for key in as_text.names}))


def _is_bare_part(path: Path) -> bool:
    return not path.suffix and file_format(path) == "Parquet"


def _delta_parts(folder: Path, files: Any) -> Parts:
    deltalake = extra("deltalake", f"{folder} is a Delta table, and reading it")
    try:
        dataset = deltalake.DeltaTable(folder.resolve()).to_pyarrow_dataset(filesystem=files)
    except deltalake.exceptions.DeltaError as error:
        raise KgmlError(
            f"Cannot read the Delta table {folder}. Export its current version as plain Parquet. "
            f"deltalake says: {str(error).splitlines()[0]}"
        ) from error
    keys = _keys(folder, dataset)
    outside = [part for part in keys if ".." in part.relative_to(folder).parts]
    if outside:
        raise KgmlError(f"The Delta table {folder} has a part outside it: {outside[0]}. Export it.")
    partitions = {name for own in keys.values() for name in own}
    return Parts(keys, pa.schema(map(dataset.schema.field, partitions)), dataset.schema)


def _keys(folder: Path, dataset: Any) -> dict[Path, dict[str, Any]]:
    """In natural order, so that part-2 comes before part-10."""

    def padded(fragment: Any) -> str:
        return re.sub(r"\d+", lambda number: number[0].zfill(20), fragment.path)

    return {
        folder / fragment.path.lstrip("/"): ds.get_partition_keys(fragment.partition_expression)
        for fragment in sorted(dataset.get_fragments(), key=padded)
    }


def _shared_schema(schemas: list[pa.Schema], parts: list[Path], path: Path) -> pa.Schema:
    for part, schema in zip(parts, schemas, strict=True):
        odd = set(schemas[0].names) ^ set(schema.names)
        if odd:
            raise KgmlError(
                f"{part} and {parts[0]} differ in column {min(odd)!r}. Give all the parts the same "
                "columns."
            )
    try:
        return reduce(lambda *two: pa.unify_schemas(two, promote_options="permissive"), schemas)
    except pa.ArrowException as error:
        raise KgmlError(f"The parts in {path} disagree on a type: {error}.") from error


def _plain(schema: pa.Schema, path: Path) -> pa.Schema:
    """Without pandas' unnamed index, and with types that are the same in every chunk."""
    fields = (field for field in schema if not field.name.startswith("__index_level_"))
    return pa.schema([(field.name, plain_type(field.type, path, field.name)) for field in fields])


def _columns_with_gaps(metadata: Any) -> set[str]:
    groups = (metadata.row_group(i) for i in range(metadata.num_row_groups))
    pieces = (g.column(i) for g in groups if g.num_rows for i in range(g.num_columns))
    return {p.path_in_schema for p in pieces if not p.statistics or p.statistics.null_count != 0}
