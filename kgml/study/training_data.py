"""The tables that a model was trained on, as far as its study still has them, for its report."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from kgml.data.roles import Roles, row_weights
from kgml.data.table import Table, open_table
from kgml.diagnosis.distributions import independent_rows
from kgml.diagnosis.fidelity import Fidelity, measure_fidelity
from kgml.errors import KgmlError
from kgml.evaluation.labelled import OnRows
from kgml.model.model import Model
from kgml.report.contents import Input
from kgml.report.shifts import shift_between, shift_section
from kgml.report.text import quoted
from kgml.sources.sample import Sample, joined
from kgml.study.provenance import read_origin
from kgml.study.study import Study
from kgml.study.workspace import Workspace

_ROWS = 50_000  # of each table


@dataclass(frozen=True)
class TrainingData:
    model: Model
    roles: Roles
    samples: Mapping[str, Sample]  # by source; none unless all were found
    evaluated: tuple[str, Sample]
    reference: Sample | None  # the study's, if the model did not train on it alone
    removal: Mapping[str, Any]  # the record of `make-biased`
    seed: int

    @classmethod
    def find(
        cls,
        model: Model,
        folder: Path,
        here: Workspace,
        table: Table,
        scored: OnRows,
        seed: int,
    ) -> Self:
        """`scored` is the model's evaluation on `table`."""
        roles, sources = Roles(**model.about["roles"]), model.about["sources"]

        def sample(source: Table) -> Sample:
            frame = model.open(source).sample(_ROWS, seed)
            frame = frame[frame[model.target].notna()]
            weight = roles.weight if roles.weight in frame.columns else None
            return independent_rows(frame, row_weights(frame, weight))

        origin = here.origin(folder)
        named = here.file.tables if isinstance(here, Study) else {}
        by_checksum = {} if origin is None else {d: path for path, d in origin.inputs.items()}
        samples, reference = {}, None
        removal: dict[str, Any] = {}
        try:
            for name, source in sources.items():
                path = by_checksum.get(source["checksum"]) or named.get(name)
                if not path:
                    continue
                found = open_table(path)
                if found.checksum == source["checksum"]:
                    samples[name] = sample(found)
                    made = read_origin(path)
                    removal |= made.details if made and made.command == "make-biased" else {}
            if "reference" in named and set(sources) != {"reference"}:
                reference = sample(open_table(named["reference"]))
        except KgmlError:  # moved, or readable only with the flags that `train` was given
            pass
        whole = samples if len(samples) == len(sources) else {}
        rows = sample(table).frame
        weights = pd.Series(scored.design.weights, scored.scores.columns.index)
        evaluated = independent_rows(rows, weights.reindex(rows.index, fill_value=0).to_numpy())
        return cls(model, roles, whole, (table.name, evaluated), reference, removal, seed)

    @property
    def _sources(self) -> Mapping[str, Mapping[str, Any]]:
        sources: Mapping[str, Mapping[str, Any]] = self.model.about["sources"]
        return sources

    def _mixed(self, names: list[str]) -> Sample:
        return joined([self._with_its_share(name) for name in names])

    def _with_its_share(self, name: str) -> Sample:
        rows = self.samples[name]
        return replace(rows, weights=rows.design.shares * self._sources[name]["share"])

    def shift(self) -> dict[str, Any] | None:
        if not self.samples:
            return None
        every = list(self._sources)
        real = [name for name in every if not self._sources[name]["generated"]]
        first = ["biased"] if "biased" in every else real or every
        name, goal = self.evaluated if self.reference is None else ("reference", self.reference)
        names = {"before": quoted(first), "goal": quoted([name]), "after": ""}
        after = None
        if first != every:
            names["after"], after = "The whole training mix", self._mixed(every)
        before = self._mixed(first)
        columns = (shift_between(c, before, goal, after) for c in self.model.schema.columns)
        return shift_section(names, columns, f"Here {names['goal']} stands for the population.")

    def fidelity(self) -> Fidelity | None:
        generated = [name for name in self.samples if self._sources[name]["generated"]]
        if not generated or self.model.network is None:
            return None
        name, real = self.evaluated
        return measure_fidelity(
            self._mixed(generated), real, f"real rows of {name}", self.model.network, self.seed
        )

    def inputs(self) -> list[Input]:
        return [
            Input(name, "training", source["rows"], source["checksum"])
            for name, source in self._sources.items()
        ]
