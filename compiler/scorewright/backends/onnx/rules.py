"""Finds the first rule that holds, from comparisons where they can stand in for a number's bins."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate, takewhile
from operator import and_, or_, xor
from typing import NamedTuple, TypeAlias

import numpy as np

from scorewright.backends.onnx.graph import Lane, Tensor, stack
from scorewright.backends.onnx.inputs import Comparison
from scorewright_runtime.ir.nodes import (
    FIRST_INTERVAL,
    MISSING,
    AnyNode,
    Condition,
    Cut,
    FirstMatch,
)

Test: TypeAlias = Comparison | Condition


class Check(NamedTuple):
    """Holds where its test does or, if `negated`, where it does not."""

    test: Test
    negated: bool = False


def checks_of(node: FirstMatch, nodes: Mapping[str, AnyNode]) -> list[list[Check]]:
    """The checks of each rule, up to the first rule that has none and so always holds."""
    rules = takewhile(bool, node.rules)
    return [[check for test in rule for check in _checks(test, nodes[test.key])] for rule in rules]


def first_in_few_nodes(rules: Sequence[Sequence[Check]], tests: Mapping[Test, Lane]) -> Tensor:
    """All rules as one stack, which suits single rows: each node has a fixed cost for a call."""
    # A matrix product gives each rule minus its number of failed checks, and the default 0.
    # The first 0 wins. Small whole numbers are exact in float32, in any order.
    position = {test: number for number, test in enumerate(tests)}
    signs = np.zeros((len(rules) + 1, len(tests)), dtype=np.float32)
    offsets = np.zeros((len(rules) + 1, 1), dtype=np.float32)
    for number, rule in enumerate(rules):
        for test, negated in rule:
            signs[number, position[test]] += -1 if negated else 1
            offsets[number] -= not negated
    held = stack(list(tests.values())).cast(np.float32)
    return held.graph.op("Gemm", signs, held, offsets).op("ArgMax", axis=0).cast(np.int32)


def first_in_few_bytes(rules: Sequence[Sequence[Check]], tests: Mapping[Test, Lane]) -> Tensor:
    """Rule by rule on booleans, which suits batches: nothing is copied or widened."""

    def holds(check: Check) -> Tensor:
        held = stack([tests[check.test]])
        return held.op("Not") if check.negated else held

    # From the last rule back, "this or an earlier rule fired" is true n times and then false.
    # Bit k of n is therefore the parity of every 2^k-th entry.
    settled = list(accumulate((reduce(and_, map(holds, rule)) for rule in rules), or_))[::-1]
    steps = [2**bit for bit in reversed(range(len(rules).bit_length()))]
    bits = accumulate((reduce(xor, settled[step - 1 :: 2 * step]) for step in steps), xor)
    lead_over_default = reduce(lambda n, bit: n + n + bit, (bit.cast(np.int32) for bit in bits))
    return (np.int32(len(rules)) - lead_over_default).reshape(1, -1)


def _checks(condition: Condition, key: AnyNode) -> list[Check]:
    intervals = sorted({code - FIRST_INTERVAL for code in condition.codes if code != MISSING})
    if not (isinstance(key, Cut) and intervals and intervals[-1] - intervals[0] < len(intervals)):
        return [Check(condition)]
    edges = (-math.inf, *key.edges, math.inf)
    low, high = edges[intervals[0]], edges[intervals[-1] + 1]
    if MISSING in condition.codes:
        lower = Check(Comparison(key.column, "Less", low), negated=True)
        upper = Check(Comparison(key.column, "GreaterOrEqual", high), negated=True)
    else:
        lower = Check(Comparison(key.column, "GreaterOrEqual", low))
        upper = Check(Comparison(key.column, "Less", high))
    bounds = [check for check, edge in ((lower, low), (upper, high)) if math.isfinite(edge)]
    return bounds or [lower]
