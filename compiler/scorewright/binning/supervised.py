"""Merges of bins that use the target. They see only counts: a row a bin, a column a class."""

import math
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import xlogy

from scorewright.binning.bins import code_map, ordinary_codes
from scorewright.binning.quantiles import quantile_groups, quantile_starts
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.jit import kernel
from scorewright_runtime.nodes import Bins, Cut

Trend: TypeAlias = Literal["rising", "falling", "peak", "valley"]

PRIOR_WEIGHT = 10.0
_QUANTILE_SHARE = 20 / 32  # of a column's bins; the rest are for steps


def class_prior(totals: Floats) -> Floats:
    """Class probabilities from class weights, never 0."""
    return (totals + 1) / (totals.sum() + len(totals))


def smoothed_rates(counts: Floats, prior: Floats) -> Floats:
    """Each bin's class rates, drawn toward the prior as if by ten more rows."""
    return (counts + PRIOR_WEIGHT * prior) / (counts.sum(axis=-1, keepdims=True) + PRIOR_WEIGHT)


def log_likelihood(counts: Floats) -> Floats:
    """The log likelihood of each bin's rows under the bin's own class rates."""
    totals = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=-1) - xlogy(totals, totals)


def mutual_information(counts: Floats) -> float:
    """What the bin tells about the class, in nats a row."""
    gain = log_likelihood(counts).sum() - log_likelihood(counts.sum(axis=0))
    return float(gain / counts.sum()) if counts.any() else 0.0


def independence_statistic(counts: Floats) -> tuple[float, int]:
    """Pearson's statistic for bins against classes, and its degrees of freedom."""
    observed = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / max(observed.sum(), 1e-300)
    freedom = max(observed.shape[0] - 1, 0) * max(observed.shape[1] - 1, 0)
    return float(((observed - expected) ** 2 / expected).sum()), freedom


def information_value(counts: Floats) -> float:
    """Each class against the rest, on average. Half a row in each cell keeps it finite."""
    filled = counts[counts.any(axis=1)]
    own, rest = filled + 0.5, filled.sum(axis=1, keepdims=True) - filled + 0.5
    own, rest = own / own.sum(axis=0), rest / rest.sum(axis=0)
    return float(((own - rest) * np.log(own / rest)).sum(axis=0).mean())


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
