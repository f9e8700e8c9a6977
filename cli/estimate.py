"""kgml estimate"""

from pathlib import Path
from typing import Annotated

import typer

from kgml.errors import KgmlError

from .knowledge import Data, KnowledgeFlags
from .options import (
    Bounds,
    Carry,
    Json,
    ModelFlags,
    Population,
    ReaderFlags,
    RoleFlags,
    Seed,
    Wave,
    flag_groups,
)
from .output import print_json, say, say_where


@flag_groups
def command(
    data: Data = None,
    *,
    targets: Annotated[
        list[str] | None,
        typer.Option(
            "--target",
            metavar="COL",
            help="The column to estimate, such as a survey question. Repeat it to estimate several "
            "with one set of weights.",
        ),
    ] = None,
    knowledge: KnowledgeFlags,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL|A,B",
            help="Also estimate for each value of COL (dates go by period), or for each "
            "combination of A and B. Repeatable.",
        ),
    ] = None,
    quantiles: Annotated[
        list[float] | None,
        typer.Option(
            "--quantile",
            metavar="P",
            help="Also estimate this quantile of a numeric target; 0.5 is the median. Repeatable.",
        ),
    ] = None,
    versus: Annotated[
        str | None,
        typer.Option(
            metavar="COL=LEVEL",
            help="Compare each other group of COL with this one, as a difference and as a ratio.",
        ),
    ] = None,
    regress: Annotated[
        list[str] | None,
        typer.Option(
            metavar="A,B",
            help="Estimate the population's linear or logistic regression of the target on these "
            "columns.",
        ),
    ] = None,
    areas: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="A table of predictors with one row for each level of a --by column. A small-area "
            "model uses them to improve the estimates of groups with few rows.",
        ),
    ] = None,
    population: Population = None,
    wave: Wave = None,
    bounds: Bounds = None,
    tipping: Annotated[
        str | None,
        typer.Option(
            metavar="[CLASS=]VALUE",
            help="Say how strong unmeasured selection would have to be to move the estimate to "
            "VALUE.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="WEIGHTS", help="Write a weight for each labelled row.")
    ] = None,
    table: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a table with one row for each estimate."),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.html",
            help="Write an HTML report of the estimates, and of how well the weights match the "
            "population.",
        ),
    ] = None,
    carry: Carry = None,
    roles: ModelFlags,
    reader: ReaderFlags,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Estimate the population's shares, means and other statistics, and say what that assumes.

    Example: kgml estimate loans.csv --target default --reference audit.csv --by job
    """
    from kgml.api import estimate
    from kgml.data.writing import check_saved_table_path, save_table
    from kgml.report.pages.page import check_report_path
    from kgml.study.study import find_workspace

    here = find_workspace()
    first, others = (targets[0], targets[1:]) if targets else (None, [])
    with_first = RoleFlags(target=first, **vars(roles))
    inputs = knowledge.inputs(here, data, with_first, reader, of_figures=True, areas=areas)
    inputs["target"] = [inputs["target"], *others]
    if carry and out is None:
        raise KgmlError("--carry copies a column into the weights, so it needs --out.")
    if out is not None and table is not None and out.resolve() == table.resolve():
        raise KgmlError(f"--out and --table are both {out}. Give each a file of its own.")
    for written in filter(None, [out, table]):
        here.refuse_input(written)
        check_saved_table_path(written)
    if report is not None:
        here.refuse_input(report)
        check_report_path(report)
    result = estimate(
        **inputs,
        by=by or (),
        quantiles=quantiles or (),
        versus=versus,
        regress=regress or (),
        population=population,
        wave=wave,
        bounds=bounds,
        tipping=tipping,
        carry=carry or (),
        seed=seed,
    )
    if out is not None:
        save_table(result.weighing.chunks(), out)
    if table is not None:
        save_table(result.table(), table)
    if report is not None:
        result.report(report)
    if as_json:
        print_json(
            result.to_json(balance=out is not None) | {"out": out, "table": table, "report": report}
        )
        return
    say_where(weights=out, table=table, report=report)
    say(result.summary(balance=out is not None))
