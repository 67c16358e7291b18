"""The adjusted probability estimator."""

from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np

from scorewright.trainers.apm.inner_models import model_terms
from scorewright.trainers.apm.pairs import best_pairs
from scorewright.trainers.apm.stages import Stage, Stages
from scorewright.trainers.apm.terms import Term, column_term, pair_term
from scorewright.trainers.base import Classifier
from scorewright.trainers.builder import ProgramBuilder, Weights
from scorewright.trainers.data import TrainingSet
from scorewright.trainers.describe import (
    bin_table,
    constant_table,
    describe,
    score_names,
    weight_table,
)
from scorewright.trainers.folds import Folds, make_folds
from scorewright.trainers.grid import BinnedColumn, Grid, bin_columns
from scorewright_runtime.arrays import Floats
from scorewright_runtime.description import Table
from scorewright_runtime.errors import InputError
from scorewright_runtime.model import Model
from scorewright_runtime.program import Label


class AdjustedProbability(Classifier):
    """Naive Bayes with a fitted exponent on each item of evidence: one table for each column.

    Parameters
    ----------
    norm : "cv", float or None
        The bound M on the exponents' squared length: chosen by cross-validation (APMR), given,
        or absent (APM).
    refit : bool
        Correct each bin's weight under a smoothness penalty. False is the published model.
    pairs : int
        The most pairs of columns to find and add.
    evidence : sequence, optional
        The items to use in place of every column. An item is a column's name (another
        system's score, say), a pair of names, or a scorewright model or classifier.
    fit_intercept : bool
        False holds the constant at the prior's log odds, as published.
    max_bins : int
        The most bins of a number column, and the most groups in a string column's evidence.
    cv : int, splitter or iterable of splits
        The folds on which penalties are chosen.
    positive : label, optional
        The class, of two, whose log odds the `score` output is. By default, `classes_[1]`.
    random_state : int, optional
        Shuffles the folds.
    n_jobs : int, optional
        Threads to use; all cores by default. The model does not depend on it.

    Attributes
    ----------
    model_ : the trained `Model`.
    exponents_ : each item's exponent, or an array with one for each of several classes.
    norm_ : the squared length of the exponents, without those of pairs that were found.
    refit_penalty_ : the strength of the refit's penalty, or None if no refit helped.
    pairs_ : the pairs of column names that were found, best first.
    """

    method = "apm"

    def __init__(
        self,
        *,
        norm: float | Literal["cv"] | None = "cv",
        refit: bool = True,
        pairs: int = 0,
        evidence: Sequence[Any] | None = None,
        fit_intercept: bool = True,
        max_bins: int = 32,
        cv: Any = 5,
        positive: Label | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.norm = norm
        self.refit = refit
        self.pairs = pairs
        self.evidence = evidence
        self.fit_intercept = fit_intercept
        self.max_bins = max_bins
        self.cv = cv
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _train(self, data: TrainingSet) -> Model:
        self._require("norm", _is_norm, "'cv', None or a number above 0")
        self._require_count("pairs", 0, 1_000)
        self._require_count("max_bins", 2, 1_024)
        folds = make_folds(self.cv, data, self.random_state)
        builder = ProgramBuilder(data.inputs)
        grid, columns, terms = self._terms(data, folds, builder)
        stages = Stages(terms, data, folds, self.fit_intercept, self.n_jobs)
        stage, exponents = stages.exponents(self.norm)
        self.norm_ = float((exponents**2).sum())
        by_item = dict(zip(stages.items, exponents, strict=True))
        stage, self.refit_penalty_ = stages.refit(stage) if self.refit else (stage, None)

        pairs = best_pairs(columns, stages.rows, stage.final, self.pairs) if self.pairs else []
        self.pairs_ = [(terms[pair.left].item, terms[pair.right].item) for pair in pairs]
        if pairs:
            found = [pair_term(columns[p.left], columns[p.right], builder) for p in pairs]
            stages = Stages([*terms, *found], data, folds, self.fit_intercept, self.n_jobs)
            *by_split, final = (
                np.concatenate(
                    [
                        np.zeros_like(stage.final),
                        *(
                            (pair.table(shares) * term.adjustable[:, None]).ravel()
                            for pair, term in zip(pairs, found, strict=True)
                        ),
                    ]
                )
                for shares in (*folds.train, np.ones(folds.parts))
            )
            stage, exponents = stages.scaled_out_of_fold(
                stage.padded(len(final)), Stage(final, by_split)
            )
            by_item = dict(zip(stages.items, exponents, strict=True)) | by_item
            if self.refit:
                stage = stages.refit(stage)[0]
        self.exponents_ = {item: a if len(a) > 1 else float(a[0]) for item, a in by_item.items()}
        return self._model_of(data, grid, builder, stages, stage.final, by_item)

    def _terms(
        self, data: TrainingSet, folds: Folds, builder: ProgramBuilder
    ) -> tuple[Grid, list[BinnedColumn], list[Term]]:
        """The grid, the columns that are items, and the terms: those columns' come first."""
        items = [c.name for c in data.inputs] if self.evidence is None else list(self.evidence)
        singles = [item for item in items if isinstance(item, str)]
        doubles = [item for item in items if isinstance(item, tuple | list)]
        models = [item for item in items if not isinstance(item, str | tuple | list)]
        if odd := [pair for pair in doubles if len(pair) != 2]:
            raise InputError(f"a pair in evidence needs two column names, not {odd[0]!r}")
        named = {*singles, *(name for pair in doubles for name in pair)}
        if unknown := named - {column.name for column in data.inputs}:
            raise InputError(f"evidence names {min(map(str, unknown))!r}, which is not a column")
        inputs = [column for column in data.inputs if column.name in named]
        grid = bin_columns(data, self.max_bins, self.n_jobs, inputs)
        binned = {column.bins.column: column for column in grid.columns}
        columns = [binned[name] for name in dict.fromkeys(singles) if name in binned]
        terms = [column_term(c, builder.add(c.bins), self.max_bins) for c in columns]
        for left, right in doubles:
            if left in binned and right in binned:
                terms.append(pair_term(binned[left], binned[right], builder))
        for number, model in enumerate(models, 1):
            terms += model_terms(model, f"model {number}", data, folds, builder, self.max_bins)
        unlisted = {c.name: "is not in `evidence`" for c in data.inputs if c.name not in named}
        return Grid(grid.columns, grid.left_out | unlisted), columns, terms

    def _model_of(
        self,
        data: TrainingSet,
        grid: Grid,
        builder: ProgramBuilder,
        stages: Stages,
        fitted: Floats,
        exponents: dict[str, Floats],
    ) -> Model:
        outcome = data.outcome
        (constant,), *tables = stages.split(fitted)
        weights = [Weights(t.item, t.keys, w) for t, w in zip(stages.terms, tables, strict=True)]
        scores = builder.additive_scores(outcome, constant, weights)
        program = builder.finish([builder.target(outcome, scores)])

        def explain() -> Iterator[Table]:
            rows = tuple((item, *values.tolist()) for item, values in exponents.items())
            yield Table("Exponents", ("evidence", *score_names("exponent", outcome)), rows)
            yield constant_table(constant, outcome)
            all_counts = stages.split(stages.rows.counts().sum(axis=0))[1:]
            for term, counts, table in zip(stages.terms, all_counts, tables, strict=True):
                if len(term.bins) == 1:
                    yield bin_table(term.bins[0], counts, table, outcome)
                else:
                    keys = tuple(bins.column for bins in term.bins) or (" & ".join(term.keys),)
                    title = term.item if term.bins else f"{term.item}: {keys[0]}"
                    yield weight_table(title, keys, term.labels(), counts, table, outcome)

        counts = [(column.bins, column.counts) for column in grid.columns]
        settings, weight = self.get_params(deep=False), data.class_weights.sum()
        return Model(
            program,
            describe(self.method, settings, program, weight, counts, grid.left_out, explain()),
        )


def _is_norm(norm: object) -> bool:
    return norm is None or norm == "cv" or (isinstance(norm, Real) and 0 < float(norm) < np.inf)
