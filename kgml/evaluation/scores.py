"""A model's forecasts for a table's rows, made in one streaming pass."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from kgml.data.arrays import Array, Bools, Floats, Ints
from kgml.data.clusters import refuse_blanks
from kgml.data.columns import Categorical, Numeric
from kgml.data.roles import row_weights
from kgml.data.schema import has_label, match_labels
from kgml.data.table import Table
from kgml.errors import KgmlError
from kgml.evaluation.batch import likely_amounts
from kgml.evaluation.outcome_model import NODES
from kgml.evaluation.reused_rows import Overlap, overlaps_of, tables_learnt
from kgml.evaluation.scorer import Scorer
from kgml.model.model import Model
from kgml.model.profile import Counts
from kgml.model.unseen import Unseen
from kgml.progress import progress
from kgml.stats.design import Design, cluster_codes

logger = logging.getLogger(__name__)

MOST_PROBABILITIES = 20_000_000  # rows times classes; past it, a random sample is scored
# Of all the rows, so many give drift and what the model expects, to a tenth of a point. With many
# classes, or with an amount, they are fewer.
BATCH_ROWS = 500_000


@dataclass(frozen=True, eq=False)
class Scores:
    """One entry for each of some rows. Of the table, only the columns asked for are kept.

    Attributes:
        classes: The model's, then any that only the table has.
        values: As in `Forecasts`.
        truth: Each row's place in `classes`, or -1. For an amount, its number or NaN.
        columns: Indexed by position in the table.
    """

    classes: tuple[str, ...]
    values: Floats
    truth: Array
    columns: pd.DataFrame

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Bools) -> Self:
        if rows.all():
            return self
        own = self.values[rows], self.truth[rows], self.columns[rows]
        return type(self)(self.classes, *own)

    @property
    def has_label(self) -> Bools:
        return np.asarray(self.truth >= 0 if self.classes else ~np.isnan(self.truth))


@dataclass(frozen=True, eq=False)
class ScoredTable:
    """Rows without a score are in neither sample.

    Attributes:
        batch: An even sample of all the rows.
        states: For the batch, those of each column whose drift is watched.
        possible: For the batch, equally likely amounts of each row that has none, if a kgml
            model says them.
        unseen_rows: Labelled rows with a value that training never saw.
        trained_share: Of the labelled rows, those that equal a training row.
        flattering: More of them do than chance would give.
    """

    name: str
    labelled: Scores
    batch: Scores
    n_unlabelled: int
    states: Mapping[str, Ints] = field(default_factory=dict)
    possible: Floats | None = None
    unseen_rows: int = 0
    trained_share: float = 0.0
    flattering: bool = False


@dataclass(frozen=True)
class DesignColumns:
    weight: str | None = None
    group: str | None = None
    strata: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in (self.weight, self.group, self.strata) if name]

    def design(self, rows: pd.DataFrame, source: str) -> Design:
        """The design that these columns of the `rows` describe."""
        weight, group, strata = self.weight, self.group, self.strata
        weights = row_weights(rows, weight)
        if len(rows) and not weights.any():
            raise KgmlError(
                f"Every weight in column {weight!r} of {source} is 0. Give some rows a weight "
                "above 0."
            )
        stratum_codes = None
        if strata is not None:
            if strata in (weight, group):
                flag = "--weight" if strata == weight else "--group"
                raise KgmlError(
                    f"Column {strata!r} is given to both {flag} and --strata. Choose one."
                )
            refuse_blanks(rows[strata], weights > 0, "--strata", source)
            stratum_codes = pd.factorize(rows[strata])[0]
        clusters = None if group is None else cluster_codes(rows[group], stratum_codes)
        return Design(weights, clusters, stratum_codes)


def score_table(
    scorer: Scorer,
    table: Table,
    columns: Sequence[str],
    seed: int,
    watched: Mapping[str, Counts] | None = None,
) -> ScoredTable:
    """Score a table that `scorer.open` gave, and keep its `columns`."""
    target, model = table.find(scorer.target.name), scorer.model
    if target is None and model is not None:
        logger.info(
            "%s has no column %r, so it is a batch without labels.", table.name, model.target
        )
    share = MOST_PROBABILITIES / (table.n_rows * max(len(scorer.classes), 2))
    width = len(scorer.classes) or NODES
    batch_share = min(BATCH_ROWS, MOST_PROBABILITIES / 8 / width) / table.n_rows
    kept = list(dict.fromkeys(filter(None, [target, *columns])))
    rng, checks = np.random.default_rng(seed), None if model is None else _Checks(model)
    values, frames, draws, n_labelled = [], [], [], 0
    possible: list[Floats] = []
    states: dict[str, list[Array]] = {name: [] for name in watched or ()}
    with progress("Scoring", table.n_rows) as advance:
        for chunk in table.chunks():
            labelled = np.zeros(len(chunk), dtype=bool)
            if target is not None:
                labelled = np.asarray(has_label(chunk[target]))
            n_labelled += int(labelled.sum())
            draw = rng.random(len(chunk))
            chosen = draw < np.where(labelled, share, batch_share)
            if chosen.any():
                rows = chunk[chosen]
                values.append(scorer.predict(rows))
                frames.append(rows[kept].copy())
                draws.append(draw[chosen] < batch_share)
                for name, counts in (watched or {}).items():
                    states[name].append(counts.states_of(rows[name][draws[-1]]).astype(np.int32))
                if model is not None and model.is_amount:
                    possible.append(_possible(model, rows[draws[-1]], labelled[chosen][draws[-1]]))
                if checks is not None:
                    checks.add(rows, labelled[chosen])
            advance(len(chunk))
    n_unlabelled = table.n_rows - n_labelled
    if n_labelled and share < 1:
        logger.info("%s is large, so a random %.1f%% of it is scored.", table.name, 100 * share)
    elif batch_share < 1 and not n_labelled:
        logger.info(
            "%s is large, so a random %.1f%% of it is scored.", table.name, 100 * batch_share
        )

    scores = _with_truth(scorer, np.concatenate(values), pd.concat(frames), target, table.name)
    has_score, in_batch = ~np.isnan(scores.values[:, 0]), np.concatenate(draws)
    note_unscored(has_score, scores.has_label, scorer, table.name)
    found = ScoredTable(
        table.name,
        scores[has_score & scores.has_label],
        scores[has_score & in_batch],
        n_unlabelled,
        {name: np.concatenate(own)[has_score[in_batch]] for name, own in states.items()},
        np.concatenate(possible) if possible else None,
    )
    return found if checks is None else checks.noted(found, table, scorer.name)


def _possible(model: Model, rows: pd.DataFrame, has_label: Bools) -> Floats:
    found = np.zeros((len(rows), NODES))
    if not has_label.all():
        found[~has_label] = likely_amounts(model, rows[~has_label])
    return found


def note_unscored(has_score: Bools, has_label: Bools, scorer: Scorer, table: str) -> None:
    """A few rows without a score are left out. Without many, the rest is another population."""
    for rows, which in ((has_label, "with"), (~has_label, "without")):
        lacking = int((rows & ~has_score).sum())
        if lacking > rows.sum() / 2 and lacking > len(rows) / 100:
            raise KgmlError(
                f"{lacking:,} of the {rows.sum():,} rows of {table} {which} a label lack "
                f"{scorer.name}. Score them, or leave them out of the file."
            )
    if not has_score.all():
        logger.warning(
            "%s rows of %s lack %s. The figures are for the rows that have it.",
            *(f"{(~has_score).sum():,}", table, scorer.name),
        )


def _with_truth(
    scorer: Scorer, values: Floats, frame: pd.DataFrame, target: str | None, table: str
) -> Scores:
    outcome = scorer.target
    if isinstance(outcome, Numeric):
        numbers = np.full(len(frame), np.nan) if target is None else outcome.numbers(frame[target])
        if np.isinf(numbers).any():
            raise KgmlError(f"{target!r} in {table} holds an infinity. Mend that cell.")
        return Scores((), values, numbers, frame)
    assert isinstance(outcome, Categorical)
    classes, labels = scorer.classes, np.full(len(frame), -1, dtype=np.int32)
    labelled = np.zeros(len(frame), dtype=bool) if target is None else has_label(frame[target])
    if target is not None and labelled.any():
        classes, labels[labelled] = match_labels(
            frame[target][labelled], classes, table, outcome.coded
        )
    values[np.isnan(values).any(axis=1)] = np.nan
    padded = np.pad(values, [(0, 0), (0, len(classes) - len(scorer.classes))])
    return Scores(classes, padded, labels, frame)


class _Checks:
    """Of a kgml model: the values that it never saw, and the rows that it did."""

    def __init__(self, model: Model) -> None:
        self._model, self._unseen, self._unseen_labelled = model, Unseen(model), 0
        self._overlaps: list[Overlap] = overlaps_of(model)

    def add(self, rows: pd.DataFrame, labelled: Bools) -> None:
        if labelled.any():
            before = self._unseen.n_rows
            self._unseen.add(rows[labelled])
            self._unseen_labelled += self._unseen.n_rows - before
            for overlap in self._overlaps:
                overlap.add(rows[labelled])
        if not labelled.all():
            self._unseen.add(rows[~labelled])

    def noted(self, found: ScoredTable, table: Table, name: str) -> ScoredTable:
        model = self._model
        self._unseen.warn(table.name, name)
        trained = max(overlap.share for overlap in self._overlaps)
        same_table = table.checksum in (each["checksum"] for each in tables_learnt(model))
        flattering = same_table or any(overlap.beyond_chance for overlap in self._overlaps)
        if flattering:
            logger.warning(
                "%s of the rows of %s were used in training %s, so its figures are too good. "
                "Evaluate on rows that it has not seen.",
                "All" if same_table else f"{trained:.0%}",
                table.name,
                name,
            )
        unseen = self._unseen_labelled
        return replace(found, unseen_rows=unseen, trained_share=trained, flattering=flattering)
