"""What the user sees. Users' text is never taken for markup or for terminal codes."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from scorewright_runtime.description import Cell, Table

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_PIPE_WIDTH = 10_000  # a file or a pipe gets lines that are not wrapped


def say(text: str = "") -> None:
    _console().print(_printable(text), soft_wrap=True)


def note(text: str) -> None:
    """Say something beside the results, on standard error."""
    _console(stderr=True).print(_printable(text), soft_wrap=True)


def print_table(table: Table, *, exact: bool = False) -> None:
    """Print a table. With `exact`, no digit is dropped from its last column."""
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, name in enumerate(table.header):
        is_text = any(isinstance(row[position], str) for row in table.rows)
        grid.add_column(_printable(name), justify="left" if is_text else "right", overflow="fold")
    for *cells, last in table.rows:
        grid.add_row(*map(_cell_text, cells), _cell_text(last, exact))
    console = _console()
    console.print(_printable(table.title), style="bold")
    console.print(grid)
    if table.note:
        console.print(_printable(table.note))
    console.print()


@contextmanager
def progress(*, shown: bool = True) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows the current step, on a terminal only."""
    console = _console(stderr=True)
    if not (shown and console.is_terminal):
        yield lambda _: None
        return
    from rich.text import Text

    with console.status("starting") as status:
        yield lambda step: status.update(Text(_printable(step)))


def _console(stderr: bool = False) -> Console:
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
