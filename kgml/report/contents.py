"""Everything that a report shows, as plain values."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self, TypeAlias

from kgml.classifiers.bin.broad import Bin
from kgml.classifiers.bin.interactions import Interactions
from kgml.classifiers.protocol import HasParts
from kgml.diagnosis.fidelity import Fidelity
from kgml.explanation.explanation import TOP, parts_by_class
from kgml.model.model import Model
from kgml.report.generated import worded_fidelity
from kgml.report.results import Results
from kgml.report.text import SHOWN_DIGITS, strict_json

FORMAT_VERSION = 1
_OF_AN_EPOCH = ("epoch", "training_loss", "validation_loss", "attention", "interactions")

Word: TypeAlias = Literal["helped", "unclear", "hurt", "unmeasured", "measured"]


@dataclass(frozen=True)
class Summary:
    """The first screen, in sentences. `measured` is for a model with nothing to compare it to."""

    title: str
    verdict: Word
    headline: str
    wrong: list[str]
    done: list[str]
    outcome: list[str]
    conflicts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Node:
    name: str
    parents: tuple[str, ...]
    states: int
    sources: tuple[str, ...]


@dataclass(frozen=True)
class ModelDescription:
    """What a model can say of itself, with no data at hand."""

    target: str
    classes: tuple[str, ...]  # none for an amount
    network: list[Node]  # parents first
    history: list[dict[str, Any]]
    best_epoch: int | None
    parts: list[dict[Any, Any]]
    interactions: list[dict[Any, Any]]
    settings: dict[str, Any]
    training_seed: int
    versions: dict[str, str]

    @classmethod
    def of(cls, model: Model, seed: int) -> Self:
        """A corrected model's BIN has the table's bias, so its `population` is shown instead."""
        broad = model.bin if model.population is None else Bin(model.population, model.schema)
        found = [] if broad is None else Interactions(broad, seed).strongest(TOP)
        tables = () if broad is None else broad.network.tables.values()
        about, classifier = model.about, model.learnt
        settings = about["roles"] | {"classifier": classifier.kind} | about.get("settings", {})
        settings |= classifier.shape if isinstance(classifier, HasParts) else {}
        return cls(
            target=model.target,
            classes=() if model.is_amount else model.classes,
            network=[Node(t.node, t.parents, t.n_states, t.sources) for t in tables],
            history=[{k: e[k] for k in _OF_AN_EPOCH if k in e} for e in model.history],
            best_epoch=about.get("best_epoch"),
            parts=[] if model.is_amount else parts_by_class(model, seed).to_dict("records"),
            interactions=[each.to_json() for each in found],
            settings=settings | about.get("schedule", {}),
            training_seed=about["seed"],
            versions=about["versions"],
        )


@dataclass(frozen=True)
class Input:
    name: str
    role: str
    rows: int | None
    checksum: str


@dataclass(frozen=True)
class Contents:
    """A part that is None or empty is left out of the report."""

    summary: Summary
    model: ModelDescription
    inputs: list[Input]
    seed: int
    selection: list[dict[str, Any]] = field(default_factory=list)
    class_shares: list[dict[str, Any]] = field(default_factory=list)
    amount: dict[str, Any] | None = None
    shift: dict[str, Any] | None = None
    fidelity: Fidelity | None = None
    results: Results | None = None
    decisions: dict[str, Any] | None = None
    validation: dict[str, Any] | None = None
    facts: dict[str, Any] | None = None
    sensitivity: dict[str, Any] | None = None
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        header = {"format": "kgml-report", "format_version": FORMAT_VERSION}
        fidelity = None if self.fidelity is None else worded_fidelity(self.fidelity)
        return header | strict_json(asdict(self) | {"fidelity": fidelity}, SHOWN_DIGITS)
