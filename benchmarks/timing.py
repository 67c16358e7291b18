"""How every job is timed and weighed. Memory is read from Linux's /proc."""

import ctypes
import math
import os
import re
import signal
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

THREADS = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()

Job = Callable[[], object]

# A child's peak starts from its parent's size, so a small process stands between the two.
_GO_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3)
"""


class Cost(NamedTuple):
    """A job's least time, and the most memory that it added to the process."""

    seconds: float
    megabytes: float


class _TooSlow(BaseException):
    """Not an `Exception`, which a peer might catch."""


def cost(job: Job, patience: float = 0.0, *, interrupt: bool = True) -> Cost | None:
    """The best of up to five timings; slow calls are repeated less.

    With `patience`, a first call that takes more seconds is given up, and has no cost.
    It is interrupted then, unless that is not safe.
    """
    time.sleep(0.1)  # lets the threads of the last job stop spinning
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # sets the peak to the present size
    before = _peak_megabytes()
    signal.signal(signal.SIGALRM, _give_up)
    try:
        signal.setitimer(signal.ITIMER_REAL, patience * interrupt)
        first = timeit.timeit(job, number=1)
    except _TooSlow:
        return None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    if first > patience > 0:
        return None
    megabytes = _peak_megabytes() - before
    best = first if first > 10 else min(first, timeit.timeit(job, number=1))
    if best < 0.5:
        calls = math.ceil(0.02 / best)
        best = min(best, *(t / calls for t in timeit.repeat(job, number=calls, repeat=3)))
    return Cost(best, megabytes)


def seconds(job: Job) -> float:
    return cost(job).seconds


def process_cost(*command: object, runs: int = 1) -> Cost:
    """The fastest of some `runs` of a whole process, start-up included."""
    arguments = [sys.executable, "-Sc", _GO_BETWEEN, *map(str, command)]
    outputs = (subprocess.check_output(arguments) for _ in range(runs))
    return min(Cost(*map(float, output.split())) for output in outputs)


def command_cost(*arguments: object, runs: int = 1) -> Cost:
    return process_cost(sys.executable, "-m", "scorewright", *arguments, runs=runs)


def _peak_megabytes() -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def _give_up(*_: object) -> None:
    raise _TooSlow
