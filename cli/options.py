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
    int,
    typer.Option(
        min=0,
        max=2**32 - 1,
        metavar="N",
        help="The random seed. On one machine, the same seed gives exactly the same output.",
    ),
]
Carry = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COL",
        help="Copy this column into the weights file. Columns named like a key, such as id, are "
        "always copied. Repeatable.",
    ),
]
Bounds = Annotated[
    str | None,
    typer.Option(
        metavar="LOW:HIGH",
        help="Keep each weight from LOW to HIGH times its starting weight, as in 0.3:3. Both are "
        "scaled to average 1.",
    ),
]
Population = Annotated[
    float | None,
    typer.Option(
        metavar="N",
        help="The population's size. The weights then add up to it, and totals can be estimated.",
    ),
]
Wave = Annotated[
    str | None,
    typer.Option(
        metavar="COL",
        help="The column of survey waves. Each wave is weighted to the population separately.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="Where the model runs.")]
ModelName = Annotated[
    str | None,
    typer.Option(
        "--model",
        metavar="MODEL",
        help="A model's folder or name. In a study, the default is its latest model.",
    ),
]
NetworkName = Annotated[
    str | None,
    typer.Option(
        "--network",
        metavar="NETWORK",
        help="A Bayesian network's folder. In a study, the default is its own network.",
    ),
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
        list[str] | None,
        _reading(
            "--delimiter",
            "CHAR",
            "What separates cells: one character, or comma, semicolon, tab, pipe or space.",
        ),
    ] = None
    header: Annotated[
        bool | None,
        _reading("--header/--no-header", None, "Whether the first row holds the column names."),
    ] = None
    columns: Annotated[
        list[str] | None, _reading("--columns", "A,B,...", "Column names for a file that has none.")
    ] = None
    skip_rows: Annotated[
        list[str] | None, _reading("--skip-rows", "N", "How many lines to skip at the top.")
    ] = None
    decimal: Annotated[
        list[str] | None,
        _reading(
            "--decimal",
            ".|,",
            "The decimal mark, for numbers such as 1,234 that can be read in two ways.",
        ),
    ] = None
    missing: Annotated[
        list[str] | None,
        _reading(
            "--missing",
            "CODE|COL=CODE",
            "A value that means missing, in all columns or in one. Repeatable.",
        ),
    ] = None
    encoding: Annotated[
        list[str] | None, _reading("--encoding", "NAME", "The text encoding, such as cp1252.")
    ] = None
    sheet: Annotated[
        list[str] | None, _reading("--sheet", "NAME", "The sheet of a workbook to read.")
    ] = None

    def options(self) -> "ReadOptions":
        from kgml.data.options import CommandOptions

        given = _given(self)
        header = given.pop("header", None)
        return CommandOptions.parse(given, header)


@dataclass(frozen=True)
class ColumnFlags:
    """What each column is for, where there may be no target and no model."""

    weight: Annotated[
        str | None, _role("--weight", "The column of sampling weights, as from a survey.")
    ] = None
    group: Annotated[
        str | None,
        _role(
            "--group",
            "The column of clusters: rows that were sampled together, such as a household. "
            "Intervals allow for them, and a split keeps each one whole.",
        ),
    ] = None
    strata: Annotated[
        str | None,
        _role(
            "--strata",
            "The column of sampling strata. Each --group cluster is nested in its stratum.",
        ),
    ] = None
    ignore: Annotated[list[str] | None, _role("--ignore", "Leave this column out. Repeatable.")] = (
        None
    )
    keep: Annotated[
        list[str] | None,
        _role(
            "--keep",
            "Use this column, though it looks like an identifier, a date or free text. Repeatable.",
        ),
    ] = None
    categorical: Annotated[
        list[str] | None,
        _role(
            "--categorical",
            "Treat this column's values as categories, even if they are numbers. Repeatable.",
        ),
    ] = None
    numeric: Annotated[
        list[str] | None, _role("--numeric", "Treat this column's values as numbers. Repeatable.")
    ] = None

    def given(self) -> dict[str, Any]:
        """The flags that were given, by their names in `Roles`."""
        return _given(self)


@dataclass(frozen=True)
class ModelFlags(ColumnFlags):
    not_predictors: Annotated[
        list[str] | None,
        _role(
            "--not-predictor",
            "Use this column to diagnose bias and to break down results, but never to predict, as "
            "for a protected attribute. Repeatable.",
        ),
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
