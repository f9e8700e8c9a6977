"""The library's verbs, each doing what the command of its name does."""

from kgml.api.choice import choose
from kgml.api.correction import correct, distil
from kgml.api.diagnosis import diagnose
from kgml.api.estimation import estimate, weigh
from kgml.api.evaluation import evaluate
from kgml.api.generated import check_generated
from kgml.bias.removal import make_biased
from kgml.explanation.explanation import explain
from kgml.learning.learning import learn
from kgml.model.training import train
from kgml.prediction import predict
from kgml.report.correction import Correction
from kgml.spec.exporting import export

__all__ = [
    "Correction",
    "check_generated",
    "choose",
    "correct",
    "diagnose",
    "distil",
    "estimate",
    "evaluate",
    "explain",
    "export",
    "learn",
    "make_biased",
    "predict",
    "train",
    "weigh",
]
