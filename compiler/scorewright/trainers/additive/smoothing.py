"""Fits tables under their smoothness priors, and selects the columns that earn a place."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from scorewright.trainers.additive.prior import (
    Forms,
    Prior,
    entry_log_bayes_factors,
    inclusion_probabilities,
    likely_variances,
)
from scorewright.trainers.additive.solver import Descent, Design
from scorewright.trainers.additive.sums import CodedRows
from scorewright.trainers.additive.terms import Term
from scorewright_runtime.arrays import Floats, Integers

_MAX_ROUNDS = 8  # of choosing the variances
_ROUGH, _FINE, _EXACT = 3e-3, 1e-4, 1e-16  # what a last step may promise, in nats for each weight
_UNPENALISED = 1e9  # as a variance
_MIN_GAIN = 0.05  # in nats over all rows
_MIN_PROBABILITY = 0.75  # that a column which enters is more than noise
_MIN_LOG_BAYES_FACTOR = -0.5
# Neighbouring bins are joined if their weights are closer than this. A point is about 0.035.
_MIN_STEP, _MIN_FINAL_STEP = 0.05, 0.035


class Tables(NamedTuple):
    """The terms that are in a model, by their position among the rows' terms, and all weights.

    `dispersion` is how many times more the targets vary than the loss alone supposes.
    `dropped` counts the columns that were left out, which warn of noise among these.
    """

    terms: dict[int, Term]
    weights: Floats
    dispersion: float = 1.0
    dropped: int | None = None


class Smoother:
    """Fits corrections to `offset`, which holds the intercept of a model without columns.

    `penalty` multiplies the priors' precision. `observations` is the rows' total frequency if
    their dispersion is to be estimated. The bins of `fixed` columns are never joined.
    """

    def __init__(
        self,
        rows: CodedRows,
        offset: Floats,
        fixed: Collection[str],
        penalty: float,
        observations: float | None,
    ) -> None:
        self._rows, self._offset, self._fixed = rows, offset, fixed
        self._penalty, self._observations = penalty, observations
        self._design_effect = _design_effect(rows, offset, observations)

    def columns(
        self,
        terms: Mapping[int, Term],
        kept: Collection[int],
        limit: int | None,
        offered: int,
        *,
        forward: bool,
    ) -> Tables:
        """Fit the `kept` terms and those others that help, up to `limit` in all.

        Selection is `forward` for a short model. Otherwise all terms are weighed together, and
        `offered` says of how many they are what screening has left.
        """
        if limit and len(kept) > limit:
            return self._forward({j: terms[j] for j in sorted(kept)}, (), limit)
        if forward or limit:
            return self._forward(terms, kept, limit or len(terms))
        model = self.fit(terms, dropped=max(offered - len(terms), 0))
        gains = _gains(*self._descent(terms, model.weights)) / model.dispersion
        pairs = zip(terms.items(), gains, strict=True)
        useful = {j: term for (j, term), gain in pairs if gain >= _MIN_GAIN or j in kept}
        if len(useful) < len(terms):
            model = self.fit(useful, dropped=max(offered - len(useful), 0))
        return self._settled(model)

    def fit(
        self,
        terms: Mapping[int, Term],
        start: Floats | None = None,
        dropped: int | None = None,
        *,
        precise: bool = True,
    ) -> Tables:
        """Fit the given terms.

        Each round chooses the variances given the other tables, minimises, and ties any
        weights that break a chain.
        """
        tied, penalised, variances = dict(terms), 0.0, np.zeros(0)
        rounds, has_converged = 0, False
        forms, descent = self._descent(tied, self._offset if start is None else start)
        while True:
            if not has_converged:
                dispersion, rounds = self._dispersion(descent.pearson + penalised), rounds + 1
                found = self._variances(list(terms.values()), forms, descent, dispersion, dropped)
                # Whole steps can swing between too tight and too loose.
                variances = found if rounds <= 2 else np.sqrt(variances * found)
            prior, size = Prior(forms, variances / dispersion), descent.x.size * dispersion
            has_moved = descent.minimise(prior, _ROUGH * size)
            has_converged |= not has_moved or rounds == _MAX_ROUNDS
            if has_converged and precise:
                descent.minimise(prior, (_FINE if self._penalty else _EXACT) * size)
            penalised = float(np.vdot(descent.x, prior.times(descent.x)))
            # A tie is final, so it waits for a dispersion, which is far too high at first.
            may_tie = self._observations is None or has_converged
            if may_tie and (broken := dict(_ties(tied, forms, descent))):
                tied |= broken
                forms, descent = self._descent(tied, descent.tables)
            elif has_converged:
                return Tables(dict(terms), descent.tables, dispersion, dropped)

    def _variances(
        self,
        terms: Sequence[Term],
        forms: Forms,
        at: Descent,
        dispersion: float,
        dropped: int | None,
    ) -> Floats:
        variances = np.full((len(terms), 3), _UNPENALISED)
        if not self._penalty:
            return variances
        factors = forms.log_bayes_factors(at.x, at.slopes, at.curvatures, dispersion)
        information = forms.information(at.curvatures / dispersion)
        is_pair = np.array([len(term.bins) > 1 for term in terms], dtype=np.bool_)
        for own, noise in ((~is_pair, dropped), (is_pair, None)):
            if own.any():
                variances[own] = likely_variances(factors[own], information[own], noise)
        return variances * np.array(list(map(_allowance, terms)))[:, None] / self._penalty

    def _forward(self, terms: Mapping[int, Term], kept: Collection[int], limit: int) -> Tables:
        """Admit a few terms at a time, and refit so that their like have nothing left to explain.

        The last round tests the other terms against the finished model, as a fit that is given
        its bins does.
        """
        waiting = {j: term.unshaped for j, term in terms.items() if j not in kept}
        model = self._settled(self.fit({j: terms[j] for j in sorted(kept)}))
        is_finished, caution = True, 8 if limit < len(terms) else 2
        while True:
            room = min(limit - len(model.terms), 1 + len(model.terms) // caution)
            if admitted := self._admitted(waiting, model, len(terms), room):
                more = model.terms | {j: terms[j] for j in admitted}
                waiting = {j: term for j, term in waiting.items() if j not in admitted}
                model = self.fit(dict(sorted(more.items())), model.weights, precise=False)
                is_finished = False
            elif is_finished:
                return model
            else:
                model, is_finished = self._settled(model, is_rough=True), True

    def _admitted(
        self, waiting: Mapping[int, Term], model: Tables, columns: int, room: int
    ) -> list[int]:
        """Up to `room` terms, best first, whose log Bayes factor repays their entry cost."""
        if room <= 0 or not waiting:
            return []
        found, forms = self._rows.expand(model.weights), Forms([t.form for t in waiting.values()])
        cells = np.r_[(0, *map(self._rows.cells_of, waiting))]
        slopes, curvatures = found.slopes[cells], found.curvatures[cells]
        factors = entry_log_bayes_factors(
            forms.log_bayes_factors(np.zeros_like(slopes), slopes, curvatures, model.dispersion)
        )
        # Rounding lets the first of two equal columns win, in whatever order the rows came.
        best = np.argsort(-factors.round(6), kind="stable")[:room]
        probabilities = inclusion_probabilities(factors, len(model.terms), columns)[best]
        repays = (probabilities > _MIN_PROBABILITY) & (factors[best] > _MIN_LOG_BAYES_FACTOR)
        return np.array(list(waiting))[best[repays]].tolist()

    def _settled(self, model: Tables, *, is_rough: bool = False) -> Tables:
        """Join the bins of chains whose weights hardly differ, and fit anew to those that remain.

        The weights then depend on the final bins alone, and not on the way to them.
        """
        min_step = _MIN_STEP
        while True:
            terms = dict(self._coarser(model, min_step))
            if terms == model.terms and not is_rough:
                return model
            model = self.fit(terms, dropped=model.dropped)
            is_rough, min_step = False, _MIN_FINAL_STEP

    def _coarser(self, model: Tables, min_step: float) -> Iterator[tuple[int, Term]]:
        for j, term in model.terms.items():
            if not len(term.chain) or term.item in self._fixed:
                yield j, term
                continue
            weights = model.weights[self._rows.cells_of(j)][term.first_cells, 0]
            run, step = term.ordinary, min_step * min(model.dispersion, 1) ** 0.5
            own = weights[run]
            order = np.arange(len(own)) if term.is_ordered else own.argsort(kind="stable")
            groups = _runs(own[order], step)[order.argsort()]
            if np.ptp(weights[term.bin_counts.any(axis=1)]) < step:
                continue
            after = np.arange(len(weights) - run.stop) + groups.max() + 1
            new_bins = np.r_[: run.start, run.start + groups, run.start + after]
            yield j, term.merged(new_bins) if groups.max() + 1 < len(own) else term

    def _descent(self, terms: Mapping[int, Term], start: Floats) -> tuple[Forms, Descent]:
        """A descent in the weights of the terms' bins, from the mean of `start` in each."""
        rows, forms = self._rows, Forms([term.form for term in terms.values()])
        parameters, factors = np.zeros(rows.cells, dtype=np.int64), np.zeros((rows.cells, 1))
        sizes, factors[0] = np.ones((rows.cells, 1)), 1
        for (j, term), first in zip(terms.items(), forms.starts, strict=False):
            cells = rows.cells_of(j)
            parameters[cells], factors[cells] = first + term.groups, 1
            sizes[cells, 0] += term.counts.sum(axis=1)
        read = None if self._offset[1:].any() else np.array(list(terms), dtype=np.int64)
        design = Design(parameters, factors, self._offset, read)
        x = design.by_parameter(sizes * (start - self._offset)) / design.by_parameter(sizes)
        return forms, Descent(rows, design, x)

    def _dispersion(self, squares: float) -> float:
        if self._observations is None:
            return self._design_effect
        return self._design_effect * max(squares / self._observations, 1e-8)


