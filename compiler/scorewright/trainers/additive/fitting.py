"""The steps from terms to finished tables, for any loss: columns first, then their interactions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from scorewright.trainers.additive.fit import ScoreTable
from scorewright.trainers.additive.interactions import best_interactions
from scorewright.trainers.additive.losses import Loss
from scorewright.trainers.additive.rules import ColumnRules
from scorewright.trainers.additive.smoothing import Smoother, Tables
from scorewright.trainers.additive.sums import CodedRows
from scorewright.trainers.additive.terms import Term, interaction_terms
from scorewright.trainers.folds import Folds
from scorewright.trainers.source import Source
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.nodes import AnyNode


class Fitted(NamedTuple):
    """The intercept, each term's weights by cell, and the interactions that were found."""

    intercept: Floats
    weights: dict[Term, Floats]
    pairs: list[Term]
    dispersion: float = 1.0

    def centred(self) -> "Fitted":
        """The same scores, with each table's mean moved to the intercept."""
        intercept, weights = self.intercept, dict(self.weights)
        for term in filter(lambda term: term.bins, weights):
            weights[term], mean = term.centred(weights[term])
            intercept = intercept + mean
        return self._replace(intercept=intercept, weights=weights)

    def tables(self) -> list[ScoreTable]:
        return [term.table(weights) for term, weights in self.weights.items()]

    @property
    def pair_names(self) -> list[tuple[str, ...]]:
        return [tuple(bins.column for bins in pair.bins) for pair in self.pairs]


@dataclass(frozen=True)
class TableFitter:
    """What stays the same through a fit. `penalty` and `observations` are as in `Smoother`."""

    source: Source
    loss: Loss
    rules: ColumnRules
    folds: Folds
    threads: int | None
    nodes: Sequence[AnyNode] = ()
    penalty: float = 1.0
    observations: float | None = None

    def rows(self, terms: Sequence[Term]) -> CodedRows:
        return CodedRows(terms, self.nodes, self.source, self.loss, self.folds, self.threads)

    def fit(
        self, terms: Sequence[Term], start: Fitted, pairs: int, kept: Collection[str] = ()
    ) -> Fitted:
        """Correct the weights of `start` under the smoothness prior, and add up to `pairs` pairs.

        Terms are selected, but for those of the `kept` items and of columns with settings.
        """
        rows = self.rows(terms)
        candidates = {j: term for j, term in enumerate(terms) if term.bins}
        named = {*kept, *self.rules.controls.named}
        model = self._smoother(terms, rows, start).columns(
            candidates,
            {j for j, term in candidates.items() if term.item in named},
            self.rules.max_columns,
            0 if kept else len(self.source.inputs),
            forward=self.rules.monotone,
        )
        if joint := self.interactions(terms, rows, model, pairs):
            chosen, terms = model.terms | dict(enumerate(joint, len(terms))), [*terms, *joint]
            rows = self.rows(terms)
            weights = np.pad(model.weights, ((0, rows.cells - len(model.weights)), (0, 0)))
            model = self._smoother(terms, rows, start).fit(chosen, weights, model.dropped)
        by_term = {
            model.terms.get(j, term): model.weights[rows.cells_of(j)]
            for j, term in enumerate(terms)
            if j in model.terms or term in start.weights
        }
        return Fitted(model.weights[0], by_term, joint, model.dispersion).centred()

    def interactions(
        self, terms: Sequence[Term], rows: CodedRows, model: Tables, limit: int
    ) -> list[Term]:
        """The best interactions. Columns that were not selected may be in them, but for a limit."""
        if not limit:
            return []
        free = {
            j: term
            for j, term in enumerate(terms)
            if len(term.bins) == 1 and not (term.keys or len(term.chain))
            if j in model.terms or self.rules.max_columns is None
        }
        return interaction_terms(best_interactions(free, rows, model, limit), self.source)

    def _smoother(self, terms: Sequence[Term], rows: CodedRows, start: Fitted) -> Smoother:
        offset = np.zeros((rows.cells, rows.width))
        offset[0] = start.intercept
        for j, term in enumerate(terms):
            offset[rows.cells_of(j)] = start.weights.get(term, 0)
        fixed = {name for name, control in self.rules.controls.items() if control.is_manual}
        return Smoother(rows, offset, fixed, self.penalty, self.observations)
