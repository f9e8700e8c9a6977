"""Processes that each have a copy of a table, and divide the reading of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Readers:
    """By default one, which reads it all.

    Attributes:
        gather: Gives every reader's value, in order of rank. All must call it, in the same order.
    """

    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda own: [own]

    def joined(self, own: list[Item]) -> list[Item]:
        """Every reader's items, one list after the other."""
        return [item for items in self.gather(own) for item in items]

    def own_rows(self, n_rows: int) -> range:
        return range(n_rows * self.rank // self.size, n_rows * (self.rank + 1) // self.size)
