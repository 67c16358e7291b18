"""Boosts the stumps of one position."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scorewright.binning.statistics import class_counts, entry_cost
from scorewright.trainers.sequence import kernels
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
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


class Rows(NamedTuple):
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


def boost(rows: Rows, settings: Settings, first_columns: int) -> Boosted:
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
        column = kernels.search(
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
    return [alpha if second > first * (1 + kernels.TIE) else -alpha for first, second in sides]


class _Weights:
    """The rows' boosting weights. A stump is applied in the pass that tallies for the next."""

    def __init__(self, rows: Rows, settings: Settings, start: float) -> None:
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

        def tally(share: slice) -> tuple[Floats, float]:
            weights, own = self._weights[share], labels[share]
            if pull:
                weights *= np.exp(-pull * margins[share])
            squares = kernels.reweigh(codes[column, share], own, factors, weights, counts[share])
            histogram = np.zeros(2 * starts[-1])
            kernels.tally(codes, starts, columns, share.start, own, weights, histogram)
            return histogram, squares

        tallies = in_parallel(tally, self._shares, self._settings.threads)
        histograms, squares = zip(*tallies, strict=True)
        histogram = sum(histograms[1:], histograms[0]).reshape(-1, 2)
        self._total = float(histogram[starts[columns[0]] : starts[columns[0] + 1]].sum())
        self._loss *= self._total
        # Once the loss itself is small, the classes are apart and there is nothing more to learn.
        effective_rows = min(self._total**2 / sum(squares), self._loss)
        return histogram / self._total, max(effective_rows, _TINY)
