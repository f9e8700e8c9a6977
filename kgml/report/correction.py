"""The result of `correct` as a user gets it: in words, as JSON, and with its report."""

import json
import math
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from kgml.correction.actions import Action, ModelAssumption, model_assumptions
from kgml.correction.result import ClassShare, CorrectionRun
from kgml.correction.verdict import HeldOut, Verdict
from kgml.data.saving import atomic_folder
from kgml.data.writing import write_table
from kgml.estimation.estimator import Estimator
from kgml.evaluation.decisions import Decisions
from kgml.model.model import Model
from kgml.network.network import Network
from kgml.report import correction_page
from kgml.report.amounts import amount_section, distribution_json
from kgml.report.assumptions import miss_sentence, range_lines, sources_assumed, unseen_rows
from kgml.report.conflicts import conflict_lines, conflicts_json
from kgml.report.contents import Summary
from kgml.report.decisions import worded_decisions
from kgml.report.diagnosis import Diagnosis, finding_sentence
from kgml.report.facts import fact_lines, facts_json, facts_section
from kgml.report.figure_tables import Form, sensitivity_section
from kgml.report.pages.page import render, write_report
from kgml.report.shown import of_one_class, reported_class
from kgml.report.step_descriptions import action_sentence, model_assumption_sentences
from kgml.report.text import SHOWN_DIGITS, strict_json
from kgml.report.verdict import (
    advice_if_unclear,
    basis_of,
    beside_log_loss,
    movement_sentence,
    verdict_lines,
    verdict_sentence,
)
from kgml.stats.comparison import LEAST_CHANCE
from kgml.weighting.output import indexed


@dataclass(frozen=True, eq=False, repr=False)
class Correction:
    """A corrected model, what was wrong with the data, and whether the correction helped.

    Attributes:
        diagnosis: How the biased rows differ from the population.
    """

    diagnosis: Diagnosis
    run: CorrectionRun
    estimator: Estimator
    carry: tuple[str, ...] = ()

    @property
    def model(self) -> Model:
        """The model to use. After `hurt` it is the uncorrected one, with an expert's rules."""
        return self.run.model

    @property
    def uncorrected(self) -> Model:
        """The same classifier, trained on the biased rows alone."""
        return self.run.uncorrected

    @property
    def rejected(self) -> Model | None:
        """After the verdict `hurt`, the corrected model."""
        return self.run.rejected

    @property
    def verdict(self) -> Verdict:
        """The corrected model against the uncorrected one."""
        return self.run.verdict

    @property
    def held_out(self) -> HeldOut | None:
        """The rows behind the verdict, with each method's probabilities."""
        return self.run.held_out

    @property
    def class_shares(self) -> tuple[ClassShare, ...]:
        """The population's, with intervals. An amount has none."""
        return self.run.class_shares

    @property
    def mean(self) -> ClassShare | None:
        """An amount's mean in the table, in the population and by the model."""
        return self.run.mean

    @property
    def decisions(self) -> Decisions | None:
        """For some cut-offs on a class, the rows below them and their rate, before and after."""
        return self.run.decisions

    @property
    def network(self) -> Network:
        """The population's network, from which the generated rows come."""
        return self.run.population.network

    @property
    def about(self) -> dict[str, Any]:
        """The seed, and each input's checksum."""
        return {"seed": self.estimator.seed, "inputs": dict(self.run.inputs)}

    @property
    def actions(self) -> tuple[Action, ...]:
        """What was done, as data."""
        return self.run.actions

    @property
    def steps(self) -> tuple[str, ...]:
        """What was done, a sentence each."""
        table, target = self.diagnosis.table, self.diagnosis.target
        return tuple(
            action_sentence(action, table, target, is_amount=self.model.is_amount)
            for action in self.actions
        )

    @property
    def grounds(self) -> tuple[ModelAssumption, ...]:
        """What the model assumes where no unbiased labels measure it, as data."""
        found = self.diagnosis
        absent = any(finding.absent for finding in found.findings)
        return model_assumptions(found.sources, found.blind_spot, has_absent_groups=absent)

    @property
    def assumptions(self) -> list[str]:
        """What is assumed of the knowledge and by the model, a sentence each."""
        sources = self.estimator.sources
        sentences = list(sources_assumed(sources))
        for assumption in self.grounds:
            sentences += model_assumption_sentences(assumption, sources)
        return sentences

    @property
    def verdict_sentence(self) -> str:
        """What was measured, or why nothing could be."""
        return verdict_sentence(self.verdict, self.held_out, self.estimator.sources)

    def weights(self) -> pd.DataFrame:
        """Each labelled biased row's number (from 1), keys and weight, under the table's index."""
        return indexed(
            self.estimator.weights_table(self.carry), self.estimator.sources.biased.table
        )

    def table(self) -> pd.DataFrame:
        """Real and generated rows that, with their `weight`, stand for the population."""
        return self.run.population.frame()

    def to_json(self) -> dict[str, Any]:
        measurement = asdict(self.verdict)
        del measurement["word"], measurement["open_gain"]
        measurement["sentence"] = self.verdict_sentence
        measurement["assumptions"] = self.assumptions
        measurement["basis"] = self.held_out and basis_of(self.held_out)
        result = {
            "verdict": self.verdict.word,
            "correction_rejected": self.rejected is not None,
            "conflicts": conflicts_json(self.diagnosis.conflicts),
            **facts_json(self.diagnosis.facts),
            "measurement": measurement,
            "decisions": self.decisions and self.decisions.to_json(),
            "class_shares": [asdict(share) for share in self.class_shares],
            "steps": self.steps,
            "generated_rows": len(self.run.population.generated),
            "diagnosis": self.diagnosis.to_json(),
            "about": self.about,
        }
        if self.mean is not None:
            result |= {"mean": asdict(self.mean), "distribution": distribution_json(self.run)}
        return strict_json(result)

    def summary(self) -> str:
        shares = self.diagnosis.share_lines()
        if self.mean is not None:
            form = Form.of(self.diagnosis.shares[0])
            shares.append(f"The model's mean prediction is {form(self.mean.modelled)}.")
        else:
            rarest = min(self.class_shares, key=lambda share: share.corrected)
            shares.append(f"The model's mean prediction of {rarest.name} is {rarest.modelled:.1%}.")
        shares += map(miss_sentence, self.estimator.final_weights.misses)
        found, facts = self.diagnosis, fact_lines(self.diagnosis.facts, "model")
        verdict = verdict_lines(self.verdict, self.verdict_sentence, self.assumptions)
        parts = [[*found.brief(), *found.limits], facts, shares, verdict]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Correction of {self.diagnosis.table}: {self.verdict.word}>"

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write a folder that `Model.load` reads, with all the other results inside it."""
        with atomic_folder(folder, "model") as draft:
            self.write(draft)

    def write(self, folder: Path) -> None:
        """Write into an empty folder. `save` does it atomically."""
        self.model.write(folder)
        self.uncorrected.save(folder / "uncorrected")
        if self.rejected is not None:
            self.rejected.save(folder / "rejected")
        write_table(self.estimator.weights_table(self.carry), folder / "weights.csv")
        write_table(self.run.population.chunks(), folder / "corrected.parquet")
        (folder / "correction.json").write_text(json.dumps(self.to_json(), indent=2), "utf-8")
        notes = [*self.diagnosis.notes, *(f"Assumed: {text}" for text in self.assumptions)]
        found = correction_page.contents(
            self.run, self.diagnosis, self.estimator.seed, _summary(self), notes
        )
        facts = facts_section(self.diagnosis.facts, "model")
        shares, grounds = self.diagnosis.shares, self.diagnosis.grounds
        unseen = unseen_rows(self.estimator.sources, grounds)
        sensitivity = sensitivity_section(of_one_class(shares, reported_class(shares)), unseen)
        if sensitivity is not None:
            sensitivity["limits"] = range_lines(self.estimator.sources, grounds)
        decisions = None if self.decisions is None else worded_decisions(self.decisions)
        found = replace(found, decisions=decisions, facts=facts, sensitivity=sensitivity)
        write_report(found.to_json(), folder / "report.html")

    def _repr_html_(self) -> str:
        """The report's first screen and its methods, as a fragment with its own style."""
        results = correction_page.results(self.run, self.diagnosis)
        shown: dict[str, Any] = {
            "summary": asdict(_summary(self)),
            "results": results and asdict(results),
        }
        shown["amount"] = self.mean and amount_section(self.run, self.diagnosis.shares[0])
        return render("notebook.html", strict_json(shown, SHOWN_DIGITS))


