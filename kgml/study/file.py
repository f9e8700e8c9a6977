"""`kgml.yaml`: a study's column roles and the names of its tables. People read it and edit it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from kgml.data.faults import Faults
from kgml.data.formats.streams import read_text
from kgml.data.saving import atomic_path
from kgml.errors import KgmlError
from kgml.spec.document import Item, parse

STUDY_FILE = Path("kgml.yaml")
FORMAT = 1
SPLITS = ("reference", "validation", "test")
TABLES = {name: Path("tables", f"{name}.parquet") for name in (*SPLITS, "biased", "generated")}
SINGLE_ROLES = ("target", "weight", "group", "strata")
LIST_ROLES = ("not_predictors", "ignore", "keep", "categorical", "numeric")

_MOST_CHARACTERS = 10_000_000
_HEADING = """\
# A kgml study. Commands run in this folder take what you leave out from here.
# You can add roles under `columns`, and name tables of your own under `tables`.
"""


@dataclass(frozen=True)
class StudyFile:
    roles: Mapping[str, Any]  # arguments of `Roles`; unset ones are left out
    tables: Mapping[str, Path]

    def write(self, path: Path) -> None:
        content = {
            "kgml": FORMAT,
            "columns": dict(self.roles),
            "tables": {name: table.as_posix() for name, table in self.tables.items()},
        }
        text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        with atomic_path(path) as draft:
            draft.write_text(_HEADING + text, encoding="utf-8")

    @classmethod
    def read(cls, path: Path) -> "StudyFile":
        """All of the file's faults are raised together, each with its line."""
        faults = Faults(str(path))
        # The roles are compared with those on record, so a column's name must come back exactly.
        document = parse(read_text(path, limit=_MOST_CHARACTERS), faults, exact=True)
        if not isinstance(document.value, dict) or "kgml" not in document.value:
            raise KgmlError(
                f"{path} is not a study's file: it lacks the line 'kgml: {FORMAT}'. "
                "Rename it, or work in another folder."
            )
        written = document.value["kgml"].value
        if written != str(FORMAT):
            shown = written if isinstance(written, str) else "?"
            raise KgmlError(
                f"{path} has format {shown}, and this kgml reads {FORMAT}. Upgrade kgml."
            )
        sections, absent = document.fields(("kgml", "columns", "tables"), faults), Item({}, 0)
        roles, tables = {}, dict(TABLES)
        with faults.caught():
            roles = _roles(sections.get("columns", absent), faults)
        with faults.caught():
            for name, item in sections.get("tables", absent).entries().items():
                if isinstance(item.value, str) and item.value:
                    tables[name] = Path(item.value)
                else:
                    faults.add(item.key_line, f"The table '{name}' must be a path.")
        faults.raise_if_any()
        return cls(roles, tables)


def _roles(section: Item, faults: Faults) -> dict[str, Any]:
    given = section.fields(SINGLE_ROLES + LIST_ROLES, faults)
    given = {role: item for role, item in given.items() if item.value}
    if "target" not in given:
        faults.add(section.key_line, "'columns' needs a 'target'.")
    roles: dict[str, Any] = {}
    for role, item in given.items():
        with faults.caught():
            many = role in LIST_ROLES
            roles[role] = [name.text() for name in item.elements()] if many else item.text()
    return roles
