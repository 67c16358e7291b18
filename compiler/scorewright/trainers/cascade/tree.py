"""An entropy tree on binned rows, pruned as it is grown. Its leaves are the segments."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scorewright.trainers.binning.histograms import add_subset_counts
from scorewright.trainers.binning.statistics import entry_cost
from scorewright.trainers.cascade.rules import BinnedRows, Criterion, Rule, Test, loss
from scorewright_runtime.arrays import Flags, Floats, Integers
from scorewright_runtime.ir.nodes import FIRST_INTERVAL, MISSING, Cut
from scorewright_runtime.kernel.jit import kernel

# About what the best split of a column gains by chance, beyond what a fixed split would.
_CHANCE_OF_CUTS = 0.8  # times the log of their number
_CHANCE_OF_CATEGORY = 0.6  # for each category past two
_ROUNDING = 1e-9  # what fractional weights may leave of a cell that has been emptied


class _Split(NamedTuple):
    sides: tuple[Test, Test]  # the lighter first
    totals: tuple[Floats, Floats]
    chance: float


class Trees:
    """Grows trees on subsets of `rows`. A cell is a bin, numbered across all columns."""

    def __init__(
        self, rows: BinnedRows, criterion: Criterion, penalty: float, depth: int, min_rows: float
    ) -> None:
        self.rows, self.criterion, self.penalty, self.depth = rows, criterion, penalty, depth
        self.min_rows = float(min_rows)
        sizes = np.array([bins.size for bins in rows.bins], dtype=np.int64)
        self.starts = np.cumsum(sizes) - sizes
        self.column_of = np.repeat(np.arange(len(sizes)), sizes)
        self.is_number = np.array([isinstance(bins, Cut) for bins in rows.bins], dtype=np.bool_)

    def leaves(self, weights: Floats) -> list[Rule]:
        """The leaves of the subtree with the least loss + penalty * leaves."""
        if not len(self.starts):
            return [Rule()]
        subset = np.flatnonzero(weights > 0)
        return self._grown((), subset, weights, self._counts(subset, weights))[0]

    def _grown(
        self, path: tuple[Test, ...], subset: Integers, weights: Floats, counts: Floats
    ) -> tuple[list[Rule], float]:
        totals = counts[: self.rows.bins[0].size].sum(axis=0)
        as_leaf = self._cost(totals)
        if as_leaf <= 2 * self.penalty or not (split := self._best_split(counts, totals)):
            return [Rule(path)], as_leaf
        paths = [(*path, test) for test in split.sides]
        if len(path) + 1 == self.depth:
            branches = [
                ([Rule(p)], self._cost(t)) for p, t in zip(paths, split.totals, strict=True)
            ]
        else:
            column, allowed = split.sides[0]
            is_light = allowed.take(self.rows.columns[column].take(subset))
            light, heavy = subset.compress(is_light), subset.compress(~is_light)
            of_light = self._counts(light, weights)
            of_heavy = counts - of_light
            of_heavy[of_heavy < _ROUNDING * counts] = 0
            branches = [
                self._grown(paths[0], light, weights, of_light),
                self._grown(paths[1], heavy, weights, of_heavy),
            ]
        # In a list, the second branch does without its test. So the larger branch comes second.
        (few, one_cost), (many, other_cost) = sorted(branches, key=lambda branch: len(branch[0]))
        cost = one_cost + other_cost + split.chance
        return (few + many, cost) if cost < as_leaf else ([Rule(path)], as_leaf)

    def _cost(self, totals: Floats) -> float:
        return float(loss(totals, self.criterion)) + self.penalty

    def _counts(self, subset: Integers, weights: Floats) -> Floats:
        rows = self.rows
        counts = np.zeros((len(self.column_of), rows.classes))
        add_subset_counts(rows.codes, self.starts, subset, rows.labels, weights, counts)
        return counts

    def _best_split(self, counts: Floats, totals: Floats) -> _Split | None:
        rows = self.rows
        sizes = counts @ np.ones(rows.classes)
        cells = np.flatnonzero(sizes > 0)
        chance = self._chance(np.bincount(self.column_of[cells], minlength=len(self.starts)))
        best, best_order, last = -math.inf, cells, 0
        for order in self._orders(cells, counts, sizes, totals):
            scratch = np.empty((2, rows.classes))
            merit, position = _best_cut(
                counts, order, self.column_of, chance, totals, self.min_rows, scratch
            )
            if merit > best:
                best, best_order, last = merit, order, position
        if best == -math.inf:
            return None
        column = int(self.column_of[best_order[last]])
        groups = [part[self.column_of[part] == column] for part in np.split(best_order, [last + 1])]
        light, heavy = sorted(groups, key=lambda group: sizes[group].sum())
        one, other = self._sides(column, light - self.starts[column], heavy - self.starts[column])
        return _Split(
            (Test(column, one), Test(column, other)),
            (counts[light].sum(axis=0), counts[heavy].sum(axis=0)),
            float(chance[column]),
        )

    def _chance(self, filled: Integers) -> Floats:
        """What each column's best split may gain from the search alone, given its filled bins."""
        if self.criterion == "errors":  # the published tree makes no such allowance
            return np.zeros(len(filled))
        cuts = (filled - 1).clip(1)
        within = np.where(
            self.is_number, _CHANCE_OF_CUTS * np.log(cuts), _CHANCE_OF_CATEGORY * (cuts - 1)
        )
        return within + entry_cost(int((filled > 1).sum()), chosen=0)

    def _orders(
        self, cells: Integers, counts: Floats, sizes: Floats, totals: Floats
    ) -> Iterator[Integers]:
        """Orderings of the cells, column by column. Each prefix within a column is a split."""
        of_number = self.is_number[self.column_of[cells]]
        numbers, categories = cells[of_number], cells[~of_number]
        yield numbers
        has_missing = sizes[self.starts + MISSING] > 0
        if len(with_missing := numbers[has_missing[self.column_of[numbers]]]):
            columns = self.column_of[with_missing]
            is_missing = with_missing == self.starts[columns] + MISSING
            yield with_missing[np.lexsort((is_missing, columns))]
        present = np.flatnonzero(totals)
        if len(categories):
            for label in present[:1] if len(present) == 2 else present:
                rates = counts[categories, label] / sizes[categories]
                yield categories[np.lexsort((rates, self.column_of[categories]))]

    def _sides(self, column: int, light: Integers, heavy: Integers) -> tuple[Flags, Flags]:
        """Extend a split of the codes that have rows to those that have none."""
        size = self.rows.bins[column].size
        one, other = np.zeros((2, size), dtype=np.bool_)
        one[light] = other[heavy] = True
        if not self.is_number[column]:
            # Either side then prints as a short list: `in` one, or `not in` it.
            return (one, ~one) if len(light) <= len(heavy) else (~other, other)
        # Each empty interval joins its nearest neighbour. A missing value fails both
        # tests if no row has one.
        intervals = np.arange(FIRST_INTERVAL, size)
        filled = intervals[(one | other)[intervals]]
        nearest = filled[np.searchsorted((filled[:-1] + filled[1:]) / 2, intervals)]
        one[intervals], other[intervals] = one[nearest], other[nearest]
        return one, other


