"""The command line."""

import atexit
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

import click

from scorewright.cli.commands import scorewright

BAD_INPUT = 2
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. What the user can put right ends in one line and exit status 2."""
    # Collections would spend half a second on the objects that numba and the like import.
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)
    try:
        with _unwinding_on_signals():
            sys.exit(scorewright.main(arguments, "scorewright", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(BAD_INPUT)
    except click.ClickException as error:
        _fail(error.format_message())
    except click.Abort:
        sys.exit(_INTERRUPTED)
    except MemoryError:
        _fail("out of memory; use fewer rows or columns, or fit from Parquet, which is streamed")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        _fail(f"{error.filename}: {cause}" if error.filename else cause)
    except ValueError as error:
        from scorewright_runtime import ScorewrightError

        if not isinstance(error, ScorewrightError):
            raise
        _fail(str(error))


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Let `kill` or a closed terminal end the command as an error does, which removes drafts."""
    is_main = threading.current_thread() is threading.main_thread()  # no other may set handlers
    endings = [s for s in signal.Signals if is_main and s.name in ("SIGTERM", "SIGHUP")]
    endings = [s for s in endings if signal.getsignal(s) == signal.SIG_DFL]  # as nohup wishes

    def handle_with(handler: Any) -> None:
        for ending in endings:
            signal.signal(ending, handler)

    def unwind(number: int, _: object) -> NoReturn:
        handle_with(signal.SIG_IGN)  # a second signal must not cut the cleaning short
        sys.exit(128 + number)

    handle_with(unwind)
    try:
        yield
    finally:
        handle_with(signal.SIG_DFL)


def _fail(message: str) -> NoReturn:
    click.echo(f"error: {' '.join(message.splitlines())}", err=True)
    sys.exit(BAD_INPUT)
