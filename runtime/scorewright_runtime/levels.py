"""Gives strings the codes of a `Match`, by a hash table over their UTF-8 bytes."""

from typing import Any

import numpy as np
import pyarrow as pa

from scorewright_runtime import buffers, kernels
from scorewright_runtime.arrays import Codes
from scorewright_runtime.conversion import is_gap
from scorewright_runtime.errors import InputError
from scorewright_runtime.nodes import MISSING, UNSEEN, Match

_SLOTS_FOR_A_LEVEL = 8  # a sparse table seldom needs a second probe, which is a missed branch


class LevelCoder:
    """Codes columns and single values alike."""

    def __init__(self, node: Match) -> None:
        self.column = node.column
        self._code_of: dict[Any, int] = {"": MISSING}
        self._code_of.update(node.code_of_level())
        levels = [level.encode() for level in self._code_of]
        self._text = pa.py_buffer(b"".join(levels))
        slots = 1 << (_SLOTS_FOR_A_LEVEL * len(levels)).bit_length()
        self._slots = np.full((slots, kernels.SLOT_WIDTH), -1)
        codes = np.array(list(self._code_of.values()), dtype=np.uint16)
        offsets = np.cumsum([0, *map(len, levels)], dtype=np.int64)
        self._probe(offsets.ctypes.data, offsets.itemsize, self._text, codes, inserting=True)

    def codes(self, strings: pa.ChunkedArray) -> Codes:
        return buffers.joined([self._chunk_codes(chunk) for chunk in strings.chunks], np.uint16)

    def code(self, value: object) -> int:
        if isinstance(value, str):
            return self._code_of.get(value, UNSEEN)
        if is_gap(value):
            return MISSING
        raise InputError(f"column {self.column!r} holds {value!r}, which is not a string")

    def _chunk_codes(self, chunk: pa.Array) -> Codes:
        if pa.types.is_dictionary(chunk.type):
            of_levels = np.append(self._chunk_codes(chunk.dictionary), np.uint16(MISSING))
            codes = of_levels.take(buffers.cells(chunk.indices), mode="clip")
        else:
            if not (pa.types.is_large_string(chunk.type) or pa.types.is_string(chunk.type)):
                chunk = chunk.cast(pa.large_string())
            codes = np.empty(len(chunk), dtype=np.uint16)
            if len(chunk):
                _, offsets, text = chunk.buffers()
                width = 4 if pa.types.is_string(chunk.type) else 8
                self._probe(offsets.address + width * chunk.offset, width, text, codes)
        if chunk.null_count:
            codes[buffers.nulls(chunk)] = MISSING
        return codes

    def _probe(
        self,
        offsets: int,
        width: int,
        text: pa.Buffer | None,
        codes: Codes,
        inserting: bool = False,
    ) -> None:
        start, size = (text.address, text.size) if text else (0, 0)
        levels = self._slots, self._text.address
        kernels.probe(offsets, width, start, size, *levels, codes, inserting)
