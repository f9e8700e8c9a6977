"""What a correction did and what it assumes, as data. `report/step_descriptions.py` words them."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, TypeAlias

from kgml.diagnosis.stages import BlindSpot
from kgml.model.steps import Offset, Step
from kgml.sources.sources import Sources

ActionKind: TypeAlias = Literal[
    # The classifier
    "supplied",
    "trained",  # on `rows`, less those `withheld`
    "retrained",  # with `rows` of the reference too
    "recalibrated",
    # Its steps
    "selection undone",
    "label shift hedged",
    "outside odds applied",
    "outside shift applied",
    "tables met",
    "smoothed",  # with `share` of the uniform distribution
    "tempered without overlap",
    "replaced without overlap",
    "classes grafted",
    "stacked",  # on `rows`; any `components` begin with the model so far
    "tempered for facts",
    "facts met",
    "made monotone",  # in `columns`
    "impossible ruled out",
    "rejected",
    # The corrected table
    "labels imputed",
    "rows generated",  # `rows` of them, for `share` of the population
    "rows weighted",
]

ModelAssumption: TypeAlias = Literal[
    "stated odds", "selection as known", "label shift", "missing at random", "no overlap"
]


class StackWeight(NamedTuple):
    """Of one model in a stack: for rows that the table covers, and for those in its gaps."""

    name: str
    covered: float
    in_gaps: float


@dataclass(frozen=True)
class Action:
    """One thing that was done. `ActionKind` says which fields each kind fills in."""

    kind: ActionKind
    rows: int = 0
    withheld: int = 0
    components: tuple[StackWeight, ...] = ()
    share: float = 0.0
    columns: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Adjustments:
    """Steps in their order, and what they do. Whoever fits a step says what it is for."""

    steps: tuple[Step, ...] = ()
    actions: tuple[Action, ...] = ()

    @classmethod
    def of(cls, step: Step, action: Action) -> Self:
        """An offset that is the same for every class changes no prediction, so is no action."""
        is_idle = isinstance(step, Offset) and not step.acts
        return cls((step,), () if is_idle else (action,))

    def __add__(self, later: "Adjustments") -> "Adjustments":
        return Adjustments(self.steps + later.steps, self.actions + later.actions)


def model_assumptions(
    sources: Sources, blind_spot: BlindSpot | None, *, has_absent_groups: bool
) -> tuple[ModelAssumption, ...]:
    """What identifies P(y | x) in the population, beyond the knowledge being true of it."""
    if sources.calibration is not None:  # unbiased labels measure it
        return ()
    identifying: ModelAssumption = "missing at random"
    if sources.outside_odds:
        identifying = "stated odds"
    elif sources.shows_outcome or sources.states_outcome:
        identifying = "selection as known"
    elif blind_spot == "outcome guessed":
        identifying = "label shift"
    return (identifying, "no overlap") if has_absent_groups else (identifying,)
