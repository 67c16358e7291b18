"""What differs between engines: how constants are spelt, how columns are read, and the limits."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal, TypeAlias

from sqlglot import exp

from scorewright.backends.sql.expressions import Expression, call, case, cast, joined, number
from scorewright_runtime.ir.program import Label

Dialect: TypeAlias = Literal["duckdb", "postgres", "sqlite", "spark"]

# Whether a backslash escapes depends on a setting, editors change line ends, Spark fills in
# ${...}, and sqlglot turns a word that starts with __SQLGLOT into a line break.
_UNSAFE_IN_A_STRING = r"[\\\t\n\r]|\$(?=\{)|_(?=_SQLGLOT)"
_UNSAFE_IN_A_NAME = "__SQLGLOT"


class Syntax:
    """What most engines have in common. Each subclass states its differences."""

    title: str
    max_layers = 300
    max_columns: float = math.inf
    max_name_bytes: float = math.inf  # in bytes
    max_name_parts = 3  # catalog.schema.table
    unsafe_in_a_name = re.compile(_UNSAFE_IN_A_NAME)
    unsafe_in_a_string = re.compile(f"({_UNSAFE_IN_A_STRING})")
    first_index: int | None = 1  # None where there are no arrays
    least, greatest = "LEAST", "GREATEST"
    refuses_underflow = False  # whether a quotient that rounds to 0 is an error

    def constant(self, value: Label) -> Expression:
        if isinstance(value, bool):
            return exp.Boolean(this=value)
        if isinstance(value, str):
            return self.string(value)
        return number(value) if isinstance(value, int) else self.real(value)

    def string(self, text: str) -> Expression:
        pieces = [
            exp.Chr(expressions=[number(ord(piece))]) if position % 2 else exp.Literal.string(piece)
            for position, piece in enumerate(self.unsafe_in_a_string.split(text))
            if piece or not text
        ]
        return exp.Paren(this=joined(exp.DPipe, pieces)) if len(pieces) > 1 else pieces[0]

    def category(self, text: str) -> Expression:
        """A constant to compare with the result of `read_string`."""
        return self.string(text)

    def real(self, value: float) -> Expression:
        # Without an exponent, a literal is a DECIMAL.
        digits = repr(value)
        return number(digits if "e" in digits else digits + "e0")

    def infinity(self) -> Expression:
        return cast(self.string("Infinity"), "DOUBLE")

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        """A column of any numeric type as the nearest float64."""
        return cast(column, "DOUBLE")

    def read_string(self, column: exp.Column, known: Iterable[str]) -> Expression:
        """A column of any collation as text that equals only the same characters."""
        return exp.Collate(this=cast(column, "TEXT"), expression=exp.to_identifier("C", True))

    def is_text_among(self, column: exp.Column, texts: Iterable[str]) -> Expression:
        """Whether a column of any type holds one of the texts."""
        return exp.In(this=cast(column, "TEXT"), expressions=list(map(self.string, texts)))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        """A CTE whose `computed` columns the planner will not copy to each of their readers."""
        return exp.Select(expressions=[*passed, *computed])

    def result(self, passed: list[Expression], computed: list[Expression]) -> exp.Select:
        """The last SELECT, on whose columns a user may filter."""
        return exp.Select(expressions=[*passed, *computed])

    def folded(self, name: str) -> object:
        """Two names are one to the engine if this is equal for both."""
        return name.encode().lower()  # ASCII letters only

    def _complaint(self, column: exp.Column) -> Expression:
        return self.string(f"column {column.name} holds text that is not a number")


class _DuckDB(Syntax):
    title = "DuckDB"

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        # The direct cast of a wide DECIMAL can miss the nearest float64. And DuckDB settles
        # comparisons by a Parquet file's least and greatest value, which leave NaN out.
        parsed, number = cast(cast(column.copy(), "TEXT"), "DOUBLE"), cast(column.copy(), "DOUBLE")
        branches = [
            (self._has_type(column, "DECIMAL%"), parsed),
            (call("ISNAN", number), exp.Null()),
        ]
        return case(branches, number.copy())

    def is_text_among(self, column: exp.Column, texts: Iterable[str]) -> Expression:
        is_text = self._has_type(column.copy(), "VARCHAR")
        return exp.And(this=is_text, expression=super().is_text_among(column, texts))

    def _has_type(self, column: exp.Column, pattern: str) -> Expression:
        """A test that is settled once, when the query is planned."""
        return exp.Like(this=call("TYPEOF", column), expression=self.string(pattern))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        # Under a large LIMIT, DuckDB copies every expression down to the table, unless something
        # other than projections lies between. Unlike OFFSET 0, this fence keeps the scan parallel.
        one_row = call("UNNEST", exp.Array(expressions=[number(0)]))
        fence = [exp.Alias(this=one_row, alias=exp.to_identifier("_fence", True))] * (step == 1)
        return super().layer(passed, [*computed, *fence], step)


class _PostgreSQL(Syntax):
    title = "PostgreSQL"
    max_columns = 1600
    max_name_bytes = 63
    refuses_underflow = True

    def real(self, value: float) -> Expression:
        return number(f"{value!r}::float8")  # even with an exponent, a literal is a NUMERIC

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        if not may_be_boolean:
            return cast(column, "DOUBLE")
        # Text is the only type that both booleans and fractions can be cast to.
        flags = [(self.string("false"), number(0)), (self.string("true"), number(1))]
        return case(flags, cast(cast(column, "TEXT"), "DOUBLE"), cast(column.copy(), "TEXT"))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        # Unlike MATERIALIZED, this stores no rows.
        return super().layer(passed, computed, step).offset(0, copy=False)

    def folded(self, name: str) -> object:
        return name.encode()[:63].decode(errors="ignore")


class _SQLite(Syntax):
    title = "SQLite"
    max_columns = 2000
    max_name_parts = 2
    first_index = None
    least, greatest = "MIN", "MAX"

    def real(self, value: float) -> Expression:
        """Whole numbers alone: how SQLite reads a fraction depends on the processor."""
        top, bottom = Decimal(repr(value)).as_integer_ratio()
        if max(abs(top), bottom) > 2**53:
            top, bottom = value.as_integer_ratio()
        elif bottom > 1:  # 0.25 reads better as 25 / 100 than as 1 / 4
            tens = 10 ** next(n for n in range(54) if 10**n % bottom == 0)
            if max(abs(scaled := top * (tens // bottom)), tens) <= 2**53:
                top, bottom = scaled, tens
        shift = max(abs(top).bit_length() - 53, 0)
        operator, scale = ("*", 1 << shift) if shift else ("/", bottom)
        if scale == 1 and abs(top) < 2**31:
            return number(repr(value))
        spelt = f"CAST({top >> shift} AS REAL)"
        while scale > 1:  # a power of two scales exactly, and any other scale is one step
            step = 2**52 if scale > 2**53 else scale
            spelt, scale = f"{spelt} {operator} {step}", scale // step
        return number(f"({spelt})")

    def infinity(self) -> Expression:
        return number("9e999")

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        # Any column can hold text, which CAST would take for 0. A SELECT has no RAISE, but the
        # error for a bad JSON path quotes the path.
        as_number = exp.Cast(
            this=column.copy(), to=exp.DataType(this=exp.DataType.Type.USERDEFINED, kind="NUMERIC")
        )
        is_number = exp.EQ(this=column.copy(), expression=as_number)
        is_text = exp.GT(this=call("LENGTH", column.copy()), expression=number(0))
        failure = call("JSON_EXTRACT", self.string("{}"), self._complaint(column))
        return case([(is_number, cast(column, "DOUBLE")), (is_text, failure)], exp.Null())

    def read_string(self, column: exp.Column, known: Iterable[str]) -> Expression:
        return exp.Collate(this=cast(column, "TEXT"), expression=exp.var("BINARY"))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        return super().layer(passed, computed, step).limit(-1, copy=False).offset(0, copy=False)


class _Spark(Syntax):
    title = "Spark"
    max_layers = 72  # its analyser takes a pass or two for each, and stops at 100
    unsafe_in_a_name = re.compile(_UNSAFE_IN_A_NAME + r"|\$\{")
    unsafe_in_a_string = re.compile(f"({_UNSAFE_IN_A_STRING}|')")  # a setting changes its escape
    first_index = 0

    def real(self, value: float) -> Expression:
        return number(f"{value!r}D")

    def read_string(self, column: exp.Column, known: Iterable[str]) -> Expression:
        # Spark pads a CHAR(n), and shows that type only by padding the constants compared with it.
        text = _in_bytes_order(cast(column.copy(), "TEXT"))
        trimmed = map(self.string, dict.fromkeys(text.rstrip(" ") for text in known))
        is_known = exp.In(this=column.copy(), expressions=list(map(_in_bytes_order, trimmed)))
        is_other = exp.NEQ(this=call("TYPEOF", column), expression=self.string("string"))
        return case([(is_other, text), (is_known, call("RTRIM", text.copy()))], text.copy())

    def category(self, text: str) -> Expression:
        return _in_bytes_order(self.string(text))

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        # Outside ANSI mode, CAST would take any text for a missing value.
        parsed = exp.TryCast(this=column, to=exp.DataType(this=exp.DataType.Type.DOUBLE))
        is_text = exp.NEQ(this=cast(column.copy(), "TEXT"), expression=self.string(""))
        failure = call("RAISE_ERROR", self._complaint(column))
        return call("COALESCE", parsed, case([(is_text, failure)], exp.Null()))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        # Spark copies only expressions that turn out constant, so a few fences bound the growth.
        return super().layer(passed, computed, step) if step % 4 else self.result(passed, computed)

    def result(self, passed: list[Expression], computed: list[Expression]) -> exp.Select:
        # A filter is pushed down through every SELECT, by copying, but not through a generator.
        one_row = call("INLINE", call("ARRAY", call("STRUCT", *computed)))
        return exp.Select(expressions=[*passed, one_row])

    def folded(self, name: str) -> object:
        return name.lower()


def _in_bytes_order(text: Expression) -> Expression:
    """Spark's text in a collation that overrules a column's, and the default of a view."""
    return exp.Collate(this=text, expression=exp.var("UTF8_BINARY"))


SYNTAX: dict[str, Syntax] = {
    "duckdb": _DuckDB(),
    "postgres": _PostgreSQL(),
    "sqlite": _SQLite(),
    "spark": _Spark(),
}
