"""Opens a table in any format, and reads it for fitting or for a model that exists.

For fitting, each column's type is worked out from all its rows. For a model, its kinds and
categories say what each cell means. A format's library is loaded when a file needs it.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from scorewright.io.categories import MISSING_MARKS, CategoryReader, fold, places_among, respellings
from scorewright.io.delimited import Delimited, packed_name
from scorewright.io.numbers import NumberReader, holds_numbers, is_scaled_by, narrow, tidy
from scorewright.io.source import NO_OPTIONS, Block, Data, FileOptions, FilePath, Source
from scorewright.ir.spellings import NULL_TEXTS, with_spellings
from scorewright_runtime.arrays import Floats
from scorewright_runtime.errors import CellError, InputError
from scorewright_runtime.ir.nodes import MAX_COLUMNS, Cut
from scorewright_runtime.ir.program import ColumnKind, Input, Label, Program

_PARQUET_SUFFIXES = (".parquet", ".pq")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_STATISTICAL_SUFFIXES = (".sas7bdat", ".xpt", ".sav", ".zsav", ".por", ".dta")
_OTHER_SUFFIXES = (
    *(".xls", ".xlsb", ".ods", ".json", ".jsonl", ".feather", ".arrow", ".orc", ".avro"),
    *(".rds", ".rda", ".rdata", ".pkl", ".7z", ".rar", ".tar", ".tgz"),
)
_NOT_TEXT = (*_PARQUET_SUFFIXES, *_WORKBOOK_SUFFIXES, *_STATISTICAL_SUFFIXES, *_OTHER_SUFFIXES)
_ADVICE = "; mend it, or read the column as categories with --kind {}=string"


def read_table(path: FilePath, **options: Any) -> pl.DataFrame:
    """Read a table as the commands do, with its types worked out and its numbers parsed.

    Categories stay exactly as they are spelt, as a data frame cannot tell a model that two
    spellings were joined. In a column of text, only empty cells and the marks that every model
    takes for a missing value, such as R's ``NA``, can become null. Give `build` the path itself
    to have spellings joined, and the model record how the file writes its numbers.

    Parameters
    ----------
    path : path
        A CSV, TSV, Parquet, xlsx, SAS, SPSS or Stata file, or a folder of Parquet files.
    **options
        What is not to be worked out from the file:

        - ``separator``: what stands between the cells of a CSV;
        - ``decimal``: the decimal mark, "." or ",";
        - ``encoding``: the text encoding, such as "cp1252";
        - ``sheet``: the sheet of an xlsx file;
        - ``header_row``: the row that names the columns, counted from 1;
        - ``no_header``: True if no row does;
        - ``kinds``: a dict that gives columns the kind "number" or "string".

    Returns
    -------
    polars.DataFrame
        A column for each named column of the file.

    Raises
    ------
    InputError
        If the file or one of its cells cannot be read. The message names the column and row.
    """
    kinds = options.pop("kinds", None)
    return read_as_written(path, FileOptions.of(**options), kinds)


def read_as_written(
    path: FilePath | Data, options: FileOptions, kinds: Mapping[str, ColumnKind] | None = None
) -> pl.DataFrame:
    """Every column of a table, with no spellings joined."""
    return TrainingFile(path, options, Columns(kinds=kinds or {}, respell=False)).whole()


def read_named_numbers(path: FilePath) -> pl.DataFrame:
    """A table of names, kept as they are written, and numbers. It need not have a header."""
    options, table = NO_OPTIONS, read_as_written(path, NO_OPTIONS)
    if holds_numbers(pl.Series(table.columns[1:], dtype=pl.String)):
        options = FileOptions(no_header=True)
        table = read_as_written(path, options)
    names = table.columns[:1]
    columns = Columns(names, names, kinds=dict.fromkeys(names, "string"), respell=False)
    return TrainingFile(path, options, columns).whole()


def as_data(given: Any) -> Data:
    """A path as a `Path`, and a data frame as an Arrow table."""
    if isinstance(given, str | os.PathLike):
        return Path(given)
    from scorewright.io.typed import as_arrow

    return as_arrow(given)


def open_source(path: Data, options: FileOptions, wanted: Sequence[str]) -> Source:
    """Open a local table. The `wanted` names help to find its sheet, separator and header."""
    if isinstance(path, pa.Table):
        from scorewright.io.typed import InMemory

        return InMemory(path, options)
    path = Path(path)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}")
    source = _open(path, options, wanted)
    if len(source.names) > MAX_COLUMNS:
        raise InputError(f"{path} is over the limit of {MAX_COLUMNS:,} columns")
    return source


def _open(path: Path, options: FileOptions, wanted: Sequence[str]) -> Source:
    suffix = path.suffix.lower()
    if path.is_dir() or suffix in _PARQUET_SUFFIXES:
        from scorewright.io.typed import Parquet, ParquetFolder

        return (ParquetFolder if path.is_dir() else Parquet)(path, options)
    if suffix in _STATISTICAL_SUFFIXES:
        from scorewright.io.typed import Statistical

        return Statistical(path, options)
    if suffix in _WORKBOOK_SUFFIXES:
        from scorewright.io.workbook import Workbook

        return Workbook(path, options, wanted)
    if suffix in _OTHER_SUFFIXES:
        raise InputError(f"{path}: save the table as CSV, TSV, Parquet or xlsx")
    if packed_name(path).lower().endswith(_NOT_TEXT):
        raise InputError(f"{path}: only text is read while compressed; unpack it first")
    return Delimited(path, options, wanted)


@dataclass(frozen=True)
class Columns:
    """What is asked of a file's columns. A `required` one is named as it was typed.

    Of those, the `filled` ones may have no missing value, and `weight` must hold weights.
    Without `respell`, nothing is done to a text that a program would have to record.
    """

    required: Sequence[str] = ()
    filled: Sequence[str] = ()
    weight: str | None = None
    ignore: Sequence[str] = ()
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)
    respell: bool = True

    def __post_init__(self) -> None:
        for name, kind in self.kinds.items():
            if kind not in ("number", "string"):
                raise InputError(f"the kind of {name!r} must be number or string, not {kind!r}")


class TrainingFile:
    """Every column but those to ignore. `cells` is 0 unless the file can be read in batches."""

    def __init__(self, path: Data, options: FileOptions, columns: Columns) -> None:
        options = replace(options, for_fitting=True)
        self.source = source = open_source(path, options, columns.required)
        self._columns, self.cells = columns, source.cells
        self._names = _column_names(source, columns.required, columns.ignore)
        kinds = {**columns.kinds, **dict.fromkeys(filter(None, [columns.weight]), "number")}
        self._kinds = dict(zip(source.find(list(kinds)), kinds.values(), strict=True))
        self._numbers = NumberReader(source, options.decimal, _ADVICE)
        self._respellings: dict[str, pl.DataFrame] = {}

    def whole(self) -> pl.DataFrame:
        return self._checked(self.source.whole(list(self._names)))

    def batches(self) -> Iterator[pl.DataFrame]:
        """Only for a format that holds types: other files' types depend on all their rows."""
        return map(self._checked, self.source.blocks(list(self._names)))

    @property
    def missing_texts(self) -> dict[str, tuple[str, ...]]:
        """For each column of text that has any, the marks that were read as missing values."""
        marks = {
            name: {text.strip() for text, new in changes.rows() if new is None} - {""}
            for name, changes in self._respellings.items()
        }
        return {name: tuple(sorted(own)) for name, own in marks.items() if own}

    def recorded_in(self, program: Program) -> Program:
        """A program that was fitted to these rows, with what was done to their cells."""
        read = {}
        for column in program.used_inputs:
            if column.kind == "number":
                read[column.name] = self._numbers.as_read(column.name)
            elif (changes := self._respellings.get(column.name)) is not None:
                missing = changes.filter(pl.col("new").is_null())["text"].sort()
                listed = changes.filter(pl.col("new").is_in(list(program.categories[column.name])))
                read[column.name] = Input(
                    column.name, "string", tuple(missing), tuple(listed.rows())
                )
        return with_spellings(program, read)

    def row_in_file(self, row: int) -> int:
        """The row of the file, counted from 1, that is at `row` in the whole table."""
        return self.source.whole([0]).rows[row]

    def _checked(self, block: Block) -> pl.DataFrame:
        source, table = self.source, self._typed(block)
        for name in self._columns.filled:
            source.refuse(table[name].is_null(), block.rows, "has no value")
        if self._columns.weight:
            source.require_weights(table[self._columns.weight], block.rows)
        return table

    def _typed(self, block: Block) -> pl.DataFrame:
        source, (cells, rows) = self.source, block
        if rows.is_empty():
            raise InputError(f"{source.path} has a header but no rows")
        table, numeric, texts = {}, {}, {}
        for (position, name), column in zip(self._names.items(), cells, strict=True):
            kind = self._kinds.get(position)
            is_untyped = column.dtype == pl.String and not source.has_types
            if not name:
                _require_empty(source, position, column, rows)
            elif kind == "number" or (kind is None and is_untyped and holds_numbers(column)):
                table[name] = numeric[name] = column
            elif kind == "string" and not is_untyped:
                table[name] = source.text(name, column)
            else:
                table[name] = column
                if is_untyped:
                    texts[name] = kind == "string"
        for name, numbers in self._numbers.read(numeric, rows).items():
            table[name] = _narrowed(numbers.fill_nan(None), numeric[name])
        of_numbers = {
            mark.strip() for name in numeric for mark in self._numbers.as_read(name).missing
        }
        has_blanks = any(column.has_nulls() for column in cells)
        for name, is_declared in texts.items():
            is_required = name in self._columns.required
            marks = [] if is_required else _missing_marks(table[name], of_numbers, has_blanks)
            table[name] = self._respelt(name, table[name], marks, keep_case=is_declared)
            if is_required and not is_declared:
                _refuse_missing_marks(source, name, table[name], rows)
        return pl.DataFrame(table)

    def _respelt(self, name: str, cells: pl.Series, marks: list[str], keep_case: bool) -> pl.Series:
        if not self._columns.respell:
            # A program with the category " NA" takes "NA" for that, and not for a missing value.
            texts = cells.unique()
            padded = texts.filter(texts != texts.str.strip_chars()).str.strip_chars()
            return cells.replace(["", *set(marks).intersection(NULL_TEXTS) - set(padded)], None)
        changes = self._respellings[name] = respellings(cells, marks, keep_case=keep_case)
        return cells.replace(changes["text"], changes["new"]) if len(changes) else cells


