"""The scale on which log odds become points."""

import math
from dataclasses import dataclass

import numpy as np

from scorewright_runtime.arrays import Floats
from scorewright_runtime.ir.arithmetic import on_grid


@dataclass(frozen=True)
class Scale:
    """`points` at good-to-bad `odds`, and `pdo` more each time that the odds double.

    Points are rounded first and the weights are made from them, so that the printed points
    are the model. Scores here are log odds of the bad class.
    """

    points: float
    odds: float
    pdo: float
    whole: bool

    @property
    def unit(self) -> float:
        """What points are multiples of. A power of two prints exactly in a few digits.

        >>> Scale(600, 50, 20, whole=False).unit
        0.0625
        """
        return 1.0 if self.whole else min(1.0, 2.0 ** math.floor(math.log2(self.pdo / 256)))

    @property
    def step(self) -> float:
        """The log odds of one point. On the grid, equal whole points give equal probabilities."""
        step = math.log(2) / self.pdo
        return float(on_grid(step)) if self.whole else step

    def points_of(self, weights: Floats) -> Floats:
        return np.round(-weights / self.step / self.unit) * self.unit + 0.0

    def weights_of(self, points: Floats) -> Floats:
        return -points * self.step

    @property
    def score_at_zero(self) -> float:
        return self.points * self.step - math.log(self.odds)
