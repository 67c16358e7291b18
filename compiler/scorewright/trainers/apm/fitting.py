"""Fits the exponents, the interactions and the refit, each with a cross-validated penalty."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csr_array, diags_array, eye_array, kron, vstack

from scorewright.ir.builder import as_scores
from scorewright.trainers.apm.log_loss import CodedRows
from scorewright.trainers.apm.selection import Interaction
from scorewright.trainers.apm.solver import Family, Newton
from scorewright.trainers.apm.terms import Term, smoothness
from scorewright.trainers.binning.statistics import class_prior
from scorewright.trainers.folds import Folds
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError

_MIN_NORM = 0.1
REFIT_PENALTIES = (300.0, 60.0, 12.0, 2.5, 0.5, 0.1, 0.02)
_NO_PENALTY = 1e-7  # keeps the intercept of a class without rows finite
_FIRST_RIDGE_POWER, _RIDGE_POWERS = 2, range(-10, 21)  # ridge penalties are powers of two


@dataclass(frozen=True)
class Stage:
    """Flat tables fitted to all rows, and others fitted to the training side of each split."""

    final: Floats
    by_split: list[Floats]


class Path:
    """A regularisation path, in which each fit starts from that of the nearest penalty.

    `families` has one for each cross-validation split and, last, one for all rows.
    """

    def __init__(
        self, newton: Newton, families: list[Family], penalty_of: Callable[[float], csr_array]
    ) -> None:
        self._newton, self._families, self._penalty_of = newton, families, penalty_of
        self._fits: dict[float, list[Floats]] = {}

    def fits(self, strength: float) -> list[Floats]:
        """Each family's parameters, near enough to compare penalties by."""
        if strength not in self._fits:
            *splits, whole = self._families
            penalty = self._penalty_of(strength)
            nearest = min(self._fits, key=lambda s: abs(math.log(s / strength)), default=0.0)
            *before, last = self._fits.get(nearest) or [np.zeros(penalty.shape[0])] * (
                len(splits) + 1
            )
            # All rows go first: their fit lies amid the splits', so its pass can serve them all.
            centre = self._newton.minimise(whole, penalty, last, precise=False)
            own = [
                self._newton.minimise(family, penalty, x + centre - last, precise=False)
                for family, x in zip(splits, before, strict=True)
            ]
            self._fits[strength] = [*own, centre]
        return self._fits[strength]

    def by_split(self, strength: float) -> list[Floats]:
        """The tables fitted to the training side of each split."""
        return list(map(Family.tables, self._families[:-1], self.fits(strength)))

    def final(self, strength: float) -> tuple[Stage, Floats]:
        """The tables at the chosen strength, and the exact parameters for all rows."""
        whole, start = self._families[-1], self.fits(strength)[-1]
        x = self._newton.minimise(whole, self._penalty_of(strength), start, precise=True)
        return Stage(whole.tables(x), self.by_split(strength)), x


class Corrections:
    """The refit's parameters: one for each adjustable weight, after any free intercepts.

    Along a chain, a parameter is the step up from the cell before, so that a lower bound on
    it keeps the weights in order.
    """

    def __init__(self, terms: Sequence[Term], rows: CodedRows, has_intercepts: bool) -> None:
        placed = list(zip(terms, rows.starts, strict=False))
        self._chains = [start + term.chain for term, start in placed if len(term.chain) > 1]
        free = np.flatnonzero(np.concatenate([[False], *(term.adjustable for term in terms)]))
        self._cells = np.append(0, free) if has_intercepts else free
        weights = eye_array(rows.cells, format="csc")
        if self._chains:
            links = [chain[np.array(np.tril_indices(len(chain), -1))] for chain in self._chains]
            later, earlier = np.hstack(links)
            weights = weights + csr_array((np.ones(len(later)), (later, earlier)), weights.shape)
        diagonal, to_next = smoothness(terms, rows.starts)
        bands = diags_array([to_next[:-1], diagonal, to_next[:-1]], offsets=(-1, 0, 1))
        lanes = eye_array(rows.width)
        self.design = kron(weights[:, self._cells], lanes, "csr")
        self.roughness = kron(weights[:, free].T @ bands @ weights[:, free], lanes, "csr")

    def lower(self, tables: Floats) -> Floats | None:
        """The parameters' lower bounds that keep `tables` monotone, or None if none need be."""
        if not self._chains:
            return None
        bounds = np.full(len(tables), -np.inf)
        for chain in self._chains:
            bounds[chain[1:]] = -np.diff(tables[chain])
        return bounds[self._cells]


