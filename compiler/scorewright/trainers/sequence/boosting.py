"""Boosts the stumps of one position.

`codes` has a row for each column of data. Column j's codes begin at row `starts[j]` of a
histogram, which has a column for each of the two classes.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from scorewright.trainers.binning.histograms import add_counts
from scorewright.trainers.binning.statistics import class_counts, entry_cost
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.kernel.jit import in_parallel, kernel

_SHRINKAGE = 0.5  # of a real stump's Newton step
_SHORTLIST = 8  # real stumps are sought among this many columns,
_SHORTLIST_ROUNDS = 8  # and among all columns once in this many rounds
_CHANCE_GAIN = 4.0  # this much of a stump's gain is put down to the search
_ENTRY_FACTOR = 4.0  # a gain is twice a log likelihood, and the best of many cuts twice again
_MIN_ERROR = 1e-10  # gives a faultless discrete stump a finite vote
_MIN_GAIN = 1e-18
_TINY = 1e-300
# Rows are shared out by their number alone, so that no sum depends on the threads.
_MIN_ROWS_IN_A_SHARE = 20_000
_SHARES = (1, 2, 4, 8)

_TIE = 1e-9  # gains this close are equal, so that rounding never picks the stump
_NOTHING = 1e-13  # of the total weight, which is about 1


class PositionRows(NamedTuple):
    """The rows of one position. `counts` are their weights, and `ordered` marks numeric columns.

    `margins` is each row's mean normalised margin at the earlier positions, from -1 to 1
    (R in specs/sequence.md).
    """

    codes: Codes
    starts: Integers
    ordered: Flags
    labels: Codes
    counts: Floats
    margins: Floats

    def class_counts(self, column: int) -> Floats:
        """The weight of each class (columns) among the rows with each code (rows)."""
        size = self.starts[column + 1] - self.starts[column]
        return class_counts(self.codes[column], size, self.labels, 2, self.counts)


class Settings(NamedTuple):
    """The estimator's parameters; `real` is true for real stumps and false for discrete ones."""

    real: bool
    rounds: int
    min_gain: float
    xi: float
    threads: int | None


class Stump(NamedTuple):
    """A column's number, and the vote for the second class that each of its codes gets."""

    column: int
    votes: Floats


class Boosted(NamedTuple):
    """The result of boosting: a row's vote is `start` plus its stumps' votes.

    `optimism` estimates by how much the sum of vote times label is inflated on the training rows.
    """

    start: float
    stumps: list[Stump]
    optimism: float


def boost(rows: PositionRows, settings: Settings, first_columns: int) -> Boosted:
    """Add stumps until none gains more than `min_gain`, or the rounds run out.

    If `first_columns` is above 0, only that many columns are searched until they gain no more
    or half of the rounds are used.
    """
    first, second = np.bincount(rows.labels, rows.counts, 2)
    start = math.log((second + 1) / (first + 1)) / 2 if settings.real else 0.0
    if not rows.codes.size:
        return Boosted(start, [], 0.0)
    weights, width = _Weights(rows, settings, start), len(rows.codes)
    gains, inside = np.zeros(width), np.zeros(rows.starts[-1], dtype=np.bool_)
    columns = allowed = np.arange(first_columns or width)
    stumps: list[Stump] = []
    unapplied, optimism = None, 0.0
    # What a column must gain, beyond `min_gain`, to get its first stump.
    entries = np.full(width, _ENTRY_FACTOR * entry_cost(width, 0) if settings.min_gain else 0.0)
    while len(stumps) < settings.rounds:
        histogram, effective_rows = weights.histogram(columns, unapplied)
        category_cost = 1 / effective_rows if settings.real else 0.0
        costs = category_cost, entries / effective_rows
        column = _best_splits(
            histogram, rows.starts, rows.ordered, columns, settings.real, *costs, gains, inside
        )
        gain, unapplied = gains[column] * effective_rows, None
        if gain <= settings.min_gain or gains[column] < _MIN_GAIN:
            if len(columns) == width:
                break
            columns = allowed = np.arange(width) if columns is allowed else allowed
            continue
        if entries[column]:
            entries[column] = 0
            entries[entries > 0] = _ENTRY_FACTOR * entry_cost(width, int((entries == 0).sum()))
        cells = slice(rows.starts[column], rows.starts[column + 1])
        side = inside[cells]
        votes = _side_votes(np.dot([~side, side], histogram[cells]).tolist(), settings.real)
        stumps.append(unapplied := Stump(column, np.array(votes).take(side)))
        optimism += min(gain, _CHANCE_GAIN) * (_SHRINKAGE if settings.real else 1.0) / 2
        if not settings.real and gains[column] > 1 - _MIN_ERROR:
            break
        if len(stumps) == settings.rounds // 2:
            columns = allowed = np.arange(width)
        elif len(stumps) % _SHORTLIST_ROUNDS == 0:
            columns = allowed
        elif settings.real and len(columns) > _SHORTLIST:
            best_first = np.argsort(-gains[columns].astype(np.float32), kind="stable")
            columns = np.sort(best_first[:_SHORTLIST])
    return Boosted(start, stumps, optimism)


def _side_votes(sides: list[list[float]], real: bool) -> list[float]:
    """The votes of a split's two sides, from each side's weight of each class."""
    if real:
        return [_SHRINKAGE * (second - first) / (second + first + _TINY) for first, second in sides]
    error = max(sum(map(min, sides)), _MIN_ERROR)
    alpha = math.log((1 - error) / error) / 2
    return [alpha if second > first * (1 + _TIE) else -alpha for first, second in sides]


