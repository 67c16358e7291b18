"""Runs a program's file in an engine, and compares results by type and by bits."""

from pathlib import Path
from tempfile import TemporaryDirectory

from scorewright_runtime import Model
from tests.conformance import reference
from tests.support import require


def run_file(engine, contents, program, rows):
    """An engine's outputs for the rows, as lists of plain Python values."""
    require(engine.why_unavailable() is None, engine.why_unavailable())
    with TemporaryDirectory() as folder:
        path = Path(folder, "model" + engine.suffix)
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return as_lists(engine.load(path, program)(rows))


def run_model(program, rows):
    return as_lists(Model(program).score(rows))


def run_reference(program, rows):
    return as_columns([reference.score_row(program, row) for row in rows.to_pylist()])


def as_lists(columns):
    return {name: column.tolist() for name, column in columns.items()}


def as_columns(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def assert_same(got, expected):
    """`repr` tells apart any two floats, 0.0 and -0.0 too, and 1 from 1.0, True and "1"."""
    assert got.keys() == expected.keys()
    for name, column in expected.items():
        assert list(map(repr, got[name])) == list(map(repr, column)), name
