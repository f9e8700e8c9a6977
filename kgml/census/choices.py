"""A marginal file, with what `--where` and `--within` say about it."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kgml.census.frames import with_labels_as_columns
from kgml.census.labels import is_remark
from kgml.census.paths import STEP
from kgml.data.columns import MISSING_STATE, spelling
from kgml.data.conditions import Comparison
from kgml.data.saving import shown_name
from kgml.data.table import ReadOptions, Table, TableLike, is_one_table, open_table
from kgml.errors import KgmlError

NAMES_BELOW = "If that row holds the names, pass over the N lines above it: --skip-rows FILE=N."


@dataclass(frozen=True, eq=False)
class Published:
    """A file of counts or shares. Its conditions act if it has the columns that they name."""

    table: Table
    where: tuple[Comparison, ...] = ()
    within: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.table.name

    @cached_property
    def text(self) -> pd.DataFrame:
        """Every cell as it is spelt, with MISSING_STATE for a blank."""
        columns = {}
        for name, cells in self.table.aligned((), text=self.table.columns).frame().items():
            codes, distinct = pd.factorize(cells)
            texts = [spelling(cell).strip() or MISSING_STATE for cell in distinct.tolist()]
            columns[name] = np.array([*texts, MISSING_STATE], dtype=object)[codes]
        return pd.DataFrame(columns, dtype=object)

    @cached_property
    def titles(self) -> dict[str, str]:
        """Each heading's title: itself, or the path under a US Census Bureau file's code."""
        first = self.text.iloc[0]
        is_coded = sum(STEP in cell for cell in first) > 1
        return {heading: first[heading] if is_coded else heading for heading in self.text.columns}

    def typed(self, headings: Iterable[str]) -> pd.DataFrame:
        """The table, with each of these columns as numbers if that is all it holds."""
        return self.table.aligned((), text=set(self.table.columns) - set(headings)).frame()


Marginals: TypeAlias = TableLike | pd.Series | Sequence[TableLike | pd.Series | Published] | None
Where: TypeAlias = str | Iterable[str] | Mapping[str, object] | None
Within: TypeAlias = str | Iterable[str] | None


def open_marginals(
    sources: Marginals,
    where: Where = None,
    within: Within = None,
    options: ReadOptions | None = None,
) -> tuple[Published, ...]:
    """A choice that begins with `FILE=` holds for that file alone, and any other for all."""
    if sources is None:
        sources = []
    each_source: Iterable[Any] = [sources] if is_one_table(sources) else sources
    files = [
        x if isinstance(x, Published) else _opened(x, options or ReadOptions(), i)
        for i, x in enumerate(each_source, 1)
    ]
    if isinstance(where, Mapping):
        where = [f"{name}={spelling(x)}" for name, own in where.items() for x in _listed(own)]
    if (where or within) and not files:
        raise KgmlError(
            f"--{'where' if where else 'within'} acts on the files of --marginals, and there are "
            "none. Give one, or leave the flag out."
        )

    def held_for(file: Published, given: object) -> list[str]:
        texts = []
        for text in map(str, _listed(given)):
            path, _, rest = text.partition("=")
            owners = [each for each in files if Path(each.name) == Path(shown_name(path))]
            if not (owners and rest):
                texts.append(text)
            elif file in owners:
                texts.append(rest)
        return texts

    return tuple(
        Published(
            file.table,
            (*file.where, *map(Comparison.parse, held_for(file, where))),
            (*file.within, *held_for(file, within)),
        )
        if where or within
        else file
        for file in files
    )


def _opened(source: TableLike | pd.Series, options: ReadOptions, number: int) -> Published:
    if isinstance(source, str | os.PathLike):
        options = options.for_headed_file(Path(source).expanduser())
    elif isinstance(source, pd.Series | pd.DataFrame):
        source = with_labels_as_columns(source)
    table = open_table(source, options, name=f"marginal table {number}")
    return Published(table.with_repeats_numbered(is_remark))


def _listed(given: object) -> list[object]:
    if isinstance(given, Iterable) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]
