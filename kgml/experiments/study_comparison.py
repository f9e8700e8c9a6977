"""A study's models side by side, with the paper's lift over the model of the biased rows."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kgml.errors import KgmlError
from kgml.experiments.study import Study, model_name
from kgml.model.evaluation import Evaluation
from kgml.model.metrics import Estimate

logger = logging.getLogger(__name__)

BASELINES = ("biased", "reference")


@dataclass(frozen=True)
class Comparison:
    evaluations: dict[str, Evaluation]  # by model name, the latest last
    lifts: dict[str, Estimate]  # over the same architecture on `biased`, or else WBDF on it
    missing: list[str]  # the commands that would train the baselines

    def to_json(self) -> dict[str, Any]:
        models = {name: found.metrics.to_json() for name, found in self.evaluations.items()}
        for name, lift in self.lifts.items():
            models[name]["lift"] = lift.value
            models[name]["intervals"]["lift"] = [lift.low, lift.high]
        return {"models": models, "missing_baselines": self.missing}


def compare_models(study: Study, judge: Callable[[Path], Evaluation]) -> Comparison:
    """Judge each model that is up to date and can read the table. `judge` gets its folder."""
    evaluations = {}
    for name, path in study.models().items():
        if reason := study.why_stale(path):
            logger.warning("Left out %s, which is out of date: %s.", name, reason)
            continue
        try:
            evaluations[name] = judge(path)
        except KgmlError as error:
            logger.warning("Left out %s: %s", name, error)

    lifts = {}
    for name, found in evaluations.items():
        own = model_name({"biased": 1}, name.rpartition("-")[2])
        baseline = own if own in evaluations else model_name({"biased": 1})
        if baseline in evaluations and baseline != name:
            lifts[name] = found.lift_over(evaluations[baseline])
    missing = [
        f"kgml train --mix {table}"
        for table in BASELINES
        if study.file.tables[table].exists() and model_name({table: 1}) not in evaluations
    ]
    return Comparison(evaluations, lifts, missing)
