"""The student that is a scorecard: points for each level or band, which add up to the log odds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from kgml.classifiers.logistic import Logistic
from kgml.data.arrays import Floats, Ints
from kgml.data.binning import fine_quantiles
from kgml.data.columns import MISSING_STATE, OTHER_STATE, Categorical, Column, Numeric
from kgml.data.phrases import state_label
from kgml.data.row_functions import Lookup
from kgml.data.special_codes import SpecialCodes
from kgml.distillation.students import StudentConstraints
from kgml.distillation.training_data import DistillationData
from kgml.errors import KgmlError
from kgml.stats.softmax import log_normalised

BASE = "(base)"  # in place of a column, for the points that every row starts with

_MOST_BANDS = 12
_CANDIDATES = 32  # quantiles of a column, among which its bands' edges are chosen
_LEAST_GAIN = 2e-5  # in log loss, for an edge, or one of many levels, to be worth its line
_RIDGE = 1e-6  # on the points, as a share of the rows; it keeps a rare level's finite
_PASSES, _PASSES_TO_BAND = 14, 8  # over the columns


def fit_scorecard(data: DistillationData, constraints: StudentConstraints) -> Logistic:
    """An additive model: the logit of class c is b_c + the sum over columns of f_jc(x_j).

    Each f is a step function, so the card cannot follow a teacher's interactions. It is fitted by
    backfitting: a Newton step for each column in turn, on fine bins that later merge.
    """
    schema, signs = constraints.schema, constraints.signs
    targets, shares = data.probabilities, data.weights / data.weights.sum()
    # Codes are looked for in real rows, since a generated number can fall between two of them.
    special = [_codes_in(schema[n], data.frame[n][data.is_real]) for n in schema.features]
    columns = [
        _finely(schema[name], data.frame[name], own)
        for name, own in zip(schema.features, special, strict=True)
    ]
    codes = [column.encode(data.frame[column.name]) for column in columns]
    points: list[Floats] = [np.zeros((column.n_states, targets.shape[1])) for column in columns]
    base = np.log((shares @ targets).clip(1e-7))
    logits = np.asfortranarray(base + constraints.offsets(data))
    for done in range(1, _PASSES + 1):
        for place, column in enumerate(columns):
            before = points[place][codes[place]]
            wanted, curvature = _newton(points[place], codes[place], logits, targets, shares)
            if isinstance(column, Numeric):
                of_codes = column.bin(np.array(special[place].values, dtype=float))
                bins = np.setdiff1d(np.arange(len(column.cuts) + 1), of_codes)  # of amounts
                wanted[bins] = _directed(wanted[bins], curvature[bins], signs[:, place])
                if done == _PASSES_TO_BAND:
                    columns[place], wanted = _banded(column, wanted, curvature, special[place])
            elif done == _PASSES_TO_BAND and len(column.levels) > _MOST_BANDS:
                columns[place], wanted = _pooled(column, wanted, curvature)
            if columns[place] is not column:
                codes[place] = columns[place].encode(data.frame[column.name])
            points[place] = wanted
            logits += wanted[codes[place]] - before

    # An average row gets 0 from each column, and so does a value that the rows never had.
    means = [shares @ own[cells] for own, cells in zip(points, codes, strict=True)]
    terms = [
        Lookup((column,), np.vstack([own - mean, np.zeros_like(mean)]))
        for column, own, mean in zip(columns, points, means, strict=True)
    ]
    return Logistic(schema, constraints.record, (Lookup((), base + sum(means)), *terms))


def _codes_in(column: Column, values: pd.Series) -> SpecialCodes:
    if not isinstance(column, Numeric):
        return SpecialCodes()
    return SpecialCodes.among(column.numbers(values))


def _finely(column: Column, values: pd.Series, special: SpecialCodes) -> Column:
    """With an edge at the roundest number near each quantile, and a band for each special code."""
    if not isinstance(column, Numeric):
        return column
    numbers = column.numbers(values)
    numbers = numbers[np.isfinite(numbers) & ~special.holds(numbers)]
    distinct = np.unique(numbers)
    if len(distinct) < 2:
        return replace(column, cuts=())
    near = fine_quantiles([numbers], np.arange(_CANDIDATES) / _CANDIDATES)
    edges = special.with_cuts(tuple(map(_roundest, near[:-1].tolist(), near[1:].tolist())))
    kept = {_in_single_precision(edge, distinct, whole=column.decimals == 0) for edge in edges}
    return replace(column, cuts=tuple(sorted(kept)))


def _in_single_precision(edge: float, distinct: Floats, *, whole: bool) -> float:
    """The edge, moved down past any number that float32 would round up onto it.

    An ONNX file takes float32, which holds only every other day of dates such as 20230111. With
    these edges a number is in the same band before and after the rounding.
    """
    with np.errstate(over="ignore"):
        single = np.float32(edge)
        if whole and np.isfinite(single):
            halfway = math.ceil((float(np.nextafter(single, -np.inf)) + float(single)) / 2)
            least = halfway if np.float32(halfway) >= single else halfway + 1
            return min(edge, float(least))
        return float(distinct[distinct.astype(np.float32) >= single].min(initial=edge))


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low`, and at most `high`."""
    digits = -math.ceil(math.log10(max(abs(low), abs(high))))
    edge = round((low + high) / 2, digits)
    while not low < edge <= high and digits < 17 and round(high, digits) != high:
        digits += 1
        edge = round((low + high) / 2, digits)
    return edge if low < edge <= high else high


