"""Runs ONNX files in onnxruntime, and translates between tables and any ONNX engine's tensors."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from scorewright.verifier.engines.base import Runner
from scorewright_runtime.arrays import Array
from scorewright_runtime.program import Program

if TYPE_CHECKING:
    from scorewright.backends.onnx.signature import Feed, Layout

# Takes the names of the wanted outputs and a tensor for each input, as onnxruntime's `run` does.
Session = Callable[[list[str], dict[str, Array]], Sequence[Array]]


@dataclass(frozen=True)
class OnnxRuntime:
    """onnxruntime on the processor. Its optimiser rewrites graphs, so both forms are engines."""

    optimised: bool
    suffix: ClassVar[str] = ".onnx"
    slow: ClassVar[bool] = False

    @property
    def name(self) -> str:
        return "onnxruntime" if self.optimised else "onnxruntime, optimiser off"

    def why_unavailable(self) -> None:
        """Nothing: scorewright depends on it."""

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


def input_form(path: Path) -> InputForm:
    import onnx

    types = [
        value.type.tensor_type for value in onnx.load_from_string(path.read_bytes()).graph.input
    ]
    return InputForm(
        "matrix" if any(len(tensor.shape.dim) == 2 for tensor in types) else "columns",
        any(tensor.elem_type == onnx.TensorProto.FLOAT for tensor in types),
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
    fed, returned = feeds(program, form.layout), results(program, form.layout)

    def run(table: pa.Table) -> dict[str, Array]:
        columns = dict(zip(table.column_names, table.columns, strict=True))
        inputs = {feed.name: _tensor(columns, table.num_rows, feed, form) for feed in fed}
        tensors = session([result.name for result in returned], inputs)
        return {
            output.name: column
            for result, tensor in zip(returned, tensors, strict=True)
            for output, column in zip(
                result.outputs, tensor.T if result.is_matrix else [tensor], strict=True
            )
        }

    return run


def _tensor(columns: dict[str, pa.ChunkedArray], rows: int, feed: "Feed", form: InputForm) -> Array:
    is_text = feed.kind == "string"
    dtype = object if is_text else np.float32 if form.float32 else np.float64
    matrix = np.full((rows, len(feed.columns)), "" if is_text else np.nan, dtype=dtype)
    for number, name in enumerate(feed.columns):
        if name in columns:
            # ONNX has no null, and onnxruntime would read None as the text "None".
            column = columns[name].fill_null("") if is_text else columns[name]
            matrix[:, number] = column.to_numpy()
    return matrix if form.layout == "matrix" else matrix[:, 0]
