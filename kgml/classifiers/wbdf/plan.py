"""Settings with every gap filled from the shape of the data."""

import math
from dataclasses import dataclass
from typing import Any, TypeVar

from kgml.classifiers.settings import Settings
from kgml.classifiers.wbdf.architectures import ARCHITECTURES, WITH_HIDDEN_LAYERS
from kgml.classifiers.wbdf.layers.attention import AttentionForm
from kgml.classifiers.wbdf.layers.batch import Shape, Sizes, rows_at_once
from kgml.classifiers.wbdf.layers.broad import BroadForm
from kgml.errors import KgmlError, suggestion

T = TypeVar("T")

_WITHOUT_EMBEDDINGS = {"wide", "linear", "broad"}
_MANY_ROWS = 50_000  # from here a wider net with less regularisation does better
_ROW_BUDGET = 1_600_000  # rows shown in all; a larger table needs fewer passes


@dataclass(frozen=True)
class Design:
    """What it takes to build the net again."""

    parts: tuple[str, ...]
    broad: BroadForm
    attention: AttentionForm
    sizes: Sizes
    shared_embeddings: bool


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    steps_per_epoch: int
    epochs: int
    patience: int
    learning_rate: float
    embedding_decay: float
    hidden_decay: float


def chosen_parts(settings: Settings) -> tuple[str, ...]:
    """The architecture's parts less those left out. Refuses settings that could not act."""
    name = settings.architecture
    if name not in ARCHITECTURES:
        raise KgmlError(f"There is no architecture {name!r}. {suggestion(name, ARCHITECTURES)}")
    architecture = ARCHITECTURES[name]
    parts = tuple(part for part in architecture.parts if part not in settings.without)
    for named, known in ((settings.without, architecture.parts), (settings.freeze, parts)):
        unknown = [part for part in named if part not in known]
        if unknown:
            raise KgmlError(
                f"This {name} has no part {unknown[0]!r}. {suggestion(unknown[0], known)}"
            )
    if not parts:
        raise KgmlError("Every part is left out. Keep at least one.")
    embeds = bool(set(parts) - _WITHOUT_EMBEDDINGS)
    acts = {
        "attention": architecture.attends,
        "broad": "broad" in parts and "broad" not in settings.freeze,
        "k": "broad" in parts,
        "cin": "factorized" in parts,
        "embedding": embeds,
        "hidden": bool(set(parts) & WITH_HIDDEN_LAYERS),
    }
    acts["dropout"] = acts["hidden"]
    acts["numbers"] = embeds
    for option, possible in acts.items():
        if getattr(settings, option) != getattr(Settings, option) and not possible:
            frozen = " (broad frozen)" if "broad" in settings.freeze else ""
            raise KgmlError(
                f"The setting {option!r} has no effect in a {name} with "
                f"{', '.join(parts)}{frozen}. Drop it."
            )
    return parts


def paper_settings(
    *, network_given: bool = False, from_generated: bool = False, **changes: Any
) -> Settings:
    """The method as printed: Eq. 7 and 8, k = 3, all bins and an unweighted mix, then `changes`.

    The BIN that generated rows of the mix stays frozen, as in section 3.4.
    """
    asked = Settings(**changes)
    printed: dict[str, Any] = {"weigh": "rows"}
    parts = chosen_parts(asked)
    if set(parts) - _WITHOUT_EMBEDDINGS:
        printed["numbers"] = "bins"
    if ARCHITECTURES[asked.architecture].attends:
        printed["attention"] = "eq8"
    if "broad" in parts:
        printed |= {} if from_generated or "broad" in asked.freeze else {"broad": "eq7"}
        printed |= {} if network_given or from_generated else {"k": 3}
    return Settings(**printed | changes)


def plan_design(settings: Settings, shape: Shape, n_rows: int) -> Design:
    parts = chosen_parts(settings)
    large = n_rows >= _MANY_ROWS
    sizes = Sizes(
        embedding=_given(settings.embedding, 8),
        hidden=_given(settings.hidden, (256 if large else 128,) * 3),
        cin=_given(settings.cin, (8 if shape.n_columns <= 20 else 4,) * 3),
        dropout=_given(settings.dropout, 0.0),
    )
    attends = ARCHITECTURES[settings.architecture].attends
    # Alone, a frozen BIN would leave nothing to train: the paper's B is discriminative.
    broad: BroadForm = "eq7" if parts == ("broad",) and not settings.freeze else "frozen"
    attention: AttentionForm = _given(settings.attention, "gate" if attends else "none")
    return Design(parts, _given(settings.broad, broad), attention, sizes, attention != "gate")


def plan_schedule(settings: Settings, shape: Shape, n_rows: int, processes: int = 1) -> Schedule:
    """`n_rows` is the length of an epoch, which the `processes` divide among them."""
    large = n_rows >= _MANY_ROWS
    usual = int(
        min(max((3 if large else 2) * math.sqrt(n_rows), 32), rows_at_once(shape.n_columns))
    )
    batch_size = _given(settings.batch_size, usual)
    steps_per_epoch = math.ceil(n_rows / batch_size / processes)
    return Schedule(
        batch_size=batch_size,
        steps_per_epoch=steps_per_epoch,
        epochs=_given(settings.epochs, min(max(round(_ROW_BUDGET / n_rows), 2), 30)),
        patience=_given(settings.patience, max(2, math.ceil(100 / steps_per_epoch))),
        learning_rate=_given(settings.learning_rate, 0.01),
        embedding_decay=0.02 if large else 0.25,
        # At the default rate, the hidden layers then remember an epoch or more.
        hidden_decay=min(0.2, 30 / steps_per_epoch),
    )


def _given(value: T | None, default: T) -> T:
    return default if value is None else value
