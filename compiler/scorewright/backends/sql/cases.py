"""Rows written into a query as constants, so that a database scores them without any table."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from sqlglot import Dialect, exp

from scorewright.backends.columns import type_of
from scorewright.backends.sql.dialects import Syntax
from scorewright.backends.sql.expressions import Expression, case, cast, identifier, joined, number
from scorewright.backends.sql.layers import reference
from scorewright_runtime import Model
from scorewright_runtime.ir.nodes import Namespace
from scorewright_runtime.ir.program import Label, Output, Program

if TYPE_CHECKING:
    import pyarrow as pa

_MAX_CELLS = 10_000  # in one of several queries


class Cases:
    """A column `case` that counts from 0, and the program's inputs as the engine can hold them.

    `added` names `case` and each other column that is no input.
    """

    def __init__(self, program: Program, table: "pa.Table", syntax: Syntax) -> None:
        self._syntax, self._generator = syntax, Dialect.get_or_raise(syntax.generator).generator()
        self._names = Namespace(part.name for part in (*program.inputs, *program.outputs))
        self._texts = program.string_columns
        self._spellings: dict[tuple[str, bool], str] = {}
        self.added: tuple[str, ...] = (self._names.claim("case"),)
        self._count = table.num_rows
        self._columns: dict[str, Sequence[Label | None]] = {
            self.added[0]: range(table.num_rows),
            **{
                column.name: [
                    syntax.nearest(cell) if isinstance(cell, float) else cell
                    for cell in table[column.name].to_pylist()
                ]
                for column in program.used_inputs
            },
        }

    def add_expected(self, model: Model) -> dict[str, Output]:
        """Add a column for each of the model's outputs, and return the outputs by those names."""
        expected, scored = {}, model.score({name: list(c) for name, c in self._columns.items()})
        for position, output in enumerate(model.program.outputs, 1):
            fits = len(output.name.encode()) < self._syntax.max_name_bytes - len("expected__")
            name = self._names.claim(f"expected_{output.name if fits else position}")
            expected[name], self._columns[name] = output, scored[output.name].tolist()
        self.added += tuple(expected)
        return expected

    def parts(self) -> Iterator[slice]:
        size = 1 + _MAX_CELLS // len(self._columns)
        return (slice(start, start + size) for start in range(0, self._count, size))

    def table(self, rows: slice) -> str:
        """Some of the rows, as what can follow FROM."""
        names = [self._generator.sql(identifier(self._syntax.stored(n))) for n in self._columns]
        columns = []
        for name, cells in self._columns.items():
            is_text = name in self._texts or any(isinstance(cell, str) for cell in cells[rows])
            columns.append([self._spelt(cell, is_text) for cell in cells[rows]])
        return f"({self._syntax.literal_table(names, list(zip(*columns, strict=True)))})"

    def _spelt(self, cell: Label | None, is_text: bool) -> str:
        key = repr(cell), is_text
        if key not in self._spellings:
            self._spellings[key] = self._generator.sql(self._constant(cell, is_text))
        return self._spellings[key]

    def _constant(self, cell: Label | None, is_text: bool) -> Expression:
        if cell is None:
            return cast(exp.Null(), "TEXT" if is_text else "DOUBLE")
        if not isinstance(cell, float) or math.isfinite(cell):
            return self._syntax.constant(cell)
        if math.isnan(cell):
            return cast(self._syntax.string("NaN"), "DOUBLE")
        return self._syntax.infinity() if cell > 0 else exp.Neg(this=self._syntax.infinity())


def differing_rows(
    query: exp.Select, key: str, expected: Mapping[str, Output], syntax: Syntax
) -> exp.Select:
    """The rows of `query` in which some output is not what the column that names it holds."""

    def compared(name: str, output: Output) -> Expression:
        is_text = type_of(output) is str
        return syntax.read_string(reference(name), [""]) if is_text else reference(name)

    tests = [
        exp.EQ(this=compared(output.name, output), expression=compared(name, output))
        for name, output in expected.items()
    ]
    # NOT would lose a row whose output is NULL.
    differs = case([(joined(exp.And, tests), number(0))], number(1))
    shown = [key, *(own for name, output in expected.items() for own in (output.name, name))]
    steps = query.args["with_"].pop()
    steps.append(
        "expressions", exp.CTE(this=query, alias=exp.TableAlias(this=identifier("scored")))
    )
    result = exp.Select(expressions=list(map(reference, shown)), with_=steps)
    result.from_(exp.Table(this=identifier("scored")), copy=False)
    result.where(exp.EQ(this=differs, expression=number(1)), copy=False)
    return result.order_by(number(1), copy=False)
