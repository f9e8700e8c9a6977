"""`kgml explain`."""

import logging
import math
import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kgml.errors import KgmlError
from kgml.report.text import amount_form

from .options import Device, Json, ModelName, ReaderFlags, Seed, flag_groups
from .output import print_json, print_table, say

if TYPE_CHECKING:
    import pandas as pd

    from kgml.data.table import Table
    from kgml.explanation.explanation import ModelExplanation

logger = logging.getLogger(__name__)

_FIRST_ROWS = 5
_LINES_FOR_A_ROW = 5
_LINES_FOR_A_MODEL = 10
_CLASSES_SIDE_BY_SIDE = 3
_RANGE = re.compile(r"\s*([0-9]{1,15})\s*(?:-\s*([0-9]{1,15})\s*)?")


@flag_groups
def command(
    data: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATA]",
            help="The rows to explain. Without them, the model as a whole is explained.",
        ),
    ] = None,
    *,
    model: ModelName = None,
    rows: Annotated[
        str | None,
        typer.Option(metavar="1,5-9|all", help="Which rows, counted from 1. Default: the first 5."),
    ] = None,
    of_class: Annotated[
        str | None,
        typer.Option("--class", metavar="CLASS", help="Explain this class, not the likeliest."),
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(
            min=1, max=1000, metavar="N", help="How many columns and interactions to show."
        ),
    ] = None,
    device: Device = "auto",
    seed: Seed = 0,
    as_json: Json = False,
    reader: ReaderFlags,
) -> None:
    """Say why rows get their predictions or, without DATA, what the model relies on.

    Example: kgml explain applicants.csv --model model --rows 3,10-12
    """
    from kgml.study.study import find_workspace

    here = find_workspace()
    if data is None and (rows or of_class or reader != ReaderFlags()):
        flag = "--rows" if rows else "--class" if of_class else "A flag for reading files"
        raise KgmlError(f"{flag} needs rows to explain. Give DATA, or drop it.")
    table = None if data is None else here.table(data, reader.options())
    folder = here.model(model)

    from kgml.explanation.explanation import explain
    from kgml.model.model import Model

    fitted = Model.load(folder).to(device)
    if fitted.steps and fitted.network is not None:
        logger.info(
            "This model's Bayesian network (BIN) was learnt before the correction, so its "
            "interactions still show the table's bias. The effects, and the part named correction, "
            "do include the correction."
        )
    if table is None:
        overall = explain(fitted, top=top or _LINES_FOR_A_MODEL, seed=seed)
        if as_json:
            print_json(_first(overall.to_json(), top, "columns") | {"model": folder})
        elif fitted.is_amount:
            _show_amount_model(overall.to_json(), fitted.target, top or _LINES_FOR_A_MODEL)
        else:
            _show_model(overall, top or _LINES_FOR_A_MODEL)
        return
    chosen = _chosen_rows(fitted.open(table), rows)
    explained = explain(fitted, chosen, of_class=of_class, seed=seed).to_json()["rows"]
    if as_json:
        shortened = [_first(row, top, "attributions", "interactions") for row in explained]
        print_json({"model": folder, "table": table.name, "rows": shortened})
        return
    top = top or _LINES_FOR_A_ROW
    for row in explained:
        if fitted.is_amount:
            _show_amount_row(row, fitted.target, top)
        else:
            _show_row(row, top)
    shown = [each for row in explained for each in row["interactions"][:top]]
    _show_key(shown, fitted.target if fitted.is_amount else None)


def _first(result: dict[str, Any], top: int | None, *lists: str) -> dict[str, Any]:
    return result | {name: result[name][:top] for name in lists}


