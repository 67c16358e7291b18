"""Re-sampling trees against LightGBM's defaults: fitting, the runtime and onnxruntime."""

from collections.abc import Iterator

import numpy as np
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType

import scorewright
from benchmarks.data import numeric_table
from benchmarks.timing import THREADS, Comparison, compare, onnx_session, seconds
from scorewright import ProbabilityResampling

FITTED_ROWS = 1_000_000
SCORED_ROWS = 100_000


def comparisons() -> Iterator[Comparison]:
    x, y = numeric_table(FITTED_ROWS)
    peer = LGBMClassifier(n_jobs=THREADS, verbose=-1)
    single, bagged = ProbabilityResampling(bags=1), ProbabilityResampling()
    peer_fit = seconds(lambda: peer.fit(x, y))
    shape = f"{FITTED_ROWS:,} x {x.shape[1]}"
    for name, ours, goal in (("one tree", single, 3), ("ten bags", bagged, 1)):
        fit = seconds(lambda ours=ours: ours.fit(x, y))
        yield Comparison(f"fit {name}, {shape}", "LightGBM", fit, peer_fit, goal)

    rows = numeric_table(SCORED_ROWS, seed=1)[0]
    job = f"score ten bags, {SCORED_ROWS:,} rows"
    yield compare(
        job, "LightGBM", lambda: bagged.predict_proba(rows), lambda: peer.booster_.predict(rows), 10
    )

    own_session = onnx_session(scorewright.to_onnx(bagged, inputs="matrix"))
    own_feed = {own_session.get_inputs()[0].name: rows}
    types = [("rows", FloatTensorType([None, rows.shape[1]]))]
    peer_session = onnx_session(convert_lightgbm(peer, initial_types=types, zipmap=False))
    peer_feed = {"rows": rows.astype(np.float32)}
    yield compare(
        f"{job}, onnxruntime",
        "onnxmltools",
        lambda: own_session.run(["probabilities"], own_feed),
        lambda: peer_session.run(["probabilities"], peer_feed),
        2,
    )
