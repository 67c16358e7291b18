"""The only part of the trainer that touches rows. All it returns are sums over them.

A model here is one array, `tables`, with a row for each cell and a column for each score.
Cell 0 holds every row, so it is the constant; each term's cells follow.
`shares` says how often each part of the rows counts, and so picks a side of a split.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numba import njit

from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import Folds
from scorewright.trainers.histograms import gather, scatter, scatter_pairs
from scorewright_runtime.arrays import Codes, Floats, Integers
from scorewright_runtime.threads import in_parallel

_BLOCK_VALUES = 16_384  # keeps a block's scores in the second-level cache
_LEAST_WORK_FOR_THREADS = 400_000
# Rows are split the same way for any number of threads, so that sums keep their order.
_SPANS_OF_A_PART = 4
_LEAST_SPAN = 50_000


class Span(NamedTuple):
    """A run of rows from one part: a thread's unit of work."""

    part: int
    start: int
    stop: int


class Fit(NamedTuple):
    """How a model does on a block of rows: the log loss, and its derivatives in each score."""

    loss: float
    slopes: Floats
    curvatures: Floats


class Rows:
    """The training rows as codes, sorted by their part in cross-validation."""

    def __init__(
        self,
        columns: Sequence[tuple[Codes, int]],
        data: TrainingSet,
        folds: Folds,
        threads: int | None,
    ) -> None:
        order = np.argsort(folds.part_of_row.astype(np.min_scalar_type(folds.parts)), kind="stable")
        self.codes = np.empty((len(columns), len(order)), dtype=np.uint16)
        self.width = data.outcome.scores
        self.threads = threads if self.codes.size * self.width >= _LEAST_WORK_FOR_THREADS else 1
        in_parallel(
            lambda j: columns[j][0].take(order, out=self.codes[j], mode="clip"),
            range(len(columns)),
            self.threads,
        )
        self.starts = np.cumsum([1, *(size for _, size in columns)])
        self.cells = int(self.starts[-1])
        self.labels, self.weights = data.labels[order], data.weights[order]
        self.classes = len(data.outcome.classes)
        self.parts = folds.parts
        self._spans = list(_spans(np.bincount(folds.part_of_row)))

    def counts(self) -> Floats:
        """The weight of each class in each cell, by part."""

        def add(block: slice, total: Floats) -> None:
            is_class = self.labels[block, None] == np.arange(self.classes)
            self._scatter(block, is_class * self.weights[block, None], total)

        return self._by_part(add, (self.cells, self.classes))

    def loss(self, tables: Floats, shares: Floats) -> float:
        def add(block: slice, total: Floats) -> None:
            total += self._fit(self._gather(block, tables), block).loss

        return float(self._over(shares, add, ()))

    def expand(self, tables: Floats, shares: Floats) -> tuple[float, Floats, Floats, Floats]:
        """The loss, its gradient, its Hessian's diagonal, and the rows' probabilities."""
        probabilities = np.empty((len(self.labels), self.width))

        def add(block: slice, total: Floats) -> None:
            scores = self._gather(block, tables)
            fit = self._fit(scores, block)
            probabilities[block] = scores
            total[0, 0, 0] += fit.loss
            self._scatter(block, fit.slopes, total[1])
            self._scatter(block, fit.curvatures, total[2])

        loss, gradient, diagonal = self._over(shares, add, (3, *tables.shape))
        return float(loss[0, 0]), gradient, diagonal, probabilities

    def hessian_times(self, direction: Floats, probabilities: Floats, shares: Floats) -> Floats:
        def add(block: slice, total: Floats) -> None:
            moves = self._gather(block, direction)
            _bend(moves, probabilities[block], self.weights[block])
            self._scatter(block, moves, total)

        return self._over(shares, add, direction.shape)

    def expand_fully(self, tables: Floats) -> tuple[Floats, Floats, Floats]:
        """For a single score: the loss, its gradient and its whole Hessian, by part."""
        cells = self.cells

        def add(block: slice, total: Floats) -> None:
            fit = self._fit(self._gather(block, tables), block)
            total[cells, 0] += fit.loss
            self._scatter(block, fit.slopes, total[cells + 1, :, None].reshape(-1, 1))
            self._scatter(block, fit.curvatures, total[0, :, None].reshape(-1, 1))
            scatter_pairs(self.codes, self.starts, block.start, fit.curvatures, total[:cells])

        totals = self._by_part(add, (cells + 2, cells))
        upper = totals[:, :cells]
        hessians = upper + upper.transpose(0, 2, 1)
        hessians[:, np.arange(cells), np.arange(cells)] = upper[:, 0]
        return totals[:, cells, 0].copy(), totals[:, cells + 1].copy(), hessians

    def derivatives(self, tables: Floats) -> Floats:
        """For each row, the loss's slope in each score and then its curvature in each."""
        everything = slice(0, len(self.labels))
        return np.hstack(self._fit(self._gather(everything, tables), everything)[1:])

    def histogram(self, codes: Codes, size: int, values: Floats) -> Floats:
        """Add up `values` in the cells of further columns of codes, each of `size`, by part."""
        starts = np.arange(len(codes)) * size

        def add(block: slice, total: Floats) -> None:
            scatter(codes, starts, block.start, values[block], total)

        totals = self._by_part(add, (len(codes) * size, values.shape[1]))
        return totals.reshape(self.parts, len(codes), size, -1)

    def _gather(self, block: slice, tables: Floats) -> Floats:
        scores = np.empty((block.stop - block.start, self.width))
        scores[:] = tables[0]
        gather(self.codes, self.starts, block.start, tables, scores)
        return scores

    def _scatter(self, block: slice, values: Floats, total: Floats) -> None:
        total[0] += np.einsum("ij->j", values)
        scatter(self.codes, self.starts, block.start, values, total)

    def _fit(self, scores: Floats, block: slice) -> Fit:
        slopes, curvatures = np.empty_like(scores), np.empty_like(scores)
        loss = _log_loss(scores, self.labels[block], self.weights[block], slopes, curvatures)
        return Fit(loss, slopes, curvatures)

    def _by_part(self, add: Callable[[slice, Floats], None], shape: tuple[int, ...]) -> Floats:
        totals = np.zeros((self.parts, *shape))
        for span, total in zip(self._spans, self._add_up(self._spans, add, shape), strict=True):
            totals[span.part] += total
        return totals

    def _over(
        self, shares: Floats, add: Callable[[slice, Floats], None], shape: tuple[int, ...]
    ) -> Floats:
        spans = [span for span in self._spans if shares[span.part]]
        totals = zip(spans, self._add_up(spans, add, shape), strict=True)
        return sum((shares[span.part] * total for span, total in totals), np.zeros(shape))

    def _add_up(
        self, spans: list[Span], add: Callable[[slice, Floats], None], shape: tuple[int, ...]
    ) -> list[Floats]:
        rows = max(_BLOCK_VALUES // self.width, 1_024)

        def add_span(span: Span) -> Floats:
            total = np.zeros(shape)
            for start in range(span.start, span.stop, rows):
                add(slice(start, min(start + rows, span.stop)), total)
            return total

        return in_parallel(add_span, spans, self.threads)


def _spans(part_sizes: Integers) -> Iterator[Span]:
    start = 0
    for part, size in enumerate(part_sizes.tolist()):
        pieces = min(_SPANS_OF_A_PART, size // _LEAST_SPAN + 1)
        for low, high in pairwise(size * piece // pieces for piece in range(pieces + 1)):
            yield Span(part, start + low, start + high)
        start += size


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _log_loss(
    scores: Floats, labels: Integers, weights: Floats, slopes: Floats, curvatures: Floats
) -> float:
    """Turn scores into probabilities in place. A single score is class 1's against class 0's 0."""
    rows, width = scores.shape
    first_class = 1 if width == 1 else 0
    loss = 0.0
    for row in range(rows):
        own = labels[row] - first_class
        largest = 0.0 if first_class else scores[row, 0]
        for lane in range(width):
            largest = max(largest, scores[row, lane])
        behind = largest - (scores[row, own] if own >= 0 else 0.0)
        if first_class:
            smaller = math.exp(-abs(scores[row, 0]))
            scores[row, 0], total = (1.0 if largest > 0 else smaller), 1.0 + smaller
        else:
            total = 0.0
            for lane in range(width):
                scores[row, lane] = math.exp(scores[row, lane] - largest)
                total += scores[row, lane]
        loss += weights[row] * (behind + math.log(total))
        for lane in range(width):
            scores[row, lane] = probability = scores[row, lane] / total
            slopes[row, lane] = weights[row] * (probability - (lane == own))
            curvatures[row, lane] = weights[row] * probability * (1.0 - probability)
    return loss


@njit(cache=True, nogil=True, _nrt=False)
def _bend(moves: Floats, probabilities: Floats, weights: Floats) -> None:
    """Multiply each row's move in its scores by the Hessian of that row's loss."""
    for row in range(len(moves)):
        mean = 0.0
        for lane in range(moves.shape[1]):
            mean += probabilities[row, lane] * moves[row, lane]
        for lane in range(moves.shape[1]):
            moves[row, lane] = weights[row] * probabilities[row, lane] * (moves[row, lane] - mean)
