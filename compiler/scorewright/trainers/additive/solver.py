"""Minimises a loss plus a quadratic penalty, with one pass over the rows for each step.

A pass gives one histogram for each table, and from it that table's own Newton step. Taken
together those steps overshoot where columns are correlated; limited-memory BFGS learns by how
much. Nothing grows with the square of the columns or of the cells.
"""

from collections import deque
from typing import Protocol

import numpy as np
from scipy.sparse import csc_array

from scorewright.trainers.additive.sums import CodedRows
from scorewright_runtime.arrays import Floats, Integers

_MEMORY = 12
_MAX_PASSES = 300
_MAX_STEP = 4.0  # in any one weight
_ROUNDING = 1e-13  # a relative rise in the objective that does not count as one


class Penalty(Protocol):
    """The quadratic `x' Λ x / 2`."""

    def times(self, x: Floats) -> Floats:
        """Λ x."""

    def step(self, curvatures: Floats, gradient: Floats) -> Floats:
        """An approximate Newton step, given the diagonal of the loss's Hessian."""


class Design:
    """Tables as a function of parameters: each cell is `offset + factor * x[parameter]`.

    Parameter 0 is the intercept. Passes read only the given `terms`, or all of them if None.
    """

    def __init__(
        self, parameters: Integers, factors: Floats, offset: Floats, terms: Integers | None = None
    ) -> None:
        self.parameters, self.factors, self.offset, self.terms = parameters, factors, offset, terms
        cells = len(parameters)
        self._adder = csc_array((np.ones(cells), parameters, np.arange(cells + 1)))

    def tables(self, x: Floats) -> Floats:
        return self.offset + self.factors * x.take(self.parameters, axis=0)

    def by_parameter(self, of_cells: Floats) -> Floats:
        """Add up values of the cells, each times its factor."""
        return self._adder @ (self.factors * of_cells)


class Descent:
    """Parameters `x`, and the loss there. What it learns of the loss serves later penalties."""

    def __init__(
        self, rows: CodedRows, design: Design, x: Floats, shares: Floats | None = None
    ) -> None:
        self._rows, self.design, self._shares = rows, design, shares
        self._history: deque[tuple[Floats, Floats]] = deque(maxlen=_MEMORY)
        self.x = x
        self.loss, self.slopes, self.curvatures, self.pearson = self._expand(x)

    @property
    def tables(self) -> Floats:
        return self.design.tables(self.x)

    def minimise(self, penalty: Penalty, tolerance: float) -> bool:
        """Go on until a step promises less than `tolerance`. Return whether any was taken."""
        secants = self._secants(penalty)
        pull, reach = penalty.times(self.x), 1.0
        for passes in range(_MAX_PASSES):
            gradient = self.slopes + pull
            step = self._solve(penalty, secants, gradient)
            if reach * np.vdot(gradient, step) / 2 <= tolerance:
                return passes > 0
            largest = np.abs(self.design.factors * step[self.design.parameters]).max()
            move = -min(reach, _MAX_STEP / largest) * step
            bend, found = penalty.times(move), self._expand(self.x + move)
            # Even a step that is rejected tells how the loss curves.
            self._history.append((move, found[1] - self.slopes))
            secants.append((move, self._history[-1][1] + bend))
            rise = found[0] - self.loss + np.vdot(move, pull + bend / 2)
            if rise > _ROUNDING * abs(self.loss):
                reach /= 2
                continue
            self.x, pull, reach = self.x + move, pull + bend, 1.0
            self.loss, self.slopes, self.curvatures, self.pearson = found
        return True

    def solve(self, penalty: Penalty, vector: Floats) -> Floats:
        """The inverse of the penalised Hessian, as far as it is known, times a vector."""
        return self._solve(penalty, self._secants(penalty), vector)

    def _secants(self, penalty: Penalty) -> deque[tuple[Floats, Floats]]:
        pairs = ((move, change + penalty.times(move)) for move, change in self._history)
        return deque(pairs, maxlen=_MEMORY)

    def _solve(
        self, penalty: Penalty, secants: deque[tuple[Floats, Floats]], vector: Floats
    ) -> Floats:
        """The two loops of limited-memory BFGS, around the tables' own Newton steps."""
        shares = []
        for move, change in reversed(secants):
            if (curvature := np.vdot(move, change)) > 0:
                shares.append((move, change, curvature, share := np.vdot(move, vector) / curvature))
                vector = vector - share * change
        step = penalty.step(self.curvatures, vector)
        for move, change, curvature, share in reversed(shares):
            step += (share - np.vdot(change, step) / curvature) * move
        return step

    def _expand(self, x: Floats) -> tuple[float, Floats, Floats, float]:
        design = self.design
        found = self._rows.expand(design.tables(x), design.terms, self._shares)
        curvatures = design.by_parameter(design.factors * found.curvatures)
        return found.loss, design.by_parameter(found.slopes), curvatures, found.pearson
