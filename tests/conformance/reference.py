"""A second, plain reading of the specification. It shares only the node types with the product.

Values are fractions, so a sum that floats would round shows as a difference.
"""

import math
from fractions import Fraction

from scorewright_runtime.ir.links import Exp, Logistic, Mean
from scorewright_runtime.ir.nodes import (
    Band,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Ramp,
    Rank,
    Recode,
    Sum,
    Tree,
)
from scorewright_runtime.ir.program import LabelOutput, ValueOutput


def score_row(program, row):
    results, sizes, row = {}, {}, dict(row)
    for column in program.used_inputs:
        cell = row[column.name]
        row[column.name] = (
            None if cell in column.missing else dict(column.spellings).get(cell, cell)
        )
    for node in program.nodes:
        results[node.name], sizes[node.name] = _evaluate(node, row, results, sizes)
    scored = {}
    for output in program.outputs:
        if isinstance(output, LabelOutput):
            scored[output.name] = output.labels[results[output.node]]
        elif isinstance(output, ValueOutput):
            scored[output.name] = _as_float(results[output.node])
        else:
            link = program.link_of(output)
            scores = [_as_float(results[score]) for score in link.scores]
            scored[output.name] = _linked(link, scores)[output.position]
    return scored


def _evaluate(node, row, results, sizes):
    """A node's result, and how many codes it has if it is a code."""
    match node:
        case Cut():
            return _cut(node, row[node.column]), 2 + len(node.edges) + len(node.specials)
        case Match():
            return _match(node, row[node.column]), 2 + len(node.groups)
        case Band():
            return sum(edge <= results[node.value] for edge in node.edges), 1 + len(node.edges)
        case Recode() | Lookup():
            position = 0
            for key in node.keys:
                position = position * sizes[key] + results[key]
            cell = node.table[position]
            return (cell, node.size) if isinstance(node, Recode) else (Fraction(cell), None)
        case Sum():
            return Fraction(node.constant) + sum(results[term] for term in node.terms), None
        case FirstMatch():
            holds = [all(results[test.key] in test.codes for test in rule) for rule in node.rules]
            return [*holds, True].index(True), 1 + len(node.rules)
        case Rank():
            order = sorted(range(len(node.values)), key=lambda i: (-results[node.values[i]], i))
            return order[node.place], len(node.values)
        case Tree():
            return _leaf(node, results), 1 + len(node.tests)
        case Ramp():
            if _is_missing(x := row[node.column]):
                return Fraction(node.missing), None
            quotient = (min(max(x, node.low), node.high) - node.origin) / node.run
            return Fraction(round(Fraction(quotient) * 2**32), 2**32), None
    raise AssertionError(f"the reference does not know {node}")


def _leaf(tree, results):
    split, leaf, leaves = 0, 0, 1 + len(tree.tests)
    while leaves > 1:
        code, test = results[tree.keys[tree.split_keys[split]]], tree.tests[split]
        passes = code <= test if test >= 0 else code in tree.sets[-1 - test]
        left = tree.left_leaves[split]
        if passes if code else tree.missing_left[split]:
            split, leaves = split + 1, left
        else:
            split, leaf, leaves = split + left, leaf + left, leaves - left
    return leaf


def _cut(node, x):
    if _is_missing(x):
        return 0
    if x in node.specials:
        return 2 + len(node.edges) + node.specials.index(x)
    return 1 + sum(edge <= x for edge in node.edges)


def _match(node, x):
    if _is_missing(x):
        return 0
    return next((2 + number for number, group in enumerate(node.groups) if x in group), 1)


def _is_missing(x):
    return x is None or x == "" or (isinstance(x, float) and math.isnan(x))


def _as_float(fraction):
    assert Fraction(float(fraction)) == fraction
    return float(fraction)


def _linked(link, scores):
    if isinstance(link, Mean):
        return [score / link.divisor for score in scores]
    if isinstance(link, Exp):
        result = _decay(min(max(scores[0], -40), 40) / -16)
        for _ in range(4):
            result *= result
        return [result]
    if isinstance(link, Logistic):
        p = 1 / (1 + _decay(min(max(scores[0], -40), 40)))
        return [1 - p, p] if link.positive else [p, 1 - p]
    terms = [_decay(min(max(scores) - score, 40)) for score in scores]
    total = 0.0
    for term in terms:  # not `sum`, which compensates for rounding from Python 3.12 on
        total += term
    return [term / total for term in terms]


def _decay(x):
    square = x * x
    even = 120 + square * 0.0029296875
    odd = x * (0.9375 + square * 2.0**-18)
    result = (even - odd) / (even + odd)
    for _ in range(6):
        result *= result
    return result
