"""Arrow's buffers as NumPy arrays. Arrow's own conversions import pandas, which is slow to load."""

import numpy as np
import pyarrow as pa

from scorewright_runtime.arrays import Array, Flags


def cells(chunk: pa.Array) -> Array:
    """The fixed-width cells of an array, without a copy. Those under a null hold anything."""
    element = np.dtype(chunk.type.to_pandas_dtype())
    if not len(chunk):
        return np.zeros(0, element)
    buffer = chunk.buffers()[1]
    return np.frombuffer(buffer, element, len(chunk), chunk.offset * element.itemsize)


def nulls(chunk: pa.Array) -> Flags:
    """Which cells are null, in an array that has some."""
    bits = np.frombuffer(chunk.buffers()[0], np.uint8)[chunk.offset // 8 :]
    skipped = chunk.offset % 8
    return np.unpackbits(bits, count=skipped + len(chunk), bitorder="little")[skipped:] == 0


def joined(chunks: list[Array], dtype: type) -> Array:
    return chunks[0] if len(chunks) == 1 else np.concatenate([np.zeros(0, dtype), *chunks])
