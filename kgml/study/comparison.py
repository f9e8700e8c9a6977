"""A study's models side by side, with the paper's lift over the model of the biased rows."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from kgml.errors import KgmlError
from kgml.evaluation.labelled import OnRows
from kgml.stats.intervals import Interval
from kgml.study.provenance import read_origin
from kgml.study.study import Study

logger = logging.getLogger(__name__)

BASELINES = ("biased", "reference")


@dataclass(frozen=True)
class Comparison:
    evaluations: dict[str, OnRows]  # by model name, the latest last
    baselines: dict[str, str]  # each model's: its architecture on `biased`, or else WBDF on it
    missing: list[str]  # the commands that would train the baselines

    @cached_property
    def lifts(self) -> dict[str, Interval]:
        return {
            name: self.evaluations[name].lift_over(self.evaluations[baseline])
            for name, baseline in self.baselines.items()
        }

    def to_json(self) -> dict[str, Any]:
        models = {name: found.metrics.to_json() for name, found in self.evaluations.items()}
        for name, lift in self.lifts.items():
            models[name]["lift"] = lift.value
            models[name]["intervals"]["lift"] = [lift.low, lift.high]
        return {"models": models, "missing_baselines": self.missing}


def compare_models(study: Study, judge: Callable[[Path], OnRows]) -> Comparison:
    """Judge each model of the study's target that is up to date. `judge` gets its folder."""
    evaluations, models = {}, study.models()
    for name, path in models.items():
        reason = study.why_stale(path)
        if reason:
            logger.warning("Left out %s, which is out of date: %s.", name, reason)
            continue
        try:
            found = judge(path)
        except KgmlError as error:
            logger.warning("Left out %s: %s", name, error)
            continue
        if found.scorer.target.name.casefold() == study.roles().target.casefold():
            evaluations[name] = found
        else:
            logger.info("Left out %s, which predicts %r.", name, found.scorer.target.name)

    recipes = {name: _recipe(models[name]) for name in evaluations}
    trained = {recipe: name for name, recipe in recipes.items()}
    baselines = {}
    for name, (_, architecture) in recipes.items():
        baseline = trained.get(("biased", architecture), trained.get(("biased", "wbdf")))
        if baseline is not None and baseline != name:
            baselines[name] = baseline
    mixes = {mix for mix, _ in trained}
    missing = [
        f"kgml train --mix {table}"
        for table in BASELINES
        if table not in mixes and study.file.tables[table].exists()
    ]
    return Comparison(evaluations, baselines, missing)


def _recipe(model: Path) -> tuple[str, str]:
    """The mix and architecture that `train` was given; empty for a model from `correct`."""
    origin = read_origin(model)
    if origin is None or origin.command != "train":
        return "", ""
    return ",".join(origin.details.get("mix", ())), origin.details.get("architecture", "")
