"""`kgml make-biased`."""

from typing import TYPE_CHECKING, Annotated

import typer

from kgml.errors import KgmlError

from .options import Json, ReaderFlags, RoleFlags, Seed, flag_groups
from .output import print_json, print_table, say

if TYPE_CHECKING:
    from kgml.bias.removal import Removal


@flag_groups
def command(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="The table to drop rows from. In a study, the default is its reference table.",
        ),
    ] = None,
    *,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="rf|shap",
            help="Rank the values by a random forest's importances (rf), or by SHAP values (shap).",
            show_default="rf",
        ),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="How many of the most important values to choose.", show_default="2"
        ),
    ] = None,
    per_column: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The most values to choose from any one column.", show_default="1"
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL=VALUE",
            help="Choose a value yourself instead of by rank, as in sex=Female or 'age>=50'. "
            "Repeatable.",
        ),
    ] = None,
    drop: Annotated[
        str,
        typer.Option(
            metavar="SHARE",
            help="The share of the rows with a chosen value to drop, as in 0.8 or 80%.",
        ),
    ] = "1",
    only_class: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS",
            help="Drop only the rows that are of this class. For a numeric target, give a range of "
            "it, such as '>1200'.",
        ),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Where to write. In a study, the default is its biased table."
        ),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    roles: RoleFlags,
    reader: ReaderFlags,
) -> None:
    """Make a biased table, by dropping the rows that hold the most important values.

    Example: kgml make-biased --method shap
    """
    from kgml.bias.removal import make_biased
    from kgml.data.writing import check_table_path, write_table
    from kgml.study.provenance import record_path
    from kgml.study.study import find_workspace

    if where and roles.given().keys() - {"target", "categorical", "numeric"}:
        raise KgmlError(
            "--weight, --group, --strata, --not-predictor, --ignore and --keep affect only how "
            "values are ranked, and with --where nothing is ranked. Leave them out."
        )
    here = find_workspace()
    table = here.table(data, reader.options(), default="reference")
    with here.new_table(out, default="biased", by="make-biased") as output:
        check_table_path(output.path)
        biased = make_biased(
            table,
            roles.resolve(here),
            method=method,
            top=top,
            per_column=per_column,
            where=where or (),
            drop=_share(drop),
            only_class=only_class,
            seed=seed,
        )
        write_table(biased.rows, output.path)
        output.details.update(biased.removal.to_json())
    record = record_path(output.path)
    if as_json:
        print_json(output.details | {"out": output.path, "record": record})
    else:
        _show(biased.removal)
        say(f"\nWrote {output.path}, and this record to {record}.")


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise KgmlError(f"--drop is a share such as 0.8 or 80%, not {text!r}.") from None


def _show(removal: "Removal") -> None:
    outcome, lead = ("Amount", "with") if removal.is_amount else ("Class", "of class")
    among = "" if removal.only_class is None else f" {lead} {removal.only_class}"
    say(
        f"Dropped {100 * removal.drop:g}% of the rows{among} that hold these values, leaving "
        f"{removal.rows_after:,} of {removal.rows_before:,} "
        f"({removal.rows_after / removal.rows_before:.1%}).\n"
    )
    for heading, shifts in (("Value", removal.values), (outcome, removal.classes)):
        headings = [heading, "Rows removed", "Share before", "Share after"]
        if shifts[0].importance is not None:
            headings.append("Importance")
        rows = []
        for shift in shifts:
            row = [
                shift.value,
                f"{shift.rows_removed:,}",
                f"{shift.before:.1%}",
                f"{shift.after:.1%}",
            ]
            if shift.importance is not None:
                row.append(f"{shift.importance:.3f}")
            rows.append(row)
        print_table(headings, rows)
        if heading == "Value":
            say()
