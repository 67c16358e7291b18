"""Writes the runtime's links as columns."""

from sqlglot import exp

from scorewright.backends import formulas
from scorewright.backends.formulas import Formula
from scorewright.backends.sql.dialects import Syntax
from scorewright.backends.sql.layers import Layers, reference
from scorewright.backends.sql.trees import MOST_OPERANDS, Expression, arithmetic, chained, extreme
from scorewright_runtime.arithmetic import both_classes, logistic, softmax_term

_OPERATORS = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul, "/": exp.Div}


def class_probabilities(
    scores: list[exp.Column], positive: int, layers: Layers, syntax: Syntax
) -> list[Expression]:
    """An expression for the probability of each class."""
    column_of = {Formula(): score.name for score in scores}
    given = list(column_of)

    def spelt(part: Formula | float) -> Expression:
        if not isinstance(part, Formula):
            return syntax.real(part)
        if part in column_of:
            return reference(column_of[part])
        operands = list(map(spelt, part.operands))
        if part.operator in _OPERATORS:
            return arithmetic(_OPERATORS[part.operator], *operands)
        return extreme(syntax.least if part.operator == "min" else syntax.greatest, operands)

    def define(role: str, results: list[Formula]) -> list[str]:
        for step in formulas.steps(results):
            column_of[step] = layers.define(role if step in results else "link", spelt(step))
        return [column_of[result] for result in results]

    if len(given) == 1:
        probability = logistic(given[0], formulas.minimum, formulas.maximum)
        define("probability", [probability])
        return list(map(spelt, both_classes(probability, positive)))
    largest = formulas.maximum(*given)
    shares = define("share", [softmax_term(score, largest, formulas.minimum) for score in given])
    # The order of this sum matters, so a long one is carried on in the next layer, not bracketed.
    total = shares[0]
    for start in range(1, len(shares), MOST_OPERANDS):
        added = (total, *shares[start : start + MOST_OPERANDS])
        total = layers.define("total", chained(exp.Add, list(map(reference, added))))
    return [arithmetic(exp.Div, reference(share), reference(total)) for share in shares]