def _missing_marks(cells: pl.Series, of_numbers: set[str], has_blanks: bool) -> list[str]:
    """The texts by which the file's writer marked a missing value in a column of text.

    Those are the marks of its number columns. If it has none and no blank cell, a column's only
    mark is one too, but for `NA` among codes of two capitals, as it is among countries.
    """
    texts = cells.unique().drop_nulls().str.strip_chars().unique()
    marks = texts.filter(texts.is_in(MISSING_MARKS)).to_list()
    if of_numbers or has_blanks or "" in texts or len(marks) != 1:
        return [mark for mark in marks if mark in of_numbers]
    return [] if texts.str.contains("^[A-Z]{2}$").all() else marks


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


def _refuse_missing_marks(source: Source, name: str, cells: pl.Series, rows: pl.Series) -> None:
    """In a target, `NA` may be a missing value or a class. A wrong guess changes the model."""
    distinct = cells.unique().drop_nulls()
    marks = distinct.filter(tidy(distinct).is_null() & (fold(distinct) != "none"))
    if len(marks):
        first = cells.is_in(marks.implode()).arg_true()[0]
        complaint = f"{cells[first]!r} may be a missing value or a category{_ADVICE.format(name)}"
        raise source.cell_error(name, rows[first], complaint)


def _narrowed(numbers: pl.Series, cells: pl.Series) -> pl.Series:
    """Make booleans of true and false, and integers of whole numbers, as labels need."""
    whole = narrow(numbers)
    if cells.dtype != pl.String or whole.min() not in (0, 1) or whole.max() not in (0, 1):
        return whole
    return whole if cells.str.contains("[0-9]").any() else whole.cast(pl.Boolean)


