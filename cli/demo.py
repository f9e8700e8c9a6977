"""`kgml demo`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kgml.errors import KgmlError

from .options import Json, Seed
from .output import print_json, print_table, say

if TYPE_CHECKING:
    from kgml.experiments.demo import DefaultRates, Standing

LOANS_ALONE, MIX, CORRECTED = "loan book alone", "with generated rows", "corrected"
SUBJECTS = {
    "": "The lender",
    "survey": "An opt-in survey with census tables",
    "claims": "Insurance claims, whose cost is an amount",
}

STORY = """\
A synthetic lender approved {loans:,} of {applicants:,} applicants, and knows only their outcomes.
It turned down most low credit scores, and most of the self-employed who would have defaulted."""
MAIN_JOB = """
1. With {reference:,} unbiased rows, kgml learns a Bayesian network, generates rows from it, and
   trains on them mixed with the loan book. Before and after, on {holdout:,} new applicants:
"""
CORRECTION = """
2. With only an audit of {audit} unbiased rows, `kgml correct` finds and undoes the bias.
"""


def command(
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="A new folder for the lender's tables, model and report. It also gets a survey "
            "and a table of insurance claims to practise on.",
        ),
    ] = None,
    data_only: Annotated[
        bool, typer.Option("--data-only", help="Write the tables, and train nothing.")
    ] = False,
    rows: Annotated[
        int,
        typer.Option(min=1000, max=1_000_000, metavar="N", help="The lender's past applicants."),
    ] = 20_000,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Correct a synthetic lender's biased loan book, and show the difference.

    The data is made on the spot, so nothing is downloaded.

    Example: kgml demo --out lending
    """
    from kgml.experiments.demo_claims import draw_claims
    from kgml.experiments.demo_data import draw_lending, write_folders
    from kgml.experiments.demo_survey import draw_survey

    if data_only and out is None:
        raise KgmlError("--data-only needs --out FOLDER, to write the tables to.")
    if out is not None and (out.exists() and (not out.is_dir() or any(out.iterdir()))):
        raise KgmlError(f"{out} exists already. Name a new folder with --out.")

    tell = say if not as_json else lambda text: None
    lending = draw_lending(rows, seed)
    sizes = {name: len(table) for name, table in vars(lending).items()}
    tell(STORY.format(loans=sizes["loans"], applicants=rows))
    if out is not None:
        folders = {"": vars(lending), "survey": draw_survey(seed), "claims": draw_claims(seed)}
        write_folders(folders, out)
        tell("\nWrote these synthetic tables:")
        for folder, tables in folders.items():
            tell(f"  {SUBJECTS[folder]}, in {out / folder}:")
            tell(f"    {', '.join(f'{name}.csv' for name in tables)}")
    if data_only:
        if as_json:
            print_json({"rows": sizes, "out": out})
        return

    from kgml.experiments import demo
    from kgml.report.diagnosis import finding_sentence

    tell(MAIN_JOB.format(**sizes))
    truth = demo.true_rates(lending)
    standings = {
        LOANS_ALONE: demo.standing(demo.train_on_loans(lending, seed), lending),
        MIX: demo.standing(demo.train_on_mix(lending, seed), lending),
    }
    if not as_json:
        _show(standings, truth)

    tell(CORRECTION.format(**sizes))
    correction = demo.correct_with_audit(lending, seed)
    standings[CORRECTED] = demo.standing(correction.model, lending)
    if out is not None:
        correction.save(out / "model")
    if as_json:
        models = {n: s.metrics.to_json() | asdict(s.expects) for n, s in standings.items()}
        verdict = correction.verdict.word
        print_json({"verdict": verdict, "models": models, "truth": asdict(truth), "rows": sizes})
        return
    for finding in correction.diagnosis.findings:
        say(finding_sentence(finding))
    say()
    _show({name: standings[name] for name in (LOANS_ALONE, CORRECTED)}, truth)
    say(f"\nVerdict: {correction.verdict.word}. {correction.verdict_sentence}")
    if out is not None:
        say(f"\nThe tables and the model are in {out}. Open {out / 'model' / 'report.html'}.")


def _show(standings: "dict[str, Standing]", truth: "DefaultRates") -> None:
    def rates(found: "DefaultRates") -> list[str]:
        return [f"{found.everyone:.1%}", f"{found.self_employed:.1%}"]

    rows = [
        [
            name,
            f"{standing.metrics.accuracy.value:.1%}",
            f"{standing.metrics.auc.value:.3f}",
            f"{standing.metrics.log_loss.value:.3f}",
            *rates(standing.expects),
        ]
        for name, standing in standings.items()
    ]
    print_table(
        ["Model", "Accuracy", "AUC", "Log loss", "Default rate", "Self-employed"],
        [*rows, ["(what happened)", "", "", "", *rates(truth)]],
    )