def _chosen_rows(table: "Table", wanted: str | None) -> "pd.DataFrame":
    """The rows in the table's order, indexed by their numbers from 1."""
    import numpy as np
    import pandas as pd

    from kgml.explanation.explanation import check_row_count

    if wanted is None and table.n_rows > _FIRST_ROWS:
        logger.info(
            "These are the first %s of %s rows. Choose others with --rows, or get every row's "
            "reasons from `kgml predict --reasons 3`.",
            _FIRST_ROWS,
            f"{table.n_rows:,}",
        )
    ranges = [range(1, min(_FIRST_ROWS, table.n_rows) + 1)]
    if wanted is not None:
        ranges = [_range(text, table) for text in wanted.split(",")]
    check_row_count(sum(map(len, ranges)))
    positions = np.concatenate([np.arange(each.start, each.stop) for each in ranges]) - 1
    parts = []
    for chunk in table.chunks():
        parts.append(chunk[chunk.index.isin(positions)])
        if chunk.index[-1] >= positions.max():
            break
    chosen = pd.concat(parts)
    return chosen.set_axis(chosen.index + 1)


def _range(text: str, table: "Table") -> range:
    if text.strip().lower() == "all":
        return range(1, table.n_rows + 1)
    match = _RANGE.fullmatch(text)
    if not match:
        raise KgmlError(f"--rows takes numbers and ranges such as 1,5-9, or all; not {text!r}.")
    first, last = int(match[1]), int(match[2] or match[1])
    if not 1 <= first <= last <= table.n_rows:
        raise KgmlError(
            f"--rows has {text.strip()}, but the rows of {table.name} run from 1 to {table.n_rows}."
        )
    return range(first, last + 1)


def _show_row(row: dict[str, Any], top: int) -> None:
    name = row["class"]
    say(
        f"Row {row['row']}: {row['probability']:.1%} for {name}, against {row['baseline']:.1%} "
        "for a typical row\n"
    )
    _show_effects(row["attributions"], top, "+.1%")
    interactions = row["interactions"][:top]
    if interactions:
        classes = list(interactions[0]["lifts"])
        others = [c for c in classes if c != name] if len(classes) <= _CLASSES_SIDE_BY_SIDE else []
        print_table(
            [
                "Interaction in the BIN",
                f"Chance of {name}",
                *(f"Ratio for {c}" for c in (name, *others)),
            ],
            [
                [
                    _marked(each),
                    _percent(each["probability"]),
                    *(_ratio(each["lifts"].get(c, math.nan)) for c in (name, *others)),
                ]
                for each in interactions
            ],
        )
        say()
    if len(row["parts"]) > 1:
        say(
            f"What each part adds to the log odds: + favours {name}, and - favours {row['rival']}\n"
        )
        _show_terms(row["parts"], "Adds", "log_odds", "+.3f")


def _show_amount_row(row: dict[str, Any], target: str, top: int) -> None:
    # To four digits of the row's whole move, so that a large amount does not hide small effects.
    form = amount_form(sum(abs(each["effect"]) for each in row["attributions"]) or row["baseline"])
    say(
        f"Row {row['row']}: a mean {target} of {row['prediction']:{form}}, against "
        f"{row['baseline']:{form}} for a typical row\n"
    )
    _show_effects(row["attributions"], top, f"+{form}")
    if row["interactions"]:
        _show_means(row["interactions"][:top], target, form)
    if len(row["parts"]) > 2:  # the average, and more than one part
        _show_terms(row["parts"], "Adds", "amount", f"+{form}")


def _show_effects(attributions: list[dict[str, Any]], top: int, form: str) -> None:
    lines = [(each["text"], each["effect"]) for each in attributions]
    rest = lines[top:]
    if len(rest) > 1:
        lines[top:] = [(f"{len(rest)} other columns", sum(effect for _, effect in rest))]
    print_table(["Value", "Effect"], [[text, format(effect, form)] for text, effect in lines])
    say()


def _show_terms(parts: list[dict[str, Any]], heading: str, key: str, form: str) -> None:
    table = {
        "Part": [each["part"] for each in parts],
        "Attention": [_percent(each["attention"]) for each in parts],
        heading: [format(each[key], form) for each in parts],
        "Share": [_percent(each["share"]) for each in parts],
    }
    if not _have_attention(parts):
        del table["Attention"]
    print_table(list(table), list(zip(*table.values(), strict=True)))
    say()


