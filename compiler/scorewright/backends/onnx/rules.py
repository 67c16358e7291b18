"""Turns conditions on a number's bins back into comparisons, which cost less than the bins."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from scorewright.backends.onnx.inputs import Comparison
from scorewright_runtime.nodes import FIRST_INTERVAL, MISSING, AnyNode, Condition, Cut, FirstMatch


class Check(NamedTuple):
    """Holds where its test does or, if `negated`, where it does not."""

    test: Comparison | Condition
    negated: bool = False


def checks_of(node: FirstMatch, nodes: Mapping[str, AnyNode]) -> list[list[Check]]:
    """For each rule that can fire, the checks that must all hold. The last has none."""
    rules = []
    for rule in (*node.rules, ()):
        rules.append([check for test in rule for check in _checks(test, nodes[test.key])])
        if not rules[-1]:
            break
    return rules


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
