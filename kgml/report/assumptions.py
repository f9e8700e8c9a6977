"""What an estimate rests on, what could move it, and what to do next, in plain sentences."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from kgml.data.target import LOGISTIC_SD
from kgml.estimation.basis import Basis
from kgml.estimation.figure import Assumption, Figure
from kgml.estimation.sensitivity import UNNOTICED
from kgml.estimation.tipping import Tipping
from kgml.sources.outside import OutsideShift
from kgml.sources.sources import Sources
from kgml.weighting.margins import Miss

_SHOWN_COLUMNS = 5


def headline(
    basis: Basis, target: str, breakdowns: Sequence[str], labels: Sequence[str], in_doubt: bool
) -> str:
    """`breakdowns` are the columns whose groups are assumed, and `labels` the unbiased sources."""
    named = " and ".join(labels)
    if in_doubt:
        return (
            "Basis: assumed. The sources conflict, so none of them can be trusted to measure the "
            "population."
        )
    if basis == "assumed" and labels:
        return (
            f"Basis: assumed. The labels in {named} measure {target} for only a part of the "
            "population."
        )
    if basis == "assumed":
        return (
            f"Basis: assumed. No unbiased labels measure {target}, so the figures rest on the "
            "assumptions below."
        )
    measured = f"on the labels in {named}, so it holds however the table's rows were selected."
    if breakdowns:
        names = " and ".join(breakdowns)
        return f"Basis: assumed for the groups of {names}. The rest is measured {measured}"
    return f"Basis: measured, {measured}"


def sources_assumed(sources: Sources, *, facts: bool = True) -> Iterator[str]:
    for reference in sources.references:
        yield f"The rows of {reference.name} are a fair sample of the population."
    if sources.table_is_population:
        yield f"All the rows of {sources.biased.name} are a fair sample of the population."
    if (
        not (sources.references or sources.tables or sources.table_is_population)
        and sources.layout.roles.weight
    ):
        yield f"The weights of {sources.biased.name} make its rows a fair sample of the population."
    if sources.tables:
        yield "The published tables and the spec describe the population that you care about."
    if facts and (sources.facts or sources.trends):
        yield "The expert's facts are true of the population."
    if sources.follow_up is not None:
        yield f"The rows of {sources.follow_up.name} are a fair sample of those without a label."


def unseen_rows(sources: Sources, assumptions: Sequence[Assumption] = ()) -> str:
    """Those that stated odds, the sensitivity line and the tipping point are about."""
    if any(assumption.kind == "unverified" for assumption in assumptions):
        return "the rows that no unbiased source saw"
    if sources.table_is_population:
        return f"the rows of {sources.biased.name} without a label"
    return "the population's rows"


def odds_assumed(sources: Sources) -> Iterator[str]:
    odds, unseen = sources.outside_odds, unseen_rows(sources)
    if odds is None:
        return
    if isinstance(odds, OutsideShift):
        yield (
            f"{unseen[0].upper()}{unseen[1:]} differ in {sources.layout.target.name} by "
            f"{odds.low:+,g} to {odds.high:+,g} from labelled rows that look the same."
        )
        return
    for name, low, high in zip(sources.layout.target.states, odds.low, odds.high, strict=True):
        if (low, high) != (1, 1):
            yield (
                f"{unseen[0].upper()}{unseen[1:]} have {low:g} to {high:g} times the odds of "
                f"{name}, compared with labelled rows that look the same."
            )


def assumption_sentences(assumption: Assumption, sources: Sources, target: str) -> Iterator[str]:
    columns = assumption.columns
    alike = f", among rows that are alike in {listed(columns)}" if columns else ""
    match assumption.kind:
        case "missing at random":
            yield f"{target} played no part in which rows have a label{alike} (missing at random)."
        case "selection as known":
            yield f"Selection depended on {target} only as far as the knowledge shows{alike}."
        case "stated odds":
            yield from odds_assumed(sources)
        case "no overlap":
            groups = f" ({listed(assumption.groups)})" if assumption.groups else ""
            yield (
                f"For the {assumption.share:.1%} of the population that is unlike any labelled "
                f"row{groups}, the pattern in the labelled rows holds too. This is extrapolation, "
                "and no row can confirm it."
            )
        case "unverified" if assumption.share > 0.999:
            yield (
                "Where a published table gives only rates within groups, each group is the same "
                "share of the population as of the biased rows."
            )
        case "unverified":
            yield (
                f"No unbiased source gives {target} for {assumption.share:.1%} of the population. "
                "There, it is distributed as in labelled rows that look the same."
            )
        case "no column" | "no labels by":
            lacks = "no labels by" if assumption.kind == "no labels by" else "no column"
            yield (
                f"The knowledge has {lacks} {columns[0]!r}, so its groups come from the table's "
                f"weighted rows. Selection did not depend on {columns[0]}, beyond what the "
                "knowledge shows."
            )


def range_lines(
    sources: Sources, assumptions: Sequence[Assumption], subject: str = ""
) -> list[str]:
    """What the plausible range allows for, and when it fails."""
    lead, target = (
        "The 95% interval covers sampling error only.",
        subject or sources.layout.roles.target,
    )
    kinds = {assumption.kind for assumption in assumptions}
    if sources.in_doubt:
        return [
            f"{lead} The plausible range spans what each source gives on its own, and the range "
            "that would apply if there were no unbiased labels."
        ]
    if "stated odds" in kinds:
        stated = "shift" if sources.layout.is_amount else "odds"
        return [
            f"{lead} The plausible range also covers both ends of the {stated} that you stated, "
            "and is only as good as that statement."
        ]
    if kinds <= {"unverified"}:
        return [
            f"{lead} The plausible range also covers the worst case for the rows that no unbiased "
            "source saw."
        ]
    odds = f" (for a share, {math.exp(LOGISTIC_SD * UNNOTICED):.1f} times the odds)"
    return [
        f"{lead} The plausible range also allows for unmeasured selection as strong as the "
        f"selection seen in your columns, plus {UNNOTICED} standard deviations{odds} either way.",
        f"The range fails where {target} itself decides who is in the table, as when only "
        "survivors are recorded. No column can show that. If it may be so, go by the sensitivity "
        "figures.",
    ]


def caveat_lines(figures: Sequence[Figure]) -> Iterator[str]:
    caveats = {figure.caveat for figure in figures}
    if "few" in caveats:
        yield (
            "A group with too few labels (under 10) takes its value mostly from a model's "
            "predictions."
        )
    if "modelled" in caveats:
        yield (
            "For a group with few respondents or none, the estimate and its interval rest on a "
            "small-area model, which borrows from the other groups."
        )
    if "absent" in caveats:
        yield (
            "A group that is not in the table has at best a model's prediction, unless unbiased "
            "labels cover it."
        )


def miss_sentence(miss: Miss) -> str:
    return (
        f"The weights miss {miss.table}: they give {miss.cell} {miss.achieved:.1%}, where it says "
        f"{miss.wanted:.1%}. The tables disagree, or call for rows of a kind that the data lacks."
    )


def to_measure(sources: Sources) -> str:
    if sources.table_is_population and sources.follow_up is None:
        return (
            "To measure this, get labels for a few hundred of the rows that have none, and pass "
            "them as --follow-up. `kgml choose` picks the rows."
        )
    which = "any" if sources.unlabelled_reference is None else "the"
    return (
        "To measure this, label a few hundred rows drawn at random from the population, and pass "
        f"them as --reference. `kgml choose` picks them from {which} reference without labels."
    )


def tipping_lines(tipping: Tipping, unseen: str) -> list[str]:
    is_amount = tipping.outcome is None
    goal = f"{tipping.value:,.12g}" if is_amount else f"{100 * tipping.value:g}%"

    def strength(size: float) -> str:
        return format(float(f"{size:.3g}"), "+,.12g" if is_amount else ",.12g")

    if tipping.strength is None:
        lines = [
            f"Tipping point: no unmeasured selection, however strong, moves the estimate to {goal}."
        ]
        if tipping.reachable is not None:
            lines[0] += " It can only range from {:.1%} to {:.1%}.".format(*tipping.reachable)
    elif is_amount:
        lines = [
            f"Tipping point: for the mean to be {goal}, {unseen} would have to differ by "
            f"{strength(tipping.strength)} from labelled rows that look the same."
        ]
    else:
        lines = [
            f"Tipping point: for the share of {tipping.outcome} to be {goal}, {unseen} would need "
            f"{strength(tipping.strength)} times the odds of labelled rows that look the same."
        ]
    shown = list(tipping.columns.items())[:_SHOWN_COLUMNS]
    if shown:
        measure = "a difference" if is_amount else "an odds ratio"
        columns = ", ".join(f"{strength(size)} for {name}" for name, size in shown)
        lines.append(
            f"For comparison, leaving out one column would bias the estimate as much as {measure} "
            f"of {columns}."
        )
    return lines


def tipping_json(tipping: Tipping, unseen: str) -> dict[str, Any]:
    key = "outside_shift" if tipping.outcome is None else "outside_odds"
    return {
        "class": tipping.outcome,
        "value": tipping.value,
        key: tipping.strength,
        "reachable": tipping.reachable,
        "columns": [{"name": name, key: size} for name, size in tipping.columns.items()],
        "curve": [{key: size, "value": value} for size, value in tipping.curve],
        "sentence": tipping_lines(tipping, unseen)[0],
    }


def listed(names: Sequence[str]) -> str:
    shown, more = names[: _SHOWN_COLUMNS + 1], names[_SHOWN_COLUMNS + 1 :]
    return ", ".join(shown) + (f" and {len(more)} more" if more else "")
