"""Scores a Spark data frame with the runtime, an Arrow batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, functions, types

from scorewright.ir.model import model_of
from scorewright_runtime import InputError, Model
from scorewright_runtime.ir.program import Input, LabelOutput, Output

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
    # Spark parses the names that it is given, so columns go by their positions.
    sent = list(dict.fromkeys([*kept, *(column.name for column in read)]))
    numbered = frame.toDF(*(f"c{position}" for position in range(len(frame.columns))))
    columns = [numbered[_position(frame, name)] for name in sent]
    rows = numbered.select(*columns or [functions.lit(0).alias("c")])
    schema = types.StructType(rows.schema.fields[: len(kept)])
    for number, output in enumerate(program.outputs):
        schema.add(f"output{number}", _type_of(output))
    work = partial(_score_batches, Model(program).to_json(), sent, len(kept), schema.names)
    return rows.mapInArrow(work, schema).toDF(*kept, *outputs)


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


def _type_of(output: Output) -> types.DataType:
    return _LABEL_TYPES[type(output.labels[0]) if isinstance(output, LabelOutput) else float]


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
