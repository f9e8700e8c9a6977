"""The tables that a recipe can name: where each is published, and how its files are laid out."""

import logging
import socket
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import Any

import pandas as pd

from kgml.data.formats.streams import file_format, open_bytes
from kgml.data.roles import Roles, open_labelled, with_kind_of_target
from kgml.data.table import ReadOptions, Table, open_table
from kgml.errors import KgmlError
from kgml.experiments.pokerhand import SIZES, pokerhand

logger = logging.getLogger(__name__)

PAPER_ROWS = 1_000_000  # Table 1 takes so many rows of each large UCI or synthetic table
_DEEPEST = 3  # folder levels searched under --data
_PATIENCE_SECONDS = 15  # of silence from a server, before a download counts as failed
_PACKED = (".gz", ".bz2", ".xz", ".zip")
_TIDY = (".parquet", ".csv", ".tsv")


class MissingTableError(KgmlError):
    """A named table that is neither on this machine nor to be fetched."""


@dataclass(frozen=True)
class Loaded:
    table: Table
    roles: Roles
    origin: str
    most_rows: int | None = None
    relabel: Callable[[str], str] | None = None
    read_as: str = ""  # whatever else decides what the file's bytes mean


@dataclass(frozen=True)
class Search:
    """Where to look for a table. Generated ones need `rows` and `seed`."""

    folder: Path | None
    download: bool
    rows: int | None
    seed: int


@dataclass(frozen=True)
class OwnTable:
    """A user's file. A relative path is tried from `beside`, and then under --data."""

    file: Path
    roles: Roles
    options: ReadOptions = field(default_factory=ReadOptions)
    beside: Path = Path()

    def load(self, name: str, search: Search) -> Loaded:
        paths = [
            folder / self.file.expanduser() for folder in (self.beside, search.folder) if folder
        ]
        path = next(filter(Path.exists, paths), paths[0])
        table = open_table(path, self.options)
        if with_kind_of_target(table, self.roles).is_amount:
            target = self.roles.target
            raise KgmlError(
                f"A recipe compares classifiers, and {target!r} in {table.name} is an amount. If "
                f"its numbers are codes, name it as categorical (--categorical {target}). For an "
                f"amount, make a study: kgml init {table.name} --target {target}."
            )
        table, roles = open_labelled(table, self.roles)
        return Loaded(table, roles, path.name, read_as=repr(self.options))


@dataclass(frozen=True)
class Dealt:
    n_cards: int

    def load(self, name: str, search: Search) -> Loaded:
        rows = pokerhand(self.n_cards, search.rows or PAPER_ROWS, seed=search.seed)
        roles = Roles("hand", categorical=tuple(rows.columns[:-1]))
        table, roles = open_labelled(open_table(rows, name=name), roles)
        return Loaded(table, roles, origin="synthetic")