def _newton(
    points: Floats, codes: Ints, logits: Floats, targets: Floats, shares: Floats
) -> tuple[Floats, Floats]:
    """(states, classes): better points for one column, and the hessian of the loss in each."""
    probabilities = np.exp(log_normalised(logits))
    slope, hessian = (
        np.column_stack([np.bincount(codes, shares * each, len(points)) for each in values.T])
        for values in (probabilities - targets, probabilities * (1 - probabilities))
    )
    # All classes move at once, and each has to leave half of the way to the others.
    curvature = 2 * hessian + _RIDGE
    return points - ((slope + _RIDGE * points) / curvature).clip(-1, 1), curvature


def _directed(points: Floats, curvature: Floats, signs: Ints) -> Floats:
    from scipy.optimize import isotonic_regression

    points = points.copy()
    for label in np.flatnonzero(signs):
        own, weights = points[:, label], curvature[:, label]
        own[:] = isotonic_regression(own, weights=weights, increasing=signs[label] > 0).x
    return points


def _banded(
    column: Numeric, points: Floats, curvature: Floats, special: SpecialCodes
) -> tuple[Numeric, Floats]:
    """Merge the neighbours that cost the least loss, while they are many or it costs little.

    A special code keeps its line, and does not count among the bands.
    """
    cuts = list(column.cuts)
    while cuts:
        low, high = slice(len(cuts)), slice(1, len(cuts) + 1)
        joint = 1 / (1 / curvature[low] + 1 / curvature[high])
        costs = (joint * (points[low] - points[high]) ** 2).sum(axis=1) / 2
        costs[: len(special.low)] = costs[len(cuts) - len(special.high) :] = np.inf
        if len(cuts) - len(special) < _MOST_BANDS and costs.min() > _LEAST_GAIN:
            break
        edge = int(costs.argmin())
        del cuts[edge]
        pair = slice(edge, edge + 2)
        points[pair] = np.average(points[pair], axis=0, weights=curvature[pair])
        curvature[pair] = curvature[pair].sum(axis=0)
        points, curvature = np.delete(points, edge, axis=0), np.delete(curvature, edge, axis=0)
    return replace(column, cuts=tuple(cuts)), points


