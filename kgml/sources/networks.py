"""Networks of the population, counted from weighted rows and bent to the knowledge."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kgml.census.choices import Published
from kgml.data.columns import Categorical, Column, Numeric
from kgml.data.roles import Roles
from kgml.data.row_functions import Lookup
from kgml.data.schema import fit_numeric
from kgml.data.table import open_table
from kgml.learning.learning import learn
from kgml.network.fitting import fit_network
from kgml.network.network import Network
from kgml.sources.layout import Layout
from kgml.sources.sample import Sample
from kgml.spec.reading import Knowledge, Spec

_RESAMPLED = 100_000  # enough to place each bin's numbers
_FEWEST_TO_CHOOSE = 30  # a graph cannot be chosen on fewer rows


def count_network(layout: Layout, rows: Sample, lookups: Sequence[Lookup], seed: int) -> Network:
    """From weighted rows alone, among which a few heavy ones may stand for whole groups."""
    rng = np.random.default_rng(seed)
    schema = layout.schema(rows.frame, layout.features)
    chosen = rng.choice(len(rows), _RESAMPLED, p=rows.weights / rows.weights.sum())
    typical = rows.frame.iloc[chosen]

    def refitted(column: Column) -> Column:
        """Numbers as the population has them, with a cut wherever the weights jump."""
        if not isinstance(column, Numeric):
            return column
        cuts = {*column.cuts, *(cut for part in lookups for cut in _jumps(part, column.name))}
        numbers = fit_numeric(column.name, typical[column.name], cuts=tuple(sorted(cuts)))
        return replace(numbers, missing=column.missing, decimals=column.decimals)

    schema = replace(schema, columns=tuple(map(refitted, schema.columns)))
    # The graph and the smoothing are chosen on a subset that is like the population.
    alike = rng.random(len(rows)) * rows.weights.max() < rows.weights
    sample = rows.frame[alike] if alike.sum() >= _FEWEST_TO_CHOOSE else rows.frame
    return fit_network(lambda: [(rows.frame, rows.weights)], schema, sample, seed=seed)


def _jumps(lookup: Lookup, name: str) -> Iterator[float]:
    for axis, column in enumerate(lookup.columns):
        if column.name == name and isinstance(column, Numeric):
            steps = np.diff(np.moveaxis(lookup.values, axis, 0), axis=0)
            yield from (cut for cut, step in zip(column.cuts, steps, strict=False) if step.any())


@dataclass(frozen=True, eq=False)
class Statements:
    """The spec and the marginals as given, and as `knowledge` checked against the data."""

    spec: Spec
    marginals: tuple[Published, ...]
    knowledge: Knowledge

    def learn(
        self,
        layout: Layout,
        rows: Sample,
        source: str,
        names: Sequence[str],
        seed: int = 0,
        *,
        facts: bool = True,
    ) -> Network:
        """Over the columns `names`, among them the target and all that the knowledge mentions."""
        weight = "weight" + "_" * max(map(len, names))  # longer than any column's name
        features = tuple(name for name in names if name != layout.target.name)
        text = tuple(name for name in features if isinstance(layout.known[name], Categorical))
        frame = rows.frame[list(names)].assign(**{weight: rows.weights})
        sections = {
            key: item for key, item in self.spec.sections.items() if facts or key != "facts"
        }
        if "facts" in sections:  # a network holds no means; the rows' weights have met those
            items = sections["facts"].elements()
            shares = [x for x in items if not (isinstance(x.value, dict) and "mean" in x.value)]
            sections["facts"] = replace(sections["facts"], value=shares)
        roles = Roles(layout.target.name, weight, keep=features, categorical=text)
        return learn(
            open_table(frame, name=source).knowing_codes(layout.known.values()),
            replace(roles, numeric=(roles.target,)) if layout.is_amount else roles.of_classes,
            spec=replace(self.spec, sections=sections, lenient=True),
            marginals=self.marginals,
            biased=True,
            seed=seed,
        )
