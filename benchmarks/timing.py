"""How every comparison is timed."""

import os
import time
import timeit
from collections.abc import Callable
from typing import NamedTuple

from scorewright_runtime.threads import thread_count

THREADS = thread_count(None)


class Comparison(NamedTuple):
    """Seconds for the same job, ours and a peer's. `goal` is the least ratio that we aim for."""

    job: str
    peer: str
    ours: float
    theirs: float
    goal: float | None = None


def compare(
    job: str,
    peer: str,
    ours: Callable[[], object],
    theirs: Callable[[], object],
    goal: float | None = None,
) -> Comparison:
    return Comparison(job, peer, seconds(ours), seconds(theirs), goal)


def seconds(job: Callable[[], object]) -> float:
    """The best of up to five timings of a call. Slow calls are repeated less."""
    time.sleep(0.2)  # lets the threads of the last job stop spinning
    start = time.perf_counter()
    job()
    first = time.perf_counter() - start
    if first > 10:
        return first
    once = min(first, timeit.timeit(job, number=1))
    if once > 1:
        return once
    calls = max(1, int(0.05 / once))
    return min(timeit.repeat(job, number=calls, repeat=4)) / calls


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def onnx_session(graph):
    """An onnxruntime session on as many threads as everything else uses."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph.SerializeToString(), options)
