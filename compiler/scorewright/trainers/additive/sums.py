"""A loss and its derivatives, as sums over the training rows.

No other part of the trainer reads rows, so the same fit runs in memory, on batches and on Spark.

A model here is one array, `tables`, with a row for each cell and a column for each score.
Cell 0 holds every row, so it is the intercept; each term's cells follow. The rows are divided
into parts (see `Folds`), and `shares` gives each part's weight, which selects a side of a split.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from scorewright.ir.builder import ProgramBuilder
from scorewright.trainers.additive.losses import Loss
from scorewright.trainers.additive.terms import Term
from scorewright.trainers.binning.histograms import gather, scatter
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import Folds
from scorewright.trainers.source import Source
from scorewright_runtime.arrays import Codes, Floats, Integers
from scorewright_runtime.ir.nodes import AnyNode
from scorewright_runtime.kernel.evaluator import Evaluator
from scorewright_runtime.kernel.jit import in_parallel

_BLOCK_VALUES = 8_192  # keeps a block's scores in the second-level cache
_MIN_WORK_FOR_THREADS = 200_000
# Rows are split the same way for any number of threads, so that sums keep their order.
_MIN_CHUNK_ROWS, _MAX_CHUNKS = 6_000, 16


class Expansion(NamedTuple):
    """The loss, its slope and curvature in each cell's weights, and Pearson's statistic."""

    loss: float
    slopes: Floats
    curvatures: Floats
    pearson: float


class CodedRows:
    """All training rows, coded as their cell in each term. `nodes` compute the terms' keys.

    `total(measure)` adds up a function of `RowSums` over the source's batches.
    """

    def __init__(
        self,
        terms: Sequence[Term],
        nodes: Sequence[AnyNode],
        source: Source,
        loss: Loss,
        folds: Folds,
        threads: int | None,
    ) -> None:
        self.starts = starts = np.cumsum([1, *(len(term.groups) for term in terms)])
        self.cells, self.width = int(starts[-1]), source.outcome.scores
        self.folds = folds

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
            return RowSums(codes, starts, data, loss, own_folds, threads)

        self.total = source.prepared(prepare, folds).total

    def cells_of(self, term: int) -> slice:
        return slice(self.starts[term], self.starts[term + 1])

    def expand(
        self, tables: Floats, terms: Integers | None = None, shares: Floats | None = None
    ) -> Expansion:
        """One pass over the rows that `shares` picks, with the given `terms`; by default, all."""
        sums = self.total(lambda rows: rows.expand(tables, terms, shares))
        return Expansion(sums[-1, 0], sums[:-1, : self.width], sums[:-1, self.width :], sums[-1, 1])


def _cell_node(term: Term, builder: ProgramBuilder) -> str:
    keys = term.keys or tuple(map(builder.add, term.bins))
    return keys[0] if len(keys) == 1 else builder.recode("cell", keys, np.arange(len(term.groups)))


class _Chunk(NamedTuple):
    """A run of rows from one part: a thread's unit of work."""

    part: int
    start: int
    stop: int


