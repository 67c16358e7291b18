"""Writes a graph's outputs: labels, probabilities and values, with the rows on the first axis."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from scorewright.backends.onnx.graph import Tensor
from scorewright.backends.onnx.lowering import Lowering
from scorewright.backends.onnx.signature import Result
from scorewright.backends.onnx.stacks import lanes_of, look_up, stack
from scorewright_runtime.arithmetic import both_classes, logistic, softmax, softmax_term
from scorewright_runtime.arrays import Array
from scorewright_runtime.nodes import Lookup
from scorewright_runtime.program import LabelOutput, Link, ProbabilityOutput, Program


def write_result(result: Result, program: Program, lowering: Lowering) -> Tensor:
    outputs: Sequence[Any] = result.outputs
    if not isinstance(outputs[0], ProbabilityOutput):
        lanes = lowering.stack([output.node for output in outputs])
        if isinstance(outputs[0], LabelOutput):
            lanes = look_up(label_tables(outputs), lanes)
    elif program.sequence:
        scores = lowering.stack([output.link.scores[0] for output in outputs])
        lanes = logistic(scores, Tensor.minimum, Tensor.maximum)
    else:
        return _class_probabilities(outputs[0].link, lowering)
    return lanes.op("Transpose", perm=[1, 0]) if result.is_matrix else lanes.reshape(-1)


def label_tables(outputs: Sequence[LabelOutput]) -> Array:
    is_text = isinstance(outputs[0].labels[0], str)
    return np.array([output.labels for output in outputs], dtype=object if is_text else None)


def _class_probabilities(link: Link, lowering: Lowering) -> Tensor:
    sources = [lowering.nodes[name] for name in link.scores]
    tables = [node for node in sources if isinstance(node, Lookup)]
    if len(tables) == len(sources) and len({table.keys for table in tables}) == 1:
        # The scores are one cell of a table, as in a list of rules, so the link is applied now.
        cells = lowering.cells(tables[:1]).reshape(-1)
        return cells.graph.op("Gather", _tabulated(link, tables), cells, axis=0)
    scores = lowering.stack(link.scores)
    if len(link.scores) == 1:
        positive = logistic(scores, Tensor.minimum, Tensor.maximum)
        lanes = scores.graph.concat(both_classes(positive, link.positive))
    else:
        terms = softmax_term(scores, scores.op("ReduceMax", axes=[0]), Tensor.minimum)
        # These are off the grid, so their order matters, and `ReduceSum` promises none.
        # onnxruntime 1.12 has no `Split` for float64.
        lanes = terms / reduce(add, (stack([lane]) for lane in lanes_of(terms, len(link.scores))))
    return lanes.op("Transpose", perm=[1, 0])


def _tabulated(link: Link, tables: Sequence[Lookup]) -> Array:
    scores: list[Any] = [np.array(table.table, dtype=np.float64) for table in tables]
    if len(scores) == 1:
        return np.column_stack(
            both_classes(logistic(scores[0], np.minimum, np.maximum), link.positive)
        )
    return np.column_stack(softmax(scores, np.minimum, np.maximum))
