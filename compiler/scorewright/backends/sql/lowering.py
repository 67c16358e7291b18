"""Writes a program's nodes as columns.

A code that only one table reads gets no column: its CASE gives the table's cells at once.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from typing import assert_never

from sqlglot import exp

from scorewright.backends.sql.dialects import Syntax
from scorewright.backends.sql.layers import Layers, reference, source_column
from scorewright.backends.sql.trees import Expression, case, extreme, joined, number
from scorewright_runtime.arithmetic import MAX_MAGNITUDE
from scorewright_runtime.nodes import (
    FIRST_GROUP,
    FIRST_INTERVAL,
    MISSING,
    UNSEEN,
    AnyNode,
    Band,
    Bins,
    CodeNode,
    Condition,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Rank,
    Recode,
    Sum,
    needed_for,
    operands,
)
from scorewright_runtime.program import Label, LabelOutput, Program, ValueOutput

_MOST_INTERVALS = 16  # in one CASE: past that, a CASE of CASEs makes fewer comparisons
_MOST_LISTED_CELLS = 4  # an array is faster than a CASE, but harder to read


class Lowering:
    """Defines in `layers` what the outputs of a program need."""

    def __init__(self, program: Program, layers: Layers, syntax: Syntax) -> None:
        self._layers, self._syntax, self._sizes = layers, syntax, program.sizes
        nodes = needed_for(program.nodes, program.roots)
        self._inputs = program.input_named
        self._input_of = self._read_inputs(nodes)
        self._inlined = _inlined(program, nodes)
        self._column_of: dict[str, str] = {}
        self._cell_numbers: dict[tuple[str, ...], str] = {}
        self._rankings: dict[tuple[str, ...], list[tuple[str, list[str]]]] = {}
        for node in nodes:
            if node.name not in self._inlined:
                self._column_of[node.name] = layers.define(node.name, self._expression(node))

    def column(self, node: str) -> exp.Column:
        return reference(self._column_of[node])

    def lookup(self, keys: tuple[str, ...], cells: Sequence[Label]) -> Expression:
        """The cell of a dense table that the codes of the nodes `keys` pick."""
        while isinstance(key := self._inlined.get(keys[0]), CodeNode):
            if not isinstance(key, Recode):
                return self._decided(key, cells)
            keys, cells = key.keys, [cells[code] for code in key.table]
        constant, first_index = self._syntax.constant, self._syntax.first_index
        if len(set(cells)) == 1:
            return constant(cells[0])
        position = self._cell_number(keys)
        if len(cells) <= _MOST_LISTED_CELLS:
            listed = [(number(code), constant(cell)) for code, cell in enumerate(cells[:-1])]
            return case(listed, constant(cells[-1]), reference(position))
        if first_index is None:
            return self._by_interval(position, range(1, len(cells)), cells)
        index: Expression = reference(position)
        if first_index:
            index = exp.Add(this=index, expression=number(first_index))
        array = exp.Array(expressions=list(map(constant, cells)))
        return exp.Bracket(this=array, expressions=[index], offset=first_index)

    def _read_inputs(self, nodes: Iterable[AnyNode]) -> dict[str, str]:
        marks: dict[str, set[str | float]] = defaultdict(set)
        for node in nodes:
            if isinstance(node, Bins):
                groups = (node.edges, node.specials) if isinstance(node, Cut) else node.groups
                marks[node.column].update(*groups)
        columns = {}
        for name, tested in marks.items():
            column, syntax = self._inputs[name], self._syntax
            if column.kind == "string":
                texts = [*map(str, tested), *(text for text, _ in column.spellings)]
                value = syntax.read_string(source_column(name), ["", *column.missing, *texts])
            else:
                value = syntax.read_number(source_column(name), tested <= {0.0, 0.5, 1.0})
                if column.missing:
                    is_missing = syntax.is_text_among(source_column(name), ["", *column.missing])
                    value = case([(is_missing, exp.Null())], value)
            columns[name] = self._layers.define(name, value)
        return columns

    def _expression(self, node: AnyNode) -> Expression:
        match node:
            case Recode() | Lookup():
                return self.lookup(node.keys, node.table)
            case Sum():
                terms = [
                    self._expression(self._inlined[t]) if t in self._inlined else self.column(t)
                    for t in node.terms
                ]
                if node.constant or not terms:
                    terms.insert(0, self._syntax.real(node.constant))
                return joined(exp.Add, terms)
            case _:
                return self._decided(node, range(node.size))

    def _decided(
        self, node: Cut | Match | Band | FirstMatch | Rank, cells: Sequence[Label]
    ) -> Expression:
        """The CASE that finds a node's code, with `cells[code]` in the place of each code."""
        constant = self._syntax.constant
        match node:
            case Cut():
                return self._cut(node, cells)
            case Match():
                return self._match(node, cells)
            case Band():
                return self._by_interval(self._column_of[node.value], node.edges, cells)
            case FirstMatch():
                tests = ([*map(self._condition, rule)] or [exp.true()] for rule in node.rules)
                rules = (joined(exp.And, conditions) for conditions in tests)
                return case(zip(rules, map(constant, cells), strict=False), constant(cells[-1]))
            case Rank():
                return self._first_largest(*self._ranking(node), cells)
            case _:
                assert_never(node)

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
        for member, code in (column.codes(node) if is_text else node.code_of_level()).items():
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

    def _by_interval(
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
        if len(cells) > _MOST_INTERVALS:
            step = math.ceil(len(cells) / min(math.isqrt(len(cells)), _MOST_INTERVALS))
        results = [
            self._by_interval(column, edges[start : start + step - 1], cells[start : start + step])
            for start in range(0, len(cells), step)
        ]
        tests = [
            exp.LT(this=reference(column), expression=self._syntax.constant(edge))
            for edge in edges[step - 1 :: step]
        ]
        return list(zip(tests, results[:-1], strict=True)), results[-1]

    def _condition(self, test: Condition) -> Expression:
        # DuckDB plans a join for each long IN list, and Spark is slow to plan BETWEEN.
        def compared(operator: type[exp.Binary], code: int) -> Expression:
            return operator(this=self.column(test.key), expression=number(code))

        ranges = []
        for _, run in groupby(enumerate(sorted(set(test.codes))), lambda at: at[1] - at[0]):
            codes = [code for _, code in run]
            if len(codes) == 1:
                ranges.append(compared(exp.EQ, codes[0]))
                continue
            ends = [compared(exp.GTE, codes[0])] if codes[0] > 0 else []
            if codes[-1] < self._sizes[test.key] - 1 or not ends:
                ends.append(compared(exp.LTE, codes[-1]))
            ranges.append(joined(exp.And, ends))
        if len(ranges) > 1:
            return exp.Paren(this=joined(exp.Or, ranges))
        return ranges[0] if ranges else exp.false()

    def _cell_number(self, keys: tuple[str, ...]) -> str:
        """The column that counts a table's cells from 0, the last key fastest."""
        if len(keys) == 1:
            return self._column_of[keys[0]]
        if keys not in self._cell_numbers:
            terms: list[Expression] = [self.column(keys[-1])]
            stride = self._sizes[keys[-1]]
            for key in reversed(keys[:-1]):
                terms.insert(0, exp.Mul(this=self.column(key), expression=number(stride)))
                stride *= self._sizes[key]
            name = "cell of " + " and ".join(keys)
            self._cell_numbers[keys] = self._layers.define(name, joined(exp.Add, terms))
        return self._cell_numbers[keys]

    def _ranking(self, node: Rank) -> tuple[str, list[str]]:
        """The columns of the largest value and of all values, with earlier places struck out."""
        places = self._rankings.setdefault(node.values, [])
        define, syntax = self._layers.define, self._syntax
        while len(places) <= node.place:
            left = [self._column_of[value] for value in node.values]
            if places:
                chosen = self._first_largest(*places[-1], range(node.size))
                taken = define(f"taken for place {len(places)}", chosen)
                left = []
                for code, column in enumerate(places[-1][1]):
                    struck = [(number(code), syntax.real(-MAX_MAGNITUDE))]
                    value = case(struck, reference(column), reference(taken))
                    left.append(define(f"{node.values[code]} left", value))
            largest = extreme(syntax.greatest, list(map(reference, left)))
            places.append((define(f"largest for place {len(places) + 1}", largest), left))
        return places[node.place]

    def _first_largest(self, largest: str, values: list[str], cells: Sequence[Label]) -> Expression:
        *results, last = map(self._syntax.constant, cells)
        return case(zip(map(reference, values), results, strict=False), last, reference(largest))


def _inlined(program: Program, nodes: Sequence[AnyNode]) -> dict[str, AnyNode]:
    """The nodes that are written inside their one reader: a table's only key, or a sum's table."""
    read = [score for target in program.targets for score in target.link.scores]
    read += [output.node for output in program.outputs if isinstance(output, ValueOutput)]
    labelled = [output.node for output in program.outputs if isinstance(output, LabelOutput)]
    readers = Counter(chain(read, labelled, *map(operands, nodes)))
    hosted = set(labelled)
    for node in nodes:
        if isinstance(node, Sum) or (isinstance(node, Lookup | Recode) and len(node.keys) == 1):
            hosted.update(operands(node))
    return {
        node.name: node
        for node in nodes
        if node.name in hosted and readers[node.name] == 1 and not isinstance(node, Sum)
    }
