"""Forward selection of attributes by leave-one-out log loss."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from scorewright.trainers.naive_bayes.attribute import Attribute
from scorewright_runtime.arrays import Codes, Floats, Integers
from scorewright_runtime.threads import in_parallel

LEAST_GAIN = 1.0  # in nats, over all rows
_LARGEST_LOG_ODDS = 200.0  # leaves the kernel's running product room below 1e308
_LEAST_CELLS_FOR_THREADS = 100_000


class CodedRows(NamedTuple):
    """Rows as selection needs them: a code for each attribute, a class number and a weight."""

    codes: list[Codes]
    labels: Integers
    weights: Floats


def select(
    attributes: Sequence[Attribute],
    among: Sequence[int],
    totals: Floats,
    rows: CodedRows,
    threads: int | None,
) -> list[int]:
    """Add the attribute that lowers the loss most, until none lowers it by `LEAST_GAIN`.

    Leaving a row out lowers only its own class's counts, so the odds of each rival class
    against it come from a table by bin and class, and no model is fitted twice.
    """
    classes = len(totals)
    rivals = np.array([np.delete(np.arange(classes), own) for own in range(classes)])

    def against_own(with_row: Floats, without_row: Floats) -> Floats:
        return np.ascontiguousarray(with_row[:, rivals] - without_row[:, :, None])

    steps = [against_own(a.log_likelihoods(), a.log_likelihoods(1.0)) for a in attributes]
    factors = [np.exp(step) for step in steps]
    prior = against_own(np.log(totals + 1)[None], np.log(np.maximum(totals, 1))[None])
    log_odds = prior[0, rows.labels]
    loss = float(rows.weights @ np.log1p(np.exp(log_odds).sum(axis=1)))
    threads = threads if log_odds.size >= _LEAST_CELLS_FOR_THREADS else 1
    chosen: list[int] = []
    candidates = list(among)
    while candidates:
        odds = np.exp(np.minimum(log_odds, _LARGEST_LOG_ODDS))

        def loss_with(j: int, odds: Floats = odds) -> float:
            return _loss(odds, factors[j], rows.codes[j], rows.labels, rows.weights)

        # Rounding lets the first of two equal columns win, in whatever order the rows came.
        losses = np.round(in_parallel(loss_with, candidates, threads), 6)
        if loss - losses.min() < LEAST_GAIN:
            break
        loss = losses.min()
        chosen.append(candidates.pop(losses.argmin()))
        log_odds += steps[chosen[-1]][rows.codes[chosen[-1]], rows.labels]
    return sorted(chosen)


@njit(cache=True, nogil=True, _nrt=False)
def _loss(odds: Floats, factors: Floats, codes: Codes, labels: Integers, weights: Floats) -> float:
    loss, product = 0.0, 1.0
    for row in range(len(odds)):
        code, label, inverse = uint64(codes[row]), uint64(labels[row]), 1.0
        for rival in range(odds.shape[1]):
            inverse += odds[row, rival] * factors[code, label, rival]
        if weights[row] != 1.0:
            loss += weights[row] * math.log(inverse)
        else:  # one logarithm serves hundreds of rows
            product *= inverse
            if product > 1e150:
                loss, product = loss + math.log(product), 1.0
    return loss + math.log(product)
