"""The arithmetic in which models are defined: the weight grid and the portable functions.

They use only `+ - * /`, a minimum and a maximum, which every engine rounds alike.
They are written once, for any type with those operators: the kernel passes floats, and a
back end passes objects that record each operation in its own format.
"""

from collections.abc import Callable
from typing import Any, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from scorewright_runtime.arrays import Floats

GRID_STEP = 2.0**-32
# 20 bits above the point and 32 below fit a float64, so no partial sum is rounded.
MAX_MAGNITUDE = 2.0**20
LINK_LIMIT = 40.0
_ROUNDER = 1.5 * MAX_MAGNITUDE  # a float64 of this size is a multiple of the grid's step


class Operand(Protocol):
    """A float, an array of floats, or an expression in some output format."""

    def __add__(self, other: Any, /) -> Self: ...
    def __sub__(self, other: Any, /) -> Self: ...
    def __rsub__(self, other: Any, /) -> Self: ...
    def __mul__(self, other: Any, /) -> Self: ...
    def __truediv__(self, other: Any, /) -> Self: ...
    def __rtruediv__(self, other: Any, /) -> Self: ...


Real = TypeVar("Real", bound=Operand)
Extreme = Callable[[Real, Any], Real]


def on_grid(weights: ArrayLike) -> Floats:
    """Round to multiples of 2**-32, so that sums do not depend on their order.

    >>> a, b, c = on_grid([0.1, 0.2, 0.3]).tolist()
    >>> (a + b) + c == a + (b + c)
    True
    """
    # Adding zero turns -0.0 into 0.0.
    return np.rint(np.divide(weights, GRID_STEP, dtype=np.float64)) * GRID_STEP + 0.0


def decay(x: Real) -> Real:
    """Approximate exp(-x) for |x| <= 40: a Padé approximant of exp(-x/64), to the 64th power."""
    u = x * x
    a = u * (12 / 4096) + 120.0
    b = x * (u * (1 / 262144) + 60 / 64)
    e = (a - b) / (a + b)
    for _ in range(6):
        e = e * e
    return e


def logistic(score: Real, minimum: Extreme[Real], maximum: Extreme[Real]) -> Real:
    """Turn log odds into a probability, to within 1.1e-13.

    >>> logistic(0.0, min, max)
    0.5
    """
    return 1.0 / (decay(minimum(maximum(score, -LINK_LIMIT), LINK_LIMIT)) + 1.0)


def softmax_term(score: Real, largest: Real, minimum: Extreme[Real]) -> Real:
    """A class's share of the softmax before it is divided by the sum of all shares."""
    return decay(minimum(largest - score, LINK_LIMIT))


def exponential(score: Real, minimum: Extreme[Real], maximum: Extreme[Real]) -> Real:
    """Approximate exp(score), for a score clamped to 40 either way, to a relative 1.6e-12."""
    e = decay(minimum(maximum(score, -LINK_LIMIT), LINK_LIMIT) / -16.0)
    for _ in range(4):
        e = e * e
    return e


def ramp(
    x: Real,
    low: Any,
    high: Any,
    origin: Any,
    run: Any,
    minimum: Extreme[Real],
    maximum: Extreme[Real],
) -> Real:
    """`(x - origin) / run` on the grid, for x clamped from `low` to `high`.

    It divides, because a compiler may fuse a product with the sum that follows it.

    >>> ramp(7.0, 0.0, 5.0, 1.0, 8.0, min, max)
    0.5
    """
    return ((minimum(maximum(x, low), high) - origin) / run + _ROUNDER) - _ROUNDER
