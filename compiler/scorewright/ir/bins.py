"""Operations on `Cut` and `Match` nodes as sets of bins."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, compress, pairwise
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from scorewright.ir.description import ColumnCounts
from scorewright_runtime.arrays import Array, Flags, Floats, Integers
from scorewright_runtime.ir.arithmetic import on_grid
from scorewright_runtime.ir.nodes import (
    FIRST_GROUP,
    FIRST_INTERVAL,
    MISSING,
    UNSEEN,
    Bins,
    Cut,
    Match,
)

_NUMBER = r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)"
_INTERVAL = re.compile(rf"\[{_NUMBER}, {_NUMBER}\)|>= {_NUMBER}|< {_NUMBER}")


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


def codes_in(bins: Bins, coarse: Bins) -> Integers | None:
    """The code in `coarse` of each code of `bins`, or None if `coarse` splits one of them."""
    if type(bins) is not type(coarse) or bins.column != coarse.column:
        return None
    if bins == coarse:
        return np.arange(bins.size)
    own, other = refinement([bins, coarse], "")[1]
    codes = np.zeros(bins.size, dtype=np.int64)
    codes[list(own)] = other
    return codes if tuple(codes[list(own)]) == other else None


def without_equal_neighbours(
    bins: Bins, counts: Floats, weights: Floats
) -> tuple[Bins, Floats, Floats]:
    """Join the neighbouring intervals whose weights are equal on the grid."""
    if not isinstance(bins, Cut):
        return bins, counts, weights
    rounded, is_first = on_grid(weights[ordinary_codes(bins)]), np.ones(bins.size, dtype=np.bool_)
    steps = (rounded[1:] != rounded[:-1]).any(axis=1)
    is_first[ordinary_codes(bins)][1:] = steps
    (firsts,) = is_first.nonzero()
    coarse = replace(bins, edges=tuple(compress(bins.edges, steps)))
    return coarse, np.add.reduceat(counts, firsts), weights[firsts]


def weights_of_evidence(counts: Floats) -> Floats:
    """Each bin's WoE for each class against the rest. That of an empty bin is 0."""
    woe = np.zeros(counts.shape)
    woe[counts.any(axis=1)] = np.log(np.divide(*_class_shares(counts)))
    return woe


def information_value(counts: Floats) -> float:
    """Each class against the rest, on average."""
    own, rest = _class_shares(counts)
    return float(((own - rest) * np.log(own / rest)).sum(axis=0).mean())


def _class_shares(counts: Floats) -> tuple[Floats, Floats]:
    """Each filled bin's share of each class, and of the rest. Half a row keeps each above 0."""
    filled = counts[counts.any(axis=1)]
    own, rest = filled + 0.5, filled.sum(axis=1, keepdims=True) - filled + 0.5
    return own / own.sum(axis=0), rest / rest.sum(axis=0)


def bin_labels(bins: Bins, special_names: Mapping[str, float] | None = None) -> list[str]:
    """A label for each code. Edges are printed in full, so a printed table is the model.

    >>> bin_labels(Cut("bin", "age", (25.0, 40.5)))
    ['(missing)', '< 25', '[25, 40.5)', '>= 40.5']
    """
    if isinstance(bins, Match):
        return ["(missing)", "(other)", *map(_group_text, bins.groups)]
    intervals = (interval_text(low, high) for low, high in pairwise((-inf, *bins.edges, inf)))
    named = (special_names or {}).items()
    names = {value: f" ({name})" for name, value in named if name != value_text(value)}
    specials = (f"is {value_text(value)}{names.get(value, '')}" for value in bins.specials)
    return ["(missing)", *intervals, *specials]


def _group_text(group: Sequence[str | float]) -> str:
    """The categories of one bin. Among several, one that holds a comma is quoted.

    >>> print(_group_text(("car", "debt, other")))
    car, "debt, other"
    """
    texts = map(value_text, group)
    return ", ".join(f'"{text}"' if "," in text and group[1:] else text for text in texts)


def counted_labels(column: ColumnCounts) -> list[str]:
    """The labels of bins that a model file keeps counts of."""
    return bin_labels(column.bins, column.settings.get("specials"))


def condition_text(bins: Bins, allowed: Flags) -> str:
    """A test in words. Edges are printed in full, so the printed list is the model.

    >>> condition_text(Cut("bin", "age", (25.0, 40.5)), np.array([True, False, True, False]))
    '(25 <= age < 40.5 or age is missing)'
    """
    if isinstance(bins, Match):
        return _categories_text(bins, allowed)
    return _intervals_text(bins, allowed)


def _intervals_text(cut: Cut, allowed: Flags) -> str:
    name, edges, ordinary = cut.column, [-inf, *cut.edges, inf], ordinary_codes(cut)
    specials = dict(zip(cut.specials, allowed[ordinary.stop :], strict=True))
    choices, low, high = [], inf, -inf
    if len(intervals := np.flatnonzero(allowed[ordinary])):
        low, high = edges[intervals[0]], edges[intervals[-1] + 1]
        barred = [value for value, ok in specials.items() if not ok and low <= value < high]
        tests = [_range_text(name, low, high), *(f"{name} != {value_text(v)}" for v in barred)]
        choices.append(" and ".join(tests))
    added = [value for value, ok in specials.items() if ok and not low <= value < high]
    choices += [f"{name} = {value_text(value)}" for value in added]
    choices += [f"{name} is missing"] * bool(allowed[MISSING])
    return choices[0] if len(choices) == 1 else f"({' or '.join(choices)})"


def _range_text(name: str, low: float, high: float) -> str:
    if low == -inf:
        return f"{name} is not missing" if high == inf else f"{name} < {value_text(high)}"
    if high == inf:
        return f"{name} >= {value_text(low)}"
    return f"{value_text(low)} <= {name} < {value_text(high)}"


def _categories_text(match: Match, allowed: Flags) -> str:
    listed = allowed != allowed[UNSEEN]
    categories = [
        repr(category) if isinstance(category, str) else value_text(category)
        for code in np.flatnonzero(listed[FIRST_GROUP:])
        for category in match.groups[code]
    ]
    members = ", ".join(categories + ["missing"] * bool(listed[MISSING]))
    return f"{match.column} {'not in' if allowed[UNSEEN] else 'in'} ({members})"


def interval_text(low: float, high: float) -> str:
    if low == -inf:
        return "any number" if high == inf else f"< {value_text(high)}"
    return f">= {value_text(low)}" if high == inf else f"[{value_text(low)}, {value_text(high)})"


def interval_ends(label: str) -> tuple[float | None, float | None]:
    """The ends in an `interval_text`. An open end is None, as are both of any other text.

    >>> interval_ends("[25, 40.5)"), interval_ends("< 1e-05"), interval_ends("rent")
    ((25.0, 40.5), (None, 1e-05), (None, None))
    """
    if not (found := _INTERVAL.fullmatch(label)):
        return None, None
    low, high = found[1] or found[3], found[2] or found[4]
    return float(low) if low else None, float(high) if high else None


def value_text(value: str | float) -> str:
    return value if isinstance(value, str) else repr(value).removesuffix(".0")
