"""From the sources and an uncorrected model to the corrected one.

With s(x, y) the chance that a row gets into the table, P(y | x) is proportional to
P_table(y | x) / s(x, y). The classifier estimates P_table(y | x), and the steps that are fitted
here each divide out the part of s that one kind of knowledge identifies.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TypeAlias

import numpy as np
import pandas as pd

from kgml.classifiers.protocol import Classifier, learns
from kgml.correction.actions import Action, Adjustments
from kgml.correction.steps.components import as_component
from kgml.correction.steps.expert import Expert
from kgml.correction.steps.fallbacks import fit_fallbacks
from kgml.correction.steps.offsets import PredictorProjection
from kgml.correction.steps.outside import fit_nonresponse, outside_step
from kgml.correction.steps.stacking import COMPONENTS, Stacker
from kgml.correction.steps.tilting import Tilt, Tilter
from kgml.correction.supplied import recalibration
from kgml.correction.training import Holdout, Trainer
from kgml.data.arrays import Floats
from kgml.data.row_functions import Lookup
from kgml.diagnosis.diagnosing import comparer_for
from kgml.diagnosis.stages import Stage, combined
from kgml.diagnosis.terms import Selection
from kgml.model.model import Model
from kgml.model.non_overlap import LogitNonOverlap
from kgml.model.steps import Fallback, Step
from kgml.sources.facts import Met
from kgml.sources.references import Reference
from kgml.sources.sample import Sample
from kgml.sources.sources import Sources

# The mixture weight of label shift that no label confirms. Were it wrong, no row would lose over
# log 5; if it is right, about 95% of its gain is kept.
_LABEL_SHIFT_WEIGHT = 0.8
_MANY_ROWS = 2000  # a sample of fewer shows its groups less well than weighted biased rows do
_FACT_ROWS = 10_000  # give each share to a point, which is finer than any expert's range

# From calibration rows and the classifier's log probabilities for them, to a corrected model.
Refit: TypeAlias = Callable[[Sample, Floats, np.random.Generator], Model]


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    actions: tuple[Action, ...]  # what its steps do
    raking: tuple[Lookup, ...]  # log factors that bring the weights to the tables and the facts
    met: Met | None  # the population under an expert's facts
    expert: Expert
    extremes: tuple[Model, ...] = ()  # at the two ends of the stated outside odds
    refit: Refit | None = None

    def withdrawn(self, uncorrected: Model) -> "Fitted":
        """What stands in for a correction that hurt.

        Directions and impossible outcomes are rules for every row, and not estimates, so they stay.
        """
        rules = replace(self.expert, facts=())
        done = rules.finish(uncorrected, calibrated=True)
        return Fitted(done.model, (Action("rejected"), *done.actions), self.raking, None, rules)


def fit_correction(
    sources: Sources,
    stages: Sequence[Stage],
    holdout: Holdout | None,
    uncorrected: Model,
    trainer: Trainer,
    rng: np.random.Generator,
    use: Collection[str] = COMPONENTS,
) -> Fitted:
    """Undo what `stages` found, meet the tables, and stack the components named in `use`."""
    procedure = _Procedure(sources, stages, uncorrected, trainer, rng)
    adjustments = procedure.recalibration(holdout) + procedure.inverse_selection()
    nonresponse, odds = procedure.nonresponse_model(), sources.outside_odds
    stated, grid = None, sources.layout.grid
    if odds is not None:
        stated = outside_step(odds.middle, grid, nonresponse)
        action = Action("outside odds applied" if grid is None else "outside shift applied")
        adjustments += Adjustments.of(stated, action)
    elif holdout is None:  # calibration rows would show how far to trust the classifier
        adjustments += procedure.fallbacks()
    tilt = procedure.tilt_to_tables(adjustments.steps)
    adjustments += tilt.adjustments
    expert = procedure.expert(tilt.frame, tilt.weights)

    if holdout is not None:
        fitted = procedure.stacked(adjustments, expert, holdout, nonresponse, use)
    else:
        fitted = _finished(uncorrected.classifier, adjustments, expert, calibrated=False)
        if odds is not None and stated is not None:
            ends = (outside_step(end, grid, nonresponse) for end in (odds.low, odds.high))
            extremes = tuple(_with_step_replaced(fitted.model, stated, end) for end in ends)
            fitted = replace(fitted, extremes=extremes)
    return replace(fitted, raking=tilt.raking + fitted.raking)


class _Procedure:
    """The stages of `fit_correction`, in its order."""

    def __init__(
        self,
        sources: Sources,
        stages: Sequence[Stage],
        uncorrected: Model,
        trainer: Trainer,
        rng: np.random.Generator,
    ) -> None:
        self.sources, self.uncorrected, self.trainer, self.rng = sources, uncorrected, trainer, rng
        self.layout, self.biased = sources.layout, sources.biased.rows
        self.projection = PredictorProjection(sources.features, self.layout.not_predictors)
        self.comparer = comparer_for(sources)
        self.selection = combined(stages, self.layout.n_classes)
        # No calibration label has touched these stages, so cross-fitting can keep them.
        self.settled = list(takewhile(lambda s: s.source is not sources.calibration, stages))
        self.experts_bin: Step | None = None
        if sources.expert is not None:
            target, predictors = self.layout.target, self.layout.predictors
            self.experts_bin = as_component(sources.expert, target, predictors)

    def recalibration(self, holdout: Holdout | None) -> Adjustments:
        """Only a model that kgml did not train can be wrong about the table's own rows."""
        if learns(self.trainer.learner):
            return Adjustments()
        return recalibration(self.uncorrected, self.trainer.without_withheld(self.biased, holdout))

    def inverse_selection(self) -> Adjustments:
        """Add -log s(x, y) to the logits, for the selection on the outcome that samples show."""
        of_samples = (stage for stage in self.settled if not stage.published)
        selection = combined(of_samples, self.layout.n_classes)
        if not selection.on_outcome:
            return Adjustments()
        if not selection.is_guess:
            return self._selection_offset(selection)
        log_odds = Lookup((), np.log([_LABEL_SHIFT_WEIGHT / (1 - _LABEL_SHIFT_WEIGHT)]))
        offset = self.projection.offset(selection.lookups(), self.biased, "guess")
        return Adjustments.of(
            Fallback(LogitNonOverlap((log_odds,)), offset), Action("label shift hedged")
        )

    def nonresponse_model(self) -> LogitNonOverlap | None:
        """P(no label | x), where a follow-up or stated odds speak of the rows without one."""
        sources = self.sources
        if sources.own is None or not (sources.follow_up or sources.outside_odds):
            return None
        # Found afresh, since the stages' terms may rest on calibration labels.
        found = self.comparer.against_unlabelled(
            Selection(self.layout.n_classes), sources.own.rows, self.rng, on_outcome=False
        )
        terms = found.without(self.layout.not_predictors)
        return fit_nonresponse(self.projection.features, sources.biased, terms)

    def fallbacks(self) -> Adjustments:
        """What answers for a reference's rows that are unlike any biased one."""
        features, biased = self.projection.features, self.sources.comparable
        found = Adjustments()
        for stage in self.settled:
            if isinstance(stage.source, Reference):
                found += fit_fallbacks(
                    features, biased, stage.source, stage.selection, self.layout.grid, self.rng
                )
        return found

    def tilt_to_tables(self, earlier: tuple[Step, ...]) -> Tilt:
        """Without tables it adds no step, and its rows are the best sample of the population.

        Those rows' weights are all that cross-fitting does not redo, and only an expert's steps
        read them.
        """
        tables = self.sources.tables
        if not tables:
            rows = _population_rows(self.sources) or self.selection.undone_in(self.biased)
            rows = rows.at_most(_FACT_ROWS, np.random.default_rng(0))
            return Tilt(Adjustments(), (), rows.frame, rows.weights)
        tilter = Tilter(tables, self.layout, self.projection, self.biased, self.experts_bin)
        score = Model(self.uncorrected.classifier, earlier).log_probs
        return tilter.fit(self.settled, self.selection, score, self.rng)

    def expert(self, frame: pd.DataFrame, weights: Floats) -> Expert:
        return Expert(
            facts=self.sources.facts,
            trends=self.sources.trends,
            impossible=self.sources.impossible,
            tables=self.sources.tables,
            layout=self.layout,
            projection=self.projection,
            biased=self.biased,
            frame=frame,
            weights=weights,
        )

    def stacked(
        self,
        start: Adjustments,
        expert: Expert,
        holdout: Holdout,
        nonresponse: LogitNonOverlap | None,
        use: Collection[str],
    ) -> Fitted:
        """Let the calibration rows weigh the adjusted classifier against small models of theirs."""
        classifier, start, selection = self._with_surplus(start, holdout)
        stacker = Stacker(
            layout=self.layout,
            projection=self.projection,
            comparer=self.comparer,
            n_biased=self.sources.biased.n_labelled,
            earlier=selection,
            start=start,
            expert=self.experts_bin,
            nonresponse=nonresponse,
            use=use,
        )
        # A fold's rows may be biased rows too, and the search for findings reads their labels.
        unscored = self.trainer.without_withheld(self.comparer.biased, holdout)
        for_folds = replace(stacker, comparer=replace(self.comparer, biased=unscored))

        def refit(rows: Sample, log_probs: Floats, rng: np.random.Generator) -> Model:
            stack = for_folds.fit(rows, log_probs, rng)
            return _finished(classifier, stack, expert, calibrated=True).model

        rows = holdout.calibration
        stack = stacker.fit(rows, classifier.log_probs(rows.frame), self.rng)
        return replace(_finished(classifier, stack, expert, calibrated=True), refit=refit)

    def _with_surplus(
        self, start: Adjustments, holdout: Holdout
    ) -> tuple[Classifier, Adjustments, Selection]:
        """The classifier, its steps and the selection, after any reference rows to spare."""
        classifier = self.uncorrected.classifier
        selection = combined(self.settled, self.layout.n_classes)
        if holdout.surplus is None:
            return classifier, start, selection
        further = self.comparer.against_labels(selection, holdout.surplus)
        selection = selection.then(further)
        if learns(self.trainer.learner):  # all that was found is then undone in training
            return self.trainer.pooled(holdout, selection), Adjustments(), selection
        if further.terms:
            start += self._selection_offset(further)
        return classifier, start, selection

    def _selection_offset(self, selection: Selection) -> Adjustments:
        offset = self.projection.offset(selection.lookups(), self.biased, "selection")
        return Adjustments.of(offset, Action("selection undone"))


def _finished(
    classifier: Classifier, adjustments: Adjustments, expert: Expert, *, calibrated: bool
) -> Fitted:
    """With the expert's steps last, so that nothing undoes them."""
    done = expert.finish(Model(classifier, adjustments.steps), calibrated=calibrated)
    return Fitted(done.model, adjustments.actions + done.actions, done.raking, done.met, expert)


def _with_step_replaced(model: Model, old: Step, new: Step) -> Model:
    return replace(model, steps=tuple(new if step is old else step for step in model.steps))


def _population_rows(sources: Sources) -> Sample | None:
    """The largest sample of the population that has every feature, if it is not a small one."""
    samples = filter(None, [*sources.references, sources.own])
    whole = (each.rows for each in samples if each.has(sources.layout.features))
    return max((rows for rows in whole if len(rows) >= _MANY_ROWS), key=len, default=None)
