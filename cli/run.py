"""kgml run"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kgml.errors import KgmlError, suggestion

from .options import Device, Json, ReaderFlags, RoleFlags, Seed, flag_groups
from .output import print_json, print_table, say

if TYPE_CHECKING:
    from kgml.experiments.recipe import Dataset


def _cut(metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="A smaller run", **limits)


@dataclass(frozen=True)
class CutFlags:
    quick: Annotated[
        bool,
        typer.Option(
            "--quick",
            help="Check that the recipe runs, with 600 rows, 2 epochs, one split and no download. "
            "The figures are not results.",
            rich_help_panel="A smaller run",
        ),
    ] = False
    model: Annotated[list[str] | None, _cut("NAME", "Run only this model. Repeatable.")] = None
    preset: Annotated[
        str | None,
        _cut("paper|default", "Run only with the paper's settings, or only with kgml's defaults."),
    ] = None
    rows: Annotated[
        float | None, _cut("N", "Use at most N rows of each table.", min=50, max=1e9)
    ] = None
    repeats: Annotated[
        int | None, _cut("N", "How many times to repeat the experiment.", min=1, max=1000)
    ] = None
    epochs: Annotated[int | None, _cut("N", "Train for at most N epochs.", min=1)] = None


@flag_groups
def command(
    context: typer.Context,
    recipe: Annotated[str | None, typer.Argument(help="A recipe's name, or a YAML file.")] = None,
    *,
    list_them: Annotated[bool, typer.Option("--list", help="List the recipes.")] = False,
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder that holds the tables.")
    ] = None,
    table: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME|FILE",
            help="Run on this table instead of the recipe's; a file needs --target. Repeatable.",
        ),
    ] = None,
    download: Annotated[
        bool, typer.Option(help="Fetch public tables that are not under --data.")
    ] = True,
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR",
            help="The folder for each recipe's results, and for the finished fits that let a run "
            "resume.",
        ),
    ] = Path("runs"),
    cuts: CutFlags,
    reader: ReaderFlags,
    roles: RoleFlags,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Run one of the paper's experiments, or a recipe of your own. Run it again to resume.

    Example:

        kgml run table2 --quick
    """
    if list_them:
        _refuse_all_but(context, "list_them", "as_json")
        _list(as_json)
        return
    if recipe is None:
        raise KgmlError("Name a recipe or a YAML file. `kgml run --list` shows the recipes.")
    if cuts.rows is not None and not float(cuts.rows).is_integer():
        raise KgmlError(f"--rows is {cuts.rows}. Give a whole number, such as 20000 or 2e4.")

    from kgml.experiments.recipe import read_recipe

    chosen, tables = read_recipe(recipe), _tables(table or [], reader, roles)

    from kgml.experiments.runner import Run, run_recipe

    run = Run(
        out=out,
        data=data,
        download=download,
        quick=cuts.quick,
        tables=tables,
        models=cuts.model or (),
        preset=cuts.preset,
        rows=None if cuts.rows is None else int(cuts.rows),
        repeats=cuts.repeats,
        epochs=cuts.epochs,
        device=device,
        seed=seed,
    )
    results = run_recipe(chosen, run)
    if as_json:
        print_json({"folder": results.folder} | results.to_json())
        return
    say(chosen.title or chosen.name)
    for sheet in results.sheets():
        say()
        print_table(sheet.header, sheet.rows, title=sheet.title)
    say(f"\n{results.caption}\nWrote {results.folder / 'results.md'}, with CSV files and plots.")


def _refuse_all_but(context: typer.Context, *allowed: str) -> None:
    for flag in context.command.params:
        source = context.get_parameter_source(flag.name or "")
        if flag.name not in allowed and source is not None and source.name == "COMMANDLINE":
            raise KgmlError(
                f"--list runs nothing, so {flag.opts[0]} has no effect. Drop one of them."
            )


def _list(as_json: bool) -> None:
    from kgml.experiments.recipe import built_in, title_of

    recipes = [{"name": n, "title": title_of(p), "file": p} for n, p in built_in().items()]
    if as_json:
        print_json(recipes)
        return
    print_table(["Recipe", "Experiment"], [(each["name"], each["title"]) for each in recipes])
    say(f"\nTo make your own, start from a copy of one in {built_in()['table2'].parent}.")


def _tables(names: list[str], reader: ReaderFlags, roles: RoleFlags) -> "dict[str, Dataset]":
    from kgml.data.option_checks import check_options
    from kgml.data.roles import Roles
    from kgml.experiments.datasets import DATASETS, OwnTable

    files = [name for name in names if name.casefold() not in DATASETS]
    if not files and (roles != RoleFlags() or reader != ReaderFlags()):
        raise KgmlError(
            "The options for columns and for reading files apply only to a table of your own. Add "
            "--table FILE."
        )
    for name in files:
        if not Path(name).suffix and not Path(name).exists():
            raise KgmlError(f"No table or file is called {name!r}. {suggestion(name, DATASETS)}")
        if roles.target is None:
            raise KgmlError(f"Say which column of {name} to predict, with --target.")
    check_options(reader.options(), files)
    tables: dict[str, Dataset] = {}
    for name in dict.fromkeys(names):
        if name in files:
            tables[name] = OwnTable(Path(name), Roles(**roles.given()), reader.options())
        else:
            tables[name.casefold()] = DATASETS[name.casefold()]
    return tables
