"""Quadratic models of the log loss around a point, and the Newton steps that they give.

Tables are flat here, and `design` maps parameters to them.
"""

from collections.abc import Sequence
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
        self._by_part = rows.expand_fully(anchor.reshape(-1, 1))
        self._by_shares: dict[bytes, Quadratic] = {}

    def over(self, shares: Floats) -> Quadratic:
        key = shares.tobytes()
        if key not in self._by_shares:
            loss, gradient, hessian = (np.tensordot(shares, sums, 1) for sums in self._by_part)
            self._by_shares[key] = _Dense(self._anchor, float(loss), gradient, hessian)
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

    def __init__(self, rows: Rows, anchor: Floats, shares: Sequence[Floats]) -> None:
        self._rows, self._shares = rows, shares
        self.anchor = anchor
        expansions = map(rows.expand, self._models(anchor), shares)
        losses, gradients, diagonals, self._probabilities = zip(*expansions, strict=True)
        self.loss = float(sum(losses))
        self.gradient, self.diagonal = np.ravel(gradients), np.ravel(diagonals)

    def times(self, direction: Floats) -> Floats:
        models = self._models(direction), self._probabilities, self._shares
        return np.ravel(list(map(self._rows.hessian_times, *models)))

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

    def _models(self, tables: Floats) -> Floats:
        return tables.reshape(len(self._shares), -1, self._rows.width)
