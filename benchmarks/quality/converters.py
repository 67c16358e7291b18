"""How many rows take another branch after skl2onnx, onnxmltools and scorewright."""

from collections.abc import Iterator

import numpy as np
import onnx
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from benchmarks import engines
from benchmarks.data import public_names, public_table
from benchmarks.results import Results
from benchmarks.speed.converted import inexact_graph
from scorewright import convert, to_onnx
from scorewright_runtime.ir.nodes import Cut

# Far above the rounding of float32 sums, so only another leaf can cause it.
MIN_DIFFERENCE = 1e-4
BOUNDARY_ROWS = 5_000
_SOURCES = {
    "LightGBM, onnxmltools": lambda: LGBMClassifier(n_estimators=50, verbose=-1, n_jobs=1),
    "XGBoost, onnxmltools": lambda: XGBClassifier(n_estimators=50, n_jobs=1),
    "random forest, skl2onnx": lambda: RandomForestClassifier(20, max_depth=10, random_state=0),
}


def results() -> Iterator[Results]:
    header = ("table", "source and converter", "rows: theirs", "ours", "boundaries: theirs", "ours")
    yield Results("Rows on another branch", header, _lines())


def _lines() -> Iterator[tuple[str, ...]]:
    for name, x, y in _tables():
        for title, make in _SOURCES.items():
            source = make().fit(x, y)
            model = convert(source)
            graphs = inexact_graph(source), to_onnx(model, inputs="matrix")
            shares = (
                _share_moved(source, graph, rows)
                for rows in (x, _on_boundaries(model, x))
                for graph in graphs
            )
            yield name, title, *map("{:.1%}".format, shares)


def _tables() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    random = np.random.default_rng(0)
    recorded = random.normal(size=(5_000, 8)).round(1)
    y = (recorded[:, :4].sum(axis=1) + random.logistic(size=len(recorded)) > 0).astype(int)
    yield "recorded decimals", recorded, y
    yield "differences of decimals", recorded[:, :4] - recorded[:, 4:], y
    for name in ("hmeq", "spambase"):
        if name in public_names("binary"):
            table, outcome = public_table(name)
            x = table.select_dtypes("number").to_numpy(float)
            yield name, x, np.unique(outcome, return_inverse=True)[1]


def _on_boundaries(model, x: np.ndarray) -> np.ndarray:
    """Real rows with one number moved to a cut, or to the float64 below it."""
    random, names = np.random.default_rng(0), model.program.input_names
    cuts = [node for node in model.program.nodes if isinstance(node, Cut)]
    edges = np.array([(names.index(cut.column), edge) for cut in cuts for edge in cut.edges])
    columns, values = random.choice(edges[np.abs(edges[:, 1]) < 1e30], BOUNDARY_ROWS).T
    values[::2] = np.nextafter(values[::2], -np.inf)
    rows = random.choice(x, BOUNDARY_ROWS)
    rows[np.arange(BOUNDARY_ROWS), columns.astype(int)] = values
    return rows


def _share_moved(source, graph: onnx.ModelProto, rows: np.ndarray) -> float:
    session = engines.session(graph)
    [given] = session.get_inputs()
    numbers = rows if "double" in given.type else rows.astype(np.float32)
    [probabilities] = session.run(["probabilities"], {given.name: numbers})
    return np.mean(np.abs(probabilities - source.predict_proba(rows))[:, 1] > MIN_DIFFERENCE)
