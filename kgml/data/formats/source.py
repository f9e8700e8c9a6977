"""What a table needs from each kind of input, and the steps that they share."""

import hashlib
import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd
import pyarrow as pa

from kgml.data.options import Reading
from kgml.errors import KgmlError

MAX_COLUMNS = 10_000
CHUNK_ROWS = 1 << 17
MEMORY_BYTES = 64 << 20
DISK_BYTES = 4 << 30  # the temporary folder may itself be in memory
_CHUNK_CELLS = 1 << 22
_INTEGERS = [f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64)]
_NULLABLE = {pa.type_for_alias(name): pd.api.types.pandas_dtype(name) for name in _INTEGERS}
_NULLABLE[pa.bool_()] = pd.BooleanDtype()


class Source(ABC):
    count = 0  # of rows, where the format tells it without a reading
    first_row = 0  # the place of its first row in the table: see `around`
    declared_weight: int | None = None  # the position of the column that weighs the rows

    def __init__(self, name: str, names: list[str] | None, width: int, parts: list[Path]) -> None:
        """`names` is None for a file without a header."""
        check_width(name, width)
        self.name, self.names, self.width, self.parts = name, names, width, parts
        self.chunk_rows = min(CHUNK_ROWS, _CHUNK_CELLS // width)

    def declared_levels(self, position: int) -> tuple[str, ...]:
        """A column's levels from low to high, if the input declares an order."""
        return ()

    def value_labels(self, position: int, *, apart: bool = True) -> dict[str, str]:
        """The level that each of a column's codes stands for, if the input declares any.

        Codes that share a label are kept `apart`, as "Central (11)" and "Central (21)".
        """
        return {}

    @cached_property
    def checksum(self) -> str:
        """SHA-256 of the parts' bytes, one after another."""
        digest = hashlib.sha256()
        for path in self.parts:
            with path.open("rb") as stream:
                hashlib.file_digest(stream, lambda: digest)
        return digest.hexdigest()

    def n_rows(self, reading: Reading) -> int:
        return self.count

    def around(self, rows: range) -> Self:
        """A source of at least these rows, which is smaller where the format can skip the rest."""
        return self

    @abstractmethod
    def chunks(self, reading: Reading) -> Iterator[pd.DataFrame]: ...

    @abstractmethod
    def mostly_numbers(self, reading: Reading) -> set[int]:
        """Positions of columns that are stored as text, but hold many numbers and few words."""


def check_width(name: str, width: int) -> None:
    if not 0 < width <= MAX_COLUMNS:
        fix = f"and the limit is {MAX_COLUMNS:,}. Keep fewer" if width else "so it is empty"
        raise KgmlError(f"{name} has {width:,} columns, {fix}.")


def regroup(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Tables of `size` rows, so that the same rows give the same chunks in any format."""
    waiting = None
    for table in tables:
        waiting = table if waiting is None else pa.concat_tables([waiting, table])
        while len(waiting) >= size:
            yield waiting[:size].combine_chunks()
            waiting = waiting[size:]
    if waiting:
        yield waiting.combine_chunks()


class Spool:
    """Chunks that are costly to make, kept for later passes: in memory, then in a nameless file.

    If they outgrow `DISK_BYTES` or the space that is still free, each pass calls `make` again.
    """

    def __init__(self, make: Callable[[], Iterator[pa.Table]]) -> None:
        self.make, self.n_rows, self._starts = make, 0, list[int]()
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, columns: list[pa.Array]) -> None:
        chunk = pa.record_batch(columns, [""] * len(columns))
        self.n_rows += len(chunk)
        room = min(DISK_BYTES, shutil.disk_usage(tempfile.gettempdir()).free)
        if self._file.closed or self._file.tell() + chunk.nbytes > room:
            return self._file.close()
        self._starts.append(self._file.tell())
        with pa.ipc.new_stream(self._file, chunk.schema) as writer:
            writer.write(chunk)

    def __iter__(self) -> Iterator[list[pa.Array]]:
        if self._file.closed:
            yield from ([column.chunk(0) for column in rows.columns] for rows in self.make())
        for start in () if self._file.closed else self._starts:
            self._file.seek(start)  # two passes may take turns
            yield pa.ipc.open_stream(self._file).read_next_batch().columns


def to_frame(columns: Sequence[pa.Array], gaps: Collection[int]) -> pd.DataFrame:
    """Integers and booleans are nullable at the positions in `gaps`, even in a chunk with none."""
    types = {i: _NULLABLE.get for i in gaps if columns[i].type in _NULLABLE}
    series = {i: column.to_pandas(types_mapper=types.get(i)) for i, column in enumerate(columns)}
    return pd.DataFrame(series, copy=False)
