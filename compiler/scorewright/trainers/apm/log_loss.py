"""The log loss and its derivatives, as sums over the training rows.

No other part of the trainer reads rows, so the same fit runs in memory, on batches and on Spark.

A model here is one array, `tables`, with a row for each cell and a column for each score.
Cell 0 holds every row, so it is the intercept; each term's cells follow. The rows are divided
into parts (see `Folds`), and `shares` gives each part's weight, which selects a side of a split.
"""

import copy
import math
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scorewright.ir.builder import ProgramBuilder
from scorewright.trainers.apm.terms import Term
from scorewright.trainers.binning.histograms import gather, scatter, scatter_pairs
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import Folds
from scorewright.trainers.source import Source
from scorewright_runtime.arrays import Codes, Floats, Integers
from scorewright_runtime.ir.nodes import AnyNode
from scorewright_runtime.kernel.evaluator import Evaluator
from scorewright_runtime.kernel.jit import in_parallel, kernel

_BLOCK_VALUES = 16_384  # keeps a block's scores in the second-level cache
_MIN_WORK_FOR_THREADS = 400_000
# Rows are split the same way for any number of threads, so that sums keep their order.
_ROWS_THAT_DOUBLE_THE_CHUNKS = (8_000, 100_000)  # of one part


class CodedRows:
    """All training rows, coded as their cell in each term. `nodes` compute the terms' keys.

    `total(measure)` adds up a function of `RowSums` over the source's batches.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        nodes: Sequence[AnyNode],
        source: Source,
        folds: Folds,
        threads: int | None,
    ) -> None:
        self.starts = starts = np.cumsum([1, *(term.size for term in terms)])
        self.cells = int(starts[-1])
        self.width = source.outcome.scores
        self.parts = folds.parts
        self.total_weight = float(source.class_weights.sum())

        builder = ProgramBuilder(source.inputs)
        for node in nodes:
            builder.add(node)
        cells = [_cell_node(term, builder) for term in terms]
        given = {j: term.codes for j, term in enumerate(terms) if term.codes is not None}

        def prepare(data: TrainingSet, own_folds: Folds) -> RowSums:
            coder = Evaluator(builder.inputs, builder.nodes, codes=cells)
            codes, _ = coder.run(data.frame, threads)
            for j, own_codes in given.items():
                codes[j, data.rows] = own_codes
            return RowSums(codes, starts, data, own_folds, threads)

        self.total = source.prepared(prepare, folds).total

    @cached_property
    def counts(self) -> Floats:
        """The weight of each class in each cell, by part."""
        return self.total(RowSums.counts)

    def of_terms(self, positions: Sequence[int]) -> "CodedRows":
        """The same layout of cells, with sums that pass over all other terms."""
        fewer = copy.copy(self)
        fewer.total = lambda measure: self.total(lambda sums: measure(sums.of_terms(positions)))
        return fewer

    def derivatives(self, tables: Floats, shares: Floats | None = None) -> tuple[Floats, Floats]:
        """The loss's slope and curvature in each weight, by default over all rows."""
        counted = np.ones(self.parts) if shares is None else shares
        _, slopes, curvatures = self.total(lambda sums: sums.expand(tables, counted))
        return slopes, curvatures

    def curvature(self, tables: Floats, direction: Floats) -> float:
        """The curvature of all rows' loss along a direction."""
        shares = np.ones(self.parts)
        bent = self.total(lambda sums: sums.hessian_times(direction, tables, shares))
        return float(np.vdot(direction, bent))

    def loss(self, tables: Iterable[Floats], shares: Floats) -> float:
        """The total loss of several models, each on the rows that its row of `shares` picks."""
        models = [(t.reshape(-1, self.width), s) for t, s in zip(tables, shares, strict=True)]
        return float(self.total(lambda sums: sum(sums.loss(*model) for model in models)))


def _cell_node(term: Term, builder: ProgramBuilder) -> str:
    keys = term.keys or tuple(map(builder.add, term.bins))
    return keys[0] if len(keys) == 1 else builder.recode("cell", keys, np.arange(term.size))


class _Chunk(NamedTuple):
    """A run of rows from one part: a thread's unit of work."""

    part: int
    start: int
    stop: int


class _Derivatives(NamedTuple):
    """The log loss of a block of rows, and its first and second derivatives in each score."""

    loss: float
    slopes: Floats
    curvatures: Floats


