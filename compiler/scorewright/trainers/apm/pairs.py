"""Finds the pairs of columns that explain what the additive model leaves over."""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from scorewright.binning.bins import BinnedColumn, joined_counts
from scorewright.binning.statistics import mutual_information
from scorewright.trainers.apm.rows import Rows
from scorewright.trainers.apm.terms import coarse_codes
from scorewright_runtime.arrays import Floats

LEAST_MERIT = 4.0
_CELL_PENALTIES = np.array([1.25, 5.0, 20.0, 80.0, 320.0])
_MOST_TABLES = 10_000  # pairs times scores, which sets the memory
_MOST_UPDATES = 4e9  # tables times rows: some seconds
_LEAST_COLUMNS = 20


class Pair(NamedTuple):
    """Two columns, and the penalty that suits their cells."""

    left: BinnedColumn
    right: BinnedColumn
    penalty: float


def best_pairs(
    columns: Mapping[int, BinnedColumn], rows: Rows, tables: Floats, most: int
) -> list[Pair]:
    """Up to `most` pairs, best first. The columns are given by their position in `rows`.

    Every pair is screened where that is affordable, as an exclusive-or shows in neither
    column alone. Otherwise, every pair among the most informative columns is.
    """
    affordable = min(_MOST_TABLES, _MOST_UPDATES / rows.total_weight) / rows.width
    by_information = sorted(columns, key=lambda j: -mutual_information(columns[j].counts))
    screened = sorted(by_information[: max(int((2 * affordable) ** 0.5), _LEAST_COLUMNS)])
    if len(screened) < 2:
        return []
    coarse = {j: coarse_codes(columns[j]).astype(np.uint16) for j in screened}
    filled = {j: joined_counts(columns[j].counts, coarse[j]).any(axis=1).sum() for j in screened}
    size, model = 1 + int(max(map(np.max, coarse.values()))), tables.reshape(-1, rows.width)
    pairs = list(combinations(screened, 2))
    merits = _merits(
        rows.total(lambda sums: sums.pair_sums(model, coarse, size)),
        np.array([(1 - 1 / filled[left]) * (1 - 1 / filled[right]) for left, right in pairs]),
    )
    return [
        Pair(columns[pairs[k][0]], columns[pairs[k][1]], _CELL_PENALTIES[merits[k].argmax()])
        for k in np.argsort(-merits.max(axis=1), kind="stable")[:most]
        if merits[k].max() > LEAST_MERIT
    ]


def _merits(sums: Floats, free_shares: Floats) -> Floats:
    """Twice the log Bayes factor of each pair (rows) under each penalty (columns).

    The columns' own tables have already fitted a pair's margins, so only the remaining share
    of its cells' freedom is charged.
    """
    slopes, curvatures = np.split(sums[..., None], 2, axis=2)
    gains = (slopes**2 / (curvatures + _CELL_PENALTIES)).sum(axis=(1, 2))
    costs = np.log1p(curvatures / _CELL_PENALTIES).sum(axis=(1, 2))
    return gains - free_shares[:, None] * costs
