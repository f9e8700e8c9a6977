"""kgml correct"""

from typing import Annotated

import typer

from .knowledge import Data, KnowledgeFlags
from .options import Carry, Device, Json, ReaderFlags, RoleFlags, Seed, flag_groups
from .output import print_json, say


@flag_groups
def command(
    data: Data = None,
    *,
    knowledge: KnowledgeFlags,
    out: Annotated[
        str | None, typer.Option(metavar="MODEL", help="The folder for the model and its report.")
    ] = None,
    test: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Unbiased labelled rows used only to test whether the correction helped.",
        ),
    ] = None,
    classifier: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The model to train: wbdf (a neural network, the default), lightgbm, logistic or, "
            "for a numeric target, linear.",
        ),
    ] = None,
    score: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CLASS=COL",
            help="Train nothing, and correct your own model, whose probabilities of CLASS are in "
            "COL. For a numeric target, give just COL.",
        ),
    ] = None,
    epochs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Train wbdf for at most N passes over the rows."),
    ] = None,
    carry: Carry = None,
    roles: RoleFlags,
    reader: ReaderFlags,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train on a biased table, correct it with what you know, and say whether that helped.

    Example: kgml correct loans.csv --target default --reference audit.csv --out model
    """
    from kgml.api import correct
    from kgml.classifiers.settings import Settings
    from kgml.study.study import find_workspace

    here = find_workspace()
    inputs = knowledge.inputs(here, data, roles, reader, test=test)
    kind = "scores" if score else classifier or "wbdf"
    with here.new_model(out, mix={"corrected": 1}, architecture=kind, by="correct") as output:
        settings = Settings(epochs=epochs)
        result = correct(
            **inputs,
            classifier=classifier,
            score=score,
            carry=carry or (),
            settings=settings,
            device=device,
            seed=seed,
        )
        result.save(output.path)
    if as_json:
        print_json(result.to_json() | {"model": output.path})
    else:
        say(result.summary())
        say(f"\nThe model is in {output.path}.")
        if result.rejected is not None:
            say(
                "It is the uncorrected model, because the correction made it worse. The rejected "
                f"correction is in {output.path / 'rejected'}."
            )
