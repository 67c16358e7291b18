"""Splits the number line into spans on which a table is constant."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from scorewright_runtime.program import Label


class Span(NamedTuple):
    """An interval and its cell. An end that is None is unbounded."""

    cell: Label
    low: float | None
    high: float | None
    holds_low: bool
    holds_high: bool


def spans(edges: Sequence[float], cells: Sequence[Label]) -> list[Span]:
    """Join the equal neighbours among the intervals `low <= x < high` between the `edges`.

    An interval that holds one float64 is given as that number, so a special value reads as itself.

    >>> [tuple(span) for span in spans((1.0, 1.0000000000000002, 5.0), "abcc")]
    [('a', None, 1.0, False, False), ('b', 1.0, 1.0, True, True), ('c', 1.0, None, False, False)]
    """
    ends = (None, *edges, None)
    joined: list[Span] = []
    for cell, run in groupby(range(len(cells)), cells.__getitem__):
        positions = list(run)
        low, high = ends[positions[0]], ends[positions[-1] + 1]
        if low is not None and high == math.nextafter(low, math.inf):
            joined.append(Span(cell, low, low, holds_low=True, holds_high=True))
        elif joined and joined[-1].holds_high:
            joined.append(Span(cell, joined[-1].high, high, holds_low=False, holds_high=False))
        else:
            joined.append(Span(cell, low, high, holds_low=low is not None, holds_high=False))
    return joined
