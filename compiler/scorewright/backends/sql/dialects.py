"""What differs between engines: how constants are spelt, how columns are read, and the limits."""

import math
import re
from typing import Literal, TypeAlias

from sqlglot import exp

from scorewright.backends.sql.trees import Expression, call, case, cast, joined, number
from scorewright_runtime.program import Label

Dialect: TypeAlias = Literal["duckdb", "postgres", "sqlite", "spark"]

# Whether a backslash escapes depends on a setting, editors change line ends, Spark fills in
# ${...}, and sqlglot turns a word that starts with __SQLGLOT into a line break.
_UNSAFE_IN_A_STRING = re.compile(r"([\\\t\n\r]|\$(?=\{)|_(?=_SQLGLOT))")
_UNSAFE_IN_A_NAME = "__SQLGLOT"


class Syntax:
    """What most engines have in common. Each subclass states its differences."""

    title: str
    most_layers = 300
    most_columns: float = math.inf
    longest_name: float = math.inf  # in bytes
    most_name_parts = 3  # catalog.schema.table
    unsafe_in_a_name = re.compile(_UNSAFE_IN_A_NAME)
    first_index: int | None = 1  # None where there are no arrays
    least, greatest = "LEAST", "GREATEST"

    def constant(self, value: Label) -> Expression:
        if isinstance(value, bool):
            return exp.Boolean(this=value)
        if isinstance(value, str):
            return _string(value)
        return number(value) if isinstance(value, int) else self.real(value)

    def real(self, value: float) -> Expression:
        # Without an exponent, a literal is a DECIMAL.
        digits = repr(value)
        return number(digits if "e" in digits else digits + "e0")

    def infinity(self) -> Expression:
        return cast(_string("Infinity"), "DOUBLE")

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        """A column of any numeric type as the nearest float64."""
        return cast(column, "DOUBLE")

    def read_string(self, column: exp.Column) -> Expression:
        """A column of any collation as text that equals only the same characters."""
        return exp.Collate(this=cast(column, "TEXT"), expression=exp.to_identifier("C", True))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        """A CTE whose `computed` columns the planner will not copy to each of their readers."""
        return exp.Select(expressions=[*passed, *computed])

    def result(self, passed: list[Expression], computed: list[Expression]) -> exp.Select:
        """The last SELECT, on whose columns a user may filter."""
        return exp.Select(expressions=[*passed, *computed])

    def folded(self, name: str) -> object:
        """Two names are one to the engine if this is equal for both."""
        return name.encode().lower()  # ASCII letters only


class _DuckDB(Syntax):
    title = "DuckDB"

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        # The direct cast of a wide DECIMAL can miss the nearest float64. The test is settled
        # once, when the query is planned.
        is_decimal = exp.Like(this=call("TYPEOF", column), expression=_string("DECIMAL%"))
        parsed = cast(cast(column.copy(), "TEXT"), "DOUBLE")
        return case([(is_decimal, parsed)], cast(column.copy(), "DOUBLE"))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        # Under a large LIMIT, DuckDB copies every expression down to the table, unless something
        # other than projections lies between. Unlike OFFSET 0, this fence keeps the scan parallel.
        one_row = call("UNNEST", exp.Array(expressions=[number(0)]))
        fence = [exp.Alias(this=one_row, alias=exp.to_identifier("_fence", True))] * (step == 1)
        return super().layer(passed, [*computed, *fence], step)


class _PostgreSQL(Syntax):
    title = "PostgreSQL"
    most_columns = 1600
    longest_name = 63

    def real(self, value: float) -> Expression:
        return number(f"{value!r}::float8")  # even with an exponent, a literal is a NUMERIC

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        if not may_be_boolean:
            return cast(column, "DOUBLE")
        # Text is the only type that both booleans and fractions can be cast to.
        flags = [(_string("false"), number(0)), (_string("true"), number(1))]
        return case(flags, cast(cast(column, "TEXT"), "DOUBLE"), cast(column.copy(), "TEXT"))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        # Unlike MATERIALIZED, this stores no rows.
        return super().layer(passed, computed, step).offset(0, copy=False)

    def folded(self, name: str) -> object:
        return name.encode()[:63].decode(errors="ignore")


class _SQLite(Syntax):
    title = "SQLite"
    most_columns = 2000
    most_name_parts = 2
    first_index = None
    least, greatest = "MIN", "MAX"

    def real(self, value: float) -> Expression:
        # Its parser can be one step off on fewer digits, and on the smallest numbers with any.
        if 0 < abs(value) < 2.0**-900:
            factors = [self.real(value * 2.0**600), self.real(2.0**-600)]
            return joined(exp.Mul, factors)
        digits = f"{value:.18g}"
        return number(digits if "." in digits or "e" in digits else digits + ".0")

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
        complaint = _string(f"column {column.name} holds text that is not a number")
        failure = call("JSON_EXTRACT", _string("{}"), complaint)
        return case([(is_number, cast(column, "DOUBLE")), (is_text, failure)], exp.Null())

    def read_string(self, column: exp.Column) -> Expression:
        return exp.Collate(this=cast(column, "TEXT"), expression=exp.var("BINARY"))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        return super().layer(passed, computed, step).limit(-1, copy=False).offset(0, copy=False)


class _Spark(Syntax):
    title = "Spark"
    most_layers = 72  # its analyser takes a pass or two for each, and stops at 100
    unsafe_in_a_name = re.compile(_UNSAFE_IN_A_NAME + r"|\$\{")
    first_index = 0

    def real(self, value: float) -> Expression:
        return number(f"{value!r}D")

    def read_string(self, column: exp.Column) -> Expression:
        return cast(column, "TEXT")  # which drops a collation

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        # Spark copies only expressions that turn out constant, so a few fences bound the growth.
        return super().layer(passed, computed, step) if step % 4 else self.result(passed, computed)

    def result(self, passed: list[Expression], computed: list[Expression]) -> exp.Select:
        # A filter is pushed down through every SELECT, by copying, but not through a generator.
        one_row = call("INLINE", call("ARRAY", call("STRUCT", *computed)))
        return exp.Select(expressions=[*passed, one_row])

    def folded(self, name: str) -> object:
        return name.lower()


SYNTAX: dict[str, Syntax] = {
    "duckdb": _DuckDB(),
    "postgres": _PostgreSQL(),
    "sqlite": _SQLite(),
    "spark": _Spark(),
}


def _string(text: str) -> Expression:
    pieces = [
        exp.Chr(expressions=[number(ord(piece))]) if position % 2 else exp.Literal.string(piece)
        for position, piece in enumerate(_UNSAFE_IN_A_STRING.split(text))
        if piece or not text
    ]
    return exp.Paren(this=joined(exp.DPipe, pieces)) if len(pieces) > 1 else pieces[0]
