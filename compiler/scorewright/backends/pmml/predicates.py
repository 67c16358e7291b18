"""Writes tests on codes as predicates, on the user's own columns wherever a code is a bin.

A comparison with a missing value is unknown, which `and` and `or` never turn into true.
"""

from collections.abc import Callable, Collection, Iterable, Sequence

from scorewright.backends.pmml.document import Document
from scorewright.backends.pmml.markup import Element, Span, element, spans
from scorewright_runtime.ir.intervals import as_intervals
from scorewright_runtime.ir.nodes import (
    FIRST_GROUP,
    MISSING,
    UNSEEN,
    AnyNode,
    Bins,
    Condition,
    Match,
)
from scorewright_runtime.ir.program import Input, Label


def of_rule(
    document: Document, conditions: Iterable[Condition], field_of: Callable[[str], str]
) -> Element:
    """True where every condition holds. `field_of` names the field of a node that is no bins."""
    parts = []
    for condition in conditions:
        node, accepted = _accepted(document, condition.key, condition.codes)
        if isinstance(node, Bins):
            parts.append(_of_bins(document, node, accepted))
        else:
            equal = [_simple(field_of(node.name), "equal", code) for code in sorted(accepted)]
            parts.append(_joined("or", equal))
    return _joined("and", parts)


def of_code(document: Document, key: str, code: int) -> Element:
    """True where a node whose source is a column's bins gives a code."""
    node, accepted = _accepted(document, key, [code])
    assert isinstance(node, Bins)
    return _of_bins(document, node, accepted)


def in_turn(document: Document, bins: str) -> list[tuple[int, Element]]:
    """Codes of a column's node, each with a test that decides if no earlier one has held.

    An engine runs these several times as fast as tests of both ends.
    """
    node = document.nodes[bins]
    assert isinstance(node, Bins)
    column = document.program.input_named[node.column]
    tests = [(MISSING, _simple(node.column, "isMissing"))]
    if isinstance(node, Match) and column.kind == "string":
        known = column.codes(node).items()
        for code in range(FIRST_GROUP, node.size):
            equal = [_simple(node.column, "equal", text) for text, own in known if own == code]
            tests.append((code, _joined("or", equal)))
        return [*tests, (UNSEEN, element("True"))]
    *bounded, last = spans(*as_intervals(node))
    for span in bounded:
        operator = "lessOrEqual" if span.holds_high else "lessThan"
        tests.append((int(span.cell), _simple(node.column, operator, span.high)))
    return [*tests, (int(last.cell), element("True"))]


def _accepted(document: Document, key: str, codes: Collection[int]) -> tuple[AnyNode, set[int]]:
    """The source of `key`, and those of its codes that make `key` give one of `codes`."""
    (node, renumbered), wanted = document.traced(key), set(codes)
    return node, {code for code, new in enumerate(renumbered) if new in wanted}


def _of_bins(document: Document, node: Bins, accepted: set[int]) -> Element:
    column = document.program.input_named[node.column]
    if isinstance(node, Match) and column.kind == "string":
        present = _of_categories(node, column, accepted)
    else:
        edges, codes = as_intervals(node)
        parts = spans(edges, [code in accepted for code in codes])
        present = [_within(node.column, span) for span in parts if span.cell]
    missing = [_simple(node.column, "isMissing")] if MISSING in accepted else []
    return _joined("or", missing + present)


def _of_categories(node: Match, column: Input, accepted: set[int]) -> list[Element]:
    # One comparison for each category: in an Array, engines misread quotes and backslashes.
    categories = [(text, code) for text, code in column.codes(node).items() if code != MISSING]
    if UNSEEN not in accepted:
        return [
            _simple(node.column, "equal", text) for text, code in categories if code in accepted
        ]
    others = [_simple(node.column, "notEqual", v) for v, code in categories if code not in accepted]
    return [_joined("and", others or [_simple(node.column, "isNotMissing")])]


def _within(column: str, span: Span) -> Element:
    if span.holds_high:
        return _simple(column, "equal", span.high)
    ends = []
    if span.low is not None:
        ends.append(
            _simple(column, "greaterOrEqual" if span.holds_low else "greaterThan", span.low)
        )
    if span.high is not None:
        ends.append(_simple(column, "lessThan", span.high))
    return _joined("and", ends or [_simple(column, "isNotMissing")])


def _simple(field: str, operator: str, value: Label | None = None) -> Element:
    return element("SimplePredicate", field=field, operator=operator, value=value)


def _joined(operator: str, parts: Sequence[Element]) -> Element:
    if not parts:
        return element("True" if operator == "and" else "False")
    if len(parts) == 1:
        return parts[0]
    joined = element("CompoundPredicate", booleanOperator=operator)
    for part in parts:
        joined.extend(list(part) if part.get("booleanOperator") == operator else [part])
    return joined