class Batch(NamedTuple):
    """Consecutive rows: the model's `inputs`, the `cells` that they were read from, and others."""

    inputs: pl.DataFrame
    cells: pl.DataFrame
    kept: pl.DataFrame
    weights: Floats | None


class ScoringFile:
    """A file's columns as a program needs them, with those to `keep` and the weights."""

    def __init__(
        self,
        path: Data,
        program: Program,
        options: FileOptions = NO_OPTIONS,
        *,
        keep: Sequence[str] = (),
        weight: str | None = None,
    ) -> None:
        others = [*keep, *filter(None, [weight])]
        options = replace(options, program=program)
        self.source = open_source(path, options, [*(c.name for c in program.used_inputs), *others])
        self.positions = _positions(self.source, program)
        self._other_positions = self.source.find(others)
        self._program, self._keep, self._weight = program, keep, weight
        self._categories = {
            name: CategoryReader(
                program.input_named[name], list(map(str, program.categories[name]))
            )
            for name in self.positions
            if name in program.string_columns
        }
        self._numbers = NumberReader(self.source, options.decimal, trained=program.input_named)

    def batches(self, *, as_written: bool = False) -> Iterator[Batch]:
        """The rows in order, in at least one batch. `as_written` keeps numbers' cells as text."""
        source, program, weight = self.source, self._program, self._weight
        numbers = [name for name in self.positions if name not in self._categories]
        plain = {
            self.positions[column.name]
            for column in map(program.input_named.__getitem__, numbers)
            if not (as_written or column.unit == "%" or column.decimal == ",")
        }
        positions, unchecked = [*self.positions.values(), *self._other_positions], list(numbers)
        blocks = source.blocks(positions, plain - {*self._other_positions})
        for columns, rows in _read_ahead(blocks):
            cells = dict(zip(self.positions, columns, strict=False))
            inputs = cells | self._numbers.read({name: cells[name] for name in numbers}, rows)
            # Once for a column: the few rows of a later batch say nothing of the file's scale.
            for name in [name for name in unchecked if inputs[name].fill_nan(None).count()]:
                self._check_scale(program.input_named[name], cells[name], inputs[name])
                unchecked.remove(name)
            for name, reader in self._categories.items():
                inputs[name] = reader.read(source.text(name, cells[name]))
            absent = (column for column in program.used_inputs if column.name not in cells)
            inputs |= {column.name: _all_missing(column, len(rows)) for column in absent}
            kept, weights = dict(zip(self._keep, columns[len(cells) :], strict=False)), None
            if weight:
                weights = self._numbers.read({weight: columns[-1]}, rows)[weight].alias(weight)
                source.require_weights(weights, rows)
            # A frame without columns still has to say how many rows there are.
            frames = (
                pl.DataFrame(part or None, height=len(rows)) for part in (inputs, cells, kept)
            )
            yield Batch._make((*frames, None if weights is None else weights.to_numpy()))

    def whole(self, *, as_written: bool = False) -> Batch:
        *frames, weights = zip(*self.batches(as_written=as_written), strict=True)
        joined = (pl.concat(parts, how="vertical_relaxed") for parts in frames)
        return Batch._make((*joined, np.concatenate(weights) if self._weight else None))

    def notes(self) -> Iterator[str]:
        """What the user should know of the rows that were read."""
        if self.source.skipped_rows:
            yield f"passed over {self.source.skipped_rows:,} empty row(s)"
        for name, reader in self._categories.items():
            if reader.respelt:
                yield (
                    f"column {name!r} has a spelling that training never had in "
                    f"{reader.respelt:,} cell(s), which the exported files would not match"
                )
            if reader.unseen:
                yield (
                    f"column {name!r} has a category that the model does not list "
                    f"in {reader.unseen:,} row(s)"
                )

    def _check_scale(self, column: Input, cells: pl.Series, values: pl.Series) -> None:
        """Typed numbers have no unit, so only their size can show that they are percentages."""
        if column.unit == "%" and cells.dtype != pl.String:
            factor, complaint = 100.0, "had the unit % in training, so 52.4% must be 0.524"
        elif column.unit is None and self._numbers.units.get(column.name) == "%":
            factor, complaint = 0.01, "has the unit %, but in training 52.4% was 52.4"
        else:
            return
        nodes = (node for node in self._program.nodes if isinstance(node, Cut))
        cuts = [edge for node in nodes if node.column == column.name for edge in node.edges]
        if is_scaled_by(values, cuts, factor):
            raise InputError(f"{self.source.path}: column {column.name!r} {complaint}")


