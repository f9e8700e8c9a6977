"""Let calibration rows decide: an offset, then a stack with the small models that they train."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from kgml.correction.actions import Action, Adjustments, StackWeight
from kgml.correction.steps import components
from kgml.correction.steps.amount_components import amount_components
from kgml.correction.steps.components import Component
from kgml.correction.steps.offsets import PredictorProjection
from kgml.data.arrays import Floats
from kgml.data.grid import Grid
from kgml.data.row_functions import Lookup
from kgml.diagnosis.comparing import Comparer
from kgml.diagnosis.terms import Selection
from kgml.model.non_overlap import LogitNonOverlap
from kgml.model.stack import CLASSIFIER_FLOOR, Stack
from kgml.model.steps import Chain, Graft, Offset, Step, grafted
from kgml.sources.layout import Layout
from kgml.sources.sample import Sample
from kgml.stats.folds import N_FOLDS
from kgml.stats.penalised import Multinomial
from kgml.stats.softmax import floored

COMPONENTS = ("ridge", "reference forest", "BIN")
# Each pair is for rows that biased ones cover, and for the gaps. How far a weight is expected to
# stray from where it starts; and their sum, which biased rows have calibrated where they cover.
_SPREAD, _SUM_SPREAD = np.array([0.5, 0.3]), np.array([0.1, 0.5])
_WHERE_COVERED = {"offset": 0.5, "ridge": 0.5}  # where the weights start
# The same for an amount, where covered and in the gaps. `start` has the other knowledge's steps.
_AMOUNT_START = {
    "classifier": (0, 0),
    "start": (1, 0),
    "offset": (1, 0.5),
    "mean ridge": (2, 2),
    "offset and mean ridge": (1, 1),
    "ordinal": (1, 1),
    "forest": (0, 0.5),
}
_AMOUNT_FLOOR, _AMOUNT_SUM_SPREAD = 1e-15, np.array([0.03, 0.03])


@dataclass(frozen=True, eq=False)
class Stacker:
    """All that is settled before a calibration label is read, so that `fit` can be cross-fitted."""

    layout: Layout
    projection: PredictorProjection
    comparer: Comparer
    n_biased: int
    earlier: Selection  # from the other knowledge
    start: Adjustments  # the steps that it led to
    expert: Step | None  # the BIN of a spec that gives the target's probabilities
    nonresponse: LogitNonOverlap | None  # with a follow-up, the gap is the rows that have no label
    use: Collection[str] = COMPONENTS

    def fit(self, rows: Sample, log_probs: Floats, rng: np.random.Generator) -> Adjustments:
        """Stacking (Wolpert, 1992): log P(y | x) is the sum of w_k(x) log p_k(y | x), normalised.

        Each w_k runs between two non-negative weights, for where the table overlaps the population
        and where it does not. They are fitted to the components' out-of-fold predictions, which
        assumes that `rows` are a fair sample. `log_probs` are the classifier's for those rows, on
        which it was not trained.
        """
        biased = self.comparer.biased
        selection = self.comparer.against_labels(self.earlier, rows)
        gap = self.nonresponse or self._gap(self.earlier.then(selection), rows)
        offset = self.projection.offset(selection.lookups(), biased, "selection")
        if self.layout.grid is not None:
            return self._of_amount(self.layout.grid, rows, log_probs, offset, gap, rng)
        base = self.start + Adjustments.of(offset, Action("selection undone"))
        based = Chain(base.steps)(rows.frame, log_probs)

        forest = components.fit_forest(self.projection.features, rows, based.shape[1], rng)
        absent = biased.class_shares(log_probs.shape[1]) == 0
        if absent.any():
            base += Adjustments.of(Graft(absent, forest.step), Action("classes grafted"))
            based = grafted(based, forest.out_of_fold, absent)
        found = {}
        if np.ptp(rows.labels) > 0:  # models of a single class would only learn to be sure of it
            found = {"reference forest": forest} if "reference forest" in self.use else {}
            found |= self._components(rows, based, gap, rng)
        if self.expert is not None:
            found["expert's BIN"] = Component(self.expert, self.expert(rows.frame, based))

        scores = [floored(log_probs, CLASSIFIER_FLOOR), floored(based, CLASSIFIER_FLOOR)]
        scores += [component.out_of_fold for component in found.values()]
        names = ("classifier", "offset", *found)
        covered = np.array([_WHERE_COVERED.get(name, 0) for name in names])
        start = np.array([covered, np.arange(len(names)) > 0])
        weights = _stacking_weights(start, np.array(scores), gap(rows.frame), rows, _SUM_SPREAD)
        return _stacked(gap, base, found, weights, len(rows), CLASSIFIER_FLOOR)

    def _of_amount(
        self,
        grid: Grid,
        rows: Sample,
        log_probs: Floats,
        offset: Offset,
        gap: LogitNonOverlap,
        rng: np.random.Generator,
    ) -> Adjustments:
        """Its far cells must stay all but empty, or they would carry its mean away.

        So there is no floor to speak of, and the weights add up to 1: less would flatten the tails.
        """
        started = Chain(self.start.steps)(rows.frame, log_probs)
        features = self.projection.features
        found = amount_components(grid, features, rows, started, offset, gap, rng)
        scores = np.array([log_probs, started, *(each.out_of_fold for each in found.values())])
        start = np.array([_AMOUNT_START[name] for name in ("classifier", "start", *found)]).T
        weights = _stacking_weights(start, scores, gap(rows.frame), rows, _AMOUNT_SUM_SPREAD)
        weights /= weights.sum(axis=1, keepdims=True)
        done = _stacked(gap, self.start, found, weights, len(rows), _AMOUNT_FLOOR)
        undone = Adjustments.of(offset, Action("selection undone")).actions
        return Adjustments(done.steps, (*done.actions[:-1], *undone, done.actions[-1]))

    def _gap(self, selection: Selection, rows: Sample) -> LogitNonOverlap:
        """The share of calibration rows among all the real rows that are like a given one."""
        sizes = Lookup((), np.full(selection.n_classes, np.log(len(rows) / self.n_biased)))
        return LogitNonOverlap((sizes, *selection.without(self.projection.hidden).lookups()))

    def _components(
        self, rows: Sample, based: Floats, gap: LogitNonOverlap, rng: np.random.Generator
    ) -> dict[str, Component]:
        folds, found = rows.folds(N_FOLDS, rng), {}
        if "ridge" in self.use:
            found["ridge"] = components.fit_ridge(self.projection.features, rows, based, gap, folds)
        if "BIN" in self.use:
            schema = self.layout.schema(rows.frame, self.layout.predictors)
            found["BIN"] = components.fit_bin(schema, rows, based, folds)
        return found


def _stacked(
    gap: LogitNonOverlap,
    base: Adjustments,
    found: Mapping[str, Component],
    weights: Floats,
    n_rows: int,
    floor: float,
) -> Adjustments:
    """Without the components that earned no weight."""
    kept = np.append([True, True], weights[:, 2:].any(axis=0))
    steps = tuple(c.step for c, used in zip(found.values(), kept[2:], strict=True) if used)
    stack = Stack(gap, Chain(base.steps), steps, weights[:, kept], floor)
    # With all the weight on the bare classifier, the steps under the stack do nothing.
    under = base.actions if weights[:, 1:].any() else ()
    named = [
        StackWeight(name, *own.tolist())
        for name, own in zip(found, weights[:, 2:].T, strict=True)
        if own.any()
    ]
    if named:
        named.insert(0, StackWeight("classifier", *weights[:, :2].sum(axis=1).tolist()))
    return Adjustments((stack,), (*under, Action("stacked", rows=n_rows, components=tuple(named))))


def _stacking_weights(
    start: Floats, scores: Floats, gap: Floats, rows: Sample, sum_spread: Floats
) -> Floats:
    """(2, k) for `scores` (k, rows, classes), shrunk towards the proportions of `start`.

    Those are the classifier's refinements where biased rows cover a row, and in a gap all but the
    uncorrected classifier.
    """
    k, mean = len(scores), (start / start.sum(axis=1, keepdims=True)).ravel()
    precision = np.diag(np.repeat(_SPREAD**-2, k))
    precision += np.kron(np.diag(sum_spread**-2), np.ones((k, k)))
    gated = np.concatenate([(1 - gap) * scores, gap * scores])
    best = Multinomial.fit(
        rows.labels, rows.counts, gated, mean=mean, precision=precision, positive=True
    )
    return best.factors.reshape(2, k)
