"""Finds the pairs of columns that explain what the additive model leaves over."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scorewright.binning.supervised import mutual_information
from scorewright.trainers.apm.rows import Rows
from scorewright.trainers.apm.terms import coarse_codes
from scorewright.trainers.grid import BinnedColumn
from scorewright_runtime.arrays import Floats

LEAST_MERIT = 4.0
_CELL_PENALTY = 5.0
_SCREENING_BUDGET = 4e9  # pairs times rows times scores: some seconds


class Pair(NamedTuple):
    """Two columns by position, and by part each cell's sums of slopes and of curvatures."""

    merit: float
    left: int
    right: int
    sums: Floats

    def table(self, shares: Floats) -> Floats:
        """A penalised Newton step for each cell, from the rows that `shares` picks."""
        slopes, curvatures = np.split(np.tensordot(shares, self.sums, 1), 2, axis=-1)
        return -slopes / (curvatures + _CELL_PENALTY)


def best_pairs(
    columns: Sequence[BinnedColumn], rows: Rows, tables: Floats, most: int
) -> list[Pair]:
    """Up to `most` pairs, best first. The columns are the first ones of `rows`.

    Every pair is screened where that is affordable, as an exclusive-or shows in neither
    column alone. Otherwise, every pair among the most informative columns is.
    """
    affordable = int((2 * _SCREENING_BUDGET / (len(rows.labels) * rows.width)) ** 0.5)
    by_information = np.argsort([-mutual_information(c.counts) for c in columns], kind="stable")
    screened = sorted(by_information[: max(affordable, 20)].tolist())
    pairs = _screen(columns, screened, rows, rows.derivatives(tables.reshape(-1, rows.width)))
    return heapq.nlargest(most, pairs, key=lambda pair: pair.merit)


def _screen(
    columns: Sequence[BinnedColumn], screened: list[int], rows: Rows, derivatives: Floats
) -> Iterator[Pair]:
    maps = [coarse_codes(columns[j]).astype(np.uint16) for j in screened]
    sizes = np.array([codes.max() + 1 for codes in maps], dtype=np.uint16)
    coarse = np.array([codes[rows.codes[j]] for codes, j in zip(maps, screened, strict=True)])
    for i, left in enumerate(screened[:-1]):
        cells = coarse[i] * sizes[i + 1 :, None] + coarse[i + 1 :]
        sums = rows.histogram(cells, int(sizes[i]) * int(sizes.max()), derivatives)
        slopes, curvatures = np.split(sums.sum(axis=0), 2, axis=-1)
        gains = slopes**2 / (curvatures + _CELL_PENALTY) - np.log1p(curvatures / _CELL_PENALTY)
        for k, merit in enumerate(gains.sum(axis=(1, 2)).tolist()):
            if merit > LEAST_MERIT:
                size = int(sizes[i]) * int(sizes[i + 1 + k])
                yield Pair(merit, left, screened[i + 1 + k], sums[:, k, :size].copy())