def read_labels(
    path: Data, column: str, classes: Sequence[Label], options: FileOptions = NO_OPTIONS
) -> pl.Series:
    """Read a target column as the given classes, with null for a missing value."""
    source, cells, rows = _column(path, column, options)
    known = pl.Series(classes)
    if known.dtype == pl.String:
        reader = CategoryReader(Input(column, "string"), known.to_list())
        labels = reader.read(source.text(column, cells))
        labels = labels.set(tidy(labels).is_null() & ~labels.is_in(known.implode()), None)
    else:
        labels = _as_numbers(source, cells, rows, options)
    unknown = (~labels.is_in(known.cast(labels.dtype).implode())).arg_true()
    if len(unknown):
        listed = ", ".join(map(repr, classes[:10]))
        complaint = f"{cells[unknown[0]]!r} is none of the model's classes ({listed})"
        raise source.cell_error(column, rows[unknown[0]], complaint)
    return labels.cast(known.dtype).alias(column)


def read_amounts(path: Data, column: str, options: FileOptions = NO_OPTIONS) -> pl.Series:
    """Read a column of numbers, with null for a missing value."""
    source, cells, rows = _column(path, column, options)
    return _as_numbers(source, cells, rows, options)


def read_cells(path: Data, column: str, options: FileOptions = NO_OPTIONS) -> pl.Series:
    """Read a column that no model knows: as numbers if it holds them, and else as it is."""
    source, cells, rows = _column(path, column, options)
    if cells.dtype == pl.String and not source.has_types and holds_numbers(cells):
        with suppress(InputError):  # as for dates, or codes such as 1A among 1 and 2
            return _narrowed(_as_numbers(source, cells, rows, options), cells)
    return cells


