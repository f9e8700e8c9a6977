"""What every student is given, and the student that is boosted trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from kgml.classifiers.amounts import AmountClassifier
from kgml.classifiers.protocol import HeldRows, Record, predicted
from kgml.classifiers.spread import Spread
from kgml.classifiers.trees import Inputs, Trees
from kgml.data.arrays import Floats, Ints
from kgml.data.grid import Grid
from kgml.data.row_functions import Lookup
from kgml.data.schema import Schema
from kgml.data.special_codes import SpecialCodes
from kgml.data.target import Amount
from kgml.distillation.training_data import DistillationData
from kgml.model.rules import Direction
from kgml.stats.distributions import Distributions
from kgml.stats.ensembles import MOST_LEAVES, boost, boost_amount

_RULED_OUT = -30.0  # the logit of an impossible class, which the student then need not learn
# Rounds, and a learning rate that is high since a teacher's probabilities have no noise. More
# rounds make the ONNX file slower and hardly closer, unless many classes must settle together.
_FEW_CLASSES, _FOR_FEW, _FOR_MANY = 3, (140, 0.35), (200, 0.25)
# A student that still adds this share to the teacher's log loss goes on, to so many rounds times
# classes. For two classes that is under 2 MB.
_FAR, _TREES_IF_FAR = 0.02, 1900
_MOST_TREES = 4000
# The same for an amount, where it is a share of the squared error that the teacher expects.
_FOR_AMOUNT, _AMOUNT_FAR, _AMOUNT_ROUNDS_IF_FAR = (140, 0.2), 0.005, 950
_SPREAD_ROWS = 30_000
_SETTINGS = {
    "num_leaves": MOST_LEAVES,
    "lambda_l2": 1.0,
    "min_gain_to_split": 1e-3,
    "min_data_in_leaf": 3,
}


@dataclass(frozen=True, eq=False)
class StudentConstraints:
    """A student's columns and record, and the expert's rules that it has to keep."""

    schema: Schema
    record: Record
    directions: tuple[Direction, ...] = ()
    allowed: tuple[Lookup, ...] = ()  # 1 where a class is possible, else 0

    @property
    def signs(self) -> Ints:
        """(logits, features): the way in which each logit may move with each column.

        A class's chance rises if its logit does and no other's does. An amount is the second logit.
        """
        signs = np.zeros((self.schema.n_logits, len(self.schema.features)), dtype=int)
        for each in self.directions:
            rises = (np.arange(len(signs)) == each.of_class) == each.rises
            signs[:, self.schema.features.index(each.column.name)] = np.where(rises, 1, -1)
        return signs

    def offsets(self, data: DistillationData) -> Floats:
        ruled_out = (np.where(lookup(data.frame), 0, _RULED_OUT) for lookup in self.allowed)
        return sum(ruled_out, np.zeros_like(data.probabilities)).clip(_RULED_OUT)


def fit_trees(data: DistillationData, constraints: StudentConstraints, seed: int) -> Trees:
    """By the cross-entropy to the teacher's probabilities."""
    schema, weights = constraints.schema, data.weights / data.weights.mean()
    inputs, signs, settings = _prepared(data, constraints, data.probabilities, seed)
    n_classes = len(schema.classes)
    rounds, rate = _FOR_FEW if n_classes <= _FEW_CLASSES else _FOR_MANY
    teacher_loss = (weights * data.is_validation) @ entr(data.probabilities).sum(axis=1)
    ensemble, _ = boost(
        inputs(data.frame),
        data.probabilities,
        weights,
        data.is_validation,
        rounds=min(max(rounds, _TREES_IF_FAR // n_classes), _MOST_TREES // n_classes),
        enough=(rounds, (1 + _FAR) * teacher_loss),
        learning_rate=rate,
        signs=signs,
        offsets=constraints.offsets(data),
        **settings,
    )
    return Trees(schema, constraints.record, inputs, ensemble)


def fit_amount_trees(
    data: DistillationData, constraints: StudentConstraints, grid: Grid, seed: int
) -> AmountClassifier:
    """Trees for the teacher's means, by least squares, and a spread around them.

    The spread is fitted to amounts drawn from the teacher's distributions. So it has the corrected
    shape, which the table's own amounts lack where they were selected.
    """
    schema, weights = constraints.schema, data.weights / data.weights.mean()
    target, taught = Amount(grid.column), Distributions(grid, data.probabilities)
    means, held = target.standardised(taught.mean), data.is_validation
    inputs, signs, settings = _prepared(data, constraints, means[:, None], seed)
    teacher_loss = weights[held] @ taught[held].variance / target.sd**2
    rounds, rate = _FOR_AMOUNT
    settings["min_gain_to_split"] = 0.0  # beside a long tail, all other gains look small
    ensemble, _ = boost_amount(
        inputs(data.frame),
        means,
        weights,
        held,
        rounds=_AMOUNT_ROUNDS_IF_FAR,
        enough=(rounds, _AMOUNT_FAR * teacher_loss),
        learning_rate=rate,
        signs=signs[1],
        **settings,
    )
    trees, rng = Trees(schema, constraints.record, inputs, ensemble), np.random.default_rng(seed)
    drawn = rng.choice(len(data), _SPREAD_ROWS, p=weights / weights.sum())
    rows = data.frame.iloc[drawn].assign(**{target.name: taught[drawn].draw(rng)})
    own = HeldRows(rows.reset_index(drop=True), predicted(trees, rows), np.ones(len(rows)))
    return AmountClassifier(trees, Spread.fit(grid, inputs.columns, own))


def _prepared(
    data: DistillationData, constraints: StudentConstraints, targets: Floats, seed: int
) -> tuple[Inputs, Ints, dict[str, Any]]:
    """The trees' inputs, the (logits, inputs) signs that they must keep, and the other settings."""
    real, weights = data.frame[data.is_real], data.weights / data.weights.mean()
    directed = (each.column for each in constraints.directions)
    codes = {each.name: SpecialCodes.among(each.numbers(real[each.name])) for each in directed}
    inputs = Inputs.fit(constraints.schema, data.frame, targets, weights, codes)
    is_first = np.diff(inputs.owners, prepend=-1) > 0  # a number, and not one of its flags
    signs = np.where(is_first, constraints.signs[:, inputs.owners], 0)
    return inputs, signs, {**_SETTINGS, "edges": inputs.code_edges(real), "seed": seed % 2**31}
