"""Quadratic models of the log loss around a point, and the Newton steps that they give.

Tables are flat here, and `design` maps parameters to them.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import splu

from scorewright.trainers.apm.rows import Rows
from scorewright_runtime.arrays import Floats

_STALLED = 0.1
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
            hessian = _symmetric(sums[:-2])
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
        return lapack.dpotrs(_factor(self._hessian, design, penalty), gradient)[0]


class LaneBlocks:
    """Each score's own block of the Hessian. It knows how columns overlap, so it preconditions."""

    def __init__(self, rows: Rows, anchor: Floats) -> None:
        tables = anchor.reshape(-1, rows.width)
        self._hessians = list(map(_symmetric, rows.total(lambda sums: sums.lane_triangles(tables))))
        self._for: tuple[csr_array, Callable[[Floats], Floats]] | None = None

    def solver(self, design: csr_array, penalty: csr_array) -> Callable[[Floats], Floats]:
        """The splits of one penalty share the first one's factors, as their designs are alike."""
        if self._for is None or self._for[0] is not penalty:
            lanes = [slice(lane, None, len(self._hessians)) for lane in range(len(self._hessians))]
            factors = [
                _factor(hessian, design[own, own], penalty[own, own])
                for hessian, own in zip(self._hessians, lanes, strict=True)
            ]

            def solve(x: Floats) -> Floats:
                parts = (lapack.dpotrs(f, x[own])[0] for f, own in zip(factors, lanes, strict=True))
                return np.column_stack(list(parts)).ravel()

            self._for = penalty, solve
        return self._for[1]


class MatrixFree:
    """A Hessian that is applied by a pass over the rows, so that its size sets no limit.

    The anchor holds one model for each row of `shares`, and their losses are added.
    """

    def __init__(
        self, rows: Rows, anchor: Floats, shares: Floats, blocks: LaneBlocks | None
    ) -> None:
        self._rows, self.anchor, self._blocks = rows, anchor, blocks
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
        if self._blocks:
            precondition = self._blocks.solver(design, penalty)
        else:
            within_cells = diags_array(design.power(2).T @ self.diagonal) + penalty
            precondition = splu(within_cells.tocsc()).solve
        return _conjugate_gradients(
            lambda x: transposed @ self.times(design @ x) + penalty @ x, precondition, gradient
        )


def _conjugate_gradients(
    system: Callable[[Floats], Floats], precondition: Callable[[Floats], Floats], target: Floats
) -> Floats:
    """Solve roughly. SciPy's stops by the residual; this stops once the loss has little to gain."""
    x, residual, direction = np.zeros_like(target), target, np.zeros_like(target)
    last_size, gained = np.inf, 0.0
    for step in range(1, _MOST_CONJUGATE_STEPS + 1):
        smoothed = precondition(residual)
        size = float(residual @ smoothed)
        if size <= 0:
            break
        direction = smoothed + size / last_size * direction
        bent = system(direction)
        length = size / float(direction @ bent)
        x, residual, last_size = x + length * direction, residual - length * bent, size
        gained += length * size
        if step * length * size < _STALLED * gained:
            break
    return x


def _symmetric(triangle: Floats) -> Floats:
    hessian = triangle + triangle.T
    np.fill_diagonal(hessian, triangle[0])
    return hessian


def _factor(hessian: Floats, design: csr_array, penalty: csr_array) -> Floats:
    transposed = design.T
    system = transposed @ (transposed @ hessian).T + penalty.toarray()
    # Duplicate columns make the Hessian singular, and a penalty may be lost beside it.
    system[np.diag_indices_from(system)] *= 1 + 1e-11
    return lapack.dpotrf(system.T, overwrite_a=True, clean=False)[0]
