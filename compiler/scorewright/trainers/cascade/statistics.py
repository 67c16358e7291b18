"""Losses, confidence bounds and random subsets. Counts have a column for each class."""

from dataclasses import astuple, dataclass
from operator import add
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import betaincinv

from scorewright.binning.statistics import PRIOR_WEIGHT, class_prior, log_likelihood, smoothed_rates
from scorewright_runtime.arrays import Floats

Criterion: TypeAlias = Literal["log_loss", "errors"]

FOLDS = 5
_PRIOR_ROWS = 2  # with more, a small rule would predict a class that none of its rows has
_ROWS_FOR_LUCK = 5


@dataclass(frozen=True)
class Record:
    """How some rules did on the rows that they took. `rules` counts those that took any."""

    rules: int = 0
    rows: float = 0.0
    errors: float = 0.0
    log_loss: float = 0.0

    @staticmethod
    def of_constants(rates: Floats, counts: Floats) -> "Record":
        """The record of rules that each answer with a row of class `rates`."""
        right = counts[np.arange(len(counts)), rates.argmax(axis=1)].sum()
        rules, rows = int(counts.any(axis=1).sum()), counts.sum()
        return Record(rules, rows, rows - right, -(counts * np.log(rates)).sum())

    def __add__(self, other: "Record") -> "Record":
        return Record(*map(add, astuple(self), astuple(other)))

    def loss(self, criterion: Criterion) -> float:
        return self.errors if criterion == "errors" else self.log_loss


def loss(counts: Floats, criterion: Criterion) -> Floats:
    """The loss of each segment's rows under the best constant for them."""
    if criterion == "errors":
        return counts.sum(axis=-1) - counts.max(axis=-1)
    return -log_likelihood(counts)


def class_rates(counts: Floats, prior: Floats, prior_rows: float = _PRIOR_ROWS) -> Floats:
    """Each segment's class probabilities, drawn toward the prior."""
    return smoothed_rates(counts * (PRIOR_WEIGHT / prior_rows), prior)


def answers(counts: Floats) -> Floats:
    """Each rule's class probabilities. The less a list explains, the more of that is luck."""
    totals = counts.sum(axis=0)
    unexplained = log_likelihood(counts).sum() / min(log_likelihood(totals), -1e-9)
    noise_to_signal = unexplained / max(1 - unexplained, 0.01)
    return class_rates(counts, class_prior(totals), _PRIOR_ROWS + _ROWS_FOR_LUCK * noise_to_signal)


def lower_bound(hits: Floats | float, rows: Floats | float, confidence: float) -> Floats:
    """The one-sided Clopper-Pearson bound: the rate is at least this, with that confidence.

    >>> lower_bound(np.array([0.0, 59.0]), np.array([10.0, 59.0]), 0.95).round(3).tolist()
    [0.0, 0.95]
    """
    return np.where(hits > 0, betaincinv(hits, rows - hits + 1, 1 - confidence), 0.0)


def are_counts(weights: Floats) -> bool:
    return bool((weights == weights.round()).all())


def drawn(weights: Floats, share: float, random: np.random.RandomState) -> Floats:
    """The weights of a random share of the rows. A weight of 3 is three rows, drawn one by one."""
    if are_counts(weights):
        return random.binomial(weights.astype(np.int64), share).astype(np.float64)
    return weights * (random.random_sample(len(weights)) < share)
