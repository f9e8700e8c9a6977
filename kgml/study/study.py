"""A study: a folder whose tables, network and models have names, so that commands stay short.

    kgml.yaml    column roles and table names
    tables/      reference, validation, test, biased, generated
    network/     the network learnt from `reference`
    models/      one folder a model, named by its mix and architecture

What is asked for by name must be up to date. What is given by path is used, with a warning.
"""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from kgml.errors import KgmlError, suggestion
from kgml.study.file import LIST_ROLES, SINGLE_ROLES, SPLITS, STUDY_FILE, StudyFile
from kgml.study.provenance import Origin
from kgml.study.workspace import Name, Output, Workspace

if TYPE_CHECKING:
    from kgml.data.roles import Roles
    from kgml.data.table import Table

logger = logging.getLogger(__name__)

NETWORK = Path("network")
MODELS = Path("models")
_TRAINED = MODELS / "trained.txt"  # one folder a line, the latest last
_MAKERS = {"biased": "make-biased", "generated": "generate"} | dict.fromkeys(SPLITS, "init")
_OVERRULED_BY = {
    "not_predictors": ("ignore",),
    "ignore": ("not_predictors", "keep", "categorical", "numeric"),
    "keep": ("ignore",),
    "categorical": ("ignore", "numeric"),
    "numeric": ("ignore", "categorical"),
}


def find_workspace() -> Workspace:
    """The study in the current folder or, without one, a workspace of plain paths."""
    return Study(StudyFile.read(STUDY_FILE)) if STUDY_FILE.exists() else Workspace()


def model_name(mix: Mapping[str, float], architecture: str = "wbdf") -> str:
    """`biased+generated-wbdf`; with unequal shares, `biased@1+generated@3-wbdf`."""
    unequal = len(set(mix.values())) > 1
    parts = (
        re.sub(r"[^\w.-]+", "_", name).strip("._") + (f"@{share:g}" if unequal else "")
        for name, share in sorted(mix.items())
    )
    return f"{'+'.join(parts)}-{architecture}"


