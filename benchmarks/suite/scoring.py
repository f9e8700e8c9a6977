"""Log loss and accuracy on a case's unbiased test rows, and kgml's ratios to its rivals."""

import time

import numpy as np
import pandas as pd

from suite import rivals
from suite.cases import Case, weights

FLOOR = 1e-4  # keeps a class that a method never saw from deciding its log loss alone


def score(case: Case, method: rivals.Method) -> dict[str, float]:
    started = time.perf_counter()
    probabilities = np.maximum(method(case), FLOOR)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    y, weight = rivals.labels(case, case.test), weights(case.test)
    return {
        "log_loss": np.average(-np.log(probabilities[np.arange(len(y)), y]), weights=weight),
        "accuracy": 100 * np.average(probabilities.argmax(axis=1) == y, weights=weight),
        "seconds": time.perf_counter() - started,
    }


def by_class(case: Case, predictions: pd.DataFrame) -> np.ndarray:
    """kgml's probabilities in the case's order of classes, with 0 for a class that it never saw."""
    wanted = [f"p_{label}" for label in rivals.classes(case)]
    return predictions.reindex(columns=wanted, fill_value=0.0).to_numpy(float)


def rival_scores(case: Case, kind: str) -> pd.DataFrame:
    """A row for each rival that has this kind of knowledge."""
    methods = rivals.METHODS[kind] | ({} if kind == "plain" else rivals.BASELINES)
    return pd.DataFrame({name: score(case, method) for name, method in methods.items()}).T


def line(name: str, scores: pd.DataFrame) -> str:
    cells = (
        f"{m} {s.log_loss:.4f}/{s.accuracy:.1f}%/{s.seconds:.0f}s" for m, s in scores.iterrows()
    )
    return f"{name:16} {'  '.join(cells)}"


def over_others(results: pd.DataFrame) -> pd.DataFrame:
    """kgml's log loss and seconds over each other method's, as geometric means over the cases."""
    means = np.exp(np.log(results[["log_loss", "seconds"]]).groupby(level=1).mean())
    return (means.loc["kgml"] / means.drop(index="kgml")).round(3).rename_axis("kgml over")


def summary(results: pd.DataFrame, kind: str) -> str:
    """kgml's log loss over others', as geometric means; `results` is indexed by case and method.

    `best_single` is the rival that is best on average, and `hindsight` each case's best. `oracle`
    learnt from all the unbiased rows. `worst_vs_biased` is the worst case against no correction.
    """
    losses, accuracy = results.log_loss.unstack(), results.accuracy.unstack()
    if kind == "plain":
        wins = (losses.kgml < losses.lightgbm).sum()
        behind = (accuracy.lightgbm - accuracy.kgml).max()
        ratios = over_others(results)
        return f"plain: wins={wins} of {len(losses)} worst_points_behind={behind:.2f}\n{ratios}"

    def ratio(other: pd.Series) -> float:
        return float(np.exp(np.log(losses.kgml / other).mean()))

    others = losses.drop(columns=["kgml", "oracle"])
    best = np.log(others).mean().idxmin()
    return (
        f"{kind}: best_single={ratio(others[best]):.3f} ({best})"
        f" hindsight={ratio(others.min(axis=1)):.3f} oracle={ratio(losses.oracle):.3f}"
        f" worst_vs_biased={(losses.kgml / losses.biased).max():.3f}"
    )