def _is_better(loss: float, other: float) -> bool:
    """Whether a held-out loss is lower than the other by more than 0.01% plus 0.05 nats."""
    return loss < other * (1 - 1e-4) - 0.05


class Stages:
    """Fits the tables of given terms in stages, which choose their penalties on the same folds."""

    def __init__(
        self, terms: Sequence[Term], rows: CodedRows, folds: Folds, fit_intercept: bool
    ) -> None:
        self.terms, self.rows = terms, rows
        self.items = list(dict.fromkeys(term.item for term in terms))
        self._newton = Newton(self.rows)
        self._folds = folds
        self._sides = (*folds.train, np.ones(folds.parts))
        self._intercepts = self.rows.width if fit_intercept else 0

    def split(self, tables: Floats) -> list[Floats]:
        """Split flat tables into the intercept and each term's table."""
        return np.split(tables.reshape(self.rows.cells, -1), self.rows.starts[:-1])

    def among(self, terms: Sequence[Term], tables: Floats) -> Floats:
        """Flat tables laid out for more `terms`, with zeros for those that were not fitted."""
        intercept, *own = self.split(tables)
        fitted = dict(zip(self.terms, own, strict=True))
        blank = (np.zeros((term.size, self.rows.width)) for term in terms)
        return np.vstack([intercept, *map(fitted.get, terms, blank)])

    def exponents(self, norm: float | str | None) -> tuple[Stage, Floats]:
        """Fit an exponent for each item and score, under the `norm` that the estimator takes."""
        counts = self.rows.counts
        # Evidence is rebuilt inside each split, or columns with many categories would be overrated.
        families = [self._evidence_family(np.tensordot(s, counts, 1), s) for s in self._sides]
        whole = families[-1]
        path = Path(self._newton, families, lambda strength: self._ridge(strength, whole))
        if norm == "cv":
            ridge = self._cross_validated_ridge(path)
        else:
            ridge = _NO_PENALTY if norm is None else self._ridge_for(float(norm), whole)
        stage, x = path.final(ridge)
        if norm is None and self.rows.loss([stage.final], whole.shares) < 0.01:
            raise InputError("the classes can be told apart perfectly, so `norm` cannot be None")
        return stage, x[self._intercepts :].reshape(-1, self.rows.width)

    def with_interactions(self, base: Stage, pairs: Sequence[Interaction]) -> tuple[Stage, Floats]:
        """Add `pairs`, the last terms, to the others' tables, with exponents fitted out of fold."""
        penalties = np.full((self.rows.cells, 1), np.inf)
        first = len(self.terms) - len(pairs)
        for pair, term, own in zip(
            pairs, self.terms[first:], self.split(penalties)[1 + first :], strict=True
        ):
            own[term.adjustable] = pair.penalty
        *offsets, offset = (
            np.pad(tables, (0, self.rows.cells * self.rows.width - len(tables)))
            for tables in (*base.by_split, base.final)
        )

        def scaling(tables: Floats, shares: Floats) -> csr_array:
            """Each cell's own penalised Newton step, as the table that an exponent scales."""
            slopes, curvatures = self.rows.derivatives(tables.reshape(len(penalties), -1), shares)
            return self._scaling((-slopes / (curvatures + penalties)).ravel())

        *designs, design = map(scaling, (*offsets, offset), self._sides)
        stacked = Family(np.concatenate(offsets), vstack(designs).tocsr(), self._folds.test)
        start = np.zeros(design.shape[1])
        x = self._newton.minimise(stacked, self._ridge(1.0, stacked), start, precise=True)
        stage = Stage(offset + design @ x, np.split(stacked.tables(x), len(designs)))
        return stage, x[self._intercepts :].reshape(-1, self.rows.width)

    def refit(self, base: Stage) -> tuple[Stage, float | None]:
        """Correct every bin's weight under a smoothness penalty, if that helps held-out rows."""
        corrections = Corrections(self.terms, self.rows, self._intercepts > 0)
        families = [
            Family(tables, corrections.design, shares[None], corrections.lower(tables))
            for tables, shares in zip((*base.by_split, base.final), self._sides, strict=True)
        ]
        path = Path(
            self._newton, families, lambda g: self._with_intercepts(g * corrections.roughness)
        )
        best, lowest = None, self.rows.loss(base.by_split, self._folds.test)
        for strength in REFIT_PENALTIES:
            loss = self.rows.loss(path.by_split(strength), self._folds.test)
            if _is_better(loss, lowest):
                best, lowest = strength, loss
            elif best is not None or loss > lowest + 1:
                break
        return (base if best is None else path.final(best)[0]), best

    def _evidence_family(self, counts: Floats, shares: Floats) -> Family:
        (totals,), *by_term = self.split(counts)
        intercept = as_scores(np.log(class_prior(totals)))
        offset = np.zeros(self.rows.cells * self.rows.width)
        offset[: len(intercept)] = intercept
        tables = (term.evidence(own) for term, own in zip(self.terms, by_term, strict=True))
        design, lower = self._scaling(np.vstack([intercept, *tables]).ravel()), None
        if chained := {term.item for term in self.terms if len(term.chain)}:
            of_items = (0.0 if item in chained else -np.inf for item in self.items)
            lower = np.array([*[-np.inf] * self._intercepts, *of_items])
        return Family(offset, design, shares[None], lower)

    def _scaling(self, tables: Floats) -> csr_array:
        """The design whose parameters are the intercepts and each item's factor on its tables."""
        width = self.rows.width
        number_of = {item: number for number, item in enumerate(self.items)}
        items = np.repeat(
            np.array([number_of[term.item] for term in self.terms], dtype=np.int64),
            np.diff(self.rows.starts),
        )
        factors = self._intercepts + (items[:, None] * width + np.arange(width)).ravel()
        intercepts = np.arange(self._intercepts)
        entries = np.append(np.ones(self._intercepts), tables[width:])
        at = np.append(intercepts, np.arange(width, len(tables))), np.append(intercepts, factors)
        return csr_array((entries, at), (len(tables), self._intercepts + len(self.items) * width))

    def _with_intercepts(self, penalty: csr_array) -> csr_array:
        intercepts = np.arange(self._intercepts)
        size = self._intercepts + penalty.shape[0]
        data = np.append(np.full(self._intercepts, _NO_PENALTY), penalty.data)
        columns = np.append(intercepts, penalty.indices + self._intercepts)
        starts = np.append(intercepts, penalty.indptr + self._intercepts)
        return csr_array((data, columns, starts), (size, size))

    def _ridge(self, strength: float, family: Family) -> csr_array:
        exponents = family.design.shape[1] - self._intercepts
        return self._with_intercepts(2 * strength * eye_array(exponents, format="csr"))

    def _norm(self, x: Floats) -> float:
        return float(x[self._intercepts :] @ x[self._intercepts :])

    def _cross_validated_ridge(self, path: Path) -> float:
        """Walk a coarse grid while the held-out loss falls, then try the points on either side."""

        @cache
        def loss(power: int) -> float:
            if power not in _RIDGE_POWERS:
                return math.inf
            held_out = self.rows.loss(path.by_split(2.0**power), self._folds.test)
            too_short = self._norm(path.fits(2.0**power)[-1]) < _MIN_NORM
            return math.inf if too_short and power > _FIRST_RIDGE_POWER else held_out

        best = _FIRST_RIDGE_POWER
        for stride in (2, -2, 1, -1):
            while _is_better(loss(best + stride), loss(best)):
                best += stride
        return 2.0**best

    def _ridge_for(self, norm: float, whole: Family) -> float:
        """The ridge penalty whose exponents have squared length `norm`, if they can reach it."""
        x = np.zeros(whole.design.shape[1])

        def excess(log_ridge: float) -> float:
            penalty = self._ridge(math.exp(log_ridge), whole)
            x[:] = self._newton.minimise(whole, penalty, x, precise=True)
            return self._norm(x) - norm

        weakest, strongest = math.log(_NO_PENALTY), 80.0
        if excess(weakest) <= 0:
            return _NO_PENALTY
        return math.exp(brentq(excess, weakest, strongest, xtol=1e-10))
