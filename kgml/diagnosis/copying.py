"""How often generated rows equal a real row, beside how often other real rows do.

Some rows are equal by chance, so a rate of copies means nothing until it stands beside that of a
holdout: real rows that the generator did not see. Where it saw them all, each row in turn is held
out from the others. With N_k the number of rows that occur k times among n, it then equals

    a rare row, one that the others have once:  2 N_2 / n,    variance (4 N_2 + 6 N_3) / n^2
    any of the others:                          1 - N_1 / n,  variance (N_1 + 2 N_2 - N_1^2/n) / n^2

These are the Good-Turing estimates. They are facts about the population and the table, whatever the
network is, so none is learnt again. The second finds a copied table whose rows are mostly common.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools, Floats
from kgml.data.columns import Numeric
from kgml.data.fingerprints import MAX_ROWS, RowSet, fingerprints
from kgml.data.schema import Schema
from kgml.evaluation.reused_rows import Overlap
from kgml.network.network import Network

Match: TypeAlias = Literal["exact", "binned"]  # in `binned`, numbers need only share a bin
Copied: TypeAlias = Literal["rare", "any", "learnt"]  # of the real rows, or of the network's record

_TAIL = 0.025
_HOLDERS_APART = 3  # the formulas ask only whether a row has 1, 2, 3 or more
_LARGEST = np.uint64(2**64 - 1)
_NEARLY_ALL = 0.99


@dataclass(frozen=True)
class CopyRate:
    """The share of generated rows that are copies, and a holdout's, each with a 95% limit."""

    of: Copied
    match: Match
    rows: int  # the generated rows that were found to be copies
    generated: float
    generated_low: float
    holdout: float
    holdout_high: float
    excess: bool  # whether `generated_low` is above `holdout_high`


@dataclass(frozen=True)
class Copying:
    """What counts as a copy depends on what the real rows are to the network.

    Attributes:
        basis: `leave-one-out` if the network may have seen the real rows. A copy then equals one
            of them, which may be rare. `holdout` if it learnt from others: a copy then equals any
            row that it learnt from, since its record does not say which were rare.
        rates: For each kind of row that is copied, and each way of matching.
        real_rows: How many real rows were read.
        generated_rows: How many generated ones.
        unique_share: The share of the real rows that equal no other.
        learnt_share: The share of the network's different rows that are among the real ones. None
            if it has no record of rows, or the real rows lack some of its columns.
        searched_share: The share of all different rows that were looked for. Below 1 it is a
            random sample, and the rates are those within it.
    """

    basis: Literal["leave-one-out", "holdout"]
    rates: list[CopyRate]
    real_rows: int
    generated_rows: int
    unique_share: float
    learnt_share: float | None
    searched_share: float


