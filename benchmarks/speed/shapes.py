"""Additive fits against LightGBM's defaults, along each axis of a table's shape.

Every column carries signal and they are correlated, so selection saves no work.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.results import Results, duration, times
from benchmarks.timing import seconds
from scorewright import AdjustedProbability, Scorecard

_MIN_ROWS_FOR_A_GOAL = 20_000
_MAX_COST_OF_DOUBLING = 4.5


class Shape(NamedTuple):
    rows: int = 20_000
    columns: int = 20
    classes: int = 2
    categories: int = 0  # of one more column

    def table(self) -> tuple[peers.Table, np.ndarray]:
        random, effects = np.random.default_rng(0), (self.columns, self.classes)
        x = random.normal(size=self[:2]) + 0.5 * random.normal(size=(self.rows, 1))
        scores = np.tanh(x) @ random.normal(size=effects) * 2 / self.columns**0.5
        scores[:, 0] += 0.5 * x[:, 0] * x[:, 1]
        scores += random.gumbel(size=scores.shape)
        if not self.categories:
            return x, scores.argmax(axis=1)
        codes = random.integers(self.categories, size=self.rows)
        scores += 0.5 * random.normal(size=(self.categories, self.classes))[codes]
        kinds = pd.Categorical.from_codes(codes, [f"kind {n}" for n in range(self.categories)])
        return pd.DataFrame(x).add_prefix("x").assign(kind=kinds), scores.argmax(axis=1)


QUICK = [
    *(Shape(rows) for rows in (2_000, 20_000, 40_000, 250_000)),
    *(Shape(columns=columns) for columns in (10, 50, 100, 1_000)),
    *(Shape(classes=classes) for classes in (3, 10, 26)),
    Shape(200_000, categories=5_000),
]
FULL = [
    *(
        Shape(rows, columns)
        for rows in (2_000, 20_000, 40_000, 100_000, 500_000, 1_000_000)
        for columns in (10, 20, 50, 100, 500, 1_000)
        if rows * columns <= 100_000_000
    ),
    *(Shape(rows, classes=classes) for rows in (20_000, 200_000) for classes in (3, 10, 26)),
    *(Shape(200_000, 20, classes, many) for classes in (2, 10) for many in (300, 3_000, 5_000)),
]
# Each fit, and how many times faster than LightGBM it should be.
FITS = {
    "APM": (AdjustedProbability, 2),
    "trends": (Scorecard, 2),
    "20 pairs": (partial(AdjustedProbability, pairs=20), 1),
}


def results(*, full: bool = False) -> Iterator[Results]:
    found: dict[tuple[Shape, str], float] = {}
    header = (*Shape._fields, "LightGBM", *FITS)
    lines = (timed(shape, found) for shape in (FULL if full else QUICK))
    yield Results("Time to fit, and how many times faster than LightGBM", header, lines)
    yield Results("The worst cost of doubling", ("fit", "rows", "columns"), doublings(found))


def timed(shape: Shape, found: dict[tuple[Shape, str], float]) -> list[str]:
    table = shape.table()
    theirs = seconds(partial(peers.lightgbm().fit, *table))
    line = [*(f"{size:,}" for size in shape), duration(theirs)]
    for name, (make, goal) in FITS.items():
        if make is Scorecard and shape.classes > 2:
            line.append("")
            continue
        found[shape, name] = ours = seconds(partial(make().fit, *table))
        is_missed = shape.rows >= _MIN_ROWS_FOR_A_GOAL and theirs / ours < goal
        line.append(f"{duration(ours)}, {times(theirs / ours)}" + ", missed" * is_missed)
    return line


def doublings(found: dict[tuple[Shape, str], float]) -> Iterator[list[str]]:
    def worst(name: str, axis: str) -> str:
        ratio = max(
            found.get((shape._replace(**{axis: 2 * getattr(shape, axis)}), name), 0) / time
            for (shape, own), time in found.items()
            if own == name
        )
        return times(ratio) + ", missed" * (ratio > _MAX_COST_OF_DOUBLING)

    for name in FITS:
        yield [name, worst(name, "rows"), worst(name, "columns")]
