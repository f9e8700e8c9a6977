"""The files that one command reads and writes, given by path.

A workspace remembers what it has handed out, and records those inputs with each output, so that
a later command can tell when an output is out of date. `Study` adds names and defaults.

Models and networks are handed on, so they record and follow paths only within their study.
"""

import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from kgml.data.saving import check_file_replaceable, check_replaceable
from kgml.errors import KgmlError
from kgml.study.provenance import Origin, checksum, read_origin, record_path, write_origin

if TYPE_CHECKING:
    from kgml.data.roles import Roles
    from kgml.data.table import ReadOptions, Table

logger = logging.getLogger(__name__)

Name = str | Path | None


@dataclass
class Output:
    """Where to write, and what else to keep in the record beside it (JSON values)."""

    path: Path
    details: dict[str, Any] = field(default_factory=dict)


class Workspace:
    """A folder that is not a study: everything is a path, and nothing has a default."""

    def __init__(self) -> None:
        self._inputs: list[Path] = []
        self._network: Path | None = None

    # Inputs

    def roles(self, **given: Any) -> "Roles":
        """For a command that makes or judges a model."""
        return self.written_roles(**given)

    def written_roles(self, **given: Any) -> "Roles":
        """Only what the user has said of the columns."""
        from kgml.data.roles import Roles

        if "target" not in given:
            self._needs("--target COL, the column to predict")
        return Roles(**given)

    def table(
        self, name: Name, options: "ReadOptions | None" = None, *, default: str | None = None
    ) -> "Table":
        """Open a table. In a study, `default` names the one to take when `name` is None."""
        return self.tables([self._or_default(name, default, "a table to read")], options)[0]

    def tables(
        self,
        names: Iterable[str | Path],
        options: "ReadOptions | None" = None,
        *,
        side_files: Iterable[str | Path] = (),
    ) -> "list[Table]":
        """Open several tables. An option must suit one of them, or one of the `side_files`."""
        from kgml.data.option_checks import check_options
        from kgml.data.table import open_table

        paths = [self.table_path(name) for name in names]
        if options is not None:
            check_options(options, [*paths, *side_files])
        return [open_table(path, options) for path in paths]

    def table_path(self, name: str | Path) -> Path:
        return self.use(name)

    def network(self, name: Name = None) -> Path:
        """The folder of a network."""
        self._network = self._find_network(name)
        return self._network

    def lacks_network(self) -> bool:
        """Whether this is a study that has still to learn its network."""
        return False

    def network_of(self, table: str | Path) -> Path | None:
        """The network that a table was drawn from; None if it is not a generated table."""
        origin = self._origin_of(table)
        if origin is None or origin.network is None:
            return None
        if not origin.network.exists() or origin.network in origin.changed_inputs():
            raise KgmlError(
                f"{table} was generated from the network in {origin.network}, which has since "
                "been changed or moved. Run `kgml generate` again, or name a network with "
                "--network."
            )
        return self.use(origin.network)

    def is_generated(self, table: str | Path) -> bool:
        origin = self._origin_of(table)
        return origin is not None and origin.network is not None

    def validation_for(self, mix: Iterable[str]) -> "Table | None":
        """The rows to stop training on; None when the mix has to hold out rows of its own."""
        return None

    def model(self, name: Name = None) -> Path:
        """The folder of a model."""
        return self.use(self._or_default(name, None, "--model MODEL"))

    def use(self, path: str | Path) -> Path:
        """Note any file as an input, and warn if it is itself an output that is out of date."""
        path = Path(path)
        if path.exists() and path not in self._inputs:
            self._inputs.append(path)
            reason = self.why_stale(path)
            if reason:
                logger.warning("%s is out of date: %s.", path, reason)
            elif record_path(path).exists() and read_origin(path) is None:
                logger.warning(
                    "%s has been edited since kgml wrote it, so it counts as a table of your own. "
                    "Delete %s to end this warning.",
                    path,
                    record_path(path),
                )
        return path

    def why_stale(self, path: Path) -> str | None:
        """What has changed since an output was made, through any chain of outputs."""
        # The parent counts too: `model/uncorrected` is as old as `model`.
        waiting, seen = [path.parent, path], {path}
        while waiting:
            output = waiting.pop()
            origin = self.origin(output)
            if origin:
                changed = self._changes(origin)
                if changed:
                    return f"{changed[0]} has changed since `kgml {origin.command}` made {output}"
                waiting += [source for source in origin.inputs if source not in seen]
                seen.update(origin.inputs)
        return None

    def origin(self, output: Path) -> Origin | None:
        """How an output was made, with only those inputs that may be looked for."""
        origin = read_origin(output)
        if origin is None or not output.is_dir():
            return origin
        at_home = bool(origin.roles) and self._holds(output.resolve())
        own = {path: then for path, then in origin.inputs.items() if at_home and self._holds(path)}
        return replace(origin, inputs=own)

    def _origin_of(self, table: str | Path) -> Origin | None:
        path = self.table_path(table)
        return read_origin(min(path.glob("*.parquet"), default=path) if path.is_dir() else path)

    # Outputs. Each checks its place on entry, before the work, and writes the record on success.

    def new_table(self, out: Name, *, default: str, by: str) -> AbstractContextManager[Output]:
        """A table made by the command `by`. In a study, `default` names it when `out` is None."""
        return self._making(self._replaceable(Path(self._or_default(out, None, "--out FILE"))), by)

    def new_network(self, out: Name = None) -> AbstractContextManager[Output]:
        path = Path(self._or_default(out, None, "--out NETWORK"))
        check_replaceable(path, "network")
        return self._making(path, "learn")

    def new_model(
        self, out: Name, *, mix: Mapping[str, float], architecture: str = "wbdf", by: str = "train"
    ) -> AbstractContextManager[Output]:
        path = self.model_path(out, mix=mix, architecture=architecture)
        check_replaceable(path, "model")
        return self._making(path, by)

    def model_path(
        self, out: Name, *, mix: Mapping[str, float], architecture: str = "wbdf"
    ) -> Path:
        """Where a new model goes. In a study, its tables' shares and its architecture name it."""
        return Path(self._or_default(out, None, "--out MODEL"))

    def refuse_input(self, out: Path) -> None:
        """Refuse an output that would replace something this command reads."""
        for source in self._inputs:
            if source.resolve().is_relative_to(out.resolve()):
                raise KgmlError(
                    f"Writing {out} would replace {source}, which this command reads. "
                    "Choose another --out."
                )

    def _replaceable(self, table: Path) -> Path:
        """The path, unless it holds a table that is not an unchanged output of kgml's."""
        self.refuse_input(table)
        if table.is_file() and read_origin(table) is None:
            check_file_replaceable(table)
        return table

    @contextmanager
    def _making(self, path: Path, command: str) -> Iterator[Output]:
        self.refuse_input(path)
        read = {source: checksum(source) for source in self._inputs}
        output = Output(path)
        yield output
        read |= {source: checksum(source) for source in self._inputs if source not in read}
        if path.is_dir():
            away = [
                x for x in read if not (self._holds(path.resolve()) and self._holds(x.resolve()))
            ]
            output.details["other_inputs"] = [[source.name, read.pop(source)] for source in away]
        network = self._network if command == "generate" else None
        write_origin(path, Origin(command, read, network, self._roles_in(command), output.details))

    # What a study does otherwise

    def _holds(self, path: Path) -> bool:
        return False

    def _find_network(self, name: Name) -> Path:
        return self.use(self._or_default(name, None, "--network NETWORK"))

    def _or_default(self, name: Name, default: str | None, needed: str) -> str | Path:
        return self._needs(needed) if name is None else name

    def _changes(self, origin: Origin) -> list[str]:
        return [str(path) for path in origin.changed_inputs()]

    def _roles_in(self, command: str) -> Mapping[str, Any]:
        return {}

    def _needs(self, what: str) -> NoReturn:
        raise KgmlError(f"Give {what}. This folder is not a study; `kgml init` makes it one.")
