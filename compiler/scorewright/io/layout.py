"""Finds the table on a sheet or in a text: its header, and which rows below it are records."""

import re
from abc import abstractmethod
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from statistics import mode
from typing import NamedTuple

import polars as pl

from scorewright.io.categories import fold
from scorewright.io.source import Block, FileOptions, Source
from scorewright_runtime.errors import InputError

HEAD_ROWS = 100  # the header is looked for among this many rows
_IDENTIFIER_ROWS = 100_000  # and an identifier among this many

_TOTAL = r"(grand |sub[- ]?)?totals?\s*:?"
_NAMED_TOTAL = rf"(?i)^\s*{_TOTAL}(\s|$)|\s{_TOTAL}\s*$"  # also "Total 2024" and "North Total"


class Header(NamedTuple):
    """A row that may be the header."""

    known_names: int
    width: int
    row: int

    @property
    def likelihood(self) -> tuple[int, ...]:
        """Ranks separators. Decimal commas give more cells, but make a title of the header."""
        return self.known_names, self.width > 1, -self.row if self.width > 1 else 0, self.width


def find_header(head: Sequence[Sequence[str]], wanted: Sequence[str], given: int | None) -> Header:
    """Pass over titles: take the row with most `wanted` names, down to the first full row."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in head]
    rows = [row for row, count in enumerate(filled) if count and row + 1 >= (given or 0)]
    if not rows or (given and rows[0] + 1 != given):
        return Header(0, 0, 0)
    width = mode(len(head[row]) for row in reversed(rows))
    fullest = max(filled[row] for row in rows if len(head[row]) == width)
    # A column of row labels often has no name.
    last = next(row for row in rows if filled[row] + (not head[row][0]) >= fullest)
    keys = set(fold(wanted))
    known = {row: len(keys.intersection(fold(head[row]))) for row in rows if row <= last}
    best = rows[0] if given else max(known, key=lambda row: (known[row], 2 * filled[row] > fullest))
    return Header(known[best], min(width, len(head[best])), best + 1)


class Grid(Source):
    """A format of bare cells, among which people put titles, empty rows and totals."""

    has_types = False
    options: FileOptions

    @abstractmethod
    def _frames(self, numbers: Collection[int]) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        """All columns below the header, with the rows' numbers, in at least one frame.

        A line without any cell is left out. `NA` is null only in a row that holds something else.
        """

    def blocks(self, positions: Sequence[int], numbers: Collection[int] = ()) -> Iterator[Block]:
        for frame, rows in self._records(numbers):
            self._refuse_totals(frame, rows)
            yield Block([frame.to_series(position) for position in positions], rows)

    def cell_error(self, column: str, row: int, complaint: str) -> InputError:
        if row == self.header_row + 1 and self._has_second_header():
            return InputError(
                f"{self.path}: row {row} looks like a second header; delete it, or give "
                f"--header-row {row} if it has the columns' names"
            )
        return super().cell_error(column, row, complaint)

    def _take_header(self, head: Sequence[Sequence[str]], header: Header) -> None:
        """Set `header_row` and `names`, given the first rows and the likeliest header of them."""
        if not header.row:
            if given := self.options.header_row:
                raise InputError(f"{self.path}: row {given}, given as --header-row, is empty")
            raise InputError(f"{self.path} is empty: it has nothing in its first {HEAD_ROWS} rows")
        if self.options.no_header:
            self.names = self._names_by_position(len(head[header.row - 1]))
        else:
            self.header_row, self.names = header.row, list(head[header.row - 1])
        self._below_header = head[self.header_row :]

    def _names_by_position(self, width: int) -> list[str]:
        inputs = [c.name for c in self.options.program.inputs] if self.options.program else []
        if len(inputs) == width:
            return inputs
        names = [f"column{at:0{len(str(width - 1))}}" for at in range(width)]  # as in DuckDB
        if not set(inputs) <= set(names):
            raise InputError(
                f"{self.path} has {width} columns; with --no-header it must have the model's "
                f"{len(inputs)} inputs, in the order of the training file"
            )
        return names

    def _records(self, numbers: Collection[int]) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        """Leave out the empty rows at the end, and the others if they cannot be records."""
        waiting = pl.Series(dtype=pl.Int64)  # empty rows that no record has followed yet
        records, last_row = 0, self.header_row
        for frame, rows in self._frames(numbers):
            last_row = rows[-1] if len(rows) else last_row
            if (empty := empty_rows(frame)) is not None:
                waiting = pl.concat([waiting, rows.filter(empty)])
                frame, rows = frame.filter(~empty), rows.filter(~empty)
            followed = int((waiting < rows[-1]).sum()) if len(rows) else 0
            between, waiting = waiting[:followed], waiting[followed:]
            if followed and self._empty_row_is_record:
                rows = pl.concat([rows, between])
                frame = pl.concat([frame, frame.clear(followed)])[rows.arg_sort()]
                rows = rows.sort()
            records += len(rows)
            self.skipped_rows = last_row - self.header_row - records
            yield frame, rows

    @cached_property
    def _empty_row_is_record(self) -> bool:
        """It is none where all other rows have a target or an identifier."""
        if self.options.for_fitting:
            return False
        sample: list[pl.DataFrame] = []
        for frame, _ in self._frames(()):
            sample.append(frame if (empty := empty_rows(frame)) is None else frame.filter(~empty))
            if sum(map(len, sample)) >= _IDENTIFIER_ROWS:
                break
        program = self.options.program
        targets = set(fold([target.name for target in program.targets] if program else []))
        predictors = set(fold([column.name for column in program.used_inputs] if program else []))
        columns = pl.concat(sample).head(_IDENTIFIER_ROWS).iter_columns()
        return not any(
            name in targets or (name not in predictors and _is_identifier(cells))
            for name, cells in zip(fold(self.names), columns, strict=True)
            if not _is_empty(cells).any()
        )

    def _refuse_totals(self, frame: pl.DataFrame, rows: pl.Series) -> None:
        labels = frame.to_series()
        if labels.has_nulls():  # the label may stand further right
            texts = [column for column in frame[:, :3] if column.dtype == pl.String]
            labels = pl.select(pl.coalesce(texts)).to_series() if texts else labels
        if labels.dtype != pl.String or not labels.str.contains("(?i)total").any():
            return
        is_labelled = labels.str.contains(_NAMED_TOTAL).fill_null(False)
        for at in is_labelled.arg_true()[:2]:  # the first may sum up rows of an earlier block
            if _is_total(frame, labels, is_labelled, at):
                complaint = f"{labels[at]!r} sums up rows; delete it"
                raise InputError(f"{self.path}, row {rows[at]}: {complaint}")

    def _has_second_header(self) -> bool:
        """Whether the first row has words over every column of numbers, and they are several."""
        rows = [cells for cells in self._below_header if len(cells) == len(self.names)]
        tops = [
            top
            for top, *cells in zip(*rows, strict=True)
            if 2 * _as_numbers(pl.Series(cells, dtype=pl.String)).count() > len(cells)
        ]
        words = pl.Series([top for top in tops if top.strip()], dtype=pl.String)
        return len(words) > 1 and not words.str.contains(r"^\W*\d").any()

    def _advice(self, name: str) -> str:
        if self.options.no_header:
            return f"with --no-header they are named {self.names[0]} to {self.names[-1]}"
        for row, cells in enumerate(self._below_header[:2], self.header_row + 1):
            if fold([name])[0] in fold(cells):
                return f"row {row} has that name; if it is the header, give --header-row {row}"
        return super()._advice(name)


def empty_rows(frame: pl.DataFrame) -> pl.Series | None:
    """Mark the rows that hold nothing, if there are any. In a lone column they are values."""
    if frame.width == 1:
        return None
    empty = pl.Series([True])
    for column in frame.iter_columns():
        empty &= _is_empty(column)
        if not empty.any():
            return None
    return empty


def _is_total(frame: pl.DataFrame, labels: pl.Series, is_labelled: pl.Series, at: int) -> bool:
    """Tell a row of totals from a record of the category "Total" or the firm "Total Wine"."""
    label, others = labels[at].strip().lower(), labels.filter(~is_labelled)
    if re.fullmatch(_TOTAL, label):
        is_among_ids = len(others) > 1 and others.is_unique().all()
        is_only_at_end = len(others) == at == len(labels) - 1
        if is_among_ids or is_only_at_end or label.startswith(("grand", "sub")):
            return True
    start = is_labelled[:at].arg_true()[-1] + 1 if is_labelled[:at].any() else 0
    words, sums, lacks_a_cell = 0, [], False
    for column in frame.iter_columns():
        *parts, total = _as_numbers(column[start : at + 1])
        if (empty := _is_empty(column))[at]:
            lacks_a_cell |= not empty.filter(~is_labelled).any()
        elif total is None:
            words += 1
        else:
            parts = list(filter(None, parts))
            sums.append(len(parts) > 1 and abs(sum(parts) - total) <= 1e-6 * abs(total))
    return (lacks_a_cell and words == 1) or 2 * sum(sums) > len(sums)


def _is_identifier(cells: pl.Series) -> bool:
    numbers = _as_numbers(cells)
    return cells.is_unique().all() and not (numbers != numbers.floor()).any()


def _is_empty(cells: pl.Series) -> pl.Series:
    is_text = cells.dtype == pl.String
    return (cells.str.strip_chars() == "").fill_null(True) if is_text else cells.is_null()


def _as_numbers(cells: pl.Series) -> pl.Series:
    """The cells that are plain numbers, with either decimal mark, and null for the others."""
    if cells.dtype == pl.String:
        cells = cells.str.strip_chars().str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)
