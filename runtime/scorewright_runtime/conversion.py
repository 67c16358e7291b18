"""Converts Python's cells to Arrow, and Arrow's columns to one kind. Nothing is guessed."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from scorewright_runtime import buffers
from scorewright_runtime.arrays import Array
from scorewright_runtime.errors import CellError, InputError
from scorewright_runtime.program import ColumnKind


def is_gap(value: object) -> bool:
    """Whether a Python object is one of the marks of a gap: None, NaN or pandas' NA."""
    return (
        value is None
        or (isinstance(value, Real | Decimal) and value != value)
        or type(value).__name__ == "NAType"
    )


def as_number(value: object, column: str) -> float:
    if is_gap(value):
        return np.nan
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    raise InputError(f"column {column!r} holds {value!r}, which is not a number")


def as_numbers(column: pa.ChunkedArray, name: str) -> Array:
    """A column in NumPy, with NaN for a gap."""
    numbers = decoded(of_kind(column, "number", name))
    if pa.types.is_decimal(numbers.type):
        # Arrow's direct cast can miss the nearest float64; its parser does not.
        numbers = numbers.cast(pa.string())
    if not (pa.types.is_floating(numbers.type) or pa.types.is_integer(numbers.type)):
        numbers = numbers.cast(pa.float64())
    return buffers.joined(list(map(_with_nan_for_null, numbers.chunks)), np.float64)


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """The column with its values in the place of any dictionary's indices."""
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _with_nan_for_null(chunk: pa.Array) -> Array:
    values = buffers.cells(chunk)
    return np.where(buffers.nulls(chunk), np.float64("nan"), values) if chunk.null_count else values


def as_arrow(column: Any, name: str) -> pa.ChunkedArray:
    if hasattr(type(column), "to_arrow"):
        column = column.to_arrow()
    elif not isinstance(column, pa.Array | pa.ChunkedArray):
        try:
            column = pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError):
            column = _from_mixed_objects(list(column), name)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def _from_mixed_objects(values: list[Any], name: str) -> pa.Array:
    """Convert what Arrow will not, such as booleans among floats, or name the row at fault."""
    is_text = isinstance(next((value for value in values if not is_gap(value)), None), str)
    converted: list[bytes | float | None] = []
    for row, value in enumerate(values):
        try:
            if is_gap(value):
                converted.append(None)
            else:
                converted.append(str.encode(value) if is_text else as_number(value, name))
        except (InputError, TypeError, OverflowError, UnicodeError):
            kind = "a string" if is_text else "a number"
            raise CellError(
                name, row, f"{value!r} is not {kind}, as the cells before it are"
            ) from None
    return pa.array(converted, pa.large_string() if is_text else pa.float64())


def kind_of(arrow_type: pa.DataType) -> ColumnKind:
    types = pa.types
    if types.is_dictionary(arrow_type):
        return kind_of(arrow_type.value_type)
    if (
        types.is_large_string(arrow_type)
        or types.is_string(arrow_type)
        or types.is_string_view(arrow_type)
    ):
        return "string"
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
    return "number" if any(test(arrow_type) for test in tests) else "other"


def of_kind(column: pa.ChunkedArray, kind: ColumnKind, name: str) -> pa.ChunkedArray:
    if kind_of(column.type) == kind:
        return column
    # A column of nothing but gaps has no kind of its own, whatever type its library gave it.
    present = [(row, value) for row, value in enumerate(column.to_pylist()) if not is_gap(value)]
    if not present:
        return pa.chunked_array([pa.nulls(len(column), pa.large_string())]).cast(
            pa.large_string() if kind == "string" else pa.float64()
        )
    row, value = next((cell for cell in present if not _spells_number(cell[1])), present[0])
    raise CellError(name, row, f"{value!r} is not a {kind}")


def _spells_number(value: object) -> bool:
    try:
        float(str(value))
    except ValueError:
        return False
    return True
