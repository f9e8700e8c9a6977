"""The result of `diagnose`: how a table differs from its population, in words and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from kgml.correction.result import CorrectionRun
from kgml.diagnosis.diagnosing import Known, absent_from, blind_spot_of, knowledge_in, shifts_of
from kgml.diagnosis.findings import AbsentGroup, Finding, findings_of
from kgml.diagnosis.stages import BlindSpot, Stage
from kgml.estimation.estimator import Estimator
from kgml.estimation.figure import Assumption, Figure
from kgml.estimation.grounds import assumptions_of
from kgml.report.assumptions import range_lines, unseen_rows
from kgml.report.conflicts import conflict_lines, conflicts_json
from kgml.report.facts import fact_lines, facts_json
from kgml.report.figure_tables import figure_json, overall_lines
from kgml.report.text import aligned, strict_json, times
from kgml.sources.checks.conflicts import Conflict
from kgml.sources.checks.overlap import Overlap
from kgml.sources.shifts import Shift
from kgml.sources.sources import Sources
from kgml.sources.statements import Checked

_SHOWN_COLUMNS = 8
_BLIND_SPOTS: dict[BlindSpot, str] = {
    "outcome guessed": (
        "{no_labels}, so selection on {target} is a guess, inferred from the other columns: their "
        "shift is explained far better by selection on {target} (label shift) than by any model "
        "tried in which selection depends on those columns alone (covariate shift). Only labels "
        "can confirm it."
    ),
    "no labels": (
        "{no_labels}. The other columns show no clear sign of selection on {target} itself, but "
        "they cannot rule it out: only labelled rows or a table with {target} can."
    ),
    "tables lack the target": (
        "The published tables do not include {target}, so they can neither show nor repair "
        "selection on the outcome. They only restore the distribution of the columns that they "
        "include."
    ),
}


def finding_sentence(finding: Finding) -> str:
    rows = f"Rows where {finding.group}"
    if finding.absent or finding.high is None:
        return f"{rows} are absent; they make up {finding.share:.1%} of the population."
    figures, fault = (finding.factor, finding.low, finding.high), "rare"
    if finding.factor < 1:
        figures, fault = (1 / finding.factor, 1 / finding.high, 1 / finding.low), "common"
    factor, low, high = map(times, figures)
    if finding.guess:
        return f"A guess: rows where {finding.group} may be about {factor} times too {fault}."
    return f"{rows} are {factor} times too {fault} ({low} to {high})."


@dataclass(frozen=True)
class Diagnosis:
    """How a table differs from its population. No findings means no evidence of bias."""

    table: str
    target: str
    rows: int  # with a label
    knowledge: tuple[Known, ...]
    conflicts: tuple[Conflict, ...]
    findings: tuple[Finding, ...]
    absent: tuple[AbsentGroup, ...]
    columns: tuple[Shift, ...]  # the most shifted first
    classes: Shift | None  # None without any knowledge; an amount's bands, if a source has them
    shares: tuple[Figure, ...]  # the same, as `estimate` gives them
    grounds: tuple[Assumption, ...]  # what those assume
    effective_size: float  # of the rows, under the one set of weights
    overlaps: tuple[Overlap, ...]
    blind_spot: BlindSpot | None
    notes: tuple[str, ...]
    facts: tuple[Checked, ...]  # all that an expert said
    sources: Sources = field(repr=False, compare=False)
    test: str | None = None  # a table whose labels served a verdict alone

    @classmethod
    def of(
        cls,
        estimator: Estimator,
        stages: Sequence[Stage],
        facts: tuple[Checked, ...],
        *,
        always: bool = False,
    ) -> Self:
        """The classes' shares and the weights are the estimator's, as in every command.

        Without knowledge that has numbers the shares are left out, unless `always` asks for them.
        """
        sources, weighted = estimator.sources, estimator.weighted_rows
        biased, target, known = sources.biased, sources.layout.target, tuple(knowledge_in(sources))
        findings = findings_of(stages, target)
        shares = estimator.overall if always or known or sources.outside_odds else ()
        columns, classes = shifts_of(sources, shares)
        return cls(
            table=biased.name,
            target=target.name,
            rows=biased.n_labelled,
            knowledge=known,
            conflicts=sources.conflicts,
            findings=findings,
            absent=absent_from(sources, findings),
            columns=columns,
            classes=classes,
            shares=shares,
            grounds=tuple(assumptions_of(estimator, shares)) if shares else (),
            effective_size=weighted.effective_size * biased.n_labelled / len(weighted),
            overlaps=tuple(each.overlap for each in sources.references if each.overlap),
            blind_spot=blind_spot_of(sources, stages),
            notes=sources.notes,
            facts=facts,
            sources=sources,
        )

    @classmethod
    def of_correction(cls, estimator: Estimator, run: CorrectionRun) -> Self:
        """With what the run adds, and each column's shares in the corrected table."""
        found, corrected = (
            cls.of(estimator, run.stages, run.facts, always=True),
            run.population.sample,
        )
        return replace(
            found,
            conflicts=run.conflicts,
            notes=run.notes,
            test=run.test,
            columns=tuple(shift.after(corrected) for shift in found.columns),
            classes=found.classes and found.classes.after(corrected),
        )

    @property
    def biased(self) -> bool:
        return bool(self.findings) or any(fact.shows_bias for fact in self.facts)

    @property
    def headline(self) -> str:
        sources = ", ".join(known.name for known in self.knowledge)
        if not self.knowledge:
            return f"There are no numbers about the population to compare {self.table} with."
        if self.biased:
            return (
                f"The {self.rows:,} labelled rows of {self.table} are biased, going by {sources}."
            )
        return (
            f"No evidence that the {self.rows:,} labelled rows of {self.table} are biased, going "
            f"by {sources}."
        )

    @property
    def limits(self) -> tuple[str, ...]:
        """What this knowledge cannot show."""
        said, no_labels = [], "No unbiased row has a label"
        if self.test is not None:
            no_labels = (
                f"The labels in {self.test} are used only for the verdict, and not for this "
                "diagnosis"
            )
        if self.blind_spot is not None:
            sentence = _BLIND_SPOTS[self.blind_spot]
            said.append(sentence.format(no_labels=no_labels, target=self.target))
        rarest = min(self.shares, key=lambda figure: figure.biased, default=None)
        if rarest is not None and rarest.worst_case is not None:
            said.append(
                "With nothing assumed about the rows without a label, {} is {} in {:.1%} to {:.1%} "
                "of all the rows.".format(self.target, rarest.outcome, *rarest.worst_case)
            )
        return tuple(said)

    def to_json(self) -> dict[str, Any]:
        found = {
            "table": self.table,
            "target": self.target,
            "rows": self.rows,
            "biased": self.biased,
            "conflicts": conflicts_json(self.conflicts),
            **facts_json(self.facts),
            "knowledge": [asdict(known) for known in self.knowledge],
            "terms": [
                asdict(found) | {"sentence": finding_sentence(found)} for found in self.findings
            ],
            "absent": [asdict(group) for group in self.absent],
            "classes": self.classes and self.classes.to_json(),
            "estimates": [figure_json(figure) for figure in self.shares],
            "columns": [shift.to_json() for shift in self.columns],
            "effective_size": self.effective_size,
            "overlaps": [asdict(overlap) for overlap in self.overlaps],
            "limits": list(self.limits),
            "notes": list(self.notes),
        }
        return strict_json(found)

    def brief(self) -> list[str]:
        """Any conflicts, the headline, and a line for each finding."""
        lead = [*conflict_lines(self.conflicts), ""] if self.conflicts else []
        return [
            *lead,
            self.headline,
            *(f"  {finding_sentence(finding)}" for finding in self.findings),
        ]

    def share_lines(self) -> list[str]:
        """The classes' shares with their basis and, if assumed, their range and sensitivity."""
        basis, unseen = self.shares[0].basis, unseen_rows(self.sources, self.grounds)
        subject = "mean is" if self.sources.layout.is_amount else "shares are"
        lines = [f"The population's {subject} {basis}.", *overall_lines(self.shares, unseen)]
        return lines if basis == "measured" else [*lines, *range_lines(self.sources, self.grounds)]

    def summary(self) -> str:
        lines = self.brief()
        if self.facts:
            lines += ["", *fact_lines(self.facts, "estimate")]
        if self.absent:
            groups = ((group.group, f"{group.share:.1%}") for group in self.absent)
            lines += ["", *aligned(["Absent from the table", "population"], groups)]
        if self.shares:
            lines += ["", *self.share_lines()]
        if self.columns:
            shown = self.columns[:_SHOWN_COLUMNS]
            cells = ((s.name, f"{s.distance:.1%}", f"{s.noise:.1%}") for s in shown)
            lines += ["", *aligned(["Column", "shift", "by chance"], cells)]
            more = len(self.columns) - len(shown)
            if more:
                lines.append(f"  and {more} more, which are less shifted")
            lines.append(
                "Shift is the share of rows that would have to change their value to match the "
                "population."
            )
        size = (
            f"Effective sample size after weighting: {self.effective_size:,.0f} of {self.rows:,} "
            "rows."
        )
        return "\n".join([*lines, "", size, *self.limits])

    def __str__(self) -> str:
        return self.summary()
