"""How kernels are compiled, and the threads that run them."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

from numba import config, njit
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.runtime import rtsys

from scorewright_runtime.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])

# Without reference counts, taking a row of an array costs no atomic operation; in return, a
# kernel cannot allocate. There is no fastmath, which would fuse and reorder operations.
OPTIONS = {"error_model": "numpy", "_nrt": False}
_ARITHMETIC = hashlib.sha256(
    files("scorewright_runtime.ir").joinpath("arithmetic.py").read_bytes()
).hexdigest()


def has_avx512() -> bool:
    """Whether kernels are compiled for AVX-512. numba keeps a cache for each set of features."""
    features = config.CPU_FEATURES
    return "+avx512f" in (get_host_cpu_features() if features is None else features).split(",")


class _KernelCache(FunctionCache):
    """numba's cache on disk, made quick to read and aware of the links' arithmetic."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # numba notices an edit to the kernel's own file alone, but the links are compiled in too.
        self._cache_file._source_stamp = self._cache_file._source_stamp, _ARITHMETIC

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import all that it can compile, and SciPy: a third of a command's time.
        # Machine code needs only the symbols of numba's runtime.
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile on first use, to run without the GIL, and keep the machine code on disk."""
    if config.DISABLE_JIT:  # kernels use machine instructions and integers that wrap around
        raise InputError("scorewright cannot run without numba's compiler; unset NUMBA_DISABLE_JIT")
    compiled = njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written to, so each process compiles anew
        compiled._cache = _KernelCache(function)
    return compiled


Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count(requested: int | None) -> int:
    """Resolve a request as `n_jobs` is resolved, except that None means every core.

    `NUMBA_NUM_THREADS` stands for the number of cores; joblib sets it in its workers.
    """
    cores: int = config.NUMBA_NUM_THREADS
    if not requested:
        return cores
    return requested if requested > 0 else max(cores + 1 + requested, 1)


def in_parallel(
    work: Callable[[Task], Result], tasks: Sequence[Task], threads: int | None
) -> list[Result]:
    """Do `work` on each task and give the results in task order, or the first task's error."""
    workers = min(thread_count(threads), len(tasks))
    if workers < 2:
        return list(map(work, tasks))
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}
    waiting = deque(enumerate(tasks))

    def take_tasks() -> None:
        while not errors:
            try:
                number, task = waiting.popleft()
            except IndexError:
                return
            try:
                results[number] = work(task)
            except Exception as error:
                errors[number] = error

    # The caller works too, since a thread can take longer to wake than a task does.
    pool = _pool(thread_count(threads) - 1, os.getpid())
    others = [pool.submit(take_tasks) for _ in range(workers - 1)]
    try:
        take_tasks()
    finally:
        waiting.clear()
        for other in others:
            if not other.cancel():
                other.result()
    if errors:
        raise errors[min(errors)]
    return [results[number] for number in range(len(tasks))]


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    # A forked child inherits no threads, so each process has its own pool.
    return ThreadPoolExecutor(workers, thread_name_prefix=f"scorewright-{process}")
