"""Fits and scores Spark data frames. Needs the `spark` extra, and scorewright on every executor."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame, functions, types

from scorewright.backends.columns import type_of
from scorewright.batches import Fitted, Roles, fit_shards
from scorewright.ir.model import model_of
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.program import Input, LabelOutput

_PIECE_CELLS = 4_000_000


def fit(
    estimator: Fitted,
    frame: DataFrame,
    target: str,
    *,
    weight: str | None = None,
    fold: str | None = None,
    exposure: str | None = None,
) -> Fitted:
    """Fit an additive estimator or a scorecard on the executors, as `scorewright.batches.fit` does.

    The frame is read up to six times, so persist it if it is costly or not the same each time.
    """
    if frame.isEmpty():
        raise InputError("there are no rows to fit")
    packed = _numbered(frame).mapInArrow(_packed, "piece binary").rdd
    kept: list[RDD[Any]] = []
    try:
        tables = _Partitions(packed.map(partial(_unpacked, frame.columns)), kept)
        return fit_shards(estimator, tables, Roles(target, weight, fold, exposure))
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


_LABEL_TYPES = {
    bool: types.BooleanType(),
    int: types.LongType(),
    float: types.DoubleType(),
    str: types.StringType(),
}
_TYPES_OF_KIND = {
    "number": (types.NumericType, types.BooleanType, types.NullType),
    "string": (types.StringType, types.NullType),
}


def score(model: Any, frame: DataFrame, keep: Sequence[str] = ()) -> DataFrame:
    """The `keep` columns of `frame` and the outputs of a model or a fitted estimator.

    Columns are matched by their exact names. As usual in Spark, no row is read until it is needed.
    """
    program = model_of(model).program
    kept = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
    outputs = [output.name for output in program.outputs]
    for name in kept:
        if name.casefold() in map(str.casefold, outputs):
            raise InputError(f"cannot keep column {name!r}: an output has that name")
    absent = program.optional_inputs.difference(frame.columns)
    read = [column for column in program.used_inputs if column.name not in absent]
    for column in read:
        _check_kind(frame, column)
    sent = list(dict.fromkeys([*kept, *(column.name for column in read)]))
    numbered = _numbered(frame)
    columns = [numbered[_position(frame, name)] for name in sent]
    rows = numbered.select(*columns or [functions.lit(0).alias("c")])
    schema = types.StructType(rows.schema.fields[: len(kept)])
    for number, output in enumerate(program.outputs):
        schema.add(f"output{number}", _LABEL_TYPES[type_of(output)])
    work = partial(_score_batches, Model(program).to_json(), sent, len(kept), schema.names)
    return rows.mapInArrow(work, schema).toDF(*kept, *outputs)


def _numbered(frame: DataFrame) -> DataFrame:
    """The frame with its columns named by position, as Spark parses the names that it is given."""
    return frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))


def _position(frame: DataFrame, name: str) -> int:
    copies = frame.columns.count(name)
    if copies != 1:
        raise InputError(f"column {name!r} is {'repeated' if copies else 'missing'}")
    return frame.columns.index(name)


def _check_kind(frame: DataFrame, column: Input) -> None:
    given = frame.schema[_position(frame, column.name)].dataType
    if not isinstance(given, _TYPES_OF_KIND[column.kind]):
        raise InputError(
            f"column {column.name!r} has the type {given.simpleString()}, "
            f"but the model needs {column.kind}s"
        )


def _score_batches(
    model_file: bytes,
    sent: list[str],
    kept: int,
    returned: list[str],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    model = _loaded(model_file)
    outputs = model.program.outputs
    labels = {o.name: pa.array(o.labels) for o in outputs if isinstance(o, LabelOutput)}
    for batch in batches:
        # Spark has given each core a task already.
        scored = model.scorer.score_coded(batch.rename_columns(sent) if sent else batch, threads=1)
        columns = [
            labels[n].take(values) if n in labels else values for n, values in scored.items()
        ]
        yield pa.record_batch([*batch.columns[:kept], *columns], names=returned)


# A Python worker outlives its task, and mostly gets the same model again.
@lru_cache(maxsize=1)
def _loaded(model_file: bytes) -> Model:
    return Model.from_json(model_file)
