"""The one door through which every table comes in."""

import logging
import os
from collections.abc import (
    Callable,
    Collection,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
    Set,
    ValuesView,
)
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from kgml.data.columns import UNKNOWN, Categorical, Column
from kgml.data.formats.frames import ArrowStream, FrameSource, HeldColumns
from kgml.data.formats.readers import column_names, open_file
from kgml.data.formats.source import Source
from kgml.data.formats.streams import existing
from kgml.data.options import CommandOptions, Reading, ReadOptions, without_column
from kgml.data.readers import Readers
from kgml.data.saving import shown_name
from kgml.data.schema import fit_categorical
from kgml.data.spellings import find_name, numbered, spelling
from kgml.errors import KgmlError, suggestion

if TYPE_CHECKING:
    from typing_extensions import TypeIs

__all__ = ["ReadOptions", "Table", "TableLike", "is_one_table", "open_table"]

log = logging.getLogger(__name__)

AnyColumn = TypeVar("AnyColumn", bound=Column)


class Table:
    """Rows that can be read again and again, in chunks whose columns keep their types."""

    def __init__(self, source: Source, options: ReadOptions, reading: Reading) -> None:
        self._source, self._options, self._reading = source, options, reading
        self._recodings: dict[int, pd.Series] = {}
        self._constants: tuple[str, ...] = ()
        self.readers = Readers()
        self.name = shown_name(source.name)

    def __repr__(self) -> str:
        return f"<Table {self.name}: {self._source.width} columns>"

    @cached_property
    def columns(self) -> list[str]:
        return [*self._own_columns, *self._constants]

    @cached_property
    def _own_columns(self) -> list[str]:
        names, width = self._reading.names, self._source.width
        if len(names) != width:
            raise KgmlError(
                f"--columns gives {len(names)} names, but {self.name} has {width} columns. "
                "Give one name for each."
            )
        first: dict[str, int] = {}
        for position, name in enumerate(names):
            if first.setdefault(name, position) != position:
                raise KgmlError(
                    f"{self.name} has two columns named {name!r} (columns {first[name] + 1} and "
                    f"{position + 1}). Rename or remove one."
                )
        return list(names)

    @property
    def n_rows(self) -> int:
        count = self.columns and self._source.n_rows(self._reading)
        if not count:
            raise KgmlError(f"{self.name} is empty: it has column names but no rows.")
        return count

    @property
    def checksum(self) -> str:
        return self._source.checksum

    @property
    def declared_weight(self) -> str | None:
        """The column that the file says weighs its rows: SPSS's WEIGHT BY, or Stata's svyset."""
        position = self._source.declared_weight
        return None if position is None else self.columns[position]

    def declared_levels(self, name: str) -> tuple[str, ...]:
        """The levels of an ordered scale from low to high, spelt as cells are, or none.

        An ordered pandas Categorical, an ordered Arrow dictionary and the value labels of SPSS or
        Stata declare an order. Levels that no row has are included. Codes for no answer, such as
        9 "Refused", are no part of a scale and are left out.
        """
        position = self.columns.index(self.column(name))
        if position in self._recodings or name in self._constants:
            return ()
        return self._source.declared_levels(position)

    def value_labels(self, name: str) -> dict[str, str]:
        """The level that each code of an SPSS or Stata column stands for."""
        position = self.columns.index(self.column(name))
        return dict(self._reading.labels.get(position) or self._source.value_labels(position))

    def knowing_codes(self, columns: Iterable[Column]) -> "Table":
        """For a frame of labels that was cut from another table: with that table's codes."""
        labels = {
            self.columns.index(column.name): dict(column.coded)
            for column in columns
            if isinstance(column, Categorical) and column.coded and column.name in self.columns
        }
        return self._read_as(replace(self._reading, labels=labels))

    def with_its_codes(self, column: AnyColumn) -> AnyColumn:
        """A column fitted to these rows, which then knows its levels by their codes too."""
        if not isinstance(column, Categorical) or column.name not in self.columns:
            return column
        labels = self.value_labels(column.name)
        # Where code 1 has the label "0" and code 2 the label "1", a 1 could be either.
        if any(labels.get(label, label) != label for label in labels.values()):
            return column
        return replace(column, coded=tuple(labels.items())) if labels else column

    def in_terms_of(self, columns: Iterable[Column]) -> "Table":
        """With codes in place of value labels, where the levels of `columns` are those codes.

        Codes that share a label are likewise one level, where `columns` has only that label.
        """
        chosen = dict(self._reading.labels)
        for column in columns:
            if isinstance(column, Categorical) and column.name in self.columns:
                position = self.columns.index(column.name)
                labels = self._source.value_labels(position)
                if labels:
                    merged = self._source.value_labels(position, apart=False)
                    ways = labels, merged, {code: code for code in labels}
                    chosen[position] = max(ways, key=partial(_count_levels, column))
        return self._read_as(replace(self._reading, labels=chosen))

    def spelt_like(self, first: "Table") -> "Table":
        """For rows that join those of `first`, where one table has codes and the other labels."""
        shared = set(self.columns) & set(first.columns)
        differ = [x for x in shared if bool(self.value_labels(x)) != bool(first.value_labels(x))]
        if not differ:
            return self
        rows = next(first.chunks())
        text = sorted(name for name in differ if rows[name].dtype.kind == "O")
        table = self.in_terms_of(fit_categorical(name, rows[name]) for name in text)
        columns = (first.with_its_codes(Categorical(name, ())) for name in text)
        coded = {column.name: dict(column.coded) for column in columns if column.coded}
        if coded:
            cells = pd.concat(chunk[list(coded)].drop_duplicates() for chunk in table.chunks())
        for name, labels in coded.items():
            values = cells[name].dropna().unique().tolist()
            levels = [labels.get(text, text) for text in map(spelling, values)]
            table = table.recoded(name, pd.Series(levels, values))
        return table

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The rows in order, a bounded number at a time. The index is the row's position."""
        return self._chunks(range(self.n_rows))

    def own_chunks(self) -> Iterator[pd.DataFrame]:
        """Those of this one of its `readers`. Of Parquet, it reads only their row groups."""
        return self._chunks(self.readers.own_rows(self.n_rows))

    def read_by(self, readers: Readers) -> "Table":
        """`sample` and `distinct` then read only their own rows, and gather the others' results."""
        table = self._read_as(self._reading)
        table.readers = readers
        return table

    def _chunks(self, rows: range) -> Iterator[pd.DataFrame]:
        for chunk in self._numbered(self._reading, rows):
            for name, missing in zip(self._own_columns, self._reading.missing, strict=True):
                if missing.codes:
                    chunk[name] = missing.mask(chunk[name])
            for position, new in self._recodings.items():
                chunk[self.columns[position]] = chunk.iloc[:, position].map(new).astype("string")
            for name in self._constants:
                chunk[name] = 0.0
            yield chunk

    def copies(self, names: Sequence[str]) -> Iterator[pd.DataFrame]:
        """Some columns as they went in, chunk for chunk: NA, 1.50 and a missing code all stay."""
        reading = replace(self._reading, copied=frozenset(map(self.columns.index, names)))
        for chunk in self._numbered(reading, range(self.n_rows)) if names else ():
            yield chunk[list(names)]

    def _numbered(self, reading: Reading, rows: range) -> Iterator[pd.DataFrame]:
        source = self._source.around(rows)
        start = source.first_row
        for chunk in source.chunks(reading):
            chunk.columns = pd.Index(self._own_columns)
            chunk.index = pd.RangeIndex(start, start + len(chunk))
            start += len(chunk)
            if rows.start <= chunk.index.start and start <= rows.stop:
                yield chunk
            elif start > rows.start and chunk.index.start < rows.stop:
                yield chunk.loc[rows.start : rows.stop - 1].copy()

    def every_row(self) -> "Table":
        """With the rows that have nothing in any cell, for output that lines up with the file."""
        return self._read_as(replace(self._reading, every_row=True))

    def with_repeats_numbered(self, may_repeat: Callable[[str], bool]) -> "Table":
        """Two columns of one name are refused, unless this has told them apart."""
        names = self._reading.names
        own = (f"{x} {i}" if may_repeat(x) and x in names[:i] else x for i, x in enumerate(names))
        return self._read_as(replace(self._reading, names=tuple(own)))

    def renamed(self, old: str, new: str) -> "Table":
        """With the column `old` called `new`. Another column of that name gives way."""
        taken = self.find(new)
        names = {taken: f"{taken} (replaced)", old: new}
        own = tuple(names.get(name, name) for name in self._own_columns)
        return self._read_as(replace(self._reading, names=own))

    def recoded(self, name: str, new: pd.Series) -> "Table":
        """With each value of a column replaced by the text that `new` has for it."""
        table = self._read_as(self._reading)
        table._recodings = self._recodings | {self.columns.index(name): new}
        return table

    def with_constant(self, name: str) -> "Table":
        """With one more column, which is 0 in every row."""
        table = self._read_as(self._reading)
        table._constants = (*self._constants, name)
        return table

    def held(self, names: Sequence[str]) -> "Table":
        """Some columns, from one reading that stays in memory, with all that the file declares."""
        positions = [self.columns.index(name) for name in names]
        source = HeldColumns(self._whole[list(names)], self._source, positions, self.value_labels)
        missing = ReadOptions().missing_in(names)
        return Table(source, ReadOptions(), Reading(tuple(names), missing))

    @cached_property
    def _whole(self) -> pd.DataFrame:
        return self.frame()

    def _read_as(self, reading: Reading) -> "Table":
        table = Table(self._source, self._options, reading)
        table._recodings, table._constants = self._recodings, self._constants
        table.readers = self.readers
        return table

    def frame(self) -> pd.DataFrame:
        return pd.concat(self.chunks(), ignore_index=True)

    def sample(self, n: int, seed: int) -> pd.DataFrame:
        """`n` rows drawn evenly from the whole table, in its order and indexed by position."""
        chosen = None
        if n < self.n_rows:
            chosen = np.sort(np.random.default_rng(seed).choice(self.n_rows, n, replace=False))

        def drawn(chunk: pd.DataFrame) -> pd.DataFrame:
            if chosen is None:
                return chunk
            low, high = np.searchsorted(chosen, [chunk.index[0], chunk.index[-1] + 1])
            return chunk.take(chosen[low:high] - chunk.index[0])

        parts: list[pd.DataFrame] = self.readers.joined([*map(drawn, self.own_chunks())])
        return pd.concat(parts, ignore_index=chosen is None)

    def distinct(self, name: str, most: int) -> list[object]:
        """A column's values in their order of appearance. It stops once it has over `most`."""
        seen: dict[object, None] = {}
        for chunk in self.own_chunks():
            seen |= dict.fromkeys(chunk[name].dropna().unique()[: most + 1].tolist())
            if len(seen) > most:
                break
        return list(dict.fromkeys(self.readers.joined(list(seen))))

    def row_labels(self, positions: pd.Index) -> pd.Index:
        """What a DataFrame's own index calls the rows at these `positions`."""
        if isinstance(self._source, FrameSource):
            return self._source.given.index.take(positions.to_numpy())
        return positions

    def find(self, name: str) -> str | None:
        """The table's own spelling of `name`, letter case aside, if it has such a column."""
        return find_name(self.columns, name)

    def column(self, name: str) -> str:
        """Like `find`, but a column that is absent is an error."""
        found = self.find(name)
        if found is None:
            hint = suggestion(name, self.columns)
            if len(self.columns) == 1:
                hint += " If there should be more columns, name the delimiter with --delimiter."
            raise KgmlError(f"{self.name} has no column {name!r}. {hint}")
        return found

    def mostly_numbers(self) -> list[str]:
        """Columns stored as text that hold many different numbers, and few words or none."""
        names = self.columns
        return [names[position] for position in sorted(self._source.mostly_numbers(self._reading))]

    def empty_columns(self) -> set[str]:
        """Those with no value in any row. Their type says nothing about another table's."""
        empty = set(self.columns)
        for chunk in self.chunks():
            empty = {name for name in empty if chunk[name].isna().all()}
            if not empty:
                break
        return empty

    def aligned(
        self,
        names: Iterable[str],
        *,
        text: Iterable[str] = (),
        numbers: Iterable[str] = (),
        optional: str | None = None,
    ) -> "Table":
        """The same rows, lined up with another table or a model. Absent names are passed over.

        Args:
            names: A column that differs from one of these only in letter case takes its spelling.
            text: Columns of a text file that keep their exact spelling, such as 01 or 1.50.
            numbers: Columns that must hold numbers. A cell that does not is an error.
            optional: The column, usually the target, that a file without a header may lack.
        """
        names = list(names)
        own = list(self._reading.names)
        if self._source.names is None and optional is not None:
            own = self._without(optional, own, names)
        for name in set(names) - set(own):
            position = _position(own, name)
            if position is not None and own[position] not in names:
                own[position] = name

        def positions(wanted: Iterable[str]) -> frozenset[int]:
            found = (_position(own, name) for name in wanted)
            return frozenset(position for position in found if position is not None)

        as_text, as_numbers = positions(text), positions(numbers)
        reading = replace(
            self._reading,
            names=tuple(own),
            missing=self._options.missing_in(own),
            text=self._reading.text - as_numbers | as_text,
            numbers=self._reading.numbers - as_text | as_numbers,
        )
        return self._read_as(reading)

    def _without(self, optional: str, own: list[str], names: Collection[str]) -> list[str]:
        """The names of a headerless file that is one column short, because it lacks `optional`."""
        width = self._source.width
        if own == [numbered(position) for position in range(width)] and numbered(width) in names:
            own = [*own, numbered(width)]
        position = _position(own, optional)
        if len(own) != width + 1 or position is None:
            return list(self._reading.names)
        log.info("%s is one column short, so it is read as lacking %r.", self.name, optional)
        return own[:position] + own[position + 1 :]


