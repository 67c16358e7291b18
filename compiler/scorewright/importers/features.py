"""What an estimator sees of a raw column, after any transforms in front of it."""

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from scorewright_runtime import InputError
from scorewright_runtime.arrays import Array, Flags, Floats, Integers
from scorewright_runtime.cells import as_text, is_missing_value

Transform: TypeAlias = Callable[[Array], Array]


def _unchanged(values: Array) -> Array:
    return values


def is_missing(values: Array) -> Flags:
    """Where a column of numbers or of objects holds NaN."""
    return values != values


@dataclass(frozen=True, eq=False)
class Feature:
    """A function of one raw column. Each method gives the feature after one more transform.

    `values` is the function, on float64s or on an object array of texts, with NaN for missing.
    It may jump at the raw `edges` and `categories`. Between them it is constant, or else follows
    `rising`, which never falls. `line` is the origin and run of `rising`, if it is straight and
    nothing jumps. Each of `refusals` flags raw values on which the source raises an error.

    The source may hold the values in a sparse matrix, or as float32. `declared` are the categories
    of the column if pandas held it as categorical.
    """

    column: str
    values: Transform = _unchanged
    rising: Transform | None = _unchanged
    line: tuple[float, float] | None = (0.0, 1.0)
    edges: tuple[float, ...] = ()
    categories: tuple[str | float | None, ...] = ()  # with None, if that stood for missing
    refusals: tuple[Transform, ...] = ()
    is_sparse: bool = False
    is_float32: bool = False
    declared: tuple[Any, ...] = ()

    @property
    def is_raw(self) -> bool:
        return self.values is _unchanged

    @property
    def has_texts(self) -> bool:
        """Whether the values are known to be texts, as one stands in for a missing value."""
        return isinstance(self.values(np.array([math.nan]))[0], str)

    def raw_edges(self, edges: ArrayLike) -> Floats:
        """The raw values at which the feature reaches each edge, where it does so by rising."""
        wanted = np.asarray(edges, dtype=np.float64)
        wanted = wanted[np.isfinite(wanted)]
        if self.rising is None:
            return wanted[:0]
        return wanted if self.rising is _unchanged else _least_reaching(self.rising, wanted)

    def mapped(self, function: Transform) -> Self:
        """Any function of the values. The caller answers for where it jumps."""
        return replace(self, values=lambda raw: function(self.values(raw)))

    def minus(self, number: float) -> Self:
        return self._raised(lambda values: values - number, (number, 1.0))

    def times(self, factor: float) -> Self:
        return self._raised(lambda values: values * factor, (0.0, 1 / factor))

    def over(self, divisor: float) -> Self:
        return self._raised(lambda values: values / divisor, (0.0, divisor))

    def clipped(self, low: float, high: float) -> Self:
        return self._raised(lambda values: np.clip(values, low, high), None)

    def filled(self, value: object) -> Self:
        """With a value in place of a missing one."""

        def fill(values: Array) -> Array:
            filled = values.astype(object if isinstance(value, str) else values.dtype)
            filled[is_missing(values)] = value
            return filled

        return self.mapped(fill)

    def missing_between(self, low: float, high: float) -> Self:
        """With the values `low <= x < high` taken for missing."""
        blanked = self.mapped(lambda x: np.where((low <= x) & (x < high), np.nan, x))
        return replace(blanked, edges=(*self.edges, *self.raw_edges([low, high])), line=None)

    def replacing(self, old: str | float, new: float) -> Self:
        """With one value in place of another."""

        def put(values: Array) -> Array:
            return np.where(values == old, np.array(new, dtype=values.dtype), values)

        return replace(self._singling_out([old]).mapped(put), line=None)

    def stepping(self, function: Transform, edges: ArrayLike, categories: Iterable[Any]) -> Self:
        """Through a function that changes only at `edges`, and on each of `categories`."""
        cut = replace(self, edges=(*self.edges, *self.raw_edges(edges)))
        return cut._singling_out(categories).mapped(function).constant()

    def binned(self, edges: ArrayLike) -> Self:
        """The number of `edges` at or below the value. Missing stays missing."""
        rising = np.asarray(edges, dtype=np.float64)
        return self.stepping(
            lambda x: np.where(is_missing(x), np.nan, rising.searchsorted(x, "right")), rising, ()
        )

    def coded(self, categories: Iterable[Any], unseen: float = math.nan) -> Self:
        """Each category's position. A missing value that is not among them stays missing."""
        given = list(categories)
        listed = list(map(self._category, given))
        positions = {category: at for at, category in enumerate(listed) if category is not None}
        missing = listed.index(None) if None in listed else math.nan
        has_none = any(category is None for category in given)
        is_filled = not is_missing(self.values(np.array([math.nan])))[0]
        if listed.count(None) > 1 or (has_none and is_filled):
            what = f"column {self.column!r}, in which None is not the missing value"
            raise InputError(f"cannot convert {what}; fit to a table with NaN in its place")

        def code(values: Array) -> Array:
            found = (missing if v != v else positions.get(v, unseen) for v in values.tolist())
            return np.fromiter(found, np.float64, len(values))

        coded = self.stepping(code, (), positions)
        return replace(coded, categories=(*coded.categories, None)) if has_none else coded

    def looked_up(self, table: ArrayLike, missing: float = math.nan) -> Self:
        """The entry of a table at the position that `binned` or `coded` gave."""
        entries = np.append(np.asarray(table, dtype=np.float64), missing)
        return self.mapped(lambda at: entries[np.nan_to_num(at, nan=-1).astype(np.int64)])

    def constant(self) -> Self:
        """Declared to be constant between its jumps."""
        return replace(self, rising=None, line=None)

    def refusing(self, test: Transform) -> Self:
        """With the source raising an error on the values that `test` flags."""
        return replace(self, refusals=(*self.refusals, lambda raw: test(self.values(raw))))

    def within_float32(self) -> Self:
        """With the source refusing numbers that are infinite as float32."""
        return self.refusing(lambda values: np.abs(values) > np.finfo(np.float32).max)

    def _raised(self, function: Transform, line: tuple[float, float] | None) -> Self:
        """Through a function that never falls. `line` is its origin and run, if it is straight."""
        if (inner := self.rising) is None:
            return self.mapped(function)
        if line and self.line:
            line = (self.line[0] + line[0] * self.line[1], self.line[1] * line[1])
        return replace(
            self.mapped(function), rising=lambda raw: function(inner(raw)), line=self.line and line
        )

    def _category(self, value: Any) -> str | float | None:
        if is_missing_value(value):
            return None
        if isinstance(value, Real | np.bool_):
            if float(value) != value:
                raise InputError(f"column {self.column!r} has a category that no float64 holds")
            return float(value) + 0.0
        try:
            return as_text(value)
        except InputError:
            kind = type(value).__name__
            raise InputError(f"column {self.column!r} has categories of type {kind}") from None

    def _singling_out(self, categories: Iterable[Any]) -> Self:
        values = [value for value in map(self._category, categories) if value is not None]
        if self.rising is _unchanged:
            return replace(self, categories=(*self.categories, *values))
        numbers = [value for value in values if not isinstance(value, str)]
        around = self.raw_edges([*numbers, *np.nextafter(numbers, np.inf)])
        return replace(self, edges=(*self.edges, *around))


