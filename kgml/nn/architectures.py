"""Which parts make up each architecture, and how each part is built."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from kgml.nn.batch import Shape, Sizes
from kgml.nn.deep import Deep
from kgml.nn.factorized import Factorized
from kgml.nn.wide import Wide


@dataclass(frozen=True)
class Architecture:
    parts: tuple[str, ...]
    attends: bool = False  # otherwise the parts' logits are added
    embeddings_from: str | None = None  # an architecture to train first, for its embeddings


ARCHITECTURES = {
    "wbdf": Architecture(("wide", "broad", "deep", "factorized"), attends=True),
    "w": Architecture(("wide",)),
    "b": Architecture(("broad",)),
    "d": Architecture(("deep",)),
    "f": Architecture(("factorized",)),
    "lr": Architecture(("linear",)),
    "wd": Architecture(("wide", "deep")),
    "xdeepfm": Architecture(("linear", "deep", "factorized")),
}

# The broad part is not here: it is built from a Bayesian network.
PARTS: dict[str, Callable[[Shape, Sizes], nn.Module]] = {
    "linear": lambda shape, sizes: Wide(shape=shape, order=1),
    "wide": lambda shape, sizes: Wide(shape=shape),
    "deep": lambda shape, sizes: Deep(
        n_columns=shape.n_columns, sizes=sizes, n_classes=shape.n_classes
    ),
    "factorized": lambda shape, sizes: Factorized(
        n_columns=shape.n_columns, sizes=sizes, n_classes=shape.n_classes
    ),
}
