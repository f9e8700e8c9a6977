"""A model's probabilities for labelled rows, read in one streaming pass."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools, Ints
from kgml.data.columns import UNKNOWN, Categorical, spelling
from kgml.data.table import Table
from kgml.errors import KgmlError, suggestion
from kgml.model.overlap import overlaps_of, tables_learnt
from kgml.model.unseen import Unseen
from kgml.progress import progress

if TYPE_CHECKING:
    from kgml.model.model import Model

logger = logging.getLogger(__name__)

MOST_PROBABILITIES = 20_000_000  # rows times classes; past it, a random sample is scored
_MOST_NEW_CLASSES = 100


@dataclass(frozen=True, eq=False)
class Scores:
    """One entry for each scored row. Of the table, only the columns asked for are kept."""

    target: str
    classes: tuple[str, ...]  # the model's, then any that only the table has
    probabilities: Array  # (n, C)
    labels: Ints  # (n,) positions in `classes`
    columns: pd.DataFrame  # indexed by position in the table
    unseen_rows: int  # rows with a value that training never saw
    trained_share: float  # of rows that equal a training row
    flattering: bool  # more of them do than chance would give

    @property
    def right(self) -> Bools:
        hits: Bools = self.probabilities.argmax(axis=1) == self.labels
        return hits


def score_table(model: "Model", table: Table, columns: Sequence[str], seed: int) -> Scores:
    """Score the labelled rows of a table that `model.open` gave."""
    target = table.column(model.target)
    share = MOST_PROBABILITIES / (table.n_rows * len(model.classes))
    if share < 1:
        logger.info("%s is large, so a random %.1f%% of it is scored.", table.name, 100 * share)
    rng = np.random.default_rng(seed)
    kept = list(dict.fromkeys([target, *columns]))
    probabilities, frames = [], []
    unlabelled, unseen = 0, Unseen(model)
    overlaps = overlaps_of(model)
    with progress("Scoring", table.n_rows) as advance:
        for chunk in table.chunks():
            labelled = has_label(chunk[target])
            unlabelled += int((~labelled).sum())
            rows = chunk[labelled & (rng.random(len(chunk)) < share)]
            if len(rows):
                probabilities.append(model.predict_proba(rows))
                frames.append(rows[kept].copy())
                unseen.add(rows)
                for overlap in overlaps:
                    overlap.add(rows)
            advance(len(chunk))
    if not frames:
        raise KgmlError(
            f"No row of {table.name} has a value for {target!r}, so there is nothing to measure. "
            "For scores without labels, use `kgml predict`."
        )
    if unlabelled:
        logger.warning("Skipped %s rows of %s without a label.", f"{unlabelled:,}", table.name)
    frame = pd.concat(frames)
    classes, labels = match_labels(frame[target], model.classes, table.name)
    padded = np.pad(np.concatenate(probabilities), [(0, 0), (0, len(classes) - len(model.classes))])
    unseen.warn(table.name)
    trained = max(overlap.share for overlap in overlaps)
    same_table = table.checksum in (each["checksum"] for each in tables_learnt(model))
    flattering = same_table or any(overlap.beyond_chance for overlap in overlaps)
    if flattering:
        logger.warning(
            "%s of the rows of %s were used in training the model of %s, so its figures are too "
            "good. Evaluate on rows that it has not seen.",
            "All" if same_table else f"{trained:.0%}",
            table.name,
            " and ".join(model.about["sources"]),
        )
    return Scores(target, classes, padded, labels, frame, unseen.n_rows, trained, flattering)


def has_label(labels: pd.Series) -> Bools:
    """In a DataFrame or Parquet, a gap may be typed as a blank or a question mark."""
    positions, distinct = pd.factorize(labels)
    typed = [str(label).strip() not in ("", "?") for label in distinct.tolist()]
    return np.array([*typed, False])[positions]


def match_labels(
    labels: pd.Series, classes: Sequence[str], table: str
) -> tuple[tuple[str, ...], Ints]:
    """`classes` and then any new ones, with each label's position among them.

    A label that differs from a class only in case, padding or a final dot is that class. One that
    differs only in other punctuation is refused: it could be the class, or mean something else.
    """
    positions, distinct = pd.factorize(labels)
    texts = [spelling(label) for label in distinct.tolist()]
    known = Categorical(str(labels.name), tuple(classes))
    codes = np.array([known.code(text) for text in texts], dtype=np.int32)
    new = [text for text, code in zip(texts, codes, strict=True) if code == UNKNOWN]
    codes[codes == UNKNOWN] = len(classes) + np.arange(len(new))
    letters = {_letters(name) for name in classes}
    if doubtful := [text for text in new if _letters(text) in letters]:
        raise KgmlError(
            f"Column {labels.name!r} of {table} holds {doubtful[0]!r}, which is nearly a class. "
            f"{suggestion(doubtful[0], classes)}"
        )
    if len(new) == len(texts) or len(new) > _MOST_NEW_CLASSES:
        raise KgmlError(
            f"Column {labels.name!r} of {table} holds {_some(new)}, but the classes are "
            f"{_some(classes)}. Spell the labels as the classes are spelt."
        )
    if new:
        logger.warning(
            "%s has the labels %s, which are not among the classes %s. Their rows count as errors.",
            table,
            _some(new),
            _some(classes),
        )
    return (*classes, *new), codes[positions]


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:6])) + (", ..." if len(names) > 6 else "")
