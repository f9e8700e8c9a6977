"""`correct`: from the sources to a model for the population, and a verdict on it."""

import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kgml.classifiers.protocol import Learner, learns
from kgml.correction.actions import Action
from kgml.correction.alternatives import Alternatives
from kgml.correction.decisions import decisions
from kgml.correction.procedure import Fitted, fit_correction
from kgml.correction.profiles import for_biased_rows, for_population
from kgml.correction.result import AmountDistribution, ClassShare, CorrectionRun
from kgml.correction.scoring import cross_fit, on_test
from kgml.correction.supplied import with_leaks_noted
from kgml.correction.table import CorrectedTable
from kgml.correction.training import Holdout, Trainer, hold_out
from kgml.correction.verdict import CORRECTED, UNCORRECTED, HeldOut, Verdict, judge, movement
from kgml.data.arrays import Floats
from kgml.data.fingerprints import RowSet, fingerprints
from kgml.data.table import Table
from kgml.diagnosis.diagnosing import comparer_for, examine
from kgml.diagnosis.stages import combined
from kgml.estimation.estimator import Estimator
from kgml.model.model import Model
from kgml.sources.checks.conflicts import NamedSample
from kgml.sources.references import STRAY_GAPS, Reference
from kgml.sources.sample import Sample
from kgml.sources.sources import Sources
from kgml.sources.statements import Checked, check_statements
from kgml.sources.testing import read_test

logger = logging.getLogger(__name__)

_MOVED_ROWS = 5000  # enough to give the share of changed predictions to a point


def correct(estimator: Estimator, learner: Learner, test: Table | None) -> CorrectionRun:
    """Diagnose, train, fit the steps, judge them, and set them aside if they hurt."""
    sources, seed = estimator.sources, estimator.seed
    biased, audit, layout = sources.biased, sources.calibration, sources.layout
    trainer, tested = Trainer(learner, biased, seed), None
    conflicts, inputs = sources.conflicts, dict(sources.checksums)
    if test is not None:
        test_rows = read_test(test, biased, sources.references, sources.follow_up, seed)
        trainer = replace(trainer, tested=test_rows.seen)
        tested, inputs[test.name] = NamedSample(test.name, test_rows.rows), test.checksum
    shares = estimator.overall  # before any training, since it refuses margins that cannot be met
    stages = examine(sources, np.random.default_rng(seed))
    # Apart, so that how the verdict is reached has no effect on the model.
    fitting, judging = np.random.default_rng([seed, 1]), np.random.default_rng([seed, 2])

    spared = None if sources.follow_up is None else sources.follow_up.companions(biased)
    holdout = None if audit is None else hold_out(audit, biased, spared, fitting)
    uncorrected = Model(trainer.uncorrected(holdout))
    if not learns(learner):
        sources = with_leaks_noted(sources, uncorrected)
    fitted = fit_correction(sources, stages, holdout, uncorrected, trainer, fitting)
    lookups = combined(stages, layout.n_classes).lookups() + fitted.raking
    population = CorrectedTable.fit(estimator, lookups, fitted.model, fitting)
    model = _with_reference_noted(replace(fitted.model, population=population.network), audit)

    held_out = _held_out(sources, fitted, uncorrected, trainer, holdout, tested, judging)
    scored_on = {source.name for source in (sources.audit, sources.follow_up) if source}
    if tested is not None:
        conflicts, scored_on = conflicts + sources.conflicts_with(tested), {tested.name}
    rows = population.sample.at_most(_MOVED_ROWS, judging)
    after = fitted.model.predict_proba(rows.frame)
    moved = movement(uncorrected.predict_proba(rows.frame), after, rows.weights, layout.grid)
    verdict = Verdict("unmeasured", moved)
    if held_out is not None:
        in_doubt = any(scored_on.intersection(conflict.sources) for conflict in conflicts)
        verdict = judge(held_out, layout.not_predictors, moved, in_doubt)

    cross_fitted = held_out if held_out is not None and held_out.cross_fitted else None
    if cross_fitted is None and holdout is not None and sources.audit is not None:
        cross_fitted = cross_fit(fitted, uncorrected, holdout, None, np.random.default_rng(seed))
    model = for_population(model, sources, population.sample, cross_fitted)

    rejected, decided_on = None, held_out
    if held_out is not None and verdict.word == "hurt":
        logger.warning(
            "The correction did worse than none on %s, so it is set aside and the model is the "
            "uncorrected one.",
            held_out.source,
        )
        rejected, fitted = model, fitted.withdrawn(uncorrected)
        population = CorrectedTable.fit(estimator, lookups, fitted.model, fitting, by_class=False)
        model = replace(fitted.model, population=population.network)
        model = for_population(model, sources, population.sample)
        rows = population.sample.at_most(_MOVED_ROWS, judging)
        after = model.predict_proba(rows.frame)
        own = {CORRECTED: model.predict_proba(held_out.rows.frame)}
        decided_on = replace(held_out, probabilities={**held_out.probabilities, **own})

    training = _training_actions(model, biased.n_labelled, len(trainer.withheld(holdout)))
    modelled, class_shares = rows.design.shares @ after, tuple[ClassShare, ...]()
    decided = mean = distribution = None
    if layout.grid is None:
        class_shares = tuple(map(ClassShare.of, shares, modelled.tolist()))
        decided = decisions(model, uncorrected, decided_on, rows, fitted.extremes)
    else:
        mean = ClassShare.of(shares[0], float(modelled @ layout.grid.means))
        cells = {
            "biased": biased.rows.class_shares(layout.n_classes),
            UNCORRECTED: rows.design.shares @ uncorrected.predict_proba(rows.frame),
            CORRECTED: modelled,
        }
        distribution = AmountDistribution.of(layout.grid, cells)
    return CorrectionRun(
        model=model,
        uncorrected=for_biased_rows(uncorrected, sources),
        rejected=rejected,
        verdict=verdict,
        held_out=held_out,
        class_shares=class_shares,
        decisions=decided,
        mean=mean,
        distribution=distribution,
        actions=(*training, *dict.fromkeys(fitted.actions), _table_action(population)),
        population=population,
        stages=stages,
        facts=_checked(sources, fitted, rows, after),
        conflicts=conflicts,
        notes=sources.notes,
        test=None if test is None else test.name,
        inputs=inputs,
        holdout=holdout,
    )


