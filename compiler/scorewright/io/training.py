"""Reads a whole table for fitting, with each column's type worked out from all its rows."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from scorewright.io.formats import open_source
from scorewright.io.levels import MISSING_MARKS, fold, respellings
from scorewright.io.numbers import NumberReader, holds_numbers, narrow, tidy
from scorewright.io.source import Block, FileOptions, FilePath, Source
from scorewright.ir.spellings import with_spellings
from scorewright_runtime.errors import InputError
from scorewright_runtime.ir.program import ColumnKind, Input, Program

_ADVICE = "; mend it, or read the column as levels with --kind {}=string"


@dataclass(frozen=True)
class Columns:
    """What is asked of a file's columns. A `required` one is named as it was typed.

    Of those, the `filled` ones may have no gap, and `weight` must hold weights.
    """

    required: Sequence[str] = ()
    filled: Sequence[str] = ()
    weight: str | None = None
    ignore: Sequence[str] = ()
    kinds: Mapping[str, ColumnKind] = field(default_factory=dict)


class TrainingFile:
    """Every column but those to ignore. `cells` is 0 unless the file can be read in batches."""

    def __init__(self, path: FilePath, options: FileOptions, columns: Columns) -> None:
        options = replace(options, for_fitting=True)
        self._source = source = open_source(path, options, columns.required)
        self._columns, self.cells = columns, source.cells
        self._names = _column_names(source, columns.required, columns.ignore)
        kinds = {**columns.kinds, **dict.fromkeys(filter(None, [columns.weight]), "number")}
        self._kinds = dict(zip(source.find(list(kinds)), kinds.values(), strict=True))
        self._numbers = NumberReader(source, options.decimal, _ADVICE)
        self._respellings: dict[str, pl.DataFrame] = {}

    def whole(self) -> pl.DataFrame:
        return self._checked(self._source.whole(list(self._names)))

    def batches(self) -> Iterator[pl.DataFrame]:
        """Only for a format that holds types: other files' types depend on all their rows."""
        return map(self._checked, self._source.blocks(list(self._names)))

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
        return self._source.whole([0]).rows[row]

    def _checked(self, block: Block) -> pl.DataFrame:
        source, table = self._source, self._typed(block)
        for name in self._columns.filled:
            source.refuse(table[name].is_null(), block.rows, "has no value")
        if self._columns.weight:
            source.require_weights(table[self._columns.weight], block.rows)
        return table

    def _typed(self, block: Block) -> pl.DataFrame:
        source, (cells, rows) = self._source, block
        if rows.is_empty():
            raise InputError(f"{source.path} has a header but no rows")
        table, numeric, texts = {}, {}, dict[str, str | None]()
        for (position, name), column in zip(self._names.items(), cells, strict=True):
            kind, is_required = self._kinds.get(position), name in self._columns.required
            is_text = column.dtype == pl.String
            is_untyped = is_text and not source.has_types
            if not name:
                _require_empty(source, position, column, rows)
            elif kind == "number" or (kind is None and is_untyped and holds_numbers(column)):
                table[name] = numeric[name] = column
            elif kind == "string" and not is_untyped:
                table[name] = source.text(name, column)
            else:
                table[name] = column
                texts |= {name: kind} if is_untyped else {}
        for name, numbers in self._numbers.read(numeric, rows).items():
            table[name] = _narrowed(numbers.fill_nan(None), numeric[name])
        of_numbers = {
            mark.strip() for name in numeric for mark in self._numbers.as_read(name).missing
        }
        has_blanks = any(column.has_nulls() for column in cells)
        for name, kind in texts.items():
            is_required = name in self._columns.required
            marks = [] if is_required else _missing_marks(table[name], of_numbers, has_blanks)
            changes = self._respellings[name] = respellings(
                table[name], marks, keep_case=bool(kind)
            )
            if len(changes):
                table[name] = table[name].replace(changes["text"], changes["new"])
            if is_required and not kind:
                _refuse_gap_marks(source, name, table[name], rows)
        return pl.DataFrame(table)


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
