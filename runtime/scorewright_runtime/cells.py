"""Reads single cells and NumPy columns as numbers or as text. Nothing is cleaned or guessed."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from numbers import Real
from typing import TypeVar

import numpy as np

from scorewright_runtime.arrays import Array
from scorewright_runtime.errors import CellError, InputError
from scorewright_runtime.ir.program import ColumnKind

Converted = TypeVar("Converted")

_NUMBERS = (Real, Decimal, np.bool_)
_PLAIN_NUMBERS = {bool, int, float, np.float64, type(None)}


def is_missing_value(value: object) -> bool:
    """Whether a cell is a missing value: None, NaN or pandas' NA."""
    return (
        value is None
        or (isinstance(value, Real | Decimal) and value != value)
        or type(value).__name__ == "NAType"
    )


def as_number(value: object) -> float:
    """A cell as a float, with NaN for a missing value."""
    if is_missing_value(value):
        return np.nan
    try:
        if isinstance(value, _NUMBERS):
            return float(value)
    except OverflowError:
        pass
    raise InputError(f"{value!r} is not a number")


def as_text(value: object) -> str | None:
    """A cell as text, with None for a missing value. Bytes are UTF-8.

    An interval from `pandas.cut` is the text that it prints as.
    """
    if is_missing_value(value):
        return None
    try:
        if isinstance(value, str | bytes):
            return (value.encode() if isinstance(value, str) else value).decode()
    except UnicodeError:
        raise InputError(f"{value!r} is not a string in UTF-8") from None
    if type(value).__name__ == "Interval":
        return str(value)
    raise InputError(f"{value!r} is not a string")


def converted(
    convert: Callable[[object], Converted], cells: Iterable[object], column: str
) -> list[Converted]:
    """Convert each cell, and name the row of the first one that is refused."""
    results: list[Converted] = []
    try:
        results.extend(map(convert, cells))
    except InputError as error:
        raise CellError(column, len(results), str(error)) from None
    return results


def as_numbers(cells: Array, column: str) -> Array:
    """A column of any type as numbers, with NaN for a missing value."""
    if cells.dtype.kind in "biuf":
        return cells
    if cells.dtype == object and set(map(type, cells)) <= _PLAIN_NUMBERS:
        try:
            return cells.astype(np.float64)
        except OverflowError:
            pass
    # One word makes a library read a whole column as text, so the error names that word.
    if cells.dtype.kind in "OUT":
        converted(_require_number_or_digits, cells.tolist(), column)
    return np.array(converted(as_number, cells.astype(str) if _is_time(cells) else cells, column))


def kind_of(cells: Array, column: str) -> ColumnKind:
    """What a column holds. A mixture of numbers and text is refused."""
    if cells.dtype != object:
        return "number" if cells.dtype.kind in "biuf" else _kind_of_type(cells.dtype.type)
    kinds = set(map(_kind_of_type, set(map(type, cells.tolist()))))
    first = next((cell for cell in cells if not is_missing_value(cell)), None)
    if "other" in kinds or first is None:
        return "other" if first is not None else "number"
    kind = _kind_of_type(type(first))
    if len(kinds) > 1 and (kind == "number" or not all(map(_is_text_or_missing, set(cells)))):
        converted(as_number if kind == "number" else as_text, cells, column)
    return kind


def _kind_of_type(cell_type: type) -> ColumnKind:
    if issubclass(cell_type, str | bytes) or cell_type.__name__ == "Interval":
        return "string"
    is_missing = cell_type.__name__ in ("NoneType", "NAType")
    is_number = not issubclass(cell_type, np.timedelta64) and issubclass(cell_type, _NUMBERS)
    return "number" if is_missing or is_number else "other"


def _is_text_or_missing(cell: object) -> bool:
    return isinstance(cell, str) or is_missing_value(cell)


def _is_time(cells: Array) -> bool:
    return cells.dtype.kind in "mM"


def _require_number_or_digits(cell: object) -> float:
    try:
        return float(cell) if isinstance(cell, str) else as_number(cell)
    except ValueError:
        raise InputError(f"{cell!r} is not a number") from None
