"""Boosts the stumps of one position.

`codes` has a row for each column of data. Column j's codes begin at row `starts[j]` of a
histogram, which has a column for each of the two classes.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from scorewright.binning.histograms import add_counts
from scorewright.binning.statistics import class_counts, entry_cost
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.jit import kernel
from scorewright_runtime.threads import in_parallel

SHRINKAGE = 0.5  # of a real stump's Newton step
SHORTLIST = 8  # real stumps are sought among this many columns,
SHORTLIST_ROUNDS = 8  # and among all columns once in this many rounds
CHANCE_GAIN = 4.0  # this much of a stump's gain is put down to the search
ENTRY_FACTOR = 4.0  # a gain is twice a log likelihood, and the best of many cuts twice again
_LEAST_ERROR = 1e-10  # gives a faultless discrete stump a finite vote
_LEAST_GAIN = 1e-18
_TINY = 1e-300
# Rows are shared out by their number alone, so that no sum depends on the threads.
_LEAST_ROWS_IN_A_SHARE = 20_000
_SHARES = (1, 2, 4, 8)

TIE = 1e-9  # gains this close are equal, so that rounding never picks the stump
_NOTHING = 1e-13  # of the total weight, which is about 1


class PositionRows(NamedTuple):
    """Training rows. `codes` has a row for each column, and `counts` are the rows' weights.

    `margins` is R: how well the earlier positions did on each row, from -1 to 1.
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
    """How to boost."""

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
    """A row's vote is `start` plus its stumps' votes.

    `optimism` estimates by how much the sum of vote times label flatters the training rows.
    """

    start: float
    stumps: list[Stump]
    optimism: float


def boost(rows: PositionRows, settings: Settings, first_columns: int) -> Boosted:
    """Add stumps while they gain enough.

    Those after the `first_columns` wait until these are spent, or half of the rounds are.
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
    entries = np.full(width, ENTRY_FACTOR * entry_cost(width, 0) if settings.min_gain else 0.0)
    while len(stumps) < settings.rounds:
        histogram, effective_rows = weights.histogram(columns, unapplied)
        level_cost = 1 / effective_rows if settings.real else 0.0
        costs = level_cost, entries / effective_rows
        column = search(
            histogram, rows.starts, rows.ordered, columns, settings.real, *costs, gains, inside
        )
        gain, unapplied = gains[column] * effective_rows, None
        if gain <= settings.min_gain or gains[column] < _LEAST_GAIN:
            if len(columns) == width:
                break
            columns = allowed = np.arange(width) if columns is allowed else allowed
            continue
        if entries[column]:
            entries[column] = 0
            entries[entries > 0] = ENTRY_FACTOR * entry_cost(width, int((entries == 0).sum()))
        cells = slice(rows.starts[column], rows.starts[column + 1])
        side = inside[cells]
        votes = _side_votes(np.dot([~side, side], histogram[cells]).tolist(), settings.real)
        stumps.append(unapplied := Stump(column, np.array(votes).take(side)))
        optimism += min(gain, CHANCE_GAIN) * (SHRINKAGE if settings.real else 1.0) / 2
        if not settings.real and gains[column] > 1 - _LEAST_ERROR:
            break
        if len(stumps) == settings.rounds // 2:
            columns = allowed = np.arange(width)
        elif len(stumps) % SHORTLIST_ROUNDS == 0:
            columns = allowed
        elif settings.real and len(columns) > SHORTLIST:
            best_first = np.argsort(-gains[columns].astype(np.float32), kind="stable")
            columns = np.sort(best_first[:SHORTLIST])
    return Boosted(start, stumps, optimism)


def _side_votes(sides: list[list[float]], real: bool) -> list[float]:
    """The votes of a split's two sides, from each side's weight of each class."""
    if real:
        return [SHRINKAGE * (second - first) / (second + first + _TINY) for first, second in sides]
    error = max(sum(map(min, sides)), _LEAST_ERROR)
    alpha = math.log((1 - error) / error) / 2
    return [alpha if second > first * (1 + TIE) else -alpha for first, second in sides]


class _Weights:
    """The rows' boosting weights. A stump is applied in the pass that tallies for the next."""

    def __init__(self, rows: PositionRows, settings: Settings, start: float) -> None:
        self._rows, self._settings = rows, settings
        self._weights = rows.counts * np.exp([start, -start]).take(rows.labels)
        # What the weights add up to now, and what they would if they were never normalised.
        self._total = self._loss = float(self._weights.sum())
        count = len(rows.labels)
        shares = max(n for n in _SHARES if n == 1 or count >= n * _LEAST_ROWS_IN_A_SHARE)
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
            squares = reweigh(codes[column, share], own, factors, weights, counts[share])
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
def reweigh(key: Codes, labels: Codes, factors: Floats, weights: Floats, counts: Floats) -> float:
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
def search(
    histogram: Floats,
    starts: Integers,
    ordered: Flags,
    columns: Integers,
    real: bool,
    level_cost: float,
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
        chosen = with_gaps = levels = 0
        if ordered[column]:  # the intervals up to `chosen`, with or without the gaps
            gap_lead, gap_weight = cells[0, 1] - cells[0, 0], cells[0, 1] + cells[0, 0]
            for code in range(1, len(cells)):
                lead += cells[code, 1] - cells[code, 0]
                weight += cells[code, 1] + cells[code, 0]
                for gaps in range(2 if gap_weight else 1):
                    side_lead, side_weight = lead + gaps * gap_lead, weight + gaps * gap_weight
                    gain = _gain(side_lead, side_weight, all_lead, all_weight, real)
                    if gain > best * (1 + TIE):
                        best, chosen, with_gaps = gain, code, gaps
            for code in range(len(cells)):
                side[code] = code <= chosen if code else with_gaps == 1
        else:  # one level, or all those in which the second class leads
            for code in range(len(cells)):
                own_lead = cells[code, 1] - cells[code, 0]
                own_weight = cells[code, 1] + cells[code, 0]
                gain = _gain(own_lead, own_weight, all_lead, all_weight, real)
                if gain > best * (1 + TIE):
                    best, chosen = gain, code
                levels += own_weight > 0
                side[code] = own_lead > TIE * own_weight
                lead, weight = lead + side[code] * own_lead, weight + side[code] * own_weight
            gain = _gain(lead, weight, all_lead, all_weight, real) - level_cost * (levels - 2)
            if levels > 2 and gain > best * (1 + TIE):
                best = gain
            else:
                for code in range(len(cells)):
                    side[code] = code == chosen
        gains[column] = best - column_costs[column]
        if gains[column] > gains[winner] * (1 + TIE):
            winner = column
    return winner
