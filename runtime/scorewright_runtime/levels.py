"""Gives text the codes of a `Match`: Python's strings by a dict, and UTF-8 by a hash table."""

from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from scorewright_runtime import kernels
from scorewright_runtime.arrays import Array, Codes, Integers
from scorewright_runtime.conversion import as_text, converted
from scorewright_runtime.nodes import MISSING, UNSEEN, Match
from scorewright_runtime.program import Input

_SLOTS_FOR_A_TEXT = 8  # a sparse table seldom needs a second probe, which is a missed branch
_UNLISTED = 2**16


class LevelCoder:
    """Codes the cells of one string column."""

    def __init__(self, node: Match, column: Input) -> None:
        self.column = node.column
        self._code_of: dict[Any, int] = column.codes(node)

    def code(self, value: object) -> int:
        """The code of one cell. In a yes/no column, a boolean is the text "true" or "false"."""
        if type(value) is str:
            return self._code_of.get(value, UNSEEN)
        is_flag = isinstance(value, bool | np.bool_) and str(value).lower() in self._code_of
        text = str(value).lower() if is_flag else as_text(value)
        return MISSING if text is None else self._code_of.get(text, UNSEEN)

    def codes(self, cells: Array) -> Codes:
        """The code of each cell of a NumPy column."""
        objects = cells.tolist()
        try:
            found = np.fromiter(map(self._code_of.get, objects, repeat(_UNLISTED)), np.int32)
            others = np.flatnonzero(found == _UNLISTED)
            found[others] = [self.code(objects[row]) for row in others.tolist()]
        except (TypeError, ValueError):  # the slow way names the row
            found = np.array(converted(self.code, objects, self.column))
        return found.astype(np.uint16)

    def look_up(self, offsets: int, offset_width: int, text: int, size: int, codes: Codes) -> None:
        """Write the `codes` of strings that lie as Arrow lays them out, given by address."""
        slots, listed = self._hash_table
        kernels.probe(offsets, offset_width, text, size, slots, listed.ctypes.data, codes, False)

    @cached_property
    def _hash_table(self) -> tuple[Integers, Array]:
        texts = [text.encode() for text in self._code_of]
        listed = np.frombuffer(b"".join(texts), np.uint8)
        size = 1 << (_SLOTS_FOR_A_TEXT * len(texts)).bit_length()
        slots = np.full((size, kernels.SLOT_WIDTH), -1)
        codes = np.array(list(self._code_of.values()), dtype=np.uint16)
        offsets = np.cumsum([0, *map(len, texts)], dtype=np.int64)
        address = listed.ctypes.data
        kernels.probe(offsets.ctypes.data, 8, address, len(listed), slots, address, codes, True)
        return slots, listed
