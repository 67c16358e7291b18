"""Rewrites every test on a number as plain intervals, so that engines need only one kind."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence

from scorewright_runtime.ir.nodes import (
    FIRST_INTERVAL,
    MISSING,
    UNSEEN,
    AnyNode,
    Bins,
    Cut,
    Match,
    Namespace,
    Recode,
)
from scorewright_runtime.ir.program import Input


def with_plain_cuts(nodes: Sequence[AnyNode], inputs: Iterable[Input]) -> list[AnyNode]:
    """The same nodes, but no `Cut` has special values and every `Match` reads strings."""
    numbers = {column.name for column in inputs if column.kind == "number"}
    names = Namespace(node.name for node in nodes)
    plain: list[AnyNode] = []
    for node in nodes:
        if (isinstance(node, Cut) and node.specials) or (
            isinstance(node, Match) and node.column in numbers
        ):
            edges, codes = as_intervals(node)
            cut = Cut(names.claim(f"{node.name} intervals"), node.column, edges)
            plain += [cut, Recode(node.name, (cut.name,), (MISSING, *codes), node.size)]
        else:
            plain.append(node)
    return plain


def as_intervals(node: Bins) -> tuple[tuple[float, ...], tuple[int, ...]]:
    """Edges that split the line wherever the node's code can change, and each interval's code.

    A single number is the interval from itself to the next float64.

    >>> as_intervals(Cut("bin", "x", edges=(5.0,), specials=(1.0,)))
    ((1.0, 1.0000000000000002, 5.0), (1, 3, 1, 2))
    """
    if isinstance(node, Cut):
        first_special = node.size - len(node.specials)
        points = {value: code for code, value in enumerate(node.specials, first_special)}
        cuts = node.edges
    else:
        points = {float(value): code for value, code in node.code_of_category().items()}
        cuts = ()

    def code_at(value: float) -> int:
        around = FIRST_INTERVAL + bisect_right(cuts, value) if isinstance(node, Cut) else UNSEEN
        return points.get(value, around)

    after_points = (math.nextafter(value, math.inf) for value in points)
    edges = tuple(sorted({*cuts, *points, *after_points}))
    return edges, tuple(map(code_at, (-math.inf, *edges)))
