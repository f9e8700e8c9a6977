"""One model, trained on one split and scored on its test rows."""

import time
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from kgml.api import correct
from kgml.classifiers.mix_sources import Source
from kgml.classifiers.settings import Settings
from kgml.classifiers.wbdf.plan import chosen_parts
from kgml.evaluation.labelled import OnRows
from kgml.evaluation.scorers import of_model
from kgml.evaluation.scores import DesignColumns
from kgml.experiments.pokerhand import pokerhand
from kgml.experiments.protocols import Split
from kgml.experiments.recipe import Contender, Preset
from kgml.model.model import Model
from kgml.model.training import train

Fit = dict[str, Any]

_KEPT = ("epoch", "training_loss", "validation_loss", "validation_accuracy", "attention")


def fit(
    split: Split, contender: Contender, preset: Preset, *, checkpoint: Path, device: str
) -> Fit:
    """The figures of one row of results.csv, and the `history` of its epochs.

    `seconds` is the processor time of this process, so other jobs on the machine hardly move it.
    It covers binning and learning the BIN, but not splitting, biasing or generating.
    """
    _warm_up(device)
    resumed = checkpoint.exists()
    settings, sources = contender.under(preset), _sources(split, contender, preset)
    validation = split.table("validation")
    if contender.correct is not None:
        # Unlike the reference, these rows are not also in the biased table.
        validation = split.table("validation", min(1.0, contender.correct / validation.n_rows))
    brings_bin = "generated" in sources and "broad" in chosen_parts(settings)

    processor, clock = time.process_time(), time.perf_counter()
    verdict = None
    if contender.correct is not None:
        corrected = correct(
            split.biased.rows,
            target=split.roles,
            reference=validation,
            settings=settings,
            device=device,
            seed=split.seed,
        )
        model, verdict = corrected.model, corrected.verdict.word
    else:
        model = train(
            sources,
            split.roles,
            network=split.network(preset) if brings_bin else None,
            # A baseline on biased rows alone must not learn from unbiased ones when to stop.
            validation=None if contender.train_on == ("biased",) else validation,
            settings=settings,
            classes=split.population.classes,
            checkpoint=checkpoint,
            device=device,
            seed=split.seed,
        )
    times = {"seconds": time.process_time() - processor, "wall": time.perf_counter() - clock}
    removed = split.biased.removal.values if contender.sees_bias else ()
    return {
        **_scores(model, split),
        **(dict.fromkeys(times) if resumed else times),
        "epochs": len(model.history),
        "training_rows": sum(source["rows"] for source in model.about["sources"].values()),
        "removed": "; ".join(value.value for value in removed) or None,
        "verdict": verdict,
        "history": [{key: epoch[key] for key in _KEPT if key in epoch} for epoch in model.history],
    }


def _sources(split: Split, contender: Contender, preset: Preset) -> dict[str, Source]:
    makers = {
        "reference": lambda: Source(split.table("reference", contender.share)),
        "biased": lambda: Source(split.biased.rows),
        "generated": lambda: Source(split.generated(preset), generated=True),
    }
    names = contender.train_on if contender.correct is None else ("biased",)
    return {name: makers[name]() for name in names}


def _scores(model: Model, split: Split) -> Mapping[str, float]:
    roles, test = split.roles, split.table("test")
    columns = DesignColumns(roles.weight, roles.group, roles.strata)
    found = OnRows.of(of_model(model), test, columns, split.seed)
    return {
        "accuracy": found.metrics.accuracy.value,
        "auc": found.metrics.auc.value,
        "log_loss": found.metrics.log_loss.value,
        "test_rows": found.metrics.rows,
        "repeated_share": found.table.trained_share,
    }


@cache
def _warm_up(device: str) -> None:
    """The first fit of a process also loads libraries, which must not count against its model."""
    train(pokerhand(4, 100), "hand", settings=Settings(epochs=1), device=device)
