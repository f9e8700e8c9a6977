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
        str, typer.Option(metavar="trees|scorecard", help="Boosted trees, or points to add up.")
    ] = "trees",
    points_to_double: Annotated[
        float | None,
        typer.Option(metavar="N", help="A lender's scale: N more points double the good odds."),
    ] = None,
    anchor: Annotated[
        str | None,
        typer.Option(metavar="POINTS:ODDS", help="Where that scale lies. Default: 600:50."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(metavar="P", help="Count the decisions that change at this cut-off."),
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Unbiased labelled rows, to compare the two errors on."),
    ] = None,
    weight: Annotated[
        str | None, typer.Option(metavar="COL", help="The weights of the test rows.")
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    reader: ReaderFlags,
) -> None:
    """Turn a corrected model into one small one, and say how close it comes.

    Example: kgml distil --model model --out small.onnx
    """
    from kgml.study.study import find_workspace

    here = find_workspace()
    if test is None and reader != ReaderFlags():
        raise KgmlError("A flag for reading files needs a file. Give --test, or drop it.")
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
