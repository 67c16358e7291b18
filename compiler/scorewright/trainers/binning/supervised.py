"""Supervised binning: merges by class rate and by trend.

Every function sees only counts, with a row for each bin and a column for each class.
"""

import math
from typing import Literal, TypeAlias

import numpy as np
from scipy.optimize import isotonic_regression

from scorewright.ir.bins import code_map, ordinary_codes
from scorewright.trainers.binning.quantiles import quantile_groups, quantile_starts
from scorewright.trainers.binning.statistics import class_prior, log_likelihood, smoothed_rates
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.ir.nodes import Bins, Cut
from scorewright_runtime.kernel.jit import kernel

_QUANTILE_SHARE = 20 / 32  # of a column's bins; the rest are for steps
Trend: TypeAlias = Literal["rising", "falling", "peak", "valley"]


def supervised_codes(bins: Bins, counts: Floats, max_groups: int) -> Integers:
    """A `code_map` that joins intervals, or categories beyond `max_groups`, by class rate."""
    ordinary = counts[ordinary_codes(bins)]
    if isinstance(bins, Cut):
        return code_map(bins, interval_groups(ordinary))
    return code_map(bins, category_groups(ordinary, max_groups))


def interval_groups(counts: Floats) -> Integers:
    """Join intervals along the likeliest trend or, with many classes, into the likeliest runs."""
    if counts.shape[1] == 2:
        return trend_groups(counts, likeliest_trend(counts))
    return _likeliest_runs(counts)


def quantiles_and_steps(counts: Floats, max_bins: int) -> Integers:
    """Join fine intervals into at most `max_bins` runs: quantiles, split at clear steps.

    Quantiles alone blur a cliff in a tail, or a single amount that behaves unlike its
    neighbours. A split has to gain far more than the best of many would by chance.
    """
    if len(counts) <= max_bins:
        return np.arange(len(counts))
    before = _counts_before(counts)
    quantiles = quantile_starts(counts.sum(axis=1), max(2, round(max_bins * _QUANTILE_SHARE)))
    bounds = np.concatenate([[0], quantiles, [len(counts)]])
    min_gain = _cost_of_a_cut(counts)
    while len(bounds) <= max_bins:
        run = np.searchsorted(bounds, np.arange(len(counts)), "right")
        low, at, high = before[bounds[run - 1]], before[:-1], before[bounds[run]]
        gains = log_likelihood(at - low) + log_likelihood(high - at) - log_likelihood(high - low)
        best = gains.argmax()
        if gains[best] < min_gain:
            break
        bounds = np.insert(bounds, run[best], best)
    return np.searchsorted(bounds, np.arange(len(counts)), "right") - 1


def category_groups(counts: Floats, max_bins: int) -> Integers:
    """Keep up to `max_bins` categories apart; put more in groups of like weight and rates."""
    if len(counts) <= max_bins:
        return np.arange(len(counts))
    order = category_order(counts)
    groups = np.empty(len(counts), dtype=np.int64)
    groups[order] = quantile_groups(counts[order].sum(axis=1), max_bins)
    return groups


def category_order(counts: Floats) -> Integers:
    """Categories along the main direction in which their rates differ; of two classes, by rate."""
    prior = class_prior(counts.sum(axis=0))
    deviations = smoothed_rates(counts, prior) - prior
    scatter = deviations.T @ (deviations * counts.sum(axis=1, keepdims=True))
    direction = np.linalg.eigh(scatter)[1][:, -1]
    return np.argsort(deviations @ (direction * np.copysign(1, direction[-1])), kind="stable")


def _likeliest_runs(counts: Floats) -> Integers:
    """The split into runs of bins with the highest log likelihood, less the cost of its cuts."""
    cost = _cost_of_a_cut(counts)
    before = _counts_before(counts)
    best, last_start = np.zeros(len(before)), np.zeros(len(before), dtype=np.int64)
    for end in range(1, len(before)):
        totals = best[:end] + log_likelihood(before[end] - before[:end]) - cost
        last_start[end], best[end] = totals.argmax(), totals.max()
    starts_run = np.zeros(len(counts), dtype=np.int64)
    end = len(counts)
    while end := last_start[end]:
        starts_run[end] = 1
    return np.cumsum(starts_run)


