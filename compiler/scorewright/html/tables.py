"""Renders tables, within a budget of bytes."""

from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from scorewright.ir.description import Cell, Table

TEMPLATES = Environment(
    loader=PackageLoader("scorewright.html"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)

# A column's heading says how its numbers are shown.
_EXACT = ("points", "cut-off")
_PERCENT = ("rate ", "share ", "mean probability")
_WITH_BARS = ("rate ", "share in training", "share now")
_DECIMALS = 4
_BYTES_IN_NOTEBOOK = 500_000


class _Column(NamedTuple):
    name: str
    number_format: str | None  # None for a column of text

    def text(self, cell: Cell) -> str:
        if cell is None:
            return ""
        if self.number_format is None:
            return str(cell)
        # As a float, 0.7 would be padded to 0.69999999999999996.
        return format(Decimal(str(cell)), self.number_format)


def tables_html(tables: Iterable[Table]) -> str:
    """Tables with their own styles, for a notebook. Users' text stays text."""
    shown = tables_within(tables, _BYTES_IN_NOTEBOOK)
    return TEMPLATES.get_template("notebook.html").render(tables=shown)


def tables_within(tables: Iterable[Table], room: int) -> Markup:
    """As many lines as fit in `room` bytes, and a sentence on those that do not."""
    macros: Any = TEMPLATES.get_template("tables.html").module
    parts, left_out = [], 0
    for table in tables:
        left_out += len(table.rows)
        if room <= 0 or not table.rows:
            continue
        columns = list(map(_column, table.header, zip(*table.rows, strict=True)))
        room -= len(macros.table(table, columns, []).encode())
        lines = []
        for line in map(macros.line, _lines(table, columns)):
            room -= len(line.encode())
            if room < 0:
                break
            lines.append(line)
        parts += [macros.table(table, columns, lines)] if lines else []
        left_out -= len(lines)
    return macros.tables(parts, left_out)


def _column(name: str, cells: Sequence[Cell]) -> _Column:
    if any(isinstance(cell, str | bool) for cell in cells):
        return _Column(name, None)
    if name.startswith(_PERCENT):
        return _Column(name, ".2%")
    exponents = (Decimal(str(cell)).normalize().as_tuple().exponent for cell in cells if cell)
    needed = max([0, *(-exponent for exponent in exponents if isinstance(exponent, int))])
    most = needed if name in _EXACT else 1 if name.startswith("rows") else _DECIMALS
    return _Column(name, f",.{min(needed, most)}f")


def _lines(table: Table, columns: Sequence[_Column]) -> Iterator[list[tuple[str, bool, int]]]:
    """For each cell: its text, whether it is a number, and its bar's length in percent."""

    def length(column: _Column, cell: Cell) -> float:
        has_bar = column.name.startswith(_WITH_BARS)
        return cell if has_bar and isinstance(cell, int | float) else 0.0

    longest = max(max(map(length, columns, row)) for row in table.rows) or 1.0
    for row in table.rows:
        yield [
            (own.text(cell), bool(own.number_format), round(100 * length(own, cell) / longest))
            for own, cell in zip(columns, row, strict=True)
        ]
