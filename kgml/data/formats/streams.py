"""From a path to bytes and text: compression, the kind of file, and its encoding."""

import bz2
import gzip
import io
import logging
import lzma
import math
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes
from charset_normalizer.utils import identify_sig_or_bom

from kgml.data.markers import CODE_FENCE
from kgml.errors import KgmlError, suggestion

log = logging.getLogger(__name__)

# The manual lists these. Of two that read a file equally well, the earlier is taken.
ENCODINGS = ["utf_8", "cp1252", "cp1250", "cp1251", "cp932", "cp949", "gb18030"]
UTF_16 = ["utf_16_le", "utf_16_be"]
# Text is never valid UTF-8 by chance, and signs such as m³ must not make a table Polish.
_HEAD_START = {"utf_8": math.inf, "cp1252": 0.05}
_BLOCK = 1 << 16
_SAMPLE = 1 << 14
_ABOUT_THE_TABLE = re.compile(r"(?i)(metadata|table-notes|readme)\.\w+$")  # as offices zip with it
_OUTER_FENCE = re.compile(rf"\A(\s*){CODE_FENCE} *$|^{CODE_FENCE}(?=\s*\Z)", re.MULTILINE)
_UNPACKERS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh.1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_FORMATS = {
    rb'\{"|\[\{': "JSON",
    rb"%PDF-": "PDF",
    rb"PAR1.*\0": "Parquet",
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "workbook",
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01": "Stata",
    rb"\$FL[23]@": "SPSS",
    rb"(?i)(.*[\r\n])?[^\w\r\n]*@\0*r\0*e\0*l\0*a\0*t\0*i\0*o\0*n\0*\s": "ARFF",
    rb"ARROW1|SQLite format|\x28\xb5\x2f\xfd": "Feather, SQLite or Zstandard",
}


def existing(source: str | os.PathLike[str]) -> Path:
    """The path of a file or folder that is there, and can be read more than once."""
    path = Path(source).expanduser()
    if not path.exists():
        hint = suggestion(path.name, sorted(entry.name for entry in path.parent.glob("[!.]*")))
        raise KgmlError(f"There is no file {source}. {hint if 'mean' in hint[:12] else ''}".strip())
    if not (path.is_file() or path.is_dir()):
        raise KgmlError(
            f"{source} is a pipe or device, and kgml needs to read a table more than once. Save it "
            "as a file."
        )
    return path


@contextmanager
def reading_errors(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Turn what a library raises for a bad file into a message."""
    try:
        yield
    except errors as error:
        raise KgmlError(f"Cannot read {path} ({error}). Is it damaged or cut short?") from error
    except OSError as error:
        raise KgmlError(f"Cannot read {path}: {error.strerror or error}.") from error


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked. Its first bytes tell the compression, not its name."""
    damage = (EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
    with reading_errors(path, *damage), ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("rb"))
        start = stream.peek(10)
        unpack = next((f for mark, f in _UNPACKERS.items() if re.match(mark, start)), None)
        if unpack:
            stream = stack.enter_context(unpack(stream))
        elif start.startswith(b"PK\x03\x04"):
            archive = stack.enter_context(zipfile.ZipFile(stream))
            if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # no workbook
                stream = stack.enter_context(_only_member(archive, path))
            stream.seek(0)
        yield stream


def _only_member(archive: zipfile.ZipFile, path: Path) -> IO[bytes]:
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.[^/]*$", name)]
    names = [x for x in names if not _ABOUT_THE_TABLE.search(x)] or names
    if len(names) != 1:
        raise KgmlError(f"{path} holds {len(names)} files: {names[:5]}. Unzip it and name one.")
    with reading_errors(path, RuntimeError):  # a password, or an unusual compression
        return archive.open(names[0])


def file_format(path: Path) -> str:
    if path.is_dir():
        return "Parquet"
    with open_bytes(path) as stream:
        start = stream.read(_BLOCK)
    named = "ARFF" if ".arff" in map(str.lower, path.suffixes) else "delimited"
    return next((kind for mark, kind in _FORMATS.items() if re.match(mark, start, re.S)), named)


def find_encoding(path: Path, given: str | None) -> str:
    """That of a byte-order mark, else `given`, else the one of `ENCODINGS` that reads best."""
    with open_bytes(path) as stream:
        known = identify_sig_or_bom(stream.read(4))[0] or given
        if known:
            return "utf-8-sig" if known == "utf_8" else known
        stream.seek(0)
        sample = _telling_lines(stream)
    # Every reading is wanted, since a table is fuller of signs than the prose that the library's
    # threshold suits. Its order is not: that takes one Western table in four for Windows-1250.
    readings = from_bytes(
        sample,
        steps=1,
        chunk_size=len(sample),
        threshold=math.inf,
        cp_isolation=UTF_16 if _is_wide(sample) else ENCODINGS,
        preemptive_behaviour=False,
    )
    garbled = {
        name: reading.chaos - _HEAD_START.get(name, 0)
        for reading in readings
        for name in reading.could_be_from_charset
    }
    plausible = [name for name in (*ENCODINGS, *UTF_16) if garbled.get(name, math.inf) < 1]
    if not plausible:
        raise KgmlError(
            f"{path} is not text in any usual encoding. If it is text, name its encoding with "
            "--encoding. If not, save it as CSV, Parquet or .xlsx."
        )
    encoding = min(plausible, key=garbled.__getitem__)
    if encoding != "utf_8":
        word = re.search(r"\w*[^\0-\x7f][^\s,;|\"]*", sample.decode(encoding))
        example = f", and holds {word[0][:30]!r}" if word else ""
        log.info("%s is not UTF-8. It is read as %s%s (see --encoding).", path, encoding, example)
    return encoding


def _is_wide(content: bytes) -> bool:
    """UTF-16 has a zero byte in each line ending and delimiter. Other text has a stray at most."""
    return content.count(b"\0", 0, _SAMPLE) >= max(2, content.count(b"\n", 0, _SAMPLE))


def _telling_lines(stream: IO[bytes]) -> bytes:
    """The first lines that are not plain ASCII, however late they come. The others tell nothing."""
    sample = b""
    while len(sample) < _SAMPLE:
        block = stream.read(_BLOCK)
        if not block:
            break
        if stream.tell() == len(block) and _is_wide(block):
            return block[:_SAMPLE]  # UTF-16, whose lines do not end at a byte
        block += stream.readline(_BLOCK)
        for line in () if block.isascii() else block.splitlines(keepends=True):
            if not line.isascii() and len(sample) < _SAMPLE:
                sample += line
    return sample


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Text in which every kind of line ending is a newline."""
    try:
        with open_bytes(path) as stream:
            yield io.TextIOWrapper(stream, encoding=encoding)
    except UnicodeError as error:
        raise KgmlError(f"{path} is not {encoding} text ({error}). Use --encoding.") from error


def read_text(source: str | os.PathLike[str], *, limit: int, encoding: str | None = None) -> str:
    """A small text file, such as a spec, however it was saved. `limit` counts characters.

    A code fence around it becomes empty lines, so that the others keep their numbers.
    """
    path = existing(source)
    with open_text(path, find_encoding(path, encoding)) as stream:
        text = stream.read(limit + 1)
    if len(text) > limit:
        raise KgmlError(f"{path} is longer than the limit of {limit:,} characters.")
    return _OUTER_FENCE.sub(r"\1", text)
