"""The terms of the score: one table each, grouped into items of evidence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from scorewright.binning.bins import (
    BinnedColumn,
    code_map,
    joined,
    joined_counts,
    ordinary_codes,
    weighted_codes,
)
from scorewright.binning.quantiles import quantile_groups
from scorewright.binning.shaping import following
from scorewright.binning.statistics import class_prior, smoothed_rates
from scorewright.binning.supervised import interval_groups, level_groups
from scorewright.trainers.builder import as_scores
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.nodes import Bins, Cut

BINS_IN_A_PAIR = 12


@dataclass(frozen=True, eq=False)
class Term:
    """A table of the score.

    `evidence` turns the cells' class counts into the table that an exponent scales; terms of
    one `item` share their exponent. Only `adjustable` cells are corrected by the refit, which
    smooths across the `ordered` ones. Weights must rise along the `chain`.
    """

    item: str
    bins: tuple[Bins, ...]
    evidence: Callable[[Floats], Floats]
    adjustable: Flags
    ordered: range = range(0)
    chain: Integers = field(default_factory=lambda: np.zeros(0, dtype=np.int64))
    keys: tuple[str, ...] = ()  # as in `ScoreTable`
    codes: Codes | None = None  # the training rows' cells, if not those that the keys give

    @property
    def size(self) -> int:
        return len(self.adjustable)

    def centred(self, table: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """The table less its mean over the rows, and that mean.

        The refit is free to shift a whole table. After this, the 0 of an unseen level or of a
        new gap is again that of an average row.
        """
        sizes = counts.sum(axis=1) * self.adjustable
        shifted = sizes > 0
        shifted[self.ordered] = True
        mean = sizes @ table / sizes.sum() if sizes.any() else np.zeros(table.shape[1])
        return table - np.outer(shifted, mean), mean


def column_term(
    column: BinnedColumn,
    most_groups: int,
    *,
    is_ordered: bool,
    chain: Sequence[int] | Integers = (),
) -> Term:
    """A binned column as evidence. Bins with a `chain` are final; others are merged by rate."""
    bins, weighted, rising = column.bins, weighted_codes(column.bins), np.array(chain, np.int64)
    ordinary = ordinary_codes(bins)

    def evidence(counts: Floats) -> Floats:
        if len(rising):
            return following(rising, _rate_evidence(counts), counts) * weighted[:, None]
        own = counts[ordinary]
        merged = code_map(
            bins, interval_groups(own) if is_ordered else level_groups(own, most_groups)
        )
        return _rate_evidence(joined_counts(counts, merged))[merged] * weighted[:, None]

    ordered = range(bins.size)[ordinary] if is_ordered else range(0)
    return Term(bins.column, (bins,), evidence, weighted, ordered, rising)


def coarse_codes(column: BinnedColumn) -> Integers:
    """A `code_map` to a few bins. Intervals ignore the target, as an interaction may hide it."""
    counts = column.counts[ordinary_codes(column.bins)]
    if isinstance(column.bins, Cut):
        return code_map(column.bins, quantile_groups(counts.sum(axis=1), BINS_IN_A_PAIR))
    return code_map(column.bins, level_groups(counts, BINS_IN_A_PAIR))


def pair_term(left: BinnedColumn, right: BinnedColumn) -> Term:
    """The combinations of two columns' coarse bins as evidence."""
    maps = coarse_codes(left), coarse_codes(right)
    bins = joined(left.bins, maps[0]), joined(right.bins, maps[1])
    weighted = np.outer(*map(weighted_codes, bins)).ravel()
    return Term(
        f"{left.name} & {right.name}",
        bins,
        lambda counts: _rate_evidence(counts) * weighted[:, None],
        weighted,
    )


def _rate_evidence(counts: Floats) -> Floats:
    prior = class_prior(counts.sum(axis=0))
    is_filled = counts.any(axis=1, keepdims=True)
    return as_scores(np.log(smoothed_rates(counts, prior) / prior)) * is_filled
