"""Reads the columns of NumPy, pandas, polars and Arrow tables, without a copy where possible."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from scorewright_runtime.arrays import Array
from scorewright_runtime.conversion import as_arrow, as_numbers, is_gap, kind_of, of_kind
from scorewright_runtime.errors import InputError
from scorewright_runtime.program import ColumnKind, Program

_NUMBER_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64))


class Frame:
    """One view of the tables that users have. Rows in messages count from 0.

    A table without column names gets `positional_names`, or else x0, x1 and so on.
    An `optional` column that is absent is read as gaps.
    `matrix` is the table itself, if that is an array whose cells the kernel can read.
    """

    def __init__(
        self,
        table: Any,
        positional_names: list[str] | None = None,
        optional: Collection[str] = (),
    ) -> None:
        self._table, self._optional = table, optional
        self.matrix: Array | None = None
        if type(table) is np.ndarray and table.ndim == 2 and _is_readable(table):
            self.matrix, self.rows = table, len(table)
            self.names = _names_by_position(table.shape[1], positional_names, optional)
            return
        names = column_names(table)
        if names is None:
            columns = _unnamed_columns(table)
            names = _names_by_position(len(columns), positional_names, optional)
            self._table = table = dict(zip(names, columns, strict=True))
        self.names = names
        lengths = set(map(len, table.values())) if isinstance(table, Mapping) else {len(table)}
        if len(lengths) > 1:
            raise InputError(f"the columns differ in length: {sorted(lengths)}")
        self.rows = max(lengths, default=0)

    @classmethod
    def for_program(cls, program: Program, table: Any) -> "Frame":
        return cls(table, program.input_names, program.optional_inputs)

    def kind(self, name: str) -> ColumnKind:
        """What a column holds. Booleans are numbers, and so is a column of nothing but gaps."""
        column = self._column(name)
        if _is_plain_numbers(column):
            return "number"
        try:
            return kind_of(as_arrow(column, name).type)
        except InputError:
            if all(is_gap(value) or isinstance(value, str | Real | Decimal) for value in column):
                raise
            return "other"

    def is_categorical(self, name: str) -> bool:
        """Whether the table itself declares the column's values to be categories."""
        column = self._column(name)
        return not _is_plain_numbers(column) and pa.types.is_dictionary(as_arrow(column, name).type)

    def numbers(self, name: str) -> Array:
        """A column as float64, float32 or int64, with NaN for a gap."""
        column = self._column(name)
        values = (
            np.asarray(column)
            if _is_plain_numbers(column)
            else as_numbers(as_arrow(column, name), name)
        )
        return values if _is_readable(values) else values.astype(np.float64)

    def strings(self, name: str) -> pa.ChunkedArray:
        """A column as Arrow text, which may be dictionary-encoded, with null for a gap."""
        return of_kind(as_arrow(self._column(name), name), "string", name)

    def only(self, name: str) -> "Frame":
        """A frame of one column, converted once so that it is cheap to read again."""
        column = self._column(name)
        if _is_plain_numbers(column):
            return Frame({name: np.ascontiguousarray(column)})
        return Frame({name: as_arrow(column, name)})

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def _column(self, name: str) -> Any:
        if name not in self._positions:
            if name in self._optional:
                return np.full(self.rows, np.nan)
            raise InputError(f"column {name!r} is missing")
        if len(self._positions) < len(self.names) and (copies := self.names.count(name)) > 1:
            raise InputError(f"there are {copies} columns named {name!r}")
        if self.matrix is not None:
            return self.matrix[:, self._positions[name]]
        column = self._table[name]
        # Whatever is asked of a pandas series takes many times longer than of its values.
        return column.values if hasattr(type(column), "iloc") else column


def column_names(table: Any) -> list[str] | None:
    """A table's column names, or None if its columns are known only by position."""
    if isinstance(table, np.ndarray):
        return None
    if isinstance(table, pa.Table | pa.RecordBatch):
        return table.column_names
    if hasattr(type(table), "columns") and not hasattr(table, "__len__"):
        raise InputError(f"a {type(table).__name__} has no rows in memory; collect it first")
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        return None
    names = list(table if isinstance(table, Mapping) else table.columns)
    unnamed = [name for name in names if not isinstance(name, str)]
    if unnamed and (len(unnamed) < len(names) or isinstance(table, Mapping)):
        raise InputError(f"column names must be strings, but one is {unnamed[0]!r}")
    return None if unnamed else list(map(str, names))


def _unnamed_columns(table: Any) -> list[Any]:
    if hasattr(table, "iloc") and table.ndim == 2:
        return [column for _, column in table.items()]
    # Left to itself, NumPy would turn the numbers of a mixed list into strings.
    matrix = np.asarray(table, dtype=object if isinstance(table, list | tuple) else None)
    if matrix.ndim != 2:
        raise InputError(f"expected a table of rows and columns, not {type(table).__name__}")
    if np.ma.is_masked(table):
        matrix = np.where(table.mask, np.nan, matrix.astype(object))
    return list(matrix.T)


def _names_by_position(width: int, names: list[str] | None, optional: Collection[str]) -> list[str]:
    if names is None:
        return [f"x{position}" for position in range(width)]
    if len(names) == width:
        return names
    if len(names) < width or not all(name in optional for name in names[width:]):
        raise InputError(f"a table without names needs {len(names)} columns, not {width}")
    return names[:width]


def _is_readable(numbers: Array) -> bool:
    return numbers.dtype in _NUMBER_TYPES and numbers.flags.aligned


def _is_plain_numbers(column: Any) -> bool:
    dtype = getattr(column, "dtype", None)
    plain = isinstance(dtype, np.dtype) and dtype.kind in "biuf" and column.ndim == 1
    return plain and not isinstance(column, np.ma.MaskedArray)
