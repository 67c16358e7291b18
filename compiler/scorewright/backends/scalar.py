"""The lowering that PMML, SQL and source code share: a program as named expressions on one row.

age_weight   = -0.25 if age < 30 else 0.5     a code that one table reads has no name
score        = 0.125 + age_weight + ...
link_1       = min(max(score, -40), 40)       a link is spelt step by step
probability  = 1 / (link_9 + 1)
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, partialmethod
from itertools import chain
from typing import ClassVar, Generic, Literal, TypeAlias, TypeVar, assert_never

import numpy as np

from scorewright_runtime.arrays import Flags
from scorewright_runtime.ir.arithmetic import MAX_MAGNITUDE, ramp
from scorewright_runtime.ir.links import Arithmetic, Link
from scorewright_runtime.ir.nodes import (
    AnyNode,
    Band,
    Bins,
    CodeNode,
    Condition,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Ramp,
    Rank,
    Recode,
    Sum,
    Tree,
    needed_for,
    operands,
)
from scorewright_runtime.ir.program import Label, LabelOutput, LinkOutput, Output, Program

Operator: TypeAlias = Literal["+", "-", "*", "/", "min", "max", "sum"]
Comparison: TypeAlias = Literal["==", ">=", "<="]
Expression = TypeVar("Expression")
Range: TypeAlias = tuple[int | None, int | None]  # of codes, ends included; None is no bound

_MAX_CHAINED = 32  # additions in one expression, whose depth engines limit


class Formula:
    """An operator on formulas and constants. Without one, a value that already has a name."""

    def __init__(self, operator: Operator | None = None, *operands: "Formula | float") -> None:
        self.operator, self.operands, self.readers = operator, operands, 0
        for operand in operands:
            if isinstance(operand, Formula):
                operand.readers += 1

    def _with(self, operator: Operator, other: "Formula | float") -> "Formula":
        return Formula(operator, self, other)

    def _after(self, operator: Operator, other: float) -> "Formula":
        return Formula(operator, other, self)

    __add__ = partialmethod(_with, "+")
    __sub__ = partialmethod(_with, "-")
    __mul__ = partialmethod(_with, "*")
    __truediv__ = partialmethod(_with, "/")
    __rsub__ = partialmethod(_after, "-")
    __rtruediv__ = partialmethod(_after, "/")


class Recorder(Arithmetic[Formula]):
    """Records a link's formula. With `shares_only`, the engine is left to normalise the shares."""

    def __init__(self, *, shares_only: bool = False) -> None:
        super().__init__(partial(Formula, "min"), partial(Formula, "max"))
        self._shares_only = shares_only

    def largest(self, values: Sequence[Formula]) -> Formula:
        return Formula("max", *values)

    def normalised(self, shares: Sequence[Formula]) -> Sequence[Formula]:
        if self._shares_only:
            return shares
        # The order of this sum matters, so a long one is carried on in a step of its own.
        total = shares[0]
        for start in range(1, len(shares), _MAX_CHAINED):
            total = Formula("+", total, *shares[start : start + _MAX_CHAINED])
            total.readers += 1
        return [share / total for share in shares]


def steps(results: Sequence[Formula]) -> Iterator[Formula]:
    """What needs a name, each after those that it reads: the results, and all that is read twice.

    >>> score = Formula()
    >>> square = score * score
    >>> [step.operator for step in steps([(square + 1.0) / square])]
    ['*', '/']
    """
    seen: set[Formula] = set()

    def visit(formula: Formula | float) -> Iterator[Formula]:
        if isinstance(formula, Formula) and formula.operator and formula not in seen:
            seen.add(formula)
            for operand in formula.operands:
                yield from visit(operand)
            if formula.readers > 1 or formula in results:
                yield formula

    for result in results:
        yield from visit(result)


