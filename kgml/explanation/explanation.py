"""`explain`: why a model predicts what it does for some rows, and what it relies on in general."""

from dataclasses import dataclass
from typing import Any, overload

import numpy as np
import pandas as pd
from scipy.special import softmax

from kgml.classifiers.bin.interactions import Interaction, Interactions
from kgml.data.arrays import Floats, Ints
from kgml.data.phrases import describe_value
from kgml.data.table import TableLike
from kgml.errors import KgmlError
from kgml.explanation import amounts
from kgml.explanation.attribution import Attributor, cell_values, class_code
from kgml.explanation.background import typical_rows
from kgml.model.model import Model, ModelLike, as_model
from kgml.model.unseen import Unseen
from kgml.notes import each_note_once

MAX_ROWS = 100_000
TOP = 10
_ROWS_FOR_PARTS = 1024
_CELLS_FOR_COLUMNS = 3000  # rows times columns, within these bounds on the rows:
_FEWEST_ROWS, _MOST_ROWS = 16, 200
_NESTED = ["conditions", "states", "lifts"]
_INTERACTION = ["interaction", "class", "probability", "lift", "share", "exact", *_NESTED]


@dataclass(frozen=True, eq=False)
class RowExplanations:
    """Why each row is given its class. Every frame has a `row`: the row's label in the index.

    Attributes:
        predictions: The `class` explained, its `probability`, its `baseline` for typical rows,
            and the `rival`, which is the likeliest other class.
        attributions: Each `column` with its `value` and `effect`, the largest first. A row's
            effects add up to its probability less the baseline.
        parts: Each `part` with its `attention`, its term of the `log_odds` of the class against
            the rival, that term's `share` by size, and its terms of all the `logits`.
        interactions: The BIN's, by falling `lift` (Eq. 10). Empty without a broad part.

    An amount's are all in its units. `predictions` then has the `prediction` and the `baseline`.
    A part has its `amount`, and a row's add up to its prediction. An interaction has the `mean`
    that the BIN gives it, and its `difference` from the BIN's mean, the largest first.
    """

    predictions: pd.DataFrame
    attributions: pd.DataFrame
    parts: pd.DataFrame
    interactions: pd.DataFrame

    def to_json(self) -> dict[str, Any]:
        rows = {each["row"]: each for each in self.predictions.to_dict("records")}
        for name in ("attributions", "parts", "interactions"):
            for row in rows.values():
                row[name] = []
            for record in getattr(self, name).to_dict("records"):
                rows[record.pop("row")][name].append(record)
        return {"rows": list(rows.values())}

    def _repr_html_(self) -> str:
        return _as_html(vars(self))


@dataclass(frozen=True, eq=False)
class ModelExplanation:
    """What a model relies on, judged on rows drawn from its BIN.

    Attributes:
        columns: Each `column` with its `importance`: how much probability it moves, on average.
        parts: Each `part` and `class` with the mean `attention`, and its `share` of the log odds.
        interactions: The BIN's, by falling `information`. Empty without a broad part.

    For an amount, an `importance` is in its units, and parts have one in place of a `class`.
    Interactions have the `mean` and `difference` that a row's have.
    """

    columns: pd.DataFrame
    parts: pd.DataFrame
    interactions: pd.DataFrame

    def to_json(self) -> dict[str, Any]:
        return {name: frame.to_dict("records") for name, frame in vars(self).items()}

    def _repr_html_(self) -> str:
        return _as_html(vars(self))


