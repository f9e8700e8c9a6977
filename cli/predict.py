"""`kgml predict`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Device, Json, ModelName, ReaderFlags, Seed, flag_groups
from .output import print_json, print_table, say


@flag_groups
def command(
    data: Annotated[str, typer.Argument(metavar="DATA", help="The rows to score.")],
    *,
    model: ModelName = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the scores.")],
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            help="Predict the rarer of two classes wherever its probability is at least P.",
        ),
    ] = None,
    quantile: Annotated[
        list[float] | None,
        typer.Option(
            metavar="P",
            help="Also predict this quantile of a numeric target; 0.9 adds the column q_0.9. "
            "Repeatable.",
        ),
    ] = None,
    carry: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL",
            help="Copy a column of DATA, such as an identifier, into the output. Repeatable.",
        ),
    ] = None,
    reasons: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Add the N values of each row that most favour its predicted class, or that move "
            "its predicted amount furthest.",
        ),
    ] = None,
    of_class: Annotated[
        str | None,
        typer.Option(
            "--class",
            metavar="CLASS",
            help="Give the reasons for this class, whichever class is predicted.",
        ),
    ] = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
    reader: ReaderFlags,
) -> None:
    """Write each row's predicted class and probabilities, or its amount, in the rows' order.

    Example: kgml predict applicants.csv --model model --carry id --out scores.csv
    """
    from kgml.data.writing import check_saved_table_path, check_table_path, save_table
    from kgml.study.study import find_workspace

    here = find_workspace()
    table = here.table(data, reader.options())
    folder = here.model(model)
    here.refuse_input(out)
    check_saved_table_path(out)

    from kgml.model.model import Model
    from kgml.prediction import Predictions
    from kgml.report.text import amount

    fitted = Model.load(folder).to(device)
    predictions = Predictions(
        fitted,
        table,
        threshold=threshold,
        quantiles=quantile or (),
        carry=carry or (),
        reasons=reasons,
        of_class=of_class,
        seed=seed,
    )
    n_rows = predictions.table.n_rows
    check_table_path(out, n_rows)
    save_table(predictions, out)

    cut = None if threshold is None else {fitted.rarer_class: threshold}
    means = {name: total / n_rows for name, total in predictions.totals.items()}
    if as_json:
        counts: dict[str, object] = {
            "predicted": predictions.predicted,
            "unseen_rows": predictions.unseen.n_rows,
        }
        counts |= {"means": means} if fitted.is_amount else {}
        print_json({"out": out, "model": folder, "rows": n_rows, "threshold": cut, **counts})
        return
    if fitted.is_amount:
        print_table(["Column", "Mean"], [[name, amount(mean)] for name, mean in means.items()])
    else:
        print_table(
            ["Prediction", "Rows", "Share"],
            [[name, f"{n:,}", f"{n / n_rows:.1%}"] for name, n in predictions.predicted.items()],
        )
    if threshold is not None:
        say(f"\n{fitted.rarer_class} is predicted where p_{fitted.rarer_class} >= {threshold:g}.")
    say(f"\nWrote {n_rows:,} rows to {out}.")
