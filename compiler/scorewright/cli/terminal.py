"""What the user sees. Users' text is never taken for markup or for terminal codes."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table as Grid

from scorewright_runtime.description import Cell, Table

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_GAP = 3  # between columns
_PIPE_WIDTH = 1_000_000  # a file or a pipe gets lines that are not wrapped


def say(text: str = "") -> None:
    _console().print(_printable(text), soft_wrap=True)


def note(text: str) -> None:
    """Say something beside the results, on standard error."""
    _console(stderr=True).print(_printable(text), soft_wrap=True)


def print_table(table: Table, *, exact: bool = False) -> None:
    """Print a table. With `exact`, no digit is dropped from its last column."""
    lines = [[*map(_cell_text, cells), _cell_text(last, exact)] for *cells, last in table.rows]
    is_text = [any(isinstance(row[j], str) for row in table.rows) for j in range(len(table.header))]
    header, console = list(map(_printable, table.header)), _console()
    console.print(_printable(table.title), style="bold")
    if (
        sum(_GAP + max(map(len, column)) for column in zip(header, *lines, strict=True))
        > console.width + _GAP
    ):
        console.print(_as_records(header, lines, is_text))
    else:
        grid = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name, text in zip(header, is_text, strict=True):
            grid.add_column(name, justify="left" if text else "right", overflow="fold")
        for line in lines:
            grid.add_row(*line)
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


def _as_records(header: list[str], lines: list[list[str]], is_text: list[bool]) -> Grid:
    """A table that is too wide: for each row, the cells up to its longest text, then the rest."""
    lengths = [max(len(line[j]) for line in lines) if text else 0 for j, text in enumerate(is_text)]
    lead = 1 + lengths.index(max(lengths))
    records = Grid.grid(padding=(0, 2))
    for line in lines:
        rest = zip(header[lead:], line[lead:], strict=True)
        details = "; ".join(f"{name}: {cell}" for name, cell in rest if cell)
        records.add_row(line[0], "\n".join(filter(None, ["  ".join(line[1:lead]), details])))
    return records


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