@kernel
def _best_cut(
    counts: Floats,
    order: Integers,
    column_of: Integers,
    chance: Floats,
    totals: Floats,
    min_rows: float,
    scratch: Floats,
) -> tuple[float, int]:
    """The best log likelihood less chance, and the position in `order` that the cut follows."""
    before, terms = scratch[0], scratch[1]
    total = 0.0
    for label in range(len(totals)):
        total += totals[label]
    best, best_position = -math.inf, 0
    for position in range(len(order) - 1):
        cell, column = order[position], column_of[order[position]]
        is_first = position == 0 or column_of[order[position - 1]] != column
        weight = likelihood = 0.0
        for label in range(len(totals)):
            if is_first or counts[cell, label]:  # among many classes, few change
                before[label] = counts[cell, label] + (0.0 if is_first else before[label])
                terms[label] = _both_sides(before[label], totals[label])
            weight += before[label]
            likelihood += terms[label]
        merit = likelihood - _both_sides(weight, total) - chance[column]
        is_allowed = min_rows <= weight <= total - min_rows
        if merit > best and is_allowed and column_of[order[position + 1]] == column:
            best, best_position = merit, position
    return best, best_position


@kernel
def _both_sides(part: float, whole: float) -> float:
    rest = whole - part
    of_part = part * math.log(part) if part > 0 else 0.0
    return of_part + (rest * math.log(rest) if rest > 0 else 0.0)
