"""Writes batches of rows to a file that appears whole or not at all."""

import gzip
import io
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import polars as pl

from scorewright.io.source import FilePath
from scorewright.ir.bins import interval_ends
from scorewright.table import (
    COUNT,
    EXACT,
    RATE,
    ROUNDED,
    SHARE,
    STATISTIC,
    Cell,
    Table,
    columns,
    printable,
)
from scorewright_runtime.errors import InputError
from scorewright_runtime.files import replacing

_Writer: TypeAlias = Callable[[Iterator[pl.DataFrame], Any], None]

_FORMULA = re.compile(r"(?![-+]?[\d.]*$)\s*[-=+@]")
_NOT_IN_SHEET_NAME = re.compile(r"[][:*?/\\\x00-\x1f]")
_CELL_FORMATS = {
    COUNT: "#,##0",
    SHARE: "0.00%",
    RATE: "0.00%",
    ROUNDED: "#,##0.000000",
    STATISTIC: "0.000",
}
_MAX_CELL_WIDTH = 60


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
    write_tables([table], path)


def write_tables(tables: Sequence[Table], path: FilePath) -> None:
    """Write a sheet for each table to an xlsx file, and the first table to any other."""
    table, suffix = tables[0], Path(path).suffix.lower()
    if suffix == ".xlsx":
        with replacing(path) as draft, draft.open("wb") as file, _workbook(file) as book:
            for own in tables:
                _write_sheet(book, _with_cuts(own))
        return
    if suffix != ".parquet":
        header = [str(_as_text(name)) for name in table.header]
        table = Table(table.title, header, [tuple(map(_as_text, row)) for row in table.rows])
    write_batches([table.to_polars()], path)


def _with_cuts(table: Table) -> Table:
    """The table with the ends of its intervals as numbers, in two more columns."""
    if "bin" not in table.header:
        return table
    at = table.header.index("bin")
    ends = [interval_ends(str(row[at])) for row in table.rows]
    if not any(end is not None for pair in ends for end in pair):
        return table
    rows = [(*row, *own) for row, own in zip(table.rows, ends, strict=True)]
    return Table(table.title, [*table.columns, *columns(EXACT, "from", "below")], rows, table.note)


def _write_sheet(book: Any, table: Table) -> None:
    taken = {"history", *(own.name.lower() for own in book.worksheets())}  # Excel keeps the first
    name = _NOT_IN_SHEET_NAME.sub(" ", table.title)[:31].strip(" '") or "Table"
    numbered = (f"{name[:24]} ({number})" for number in count(len(taken)))
    sheet = book.add_worksheet(next(n for n in chain([name], numbered) if n.lower() not in taken))
    sheet.freeze_panes(1, 0)
    texts = zip(table.header, *table.texts(), strict=True)
    for number, (kind, own) in enumerate(zip(table.formats, texts, strict=True)):
        style = book.add_format({"num_format": _CELL_FORMATS.get(kind, "General")})
        sheet.set_column(number, number, min(max(map(len, own)) + 3, _MAX_CELL_WIDTH), style)
    sheet.set_row(0, None, book.add_format({"bold": True, "bottom": 1}))
    for row, cells in enumerate(chain([table.header], table.rows)):
        _write_row(sheet, row, cells)
    # In a cell, these would be taken for a row by whatever reads the sheet.
    if about := "\n".join(filter(None, (table.title * (table.title != sheet.name), table.note))):
        sheet.insert_textbox(1, len(table.header) + 1, printable(about), {"width": 420})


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
    first = next(batches)
    body = chain.from_iterable(_printable(batch).iter_rows() for batch in chain([first], batches))
    with _workbook(file, constant_memory=True) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate(chain([tuple(first.columns)], body)):
            _write_row(sheet, row, cells)


@contextmanager
def _workbook(file: Any, **options: bool) -> Iterator[Any]:
    import xlsxwriter

    # XlsxWriter cleans up after no failure, so it gets a folder of its own and never the file.
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        packed = io.BytesIO()
        book = xlsxwriter.Workbook(packed, {"tmpdir": scratch, **options})
        book.set_properties({"created": datetime(2000, 1, 1)})  # the same rows, the same bytes
        try:
            yield book
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in book.worksheets() if book.constant_memory else ():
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
