"""Lowers a program's nodes, a layer at a time, to operators on stacks of int32 and float64."""

import math
from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any, assert_never

import numpy as np
from msgspec.structs import astuple

from scorewright.backends.onnx.forests import Feature, Term, features_of, forest_sums
from scorewright.backends.onnx.graph import (
    Graph,
    Lane,
    Tensor,
    count_edges,
    for_each_lane,
    grouped,
    lanes_of,
    look_up,
    padded,
    stack,
    width_class,
)
from scorewright.backends.onnx.inputs import Comparison, Inputs
from scorewright.backends.onnx.rules import Test, checks_of, first_in_few_bytes, first_in_few_nodes
from scorewright_runtime.ir.arithmetic import ramp
from scorewright_runtime.ir.intervals import with_plain_cuts
from scorewright_runtime.ir.nodes import (
    AnyNode,
    Band,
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
    operands,
)
from scorewright_runtime.ir.program import Program, code_sizes

# A matrix often holds one row, where operators' fixed costs outweigh this many comparisons.
_MAX_TESTS_AT_ONCE = 220
_SHORT_SUM = 3  # sums of up to this many terms are computed side by side
_MAX_RULES_IN_A_PRODUCT = 100  # the product's work grows with the square of this


class Lowering:
    """Adds the operators for every node that the outputs need, and remembers each one's lane.

    The cuts of twenty columns become one binary search on a stack of twenty lanes, their tables
    one `GatherElements`, and their sum one `ReduceSum`.
    """

    def __init__(self, program: Program, graph: Graph, inputs: Inputs) -> None:
        self._graph = graph
        self._inputs = inputs
        self.nodes = {node.name: node for node in with_plain_cuts(program.nodes, program.inputs)}
        self._sizes = code_sizes(self.nodes.values())
        self._lanes: dict[str, Lane] = {}
        for batch in self._batches(program.roots):
            self._place(batch, self._lower(batch))

    def stack(self, names: Sequence[str]) -> Tensor:
        """The named nodes as one stack. A look-up is written when it is first asked for."""
        unwritten = [self.nodes[name] for name in dict.fromkeys(names) if name not in self._lanes]
        for batch in grouped(unwritten, _batch_key):
            self._place(batch, self._lower(batch))
        return stack([self._lanes[name] for name in names])

    def cells(self, tables: Sequence[Lookup | Recode]) -> Tensor:
        """The cell that each table is read at. The tables have equally many keys."""
        first, *others = zip(*(table.keys for table in tables), strict=True)
        cells = self.stack(first)
        for keys in others:
            cells = cells * for_each_lane(map(self._sizes.get, keys), np.int32) + self.stack(keys)
        return cells

    def _place(self, batch: Sequence[AnyNode], tensor: Tensor) -> None:
        names = (node.name for node in batch)
        self._lanes.update(zip(names, lanes_of(tensor, len(batch)), strict=True))

    def _batches(self, roots: Sequence[str]) -> Iterator[Sequence[AnyNode]]:
        """The needed nodes but for look-ups, in groups that read only earlier groups."""
        needed = set(roots)
        for node in reversed(self.nodes.values()):
            if node.name in needed:
                needed.update(self._reads(node))
        depths: dict[str, int] = {}
        for node in self.nodes.values():
            depths[node.name] = 1 + max(map(depths.__getitem__, operands(node)), default=0)
        nodes = [n for n in self.nodes.values() if n.name in needed and not isinstance(n, Lookup)]
        nodes.sort(key=lambda node: depths[node.name])

        def key(node: AnyNode) -> Hashable:
            is_forest = isinstance(node, Sum) and any(map(self._tree_weighed, node.terms))
            return depths[node.name], "forest" if is_forest else _batch_key(node)

        yield from grouped(nodes, key)

    def _reads(self, node: AnyNode) -> Sequence[str]:
        """The nodes that must be written before a node. Trees and rules read numbers directly."""
        if isinstance(node, Sum):
            trees = [self._tree_weighed(term) for term in node.terms]
            of_trees = [name for tree in trees if tree for name in self._reads(tree)]
            return of_trees + [
                term for term, tree in zip(node.terms, trees, strict=True) if not tree
            ]
        if isinstance(node, Tree):
            return [name for kind, name in features_of(node, self.nodes) if kind != "number"]
        if not isinstance(node, FirstMatch):
            return operands(node)
        tests = (check.test for rule in checks_of(node, self.nodes) for check in rule)
        return [test.key for test in tests if isinstance(test, Condition)]

    def _lower(self, batch: Sequence[Any]) -> Tensor:
        first: AnyNode = batch[0]
        match first:
            case Cut():
                return self._cuts(batch)
            case Match():
                return self._inputs.match(batch)
            case Band():
                return count_edges(self.stack([n.value for n in batch]), [n.edges for n in batch])
            case Recode() | Lookup():
                dtype = np.int32 if isinstance(first, Recode) else np.float64
                return look_up(padded([node.table for node in batch], dtype), self.cells(batch))
            case Sum():
                return self._sums(batch)
            case FirstMatch():
                return self._first_match(first)
            case Rank():
                return self._ranks(batch)
            case Tree():
                leaves = [
                    Term(tree, lane, np.arange(float(tree.size))) for lane, tree in enumerate(batch)
                ]
                return forest_sums(leaves, self.nodes, self._sizes, self._features).cast(np.int32)
            case Ramp():
                return self._ramps(batch)
            case _:
                assert_never(first)

    def _tree_weighed(self, term: str) -> Tree | None:
        """The tree whose leaves alone key a term, if there is one."""
        node = self.nodes[term]
        key = self.nodes[node.keys[0]] if isinstance(node, Lookup) and len(node.keys) == 1 else None
        return key if isinstance(key, Tree) else None

    def _features(self, features: list[Feature]) -> tuple[Tensor, Sequence[int]]:
        numbers = [name for kind, name in features if kind == "number"]
        if numbers and len(numbers) == len(features):
            return self._inputs.matrix(numbers)
        parts = [self._inputs.numbers(numbers)] if numbers else []
        if coded := [feature for feature in features if feature.kind != "number"]:
            tables = [
                [0 if kind == "code" else math.nan, *range(1, self._sizes[key])]
                for kind, key in coded
            ]
            parts.append(look_up(padded(tables, np.float64), self.stack([key for _, key in coded])))
        lanes = self._graph.concat(parts or [self._inputs.repeated(np.zeros((1, 1)))])
        order = [*(feature for feature in features if feature.kind == "number"), *coded]
        position = {feature: number for number, feature in enumerate(order)}
        return lanes.op("Transpose", perm=[1, 0]), [position[feature] for feature in features]

    def _ramps(self, ramps: Sequence[Ramp]) -> Tensor:
        # onnxruntime drops a step whose single constant is neutral as a float32.
        lanes = [*ramps, *ramps][: max(len(ramps), 2)]
        x = self._inputs.numbers([node.column for node in lanes])
        low, high, origin, run, missing = np.array([astuple(node)[2:] for node in lanes]).T[
            :, :, None
        ]
        values = ramp(x, low, high, origin, run, Tensor.minimum, Tensor.maximum)
        return stack(
            lanes_of(x.op("Equal", x).op("Where", values, missing), len(lanes))[: len(ramps)]
        )

    def _cuts(self, cuts: Sequence[Cut]) -> Tensor:
        values = self._inputs.numbers([cut.column for cut in cuts])
        most = max(len(cut.edges) for cut in cuts)
        # Only NaN fails to reach minus infinity. That edge is free unless it deepens the search.
        from_missing = [(-math.inf, *cut.edges) for cut in cuts]
        if self._inputs.is_matrix and len(cuts) <= _MAX_TESTS_AT_ONCE // 2:
            return count_edges(values, from_missing, _MAX_TESTS_AT_ONCE // len(cuts))
        if most == 0 or (most + 1).bit_length() == most.bit_length():
            return count_edges(values, from_missing)
        present = values.op("GreaterOrEqual", -math.inf).cast(np.int32)
        return count_edges(values, [cut.edges for cut in cuts]) + present

    def _sums(self, sums: Sequence[Sum]) -> Tensor:
        constants = for_each_lane((node.constant for node in sums), np.float64)
        if any(map(self._tree_weighed, sums[0].terms)):
            parts = self._forests(sums)
        elif len(sums[0].terms) > _SHORT_SUM:
            parts = list(self._subtotals(sums[0].terms))
        else:
            parts = [self.stack(terms) for terms in zip(*(n.terms for n in sums), strict=True)]
        if not parts:
            return self._inputs.repeated(constants)
        return reduce(add, parts) + constants if constants.any() else reduce(add, parts)

    def _forests(self, sums: Sequence[Sum]) -> list[Tensor]:
        """Sums that weigh the leaves of trees: one operator for all of those, then the rest."""
        terms, rest = [], []
        for lane, node in enumerate(sums):
            others = []
            for term in map(self.nodes.__getitem__, node.terms):
                if isinstance(term, Lookup) and (tree := self._tree_weighed(term.name)):
                    terms.append(Term(tree, lane, np.array(term.table)))
                else:
                    others.append(term.name)
            rest.append(list(self._subtotals(others)))
        totals = [forest_sums(terms, self.nodes, self._sizes, self._features)]
        if any(rest):
            zero = self._inputs.repeated(np.zeros((1, 1)))
            totals.append(self._graph.concat([reduce(add, own or [zero]) for own in rest]))
        return totals

    def _subtotals(self, terms: Sequence[str]) -> Iterator[Tensor]:
        # Sums are exact in any order, so take the terms in the order in which their keys lie.
        def place(term: str) -> tuple[str, int]:
            source = self.nodes[term]
            lane = self._lanes[source.keys[0] if isinstance(source, Lookup) else term]
            return lane.tensor.name, lane.number

        def kind(term: str) -> Hashable:
            return self._lanes[term].tensor if term in self._lanes else _batch_key(self.nodes[term])

        for alike in grouped(sorted(terms, key=place), kind):
            stacked = self.stack(alike)
            yield stacked.op("ReduceSum", np.array([0], np.int64)) if len(alike) > 1 else stacked

    def _first_match(self, node: FirstMatch) -> Tensor:
        rules = checks_of(node, self.nodes)
        if not rules:
            return self._inputs.repeated(for_each_lane([0], np.int32))
        tests = self._tests(list(dict.fromkeys(check.test for rule in rules for check in rule)))
        if self._inputs.is_matrix and len(rules) <= _MAX_RULES_IN_A_PRODUCT:
            return first_in_few_nodes(rules, tests)
        return first_in_few_bytes(rules, tests)

    def _tests(self, tests: Sequence[Test]) -> dict[Any, Lane]:
        lanes: dict[Any, Lane] = {}
        lanes.update(self._inputs.compare([t for t in tests if isinstance(t, Comparison)]))
        conditions = [test for test in tests if isinstance(test, Condition)]
        for batch in grouped(conditions, lambda test: width_class(self._sizes[test.key])):
            tables: list[Any] = [test.meets(self._sizes[test.key]) for test in batch]
            held = look_up(padded(tables, np.bool_), self.stack([test.key for test in batch]))
            lanes.update(zip(batch, lanes_of(held, len(batch)), strict=True))
        return lanes

    def _ranks(self, ranks: Sequence[Rank]) -> Tensor:
        # Both operators are specified to put the earlier of equal values first.
        values = self.stack(ranks[0].values)
        places = 1 + max(rank.place for rank in ranks)
        if places == 1:
            order = values.op("ArgMax", axis=0)
        else:
            _, order = self._graph.node("TopK", [values, np.array([places], np.int64)], 2, axis=0)
        return stack([Lane(order.cast(np.int32), rank.place, places) for rank in ranks])


def _batch_key(node: AnyNode) -> Hashable:
    """Nodes of one layer that share this key are computed together."""
    match node:
        case Cut() | Band():
            return type(node), width_class(len(node.edges))
        case Match() | Ramp() | Tree():
            return type(node)
        case Recode() | Lookup():
            return type(node), len(node.keys), width_class(len(node.table))
        case Sum() if len(node.terms) <= _SHORT_SUM:
            return Sum, len(node.terms)
        case Rank():
            return Rank, node.values
        case Sum() | FirstMatch():
            return node.name
        case _:
            assert_never(node)
