"""What a table needs from each kind of input, and the steps that they share."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pandas as pd
import pyarrow as pa

from kgml.data.formats.cells import ColumnSurvey
from kgml.errors import KgmlError

CHUNK_ROWS = 1 << 17
_CHUNK_CELLS = 1 << 22


@dataclass(frozen=True)
class Reading:
    """The names to give the columns, and the positions whose type is not left to a guess."""

    names: tuple[str, ...]
    text: frozenset[int] = frozenset()
    numbers: frozenset[int] = frozenset()


class Source(Protocol):
    name: str
    width: int

    @property
    def names(self) -> list[str] | None:
        """None for a file without a header."""

    @property
    def n_rows(self) -> int: ...

    @property
    def checksum(self) -> str: ...

    def chunks(self, reading: Reading) -> Iterator[pd.DataFrame]: ...

    def mostly_numbers(self) -> set[int]:
        """Positions of columns that are stored as text, but hold many numbers and few words."""


def chunk_rows(width: int) -> int:
    return min(CHUNK_ROWS, _CHUNK_CELLS // width)


def regroup(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    """Tables of `size` rows, so that the same rows give the same chunks in any format."""
    waiting: list[pa.Table] = []
    count = 0
    for table in tables:
        waiting.append(table)
        count += len(table)
        while count >= size:
            joined = pa.concat_tables(waiting)
            yield joined.slice(0, size).combine_chunks()
            waiting, count = [joined.slice(size)], count - size
    if count:
        yield pa.concat_tables(waiting).combine_chunks()


def to_frame(
    columns: Sequence[pa.ChunkedArray], names: Sequence[str], gaps: Collection[int]
) -> pd.DataFrame:
    """Integers and booleans are nullable at the positions in `gaps`, even in a chunk with none."""

    def series(position: int, column: pa.ChunkedArray) -> pd.Series:
        converted: pd.Series
        if position in gaps and (pa.types.is_integer(column.type) or column.type == pa.bool_()):
            nullable = str(column.type).capitalize().replace("Ui", "UI").replace("Bool", "boolean")
            converted = pd.Series(pd.api.types.pandas_dtype(nullable).__from_arrow__(column))  # type: ignore[union-attr]
        else:
            converted = column.to_pandas()
        return converted

    frame = {name: series(i, columns[i]) for i, name in enumerate(names)}
    return pd.DataFrame(frame, copy=False)


def require_numbers(source: str, name: str, survey: ColumnSurvey) -> None:
    if survey.words:
        word, row = min(survey.words.items(), key=lambda item: item[1])
        raise KgmlError(
            f"{source}, column {name!r}, row {row + 1}: {word[:60]!r} is not a number. Correct "
            f"it, pass --missing {word[:60]!r} if it marks a missing value, or train with "
            f"--categorical {name!r} if the column holds categories."
        )
    if len(survey.misfits) == 2:
        raise KgmlError(
            f"{source}, column {name!r} has both decimal points ({survey.misfits[',']!r}) and "
            f"decimal commas ({survey.misfits['.']!r}). Use one of them throughout."
        )
