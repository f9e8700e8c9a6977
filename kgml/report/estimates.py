"""The result of `estimate`: in words, as JSON, as a table and as a page."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from kgml.estimation.basis import Basis
from kgml.estimation.figure import Figure
from kgml.estimation.tipping import Tipping
from kgml.report import assumptions as words
from kgml.report.answers import Answer
from kgml.report.conflicts import conflict_lines, conflicts_json
from kgml.report.facts import fact_lines, facts_json, facts_section
from kgml.report.figure_tables import (
    Form,
    Section,
    figure_json,
    level_name,
    sections,
    sensitivity_lines,
    sensitivity_section,
    tidy_table,
    topline_table,
)
from kgml.report.pages.page import render, write_report
from kgml.report.shown import of_one_class
from kgml.report.text import aligned, quoted, strict_json
from kgml.report.weighing import Weighing, balance_lines
from kgml.sources.checks.conflicts import Conflict
from kgml.sources.statements import Checked
from kgml.weighting.balance import Balance

# What a terminal shows. Files hold everything.
_MOST_ROWS = 60  # of one table
_MOST_SENSITIVITIES = 12  # or else only the overall ones
_MOST_LINES = 80  # of several questions in full; or else only their toplines
_MOST_TOPLINES = 120
# What a page shows.
_MOST_DRAWN = 20_000  # figures
_MOST_UNFOLDED = 150  # rows in the tables of several questions; or else their groups are folded
_MOST_SUMMARISED = 9  # questions


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """What is true of the population, for each target.

    Attributes:
        answers: One for each target.
        weighing: The weights: of the labelled rows if there is one target, and else of all rows.
    """

    answers: tuple[Answer, ...]
    weighing: Weighing

    @property
    def estimates(self) -> tuple[Figure, ...]:
        """Target by target, the overall figures first."""
        return tuple(figure for answer in self.answers for figure in answer.figures)

    @property
    def basis(self) -> Basis:
        """ "measured" if the overall figures and each breakdown rest on unbiased labels."""
        return "measured" if all(a.basis == "measured" for a in self.answers) else "assumed"

    @property
    def assumptions(self) -> list[str]:
        return self._shared(lambda answer: answer.assumptions)

    @property
    def tipping(self) -> Tipping | None:
        """The unmeasured selection that would move the estimate to the value asked for."""
        return self.answers[0].tipping

    @property
    def facts(self) -> tuple[Checked, ...]:
        """What an expert said, beside the table and the estimate."""
        return self.answers[0].facts

    @property
    def balance(self) -> Balance:
        return self.weighing.balance

    def weights(self) -> pd.DataFrame:
        """Each row's number (from 1), keys and weight, under the table's own index."""
        return self.weighing.weights()

    def table(self) -> pd.DataFrame:
        """One row for each figure, and one plain value in each cell."""
        return tidy_table(self.estimates)

    def to_json(self, *, balance: bool = False) -> dict[str, Any]:
        """What is unknown or unbounded is None. With `balance`, it has `weights` too."""
        targets = [answer.target for answer in self.answers]
        found: dict[str, Any] = {
            "target": targets if len(targets) > 1 else targets[0],
            "basis": self.basis,
            "assumptions": self.assumptions,
            "conflicts": conflicts_json(self._conflicts),
            "estimates": [figure_json(figure) for figure in self.estimates],
            **facts_json(self.facts),
            "notes": list(dict.fromkeys(x for a in self.answers for x in (*a.notes, *a.misses))),
        }
        if self.tipping is not None:
            found["tipping"] = words.tipping_json(self.tipping, self.answers[0].unseen)
        if balance:
            found["weights"] = asdict(self.balance)
        return strict_json(found)

    def summary(self, *, balance: bool = False) -> str:
        parts = [conflict_lines(self._conflicts), self._headlines]
        in_full = [lines for answer in self.answers for lines in _answer_lines(answer)]
        if len(self.answers) == 1 or sum(map(len, in_full)) <= _MOST_LINES:
            parts += in_full
        else:
            parts += self._toplines()
        parts.append(fact_lines(self.facts, "estimate"))
        parts.append([f"Assumed: {text}" for text in self.assumptions])
        parts.append(self._limits)
        if self.tipping is not None:
            parts.append(words.tipping_lines(self.tipping, self.answers[0].unseen))
        if balance:
            parts.append(balance_lines(self.balance))
        parts.append(self._advice)
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Estimates for {self._name}: {self.basis}>"

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page, and its numbers as JSON under the same name."""
        write_report(self._page(), path, "standalone.html")

    def _repr_html_(self) -> str:
        return render("estimates-body.html", self._page())

    @property
    def _name(self) -> str:
        return self.weighing.estimator.sources.biased.name

    @property
    def _headlines(self) -> list[str]:
        return self._shared(lambda answer: [answer.headline])

    @property
    def _advice(self) -> list[str]:
        next_steps = self._distinct(lambda answer: filter(None, [answer.next_step]))
        return [*next_steps, *self._distinct(lambda answer: answer.advice)]

    @property
    def _limits(self) -> list[str]:
        found = self._distinct(lambda answer: answer.limits)
        uneven = [answer for answer in self.answers if answer.has_heavy_rows]
        if uneven:
            worst = min(uneven, key=lambda answer: answer.effective_size)
            found.append(words.design_effect_sentence(worst.overall[0], worst.effective_size))
        return [*found, *self._distinct(lambda answer: answer.misses)]

    @property
    def _conflicts(self) -> list[Conflict]:
        every = (conflict for answer in self.answers for conflict in answer.conflicts)
        return list({conflict_lines([conflict])[0]: conflict for conflict in every}.values())

    def _distinct(self, sentences: Callable[[Answer], Iterable[str]]) -> list[str]:
        return list(dict.fromkeys(text for answer in self.answers for text in sentences(answer)))

    def _shared(self, sentences: Callable[[Answer], Iterable[str]]) -> list[str]:
        """Each sentence once, with the targets that it holds for, unless it holds for all."""
        found = []
        for text in self._distinct(sentences):
            targets = [answer.target for answer in self.answers if text in sentences(answer)]
            found.append(
                text
                if len(targets) == len(self.answers)
                else f"{text} This applies to {words.listed(targets)}."
            )
        return found

    def _toplines(self) -> Iterator[list[str]]:
        toplines = [f for a in self.answers for f in of_one_class(a.overall, a.reported)]
        header, rows = topline_table(toplines)
        yield _capped(aligned(header, rows), _MOST_TOPLINES)
        yield [
            f"These are the overall results (toplines) of {len(self.answers):,} questions. "
            f"--table, --report and --json give all {len(self.estimates):,} figures, with their "
            "sensitivity."
        ]

    @property
    def _introduction(self) -> str:
        sources = self.weighing.estimator.sources
        others = [name for name in sources.checksums if name != self._name]
        using = f", and from {words.listed(others)}" if others else ""
        ranges = "A 95% interval allows for sampling error."
        if self.basis == "assumed":
            ranges += " A plausible range also allows for some bias that could not be corrected."
        return (
            "These are estimates for the whole population, made from the "
            f"{sources.biased.table.n_rows:,} rows of {self._name} (the table){using}. {ranges}"
        )

    def _page(self) -> dict[str, Any]:
        estimator, names = self.weighing.estimator, [answer.target for answer in self.answers]
        subject = names[0] if len(names) == 1 else f"{len(names)} questions"
        in_full = len(self.estimates) <= _MOST_DRAWN
        too_many = (
            f"There are over {_MOST_DRAWN:,} figures, so this page leaves out the groups. The JSON "
            "file beside it has them all."
        )
        answers = [_answer_page(answer, with_groups=in_full) for answer in self.answers]
        n_rows = sum(len(section["cells"]) for each in answers for section in each["sections"])
        summarised = self.answers if len(names) <= _MOST_SUMMARISED else ()
        page = {
            "title": f"{subject} in the population behind {self._name}",
            "body": "estimates-body.html",
            "headlines": self._headlines,
            "conflicts": conflict_lines(self._conflicts),
            "introduction": self._introduction,
            "key_figures": [_key_figure(answer) for answer in summarised],
            "limits": self._limits if in_full else [*self._limits, too_many],
            "for_the_analyst": [*self._advice, *self._distinct(lambda answer: answer.notes)],
            "answers": answers,
            "unfolded": n_rows <= _MOST_UNFOLDED,
            "facts": facts_section(self.facts, "estimate"),
            "tipping": self.tipping and words.tipping_lines(self.tipping, self.answers[0].unseen),
            **self.weighing.page_parts(),
        }
        about = {"seed": estimator.seed, "inputs": dict(estimator.sources.checksums)}
        found = self.to_json(balance=True) | about | {"page": strict_json(page)}
        return {"format": "kgml-report"} | found


