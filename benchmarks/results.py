"""What a suite finds, and how that is printed."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from benchmarks.timing import Cost, Job, cost

_SECONDS_OF_TURNS = 6


class Results(NamedTuple):
    """A table whose lines may be printed as they are measured."""

    title: str
    header: Sequence[str]
    lines: Iterable[Sequence[object]]

    def markdown(self) -> Iterable[str]:
        yield f"\n### {self.title}\n"
        yield _line(self.header)
        yield _line(["---"] * len(self.header))
        yield from map(_line, self.lines)


class Comparison(NamedTuple):
    """Seconds for the same job, ours and a peer's. `goal` is the least ratio that we aim for."""

    job: str
    peer: str
    ours: float
    theirs: float
    goal: float | None = None

    def line(self) -> Sequence[str]:
        ratio = self.theirs / self.ours
        goal = "" if self.goal is None else times(self.goal) + ", missed" * (ratio < self.goal)
        return self.job, self.peer, duration(self.ours), duration(self.theirs), times(ratio), goal


def compare(job: str, peer: str, ours: Job, theirs: Job, goal: float | None = None) -> Comparison:
    return in_turns(job, peer, partial(cost, ours), partial(cost, theirs), goal)


def in_turns(
    job: str, peer: str, ours: Callable[[], Cost], theirs: Callable[[], Cost], goal: float | None
) -> Comparison:
    """The best of each side. They take turns, as a shared machine has slow spells."""
    turns, end = [], time.monotonic() + _SECONDS_OF_TURNS
    while len(turns) < 2 or time.monotonic() < end:
        turns.append((ours().seconds, theirs().seconds))
    return Comparison(job, peer, *map(min, zip(*turns, strict=True)), goal)


def against_goals(title: str, comparisons: Iterable[Comparison]) -> Results:
    header = ("job", "peer", "ours", "peer's", "ratio", "goal")
    return Results(title, header, map(Comparison.line, comparisons))


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{_figure(seconds / size)} {unit}"


def times(ratio: float) -> str:
    return f"{_figure(ratio)}x"


def _figure(number: float) -> str:
    return (
        f"{number:,.0f}" if number >= 100 else f"{number:.3g}" if number >= 1 else f"{number:.2g}"
    )


def _line(cells: Sequence[object]) -> str:
    return f"| {' | '.join('' if cell is None else str(cell) for cell in cells)} |"