class CopyCounter:
    """Takes all the real rows, then all the generated ones, a chunk at a time.

    Of millions of different real rows it keeps those with the smallest fingerprints. Equal rows
    have one fingerprint, so they are kept or dropped together, and each has the same chance.
    """

    def __init__(self, network: Network, names: Collection[str]) -> None:
        """Rows are compared in the columns `names`."""
        self._network = network
        self._schema = Schema(tuple(c for c in network.schema.columns if c.name in names))
        has_numbers = any(isinstance(column, Numeric) for column in self._schema.columns)
        matches: list[Match] = ["exact", "binned"] if has_numbers else ["exact"]
        self._tallies = {match: _Tally(match) for match in matches}
        self._n_real = self._n_generated = 0

        # The network's record of the rows that it counted holds whole rows only.
        whole = len(self._schema.columns) == len(network.schema.columns)
        self._record = network.counted if whole else RowSet()
        self._found = np.zeros(len(self._record.hashes), dtype=bool)
        self._overlap = Overlap(network.schema, self._record, network.about.get("rows") or 0)
        self._real_covered, self._real_learnt = _Totals(), 0.0
        self._generated = Overlap(network.schema, network.counted, 0)

    def add_real(self, frame: pd.DataFrame, weights: Floats, holders: Array, wanted: Bools) -> None:
        """`holders` are numbers that say whose each row is: one holder's equal rows are one row.

        Rows that are not `wanted` only help to tell whether the network learnt from this table.
        """
        hashes = self._hashes(frame)
        for match, tally in self._tallies.items():
            tally.add_real(hashes[match][wanted], holders[wanted], weights[wanted])
        self._n_real += int(wanted.sum())

        covered = self._record.covers(hashes["exact"])
        learnt = self._record.contains(hashes["exact"])
        self._found[np.searchsorted(self._record.hashes, hashes["exact"][learnt])] = True
        self._overlap.checked += int(covered.sum())
        self._overlap.equal += int(learnt.sum())
        self._real_covered.add(weights[wanted & covered])
        self._real_learnt += float(weights[wanted & learnt].sum())

    def add_generated(self, frame: pd.DataFrame) -> None:
        hashes = self._hashes(frame)
        for match, tally in self._tallies.items():
            tally.add_generated(hashes[match])
        self._n_generated += len(frame)
        if set(self._network.schema.names) <= set(frame.columns):
            self._generated.add(frame)

    def _hashes(self, frame: pd.DataFrame) -> dict[Match, Array]:
        codes = self._schema.encode(frame)
        # Without the columns themselves, a fingerprint takes each number's bin.
        cells = {"exact": frame, "binned": frame[[]]}
        return {match: fingerprints(self._schema, cells[match], codes) for match in self._tallies}

    @property
    def learnt_copies(self) -> float | None:
        """The share of generated rows that equal a row that the network counted, rare or not."""
        on_record = len(self._network.counted.hashes) and self._generated.checked
        return self._generated.share if on_record else None

    def result(self) -> Copying:
        is_holdout = self._is_holdout()
        if is_holdout:
            rates = [self._against_the_record()]
            searched = self._generated.checked / self._n_generated
        else:
            rates = [tally.rare_copies() for tally in self._tallies.values()]
            rates += [tally.any_copies() for tally in self._tallies.values()]
            searched = min(tally.searched_share for tally in self._tallies.values())
        return Copying(
            basis="holdout" if is_holdout else "leave-one-out",
            rates=rates,
            real_rows=self._n_real,
            generated_rows=self._n_generated,
            unique_share=min(1.0, float(self._tallies["exact"].shares_held_by(1).sum())),
            learnt_share=float(self._found.mean()) if len(self._found) else None,
            searched_share=searched,
        )

    def _is_holdout(self) -> bool:
        """Only if nothing suggests that the network saw these rows. Leave-one-out always holds."""
        if not (len(self._found) and self._real_covered.weight and self._generated.checked):
            return False
        # Where every row is a common one, no overlap is beyond chance, not even a complete one.
        nested = max(float(self._found.mean()), self._overlap.share) >= _NEARLY_ALL
        return not (nested or self._overlap.beyond_chance)

    def _against_the_record(self) -> CopyRate:
        share = self._real_learnt / self._real_covered.weight
        high = _upper_limit(share, self._real_covered.effective_size)
        return _rate("learnt", "exact", self._generated.equal, self._generated.checked, share, high)


@dataclass
class _Totals:
    weight: float = 0.0
    squares: float = 0.0

    def add(self, weights: Floats) -> None:
        self.weight += float(weights.sum())
        self.squares += float(weights @ weights)

    @property
    def effective_size(self) -> float:
        """Kish's, and 0 for no rows."""
        return self.weight**2 / self.squares if self.squares else 0.0


