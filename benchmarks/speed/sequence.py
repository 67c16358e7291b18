"""AdaBoostSeq against chains of as many boosted stumps, on ten positions and 20 columns."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from sklearn.ensemble import AdaBoostClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.pipeline import make_pipeline

from benchmarks import peers
from benchmarks.data import repayments
from benchmarks.engines import OwnGraph, PeerGraph
from benchmarks.quality.sequence_errors import PUBLISHED_ROWS, ROUNDS, published
from benchmarks.results import Comparison, Results, against_goals, compare
from benchmarks.timing import seconds


def results() -> Iterator[Results]:
    yield against_goals("Sequences", comparisons())


def comparisons() -> Iterator[Comparison]:
    ours, adaboost = published(), ClassifierChain(AdaBoostClassifier(n_estimators=ROUNDS))
    lightgbm = ClassifierChain(peers.lightgbm(num_leaves=2, n_estimators=ROUNDS))
    for count, name, peer, goal in (
        (100_000, "LightGBM", lightgbm, 2),
        (PUBLISHED_ROWS, "LightGBM", lightgbm, 2),
        (PUBLISHED_ROWS, "AdaBoost", adaboost, 30),
    ):
        fits = (partial(side.fit, *repayments(count)) for side in (ours, peer))
        yield compare(f"fit {ROUNDS} stumps to {count:,} rows", name, *fits, goal)

    rows = repayments(20_000, seed=1)[0]
    scorings = (partial(side.predict_proba, rows) for side in (ours, adaboost))
    yield compare("score 20,000 rows", "AdaBoost", *scorings, 50)
    # Each peer is handed its earlier labels ready made, so joining the ten costs it nothing.
    extended = np.hstack([rows, adaboost.predict(rows)])
    inputs = [extended[:, : model.n_features_in_] for model in adaboost.estimators_]
    graphs = list(map(PeerGraph, map(make_pipeline, adaboost.estimators_), inputs))
    for job, count in (("score 20,000 rows", len(rows)), ("score one row", 1)):
        own = seconds(OwnGraph(ours.model_, "matrix").job(rows[:count]))
        theirs = sum(seconds(g.job(x[:count])) for g, x in zip(graphs, inputs, strict=True))
        yield Comparison(f"{job} in onnxruntime", "ten skl2onnx graphs", own, theirs, 5)