def _held_out(
    sources: Sources,
    fitted: Fitted,
    uncorrected: Model,
    trainer: Trainer,
    holdout: Holdout | None,
    test: NamedSample | None,
    rng: np.random.Generator,
) -> HeldOut | None:
    """Predictions for the test rows, or else cross-fitted ones for the calibration rows."""
    comparer, audit = comparer_for(sources), sources.calibration
    comparer = replace(comparer, biased=trainer.without_withheld(comparer.biased, holdout))
    # The rivals only take weights from their search, for which an amount's few bands will do.
    comparer = replace(comparer, bands=sources.layout.coarse_target)
    n_trained_on = sources.biased.n_labelled - len(trainer.withheld(holdout))
    alternatives = Alternatives(comparer, sources.features, n_trained_on, sources.layout.grid)
    if test is not None:
        rivals = {} if audit is None else alternatives.fit(audit.rows, rng)
        return on_test(fitted.model, uncorrected, rivals, test.rows, test.name)
    if holdout is not None and holdout.unseen and not lacking_labels(sources):
        return cross_fit(fitted, uncorrected, holdout, alternatives, rng)
    return None


def _with_reference_noted(model: Model, audit: Reference | None) -> Model:
    """So that `evaluate` can warn of the labels that the steps were fitted to."""
    if audit is None:
        return model
    seen = RowSet().plus(fingerprints(model.schema, audit.rows.frame))
    reference = {"rows": len(audit.rows), "checksum": audit.table.checksum}
    return replace(model, reference=reference, reference_rows=seen)


def _training_actions(model: Model, n_labelled: int, n_withheld: int) -> Iterator[Action]:
    if model.about.get("supplied"):
        yield Action("supplied")
    else:
        yield Action("trained", rows=n_labelled, withheld=n_withheld)
    pooled = model.about["sources"].get("reference")
    if pooled:
        yield Action("retrained", rows=pooled["rows"] + pooled.get("held_out", 0))


def _table_action(population: CorrectedTable) -> Action:
    generated = population.generated
    if population.imputer is not None:
        return Action("labels imputed")
    if not len(generated):
        return Action("rows weighted")
    share = generated.weights.sum() / population.sample.weights.sum()
    return Action("rows generated", rows=len(generated), share=float(share))


def lacking_labels(sources: Sources) -> list[str]:
    """The unbiased samples that lack too many labels for the rest to judge a model."""
    samples = filter(None, [sources.audit, sources.follow_up])
    return [sample.name for sample in samples if sample.blank_share > STRAY_GAPS]


def _checked(
    sources: Sources, fitted: Fitted, rows: Sample, probabilities: Floats
) -> tuple[Checked, ...]:
    """What the model says of each statement, given its `probabilities` for the corrected `rows`."""
    frame, sizes, moved = rows.frame, rows.weights, None
    met = fitted.met
    if met is not None:
        frame, sizes, moved = met.frame, met.mass.sum(axis=1), met.moved
        probabilities = fitted.model.predict_proba(frame)
    found = check_statements(sources, frame, probabilities * sizes[:, None], moved)
    # A direction holds all else equal, whatever the two halves of its column show.
    return tuple(replace(each, met=each.met or each.kind == "direction") for each in found)