class _Tally:
    """How many holders each real row has, and how many generated rows equal one."""

    def __init__(self, match: Match) -> None:
        self._match = match
        self._largest = _LARGEST  # of the fingerprints that are searched
        self._parts: list[pd.DataFrame] = []
        self._n_generated = self._n_rare = self._n_any = 0

    def add_real(self, hashes: Array, holders: Array, weights: Floats) -> None:
        rows = {"row": hashes, "holder": holders.astype(np.uint64), "weight": weights}
        held = pd.DataFrame(rows | {"squares": weights**2})
        self._parts.append(_by_holder(held[hashes <= self._largest]))
        if sum(map(len, self._parts)) > 2 * MAX_ROWS:
            held = _by_holder(pd.concat(self._parts))
            if len(held) > MAX_ROWS:
                self._largest = held["row"].iloc[MAX_ROWS]
            self._parts = [held[held["row"] <= self._largest]]

    @property
    def searched_share(self) -> float:
        return float(self._largest) / float(_LARGEST)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        """Each different row's weight and number of holders, by rising fingerprint."""
        held = _by_holder(pd.concat(self._parts)).assign(holder=1)
        self._parts.clear()
        return pd.DataFrame(held.groupby("row").sum())

    @cached_property
    def _real(self) -> _Totals:
        return _Totals(self._rows["weight"].sum(), self._rows["squares"].sum())

    def add_generated(self, hashes: Array) -> None:
        real, searched = self._rows.index.to_numpy(), hashes[hashes <= self._largest]
        copies = searched[RowSet(real).contains(searched)]
        holders = self._rows["holder"].to_numpy()[np.searchsorted(real, copies)]
        self._n_generated += len(searched)
        self._n_any += len(copies)
        self._n_rare += int((holders == 1).sum())

    def shares_held_by(self, n_holders: int) -> Floats:
        """Of each row that has so many holders: its share of the real rows' weight."""
        weights = self._rows["weight"].to_numpy(float)[self._rows["holder"] == n_holders]
        return np.asarray(weights / self._real.weight)

    def rare_copies(self) -> CopyRate:
        twice, thrice = self.shares_held_by(2), self.shares_held_by(3)
        variance = float(twice @ twice + 2 / 3 * thrice @ thrice)
        return self._beside("rare", self._n_rare, twice.sum(), variance)

    def any_copies(self) -> CopyRate:
        once, twice = self.shares_held_by(1), self.shares_held_by(2)
        fixed_size = once.sum() ** 2 / max(self._real.effective_size, 1)
        variance = once @ once + twice @ twice / 2 - fixed_size
        return self._beside("any", self._n_any, 1 - once.sum(), variance)

    def _beside(self, of: Copied, n_copies: int, holdout: float, variance: float) -> CopyRate:
        # Not np.clip, which keeps the -0.0 that rounding error leaves where all rows are unique.
        share = min(max(0.0, float(round(holdout, 12))), 1.0)
        # Equal rows come at least in pairs, so few of them tell as much as half as many trials.
        size = self._real.effective_size / 2
        if 0 < share < 1 and variance > 0:
            size = min(2 * size, share * (1 - share) / variance)
        high = _upper_limit(share, size)
        return _rate(of, self._match, n_copies, self._n_generated, share, high)


def _by_holder(held: pd.DataFrame) -> pd.DataFrame:
    """One line for each row and holder, in order. A row's holders past the first few share one."""
    held = held.groupby(["row", "holder"], as_index=False).sum()
    held["squares"] = held["squares"].where(held["holder"] == _LARGEST, held["weight"] ** 2)
    late = held.groupby("row").cumcount() >= _HOLDERS_APART
    if late.any():
        held.loc[late, "holder"] = _LARGEST
        held = held.groupby(["row", "holder"], as_index=False).sum()
    return held


def _upper_limit(share: float, size: float) -> float:
    """Clopper and Pearson's, at an effective size. It holds where the share is 0 too."""
    from scipy.special import betaincinv

    if share >= 1 or not size:
        return 1.0
    return float(betaincinv(size * share + 1, size * (1 - share), 1 - _TAIL))


def _rate(
    of: Copied, match: Match, n_copies: int, n_rows: int, holdout: float, holdout_high: float
) -> CopyRate:
    share = n_copies / max(n_rows, 1)
    low = 1 - _upper_limit(1 - share, n_rows)
    return CopyRate(of, match, n_copies, share, low, holdout, holdout_high, low > holdout_high)
