"""Reads tables whose columns have names and types: Parquet, SAS, SPSS, Stata and data frames."""

import io
import os
import re
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from scorewright.io.numbers import narrow
from scorewright.io.source import Block, FileOptions, Source, name_of, numbered
from scorewright_runtime.errors import InputError
from scorewright_runtime.frames import Frame

_BLOCK_CELLS = 2**22
_MIN_FITTED_ROWS = 2**15
_MAX_DIGITS = 38  # of a decimal in polars

_PYREADSTAT_READERS = {".xpt": "xport", ".zsav": "sav"}  # the others are named after the suffix
# Display formats of dates, of which pyreadstat itself knows only the commonest.
_DATE_FORMAT = re.compile(
    r"%-?t?d.*|(MONYY|YYMON|YY(MM|Q)[A-Z]{0,2}|MMYY[A-Z]?|(WORD|WEEK)DAT[EX]|JULIAN|NLDATE[A-Z]*"
    r"|[BE]8601DA|IS8601DA|MOYR|QYR|WKYR)[\d.]*"
)
_DATETIME_FORMAT = re.compile(r"%-?t[cC].*|(DT[A-Z]{4,}|NLDATM[A-Z]*|[BE]8601D[XZ])[\d.]*")
_STATA_PERIODS_IN_A_YEAR = {"%tw": 52, "%tm": 12, "%tq": 4, "%th": 2}


class _Typed(Source):
    format_name: str
    _schema: pa.Schema
    _first_row = 1

    def __init__(self, path: Path, options: FileOptions) -> None:
        self.path, self.options = path, options
        with self._reading():
            self._schema, self.rows = self._describe()
        self.names, self.cells = self._schema.names, self.rows * len(self._schema)

    @abstractmethod
    def _describe(self) -> tuple[pa.Schema, int]:
        """The columns, and the number of rows."""

    @abstractmethod
    def _batches(self, names: list[str], size: int) -> Iterable[pa.RecordBatch]: ...

    def blocks(self, positions: Sequence[int], numbers: Collection[int] = ()) -> Iterator[Block]:
        names = [self.names[position] for position in positions]
        distinct = list(dict.fromkeys(names))
        read = self.names if self.options.for_fitting else distinct
        row, size = self._first_row, _BLOCK_CELLS // (len(read) + 1)
        if self.options.for_fitting:  # a fit has work for each column of each block
            size = max(size, min(4 * size, _MIN_FITTED_ROWS))
        with self._reading():
            batches = self._batches(read, size)
            for batch in batches if self.rows else [self._schema.empty_table()]:
                rows, row = numbered(row, len(batch)), row + len(batch)
                if self.options.for_fitting and all(cells.null_count for cells in batch.columns):
                    is_filled = reduce(pl.Series.__or__, (pl.Series(c.is_valid()) for c in batch))
                    batch, rows = batch.filter(is_filled.to_arrow()), rows.filter(is_filled)
                columns = {name: pl.Series(name, _for_polars(batch[name])) for name in distinct}
                yield Block([columns[name] for name in names], rows)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:  # Arrow's own is an ArrowException too
            raise
        except (pa.ArrowException, pl.exceptions.PolarsError, OSError) as error:
            raise self._unreadable(error) from None

    def _unreadable(self, error: Exception) -> InputError:
        cause = " ".join(str(error).split())
        return InputError(f"{self.path} cannot be read as {self.format_name}: {cause}")


class Parquet(_Typed):
    format_name = "Parquet"

    def _describe(self) -> tuple[pa.Schema, int]:
        with self._open() as file:
            return file.schema_arrow, file.metadata.num_rows

    def _batches(self, names: list[str], size: int) -> Iterator[pa.RecordBatch]:
        with self._open() as file:
            yield from file.iter_batches(size, columns=names)

    @contextmanager
    def _open(self) -> Iterator[pq.ParquetFile]:
        with pa.OSFile(bytes(self.path)) as stream:
            try:
                # With a buffer, Arrow holds a page of each column and not a whole row group.
                file = pq.ParquetFile(stream, buffer_size=2**16, pre_buffer=False)
            except pa.ArrowNotImplementedError:  # only polars knows its own 128-bit integers
                wide = pl.col(pl.Int128, pl.UInt128).cast(pl.Decimal(_MAX_DIGITS, 0))
                copy = io.BytesIO()
                pl.read_parquet(self.path, glob=False).with_columns(wide).write_parquet(copy)
                file = pq.ParquetFile(copy)
            yield file


class ParquetFolder(_Typed):
    """Parts in the order of their paths. A folder named `column=value` adds that column."""

    format_name = "a folder of Parquet files"

    def _describe(self) -> tuple[pa.Schema, int]:
        from pyarrow import dataset, fs

        if (self.path / "_delta_log").exists():  # its folder also keeps the rows that were deleted
            raise InputError(f"{self.path} is a Delta table; save it as plain Parquet")
        folder = str(self.path.absolute())
        discover = partial(dataset.dataset, folder, filesystem=fs.LocalFileSystem())
        if not (found := discover()).files:
            raise InputError(f"{self.path} is a folder without Parquet files")
        keys = _partition_columns(found.files, self.path.absolute(), found.schema.names)
        found = discover(partitioning=dataset.partitioning(keys, flavor="hive"))
        self._parts = sorted(found.get_fragments(), key=lambda part: part.path)
        first, *_ = schemas = [part.physical_schema for part in self._parts]
        for part, schema in zip(self._parts, schemas, strict=True):
            if odd := set(schema.names) ^ set(first.names):
                pair = f"{self._parts[0].path} and {part.path}"
                raise InputError(f"only one of {pair} has the column {min(odd)!r}")
        return pa.unify_schemas([*schemas, keys], promote_options="permissive"), found.count_rows()

    def _batches(self, names: list[str], size: int) -> Iterator[pa.RecordBatch]:
        for part in self._parts:
            batches = part.to_batches(self._schema, names, batch_size=size, batch_readahead=1)
            yield from filter(len, batches)


