"""Joins ordered bins until the second class's rate rises, falls, or turns once."""

import math
from typing import Literal, TypeAlias

import numpy as np

from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.jit import kernel

Trend: TypeAlias = Literal["rising", "falling", "peak", "valley"]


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
