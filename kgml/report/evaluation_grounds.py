"""What a model's figures on a population rest on, and what its drift cannot say, in sentences."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from kgml.estimation.basis import Basis
from kgml.estimation.estimator import Estimator
from kgml.evaluation.evaluating import EvaluationRun, PopulationRun
from kgml.evaluation.labels import NO_LABELS
from kgml.evaluation.scorer import Scorer
from kgml.report import assumptions as words
from kgml.sources.checks.conflicts import Conflict

_OWN_TERMS = (
    "For a metric, the range also lets the unseen rows be a little harder or easier to predict "
    "than labelled rows that look the same."
)


@dataclass(frozen=True)
class Grounds:
    """As in `Answer`."""

    basis: Basis
    headline: str
    assumptions: tuple[str, ...]
    unseen: str
    limits: tuple[str, ...]
    conflicts: tuple[Conflict, ...] = ()
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, found: PopulationRun, scorer: Scorer, table: str) -> Self:
        if found.estimator is None:
            return cls._of_a_batch(scorer, table)
        return cls._of_an_estimator(found, found.estimator, scorer)

    @classmethod
    def _of_an_estimator(cls, found: PopulationRun, estimator: Estimator, scorer: Scorer) -> Self:
        sources, target, grounds = estimator.sources, scorer.target.name, found.assumptions
        assumptions = list(words.sources_assumed(sources, facts=bool(estimator.facts)))
        for assumption in grounds:
            assumptions += words.assumption_sentences(assumption, sources, target)
        basis, breakdowns = found.overall.basis, found.assumed_breakdowns
        labels = [name for name, own in estimator.unbiased_labels.items() if own >= {*scorer.reads}]
        headline = words.headline(basis, target, breakdowns, labels, sources.in_doubt)
        if not found.whole.measured:
            headline = f"Basis: assumed. No unbiased rows have both {target} and a score."
        limits = []
        if basis == "assumed" or breakdowns:
            limits = words.range_lines(sources, grounds)
            if not found.whole.measured and sources.outside_odds is None:
                limits.insert(1, _OWN_TERMS)
            limits.append(words.to_measure(sources))
        return cls(
            "assumed" if breakdowns else basis,
            headline,
            tuple(assumptions),
            words.unseen_rows(sources, grounds),
            (*limits, *map(words.miss_sentence, estimator.weights.raking.misses)),
            sources.conflicts,
            sources.notes,
        )

    @classmethod
    def _of_a_batch(cls, scorer: Scorer, table: str) -> Self:
        target = "the outcome" if scorer.target.name == NO_LABELS else scorer.target.name
        return cls(
            "assumed",
            f"Basis: assumed. This is what {scorer.name} expects, and no labels check it.",
            (
                f"For the rows of {table} without a label, {scorer.name} is calibrated: on "
                f"average, {target} turns out as it predicts.",
            ),
            f"the rows of {table} without a label",
            (
                "The 95% interval covers chance in these rows and in their outcomes. The plausible "
                "range also allows for the model being somewhat miscalibrated, the more so the "
                "further its scores have drifted.",
                f"A change in how {target} depends on the columns (concept drift) cannot be seen "
                "without labels, and may put the truth outside the range. `kgml choose` picks a "
                "few hundred rows to label.",
            ),
        )


def reading_of(scorer: Scorer) -> str | None:
    """Which way a score that is no probability was read."""
    if scorer.kind != "ranks":
        return None
    way = "lower" if scorer.is_reversed else "higher"
    why = ", as the labels show" if scorer.is_reversed else ""
    return (
        f"{scorer.name[0].upper()}{scorer.name[1:]} is not a probability, so only the metrics of "
        f"how well it ranks rows are given. A higher score was read as a {way} chance of "
        f"{scorer.of_class}{why}."
    )


def drift_limits(run: EvaluationRun) -> Iterator[str]:
    """For a model that was saved without counts of its population."""
    drift, model = run.drift, run.rows.scorer.model
    if drift is None or model is None or drift.score is not None:
        return
    lead = "This model was saved without counts of its population"
    again = "Make it again with this release to have them."
    lacking = [name for name in model.predictors if name not in {m.column for m in drift.columns}]
    if not drift.columns:
        yield f"{lead}, so kgml cannot say whether its columns or its score have drifted. {again}"
        return
    more = f", nor of {words.listed(lacking)}" if lacking else ""
    yield (
        f"{lead}. Its columns are compared with its network, which cannot tell the drift of the "
        f"score{more}. {again}"
    )
