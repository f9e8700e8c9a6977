"""Eq. 10: how a combination of values moves the classes' probabilities, according to the BIN.

An interaction is a node with its parents, the target aside, at some states. Its lift for class
y is P(y | interaction) / P(y). A column that the model does not read is summed out.
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from kgml.classifiers.bin.broad import Bin
from kgml.classifiers.bin.drawn import Drawn, Scope, information, scopes
from kgml.classifiers.bin.trained_tables import trained_tables
from kgml.data.arrays import Floats, Ints
from kgml.data.columns import Categorical
from kgml.data.phrases import describe_state
from kgml.network.inference import Query
from kgml.network.keys import distinct, members
from kgml.network.tables import States

logger = logging.getLogger(__name__)

_ROWS_FOR_INFERENCE = 2**17  # drawn where exact inference costs too much
_ROWS_FOR_SEARCH = 2**15
_ROWS_FOR_EPOCHS = 2**13
_TOP_OF_AN_EPOCH = 5

Joint: TypeAlias = Callable[[States], Floats]  # (n, C): P(y, some columns' states)


@dataclass(frozen=True)
class Interaction:
    conditions: tuple[str, ...]
    states: dict[str, str]  # by column
    share: float  # of the BIN's rows
    probabilities: dict[str, float]  # P(y | interaction), by class
    lifts: dict[str, float]  # Eq. 10, by class
    information: float  # its term, in nats, of the mutual information with the class
    exact: bool

    @property
    def favoured(self) -> str:
        """The class whose probability it raises by most."""
        gains = {y: p - p / self.lifts[y] if p else 0.0 for y, p in self.probabilities.items()}
        return max(gains, key=gains.__getitem__)

    def to_json(self, toward: str | None = None) -> dict[str, Any]:
        toward = self.favoured if toward is None else toward
        return {
            "interaction": " and ".join(self.conditions),
            "conditions": self.conditions,
            "states": self.states,
            "class": toward,
            "probability": self.probabilities.get(toward, np.nan),
            "lift": self.lifts.get(toward, np.nan),
            "lifts": self.lifts,
            "share": self.share,
            "information": self.information,
            "exact": self.exact,
        }


class Interactions:
    """Eq. 10 on a classifier's BIN."""

    def __init__(self, broad: Bin, seed: int = 0) -> None:
        self._broad, self._network, self._seed = broad, broad.network, seed
        self._target = broad.schema.target_column.name
        self._changes = broad.changes
        self._tables = self._network.tables
        if broad.cells is not None and self._changes is not None:
            self._tables = trained_tables(broad.cells, self._changes)

    def of_rows(self, frame: pd.DataFrame) -> list[list[Interaction]]:
        """Each row's interactions. A value that the BIN has no state for is summed out."""
        schema = self._network.schema
        codes = schema.encode(frame[list(self._broad.schema.features)])
        found: list[dict[frozenset[str], Interaction]] = [{} for _ in range(len(frame))]
        for scope in scopes(self._broad):
            own = codes[:, [schema.index(name) for name in scope]]
            groups, examples = distinct(list(own.T), len(frame))
            interactions = self._at(scope, own[examples])
            for row, group in zip(found, groups.tolist(), strict=True):
                interaction = interactions[group]
                if interaction:
                    row.setdefault(frozenset(interaction.states), interaction)
        return [list(row.values()) for row in found]

    def strongest(self, n: int) -> list[Interaction]:
        """The `n` that tell most about the class. Lift alone would put the rarest first."""
        drawn = Drawn(self._broad, _ROWS_FOR_SEARCH, self._seed)
        shortlist = drawn.strongest(self._changes, n + 2)
        found = [self._at(scope, codes[None])[0] for scope, codes, _ in shortlist]
        return sorted(filter(None, found), key=lambda each: -each.information)[:n]

    def _at(self, scope: Scope, codes: Ints) -> list[Interaction | None]:
        """One for each row of `codes`; None where nothing is known, or the BIN rules it out."""
        found: list[Interaction | None] = [None] * len(codes)
        for rows, known in _by_known_columns(codes):
            part = tuple(scope[place] for place in known)
            joints, exact = self._joint(part, dict(zip(part, codes[rows][:, known].T, strict=True)))
            for row, joint in zip(rows, joints, strict=True):
                if joint.any():
                    own = codes[row, known]
                    found[row] = _interaction(self._broad, part, own, joint, self._prior, exact)
        return found

    @cached_property
    def _prior(self) -> Floats:
        return self._inferred(())[0]({}).ravel()

    def _joint(self, scope: Scope, states: States) -> tuple[Floats, bool]:
        """(n, C) P(y, states), and whether it is exact."""
        table = self._tables[scope[-1]]
        if set(table.parents) != {*scope[:-1], self._target}:
            joint, exact = self._inferred(scope)
            return joint(states), exact
        # A whole family is P(y, parents) times one entry of its table, which spares an axis.
        joint, exact = self._inferred(scope[:-1])
        across = {name: codes[:, None] for name, codes in states.items()}
        across[self._target] = np.arange(len(self._network.schema.classes))
        return joint(states) * table.probs(across), exact

    def _inferred(self, scope: Scope) -> tuple[Joint, bool]:
        query = Query(self._tables, self._network.sampler, [*scope, self._target], {})
        if not query.is_exact:
            return self._drawn.joint(scope, self._changes), False
        dense = query.joint()
        return lambda at: dense[tuple(at[name] for name in scope)], True

    @cached_property
    def _drawn(self) -> Drawn:
        logger.info(
            "The BIN is too large for exact inference on some interactions. They are marked as "
            "estimates, and come from %s rows drawn from it.",
            f"{_ROWS_FOR_INFERENCE:,}",
        )
        return Drawn(self._broad, _ROWS_FOR_INFERENCE, self._seed)


