"""Penalised log loss, minimised by Newton's method over any linear family of tables."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from scorewright.trainers.apm.quadratics import LaneBlocks, MatrixFree, PairHistograms, Quadratic
from scorewright.trainers.apm.rows import Rows
from scorewright_runtime.arrays import Floats

_MOST_STEPS = 100
_LONGEST_STEP = 5.0  # in any one weight
_SETTLED = 1e-7  # the gain, in nats, that a last step may promise
# A quadratic model is trusted while scores move less than this, as a root mean square,
_TRUSTED_SCORE_MOVE = 0.3
_TRUSTED_WEIGHT_MOVE = 2.5  # and no weight moves more than this.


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

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self._histograms: PairHistograms | None = None
        self._blocks: LaneBlocks | None = None
        self._uses_histograms = _suits_pair_histograms(rows)
        # An exact step squares the error, so it can be the last much sooner than a rough one.
        self._settled = max(_SETTLED, 1e-8 * rows.total_weight * self._uses_histograms)

    def minimise(
        self, family: Family, penalty: csr_array, start: Floats, *, precise: bool
    ) -> Floats:
        """The best parameters; or, if not `precise`, near enough to compare penalties by."""
        x = start if family.lower is None else np.maximum(start, family.lower)
        step, lowest = np.zeros_like(start), np.inf
        tables = family.tables(x)
        local = self._kept(family, tables) or self._fresh(family, tables)
        for _ in range(_MOST_STEPS):
            is_exact = local.anchor is tables
            value = local.loss + x @ (penalty @ x) / 2 if is_exact else np.inf
            if value > lowest * (1 + 1e-12):
                step = step / 2
                x = x + step
            else:
                slope = local.gradient if is_exact else _slope(local, tables)
                gradient = family.design.T @ slope + penalty @ x
                step = _step(local, family, penalty, gradient, x)
                step *= _LONGEST_STEP / max(
                    np.abs(family.design @ step).max(initial=0), _LONGEST_STEP
                )
                x, lowest = x - step, value
                if is_exact and gradient @ step < self._settled:
                    break
                if not precise and self._is_trusted(local, family.tables(x)):
                    break
            tables = family.tables(x)
            local = self._fresh(family, tables)
        return x

    def _fresh(self, family: Family, tables: Floats) -> Quadratic:
        rows, is_single = self.rows, len(family.shares) == 1
        if not (self._uses_histograms and is_single):
            if _suits_lane_blocks(rows) and is_single and family.shares.all():
                self._blocks = LaneBlocks(rows, tables)
            return MatrixFree(rows, tables, family.shares, self._blocks if is_single else None)
        self._histograms = PairHistograms(self.rows, tables)
        return self._histograms.over(family.shares[0])

    def _kept(self, family: Family, tables: Floats) -> Quadratic | None:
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
    for _ in range(_MOST_STEPS):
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


def _slope(local: Quadratic, tables: Floats) -> Floats:
    return local.gradient + local.times(tables - local.anchor)


def _suits_pair_histograms(rows: Rows) -> bool:
    """Whether the whole Hessian is cheap beside the passes over the rows that it saves."""
    entries, columns = rows.cells**2, len(rows.starts) - 1
    fits_in_memory = rows.cells <= 2_048 and rows.parts * entries <= 2**25
    # A pass for the Hessian grows with the square of the columns, and saves nothing from 64.
    # Weights stand for rows, so that weighted and repeated rows take the same path.
    saved = rows.total_weight * columns * (64 - columns) / 24
    repays = entries <= 256**2 + max(saved, 0)
    return rows.width == 1 and fits_in_memory and repays


def _suits_lane_blocks(rows: Rows) -> bool:
    """Whether the blocks cost no more than some tens of passes."""
    columns = len(rows.starts) - 1
    is_small = (
        rows.cells**3 <= 1_000 * rows.total_weight * columns and rows.width * rows.cells**2 <= 2**23
    )
    return rows.width > 1 and 0 < columns <= 40 and is_small
