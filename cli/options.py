"""Options that several commands share.

A group of flags is a dataclass. A command takes the group as one keyword-only parameter, and
`@flag_groups` shows Typer its fields instead:

    @flag_groups
    def command(data: str, *, reader: ReaderFlags, roles: RoleFlags, seed: Seed = 0) -> None: ...
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from kgml.data.options import ReadOptions
    from kgml.data.roles import Roles
    from kgml.study.workspace import Workspace

Seed = Annotated[
    int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The same seed gives the same bytes.")
]
Carry = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="Copy it into the weights, beside the keys. Repeatable."),
]
Bounds = Annotated[
    str | None,
    typer.Option(metavar="LOW:HIGH", help="Limits on a weight over its start, as in 0.3:3."),
]
Population = Annotated[
    float | None, typer.Option(metavar="N", help="Its size. Weights add up to it, and give totals.")
]
Wave = Annotated[
    str | None, typer.Option(metavar="COL", help="Weight each of its levels by itself.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where the model runs.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="MODEL", help="A model's folder or name. In a study: the latest."
    ),
]
NetworkName = Annotated[
    str | None,
    typer.Option("--network", metavar="NETWORK", help="A network's folder. In a study: its own."),
]


def flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Turn each dataclass parameter of a command into one flag per field."""
    parameters = inspect.signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation
        for name, parameter in parameters.items()
        if is_dataclass(parameter.annotation)
    }
    flags = [parameter for name, parameter in parameters.items() if name not in groups]
    for group in groups.values():
        members = inspect.signature(group, eval_str=True).parameters.values()
        flags += [member.replace(kind=member.KEYWORD_ONLY) for member in members]

    @functools.wraps(command)
    def regrouped(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    regrouped.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    regrouped.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return regrouped


def _reading(name: str, metavar: str | None, text: str) -> Any:
    panel = "Reading files (write FILE=VALUE for one file)"
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


def _role(name: str, text: str) -> Any:
    return typer.Option(name, metavar="COL", help=text, rich_help_panel="Columns")


@dataclass(frozen=True)
class ReaderFlags:
    """What settles a file that kgml cannot read unaided. FILE=VALUE holds for that file alone."""

    delimiter: Annotated[
        list[str] | None, _reading("--delimiter", "CHAR", "One character, or tab, space and so on.")
    ] = None
    header: Annotated[
        bool | None, _reading("--header/--no-header", None, "Whether the first row holds names.")
    ] = None
    columns: Annotated[
        list[str] | None, _reading("--columns", "A,B,...", "Column names for a file that has none.")
    ] = None
    skip_rows: Annotated[
        list[str] | None, _reading("--skip-rows", "N", "Lines to pass over at the top.")
    ] = None
    decimal: Annotated[
        list[str] | None, _reading("--decimal", ".|,", "Settles numbers such as 1,234.")
    ] = None
    missing: Annotated[
        list[str] | None,
        _reading("--missing", "CODE|COL=CODE", "What marks a missing cell. Repeatable."),
    ] = None
    encoding: Annotated[
        list[str] | None, _reading("--encoding", "NAME", "The text encoding, such as cp1252.")
    ] = None
    sheet: Annotated[list[str] | None, _reading("--sheet", "NAME", "A workbook's sheet.")] = None

    def options(self) -> "ReadOptions":
        from kgml.data.options import CommandOptions

        given = _given(self)
        header = given.pop("header", None)
        return CommandOptions.parse(given, header)


@dataclass(frozen=True)
class ColumnFlags:
    """What each column is for, where there may be no target and no model."""

    weight: Annotated[str | None, _role("--weight", "Row weights, as from a survey.")] = None
    group: Annotated[
        str | None,
        _role("--group", "Clusters: rows that were drawn together. No split divides one."),
    ] = None
    strata: Annotated[
        str | None, _role("--strata", "Sampling strata. Each --group is nested in its stratum.")
    ] = None
    ignore: Annotated[list[str] | None, _role("--ignore", "Leave it out. Repeatable.")] = None
    keep: Annotated[
        list[str] | None,
        _role("--keep", "Use it, though it looks like an identifier, date or text. Repeatable."),
    ] = None
    categorical: Annotated[
        list[str] | None, _role("--categorical", "Its values are codes, not amounts. Repeatable.")
    ] = None
    numeric: Annotated[
        list[str] | None, _role("--numeric", "Its values are amounts. Repeatable.")
    ] = None

    def given(self) -> dict[str, Any]:
        """The flags that were given, by their names in `Roles`."""
        return _given(self)


@dataclass(frozen=True)
class ModelFlags(ColumnFlags):
    not_predictors: Annotated[
        list[str] | None,
        _role("--not-predictor", "Serves diagnosis and results, and moves no score. Repeatable."),
    ] = None


@dataclass(frozen=True)
class _Target:
    target: Annotated[str | None, _role("--target", "The column to predict.")] = None


@dataclass(frozen=True)
class TargetFlags(ColumnFlags, _Target):
    """For a command that fits no model."""


@dataclass(frozen=True)
class RoleFlags(ModelFlags, _Target):
    """What each column is for. A last base's fields come first."""

    def resolve(self, workspace: "Workspace") -> "Roles":
        """These flags, on top of the study's roles if there is one. Refuses without a target."""
        return workspace.roles(**self.given())


def _given(flags: ReaderFlags | ColumnFlags) -> dict[str, Any]:
    return {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in asdict(flags).items()
        if value is not None and value != []
    }