def _summary(result: Correction) -> Summary:
    diagnosis, verdict = result.diagnosis, result.verdict
    outcome = [result.verdict_sentence, movement_sentence(verdict)]
    if verdict.scores:
        after, before = verdict.scores[:2]
        (name, old), *_ = beside_log_loss(before, verdict).items()
        new = beside_log_loss(after, verdict)[name]
        outcome.insert(1, f"{name[0].upper()}{name[1:]} went from {old} to {new}.")
        best = min(verdict.scores[2:], key=lambda score: score.log_loss, default=None)
        if best is not None:
            rival = (
                f"The best of the simpler methods, {best.name}, has a log loss of "
                f"{best.log_loss:.4f}."
            )
            outcome.insert(1, rival)
        outcome[1:1] = advice_if_unclear(verdict)[:1]
    else:
        outcome += [f"Assumed: {text}" for text in result.assumptions]
    state = "corrected for bias" if result.rejected is None else "with the correction rejected"
    return Summary(
        title=f"Predicting {diagnosis.target} from {diagnosis.table}, {state}",
        verdict=verdict.word,
        headline=_headline(result),
        wrong=[diagnosis.headline, *map(finding_sentence, diagnosis.findings), *diagnosis.limits],
        done=list(result.steps),
        outcome=outcome,
        conflicts=conflict_lines(diagnosis.conflicts),
    )


def _headline(result: Correction) -> str:
    verdict = result.verdict
    if not verdict.scores:
        return "The model was corrected, but there are no unbiased labelled rows to test it on."
    if verdict.in_doubt:
        return "The rows that the correction was tested on conflict with another source."
    gain, is_rejected = verdict.scores[0].gain.value, result.rejected is not None
    if result.model.is_amount and is_rejected:
        found = "the model is further from the true amounts"
    elif result.model.is_amount:
        size = f"{abs(math.expm1(gain)):.1%} {'more' if gain >= 0 else 'less'}"
        found = f"the model finds the true amounts {size} likely"
    else:
        change = -gain / max(verdict.scores[1].log_loss, LEAST_CHANCE)
        size = f"{abs(change):.1%} {'lower' if change <= 0 else 'higher'}"
        whose = "the" if is_rejected else "the model's"
        found = f"{whose} error (log loss) is {size}"
    if is_rejected:
        return (
            f"On unbiased rows, {found} with the correction, so the model is the uncorrected one."
        )
    caveat = ", which could be chance or too little to matter" if verdict.word == "unclear" else ""
    return f"On unbiased rows, {found} with the correction{caveat}."
