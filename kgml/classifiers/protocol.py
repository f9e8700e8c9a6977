"""What the rest of kgml may ask of a learner and of its classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
import pandas as pd

from kgml.classifiers.bin.broad import Bin
from kgml.classifiers.mix_sources import Source
from kgml.data.arrays import Array, Floats
from kgml.data.fingerprints import RowSet
from kgml.data.roles import Roles
from kgml.data.saving import Bundle
from kgml.data.schema import Schema
from kgml.data.target import Amount


@dataclass(frozen=True, eq=False)
class HeldRows:
    """Labelled rows, and a regression's predictions for them from a fit that did not see them."""

    frame: pd.DataFrame
    predictions: Floats
    weights: Floats

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(self.frame.iloc[rows], self.predictions[rows], self.weights[rows])

    @classmethod
    def joined(cls, parts: Sequence["HeldRows"]) -> Self:
        return cls(
            pd.concat([part.frame for part in parts]),
            np.concatenate([part.predictions for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )


@dataclass
class Record:
    """What a classifier was trained on, and how that went."""

    typical: Mapping[str, tuple[int, ...]]  # evenly spaced quantiles of each predictor's codes
    about: dict[str, Any] = field(default_factory=dict)  # as JSON; see `Mix.about`
    history: list[dict[str, Any]] = field(default_factory=list)  # an entry for each epoch
    rows: RowSet = field(default_factory=RowSet)  # the real rows that it has seen
    held_rows: HeldRows | None = None  # of an amount, until its spread is fitted; never saved


class Classifier(Protocol):
    kind: ClassVar[str]  # its name in `kinds.py`, and in saved models

    @property
    def schema(self) -> Schema:
        """The columns that it reads, and the target."""

    @property
    def record(self) -> Record: ...

    def log_probs(self, frame: pd.DataFrame) -> Floats:
        """(rows, classes), for a frame that has the schema's features."""

    def pack(self, folder: Path) -> Bundle:
        """All that it needs beside its schema and record. It may put networks into `folder`."""

    @classmethod
    def unpack(
        cls, saved: Bundle, schema: Schema, record: Record, folder: Path
    ) -> "Classifier": ...


@runtime_checkable
class HasParts(Protocol):
    """The extras of a net, whose logits are the sum of its parts' terms."""

    @property
    def bin(self) -> Bin | None: ...

    @property
    def shape(self) -> dict[str, Any]:
        """Its parts and sizes, for a reader."""

    def contributions(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """Each part's (rows, classes) term of the logits."""

    def attention(self, frame: pd.DataFrame) -> dict[str, Floats]:
        """The (rows,) attention on each part; a row's add up to 1."""

    def to(self, device: str) -> None: ...


class Learner(Protocol):
    def fit(
        self, sources: Mapping[str, Source], roles: Roles, classes: Sequence[object], seed: int
    ) -> Classifier:
        """Fit to the sources' rows, with their weights and offsets.

        The classifier predicts the `classes` too, though no row may have them. If `roles` names
        the target as numeric it is a regression, which `predicted` reads.
        """


@runtime_checkable
class Supplied(Protocol):
    """The extras of a learner that stands for the user's own model, and may read any predictor."""

    @property
    def learns(self) -> bool:
        """False if `fit` gives the same answers, whatever the rows and their offsets."""

    def roles(self, given: Roles) -> Roles:
        """With those of the columns that it needs."""


def predicted(regression: Classifier, frame: pd.DataFrame) -> Floats:
    """(rows,): the amounts that a learner's classifier of a numeric target gives."""
    return Amount.of(regression.schema.target_column).from_logits(regression.log_probs(frame))


def learns(learner: Learner) -> bool:
    return not isinstance(learner, Supplied) or learner.learns