def _show_means(interactions: list[dict[str, Any]], target: str, form: str) -> None:
    lines = [
        [
            _marked(each),
            _percent(each["share"]),
            format(each["mean"], form),
            format(each["difference"], f"+{form}"),
        ]
        for each in interactions
    ]
    print_table(["Interaction in the BIN", "Rows", f"Mean {target}", "Difference"], lines)
    say()


def _show_amount_model(found: dict[str, Any], target: str, top: int) -> None:
    form = amount_form(found["columns"][0]["importance"])
    say(f"How far each column moves the predicted {target} of a typical row\n")
    lines = [[each["column"], format(each["importance"], form)] for each in found["columns"][:top]]
    print_table(["Column", "Mean effect"], lines)
    say()
    if found["interactions"]:
        _show_means(found["interactions"], target, form)
    if len(found["parts"]) > 1:
        _show_terms(found["parts"], "Mean effect", "importance", form)
    _show_key(found["interactions"], target)


def _show_model(overall: "ModelExplanation", top: int) -> None:
    found = overall.to_json()
    say("How far each column moves the predicted probability of a typical row\n")
    lines = [[each["column"], _percent(each["importance"])] for each in found["columns"][:top]]
    print_table(["Column", "Mean effect"], lines)
    if found["interactions"]:
        say("\nThe interactions in the BIN that tell most about the class\n")
        print_table(
            ["Interaction", "Rows", "Favours", "Chance", "Ratio"],
            [
                [
                    _marked(each),
                    _percent(each["share"]),
                    each["class"],
                    _percent(each["probability"]),
                    _ratio(each["lift"]),
                ]
                for each in found["interactions"]
            ],
        )
    if overall.parts["part"].nunique() > 1:
        _show_parts(found["parts"])
    say()
    _show_key(found["interactions"])


def _show_parts(parts: list[dict[str, Any]]) -> None:
    title, cell = "Each part's share of the log odds", "{1:.0%}"
    if _have_attention(parts):
        title = "Attention on each part and, in brackets, its share of the log odds"
        cell = "{0} ({1:.0%})"
    by_class: dict[str, list[str]] = {}
    for each in parts:
        text = cell.format(_percent(each["attention"]), each["share"])
        by_class.setdefault(each["class"], []).append(text)
    names = dict.fromkeys(each["part"] for each in parts)
    say(f"\n{title}\n")
    print_table(["Class", *names], [[name, *cells] for name, cells in by_class.items()])


def _have_attention(parts: list[dict[str, Any]]) -> bool:
    return not all(math.isnan(each["attention"]) for each in parts)


def _show_key(interactions: list[dict[str, Any]], amount: str | None = None) -> None:
    """`amount` is the target's name, if it is one."""
    unit = "points of probability" if amount is None else f"the units of {amount}"
    say(f"An effect is in {unit}, and covers the whole model.")
    if interactions and amount is not None:
        say("The BIN is the model's Bayesian network, or broad part. A difference is how far it")
        say("moves the mean, given those values alone. The broad part's share is how much of the")
        say("prediction the BIN accounts for.")
    elif interactions:
        say("The BIN is the model's Bayesian network, or broad part. A ratio is its chance of a")
        say("class given those values alone, divided by that class's chance among all rows. The")
        say("broad part's share is how much of the prediction the BIN accounts for.")
    if not all(each["exact"] for each in interactions):
        say("A ~ marks a figure that is not exact, but estimated from rows drawn from the BIN.")


def _marked(interaction: dict[str, Any]) -> str:
    return f"{'' if interaction['exact'] else '~ '}{interaction['interaction']}"


def _percent(share: float) -> str:
    return "-" if math.isnan(share) else f"{share:.1%}"


def _ratio(lift: float) -> str:
    """The paper calls it lift, but `evaluate` prints that word for a gain in accuracy."""
    return "-" if math.isnan(lift) else f"{lift:.2f}x"
