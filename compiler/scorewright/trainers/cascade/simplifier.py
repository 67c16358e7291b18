"""Simplifies a boosted decision list."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from scorewright.trainers.cascade.rules import (
    BinnedRows,
    Criterion,
    Rule,
    loss,
)
from scorewright_runtime.arrays import Floats, Integers

_PRICE = 1 / 4  # of a rule, and of each of its tests, as a share of the penalty


class Simplifier:
    """A decision list being simplified. `owners` has each row's rule, or -1 if it has no weight.

    Rules and tests that decide no row are dropped at once; `simplify` drops more.
    """

    def __init__(self, rules: Sequence[Rule], rows: BinnedRows, weights: Floats) -> None:
        self.rows, self.weights = rows, weights
        self.rules = [*rules[:-1], Rule((), rules[-1].stage)]
        self.owners = np.full(len(weights), -1)
        subset = np.flatnonzero(weights > 0)
        self.owners[subset] = rows.owners(self.rules, subset)
        self.counts = rows.tally(self.owners[subset], len(rules), subset, weights)
        self._drop_idle()

    def simplify(self, criterion: Criterion, penalty: float) -> None:
        """Drop tests and rules while that lowers the loss plus their price."""
        while self._drop_rule(criterion, penalty) or self._drop_tests(criterion, penalty):
            pass
        self._drop_idle()

    def drop_small(self, min_rows: float) -> bool:
        """Pass on the rows of each rule that takes under `min_rows`; say whether there was one."""
        before = len(self.rules)
        while len(self.rules) > 1 and (sizes := self.counts.sum(axis=1)).min() < min_rows:
            number = int(sizes.argmin())
            if number < len(self.rules) - 1:
                self._move(*self._passed_on(number))
            else:  # no rule follows the default, so the one before it takes its place
                own = np.flatnonzero(self.owners == number)
                self._move(own, np.full(len(own), number - 1))
            self._drop_idle()
        return len(self.rules) < before

    def _passed_on(self, number: int) -> tuple[Integers, Integers]:
        """A rule's rows, and the later rule that would take each."""
        own = np.flatnonzero(self.owners == number)
        return own, number + 1 + self.rows.owners(self.rules[number + 1 :], own)

    def _drop_idle(self) -> None:
        taken = np.bincount(self.owners + 1, minlength=len(self.rules) + 1)[1:]
        for number in reversed(np.flatnonzero(taken == 0).tolist()):
            self._remove(number)
        self.rules[-1] = Rule((), self.rules[-1].stage)
        for number in range(len(self.rules) - 1):
            self._widen(number, lambda taken, _: len(taken), 0)

    def _drop_tests(self, criterion: Criterion, penalty: float) -> bool:
        cost = partial(self._cost, criterion=criterion)
        numbers = range(len(self.rules) - 1)
        return sum(self._widen(number, cost, _PRICE * penalty) for number in numbers) > 0

    def _widen(self, number: int, cost: Callable[[Integers, Integers], float], price: float) -> int:
        """Drop a rule's cheapest test while that costs at most `price`; say how many went."""
        tests, stage = self.rules[number]
        failing = [~self.rows.passing(test) for test in tests]
        while len(failing) > 1:
            failures = np.sum(failing, axis=0, dtype=np.uint8)
            near = np.flatnonzero((failures == 1) & (self.owners > number))
            taken = (near.compress(fails[near]) for fails in failing)
            moves = [(rows, np.full(len(rows), number)) for rows in taken]
            costs = [cost(*move) for move in moves]
            best = int(np.argmin(costs))
            if costs[best] > price:
                break
            self._move(*moves[best])
            del failing[best]
            kept = self.rules[number].tests
            self.rules[number] = Rule(kept[:best] + kept[best + 1 :], stage)
        return len(tests) - len(failing)

    def _drop_rule(self, criterion: Criterion, penalty: float) -> bool:
        moves, savings = [], []
        for number, rule in enumerate(self.rules[:-1]):
            moves.append(self._passed_on(number))
            price = (1 + len(rule.tests)) * _PRICE * penalty
            savings.append(price - self._cost(*moves[-1], criterion))
        if max(savings, default=-1) < 0:
            return False
        best = int(np.argmax(savings))
        self._move(*moves[best])
        self._remove(best)
        return True

    def _after(self, moved: Integers, owners: Integers) -> Floats:
        size = len(self.rules)
        lost = self.rows.tally(self.owners[moved], size, moved, self.weights)
        # Fractions that should cancel may not quite.
        return (self.counts - lost).clip(0) + self.rows.tally(owners, size, moved, self.weights)

    def _cost(self, moved: Integers, owners: Integers, criterion: Criterion) -> float:
        rises = loss(self._after(moved, owners), criterion) - loss(self.counts, criterion)
        return float(rises.sum())

    def _move(self, moved: Integers, owners: Integers) -> None:
        self.counts = self._after(moved, owners)
        self.owners[moved] = owners

    def _remove(self, number: int) -> None:
        del self.rules[number]
        self.counts = np.delete(self.counts, number, axis=0)
        self.owners -= self.owners > number
