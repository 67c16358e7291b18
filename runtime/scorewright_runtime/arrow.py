"""Reads Arrow columns. This is the runtime's only module that imports pyarrow."""

from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from scorewright_runtime import cells
from scorewright_runtime.arrays import Array, Codes, Flags
from scorewright_runtime.ir.nodes import MISSING
from scorewright_runtime.ir.program import ColumnKind
from scorewright_runtime.kernel.indexes import CategoryCoder

Column: TypeAlias = pa.ChunkedArray

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BYTES = (pa.binary(), pa.large_binary(), pa.binary_view())


def chunked(column: Any) -> Column:
    """A column of Arrow, of polars or of Arrow-backed pandas, without a copy."""
    if hasattr(type(column), "to_arrow"):
        column = column.to_arrow()
    elif not isinstance(column, pa.Array | pa.ChunkedArray):
        column = pa.array(column)
    return column if isinstance(column, pa.ChunkedArray) else pa.chunked_array([column])


def decoded(column: Column) -> Column:
    """The column with its values in the place of any dictionary's indices."""
    return column.cast(_value_type(column))


def is_categorical(column: Column) -> bool:
    return bool(pa.types.is_dictionary(column.type))


def kind_of(column: Column) -> ColumnKind:
    """What a column holds. Bytes are strings if they are UTF-8."""
    held, types = _value_type(column), pa.types
    if held in _BYTES:
        try:
            column.cast(pa.large_string())
        except pa.ArrowInvalid:
            return "other"
    if held in _TEXT or held in _BYTES:
        return "string"
    tests = (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean, types.is_null)
    return "number" if any(test(held) for test in tests) else "other"


def as_numbers(column: Column, name: str) -> Array:
    """A column in NumPy, with NaN for a missing value."""
    if kind_of(column) != "number":
        return cells.as_numbers(_objects(column), name)
    numbers = decoded(column) if is_categorical(column) else column
    if pa.types.is_decimal(numbers.type):
        # Arrow's direct cast can miss the nearest float64; its parser does not.
        numbers = numbers.cast(pa.string())
    if not (pa.types.is_floating(numbers.type) or pa.types.is_integer(numbers.type)):
        numbers = numbers.cast(pa.float64())
    return _joined(list(map(_with_nan_for_null, numbers.chunks)), np.float64)


def as_strings(column: Column | Array, name: str) -> Column:
    """A column as text, which may be dictionary-encoded, with null for a missing value."""
    if not isinstance(column, np.ndarray):
        if _value_type(column) in _TEXT:
            return column
        column = _objects(column)
    try:
        return chunked(pa.array(column, pa.large_string(), from_pandas=True))
    except (pa.ArrowException, UnicodeError):
        texts = cells.converted(cells.as_text, column.tolist(), name)
        return chunked(pa.array(texts, pa.large_string()))


def codes(column: Column, coder: CategoryCoder) -> Codes:
    """The code of each cell. Text is looked up in Arrow's own buffers."""
    if _value_type(column) not in _TEXT:
        return coder.codes(_objects(column))
    return _joined([_chunk_codes(chunk, coder) for chunk in column.chunks], np.uint16)


def _chunk_codes(chunk: pa.Array, coder: CategoryCoder) -> Codes:
    if pa.types.is_dictionary(chunk.type):
        of_categories = np.append(_chunk_codes(chunk.dictionary, coder), np.uint16(MISSING))
        found = of_categories.take(_cells(chunk.indices), mode="clip")
    else:
        if pa.types.is_string_view(chunk.type):
            chunk = chunk.cast(pa.large_string())
        found = np.empty(len(chunk), dtype=np.uint16)
        if len(chunk):
            _, offsets, text = chunk.buffers()
            width = 4 if pa.types.is_string(chunk.type) else 8
            start, size = (text.address, text.size) if text else (0, 0)
            coder.look_up(offsets.address + width * chunk.offset, width, start, size, found)
    if chunk.null_count:
        found[_nulls(chunk)] = MISSING
    return found


def _value_type(column: Column) -> pa.DataType:
    return column.type.value_type if is_categorical(column) else column.type


def _objects(column: Column) -> Array:
    return np.fromiter(column.to_pylist(), object, len(column))


# Arrow's own conversions to NumPy import pandas, which is slow to load.


def _with_nan_for_null(chunk: pa.Array) -> Array:
    values = _cells(chunk)
    return np.where(_nulls(chunk), np.float64("nan"), values) if chunk.null_count else values


def _cells(chunk: pa.Array) -> Array:
    """The fixed-width cells of an array, without a copy. Those under a null hold anything."""
    element = np.dtype(chunk.type.to_pandas_dtype())
    if not len(chunk):
        return np.zeros(0, element)
    return np.frombuffer(chunk.buffers()[1], element, len(chunk), chunk.offset * element.itemsize)


def _nulls(chunk: pa.Array) -> Flags:
    """Which cells are null, in an array that has some."""
    bits = np.frombuffer(chunk.buffers()[0], np.uint8)[chunk.offset // 8 :]
    skipped = chunk.offset % 8
    return np.unpackbits(bits, count=skipped + len(chunk), bitorder="little")[skipped:] == 0


def _joined(chunks: list[Array], dtype: type) -> Array:
    return chunks[0] if len(chunks) == 1 else np.concatenate([np.zeros(0, dtype), *chunks])