class Study(Workspace):
    """The study in the current folder."""

    def __init__(self, file: StudyFile) -> None:
        super().__init__()
        self.file = file

    def roles(self, **given: Any) -> "Roles":
        """The study's target has classes unless it is named as numeric, as `init` names an amount.

        Its kind is thus settled once, on the whole table, and is the same in every part of it.
        """
        roles = self.written_roles(**given)
        named = {name.casefold() for name in (*roles.numeric, *roles.categorical)}
        is_open = self.has_target(roles.target) and roles.target.casefold() not in named
        return roles.of_classes if is_open else roles

    def has_target(self, name: str) -> bool:
        own: str = self.file.roles["target"]
        return name.casefold() == own.casefold()

    def written_roles(self, **given: Any) -> "Roles":
        """The study's roles with `given` on top. Another target starts afresh."""
        saved = self.file.roles
        if not self.has_target(given.get("target", saved["target"])):
            return super().written_roles(**given)
        lists = {}
        for role in LIST_ROLES:
            overruled = {name for rival in _OVERRULED_BY[role] for name in given.get(rival, ())}
            kept = (name for name in saved.get(role, ()) if name not in overruled)
            lists[role] = tuple(dict.fromkeys([*kept, *given.get(role, ())]))
        return super().written_roles(**{**saved, **given, **lists})

    def table_path(self, name: str | Path) -> Path:
        if name in self.file.tables:
            return self._current(str(name), self.file.tables[str(name)], _MAKERS.get(str(name)))
        if not Path(name).exists() and not Path(name).suffix:
            self._unknown("table", str(name), list(self.file.tables))
        return self.use(name)

    def lacks_network(self) -> bool:
        return not NETWORK.exists()

    def validation_for(self, mix: Iterable[str]) -> "Table | None":
        """`validation`, for a mix that draws on the reference. A baseline must not see it."""
        names = list(mix)
        paths = {self.table_path(name).resolve() for name in names}
        if self.file.tables["validation"].resolve() in paths:
            return None
        if self.file.tables["reference"].resolve() in paths or any(map(self.is_generated, names)):
            return self.table("validation")
        return None

    def model(self, name: Name = None) -> Path:
        """A model by its name, its mix (`generated,biased`) or its path; else the latest."""
        models = self.models()
        if name is None:
            if not models:
                raise KgmlError("This study has no model yet. Run `kgml train`, or give --model.")
            name, path = list(models.items())[-1]
            return self._current(name, path, "train")
        if Path(name).exists():
            return self.use(name)
        for candidate in (str(name), model_name(dict.fromkeys(str(name).split(","), 1.0))):
            if candidate in models:
                return self._current(candidate, models[candidate], "train")
        self._unknown("model", str(name), list(models))

    def models(self) -> dict[str, Path]:
        """Every model trained in this study that is still there, by name, the latest last."""
        lines = _TRAINED.read_text(encoding="utf-8").splitlines() if _TRAINED.is_file() else []
        paths = reversed(dict.fromkeys(Path(line) for line in reversed(lines) if line))
        return {
            path.name if path.parent == MODELS else str(path): path
            for path in paths
            if path.is_dir()
        }

    def new_table(self, out: Name, *, default: str, by: str) -> AbstractContextManager[Output]:
        if out is None:
            return self._making(self._replaceable(self.file.tables[default]), by)
        if out in SPLITS:
            raise KgmlError(f"'{out}' is one of the tables of `kgml init`. Choose another --out.")
        return self._making(self._replaceable(self.file.tables.get(str(out), Path(out))), by)

    def new_network(self, out: Name = None) -> AbstractContextManager[Output]:
        return super().new_network(NETWORK if out is None else out)

    @contextmanager
    def new_model(
        self, out: Name, *, mix: Mapping[str, float], architecture: str = "wbdf", by: str = "train"
    ) -> Iterator[Output]:
        with super().new_model(out, mix=mix, architecture=architecture, by=by) as output:
            if out is None and output.path.exists():
                logger.info("This will replace %s. To keep both, give --out.", output.path)
            output.details.update(mix=dict(mix), architecture=architecture)
            yield output
        MODELS.mkdir(exist_ok=True)
        with _TRAINED.open("a", encoding="utf-8") as trained:
            trained.write(f"{output.path.as_posix()}\n")

    def model_path(
        self, out: Name, *, mix: Mapping[str, float], architecture: str = "wbdf"
    ) -> Path:
        return MODELS / model_name(mix, architecture) if out is None else Path(out)

    def _holds(self, path: Path) -> bool:
        """Whether it lies in the study, or is a table that the study names."""
        places = (Path(), NETWORK, MODELS, *self.file.tables.values())
        whole = Path(os.path.normpath(path.absolute()))
        return any(whole.is_relative_to(place.resolve()) for place in places)

    def _find_network(self, name: Name) -> Path:
        if name is None or name == str(NETWORK):
            return self._current("network", NETWORK, "learn")
        return self.use(name)

    def _current(self, name: str, path: Path, maker: str | None) -> Path:
        """A named thing's path, provided that it is there and up to date."""
        if not path.exists():
            fix = f"Run `kgml {maker}` first" if maker else f"Mend its path in {STUDY_FILE}"
            raise KgmlError(f"This study has no '{name}': there is no {path}. {fix}.")
        reason = None if path in self._inputs else self.why_stale(path)
        if reason:
            raise KgmlError(
                f"'{name}' is out of date: {reason}. Run that command again, and those that "
                f"followed it; or give the path ./{path} to use '{name}' as it is."
            )
        return self.use(path)

    def _or_default(self, name: Name, default: str | None, needed: str) -> str | Path:
        return super()._or_default(default if name is None else name, None, needed)

    def _changes(self, origin: Origin) -> list[str]:
        edited = [role for role, then in origin.roles.items() if self.file.roles.get(role) != then]
        return super()._changes(origin) + [f"'{role}' in {STUDY_FILE}" for role in edited]

    def _roles_in(self, command: str) -> Mapping[str, Any]:
        mattered = ("target", "group", "strata") if command == "init" else SINGLE_ROLES + LIST_ROLES
        return {role: self.file.roles.get(role) for role in mattered}

    def _needs(self, what: str) -> NoReturn:
        raise KgmlError(f"Give {what}.")

    def _unknown(self, kind: str, name: str, known: list[str]) -> NoReturn:
        hint = suggestion(name, known) if known else "It has none yet."
        raise KgmlError(f"'{name}' is neither a path nor a {kind} of this study. {hint}")
