"""The table for people. Its columns declare their formats, which every way of showing it obeys."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from enum import Enum, auto
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct

from scorewright_runtime.ir.nodes import Namespace

if TYPE_CHECKING:
    import jinja2
    import pandas
    import polars


class Format(Enum):
    """How a column's cells are printed. Data frames and files always get every digit."""

    TEXT = auto()
    COUNT = auto()  # whole, unless rows have fractional weights
    SHARE = auto()  # a percentage
    RATE = auto()  # a percentage, with a bar in HTML
    EXACT = auto()  # with every digit
    ROUNDED = auto()
    STATISTIC = auto()  # such as a Gini or a PSI, of which a few digits say all
    AMOUNT = auto()  # of any size: the column's largest gets six digits


TEXT, COUNT, SHARE, RATE, EXACT, ROUNDED, STATISTIC, AMOUNT = Format

Cell: TypeAlias = bool | int | float | str | None
Column: TypeAlias = str | tuple[str, Format]

_MAX_DECIMALS = {COUNT: 1, ROUNDED: 6, STATISTIC: 3}
_MAX_NOTEBOOK_BYTES = 500_000
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_SPACING = "   "


class Table(Struct, frozen=True):
    """Rows under a title. Each of `columns` is a heading and a format, or the heading of text.

    >>> Table("Loans", ["purpose", ("bad rate", RATE)], [("car", 0.125)])
    Loans
    purpose   bad rate
    ------------------
    car         12.50%
    """

    title: str
    columns: Sequence[Column]
    rows: Sequence[tuple[Cell, ...]]
    note: str = ""

    @property
    def header(self) -> tuple[str, ...]:
        return tuple(column if isinstance(column, str) else column[0] for column in self.columns)

    @property
    def formats(self) -> tuple[Format, ...]:
        return tuple(TEXT if isinstance(column, str) else column[1] for column in self.columns)

    def to_polars(self) -> "polars.DataFrame":
        """The cells, unrounded. A repeated heading gets a trailing underscore."""
        import polars

        return polars.DataFrame(self._cells_by_heading(), strict=False)

    def to_pandas(self) -> "pandas.DataFrame":
        """The cells, unrounded. A repeated heading gets a trailing underscore."""
        import pandas

        return pandas.DataFrame(self._cells_by_heading())

    def records(self) -> list[dict[str, Cell]]:
        """Each row's cells by heading, unrounded. A repeated heading gets a trailing underscore."""
        cells = self._cells_by_heading()
        return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]

    def texts(self) -> list[tuple[str, ...]]:
        """Each row's cells as they are printed."""
        return list(zip(*map(_texts, self._cells_by_heading().values(), self.formats), strict=True))

    def lines(self, width: int = 1_000_000, rule: str = "-") -> list[str]:
        """The text below the title. Rows that are wider than `width` are wrapped."""
        # rich's own tables take seconds to lay out the thousands of rows that a model can have.
        from rich.cells import cell_len

        header, *rows = (list(map(printable, row)) for row in (self.header, *self.texts()))
        widths = [max(map(cell_len, column)) for column in zip(header, *rows, strict=True)]
        total = sum(widths) + len(_SPACING) * (len(widths) - 1)
        is_text = [kind is TEXT for kind in self.formats]

        def padded(cell: str, room: int, on_right: bool) -> str:
            padding = " " * (room - cell_len(cell))
            return cell + padding if on_right else padding + cell

        if total <= width or not rows:
            body = [
                _SPACING.join(map(padded, r, widths, is_text)).rstrip() for r in (header, *rows)
            ]
            body.insert(1, rule * total)
        else:
            longest = max(range(len(header)), key=lambda j: widths[j] * is_text[j])
            body = [line for row in rows for line in _wrapped(header, row, longest, width)]
        return body + textwrap.wrap(printable(self.note), width)

    def __repr__(self) -> str:
        return "\n".join([printable(self.title), *self.lines()])

    def _repr_html_(self) -> str:
        return notebook_html([self])

    def _cells_by_heading(self) -> dict[str, list[Cell]]:
        free = Namespace().claim
        return {free(name): [row[j] for row in self.rows] for j, name in enumerate(self.header)}


def columns(kind: Format, *headings: str) -> list[Column]:
    """Several columns of one format."""
    return [(heading, kind) for heading in headings]


def as_count(weight: float) -> int | float:
    return int(weight) if float(weight).is_integer() else float(weight)


def printable(text: str) -> str:
    """The text with escapes for what a terminal would take as its own codes."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def _texts(cells: Sequence[Cell], kind: Format) -> list[str]:
    if kind is TEXT:
        return ["" if cell is None else str(cell) for cell in cells]
    # As a float, 0.7 would be padded to 0.69999999999999996.
    numbers = [None if cell is None else Decimal(str(cell)) for cell in cells]
    exponents = (number.normalize().as_tuple().exponent for number in numbers if number)
    needed = max([0, *(-exponent for exponent in exponents if isinstance(exponent, int))])
    if kind is AMOUNT:
        largest = max((number.adjusted() for number in numbers if number), default=0)
        needed = min(needed, max(5 - largest, 0))
    style = ".2%" if kind in (SHARE, RATE) else f",.{min(needed, _MAX_DECIMALS.get(kind, needed))}f"
    return ["" if number is None else format(number, style) for number in numbers]


def _wrapped(header: list[str], cells: list[str], longest: int, width: int) -> list[str]:
    """A row that is too wide: its cells up to the longest text, and below those the others."""
    others = zip(header[longest + 1 :], cells[longest + 1 :], strict=True)
    details, indent = "; ".join(f"{name}: {cell}" for name, cell in others if cell), 2 * _SPACING
    wrap = partial(textwrap.wrap, width=width, subsequent_indent=indent, break_on_hyphens=False)
    return wrap(_SPACING.join(cells[: longest + 1])) + wrap(details, initial_indent=indent)


@cache
def templates() -> "jinja2.Environment":
    """The tables' HTML templates, in an environment that escapes users' text."""
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def notebook_html(tables: Iterable[Table]) -> str:
    """Tables with their own styles."""
    shown = html_within(tables, _MAX_NOTEBOOK_BYTES)
    return templates().get_template("notebook.html").render(tables=shown)


def html_within(tables: Iterable[Table], room: int) -> str:
    """As many rows as fit in `room` bytes, and a sentence on those that do not."""
    macros: Any = templates().get_template("tables.html").module
    parts, left_out = [], 0
    for table in tables:
        left_out += len(table.rows)
        if room <= 0 or not table.rows:
            continue
        headings = [(n, k is not TEXT) for n, k in zip(table.header, table.formats, strict=True)]
        room -= len(macros.table(table, headings, []).encode())
        lines = []
        for line in map(macros.line, _html_cells(table)):
            room -= len(line.encode())
            if room < 0:
                break
            lines.append(line)
        parts += [macros.table(table, headings, lines)] if lines else []
        left_out -= len(lines)
    return macros.tables(parts, left_out)


def _html_cells(table: Table) -> Iterator[list[tuple[str, bool, int]]]:
    """For each cell: its text, whether it is a number, and its bar's length in percent."""

    def length(kind: Format, cell: Cell) -> float:
        return cell if kind is RATE and isinstance(cell, int | float) else 0.0

    formats = table.formats
    longest = max(max(map(length, formats, row)) for row in table.rows) or 1.0
    for row, texts in zip(table.rows, table.texts(), strict=True):
        yield [
            (text, kind is not TEXT, round(100 * length(kind, cell) / longest))
            for kind, cell, text in zip(formats, row, texts, strict=True)
        ]
