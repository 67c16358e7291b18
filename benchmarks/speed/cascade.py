"""Cascade boosting against scikit-learn's tree of as many leaves as the list has rules."""

from collections.abc import Iterator
from functools import partial

from sklearn.pipeline import make_pipeline

from benchmarks import peers
from benchmarks.data import numeric_table
from benchmarks.engines import OwnGraph, PeerGraph
from benchmarks.results import Comparison, Results, against_goals, compare
from benchmarks.timing import seconds
from scorewright import CascadeBoosting


def results() -> Iterator[Results]:
    yield against_goals("Decision lists", comparisons())


def comparisons() -> Iterator[Comparison]:
    training, ours = numeric_table(1_000_000), CascadeBoosting()
    fit, rules = seconds(partial(ours.fit, *training)), len(ours.rules_.rows)
    tree = peers.tree(rules)
    job = f"fit {rules} rules to 1,000,000 rows"
    yield Comparison(job, "tree", fit, seconds(partial(tree.fit, *training)), 2)

    rows, job = numeric_table(100_000, seed=1)[0], "score 100,000 rows"
    yield compare(job, "tree", *(partial(side.predict_proba, rows) for side in (ours, tree)), 2)
    theirs = PeerGraph(make_pipeline(tree), rows)
    for job, layout, some, goal in (
        ("score 100,000 rows", "columns", rows, 1.5),
        ("score one row", "matrix", rows[:1], 1 / 3),
    ):
        own = OwnGraph(ours.model_, layout).job(some)
        yield compare(f"{job} in onnxruntime", "skl2onnx", own, theirs.job(some), goal)
