"""Lowers a program's nodes to the derived fields of one PMML model.

Codes and values are both doubles, the one type whose arithmetic the engines agree on.
"""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, product
from typing import assert_never

from scorewright.backends.pmml.markup import Element, apply, combine, constant, element, reference
from scorewright.backends.pmml.tables import discretize, map_values
from scorewright_runtime.arithmetic import MAX_MAGNITUDE
from scorewright_runtime.intervals import as_intervals
from scorewright_runtime.names import Namespace
from scorewright_runtime.nodes import (
    MISSING,
    UNSEEN,
    AnyNode,
    Band,
    Bins,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Rank,
    Recode,
    Sum,
    is_portable,
    needed_for,
    operands,
)
from scorewright_runtime.program import Label, Program

# MapValues shows a table's keys, but pypmml searches its rows far more slowly than intervals.
_MOST_LISTED_CELLS = 32


class Fields:
    """The fields that the `wanted` nodes need. Nodes in `given` are fields of an earlier model."""

    def __init__(
        self,
        program: Program,
        names: Namespace,
        wanted: Iterable[str] = (),
        given: Mapping[str, str] | None = None,
    ) -> None:
        self._names = names
        self._sizes = program.sizes
        self._inputs = program.input_named
        self._field_of = dict(given or {})
        self._nodes = {node.name: node for node in program.nodes if node.name not in self._field_of}
        self._derived: list[Element] = []
        self._cell_numbers: dict[tuple[str, ...], str] = {}
        self._rankings: dict[tuple[str, ...], _Ranking] = {}
        needed = needed_for(self._nodes.values(), wanted)
        self._readers = Counter(chain.from_iterable(map(operands, needed)))
        # Going in order keeps the recursion shallow, however long the program's chains are.
        for node in needed:
            if not self._folds(node):
                self.of(node.name)

    def transformations(self) -> list[Element]:
        """The LocalTransformations element, if any field was defined."""
        return [element("LocalTransformations", *self._derived)] if self._derived else []

    def define(self, name: str, expression: Element, data_type: str = "double") -> str:
        """Add a field, and return the free name that it got."""
        name = self._names.claim(name if is_portable(name) else "node")
        optype = "continuous" if data_type == "double" else "categorical"
        self._derived.append(
            element("DerivedField", expression, name=name, optype=optype, dataType=data_type)
        )
        return name

    def of(self, node: str) -> str:
        """The field that holds a node's code or value."""
        if node not in self._field_of:
            self._field_of[node] = self.define(node, self._expression(self._nodes[node]))
        return self._field_of[node]

    def lookup(self, keys: Sequence[str], cells: Sequence[Label], data_type: str) -> Element:
        """The cell of a dense table that the codes of the nodes `keys` pick."""
        while len(keys) == 1 and (key := self._nodes.get(keys[0])) and self._folds(key):
            if isinstance(key, Bins | Band):
                return self._binned(key, cells, data_type)
            if isinstance(key, Recode):
                keys, cells = key.keys, [cells[code] for code in key.table]
        if len(cells) > _MOST_LISTED_CELLS:
            return discretize(
                self._cell_number(tuple(keys)), range(1, len(cells)), cells, data_type
            )
        codes = product(*(range(self._sizes[key]) for key in keys))
        return map_values([self.of(key) for key in keys], zip(codes, cells, strict=True), data_type)

    def _folds(self, node: AnyNode) -> bool:
        """Whether a table that is keyed by this node alone skips its code and reads its source."""
        if isinstance(node, Match) or (isinstance(node, Recode) and len(node.keys) == 1):
            return self._readers[node.name] <= 1  # or each reader would repeat a list of levels
        return isinstance(node, Cut | Band)

    def _expression(self, node: AnyNode) -> Element:
        match node:
            case Cut() | Match() | Band():
                return self._binned(node, range(node.size), "double")
            case Recode() | Lookup():
                return self.lookup(node.keys, node.table, "double")
            case Sum():
                terms = [reference(self.of(term)) for term in node.terms]
                return combine("sum", [constant(node.constant), *terms])
            case FirstMatch():
                return self._first_match(node)
            case Rank():
                if node.values not in self._rankings:
                    values = [self.of(value) for value in node.values]
                    self._rankings[node.values] = _Ranking(self, node.name, values)
                return reference(self._rankings[node.values].choice(node.place))
            case _:
                assert_never(node)

    def _binned(self, node: Bins | Band, cells: Sequence[Label], data_type: str) -> Element:
        if isinstance(node, Band):
            return discretize(self.of(node.value), node.edges, cells, data_type)
        missing, unseen = cells[MISSING], cells[UNSEEN]
        if isinstance(node, Match) and (column := self._inputs[node.column]).kind == "string":
            codes_of = column.codes(node).items()
            # The data dictionary declares the missing texts, but a table needs one row.
            rows = [((text,), cells[c]) for text, c in codes_of if c and cells[c] != unseen]
            return map_values([node.column], rows or [(("",), missing)], data_type, missing, unseen)
        edges, codes = as_intervals(node)
        return discretize(node.column, edges, [cells[code] for code in codes], data_type, missing)

    def _cell_number(self, keys: tuple[str, ...]) -> str:
        """The field that counts a table's cells from 0, the last key fastest."""
        if len(keys) == 1:
            return self.of(keys[0])
        if keys not in self._cell_numbers:
            sizes = [self._sizes[key] for key in keys]
            terms = [
                apply("*", reference(self.of(key)), constant(math.prod(sizes[later:])))
                for later, key in enumerate(keys, 1)
            ]
            name = f"cell of ({', '.join(keys)})"
            self._cell_numbers[keys] = self.define(name, combine("sum", terms))
        return self._cell_numbers[keys]

    def _first_match(self, node: FirstMatch) -> Element:
        # A test gives its rule's number if it holds, and else the number of rules. Nested `if`s
        # would say it more plainly, but a long list would be too deep for an XML parser.
        none = len(node.rules)
        fired = []
        for number, rule in enumerate(node.rules):
            tests = []
            for test in rule:
                codes = set(test.codes)
                cells = [number if code in codes else none for code in range(self._sizes[test.key])]
                tests.append(self.lookup((test.key,), cells, "double"))
            fired.append(combine("max", tests or [constant(number)]))
        return combine("min", fired or [constant(none)])


