"""Cuts at weighted quantiles."""

import numpy as np

from scorewright_runtime.arrays import Array, Floats, Integers

_SPELLINGS = ("0", *(f"{{:.{digits}e}}" for digits in range(17)))


def distinct_values(values: Array, weights: Floats | None) -> tuple[Floats, Floats]:
    """The distinct numbers in rising order and the weight of each. None weighs every row 1.

    Missing values are dropped, and an infinity counts as the nearest finite value.
    """
    order = None if weights is None else np.argsort(values)
    ordered = (np.sort(values) if order is None else values[order]).astype(np.float64, copy=False)
    ordered = ordered[: np.searchsorted(ordered, np.nan)]
    low, high = np.searchsorted(ordered, -np.inf, "right"), np.searchsorted(ordered, np.inf)
    if low == high:
        return np.zeros(0), np.zeros(0)
    ordered[:low], ordered[high:] = ordered[low], ordered[high - 1]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    if weights is None or order is None:
        return ordered[starts], np.diff(starts, append=len(ordered)).astype(np.float64)
    return ordered[starts], np.add.reduceat(weights[order[: len(ordered)]], starts)


def quantile_starts(weights: Floats, bins: int) -> Integers:
    """Split ordered items into at most `bins` runs of like weight; give where later runs start.

    No item counts for more than one run, or else a spike of zeros would swallow the grid.

    >>> quantile_starts(np.array([96.0, 1, 1, 1, 1]), 3).tolist()
    [1, 3]
    """
    if len(weights) <= bins:
        return np.arange(1, len(weights))
    if weights.max() > weights.sum() / bins:
        ordered = np.sort(weights)
        # With the i heaviest items capped, the others share the remaining runs.
        caps = np.cumsum(ordered)[::-1][:bins] / np.arange(bins, 0, -1)
        cap = caps[np.argmax(ordered[::-1][:bins] <= caps)]
        weights = np.minimum(weights, cap)
    ends = np.cumsum(weights)
    quantiles = np.arange(1, bins) * (ends[-1] / bins)
    straddling = np.searchsorted(ends, quantiles)
    starts = straddling + (ends[straddling] - weights[straddling] / 2 < quantiles)
    return starts[(np.diff(starts, prepend=0) > 0) & (starts < len(weights))]


def quantile_groups(weights: Floats, bins: int) -> Integers:
    """The number of each item's run, from 0."""
    return np.searchsorted(quantile_starts(weights, bins), np.arange(len(weights)), "right")


def quantile_edges(values: Floats, weights: Floats, bins: int) -> tuple[float, ...]:
    """Edges for at most `bins` intervals over the result of `distinct_values`."""
    return edges_before(values, quantile_starts(weights, bins))


def edges_before(values: Floats, starts: Integers) -> tuple[float, ...]:
    """A short edge between the rising `values` at each of `starts` and the value before it."""
    return tuple(map(short_decimal, values[starts - 1].tolist(), values[starts].tolist()))


def short_decimal(low: float, high: float) -> float:
    """A number of few digits in the middle half of the space between two observed values.

    A parser that is one float64 step off then still puts both values in the right bin.

    >>> short_decimal(3.0, 4.0), short_decimal(0.0, 114.0), short_decimal(-0.2, 0.3)
    (3.5, 60.0, 0.0)
    """
    middle, reach = low / 2 + high / 2, high / 4 - low / 4
    for spelling in _SPELLINGS:
        edge = float(spelling.format(middle))
        if abs(edge - middle) <= reach and low < edge <= high:
            return edge
    return high
