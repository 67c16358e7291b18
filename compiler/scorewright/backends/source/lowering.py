"""Spells the scalar lowering as statements and constant tables, in any of the languages.

x_age = number(cell(row, "age", false), "age")
c_age = cut(x_age, AGE_EDGES)
v_score = 0.125 + AGE_WEIGHTS[c_age] + ...
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from scorewright.backends.columns import takes_booleans
from scorewright.backends.scalar import Operator, Range, ScalarLowering, comparisons
from scorewright.backends.source.forests import Forest
from scorewright.backends.source.languages import Identifiers, Language, Leaves, Type
from scorewright_runtime.ir.intervals import as_intervals
from scorewright_runtime.ir.nodes import (
    MISSING,
    Bins,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Ramp,
    Recode,
    Sum,
    Tree,
)
from scorewright_runtime.ir.program import Label, Program

_MAX_OPERANDS = 32  # in one statement: parsers recurse, and a Java method holds 64 kB
_MAX_LENGTH = 2_000  # of a statement that chooses, for the same reasons
_MAX_RANGES = 3  # in one test; more are a table


class Term(NamedTuple):
    """An expression. One that `is_compound` needs brackets as an operand."""

    text: str
    type: Type
    is_compound: bool = False

    @property
    def operand(self) -> str:
        return f"({self.text})" if self.is_compound else self.text


class WrittenForest(NamedTuple):
    """A forest and its tables as arguments.

    `by_tree` has the name of each table of weights for its leaves, and of a copy divided by tree.
    """

    forest: Forest
    tables: str
    by_tree: dict[str, str]


class Lowering(ScalarLowering[Term]):
    """The `steps` that score a row, the `tables` that they index, and the `helpers` they call.

    Only tables are inlined, so the cells of any other node are its codes.
    """

    inlined = (Recode, Lookup)
    repeated = (Tree,)

    def __init__(self, program: Program, syntax: Language) -> None:
        self.steps: dict[str, Term] = {}
        self.tables: dict[str, tuple[Type, Sequence[Label]]] = {}
        self.categories: dict[str, dict[str, int]] = {}
        self.forests: dict[str, WrittenForest] = {}
        self.helpers: set[str] = set()
        self._syntax, self._identifiers = syntax, Identifiers()
        self._table_names: dict[str, str] = {}
        self._leaves: dict[tuple[str, ...], tuple[str, str]] = {}
        self._columns = {}
        fields = syntax.fields(column.name for column in program.used_inputs)
        for column, field in zip(program.used_inputs, fields, strict=True):
            is_optional = column.name in program.optional_inputs
            text = syntax.read(column, field, is_optional, takes_booleans(program, column))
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

    def lookup(self, keys: tuple[str, ...], cells: Sequence[Label]) -> Term:
        # A tree in no forest is named, so that its leaves are codes as any other node's cells are.
        return self.table(*self._past_recodes(keys, cells))

    def addends(self, node: Sum) -> list[Term]:
        """The tables of a sum's trees are one table, and the trees one forest."""
        trees, tables, others = [], [], []
        for term in node.terms:
            match self._unnamed.get(term):
                case Lookup(keys=[key], table=table) if (
                    isinstance(tree := self._nodes[key], Tree) and tree.tests
                ):
                    trees.append(tree)
                    tables.append(table)
                case _:
                    others.append(term)
        addends = super().addends(Sum(node.name, tuple(others)))
        if not trees:
            return addends
        forest, leaves = self._walked(trees)
        weights = self._table(f"{node.name} weights", float, list(chain(*tables)))
        by_tree = self.forests[forest].by_tree
        if weights not in by_tree:
            by_tree[weights] = self._identifiers.claim(f"{forest} {weights}").upper()
        total = self._call("total", float, leaves, weights, str(len(trees)), by_tree[weights])
        return [total, *addends]

    def first_match(self, node: FirstMatch, cells: Sequence[Label]) -> Term:
        branches = []
        for rule, cell in zip(node.rules, cells, strict=False):
            holds = self._syntax.both.join(self.meets(condition).operand for condition in rule)
            branches.append((Term(holds or self._syntax.constant(True), bool), self.constant(cell)))
        return self.choose(branches, self.constant(cells[-1]))

    def first_equal(self, name: str, others: Sequence[str], cells: Sequence[Label]) -> Term:
        return self._call("position", int, name, ", ".join(others))

    def ramp(self, node: Ramp) -> Term:
        x = self._columns[node.column]
        is_present = Term(f"{x} == {x}", bool)
        return self.choose([(is_present, self.ramp_of(node, x))], self.constant(node.missing))

    def in_ranges(self, name: str, ranges: Sequence[Range]) -> Term:
        def within(low: int | None, high: int | None) -> str:
            bounds = [f"{name} {sign} {code}" for sign, code in comparisons(low, high)]
            return bounds[0] if len(bounds) == 1 else f"({self._syntax.both.join(bounds)})"

        if len(ranges) <= _MAX_RANGES:
            either = self._syntax.either.join(within(*ends) for ends in ranges)
            return Term(either, bool, is_compound=len(ranges) > 1)
        # The table ends at the last bound, past which every code is alike.
        top = max(code for code in ranges[-1] if code is not None) + 1
        flags = [0] * (top + 1)
        for low, high in ranges:
            for code in range(low or 0, (top if high is None else high) + 1):
                flags[code] = 1
        held = self.choose(
            [(Term(f"{name} < {top}", bool), self.reference(name))], self.constant(top)
        )
        return Term(f"{self._indexed(f'{name[2:]} set', flags, held.text).text} == 1", bool)

    def choose(self, branches: Sequence[tuple[Term, Term]], otherwise: Term) -> Term:
        for done, (test, then) in enumerate(reversed(branches), 1):
            spelt = {"test": test.text, "then": then.operand, "otherwise": otherwise.text}
            otherwise = Term(self._syntax.choice.format(**spelt), then.type, is_compound=True)
            if done % _MAX_OPERANDS == 0 or len(otherwise.text) > _MAX_LENGTH:
                otherwise = self._named("later choices", otherwise)
        return otherwise

    def _walked(self, trees: Sequence[Tree]) -> tuple[str, str]:
        """The names of a forest, and of the leaves that the row reaches in it."""
        names = tuple(tree.name for tree in trees)
        if names not in self._leaves:
            forest = Forest(trees, self.program.sizes)
            name = self._identifiers.claim("forest").upper()
            parts = {"roots": forest.roots, "nodes": forest.nodes, "sets": forest.sets}
            tables = ", ".join(self._table(f"{name} {part}", int, parts[part]) for part in parts)
            self.forests[name] = WrittenForest(forest, tables, {})
            codes = ", ".join(map(self.name_of, forest.keys))
            leaves = self._call("walk", Leaves, name, tables, codes, str(len(trees)))
            self._leaves[names] = name, self.define("leaves", leaves)
        return self._leaves[names]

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
