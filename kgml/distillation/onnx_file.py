"""A student as one ONNX graph, from the raw columns to the probabilities or the amount."""

import json
import logging
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from kgml.classifiers.amounts import AmountClassifier
from kgml.classifiers.logistic import Logistic
from kgml.classifiers.protocol import Classifier
from kgml.classifiers.trees import Trees
from kgml.data.arrays import Array, Ints
from kgml.data.columns import UNKNOWN, Categorical, Column, Numeric
from kgml.data.markers import MISSING_MARKERS
from kgml.data.row_functions import Lookup
from kgml.data.saving import opening_with
from kgml.data.schema import Schema
from kgml.data.target import Amount
from kgml.errors import KgmlError
from kgml.extras import extra
from kgml.notes import without_notes
from kgml.stats.ensembles import Ensemble

PRODUCER = "kgml"
# Protobuf writes field 1, the IR version, and then field 2, the producer's name in 4 bytes.
is_student_file = opening_with(rb"\x08.\x12\x04kgml")

_ML = "ai.onnx.ml"
_IR_VERSION, _OPSETS = 8, {"": 17, _ML: 3}  # old, so that old runtimes can read the file
_OF_NODES = ("treeids", "nodeids", "modes", "featureids", "values", "truenodeids", "falsenodeids")
_OF_LEAVES = ("treeids", "nodeids", "ids", "weights")
_RULED_OUT = -1e9  # the logit of an impossible class, whose chance is then exactly 0


def to_onnx(student: Classifier, allowed: Sequence[Lookup]) -> bytes:
    """`allowed` holds 1 where a class is possible, else 0."""
    schema = student.schema
    graph = _Graph([schema[name] for name in schema.features])
    if isinstance(student, AmountClassifier):
        return graph.finished(_mean(graph, student, allowed), output_name(schema), 1, {})
    if isinstance(student, Trees):
        logits = [*_trees(graph, student)]
    else:
        assert isinstance(student, Logistic)
        logits = [*map(graph.looked_up, student.terms)]
    if allowed:
        logits.append(graph.node("Mul", _barred(graph, allowed), np.array(_RULED_OUT)))
    chances = graph.node("Softmax", graph.node("Sum", *logits), axis=1)
    about = {"classes": json.dumps(schema.classes)}
    return graph.finished(chances, output_name(schema), len(schema.classes), about)


def output_name(schema: Schema) -> str:
    """That of the file's one output, which no input may have too."""
    name = "prediction" if schema.is_amount else "probabilities"
    if name in schema.features:
        raise KgmlError(
            f"The ONNX file needs the name {name!r} for an output, and a column already has it. "
            "Rename the column, and run `kgml correct` again."
        )
    return name


def _barred(graph: "_Graph", allowed: Sequence[Lookup]) -> str:
    """1 where a class is ruled out. As in `Forbid`, a row with no class left is left alone."""
    possible = graph.node("Min", *map(graph.looked_up, allowed))
    return graph.node("Sub", graph.node("ReduceMax", possible, axes=[-1]), possible)


def _mean(graph: "_Graph", student: AmountClassifier, allowed: Sequence[Lookup]) -> str:
    """(rows, 1): the trees' prediction, held between the first and last cell that is possible."""
    trees, values = student.regression, student.grid.means
    assert isinstance(trees, Trees)
    target, logits = Amount.of(trees.schema.target_column), graph.node("Sum", *_trees(graph, trees))
    scaled = graph.node("MatMul", logits, np.array([[-target.sd], [target.sd]]))
    mean = graph.node("Add", scaled, np.array(target.mean))
    low: str | Array = values[:1]
    high: str | Array = values[-1:]
    if allowed:
        barred = graph.node("Cast", _barred(graph, allowed), to=graph.types.BOOL)
        low = graph.node("ReduceMin", graph.node("Where", barred, high, values), axes=[-1])
        high = graph.node("ReduceMax", graph.node("Where", barred, values[:1], values), axes=[-1])
    return graph.node("Min", graph.node("Max", mean, low), high)


