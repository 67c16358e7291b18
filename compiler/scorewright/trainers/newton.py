"""Newton's method, and logistic regression on a small dense design."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import expit

from scorewright_runtime.arrays import Floats

MAX_STEPS = 100
_ROUNDING = 1e-12  # a relative rise in the objective that does not count as one

# The objective at a point, and a function that returns the Newton step to subtract from that
# point and whether the step is the last. The function is not called if the point is rejected.
Expansion: TypeAlias = tuple[float, Callable[[], tuple[Floats, bool]]]


def minimise(expand: Callable[[Floats], Expansion], start: Floats) -> Floats:
    """Minimise a convex function by Newton steps, halving any step that makes it rise."""
    x, step, lowest = start, np.zeros_like(start), np.inf
    for _ in range(MAX_STEPS):
        value, newton_step = expand(x)
        if value > lowest + _ROUNDING * abs(lowest):
            step = step / 2
            x = x + step
            continue
        step, is_last = newton_step()
        x, lowest = x - step, value
        if is_last:
            break
    return x


class LogisticFit(NamedTuple):
    """The coefficients, and the inverse of the penalised Hessian before the last step."""

    coefficients: Floats
    covariance: Floats


def fit_logistic(
    design: Floats,
    events: Floats,
    totals: Floats,
    penalty: Floats,
    *,
    centre: Floats | float = 0.0,
    offset: Floats | float = 0.0,
    tolerance: float = 1e-10,
) -> LogisticFit:
    """Fit `logit(rate) = offset + design @ w` by ridge-penalised maximum likelihood.

    Row i of `design` stands for rows that weigh `totals[i]`, of which `events[i]` are events.
    The penalty is `penalty @ (w - centre)**2 / 2`; it must be positive for any coefficient that
    the rows leave undetermined. The fit ends once the Newton decrement is below `tolerance` nats.

    >>> design, totals = np.array([[1.0, 0.0], [1.0, 1.0]]), np.array([4.0, 4.0])
    >>> fit = fit_logistic(design, np.array([1.0, 3.0]), totals, penalty=np.zeros(2))
    >>> expit(design @ fit.coefficients).round(9).tolist()
    [0.25, 0.75]
    """
    ridge = covariance = np.diag(penalty)

    def expand(w: Floats) -> Expansion:
        scores, shift = offset + design @ w, w - centre

        def newton_step() -> tuple[Floats, bool]:
            nonlocal covariance
            rates = expit(scores)
            expected = totals * rates
            gradient = (expected - events) @ design + penalty * shift
            covariance = np.linalg.inv((design.T * (expected * (1 - rates))) @ design + ridge)
            step = covariance @ gradient
            return step, gradient @ step < tolerance

        # This is np.logaddexp(0, scores), which is several times slower.
        softplus = np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores)))
        return float(totals @ softplus - events @ scores + penalty @ shift**2 / 2), newton_step

    coefficients = minimise(expand, np.zeros(len(penalty)))
    return LogisticFit(coefficients, covariance)
