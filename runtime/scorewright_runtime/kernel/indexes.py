"""The indexes by which the kernel finds a number's interval and a text's category.

A guide table starts the search for an interval at that interval or just below. The line is split
into cells by the leading bits of `x + offset`. That is monotone however it rounds, so a number has
reached every edge in an earlier cell and none in a later one. The offset only spreads the edges:
a small one gives a logarithmic scale, a large one a linear.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.cells import as_text, converted
from scorewright_runtime.ir.nodes import MISSING, UNSEEN, Match
from scorewright_runtime.ir.program import Input
from scorewright_runtime.kernel import kernels

_CELLS_FOR_AN_EDGE = 12  # at most; enough for most cells to hold one edge or none
_MAX_CELLS = 4_096
_MAX_SHIFT = 58  # keeps the cell below the first edge among the positive numbers
_RANGE = 1e150  # edges beyond this, or closer than its inverse, merely share cells


class Guide(NamedTuple):
    """A number's cell is the bits of `clip(x + offset, low, high)`, less `shift` of them.

    `starts` counts the edges before each cell, from that of `low`. Bisection from there, with a
    first stride of `stride`, passes over all the edges in one cell.
    """

    offset: float
    low: float
    high: float
    shift: int
    stride: int
    starts: Integers


def guide_to(edges: Sequence[float]) -> Guide:
    """A guide to three or more rising edges, of which the first may be minus infinity.

    >>> guide = guide_to([-np.inf, 1.0, 10.0, 100.0])
    >>> guide.stride, np.unique(guide.starts).tolist()
    (1, [0, 1, 2, 3])
    """
    first, middle, last = (
        min(max(edges[at], -_RANGE), _RANGE) for at in (edges[0] == -np.inf, len(edges) // 2, -1)
    )
    below, above = middle - first, last - middle
    # With the first edge this far from 0, the middle one is the geometric mean of the outer two.
    distance = below * below / (above - below) if above > 1.5 * below else below + above
    offset = max(distance, abs(first) * 2.0**-40, 1 / _RANGE) - first
    start, end = np.array([first + offset, last + offset]).view(np.int64).tolist()
    max_cells = min(_CELLS_FOR_AN_EDGE * len(edges), _MAX_CELLS)
    shift = min(((end - start) // max_cells).bit_length(), _MAX_SHIFT)
    low, high = np.array([start - (1 << shift), end]).view(np.float64).tolist()
    cells = np.add(edges, offset).clip(low, high).view(np.int64) >> shift
    in_cell = np.bincount(cells - ((start >> shift) - 1))
    stride = 1 << int(in_cell.max()).bit_length() - 1
    return Guide(offset, low, high, shift, stride, np.cumsum(in_cell) - in_cell)


def runs_of_steps(
    edges: Sequence[float], weights: Sequence[float], runs: int
) -> tuple[Floats, int]:
    """A cut's weights in equally long `runs`, as lines with a place for each; and that length.

    The lines are the edges that bisection tests at each level, the first weights, and then the
    edges and the weights of each further step. No number reaches NaN, which pads the last runs.

    >>> lines, length = runs_of_steps([1.0, 2.0], [0.0, 10.0, 20.0, 30.0], 2)
    >>> lines.tolist(), length
    ([[1.0, 1.0], [0.0, 20.0], [-inf, 2.0], [10.0, 30.0]], 2)
    """
    length = -(-len(weights) // runs)
    steps = np.full((2, runs * length), np.nan)
    # Only a missing value fails to reach minus infinity.
    steps[0, 1 : len(weights)], steps[1, : len(weights)] = (-np.inf, *edges), weights
    first_edges, *lines = steps.reshape(2, runs, length).transpose(2, 0, 1).reshape(-1, runs)
    strides = (runs >> level for level in range(1, runs.bit_length()))
    pivots = [first_edges[np.arange(runs) | stride] for stride in strides]
    return np.array([*pivots, *lines]), length


_SLOTS_FOR_A_TEXT = 8  # a sparse table seldom needs a second probe, which is a missed branch
_UNLISTED = 2**16


class CategoryCoder:
    """Codes one string column: Python's strings by a dict, and Arrow's by a hash table."""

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
