"""The array types, named once."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Codes: TypeAlias = NDArray[np.uint16]
Flags: TypeAlias = NDArray[np.bool_]
Array: TypeAlias = NDArray[Any]


def flags_at(positions: ArrayLike, size: int) -> Flags:
    """`size` flags, of which those at `positions` are set."""
    flags = np.zeros(size, dtype=np.bool_)
    flags[np.asarray(positions, dtype=np.intp)] = True
    return flags
