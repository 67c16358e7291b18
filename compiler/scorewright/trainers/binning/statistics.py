"""Counts of rows, with a row for each bin and a column for each class, and what they say."""

import math

import numpy as np
from scipy.special import xlogy

from scorewright.trainers.binning.histograms import add_counts
from scorewright_runtime.arrays import Array, Floats

PRIOR_WEIGHT = 10.0
_ONE_COLUMN = np.zeros(1, dtype=np.int64)


def class_counts(codes: Array, size: int, labels: Array, classes: int, weights: Floats) -> Floats:
    """The weight of each class (columns) among the rows with each code (rows)."""
    counts = np.zeros((size, classes))
    add_counts(codes[None], _ONE_COLUMN, _ONE_COLUMN, 0, labels, weights, counts)
    return counts


def class_prior(totals: Floats) -> Floats:
    """Class probabilities from class weights, never 0."""
    return (totals + 1) / (totals.sum() + len(totals))


def smoothed_rates(counts: Floats, prior: Floats) -> Floats:
    """Each bin's class rates, drawn toward the prior as if by ten more rows."""
    return (counts + PRIOR_WEIGHT * prior) / (counts.sum(axis=-1, keepdims=True) + PRIOR_WEIGHT)


def log_likelihood(counts: Floats) -> Floats:
    """The log likelihood of each bin's rows under the bin's own class rates."""
    totals = counts.sum(axis=-1)
    return xlogy(counts, counts).sum(axis=-1) - xlogy(totals, totals)


def mutual_information(counts: Floats) -> float:
    """What the bin tells about the class, in nats a row."""
    gain = log_likelihood(counts).sum() - log_likelihood(counts.sum(axis=0))
    return float(gain / counts.sum()) if counts.any() else 0.0


def independence_statistic(counts: Floats) -> tuple[float, int]:
    """Pearson's statistic for bins against classes, and its degrees of freedom."""
    observed = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    expected = np.outer(observed.sum(axis=1), observed.sum(axis=0)) / max(observed.sum(), 1e-300)
    freedom = max(observed.shape[0] - 1, 0) * max(observed.shape[1] - 1, 0)
    return float(((observed - expected) ** 2 / expected).sum()), freedom


def entry_cost(columns: int, chosen: int) -> float:
    """What one more column must gain, in nats, beyond what it would have to if it were alone.

    The best of many gains by chance. This is the prior odds against it when every number of
    useful columns is as likely as any other, so it falls as more of them prove useful.

    >>> round(entry_cost(2_000, 9), 1), entry_cost(20, 10)
    (5.3, 0.0)
    """
    return math.log(max((columns - chosen) / (chosen + 1), 1))
