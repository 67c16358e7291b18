"""PMML's elements and expressions, and how numbers, labels and intervals are spelt in them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

from lxml import etree

from scorewright_runtime.ir.program import Label

Element: TypeAlias = etree._Element

_INTEGERS = range(-(2**31), 2**31)  # what JPMML's integer type holds


def element(tag: str, /, *children: Element, **attributes: Label | None) -> Element:
    """An element with those of the attributes that are not None."""
    made = etree.Element(tag, {k: spelt(v) for k, v in attributes.items() if v is not None})
    made.extend(children)
    return made


def text_element(tag: str, value: Label, /, **attributes: Label) -> Element:
    made = element(tag, **attributes)
    made.text = spelt(value)
    return made


def spelt(value: Label) -> str:
    """Text that reads back as the same value, but for -0.0, which Java orders below 0.0.

    >>> [spelt(value) for value in (True, -0.0, 1e-300)]
    ['true', '0.0', '1e-300']
    """
    if isinstance(value, bool):
        return str(value).lower()
    return str(value + 0.0 if isinstance(value, float) else value)


def label_type(labels: Sequence[Label]) -> str:
    """The PMML type of labels. Integers that are too wide for its own are kept as digits."""
    if isinstance(labels[0], bool):
        return "boolean"
    if isinstance(labels[0], float):
        return "double"
    fit = isinstance(labels[0], int) and all(label in _INTEGERS for label in labels)
    return "integer" if fit else "string"


def reference(field: str) -> Element:
    return element("FieldRef", field=field)


class Span(NamedTuple):
    """An interval and its cell. An end that is None is unbounded."""

    cell: Label
    low: float | None
    high: float | None
    holds_low: bool
    holds_high: bool


def spans(edges: Sequence[float], cells: Sequence[Label]) -> list[Span]:
    """Join the equal neighbours among the intervals `low <= x < high` between the `edges`.

    An interval that holds one float64 is given as that number, so a special value reads as itself.

    >>> [tuple(span) for span in spans((1.0, 1.0000000000000002, 5.0), "abcc")]
    [('a', None, 1.0, False, False), ('b', 1.0, 1.0, True, True), ('c', 1.0, None, False, False)]
    """
    ends = (None, *edges, None)
    joined: list[Span] = []
    for cell, run in groupby(range(len(cells)), cells.__getitem__):
        positions = list(run)
        low, high = ends[positions[0]], ends[positions[-1] + 1]
        if low is not None and high == math.nextafter(low, math.inf):
            joined.append(Span(cell, low, low, holds_low=True, holds_high=True))
        elif joined and joined[-1].holds_high:
            joined.append(Span(cell, joined[-1].high, high, holds_low=False, holds_high=False))
        else:
            joined.append(Span(cell, low, high, holds_low=low is not None, holds_high=False))
    return joined


def discretize(
    field: str,
    edges: Sequence[float],
    cells: Sequence[Label],
    data_type: str,
    missing: Label | None = None,
) -> Element:
    """The cell of the interval `low <= x < high` that holds the field's number."""
    # The bins cover the whole line, because pypmml ignores a default value.
    bins = spans(edges, cells)
    if len(bins) == 1:  # JPMML refuses an interval without ends
        bins = [bins[0]._replace(high=0.0), bins[0]._replace(low=0.0, holds_low=True)]
    return element(
        "Discretize", *map(_bin, bins), field=field, mapMissingTo=missing, dataType=data_type
    )


def map_values(
    fields: Sequence[str],
    rows: Iterable[tuple[Sequence[Label], Label]],
    data_type: str,
    missing: Label | None = None,
    default: Label | None = None,
) -> Element:
    """The cell of the row whose keys the fields hold. Each row is a pair of keys and cell."""
    columns = [f"key{number}" for number in range(1, len(fields) + 1)]
    pairs = zip(fields, columns, strict=True)
    return element(
        "MapValues",
        *(element("FieldColumnPair", field=field, column=column) for field, column in pairs),
        inline_table(dict(zip(columns, keys, strict=True), value=cell) for keys, cell in rows),
        outputColumn="value",
        mapMissingTo=missing,
        defaultValue=default,
        dataType=data_type,
    )


def inline_table(rows: Iterable[Mapping[str, Label]]) -> Element:
    return element(
        "InlineTable", *(element("row", *map(text_element, row, row.values())) for row in rows)
    )


def _bin(span: Span) -> Element:
    closure = ("closed" if span.holds_low else "open") + ("Closed" if span.holds_high else "Open")
    interval = element("Interval", closure=closure, leftMargin=span.low, rightMargin=span.high)
    return element("DiscretizeBin", interval, binValue=span.cell)
