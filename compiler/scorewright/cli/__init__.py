"""The command line."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from scorewright.cli.commands import scorewright

BAD_INPUT = 2
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. What the user can put right ends in one line and exit status 2."""
    # A last collection would spend a quarter of a second on numba's and polars' own objects.
    atexit.register(gc.freeze)
    try:
        sys.exit(scorewright.main(arguments, "scorewright", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(BAD_INPUT)
    except click.ClickException as error:
        _fail(error.format_message())
    except click.Abort:
        sys.exit(_INTERRUPTED)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        _fail(f"{error.filename}: {cause}" if error.filename else cause)
    except ValueError as error:
        from scorewright_runtime import ScorewrightError

        if not isinstance(error, ScorewrightError):
            raise
        _fail(str(error))


def _fail(message: str) -> NoReturn:
    click.echo(f"error: {' '.join(message.splitlines())}", err=True)
    sys.exit(BAD_INPUT)
