"""Records the links' arithmetic, for the formats that write it as named expressions."""

from collections.abc import Iterator, Sequence
from functools import partial, partialmethod
from typing import Literal, TypeAlias

Operator: TypeAlias = Literal["+", "-", "*", "/", "min", "max"]


class Formula:
    """An operator on formulas and constants. Without one, a value that already has a name."""

    def __init__(self, operator: Operator | None = None, *operands: "Formula | float") -> None:
        self.operator, self.operands, self.readers = operator, operands, 0
        for operand in operands:
            if isinstance(operand, Formula):
                operand.readers += 1

    def _with(self, operator: Operator, other: "Formula | float") -> "Formula":
        return Formula(operator, self, other)

    def _after(self, operator: Operator, other: float) -> "Formula":
        return Formula(operator, other, self)

    __add__ = partialmethod(_with, "+")
    __sub__ = partialmethod(_with, "-")
    __mul__ = partialmethod(_with, "*")
    __truediv__ = partialmethod(_with, "/")
    __rsub__ = partialmethod(_after, "-")
    __rtruediv__ = partialmethod(_after, "/")


minimum, maximum = partial(Formula, "min"), partial(Formula, "max")


def steps(results: Sequence[Formula]) -> Iterator[Formula]:
    """What needs a name, each after those that it reads: the results, and all that is read twice.

    >>> score = Formula()
    >>> square = score * score
    >>> [step.operator for step in steps([(square + 1.0) / square])]
    ['*', '/']
    """
    seen: set[Formula] = set()

    def visit(formula: Formula | float) -> Iterator[Formula]:
        if isinstance(formula, Formula) and formula.operator and formula not in seen:
            seen.add(formula)
            for operand in formula.operands:
                yield from visit(operand)
            if formula.readers > 1 or formula in results:
                yield formula

    for result in results:
        yield from visit(result)
