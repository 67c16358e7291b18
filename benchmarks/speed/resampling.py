"""Re-sampling trees against LightGBM's defaults: fitting, the runtime and onnxruntime."""

from collections.abc import Iterator
from functools import partial

from sklearn.pipeline import make_pipeline

from benchmarks import peers
from benchmarks.data import numeric_table
from benchmarks.engines import OwnGraph, PeerGraph
from benchmarks.results import Comparison, Results, against_goals, compare
from benchmarks.timing import seconds
from scorewright import ProbabilityResampling


def results() -> Iterator[Results]:
    yield against_goals("Re-sampling trees", comparisons())


def comparisons() -> Iterator[Comparison]:
    training, peer, bagged = numeric_table(1_000_000), peers.lightgbm(), ProbabilityResampling()
    peer_fit = seconds(partial(peer.fit, *training))
    for name, ours, goal in (
        ("one tree", ProbabilityResampling(bags=1), 3),
        ("ten bags", bagged, 1),
    ):
        fit = seconds(partial(ours.fit, *training))
        yield Comparison(f"fit {name} to 1,000,000 rows", "LightGBM", fit, peer_fit, goal)

    rows, job = numeric_table(100_000, seed=1)[0], "score 100,000 rows by ten bags"
    in_python = partial(bagged.predict_proba, rows), partial(peer.booster_.predict, rows)
    yield compare(job, "LightGBM", *in_python, 10)
    graphs = OwnGraph(bagged.model_, "matrix"), PeerGraph(make_pipeline(peer), rows)
    yield compare(f"{job} in onnxruntime", "onnxmltools", *(g.job(rows) for g in graphs), 2)
