"""Builds sqlglot trees without the copying and parsing that its own helpers do."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import TypeAlias

from sqlglot import exp

Expression: TypeAlias = exp.Expr

# SQLite allows a depth of 1,000, and 127 arguments; Spark recurses once for each operator.
_MAX_OPERANDS = 32


def identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def table(parts: Sequence[str]) -> exp.Table:
    roles = zip(("this", "db", "catalog"), reversed(parts), strict=False)
    return exp.Table(**{role: identifier(part) for role, part in roles})


def number(spelling: int | str) -> Expression:
    return exp.Literal(this=str(spelling), is_string=False)


def cast(value: Expression, to: str) -> Expression:
    return exp.Cast(this=value, to=exp.DataType(this=exp.DataType.Type[to]))


def cast_as_spelt(value: Expression, to: str) -> Expression:
    """A cast to a type under this very name, for which sqlglot would write another."""
    return exp.Cast(this=value, to=exp.DataType(this=exp.DataType.Type.USERDEFINED, kind=to))


def call(function: str, *arguments: Expression) -> Expression:
    """A function under this very name. sqlglot wraps those it knows in tests for NULL."""
    return exp.Anonymous(this=function, expressions=list(arguments))


def case(
    branches: Iterable[tuple[Expression, Expression]],
    otherwise: Expression,
    subject: Expression | None = None,
) -> Expression:
    ifs = [exp.If(this=test, true=result) for test, result in branches]
    return exp.Case(this=subject, ifs=ifs, default=otherwise) if ifs else otherwise


def arithmetic(operator: type[exp.Binary], *operands: Expression) -> Expression:
    """An operation on two floats, whose own operations are bracketed where that could matter."""
    inner = (exp.Add, exp.Sub) if operator is exp.Add else exp.Binary
    left, right = (exp.Paren(this=o) if isinstance(o, inner) else o for o in operands)
    # Told nothing of the types, sqlglot would guard a division with a cast.
    return operator(this=left, expression=right, **{"typed": True} if operator is exp.Div else {})


def chained(operator: type[exp.Binary], operands: Sequence[Expression]) -> Expression:
    """The operands, combined from left to right."""
    return reduce(lambda left, right: operator(this=left, expression=right), operands)


def joined(operator: type[exp.Binary], operands: Sequence[Expression]) -> Expression:
    """The operands of an associative operator, bracketed in groups if they are many."""
    groups = _grouped(lambda group: exp.Paren(this=chained(operator, group)), operands)
    return chained(operator, groups)


def extreme(function: str, operands: Sequence[Expression]) -> Expression:
    """A minimum or maximum of any number of operands."""
    groups = _grouped(lambda group: extreme(function, group), operands)
    return call(function, *groups) if len(groups) > 1 else groups[0]


def _grouped(
    combine: Callable[[Sequence[Expression]], Expression], operands: Sequence[Expression]
) -> Sequence[Expression]:
    while len(operands) > _MAX_OPERANDS:
        starts = range(0, len(operands), _MAX_OPERANDS)
        operands = [combine(operands[start : start + _MAX_OPERANDS]) for start in starts]
    return operands