class _Weights:
    """The rows' boosting weights. A stump is applied in the pass that tallies for the next."""

    def __init__(self, rows: PositionRows, settings: Settings, start: float) -> None:
        self._rows, self._settings = rows, settings
        self._weights = rows.counts * np.exp([start, -start]).take(rows.labels)
        # What the weights add up to now, and what they would if they were never normalised.
        self._total = self._loss = float(self._weights.sum())
        count = len(rows.labels)
        shares = max(n for n in _SHARES if n == 1 or count >= n * _MIN_ROWS_IN_A_SHARE)
        bounds = [count * share // shares for share in range(shares + 1)]
        self._shares = [slice(*span) for span in pairwise(bounds)]

    def histogram(self, columns: Integers, stump: Stump | None) -> tuple[Floats, float]:
        """Each code's share of the weight in each class, and the effective number of rows."""
        codes, starts, _, labels, counts, margins = self._rows
        column, votes = stump or Stump(0, np.zeros(starts[1]))
        xi = self._settings.xi
        factors = np.exp(np.multiply.outer(votes, (xi, -xi))) / self._total
        pull = (1 - xi) * np.abs(votes).max() if xi < 1 else 0.0

        def count_share(share: slice) -> tuple[Floats, float]:
            weights, own = self._weights[share], labels[share]
            if pull:
                weights *= np.exp(-pull * margins[share])
            squares = _reweight(codes[column, share], own, factors, weights, counts[share])
            histogram = np.zeros((starts[-1], 2))
            add_counts(codes, starts, columns, share.start, own, weights, histogram)
            return histogram, squares

        tallies = in_parallel(count_share, self._shares, self._settings.threads)
        histograms, squares = zip(*tallies, strict=True)
        histogram = sum(histograms[1:], histograms[0])
        self._total = float(histogram[starts[columns[0]] : starts[columns[0] + 1]].sum())
        self._loss *= self._total
        # Once the loss itself is small, the classes are apart and there is nothing more to learn.
        effective_rows = min(self._total**2 / sum(squares), self._loss)
        return histogram / self._total, max(effective_rows, _TINY)


@kernel
def _reweight(key: Codes, labels: Codes, factors: Floats, weights: Floats, counts: Floats) -> float:
    """Scale each row by the factor of its code and class. Return the sum of squared weights.

    A row that counts three times is three rows, each with a third of its weight.
    """
    squares = 0.0
    for row in range(len(weights)):
        weight = weights[row] * factors[key[row], labels[row]]
        weights[row] = weight
        squares += weight * weight / counts[row]
    return squares


@register_jitable
def _gain(lead: float, weight: float, all_lead: float, all_weight: float, real: bool) -> float:
    """What a split gains. A side's lead is the second class's weight less the first's."""
    rest = all_lead - lead
    if real:
        return lead * lead / (weight + _NOTHING) + rest * rest / (all_weight - weight + _NOTHING)
    edge = abs(lead) + abs(rest)
    return edge * edge / all_weight


@kernel
def _best_splits(
    histogram: Floats,
    starts: Integers,
    ordered: Flags,
    columns: Integers,
    real: bool,
    category_cost: float,
    column_costs: Floats,
    gains: Floats,
    inside: Flags,
) -> int:
    """Find each column's best split: its gain, and the codes `inside` one of its sides.

    Return the first column whose gain is the largest.
    """
    winner = columns[0]
    for column in columns:
        cells, side = histogram[starts[column] : starts[column + 1]], inside[starts[column] :]
        all_lead = all_weight = best = lead = weight = 0.0
        for code in range(len(cells)):
            all_lead += cells[code, 1] - cells[code, 0]
            all_weight += cells[code, 1] + cells[code, 0]
        chosen = with_missing = categories = 0
        if ordered[column]:  # the intervals up to `chosen`, with or without missing values
            missing_lead, missing_weight = cells[0, 1] - cells[0, 0], cells[0, 1] + cells[0, 0]
            for code in range(1, len(cells)):
                lead += cells[code, 1] - cells[code, 0]
                weight += cells[code, 1] + cells[code, 0]
                for missing in range(2 if missing_weight else 1):
                    side_lead = lead + missing * missing_lead
                    side_weight = weight + missing * missing_weight
                    gain = _gain(side_lead, side_weight, all_lead, all_weight, real)
                    if gain > best * (1 + _TIE):
                        best, chosen, with_missing = gain, code, missing
            for code in range(len(cells)):
                side[code] = code <= chosen if code else with_missing == 1
        else:  # one category, or all those in which the second class leads
            for code in range(len(cells)):
                own_lead = cells[code, 1] - cells[code, 0]
                own_weight = cells[code, 1] + cells[code, 0]
                gain = _gain(own_lead, own_weight, all_lead, all_weight, real)
                if gain > best * (1 + _TIE):
                    best, chosen = gain, code
                categories += own_weight > 0
                side[code] = own_lead > _TIE * own_weight
                lead, weight = lead + side[code] * own_lead, weight + side[code] * own_weight
            gain = _gain(lead, weight, all_lead, all_weight, real)
            gain -= category_cost * (categories - 2)
            if categories > 2 and gain > best * (1 + _TIE):
                best = gain
            else:
                for code in range(len(cells)):
                    side[code] = code == chosen
        gains[column] = best - column_costs[column]
        if gains[column] > gains[winner] * (1 + _TIE):
            winner = column
    return winner
