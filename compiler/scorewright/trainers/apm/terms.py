"""The terms of the score: one table each, grouped into items of evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from scorewright.binning.bins import (
    bin_labels,
    code_map,
    joined,
    joined_counts,
    ordinary_codes,
    weighted_codes,
)
from scorewright.binning.quantiles import quantile_groups
from scorewright.binning.supervised import (
    class_prior,
    level_groups,
    smoothed_rates,
    supervised_codes,
)
from scorewright.trainers.builder import ProgramBuilder
from scorewright.trainers.grid import BinnedColumn
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.nodes import Bins, Cut

BINS_IN_A_PAIR = 8


@dataclass(frozen=True)
class Term:
    """A table of the score, and the cell of each training row.

    `evidence` turns the cells' class counts into the table that an exponent scales; terms of
    one `item` share their exponent. Only `adjustable` cells are corrected by the refit.
    """

    item: str
    keys: tuple[str, ...]
    codes: Codes
    evidence: Callable[[Floats], Floats]
    adjustable: Flags
    bins: tuple[Bins, ...] = ()  # for each key, where the term's cells have labels

    @property
    def size(self) -> int:
        return len(self.adjustable)

    @property
    def ordered(self) -> slice:
        """The cells that are neighbouring intervals."""
        is_number = len(self.bins) == 1 and isinstance(self.bins[0], Cut)
        return ordinary_codes(self.bins[0]) if is_number else slice(0, 0)

    def labels(self) -> list[tuple[str, ...]]:
        if not self.bins:
            return [(f"cell {cell}",) for cell in range(self.size)]
        return list(product(*map(bin_labels, self.bins)))


def log_ratios(rates: Floats, prior: Floats) -> Floats:
    """ln P(C|E) / P(C) for each class; of two classes, the second's less the first's."""
    logs = np.log(rates / prior)
    return logs if len(prior) > 2 else logs[..., 1:] - logs[..., :1]


def column_term(column: BinnedColumn, key: str, most_groups: int) -> Term:
    """A binned column as evidence. Node `key` gives the same codes as the column's bins."""
    weighted = weighted_codes(column.bins)

    def evidence(counts: Floats) -> Floats:
        merged = supervised_codes(column.bins, counts, most_groups)
        return _rate_evidence(joined_counts(counts, merged))[merged] * weighted[:, None]

    return Term(column.bins.column, (key,), column.codes, evidence, weighted, (column.bins,))


def coarse_codes(column: BinnedColumn) -> Integers:
    """A `code_map` to a few bins. Intervals ignore the target, as an interaction may hide it."""
    counts = column.counts[ordinary_codes(column.bins)]
    if isinstance(column.bins, Cut):
        return code_map(column.bins, quantile_groups(counts.sum(axis=1), BINS_IN_A_PAIR))
    return code_map(column.bins, level_groups(counts, BINS_IN_A_PAIR))


def pair_term(left: BinnedColumn, right: BinnedColumn, builder: ProgramBuilder) -> Term:
    """The combinations of two columns' coarse bins as evidence."""
    maps = coarse_codes(left), coarse_codes(right)
    bins = joined(left.bins, maps[0]), joined(right.bins, maps[1])
    codes = (maps[0][left.codes] * bins[1].size + maps[1][right.codes]).astype(np.uint16)
    weighted = np.outer(*map(weighted_codes, bins)).ravel()
    return Term(
        f"{left.bins.column} & {right.bins.column}",
        tuple(map(builder.add, bins)),
        codes,
        lambda counts: _rate_evidence(counts) * weighted[:, None],
        weighted,
        bins,
    )


def _rate_evidence(counts: Floats) -> Floats:
    prior = class_prior(counts.sum(axis=0))
    return log_ratios(smoothed_rates(counts, prior), prior) * counts.any(axis=1, keepdims=True)
