"""Finds the pairs of columns that interact, by their Bayes factors."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import logsumexp

from scorewright.trainers.additive.prior import inclusion_probabilities
from scorewright.trainers.additive.smoothing import Tables
from scorewright.trainers.additive.sums import CodedRows
from scorewright.trainers.additive.terms import Term, coarse_codes, line_along
from scorewright.trainers.binning.statistics import entry_cost, mutual_information
from scorewright_runtime.arrays import Floats

_VARIANCES = 4.0 ** np.arange(-4, 2)
_MIN_LOG_BAYES_FACTOR = 1.0  # of the best pair, beyond the cost of entry
_MIN_PROBABILITY = 0.4
_MAX_TABLES = 5_000  # pairs times scores, which sets the memory and the time
_MIN_COLUMNS = 20
_SWEEPS = 3


def best_interactions(
    columns: Mapping[int, Term], rows: CodedRows, model: Tables, limit: int
) -> list[tuple[Term, Term]]:
    """Up to `limit` pairs, best first. The columns are given by their position in `rows`.

    Every pair is screened where that is affordable, as an exclusive-or shows in neither
    column alone. Otherwise, every pair among the most informative columns is.
    """
    affordable = max(math.isqrt(2 * _MAX_TABLES // rows.width), _MIN_COLUMNS)
    screened = sorted(
        sorted(columns, key=lambda j: -mutual_information(columns[j].counts))[:affordable]
    )
    if len(screened) < 2:
        return []
    coarse = {j: coarse_codes(columns[j].column).astype(np.uint16) for j in screened}
    size = 1 + int(max(map(np.max, coarse.values())))
    weights, dispersion = model.weights, model.dispersion
    lines = np.zeros((len(screened), size))
    for line, (j, codes) in zip(lines, coarse.items(), strict=True):
        bins, counts = columns[j].column.joined(codes.astype(np.int64))
        line[: bins.size] = line_along(bins, counts.sum(axis=1))
    sums = rows.total(lambda sums: sums.pair_sums(weights, dispersion, coarse, size)) / dispersion
    left, right = np.triu_indices(len(screened), 1)
    factors = _log_bayes_factors(sums, lines[left, :, None] * lines[right, None, :])
    best = np.argsort(-factors.round(6), kind="stable")[:limit]
    if factors[best[0]] < _MIN_LOG_BAYES_FACTOR + entry_cost(len(factors), 0):
        return []
    repays = inclusion_probabilities(factors, 0, len(factors))[best] > _MIN_PROBABILITY
    return [(columns[screened[left[k]]], columns[screened[right[k]]]) for k in best[repays]]


def _log_bayes_factors(sums: Floats, products: Floats) -> Floats:
    """Each pair's factor: the mean of those of independent cells and of the lines' product.

    What the two columns' own tables could fit is first taken out of the slopes, and only the
    remaining share of the cells' freedom is charged.
    """
    slopes, curvatures = np.split(np.moveaxis(sums, 3, 1).copy(), 2, axis=1)
    products = np.broadcast_to(products[:, None], slopes.shape) * curvatures
    margins = [curvatures.sum(axis, keepdims=True) + 1e-300 for axis in (2, 3)]
    for values in (slopes, products):
        for axis, margin in list(zip((2, 3), margins, strict=True)) * _SWEEPS:
            values -= curvatures * (values.sum(axis, keepdims=True) / margin)
    filled = curvatures[:, 0] > 0
    sides = filled.any(axis=1).sum(axis=1) + filled.any(axis=2).sum(axis=1) - 1
    free = np.maximum(1 - sides / filled.sum(axis=(1, 2)), 0)
    line = products / (curvatures + 1e-300)
    along, size = (line * slopes).sum(axis=(2, 3)), (line * products).sum(axis=(2, 3))
    squares, factors = slopes**2, []
    for variance in _VARIANCES:
        spread = 1 + variance * curvatures
        gain, cost = variance * (squares / spread).sum((1, 2, 3)), np.log(spread).sum((1, 2, 3))
        spread = 1 + variance / 4 * size
        factors += [gain - free * cost, (variance / 4 * along**2 / spread - np.log(spread)).sum(1)]
    return logsumexp(np.array(factors) / 2, axis=0) - math.log(len(factors))
