"""Merges of bins that use the target. They see only counts: a row a bin, a column a class."""

import math

import numpy as np

from scorewright.binning.bins import code_map, ordinary_codes
from scorewright.binning.quantiles import quantile_groups, quantile_starts
from scorewright.binning.statistics import class_prior, log_likelihood, smoothed_rates
from scorewright.binning.trends import likeliest_trend, trend_groups
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.nodes import Bins, Cut

_QUANTILE_SHARE = 20 / 32  # of a column's bins; the rest are for steps


def supervised_codes(bins: Bins, counts: Floats, most_groups: int) -> Integers:
    """A `code_map` that joins the intervals, or the levels beyond `most_groups`, by class rate."""
    ordinary = counts[ordinary_codes(bins)]
    if isinstance(bins, Cut):
        return code_map(bins, interval_groups(ordinary))
    return code_map(bins, level_groups(ordinary, most_groups))


def interval_groups(counts: Floats) -> Integers:
    """Join intervals along the likeliest trend or, with many classes, into the likeliest runs."""
    if counts.shape[1] == 2:
        return trend_groups(counts, likeliest_trend(counts))
    return _likeliest_runs(counts)


def quantiles_and_steps(counts: Floats, most: int) -> Integers:
    """Join fine intervals into at most `most` runs: quantiles, split where the rate clearly steps.

    Quantiles alone blur a cliff in a tail, or a single amount that behaves unlike its
    neighbours. A split has to gain far more than the best of many would by chance.
    """
    if len(counts) <= most:
        return np.arange(len(counts))
    before = np.vstack([np.zeros(counts.shape[1]), np.cumsum(counts, axis=0)])
    quantiles = quantile_starts(counts.sum(axis=1), max(2, round(most * _QUANTILE_SHARE)))
    bounds = np.concatenate([[0], quantiles, [len(counts)]])
    least_gain = counts.shape[1] - 1 + math.log(len(counts))
    while len(bounds) <= most:
        run = np.searchsorted(bounds, np.arange(len(counts)), "right")
        low, at, high = before[bounds[run - 1]], before[:-1], before[bounds[run]]
        gains = log_likelihood(at - low) + log_likelihood(high - at) - log_likelihood(high - low)
        best = gains.argmax()
        if gains[best] < least_gain:
            break
        bounds = np.insert(bounds, run[best], best)
    return np.searchsorted(bounds, np.arange(len(counts)), "right") - 1


def level_groups(counts: Floats, most: int) -> Integers:
    """Keep up to `most` levels apart; put more into groups of like weight and like class rates."""
    if len(counts) <= most:
        return np.arange(len(counts))
    order = level_order(counts)
    groups = np.empty(len(counts), dtype=np.int64)
    groups[order] = quantile_groups(counts[order].sum(axis=1), most)
    return groups


def level_order(counts: Floats) -> Integers:
    """Levels along the main direction in which their rates differ; of two classes, by rate."""
    prior = class_prior(counts.sum(axis=0))
    deviations = smoothed_rates(counts, prior) - prior
    scatter = deviations.T @ (deviations * counts.sum(axis=1, keepdims=True))
    direction = np.linalg.eigh(scatter)[1][:, -1]
    return np.argsort(deviations @ (direction * np.copysign(1, direction[-1])), kind="stable")


def _likeliest_runs(counts: Floats) -> Integers:
    """The best split into runs of bins when each costs its parameters and the choice of its cut."""
    cost = counts.shape[1] - 1 + math.log(len(counts))
    before = np.vstack([np.zeros(counts.shape[1]), np.cumsum(counts, axis=0)])
    best, last_start = np.zeros(len(before)), np.zeros(len(before), dtype=np.int64)
    for end in range(1, len(before)):
        totals = best[:end] + log_likelihood(before[end] - before[:end]) - cost
        last_start[end], best[end] = totals.argmax(), totals.max()
    starts_run = np.zeros(len(counts), dtype=np.int64)
    end = len(counts)
    while end := last_start[end]:
        starts_run[end] = 1
    return np.cumsum(starts_run)