def _count_levels(column: Categorical, labels: Mapping[str, str]) -> int:
    """How many of the labels are levels. Its own codes are no evidence: files differ in them."""
    plain = replace(column, coded=())
    return sum(plain.code(label) != UNKNOWN for label in set(labels.values()))


def _position(names: Sequence[str], name: str) -> int | None:
    found = find_name(names, name)
    return None if found is None else names.index(found)


TableLike: TypeAlias = str | os.PathLike[str] | pd.DataFrame | ArrowStream | Table


def is_one_table(given: object) -> "TypeIs[TableLike]":
    """For an argument that takes a table or several. `open_table` refuses what is neither."""
    if isinstance(given, str | ArrowStream):  # which may be iterated too
        return True
    return not (given is None or isinstance(given, Sequence | Iterator | Set | ValuesView))


def open_table(
    source: TableLike, options: ReadOptions | None = None, *, name: str = "the DataFrame"
) -> Table:
    """Open a file, a folder of Parquet parts, or a frame, which messages then call `name`.

    A frame is pandas' or polars', an Arrow table, or any other with Arrow's stream interface.
    """
    if isinstance(source, Table):
        return source
    options = options or ReadOptions()
    opened: Source
    if isinstance(source, pd.DataFrame | ArrowStream):
        opened = FrameSource(source, name)
    elif isinstance(source, str | os.PathLike):
        path = existing(source)
        options = options.for_file(path)
        opened = open_file(path, options)
    else:
        raise KgmlError(
            f"A table is a path, a pandas or polars DataFrame or an Arrow table, not "
            f"{type(source).__name__}."
        )
    names = column_names(opened, options)
    if not isinstance(options, CommandOptions):  # a command checks all of its files together
        for text in without_column(options.missing, names):
            log.warning("%s has no column for the missing code %r.", opened.name, text)
    return Table(opened, options, Reading(names, options.missing_in(names)))
