"""Minimises the penalised log loss over any linear family of tables.

The Hessian is held whole where that is cheap, and is otherwise applied by passes over the rows.
Tables are flat here, and `design` maps parameters to them.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.linalg import lapack
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import splu

from scorewright.trainers.apm.log_loss import CodedRows
from scorewright.trainers.newton import MAX_STEPS, Expansion, minimise
from scorewright_runtime.arrays import Floats

_STALLED = 0.1
_MAX_CONJUGATE_STEPS = 200

_MAX_STEP = 5.0  # in any one weight
_TOLERANCE = 1e-7  # the gain, in nats, that a last step may promise
# A quadratic model is trusted while scores move less than this, as a root mean square,
_TRUSTED_SCORE_MOVE = 0.3
_TRUSTED_WEIGHT_MOVE = 2.5  # and no weight moves more than this.


class Quadratic(Protocol):
    """A quadratic model of the loss: its value, gradient and Hessian at `anchor`."""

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

    def __init__(self, rows: CodedRows, anchor: Floats) -> None:
        self._anchor = anchor
        self._by_part = rows.total(lambda sums: sums.expand_fully(anchor.reshape(-1, 1)))
        self._by_shares: dict[bytes, Quadratic] = {}

    def over(self, shares: Floats) -> Quadratic:
        """The quadratic model of the rows that `shares` picks."""
        key = shares.tobytes()
        if key not in self._by_shares:
            self._by_shares[key] = _Dense(self._anchor, np.tensordot(shares, self._by_part, 1))
        return self._by_shares[key]


class _Dense:
    def __init__(self, anchor: Floats, sums: Floats) -> None:
        self.anchor, self.loss, self.gradient = anchor, sums[-1, 0], sums[-2].copy()
        self._hessian = _symmetric(sums[:-2])
        self.diagonal = self._hessian.diagonal()

    def times(self, direction: Floats) -> Floats:
        return self._hessian @ direction

    def solve(self, design: csr_array, penalty: csr_array, gradient: Floats) -> Floats:
        return lapack.dpotrs(_factor(self._hessian, design, penalty), gradient)[0]


class BlockPreconditioner:
    """A preconditioner for several scores: the Hessian without the terms between scores."""

    def __init__(self, rows: CodedRows, anchor: Floats) -> None:
        tables = anchor.reshape(-1, rows.width)
        self._hessians = list(
            map(_symmetric, rows.total(lambda sums: sums.score_triangles(tables)))
        )
        self._for: tuple[csr_array, Callable[[Floats], Floats]] | None = None

    def solver(self, design: csr_array, penalty: csr_array) -> Callable[[Floats], Floats]:
        """A function that applies the preconditioner. It is factored once for each penalty."""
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
        self, rows: CodedRows, anchor: Floats, shares: Floats, blocks: BlockPreconditioner | None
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
    """Preconditioned conjugate gradients that stop once the quadratic has little left to gain.

    SciPy's stops by the size of the residual instead.
    """
    x, residual, direction = np.zeros_like(target), target, np.zeros_like(target)
    last_size, gained = np.inf, 0.0
    for step in range(1, _MAX_CONJUGATE_STEPS + 1):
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


class Family(NamedTuple):
    """The tables `offset + design @ x`, to be fitted to the rows that `shares` picks.

    `shares` has a row for each model in the tables: usually one. `lower` bounds x from below.
    """

    offset: Floats
    design: csr_array
    shares: Floats
    lower: Floats | None = None

    def tables(self, x: Floats) -> Floats:
        return self.offset + self.design @ x


class Newton:
    """Minimises the log loss plus `x' penalty x / 2`."""

    def __init__(self, rows: CodedRows) -> None:
        self.rows = rows
        self._histograms: PairHistograms | None = None
        self._blocks: BlockPreconditioner | None = None
        self._uses_histograms = _suits_pair_histograms(rows)
        # An exact step squares the error, so it can be the last much sooner than a rough one.
        self._tolerance = max(_TOLERANCE, 1e-8 * rows.total_weight * self._uses_histograms)

    def minimise(
        self, family: Family, penalty: csr_array, start: Floats, *, precise: bool
    ) -> Floats:
        """The best parameters; or, if not `precise`, near enough to compare penalties by."""
        is_start = True

        def expand(x: Floats) -> Expansion:
            nonlocal is_start
            tables = family.tables(x)
            reused = self._reusable(family, tables) if is_start else None
            local, is_start = reused or self._fresh(family, tables), False

            def newton_step() -> tuple[Floats, bool]:
                slope = local.gradient
                if reused:
                    slope = slope + local.times(tables - local.anchor)
                gradient = family.design.T @ slope + penalty @ x
                step = _step(local, family, penalty, gradient, x)
                step *= _MAX_STEP / np.abs(family.design @ step).max(initial=_MAX_STEP)
                if not reused and gradient @ step < self._tolerance:
                    return step, True
                return step, not precise and self._is_trusted(local, family.tables(x - step))

            # A reused model does not know the loss here, so the next point is always accepted.
            return (np.inf if reused else local.loss + x @ (penalty @ x) / 2), newton_step

        return minimise(expand, start if family.lower is None else np.maximum(start, family.lower))

    def _fresh(self, family: Family, tables: Floats) -> Quadratic:
        rows, is_single = self.rows, len(family.shares) == 1
        if not (self._uses_histograms and is_single):
            if _suits_block_preconditioner(rows) and is_single and family.shares.all():
                self._blocks = BlockPreconditioner(rows, tables)
            return MatrixFree(rows, tables, family.shares, self._blocks if is_single else None)
        self._histograms = PairHistograms(self.rows, tables)
        return self._histograms.over(family.shares[0])

    def _reusable(self, family: Family, tables: Floats) -> Quadratic | None:
        if self._histograms is None or len(family.shares) > 1:
            return None
        local = self._histograms.over(family.shares[0])
        return local if self._is_trusted(local, tables) else None

    def _is_trusted(self, local: Quadratic, tables: Floats) -> bool:
        move = tables - local.anchor
        if np.abs(move).max() > _TRUSTED_WEIGHT_MOVE:
            return False
        of_all_rows = local.diagonal.reshape(-1, self.rows.cells, self.rows.width)[:, 0].sum()
        return bool(move @ local.times(move) <= _TRUSTED_SCORE_MOVE**2 * of_all_rows)


def _step(
    local: Quadratic, family: Family, penalty: csr_array, gradient: Floats, x: Floats
) -> Floats:
    """The Newton step to subtract from x. Bounds are met by the primal-dual active set method."""
    design = family.design
    if not len(x):
        return x
    if family.lower is None:
        return local.solve(design, penalty, gradient)

    def gradient_after(step: Floats) -> Floats:
        return gradient - design.T @ local.times(design @ step) - penalty @ step

    room = x - family.lower
    pinned = (room < 1e-12) & (gradient > 0)
    for _ in range(MAX_STEPS):
        step, free = np.where(pinned, room, 0.0), np.flatnonzero(~pinned)
        if not pinned.any():
            step = local.solve(design, penalty, gradient)
            if (step <= room).all():
                break
        elif len(free):
            remaining = gradient_after(step)[free]
            step[free] = local.solve(design[:, free], penalty[free][:, free], remaining)
        was_pinned, pinned = pinned, np.where(pinned, gradient_after(step) > 0, step > room)
        if (pinned == was_pinned).all():
            break
    return np.minimum(step, room)


def _suits_pair_histograms(rows: CodedRows) -> bool:
    """Whether the whole Hessian is cheap beside the passes over the rows that it saves."""
    entries, columns = rows.cells**2, len(rows.starts) - 1
    fits_in_memory = rows.cells <= 2_048 and rows.parts * entries <= 2**25
    # A pass for the Hessian grows with the square of the columns, and saves nothing from 64.
    # Weights stand for rows, so that weighted and repeated rows take the same path.
    saved = rows.total_weight * columns * (64 - columns) / 24
    repays = entries <= 256**2 + max(saved, 0)
    return rows.width == 1 and fits_in_memory and repays


def _suits_block_preconditioner(rows: CodedRows) -> bool:
    """Whether the preconditioner costs no more than some tens of passes over the rows."""
    columns = len(rows.starts) - 1
    is_small = (
        rows.cells**3 <= 1_000 * rows.total_weight * columns and rows.width * rows.cells**2 <= 2**23
    )
    return rows.width > 1 and 0 < columns <= 40 and is_small
