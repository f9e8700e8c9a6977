"""The result of `choose` as a user gets it."""

import shlex
from dataclasses import dataclass
from typing import Any

import pandas as pd

from kgml.estimation.choosing import Allocation
from kgml.estimation.figure import Figure
from kgml.report.conflicts import conflict_lines, conflicts_json
from kgml.report.figure_tables import Form, figure_json
from kgml.report.text import strict_json


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """Rows to go and label."""

    allocation: Allocation

    @property
    def rows(self) -> pd.DataFrame:
        """As they were read, with each one's number (from 1), the target to fill in, and weight."""
        return self.allocation.rows

    @property
    def weight(self) -> str:
        """The column that holds the inverse of each row's chance of being chosen."""
        return self.allocation.weight

    @property
    def now(self) -> Figure:
        """The present estimate, for the class that is least sure."""
        return self.allocation.now

    @property
    def margin(self) -> float:
        """Half the width that its 95% interval is expected to have, by these labels alone."""
        return self.allocation.margin

    @property
    def even_margin(self) -> float:
        """The same for a simple random sample of as many rows."""
        return self.allocation.even_margin

    @property
    def flag(self) -> str:
        return "--follow-up" if self.allocation.as_follow_up else "--reference"

    def to_json(self) -> dict[str, Any]:
        found = {
            "rows": len(self.rows),
            "comes_back_as": self.flag,
            "now": figure_json(self.now),
            "source": self.allocation.source,
            "candidates": self.allocation.candidates,
            "weight": self.weight,
            "margin": self.margin,
            "even_margin": self.even_margin,
            "conflicts": conflicts_json(self.allocation.conflicts),
        }
        return strict_json(found)

    def summary(self, file: str = "FILE") -> str:
        plan, now, form = self.allocation, self.now, Form.of(self.now)
        figure = f"The share of {now.outcome}" if now.outcome else f"The mean of {plan.target}"
        flags = shlex.join([self.flag, file, "--weight", self.weight])
        comes_back = f"add these flags to `kgml estimate` or `kgml correct`: {flags}"
        if plan.joins is not None:
            comes_back = (
                f"add the rows to {plan.joins}, since {self.flag} takes one file of labels. Scale "
                f"each batch's {self.weight} to average 1 first, and give --weight {self.weight}."
            )
        lines = [
            *conflict_lines(plan.conflicts),
            f"Chose {len(self.rows):,} of the {plan.candidates:,} rows of {plan.source} that have "
            f"no {plan.target}, favouring those whose outcome is hardest to predict.",
            f"{figure} is now estimated at {form(now.value)} ({now.basis}), with a plausible range "
            f"of {form.span(now.plausible_low, now.plausible_high)}. By the model's forecast, "
            f"these labels alone should measure it to ±{form(self.margin)}, where a simple random "
            f"sample of the same size would give ±{form(self.even_margin)}.",
            f"Fill in {plan.target} for every row, and {comes_back}",
        ]
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Choice of {len(self.rows):,} rows of {self.allocation.source}>"
