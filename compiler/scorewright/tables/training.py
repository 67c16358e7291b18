"""Reads a whole table for fitting, with each column's type worked out from all its rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from scorewright.tables.formats import open_source
from scorewright.tables.kinds import as_dates, holds_numbers
from scorewright.tables.levels import fold, unify
from scorewright.tables.numbers import NumberReader, narrow, tidy
from scorewright.tables.parquet import PARQUET_SUFFIXES, Parquet
from scorewright.tables.source import NO_OPTIONS, Block, FileOptions, FilePath, Source
from scorewright_runtime.errors import InputError
from scorewright_runtime.program import ColumnKind

_ADVICE = "; mend it, or read the column as levels with --kind {}=string"


def read_training_table(
    path: FilePath,
    options: FileOptions = NO_OPTIONS,
    *,
    required: Sequence[str] = (),
    ignore: Sequence[str] = (),
    kinds: Mapping[str, ColumnKind] = {},
) -> pl.DataFrame:
    """Read every column but those to `ignore`. A `required` one is named as it was typed."""
    (table,) = read_training_batches(
        path, options, required=required, ignore=ignore, kinds=kinds, whole=True
    )
    return table


def read_training_batches(
    path: FilePath,
    options: FileOptions = NO_OPTIONS,
    *,
    required: Sequence[str] = (),
    ignore: Sequence[str] = (),
    kinds: Mapping[str, ColumnKind] = {},
    whole: bool = False,
) -> Iterator[pl.DataFrame]:
    """The same table in batches. Only Parquet is split: other files' types depend on all rows."""
    source = open_source(path, options, required)
    names = _column_names(source, required, ignore)
    forced = dict(zip(source.find(list(kinds)), kinds.values(), strict=True))
    is_split = isinstance(source, Parquet) and not whole
    for block in source.blocks(list(names)) if is_split else [source.whole(list(names))]:
        yield _typed(source, block, names, forced, required, options)


def parquet_shape(path: FilePath) -> tuple[int, int] | None:
    """A Parquet file's rows and columns, without reading them. None for any other file."""
    if Path(path).suffix.lower() not in PARQUET_SUFFIXES:
        return None
    source = Parquet(Path(path))
    return source.rows, len(source.names)


def _typed(
    source: Source,
    block: Block,
    names: Mapping[int, str],
    forced: Mapping[int, ColumnKind],
    required: Sequence[str],
    options: FileOptions,
) -> pl.DataFrame:
    cells, rows = block
    if rows.is_empty():
        raise InputError(f"{source.path} has a header but no rows")
    table, numeric = {}, {}
    for (position, name), column in zip(names.items(), cells, strict=True):
        kind = forced.get(position)
        is_text = column.dtype == pl.String
        is_untyped = is_text and source.header_row > 0
        if not name:
            _require_empty(source, position, column, rows)
        elif kind == "number" or (kind is None and is_untyped and holds_numbers(column)):
            table[name] = numeric[name] = column
        elif kind == "other":
            table[name] = source.text(name, column).cast(pl.Binary)
        elif kind == "string":
            table[name] = unify(column) if is_untyped else source.text(name, column)
        elif is_text and name not in required and (dates := as_dates(column)) is not None:
            table[name] = dates
        else:
            table[name] = unify(column) if is_untyped else column
            if is_untyped and name in required:
                _refuse_gap_marks(source, name, table[name], rows)
    for name, numbers in NumberReader(source, options.decimal, _ADVICE).read(numeric, rows).items():
        table[name] = _narrowed(numbers.fill_nan(None), numeric[name])
    return pl.DataFrame(table)


def file_row(
    path: FilePath, options: FileOptions, frame_row: int, *, required: Sequence[str] = ()
) -> int:
    """The row of the file, counted from 1, that `read_training_table` put at `frame_row`."""
    return open_source(path, options, required).whole([0]).rows[frame_row]


def _column_names(source: Source, required: Sequence[str], ignore: Sequence[str]) -> dict[int, str]:
    """The name of each column to read, by position."""
    typed = dict(zip(source.find(required), required, strict=True))
    if set(typed.values()) != set(required):
        raise InputError(f"{source.path}: two of {', '.join(map(repr, required))} are one column")
    ignored = set(source.find(ignore)) - typed.keys()
    names = {
        position: typed.get(position, name.strip() if source.header_row else name)
        for position, name in enumerate(source.names)
        if position not in ignored
    }
    # pandas and R save their row labels in a first column that has no name of the user's.
    names = {p: name for p, name in names.items() if (p or name) and name != "__index_level_0__"}
    for name, copies in Counter(names.values()).items():
        if name and copies > 1:
            raise InputError(f"{source.path} has {copies} columns named {name!r}; rename them")
    return names


def _require_empty(source: Source, position: int, cells: pl.Series, rows: pl.Series) -> None:
    filled = (cells.cast(pl.String).str.strip_chars() != "").arg_true()
    if len(filled):
        raise InputError(
            f"{source.path}: column {position + 1} has a value in row {rows[filled[0]]} but no "
            f"name in row {source.header_row}; name it, or give --header-row"
        )


def _refuse_gap_marks(source: Source, name: str, cells: pl.Series, rows: pl.Series) -> None:
    """In a target, `NA` may be a gap or a class, and a wrong guess changes the whole model."""
    levels = cells.unique().drop_nulls()
    marks = levels.filter(tidy(levels).is_null() & (fold(levels) != "none"))
    if len(marks):
        first = cells.is_in(marks.implode()).arg_true()[0]
        complaint = f"{cells[first]!r} may be a gap or a value{_ADVICE.format(name)}"
        raise source.cell_error(name, rows[first], complaint)


def _narrowed(numbers: pl.Series, cells: pl.Series) -> pl.Series:
    """Make booleans of true and false, and integers of whole numbers, as labels need."""
    whole = narrow(numbers)
    if cells.dtype != pl.String or whole.min() not in (0, 1) or whole.max() not in (0, 1):
        return whole
    return whole if cells.str.contains("[0-9]").any() else whole.cast(pl.Boolean)
