"""Forward selection of attributes by leave-one-out log loss."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numba import uint64

from scorewright.binning.statistics import entry_cost
from scorewright.trainers.additive.source import Summable
from scorewright.trainers.naive_bayes.attribute import Attribute
from scorewright_runtime.arrays import Codes, Floats, Integers
from scorewright_runtime.jit import kernel
from scorewright_runtime.threads import in_parallel

LEAST_GAIN = 1.0  # in nats, over all rows
_LARGEST_LOG_ODDS = 200.0  # leaves the kernel's running product room below 1e308
_LEAST_CELLS_FOR_THREADS = 100_000


class CodedRows(NamedTuple):
    """Rows as selection needs them: a code for each attribute, a class number and a weight."""

    codes: Codes
    labels: Integers
    weights: Floats


def select(
    attributes: Sequence[Attribute],
    among: Sequence[int],
    totals: Floats,
    rows: Sequence[Summable[CodedRows]],
    threads: int | None,
) -> list[int]:
    """Add the attribute that lowers the loss most, while that repays its entry.

    Leaving a row out lowers only its own class's counts, so the odds of each rival class
    against it come from a table by bin and class, and no model is fitted twice.
    """
    classes = len(totals)
    rivals = np.array([np.delete(np.arange(classes), own) for own in range(classes)])

    def against_own(with_row: Floats, without_row: Floats) -> Floats:
        return np.ascontiguousarray(with_row[:, rivals] - without_row[:, :, None])

    steps = [against_own(a.log_likelihoods(), a.log_likelihoods(1.0)) for a in attributes]
    prior = against_own(np.log(totals + 1)[None], np.log(np.maximum(totals, 1))[None])[0]
    loss = float(totals @ np.log1p(np.exp(prior).sum(axis=1)))
    chosen: dict[int, Floats] = {}
    candidates = {j: np.exp(steps[j]) for j in among}
    while candidates:
        measure = partial(_losses, prior, chosen, candidates, threads)
        # Rounding lets the first of two equal columns win, in whatever order the rows came.
        losses = np.round(np.sum([some.total(measure) for some in rows], axis=0), 6)
        if loss - losses.min() < LEAST_GAIN + entry_cost(len(among), len(chosen)):
            break
        loss, best = losses.min(), list(candidates)[losses.argmin()]
        chosen[best] = steps[best]
        del candidates[best]
    return sorted(chosen)


def _losses(
    prior: Floats,
    chosen: Mapping[int, Floats],
    candidates: Mapping[int, Floats],
    threads: int | None,
    rows: CodedRows,
) -> Floats:
    """The rows' loss with each candidate's factors on top of the chosen attributes' steps."""
    codes, labels, weights = rows
    odds = prior.take(labels, axis=0)
    for j, steps in chosen.items():
        _add_steps(odds, steps, codes[j], labels)
    np.exp(np.minimum(odds, _LARGEST_LOG_ODDS, out=odds), out=odds)
    losses = in_parallel(
        lambda j: _loss(odds, candidates[j], codes[j], labels, weights),
        list(candidates),
        threads if odds.size >= _LEAST_CELLS_FOR_THREADS else 1,
    )
    return np.array(losses)


@kernel
def _add_steps(log_odds: Floats, steps: Floats, codes: Codes, labels: Integers) -> None:
    for rival in range(log_odds.shape[1]):
        for row in range(len(log_odds)):
            log_odds[row, rival] += steps[uint64(codes[row]), uint64(labels[row]), rival]


@kernel
def _loss(odds: Floats, factors: Floats, codes: Codes, labels: Integers, weights: Floats) -> float:
    loss, product = 0.0, 1.0
    for row in range(len(odds)):
        code, label = uint64(codes[row]), uint64(labels[row])
        inverse = 1.0 + odds[row, 0] * factors[code, label, 0]  # of two classes, the only rival
        for rival in range(1, odds.shape[1]):
            inverse += odds[row, rival] * factors[code, label, rival]
        if weights[row] != 1.0:
            loss += weights[row] * math.log(inverse)
        else:  # one logarithm serves hundreds of rows
            product *= inverse
            if product > 1e150:
                loss, product = loss + math.log(product), 1.0
    return loss + math.log(product)