@overload
def explain(model: ModelLike, *, top: int = TOP, seed: int = 0) -> ModelExplanation: ...
@overload
def explain(
    model: ModelLike, data: TableLike, *, of_class: object = None, seed: int = 0
) -> RowExplanations: ...
@each_note_once()
def explain(
    model: ModelLike,
    data: TableLike | None = None,
    *,
    of_class: object = None,
    top: int | None = None,
    seed: int = 0,
) -> ModelExplanation | RowExplanations:
    """Explain each row of `data` or, without it, the model.

    An explanation describes the model, not the world: it does not say that a value causes the
    outcome, and columns that carry the same information split their effect.

    Args:
        of_class: With `data`, the class to explain. By default it is each row's likeliest.
        top: Without `data`, how many interactions to find.
        seed: Draws the typical rows that a row is compared with.
    """
    model = as_model(model)
    if of_class is not None:
        model.require_classes("--class")
    if data is None:
        if of_class is not None:
            raise KgmlError(
                "A class can be chosen only when rows are explained. Give some rows, or leave out "
                "the class."
            )
        return _explain_model(model, TOP if top is None else top, seed)
    if top is not None:
        raise KgmlError("Rows get all their interactions, so `top` has no effect. Drop it.")
    table = model.open(data)
    check_row_count(table.n_rows)
    frame = table.frame()
    if isinstance(data, pd.DataFrame) and data.index.is_unique:
        frame = frame.set_axis(data.index)
    unseen = Unseen(model)
    unseen.add(frame)
    unseen.warn(table.name)
    if model.is_amount:
        return _explain_amounts(model, frame, seed)
    return _explain_rows(model, frame, of_class, seed)


