"""Operations on `Cut` and `Match` nodes as sets of bins."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from scorewright.ir.description import ColumnCounts
from scorewright_runtime.arrays import Array, Flags, Floats, Integers
from scorewright_runtime.ir.nodes import (
    FIRST_GROUP,
    FIRST_INTERVAL,
    MISSING,
    UNSEEN,
    Bins,
    Cut,
    Match,
)


class BinnedColumn(NamedTuple):
    """A column's bins, and the weight of each class (columns) in each bin (rows)."""

    bins: Bins
    counts: Floats

    @property
    def name(self) -> str:
        return self.bins.column

    def joined(self, new_codes: Integers) -> "BinnedColumn":
        """The column in the coarser bins of a `code_map`."""
        return BinnedColumn(joined(self.bins, new_codes), joined_counts(self.counts, new_codes))


def ordinary_codes(bins: Bins) -> slice:
    """The codes of the intervals or groups: all but missing, unseen and special values."""
    if isinstance(bins, Cut):
        return slice(FIRST_INTERVAL, bins.size - len(bins.specials))
    return slice(FIRST_GROUP, bins.size)


def weighted_codes(bins: Bins) -> Flags:
    """Which codes may have a weight. An unseen or rare category contributes nothing."""
    return np.arange(bins.size) != (UNSEEN if isinstance(bins, Match) else -1)


def code_map(bins: Bins, groups: Integers) -> Integers:
    """Each code's new code when the ordinary ones are joined into `groups`, numbered from 0."""
    ordinary = ordinary_codes(bins)
    first_special = ordinary.start + groups.max(initial=-1) + 1
    specials = np.arange(bins.size - ordinary.stop) + first_special
    return np.concatenate([np.arange(ordinary.start), groups + ordinary.start, specials])


def joined(bins: Bins, new_codes: Integers) -> Bins:
    """The bins that result from a `code_map`. Only neighbouring intervals may be joined."""
    codes = new_codes[ordinary_codes(bins)].tolist()
    if isinstance(bins, Cut):
        sides = zip(bins.edges, pairwise(codes), strict=True)
        edges = tuple(edge for edge, (below, above) in sides if below != above)
        return Cut(bins.name, bins.column, edges, bins.specials)
    groups: defaultdict[int, list[str | float]] = defaultdict(list)
    for code, categories in zip(codes, bins.groups, strict=True):
        groups[code] += categories
    return Match(bins.name, bins.column, tuple(tuple(groups[code]) for code in sorted(groups)))


def joined_counts(counts: Floats, new_codes: Array) -> Floats:
    """Add up the rows of `counts` that get the same new code."""
    total = np.zeros((new_codes.max() + 1, *counts.shape[1:]))
    np.add.at(total, new_codes, counts)
    return total


def refinement(coarse: Sequence[Bins], name: str) -> tuple[Bins, list[tuple[int, ...]]]:
    """Bins that tell apart all that any of `coarse` does, and a table back to each of those.

    The given bins read one column, and are all cuts or all matches.
    """
    column = coarse[0].column
    if cuts := [bins for bins in coarse if isinstance(bins, Cut)]:
        edges = tuple(sorted({edge for cut in cuts for edge in cut.edges}))
        specials = tuple(sorted({value for cut in cuts for value in cut.specials}))
        return Cut(name, column, edges, specials), [_back_to(cut, edges, specials) for cut in cuts]
    coders = [bins.code_of_category() for bins in coarse if isinstance(bins, Match)]
    groups: defaultdict[tuple[int, ...], list[str | float]] = defaultdict(list)
    for category in dict.fromkeys(chain(*coders)):
        groups[tuple(coder.get(category, UNSEEN) for coder in coders)].append(category)
    tables = [(MISSING, UNSEEN, *(codes[i] for codes in groups)) for i in range(len(coders))]
    return Match(name, column, tuple(map(tuple, groups.values()))), tables


def _back_to(cut: Cut, edges: Sequence[float], specials: Sequence[float]) -> tuple[int, ...]:
    def interval(value: float) -> int:
        return FIRST_INTERVAL + bisect_right(cut.edges, value)

    own = {value: code for code, value in enumerate(cut.specials, ordinary_codes(cut).stop)}
    of_specials = (own.get(value, interval(value)) for value in specials)
    return (MISSING, *map(interval, (-inf, *edges)), *of_specials)


def bin_labels(bins: Bins, special_names: Mapping[str, float] | None = None) -> list[str]:
    """A label for each code. Edges are printed in full, so a printed table is the model.

    >>> bin_labels(Cut("bin", "age", (25.0, 40.5)))
    ['(missing)', '< 25', '[25, 40.5)', '>= 40.5']
    """
    if isinstance(bins, Match):
        groups = (", ".join(map(value_text, group)) for group in bins.groups)
        return ["(missing)", "(other)", *groups]
    intervals = (interval_text(low, high) for low, high in pairwise((-inf, *bins.edges, inf)))
    named = (special_names or {}).items()
    names = {value: f" ({name})" for name, value in named if name != value_text(value)}
    specials = (f"is {value_text(value)}{names.get(value, '')}" for value in bins.specials)
    return ["(missing)", *intervals, *specials]


def counted_labels(column: ColumnCounts) -> list[str]:
    """The labels of bins that a model file keeps counts of."""
    return bin_labels(column.bins, column.settings.get("specials"))


def interval_text(low: float, high: float) -> str:
    if low == -inf:
        return "any number" if high == inf else f"< {value_text(high)}"
    return f">= {value_text(low)}" if high == inf else f"[{value_text(low)}, {value_text(high)})"


def value_text(value: str | float) -> str:
    return value if isinstance(value, str) else repr(value).removesuffix(".0")
