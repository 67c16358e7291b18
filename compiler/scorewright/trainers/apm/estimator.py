"""The adjusted probability estimator."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np

from scorewright.trainers.additive import AdditiveClassifier, AdditiveFit, ScoreTable, Source
from scorewright.trainers.apm.fitting import Stage, Stages
from scorewright.trainers.apm.log_loss import CodedRows
from scorewright.trainers.apm.selection import FEW_COLUMNS, best_interactions, select
from scorewright.trainers.apm.terms import Term, collect_evidence, interaction_term
from scorewright.trainers.binning.supervised import following
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.program import Label


class AdjustedProbability(AdditiveClassifier):
    """An additive model (a GAM) with one table of weights for each column.

    It starts from naive Bayes, and fits an exponent for each item of evidence, so that
    correlated columns are not counted twice.

    Parameters
    ----------
    norm : "cv", float or None
        The bound M on the exponents' squared length: chosen by cross-validation (APMR), given,
        or absent (APM).
    refit : bool
        Select among many columns, and correct each bin's weight under a smoothness penalty.
        False is the published model.
    pairs : int
        The maximum number of pairwise interactions to find and add. 20 suits most tables.
    evidence : sequence, optional
        The items to use in place of every column. An item is a column's name (another
        system's score, say), a pair of names, or a scorewright model or classifier.
    fit_intercept : bool
        False holds the intercept at the prior's log odds, as published.
    max_bins : int
        The maximum number of bins of a numeric column, and of groups of categories.
    cv : int, splitter or iterable of splits
        The folds on which penalties are chosen.
    columns, monotone, min_iv, max_columns
        Control of the bins and of which columns are used; see `AdditiveClassifier`.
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
    norm_ : the squared length of the exponents, without those of the interactions found.
    refit_penalty_ : the strength of the refit's penalty, or None if no refit helped.
    pairs_ : the interactions that were found, as pairs of column names, best first.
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
        columns: Mapping[str, Any] | None = None,
        monotone: bool | None = None,
        min_iv: float = 0.0,
        max_columns: int | None = None,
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
        self.columns = columns
        self.monotone = monotone
        self.min_iv = min_iv
        self.max_columns = max_columns
        self.positive = positive
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit_tables(self, source: Source) -> AdditiveFit:
        self._require("norm", _is_norm, "'cv', None or a number above 0")
        self._require_count("pairs", 0, 1_000)
        self._require_count("max_bins", 2, 1_024)
        if self.pairs and self.monotone:
            raise InputError("`pairs` would undo a monotone model's trends; set monotone to false")
        folds = source.folds(self.cv, self.random_state)
        rules = self._rules(source.inputs, source.outcome)
        found = collect_evidence(self.evidence, source, folds, rules, self.max_bins)

        def rows_of(terms: Sequence[Term]) -> CodedRows:
            return CodedRows(terms, found.nodes, source, folds, self.n_jobs)

        terms, candidates = found.terms, rows_of(found.terms)
        rows = candidates
        if self.refit and self.evidence is None and len(terms) > FEW_COLUMNS:
            shaped = [j for j, term in enumerate(terms) if term.item in rules.controls.named]
            terms = [terms[j] for j in select(terms, candidates, source.class_weights, shaped)]
            rows = candidates if len(terms) == len(found.terms) else rows_of(terms)
        stages = Stages(terms, rows, folds, self.fit_intercept)
        stage, exponents = stages.exponents(self.norm)
        self.norm_ = float((exponents**2).sum())
        by_item = dict(zip(stages.items, exponents, strict=True))
        stage, self.refit_penalty_ = stages.refit(stage) if self.refit else (stage, None)

        pairs = []
        if self.pairs:
            # An exclusive-or shows in neither column alone, so those not selected are tried too.
            tables = stages.among(found.terms, stage.final)
            pairs = best_interactions(found.free_columns, candidates, tables, self.pairs)
        self.pairs_ = [(pair.left.name, pair.right.name) for pair in pairs]
        if pairs:
            terms = [*terms, *(interaction_term(pair.left, pair.right) for pair in pairs)]
            stages = Stages(terms, rows_of(terms), folds, self.fit_intercept)
            stage, exponents = stages.with_interactions(stage, pairs)
            by_item = dict(zip(stages.items, exponents, strict=True)) | by_item
            stage = stages.refit(stage)[0] if self.refit else stage

        self.exponents_ = {item: a if len(a) > 1 else float(a[0]) for item, a in by_item.items()}
        facts = {"exponents": {item: tuple(a.tolist()) for item, a in by_item.items()}}
        intercept, scored = _score_tables(stages, stage, centred=self.refit and self.fit_intercept)
        return AdditiveFit(
            rules, source.class_weights, intercept, scored, found.left_out, facts, found.nodes
        )


def _score_tables(
    stages: Stages, stage: Stage, *, centred: bool
) -> tuple[Floats, list[ScoreTable]]:
    """The intercept, and each term's table with its counts."""
    (intercept,), *weights = stages.split(stage.final)
    _, *counts = stages.split(stages.rows.counts.sum(axis=0))
    tables = []
    for term, own, table in zip(stages.terms, counts, weights, strict=True):
        if centred:
            table, mean = term.centred(table, own)
            intercept = intercept + mean
        # A bound that is met exactly may be missed by a rounding error.
        table = following(term.chain, table, own)
        tables.append(ScoreTable(term.item, term.bins, own, table, term.keys))
    return intercept, tables


def _is_norm(norm: object) -> bool:
    return norm is None or norm == "cv" or (isinstance(norm, Real) and 0 < float(norm) < np.inf)
