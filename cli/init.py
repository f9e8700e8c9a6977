"""`kgml init`."""

from typing import Annotated

import typer

from .options import Json, ReaderFlags, RoleFlags, Seed, flag_groups
from .output import print_json, print_table, say


@flag_groups
def command(
    data: Annotated[str, typer.Argument(metavar="DATA", help="An unbiased table with labels.")],
    *,
    test: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Your own test table, in place of 20% of DATA."),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    roles: RoleFlags,
    reader: ReaderFlags,
) -> None:
    """Start a study in this folder, by splitting a table into reference, validation and test.

    Example: kgml init adult.csv --target income
    """
    from kgml.study.creation import create_study
    from kgml.study.file import STUDY_FILE, TABLES
    from kgml.study.study import find_workspace

    columns = find_workspace().written_roles(**roles.given())
    counts = create_study(data, columns, test=test, options=reader.options(), seed=seed)
    if as_json:
        tables = {
            name: {"path": TABLES[name], "rows": rows.sum(), "classes": rows.to_dict()}
            for name, rows in counts.items()
        }
        print_json({"study": STUDY_FILE, "tables": tables})
        return
    classes = dict.fromkeys(label for rows in counts.values() for label in rows.index)
    lines = [[label, *(f"{rows.get(label, 0):,}" for rows in counts.values())] for label in classes]
    totals = ["all rows", *(f"{rows.sum():,}" for rows in counts.values())]
    print_table([str(counts["test"].index.name), *counts], [*lines, totals])
    say(f"\nWrote {STUDY_FILE} and the tables in {TABLES['test'].parent}/. Next: kgml make-biased")
