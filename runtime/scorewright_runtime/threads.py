"""A plain thread pool for kernels that release the GIL. Unlike OpenMP's, it survives `fork`."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from numba import config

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
    """Do `work` on each task and give the results in task order. Calls must not nest."""
    workers = thread_count(threads)
    if workers == 1 or len(tasks) < 2:
        return list(map(work, tasks))
    return list(_pool(workers, os.getpid()).map(work, tasks))


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    # A forked child inherits no threads, so each process has its own pool.
    return ThreadPoolExecutor(workers, thread_name_prefix=f"scorewright-{process}")
