"""Estimates of an event's rate in each cell of a table.

`counts` has a row for each cell, which holds the weight of the other rows and of the events.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit

from scorewright_runtime.arrays import Floats

_LEAST_RATE = 1e-9  # keeps every logit finite
_WIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0, 8.0)  # in bins; the first is as good as no smoothing
_STRENGTHS = np.array([5.0, 15, 50, 150, 500, 5000])  # in rows
_MOST_STEPS = 100
_SETTLED = 1e-4  # the gain, in nats, that a last Newton step may promise


class Estimate(NamedTuple):
    """Each cell's rate, and how much the log loss on its own rows understates that on new ones."""

    rates: Floats
    optimism: float


def bounded(rates: Floats) -> Floats:
    return rates.clip(_LEAST_RATE, 1 - _LEAST_RATE)


def log_loss(counts: Floats, rates: Floats) -> float:
    rates = bounded(rates)
    return -float(counts[:, 1] @ np.log(rates) + counts[:, 0] @ np.log1p(-rates))


def frequencies(counts: Floats, prior: float) -> Estimate:
    """Each cell's own rate, or the prior where it is empty."""
    rows = counts.sum(axis=1)
    return Estimate(np.divide(counts[:, 1], rows, out=np.full(len(rows), prior), where=rows > 0), 0)


def smoothed(counts: Floats, added: Floats, ordered: slice) -> Estimate:
    """Add rows to every cell, and let `ordered` cells borrow from their neighbours."""
    choices = np.tile(added, (len(_WIDTHS), len(counts), 1))
    choices[:, ordered] += _neighbour_shares(len(counts[ordered])) @ counts[ordered]
    return _with_added_rows(counts, choices[_held_out_loss(counts, choices).argmin()])


def shrunk(counts: Floats, expected: Floats) -> Estimate:
    """Draw each cell toward its expected rate, by the likeliest beta-binomial strength."""
    choices = _STRENGTHS[:, None, None] * np.column_stack([1 - expected, expected])
    filled = counts.any(axis=1)
    seen, added, strengths = counts[filled], choices[:, filled], _STRENGTHS[:, None]
    of_classes = (gammaln(seen + added) - gammaln(added)).sum(axis=(1, 2))
    of_rows = (gammaln(seen.sum(axis=1) + strengths) - gammaln(strengths)).sum(axis=1)
    return _with_added_rows(counts, choices[(of_classes - of_rows).argmax()])


def ridge_logistic(counts: Floats, terms: Floats, prior: float, penalty: Floats) -> Estimate:
    """Fit `logit(rate) = logit(prior) + terms @ w`. The optimism is the degrees of freedom."""
    filled = counts.any(axis=1)
    design, events, rows = terms[filled], counts[filled, 1], counts[filled].sum(axis=1)
    offset, ridge = logit(prior), np.diag(penalty)
    weights = step = np.zeros(len(penalty))
    lowest = np.inf
    for _ in range(_MOST_STEPS):
        scores = offset + design @ weights
        loss = rows @ np.logaddexp(0, scores) - events @ scores + penalty @ weights**2 / 2
        if loss > lowest:
            step = step / 2
            weights = weights + step
            continue
        rates = expit(scores)
        gradient = (rows * rates - events) @ design + penalty * weights
        inverse = np.linalg.inv((design.T * (rows * rates * (1 - rates))) @ design + ridge)
        step = inverse @ gradient
        weights, lowest = weights - step, loss
        if gradient @ step < _SETTLED:
            break
    freedom = len(penalty) - float(penalty @ inverse.diagonal())
    return Estimate(bounded(expit(offset + terms @ weights)), freedom)


def _with_added_rows(counts: Floats, added: Floats) -> Estimate:
    total = counts + added
    rates = total[:, 1] / total.sum(axis=1)
    return Estimate(rates, float(_held_out_loss(counts, added)) - log_loss(counts, rates))


def _held_out_loss(counts: Floats, added: Floats) -> Floats:
    """The log loss when each row is left out of its cell, for each choice of added rows."""
    own_class = np.maximum(counts - 1, 0) + added
    other_class = (counts + added)[..., ::-1]
    return (counts * np.log1p(other_class / own_class)).sum(axis=(-2, -1))


@cache
def _neighbour_shares(cells: int) -> Floats:
    """For each width, the share of each other cell's rows that a cell borrows."""
    distances = np.subtract.outer(np.arange(cells), np.arange(cells))
    return np.exp(-0.5 * (distances / np.reshape(_WIDTHS, (-1, 1, 1))) ** 2) - np.eye(cells)