class RowSums:
    """Sums over one batch of coded rows, which are held sorted by their part."""

    def __init__(
        self, codes: Codes, starts: Integers, data: TrainingSet, folds: Folds, threads: int | None
    ) -> None:
        """`codes` has a row for each term, and a column for each row of the table."""
        order = np.argsort(folds.part_of_row.astype(np.min_scalar_type(folds.parts)), kind="stable")
        positions = data.rows[order]
        self.codes = np.empty((len(codes), len(order)), dtype=np.uint16)
        self.width = data.outcome.scores
        self.threads = threads if self.codes.size * self.width >= _MIN_WORK_FOR_THREADS else 1
        in_parallel(
            lambda j: codes[j].take(positions, out=self.codes[j], mode="clip"),
            range(len(codes)),
            self.threads,
        )
        self.starts, self.cells = starts, int(starts[-1])
        self.labels, self.weights = data.labels[order], data.weights[order]
        self.classes, self.parts = len(data.outcome.classes), folds.parts
        self._chunks = list(_chunks(np.bincount(folds.part_of_row)))
        self._probabilities: dict[int, tuple[bytes, Floats]] = {}

    def of_terms(self, positions: Sequence[int]) -> "RowSums":
        """The same rows and layout of cells, but sums pass over all other terms."""
        fewer = copy.copy(self)
        fewer.codes, fewer.starts = self.codes[positions], self.starts[positions]
        return fewer

    def counts(self) -> Floats:
        """The weight of each class in each cell, by part."""

        def add(block: slice, total: Floats) -> None:
            is_class = self.labels[block, None] == np.arange(self.classes)
            self._scatter(block, is_class * self.weights[block, None], total)

        return self._by_part(add, (self.cells, self.classes))

    def loss(self, tables: Floats, shares: Floats) -> Floats:
        """The log loss of the rows that `shares` picks."""

        def add(block: slice, total: Floats) -> None:
            total += self._derivatives(self._gather(block, tables), block).loss

        return self._over(shares, add, ())

    def expand(self, tables: Floats, shares: Floats, slot: int = 0) -> Floats:
        """Three tables: the loss in the first cell, its gradient, and its Hessian's diagonal.

        The rows' probabilities stay in `slot`, for the products that usually follow.
        """
        probabilities = np.empty((len(self.labels), self.width))
        self._probabilities[slot] = tables.tobytes() + shares.tobytes(), probabilities

        def add(block: slice, total: Floats) -> None:
            scores = self._gather(block, tables)
            fit = self._derivatives(scores, block)
            probabilities[block] = scores
            total[0, 0, 0] += fit.loss
            self._scatter(block, fit.slopes, total[1])
            self._scatter(block, fit.curvatures, total[2])

        return self._over(shares, add, (3, *tables.shape))

    def hessian_times(
        self, direction: Floats, tables: Floats, shares: Floats, slot: int = 0
    ) -> Floats:
        """The Hessian at `tables` times a direction."""
        if self._probabilities.get(slot, [None])[0] != tables.tobytes() + shares.tobytes():
            self.expand(tables, shares, slot)
        probabilities = self._probabilities[slot][1]

        def add(block: slice, total: Floats) -> None:
            moves = self._gather(block, direction)
            _apply_hessian(moves, probabilities[block], self.weights[block])
            self._scatter(block, moves, total)

        return self._over(shares, add, direction.shape)

    def expand_fully(self, tables: Floats) -> Floats:
        """For a single score, by part: the Hessian's upper triangle, the gradient and the loss.

        The triangle's first row, that of the intercept, is also the diagonal. The gradient and
        the loss are the two rows below the triangle.
        """

        def add(block: slice, total: Floats) -> None:
            fit = self._derivatives(self._gather(block, tables), block)
            self._scatter_triangle(block, fit.curvatures, total)
            self._scatter(block, fit.slopes, total[-2].reshape(-1, 1))
            total[-1, 0] += fit.loss

        return self._by_part(add, (self.cells + 2, self.cells))

    def score_triangles(self, tables: Floats) -> Floats:
        """For each of several scores, the triangle of its own block of the Hessian."""

        def add(block: slice, total: Floats) -> None:
            curvatures = self._derivatives(self._gather(block, tables), block).curvatures
            for lane, triangle in zip(curvatures.T, total, strict=True):
                self._scatter_triangle(block, lane.reshape(-1, 1).copy(), triangle)

        return self._over(np.ones(self.parts), add, (self.width, self.cells, self.cells))

    def pair_sums(self, tables: Floats, coarse: Mapping[int, Codes], size: int) -> Floats:
        """For each two of the given terms, each joint cell's sums of slopes and of curvatures.

        `coarse` maps a term's codes to new ones below `size`.
        """
        pairs = len(coarse) * (len(coarse) - 1) // 2

        def add(block: slice, total: Floats) -> None:
            derivatives = np.hstack(self._derivatives(self._gather(block, tables), block)[1:])
            codes = np.array([new[self.codes[j, block]] for j, new in coarse.items()])
            done = 0
            for left in range(len(codes) - 1):
                joint = codes[left] * size + codes[left + 1 :]
                scatter(joint, (done + np.arange(len(joint))) * size**2, 0, derivatives, total)
                done += len(joint)

        totals = self._over(np.ones(self.parts), add, (pairs * size**2, 2 * self.width))
        return totals.reshape(pairs, size**2, -1)

    def _gather(self, block: slice, tables: Floats) -> Floats:
        scores = np.empty((block.stop - block.start, self.width))
        scores[:] = tables[0]
        gather(self.codes, self.starts, block.start, tables, scores)
        return scores

    def _scatter(self, block: slice, values: Floats, total: Floats) -> None:
        total[0] += np.einsum("ij->j", values)
        scatter(self.codes, self.starts, block.start, values, total)

    def _scatter_triangle(self, block: slice, values: Floats, total: Floats) -> None:
        scatter_pairs(self.codes, self.starts, block.start, values, total)
        self._scatter(block, values, total[0].reshape(-1, 1))

    def _derivatives(self, scores: Floats, block: slice) -> _Derivatives:
        slopes, curvatures = np.empty_like(scores), np.empty_like(scores)
        loss = _log_loss(scores, self.labels[block], self.weights[block], slopes, curvatures)
        return _Derivatives(loss, slopes, curvatures)

    def _by_part(self, add: Callable[[slice, Floats], None], shape: tuple[int, ...]) -> Floats:
        totals = np.zeros((self.parts, *shape))
        for chunk, total in zip(self._chunks, self._add_up(self._chunks, add, shape), strict=True):
            totals[chunk.part] += total
        return totals

    def _over(
        self, shares: Floats, add: Callable[[slice, Floats], None], shape: tuple[int, ...]
    ) -> Floats:
        chunks = [chunk for chunk in self._chunks if shares[chunk.part]]
        totals = zip(chunks, self._add_up(chunks, add, shape), strict=True)
        return sum((shares[chunk.part] * total for chunk, total in totals), np.zeros(shape))

    def _add_up(
        self, chunks: list[_Chunk], add: Callable[[slice, Floats], None], shape: tuple[int, ...]
    ) -> list[Floats]:
        rows = max(_BLOCK_VALUES // self.width, 1_024)

        def add_chunk(chunk: _Chunk) -> Floats:
            total = np.zeros(shape)
            for start in range(chunk.start, chunk.stop, rows):
                add(slice(start, min(start + rows, chunk.stop)), total)
            return total

        return in_parallel(add_chunk, chunks, self.threads)


def _chunks(part_sizes: Integers) -> Iterator[_Chunk]:
    start = 0
    for part, size in enumerate(part_sizes.tolist()):
        pieces = 2 ** bisect(_ROWS_THAT_DOUBLE_THE_CHUNKS, size)
        for low, high in pairwise(size * piece // pieces for piece in range(pieces + 1)):
            yield _Chunk(part, start + low, start + high)
        start += size


@kernel
def _log_loss(
    scores: Floats, labels: Integers, weights: Floats, slopes: Floats, curvatures: Floats
) -> float:
    """Return the log loss, fill in its derivatives, and turn `scores` into probabilities.

    A single score is the log odds of class 1. Several go through a softmax.
    """
    rows, width = scores.shape
    first_class = 1 if width == 1 else 0
    loss, product = 0.0, 1.0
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
        loss += weights[row] * behind
        if weights[row] != 1.0:
            loss += weights[row] * math.log(total)
        else:  # one logarithm serves hundreds of rows
            product *= total
            if product > 1e150:
                loss, product = loss + math.log(product), 1.0
        for lane in range(width):
            scores[row, lane] = probability = scores[row, lane] / total
            slopes[row, lane] = weights[row] * (probability - (lane == own))
            curvatures[row, lane] = weights[row] * probability * (1.0 - probability)
    return loss + math.log(product)


@kernel
def _apply_hessian(moves: Floats, probabilities: Floats, weights: Floats) -> None:
    """Multiply each row's move in its scores by the Hessian of that row's loss."""
    for row in range(len(moves)):
        mean = 0.0
        for lane in range(moves.shape[1]):
            mean += probabilities[row, lane] * moves[row, lane]
        for lane in range(moves.shape[1]):
            moves[row, lane] = weights[row] * probabilities[row, lane] * (moves[row, lane] - mean)
