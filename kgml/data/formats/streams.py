"""From a path to bytes and text: compression, the kind of file, and its encoding."""

import bz2
import codecs
import gzip
import hashlib
import io
import logging
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Literal, TypeAlias, cast

from kgml.errors import KgmlError, suggestion

log = logging.getLogger(__name__)

Format: TypeAlias = Literal["parquet", "xlsx", "arff", "delimited"]

_BLOCK = 1 << 20
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old (.xls) or password-protected workbook",
    b"%PDF-": "a PDF document",
    b"ARROW1": "an Arrow or Feather file",
    b"SQLite format": "an SQLite database",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    b'{"': "JSON",
    b"[{": "JSON",
}


def existing(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if not path.exists():
        siblings = sorted(entry.name for entry in path.parent.glob("[!.]*"))
        hint = suggestion(path.name, siblings)
        raise KgmlError(f"There is no file {source}. {hint if 'mean' in hint[:12] else ''}".strip())
    if not (path.is_file() or path.is_dir()):
        raise KgmlError(f"{source} is a pipe or device, and is read twice. Save it as a file.")
    return path


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked. Its first bytes tell the compression, not its name."""
    try:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(path.open("rb"))
            start = stream.read(10)
            stream.seek(0)
            if start.startswith(b"\x1f\x8b"):
                stream = cast(IO[bytes], stack.enter_context(gzip.open(stream)))
            elif start.startswith(b"BZh") and start.endswith(b"1AY&SY"):
                stream = stack.enter_context(bz2.open(stream))
            elif start.startswith(b"\xfd7zXZ"):
                stream = stack.enter_context(lzma.open(stream))
            elif start.startswith(b"PK\x03\x04"):
                archive = stack.enter_context(zipfile.ZipFile(stream))
                if "xl/workbook.xml" not in archive.namelist():
                    stream = stack.enter_context(archive.open(_only_member(archive, path)))
                stream.seek(0)
            yield stream
    except (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError) as error:
        raise KgmlError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    except OSError as error:
        raise KgmlError(f"Cannot read {path}: {error.strerror or error}.") from error


def _only_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not Path(member.filename).name.startswith(".")
    ]
    if "mimetype" in archive.namelist():
        raise KgmlError(f"{path} is an OpenDocument file. Save it as .xlsx or .csv.")
    if len(members) != 1:
        names = ", ".join(repr(member.filename) for member in members[:5])
        raise KgmlError(f"{path} holds {len(members)} files ({names}). Unzip it and name one.")
    if members[0].flag_bits & 1 or members[0].compress_type not in _ZIP_METHODS:
        raise KgmlError(f"{path} has a password or an unusual compression. Unzip it first.")
    return members[0]


def file_format(path: Path) -> Format:
    if path.is_dir():
        return "parquet"
    with open_bytes(path) as stream:
        start = stream.read(1 << 16)
    for signature, what in _NOT_READ.items():
        if start.startswith(signature):
            raise KgmlError(f"{path} is {what}. Save the table as CSV, Parquet or .xlsx.")
    if start.startswith(b"PAR1") and b"\0" in start:
        return "parquet"
    if start.startswith(b"PK\x03\x04"):
        return "xlsx"
    declared = re.search(rb"(?im)^\W*@relation\s", start.replace(b"\0", b""))
    return "arff" if declared or ".arff" in map(str.lower, path.suffixes) else "delimited"


def find_encoding(path: Path, given: str | None) -> str:
    """A byte-order mark, else `given`, else UTF-8 if the whole file is that, else Windows-1252."""
    with open_bytes(path) as stream:
        start = stream.read(1024)
        for mark, encoding in _BYTE_ORDER_MARKS.items():
            if start.startswith(mark):
                return encoding
        if given:
            return given
        even, odd = start[::2].count(0), start[1::2].count(0)
        if abs(even - odd) > len(start) / 4:
            return "utf-16-le" if odd > even else "utf-16-be"
        if even + odd:
            raise KgmlError(
                f"{path} is not text: it holds NUL bytes. Save it as CSV, Parquet or .xlsx."
            )
        stream.seek(0)
        try:
            for _ in codecs.iterdecode(iter(lambda: stream.read(_BLOCK), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            log.info("%s is not UTF-8, so it is read as Windows-1252 (see --encoding).", path)
            return "cp1252"
    return "utf-8"


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Text in which every kind of line ending is a newline."""
    try:
        with open_bytes(path) as stream:
            yield io.TextIOWrapper(stream, encoding=encoding)
    except UnicodeError as error:
        raise KgmlError(
            f"{path} is not {encoding} text ({error}). Name its encoding with --encoding."
        ) from error


def read_text(source: str | os.PathLike[str], *, limit: int, encoding: str | None = None) -> str:
    """A small text file, such as a spec, however it was saved. `limit` counts characters."""
    path = existing(source)
    with open_text(path, find_encoding(path, encoding)) as stream:
        text = stream.read(limit + 1)
    if len(text) > limit:
        raise KgmlError(f"{path} is longer than the limit of {limit:,} characters.")
    return text


def checksum_of(paths: Iterable[Path]) -> str:
    """SHA-256 of the files' bytes, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as stream:
            while block := stream.read(_BLOCK):
                digest.update(block)
    return digest.hexdigest()
