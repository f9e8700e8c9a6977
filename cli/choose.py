"""kgml choose"""

from pathlib import Path
from typing import Annotated

import typer

from .knowledge import Data, KnowledgeFlags
from .options import Json, ReaderFlags, RoleFlags, Seed, flag_groups
from .output import print_json, say


@flag_groups
def command(
    data: Data = None,
    *,
    knowledge: KnowledgeFlags,
    n: Annotated[int, typer.Option("--n", metavar="N", help="How many rows you can label.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="Write the chosen rows here, with an empty target column for you to fill in.",
        ),
    ],
    roles: RoleFlags,
    reader: ReaderFlags,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Pick the unlabelled rows whose labels would tell you most about the population.

    Example: kgml choose applicants.csv --target default --n 500 --out ask.csv
    """
    from kgml.api import choose
    from kgml.data.writing import check_saved_table_path, save_table
    from kgml.study.study import find_workspace

    here = find_workspace()
    inputs = knowledge.inputs(here, data, roles, reader, of_figures=True)
    here.refuse_input(out)
    check_saved_table_path(out, n)
    choice = choose(**inputs, n=n, seed=seed)
    save_table(choice.rows, out, to_fill_in=choice.allocation.target)
    if as_json:
        print_json(choice.to_json() | {"out": out})
    else:
        say(choice.summary(str(out)))
