"""How well a score ranks rows: the ROC curve, AUC, DeLong's interval, KS and Gini."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from scorewright_runtime.arrays import Array, Flags, Floats

CONFIDENCE = 0.95
_CURVE_STEPS = 200


class Curve(NamedTuple):
    """The share of events, of other rows and of all rows at or above each falling threshold."""

    thresholds: Floats
    events: Floats
    others: Floats
    rows: Floats


class Ranking:
    """The weight of events and of other rows at each distinct score, from the highest down.

    >>> Ranking(np.array([0.1, 0.4, 0.4, 0.8]), np.array([0, 0, 1, 1]) == 1, np.ones(4)).auc
    0.875
    """

    def __init__(self, scores: Floats, is_event: Flags, weights: Floats) -> None:
        negated, ranks = np.unique(-scores, return_inverse=True)

        def by_class(values: Floats) -> Floats:
            totals = np.bincount(2 * ranks + is_event, values, 2 * len(negated))
            return totals.reshape(-1, 2).T.astype(np.float64)

        self.scores = -negated
        self.others, self.events = by_class(weights)
        self.rows = self.others + self.events
        self._variances = by_class(variances_of(weights))
        shares = (_cumulative_share(part) for part in (self.events, self.others, self.rows))
        self.curve = Curve(np.append(np.inf, self.scores), *shares)

    @property
    def auc(self) -> float:
        """The area under the ROC curve. A tie between an event and another row counts half."""
        return float(np.trapezoid(self.curve.events, self.curve.others))

    @property
    def auc_interval(self) -> tuple[float, float] | None:
        """DeLong's interval, which needs two rows of each class."""
        auc, variance = self.auc, 0.0
        # For a row of either class: the share of the other class that it is rightly ranked against.
        placements = _midpoints(self.curve.events), 1 - _midpoints(self.curve.others)
        for weights, variances, placed in zip(
            (self.others, self.events), self._variances, placements, strict=True
        ):
            if (pairs := weights.sum() ** 2 - variances.sum()) <= 0:
                return None
            variance += (variances * (placed - auc) ** 2).sum() / pairs
        reach = float(ndtri((1 + CONFIDENCE) / 2) * np.sqrt(variance))
        return max(auc - reach, 0.0), min(auc + reach, 1.0)

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov statistic between the scores of events and of other rows."""
        return float(np.abs(self.curve.events - self.curve.others).max())

    def thinned_curve(self) -> Curve:
        """A few hundred points of the curve, with both ends of each long step and the KS point."""
        _, events, others, _ = self.curve
        ends = np.searchsorted(events + others, np.linspace(0, 2, _CURVE_STEPS + 1)[1:])
        kept = np.unique([0, *ends, *(ends - 1), np.abs(events - others).argmax(), len(events) - 1])
        return Curve(*(part[kept] for part in self.curve))


def gini(scores: Floats, amounts: Floats, weights: Floats) -> float | None:
    """The area that the scores' Lorenz curve gains on chance, over the most that it could.

    Of amounts that are 0 or 1, it is twice the AUC, less 1. It is None if all amounts are equal.

    >>> gini(np.array([0.1, 0.4, 0.4, 0.8]), np.array([0.0, 0, 1, 1]), np.ones(4))
    0.75
    """
    if not len(amounts) or amounts.min() == amounts.max():
        return None
    excess = weights * (amounts - np.average(amounts, weights=weights))

    def area(by: Floats) -> float:
        ranks = np.unique(by, return_inverse=True)[1]
        placements = _midpoints(_cumulative_share(sums_by(ranks, weights))) - 0.5
        return float((excess * placements[ranks]).sum())

    return area(scores) / area(amounts)


def gini_of_auc(auc: float) -> float:
    return 2 * auc - 1


def sums_by(codes: Array, values: Floats, size: int = 0) -> Floats:
    """The sum of the values that have each code."""
    return np.bincount(codes, values, size).astype(np.float64, copy=False)


def variances_of(weights: Floats) -> Floats:
    """A whole weight counts rows. Any other is a sampling weight, whose square is its variance."""
    return weights**2 if (weights % 1).any() else weights


def _cumulative_share(weights: Floats) -> Floats:
    totals = np.append(0.0, np.cumsum(weights))
    return totals / totals[-1]


def _midpoints(shares: Floats) -> Floats:
    return (shares[:-1] + shares[1:]) / 2
