"""What the user sees. Users' text is never taken for markup or for terminal codes."""

import io
import re
import sys
import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.cells import cell_len
from rich.console import Console

from scorewright.ir.description import Cell, Table

Step = Callable[[str], None]

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_GUTTER = "   "
_PIPE_WIDTH = 1_000_000  # a file or a pipe gets lines that are not wrapped


def say(text: str = "") -> None:
    _console().print(_printable(text), soft_wrap=True)


def note(text: str) -> None:
    """Say something beside the results, on standard error."""
    _console(stderr=True).print(_printable(text), soft_wrap=True)


def print_table(table: Table, *, exact: bool = False) -> None:
    """Print a table. With `exact`, no digit is dropped from its last column."""
    # rich's own tables take seconds to lay out the thousands of rows that a model can have.
    header, console = list(map(_printable, table.header)), _console()
    lines = [[*map(_cell_text, cells), _cell_text(last, exact)] for *cells, last in table.rows]
    is_text = [any(isinstance(row[j], str) for row in table.rows) for j in range(len(header))]
    widths = [max(map(cell_len, column)) for column in zip(header, *lines, strict=True)]
    total = sum(widths) + len(_GUTTER) * (len(widths) - 1)
    if total <= console.width or not lines:
        first, *others = (_aligned(line, widths, is_text) for line in (header, *lines))
        body = [first, ("-" if console.options.ascii_only else "─") * total, *others]
    else:
        longest = max(range(len(header)), key=lambda j: widths[j] * is_text[j])
        body = [text for line in lines for text in _record(header, line, longest, console.width)]
    console.print(_printable(table.title), style="bold")
    console.out("\n".join([*body, *textwrap.wrap(_printable(table.note), console.width), ""]))


@contextmanager
def progress(*, shown: bool = True) -> Iterator[Step]:
    """Yield a function that shows the current step, on a terminal only."""
    console = _console(stderr=True)
    if not (shown and console.is_terminal):
        yield lambda _: None
        return
    from rich.text import Text

    with console.status("starting") as status:
        yield lambda step: status.update(Text(_printable(step)))


def _aligned(cells: list[str], widths: list[int], is_text: list[bool]) -> str:
    paddings = (" " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True))
    padded = (c + p if text else p + c for c, p, text in zip(cells, paddings, is_text, strict=True))
    return _GUTTER.join(padded).rstrip()


def _record(header: list[str], cells: list[str], longest: int, width: int) -> list[str]:
    """A row that is too wide: its cells up to the longest text, and below those the others."""
    others = zip(header[longest + 1 :], cells[longest + 1 :], strict=True)
    details = "; ".join(f"{name}: {cell}" for name, cell in others if cell)
    wrap = partial(
        textwrap.wrap, width=width, subsequent_indent=2 * _GUTTER, break_on_hyphens=False
    )
    return wrap(_GUTTER.join(cells[: longest + 1])) + wrap(details, initial_indent=2 * _GUTTER)


def _console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):  # a name must not be lost to a narrow encoding
        stream.reconfigure(errors="backslashreplace")
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


def _cell_text(cell: Cell, exact: bool = False) -> str:
    if isinstance(cell, float):
        return repr(cell) if exact else f"{cell:,.6f}"
    if isinstance(cell, int) and not isinstance(cell, bool):
        return f"{cell:,}"
    return "" if cell is None else _printable(str(cell))


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)