def _ties(terms: Mapping[int, Term], forms: Forms, at: Descent) -> Iterator[tuple[int, Term]]:
    """The terms whose chain is broken, with the bins joined that isotonic regression pools."""
    for (j, term), first in zip(terms.items(), forms.starts, strict=False):
        chain = first + term.chain
        if len(chain) > 1 and (np.diff(weights := at.x[chain, 0]) < 0).any():
            blocks = isotonic_regression(weights, weights=at.curvatures[chain, 0] + 1e-9).blocks
            pools = np.arange(len(term.bin_counts))
            pools[term.chain] = term.chain[blocks[:-1]].repeat(np.diff(blocks))
            yield j, term.merged(np.unique(pools, return_inverse=True)[1])


def _allowance(term: Term) -> float:
    """The factor on a table's estimated variances.

    Judging tables one at a time underrates those that overlap others, as an interaction overlaps
    its columns. It overrates a chain, whose bins and order the target has chosen.
    """
    if len(term.bins) > 1:
        return 4.0
    return 0.4 if len(term.chain) else 1.5


def _gains(forms: Forms, at: Descent) -> Floats:
    """Half of each table's squared weights about their mean, weighted by the curvatures."""
    sizes, sums, squares = (
        np.add.reduceat(at.curvatures * at.x**power, np.append(0, forms.starts[:-1]))[1:]
        for power in range(3)
    )
    return (squares - sums**2 / (sizes + 1e-300)).sum(axis=1) / 2


