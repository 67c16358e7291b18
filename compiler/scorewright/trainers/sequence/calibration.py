"""Turns votes into log odds."""

import numpy as np
from scipy.special import expit

from scorewright_runtime.arrays import Codes, Floats

_NATURAL = np.array([2.0, 0.0])  # boosting's vote estimates half the log odds
_PULL = 0.1  # toward that line; it settles what the rows leave open
_LEAST_SLOPE = 1e-3
_STEPS_IN_A_VOTE = 1_024  # rows are pooled at this resolution


def calibration(
    votes: Floats, labels: Codes, counts: Floats, optimism: float, with_intercept: bool
) -> Floats:
    """The slope and intercept of least log loss, with Platt's softened labels.

    `optimism` is taken off the sum of vote times label, as fresh rows would take it off.
    The slope is positive, so without an intercept the log odds have the sign of the vote.
    """
    steps = np.rint(votes * _STEPS_IN_A_VOTE).astype(np.int64)
    low, high = steps.min(initial=0), steps.max(initial=0)
    pooled = np.bincount(2 * (steps - low) + labels, counts, 2 * (high - low + 1)).reshape(-1, 2)
    first, second = pooled.sum(axis=0)
    filled = np.flatnonzero(pooled[:, 0] + pooled[:, 1])
    totals = pooled[filled].sum(axis=1)
    events = pooled[filled] @ (1 / (first + 2), (second + 1) / (second + 2))
    design = np.stack([(filled + low) / _STEPS_IN_A_VOTE, np.full(len(filled), with_intercept)])
    line = np.zeros(2)
    for _ in range(100):
        rates = expit(line @ design)
        gradient = design @ (totals * rates - events) + _PULL * (line - _NATURAL) + (optimism, 0)
        hessian = (design * (totals * rates * (1 - rates))) @ design.T + _PULL * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        line -= step
        if line[0] < _LEAST_SLOPE:  # the votes tell nothing
            return np.array([_LEAST_SLOPE, with_intercept * np.log((second + 1) / (first + 1))])
        if np.abs(step).max() < 1e-7:
            break
    return line
