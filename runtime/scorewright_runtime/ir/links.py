"""Links turn scores into predictions. Each is one formula, which a back end only spells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Generic, TypeAlias

from scorewright_runtime.ir.arithmetic import Extreme, Real, logistic, softmax_term
from scorewright_runtime.ir.nodes import Record, ValueName


@dataclass
class Arithmetic(Generic[Real]):
    """What a formula needs beyond `+ - * /`. A back end may do a step in its own way."""

    minimum: Extreme[Real]
    maximum: Extreme[Real]

    def largest(self, values: Sequence[Real]) -> Real:
        return reduce(self.maximum, values)

    def each(self, function: Callable[[Real], Real], values: Sequence[Real]) -> Sequence[Real]:
        return list(map(function, values))

    def normalised(self, shares: Sequence[Real]) -> Sequence[Real]:
        """Each share over the sum of all, which is added from left to right."""
        total = reduce(add, shares)
        return self.each(lambda share: share / total, shares)


class _Link(Record, frozen=True, tag_field="link", tag=True):
    """`formula` takes a value for each of `scores`, and gives `size` results."""


class Logistic(_Link, frozen=True):
    """The log odds of class number `positive`, of two, to both classes' probabilities.

    >>> Logistic("score").formula([0.0], Arithmetic(min, max))
    [0.5, 0.5]
    """

    score: ValueName
    positive: int = 1

    @property
    def scores(self) -> tuple[str, ...]:
        return (self.score,)

    @property
    def size(self) -> int:
        return 2

    def formula(self, scores: Sequence[Real], arithmetic: Arithmetic[Real]) -> Sequence[Real]:
        probability = logistic(scores[0], arithmetic.minimum, arithmetic.maximum)
        return [1.0 - probability, probability][:: 1 if self.positive else -1]


class Softmax(_Link, frozen=True):
    """A score for each class to that class's probability."""

    scores: tuple[ValueName, ...]

    @property
    def size(self) -> int:
        return len(self.scores)

    def formula(self, scores: Sequence[Real], arithmetic: Arithmetic[Real]) -> Sequence[Real]:
        largest = arithmetic.largest(scores)
        shares = arithmetic.each(lambda s: softmax_term(s, largest, arithmetic.minimum), scores)
        return arithmetic.normalised(shares)


Link: TypeAlias = Logistic | Softmax
