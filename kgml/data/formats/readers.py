"""Which reader opens which kind of file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from kgml.data.formats.arff import ArffFile
from kgml.data.formats.delimited import DelimitedFile
from kgml.data.formats.labelled import LabelledFile
from kgml.data.formats.parquet import ParquetSource
from kgml.data.formats.source import Source
from kgml.data.formats.streams import file_format
from kgml.data.formats.workbook import WorkbookFile
from kgml.data.options import ReadOptions
from kgml.data.spellings import numbered
from kgml.errors import KgmlError

READERS: dict[str, Callable[[Path, ReadOptions], Source]] = {
    "delimited": DelimitedFile,
    "workbook": WorkbookFile,
    "ARFF": ArffFile,
    "Parquet": lambda path, _: ParquetSource(path),
    "Stata": partial(LabelledFile, kind="Stata"),
    "SPSS": partial(LabelledFile, kind="SPSS"),
}


def open_file(path: Path, options: ReadOptions) -> Source:
    """`options` are this file's own; see `ReadOptions.for_file`."""
    kind = file_format(path)
    if kind not in READERS:
        raise KgmlError(f"{path} is {kind}. Save the table as CSV, Parquet or .xlsx.")
    return READERS[kind](path, options)


def column_names(source: Source, options: ReadOptions) -> tuple[str, ...]:
    """The source's own names, else those of `--columns`, else c1, c2, ..."""
    return tuple(source.names or options.columns or map(numbered, range(source.width)))
