"""Links turn scores into predictions. Each is one formula, which a back end only spells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Generic, TypeAlias

import numpy as np

from scorewright_runtime.errors import ModelError
from scorewright_runtime.ir.arithmetic import Extreme, Real, exponential, logistic, softmax_term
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


class Mean(_Link, frozen=True):
    """Each score over `divisor`: a forest's number of trees, or a power of two that scales."""

    scores: tuple[ValueName, ...]
    divisor: float = 1.0

    def __post_init__(self) -> None:
        # onnxruntime drops a division by any number that is 1 as a float32.
        if not (
            2.0**-100 <= self.divisor <= 2.0**100
            and float(np.float32(self.divisor)) == self.divisor
        ):
            raise ModelError("a mean's divisor must be a float32 from 2^-100 to 2^100")

    @property
    def size(self) -> int:
        return len(self.scores)

    def formula(self, scores: Sequence[Real], arithmetic: Arithmetic[Real]) -> Sequence[Real]:
        return arithmetic.each(lambda score: score / self.divisor, scores)


class Exp(_Link, frozen=True):
    """The logarithm of an amount to that amount."""

    score: ValueName

    @property
    def scores(self) -> tuple[str, ...]:
        return (self.score,)

    @property
    def size(self) -> int:
        return 1

    def formula(self, scores: Sequence[Real], arithmetic: Arithmetic[Real]) -> Sequence[Real]:
        return [exponential(scores[0], arithmetic.minimum, arithmetic.maximum)]


Link: TypeAlias = Logistic | Softmax | Mean | Exp
