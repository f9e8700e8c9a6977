"""Questions for an expert, as a spec with blanks to fill in."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from kgml.data.saving import atomic_path
from kgml.diagnosis.questions import Question
from kgml.errors import KgmlError
from kgml.report.text import amount
from kgml.spec.writing import quoted

_HEADING = """\
# Answer for the whole population, not only for the rows in the table. Give a range that you would
# bet on, as in  between: [18%, 24%]  and leave blank what you do not know.
# Then give this file to kgml with --spec.
"""


def check_questions_path(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in (".yaml", ".yml"):
        raise KgmlError(
            f"The questions are written as a YAML spec, and {path} is not named like one. Use "
            "NAME.yaml."
        )
    if Path(path).exists():
        raise KgmlError(f"{path} exists, and may hold answers. Move it, or give another name.")


def write_questions(
    questions: Sequence[Question], target: str, path: str | os.PathLike[str]
) -> None:
    lines = [_HEADING, f"target: {quoted(target)}", "", "facts:"]
    for question in questions:
        asked, first, *rest = _entry(question, target)
        comment = "".join(letter if letter.isprintable() else " " for letter in asked)
        lines += [f"  # {comment}", f"  - {first}", *(f"    {line}" for line in rest), ""]
    with atomic_path(path) as draft:
        draft.write_text("\n".join(lines), encoding="utf-8")


def _entry(question: Question, target: str) -> Iterator[str]:
    """The question in words, then the lines of its fact."""
    column, label, value = question.column or "", question.label, question.value
    outcome = f"{target} = {question.level}"
    group = f"{column} " if label[:1] in "<>" else f"{column} = "
    share = f"share: {{{quoted(target)}: {quoted(str(question.level))}}}"
    subject, asked = f"chance of {outcome}", f"what share has {outcome}"
    if question.level is None:
        share, subject = f"mean: {quoted(target)}", f"mean of {target}"
        asked = f"what is the mean of {target}"
    if question.kind == "direction":
        verb = "rise" if (value or 0) > 0 else "fall"
        yield (
            f"All else equal, does the {subject} always {verb} with {column}? It does "
            f"in the table. If so, write {quoted(column)} in the blank."
        )
        yield from (share, f"{verb}s with:")
        return
    own = "The table has no such row." if value is None else f"In the table: {value:.1%}."
    if value is not None and question.level is None and question.kind == "rate":
        own = f"In the table: {amount(value)}."
    condition = f"{{{quoted(column)}: {quoted(label)}}}"
    if question.kind == "size":
        yield from (f"What share has {group}{label}? {own}", f"share: {condition}")
    elif column:
        yield f"Of those with {group}{label}, {asked}? {own}"
        yield from (share, f"among: {condition}")
    else:
        yield from (f"W{asked[1:]}? {own}", share)
    yield "between:"
