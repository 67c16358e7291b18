"""Writes batches of rows to a file that appears whole or not at all."""

import gzip
import io
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import polars as pl

from scorewright.io.source import FilePath
from scorewright.table import Cell, Table
from scorewright_runtime.errors import InputError
from scorewright_runtime.files import replacing

_Writer: TypeAlias = Callable[[Iterator[pl.DataFrame], Any], None]

_FORMULA = re.compile(r"(?![-+]?[\d.]*$)\s*[-=+@]")


def check_output(path: FilePath | None, inputs: Iterable[object]) -> None:
    """Refuse an output that cannot be written, or that would replace one of the inputs."""
    if path is None:
        return
    path = Path(path)
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not a regular file")
    if not path.resolve().parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.resolve().parent}")
    for given in (Path(given) for given in inputs if isinstance(given, str | os.PathLike)):
        if given.is_dir() and path.resolve().is_relative_to(given.resolve()):
            raise InputError(f"cannot write {path}: it would become part of the input {given}")
        if path.exists() and given.exists() and path.samefile(given):
            raise InputError(f"cannot write {path}: it would replace the input {given}")


def write_batches(batches: Iterable[pl.DataFrame], path: FilePath | None) -> None:
    """Write one batch or more in the format that the name says, or as CSV to standard output."""
    if path is None:
        sys.stdout.flush()
        _write_text(iter(batches), sys.stdout.buffer)
        sys.stdout.buffer.flush()
        return
    name = Path(path).name.lower()
    write = next((write for ending, write in _WRITERS.items() if name.endswith(ending)), None)
    if write is None:
        raise InputError(f"cannot write {path}: its name must end in one of {', '.join(_WRITERS)}")
    with replacing(path) as draft, draft.open("wb") as file:
        write(iter(batches), file)


def write_table(table: Table, path: FilePath) -> None:
    """Write one of a model's or a command's own tables."""
    if Path(path).suffix.lower() not in (".xlsx", ".parquet"):
        header = [str(_as_text(name)) for name in table.header]
        table = Table(table.title, header, [tuple(map(_as_text, row)) for row in table.rows])
    write_batches([table.to_polars()], path)


def _as_text(cell: Cell) -> Cell:
    """A CSV has no types, so a spreadsheet runs what looks like a formula unless it is marked."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _write_text(batches: Iterator[pl.DataFrame], file: Any, separator: str = ",") -> None:
    for number, batch in enumerate(batches):
        if nested := [column.name for column in batch if column.dtype.is_nested()]:
            raise InputError(f"CSV cannot hold the cells of column {nested[0]!r}; write .parquet")
        # Written by Python, a closed pipe or a full disk raises the usual error.
        text = io.BytesIO()
        _printable(batch).write_csv(text, separator=separator, include_header=number == 0)
        file.write(text.getbuffer())


def _printable(batch: pl.DataFrame) -> pl.DataFrame:
    """Spell durations as in ISO 8601, and bytes as ASCII with escapes such as `\\xff`."""
    if not any(kind in (pl.Binary, pl.Duration) for kind in batch.dtypes):
        return batch
    return batch.with_columns(
        pl.col(pl.Duration).dt.to_string("iso"),
        pl.col(pl.Binary).map_elements(
            lambda cell: cell.decode("latin-1").encode("unicode_escape").decode(), pl.String
        ),
    )


def _write_gzip(batches: Iterator[pl.DataFrame], file: Any, separator: str = ",") -> None:
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
        _write_text(batches, packed, separator)


def _write_parquet(batches: Iterator[pl.DataFrame], file: Any) -> None:
    import pyarrow.parquet as pq

    first = next(batches)
    with pq.ParquetWriter(file, first.to_arrow().schema) as writer:
        for batch in chain([first], batches):
            writer.write_table(batch.to_arrow())


def _write_workbook(batches: Iterator[pl.DataFrame], file: Any) -> None:
    import xlsxwriter

    first = next(batches)
    body = chain.from_iterable(_printable(batch).iter_rows() for batch in chain([first], batches))
    # XlsxWriter cleans up after no failure, so it gets a folder of its own and never the file.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        packed = io.BytesIO()
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch})
        book.set_properties({"created": datetime(2000, 1, 1)})  # the same rows, the same bytes
        sheet = book.add_worksheet()
        try:
            for row, cells in enumerate(chain([tuple(first.columns)], body)):
                _write_row(sheet, row, cells)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            with suppress(OSError):
                sheet.row_data_fh.close()
    file.write(packed.getbuffer())


def _write_row(sheet: Any, row: int, cells: Iterable[object]) -> None:
    for column, cell in enumerate(cells):
        if cell is not None and _write_cell(sheet, row, column, cell):
            raise InputError(
                f"row {row + 1} does not fit in xlsx, which holds 1,048,576 rows, 16,384 "
                "columns and 32,767 characters in a cell; write .csv or .parquet"
            )


def _write_cell(sheet: Any, row: int, column: int, cell: object) -> int:
    """Return XlsxWriter's status, which is 0 unless the cell was left out or cut."""
    if isinstance(cell, bool):
        return sheet.write_boolean(row, column, cell)
    if isinstance(cell, float) and math.isfinite(cell):
        return sheet.write_number(row, column, _FullFloat(cell))
    if isinstance(cell, int) and abs(cell) < 10**15:  # a spreadsheet shows 15 digits
        return sheet.write_number(row, column, cell)
    return sheet.write_string(row, column, str(cell))


class _FullFloat(float):
    """XlsxWriter formats numbers with 16 digits, and a float64 may need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


_WRITERS: dict[str, _Writer] = {
    ".csv": _write_text,
    ".tsv": partial(_write_text, separator="\t"),
    ".csv.gz": _write_gzip,
    ".tsv.gz": partial(_write_gzip, separator="\t"),
    ".parquet": _write_parquet,
    ".xlsx": _write_workbook,
}