class _Graph:
    def __init__(self, columns: Sequence[Column]) -> None:
        self._onnx, self._columns = extra("onnx", "Writing an ONNX file"), columns
        self.types = self._onnx.TensorProto
        names = [column.name for column in columns]
        self._prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in names))
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        """Add it, and give the name of its output."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"{self._prefix}{len(self._nodes)}"
        self._nodes.append(self._onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, values: Array) -> str:
        name = f"{self._prefix}c{len(self._constants)}"
        typed = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        self._constants.append(self._onnx.numpy_helper.from_array(typed, name))
        return name

    def coded(self, column: Column) -> str:
        """(rows, 1): what `column.encode` gives, with the last place for an unknown value."""
        if isinstance(column, Categorical):
            texts = _spellings(column)
            with without_notes(below=logging.WARNING):
                codes = column.encode(pd.Series(list(texts.values()), dtype=object))
            return self.node(
                "LabelEncoder",
                column.name,
                domain=_ML,
                keys_strings=list(texts),
                values_int64s=np.where(codes == UNKNOWN, column.n_states, codes).tolist(),
                default_int64=len(column.levels) if column.pooled else column.n_states,
            )
        passed = self.node("GreaterOrEqual", column.name, np.array([*column.cuts, np.nan]))
        count = self.node("Cast", passed, to=self.types.INT64)
        bins = self.node("ReduceSum", count, np.array([1]))
        gap = np.array(column.n_states - column.missing)
        return self.node("Where", self.node("IsNaN", column.name), gap, bins)

    def looked_up(self, lookup: Lookup) -> str:
        """(rows, outputs), or (outputs,) if it reads no column."""
        if not lookup.columns:
            return self._constant(lookup.values)
        first, *others = map(self.coded, lookup.columns)
        cells = self.node("Concat", first, *others, axis=1) if others else first
        return self.node("GatherND", lookup.values.astype(float), cells)

    def flag(self, test: str) -> str:
        return self.node("Cast", test, to=self.types.FLOAT)

    def finished(self, last: str, name: str, width: int, about: dict[str, str]) -> bytes:
        """The file whose (rows, `width`) output, by this `name`, is that of the `last` node."""
        helper, types = self._onnx.helper, self.types
        inputs = [
            helper.make_tensor_value_info(
                c.name, types.FLOAT if isinstance(c, Numeric) else types.STRING, ["rows", 1]
            )
            for c in self._columns
        ]
        output = helper.make_tensor_value_info(name, types.FLOAT, ["rows", width])
        nodes = [*self._nodes, helper.make_node("Identity", [last], [name])]
        model = helper.make_model(
            helper.make_graph(nodes, "student", inputs, [output], self._constants),
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
            producer_name=PRODUCER,
            producer_version=version("kgml"),
        )
        helper.set_model_props(model, about)
        return bytes(model.SerializeToString())


def _spellings(column: Categorical) -> dict[str, str | None]:
    """ONNX matches text exactly. So these are the likely ways to write each level, or a gap."""
    ways = (str.lower, str.upper, str.capitalize, str.title, " {}".format, "{} ".format)
    texts = [way(level) for level in column.levels for way in ways]
    texts += [f"{level}.0" for level in column.levels if level.lstrip("-").isdigit()]
    gaps = dict.fromkeys([*sorted(MISSING_MARKERS), "None"])  # onnxruntime spells out Python's None
    return {t: t for t in texts} | gaps | {t: t for t in column.levels}


def _trees(graph: _Graph, student: Trees) -> Iterator[str]:
    """Terms of the logits. Each class has a node of its own, which onnxruntime runs faster."""
    blocks = []
    for column, table in zip(student.inputs.columns, student.inputs.tables, strict=True):
        if isinstance(column, Numeric):
            gaps = graph.node("IsNaN", column.name)
            amounts = graph.node("Where", gaps, table[:1], column.name)
            is_code = [graph.node("Equal", column.name, code) for code in table[1:, None]]
            for test in is_code:
                amounts = graph.node("Where", test, table[:1], amounts)
            blocks += [amounts, *map(graph.flag, is_code)]
            blocks += [graph.flag(gaps)] if column.missing else []
        else:
            blocks.append(graph.looked_up(Lookup((column,), table)))
    inputs, trees = graph.node("Concat", *blocks, axis=1), student.ensemble
    # One for each row, since a teacher that says the same of all rows leaves no tree.
    n_rows = graph.node("Shape", inputs, end=1)
    yield graph.node(
        "Expand", trees.intercepts, graph.node("Concat", n_rows, np.array([1]), axis=0)
    )
    for label in np.unique(trees.classes):
        fields = _tree_fields(trees, np.flatnonzero(trees.classes == label))
        total = graph.node("TreeEnsembleRegressor", inputs, domain=_ML, n_targets=1, **fields)
        yield graph.node("Mul", total, np.eye(len(trees.intercepts))[label])


def _tree_fields(trees: Ensemble, chosen: Ints) -> dict[str, Any]:
    """In each tree the splits are numbered first, and then the leaves."""
    nodes: list[tuple[Any, ...]] = []
    leaves: list[tuple[Any, ...]] = []
    for number, tree in enumerate(chosen):
        n_splits, children = int((trees.inputs[tree] >= 0).sum()), trees.children[tree]
        children = np.where(children < 0, n_splits + ~children, children)
        for split in range(n_splits):
            test = int(trees.inputs[tree, split]), float(trees.thresholds[tree, split])
            nodes.append((number, split, "BRANCH_LEQ", *test, *children[split].tolist()))
        for leaf, value in enumerate(trees.leaves[tree, : n_splits + 1].tolist(), n_splits):
            nodes.append((number, leaf, "LEAF", 0, 0.0, 0, 0))
            leaves.append((number, leaf, 0, value))
    names = [f"nodes_{name}" for name in _OF_NODES] + [f"target_{name}" for name in _OF_LEAVES]
    fields = (*zip(*nodes, strict=True), *zip(*leaves, strict=True))
    return dict(zip(names, fields, strict=True))
