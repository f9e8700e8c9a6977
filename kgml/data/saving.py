"""Outputs that appear whole or not at all, and the JSON and safetensors form of saved things."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from kgml.data.arrays import Array
from kgml.errors import KgmlError

ORIGIN_FILE = "origin.kgml.json"  # a command adds it to a folder once that is in place
_CONTENTS_FILE = ".kgml-contents"  # what kgml wrote into a folder, one path a line


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path for a file or a folder, which takes the place of `path` on success."""
    final = Path(path).resolve()
    try:
        final.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".kgml-", dir=final.parent) as scratch:
            draft = Path(scratch, final.name)
            yield draft
            if draft.is_dir() and final.is_dir():
                earlier = Path(scratch, f"{final.name}.earlier")
                try:
                    final.rename(earlier)
                    draft.rename(final)
                finally:
                    if not final.exists():
                        earlier.rename(final)
            else:
                draft.replace(final)
    except OSError as error:
        raise KgmlError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_replaceable(path: str | os.PathLike[str], kind: str) -> None:
    """Refuse to put a saved `kind` where something else is. Call it before any long work."""
    folder = Path(path)
    if not folder.exists() or (folder / f"{kind}.json").is_file():
        return
    if not folder.is_dir() or any(folder.iterdir()):
        raise KgmlError(f"{path} exists and is not a kgml {kind}. Choose another name.")


@contextmanager
def atomic_folder(path: str | os.PathLike[str], kind: str) -> Iterator[Path]:
    """Yield an empty folder that replaces an earlier saved `kind` at `path`, and nothing else.

    Files that the user has put into the earlier folder stay.
    """
    check_replaceable(path, kind)
    with atomic_path(path) as draft:
        draft.mkdir()
        yield draft
        written = sorted(entry.relative_to(draft).as_posix() for entry in draft.rglob("*"))
        (draft / _CONTENTS_FILE).write_text("\n".join(written), encoding="utf-8")
        _copy_users_files(Path(path), draft)


def _copy_users_files(earlier: Path, draft: Path) -> None:
    contents = earlier / _CONTENTS_FILE
    listed = contents.read_text("utf-8", "replace") if contents.is_file() else ""
    own = {ORIGIN_FILE, *listed.splitlines()}
    for entry in earlier.rglob("*"):
        name = entry.relative_to(earlier).as_posix()
        if name in own or (draft / name).exists():
            continue
        if entry.is_dir() and not entry.is_symlink():
            (draft / name).mkdir(parents=True)
        else:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(entry, draft / name, follow_symlinks=False)


def save_bundle(
    folder: Path, kind: str, version: int, fields: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Write `kind`.json and `kind`.safetensors into a folder that `atomic_folder` gave."""
    header = {"format": f"kgml-{kind}", "format_version": version}
    (folder / f"{kind}.json").write_text(json.dumps(header | dict(fields)), encoding="utf-8")
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    (folder / f"{kind}.safetensors").write_bytes(save(packed))


def load_bundle(
    folder: str | os.PathLike[str], kind: str, version: int
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read what `save_bundle` wrote in format `version` or an earlier one."""
    header = Path(folder, f"{kind}.json")
    if not Path(folder).exists():
        raise KgmlError(f"There is no {kind} at {folder}. Check the path.")
    if not header.is_file():
        raise KgmlError(f"{folder} is not a kgml {kind}: there is no {header.name} in it.")
    try:
        fields = json.loads(header.read_text(encoding="utf-8"))
        newer = fields["format_version"] > version
        arrays = {} if newer else load_file(header.with_suffix(".safetensors"))
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise KgmlError(
            f"The {kind} in {folder} is damaged or incomplete ({error}). Copy or make it again."
        ) from error
    if newer:
        raise KgmlError(
            f"The {kind} in {folder} has format {fields['format_version']}, and this kgml reads "
            f"up to {version}. Upgrade kgml."
        )
    return fields, arrays
