"""Writes the runtime's links as columns, by running them on a type that builds expressions."""

from collections.abc import Callable
from functools import partial, partialmethod

from sqlglot import exp

from scorewright.backends.sql.dialects import Syntax
from scorewright.backends.sql.layers import Layers, reference
from scorewright.backends.sql.trees import MOST_OPERANDS, Expression, call, chained, extreme
from scorewright_runtime.arithmetic import logistic, softmax_term


class _Term:
    """An operation on other terms and on constants. It counts the operations that read it."""

    def __init__(self, build: Callable[..., Expression], *operands: "_Term | float") -> None:
        self.build, self.operands, self.readers = build, operands, 0
        for operand in operands:
            if isinstance(operand, _Term):
                operand.readers += 1

    def _apply(self, operator: type[exp.Binary], other: "_Term | float") -> "_Term":
        return _Term(partial(_arithmetic, operator), self, other)

    __add__ = partialmethod(_apply, exp.Add)
    __sub__ = partialmethod(_apply, exp.Sub)
    __mul__ = partialmethod(_apply, exp.Mul)
    __truediv__ = partialmethod(_apply, exp.Div)

    def __rtruediv__(self, other: float) -> "_Term":
        return _Term(partial(_arithmetic, exp.Div), other, self)


def class_probabilities(
    scores: list[exp.Column], positive: int, layers: Layers, syntax: Syntax
) -> list[Expression]:
    """An expression for the probability of each class."""
    minimum, maximum = (partial(_Term, partial(call, f)) for f in (syntax.least, syntax.greatest))
    columns: dict[_Term, str] = {}

    def written(term: _Term | float) -> Expression:
        if not isinstance(term, _Term):
            return syntax.real(term)
        if term not in columns:
            expression = term.build(*map(written, term.operands))
            if term.readers < 2 or not term.operands:
                return expression
            columns[term] = layers.define("link", expression)
        return reference(columns[term])

    if len(scores) == 1:
        link = logistic(_Term(scores[0].copy), minimum, maximum)
        chance = layers.define("probability", written(link))
        both = [_arithmetic(exp.Sub, syntax.real(1.0), reference(chance)), reference(chance)]
        return both if positive else both[::-1]
    largest = _Term(partial(reference, layers.define("largest", extreme(syntax.greatest, scores))))
    terms = (softmax_term(_Term(score.copy), largest, minimum) for score in scores)
    shares = [layers.define("share", written(term)) for term in terms]
    # The order of this sum matters, so a long one is carried on in the next layer, not bracketed.
    total = shares[0]
    for start in range(1, len(shares), MOST_OPERANDS):
        added = (total, *shares[start : start + MOST_OPERANDS])
        total = layers.define("total", chained(exp.Add, list(map(reference, added))))
    return [_arithmetic(exp.Div, reference(share), reference(total)) for share in shares]


def _arithmetic(operator: type[exp.Binary], *operands: Expression) -> Expression:
    bracketed = (exp.Add, exp.Sub) if operator is exp.Add else exp.Binary
    left, right = (exp.Paren(this=o) if isinstance(o, bracketed) else o for o in operands)
    # Both sides are floats. Told nothing, sqlglot would guard a division with a cast.
    return operator(this=left, expression=right, **{"typed": True} if operator is exp.Div else {})
