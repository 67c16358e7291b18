"""Reads the columns of NumPy, pandas, polars and Arrow tables, without a copy where possible."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache, cached_property
from importlib.util import find_spec
from itertools import chain, count
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from scorewright_runtime.arrays import Array, Codes
from scorewright_runtime.cells import as_numbers, kind_of
from scorewright_runtime.errors import CellError, InputError
from scorewright_runtime.ir.nodes import MISSING
from scorewright_runtime.ir.program import ColumnKind, Program

if TYPE_CHECKING:
    import pyarrow as pa

    from scorewright_runtime.kernel.indexes import CategoryCoder

_NUMBER_TYPES = (np.dtype(np.float64), np.dtype(np.float32), np.dtype(np.int64))


class Frame:
    """One view of the tables that users have. Rows in messages count from 0.

    A table without column names gets `positional_names`, or else x0, x1 and so on.
    An `optional` column that is absent is read as missing values.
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
            names = _names_by_position(len(columns), None, ())
            # A frame's own labels 0, 1, 2 come before its order, if the model knows them.
            if not hasattr(table, "iloc") or set(names).isdisjoint(positional_names or ()):
                names = _names_by_position(len(columns), positional_names, optional)
            self._table = table = dict(zip(names, columns, strict=True))
        elif isinstance(table, list | tuple):
            self._table = table = {name: [row.get(name) for row in table] for name in names}
        self.names = names
        lengths = set(map(len, table.values())) if isinstance(table, Mapping) else {len(table)}
        if len(lengths) > 1:
            raise InputError(f"the columns differ in length: {sorted(lengths)}")
        self.rows = max(lengths, default=0)

    @classmethod
    def for_program(cls, program: Program, table: Any) -> "Frame":
        return cls(table, program.input_names, program.optional_inputs)

    def kind(self, name: str) -> ColumnKind:
        """What a column holds. Booleans are numbers, and so is a column of missing values."""
        if name not in self._kinds:  # of Python's objects, it takes a look at every cell
            cells = self._cells(name)
            is_numpy = isinstance(cells, np.ndarray)
            self._kinds[name] = kind_of(cells, name) if is_numpy else _arrow().kind_of(cells)
        return self._kinds[name]

    def is_categorical(self, name: str) -> bool:
        """Whether the table itself declares the column's values to be categories."""
        if _is_pandas_categorical(self._column(name)):
            return True
        cells = self._cells(name)
        return not isinstance(cells, np.ndarray) and _arrow().is_categorical(cells)

    def numbers(self, name: str) -> Array:
        """A column as float64, float32 or int64, with NaN for a missing value."""
        cells = self._cells(name)
        values = (as_numbers if isinstance(cells, np.ndarray) else _arrow().as_numbers)(cells, name)
        return values if _is_readable(values) else values.astype(np.float64)

    def strings(self, name: str) -> "pa.ChunkedArray":
        """A column as Arrow text, perhaps dictionary-encoded, with null where it is missing."""
        return _arrow().as_strings(self._cells(name), name)

    def codes(self, coder: "CategoryCoder") -> Codes:
        """The code of each cell of the coder's string column."""
        column = self._column(coder.column)
        if _is_pandas_categorical(column):
            try:
                of_categories = coder.codes(np.asarray(column.categories, dtype=object))
                return np.append(of_categories, np.uint16(MISSING)).take(column.codes)
            except CellError:
                pass  # which would name a category's number, and not a row
        cells = _as_cells(column, coder.column)
        return coder.codes(cells) if isinstance(cells, np.ndarray) else _arrow().codes(cells, coder)

    def only(self, name: str) -> "Frame":
        """A frame of one column, converted once so that it is cheap to read again."""
        column = self._column(name)
        cells = _as_cells(column, name)
        if not isinstance(cells, np.ndarray):
            return Frame({name: cells})
        if self.kind(name) == "string":
            return Frame({name: _arrow().as_strings(cells, name)})
        if _is_pandas_categorical(column):
            return Frame({name: column})
        return Frame({name: np.ascontiguousarray(as_numbers(cells, name))})

    def _cells(self, name: str) -> Any:
        return _as_cells(self._column(name), name)

    @cached_property
    def _kinds(self) -> dict[str, ColumnKind]:
        return {}

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.names, count()))

    def _column(self, name: str) -> Any:
        if name not in self._positions:
            if name in self._optional:
                return np.full(self.rows, np.nan)
            raise InputError(f"column {name!r} is missing")
        if len(self._positions) < len(self.names) and (copies := self.names.count(name)) > 1:
            raise InputError(f"there are {copies} columns named {name!r}")
        if self.matrix is not None:
            return self.matrix[:, self._positions[name]]
        if hasattr(type(self._table), "iloc"):
            return _pandas_column(self._table, self._positions[name])
        column = self._table[name]
        # Whatever is asked of a pandas series takes many times longer than of its values.
        return column.values if hasattr(type(column), "iloc") else column


