"""Plots of a run: scores with their spread, and curves over the epochs."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MARKERS = {"published": ("0.45", "D"), "paper preset": ("C1", "s"), "defaults": ("C0", "o")}
_DASHES = {"paper preset": "--", "defaults": "-"}
_PANELS_ACROSS = 4


def scores(summary: pd.DataFrame, tables: Sequence[str], label: str) -> "Figure":
    """A panel for each table, with each model's mean and one standard deviation either side."""
    models = summary["model"].unique().tolist()
    figure, panels = _panels(tables, height=1.2 + 0.3 * len(models))
    for table, axes in zip(tables, panels, strict=True):
        for nudge, (source, (colour, marker)) in enumerate(_MARKERS.items(), start=-1):
            rows = summary[(summary["table"] == table) & (summary["preset"] == source)]
            if len(rows):
                places = [models.index(model) + 0.2 * nudge for model in rows["model"]]
                spread = rows["sd"].fillna(0)
                axes.errorbar(
                    rows["mean"], places, xerr=spread, fmt=marker, color=colour, ms=4, label=source
                )
        axes.set_yticks(range(len(models)), [*map(_plain, models)])
        axes.set(xlabel=label, ylim=(len(models) - 0.5, -0.5))
    return _with_legend(figure)


def curves(epochs: pd.DataFrame, curve: str) -> "Figure":
    """The first split's epochs. Splits stop at different epochs, so an average would jump."""
    epochs = epochs[(epochs["round"] == 1) & (epochs["fold"] == 1)]
    return _attention(epochs) if curve == "attention" else _losses(epochs, curve)


def _losses(epochs: pd.DataFrame, column: str) -> "Figure":
    models, tables = epochs["model"].unique().tolist(), epochs.groupby("table", sort=False)
    figure, panels = _panels([str(table) for table, _ in tables], height=2.4)
    for (_, of_table), axes in zip(tables, panels, strict=True):
        for (model, source), rows in of_table.groupby(["model", "preset"], sort=False):
            style = f"C{models.index(model) % 10}{_DASHES[str(source)]}"
            losses = rows.reindex(columns=[column])[column]
            axes.plot(rows["epoch"], losses, style, label=_plain(f"{model}, {source}"))
        axes.set(xlabel="Epoch", ylabel=column.replace("_", " ").capitalize())
    return _with_legend(figure)


def _attention(epochs: pd.DataFrame) -> "Figure":
    parts = [column for column in epochs.columns if column.startswith("attention_")]
    fits = list(epochs.groupby(["table", "preset", "model"], sort=False))
    figure, panels = _panels([", ".join(map(str, names)) for names, _ in fits], height=2.4)
    for (_, rows), axes in zip(fits, panels, strict=True):
        for place, part in enumerate(parts):
            if rows[part].notna().any():
                label = part.removeprefix("attention_")
                axes.plot(rows["epoch"], rows[part], f"C{place % 10}", label=label)
        axes.set(xlabel="Epoch", ylabel="Mean attention", ylim=(0, 1))
    return _with_legend(figure)


def _panels(titles: Sequence[str], *, height: float) -> tuple["Figure", list["Axes"]]:
    from matplotlib.figure import Figure

    across = min(len(titles), _PANELS_ACROSS)
    down = math.ceil(len(titles) / across)
    figure = Figure(figsize=(max(3.2 * across, 5.5), height * down + 0.4), layout="constrained")
    panels = [figure.add_subplot(down, across, place + 1) for place in range(len(titles))]
    for title, axes in zip(titles, panels, strict=True):
        axes.set_title(_plain(title), fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="0.92")
    return figure, panels


def _with_legend(figure: "Figure") -> "Figure":
    entries = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    columns = max(1, min(len(entries), int(figure.get_figwidth() / 1.8)))
    figure.legend(
        entries.values(), [*entries], loc="outside lower center", ncols=columns, frameon=False
    )
    return figure


def _plain(text: str) -> str:
    """Matplotlib would read text between dollar signs as a formula."""
    return text.replace("$", r"\$")
