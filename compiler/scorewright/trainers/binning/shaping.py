"""A column's final bins: its trend and its limits, from a modeller's settings or by default."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from scorewright.ir.bins import code_map, joined_counts, ordinary_codes, weighted_codes
from scorewright.trainers.binning.controls import Control
from scorewright.trainers.binning.statistics import log_likelihood
from scorewright.trainers.binning.supervised import (
    Trend,
    category_groups,
    category_order,
    likeliest_trend,
    trend_groups,
)
from scorewright_runtime.arrays import Flags, Floats, Integers
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.nodes import Bins

# What a monotone model's columns get unless their own settings say otherwise.
_MAX_BINS = 12
_MIN_ROWS = 30.0
_FULL_SHARE = 0.05  # a smaller bin must differ from its neighbours
_SMALL_BIN_SIGNIFICANCE = 0.001
_SIGNIFICANCE = 0.5  # of any two neighbours: they differ by more than chance mostly makes them
_MIN_OF_EACH_CLASS = 5.0
_MIN_EXPECTED = 20.0  # rows of a class, at the overall rate, whose absence is no accident
_MIN_SHARE_OF_A_TURN = 0.1  # of all that the column tells
_MAX_CATEGORIES_TO_MERGE = 64


class Shape(NamedTuple):
    """A `code_map`, and the new codes whose weights must rise in the order given."""

    codes: Integers
    chain: Integers


def shape(bins: Bins, counts: Floats, control: Control, *, monotone: bool, positive: int) -> Shape:
    """Apply a column's trend and limits. A trend is that of class number `positive`'s rate.

    The chain follows the second class's rate. It holds the bins that have a trend or, in a
    `monotone` model, every bin with enough rows to have a rate worth following.
    """
    is_ordered = control.is_ordered(bins)
    has_trend = control.trend not in (None, "none")
    monotone = monotone and control.trend != "none"
    if has_trend and not is_ordered:
        raise InputError(f"column {bins.column!r} has a `trend`, but no `order` of categories")
    if (has_trend or monotone) and counts.shape[1] != 2:
        raise InputError(f"column {bins.column!r} cannot have a trend: that needs two classes")

    # From here on, of two classes, the positive one is the second.
    oriented = counts if positive else counts[:, ::-1].copy()
    ordinary, limits = oriented[ordinary_codes(bins)], _limits(control, monotone, oriented.sum(0))
    groups = np.arange(len(ordinary))
    if is_ordered and (has_trend or monotone):
        groups = trend_groups(ordinary, _trend(ordinary, control, limits.totals))
    if limits.may_join(len(ordinary)):
        merge = _merged_neighbours if is_ordered else _merged_categories
        groups = merge(joined_counts(ordinary, groups), limits)[groups]

    codes = code_map(bins, groups)
    merged = joined_counts(counts, codes)
    sizes = merged.sum(axis=1)
    chained = np.zeros(len(merged), dtype=np.bool_)
    if monotone:
        chained[codes[weighted_codes(bins)]] = True
        chained &= sizes >= _MIN_ROWS
    if monotone or has_trend:
        chained[codes[ordinary_codes(bins)]] = True
    members = np.flatnonzero(chained & (sizes > 0))
    return Shape(codes, members[np.argsort(merged[members, -1] / sizes[members], kind="stable")])


def is_thin(counts: Floats, totals: Floats) -> Flags:
    """Whether each bin has too few rows, or too few of a class, for its rate to be believed."""
    sizes = counts.sum(axis=1)
    expected = np.outer(sizes, totals / totals.sum())
    lacks_a_class = (counts < _MIN_OF_EACH_CLASS) & (expected < _MIN_EXPECTED)
    return (sizes < _MIN_ROWS) | lacks_a_class.any(axis=1)


@dataclass(frozen=True)
class _Limits:
    """What each bin needs. Gains are in log likelihood, from keeping it apart from a neighbour."""

    totals: Floats
    max_bins: float = math.inf
    min_rows: float = 0.0
    min_bads: float = 0.0
    min_gain: float = 0.0
    min_gain_if_small: float = 0.0
    joins_thin: bool = False

    def may_join(self, bins: int) -> bool:
        needs = self.min_rows, self.min_bads, self.min_gain, self.joins_thin
        return bins > self.max_bins or any(needs)

    def must_join(self, counts: Floats, gains: Floats) -> Flags:
        """For each two neighbours, whether one of them falls short."""
        sizes = counts.sum(axis=1)
        is_short = (sizes < self.min_rows) | (counts[:, -1] < self.min_bads)
        if self.joins_thin:
            is_short |= is_thin(counts, self.totals)
        is_small = sizes < _FULL_SHARE * self.totals.sum()
        needed = np.maximum(is_small * self.min_gain_if_small, self.min_gain)
        needed[is_short] = np.inf
        return np.maximum(gains, 0) < np.maximum(needed[:-1], needed[1:])


def _limits(control: Control, monotone: bool, totals: Floats) -> _Limits:
    limits = _Limits(totals, min_bads=control.min_bads or 0, min_gain=_gain(control.significance))
    is_automatic = monotone and not control.is_manual
    if_small = _gain(_SMALL_BIN_SIGNIFICANCE)
    if (size := control.min_bin_size) is not None:
        limits = replace(limits, min_rows=size * totals.sum() if size < 1 else size)
    elif is_automatic:
        usual = _gain(control.significance or _SIGNIFICANCE)
        limits = replace(limits, min_gain=usual, min_gain_if_small=if_small, joins_thin=True)
    elif control.max_bins:  # or the few bins would go to narrow bumps that chance made
        limits = replace(limits, min_gain_if_small=if_small)
    return replace(limits, max_bins=control.max_bins or (_MAX_BINS if is_automatic else math.inf))


def _gain(significance: float | None) -> float:
    """The gain at which a likelihood ratio test of two rates has the given p-value."""
    return float(chdtri(1, significance)) / 2 if significance else 0.0


def _trend(counts: Floats, control: Control, totals: Floats) -> Trend:
    """The given trend, or the likeliest. A turn needs a clear slope on its weaker side too."""
    if control.trend in ("rising", "falling", "peak", "valley"):
        return control.trend
    one_way = likeliest_trend(counts, may_turn=False)
    if control.trend == "monotone":
        return one_way
    full_bins = _Limits(totals, min_rows=_FULL_SHARE * totals.sum())

    def gain(trend: Trend) -> float:
        fitted = joined_counts(counts, trend_groups(counts, trend))
        fitted = joined_counts(fitted, _merged_neighbours(fitted, full_bins))
        return float(log_likelihood(fitted).sum() - log_likelihood(counts.sum(axis=0)))

    if (trend := likeliest_trend(counts)) == one_way:
        return trend
    with_turn = gain(trend)
    needed = max(math.log(totals.sum()) + 1, _MIN_SHARE_OF_A_TURN * with_turn)
    return trend if with_turn - gain(one_way) >= needed else one_way


def _merged_neighbours(counts: Floats, limits: _Limits) -> Integers:
    """Join the two neighbours that differ least, those that fall short first, while need be."""
    groups = np.arange(len(counts))
    while len(counts) > 1:
        apart = log_likelihood(counts)
        gains = apart[:-1] + apart[1:] - log_likelihood(counts[:-1] + counts[1:])
        if (must_join := limits.must_join(counts, gains)).any():
            gains[~must_join] = np.inf
        elif len(counts) <= limits.max_bins:
            break
        step = np.arange(len(counts)) - (np.arange(len(counts)) > gains.argmin())
        counts, groups = joined_counts(counts, step), step[groups]
    return groups


def _merged_categories(counts: Floats, limits: _Limits) -> Integers:
    coarse = category_groups(counts, _MAX_CATEGORIES_TO_MERGE)
    counts = joined_counts(counts, coarse)
    order = category_order(counts)
    return _merged_neighbours(counts[order], limits)[np.argsort(order)][coarse]
