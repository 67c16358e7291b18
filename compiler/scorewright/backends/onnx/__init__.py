"""The ONNX back end: typed inputs and outputs around the lowered graph. See specs/onnx.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, get_args

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import TensorProto, helper

from scorewright.backends.onnx.blocks import Computed, in_blocks
from scorewright.backends.onnx.graph import ML_DOMAIN, Graph, Tensor, lanes_of, stack
from scorewright.backends.onnx.inputs import Inputs
from scorewright.backends.onnx.lowering import Lowering
from scorewright.backends.onnx.signature import Feed, Layout, OutputLayout, Result, feeds, results
from scorewright.backends.provenance import Provenance
from scorewright_runtime import InputError, Model
from scorewright_runtime.arrays import Array
from scorewright_runtime.ir.links import Arithmetic, Link, Logistic
from scorewright_runtime.ir.nodes import Lookup
from scorewright_runtime.ir.program import LabelOutput, LinkOutput, Program, Regression

# Fixed, not the newest that `onnx` knows, so that onnxruntime 1.12 loads every file.
IR_VERSION = 7
OPSETS = {"": 13, ML_DOMAIN: 2}
OPSETS_WITH_TREES = OPSETS | {ML_DOMAIN: 3}  # which has thresholds in float64


def export_onnx(
    model: Model,
    *,
    inputs: Layout = "columns",
    outputs: OutputLayout = "grouped",
    float32: bool = False,
) -> onnx.ModelProto:
    """Write a model as an ONNX graph that gives the same bits. See specs/onnx.md.

    The graph takes a vector for each used column or, with `inputs="matrix"`, a matrix of all
    training columns. With `float32` it takes its numbers as float32 and widens them once.
    The probabilities are one matrix or, with `outputs="columns"`, a vector each.
    """
    if inputs not in get_args(Layout):
        raise InputError(f"inputs must be 'columns' or 'matrix', not {inputs!r}")
    if outputs not in get_args(OutputLayout):
        raise InputError(f"outputs must be 'grouped' or 'columns', not {outputs!r}")
    program = model.program
    fed, returned = feeds(program, inputs), results(program, inputs, outputs)
    graph = Graph([*(feed.name for feed in fed), *(result.name for result in returned)])
    lowering = Lowering(program, graph, Inputs(graph, program, fed, inputs, float32))
    computed = [_computed(result, program, lowering) for result in returned]
    tensors = in_blocks(graph, [feed.name for feed in fed], computed)
    outer = tensors[0].graph
    nodes, constants = outer.leading_to(
        [
            outer.output(result.name, _labelled(result, tensor))
            for result, tensor in zip(returned, tensors, strict=True)
        ]
    )
    provenance = Provenance.of(model, inputs=inputs, outputs=outputs, float32=bool(float32))
    has_trees = any(node.op_type == "TreeEnsembleRegressor" for node in graph.nodes)
    opsets = OPSETS_WITH_TREES if has_trees else OPSETS
    exported = helper.make_model(
        helper.make_graph(
            nodes,
            "scorewright",
            [_input_type(feed, inputs, float32) for feed in fed],
            [_output_type(result) for result in returned],
            constants,
        ),
        ir_version=IR_VERSION + has_trees,
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        producer_name="scorewright",
        producer_version=provenance.version,
    )
    classes = [() if isinstance(t, Regression) else t.classes for t in program.targets]
    metadata = {
        "columns": _json({feed.name: feed.columns for feed in fed}),
        "targets": _json([target.name for target in program.targets]),
        "classes": _json(classes if program.sequence else classes[0]),
        "model_sha256": provenance.model_sha256,
        "export_options": provenance.options_json,
    }
    if program.percentages:
        metadata["percentages_as_fractions"] = _json(program.percentages)
    helper.set_model_props(exported, metadata)
    return exported


def export(model: Model, **options: Any) -> bytes:
    return export_onnx(model, **options).SerializeToString()


def read_provenance(contents: bytes) -> Provenance:
    try:
        exported = onnx.load_from_string(contents)
    except DecodeError as error:
        raise InputError(str(error)) from None
    metadata = {entry.key: entry.value for entry in exported.metadata_props}
    return Provenance.from_texts(
        metadata.get("model_sha256", ""),
        exported.producer_version,
        metadata.get("export_options", ""),
    )


def _input_type(feed: Feed, layout: Layout, float32: bool) -> onnx.ValueInfoProto:
    number = TensorProto.FLOAT if float32 else TensorProto.DOUBLE
    element = TensorProto.STRING if feed.kind == "string" else number
    return _typed(feed.name, element, len(feed.columns) if layout == "matrix" else None)


def _output_type(result: Result) -> onnx.ValueInfoProto:
    first = result.outputs[0]
    element: int = TensorProto.DOUBLE
    if isinstance(first, LabelOutput):
        element = helper.np_dtype_to_tensor_dtype(_label_tables([first]).dtype)
    return _typed(result.name, element, result.width)


def _typed(name: str, element: int, width: int | None) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["rows"] if width is None else ["rows", width]
    return helper.make_tensor_value_info(name, element, shape)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def _computed(result: Result, program: Program, lowering: Lowering) -> Computed:
    is_label = isinstance(result.outputs[0], LabelOutput)
    element = TensorProto.INT32 if is_label else TensorProto.DOUBLE
    return Computed(_by_row(result, program, lowering), element, result.width)


def _labelled(result: Result, tensor: Tensor) -> Tensor:
    """Labels in place of their codes. It comes last, since a loop cannot return strings."""
    labels = [output for output in result.outputs if isinstance(output, LabelOutput)]
    if not labels:
        return tensor
    tables = _label_tables(labels)
    return tensor.graph.op("GatherElements", tables.T if result.is_matrix else tables[0], tensor)


def _by_row(result: Result, program: Program, lowering: Lowering) -> Tensor:
    """A result's values or its labels' codes, with the rows on the first axis."""
    outputs: Sequence[Any] = result.outputs
    if not isinstance(outputs[0], LinkOutput):
        lanes = lowering.stack([output.node for output in outputs])
    elif program.sequence:
        # One pass of the link serves every position, whichever class is its positive one.
        scores = lowering.stack([program.link_of(output).scores[0] for output in outputs])
        lanes = Logistic("").formula([scores], _OnStacks(Tensor.minimum, Tensor.maximum))[1]
    else:
        link, positions = program.link_of(outputs[0]), [output.position for output in outputs]
        if (tabulated := _tabulated(link, positions, lowering)) is not None:
            return tabulated if result.is_matrix else tabulated.reshape(-1)
        arithmetic = _OnStacks(Tensor.minimum, Tensor.maximum, len(link.scores))
        parts = link.formula([lowering.stack(link.scores)], arithmetic)
        every = [lane for part in parts for lane in lanes_of(part, link.size // len(parts))]
        lanes = stack([every[position] for position in positions])
    return lanes.op("Transpose", perm=[1, 0]) if result.is_matrix else lanes.reshape(-1)


@dataclass
class _OnStacks(Arithmetic[Tensor]):
    """Applies a link's formula to all of its scores at once, as one stack of `height` lanes."""

    height: int = 1

    def largest(self, values: Sequence[Tensor]) -> Tensor:
        return values[0].op("ReduceMax", axes=[0])

    def normalised(self, shares: Sequence[Tensor]) -> Sequence[Tensor]:
        # Shares are off the grid, so their order matters, and `ReduceSum` promises none.
        # onnxruntime 1.12 has no `Split` for float64.
        lanes = lanes_of(shares[0], self.height)
        return [shares[0] / reduce(add, (stack([lane]) for lane in lanes))]


def _tabulated(link: Link, positions: Sequence[int], lowering: Lowering) -> Tensor | None:
    """If the scores are one cell of a table, as in a list of rules, apply the link to the table."""
    tables = [node for node in map(lowering.nodes.get, link.scores) if isinstance(node, Lookup)]
    if len(tables) < len(link.scores) or len({table.keys for table in tables}) > 1:
        return None
    scores: list[Any] = [np.array(table.table) for table in tables]
    results = np.column_stack(link.formula(scores, Arithmetic(np.minimum, np.maximum)))
    cells = lowering.cells(tables[:1]).reshape(-1)
    return cells.graph.op("Gather", results[:, positions], cells, axis=0)


def _label_tables(outputs: Sequence[LabelOutput]) -> Array:
    is_text = isinstance(outputs[0].labels[0], str)
    return np.array([output.labels for output in outputs], dtype=object if is_text else None)