def _column(path: Data, name: str, options: FileOptions) -> tuple[Source, pl.Series, pl.Series]:
    """The open table, one column's cells under the given name, and their rows' numbers."""
    source = open_source(path, options, [name])
    [cells], rows = source.whole(source.find([name]))
    return source, cells.alias(name), rows


def _as_numbers(
    source: Source, cells: pl.Series, rows: pl.Series, options: FileOptions
) -> pl.Series:
    [numbers] = NumberReader(source, options.decimal).read({cells.name: cells}, rows).values()
    return numbers.fill_nan(None).alias(cells.name)


@contextmanager
def naming_the_row(path: Data, options: FileOptions = NO_OPTIONS) -> Iterator[None]:
    """Make an error about a cell that was read from a file say where in the file it lies."""
    try:
        yield
    except CellError as error:
        source = open_source(path, options, [error.column])
        row = source.whole([0]).rows[error.row]
        raise source.cell_error(error.column, row, error.complaint) from None


def has_column(path: Data, column: str, options: FileOptions = NO_OPTIONS) -> bool:
    return any(places_among(open_source(path, options, []).names, [column]))


def _read_ahead(blocks: Iterator[Block]) -> Iterator[Block]:
    """Read the next block while the caller works on this one."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = pool.submit(next, blocks, None)
            yield block


def _positions(source: Source, program: Program) -> dict[str, int]:
    """Where each of the model's columns stands, but for the optional ones that are absent."""
    used = [column.name for column in program.used_inputs]
    found = zip(used, places_among(source.names, used), strict=True)
    names = [name for name, places in found if places or name not in program.optional_inputs]
    positions = source.find(names)
    for position, name in zip(positions, names, strict=True):
        if source.names[position] != name and positions.count(position) > 1:
            raise InputError(f"{source.path} has no column {name!r}")
    return dict(zip(names, positions, strict=True))


def _all_missing(column: Input, rows: int) -> pl.Series:
    return pl.Series(dtype=pl.String if column.kind == "string" else pl.Float64).clear(rows)
