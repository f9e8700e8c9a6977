"""`kgml export`."""

from pathlib import Path
from typing import Annotated

import typer

from .options import Json, NetworkName
from .output import print_json, say


def command(
    *,
    network: NetworkName = None,
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="Where to write. The extension sets the format: an editable spec (.yaml), BIF "
            "(.bif), Graphviz (.dot), or a picture (.png, .svg, .pdf).",
        ),
    ],
    as_json: Json = False,
) -> None:
    """Write a Bayesian network as a spec, in another tool's format, or as a picture.

    Example: kgml export --network network --out network.bif
    """
    from kgml.spec.exporting import export
    from kgml.study.study import find_workspace

    here = find_workspace()
    folder = here.network(network)
    here.refuse_input(out)
    export(folder, out)
    if as_json:
        print_json({"network": folder, "out": out})
    else:
        say(f"Wrote {out}.")
