"""The additive methods against binned logistic regression, its ONNX graph, and LightGBM."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.data import numeric_table, public_names, public_table, string_columns
from benchmarks.engines import OwnGraph, PeerGraph
from benchmarks.results import Comparison, Results, against_goals, compare
from benchmarks.timing import seconds
from scorewright import AdjustedProbability, NaiveBayesScore, Scorecard


def results() -> Iterator[Results]:
    yield against_goals("The additive methods", comparisons())


def comparisons() -> Iterator[Comparison]:
    x, y = numeric_table(100_000)
    yield from scoring("20 numbers", x, y, batch_goal=20)
    yield from fitting("20 numbers", *numeric_table(1_000_000))
    fits = [partial(peers.Optbinning(threads).fit, x, y) for threads in {1, peers.THREADS}]
    job, ours = "20 numbers: fit a scorecard to 100,000 rows", partial(Scorecard().fit, x, y)
    yield compare(job, "optbinning", ours, min(fits, key=seconds), 10)
    if "adult" in public_names("binary"):
        frame, y = public_table("adult")
        # The peer's graph has no other way to say that a string is missing.
        yield from scoring("Adult", frame.fillna(""), y, batch_goal=10)
        yield from fitting(
            "Adult", frame.astype(dict.fromkeys(string_columns(frame), "category")), y
        )


def scoring(name: str, table: peers.Table, y: np.ndarray, batch_goal: int) -> Iterator[Comparison]:
    model = AdjustedProbability().fit(table, y).model_
    pipeline, first = peers.binned(model, table).fit(table, y), table[:1]
    row = pd.DataFrame(first, columns=model.program.input_names).iloc[0].to_dict()
    batch, single = f"{name}: score {len(table):,} rows", f"{name}: score one row"
    for job, ours, rows, goal in (
        (batch, partial(model.score, table), table, batch_goal),
        (single, partial(model.score_row, row), first, 50),
    ):
        yield compare(job, "pipeline", ours, partial(pipeline.predict_proba, rows), goal)
    theirs = PeerGraph(pipeline, table)
    for job, layout, rows, goal in ((batch, "columns", table, 2.5), (single, "matrix", first, 2)):
        ours = OwnGraph(model, layout).job(rows)
        yield compare(f"{job} in onnxruntime", "skl2onnx", ours, theirs.job(rows), goal)


def fitting(name: str, table: peers.Table, y: np.ndarray) -> Iterator[Comparison]:
    theirs = seconds(partial(peers.lightgbm().fit, table, y))
    for method in (AdjustedProbability, NaiveBayesScore):
        job, ours = (
            f"{name}: fit {len(y):,} rows by {method.method}",
            partial(method().fit, table, y),
        )
        yield Comparison(job, "LightGBM", seconds(ours), theirs, 2)