class _Loaded(_Typed):
    """A table that is held whole."""

    _table: pa.Table

    def _describe(self) -> tuple[pa.Schema, int]:
        return self._table.schema, len(self._table)

    def _batches(self, names: list[str], size: int) -> list[pa.RecordBatch]:
        return self._table.select(names).to_batches(size)


class Statistical(_Loaded):
    """A file of SAS, SPSS or Stata. Values come without their labels."""

    format_name = "a file of SAS, SPSS or Stata"

    def _describe(self) -> tuple[pa.Schema, int]:
        try:
            import pyreadstat
        except ImportError:
            raise InputError(
                f"reading {self.path} needs pyreadstat: pip install 'scorewright[stat]'"
            ) from None
        suffix = self.path.suffix.lower()
        if suffix == ".xpt" and self.path.stat().st_size % 80:  # it does not say how many rows
            raise InputError(f"{self.path} is cut short: such a file is made of 80-byte records")
        read = getattr(pyreadstat, f"read_{_PYREADSTAT_READERS.get(suffix, suffix[1:])}")
        read = partial(read, self.path.absolute(), output_format="polars")
        if self.options.encoding and suffix != ".por":
            read = partial(read, encoding=self.options.encoding)
        try:
            formats = read(metadataonly=True)[1].original_variable_types
            shown = sorted(set(filter(None, formats.values())))
            frame, _ = read(
                extra_date_formats=list(filter(_DATE_FORMAT.fullmatch, shown)),
                extra_datetime_formats=list(filter(_DATETIME_FORMAT.fullmatch, shown)),
            )
        except UnicodeError:
            raise InputError(f"{self.path} is not UTF-8; give its --encoding") from None
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
            raise self._unreadable(error) from None
        self._table = pl.DataFrame([_as_meant(c, formats[c.name] or "") for c in frame]).to_arrow()
        return super()._describe()


class InMemory(_Loaded):
    """A data frame. As everywhere in Python, its rows count from 0, and none is passed over."""

    format_name = "a table"
    _first_row = 0

    def __init__(self, table: pa.Table, options: FileOptions) -> None:
        self._table = table
        super().__init__(Path(name_of(table)), replace(options, for_fitting=False))
        self.cells = 0  # nothing is gained by reading it in batches


def as_arrow(table: Any) -> pa.Table:
    """Any table that an estimator takes, with each column as the estimator would see it."""
    frame = Frame(table)
    if isinstance(table, pa.Table | pl.DataFrame):
        return table if isinstance(table, pa.Table) else table.to_arrow()

    def column(name: str, position: int) -> Any:
        try:
            cells = table.iloc[:, position] if hasattr(table, "iloc") else table[name]
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, LookupError, OverflowError, TypeError):  # as of mixed cells
            return frame.strings(name) if frame.kind(name) == "string" else frame.numbers(name)

    return pa.table([column(name, at) for at, name in enumerate(frame.names)], frame.names)


def _partition_columns(files: Sequence[str], root: Path, stored: Collection[str]) -> pa.Schema:
    """The columns that only the paths hold: integers, unless one would lose a leading zero."""
    kinds: dict[str, pa.DataType] = {}
    for file in files:
        for folder in Path(os.path.relpath(file, root)).parent.parts:
            name, _, value = map(unquote, folder.partition("="))
            if value and name not in stored and kinds.get(name) != pa.string():
                is_integer = re.fullmatch(r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__", value)
                kinds[name] = pa.int64() if is_integer else pa.string()
    return pa.schema(kinds)


def _as_meant(cells: pl.Series, display_format: str) -> pl.Series:
    """These formats store a missing text as "", an integer as a float and a month as a count."""
    if cells.dtype == pl.String:
        return cells.replace("", None)
    if cells.dtype.is_temporal():
        return cells
    if periods := _STATA_PERIODS_IN_A_YEAR.get(display_format.replace("-", "")[:3]):
        count = pl.lit(cells).cast(pl.Int64)
        offset = pl.format("{}w", count % 52) if periods == 52 else "0d"
        month = 1 if periods == 52 else count % periods * (12 // periods) + 1
        start = pl.date(1960 + count // periods, month, 1).dt.offset_by(offset)
        return pl.select(start.alias(cells.name)).to_series()
    return narrow(cells.cast(pl.Float64))


def _for_polars(cells: Any) -> Any:
    """Arrow cells in a type that polars has."""
    if cells.type == pa.uuid():
        return pa.array([cell and str(cell) for cell in cells.to_pylist()], pa.string())
    if isinstance(cells.type, pa.BaseExtensionType):
        return _for_polars(cells.cast(cells.type.storage_type))
    kind = _polars_type(cells.type)
    if pa.types.is_decimal(cells.type) and kind == pa.float64():
        cells = cells.cast(pa.string())  # from which the nearest float is found
    return cells if kind == cells.type else cells.cast(kind)


def _polars_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind) and re.fullmatch(r"[-+]\d\d:?(?!00)\d\d", kind.tz or ""):
        return pa.timestamp(kind.unit, "UTC")
    if pa.types.is_decimal256(kind):
        is_too_long = kind.precision > _MAX_DIGITS and kind.scale
        digits = min(kind.precision, _MAX_DIGITS)
        return pa.float64() if is_too_long else pa.decimal128(digits, kind.scale)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_polars_type(field.type)) for field in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_polars_type(kind.value_type))
    if pa.types.is_map(kind):
        return pa.map_(_polars_type(kind.key_type), _polars_type(kind.item_type))
    return kind
