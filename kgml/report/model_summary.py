"""The first screen of `evaluate --report`, in sentences."""

from collections.abc import Mapping
from typing import Any

from kgml.model.model import Model
from kgml.report.contents import Summary, Word
from kgml.report.results import Results
from kgml.report.shifts import is_clear
from kgml.report.text import quoted

_TRAINED_ON = 0.05  # from this share of rows that equal a training row, the first screen says so


def summary(model: Model, results: Results, trained_share: float, wrong: list[str]) -> Summary:
    title = f"Predicting {model.target}: the model “{results.main}”"
    verdict, headline = _verdict(model, results)
    outcome = _outcome(model, results, trained_share)
    return Summary(title, verdict, headline, wrong, _what_was_done(model), outcome)


def what_was_wrong(
    model: Model, shift: Mapping[str, Any] | None, removal: Mapping[str, Any]
) -> list[str]:
    if shift is None and model.about.get("taught"):
        return [
            "This model is a student: `kgml distil` trained it to imitate a corrected model, its "
            "teacher. The bias of the data is described in report.html in the teacher's folder."
        ]
    if shift is None:
        return [
            "The tables that this model was made from are not at hand, so their bias is not "
            "known here. The command kgml diagnose looks for it."
        ]
    sentences = []
    if removal:
        lead = "that have" if removal.get("is_amount") else "of class"
        only = "" if removal["only_class"] is None else f" {lead} {removal['only_class']}"
        values = " or ".join(value["value"] for value in removal["values"])
        sentences.append(
            f"The bias was planted: {100 * removal['drop']:g}% of the rows{only} with {values} "
            f"were removed, leaving {removal['rows_after']:,} of {removal['rows_before']:,}."
        )
    shifted = [column["name"] for column in shift["columns"] if is_clear(column)]
    lead = ", most of all in" if shifted[3:] else ":"
    ours, theirs = shift["names"]["before"], shift["names"]["goal"]
    if not shifted:
        return [
            *sentences,
            f"In no single column do the rows of {ours} and {theirs} clearly differ.",
        ]
    return [
        *sentences,
        f"The rows of {ours} clearly differ from those of {theirs} in {len(shifted)} of "
        f"{len(shift['columns'])} columns{lead} {', '.join(shifted[:3])}.",
    ]


def _what_was_done(model: Model) -> list[str]:
    taught = model.about.get("taught")
    if taught:
        return [
            f"A small model of {model.target} was trained to imitate a corrected one, on "
            f"{taught['real']:,} real rows and {taught['generated']:,} generated ones."
        ]
    sources, several = model.about["sources"], len(model.about["sources"]) > 1
    tables = " and ".join(
        f"{source['rows']:,} {'synthetic' if source['generated'] else 'real'} rows "
        + f"from {quoted([name])}"
        + (f" ({source['share']:.0%} of the weight)" if several else "")
        for name, source in sources.items()
    )
    sentences = [f"A classifier of {model.target} was trained on {tables}."]
    if model.about.get("supplied"):
        sentences = [f"Your own model's probabilities of {model.target} were taken as they are."]
    if model.steps:
        sentences.append("It was then corrected for the table's bias.")
    elif any(source["generated"] for source in sources.values()):
        sentences.append(
            "The synthetic rows were generated from a Bayesian network, a model of how "
            "the columns go together, to supply the kinds of row that real tables lack."
        )
    elif not several:
        sentences.append("Nothing was done to correct a bias.")
    return sentences


def _verdict(model: Model, results: Results) -> tuple[Word, str]:
    own = results.own
    if own.change is None or results.word is None:
        assert own.accuracy is not None
        return "measured", (
            f"Its accuracy is {own.accuracy.value:.1%} and its log loss {own.log_loss.value:.3f}, "
            f"{results.basis}."
        )
    size = f"{abs(own.change.value):.1%} {'lower' if own.change.value < 0 else 'higher'}"
    other = "a model of the biased rows alone"
    if model.about.get("supplied"):
        other = "your own model before the correction"
    sentence = f"Its error (log loss) is {size} than that of {other}"
    if results.word == "unclear":
        sentence += ", which could be chance or too little to matter"
    return results.word, f"{sentence}."


def _outcome(model: Model, results: Results, trained_share: float) -> list[str]:
    own, sentences = results.own, []
    if trained_share > _TRAINED_ON:
        sentences.append(
            f"{trained_share:.0%} of these rows equal a training row, so the figures may be "
            "too good."
        )
    if own.change is None and model.about.get("taught"):
        sentences.append(
            "To see whether the correction helped, evaluate the teacher on these rows: its folder "
            "holds the uncorrected model too. `kgml distil --test` compares student and teacher."
        )
    elif own.change is None:
        sentences.append(
            "There is no uncorrected model to compare it with, so this page cannot say whether "
            "anything helped."
        )
    else:
        other = next(method for method in results.methods if method.name == results.baseline)
        assert own.accuracy is not None and other.accuracy is not None
        sentences += [
            f"Log loss went from {other.log_loss.value:.3f} to "
            f"{own.log_loss.value:.3f}, a change of between {own.change.low:+.1%} and "
            f"{own.change.high:+.1%}, {results.basis}.",
            f"Accuracy went from {other.accuracy.value:.1%} to {own.accuracy.value:.1%}.",
        ]
    return [
        *sentences,
        "The figures hold for the population if these rows are a fair sample of it.",
    ]
