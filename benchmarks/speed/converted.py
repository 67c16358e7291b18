"""Converted tree ensembles beside their own libraries, lleaves and onnxruntime."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxmltools
import skl2onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

from benchmarks import engines
from benchmarks.results import Comparison, Results, against_goals
from benchmarks.timing import THREADS, cost
from scorewright import convert, to_onnx, to_pmml, to_sql, verify

ROWS = 100_000
SHAPES = ((100, 31, 20), (100, 31, 100), (500, 63, 20))  # trees, leaves, columns


def results() -> Iterator[Results]:
    with TemporaryDirectory() as folder:
        yield against_goals("Converted models", comparisons(Path(folder)))


def comparisons(folder: Path) -> Iterator[Comparison]:
    for trees, leaves, columns in SHAPES:
        x, y = _table(20_000, columns, seed=0)
        lightgbm = LGBMClassifier(n_estimators=trees, num_leaves=leaves, verbose=-1)
        xgboost = XGBClassifier(
            n_estimators=trees, max_leaves=leaves, max_depth=0, grow_policy="lossguide"
        )
        for source in (lightgbm, xgboost):
            shape = f"{type(source).__name__}, {trees} x {leaves} leaves, {columns} columns"
            goals = (4 if columns < 100 else 3), (2 if trees >= 500 else None)
            yield from _scoring(source.fit(x, y), shape, goals, folder)
    forest = RandomForestClassifier(20, n_jobs=THREADS, random_state=0).fit(*_table(30_000, 20, 0))
    yield from _scoring(forest, "a forest of 20 deep trees", (4, None), folder)
    yield from _compiling(folder)


def _scoring(source, shape: str, goals: tuple, folder: Path) -> Iterator[Comparison]:
    """Each ratio is against the fastest peer. Peers in onnxruntime get float32 beforehand."""
    model, rows = convert(source), _table(ROWS, source.n_features_in_, seed=1)[0]
    theirs, ours = engines.session(inexact_graph(source)), engines.OwnGraph(model, "matrix")
    own_library, name = source.predict_proba, theirs.get_inputs()[0].name
    if isinstance(source, XGBClassifier):
        own_library = source.get_booster().inplace_predict
    # Given one row again and again, a processor would learn every branch that it takes.
    for tables, goal in zip(([rows], np.split(rows[:200], 200)), goals, strict=True):
        feeds = [{name: table.astype(np.float32)} for table in tables]
        peers = {
            "its own library": _seconds_each(own_library, tables),
            "onnxruntime": _seconds_each(partial(theirs.run, None), feeds),
        }
        if engines.LLEAVES_PYTHON and isinstance(source, LGBMClassifier):
            peers["lleaves"] = engines.lleaves_cost([source.booster_], tables, folder).seconds
        size = f"{len(rows):,} rows" if len(tables) == 1 else "one row"
        job, fastest = f"score {size}: {shape}", min(peers, key=peers.get)
        yield Comparison(job, fastest, _seconds_each(model.score, tables), peers[fastest], goal)
        if len(tables) == 1:
            exact, inexact = cost(ours.job(rows)).seconds, peers["onnxruntime"]
            yield Comparison(f"ONNX: {shape}", "an inexact graph", exact, inexact, 1 / 1.15)


def _seconds_each(score, tables: list) -> float:
    return cost(lambda: list(map(score, tables))).seconds / len(tables)


def _compiling(folder: Path) -> Iterator[Comparison]:
    source = LGBMClassifier(n_estimators=1_000, verbose=-1).fit(*_table(20_000, 20, seed=0))
    inexact = cost(partial(inexact_graph, source)).seconds
    for export in (to_onnx, to_pmml, to_sql):
        ours = cost(lambda export=export: export(convert(source))).seconds
        yield Comparison(f"convert 1,000 trees, {export.__name__}", "onnxmltools", ours, inexact)
    model = convert(source)
    (path := folder / "model.onnx").write_bytes(to_onnx(model).SerializeToString())
    verifying = cost(partial(verify, model, path)).seconds
    yield Comparison("verify them in onnxruntime", "onnxmltools, converting", verifying, inexact)


def inexact_graph(source):
    types = [("x", FloatTensorType([None, source.n_features_in_]))]
    if isinstance(source, LGBMClassifier):
        return onnxmltools.convert_lightgbm(source, initial_types=types, zipmap=False)
    if isinstance(source, XGBClassifier):
        return onnxmltools.convert_xgboost(source, initial_types=types)
    example = np.zeros((1, source.n_features_in_), dtype=np.float32)
    return skl2onnx.to_onnx(source, example, options={"zipmap": False})


def _table(rows: int, columns: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Every column carries some signal, and neighbours interact."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    signal = (np.sin(x) + x * np.roll(x, 1, axis=1)).sum(axis=1) * 2 / columns**0.5
    return x, (signal + random.logistic(size=rows) > 0).astype(np.int64)