class _Ranking:
    """Ranks fields a place at a time: find the first of the largest, strike it out, repeat."""

    def __init__(self, fields: Fields, name: str, values: Sequence[str]) -> None:
        self._fields = fields
        self._name = name
        self._values = self._left = values
        self._choices: list[str] = []

    def choice(self, place: int) -> str:
        """The field that says which value comes in that place."""
        while len(self._choices) <= place:
            if self._choices:
                self._strike_out(self._choices[-1])
            self._choices.append(self._choose())
        return self._choices[place]

    def _choose(self) -> str:
        largest = self._define("largest", combine("max", list(map(reference, self._left))))
        numbers = [
            _if_equal(value, reference(largest), constant(number), constant(len(self._left)))
            for number, value in enumerate(self._left)
        ]
        return self._define("choice", combine("min", numbers))

    def _strike_out(self, choice: str) -> None:
        self._left = [
            self._define(
                self._values[number],
                _if_equal(choice, constant(number), constant(-MAX_MAGNITUDE), reference(value)),
            )
            for number, value in enumerate(self._left)
        ]

    def _define(self, role: str, expression: Element) -> str:
        place = len(self._choices) + 1
        return self._fields.define(f"{self._name}, place {place}: {role}", expression)


def _if_equal(field: str, other: Element, then: Element, otherwise: Element) -> Element:
    return apply("if", apply("equal", reference(field), other), then, otherwise)
