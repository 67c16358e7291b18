"""The additive methods against binned logistic regression, its ONNX graph, and LightGBM."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder

from benchmarks.data import numeric_table, public_index, public_table
from benchmarks.timing import THREADS, Comparison, compare, onnx_session, seconds
from scorewright import AdjustedProbability, NaiveBayesScore, to_onnx
from scorewright_runtime import Model
from scorewright_runtime.nodes import Cut

DENSE = "onehot-dense"  # slower in scikit-learn, but the only form that converts to ONNX
PIPELINE, CONVERTED = "scikit-learn pipeline", "skl2onnx"


def comparisons() -> Iterator[Comparison]:
    yield from scoring_numbers()
    if "adult" in public_index():
        yield from scoring_adult()
    yield from fitting()


def binned_regression(model: Model, frame: pd.DataFrame, encode: str = "onehot") -> Pipeline:
    """The peer, with as many bins in each number column as our model has."""
    sizes = {n.column: len(n.edges) + 1 for n in model.program.nodes if isinstance(n, Cut)}
    numbers, strings = (
        list(frame.select_dtypes(**{side: "number"})) for side in ("include", "exclude")
    )
    # Quantiles coincide in a column of mostly zeros, and the peer would then drop those bins.
    counts = [max(sizes.get(name, 0), 2) for name in numbers]
    bins = KBinsDiscretizer(counts, encode=encode, strategy="uniform")
    if strings:
        levels = OneHotEncoder(handle_unknown="ignore")
        bins = ColumnTransformer([("numbers", bins, numbers), ("strings", levels, strings)])
    return make_pipeline(bins, LogisticRegression(max_iter=300))


def converted(pipeline: Pipeline, inputs: list):
    options = {id(pipeline[-1]): {"zipmap": False}}
    return onnx_session(convert_sklearn(pipeline, initial_types=inputs, options=options))


def scoring_numbers() -> Iterator[Comparison]:
    x, y = numeric_table(100_000)
    model = AdjustedProbability().fit(x, y).model_
    names = [column.name for column in model.program.inputs]
    frame = pd.DataFrame(x, columns=names)
    peer, dense = (binned_regression(model, frame, form).fit(x, y) for form in ("onehot", DENSE))
    row = dict(zip(names, x[0].tolist(), strict=True))
    job = "20 numbers: score {}".format
    yield compare(
        job("100,000 rows"), PIPELINE, lambda: model.score(x), lambda: peer.predict_proba(x), 20
    )
    yield compare(
        job("one row"),
        PIPELINE,
        lambda: model.score_row(row),
        lambda: peer.predict_proba(x[:1]),
        50,
    )
    theirs, narrow = converted(dense, [("x", FloatTensorType([None, 20]))]), x.astype(np.float32)
    named = dict(zip(names, x.T.copy(), strict=True))
    by_name, by_matrix = (onnx_session(to_onnx(model, inputs=i)) for i in ("columns", "matrix"))
    matrix = by_matrix.get_inputs()[0].name
    for what, ours, feed, rows, goal in (
        ("100,000 rows", by_name, named, len(x), 2.5),
        ("100,000 rows, matrix input", by_matrix, {matrix: x}, len(x), 2.5),
        ("one row, matrix input", by_matrix, {matrix: x[:1]}, 1, 2),
    ):
        yield _in_onnxruntime(f"20 numbers: {what}", ours, feed, theirs, {"x": narrow[:rows]}, goal)


def scoring_adult() -> Iterator[Comparison]:
    frame, y = public_table("adult")
    strings = list(frame.select_dtypes(exclude="number"))
    numbers = [name for name in frame if name not in strings]
    frame = frame.fillna("")  # the peer's graph has no other way to say that a string is missing
    model = AdjustedProbability().fit(frame, y).model_
    peer, dense = (
        binned_regression(model, frame, form).fit(frame, y) for form in ("onehot", DENSE)
    )
    row, first = frame.iloc[0].to_dict(), frame[:1]
    job = "Adult: score {}".format
    yield compare(
        job("48,842 rows"),
        PIPELINE,
        lambda: model.score(frame),
        lambda: peer.predict_proba(frame),
        10,
    )
    yield compare(
        job("one row"),
        PIPELINE,
        lambda: model.score_row(row),
        lambda: peer.predict_proba(first),
        50,
    )
    kinds = {name: StringTensorType if name in strings else FloatTensorType for name in frame}
    theirs = converted(dense, [(name, kind([None, 1])) for name, kind in kinds.items()])

    def array(table: pd.DataFrame | pd.Series, is_text: bool, number: type) -> np.ndarray:
        return np.ascontiguousarray(table.to_numpy(object if is_text else number))

    their_feed = {name: array(frame[[name]], name in strings, np.float32) for name in frame}
    named = {name: array(frame[name], name in strings, np.float64) for name in frame}
    ours = onnx_session(to_onnx(model))
    yield _in_onnxruntime("Adult: 48,842 rows", ours, named, theirs, their_feed, 2.5)
    ours = onnx_session(to_onnx(model, inputs="matrix"))
    feed = {
        "numbers": array(first[numbers], False, float),
        "strings": array(first[strings], True, float),
    }
    their_feed = {name: column[:1] for name, column in their_feed.items()}
    yield _in_onnxruntime("Adult: one row, matrix inputs", ours, feed, theirs, their_feed, 2)


def _in_onnxruntime(job, ours, our_feed, theirs, their_feed, goal) -> Comparison:
    runs = lambda: ours.run(None, our_feed), lambda: theirs.run(None, their_feed)
    return compare(f"{job}, in onnxruntime", CONVERTED, *runs, goal)


def fitting() -> Iterator[Comparison]:
    tables = {"20 numbers: fit 1,000,000 rows": (*numeric_table(1_000_000), 2)}
    if "adult" in public_index():
        frame, y = public_table("adult")
        levels = dict.fromkeys(frame.select_dtypes(exclude="number"), "category")
        tables["Adult: fit 48,842 rows"] = (frame.astype(levels), y, None)
    for job, (x, y, goal) in tables.items():
        theirs = seconds(lambda x=x, y=y: LGBMClassifier(n_jobs=THREADS, verbose=-1).fit(x, y))
        for method in (AdjustedProbability, NaiveBayesScore):
            ours = seconds(lambda x=x, y=y, method=method: method().fit(x, y))
            yield Comparison(f"{job} by {method.method}", "LightGBM", ours, theirs, goal)
