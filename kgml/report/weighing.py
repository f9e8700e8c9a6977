"""The result of `weigh`: the weights, and what they achieve."""

import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats
from kgml.estimation.estimator import Estimator
from kgml.report.assumptions import listed, miss_sentence, sources_assumed
from kgml.report.conflicts import conflict_lines, conflicts_json
from kgml.report.pages.page import render, write_report
from kgml.report.text import aligned, strict_json
from kgml.weighting.balance import Balance
from kgml.weighting.output import indexed
from kgml.weighting.overlap import absent_in_tables

_SHOWN_MARGINS = 12
_BARS = 24


@dataclass(frozen=True, eq=False, repr=False)
class Weighing:
    """A weight for each row, such that the weighted table matches the knowledge."""

    estimator: Estimator
    carry: tuple[str, ...] = ()
    replicates: Floats | None = None  # (rows of positive starting weight, replicates)

    @cached_property
    def balance(self) -> Balance:
        """The weights' design effect, effective size and range, and wanted against achieved."""
        found = self.estimator
        return Balance.of(
            found.sources, found.weighted_rows, found.final_weights.misses, found.weight_scale
        )

    def weights(self) -> pd.DataFrame:
        """Each row's number (from 1), keys, weight and replicates, under the table's own index."""
        return indexed(self.chunks(), self.estimator.sources.biased.table)

    def chunks(self) -> Iterator[pd.DataFrame]:
        """The same, a bounded number of rows at a time."""
        chunks = self.estimator.weights_table(self.carry)
        if self.replicates is None:
            yield from chunks
            return
        names = [f"replicate_{number + 1}" for number in range(self.replicates.shape[1])]
        total = self.estimator.weight_scale * self.estimator.final_weights.weights.sum()
        replicates = pd.DataFrame(
            self.replicates, self.estimator.weights.table.frame.index, names, copy=False
        )
        for chunk in chunks:
            yield pd.concat(
                [chunk, total * replicates.reindex(chunk.index, fill_value=0.0)], axis=1
            )

    @property
    def assumptions(self) -> list[str]:
        return [
            *sources_assumed(self.estimator.sources),
            "Who is in the table depends only on the columns that the knowledge has (missing at "
            "random). Weights cannot repair selection on anything else.",
        ]

    def to_json(self) -> dict[str, Any]:
        sources = self.estimator.sources
        return strict_json(
            {
                "weights": asdict(self.balance),
                "replicates": 0 if self.replicates is None else self.replicates.shape[1],
                "assumptions": self.assumptions,
                "conflicts": conflicts_json(sources.conflicts),
                "notes": [*sources.notes, *self._absent, *map(miss_sentence, self.balance.misses)],
            }
        )

    def summary(self) -> str:
        parts = [
            conflict_lines(self.estimator.sources.conflicts),
            [*balance_lines(self.balance), *self._absent],
            [f"Assumed: {text}" for text in self.assumptions],
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Weights for {self.estimator.sources.biased.name}>"

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained page, and its numbers as JSON under the same name."""
        write_report(self._page(), path, "standalone.html")

    def _repr_html_(self) -> str:
        return render("weights-body.html", self._page())

    @property
    def _absent(self) -> list[str]:
        found = self.estimator
        share, groups = absent_in_tables(found.sources.tables, found.weights.table.frame)
        if not groups:
            return []
        return [
            f"No row stands for {share:.1%} of the population ({listed(groups)}). The weights "
            "match the published shares among the rest."
        ]

    def page_parts(self) -> dict[str, Any]:
        """What the template `balance.html` shows, beside the JSON's `weights`."""
        weights = self.estimator.weighted_rows.weights
        ratios = weights[weights > 0] / weights[weights > 0].mean()
        counts, edges = np.histogram(np.log(ratios), _BARS if np.ptp(ratios) > 1e-6 else 1)
        ends = np.exp(edges).tolist()
        bars = zip(ends, ends[1:], (counts / counts.max()).tolist(), strict=False)
        return {"weights": balance_lines(self.balance)[0], "histogram": list(bars)}

    def _page(self) -> dict[str, Any]:
        sources = self.estimator.sources
        page = {
            "title": f"Weights for {sources.biased.name}",
            "body": "weights-body.html",
            "conflicts": conflict_lines(sources.conflicts),
            **self.page_parts(),
        }
        about = {"seed": self.estimator.seed, "inputs": dict(sources.checksums)}
        return {"format": "kgml-report"} | self.to_json() | about | {"page": strict_json(page)}


def balance_lines(balance: Balance) -> list[str]:
    average = f"{balance.mean:,.0f}" if balance.mean >= 100 else f"{balance.mean:.3g}"
    lines = [
        f"The weights have an effective sample size of {balance.effective_size:,.0f} of "
        f"{balance.rows:,} rows, a design effect of {balance.design_effect:.2f}. They average "
        f"{average}, and run from {balance.smallest:.2f} to {balance.largest:,.2f} times that."
    ]
    worst_first = sorted(balance.margins, key=lambda margin: -int(100 * margin.after))
    cells = [margin.furthest for margin in worst_first[:_SHOWN_MARGINS]]
    if cells:
        rows = ([c.name, *(f"{x:.1%}" for x in (c.biased, c.wanted, c.achieved))] for c in cells)
        lines += aligned(["Each margin's furthest cell", "table", "wanted", "achieved"], rows)
    if len(balance.margins) > len(cells):
        lines.append(
            f"  and {len(balance.margins) - len(cells)} more, which --json and --report give"
        )
    if balance.has_reference:
        lines.append(
            "A reference is only a sample, so its shares are matched approximately, and a number's "
            "as a smooth curve. To match a margin exactly, give it as --marginals."
        )
    return [*lines, *map(miss_sentence, balance.misses)]
