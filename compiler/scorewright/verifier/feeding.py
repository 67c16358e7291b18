"""Gives an engine the user's cells as it would get them in production, not as we read them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from scorewright.backends.columns import takes_booleans
from scorewright.io import Data, FileOptions, ScoringFile
from scorewright.io.delimited import Delimited
from scorewright.io.typed import Parquet, ParquetFolder
from scorewright.verifier.cases.probes import arrow_table
from scorewright.verifier.engines import Engine, Runner
from scorewright.verifier.engines.onnx import OnnxRuntime
from scorewright.verifier.engines.sql import DUCKDB, Connection, loaded_by_duckdb
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.program import Input, Program

_MAX_TRIED_CELLS = 256


class DuckDbFile(NamedTuple):
    """A file for DuckDB's `read_csv` with these options or, without them, for `read_parquet`."""

    path: Path
    options: Mapping[str, Any] | None
    positions: Mapping[str, int]  # of the model's columns


@dataclass(frozen=True)
class UserRows:
    """The model's columns: the `values` that it scores, and the `cells` as they are written."""

    values: pa.Table
    cells: pa.Table
    file: DuckDbFile | None = None

    @classmethod
    def of(cls, program: Program, table: object, cells: pl.DataFrame | None = None) -> "UserRows":
        """The rows of any table that the model scores, which may have been read from `cells`."""
        frame = Frame.for_program(program, table)
        values = {column.name: _values(frame, program, column) for column in program.used_inputs}
        texts = {
            column.name: column.to_arrow().cast(pa.string())
            for column in (() if cells is None else cells)
            if column.dtype == pl.String
        }
        return cls(arrow_table(values, frame.rows), arrow_table(values | texts, frame.rows))

    @classmethod
    def read(cls, program: Program, path: Data, options: FileOptions) -> "UserRows":
        """A file's rows as `score` reads them, as they are written, and as DuckDB loads them."""
        file = ScoringFile(path, program, options)
        (values, cells, *_), source = file.whole(as_written=True), file.source
        rows = cls.of(program, values, cells)
        if isinstance(source, Delimited) and not source.is_aligned:
            header_row = source.header_row
            csv = {
                "sep": source.separator,
                "skiprows": max(header_row - 1, 0),
                "header": header_row > 0,
            }
            return replace(rows, file=DuckDbFile(source.path, csv, file.positions))
        if isinstance(source, Parquet | ParquetFolder):
            return replace(rows, file=DuckDbFile(source.path, None, file.positions))
        return rows

    @cached_property
    def in_duckdb(self) -> pa.Table | None:
        """The columns as DuckDB loads them, unless it refuses the file or finds other rows."""
        if self.file is None:
            return None
        table = loaded_by_duckdb(self.file.path, self.file.options)
        if table is None or table.num_rows != self.values.num_rows:
            return None
        if max(self.file.positions.values(), default=0) >= table.num_columns:
            return None
        loaded = {name: table.column(at) for name, at in self.file.positions.items()}
        columns = {name: loaded.get(name, self.values[name]) for name in self.values.column_names}
        return arrow_table(columns, table.num_rows)


def cells_for(
    engine: Engine, run: Runner, program: Program, rows: UserRows
) -> tuple[pa.Table, list[str]]:
    """The table to run in an engine, and what must be done to the user's own before it is fed.

    A number column whose text the engine refuses is replaced by its values.
    """
    if isinstance(engine, Connection):  # a query that failed could end the user's transaction
        return rows.values, []
    cells, needs = rows.cells, []
    if engine is DUCKDB and rows.file:
        if rows.in_duckdb is None:
            needs.append(
                "the file must be tidied before DuckDB loads it; its cells were fed as text"
            )
        else:
            cells = rows.in_duckdb
    for position, column in enumerate(program.used_inputs):
        if column.kind == "string":
            if isinstance(engine, OnnxRuntime) and not {"nan", "None"} <= set(column.missing):
                needs.append(f"column {column.name!r} must be fed '' for a missing value")
        elif _refuses(engine, run, rows.values, column, position, cells.column(position)):
            cells = cells.set_column(position, column.name, rows.values.column(position))
            needs.append(f"column {column.name!r} must be fed as numbers{_example(column)}")
    return cells, needs


def _refuses(
    engine: Engine, run: Runner, values: pa.Table, column: Input, at: int, cells: pa.ChunkedArray
) -> bool:
    """Whether the engine cannot take the cells of a number column that are no plain numbers."""
    if cells.type not in (pa.string(), pa.large_string()):
        return False
    text = pl.Series(cells)
    is_odd = text.str.strip_chars().cast(pl.Float64, strict=False).is_null() & text.is_not_null()
    if engine.lenient:
        return bool((is_odd & ~text.is_in(column.missing)).any())
    tried = (is_odd & text.is_first_distinct()).arg_true().head(_MAX_TRIED_CELLS).to_numpy()
    if not len(tried):
        return False
    try:
        run(values.take(tried).set_column(at, column.name, cells.take(tried)))
    except Exception:  # engines share no base class for their errors
        return True
    return False


def _example(column: Input) -> str:
    if column.unit == "%":
        return ", with 52.4% as 0.524"
    return ", with 1.234,5 as 1234.5" if column.decimal == "," else ", and a missing one as null"


def _values(frame: Frame, program: Program, column: Input) -> pa.ChunkedArray:
    if column.kind == "number":
        return pa.array(frame.numbers(column.name)).cast(pa.float64(), safe=False)
    if frame.kind(column.name) == "number" and takes_booleans(program, column):
        flags = pa.array(frame.numbers(column.name), from_pandas=True).cast(pa.bool_())
        return flags.cast(pa.string())
    return frame.strings(column.name).cast(pa.string())
