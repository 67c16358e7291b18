"""The published model: an exponent for each item of evidence, under a bound on their length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from scorewright.ir.builder import as_scores
from scorewright.trainers.additive.solver import Descent, Design
from scorewright.trainers.additive.sums import CodedRows
from scorewright.trainers.apm.evidence import Evidence
from scorewright.trainers.binning.statistics import class_prior
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError

MIN_NORM = 0.1
GRID_POINTS = 7
_NO_RIDGE = 1e-7
_MAX_RIDGES = 60
_EXACT, _ROUGH = 1e-14, 1e-4  # what a last step may promise, in nats


@dataclass(frozen=True)
class _Ridge:
    """`strength` times the exponents' squared length. The intercept is free."""

    strength: float

    def times(self, x: Floats) -> Floats:
        product = 2 * self.strength * x
        product[0] = 0
        return product

    def step(self, curvatures: Floats, gradient: Floats) -> Floats:
        return gradient / (curvatures + self.times(np.ones_like(gradient)) + 1e-9)


class Exponents:
    """The fit to the rows that `shares` picks, with evidence counted on those rows alone."""

    def __init__(
        self, evidence: Evidence, rows: CodedRows, fit_intercept: bool, shares: Floats | None = None
    ) -> None:
        terms, self._rows, self._shares = evidence.terms, rows, shares
        number_of = {item: n for n, item in enumerate(evidence.items, 1)}
        numbers = [0, *(number_of[term.item] for term in terms)]
        self._parameters = np.repeat(numbers, np.diff(rows.starts, prepend=0))
        self._has_chain = np.isin(
            np.arange(len(number_of) + 1), [number_of[t.item] for t in terms if len(t.chain)]
        )
        (totals,), *counts = np.split(
            rows.total(lambda sums: sums.counts(shares)), rows.starts[:-1]
        )
        self._offset = np.zeros((rows.cells, rows.width))
        self._offset[0] = as_scores(np.log(class_prior(totals)))
        of_intercept = np.full(rows.width, float(fit_intercept))
        self._evidence = np.vstack([of_intercept, *map(evidence.table, terms, counts)])
        self._ridge, self._at_zero = _NO_RIDGE, np.zeros_like(self._has_chain)
        self._descent = self._from(np.zeros((len(self._at_zero), rows.width)))

    @property
    def values(self) -> Floats:
        return self._descent.x[1:]

    @property
    def norm(self) -> float:
        return float(np.vdot(self.values, self.values))

    @property
    def tables(self) -> Floats:
        return self._descent.tables

    @property
    def loss(self) -> float:
        return self._descent.loss

    def fit(self, norm: float, tolerance: float = _EXACT) -> "Exponents":
        """Minimise the log loss with the squared length at most `norm`.

        That is a ridge penalty of some strength. One over the length is nearly linear in the
        strength, so Newton's method finds it in a few steps (Moré and Sorensen).
        """
        low, high = _NO_RIDGE, math.inf
        if math.isinf(norm):
            self._ridge = _NO_RIDGE
        elif not self.norm:  # there is no earlier fit whose ridge could be the first guess
            self._ridge = max(self._ridge, 1.0)
        for _ in range(_MAX_RIDGES):
            self._minimise(tolerance)
            excess = math.sqrt(self.norm / norm) - 1
            is_slack = excess < 0 and self._ridge <= _NO_RIDGE
            if is_slack or abs(excess) < 0.1 * math.sqrt(tolerance):
                break
            low, high = (self._ridge, high) if excess > 0 else (low, self._ridge)
            exponents = _Ridge(0.5).times(self._descent.x)  # with 0 for the intercept
            give = np.vdot(exponents, self._descent.solve(_Ridge(self._ridge), exponents))
            ridge = max(self._ridge + excess * self.norm / (2 * give + 1e-300), _NO_RIDGE)
            self._ridge = ridge if low <= ridge < high else math.sqrt(low * min(high, 100 * low))
        return self

    def _minimise(self, tolerance: float) -> None:
        """An exponent below 0 would reverse a chain, so it is held at 0 while it tends there."""
        for _ in range(_MAX_RIDGES):
            self._descent.minimise(_Ridge(self._ridge), tolerance)
            x = self._descent.x
            at_zero = self._has_chain & (x[:, 0] < 0)
            if at_zero.any():
                at_zero |= self._at_zero
            elif self._at_zero.any():
                slopes = self._rows.expand(self.tables, shares=self._shares).slopes * self._evidence
                at_zero = self._at_zero & (np.bincount(self._parameters, slopes[:, 0]) > -1e-6)
            if (at_zero == self._at_zero).all():
                return
            self._at_zero = at_zero
            self._descent = self._from(x * ~at_zero[:, None])

    def _from(self, x: Floats) -> Descent:
        factors = self._evidence * ~self._at_zero[self._parameters, None]
        return Descent(self._rows, Design(self._parameters, factors, self._offset), x, self._shares)


def fit_exponents(
    evidence: Evidence, rows: CodedRows, fit_intercept: bool, norm: float | Literal["cv"] | None
) -> Exponents:
    """APM if `norm` is None, and otherwise APMR."""
    whole = Exponents(evidence, rows, fit_intercept)
    if norm is None:
        if whole.fit(math.inf).loss < 0.01:
            raise InputError("the classes can be told apart perfectly, so `norm` cannot be None")
        return whole
    if norm == "cv":
        longest = Exponents(evidence, rows, fit_intercept).fit(math.inf, _ROUGH**2).norm
        # Evidence is rebuilt in each fold, or columns with many categories would be overrated.
        splits = [Exponents(evidence, rows, fit_intercept, shares) for shares in rows.folds.train]
        norm = _cross_validated_norm(splits, rows, max(longest, MIN_NORM))
    return whole.fit(float(norm))


def _cross_validated_norm(splits: Sequence[Exponents], rows: CodedRows, longest: float) -> float:
    """Claim 7: the best of a coarse grid, then of a fine one between that point's neighbours."""

    def held_out_loss(norm: float) -> float:
        return sum(
            rows.expand(split.fit(norm, _ROUGH).tables, shares=test).loss
            for split, test in zip(splits, rows.folds.test, strict=True)
        )

    low, high = MIN_NORM, longest
    for _ in ("coarse", "fine"):
        grid = np.geomspace(low, high, GRID_POINTS)
        best = int(np.argmin(list(map(held_out_loss, grid))))
        low, high = grid[max(best - 1, 0)], grid[min(best + 1, GRID_POINTS - 1)]
    return float(grid[best])