def float32_edges(thresholds: ArrayLike) -> Floats:
    """For each float32 t, the edge at which `x < edge` says the same as `float32(x) < t`.

    >>> float32_edges([1.0]).item() == 1 - 2.0**-25
    True
    """
    with np.errstate(over="ignore", invalid="ignore"):
        above = np.asarray(thresholds, dtype=np.float32)
        below = np.nextafter(above, np.float32(-np.inf))
        middle = (above.astype(np.float64) + below) / 2
        return np.where(middle.astype(np.float32) < above, np.nextafter(middle, np.inf), middle)


def _least_reaching(rising: Transform, edges: Floats) -> Floats:
    """The least float64 at which a function reaches each edge. Algebra would miss it by a bit."""
    largest = np.float64(sys.float_info.max).view(np.int64)

    def number(rank: Integers) -> Floats:
        return np.copysign(np.abs(rank).view(np.float64), rank)

    low, high = np.full(len(edges), -largest), np.full(len(edges), largest)
    with np.errstate(all="ignore"):
        is_crossed = (rising(number(low)) < edges) & (rising(number(high)) >= edges)
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            reaches = rising(number(middle)) >= edges
            low, high = np.where(reaches, low, middle), np.where(reaches, middle, high)
    return number(high)[is_crossed]
