"""Spells the scalar lowering as the derived fields of one PMML model."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from itertools import product

from scorewright.backends.pmml import markup
from scorewright.backends.pmml.markup import Element, discretize, element, label_type, map_values
from scorewright.backends.scalar import Operator, Range, ScalarLowering, comparisons
from scorewright_runtime.ir.intervals import as_intervals
from scorewright_runtime.ir.nodes import (
    MISSING,
    UNSEEN,
    Band,
    Bins,
    Cut,
    FirstMatch,
    Match,
    Namespace,
    Ramp,
    Recode,
    Tree,
)
from scorewright_runtime.ir.program import Label, Program

# MapValues shows a table's keys, but pypmml searches its rows far more slowly than intervals.
_MAX_LISTED_CELLS = 32
_MAX_NESTED_CHOICES = 12  # XML parsers limit the depth of elements
_COMPARISONS = {"==": "equal", ">=": "greaterOrEqual", "<=": "lessOrEqual"}


class Fields(ScalarLowering[Element]):
    """The fields that the `wanted` nodes need. Nodes in `given` are fields of an earlier model.

    Rules and ranks are never inlined, so their cells are their codes, which rise.
    """

    inlined = (Match, Recode, Tree)
    repeated = (Cut, Band)
    code_type = float  # the one type whose arithmetic the engines agree on

    def __init__(
        self,
        program: Program,
        names: Namespace,
        wanted: Iterable[str],
        given: Mapping[str, str] | None = None,
    ) -> None:
        self._namespace = names
        self._has_trees = any(isinstance(node, Tree) for node in program.nodes)
        self._derived: list[Element] = []
        super().__init__(program, wanted, given)

    def transformations(self) -> list[Element]:
        """The LocalTransformations element, if any field was defined."""
        return [element("LocalTransformations", *self._derived)] if self._derived else []

    def define(self, title: str, expression: Element, data_type: str = "double") -> str:
        name = self._namespace.claim(title)
        optype = "continuous" if data_type == "double" else "categorical"
        self._derived.append(
            element("DerivedField", expression, name=name, optype=optype, dataType=data_type)
        )
        return name

    def reference(self, name: str) -> Element:
        return markup.reference(name)

    def constant(self, value: Label) -> Element:
        # Without a type, JPMML takes a whole number for an integer, and divides it as one.
        return markup.text_element("Constant", value, dataType="double")

    def apply(self, operator: Operator, operands: Sequence[Element]) -> Element:
        if operator in ("sum", "min", "max") and len(operands) > 1:
            return _call(operator, *operands)
        return reduce(lambda *pair: _call(operator, *pair), operands)

    def binned(self, node: Bins, cells: Sequence[Label]) -> Element:
        column, data_type = self.program.input_named[node.column], label_type(cells)
        missing, unseen = cells[MISSING], cells[UNSEEN]
        if isinstance(node, Match) and column.kind == "string":
            # The data dictionary declares the missing texts, but a table needs one row.
            listed = ((text, cells[c]) for text, c in column.codes(node).items() if c != MISSING)
            rows = [((text,), cell) for text, cell in listed if cell != unseen]
            return map_values([node.column], rows or [(("",), missing)], data_type, missing, unseen)
        edges, codes = as_intervals(node)
        return discretize(node.column, edges, [cells[code] for code in codes], data_type, missing)

    def by_interval(self, name: str, edges: Sequence[float], cells: Sequence[Label]) -> Element:
        return discretize(name, edges, cells, label_type(cells))

    def table(self, keys: tuple[str, ...], cells: Sequence[Label]) -> Element:
        if len(cells) > _MAX_LISTED_CELLS:
            return self.by_interval(self.cell_number(keys), range(1, len(cells)), cells)
        codes = product(*(range(self.program.sizes[key]) for key in keys))
        rows = zip(codes, cells, strict=True)
        return map_values(list(map(self.name_of, keys)), rows, label_type(cells))

    def lookup(self, keys: tuple[str, ...], cells: Sequence[Label]) -> Element:
        # A tree's leaves are constants, and pypmml misreads those that are text.
        may_inline = isinstance(cells[0], float) or not self._has_trees
        return super().lookup(keys, cells) if may_inline else self.table(keys, cells)

    def first_match(self, node: FirstMatch, cells: Sequence[Label]) -> Element:
        # A test gives its rule's number if it holds, and else the number of rules. Nested `if`s
        # would say it more plainly, but a long list would be too deep for an XML parser.
        fired = []
        for rule, cell in zip(node.rules, cells, strict=False):
            holds = (test.meets(self.program.sizes[test.key]).tolist() for test in rule)
            tests = [
                self.lookup((test.key,), [cell if held else cells[-1] for held in flags])
                for test, flags in zip(rule, holds, strict=True)
            ]
            fired.append(self.apply("max", tests or [self.constant(cell)]))
        return self.apply("min", fired or [self.constant(cells[-1])])

    def first_equal(self, name: str, others: Sequence[str], cells: Sequence[Label]) -> Element:
        choices = [
            _call(
                "if",
                _call("equal", *map(self.reference, (other, name))),
                *map(self.constant, (cell, cells[-1])),
            )
            for other, cell in zip(others, cells, strict=True)
        ]
        return self.apply("min", choices)

    def ramp(self, node: Ramp) -> Element:
        is_missing = _call("isMissing", self.reference(node.column))
        return self.choose(
            [(is_missing, self.constant(node.missing))], self.ramp_of(node, node.column)
        )

    def in_ranges(self, name: str, ranges: Sequence[Range]) -> Element:
        def within(low: int | None, high: int | None) -> Element:
            bounds = [
                _call(_COMPARISONS[sign], self.reference(name), self.constant(code))
                for sign, code in comparisons(low, high)
            ]
            return _call("and", *bounds) if len(bounds) > 1 else bounds[0]

        tests = [within(*bounds) for bounds in ranges]
        return _call("or", *tests) if len(tests) > 1 else tests[0]

    def choose(self, branches: Sequence[tuple[Element, Element]], otherwise: Element) -> Element:
        for done, (test, result) in enumerate(reversed(branches), 1):
            otherwise = _call("if", test, result, otherwise)
            if done % _MAX_NESTED_CHOICES == 0:
                otherwise = self.reference(self.define("later choices", otherwise))
        return otherwise


def _call(function: str, *arguments: Element) -> Element:
    return element("Apply", *arguments, function=function)
