"""`kgml distil`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from kgml.errors import KgmlError

from .options import Json, ModelName, ReaderFlags, Seed, flag_groups
from .output import print_json, say


@flag_groups
def command(
    *,
    model: ModelName = None,
    out: Annotated[
        Path, typer.Option(metavar="FOLDER|FILE.onnx", help="Where to write the small model.")
    ],
    form: Annotated[
        str,
        typer.Option(
            metavar="trees|scorecard",
            help="The kind of small model: boosted trees, or a scorecard of points to add up.",
        ),
    ] = "trees",
    points_to_double: Annotated[
        float | None,
        typer.Option(
            metavar="N",
            help="Scale a scorecard so that N more points double the odds against the rarer class.",
        ),
    ] = None,
    anchor: Annotated[
        str | None,
        typer.Option(
            metavar="POINTS:ODDS",
            help="Fix that scale at one score. By default, 600 points mean odds of 50 to 1.",
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            help="Count the rows that the two models decide differently at this cut-off on the "
            "probability of the rarer class.",
        ),
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Unbiased labelled rows on which to compare the errors of the two models.",
        ),
    ] = None,
    weight: Annotated[
        str | None,
        typer.Option(metavar="COL", help="The column of sampling weights in the --test rows."),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    reader: ReaderFlags,
) -> None:
    """Train one small model to imitate a corrected model, and say how close it comes.

    Example: kgml distil --model model --out small.onnx
    """
    from kgml.study.study import find_workspace

    here = find_workspace()
    if test is None and reader != ReaderFlags():
        raise KgmlError(
            "The flags for reading files apply only to --test here. Give --test, or leave them out."
        )
    table = None if test is None else here.table(test, reader.options())
    teacher = here.model(model)
    here.refuse_input(out)

    from kgml.api import distil
    from kgml.report.distillation import check_student_path

    check_student_path(out)
    result = distil(
        teacher,
        form=form,
        points_to_double=points_to_double,
        anchor=None if anchor is None else _anchor(anchor),
        threshold=threshold,
        test=table,
        weight=weight,
        seed=seed,
    )
    # A file is not a model that a study could list.
    is_file = out.suffix.lower() == ".onnx"
    with nullcontext() if is_file else here.new_model(out, mix={"distilled": 1}, by="distil"):
        result.save(out)
    if as_json:
        print_json(result.to_json() | {"teacher": teacher, "out": out})
    else:
        say(result.summary())
        say(f"\nThe small model is in {out}.")


def _anchor(text: str) -> tuple[float, float]:
    try:
        points, odds = map(float, text.split(":"))
    except ValueError:
        raise KgmlError(f"--anchor takes POINTS:ODDS, as in 600:50; not {text!r}.") from None
    return points, odds
