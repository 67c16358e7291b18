"""Scoring in local Spark, against a pandas UDF around binned logistic regression."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql.functions import pandas_udf
from pyspark.sql.types import DoubleType

from benchmarks import peers
from benchmarks.data import numeric_table
from benchmarks.results import Comparison, Results, against_goals
from benchmarks.timing import THREADS, seconds
from scorewright import AdjustedProbability
from scorewright.spark import score
from tests.servers import local_spark

ROWS = 2_000_000
TRAINING_ROWS = 100_000
PEER = "pandas UDF, scikit-learn pipeline"


def results() -> Iterator[Results]:
    yield against_goals("Spark", comparisons())


def comparisons() -> Iterator[Comparison]:
    x, y = numeric_table(ROWS)
    model = AdjustedProbability().fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS]).model_
    names = model.program.input_names
    table = pd.DataFrame(x, columns=names)
    pipeline = peers.binned(model, table).fit(x[:TRAINING_ROWS], y[:TRAINING_ROWS])

    @pandas_udf(DoubleType())
    def peer(*columns: pd.Series) -> pd.Series:
        return pd.Series(pipeline.predict_proba(pd.concat(columns, axis=1).to_numpy())[:, 1])

    with TemporaryDirectory() as folder, local_spark(folder, THREADS) as spark:
        path = Path(folder, "rows.parquet")
        table.to_parquet(path, row_group_size=ROWS // (8 * THREADS))
        rows = spark.read.parquet(str(path))
        ours, theirs = warm_seconds(score(model, rows)), warm_seconds(rows.select(peer(*names)))
    yield Comparison(f"20 numbers: score {ROWS:,} rows of Parquet", PEER, ours, theirs, goal=2)


def warm_seconds(frame: DataFrame) -> float:
    """The time to compute every column, once the Python workers have started."""
    compute = partial(frame.write.format("noop").save, mode="overwrite")
    compute()
    return seconds(compute)