@dataclass(frozen=True, kw_only=True)
class Public:
    """A published table. Its own files go by `files`, and `columns` names what they leave unnamed.

    A tidy copy is called after the table, as in adult.parquet, and has a column `target`. A table
    that is published as a training file and a test file is both of these `parts`.
    """

    target: str
    published_at: str
    files: tuple[str, ...]
    parts: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()  # those of them that the copy at hand has
    is_code: Callable[[str], bool] = lambda column: False
    relabel: Callable[[str], str] | None = None
    fetcher: tuple[str, dict[str, Any]] | None = None  # in sklearn.datasets, and its arguments
    most_rows: int | None = None

    @property
    def published_as(self) -> str:
        return " and ".join(self.parts or self.files[:1])

    def load(self, name: str, search: Search) -> Loaded:
        path = self._find(name, search.folder)
        if path is not None:
            return self.load_files(name, self._with_other_parts(path))
        if self.fetcher is None or not search.download:
            raise self._missing(name, search)
        return self._with_roles(self._fetch(name, search), f"scikit-learn's {self.fetcher[0]}")

    def load_files(self, name: str, paths: Sequence[Path]) -> Loaded:
        """Read a tidy copy, or the publisher's own files as one table."""
        origin = " and ".join(path.name for path in paths)
        if len(paths) < len(self.parts) and self._is_part(paths[0]):
            logger.warning(
                "%s is only part of %s. For the whole table, give --data a folder that holds %s.",
                *(origin, name, " and ".join(self.parts)),
            )
        tables = [self._open(name, path) for path in paths]
        if len(tables) == 1:
            return self._with_roles(tables[0], origin)
        if any(table.columns != tables[0].columns for table in tables):
            raise KgmlError(
                f"{origin} in {paths[0].parent} are taken for the parts of {name}, but their "
                "columns differ. Use both as they were published, or move one elsewhere."
            )
        rows = pd.concat([table.frame() for table in tables], ignore_index=True)
        if self.relabel is not None:  # now, since the parts may spell a class differently
            target = tables[0].column(self.target)
            rows[target] = rows[target].astype("string").map(self.relabel, na_action="ignore")
        return self._with_roles(open_table(rows, name=origin), origin)

    def _is_part(self, path: Path) -> bool:
        return _plain_name(path).name in map(str.lower, self.parts)

    def _with_other_parts(self, path: Path) -> list[Path]:
        """One file for each part that its folder holds, even if it is there both packed and not."""
        if not self._is_part(path):
            return [path]
        beside = sorted(filter(Path.is_file, path.parent.iterdir()), key=_size)
        largest = {_plain_name(each).name: each for each in beside}
        return [largest[part.lower()] for part in self.parts if part.lower() in largest]

    def _with_roles(self, table: Table, origin: str) -> Loaded:
        ignore = tuple(filter(None, map(table.find, self.ignore)))
        target = table.column(self.target)
        codes = [c for c in table.columns if self.is_code(c) and c not in (target, *ignore)]
        roles = Roles(target, ignore=ignore, categorical=tuple(codes))
        table, roles = open_labelled(table, roles)
        return Loaded(table, roles, origin, self.most_rows, self.relabel)

    def _find(self, name: str, folder: Path | None) -> Path | None:
        """A tidy copy before a published one, and the whole before a sample."""
        found = {path: _plain_name(path) for path in _entries(folder)} if folder else {}
        for patterns in ([name + suffix for suffix in _TIDY], self.files):
            matches = [path for path in found if any(map(found[path].match, patterns))]
            if matches:
                return max(matches, key=_size)
        return None

    def _open(self, name: str, path: Path) -> Table:
        if not self.columns or file_format(path) != "delimited":
            return open_table(path)
        with open_bytes(path) as stream:
            top = stream.read(1 << 14).lower().replace(b"\0", b"")
        if self.target.encode() in top:  # a header, since no published row holds that word
            return open_table(path)
        try:
            table = open_table(path, ReadOptions(header=False, columns=self.columns))
            table.column(self.target)
        except KgmlError as error:
            raise KgmlError(
                f"{path} is taken for {name}, but has neither a column {self.target!r} nor the "
                f"published layout of {len(self.columns)} columns without names. Mend it, or run "
                "on it as your own table with --table FILE --target COL."
            ) from error
        return table

    def _fetch(self, name: str, search: Search) -> Table:
        import sklearn.datasets

        assert self.fetcher is not None
        function, arguments = self.fetcher
        logger.info("Fetching %s with scikit-learn, which keeps a copy for next time.", name)
        try:
            with _giving_up_soon():
                fetch = getattr(sklearn.datasets, function)
                fetched = fetch(as_frame=True, n_retries=1, **arguments)
        except (OSError, EOFError, ValueError, HTTPException) as error:
            raise self._missing(name, search, f" It could not be fetched ({error}).") from error
        rows = fetched.data.assign(**{self.target: fetched.target}).infer_objects()
        for column in rows.columns:
            if isinstance(rows[column].iloc[0], bytes):
                rows[column] = rows[column].str.decode("ascii")
        return open_table(rows, name=name)

    def _missing(self, name: str, search: Search, cause: str = "") -> MissingTableError:
        place = f"is not under {search.folder}" if search.folder else "needs --data DIR"
        return MissingTableError(
            f"The table {name} {place}.{cause} It is published at {self.published_at}; put it in "
            f"the --data folder as {self.published_as}, or as {name}.csv with a column "
            f"{self.target!r}."
        )


@contextmanager
def _giving_up_soon() -> Iterator[None]:
    """scikit-learn's fetchers set no timeout, so a firewall would hold them for minutes.

    They also warn at each retry, which the error that follows makes needless.
    """
    earlier = socket.getdefaulttimeout()
    socket.setdefaulttimeout(_PATIENCE_SECONDS)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A network error occurred|Retry downloading")
            yield
    finally:
        socket.setdefaulttimeout(earlier)


def _entries(folder: Path) -> Iterator[Path]:
    for depth in range(_DEEPEST):
        yield from sorted(filter(Path.exists, folder.glob("[!.]*/" * depth + "[!.]*")))


def _size(path: Path) -> int:
    return path.stat().st_size


def _plain_name(path: Path) -> Path:
    """In lower case, with its folders, and without a suffix for compression."""
    path = Path(str(path.absolute()).lower())
    return path.with_suffix("") if path.suffix in _PACKED else path


def _numbered(prefix: str, count: int) -> tuple[str, ...]:
    return tuple(f"{prefix}{place + 1}" for place in range(count))


