"""What raking does to a variance: only the residuals from the margins are left to the sample.

A raked mean has, to first order, the variance of the generalised regression (GREG) estimator
(Deville and Särndal, 1992). With X the indicators of the margins' cells, d the weights before
raking and w those after, an influence value w z becomes

    w (z - X B),    where B = (X' diag(d) X + L)^-1 X' diag(d) z.

That is the regression of R's `calibrate`. L is 0 for a margin that is met exactly, and a ridge
penalty for one that is met approximately. The part X B is fixed by the published tables, and has
their sampling error instead.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.stats.design import TableDesign, normalised
from kgml.stats.raking import Margin

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_JITTER = 1e-9  # of a cell's weight. Margins share their total, so X'X alone is singular.


@dataclass(frozen=True, eq=False)
class Constraint:
    """One margin of a published `table`. `cell_of_table` sums the table's cells to the margin's."""

    margin: Margin
    table: TableDesign
    cell_of_table: Ints


@dataclass(frozen=True, eq=False)
class Calibration:
    constraints: Sequence[Constraint]
    before: Floats  # (rows,): the weights d
    after: Floats  # (rows,): the weights w

    def split(self, influences: Floats) -> tuple[Floats, list[tuple[TableDesign, Floats]]]:
        """The residuals of (rows, k) `influences`, and the influence of each table's cells."""
        before, after = self._shares
        factors = np.divide(before, after, out=np.zeros_like(before), where=after > 0)
        slopes = self._solver.solve(self._indicators.T @ (factors[:, None] * influences))
        fitted = self._indicators @ slopes
        on_tables: list[tuple[TableDesign, Floats]] = []
        for constraint, start, used in zip(
            self.constraints, self._starts, self._used, strict=False
        ):
            margin = constraint.margin
            own = np.zeros((margin.shares.size, influences.shape[1]))
            own[used] = slopes[start : start + len(used)]
            inside = margin.covered.ravel()[margin.cells]
            covered = after @ inside
            if not inside.all():
                # The table does not say how many rows it leaves out, so that stays the sample's.
                level = normalised(margin.shares.ravel()[used]) @ own[used]
                fitted -= np.outer(inside - covered, level)
                own[used] -= level
            table = constraint.table
            on_cells = covered * table.shares[:, None] * own[constraint.cell_of_table]
            on_tables.append((table, on_cells))
        fitted *= after[:, None]
        return influences - fitted, on_tables

    @cached_property
    def n_parameters(self) -> float:
        """About how many degrees of freedom the regression takes from the residuals."""
        found = 0.0
        for constraint, start, used in zip(
            self.constraints, self._starts, self._used, strict=False
        ):
            weights = self._gram.diagonal()[start : start + len(used)]
            found += max((weights / (weights + constraint.margin.prior)).sum() - 1, 0)
        return float(found)

    @cached_property
    def _shares(self) -> tuple[Floats, Floats]:
        return normalised(self.before), normalised(self.after)

    @cached_property
    def _used(self) -> list[Ints]:
        """For each margin, the covered cells that have any weight."""
        found: list[Ints] = []
        for margin in (constraint.margin for constraint in self.constraints):
            weights = np.bincount(margin.cells, self.before, margin.shares.size)
            found.append(np.flatnonzero((weights > 0) & margin.covered.ravel()))
        return found

    @cached_property
    def _starts(self) -> Ints:
        """Where each margin's columns of X begin. The first column is the constant."""
        return np.cumsum([1, *map(len, self._used)])

    @cached_property
    def _indicators(self) -> "csr_array":
        from scipy.sparse import csr_array

        columns = np.zeros((len(self.before), len(self.constraints) + 1), dtype=np.int32)
        for place, (constraint, used) in enumerate(zip(self.constraints, self._used, strict=True)):
            column_of_cell = np.full(constraint.margin.shares.size, -1)
            column_of_cell[used] = self._starts[place] + np.arange(len(used))
            columns[:, place + 1] = column_of_cell[constraint.margin.cells]
        kept = columns >= 0
        entries = np.ones(kept.sum()), columns[kept], np.append(0, np.cumsum(kept.sum(axis=1)))
        return csr_array(entries, shape=(len(columns), self._starts[-1]))

    @cached_property
    def _gram(self) -> "csr_array":
        return self._indicators.T @ self._indicators.multiply(self._shares[0][:, None])

    @cached_property
    def _solver(self) -> Any:
        from scipy.sparse import diags_array
        from scipy.sparse.linalg import splu

        priors = [0.0, *(constraint.margin.prior for constraint in self.constraints)]
        penalty = np.repeat(priors, [1, *map(len, self._used)]) + _JITTER * self._gram.diagonal()
        matrix = (self._gram + diags_array(penalty)).tocsc()
        return splu(matrix, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)
