"""Writes the runtime's links as derived fields."""

from collections.abc import Callable, Sequence

from scorewright.backends import formulas
from scorewright.backends.formulas import Formula
from scorewright.backends.pmml.fields import Fields
from scorewright.backends.pmml.markup import Element, apply, constant, reference
from scorewright_runtime.arithmetic import Real, both_classes, logistic, softmax_term
from scorewright_runtime.program import Link, Target


def class_shares(
    link: Link, scores: Sequence[Real], minimum: Callable[..., Real], maximum: Callable[..., Real]
) -> list[Real]:
    """A number for each class, which gives its probability when divided by their sum.

    Engines do that division themselves. The two shares of a logistic add up to exactly 1.
    """
    if len(scores) == 1:
        return both_classes(logistic(scores[0], minimum, maximum), link.positive)
    largest = maximum(*scores)
    return [softmax_term(score, largest, minimum) for score in scores]


def share_fields(fields: Fields, target: Target, numbers: Sequence[int]) -> list[str]:
    """Define the shares of the classes with the given `numbers`, and return their fields."""
    field_of = {Formula(): fields.of(score) for score in target.link.scores}
    shares = class_shares(target.link, list(field_of), formulas.minimum, formulas.maximum)
    titles = {shares[number]: f"share of {target.classes[number]}" for number in numbers}

    def spelt(part: Formula | float) -> Element:
        if not isinstance(part, Formula):
            return constant(part)
        if part in field_of:
            return reference(field_of[part])
        return apply(str(part.operator), *map(spelt, part.operands))

    for number, step in enumerate(formulas.steps(list(titles)), 1):
        title = titles.get(step, f"link step {number}")
        field_of[step] = fields.define(f"{target.name}: {title}", spelt(step))
    return [field_of[share] for share in titles]