class ScalarLowering(ABC, Generic[Expression]):
    """Defines a named expression for each node that some outputs need. A format spells them.

    A node that only one table or sum reads is written inside that reader, if its type is among
    `inlined`. A node whose type is among `repeated` is written inside every table that it keys.
    """

    inlined: ClassVar[tuple[type, ...]]
    repeated: ClassVar[tuple[type, ...]] = ()
    code_type: ClassVar[type[int] | type[float]] = int

    def __init__(
        self, program: Program, wanted: Iterable[str], given: Mapping[str, str] | None = None
    ) -> None:
        """`given` has the names of the nodes that are computed elsewhere."""
        self.program = program
        self._names = dict(given or {})
        wanted = list(wanted)
        needed = needed_for((n for n in program.nodes if n.name not in self._names), wanted)
        self._nodes = {node.name: node for node in program.nodes}
        self._cell_numbers: dict[tuple[str, ...], str] = {}
        self._rankings: dict[tuple[str, ...], list[tuple[str, list[str]]]] = {}
        readers = Counter(chain(*map(operands, needed), set(wanted)))
        hosted = {output.node for output in program.outputs if isinstance(output, LabelOutput)}
        for node in needed:
            if isinstance(node, Sum) or (isinstance(node, Lookup | Recode) and len(node.keys) == 1):
                hosted.update(operands(node))
        self._unnamed = {
            node.name: node
            for node in needed
            if isinstance(node, self.repeated)
            or (isinstance(node, self.inlined) and node.name in hosted and readers[node.name] == 1)
        }
        # Going in order keeps the recursion shallow, however long the program's chains are.
        for node in needed:
            if node.name not in self._unnamed:
                self.name_of(node.name)

    def name_of(self, node: str) -> str:
        """The name of the expression that holds a node's code or value."""
        if node not in self._names:
            self._names[node] = self.define(node, self._expression(self._nodes[node]))
        return self._names[node]

    def lookup(self, keys: tuple[str, ...], cells: Sequence[Label]) -> Expression:
        """The cell of a dense table that the codes of the nodes `keys` pick."""
        keys, cells = self._past_recodes(keys, cells)
        key = self._unnamed.get(keys[0]) if len(keys) == 1 else None
        if isinstance(key, CodeNode) and not isinstance(key, Recode):
            return self._decided(key, cells)
        return self.table(keys, cells)

    def meets(self, condition: Condition) -> Expression:
        """A test: whether a rule's condition holds."""
        flags = condition.meets(self.program.sizes[condition.key])
        return self.in_ranges(self.name_of(condition.key), _code_ranges(flags))

    def link_results(
        self, link: Link, titles: Mapping[int, str], *, shares_only: bool = False
    ) -> list[str]:
        """Define the results of a link that have a title, by position, and return their names."""
        names = {Formula(): self.name_of(score) for score in link.scores}
        results = link.formula(list(names), Recorder(shares_only=shares_only))
        title_of = {results[position]: title for position, title in titles.items()}

        for number, step in enumerate(steps(list(title_of)), 1):
            title = title_of.get(step, f"link step {number}")
            names[step] = self.define(title, self.spelt(step, names))
        return [names[result] for result in title_of]

    def spelt(self, part: Formula | float, names: Mapping[Formula, str]) -> Expression:
        """A formula as an expression, down to the parts that have `names`."""
        if not isinstance(part, Formula):
            return self.constant(part)
        if part.operator is None or part in names:
            return self.reference(names[part])
        return self.apply(part.operator, [self.spelt(operand, names) for operand in part.operands])

    def ramp_of(self, node: Ramp, name: str) -> Expression:
        """A ramp's value for a named number that is not missing."""
        x, recorder = Formula(), Recorder()
        numbers = node.low, node.high, node.origin, node.run
        return self.spelt(ramp(x, *numbers, recorder.minimum, recorder.maximum), {x: name})

    def output_expressions(self, outputs: Sequence[Output]) -> Iterator[Expression]:
        """An expression for each output."""
        linked: dict[int, dict[int, str]] = {}
        for output in outputs:
            if isinstance(output, LinkOutput):
                linked.setdefault(output.target, {})[output.position] = output.name
        for target, titles in linked.items():
            names = self.link_results(self.program.targets[target].link, titles)
            titles.update(zip(titles, names, strict=True))
        for output in outputs:
            if isinstance(output, LabelOutput):
                yield self.lookup((output.node,), output.labels)
            elif isinstance(output, LinkOutput):
                yield self.reference(linked[output.target][output.position])
            else:
                yield self.reference(self.name_of(output.node))

    def addends(self, node: Sum) -> list[Expression]:
        """Expressions that add up to a sum's terms."""
        return [
            self._expression(self._unnamed[term])
            if term in self._unnamed
            else self.reference(self.name_of(term))
            for term in node.terms
        ]

    def cell_number(self, keys: tuple[str, ...]) -> str:
        """The name of the expression that counts a table's cells from 0, the last key fastest."""
        if len(keys) == 1:
            return self.name_of(keys[0])
        if keys not in self._cell_numbers:
            terms = [self.reference(self.name_of(key)) for key in keys]
            for at in range(len(keys) - 1):
                stride = math.prod(self.program.sizes[key] for key in keys[at + 1 :])
                terms[at] = self.apply("*", [terms[at], self.constant(self.code_type(stride))])
            title = f"cell of {' and '.join(keys)}"
            self._cell_numbers[keys] = self.define(title, self.apply("sum", terms))
        return self._cell_numbers[keys]

    def _past_recodes(
        self, keys: tuple[str, ...], cells: Sequence[Label]
    ) -> tuple[tuple[str, ...], Sequence[Label]]:
        """The same table, keyed by what any `Recode` without a name reads."""
        while len(keys) == 1 and isinstance(key := self._unnamed.get(keys[0]), Recode):
            keys, cells = key.keys, [cells[code] for code in key.table]
        return keys, cells

    def _expression(self, node: AnyNode) -> Expression:
        match node:
            case Lookup():
                return self.lookup(node.keys, node.table)
            case Recode():
                return self.lookup(node.keys, list(map(self.code_type, node.table)))
            case Ramp():
                return self.ramp(node)
            case Sum():
                terms = self.addends(node)
                constant = [self.constant(node.constant)] if node.constant or not terms else []
                return self.apply("sum", [*constant, *terms])
            case _:
                return self._decided(node, self._codes(node.size))

    def _decided(
        self, node: Cut | Match | Band | FirstMatch | Rank | Tree, cells: Sequence[Label]
    ) -> Expression:
        """The expression that finds a node's code, with `cells[code]` in the place of each code."""
        match node:
            case Cut() | Match():
                return self.binned(node, cells)
            case Band():
                return self.by_interval(self.name_of(node.value), node.edges, cells)
            case FirstMatch():
                return self.first_match(node, cells)
            case Rank():
                return self.first_equal(*self._ranking(node), cells)
            case Tree() if not node.tests:
                return self.constant(cells[0])
            case Tree():
                return self._subtree(node, node.spans(), 0, cells)
            case _:
                assert_never(node)

    def _subtree(
        self, tree: Tree, spans: Sequence[tuple[int, int, int]], split: int, cells: Sequence[Label]
    ) -> Expression:
        """One choice along the path of larger sides, so that choices nest log2(leaves) deep."""
        branches = []
        while True:
            first, middle, end = spans[split]
            # Of each side: its number of leaves, its first leaf and its first split.
            left = middle - first, first, split + 1
            right = end - middle, middle, split + middle - first
            is_left = left[0] <= right[0]
            (leaves, leaf, inner), larger = (left, right) if is_left else (right, left)
            key = tree.keys[tree.split_keys[split]]
            ranges = _ranges(tree, split, self.program.sizes[key], is_left)
            test = self.in_ranges(self.name_of(key), ranges)
            if leaves > 1:
                branches.append((test, self._subtree(tree, spans, inner, cells)))
            else:
                branches.append((test, self.constant(cells[leaf])))
            leaves, leaf, split = larger
            if leaves == 1:
                return self.choose(branches, self.constant(cells[leaf]))

    def _ranking(self, node: Rank) -> tuple[str, list[str]]:
        """The names of the largest value and of all values, with earlier places struck out."""
        places = self._rankings.setdefault(node.values, [])
        while len(places) <= node.place:
            left, codes = [self.name_of(value) for value in node.values], self._codes(node.size)
            if places:
                chosen = self.first_equal(*places[-1], codes)
                taken = self.define(f"taken for place {len(places)}", chosen)
                for code, name in enumerate(places[-1][1]):
                    struck = self.in_ranges(taken, [(code, code)]), self.constant(-MAX_MAGNITUDE)
                    value = self.choose([struck], self.reference(name))
                    left[code] = self.define(f"{node.values[code]} left", value)
            largest = self.apply("max", list(map(self.reference, left)))
            places.append((self.define(f"largest for place {len(places) + 1}", largest), left))
        return places[node.place]

    def _codes(self, size: int) -> list[Label]:
        return list(map(self.code_type, range(size)))

    @abstractmethod
    def define(self, title: str, expression: Expression) -> str:
        """Give an expression a free name that is like `title`, and return that name."""

    @abstractmethod
    def reference(self, name: str) -> Expression: ...

    @abstractmethod
    def constant(self, value: Label) -> Expression: ...

    @abstractmethod
    def apply(self, operator: Operator, operands: Sequence[Expression]) -> Expression:
        """An operator on one or more operands: "+" from left to right, "sum" in any order."""

    @abstractmethod
    def binned(self, node: Bins, cells: Sequence[Label]) -> Expression:
        """The cell of the bin that the node's column falls in."""

    @abstractmethod
    def by_interval(self, name: str, edges: Sequence[float], cells: Sequence[Label]) -> Expression:
        """The cell of the interval `low <= x < high` that holds a named number."""

    @abstractmethod
    def table(self, keys: tuple[str, ...], cells: Sequence[Label]) -> Expression:
        """The cell that the named codes of the nodes `keys` pick."""

    @abstractmethod
    def first_match(self, node: FirstMatch, cells: Sequence[Label]) -> Expression:
        """The cell of the first rule that holds, or else the last cell."""

    @abstractmethod
    def first_equal(self, name: str, others: Sequence[str], cells: Sequence[Label]) -> Expression:
        """The cell of the first of `others` that equals a named number, as one of them does."""

    @abstractmethod
    def ramp(self, node: Ramp) -> Expression:
        """`ramp_of` the node's column, or the node's value for a missing one."""

    @abstractmethod
    def in_ranges(self, name: str, ranges: Sequence[Range]) -> Expression:
        """A test: whether a named code lies in any of the ranges, each of which has a bound."""

    @abstractmethod
    def choose(
        self, branches: Sequence[tuple[Expression, Expression]], otherwise: Expression
    ) -> Expression:
        """The result beside the first test that holds."""


def comparisons(low: int | None, high: int | None) -> list[tuple[Comparison, int]]:
    """The one or two comparisons that a code meets if it is in a range."""
    ends: list[tuple[Comparison, int | None]]
    ends = [("==", low)] if low == high else [(">=", low), ("<=", high)]
    return [(sign, code) for sign, code in ends if code is not None]


def _ranges(tree: Tree, split: int, size: int, left: bool) -> list[Range]:
    """The codes that go to one side of a split, as one or more ranges with a bound."""
    test, has_missing = tree.tests[split], tree.missing_left[split] == left
    if 0 < test < size - 1:  # the usual case, without a look at each code
        if left:
            return [(None if has_missing else 1, test)]
        return [(None, 0)] * has_missing + [(test + 1, None)]
    return _code_ranges(tree.goes_left(split, size) == left)


def _code_ranges(flags: Flags) -> list[Range]:
    """The runs of flagged codes. There is at least one, and each has a bound.

    >>> _code_ranges(np.array([True, True, False, True]))
    [(None, 1), (3, None)]
    """
    if flags.all() or not flags.any():
        return [(0, None) if flags[0] else (None, -1)]
    bounds = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
    return [(low or None, end - 1 if end < len(flags) else None) for low, end in bounds]
