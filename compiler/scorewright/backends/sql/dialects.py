"""What differs between engines: how constants are spelt, how columns are read, and the limits."""

import math
import re
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal, TypeAlias

from sqlglot import exp

from scorewright.backends.sql.expressions import (
    Expression,
    call,
    case,
    cast,
    cast_as_spelt,
    joined,
    number,
)
from scorewright_runtime import InputError
from scorewright_runtime.ir.program import Label

Dialect: TypeAlias = Literal[
    "duckdb",
    "postgres",
    "sqlite",
    "spark",
    "mysql",
    "mariadb",
    "snowflake",
    "bigquery",
    "sqlserver",
]

# Whether a backslash escapes depends on a setting, editors change line ends, Spark fills in
# ${...}, and sqlglot turns a word that starts with __SQLGLOT into a line break.
_UNSAFE_IN_A_STRING = r"[\\\t\n\r]|\$(?=\{)|_(?=_SQLGLOT)"
_UNSAFE_IN_A_NAME = "__SQLGLOT"


class Syntax:
    """What most engines have in common. Each subclass states its differences."""

    title: str
    generator: str  # sqlglot's name for the dialect
    has_infinity = True  # and NaN
    max_query_length: float = math.inf  # in characters
    max_case_depth: float = math.inf
    max_layers = 300
    max_columns: float = math.inf
    max_name_bytes: float = math.inf
    max_name_parts = 3  # catalog.schema.table
    unsafe_in_a_name = re.compile(_UNSAFE_IN_A_NAME)
    unsafe_in_a_result = unsafe_in_a_name
    unsafe_in_a_string = re.compile(f"({_UNSAFE_IN_A_STRING})")
    first_index: int | None = 1  # None where there are no arrays
    least, greatest = "LEAST", "GREATEST"
    concatenation: type[exp.Binary] = exp.DPipe
    folds_only_ascii = False  # whether the case of other letters tells two names apart
    refuses_underflow = False  # whether a quotient that rounds to 0 is an error

    def constant(self, value: Label) -> Expression:
        if isinstance(value, bool):
            return exp.Boolean(this=value)
        if isinstance(value, str):
            return self.string(value)
        return number(value) if isinstance(value, int) else self.real(value)

    def string(self, text: str) -> Expression:
        """A text, joined from literals and the code of each character that none holds safely."""
        pieces = [
            self._character(ord(piece)) if position % 2 else self._literal(piece)
            for position, piece in enumerate(self.unsafe_in_a_string.split(text))
            if piece or not text
        ]
        return exp.Paren(this=joined(self.concatenation, pieces)) if len(pieces) > 1 else pieces[0]

    def category(self, text: str) -> Expression:
        """A constant to compare with the result of `read_string`."""
        return self.string(text)

    def real(self, value: float) -> Expression:
        # Without an exponent, a literal is a DECIMAL.
        digits = repr(value)
        return number(digits if "e" in digits else digits + "e0")

    def infinity(self) -> Expression:
        """A number that no other exceeds."""
        if not self.has_infinity:
            return self.real(sys.float_info.max)
        return cast(self.string("Infinity"), "DOUBLE")

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        """A column of any numeric type as the nearest float64."""
        if not may_be_boolean:
            return cast(column, "DOUBLE")
        # Text is the only type that both booleans and fractions can be cast to.
        flags = [(self.string("false"), number(0)), (self.string("true"), number(1))]
        return case(flags, cast(cast(column, "TEXT"), "DOUBLE"), cast(column.copy(), "TEXT"))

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
        return name.encode().lower() if self.folds_only_ascii else name.lower()

    def stored(self, name: str) -> str:
        """The name that the engine has for a column or table that a user calls `name`."""
        return name

    def nearest(self, value: float) -> float | None:
        """What stands for a number in a column of doubles."""
        if self.has_infinity or math.isfinite(value):
            return value
        return None if math.isnan(value) else math.copysign(sys.float_info.max, value)

    def literal_table(self, names: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        """A SELECT of one or more rows of constants. Names and constants are already spelt."""
        return f"SELECT * FROM (VALUES\n{_tuples(rows)}\n) AS cases ({', '.join(names)})"

    def too_large(self, need: str) -> InputError:
        return InputError(f"the model is too large for {self.title}: it needs {need}")

    def _literal(self, text: str) -> Expression:
        return exp.Literal.string(text)

    def _character(self, code: int) -> Expression:
        return exp.Chr(expressions=[number(code)])

    def _complaint(self, column: exp.Column) -> Expression:
        return self.string(f"column {column.name} holds text that is not a number")


class _DuckDB(Syntax):
    title = "DuckDB"
    generator = "duckdb"
    folds_only_ascii = True

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        # The direct cast of a wide DECIMAL can miss the nearest float64. And DuckDB settles
        # comparisons by a Parquet file's least and greatest value, which leave NaN out.
        parsed, direct = cast(cast(column.copy(), "TEXT"), "DOUBLE"), cast(column.copy(), "DOUBLE")
        branches = [
            (self._has_type(column, "DECIMAL%"), parsed),
            (call("ISNAN", direct), exp.Null()),
        ]
        return case(branches, direct.copy())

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
    generator = "postgres"
    max_columns = 1600
    max_name_bytes = 63
    refuses_underflow = True

    def real(self, value: float) -> Expression:
        return number(f"{value!r}::float8")  # even with an exponent, a literal is a NUMERIC

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        # Unlike MATERIALIZED, this stores no rows.
        return super().layer(passed, computed, step).offset(0, copy=False)

    def folded(self, name: str) -> object:
        return name.encode()[:63].decode(errors="ignore")


class _SQLite(Syntax):
    title = "SQLite"
    generator = "sqlite"
    max_columns = 2000
    max_name_parts = 2
    first_index = None
    least, greatest = "MIN", "MAX"
    folds_only_ascii = True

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

    def nearest(self, value: float) -> float | None:
        return None if math.isnan(value) else value

    def literal_table(self, names: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        columns = (f"column{position} AS {name}" for position, name in enumerate(names, 1))
        return f"SELECT {', '.join(columns)} FROM (VALUES\n{_tuples(rows)}\n)"

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        # Any column can hold text, which CAST would take for 0. A SELECT has no RAISE, but the
        # error for a bad JSON path quotes the path.
        is_number = exp.EQ(this=column.copy(), expression=cast_as_spelt(column.copy(), "NUMERIC"))
        is_text = exp.GT(this=call("LENGTH", column.copy()), expression=number(0))
        failure = call("JSON_EXTRACT", self.string("{}"), self._complaint(column))
        return case([(is_number, cast(column, "DOUBLE")), (is_text, failure)], exp.Null())

    def read_string(self, column: exp.Column, known: Iterable[str]) -> Expression:
        return exp.Collate(this=cast(column, "TEXT"), expression=exp.var("BINARY"))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        return super().layer(passed, computed, step).limit(-1, copy=False).offset(0, copy=False)


class _Spark(Syntax):
    title = "Spark"
    generator = "spark"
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


class _MySQL(Syntax):
    title = "MySQL"
    generator = "mysql"
    has_infinity = False
    max_layers = 60  # SELECTs nest to a depth of 63
    max_columns = 1000  # of a temporary table in InnoDB
    max_name_bytes = 64
    max_name_parts = 2
    unsafe_in_a_name = re.compile(_UNSAFE_IN_A_NAME + r"|[\U00010000-\U0010ffff]")
    unsafe_in_a_result = re.compile(r"\A\s|\s\Z")
    first_index = None
    row_keyword = "ROW"

    def string(self, text: str) -> Expression:
        # With its character set named, a literal does not depend on the connection's.
        if self.unsafe_in_a_string.search(text):
            return exp.Introducer(this="_utf8mb4", expression=number(f"X'{text.encode().hex()}'"))
        return exp.Introducer(this="_utf8mb4", expression=exp.Literal.string(text))

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        # CAST would take any text for 0. A SELECT has no SIGNAL, but an overflow is an error, and
        # its message names the column.
        is_numeric = exp.GT(this=call("COERCIBILITY", column.copy()), expression=number(4))
        pattern = self.string("^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)? *$")
        is_digits = exp.GT(
            this=call("REGEXP_INSTR", self._as_text(column.copy()), pattern), expression=number(0)
        )
        length = call("LENGTH", column.copy())
        failure = call("EXP", exp.Add(this=length.copy(), expression=number(1000)))
        branches = [
            (exp.Or(this=is_numeric, expression=is_digits), cast(column, "DOUBLE")),
            (exp.GT(this=length, expression=number(0)), failure),
        ]
        return case(branches, exp.Null())

    def read_string(self, column: exp.Column, known: Iterable[str]) -> Expression:
        # Even the _bin collations ignore blanks at the end.
        return cast(self._as_text(column), "BINARY")

    def is_text_among(self, column: exp.Column, texts: Iterable[str]) -> Expression:
        return exp.In(this=self.read_string(column, ()), expressions=[*map(self.string, texts)])

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        return super().layer(passed, computed, step).limit(2**63 - 1, copy=False)

    def literal_table(self, names: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        values = _tuples(rows, self.row_keyword)
        return f"WITH cases ({', '.join(names)}) AS (VALUES\n{values}\n) SELECT * FROM cases"

    def _as_text(self, column: exp.Column) -> Expression:
        return cast_as_spelt(column, "CHAR CHARACTER SET utf8mb4")


class _MariaDB(_MySQL):
    title = "MariaDB"
    max_columns = 2000
    row_keyword = ""


class _Snowflake(Syntax):
    title = "Snowflake"
    generator = "snowflake"
    max_name_bytes = 255
    # Its clients fill in &name, <% name %> and ${name}.
    unsafe_in_a_string = re.compile(f"({_UNSAFE_IN_A_STRING}|&|<(?=%))")
    first_index = None  # an array holds VARIANTs

    def real(self, value: float) -> Expression:
        return number(f"'{value!r}'::DOUBLE")  # even with an exponent, a literal is a NUMBER

    def infinity(self) -> Expression:
        return self.real(math.inf)

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        # Only as a VARIANT can a boolean be cast to a double.
        return cast(call("TO_VARIANT", column) if may_be_boolean else column, "DOUBLE")

    def read_string(self, column: exp.Column, known: Iterable[str]) -> Expression:
        return call("COLLATE", cast(column, "TEXT"), self.string("utf8"))

    def stored(self, name: str) -> str:
        return name.upper() if re.fullmatch("[A-Za-z_][A-Za-z0-9_$]*", name) else name

    def folded(self, name: str) -> object:
        return self.stored(name)


class _BigQuery(Syntax):
    title = "BigQuery"
    generator = "bigquery"
    max_query_length = 1_024_000
    max_columns = 10_000
    max_name_bytes = 300
    unsafe_in_a_name = re.compile(_UNSAFE_IN_A_NAME + r"""|[!"$()*,./;?@[\\\]^`{}~\t\n\r]""")
    first_index = 0

    def read_string(self, column: exp.Column, known: Iterable[str]) -> Expression:
        return call("COLLATE", cast(column, "TEXT"), self.string(""))

    def literal_table(self, names: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
        first = [f"{cell} AS {name}" for cell, name in zip(rows[0], names, strict=True)]
        return f"SELECT * FROM UNNEST([\n{_tuples([first, *rows[1:]], 'STRUCT')}\n])"


class _SqlServer(Syntax):
    title = "SQL Server"
    generator = "tsql"
    has_infinity = False
    max_columns = 1024
    max_case_depth = 10
    max_name_bytes = 128
    # sqlcmd fills in $(...), and ends a batch at a line that reads GO.
    unsafe_in_a_name = re.compile(_UNSAFE_IN_A_NAME + r"|[\n\r]|\$\(|\A#")
    unsafe_in_a_string = re.compile(rf"({_UNSAFE_IN_A_STRING}|\$(?=\())")
    first_index = None
    concatenation = exp.Add
    _END = "|"  # ends each text that is compared, since = ignores blanks at the end

    def constant(self, value: Label) -> Expression:
        if isinstance(value, bool):
            return cast(number(int(value)), "BOOLEAN")
        return super().constant(value)

    def _literal(self, text: str) -> Expression:
        return exp.National(this=text)

    def _character(self, code: int) -> Expression:
        return call("NCHAR", number(code))

    def category(self, text: str) -> Expression:
        return self.string(text + self._END)

    def real(self, value: float) -> Expression:
        if self.nearest(value) != value:
            raise InputError(f"{self.title} has no number as near to 0 as the model's {value!r}")
        return super().real(value)

    def nearest(self, value: float) -> float | None:
        if 0 < abs(value) < sys.float_info.min:
            return math.copysign(sys.float_info.min, value)
        return super().nearest(value)

    def read_number(self, column: exp.Column, may_be_boolean: bool) -> Expression:
        # CAST would take '' for 0.
        is_present = exp.NEQ(this=self._as_text(column.copy()), expression=self.string(""))
        return case([(is_present, cast(column, "DOUBLE"))], exp.Null())

    def read_string(self, column: exp.Column, known: Iterable[str]) -> Expression:
        ended = exp.Add(this=self._as_text(column), expression=self.string(self._END))
        return exp.Collate(this=exp.Paren(this=ended), expression=exp.var("Latin1_General_BIN2"))

    def layer(self, passed: list[Expression], computed: list[Expression], step: int) -> exp.Select:
        every_row = exp.Limit(expression=number(f"({2**63 - 1})"))
        return super().layer(passed, computed, step).limit(every_row, copy=False)

    def folded(self, name: str) -> object:
        return name.lower().rstrip(" ")

    def _as_text(self, column: exp.Column) -> Expression:
        return cast_as_spelt(column, "NVARCHAR(4000)")


def _tuples(rows: Sequence[Sequence[str]], keyword: str = "") -> str:
    return ",\n".join(f"    {keyword}({', '.join(row)})" for row in rows)


def _in_bytes_order(text: Expression) -> Expression:
    """Spark's text in a collation that overrules a column's, and the default of a view."""
    return exp.Collate(this=text, expression=exp.var("UTF8_BINARY"))


SYNTAX: dict[str, Syntax] = {
    "duckdb": _DuckDB(),
    "postgres": _PostgreSQL(),
    "sqlite": _SQLite(),
    "spark": _Spark(),
    "mysql": _MySQL(),
    "mariadb": _MariaDB(),
    "snowflake": _Snowflake(),
    "bigquery": _BigQuery(),
    "sqlserver": _SqlServer(),
}
