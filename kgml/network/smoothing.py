"""Choose back-off strengths and k by how well each row is predicted with its own count left out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from kgml.data.arrays import Floats, Ints
from kgml.network.counts import Counts
from kgml.network.elimination import log_sum
from kgml.network.keys import distinct
from kgml.network.posterior import MIN_PROBABILITY
from kgml.network.tables import BASE_STRENGTH, LeftOut, ProbabilityTable, States
from kgml.threads import in_threads

Strengths: TypeAlias = dict[str, tuple[float, ...]]  # by node, one for each level

_STRENGTHS = np.geomspace(1e-3, 1e7, 21)
_FACTORS = (1.0, 4.0, 16.0)  # classification gains from more smoothing than generation does
_SCORED_ROWS = 20_000
_SCORED_CELLS = 3_000_000  # rows times classes times nodes
_MIN_SCORED_ROWS = 2000
_MIN_JOINT_GAIN = 0.002  # nats a row and node that one more parent must bring
_MIN_CLASS_GAIN = 0.005  # the share of the log loss that one more parent must save


class HeldOut:
    """One node's counts over a sample, and its strengths by leave-one-out likelihood."""

    def __init__(self, node: str, parents: Sequence[str], sizes: Mapping[str, int], rows: States):
        """`rows` are in random order."""
        family = (*parents, node)
        counts = Counts.of([rows[name] for name in family])
        self.table = ProbabilityTable(node, tuple(parents), tuple(sizes[n] for n in family), counts)
        if len(counts) > _SCORED_ROWS // 2:
            counts = Counts.of([rows[name][:_SCORED_ROWS] for name in family])
        scored = LeftOut(dict(zip(family, counts.cells.T, strict=True)), np.ones(len(counts)))

        strengths, self.log_likelihoods = [], []
        probs: Floats = np.full(1, 1 / sizes[node])
        for depth, (count, total) in enumerate(self.table.tallies(scored.states, scored)):
            tried = _STRENGTHS if depth else np.array([BASE_STRENGTH])
            fits = (count + tried[:, None] * probs) / (total + tried[:, None])
            # One surprise is added, so that a rule with no exception yet is not taken as a law.
            scores = np.log(tried / (1 + tried)) * (depth > 0)
            scores += np.einsum("sr,r->s", np.log(fits), counts.weights)  # `@` wakes BLAS threads
            best = int(scores.argmax())
            probs = fits[best]
            strengths.append(float(tried[best]))
            self.log_likelihoods.append(float(scores[best]) / max(counts.weights.sum(), 1))
        self.strengths = tuple(strengths)

    def class_terms(self, rows: States, target: str, n_classes: int, limit: int) -> list[Floats]:
        """For each level, (rows, factors, classes): log P(node | parents) had the class been so."""
        family = {name: rows[name][:limit] for name in self.table.family}
        groups, examples = distinct(list(family.values()), len(family[target]))
        scored = LeftOut(
            {name: codes[examples] for name, codes in family.items()}, np.ones(len(examples))
        )
        states = {**scored.states, target: np.arange(n_classes)[:, None]}
        probs: Floats = np.full(1, 1 / self.table.n_states)
        terms = []
        for depth, (count, total) in enumerate(self.table.tallies(states, scored)):
            tried = np.array([_scaled(self.strengths, factor)[depth] for factor in _FACTORS])
            probs = (count + tried[:, None, None] * probs) / (total + tried[:, None, None])
            logs = np.log(np.maximum(probs, MIN_PROBABILITY), dtype=np.float32)
            logs = np.where(states[self.table.node] < 0, 0, logs)
            logs = np.broadcast_to(logs, (len(_FACTORS), n_classes, len(scored.weights)))
            terms.append(np.moveaxis(logs, -1, 0).copy().take(groups, axis=0))
        return terms


def _scaled(strengths: tuple[float, ...], factor: float) -> tuple[float, ...]:
    return (strengths[0], *(strength * factor for strength in strengths[1:]))


def choose_for_generating(
    nodes: Iterable[HeldOut], depths: Mapping[int, Mapping[str, int]]
) -> tuple[int, Strengths]:
    """The smallest k whose joint likelihood is near the best. `depths[k]` counts the parents."""
    scores, strengths = dict.fromkeys(depths, 0.0), {}
    for held_out in nodes:
        node = held_out.table.node
        strengths[node] = held_out.strengths
        for k in depths:
            scores[k] += held_out.log_likelihoods[depths[k][node]] - _MIN_JOINT_GAIN * k
    return max(scores, key=scores.__getitem__), strengths


def choose_for_classifying(
    nodes: Iterable[HeldOut],
    depths: Mapping[int, Mapping[str, int]],
    rows: States,
    target: str,
    n_classes: int,
) -> tuple[int, Strengths]:
    """The k and the common factor on all strengths with the best conditional likelihood."""
    limit = min(_SCORED_ROWS, max(_MIN_SCORED_ROWS, _SCORED_CELLS // (n_classes * len(rows))))
    labels = rows[target][:limit]
    shape = (len(labels), len(_FACTORS), n_classes)
    logits = {k: np.zeros(shape, dtype=np.float32) for k in depths}
    strengths = {}

    def scored(held_out: HeldOut) -> tuple[HeldOut, list[Floats]]:
        bears = target in held_out.table.family
        return held_out, held_out.class_terms(rows, target, n_classes, limit) if bears else []

    for held_out, terms in in_threads(scored, nodes, cells=sum(map(len, rows.values()))):
        node = held_out.table.node
        strengths[node] = held_out.strengths
        for k in depths if terms else ():
            logits[k] += terms[depths[k][node]]
    losses = {
        (k, factor): _tempered_loss(logits[k][labels >= 0, place], labels[labels >= 0])
        * (1 + _MIN_CLASS_GAIN * k)
        for k in depths
        for place, factor in enumerate(_FACTORS)
    }
    k, factor = min(losses, key=losses.__getitem__)
    return k, {node: _scaled(values, factor) for node, values in strengths.items()}


def _tempered_loss(logits: Floats, labels: Ints) -> float:
    """Log loss at the best common scale of the logits, which the classifier is free to choose."""
    if not len(labels):
        return 0.0
    margins = np.ascontiguousarray((logits - logits[np.arange(len(labels)), labels, None]).T)
    scale, best = 0.1, np.inf
    for _ in range(8):  # Newton's method; from a small scale it climbs without overshooting
        losses = log_sum(scale * margins, axis=0)
        best = min(best, float(losses.mean()))
        probs = np.exp(scale * margins - losses)
        slopes = (probs * margins).sum(axis=0)
        curvature = ((probs * margins**2).sum(axis=0) - slopes**2).mean()
        step = float(slopes.mean() / max(curvature, 1e-9))
        if abs(step) < 0.01 * scale:
            break
        scale = min(max(scale - step, scale / 4), 2.0)
    return best