def _counts_before(counts: Floats) -> Floats:
    """Row i adds up the first i bins."""
    return np.vstack([np.zeros(counts.shape[1]), np.cumsum(counts, axis=0)])


def _cost_of_a_cut(counts: Floats) -> float:
    """In nats: one for each rate that it adds, and the choice of its place."""
    return counts.shape[1] - 1 + math.log(len(counts))


def likeliest_trend(counts: Floats, *, may_turn: bool = True) -> Trend:
    """The trend of the second class's rate. A turn has to gain ln(n)/2 + 1 in log likelihood."""
    peak, valley = _turn_likelihoods(counts), _turn_likelihoods(counts[:, ::-1])
    cost = math.log(max(counts.sum(), 1)) / 2 + 1 if may_turn else math.inf
    likelihoods: dict[Trend, float] = {
        "rising": peak[-1],
        "falling": valley[-1],
        "peak": peak.max() - cost,
        "valley": valley.max() - cost,
    }
    return max(likelihoods, key=likelihoods.__getitem__)


def trend_groups(counts: Floats, trend: Trend) -> Integers:
    """Join neighbours, by isotonic regression, until the second class's rate follows `trend`."""
    if trend in ("falling", "valley"):
        counts = counts[:, ::-1]
    turn = len(counts) if trend in ("rising", "falling") else _turn_likelihoods(counts).argmax()
    before, after = _pool(counts[:turn])[0], _pool(counts[turn:][::-1])[0][::-1]
    return np.concatenate([before, before.max(initial=-1) + 1 + after.max(initial=0) - after])


def _turn_likelihoods(counts: Floats) -> Floats:
    """For each i, the log likelihood of a rate that rises over the first i bins and then falls."""
    return _pool(counts)[1] + _pool(counts[::-1])[1][::-1]


def _pool(counts: Floats) -> tuple[Integers, Floats]:
    groups, likelihoods = np.zeros(len(counts), dtype=np.int64), np.zeros(len(counts) + 1)
    _pool_adjacent_violators(counts.copy(), groups, likelihoods, np.zeros(len(counts) + 1))
    return groups, likelihoods


@kernel
def _pool_adjacent_violators(
    stack: Floats, groups: Integers, of_prefix: Floats, below: Floats
) -> None:
    """Pool bins into `groups` of rising rate, noting the log likelihood of every prefix.

    `stack` starts as the counts and holds the pools; `below` holds their running likelihood.
    """
    pools = 0
    for i in range(len(groups)):
        others, events = stack[i, 0], stack[i, 1]
        # Equal rates are pooled too, and so is an empty bin, for which both products are 0.
        while pools and stack[pools - 1, 1] * others >= events * stack[pools - 1, 0]:
            pools -= 1
            others, events = others + stack[pools, 0], events + stack[pools, 1]
        stack[pools, 0], stack[pools, 1] = others, events
        likelihood = below[pools]
        for count in (others, events):
            if count > 0:
                likelihood += count * math.log(count / (others + events))
        for j in range(i):
            groups[j] = min(groups[j], pools)
        groups[i] = pools
        pools += 1
        below[pools] = of_prefix[i + 1] = likelihood


def following(chain: Integers, weights: Floats, counts: Floats) -> Floats:
    """The nearest weights that rise along `chain`. Smoothing can put a small bin out of order."""
    if len(chain) < 2:
        return weights
    ordered = weights.copy()
    sizes = counts[chain].sum(axis=1) + 1
    ordered[chain, 0] = isotonic_regression(weights[chain, 0], weights=sizes).x
    return ordered
