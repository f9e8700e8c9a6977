"""What `estimate` found for one target, in words and plain values that need none of its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from kgml.estimation.basis import Basis
from kgml.estimation.estimator import Estimator
from kgml.estimation.figure import Assumption, Figure
from kgml.estimation.grounds import assumed_breakdowns, assumptions_of, checked_statements
from kgml.estimation.tipping import Tipping
from kgml.report import assumptions as words
from kgml.sources.checks.conflicts import Conflict
from kgml.sources.statements import Checked


@dataclass(frozen=True, eq=False)
class Answer:
    """A target's figures, and what they rest on.

    Attributes:
        figures: The overall shares or mean first.
        grounds: What the assumed figures need, as data. `assumptions` has the sentences.
        unseen: The rows that the sensitivity line is about.
        limits: How to read the ranges and the caveats.
        misses: The margins that the weights do not meet.
    """

    figures: tuple[Figure, ...]
    grounds: tuple[Assumption, ...]
    headline: str
    assumptions: tuple[str, ...]
    unseen: str
    limits: tuple[str, ...]
    next_step: str | None
    conflicts: tuple[Conflict, ...]
    facts: tuple[Checked, ...]
    notes: tuple[str, ...]
    misses: tuple[str, ...]
    tipping: Tipping | None

    @classmethod
    def of(
        cls, estimator: Estimator, figures: Sequence[Figure], subject: str, tipping: Tipping | None
    ) -> Self:
        """Its sentences call the target `subject`, so that several targets can share them."""
        sources, grounds = estimator.sources, tuple(assumptions_of(estimator, figures))
        assumptions = list(words.sources_assumed(sources, facts=bool(estimator.facts)))
        for assumption in grounds:
            assumptions += words.assumption_sentences(assumption, sources, subject)
        breakdowns, labels = assumed_breakdowns(figures), list(estimator.unbiased_labels)
        is_measured = figures[0].basis == "measured" and not breakdowns
        return cls(
            figures=tuple(figures),
            grounds=grounds,
            headline=words.headline(
                figures[0].basis, subject, breakdowns, labels, sources.in_doubt
            ),
            assumptions=tuple(assumptions),
            unseen=words.unseen_rows(sources, grounds),
            limits=tuple(_limits(estimator, figures, grounds, subject)),
            next_step=None if is_measured else words.to_measure(sources),
            conflicts=sources.conflicts,
            facts=checked_statements(estimator),
            notes=sources.notes,
            misses=tuple(map(words.miss_sentence, estimator.weights.raking.misses)),
            tipping=tipping,
        )

    @property
    def target(self) -> str:
        return self.figures[0].target

    @property
    def basis(self) -> Basis:
        return "measured" if self.next_step is None else "assumed"

    @property
    def overall(self) -> list[Figure]:
        return [f for f in self.figures if not f.group and f.statistic in ("share", "mean")]


def _limits(
    estimator: Estimator, figures: Sequence[Figure], grounds: Sequence[Assumption], subject: str
) -> Iterator[str]:
    sources, acting = estimator.sources, estimator.facts
    if any(figure.basis == "assumed" for figure in figures):
        yield from words.range_lines(sources, grounds, subject)
        if acting:
            yield (
                "The plausible range respects the expert's facts, and spans the values that they "
                "allow."
            )
    if estimator.options.waves is None and set(sources.facts) - set(acting):
        yield (
            "Where unbiased labels measure what an expert's fact states, the fact is only checked, "
            "and moves no estimate."
        )
    if estimator.options.shared and len(sources.biased.unlabelled) and not estimator.measured:
        yield (
            "The questions share one set of weights, so each figure describes those who answered "
            "that question. To also adjust a question for those who skipped it, make it the only "
            "--target."
        )
    if sources.trends:
        yield (
            "An expert's direction ('rises with' or 'falls with') is only checked here. `kgml "
            "correct` enforces it in a model."
        )
    yield from words.caveat_lines(figures)
