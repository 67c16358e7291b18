"""The commands of a scorecard's year on a small and a large CSV, start-up included."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from optbinning import BinningProcess

from benchmarks.data import customers, string_columns
from benchmarks.results import Comparison, Results, against_goals, compare
from benchmarks.timing import command_cost, process_cost
from scorewright import profile

ROWS = (5_000, 500_000)
COLUMNS, STRINGS = 20, 5
_WITHOUT_JAVA = "import sys; sys.modules['jpype'] = None; from scorewright.cli import main; main()"


def results() -> Iterator[Results]:
    with TemporaryDirectory() as folder:
        lines = (line for rows in ROWS for line in _commands(rows, Path(folder)))
        yield Results("Commands", ("command", "rows", "seconds", "peak MB"), lines)
    yield against_goals("Profiles", map(_profiles, ROWS))


def _commands(rows: int, folder: Path) -> Iterator[tuple]:
    first, later = folder / "first.csv", folder / "later.csv"
    for seed, path in enumerate((first, later)):
        table, outcomes = customers(rows, COLUMNS, STRINGS, seed)
        pl.from_pandas(table.assign(bad=outcomes[:, 0])).write_csv(path)
    model, calibrated, target = folder / "model.json", folder / "calibrated.json", "--target=bad"
    build = "build", first, target, "--points=600", "--reasons=4", "--out", folder
    jobs = {
        arguments[0]: partial(command_cost, *arguments)
        for arguments in (
            ("profile", first, target),
            build,
            ("report", model, later, "--out", folder / "later.html"),
            ("drift", model, later),
            ("calibrate", model, later, "--out", calibrated),
            ("diff", model, calibrated, "--data", later),
        )
    }
    jobs["build, without Java"] = partial(process_cost, sys.executable, "-c", _WITHOUT_JAVA, *build)
    for name, job in jobs.items():
        spent = job(runs=3 if rows == ROWS[0] else 1)
        yield name, f"{rows:,}", f"{spent.seconds:.1f}", f"{spent.megabytes:,.0f}"


def _profiles(rows: int) -> Comparison:
    table, outcomes = customers(rows, COLUMNS, STRINGS, seed=0)
    peer = BinningProcess(list(table), categorical_variables=string_columns(table))
    jobs = (partial(job, table, outcomes[:, 0]) for job in (profile, peer.fit))
    return compare(f"profile {rows:,} rows", "optbinning", *jobs, 2)
