"""Reads a table of outcomes: a column for each position, empty where a sequence has ended."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from scorewright.trainers.data import encode_labels, require_target, series_name
from scorewright_runtime.arrays import Array, Flags
from scorewright_runtime.arrow import chunked, decoded, kind_of
from scorewright_runtime.errors import CellError, InputError
from scorewright_runtime.frames import Frame, column_names
from scorewright_runtime.ir.nodes import are_distinct, is_portable


class Targets(NamedTuple):
    """The outcomes. `labels` and `present` have a row for each position.

    A label is a class number, and is arbitrary where it is not present.
    """

    names: list[str]
    classes: list[Array]
    labels: Array
    present: Flags

    def values(self) -> Iterator[Array]:
        return map(np.take, self.classes, self.labels)


def read_targets(y: Any) -> Targets:
    """Read a data frame, a matrix, a list of lists of any lengths, or a single column."""
    columns = _columns(y)
    if not columns or not len(columns[0][1]):
        raise InputError("there are no outcomes")
    if len({len(column) for _, column in columns}) > 1:
        raise InputError("the target columns differ in length")
    names = [name for name, _ in columns]
    if not (are_distinct(names) and all(map(is_portable, names))):
        raise InputError(f"each target needs a name of its own that XML can hold: {names}")
    classes, labels, present = zip(*(_encoded(*column) for column in columns), strict=True)
    for position in range(1, len(names)):
        if len(rows := np.flatnonzero(present[position] & ~present[position - 1])):
            complaint = f"the label is missing, but {names[position]!r} has one"
            advice = "a sequence may be empty only at its end"
            raise CellError(names[position - 1], rows[0], f"{complaint}; {advice}")
    return Targets(names, list(classes), np.array(labels, np.uint16), np.array(present))


def with_two_classes(targets: Targets) -> Targets:
    """Give a position that shows one class the two that the other positions have."""
    for name, own, present in zip(targets.names, targets.classes, targets.present, strict=True):
        if not present.any():
            raise InputError(f"target {name!r} is empty in every row")
        if len(own) > 2:
            raise InputError(
                f"Only binary classification is supported. Target {name!r} has {len(own)} classes"
            )
    classes, labels = [], targets.labels.copy()
    for position, own in enumerate(targets.classes):
        alike = [other for other in targets.classes if {*own.tolist()} <= {*other.tolist()}]
        pairs = [other for other in alike if len(other) == 2]
        if len({tuple(pair.tolist()) for pair in pairs}) != 1:
            raise InputError(
                f"target {targets.names[position]!r} has 1 class, {own.tolist()[0]!r}, "
                "and the other targets do not tell what the second is"
            )
        # pandas makes floats of whole numbers beside NaN; an earlier position has their type.
        classes.append(pairs[0] if len(own) == 1 or own.dtype.kind == "f" else own)
        if len(own) == 1:
            labels[position] = classes[-1].tolist().index(own[0])
    return targets._replace(classes=classes, labels=labels)


def _columns(y: Any) -> list[tuple[str, Any]]:
    require_target(y)
    if (names := column_names(y)) is not None:
        return [(name, y[name]) for name in names]
    if isinstance(y, list | tuple) and all(np.ndim(row) == 1 for row in y):
        columns = list(zip_longest(*y))
    elif isinstance(y, list | tuple) or len(getattr(y, "shape", ())) == 1:
        return [(series_name(y), y)]
    elif (matrix := np.asarray(y)).ndim in (1, 2):
        columns = list(np.atleast_2d(matrix.T))
    else:
        raise InputError(f"y needs a row for each sequence, but is a {type(y).__name__}")
    return [(f"y{position}", column) for position, column in enumerate(columns)]


def _encoded(name: str, column: Any) -> tuple[Array, Array, Flags]:
    try:
        is_arrow = hasattr(column, "to_arrow") or isinstance(column, pa.Array | pa.ChunkedArray)
        values = decoded(chunked(column if is_arrow else pa.array(column, from_pandas=True)))
    except pa.ArrowException:
        values = chunked(Frame({name: column}).numbers(name))
    present = ~pc.is_null(values, nan_is_null=True).to_numpy()
    if kind_of(values) == "string":
        values = values.cast(pa.large_string())
        present &= pc.not_equal(values, "").fill_null(False).to_numpy()
    if not present.any():
        return np.zeros(1), np.zeros(len(present)), present
    # A label stands in for missing values, so that the others keep their type and row number.
    filled = values.take(np.where(present, np.arange(len(present)), present.argmax()))
    return *encode_labels(filled.to_numpy(), name), present
