"""Runs the command line in this process, which spares each test the start-up."""

import io
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest

from scorewright.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return Run(ended.value.code or 0, *(stream.buffer.getvalue().decode() for stream in (out, err)))
