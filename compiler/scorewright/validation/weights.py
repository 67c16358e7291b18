"""Weights for rows that are not a plain sample."""

from dataclasses import replace
from typing import Any

import numpy as np

from scorewright.trainers.data import checked_weights
from scorewright.validation.scored import Scored
from scorewright_runtime.arrays import Floats


def survey_weights(weights: Any) -> Floats:
    """Turn survey weights into frequencies that add up to Kish's effective number of rows.

    Left as they are, weights in the thousands would pass for thousands of times the evidence.

    >>> survey_weights([500, 500]).tolist()
    [1.0, 1.0]
    """
    checked = checked_weights(weights, len(weights))
    relative = checked / checked.max()
    return relative * (relative.sum() / (relative**2).sum())


def at_base_rate(results: Scored, base_rate: float | None) -> Scored:
    """Reweight rows that were sampled by class, so that the positive one has its true share."""
    if base_rate is None:
        return results
    is_positive = results.truth[0] == results.program.targets[0].link.positive
    share = np.average(is_positive, weights=results.weights)
    if share in (0, 1):
        return results
    factors = np.where(is_positive, base_rate / share, (1 - base_rate) / (1 - share))
    basis = f"{results.basis}, weighted to a base rate of {base_rate:g}"
    return replace(results, basis=basis, weights=results.weights * factors)
