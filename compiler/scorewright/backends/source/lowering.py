"""Spells the scalar lowering as statements and constant tables, in any of the languages.

x_age = number(row, "age", ())
c_age = cut(x_age, AGE_EDGES)
v_score = 0.125 + AGE_TABLE[c_age] + ...
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scorewright.backends.scalar import Operator, ScalarLowering
from scorewright.backends.source.languages import Identifiers, Language, Type
from scorewright_runtime.ir.intervals import as_intervals
from scorewright_runtime.ir.nodes import (
    MISSING,
    Bins,
    Condition,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Recode,
)
from scorewright_runtime.ir.program import Label, Program

_MAX_OPERANDS = 32  # in one statement: parsers recurse, and a Java method holds 64 kB


class Term(NamedTuple):
    """An expression. One that `is_compound` needs brackets as an operand."""

    text: str
    type: Type
    is_compound: bool = False

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.is_compound else self.text


class Lowering(ScalarLowering[Term]):
    """The `steps` that score a row, the `tables` that they index, and the `helpers` they call.

    Only tables are inlined, so the cells of any other node are its codes.
    """

    inlined = (Recode, Lookup)

    def __init__(self, program: Program, syntax: Language) -> None:
        self.steps: dict[str, Term] = {}
        self.tables: dict[str, tuple[Type, Sequence[Label]]] = {}
        self.categories: dict[str, dict[str, int]] = {}
        self.helpers: set[str] = set()
        self._syntax, self._identifiers = syntax, Identifiers()
        self._table_names: dict[str, str] = {}
        self._columns = {}
        fields = syntax.fields(column.name for column in program.used_inputs)
        for column, field in zip(program.used_inputs, fields, strict=True):
            is_optional = column.name in program.optional_inputs
            text = syntax.read(column, field, is_optional)
            name = self._columns[column.name] = self._identifiers.claim(f"x {column.name}")
            self.steps[name] = Term(text, str if column.kind == "string" else float)
            self.helpers.add(column.kind)
        super().__init__(program, program.roots)

    def define(self, title: str, expression: Term) -> str:
        # The prefix keeps a name clear of every keyword and macro.
        name = self._identifiers.claim(f"{'c' if expression.type is int else 'v'} {title}")
        self.steps[name] = expression
        return name

    def reference(self, name: str) -> Term:
        return Term(name, self.steps[name].type)

    def constant(self, value: Label) -> Term:
        return Term(self._syntax.constant(value), type(value))

    def apply(self, operator: Operator, operands: Sequence[Term]) -> Term:
        if len(operands) == 1:
            return operands[0]
        kind = operands[0].type
        if len(operands) > _MAX_OPERANDS and operator != "+":
            parts = (self.apply(operator, group) for group in _groups(operands))
            return self.apply(operator, [self._named(f"partial {operator}", p) for p in parts])
        if operator in ("min", "max"):
            half = len(operands) // 2
            halves = (self.apply(operator, part) for part in (operands[:half], operands[half:]))
            return self._call(operator, float, *(part.text for part in halves))
        if operator == "*" and kind is float:
            return self._call("product", float, *(term.operand for term in operands))
        sign = "+" if operator == "sum" else operator
        return Term(f" {sign} ".join(term.operand for term in operands), kind, is_compound=True)

    def binned(self, node: Bins, cells: Sequence[Label]) -> Term:
        column, cell = self.program.input_named[node.column], self._columns[node.column]
        if isinstance(node, Match) and column.kind == "string":
            name = self._identifiers.claim(f"{node.column} codes").upper()
            self.categories[name] = {str(text): code for text, code in column.codes(node).items()}
            return self._call("match", int, cell, name)
        edges, codes = as_intervals(node)
        interval = self._call("cut", int, cell, *self._edges(node.column, edges))
        if isinstance(node, Cut) and not node.specials:
            return interval
        return self._indexed(f"{node.column} bins", (MISSING, *codes), interval.operand)

    def by_interval(self, name: str, edges: Sequence[float], cells: Sequence[Label]) -> Term:
        return self._call("band", int, name, *self._edges(name[2:], edges))

    def table(self, keys: tuple[str, ...], cells: Sequence[Label]) -> Term:
        position = self.cell_number(keys)
        noun = "weights" if isinstance(cells[0], float) else "table"
        return self._indexed(f"{position[2:]} {noun}", cells, position)

    def first_match(self, node: FirstMatch, cells: Sequence[Label]) -> Term:
        chosen = self.constant(cells[-1])
        for number in reversed(range(len(node.rules))):
            tests = [self._condition(test) for test in node.rules[number]]
            holds = self._syntax.conjunction.join(tests) or self._syntax.constant(True)
            chosen = self._choice(holds, self.constant(cells[number]), chosen)
            if number and number % _MAX_OPERANDS == 0:
                chosen = self._named(f"rule from {number}", chosen)
        return chosen

    def first_equal(self, name: str, others: Sequence[str], cells: Sequence[Label]) -> Term:
        return self._call("position", int, name, ", ".join(others))

    def if_equal(self, name: str, code: Label, then: float, otherwise: str) -> Term:
        return self._choice(f"{name} == {code}", self.constant(then), self.reference(otherwise))

    def _condition(self, test: Condition) -> str:
        key, size = self.name_of(test.key), self.program.sizes[test.key]
        codes = sorted(set(test.codes))
        if len(codes) == 1:
            return f"{key} == {codes[0]}"
        if codes and codes == list(range(len(codes))):
            return f"{key} <= {codes[-1]}"
        if codes and codes == list(range(codes[0], size)):
            return f"{key} >= {codes[0]}"
        flags = test.meets(size).astype(int).tolist()
        return f"{self._indexed(f'{key[2:]} meets', flags, key).text} == 1"

    def _choice(self, test: str, then: Term, otherwise: Term) -> Term:
        text = self._syntax.choice.format(test=test, then=then.text, otherwise=otherwise.text)
        return Term(text, then.type, is_compound=True)

    def _call(self, helper: str, result: Type, *arguments: str) -> Term:
        self.helpers.add(helper)
        spelling = self._syntax.calls[helper]
        return Term(spelling.format(*arguments), result, is_compound=not spelling.endswith(")"))

    def _named(self, title: str, expression: Term) -> Term:
        return self.reference(self.define(title, expression))

    def _edges(self, title: str, edges: Sequence[float]) -> tuple[str, str]:
        return self._table(f"{title} edges", float, edges), str(len(edges))

    def _indexed(self, title: str, cells: Sequence[Label], position: str) -> Term:
        kind = type(cells[0])
        return Term(f"{self._table(title, kind, cells)}[{position}]", kind)

    def _table(self, title: str, kind: Type, cells: Sequence[Label]) -> str:
        """The name of a constant table. Equal tables are written once."""
        contents = repr((kind, *cells))
        if contents not in self._table_names:
            name = self._table_names[contents] = self._identifiers.claim(title).upper()
            self.tables[name] = kind, cells
        return self._table_names[contents]


def _groups(terms: Sequence[Term]) -> Iterable[Sequence[Term]]:
    return (terms[start : start + _MAX_OPERANDS] for start in range(0, len(terms), _MAX_OPERANDS))
