"""Notice when the rows that judge a model are rows that it learnt from."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kgml.data.fingerprints import MAX_ROWS, RowSet, fingerprints
from kgml.data.schema import Schema
from kgml.model.model import Model

_NEGLIGIBLE = 0.01


@dataclass
class Overlap:
    """A running count of the rows that equal one of `n_learnt` rows on record."""

    schema: Schema
    learnt: RowSet
    n_learnt: int
    checked: int = 0
    equal: int = 0

    def add(self, rows: pd.DataFrame) -> None:
        hashes = fingerprints(self.schema, rows)
        self.checked += int(self.learnt.covers(hashes).sum())
        self.equal += int(self.learnt.contains(hashes).sum())

    @property
    def share(self) -> float:
        return self.equal / max(self.checked, 1)

    @property
    def beyond_chance(self) -> bool:
        """Whether more rows are equal than a fresh sample would give.

        For so many distinct rows among those learnt, a fresh row is likeliest to repeat one if
        all are equally common. That chance c solves c = 1 - exp(-c * rows / distinct).
        """
        from scipy.special import lambertw

        if not self._distinct:
            return False
        copies = max(self.n_learnt / self._distinct, 1.0001)
        chance = 1 + float(lambertw(-copies * math.exp(-copies)).real) / copies
        noise = math.sqrt(chance * (1 - chance) / max(self.checked, 1))
        return self.share > chance + 3 * noise + _NEGLIGIBLE

    @property
    def _distinct(self) -> float:
        hashes = self.learnt.hashes
        # A full record holds the smallest hashes, so the largest of them tells what share it is.
        return len(hashes) if len(hashes) < MAX_ROWS else MAX_ROWS * 2.0**64 / float(hashes[-1])


def tables_learnt(model: Model) -> list[dict[str, Any]]:
    """The tables that the model trained on, and the labelled reference that corrected it.

    A model that the user supplied was trained on none of those that it came with.
    """
    sources = {} if model.about.get("supplied") else model.about["sources"]
    return [*sources.values(), *filter(None, [model.reference])]


def overlaps_of(model: Model) -> list[Overlap]:
    """Empty counts against the real rows that the model trained on, and those its BIN counted."""
    tables = (table for table in tables_learnt(model) if not table.get("generated"))
    real = sum(table["rows"] + table.get("held_out", 0) for table in tables)
    seen = model.classifier.record.rows.plus(model.reference_rows.hashes)
    overlaps = [Overlap(model.schema, seen, real)]
    network = model.network
    if network is not None:
        overlaps.append(Overlap(network.schema, network.counted, network.about.get("rows", 0)))
    return overlaps
