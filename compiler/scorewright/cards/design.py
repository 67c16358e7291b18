"""What a modeller chooses for a scorecard: its scale, its reasons, its cut-off and its grades."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from scorewright.cards.grades import master_scale
from scorewright.parameters import ParameterChecks
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.arithmetic import on_grid

Baseline: TypeAlias = Literal["mean", "cutoff", "best"]
HigherPoints: TypeAlias = Literal["safer", "likelier"]

MAX_REASONS = 20
_MIN_PDO_FOR_WHOLE_POINTS = 10  # below it, a point is too coarse a step of the odds


@dataclass(frozen=True)
class Scale:
    """`points` at `odds` on the favoured class, and `pdo` more each time that those odds double.

    Points are rounded first and the weights are made from them, so that the printed points
    are the model. Weights and scores are log odds of the positive class.
    """

    points: float
    odds: float
    pdo: float
    whole: bool
    favours_positive: bool

    @property
    def unit(self) -> float:
        """What points are multiples of. A power of two prints exactly in a few digits.

        >>> Scale(600, 50, 20, whole=False, favours_positive=False).unit
        0.0625
        """
        return 1.0 if self.whole else min(1.0, 2.0 ** math.floor(math.log2(self.pdo / 256)))

    @property
    def step(self) -> float:
        """The weight of one point. On the grid, equal whole points give equal probabilities."""
        step = math.log(2) / self.pdo * (1 if self.favours_positive else -1)
        return float(on_grid(step)) if self.whole else step

    def rounded(self, points: Floats) -> Floats:
        return np.round(points / self.unit) * self.unit + 0.0

    def score_at(self, points: float) -> float:
        return (points - self.points) * self.step + self._base_score

    def points_at(self, score: float) -> float:
        """The nearest points that the scale has."""
        return float(self.rounded(np.array(self.points + (score - self._base_score) / self.step)))

    @property
    def _base_score(self) -> float:
        return math.log(self.odds) * (1 if self.favours_positive else -1)


@dataclass(frozen=True, kw_only=True)
class Design(ParameterChecks):
    """The checked parameters of a card. `Scorecard` describes them."""

    points: float | None = 600
    odds: float = 50
    pdo: float = 20
    whole_points: bool | None = None
    higher_points: HigherPoints = "safer"
    reasons: int = 0
    baseline: Baseline = "mean"
    contributions: bool = False
    cutoff: float = 0.5
    cutoff_points: float | None = None
    grades: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        for name in ("points", "cutoff_points"):
            if getattr(self, name) is not None:
                self._require_number(name, lambda x: abs(x) < 1e5, "within 100,000 of 0")
        if self.points is None and (self.whole_points or self.cutoff_points is not None):
            raise InputError(f"{'whole' if self.whole_points else 'cutoff'}_points needs points")
        self._require_number("odds", lambda x: 0 < x < math.inf, "above 0")
        self._require_number("pdo", lambda x: 1e-3 < x < 1e4, "between 0.001 and 10,000")
        self._require_number("cutoff", lambda x: 0 < x < 1, "between 0 and 1")
        if self.cutoff_points is not None and self.cutoff != Design.cutoff:
            raise InputError("give either cutoff or cutoff_points")
        self._require_choice("baseline", "mean", "cutoff", "best")
        self._require_choice("higher_points", "safer", "likelier")
        self._require_count("reasons", 0, MAX_REASONS)
        if self.grades is not None:
            master_scale(self.grades)

    @cached_property
    def scale(self) -> Scale | None:
        if self.points is None:
            return None
        whole = self.whole_points
        whole = self.pdo >= _MIN_PDO_FOR_WHOLE_POINTS if whole is None else whole
        points, odds, pdo = float(self.points), float(self.odds), float(self.pdo)
        return Scale(points, odds, pdo, whole, self.direction > 0)

    @property
    def direction(self) -> float:
        """Whether points rise (1) or fall (-1) with the score."""
        return 1.0 if self.higher_points == "likelier" else -1.0

    @property
    def cutoff_score(self) -> float:
        """The cut-off as a score. One in points lies just below the lowest points that pass."""
        if self.scale and self.cutoff_points is not None:
            unit = self.scale.unit
            score = self.scale.score_at((math.ceil(self.cutoff_points / unit) - 0.5) * unit)
        else:
            score = math.log(self.cutoff / (1 - self.cutoff))
        return float(on_grid(score))
