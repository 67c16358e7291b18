"""Spells the scalar lowering as SQL: a name is a column, and a choice is a CASE."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlglot import exp

from scorewright.backends.scalar import Operator, Range, ScalarLowering, comparisons
from scorewright.backends.sql.dialects import Syntax
from scorewright.backends.sql.expressions import (
    Expression,
    arithmetic,
    case,
    chained,
    extreme,
    joined,
    number,
)
from scorewright.backends.sql.layers import Layers, reference, source_column
from scorewright_runtime.ir.nodes import (
    FIRST_GROUP,
    FIRST_INTERVAL,
    MISSING,
    UNSEEN,
    AnyNode,
    Band,
    Bins,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Ramp,
    Rank,
    Recode,
    Tree,
    needed_for,
)
from scorewright_runtime.ir.program import Label, Program

_MAX_INTERVALS = 16  # in one CASE: past that, a CASE of CASEs makes fewer comparisons
_MAX_LISTED_CELLS = 4  # an array is faster than a CASE, but harder to read
_OPERATORS = {"+": exp.Add, "-": exp.Sub, "*": exp.Mul, "/": exp.Div}
_COMPARISONS = {"==": exp.EQ, ">=": exp.GTE, "<=": exp.LTE}
_MARKS_OF_A_FLAG = {0.0, 0.5, 1.0}  # a column that is tested at no others may hold booleans


class Lowering(ScalarLowering[Expression]):
    """Defines in `layers` the columns that the outputs of a program need."""

    inlined = (Cut, Match, Band, Recode, FirstMatch, Rank, Tree, Lookup, Ramp)

    def __init__(self, program: Program, layers: Layers, syntax: Syntax) -> None:
        self._layers, self._syntax = layers, syntax
        self._inputs = program.input_named
        self._input_of = self._read_inputs(needed_for(program.nodes, program.roots))
        super().__init__(program, program.roots)

    def define(self, title: str, expression: Expression) -> str:
        return self._layers.define(title, expression)

    def reference(self, name: str) -> Expression:
        return reference(name)

    def constant(self, value: Label) -> Expression:
        return self._syntax.constant(value)

    def apply(self, operator: Operator, operands: Sequence[Expression]) -> Expression:
        if operator == "sum":
            return joined(exp.Add, operands)
        if operator in ("min", "max"):
            return extreme(
                self._syntax.least if operator == "min" else self._syntax.greatest, operands
            )
        if len(operands) > 2:
            return chained(_OPERATORS[operator], operands)
        return arithmetic(_OPERATORS[operator], *operands)

    def table(self, keys: tuple[str, ...], cells: Sequence[Label]) -> Expression:
        constant, first_index = self._syntax.constant, self._syntax.first_index
        if len(set(cells)) == 1:
            return constant(cells[0])
        position = self.cell_number(keys)
        if len(cells) <= _MAX_LISTED_CELLS:
            listed = [(number(code), constant(cell)) for code, cell in enumerate(cells[:-1])]
            return case(listed, constant(cells[-1]), reference(position))
        if first_index is None:
            return self.by_interval(position, range(1, len(cells)), cells)
        index: Expression = reference(position)
        if first_index:
            index = exp.Add(this=index, expression=number(first_index))
        array = exp.Array(expressions=list(map(constant, cells)))
        return exp.Bracket(this=array, expressions=[index], offset=first_index)

    def _read_inputs(self, nodes: Iterable[AnyNode]) -> dict[str, str]:
        """Define a column for each input that the nodes read, and return their names."""
        marks: dict[str, set[str | float]] = defaultdict(set)
        for node in nodes:
            if isinstance(node, Bins):
                groups = (node.edges, node.specials) if isinstance(node, Cut) else node.groups
                marks[node.column].update(*groups)
            elif isinstance(node, Ramp):
                marks[node.column].update((node.low, node.high))
        columns = {}
        for name, tested in marks.items():
            column, syntax = self._inputs[name], self._syntax
            if column.kind == "string":
                texts = [*sorted(map(str, tested)), *(text for text, _ in column.spellings)]
                value = syntax.read_string(source_column(name), ["", *column.missing, *texts])
            else:
                value = syntax.read_number(source_column(name), tested <= _MARKS_OF_A_FLAG)
                if column.missing:
                    is_missing = syntax.is_text_among(source_column(name), ["", *column.missing])
                    value = case([(is_missing, exp.Null())], value)
            columns[name] = self._layers.define(name, value)
        return columns

    def binned(self, node: Bins, cells: Sequence[Label]) -> Expression:
        return self._cut(node, cells) if isinstance(node, Cut) else self._match(node, cells)

    def first_match(self, node: FirstMatch, cells: Sequence[Label]) -> Expression:
        tests = ([*map(self.meets, rule)] or [exp.true()] for rule in node.rules)
        rules = (joined(exp.And, conditions) for conditions in tests)
        return case(zip(rules, map(self.constant, cells), strict=False), self.constant(cells[-1]))

    def _cut(self, node: Cut, cells: Sequence[Label]) -> Expression:
        column, constant = self._input_of[node.column], self._syntax.constant
        first_special = node.size - len(node.specials)
        specials = [
            (exp.EQ(this=reference(column), expression=constant(value)), constant(cell))
            for value, cell in zip(node.specials, cells[first_special:], strict=True)
        ]
        branches, last = self._intervals(column, node.edges, cells[FIRST_INTERVAL:first_special])
        return case(
            [*specials, *branches, (self._is_number(column), last)], constant(cells[MISSING])
        )

    def _match(self, node: Match, cells: Sequence[Label]) -> Expression:
        column, constant = self._inputs[node.column], self._syntax.constant
        name, is_text = self._input_of[node.column], column.kind == "string"
        members: defaultdict[int, list[Expression]] = defaultdict(list)
        for member, code in (column.codes(node) if is_text else node.code_of_category()).items():
            members[code].append(
                self._syntax.category(str(member)) if is_text else constant(member)
            )

        def is_in(code: int) -> Expression:
            return exp.In(this=reference(name), expressions=members[code])

        branches = [(is_in(code), constant(cells[code])) for code in range(FIRST_GROUP, node.size)]
        if cells[UNSEEN] != cells[MISSING]:
            is_present = exp.Not(this=is_in(MISSING)) if is_text else self._is_number(name)
            branches.append((is_present, constant(cells[UNSEEN])))
        return case(branches, constant(cells[MISSING]))

    def _is_number(self, column: str) -> Expression:
        # Not true of NULL, nor of NaN, which every engine that has it puts above infinity.
        return exp.LTE(this=reference(column), expression=self._syntax.infinity())

    def by_interval(
        self, column: str, edges: Sequence[float], cells: Sequence[Label]
    ) -> Expression:
        return case(*self._intervals(column, edges, cells))

    def _intervals(
        self, column: str, edges: Sequence[float], cells: Sequence[Label]
    ) -> tuple[list[tuple[Expression, Expression]], Expression]:
        """A branch for each interval that ends at an edge, and the result above the last."""
        if len(cells) == 1:
            return [], self._syntax.constant(cells[0])
        step = 1
        if len(cells) > _MAX_INTERVALS:
            step = math.ceil(len(cells) / min(math.isqrt(len(cells)), _MAX_INTERVALS))
        results = [
            self.by_interval(column, edges[start : start + step - 1], cells[start : start + step])
            for start in range(0, len(cells), step)
        ]
        tests = [
            exp.LT(this=reference(column), expression=self._syntax.constant(edge))
            for edge in edges[step - 1 :: step]
        ]
        return list(zip(tests, results[:-1], strict=True)), results[-1]

    def first_equal(self, name: str, others: Sequence[str], cells: Sequence[Label]) -> Expression:
        *results, last = map(self.constant, cells)
        return case(zip(map(reference, others), results, strict=False), last, reference(name))

    def ramp(self, node: Ramp) -> Expression:
        column = self._input_of[node.column]
        branches = [(self._is_number(column), self.ramp_of(node, column))]
        if self._syntax.refuses_underflow and node.low <= node.origin <= node.high:
            # This close to the origin the value rounds to 0, but the quotient could underflow.
            near = abs(node.run) * 2.0**-40
            above = exp.GT(this=reference(column), expression=self.constant(node.origin - near))
            below = exp.LT(this=reference(column), expression=self.constant(node.origin + near))
            branches.insert(0, (exp.And(this=above, expression=below), self.constant(0.0)))
        return case(branches, self.constant(node.missing))

    def in_ranges(self, name: str, ranges: Sequence[Range]) -> Expression:
        # DuckDB plans a join for each long IN list, and Spark is slow to plan BETWEEN.
        def within(low: int | None, high: int | None) -> Expression:
            bounds = [
                _COMPARISONS[sign](this=reference(name), expression=number(code))
                for sign, code in comparisons(low, high)
            ]
            return joined(exp.And, bounds)

        tests = [within(*bounds) for bounds in ranges]
        return exp.Paren(this=joined(exp.Or, tests)) if len(tests) > 1 else tests[0]

    def choose(
        self, branches: Sequence[tuple[Expression, Expression]], otherwise: Expression
    ) -> Expression:
        return case(branches, otherwise)
