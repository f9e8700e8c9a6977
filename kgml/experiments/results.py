"""The fits of a run, summed up as tables and written to its folder."""

import json
import re
import string
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from kgml import __version__
from kgml.data.saving import atomic_folder
from kgml.data.writing import write_table
from kgml.exchange.drawing import fonts_for
from kgml.experiments import result_plots
from kgml.experiments.recipe import Metric, Recipe

KIND = "run"
PUBLISHED = "published"
_SOURCES = {PUBLISHED: "published", "paper": "paper preset", "default": "defaults"}


class Unit(NamedTuple):
    label: str
    scale: float
    digits: int


UNITS: dict[Metric, Unit] = {
    "accuracy": Unit("Accuracy (%)", 100, 2),
    "auc": Unit("AUC (%)", 100, 2),
    "log_loss": Unit("Log loss", 1, 4),
    "seconds": Unit("Training time (processor seconds)", 1, 1),
    "epochs": Unit("Epochs until training stopped", 1, 1),
}


@dataclass(frozen=True)
class UsedTable:
    origin: str
    rows: int
    rows_used: int


class Sheet(NamedTuple):
    """A table of text."""

    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        header, *rows = ([*map(_escaped, row)] for row in (self.header, *self.rows))
        lines = (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
        return "\n".join([f"## {self.title}", "", *lines])


@dataclass(frozen=True)
class Results:
    recipe: Recipe
    fits: Sequence[Mapping[str, Any]]
    tables: Mapping[str, UsedTable]
    skipped: Mapping[str, str]
    seed: int
    folder: Path

    @cached_property
    def frame(self) -> pd.DataFrame:
        """One row for each fit."""
        frame = pd.DataFrame(self.fits).drop(columns="history")
        return frame.astype(dict.fromkeys([*UNITS, "wall"], float) | {"epochs": int})

    @cached_property
    def epochs(self) -> pd.DataFrame:
        """One row for each epoch of each fit."""
        names = ("table", "model", "preset", "round", "fold")
        rows = [{n: fit[n] for n in names} | epoch for fit in self.fits for epoch in fit["history"]]
        return pd.json_normalize(rows, sep="_")

    def summary(self, metric: Metric) -> pd.DataFrame:
        """The `mean` and standard deviation `sd` over splits, in the units of UNITS."""
        frame = self.frame.assign(value=self.frame[metric] * UNITS[metric].scale)
        groups = frame.groupby(["table", "preset", "model"], sort=False)["value"]
        ours = groups.agg(mean="mean", sd="std", splits="count").reset_index()
        published = [
            {"table": table, "preset": PUBLISHED, "model": model, "mean": value}
            for table, row in self.recipe.published.items()
            for model, value in row.items()
            if metric == self.recipe.metrics[0] and model in self.recipe.models
        ]
        return pd.DataFrame([*published, *ours.to_dict("records")], columns=ours.columns)

    def sheets(self) -> list[Sheet]:
        return [self._sheet(metric) for metric in self.recipe.metrics]

    def _sheet(self, metric: Metric) -> Sheet:
        models, unit = [*self.recipe.models], UNITS[metric]
        lift = self.recipe.lift if metric == "accuracy" else None
        lift = lift if lift and set(lift) <= set(models) else None
        rows = []
        for table, source, cells in self._lines(metric):
            row = [table, _SOURCES[source], *(_cell(cells.get(m), unit.digits) for m in models)]
            if lift:
                new, old = (cells.get(model, (0, 0))[0] for model in lift)
                row.append(f"{new / old - 1:+.2%}" if new and old else "")
            rows.append(row)
        header = ["Table", "Figures", *models]
        return Sheet(unit.label, [*header, "Lift"] if lift else header, rows)

    def _lines(self, metric: Metric) -> Iterator[tuple[str, str, dict[str, tuple[float, float]]]]:
        """Each table's figures, and then their average over the tables that were run."""
        cells: dict[tuple[str, str], dict[str, tuple[float, float]]] = {}
        for row in self.summary(metric).to_dict("records"):
            cells.setdefault((row["table"], row["preset"]), {})[row["model"]] = (
                row["mean"],
                row["sd"],
            )
        for table in {**self.recipe.tables, **self.tables}:
            yield from ((table, s, cells[table, s]) for s in _SOURCES if (table, s) in cells)
        for source in _SOURCES if len(self.tables) > 1 else ():
            rows = [cells.get((table, source), {}) for table in self.tables]
            average = {
                model: (sum(row[model][0] for row in rows) / len(rows), float("nan"))
                for model in self.recipe.models
                if all(model in row for row in rows)
            }
            if average:
                yield f"Average of {len(rows)}", source, average

    @property
    def caption(self) -> str:
        splits = len(self.frame.groupby(["round", "fold"]))
        spread = f"Mean ± standard deviation over {splits} splits" if splits > 1 else "One split"
        return f"{spread} ({self.recipe.protocol}), seed {self.seed}, kgml {__version__}."

    def to_json(self) -> dict[str, Any]:
        summaries = {m: self.summary(m).to_json(orient="records") for m in self.recipe.metrics}
        return {
            "format_version": 1,
            "recipe": self.recipe.name,
            "version": __version__,
            "seed": self.seed,
            "protocol": self.recipe.protocol,
            "repeats": self.recipe.repeats,
            "models": {name: asdict(model) for name, model in self.recipe.models.items()},
            "tables": {name: asdict(table) for name, table in self.tables.items()},
            "skipped": dict(self.skipped),
            "summary": {metric: json.loads(rows) for metric, rows in summaries.items()},
        }

    def save(self) -> None:
        with atomic_folder(self.folder, KIND) as draft:
            (draft / f"{KIND}.json").write_text(json.dumps(self.to_json(), indent=1), "utf-8")
            write_table(self.frame, draft / "results.csv")
            write_table(self.epochs, draft / "epochs.csv")
            names = [string.ascii_letters, *self.tables, *self.recipe.models]
            with fonts_for(names, advice="read results.md"):
                for metric in self.recipe.metrics:
                    summary = self.summary(metric).replace({"preset": _SOURCES})
                    figure = result_plots.scores(summary, [*self.tables], UNITS[metric].label)
                    figure.savefig(draft / f"{metric}.png")
                for curve in self.recipe.curves:
                    figure = result_plots.curves(self.epochs.replace({"preset": _SOURCES}), curve)
                    figure.savefig(draft / f"{curve}.png")
            (draft / "results.md").write_text(self.markdown(), encoding="utf-8")

    def markdown(self) -> str:
        rows = [[n, t.origin, f"{t.rows:,}", f"{t.rows_used:,}"] for n, t in self.tables.items()]
        blocks = [
            f"# {_escaped(self.recipe.title or self.recipe.name)}",
            self.caption,
            *(sheet.markdown() for sheet in self.sheets()),
            Sheet("Tables", ["Table", "From", "Rows", "Rows used"], rows).markdown(),
            *(f"Not run: {_escaped(reason)}" for reason in self.skipped.values()),
            *(f"![{name}]({name}.png)" for name in (*self.recipe.metrics, *self.recipe.curves)),
        ]
        return "\n\n".join(blocks) + "\n"


def _cell(figure: tuple[float, float] | None, digits: int) -> str:
    if figure is None or pd.isna(figure[0]):
        return ""
    return " ± ".join(f"{number:.{digits}f}" for number in figure if pd.notna(number))


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
