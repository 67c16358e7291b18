"""Fits to every split along a path of penalties."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from scorewright.trainers.apm.newton import Family, Newton
from scorewright_runtime.arrays import Floats


@dataclass(frozen=True)
class Stage:
    """Flat tables fitted to all rows, and others fitted to the training side of each split."""

    final: Floats
    by_split: list[Floats]


class Path:
    """`families` has one for each split and, last, one for all rows."""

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
        return list(map(Family.tables, self._families[:-1], self.fits(strength)))

    def settled(self, strength: float) -> tuple[Stage, Floats]:
        """The tables at the chosen strength, and the exact parameters for all rows."""
        whole, start = self._families[-1], self.fits(strength)[-1]
        x = self._newton.minimise(whole, self._penalty_of(strength), start, precise=True)
        return Stage(whole.tables(x), self.by_split(strength)), x