def column_names(table: Any) -> list[str] | None:
    """A table's column names, or None if its columns are known only by position.

    A data frame's labels 0, 1, 2 are positions, and in another order they are x0, x1, x2.
    Other numbers are their digits, and the parts of a tuple are joined by `_`.
    """
    if isinstance(table, np.ndarray):
        return None
    if isinstance(table, list | tuple):
        if not (table and all(isinstance(row, Mapping) for row in table)):
            return None
        table = dict.fromkeys(chain.from_iterable(table))
    if hasattr(type(table), "column_names"):
        return table.column_names
    if hasattr(type(table), "columns") and not hasattr(table, "__len__"):
        raise InputError(f"a {type(table).__name__} has no rows in memory; collect it first")
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        return None
    labels = list(table) if isinstance(table, Mapping) else _labels(table)
    if set(map(type, labels)) == {str}:
        return labels
    others = [label for label in labels if not isinstance(label, str)]
    if not others:
        return list(map(str, labels))
    if len(others) < len(labels) or isinstance(table, Mapping):
        raise InputError(f"column names must be strings, but one is {others[0]!r}")
    positions = list(range(len(labels)))
    if all(isinstance(label, Integral) for label in labels) and sorted(labels) == positions:
        return None if labels == positions else [f"x{label}" for label in labels]
    return ["_".join(map(str, label)) if type(label) is tuple else str(label) for label in labels]


def only_row(table: Any, needed: Iterable[str]) -> dict[str, Any] | None:
    """The `needed` cells, if the table is a pandas or polars frame of one row that has them."""
    if type(table).__name__ != "DataFrame" or getattr(table, "shape", (0,))[0] != 1:
        return None
    if not hasattr(table, "iloc"):
        return table.row(0, named=True)
    positions = dict(zip(_labels(table), count()))
    if len(positions) < table.shape[1]:
        return None
    columns = (
        (name, _pandas_column(table, positions[name])) for name in needed if name in positions
    )
    return {
        name: cells.item(0) if type(cells) is np.ndarray else cells[0] for name, cells in columns
    }


def _labels(frame: Any) -> list[Any]:
    """A data frame's column labels. pandas would take a microsecond to yield each."""
    return np.asarray(frame.columns).tolist() if hasattr(frame, "iloc") else list(frame.columns)


def _pandas_column(frame: Any, position: int) -> Any:
    # Making a series takes longer than scoring a thousand of its cells.
    stored = getattr(frame, "_get_column_array", None)
    return stored(position) if stored else frame.iloc[:, position].array


def _as_cells(column: Any, name: str) -> Any:
    """A column as a NumPy vector or, if it is Arrow data, as a chunked array."""
    if type(column) is not np.ndarray:
        library, dtype = type(column).__module__.partition(".")[0], getattr(column, "dtype", None)
        if library == "polars":
            if str(dtype) in ("Int128", "UInt128"):  # which Arrow and NumPy lack
                column = column.cast(float)
            is_plain = column.dtype.is_float() or column.dtype.is_integer()
            if is_plain or not _has_pyarrow():
                return column.to_numpy()
        if library in ("polars", "pyarrow") or getattr(dtype, "storage", None) == "pyarrow":
            return _arrow().chunked(column)
        if isinstance(column, np.ma.MaskedArray):
            column = np.where(column.mask, np.array(None), column.data)
        elif library == "pandas" and getattr(dtype, "kind", "O") in "biuf":
            column = column.to_numpy(dtype=np.float64, na_value=np.nan)
        elif getattr(dtype, "tz", None):  # of which NumPy would make an object for each cell
            column = column.to_numpy(dtype=column.dtype.base)
        elif hasattr(column, "__array__"):
            column = np.asarray(column)
        else:
            column = np.fromiter(column, object, len(column))
    if column.ndim != 1:
        raise InputError(f"column {name!r} has {column.ndim} dimensions")
    return column


def _is_pandas_categorical(column: Any) -> bool:
    return type(column).__name__ == "Categorical"


@cache
def _has_pyarrow() -> bool:
    return find_spec("pyarrow") is not None


@cache
def _arrow() -> Any:
    from scorewright_runtime import arrow

    return arrow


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
