"""Rules on binned columns, the rows that they cover, and their losses and confidence bounds.

`counts` has a row for each rule and a column for each class.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from itertools import accumulate
from operator import add
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numba import uint64
from scipy.special import betaincinv

from scorewright.trainers.binning.statistics import (
    PRIOR_WEIGHT,
    class_counts,
    class_prior,
    log_likelihood,
    smoothed_rates,
)
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.ir.nodes import Bins
from scorewright_runtime.kernel.jit import kernel

Criterion: TypeAlias = Literal["log_loss", "errors"]

FOLDS = 5
_PRIOR_ROWS = 2  # with more, a small rule would predict a class that none of its rows has
_ROWS_FOR_LUCK = 5


class Test(NamedTuple):
    """A condition that holds where the row's code in column number `column` is `allowed`."""

    column: int
    allowed: Flags


class Rule(NamedTuple):
    """Fires where all its tests hold. The last rule of a list takes every row that is left."""

    tests: tuple[Test, ...] = ()
    stage: int = 0

    def merged(self) -> list[Test]:
        """One test for each column, in the order of first use."""
        allowed: dict[int, Flags] = {}
        for test in self.tests:
            allowed[test.column] = allowed.get(test.column, True) & test.allowed
        return [Test(*item) for item in allowed.items()]


class BinnedRows:
    """Each row's bin in each column, and its class.

    A subset of the rows is given as a weight for each row, which is 0 outside the subset.
    """

    def __init__(
        self, bins: Sequence[Bins], columns: Codes, labels: Integers, classes: int
    ) -> None:
        self.bins, self.columns, self.labels, self.classes = bins, columns, labels, classes
        # Here a row's codes lie together, because a segment's rows lie far apart.
        self.codes = np.ascontiguousarray(columns.T)

    def owners(self, rules: Sequence[Rule], rows: Integers) -> Integers:
        """For each of `rows`, the first rule whose tests hold, or the number of rules if none."""
        tests = [test for rule in rules for test in rule.tests]
        owners = np.empty(len(rows), dtype=np.int64)
        _first_rules(
            self.codes,
            rows,
            np.array([0, *accumulate(len(rule.tests) for rule in rules)]),
            np.array([test.column for test in tests], dtype=np.int64),
            np.array([0, *accumulate(len(test.allowed) for test in tests)]),
            np.concatenate([np.zeros(0, dtype=np.bool_), *(test.allowed for test in tests)]),
            owners,
        )
        return owners

    def tally(self, owners: Integers, size: int, rows: Integers, weights: Floats) -> Floats:
        """The weight of each class (columns) among the `rows` that have each owner (rows)."""
        return class_counts(owners, size, self.labels[rows], self.classes, weights[rows])

    def counts(self, rules: Sequence[Rule], weights: Floats) -> Floats:
        """The weight of each class (columns) among the rows that each rule takes (rows)."""
        rows = np.flatnonzero(weights > 0)
        return self.tally(self.owners(rules, rows), len(rules) + 1, rows, weights)[:-1]

    def passing(self, test: Test) -> Flags:
        """Which rows pass a test."""
        return test.allowed.take(self.columns[test.column])

    def covered(self, rules: Sequence[Rule], weights: Floats) -> Flags:
        """Which rows have weight, and satisfy one of the rules."""
        covered = weights > 0
        rows = np.flatnonzero(covered)
        covered[rows] = self.owners(rules, rows) < len(rules)
        return covered


@kernel
def _first_rules(
    codes: Codes,
    rows: Integers,
    first_test: Integers,
    columns: Integers,
    first_code: Integers,
    allowed: Flags,
    owners: Integers,
) -> None:
    rules = len(first_test) - 1
    for i in range(len(rows)):
        row = codes[rows[i]]
        owners[i] = rules
        for rule in range(rules):
            holds = True
            for test in range(uint64(first_test[rule]), uint64(first_test[rule + 1])):
                holds &= allowed[uint64(first_code[test] + row[uint64(columns[test])])]
            if holds:
                owners[i] = rule
                break


@dataclass(frozen=True)
class Performance:
    """The errors and log loss of some rules on their rows. `rules` counts those with any rows."""

    rules: int = 0
    rows: float = 0.0
    errors: float = 0.0
    log_loss: float = 0.0

    @staticmethod
    def of_constants(rates: Floats, counts: Floats) -> "Performance":
        """The performance of rules that each predict their row of class `rates`."""
        right = counts[np.arange(len(counts)), rates.argmax(axis=1)].sum()
        rules, rows = int(counts.any(axis=1).sum()), counts.sum()
        return Performance(rules, rows, rows - right, -(counts * np.log(rates)).sum())

    def __add__(self, other: "Performance") -> "Performance":
        return Performance(*map(add, astuple(self), astuple(other)))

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


def rule_probabilities(counts: Floats) -> Floats:
    """Each rule's class probabilities, shrunk toward the prior more if the list explains less."""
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
    """Whether all weights are whole numbers, and so can count rows."""
    return bool((weights == weights.round()).all())


def subsample(weights: Floats, share: float, random: np.random.RandomState) -> Floats:
    """The weights of a random share of the rows. A weight of 3 is three rows, drawn one by one."""
    if are_counts(weights):
        return random.binomial(weights.astype(np.int64), share).astype(np.float64)
    return weights * (random.random_sample(len(weights)) < share)
