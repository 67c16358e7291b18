"""Makes jobs for the engines outside Python's libraries, for our files and the peers' alike."""

import copy
import hashlib
import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from lightgbm import LGBMClassifier
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from skl2onnx import convert_sklearn, update_registered_converter
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.pipeline import Pipeline

from benchmarks.data import string_columns
from benchmarks.peers import Table
from benchmarks.timing import THREADS, Cost, Job, process_cost
from scorewright import to_onnx
from scorewright.backends.onnx.signature import feeds
from scorewright_runtime import Model

LLEAVES_PYTHON = os.environ.get("LLEAVES_PYTHON")

_PIPELINE_SCRIPT = """
import pickle, sys, numpy as np, polars as pl
with open(sys.argv[1], "rb") as file:
    pipeline = pickle.load(file)
columns = list(getattr(pipeline, "feature_names_in_", [])) or None
found = pipeline.predict_proba(pl.read_csv(sys.argv[2], columns=columns))
pl.DataFrame(np.hstack(found) if isinstance(found, list) else found).write_csv(sys.argv[3])
"""

update_registered_converter(
    LGBMClassifier,
    "LightGBM",
    calculate_linear_classifier_output_shapes,
    convert_lightgbm,
    options={"nocl": [True, False], "zipmap": [True, False]},
)


class OwnGraph:
    """One of our models in onnxruntime."""

    def __init__(self, model: Model, layout: str = "columns") -> None:
        self._feeds, self._layout = feeds(model.program, layout), layout
        self._names = model.program.input_names
        self._session = session(to_onnx(model, inputs=layout))

    def job(self, table: Table) -> Job:
        frame, tensors = pd.DataFrame(table, columns=self._names), {}
        for name, kind, columns in self._feeds:
            part = frame[list(columns)] if self._layout == "matrix" else frame[name]
            tensors[name] = np.ascontiguousarray(part, object if kind == "string" else np.float64)
        return partial(self._session.run, None, tensors)


class PeerGraph:
    """A fitted pipeline in onnxruntime, by skl2onnx and onnxmltools. It takes float32."""

    def __init__(self, pipeline: Pipeline, table: Table) -> None:
        pipeline, self._strings = copy.deepcopy(pipeline), string_columns(table)
        self._columns = getattr(pipeline, "feature_names_in_", None)
        for step in (pipeline[0], *getattr(pipeline[0], "named_transformers_", {}).values()):
            if hasattr(step, "encode"):
                step.encode = "onehot-dense"  # sparse bins are faster, but cannot be converted
        types = [
            (name, (StringTensorType if x.dtype == object else FloatTensorType)([None, x.shape[1]]))
            for name, x in self._tensors(table[:1]).items()
        ]
        options = {id(pipeline[-1]): {"zipmap": False}}
        opsets = {"": 18, "ai.onnx.ml": 3}
        graph = convert_sklearn(pipeline, "peer", types, options=options, target_opset=opsets)
        self._session = session(graph)

    def job(self, table: Table) -> Job:
        return partial(self._session.run, None, self._tensors(table))

    def _tensors(self, table: Table) -> dict[str, np.ndarray]:
        if not self._strings:
            return {"x": np.ascontiguousarray(table, np.float32)}
        kinds = {name: object if name in self._strings else np.float32 for name in self._columns}
        return {name: table[[name]].to_numpy(kind) for name, kind in kinds.items()}


def script_cost(pipeline: Pipeline, data: Path, out: Path, runs: int) -> Cost:
    """A script that loads a pickled pipeline, and reads and writes CSV with polars."""
    saved = data.with_name("peer.pickle")
    saved.write_bytes(pickle.dumps(pipeline))
    return process_cost(
        sys.executable, "-Wignore", "-c", _PIPELINE_SCRIPT, saved, data, out, runs=runs
    )


def lleaves_cost(boosters: list, tables: list[np.ndarray], folder: Path) -> Cost:
    """A table's cost in the boosters, compiled beforehand, on the faster of one thread and all."""
    files = []
    for text in (booster.model_to_string().encode() for booster in boosters):
        files.append(folder / hashlib.sha256(text).hexdigest())
        files[-1].write_bytes(text)
    np.save(folder / "tables.npy", np.ascontiguousarray(tables))
    command = [LLEAVES_PYTHON, "-m", "benchmarks.lleaves_worker", folder / "tables.npy", *files]
    printed = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    return Cost(*map(float, printed.split()))


def duckdb_job(query: str, table: pd.DataFrame) -> Job:
    """The query over a table in DuckDB's own storage, planning included."""
    import duckdb

    connection = duckdb.connect(config={"threads": THREADS})
    connection.from_arrow(pa.table(table)).create("rows")
    return lambda: connection.execute(query).to_arrow_table()


class Jpmml:
    """A PMML document in JPMML-Evaluator, on one thread."""

    def __init__(self, document: str, table: pd.DataFrame) -> None:
        from jpmml_evaluator import make_evaluator

        self._evaluator = make_evaluator(document.encode(), backend="jpype", lax=True)
        warm_up = self.job(table[: 100_000 // table.shape[1]])
        for _ in range(5):  # lets the JVM compile it
            warm_up()

    def job(self, table: pd.DataFrame) -> Job:
        """The rows are pickled beforehand, but the JVM still has to read them."""
        from jpmml_evaluator import PythonEvaluatorUtil

        backend, evaluator = self._evaluator.backend, self._evaluator.javaEvaluator
        rows = backend.dumps({"columns": list(table), "data": [table[n].tolist() for n in table]})
        call = PythonEvaluatorUtil.JAVA_CLASS_NAME, "evaluateAll", evaluator, rows, None, 1
        return partial(backend.staticInvoke, *call)


def session(graph):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)
