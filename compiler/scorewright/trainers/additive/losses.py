"""The losses of an additive score. Each is a negative log likelihood with its own link."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from scorewright_runtime.arrays import Array, Floats
from scorewright_runtime.kernel.jit import kernel

_MAX_EXPONENT = 200.0  # a trial step may go far astray, but its loss must stay finite


class Loss(Protocol):
    def derivatives(self, scores: Floats, targets: Array, weights: Floats, out: Floats) -> float:
        """Return some rows' loss, and fill `out` with each score's slope, then its curvature.

        The curvature is the one expected under the model. `scores` may be overwritten.
        """


class LogisticLoss:
    """The score is the log odds of a target from 0 to 1."""

    def derivatives(self, scores: Floats, targets: Array, weights: Floats, out: Floats) -> float:
        log_odds = np.maximum(scores[:, 0], -_MAX_EXPONENT)
        inverse = 1 + np.exp(-log_odds)
        rates = 1 / inverse
        np.multiply(weights, rates - targets, out=out[:, 0])
        np.multiply(weights * rates, 1 - rates, out=out[:, 1])
        return float(weights @ (np.log(inverse) + (1 - targets) * log_odds))


class SoftmaxLoss:
    """There is a score for each class, and the target is a class's number."""

    def derivatives(self, scores: Floats, targets: Array, weights: Floats, out: Floats) -> float:
        behind, totals = _below_the_largest(scores, targets, weights), np.empty(len(scores))
        _softmax_derivatives(np.exp(scores, out=scores), targets, weights, totals, out)
        return behind + float(weights @ np.log(totals))


class SquaredLoss:
    """The score is the mean."""

    def derivatives(self, scores: Floats, targets: Array, weights: Floats, out: Floats) -> float:
        errors = scores[:, 0] - targets
        out[:, 0], out[:, 1] = weights * errors, weights
        return float(out[:, 0] @ errors) / 2


@dataclass(frozen=True)
class TweedieLoss:
    """The score is the log of the mean, and the variance is the mean to a `power` from 1 to 2.

    Power 1 is Poisson's loss, and power 2 the gamma's.
    """

    power: float

    def derivatives(self, scores: Floats, targets: Array, weights: Floats, out: Floats) -> float:
        logs = scores[:, 0].clip(-_MAX_EXPONENT, _MAX_EXPONENT)
        low, high = 1 - self.power, 2 - self.power
        of_low, of_high = np.expm1(low * logs), np.expm1(high * logs)
        out[:, 1] = weights * (1 + of_high)
        out[:, 0] = out[:, 1] - weights * targets * (1 + of_low)
        losses = (of_high / high if high else logs) - targets * (of_low / low if low else logs)
        return float(weights @ losses)


@kernel
def _below_the_largest(scores: Floats, labels: Array, weights: Floats) -> float:
    """Lower each row's scores until the largest is 0, and add up how far its class is behind."""
    behind = 0.0
    for row in range(len(scores)):
        largest = -math.inf
        for lane in range(scores.shape[1]):
            largest = max(largest, scores[row, lane])
        for lane in range(scores.shape[1]):
            scores[row, lane] -= largest
        behind -= weights[row] * scores[row, labels[row]]
    return behind


@kernel
def _softmax_derivatives(
    odds: Floats, labels: Array, weights: Floats, totals: Floats, out: Floats
) -> None:
    rows, width = odds.shape
    for row in range(rows):
        total = 0.0
        for lane in range(width):
            total += odds[row, lane]
        totals[row], share, weight = total, 1 / total, weights[row]
        for lane in range(width):
            probability = odds[row, lane] * share
            out[row, lane] = weight * probability
            out[row, width + lane] = weight * probability * (1 - probability)
        out[row, labels[row]] -= weight