def _means(answer: Answer) -> list[Figure]:
    """The shares or means whose sensitivity is shown."""
    means = [figure for figure in answer.shown if figure.statistic in ("share", "mean")]
    return of_one_class(means, answer.reported)


def _answer_lines(answer: Answer) -> Iterator[list[str]]:
    for section in sections(answer.shown, answer.overall, answer.reported):
        title = [f"{section.title}:"] if section.statistic not in ("share", "mean") else []
        yield [*title, *_capped(aligned(section.header, section.cells), _MOST_ROWS)]
    means = _means(answer)
    if len(means) > _MOST_SENSITIVITIES:
        means = [figure for figure in means if not figure.group]
    yield sensitivity_lines(means, Form.of(answer.overall[0]), answer.unseen)


def _capped(lines: list[str], most_rows: int) -> list[str]:
    shown, more = lines[: most_rows + 1], lines[most_rows + 1 :]
    if len(more) <= 2:
        return lines
    return [*shown, f"  and {len(more):,} more, which --table, --report and --json give"]


def _key_figure(answer: Answer) -> dict[str, Any]:
    """For the summary: the mean, the reported one of two classes, or the commonest of more."""
    figure = max(of_one_class(answer.overall, answer.reported), key=lambda each: each.value)
    form, name = Form.of(answer.overall[0]), "on average"
    if figure.outcome is not None:
        name = quoted([level_name(figure.outcome)])
    if len(answer.overall) > 2:
        name += f", the commonest of {len(answer.overall):,}"
    details = [f"95% interval: {form.span(figure.low, figure.high)}"]
    if figure.basis == "assumed":
        details.append(f"Plausible range: {form.span(figure.plausible_low, figure.plausible_high)}")
    details.append(f"In the table: {form(figure.biased)}")
    return {"target": answer.target, "value": form(figure.value), "name": name, "details": details}


def _answer_page(answer: Answer, *, with_groups: bool) -> dict[str, Any]:
    def drawn(section: Section) -> dict[str, Any]:
        keys = (
            "biased",
            "value",
            "low",
            "high",
            "plausible_low",
            "plausible_high",
            "basis",
            "caveat",
        )
        figures = [{key: getattr(figure, key) for key in keys} for figure in section.figures]
        return vars(section) | {"figures": figures}

    figures = [figure for figure in answer.shown if with_groups or not figure.group]
    means = [figure for figure in _means(answer) if with_groups or not figure.group]
    return {
        "target": answer.target,
        "n": answer.overall[0].n,
        "sections": [
            drawn(section) for section in sections(figures, answer.overall, answer.reported)
        ],
        "sensitivity": sensitivity_section(means, answer.unseen),
    }
