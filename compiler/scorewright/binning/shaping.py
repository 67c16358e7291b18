"""Merges a column's bins until they meet a modeller's constraints."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from scorewright.binning.bins import code_map, joined_counts, ordinary_codes, weighted_codes
from scorewright.binning.controls import Control
from scorewright.binning.statistics import log_likelihood
from scorewright.binning.supervised import level_groups, level_order
from scorewright.binning.trends import likeliest_trend, trend_groups
from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.errors import InputError
from scorewright_runtime.nodes import Bins, Cut

# What a monotone model's columns get unless their own settings say otherwise.
MONOTONE_MAX_BINS = 12
MONOTONE_MIN_BIN_SIZE = 30.0
_MOST_LEVELS_TO_MERGE = 64


class Shape(NamedTuple):
    """A `code_map`, and the new codes whose weights must rise in the order given."""

    codes: Integers
    chain: Integers


def shape(bins: Bins, counts: Floats, control: Control, *, monotone: bool, positive: int) -> Shape:
    """Apply a column's trend and limits. A trend is that of class number `positive`'s rate.

    The chain follows the second class's rate. It holds the bins that have a trend or, in a
    `monotone` model, every bin with enough rows to have a rate worth following.
    """
    is_ordered = isinstance(bins, Cut) or control.order is not None
    has_trend = control.trend not in (None, "none")
    monotone = monotone and control.trend != "none"
    if has_trend and not is_ordered:
        raise InputError(f"column {bins.column!r} has a `trend`, but its levels have no `order`")
    if (has_trend or monotone) and counts.shape[1] != 2:
        raise InputError(f"column {bins.column!r} cannot have a trend: that needs two classes")

    ordinary = counts[ordinary_codes(bins)]
    groups = np.arange(len(ordinary))
    if is_ordered and (has_trend or monotone):
        groups = _trend_groups(ordinary if positive else ordinary[:, ::-1].copy(), control)
    most, least = _limits(control, monotone, counts.sum())
    if most < len(ordinary) or least:
        merge = _merged_neighbours if is_ordered else _merged_levels
        groups = merge(joined_counts(ordinary, groups), most, least)[groups]

    codes = code_map(bins, groups)
    merged = joined_counts(counts, codes)
    sizes = merged.sum(axis=1)
    chained = np.zeros(len(merged), dtype=np.bool_)
    if monotone:
        chained[codes[weighted_codes(bins)]] = True
        chained &= sizes >= MONOTONE_MIN_BIN_SIZE
    if monotone or has_trend:
        chained[codes[ordinary_codes(bins)]] = True
    members = np.flatnonzero(chained & (sizes > 0))
    return Shape(codes, members[np.argsort(merged[members, -1] / sizes[members], kind="stable")])


def following(chain: Integers, weights: Floats, counts: Floats) -> Floats:
    """The nearest weights that rise along `chain`. Smoothing can put a small bin out of order."""
    if len(chain) < 2:
        return weights
    ordered = weights.copy()
    sizes = counts[chain].sum(axis=1) + 1
    ordered[chain, 0] = isotonic_regression(weights[chain, 0], weights=sizes).x
    return ordered


def _trend_groups(counts: Floats, control: Control) -> Integers:
    trend = control.trend
    if trend in ("rising", "falling", "peak", "valley"):
        return trend_groups(counts, trend)
    return trend_groups(counts, likeliest_trend(counts, may_turn=trend != "monotone"))


def _limits(control: Control, monotone: bool, total: float) -> tuple[float, float]:
    most, least = np.inf, 0.0
    if monotone and not control.is_manual:
        most, least = MONOTONE_MAX_BINS, MONOTONE_MIN_BIN_SIZE
    if (size := control.min_bin_size) is not None:
        least = size * total if size < 1 else size
    return control.max_bins or most, least


def _merged_neighbours(counts: Floats, most: float, least: float) -> Integers:
    """Join the two neighbours that differ least, small bins first, until the limits are met."""
    groups = np.arange(len(counts))
    while len(counts) > 1:
        is_small = counts.sum(axis=1) < least
        if len(counts) <= most and not is_small.any():
            break
        apart = log_likelihood(counts)
        losses = apart[:-1] + apart[1:] - log_likelihood(counts[:-1] + counts[1:])
        if is_small.any():
            losses[~(is_small[:-1] | is_small[1:])] = np.inf
        step = np.arange(len(counts)) - (np.arange(len(counts)) > losses.argmin())
        counts, groups = joined_counts(counts, step), step[groups]
    return groups


def _merged_levels(counts: Floats, most: float, least: float) -> Integers:
    coarse = level_groups(counts, _MOST_LEVELS_TO_MERGE)
    counts = joined_counts(counts, coarse)
    order = level_order(counts)
    return _merged_neighbours(counts[order], most, least)[np.argsort(order)][coarse]
