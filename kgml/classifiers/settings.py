"""What can be set about a model and its training. Whatever is left as None follows the data."""

from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin, get_type_hints

from kgml.errors import KgmlError, suggestion


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The architecture, sizes and training schedule of WBDF, the neural classifier.

    A setting that is left as None is chosen from the size and shape of the data.
    docs/reference/settings.md says what each one does.
    """

    architecture: str = "wbdf"
    without: tuple[str, ...] = ()
    freeze: tuple[str, ...] = ()
    broad: Literal["frozen", "eq7", "eq6"] | None = None
    attention: Literal["gate", "eq8", "none"] | None = None
    numbers: Literal["piecewise", "bins"] = "piecewise"
    weigh: Literal["sources", "rows"] = "sources"
    k: int | None = None
    embedding: int | None = None
    hidden: tuple[int, ...] | None = None
    cin: tuple[int, ...] | None = None
    dropout: float | None = None
    epochs: int | None = None
    patience: int | None = None  # 0 trains every epoch and keeps the last
    batch_size: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(type(self)).items():
            value = getattr(self, name)
            if name in ("without", "freeze", "hidden", "cin") and value is not None:
                several = isinstance(value, list | tuple)
                object.__setattr__(self, name, tuple(value) if several else (value,))
            choices = _choices(hint)
            if choices and value is not None and value not in choices:
                raise KgmlError(f"There is no {name} {value!r}. {suggestion(str(value), choices)}")
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            numbers = value if isinstance(value, tuple) else [] if value is None else [value]
            if value == () or not all(least <= number <= most for number in numbers):
                raise KgmlError(f"{name} must be from {least} to {most}, not {value}.")

    @property
    def label(self) -> str:
        """The architecture and its variant, as in `wbdf-eq7-no-wide`, to name a model by."""
        forms = (self.broad, "no-attention" if self.attention == "none" else self.attention)
        words = (self.architecture, *forms, *(f"no-{part}" for part in self.without))
        return "-".join(word for word in words if word and word not in ("frozen", "gate"))


_RANGES: dict[str, tuple[float, float]] = {
    "k": (0, 20),
    "embedding": (1, 512),
    "hidden": (1, 8192),
    "cin": (1, 512),
    "dropout": (0, 0.9),
    "epochs": (1, 100_000),
    "patience": (0, 100_000),
    "batch_size": (1, 1_000_000),
    "learning_rate": (1e-7, 1),
}


def _choices(hint: Any) -> tuple[str, ...]:
    literals = (each for each in (hint, *get_args(hint)) if get_origin(each) is Literal)
    return get_args(next(literals, None))
