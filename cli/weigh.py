"""kgml weigh"""

from pathlib import Path
from typing import Annotated

import typer

from kgml.errors import KgmlError

from .knowledge import PopulationFlags
from .options import (
    Bounds,
    Carry,
    ColumnFlags,
    Json,
    Population,
    ReaderFlags,
    Seed,
    Wave,
    flag_groups,
)
from .output import print_json, say, say_where


@flag_groups
def command(
    data: Annotated[str | None, typer.Argument(metavar="DATA", help="The biased table.")] = None,
    *,
    knowledge: PopulationFlags,
    out: Annotated[
        Path | None, typer.Option(metavar="WEIGHTS", help="Write a weight for each row.")
    ] = None,
    bounds: Bounds = None,
    replicates: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Add N columns of bootstrap replicate weights, from which other software can work "
            "out standard errors.",
        ),
    ] = 0,
    population: Population = None,
    wave: Wave = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help="Write an HTML report of the weights, and of how well they match the population.",
        ),
    ] = None,
    carry: Carry = None,
    roles: ColumnFlags,
    reader: ReaderFlags,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Give each row a weight, so that the table matches what you know about the population.

    Example: kgml weigh panel.sav --marginals census.csv --bounds 0.2:5 --out weights.csv
    """
    from kgml.api import weigh
    from kgml.data.writing import check_saved_table_path, save_table
    from kgml.report.pages.page import check_report_path
    from kgml.study.study import Study, find_workspace

    here = find_workspace()
    inputs, given = knowledge.sources(here, data, reader), roles.given()
    if isinstance(here, Study):
        given = {name: getattr(here.written_roles(**given), name) for name in vars(roles)}
    if out is None and (carry or replicates):
        raise KgmlError("--carry and --replicates add columns to the weights, so they need --out.")
    if out is not None:
        here.refuse_input(out)
        check_saved_table_path(out, inputs["table"].n_rows)
    if report is not None:
        here.refuse_input(report)
        check_report_path(report)
    result = weigh(
        **inputs,
        **given,
        bounds=bounds,
        replicates=replicates,
        population=population,
        wave=wave,
        carry=carry or (),
        seed=seed,
    )
    if out is not None:
        save_table(result.chunks(), out)
    if report is not None:
        result.report(report)
    if as_json:
        print_json(result.to_json() | {"out": out, "report": report})
        return
    say_where(weights=out, report=report)
    say(result.summary())
