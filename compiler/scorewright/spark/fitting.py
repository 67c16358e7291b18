"""Fits an additive model to a Spark data frame. Only sums over its rows reach the driver."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame

from scorewright.batches import Fitted, fit_shards
from scorewright_runtime import InputError

_PIECE_CELLS = 4_000_000


def fit(
    estimator: Fitted,
    frame: DataFrame,
    target: str,
    *,
    weight: str | None = None,
    fold: str | None = None,
) -> Fitted:
    """Fit naive Bayes, APM or a scorecard on the executors, as `scorewright.batches.fit` does.

    The frame is read up to six times, so persist it if it is costly or not the same each time.
    """
    if frame.isEmpty():
        raise InputError("there are no rows to fit")
    # Spark parses the names that it is given, so columns go by their positions.
    numbered = frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))
    packed = numbered.mapInArrow(_packed, "piece binary").rdd
    kept: list[RDD[Any]] = []
    try:
        tables = _Partitions(packed.map(partial(_unpacked, frame.columns)), kept)
        return fit_shards(estimator, tables, target, weight=weight, fold=fold)
    finally:
        for rdd in kept:
            rdd.unpersist()


class _Partitions:
    """An RDD as `Shards`. What it persists is noted in `kept`, to be released after the fit."""

    def __init__(self, rdd: RDD[Any], kept: list[RDD[Any]]) -> None:
        self._rdd, self._kept = rdd, kept

    def map(self, function: Callable[[Any], Any]) -> "_Partitions":
        return _Partitions(self._rdd.map(function), self._kept)

    def kept(self) -> "_Partitions":
        self._kept.append(self._rdd.persist(StorageLevel.MEMORY_AND_DISK))
        return self

    def reduce(self, combine: Callable[[Any, Any], Any]) -> Any:
        return self._rdd.reduce(combine)


def _packed(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Arrow's small batches in large pieces, each as one cell, which an RDD can hold."""

    def pack() -> pa.RecordBatch:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, waiting[0].schema) as stream:
            stream.write_table(pa.Table.from_batches(waiting).combine_chunks())
        waiting.clear()
        return pa.record_batch({"piece": [sink.getvalue().to_pybytes()]})

    waiting: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        waiting.append(batch)
        if sum(map(len, waiting)) * batch.num_columns >= _PIECE_CELLS:
            yield pack()
    if waiting:
        yield pack()


def _unpacked(names: list[str], row: Any) -> pa.Table:
    return pa.ipc.open_stream(row.piece).read_all().rename_columns(names)
