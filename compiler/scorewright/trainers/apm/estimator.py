"""The adjusted probability estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from scorewright.ir.builder import as_scores
from scorewright.trainers.additive import AdditiveClassifier, AdditiveFit, Source
from scorewright.trainers.additive.fitting import Fitted, TableFitter
from scorewright.trainers.additive.losses import LogisticLoss, SoftmaxLoss
from scorewright.trainers.additive.smoothing import Tables
from scorewright.trainers.additive.terms import rate_evidence
from scorewright.trainers.apm.evidence import Evidence, collect_evidence, is_model
from scorewright.trainers.apm.exponents import fit_exponents
from scorewright.trainers.binning.statistics import PRIOR_WEIGHT, class_prior
from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.program import Label


class AdjustedProbability(AdditiveClassifier):
    """An additive model (a GAM) with one table of weights for each column.

    As published, it is naive Bayes with a fitted exponent on each item of evidence, so that
    correlated columns are not counted twice. By default every bin's weight is fitted instead.

    Parameters
    ----------
    norm : "cv", float or None
        The bound M on the exponents' squared length: chosen by cross-validation (APMR), given,
        or absent (APM). With `refit`, only a bound other than "cv" is met before the refit.
    refit : bool
        Fit each bin's weight under a smoothness prior, and leave out the columns that add
        nothing. False is the published model.
    pairs : int
        The maximum number of pairwise interactions to find and add. 20 suits most tables.
    evidence : sequence, optional
        The items to use in place of every column. An item is a column's name (another
        system's score, say), a pair of names, or a model or classifier: ours, or one that
        `convert` takes.
    fit_intercept : bool
        False holds the intercept at the prior's log odds, as published.
    smoothing : float
        The rows by which the evidence's rates are drawn toward the prior. 0 is as published.
    max_bins : int
        The maximum number of bins of a numeric column, and of groups of categories.
    cv : int, splitter or iterable of splits
        The folds on which `norm` is chosen. Folds of your own, such as by customer, also tell
        the refit how far the rows are from independent.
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
    exponents_ : each item's exponent, or an array with one for each of several classes. For a
        table that only the refit has made, the exponent that comes nearest to it.
    norm_ : the squared length of the exponents.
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
        smoothing: float = PRIOR_WEIGHT,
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
        self.smoothing = smoothing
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
        self._require_number("smoothing", lambda rows: 0 <= rows < np.inf, "from 0")
        self._check_tables(self.pairs)
        rules = self._rules(source.inputs, source.outcome)
        has_models = self.evidence is not None and any(map(is_model, self.evidence))
        has_exponents = has_models or not self.refit or self.norm != "cv"
        folds = (
            source.folds(self.cv, self.random_state)
            if has_exponents
            else source.given_folds(self.cv)
        )
        evidence = collect_evidence(
            self.evidence, source, folds, rules, self.max_bins, self.smoothing
        )
        loss = LogisticLoss() if source.outcome.scores == 1 else SoftmaxLoss()
        fitter = TableFitter(source, loss, rules, folds, self.n_jobs, evidence.nodes)
        prior = as_scores(np.log(class_prior(source.class_weights)))
        fitted, terms = Fitted(prior, {}, []), evidence.terms
        exponents: dict[str, Floats] = {}

        if has_exponents:
            if (self.max_columns or len(terms)) < len(terms):
                chosen = {term.item for term in fitter.fit(terms, fitted, 0).weights}
                terms = [term for term in terms if term.item in chosen or not term.bins]
            fitted, exponents = self._published(replace(evidence, terms=terms), fitter)
        if self.refit:
            # A chain constrains a table's corrections, so there they must be the whole table.
            free = {term: own for term, own in fitted.weights.items() if not len(term.chain)}
            is_named = has_exponents or (self.evidence is not None and self.max_columns is None)
            kept = evidence.items if is_named else ()
            fitted = fitter.fit(terms, fitted._replace(weights=free), self.pairs, kept)
            exponents = _nearest_exponents(fitted) | exponents
            if not self.fit_intercept:
                fitted = _with_intercept(fitted, prior)

        self.pairs_ = fitted.pair_names
        self.exponents_ = {item: a if len(a) > 1 else float(a[0]) for item, a in exponents.items()}
        self.norm_ = float(sum(a @ a for a in exponents.values()))
        facts = {"exponents": {item: tuple(a.tolist()) for item, a in exponents.items()}}
        left_out = evidence.left_out | rules.beyond_limit(evidence.items, exponents)
        return AdditiveFit(
            rules,
            source.class_weights,
            fitted.intercept,
            fitted.tables(),
            left_out,
            facts,
            evidence.nodes,
        )

    def _published(
        self, evidence: Evidence, fitter: TableFitter, pairs: Sequence[Any] = ()
    ) -> tuple[Fitted, dict[str, Floats]]:
        """APM or APMR. Without a refit, the interactions that it leaves become evidence too."""
        terms, rows = evidence.terms, fitter.rows(evidence.terms)
        found = fit_exponents(evidence, rows, self.fit_intercept, self.norm)
        tables, limit = found.tables, 0 if self.refit or pairs else self.pairs
        if joint := fitter.interactions(terms, rows, Tables(dict(enumerate(terms)), tables), limit):
            return self._published(replace(evidence, terms=[*terms, *joint]), fitter, joint)
        weights = {term: tables[rows.cells_of(j)] for j, term in enumerate(terms)}
        exponents = dict(zip(evidence.items, found.values, strict=True))
        return Fitted(tables[0], weights, list(pairs)), exponents


def _nearest_exponents(fitted: Fitted) -> dict[str, Floats]:
    """For each table, the multiple of its bins' own evidence that is nearest in least squares."""
    exponents = {}
    for term, weights in fitted.weights.items():
        sizes, evidence = term.bin_counts.sum(axis=1), rate_evidence(term.bin_counts)
        evidence -= sizes @ evidence / sizes.sum()
        products = sizes @ (evidence * weights[term.first_cells])
        exponents[term.item] = products / (sizes @ evidence**2 + 1e-9)
    return exponents


def _with_intercept(fitted: Fitted, intercept: Floats) -> Fitted:
    """The same scores with a given intercept. The tables share the difference."""
    share = (fitted.intercept - intercept) / max(len(fitted.weights), 1)
    weights = {term: own + share for term, own in fitted.weights.items()}
    return fitted._replace(intercept=intercept, weights=weights)


def _is_norm(norm: object) -> bool:
    return norm is None or norm == "cv" or (isinstance(norm, Real) and 0 < float(norm) < np.inf)
