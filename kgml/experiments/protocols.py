"""The paper's ways to split a table (sections 4.1.4 and 4.6), and the tables made from a split."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from kgml.bias.removal import Biased, make_biased
from kgml.data.arrays import Array, Bools
from kgml.data.roles import check_strata
from kgml.data.schema import fit_categorical
from kgml.data.table import Table, open_table
from kgml.data.writing import write_table
from kgml.errors import KgmlError
from kgml.experiments.datasets import Loaded
from kgml.experiments.recipe import Bias, Preset, Protocol
from kgml.learning.learning import learn
from kgml.network.network import Network
from kgml.stats.design import cluster_codes
from kgml.study.splits import TEST_SHARE, VALIDATION_SHARE, Part, hold_out

# The share of all rows that test, and the share of the rest that validate.
SHARES: dict[Protocol, tuple[float, float]] = {
    "two-fold": (1 / 2, 1 / 5),  # 4:1:5
    "holdout": (1 / 10, 1 / 9),  # 8:1:1
    "bias": (TEST_SHARE, VALIDATION_SHARE),  # as in a study
}
FOLDS: dict[Protocol, int] = {"two-fold": 2, "holdout": 1, "bias": 1}
_PAPER_K = 3
_ROWS_IN_MEMORY = 1_000_000


@dataclass(frozen=True, eq=False)
class Population:
    """The labelled rows of a table that a run uses: at most about `most_rows`, drawn by class."""

    loaded: Loaded
    most_rows: int | None
    seed: int

    @cached_property
    def keys(self) -> pd.DataFrame:
        """Each row's `label` and `group`, indexed by its position in the table."""
        table, roles = self.loaded.table, self.loaded.roles
        check_strata(table, roles)
        names = [roles.target, *roles.design_columns]
        rows = pd.concat(chunk[names] for chunk in table.chunks()).dropna(subset=roles.target)
        clusters = roles.clusters(rows)
        groups = np.arange(len(rows)) if clusters is None else cluster_codes(clusters)
        keys = pd.DataFrame({"label": self._one_spelling(rows[roles.target]), "group": groups})
        if self.most_rows is None or self.most_rows >= len(keys):
            return keys
        return keys[_drawn(keys, self.most_rows / len(keys), np.random.default_rng(self.seed))]

    def _one_spelling(self, labels: pd.Series) -> pd.Series:
        column = fit_categorical(self.loaded.roles.target, labels)
        spelt = np.array([*map(self.loaded.relabel or str, column.levels)], dtype=object)
        return pd.Series(spelt[column.encode(labels)], labels.index)

    @cached_property
    def classes(self) -> list[str]:
        return sorted(self.keys["label"].unique())


def _drawn(keys: pd.DataFrame, share: float, rng: np.random.Generator) -> Bools:
    classes: Array = pd.factorize(keys["label"])[0]
    return hold_out(classes, keys["group"].to_numpy(), share, rng)


class Split:
    """One fold of one repeat. Its tables are made when first needed; large ones go to `folder`."""

    def __init__(
        self,
        population: Population,
        *,
        protocol: Protocol,
        bias: Bias,
        repeat: int,
        fold: int,
        folder: Path,
    ) -> None:
        self.population, self.roles = population, population.loaded.roles.of_classes
        self._bias, self._folder = bias, folder
        self._tables: dict[tuple[str, float], Table] = {}
        self._networks: dict[Preset, Network] = {}
        rng = np.random.default_rng([population.seed, repeat])
        self.seed = int(rng.integers(2**31)) + fold
        test_share, validation_share = SHARES[protocol]
        tested = _drawn(population.keys, test_share, rng) ^ bool(fold)
        rest = population.keys[~tested]
        validated = _drawn(rest, validation_share, rng) if len(rest) else np.zeros(0, dtype=bool)
        self._keys = {
            "test": population.keys[tested],
            "validation": rest[validated],
            "reference": rest[~validated],
        }
        if any(keys.empty for keys in self._keys.values()):
            raise KgmlError(
                f"{len(population.keys):,} labelled rows in {population.keys['group'].nunique():,} "
                "groups are too few to train, validate and test on. Use more rows."
            )

    def table(self, name: str, share: float = 1.0) -> Table:
        """`test`, `validation` or `reference`, or a share of it that is drawn by class."""
        if (name, share) not in self._tables:
            keys = self._keys[name]
            if share < 1:
                keys = keys[_drawn(keys, share, np.random.default_rng(self.seed))]
            if keys.empty:
                raise KgmlError(f"A share of {share:g} leaves no rows. Use more rows.")
            part = Part(self.population.loaded.table, keys["label"].rename(self.roles.target))
            if len(keys) > _ROWS_IN_MEMORY:
                path = self._folder / f"{name}-{share}.parquet"
                write_table(part.chunks(), path)
                self._tables[name, share] = open_table(path)
            else:
                rows = pd.concat(part.chunks(), ignore_index=True)
                self._tables[name, share] = open_table(rows, name=f"the {name} table")
        return self._tables[name, share]

    @cached_property
    def biased(self) -> Biased:
        reference = self.table("reference")
        return make_biased(reference, self.roles, **asdict(self._bias), seed=self.seed)

    def network(self, preset: Preset) -> Network:
        """The BIN that knows the whole reference."""
        if preset not in self._networks:
            k = _PAPER_K if preset == "paper" else None
            reference = self.table("reference")
            self._networks[preset] = learn(reference, self.roles, k=k, seed=self.seed)
        return self._networks[preset]

    def generated(self, preset: Preset) -> pd.DataFrame:
        """As many rows as the reference has."""
        return self.network(preset).generate(len(self._keys["reference"]), seed=self.seed)
