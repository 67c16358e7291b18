"""How every kernel is compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from numba import config, njit

from scorewright_runtime.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counts, taking a row of an array costs no atomic operation; in return, a
# kernel cannot allocate. There is no fastmath, which would fuse and reorder operations.
OPTIONS = {"error_model": "numpy", "_nrt": False}


def kernel(function: Function) -> Function:
    """Compile on first use, to run without the GIL, and keep the machine code on disk."""
    if config.DISABLE_JIT:  # kernels use machine instructions and integers that wrap around
        raise InputError("scorewright cannot run without numba's compiler; unset NUMBA_DISABLE_JIT")
    compiled = njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles anew
        compiled.enable_caching()
    return compiled
