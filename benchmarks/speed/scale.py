"""Time and peak memory of the command line on large files, and as each dimension grows tenfold."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import pyarrow.parquet as pq

from benchmarks.data import numeric_table
from benchmarks.results import Results
from benchmarks.timing import Cost, command_cost

_WRITTEN_CELLS = 10_000_000


def write_table(path: Path, rows: int, columns: int = 20, categories: int = 0) -> None:
    """Write generated rows as Parquet, in parts. With `categories`, two columns are strings."""

    def part(seed: int) -> pl.DataFrame:
        x, y = numeric_table(min(rows, _WRITTEN_CELLS // columns), columns, seed)
        table = pl.DataFrame(x.round(4)).with_columns(y=y)
        if categories:
            as_category = (pl.nth(0, 1).rank() * categories / len(y)).ceil().cast(pl.String)
            table = table.with_columns(as_category)
        return table

    first = part(0).to_arrow()
    with pq.ParquetWriter(path, first.schema, compression="lz4", use_dictionary=False) as writer:
        for seed in range(int(np.ceil(rows / len(first)))):
            writer.write_table(part(seed).to_arrow() if seed else first)


def results() -> Iterator[Results]:
    with TemporaryDirectory() as scratch:
        header = ("job", "seconds", "peak MB")
        lines = ((job, f"{s:.1f}", f"{mb:,.0f}") for job, (s, mb) in costs(Path(scratch)))
        yield Results("Parquet on the command line, with APM", header, lines)


def costs(folder: Path) -> Iterator[tuple[str, Cost]]:
    model, data, out = folder / "model.json", folder / "rows.parquet", folder / "scores.parquet"
    fit = partial(command_cost, "fit", data, "--target=y", "--folds=0", "--out", model)
    write_table(data, 10_000)
    fit()  # fills the kernels' cache
    shapes = [(100_000, 50, 0), (100_000, 500, 0), (500_000, 20, 300), (500_000, 20, 3_000)]
    for rows, columns, categories in [*shapes, (2_000_000, 20, 0), (20_000_000, 20, 0)]:
        write_table(data, rows, columns, categories)
        of_categories = f", two of {categories:,} categories" if categories else ""
        yield f"fit {rows:,} rows by {columns} columns{of_categories}", fit()
    for rows in (5_000_000, 50_000_000):
        write_table(data, rows)
        yield f"score {rows:,} rows by 20 columns", command_cost("score", model, data, "--out", out)