def check_row_count(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise KgmlError(
            f"That is {n_rows:,} rows, and at most {MAX_ROWS:,} are explained in full. Choose "
            "some, or use `kgml predict --reasons 3`, which takes any number."
        )


def _explain_rows(
    model: Model, frame: pd.DataFrame, of_class: object, seed: int
) -> RowExplanations:
    probabilities, classes = model.predict_proba(frame), np.array(model.classes, dtype=object)
    labels = probabilities.argmax(axis=1)
    if of_class is not None:
        labels[:] = class_code(model, of_class)
    each, rivals = np.arange(len(frame)), _rivals(probabilities, labels)
    attributor = Attributor(model, seed)
    predictions = {
        "row": frame.index.to_list(),
        "class": classes[labels],
        "probability": probabilities[each, labels],
        "baseline": attributor.baseline[labels],
        "rival": classes[rivals],
    }
    return RowExplanations(
        pd.DataFrame(predictions),
        _attributions(model, frame, attributor(frame)[each, :, labels]),
        _row_parts(model, frame, labels, rivals),
        _row_interactions(model, frame, classes[labels].tolist(), seed),
    )


def _explain_amounts(model: Model, frame: pd.DataFrame, seed: int) -> RowExplanations:
    attributor, records = Attributor(model, seed), []
    predictions = {
        "row": frame.index.to_list(),
        "prediction": model.outputs(frame)[:, 0],
        "baseline": attributor.baseline[0],
    }
    broad = model.bin
    if broad is not None:
        with_means, found = amounts.BinMeans(broad), Interactions(broad, seed).of_rows(frame)
        for row, own in zip(frame.index, found, strict=True):
            ranked = sorted(map(with_means, own), key=lambda each: -abs(each["difference"]))
            records += [{"row": row} | each for each in ranked]
    return RowExplanations(
        pd.DataFrame(predictions),
        _attributions(model, frame, attributor(frame)[:, :, 0]),
        amounts.row_parts(model, frame),
        pd.DataFrame(records, columns=["row", *amounts.INTERACTION]),
    )


def _rivals(probabilities: Floats, labels: Ints) -> Ints:
    others = np.where(np.arange(probabilities.shape[1]) == labels[:, None], -1, probabilities)
    return np.asarray(others.argmax(axis=1))


def _attributions(model: Model, frame: pd.DataFrame, effects: Floats) -> pd.DataFrame:
    values, names = cell_values(model, frame), list(model.predictors)
    records = []
    for position, row in enumerate(frame.index):
        for place in np.argsort(-np.abs(effects[position]), kind="stable"):
            name, value = names[place], values[names[place]][position]
            records.append(
                (row, name, value, describe_value(name, value), effects[position, place])
            )
    return pd.DataFrame(records, columns=["row", "column", "value", "text", "effect"])


def _log_odds(terms: dict[str, Floats], labels: Ints, rivals: Ints) -> tuple[Floats, Floats]:
    """(rows, parts): each part's term of log(p_class / p_rival), and its share of their sizes."""
    each = np.arange(len(labels))
    odds = np.column_stack([term[each, labels] - term[each, rivals] for term in terms.values()])
    return odds, np.abs(odds) / np.abs(odds).sum(axis=1, keepdims=True).clip(min=1e-300)


def _row_parts(model: Model, frame: pd.DataFrame, labels: Ints, rivals: Ints) -> pd.DataFrame:
    terms, attention = model.contributions(frame), model.attention(frame)
    odds, shares = _log_odds(terms, labels, rivals)
    return pd.DataFrame(
        {
            "row": row,
            "part": part,
            "attention": float(attention[part][position]) if part in attention else np.nan,
            "log_odds": odds[position, place],
            "share": shares[position, place],
            "logits": dict(zip(model.classes, terms[part][position].tolist(), strict=True)),
        }
        for position, row in enumerate(frame.index)
        for place, part in enumerate(terms)
    )


def _row_interactions(
    model: Model, frame: pd.DataFrame, classes: list[str], seed: int
) -> pd.DataFrame:
    records = []
    broad = model.bin
    if broad is not None:
        found = Interactions(broad, seed).of_rows(frame)
        for row, name, own in zip(frame.index, classes, found, strict=True):
            ranked = sorted(own, key=lambda each: -each.lifts.get(name, 0))
            records += [{"row": row} | each.to_json(name) for each in ranked]
    return pd.DataFrame(records, columns=["row", *_INTERACTION])


def _explain_model(model: Model, top: int, seed: int) -> ModelExplanation:
    interactions = _top_interactions(model, top, seed)
    n_rows = min(max(_CELLS_FOR_COLUMNS // len(model.predictors), _FEWEST_ROWS), _MOST_ROWS)
    effects = Attributor(model, seed)(typical_rows(model, n_rows, seed + 1))
    moved = np.abs(effects).sum(axis=2).mean(axis=0)
    if model.is_amount:
        parts = amounts.mean_parts(model, typical_rows(model, _ROWS_FOR_PARTS, seed))
    else:
        moved /= 2  # what one class gains the others lose, so each move was counted twice
        parts = parts_by_class(model, seed)
    columns = pd.DataFrame({"column": list(model.predictors), "importance": moved})
    columns = columns.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
    return ModelExplanation(columns, parts, interactions)


def _top_interactions(model: Model, top: int, seed: int) -> pd.DataFrame:
    if top < 1:
        raise KgmlError(f"The number of interactions must be at least 1, not {top}.")
    records, broad = [], model.bin
    if broad is not None:
        described = amounts.BinMeans(broad) if model.is_amount else Interaction.to_json
        records = [described(each) for each in Interactions(broad, seed).strongest(top)]
    names = amounts.INTERACTION if model.is_amount else _INTERACTION
    return pd.DataFrame(records, columns=[*names, "information"])


def parts_by_class(model: Model, seed: int) -> pd.DataFrame:
    """Means over typical rows, each of which counts for a class by its probability."""
    rows = typical_rows(model, _ROWS_FOR_PARTS, seed)
    terms, attention = model.contributions(rows), model.attention(rows)
    probabilities = softmax(np.sum(list(terms.values()), axis=0), axis=1)
    records = []
    for label, name in enumerate(model.classes):
        weights = probabilities[:, label].clip(min=1e-300)
        weights, labels = weights / weights.sum(), np.full(len(rows), label)
        shares = weights @ _log_odds(terms, labels, _rivals(probabilities, labels))[1]
        for part, share in zip(terms, shares, strict=True):
            mean = weights @ attention[part] if part in attention else np.nan
            records.append((part, name, mean, share))
    return pd.DataFrame(records, columns=["part", "class", "attention", "share"])


def _as_html(frames: dict[str, pd.DataFrame]) -> str:
    return "".join(
        f"<h4>{name}</h4>"
        + frame.drop(columns=[*_NESTED, "logits", "text"], errors="ignore").to_html(
            index=False, max_rows=20, float_format="{:.3f}".format
        )
        for name, frame in frames.items()
    )