_ATTACKS = {
    "dos": "apache2 back land mailbomb neptune pod processtable smurf teardrop udpstorm",
    "probe": "ipsweep mscan nmap portsweep saint satan",
    "r2l": "ftp_write guess_passwd imap multihop named phf sendmail snmpgetattack snmpguess spy "
    "warezclient warezmaster worm xlock xsnoop",
    "u2r": "buffer_overflow httptunnel loadmodule perl ps rootkit sqlattack xterm",
}


def _kind_of_attack(label: str) -> str:
    attack = label.removesuffix(".")
    return next((kind for kind, names in _ATTACKS.items() if attack in names.split()), attack)


def _openml(**which: Any) -> tuple[str, dict[str, Any]]:
    return "fetch_openml", which


def _zero_or_one(label: str) -> str:
    """The physics files write their labels as 1.000000000000000000e+00."""
    return {"0.0": "0", "1.0": "1"}.get(label[:3], label)


_ADULT_COLUMNS = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)
_UCI = "https://archive.ics.uci.edu/dataset/"
_collisions = partial(Public, target="label", relabel=_zero_or_one, most_rows=PAPER_ROWS)
_KDD99 = Public(
    target="attack",
    published_at=_UCI + "130",
    files=("kddcup.data", "kddcup.data.corrected", "kddcup.data_10_percent*"),
    columns=(*_numbered("x", 41), "attack"),
    relabel=_kind_of_attack,
    fetcher=("fetch_kddcup99", {}),
    most_rows=PAPER_ROWS,
)

DATASETS: dict[str, Public | Dealt] = {
    "criteo": Public(
        target="label",
        published_at="https://ailab.criteo.com/ressources/ (Display Advertising Challenge)",
        files=(
            "criteo/train.txt",
            "*criteo*/train.txt",
            "dac/train.txt",
            "dac_sample.txt",
            "criteo*.txt",
        ),
        columns=("label", *_numbered("I", 13), *_numbered("C", 26)),
        is_code=lambda column: column.startswith(("C", "c")),
    ),
    "avazu": Public(
        target="click",
        published_at="https://www.kaggle.com/c/avazu-ctr-prediction",
        files=("avazu/train.csv", "avazu*/train.csv", "avazu*/train", "avazu*.csv"),
        ignore=("id",),
        is_code=lambda column: True,
    ),
    "higgs": _collisions(
        published_at=_UCI + "280",
        files=("higgs.csv.gz",),
        columns=("label", *_numbered("x", 28)),
        fetcher=_openml(data_id=23512),
    ),
    "susy": _collisions(
        published_at=_UCI + "279", files=("susy.csv.gz",), columns=("label", *_numbered("x", 18))
    ),
    "kdd99": _KDD99,
    "nsl_kdd": replace(
        _KDD99,
        published_at="https://www.unb.ca/cic/datasets/nsl.html",
        files=("kddtrain+.txt",),
        parts=("KDDTrain+.txt", "KDDTest+.txt"),
        columns=(*_KDD99.columns, "difficulty"),
        ignore=("difficulty", "split"),
        fetcher=None,
    ),
    **{f"pokerhand-{n_cards}": Dealt(n_cards) for n_cards in SIZES},
    "poker": Public(
        target="hand",
        published_at=_UCI + "158",
        files=("poker-hand-testing.data", "poker-hand-training-true.data"),
        parts=("poker-hand-training-true.data", "poker-hand-testing.data"),
        columns=(*(f"{part}{n}" for n in range(1, 6) for part in ("suit", "rank")), "hand"),
        is_code=lambda column: True,
        fetcher=_openml(data_id=1567),
    ),
    "covtype": Public(
        target="cover_type",
        published_at=_UCI + "31",
        files=("covtype.data",),
        columns=(*_numbered("x", 54), "cover_type"),
        fetcher=("fetch_covtype", {}),
    ),
    "localization": Public(
        target="activity",
        published_at=_UCI + "196",
        files=("conflongdemo_jsi.txt",),
        columns=("sequence", "tag", "timestamp", "date", "x", "y", "z", "activity"),
        ignore=("timestamp", "date", "V3", "V4"),  # OpenML calls the two V3 and V4
        fetcher=_openml(name="ldpa", version=1),
    ),
    "adult": Public(
        target="income",
        published_at=_UCI + "2",
        files=("adult.data",),
        parts=("adult.data", "adult.test"),
        columns=tuple(_ADULT_COLUMNS.split()),
        relabel=lambda label: label.removesuffix("."),  # adult.test writes >50K. for >50K
        fetcher=_openml(name="adult", version=2),
    ),
}
