"""Every method through every interface, on three shapes of table, beside the fastest peer."""

import pickle
import sys
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx.common import data_types
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from benchmarks.additive import DENSE, binned_regression, converted
from benchmarks.data import numeric_table
from benchmarks.scale import run, scorewright
from benchmarks.timing import THREADS, duration, onnx_session, seconds
from scorewright import to_onnx, to_pmml, to_sql
from scorewright.methods import ESTIMATOR_NAMES, estimator_class
from scorewright.verifier.engines import ENGINES
from scorewright_runtime.description import Table

FITTED_ROWS = 20_000
# Columns, how many of them are strings, and the most rows: a wide table has fewer.
SHAPES = {"narrow": (20, 0, 1_000_000), "strings": (20, 16, 1_000_000), "wide": (500, 0, 40_000)}
PEER_SCRIPT = (
    "import pickle, sys, pandas as pd; model = pickle.load(open(sys.argv[1], 'rb'));"
    "pd.DataFrame(model.predict_proba(pd.read_csv(sys.argv[2]))).to_csv(sys.argv[3], index=False)"
)


def generated(rows: int, columns: int, strings: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    x, y = numeric_table(rows, columns, seed)
    frame, levels = (
        pd.DataFrame(x.round(4)).add_prefix("x"),
        pa.array([f"level {n}" for n in range(12)]),
    )
    for name in frame.columns[:strings]:
        frame[name] = levels.take(np.digitize(frame[name], np.linspace(-2, 3, 11))).to_pandas()
    return frame, y


class Peers:
    """The peers, fitted to one table. Each scores it in the form that it is fastest on."""

    def __init__(self, frame: pd.DataFrame, y: np.ndarray, apm) -> None:
        self.strings = list(frame.select_dtypes(exclude="number"))
        self.pipeline = binned_regression(apm.model_, frame)
        self.booster = LGBMClassifier(n_jobs=THREADS, verbose=-1)
        self.tree = DecisionTreeClassifier(max_leaf_nodes=24)
        self.types = {name: pd.CategoricalDtype(frame[name].unique()) for name in self.strings}
        self.fit_seconds = {
            "pipeline": seconds(lambda: self.pipeline.fit(frame, y)),
            "LightGBM": seconds(lambda: self.booster.fit(self.matrix(frame), y)),
            "tree": seconds(lambda: self.tree.fit(self.matrix(frame), y)),
        }
        dense = binned_regression(apm.model_, frame, DENSE)
        if self.strings:
            kinds = dict.fromkeys(frame, data_types.FloatTensorType)
            kinds |= dict.fromkeys(self.strings, data_types.StringTensorType)
            inputs = [(name, kind([None, 1])) for name, kind in kinds.items()]
            self.sessions = {"skl2onnx": converted(dense.fit(frame, y), inputs)}
        else:
            shape = [None, frame.shape[1]]
            inputs = [("x", data_types.FloatTensorType(shape))]
            boosted = convert_lightgbm(
                self.booster, "peer", [("x", FloatTensorType(shape))], zipmap=False
            )
            self.sessions = {
                "skl2onnx": converted(dense.fit(self.matrix(frame), y), inputs),
                "onnxmltools": onnx_session(boosted),
                "tree": converted(make_pipeline(self.tree), inputs),
            }

    def matrix(self, frame: pd.DataFrame) -> np.ndarray:
        codes = {name: frame[name].astype(kind).cat.codes for name, kind in self.types.items()}
        return (frame.assign(**codes) if codes else frame).to_numpy(np.float64)

    def in_python(self, frame: pd.DataFrame) -> dict[str, Callable]:
        return {
            "pipeline": lambda: self.pipeline.predict_proba(frame),
            "LightGBM": lambda: self.booster.booster_.predict(self.matrix(frame)),
            "tree": lambda: self.tree.predict_proba(self.matrix(frame)),
        }

    def in_onnxruntime(self, frame: pd.DataFrame) -> dict[str, Callable]:
        if self.strings:
            feed = {
                n: frame[[n]].to_numpy(object if n in self.strings else np.float32) for n in frame
            }
        else:
            feed = {"x": np.ascontiguousarray(frame, np.float32)}
        return {name: partial(session.run, None, feed) for name, session in self.sessions.items()}


def measured(job: Callable) -> tuple[float, float]:
    """Seconds, and the peak megabytes that Python and NumPy allocate."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds(job), peak / 1e6


def onnx_job(fitted, frame: pd.DataFrame, strings: list[str]) -> Callable:
    """With matrices for one row, and with named columns for more."""
    if len(frame) > 1:
        session = onnx_session(to_onnx(fitted))
        names = [item.name for item in session.get_inputs()]
        feed = {name: np.ascontiguousarray(frame[name].to_numpy()) for name in names}
    else:
        session = onnx_session(to_onnx(fitted, inputs="matrix"))
        matrices = {"numbers": frame.drop(columns=strings), "strings": frame[strings]}
        feed = {
            item.name: matrices["strings" if "string" in item.type else "numbers"].to_numpy()
            for item in session.get_inputs()
        }
    return partial(session.run, None, feed)


def lines_of(shape: tuple[int, int, int], folder: Path) -> Iterator[tuple]:
    columns, strings, most_rows = shape
    frame, y = generated(FITTED_ROWS, columns, strings, seed=0)
    months = np.column_stack(
        [y ^ (np.random.default_rng(n).random(len(y)) < 0.1) for n in range(5)]
    )
    fitted = {method: estimator_class(method)() for method in ESTIMATOR_NAMES}
    fits = [
        seconds(partial(e.fit, frame, months if m == "sequence" else y)) for m, e in fitted.items()
    ]
    peers = Peers(frame, y, fitted["apm"])
    yield line(
        "fit",
        len(frame),
        [(s, None) for s in fits],
        {n: (s, None) for n, s in peers.fit_seconds.items()},
    )

    (folder / "peer.pickle").write_bytes(pickle.dumps(peers.pipeline))
    for method, estimator in fitted.items():
        estimator.model_.save(folder / f"{method}.json")
        (folder / f"{method}.pmml").write_text(to_pmml(estimator), encoding="utf-8")
        (folder / f"{method}.sql").write_text(to_sql(estimator), encoding="utf-8")
    engines = [
        e for e in ENGINES if e.name.startswith(("JPMML", "DuckDB")) and not e.why_unavailable()
    ]
    for count in (1, 1_000, most_rows):
        rows = generated(count, columns, strings, seed=1)[0]
        theirs = {name: measured(job) for name, job in peers.in_python(rows).items()}
        estimators = fitted.values()
        yield line(
            "estimator",
            count,
            [measured(partial(e.predict_proba, rows)) for e in estimators],
            theirs,
        )
        yield line(
            "runtime", count, [measured(partial(e.model_.score, rows)) for e in estimators], theirs
        )
        if count == 1:
            row = rows.iloc[0].to_dict()
            yield line(
                "score_row",
                1,
                [measured(partial(e.model_.score_row, row)) for e in estimators],
                theirs,
            )
        ours = [(seconds(onnx_job(e, rows, peers.strings)), None) for e in estimators]
        theirs = {name: (seconds(job), None) for name, job in peers.in_onnxruntime(rows).items()}
        yield line("onnxruntime", count, ours, theirs)

        data, out = folder / "rows.csv", folder / "scores.csv"
        table = pa.Table.from_pandas(rows)
        pa.csv.write_csv(table, data)
        ours = [scorewright("score", folder / f"{m}.json", data, "--out", out) for m in fitted]
        script = run(sys.executable, "-c", PEER_SCRIPT, folder / "peer.pickle", data, out)
        yield line("command line", count, ours, {"pipeline script": script})
        for engine in engines:
            if count <= 1_000 or engine.suffix == ".sql":
                runners = (
                    engine.load(folder / (m + engine.suffix), e.model_.program)
                    for m, e in fitted.items()
                )
                yield line(
                    engine.name, count, [(seconds(partial(r, table)), None) for r in runners], {}
                )


def line(interface: str, rows: int, ours: list[tuple], theirs: dict[str, tuple]) -> tuple:
    def text(result: tuple) -> str:
        return duration(result[0]) + (f", {result[1]:.0f} MB" if (result[1] or 0) >= 1 else "")

    peers = "; ".join(
        f"{n} {text(r)}" for n, r in sorted(theirs.items(), key=lambda item: item[1][0])
    )
    return interface, f"{rows:,}", *map(text, ours), peers


def tables() -> Iterator[Table]:
    warnings.simplefilter("ignore")
    for name, shape in SHAPES.items():
        with TemporaryDirectory() as folder:
            title = f"{name}: {shape[0]} columns, {shape[1]} of them strings"
            header = ("interface", "rows", *ESTIMATOR_NAMES, "peers, fastest first")
            yield Table(title, header, tuple(lines_of(shape, Path(folder))))
