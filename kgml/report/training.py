"""What `train` says when it is done: the rows that it used, how the model did, why it stopped."""

from collections.abc import Mapping
from typing import Any

from kgml.data.target import Amount
from kgml.model.model import Model
from kgml.report.text import amount


def training_summary(model: Model, folder: str, validation: str | None) -> list[str]:
    """`validation` names the table that judged the epochs. Without one, rows were held out."""
    return [
        *_generated_rows_used(model),
        *_validation_result(model, validation),
        f"Saved {folder}, as it stood after epoch {model.about['best_epoch']}. {_stopping(model)}",
    ]


def _generated_rows_used(model: Model) -> list[str]:
    """An epoch's length follows the real rows, so a long generated table is seldom used up."""
    lines = []
    for name, source in model.about["sources"].items():
        drawn = _rows_drawn(model.about, len(model.history), source["share"])
        if source["generated"] and drawn < source["rows"]:
            lines.append(f"Training drew on {drawn:,} of the {source['rows']:,} rows of {name}.")
    return lines


def _rows_drawn(about: Mapping[str, Any], epochs: int, share: float) -> int:
    """Each batch takes a table's share of its rows, and none comes twice until all have come."""
    schedule = about["schedule"]
    batches: int = epochs * schedule["steps_per_epoch"] * about["processes"]
    in_a_batch: int = max(1, round(schedule["batch_size"] * share))
    return batches * in_a_batch


def _validation_result(model: Model, validation: str | None) -> list[str]:
    best, n_rows = model.history[model.about["best_epoch"] - 1], model.about["validation_rows"]
    if "validation_loss" not in best:
        return []
    loss = best["validation_loss"]
    if model.is_amount:
        rmse = Amount.of(model.learnt.schema.target_column).sd * (2 * loss) ** 0.5
        figures = f"RMSE {amount(rmse)}"
    else:
        figures = f"log loss {loss:.4f}, accuracy {best['validation_accuracy']:.2%}"
    if validation is not None:
        return [f"On {n_rows:,} rows of {validation}: {figures}."]
    tables = [name for name, source in model.about["sources"].items() if source["held_out"]]
    return [
        f"On {n_rows:,} rows held out of {' and '.join(tables)}: {figures}.",
        f"Those rows share any bias of {'that table' if len(tables) == 1 else 'those tables'}. To "
        "judge or compare models, use `kgml evaluate` on unbiased rows.",
    ]


def _stopping(model: Model) -> str:
    epochs = len(model.history)
    if epochs >= model.about["schedule"]["epochs"]:
        reason = "it had reached the limit of --epochs"
    elif epochs == 1:  # a loss cannot stall before the second epoch
        reason = "no part has weights to train"
    else:
        reason = "the validation loss had stalled"
    return f"Training stopped after epoch {epochs}, because {reason}."
