"""A verdict in plain words."""

from collections.abc import Sequence

from kgml.correction.correcting import lacking_labels
from kgml.correction.verdict import (
    UNCORRECTED,
    AmountMovement,
    AmountScore,
    HeldOut,
    Score,
    Subgroup,
    Verdict,
)
from kgml.report.assumptions import to_measure
from kgml.report.text import aligned, amount_form
from kgml.sources.sources import Sources
from kgml.stats.comparison import LEAST_CHANCE, TOO_SMALL
from kgml.stats.intervals import Interval


def verdict_sentence(verdict: Verdict, held_out: HeldOut | None, sources: Sources) -> str:
    if held_out is None:
        return _why_unmeasured(sources)
    return _measured(verdict, basis_of(held_out))


def movement_sentence(verdict: Verdict) -> str:
    which = "rejected correction" if verdict.word == "hurt" else "correction"
    if isinstance(verdict.moved, AmountMovement):
        form = amount_form(verdict.moved.distance, digits=3)
        return (
            f"The {which} moves a row's prediction by {verdict.moved.distance:{form}} on average, "
            f"and the mean prediction by {verdict.moved.change:+{form}}."
        )
    return (
        f"The {which} moves a row's probabilities by {100 * verdict.moved.probability:.1f} points "
        f"on average, and changes the predicted class of {verdict.moved.flipped:.1%} of the rows."
    )


def beside_log_loss(score: Score | AmountScore, verdict: Verdict) -> dict[str, str]:
    """A method's other figures, by name."""
    if isinstance(score, Score):
        return {"accuracy": f"{score.accuracy:.1%}"}
    form = errors_form(verdict)
    return {"RMSE": format(score.rmse, form), "CRPS": format(score.crps, form)}


def errors_form(verdict: Verdict) -> str:
    """One format for all of an amount's errors."""
    return amount_form(max(each.crps for each in verdict.scores if isinstance(each, AmountScore)))


def verdict_lines(verdict: Verdict, sentence: str, assumptions: Sequence[str]) -> list[str]:
    """The measurements or, where there are none, the `assumptions` that stand in for them."""
    lines = [f"Verdict: {verdict.word}. {sentence}"]
    if not verdict.scores:
        lines += [f"  Assumed: {text}" for text in assumptions]
        return [*lines, f"  {movement_sentence(verdict)}"]
    others = beside_log_loss(verdict.scores[0], verdict)
    header = ["Method", "log loss", *others, "gain in log loss (95% interval)"]
    lines += ["", *aligned(header, (_score_cells(score, verdict) for score in verdict.scores))]
    if verdict.subgroups:
        header = ["Subgroup", "rows", "log loss before", "after", "gain (95% interval)"]
        lines += ["", *aligned(header, map(_subgroup_cells, verdict.subgroups))]
    advice = advice_if_unclear(verdict)
    return [*lines, "", *advice] if advice else lines


def advice_if_unclear(verdict: Verdict) -> list[str]:
    """Which model was kept, and how to choose when the labels have not chosen."""
    if verdict.word != "unclear" or not verdict.scores:
        return []
    choice = (
        "Use the corrected one if you trust your knowledge of the population, and could bear the "
        "lower end of the gain's interval. Otherwise keep to the uncorrected one until more "
        "labels come."
    )
    if verdict.in_doubt:
        choice = "Settle the conflict between the sources before you choose between them."
    advice = [
        "The model is the corrected one, and the other is kept beside it, as `uncorrected`. "
        + choice
    ]
    if isinstance(verdict.scores[0], Score):
        advice.append(
            "Accuracy takes the likeliest class, and ignores any cut-off. For both models' "
            "decisions at your own, run `kgml evaluate --threshold P` on new labelled rows."
        )
    return advice


def _score_cells(score: Score | AmountScore, verdict: Verdict) -> list[str]:
    gain = "" if score.name == UNCORRECTED else _gain(score.gain)
    return [score.name, f"{score.log_loss:.4f}", *beside_log_loss(score, verdict).values(), gain]


def _subgroup_cells(group: Subgroup) -> list[str]:
    return [
        f"{group.column} = {group.level}",
        f"{group.rows:,}",
        f"{group.uncorrected.log_loss:.4f}",
        f"{group.corrected.log_loss:.4f}",
        _gain(group.corrected.gain),
    ]


def _gain(gain: Interval) -> str:
    return f"{gain.value:+.4f} ({gain.low:+.4f} to {gain.high:+.4f})"


def basis_of(held_out: HeldOut) -> str:
    how = ", each scored by a correction made without it" if held_out.cross_fitted else ""
    return f"on {len(held_out.rows):,} rows of {held_out.source}{how}"


def _measured(found: Verdict, basis: str) -> str:
    after, before = found.scores[:2]
    relative = ""  # the report's table has this form; an amount's log loss has no natural zero
    if isinstance(before, Score):
        change = -after.gain.value / max(before.log_loss, LEAST_CHANCE)
        relative = f" (a change of {change:+z.1%}), which is"
    sentence = (
        f"Log loss went from {before.log_loss:.4f} to {after.log_loss:.4f}{relative or ','} a gain "
        f"of {_gain(after.gain)}, {basis}."
    )
    if found.word == "hurt" and isinstance(before, AmountScore):
        old, new = (beside_log_loss(each, found)["CRPS"] for each in (before, after))
        sentence += f" CRPS went from {old} to {new}, and either of the two can reject it."
    if found.word == "hurt":
        sentence += (
            " So the correction was rejected: the model predicts as the uncorrected one does, "
            "apart from any directions and impossible outcomes in a spec. The rejected correction "
            "is kept beside it, as `rejected`. The population's figures and the rows' weights "
            "still rest on the same knowledge, so check it."
        )
    if found.in_doubt:
        sentence += " Another source contradicts those rows, so this settles nothing."
    elif (
        found.word == "unclear"
        and max(after.gain.high, -after.gain.low) < TOO_SMALL * before.yardstick
    ):
        sentence += " Any difference is too small to matter."
    elif found.word == "unclear":
        scale = "log loss" if isinstance(before, Score) else "density that the model gives"
        sentence += (
            f" These rows were enough to detect a gain of {found.detectable_gain:.4f} or more."
        )
        sentence += (
            f" About {found.more_labels:,} more labelled rows would settle a difference of "
            f"{found.open_gain:.4f}."
            if found.more_labels
            else f" That is under 1% of the {scale}, so more labels would change little."
        )
    return sentence


def _why_unmeasured(sources: Sources) -> str:
    partial, lacking = sources.labelled_reference, lacking_labels(sources)
    if lacking:
        return (
            f"Too many rows of {lacking[0]} have no label, so the others cannot judge the "
            "correction fairly. Fill in the missing labels."
        )
    if sources.calibration is not None:
        cause = (
            "The classifier was trained on the same --group clusters as "
            f"{sources.calibration.name} has, so those rows cannot test it."
        )
    elif partial is not None:
        absent = next(name for name in sources.layout.predictors if name not in partial.names)
        cause = (
            f"{partial.name} lacks columns that the model reads, such as {absent!r}, so its rows "
            "cannot be scored."
        )
    else:
        cause = "There are no unbiased labels on which to test the correction."
    return f"{cause} {to_measure(sources)}"
