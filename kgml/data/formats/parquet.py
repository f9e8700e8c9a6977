"""A Parquet file, or a folder of parts, which may have partitions and a Delta log."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, reduce
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from kgml.data.formats.source import regroup, to_frame
from kgml.data.formats.streams import open_bytes, reading_errors
from kgml.data.formats.typed import NESTED, TypedSource
from kgml.data.options import Reading
from kgml.data.spellings import EXACT_INTEGERS
from kgml.errors import KgmlError

_TEXT = dict.fromkeys([pa.string(), pa.binary(), pa.large_binary()], pa.large_string())


class ParquetSource(TypedSource):
    def __init__(self, path: Path) -> None:
        parts = _parts(path) if path.is_dir() else [path]
        keys = _keys([part.relative_to(path).parent for part in parts])
        self._keys_of = {
            part: ds.get_partition_keys(keys.parse(f"/{part.relative_to(path).as_posix()}"))
            for part in parts
        }
        schemas, self.gaps = [], set(keys.schema.names)
        for part in parts:
            with _opened(part) as file:
                self.count += file.metadata.num_rows
                self.gaps |= _columns_with_gaps(file.metadata)
                schemas.append(_plain(file.schema_arrow, path))
            if odd := set(schemas[0].names) ^ set(schemas[-1].names):
                raise KgmlError(f"{part} and {parts[0]} differ in column {min(odd)!r}. Mend one.")
        try:
            own = reduce(lambda *two: pa.unify_schemas(two, promote_options="permissive"), schemas)
        except pa.ArrowException as error:
            raise KgmlError(f"The parts in {path} disagree on a type: {error}.") from error
        self.schema = pa.schema([*own, *(key for key in keys.schema if key.name not in own.names)])
        super().__init__(str(path), [*map(str.strip, self.schema.names)], len(self.schema), parts)

    def _tables(self, names: list[str] | None = None) -> Iterator[pa.Table]:
        schema = pa.schema(map(self.schema.field, names)) if names else self.schema
        for part, keys in self._keys_of.items():
            with _opened(part) as file:
                for rows in map(pa.table, file.iter_batches(self.chunk_rows, columns=names)):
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


def _parts(folder: Path) -> list[Path]:
    """In natural order, so that part-2 comes before part-10."""
    named = (part.relative_to(folder).as_posix() for part in folder.rglob("*") if part.is_file())
    found = {x for x in named if re.fullmatch(r"(?i)([^._][^/]*/)*[^._][^/]*\.(parquet|pq)", x)}
    live = _delta_parts(folder) if (folder / "_delta_log").exists() else found
    iceberg_or_hudi = any(folder.glob("metadata/*.metadata.json")) or (folder / ".hoodie").exists()
    if live is None or live - found or iceberg_or_hudi:
        raise KgmlError(
            f"{folder} is a Delta, Iceberg or Hudi table, and kgml cannot tell which of its rows "
            "were deleted. Export its current version as plain Parquet."
        )
    if not live:
        raise KgmlError(f"{folder} is a folder with no .parquet files. Name a file in it.")
    order = sorted(live, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    return [folder / name for name in order]


def _delta_parts(folder: Path) -> set[str] | None:
    """The parts added and not removed. None if commits are gone, or it takes a newer reader."""
    commits, live = sorted(folder.glob(f"_delta_log/{'[0-9]' * 20}.json")), set[str]()
    with reading_errors(folder, ValueError, KeyError):
        for commit in commits:
            actions = [json.loads(line) for line in commit.read_bytes().splitlines() if line]
            if any(a["protocol"]["minReaderVersion"] > 1 for a in actions if "protocol" in a):
                return None
            live -= {unquote(action["remove"]["path"]) for action in actions if "remove" in action}
            live |= {unquote(action["add"]["path"]) for action in actions if "add" in action}
    return live if commits and int(commits[-1].stem) == len(commits) - 1 else None


def _keys(folders: list[Path]) -> Any:
    """The columns that are kept in folders' names, as in year=2024. Codes such as 01 stay text."""
    pairs = [name.split("=", 1) for folder in folders for name in folder.parts if "=" in name]
    text = {key for key, x in pairs if not re.fullmatch(r"0|-?[1-9]\d{0,17}|__HIVE_\w+", x)}
    kinds = {key: pa.large_string() if key in text else pa.int64() for key, _ in pairs}
    return ds.HivePartitioning(pa.schema(kinds))


def _plain(schema: pa.Schema, path: Path) -> pa.Schema:
    """Without pandas' unnamed index, and with types that are the same in every chunk."""
    fields = []
    for field in (field for field in schema if not field.name.startswith("__index_level_")):
        kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
        if pa.types.is_nested(kind):
            raise KgmlError(NESTED.format(path, field.name))
        fields.append((field.name, pa.float64() if kind == pa.float16() else _TEXT.get(kind, kind)))
    return pa.schema(fields)


def _columns_with_gaps(metadata: Any) -> set[str]:
    groups = (metadata.row_group(i) for i in range(metadata.num_row_groups))
    pieces = (g.column(i) for g in groups if g.num_rows for i in range(g.num_columns))
    return {p.path_in_schema for p in pieces if not p.statistics or p.statistics.null_count != 0}