def _runs(weights: Floats, min_step: float) -> Integers:
    """Number the runs of neighbours that lie within `min_step` of their run's first."""
    runs, first = np.zeros(len(weights), dtype=np.int64), weights[0]
    for i, weight in enumerate(weights.tolist()):
        if abs(weight - first) >= min_step:
            runs[i:], first = runs[i] + 1, weight
    return runs


def _design_effect(rows: CodedRows, tables: Floats, observations: float | None) -> float:
    """How many rows tell as much as one independent row, judging by how the user's folds differ.

    Folds that keep a customer's rows together differ more than chance alone would make them.
    """
    if not rows.folds.are_given:
        return 1.0
    parts = [rows.expand(tables, shares=shares) for shares in np.eye(rows.folds.parts)]
    slopes = np.array([part.slopes[1:] for part in parts])
    curvatures = np.array([part.curvatures[1:] for part in parts]) + 1e-300
    # What sets a whole fold apart, such as a later period's rate, says nothing of its cells.
    slopes -= curvatures * np.array([p.slopes[:1] / (p.curvatures[:1] + 1e-300) for p in parts])
    slopes -= curvatures * slopes.sum(axis=0) / curvatures.sum(axis=0)
    freedom = np.maximum((curvatures > 1e-200).sum(axis=0) - 1, 0).sum()
    of_one_row = sum(p.pearson for p in parts) / observations if observations else 1.0
    return max(float((slopes**2 / curvatures).sum() / max(freedom, 1) / of_one_row), 1.0)
