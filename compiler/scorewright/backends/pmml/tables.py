"""The two expressions that look a cell up: Discretize by interval, and MapValues by key."""

from collections.abc import Iterable, Mapping, Sequence

from scorewright.backends.pmml.markup import Element, element, text_element
from scorewright.backends.pmml.spans import Span, spans
from scorewright_runtime.program import Label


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
