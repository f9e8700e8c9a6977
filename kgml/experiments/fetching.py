"""`kgml fetch`: a named table as one tidy file, with the columns and classes that recipes use."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kgml.data.roles import Roles
from kgml.data.writing import check_table_path, write_table
from kgml.errors import KgmlError, suggestion
from kgml.experiments.datasets import DATASETS, Dealt, Loaded, MissingTableError, Public, Search


@dataclass(frozen=True)
class Fetched:
    file: Path
    rows: int
    roles: Roles
    origin: str


def fetch_table(name: str, out: Path | None, data: Path | None, seed: int) -> Fetched:
    """Write the table `name` to a new file. With `data` it is read from there, and not fetched."""
    if name.casefold() not in DATASETS:
        raise KgmlError(f"No table is called {name!r}. {suggestion(name, DATASETS)}")
    name = name.casefold()
    file = out or Path(f"{name}.csv")
    check_table_path(file)
    _refuse_existing(file)
    dataset, search = DATASETS[name], Search(data, download=data is None, rows=None, seed=seed)
    if isinstance(dataset, Dealt):
        if data is not None:
            raise KgmlError(f"{name} is synthetic, so it has no file to read. Leave out --data.")
        loaded = dataset.load(name, search)
    else:
        loaded = _load_public(name, dataset, search, out)
    _refuse_existing(file)  # again, since a download takes a while
    check_table_path(file, loaded.table.n_rows)
    write_table(_tidy_chunks(loaded), file)
    return Fetched(file, loaded.table.n_rows, loaded.roles, loaded.origin)


def _refuse_existing(file: Path) -> None:
    if file.exists():
        raise KgmlError(f"{file} exists already. Use it as it is, or name a new file with --out.")


def _load_public(name: str, dataset: Public, search: Search, out: Path | None) -> Loaded:
    if search.folder is not None and not search.folder.is_dir():
        if not search.folder.exists():
            raise KgmlError(f"There is no {search.folder}. Check the path after --data.")
        return dataset.load_files(name, [search.folder])
    try:
        return dataset.load(name, search)
    except MissingTableError as error:
        if search.folder is not None:
            reason = f"{search.folder} has no {dataset.files[0]}."
        elif dataset.fetcher is None:
            reason = f"kgml cannot download {name}."
        else:
            reason = f"{name} could not be downloaded: {error.__cause__}."
        again = ["kgml", "fetch", name, "--data", "FOLDER", *(["--out", str(out)] if out else [])]
        raise KgmlError(
            f"{reason}\n"
            f"It is published at {dataset.published_at}. Get it from there, unpack it so that a "
            f"folder holds {dataset.published_as}, and run:\n"
            f"    {shlex.join(again)}\n"
            "Or start on synthetic tables, which need no network:\n"
            "    kgml demo --data-only --out demo"
        ) from error


def _tidy_chunks(loaded: Loaded) -> Iterator[pd.DataFrame]:
    """Without the columns that recipes leave out, and with the labels grouped into classes."""
    target = loaded.roles.target
    for chunk in loaded.table.chunks():
        rows = chunk.drop(columns=list(loaded.roles.ignore))
        if loaded.relabel is not None:
            rows[target] = rows[target].astype("string").map(loaded.relabel, na_action="ignore")
        yield rows
