"""`kgml evaluate`."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from .knowledge import KnowledgeFlags
from .options import Device, Json, ModelName, ReaderFlags, Seed, TargetFlags, flag_groups
from .output import print_json, print_table, say

if TYPE_CHECKING:
    from kgml.data.roles import Roles
    from kgml.data.table import Table
    from kgml.evaluation.labelled import OnRows
    from kgml.study.comparison import Comparison
    from kgml.study.workspace import Workspace


@flag_groups
def command(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="The rows to evaluate on, with or without labels. In a study, the default is its "
            "test table.",
        ),
    ] = None,
    *,
    model: ModelName = None,
    score: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLASS=COL",
            help="Evaluate your own model in place of --model. COL holds its scores for CLASS. For "
            "a numeric target, give just COL.",
        ),
    ] = None,
    threshold: Annotated[
        list[float] | None,
        typer.Option(
            metavar="P",
            help="Show what happens if the rows below this cut-off are accepted. It is on the "
            "probability of the class that a lone --score names, or else of the rarest class. "
            "Repeatable.",
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL",
            help="Also evaluate for each value of COL (dates go by period), or with A,B for each "
            "combination of two columns. Repeatable.",
        ),
    ] = None,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Write an HTML report, and a JSON file of its numbers beside it."
        ),
    ] = None,
    knowledge: KnowledgeFlags,
    roles: TargetFlags,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
    reader: ReaderFlags,
) -> None:
    """Say how well a model does: on labelled rows, on the population, or on a new batch.

    In a study, without --model, it compares all the study's models.

    Example: kgml evaluate book.csv --target default --score yes=risk --follow-up funded.csv
    """
    from kgml.study.study import Study, find_workspace

    here = find_workspace()
    if data is None:
        here.table(None, default="test")  # outside a study, this asks for DATA
    inputs = knowledge.sources(here, data or "test", reader, False, follow_up=knowledge.follow_up)
    table = inputs.pop("table")
    folder = here.model(model) if model or not score else None

    from kgml.api import evaluate
    from kgml.classifiers.kinds import check_cpu
    from kgml.evaluation.labelled import OnRows
    from kgml.evaluation.scorers import of_model
    from kgml.model.model import Model
    from kgml.study.comparison import compare_models
    from kgml.study.report import check_report_path, write_evaluation_report

    if report is not None:
        check_report_path(report, here)
    if folder is None:
        check_cpu("scores", device)
    fitted = None if folder is None else Model.load(folder).to(device)
    scorer = None
    if fitted is not None:
        scorer = of_model(fitted, str(folder)) if isinstance(here, Study) else of_model(fitted)
    result = evaluate(
        scorer,
        table,
        target=_roles(here, table, roles, None if fitted is None else fitted.target),
        score=score,
        threshold=threshold or (),
        by=by or (),
        **inputs,
        **knowledge.outside,
        seed=seed,
    )

    @functools.cache
    def judge(path: Path) -> "OnRows":
        if path == folder:
            return result.run.rows
        other = of_model(Model.load(path).to(device), str(path))
        return OnRows.of(other, table, result.run.columns, seed)

    comparison, has_labels = None, result.metrics.rows > 0
    if folder is not None and has_labels:
        if (folder / "uncorrected").is_dir():
            result = replace(result, baseline=judge(folder / "uncorrected"))
        if isinstance(here, Study) and not model:
            comparison = compare_models(here, judge)
    if report is not None and folder is not None and has_labels and fitted and not fitted.is_amount:
        write_evaluation_report(report, here, folder, table, judge, result)
    elif report is not None:
        result.report(report, None if folder is None else folder.resolve().name)
    if as_json:
        beside = {} if comparison is None else comparison.to_json()
        print_json(result.to_json() | {"model": folder, "report": report} | beside)
        return
    if comparison is not None and len(comparison.evaluations) > 1:
        _show_side_by_side(comparison, table.name)
        say(f"\nThe details below are of {folder}, the latest model. Name another with --model.\n")
    say(result.summary(None if folder is None else str(folder)))
    if comparison is not None and comparison.missing:
        say("\nFor baselines to compare with, run:")
        for line in comparison.missing:
            say(f"  {line}")
    if report is not None:
        say(f"\nWrote {report}.")


def _roles(here: "Workspace", table: "Table", flags: TargetFlags, target: str | None) -> "Roles":
    """A study lends those of its roles that the table has columns for."""
    from kgml.data.roles import Roles
    from kgml.evaluation.labels import NO_LABELS
    from kgml.study.study import Study

    found: dict[str, Any] = {"target": target or NO_LABELS}
    if isinstance(here, Study):
        own = here.roles()
        found["target"] = target or own.target
        found |= {r: table.find(getattr(own, r) or "") for r in ("weight", "group", "strata")}
    return Roles(**found | flags.given())


def _show_side_by_side(comparison: "Comparison", table: str) -> None:
    from kgml.report.metric_tables import side_by_side

    metrics = {name: found.metrics for name, found in comparison.evaluations.items()}
    first = next(iter(metrics.values()))
    headings, rows = side_by_side("Model", metrics, first)
    if comparison.lifts:
        headings.append("Lift")
        for row in rows:
            lift = comparison.lifts.get(row[0])
            row.append(
                "" if lift is None else f"{lift.value:+.2%} ({lift.low:+.2%} to {lift.high:+.2%})"
            )
    print_table(headings, rows, title=f"The study's models on {table}\n")
    for name in (n for n, found in comparison.evaluations.items() if found.table.flattering):
        say(f"\n{name} was trained on these rows, so its figures are too good.")
    if comparison.lifts:
        gain = "fall in squared error" if first.kind == "amounts" else "gain in accuracy"
        say(f"\nLift is the relative {gain}, compared with the model trained on `biased` alone.")