class RowSums:
    """Sums over one batch of coded rows, which are held sorted by their part."""

    def __init__(
        self,
        codes: Codes,
        starts: Integers,
        data: TrainingSet,
        loss: Loss,
        folds: Folds,
        threads: int | None,
    ) -> None:
        """`codes` has a row for each term, and a column for each row of the table."""
        self._width, self._classes = data.outcome.scores, len(data.outcome.classes)
        self._threads = threads if codes.size * self._width >= _MIN_WORK_FOR_THREADS else 1
        self._targets, self._weights = data.responses()
        self._is_amount, self._frequencies = self._targets.dtype.kind == "f", data.weights
        sizes, positions = np.array([len(data.rows)]), data.rows
        if folds.parts:
            order = folds.part_of_row.astype(np.min_scalar_type(folds.parts)).argsort(kind="stable")
            sizes, positions = np.bincount(folds.part_of_row), positions[order]
            self._targets, self._weights = self._targets[order], self._weights[order]
            self._frequencies = self._frequencies[order]
        is_whole = not folds.parts and len(positions) == codes.shape[1]
        self._codes = codes if is_whole else codes.take(positions, axis=1)
        self._starts, self._loss, self._chunks = starts, loss, list(_chunks(sizes))
        self._all = np.arange(len(codes))

    def counts(self, shares: Floats | None = None) -> Floats:
        """The weight of each class in each cell."""

        def add(block: slice, total: Floats) -> None:
            is_class = self._targets[block, None] == np.arange(self._classes)
            self._scatter(block, self._all, is_class * self._weights[block, None], total)

        return self._add_up(add, (self._starts[-1], self._classes), shares)

    def expand(self, tables: Floats, terms: Integers | None, shares: Floats | None) -> Floats:
        """Each cell's slopes and curvatures, and a last row: the loss and Pearson's statistic."""
        chosen = self._all if terms is None else terms

        def add(block: slice, total: Floats) -> None:
            loss, derivatives = self._derivatives(block, chosen, tables)
            self._scatter(block, chosen, derivatives, total)
            total[-1, 0] += loss
            if self._is_amount:
                slopes, curvatures = derivatives.T
                total[-1, 1] += slopes @ (slopes / (curvatures + 1e-300))

        return self._add_up(add, (len(tables) + 1, 2 * self._width), shares)

    def pair_sums(
        self, tables: Floats, dispersion: float, coarse: Mapping[int, Codes], size: int
    ) -> Floats:
        """For each two of the given terms, each joint cell's slopes and their variances.

        `coarse` maps a term's codes to new ones below `size`.
        """
        pairs = len(coarse) * (len(coarse) - 1) // 2

        def add(block: slice, total: Floats) -> None:
            _, derivatives = self._derivatives(block, self._all, tables)
            if self._is_amount:
                # Amounts vary more in some cells than their loss supposes; their errors tell where.
                seen = derivatives[:, 0] ** 2 / (dispersion * self._frequencies[block])
                derivatives[:, 1] = (derivatives[:, 1] + seen) / 2
            codes = np.array([new[self._codes[j, block]] for j, new in coarse.items()])
            done = 0
            for left in range(len(codes) - 1):
                joint = codes[left] * size + codes[left + 1 :]
                rights = np.arange(len(joint))
                scatter(joint, (done + rights) * size**2, rights, 0, derivatives, total)
                done += len(joint)

        totals = self._add_up(add, (pairs * size**2, 2 * self._width), None)
        return totals.reshape(pairs, size, size, -1)

    def _derivatives(self, block: slice, terms: Integers, tables: Floats) -> tuple[float, Floats]:
        scores = np.empty((block.stop - block.start, self._width))
        scores[:] = tables[0]
        gather(self._codes, self._starts, terms, block.start, tables, scores)
        out = np.empty((len(scores), 2 * self._width))
        return self._loss.derivatives(scores, self._targets[block], self._weights[block], out), out

    def _scatter(self, block: slice, terms: Integers, values: Floats, total: Floats) -> None:
        total[0] += np.ones(len(values)) @ values
        scatter(self._codes, self._starts, terms, block.start, values, total)

    def _add_up(
        self, add: Callable[[slice, Floats], None], shape: tuple[int, int], shares: Floats | None
    ) -> Floats:
        rows = max(_BLOCK_VALUES // self._width, 1_024)

        def add_chunk(chunk: _Chunk) -> Floats:
            total = np.zeros(shape)
            for start in range(chunk.start, chunk.stop, rows):
                add(slice(start, min(start + rows, chunk.stop)), total)
            return total if shares is None else total * shares[chunk.part]

        chunks = [chunk for chunk in self._chunks if shares is None or shares[chunk.part]]
        return sum(in_parallel(add_chunk, chunks, self._threads), np.zeros(shape))


def _chunks(part_sizes: Integers) -> Iterator[_Chunk]:
    start = 0
    for part, size in enumerate(part_sizes.tolist()):
        pieces = min(2 ** (size // (2 * _MIN_CHUNK_ROWS)).bit_length(), _MAX_CHUNKS)
        for low, high in pairwise(size * piece // pieces for piece in range(pieces + 1)):
            yield _Chunk(part, start + low, start + high)
        start += size
