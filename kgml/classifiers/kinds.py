"""The kinds of classifier, by name. Each is imported when it is used, since some load slowly."""

from pkgutil import resolve_name
from typing import Any

from kgml.classifiers.protocol import Classifier, Learner
from kgml.classifiers.score_columns import ScoresLearner, ScoresLike
from kgml.classifiers.settings import Settings
from kgml.errors import KgmlError, suggestion

_LEARNERS = {
    "wbdf": "wbdf.training.ensembling:WbdfEnsembleLearner",
    "lightgbm": "trees:LightGbmLearner",
    "logistic": "logistic:LogisticLearner",
    "linear": "logistic:LogisticLearner",  # its name for an amount
}
_SAVED = {
    "amount": "amounts:AmountClassifier",
    "wbdf": "wbdf.ensemble:Ensemble",
    "lightgbm": "trees:Trees",
    "logistic": "logistic:Logistic",
    "scores": "score_columns:Scores",
    "estimator": "score_columns:Scores",
}


def make_learner(
    classifier: Any = None,
    settings: Settings | None = None,
    device: str = "auto",
    score: ScoresLike = None,
) -> Learner:
    """For a name, a scikit-learn estimator, or columns of scores. With none of them, WBDF's."""
    if score and classifier is not None:
        raise KgmlError("--score takes the place of a classifier. Leave out --classifier.")
    kind = "scores" if score else "wbdf" if classifier is None else classifier
    if not isinstance(kind, str):
        kind = "scikit-learn"
    elif not score and kind not in _LEARNERS:
        raise KgmlError(f"There is no classifier {kind!r}. {suggestion(kind, _LEARNERS)}")
    if kind != "wbdf":
        if settings not in (None, Settings()):
            raise KgmlError(
                f"--epochs and the other settings are WBDF's, and do not apply to {kind}."
            )
        check_cpu(kind, device)
    if score:
        return ScoresLearner(score)
    options = {"settings": settings or Settings(), "device": device} if kind == "wbdf" else {}
    learner: Learner = (
        _imported(_LEARNERS[kind])(**options)
        if kind in _LEARNERS
        else _imported("own_model:EstimatorLearner")(classifier)
    )
    return learner


def classifier_type(kind: str) -> type[Classifier]:
    found: type[Classifier] = _imported(_SAVED[kind])
    return found


def check_cpu(kind: str, device: str) -> None:
    if device not in ("auto", "cpu"):
        raise KgmlError(f"A {kind} classifier runs on the CPU. Leave out --device {device}.")


def _imported(name: str) -> Any:
    return resolve_name(f"{__package__}.{name}")
