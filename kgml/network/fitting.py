"""Learn a network from rows: choose its shape on a sample, then count every chunk."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from kgml.data.arrays import Floats, Ints
from kgml.data.fingerprints import RowSet, fingerprints
from kgml.data.schema import Schema
from kgml.errors import KgmlError
from kgml.network.counts import Counts
from kgml.network.network import Network
from kgml.network.smoothing import HeldOut, Strengths, choose_for_classifying, choose_for_generating
from kgml.network.structure import Constraints, Graph, Structure, learn_graph
from kgml.network.tables import ProbabilityTable, States
from kgml.threads import in_threads

Chunks: TypeAlias = Callable[[], Iterable[tuple[pd.DataFrame, Floats | None]]]
Purpose: TypeAlias = Literal["generate", "classify"]

SAMPLE_ROWS = 100_000  # at most so many rows choose the graph, k and the smoothing
_CELLS_TO_CLASSIFY = 1_500_000  # of that sample; a classifier needs its shape less exactly
_LEAST_ROWS_TO_CLASSIFY = 20_000
MAX_K = 20
_LARGEST_K_TRIED = 3


@dataclass(frozen=True)
class Shape:
    """All that is chosen before counting."""

    graph: Graph
    strengths: Strengths
    k: int


def sample_states(codes: Ints, schema: Schema, rng: np.random.Generator) -> States:
    """A bounded number of the rows of `codes`, in random order."""
    if not len(codes):
        raise KgmlError("There are no rows to learn a network from.")
    rows = rng.permutation(len(codes))[:SAMPLE_ROWS]
    return {name: column.take(rows) for name, column in zip(schema.names, codes.T, strict=True)}


def choose_shape(
    rows: States,
    schema: Schema,
    *,
    k: int | None,
    structure: Structure,
    purpose: Purpose,
    constraints: Constraints,
    rng: np.random.Generator,
) -> Shape:
    """Learn the graph with the largest k in question, then cut it back to the best k."""
    tried = _ks_to_try(structure, k)
    if purpose == "classify":
        limit = max(_CELLS_TO_CLASSIFY // len(rows), _LEAST_ROWS_TO_CLASSIFY)
        rows = {name: codes[:limit] for name, codes in rows.items()}
    graph = learn_graph(rows, schema.target, structure, max(tried), constraints, rng)
    required = constraints.start(schema.names)

    def depth(node: str, k: int) -> int:
        return min(
            len(graph[node]),
            max(k, len(set(required[node]) - {schema.target})) + (schema.target in graph[node]),
        )

    depths = {k: {node: depth(node, k) for node in graph} for k in tried}
    sizes = dict(zip(schema.names, schema.sizes, strict=True))
    cells = sum(map(len, rows.values()))
    nodes = in_threads(lambda node: HeldOut(node, graph[node], sizes, rows), graph, cells=cells)
    if purpose == "classify":
        target = schema.target_column
        k, strengths = choose_for_classifying(nodes, depths, rows, target.name, target.n_states)
    else:
        k, strengths = choose_for_generating(nodes, depths)
    return Shape(
        {node: parents[: depths[k][node]] for node, parents in graph.items()},
        {node: values[: depths[k][node] + 1] for node, values in strengths.items()},
        k,
    )


def _ks_to_try(structure: Structure, k: int | None) -> list[int]:
    if structure not in get_args(Structure):
        raise KgmlError(f"There is no structure {structure!r}. Choose nb, tan or kdb.")
    if k is not None and not 0 <= k <= MAX_K:
        raise KgmlError(f"k is {k}. Choose a number of parents from 0 to {MAX_K}.")
    if structure == "kdb":
        return list(range(_LARGEST_K_TRIED + 1)) if k is None else [k]
    implied = {"nb": 0, "tan": 1}[structure]
    if k not in (None, implied):
        raise KgmlError(f"The structure {structure} has k = {implied}, not {k}. Use kdb, or no k.")
    return [implied]


class Tally:
    """Adds chunks of rows to the counts of a graph's families.

    Until they are handed over, the states are held one higher, in the narrowest unsigned type.
    """

    def __init__(self, schema: Schema, graph: Mapping[str, tuple[str, ...]]) -> None:
        self._schema, self._graph = schema, graph
        self._parts: dict[str, list[Counts]] = {node: [] for node in graph}
        self._narrow = np.min_scalar_type(max(schema.sizes) + 1)
        self._sums = np.zeros(3)  # rows, weights, squared weights

    def add(self, codes: Ints, weights: Floats | None) -> None:
        present = np.ones(len(codes)) if weights is None else weights[weights > 0]
        self._sums += len(present), present.sum(), np.square(present).sum()

        def count(node: str) -> Counts:
            family = [codes[:, self._schema.index(name)] for name in (*self._graph[node], node)]
            counts = Counts.of(family, weights)
            return Counts((counts.cells + 1).astype(self._narrow), counts.weights)

        counted = in_threads(count, self._parts, cells=codes.size)
        for parts, counts in zip(self._parts.values(), counted, strict=True):
            parts.append(counts)
            # Waiting for a quarter more keeps the total work linear, and little is held twice.
            if sum(map(len, parts[1:])) > len(parts[0]) / 4:
                parts[:] = [Counts.total(parts)]

    @property
    def n_rows(self) -> int:
        return int(self._sums[0])

    @property
    def scale(self) -> float:
        """Observations per unit of weight, so that counts add up to the effective sample size."""
        if not self._sums[2]:
            raise KgmlError("There are no rows with a weight above 0 to learn a network from.")
        return float(self._sums[1] / self._sums[2])

    @property
    def mean_weight(self) -> float:
        return float(self._sums[1] / self._sums[0])

    def tables(self, strengths: Strengths, source: str) -> dict[str, ProbabilityTable]:
        """Hands the counts over, one family at a time, so that they are never held twice."""
        scale = self.scale

        def handed_over(node: str) -> Counts:
            held = Counts.total(self._parts.pop(node))
            return Counts(np.subtract(held.cells, 1, dtype=np.int32), held.weights).scaled(scale)

        return {
            node: ProbabilityTable(
                node,
                parents,
                tuple(self._schema[name].n_states for name in (*parents, node)),
                handed_over(node),
                strengths[node],
                sources=(source,),
                unit=scale,
            )
            for node, parents in self._graph.items()
        }


def fit_network(
    chunks: Chunks,
    schema: Schema,
    sample: pd.DataFrame,
    *,
    k: int | None = None,
    structure: Structure = "kdb",
    purpose: Purpose = "generate",
    seed: int = 0,
) -> Network:
    """Count `chunks` of (rows, weights or None) into the shape that `sample` favours.

    Smoothing, and k unless given, are chosen with each row's own count left out: by joint
    likelihood to generate, and by conditional likelihood after rescaling the logits to classify.
    """
    rng = np.random.default_rng(seed)
    sample_codes = schema.encode(sample)
    shape = choose_shape(
        sample_states(sample_codes, schema, rng),
        schema,
        k=k,
        structure=structure,
        purpose=purpose,
        constraints=Constraints(),
        rng=rng,
    )
    tally, counted = Tally(schema, shape.graph), RowSet()
    for frame, weights in chunks():
        codes = sample_codes if frame is sample else schema.encode(frame)
        tally.add(codes, weights)
        hashes = fingerprints(schema, frame, codes)
        counted = counted.plus(hashes if weights is None else hashes[weights > 0])
    tables = tally.tables(shape.strengths, "reference")
    about = {"structure": structure, "k": shape.k, "rows": tally.n_rows}
    return Network(schema, tables, counted, tally.mean_weight, about)


def fit_frame(
    frame: pd.DataFrame,
    schema: Schema,
    *,
    weights: Floats | None = None,
    k: int | None = None,
    structure: Structure = "kdb",
    purpose: Purpose = "generate",
    seed: int = 0,
) -> Network:
    """`fit_network` for rows in memory."""
    chunks = [(frame, weights)]
    return fit_network(
        lambda: chunks, schema, frame, k=k, structure=structure, purpose=purpose, seed=seed
    )
