"""Fits a Parquet file that is too large to hold, and keeps a sample of it for everything else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from scorewright import batches
from scorewright_runtime.arrays import Flags

MAX_CELLS_IN_MEMORY = 50_000_000
_SAMPLE_CELLS = 4_000_000


@dataclass(frozen=True)
class LargeFile:
    """Training rows that `read` yields anew on each call. `cells` is the size of them all."""

    read: Callable[[], Iterator[pl.DataFrame]]
    cells: int
    target: str
    weight: str | None

    def sample(self) -> pl.DataFrame:
        return pl.concat(
            (batch.filter(chosen) for batch, chosen in self._marked()), how="vertical_relaxed"
        )

    def fit(self, estimator: Any, *, without_sample: bool = False) -> Any:
        def others() -> Iterator[pl.DataFrame]:
            return (batch.filter(~chosen) for batch, chosen in self._marked())

        tables = others if without_sample else self.read
        return batches.fit(estimator, tables, self.target, weight=self.weight)

    def _marked(self) -> Iterator[tuple[pl.DataFrame, Flags]]:
        random = np.random.default_rng(0)
        for batch in self.read():
            yield batch, random.random(len(batch)) < _SAMPLE_CELLS / self.cells
