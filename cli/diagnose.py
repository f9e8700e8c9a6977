"""kgml diagnose"""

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
    questions: Annotated[
        str | None,
        typer.Option(
            metavar="FILE.yaml",
            help="Write the questions that are most worth asking an expert, as a file to fill in.",
        ),
    ] = None,
    roles: RoleFlags,
    reader: ReaderFlags,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Say how a table differs from its population.

    Example: kgml diagnose loans.csv --target default --reference audit.csv
    """
    from kgml.api import diagnose
    from kgml.study.study import find_workspace

    here = find_workspace()
    diagnosis = diagnose(
        **knowledge.inputs(here, data, roles, reader), questions=questions, seed=seed
    )
    if as_json:
        print_json(diagnosis.to_json())
    else:
        say(diagnosis.summary())
        if questions:
            say(
                f"\nQuestions for an expert are in {questions}. Once it is filled in, pass it as "
                "--spec."
            )
