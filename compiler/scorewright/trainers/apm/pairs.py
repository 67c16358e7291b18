"""Finds the pairs of columns that explain what the additive model leaves over."""

import heapq
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from scorewright.binning.supervised import mutual_information
from scorewright.trainers.apm.rows import Rows
from scorewright.trainers.apm.terms import coarse_codes
from scorewright.trainers.grid import BinnedColumn
from scorewright_runtime.arrays import Floats

LEAST_MERIT = 4.0
_CELL_PENALTIES = np.array([1.25, 5.0, 20.0, 80.0, 320.0])
_SCREENING_BUDGET = 4e9  # pairs times rows times scores: some seconds


class Pair(NamedTuple):
    """Two columns by position, and by part each cell's sums of slopes and of curvatures."""

    merit: float
    left: int
    right: int
    penalty: float
    sums: Floats

    def table(self, shares: Floats) -> Floats:
        """A penalised Newton step for each cell, from the rows that `shares` picks."""
        slopes, curvatures = np.split(np.tensordot(shares, self.sums, 1), 2, axis=-1)
        return -slopes / (curvatures + self.penalty)


def best_pairs(
    columns: Mapping[int, BinnedColumn], rows: Rows, tables: Floats, most: int
) -> list[Pair]:
    """Up to `most` pairs, best first. The columns are given by their position in `rows`.

    Every pair is screened where that is affordable, as an exclusive-or shows in neither
    column alone. Otherwise, every pair among the most informative columns is.
    """
    affordable = int((2 * _SCREENING_BUDGET / (len(rows.labels) * rows.width)) ** 0.5)
    by_information = sorted(columns, key=lambda j: -mutual_information(columns[j].counts))
    screened = sorted(by_information[: max(affordable, 20)])
    if len(screened) < 2:
        return []
    pairs = _screen(columns, screened, rows, rows.derivatives(tables.reshape(-1, rows.width)))
    return heapq.nlargest(most, pairs, key=lambda pair: pair.merit)


def _screen(
    columns: Mapping[int, BinnedColumn], screened: list[int], rows: Rows, derivatives: Floats
) -> Iterator[Pair]:
    maps = [coarse_codes(columns[j]).astype(np.uint16) for j in screened]
    sizes = np.array([codes.max() + 1 for codes in maps], dtype=np.uint16)
    coarse = np.array([codes[rows.codes[j]] for codes, j in zip(maps, screened, strict=True)])
    free_shares = np.array([1 - 1 / np.count_nonzero(np.bincount(codes)) for codes in coarse])
    for i, left in enumerate(screened[:-1]):
        cells = coarse[i] * sizes[i + 1 :, None] + coarse[i + 1 :]
        sums = rows.histogram(cells, int(sizes[i]) * int(sizes.max()), derivatives)
        merits = _merits(sums.sum(axis=0), free_shares[i] * free_shares[i + 1 :])
        for k in np.flatnonzero(merits.max(axis=1) > LEAST_MERIT):
            best, size = merits[k].argmax(), int(sizes[i]) * int(sizes[i + 1 + k])
            own = sums[:, k, :size].copy()
            yield Pair(merits[k, best], left, screened[i + 1 + k], _CELL_PENALTIES[best], own)


def _merits(sums: Floats, free_shares: Floats) -> Floats:
    """Twice the log Bayes factor of each pair (rows) under each penalty (columns).

    The columns' own tables have already fitted a pair's margins, so only the remaining share
    of its cells' freedom is charged.
    """
    slopes, curvatures = np.split(sums[..., None], 2, axis=2)
    gains = (slopes**2 / (curvatures + _CELL_PENALTIES)).sum(axis=(1, 2))
    costs = np.log1p(curvatures / _CELL_PENALTIES).sum(axis=(1, 2))
    return gains - free_shares[:, None] * costs
