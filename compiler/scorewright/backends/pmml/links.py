"""Writes the runtime's links as derived fields, by running them on a type that records."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import TypeAlias

from scorewright.backends.pmml.fields import Fields
from scorewright.backends.pmml.markup import Element, apply, constant, reference
from scorewright_runtime.arithmetic import Real, logistic, softmax_term
from scorewright_runtime.program import Link, Target

_Argument: TypeAlias = "_Formula | float"


def class_shares(
    link: Link, scores: Sequence[Real], minimum: Callable[..., Real], maximum: Callable[..., Real]
) -> list[Real]:
    """A number for each class, which gives its probability when divided by their sum.

    Engines do that division themselves. The two shares of a logistic add up to exactly 1.
    """
    if len(scores) > 1:
        largest = maximum(*scores)
        return [softmax_term(score, largest, minimum) for score in scores]
    positive = logistic(scores[0], minimum, maximum)
    negative: Real = 1.0 - positive  # type: ignore[operator, assignment]
    return [negative, positive] if link.positive else [positive, negative]


def share_fields(fields: Fields, target: Target, numbers: Sequence[int]) -> list[str]:
    """Define the shares of the classes with the given `numbers`, and return their fields."""
    scores = [_Formula(field=fields.of(score)) for score in target.link.scores]
    shares = class_shares(target.link, scores, partial(_Formula, "min"), partial(_Formula, "max"))
    steps = count(1)
    for number in numbers:
        shares[number].name = f"{target.name}: share of {target.classes[number]}"

    def field_of(formula: _Formula) -> str:
        if not formula.field:
            expression = spelt_out(formula)
            name = formula.name or f"{target.name}: link step {next(steps)}"
            formula.field = fields.define(name, expression)
        return formula.field

    def spelt_out(formula: _Formula) -> Element:
        return apply(formula.function, *map(argument, formula.arguments))

    def argument(part: _Argument) -> Element:
        if not isinstance(part, _Formula):
            return constant(part)
        is_field = part.field or part.name or part.readers > 1
        return reference(field_of(part)) if is_field else spelt_out(part)

    return [field_of(shares[number]) for number in numbers]


class _Formula:
    """A field, or a function of other formulas. One that is read twice becomes a field."""

    def __init__(self, function: str = "", *arguments: _Argument, field: str = "") -> None:
        self.function = function
        self.arguments = arguments
        self.field = field
        self.name = ""
        self.readers = 0
        for argument in arguments:
            if isinstance(argument, _Formula):
                argument.readers += 1

    def __add__(self, other: _Argument) -> "_Formula":
        return _Formula("+", self, other)

    def __sub__(self, other: _Argument) -> "_Formula":
        return _Formula("-", self, other)

    def __rsub__(self, other: float) -> "_Formula":
        return _Formula("-", other, self)

    def __mul__(self, other: _Argument) -> "_Formula":
        return _Formula("*", self, other)

    def __truediv__(self, other: _Argument) -> "_Formula":
        return _Formula("/", self, other)

    def __rtruediv__(self, other: float) -> "_Formula":
        return _Formula("/", other, self)
