"""Assembles the ONNX model: typed inputs and outputs, the graph, and what it says of itself."""

from typing import Any, get_args

import msgspec
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import TensorProto, helper

from scorewright.backends.onnx.graph import ML_DOMAIN, Graph
from scorewright.backends.onnx.inputs import Inputs
from scorewright.backends.onnx.lowering import Lowering
from scorewright.backends.onnx.outputs import label_tables, write_result
from scorewright.backends.onnx.signature import Feed, Layout, Result, feeds, results
from scorewright.backends.provenance import Provenance
from scorewright_runtime import InputError, Model
from scorewright_runtime.program import LabelOutput

# Fixed, not the newest that `onnx` knows, so that onnxruntime 1.12 loads every file.
IR_VERSION = 7
OPSETS = {"": 13, ML_DOMAIN: 2}


def export_onnx(
    model: Model, *, inputs: Layout = "columns", float32: bool = False
) -> onnx.ModelProto:
    """Write a model as an ONNX graph that gives the same bits. See specs/onnx.md.

    The graph takes a vector for each used column or, with `inputs="matrix"`, a matrix of all
    training columns. With `float32` it takes its numbers as float32 and widens them once.
    """
    if inputs not in get_args(Layout):
        raise InputError(f"inputs must be 'columns' or 'matrix', not {inputs!r}")
    program = model.program
    fed, returned = feeds(program, inputs), results(program, inputs)
    graph = Graph([*(feed.name for feed in fed), *(result.name for result in returned)])
    lowering = Lowering(program, graph, Inputs(graph, program, fed, inputs, float32))
    for result in returned:
        graph.output(result.name, write_result(result, program, lowering))
    provenance = Provenance.of(model, inputs=inputs, float32=bool(float32))
    exported = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "scorewright",
            [_input_type(feed, inputs, float32) for feed in fed],
            [_output_type(result) for result in returned],
            graph.constants,
        ),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        producer_name="scorewright",
        producer_version=provenance.version,
    )
    classes = [target.classes for target in program.targets]
    metadata = {
        "columns": _json({feed.name: feed.columns for feed in fed}),
        "targets": _json([target.name for target in program.targets]),
        "classes": _json(classes if program.sequence else classes[0]),
        "model_sha256": provenance.model_sha256,
        "export_options": provenance.options_json,
    }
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
        element = helper.np_dtype_to_tensor_dtype(label_tables([first]).dtype)
    return _typed(result.name, element, len(result.outputs) if result.is_matrix else None)


def _typed(name: str, element: int, width: int | None) -> onnx.ValueInfoProto:
    shape: list[str | int] = ["rows"] if width is None else ["rows", width]
    return helper.make_tensor_value_info(name, element, shape)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
