"""The training rows as the stages see them: a layout of cells, and sums over the rows.

A model here is one array, `tables`, with a row for each cell and a column for each score.
Cell 0 holds every row, so it is the constant; each term's cells follow.
`shares` says how often each part of the rows counts, and so picks a side of a split.
"""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from scorewright.trainers.additive.source import Source
from scorewright.trainers.apm.sums import RowSums
from scorewright.trainers.apm.terms import Term
from scorewright.trainers.builder import ProgramBuilder
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.folds import Folds
from scorewright_runtime.arrays import Floats
from scorewright_runtime.evaluator import Evaluator
from scorewright_runtime.nodes import AnyNode


class Rows:
    """The rows' cell in each term. `nodes` are those that the terms' keys need."""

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

    def of_terms(self, positions: Sequence[int]) -> "Rows":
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