def _pooled(column: Categorical, points: Floats, curvature: Floats) -> tuple[Categorical, Floats]:
    """Levels whose points hardly matter share the line for other levels."""
    n_levels, mean = len(column.levels), np.average(points, axis=0, weights=curvature)
    gains = (curvature * (points - mean) ** 2).sum(axis=1)[:n_levels] / 2
    kept, levels = gains >= min(_LEAST_GAIN, gains.max()), np.array(column.levels, dtype=object)
    if kept.all():
        return column, points
    fewer = replace(column, levels=tuple(levels[kept]), pooled=(*levels[~kept], *column.pooled))
    gaps = points[len(points) - column.missing :]
    return fewer, np.vstack([points[:n_levels][kept], mean, gaps])


@dataclass(frozen=True)
class Scale:
    """points = `offset` + `factor` x the log odds of the rarer class."""

    factor: float = 1.0
    offset: float = 0.0

    @classmethod
    def lenders(cls, doubling: float, anchor: tuple[float, float]) -> "Scale":
        """`doubling` more points double the odds against it; `anchor` is points and their odds."""
        if not (0 < doubling < math.inf and math.isfinite(anchor[0]) and 0 < anchor[1] < math.inf):
            raise KgmlError(
                f"The points that double the odds ({doubling:g}) and the anchor's odds "
                f"({anchor[1]:g}) must be above 0, and all of the scale finite."
            )
        factor = doubling / math.log(2)
        return cls(-factor, anchor[0] - factor * math.log(anchor[1]))

    @property
    def decimals(self) -> int:
        """Enough that the last digit moves the odds by 4% at most."""
        return max(0, math.ceil(-math.log10(0.04 * abs(self.factor))))


def as_points(
    card: Logistic, scale: Scale, of_class: int, allowed: Sequence[Lookup] = ()
) -> tuple[Logistic, pd.DataFrame]:
    """The card with its points rounded, so that it gives what a hand would; and its lines.

    Of two classes, the points are for `of_class`. With more, each class has its own. What is
    not `allowed` gets a line with infinite points.
    """
    classes, terms, lines = card.schema.classes, [], []
    shown = [of_class] if len(classes) == 2 else list(range(len(classes)))
    for term in card.terms:
        logits = term.values - (term.values[..., [1 - of_class]] if len(classes) == 2 else 0)
        offset = 0.0 if term.columns else scale.offset
        points = (offset + scale.factor * logits[..., shown]).round(scale.decimals) + 0.0
        logits[..., shown] = (points - offset) / scale.factor
        terms.append(replace(term, values=logits))
        name, values = BASE, ["every row"]
        if term.columns:
            name, values = term.columns[0].name, _values(term.columns[0])
        for value, own in zip(values, np.atleast_2d(points), strict=False):
            lines += [(name, value, classes[c], p) for c, p in zip(shown, own, strict=True)]
    for name, value, label in _ruled_out(allowed):
        endless = scale.factor * (-math.inf if label in shown else math.inf)
        lines.append((name, value, classes[label], endless))
    table = pd.DataFrame(lines, columns=["column", "value", "class", "points"])
    table = table.astype({"points": float if scale.decimals or allowed else int})
    if len(shown) == 1:
        table = table.drop(columns="class")
    return replace(card, terms=tuple(terms)), table


def _ruled_out(allowed: Sequence[Lookup]) -> Iterator[tuple[str, str, int]]:
    """The columns of each rule, their values, and a class that is impossible there."""
    for rule in allowed:
        *states, labels = map(np.unique, np.nonzero(rule.values == 0))
        values = (
            " or ".join(name for code, name in enumerate(_values(column)) if code in own)
            for column, own in zip(rule.columns, states, strict=True)
        )
        names = " & ".join(column.name for column in rule.columns)
        where = names or BASE, " & ".join(values) or "every row"
        yield from ((*where, label) for label in labels.tolist())


def _values(column: Column) -> list[str]:
    """A name for each state and, if a cell can have none of them, for that."""
    names = [state_label(column, code, exact=True) for code in range(column.n_states)]
    if isinstance(column, Numeric) or column.pooled:
        return names if column.missing else [*names, MISSING_STATE]
    return [*names, OTHER_STATE]
