"""What the user sees. Users' text is never taken for markup or for terminal codes."""

import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import methodcaller
from typing import Any

import click
import msgspec
from rich.console import Console

from scorewright.table import Table, printable

Step = Callable[[str], None]

_PIPE_WIDTH = 1_000_000  # a file or a pipe gets lines that are not wrapped


_JSON: ContextVar[dict[str, Any]] = ContextVar("what --json will print")


@contextmanager
def as_json() -> Iterator[None]:
    """Gather all that is said, noted, printed and recorded, and print it as one JSON object."""
    gathered: dict[str, Any] = {"tables": [], "messages": [], "notes": []}
    token = _JSON.set(gathered)
    try:
        yield
    finally:
        _JSON.reset(token)
    encoded = msgspec.json.encode(gathered, enc_hook=methodcaller("item"))  # of NumPy's scalars
    click.echo(msgspec.json.format(encoded, indent=1))


def record(**facts: object) -> None:
    """Add facts to the JSON object, if one is wanted. People do not see them."""
    _JSON.get({}).update(facts)


def say(text: str = "") -> None:
    if gathered := _JSON.get(None):
        gathered["messages"] += [text] if text else []
    else:
        _console().print(printable(text), soft_wrap=True)


def note(text: str) -> None:
    """Say something beside the results, on standard error."""
    if gathered := _JSON.get(None):
        gathered["notes"].append(text)
    _console(stderr=True).print(printable(text), soft_wrap=True)


def print_table(table: Table) -> None:
    if gathered := _JSON.get(None):
        gathered["tables"].append(
            {"title": table.title, "rows": table.records(), "note": table.note}
        )
        return
    console = _console()
    lines = table.lines(console.width, "-" if console.options.ascii_only else "─")
    console.print(printable(table.title), style="bold")
    console.out("\n".join([*lines, ""]))


@contextmanager
def progress(*, shown: bool = True) -> Iterator[Step]:
    """Yield a function that shows the current step, on a terminal only."""
    console = _console(stderr=True)
    if not (shown and console.is_terminal):
        yield lambda _: None
        return
    from rich.text import Text

    with console.status("starting") as status:
        yield lambda step: status.update(Text(printable(step)))


def _console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if isinstance(stream, io.TextIOWrapper):  # a name must not be lost to a narrow encoding
        stream.reconfigure(errors="backslashreplace")
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console
