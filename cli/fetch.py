"""`kgml fetch`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from .options import Json, Seed
from .output import print_json, say


def command(
    name: Annotated[
        str,
        typer.Argument(help="A table that the recipes use, such as adult, covtype or pokerhand-5."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A new file, whose extension sets the format. Default: NAME.csv."
        ),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR|FILE",
            help="Download nothing, and convert this file, or the published files in this folder.",
        ),
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Download a public table that the paper uses, and write it as one file with column names.

    Example: kgml fetch adult
    """
    from kgml.experiments.fetching import fetch_table

    fetched = fetch_table(name, out, data, seed)
    target, codes = fetched.roles.target, fetched.roles.categorical
    if as_json:
        print_json(
            {
                "out": fetched.file,
                "rows": fetched.rows,
                "target": target,
                "categorical": list(codes),
                "origin": fetched.origin,
            }
        )
        return
    start = ["kgml", "init", str(fetched.file), "--target", target]
    for column in codes:
        start += ["--categorical", column]
    say(f"Wrote {fetched.rows:,} rows to {fetched.file}. Source: {fetched.origin}.")
    say(f"To start a study on it: {shlex.join(start)}")
