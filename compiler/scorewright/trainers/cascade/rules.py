"""Rules on binned columns, and the rows that they are tried on."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numba import uint64

from scorewright.binning.statistics import class_counts
from scorewright_runtime.arrays import Codes, Flags, Floats, Integers
from scorewright_runtime.jit import kernel
from scorewright_runtime.nodes import Bins


class Test(NamedTuple):
    """Holds where the code of column number `column` is `allowed`."""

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


class Rows:
    """Each row's codes and class. A subset is a weight for each row, 0 for those outside it."""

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