class EpochInteractions:
    """Call it with the BIN after each epoch, for that epoch's top interactions as JSON.

    They are estimates from one set of rows drawn from the BIN, so that an epoch hardly pays.
    """

    def __init__(self) -> None:
        self._drawn: Drawn | None = None
        self._latest: list[dict[str, Any]] | None = None

    def __call__(self, broad: Bin | None) -> list[dict[str, Any]]:
        if broad is None:
            return []
        self._drawn, changes = self._drawn or Drawn(broad, _ROWS_FOR_EPOCHS, seed=0), broad.changes
        if changes is not None or self._latest is None:
            prior = self._drawn.prior(changes)
            found = (
                _interaction(broad, *cell, prior, exact=False).to_json()
                for cell in self._drawn.strongest(changes, _TOP_OF_AN_EPOCH)
            )
            kept = ("interaction", "class", "lift", "share")
            self._latest = [{key: each[key] for key in kept} for each in found]
        return self._latest


def _by_known_columns(codes: Ints) -> Iterator[tuple[Ints, Ints]]:
    """Rows that have a state in the same columns, and those columns."""
    groups, examples = distinct(list((codes >= 0).T), len(codes))
    for rows, example in zip(members(groups), examples, strict=True):
        known = np.flatnonzero(codes[example] >= 0)
        if known.size:
            yield rows, known


def _interaction(
    broad: Bin, scope: Sequence[str], codes: Ints, joint: Floats, prior: Floats, exact: bool
) -> Interaction:
    schema = broad.network.schema
    pairs = [(schema[name], code) for name, code in zip(scope, codes.tolist(), strict=True)]
    probabilities = joint / joint.sum()
    classes = {name: y for y, name in enumerate(_class_names(broad)) if prior[y] > 0}
    return Interaction(
        conditions=tuple(describe_state(*pair) for pair in pairs),
        states={column.name: column.states[code] for column, code in pairs},
        share=float(joint.sum()),
        probabilities={name: float(probabilities[y]) for name, y in classes.items()},
        lifts={name: float(probabilities[y] / prior[y]) for name, y in classes.items()},
        information=float(information(joint, prior)),
        exact=exact,
    )


def _class_names(broad: Bin) -> list[str]:
    """The BIN's classes as the model spells them."""
    target = broad.schema.target_column
    if not isinstance(target, Categorical):  # an amount's bins
        return list(broad.network.schema.classes)
    return [target.levels[target.code(name)] for name in broad.network.schema.classes]
