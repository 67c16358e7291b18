"""Guide tables, which start the search for a number's interval at that interval or just below.

The line is split into cells by the leading bits of `x + offset`. That is monotone however it
rounds, so a number has reached every edge in an earlier cell and none in a later one.
The offset only spreads the edges: a small one gives a logarithmic scale, a large one a linear.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from scorewright_runtime.arrays import Integers

_CELLS_FOR_AN_EDGE = 12  # at most; enough for most cells to hold one edge or none
_MOST_CELLS = 4_096
_LONGEST_SHIFT = 58  # keeps the cell below the first edge among the positive numbers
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
    most_cells = min(_CELLS_FOR_AN_EDGE * len(edges), _MOST_CELLS)
    shift = min(((end - start) // most_cells).bit_length(), _LONGEST_SHIFT)
    low, high = np.array([start - (1 << shift), end]).view(np.float64).tolist()
    cells = np.add(edges, offset).clip(low, high).view(np.int64) >> shift
    in_cell = np.bincount(cells - ((start >> shift) - 1))
    stride = 1 << int(in_cell.max()).bit_length() - 1
    return Guide(offset, low, high, shift, stride, np.cumsum(in_cell) - in_cell)
