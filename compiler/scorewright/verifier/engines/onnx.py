"""Runs ONNX files in onnxruntime, and translates between tables and any ONNX engine's tensors."""

import os
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorewright.verifier.engines.base import Engine, Runner
from scorewright_runtime.arrays import Array
from scorewright_runtime.ir.program import Input, Program

if TYPE_CHECKING:
    from scorewright.backends.onnx.signature import Feed, Layout, OutputLayout

# Takes the names of the wanted outputs and a tensor for each input, as onnxruntime's `run` does.
Session = Callable[[list[str], dict[str, Array]], Sequence[Array]]

# What pandas.read_csv takes for NaN in a column of numbers.
_READ_AS_NAN = ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None"]


class OnnxRuntime(Engine):
    """onnxruntime on the processor. Its optimiser rewrites graphs, so both forms are engines."""

    suffix = ".onnx"

    def __init__(self, optimised: bool) -> None:
        self.optimised = optimised
        self.name = "onnxruntime" if optimised else "onnxruntime, optimiser off"

    def version(self) -> str:
        return version("onnxruntime")

    def load(self, path: Path, program: Program) -> Runner:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, when the library starts
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # an error is raised, and need not be printed as well
        # Its idle threads would spin, and take the cores on which the model scores the next batch.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not self.optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
        return table_runner(session.run, path, program)


class InputForm(NamedTuple):
    """The options that a file was exported with."""

    layout: "Layout"
    float32: bool
    outputs: "OutputLayout"


def input_form(path: Path) -> InputForm:
    import onnx

    graph = onnx.load_from_string(path.read_bytes()).graph
    types = [value.type.tensor_type for value in graph.input]
    ranks = {len(value.type.tensor_type.shape.dim) for value in graph.output}
    return InputForm(
        "matrix" if any(len(tensor.shape.dim) == 2 for tensor in types) else "columns",
        any(tensor.elem_type == onnx.TensorProto.FLOAT for tensor in types),
        "grouped" if 2 in ranks else "columns",
    )


def takes_float32(path: Path) -> bool:
    """Whether a file of any format is ONNX with float32 inputs."""
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

    try:
        return path.suffix.lower() == OnnxRuntime.suffix and input_form(path).float32
    except DecodeError:  # each engine will report that in its own words
        return False


def table_runner(session: Session, path: Path, program: Program) -> Runner:
    """Make a runner of a session in which the file at `path` is loaded."""
    from scorewright.backends.onnx.signature import feeds, results

    form = input_form(path)
    fed, returned = feeds(program, form.layout), results(program, form.layout, form.outputs)

    def run(table: pa.Table) -> dict[str, Array]:
        inputs = {feed.name: _tensor(table, program, feed, form) for feed in fed}
        tensors = session([result.name for result in returned], inputs)
        return {
            output.name: column
            for result, tensor in zip(returned, tensors, strict=True)
            for output, column in zip(
                result.outputs, tensor.T if result.is_matrix else [tensor], strict=True
            )
        }

    return run


def _tensor(table: pa.Table, program: Program, feed: "Feed", form: InputForm) -> Array:
    is_text = feed.kind == "string"
    dtype = object if is_text else np.float32 if form.float32 else np.float64
    matrix = np.full((table.num_rows, len(feed.columns)), "" if is_text else np.nan, dtype=dtype)
    present = set(table.column_names)
    for number, name in enumerate(feed.columns):
        if name in present:
            with np.errstate(over="ignore"):  # as a float32, a large number is infinite
                matrix[:, number] = _as_in_a_data_frame(table[name], program.input_named[name])
    return matrix if form.layout == "matrix" else matrix[:, 0]


def _as_in_a_data_frame(cells: pa.ChunkedArray, column: Input) -> Array:
    if column.kind == "string":
        # ONNX has no null. onnxruntime turns a data frame's NaN into the text "nan".
        return cells.cast(pa.string()).fill_null("nan" * ("nan" in column.missing)).to_numpy()
    if cells.type in (pa.string(), pa.large_string()):
        is_nan = pc.is_in(cells, pa.array(_READ_AS_NAN))
        cells = pc.utf8_trim_whitespace(pc.if_else(is_nan, None, cells))
    return cells.cast(pa.float64(), safe=False).to_numpy()
