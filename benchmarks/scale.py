"""Time and peak memory of the command line on large files, and as each dimension grows tenfold."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from benchmarks.data import numeric_table
from scorewright_runtime.description import Table

_WRITTEN_CELLS = 10_000_000


def run(*command: object) -> tuple[float, float]:
    """A process's seconds and peak megabytes."""
    # A child's peak starts from its parent's size, so a small process stands between them.
    script = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-Sc", script, *map(str, command)])
    return time.perf_counter() - start, int(peak) / (1e6 if sys.platform == "darwin" else 1e3)


def scorewright(*arguments: object) -> tuple[float, float]:
    return run(sys.executable, "-m", "scorewright", *arguments)


def write_table(path: Path, rows: int, columns: int = 20, levels: int = 0) -> Path:
    """Write generated rows as Parquet, a part at a time. With `levels`, two columns are strings."""

    def part(seed: int) -> pl.DataFrame:
        x, y = numeric_table(min(rows, _WRITTEN_CELLS // columns), columns, seed)
        table = pl.DataFrame(x.round(4)).with_columns(y=y)
        if levels:
            as_level = (pl.nth(0, 1).rank() * levels / len(y)).ceil().cast(pl.String)
            table = table.with_columns(as_level)
        return table

    first = part(0).to_arrow()
    with pq.ParquetWriter(path, first.schema, compression="lz4", use_dictionary=False) as writer:
        for seed in range(int(np.ceil(rows / len(first)))):
            writer.write_table(part(seed).to_arrow() if seed else first)
    return path


def tables() -> Iterator[Table]:
    with TemporaryDirectory() as scratch:
        model, data = Path(scratch, "model.json"), Path(scratch, "rows.parquet")

        def fit(method: str = "apm") -> tuple[float, float]:
            return scorewright(
                "fit", data, "--target=y", "--folds=0", "--method", method, "--out", model
            )

        def line(job: str, measured: tuple[float, float]) -> tuple[str, str, int]:
            return job, f"{measured[0]:.1f}", round(measured[1])

        write_table(data, 10_000)
        fit()  # fills the kernels' cache
        lines = []
        shapes = [(100_000, 50, 0), (100_000, 500, 0), (500_000, 20, 300), (500_000, 20, 3_000)]
        for rows, columns, levels in [*shapes, (2_000_000, 20, 0), (20_000_000, 20, 0)]:
            write_table(data, rows, columns, levels)
            of_levels = f", two of {levels:,} levels" if levels else ""
            lines.append(line(f"fit {rows:,} rows by {columns} columns{of_levels}", fit()))
        for rows in (5_000_000, 50_000_000):
            write_table(data, rows)
            scored = scorewright("score", model, data, "--out", Path(scratch, "scores.parquet"))
            lines.append(line(f"score {rows:,} rows by 20 columns", scored))
    yield Table(
        "Parquet on the command line, with APM", ("job", "seconds", "peak MB"), tuple(lines)
    )
