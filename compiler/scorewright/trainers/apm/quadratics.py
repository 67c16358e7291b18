"""Quadratic models of the log loss around a point, and the Newton steps that they give.

Tables are flat here, and `design` maps parameters to them.
"""

from typing import Protocol

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import LinearOperator, cg, splu

from scorewright.trainers.apm.rows import Rows
from scorewright_runtime.arrays import Floats

_STEP_ACCURACY = 0.03
_MOST_CONJUGATE_STEPS = 200


class Quadratic(Protocol):
    """The loss at `anchor`, its gradient there, and its Hessian."""

    anchor: Floats
    loss: float
    gradient: Floats
    diagonal: Floats

    def times(self, direction: Floats) -> Floats:
        """The Hessian times a direction."""

    def solve(self, design: csr_array, penalty: csr_array, gradient: Floats) -> Floats:
        """Solve (design' Hessian design + penalty) x = gradient."""


class PairHistograms:
    """The whole Hessian of a single score, as histograms of pairs of codes in each part.

    One pass over the rows then serves every split and every penalty whose answer lies nearby.
    """

    def __init__(self, rows: Rows, anchor: Floats) -> None:
        self._anchor = anchor
        self._by_part = rows.total(lambda sums: sums.expand_fully(anchor.reshape(-1, 1)))
        self._by_shares: dict[bytes, Quadratic] = {}

    def over(self, shares: Floats) -> Quadratic:
        key = shares.tobytes()
        if key not in self._by_shares:
            sums = np.tensordot(shares, self._by_part, 1)
            hessian = sums[:-2] + sums[:-2].T
            np.fill_diagonal(hessian, sums[0])
            self._by_shares[key] = _Dense(self._anchor, sums[-1, 0], sums[-2].copy(), hessian)
        return self._by_shares[key]


class _Dense:
    def __init__(self, anchor: Floats, loss: float, gradient: Floats, hessian: Floats) -> None:
        self.anchor, self.loss, self.gradient = anchor, loss, gradient
        self.diagonal = hessian.diagonal()
        self._hessian = hessian

    def times(self, direction: Floats) -> Floats:
        return self._hessian @ direction

    def solve(self, design: csr_array, penalty: csr_array, gradient: Floats) -> Floats:
        transposed = design.T
        system = transposed @ (transposed @ self._hessian).T + penalty.toarray()
        # Duplicate columns make the Hessian singular, and a penalty may be lost beside it.
        system[np.diag_indices_from(system)] *= 1 + 1e-11
        return lapack.dposv(system.T, gradient, overwrite_a=True)[1]


class MatrixFree:
    """A Hessian that is applied by a pass over the rows, so that its size sets no limit.

    The anchor holds one model for each row of `shares`, and their losses are added.
    """

    def __init__(self, rows: Rows, anchor: Floats, shares: Floats) -> None:
        self._rows, self.anchor = rows, anchor
        tables = anchor.reshape(len(shares), -1, rows.width)
        self._models = models = list(zip(tables, shares, range(len(shares)), strict=True))
        totals = rows.total(lambda sums: np.stack([sums.expand(*model) for model in models], 1))
        self.loss = float(totals[0, :, 0, 0].sum())
        self.gradient, self.diagonal = totals[1].ravel(), totals[2].ravel()

    def times(self, direction: Floats) -> Floats:
        directions = direction.reshape(len(self._models), -1, self._rows.width)
        jobs = list(zip(directions, self._models, strict=True))
        return self._rows.total(lambda sums: np.ravel([sums.hessian_times(d, *m) for d, m in jobs]))

    def solve(self, design: csr_array, penalty: csr_array, gradient: Floats) -> Floats:
        transposed = design.T
        within_cells = diags_array(design.power(2).T @ self.diagonal) + penalty

        def system(x: Floats) -> Floats:
            return transposed @ self.times(design @ x) + penalty @ x

        return cg(
            LinearOperator(penalty.shape, system, dtype=np.float64),
            gradient,
            rtol=_STEP_ACCURACY,
            maxiter=_MOST_CONJUGATE_STEPS,
            M=LinearOperator(penalty.shape, splu(within_cells.tocsc()).solve, dtype=np.float64),
        )[0]
