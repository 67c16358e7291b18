"""Turns nodes into the instruction table and the two pools of constants that the kernel runs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple, assert_never

import numpy as np

from scorewright_runtime.arrays import Floats, Integers
from scorewright_runtime.ir.links import Exp, Link, Logistic, Mean, Softmax
from scorewright_runtime.ir.nodes import (
    AnyNode,
    Band,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Ramp,
    Rank,
    Recode,
    Sum,
    Tree,
    columns_read,
    operands,
)
from scorewright_runtime.ir.program import code_sizes
from scorewright_runtime.kernel.forests import OrderPlane, Planes
from scorewright_runtime.kernel.indexes import guide_to, runs_of_steps
from scorewright_runtime.kernel.kernels import (
    EDGES_AT_ONCE,
    RULES_AT_ONCE,
    SCRATCH_REGISTERS,
    STEP_RUNS,
    Op,
)

_SCRATCH = 0
MAX_STEPS = 8 * STEP_RUNS  # in a table; past that, finding its code is faster


class Assembly(NamedTuple):
    """What the kernel runs. Its sources are the `number_columns`, then the `matches`' codes."""

    instructions: Integers
    reals: Floats
    integers: Integers
    number_columns: list[str]
    matches: list[Match]
    value_registers: int
    code_registers: int
    value_outputs: int
    code_outputs: int
    planes: int
    trees: int


def assemble(
    nodes: Sequence[AnyNode], codes: Sequence[str], values: Sequence[str], links: Sequence[Link]
) -> Assembly:
    """Assemble nodes whose cuts are plain.

    The code outputs are `codes`; the value outputs are each link's probabilities, then `values`.
    """
    scores = [score for link in links for score in link.scores]
    assembler = _Assembler(nodes, codes, [*values, *scores])
    for node in nodes:
        assembler.add(node)
    assembler.run_trees()
    output = 0
    for link in links:
        assembler.add_link(link, output)
        output += link.size
    for position, name in enumerate(values, output):
        assembler.emit(Op.STORE_VALUE, position, assembler.register[name])
    return Assembly(
        np.array(assembler.instructions, dtype=np.int64).reshape(-1, 5),
        np.array(assembler.reals, dtype=np.float64),
        np.array(assembler.integers, dtype=np.int64),
        list(assembler.number_sources),
        assembler.matches,
        assembler.value_registers,
        assembler.code_registers,
        output + len(values),
        len(codes),
        assembler.planes.count,
        len(assembler.planes.layouts),
    )


class _Assembler:
    """Keeps a block's working set small enough for the first-level cache.

    A look-up is added straight into the sums that read it, and a code's register is used
    again after its last reader.
    """

    def __init__(
        self, nodes: Sequence[AnyNode], stored_codes: Sequence[str], kept_values: Sequence[str]
    ) -> None:
        self.instructions: list[tuple[int, int, int, int, int]] = []
        self.reals: list[float] = []
        self.integers: list[int] = []
        columns = dict.fromkeys(
            c for node in nodes if not isinstance(node, Match) for c in columns_read(node)
        )
        self.number_sources = {column: source for source, column in enumerate(columns)}
        self.matches: list[Match] = []
        self.sizes = code_sizes(nodes)
        self.register: dict[str, int] = {}
        self.value_registers = self.code_registers = SCRATCH_REGISTERS
        self.free_code_registers: list[int] = []
        self.planes = Planes((node for node in nodes if isinstance(node, Tree)), self.sizes)
        self.waiting_trees: list[Tree] = []
        # The kernel adds a tree's weights itself, and the tree reads planes and not registers.
        self.leaf_weights: defaultdict[str, list[Lookup]] = defaultdict(list)
        self.readers_left: Counter[str] = Counter()
        for node in nodes:
            if isinstance(node, Lookup) and self.weighs_leaves(node):
                self.leaf_weights[node.keys[0]].append(node)
            elif not isinstance(node, Tree):
                self.readers_left.update(operands(node))
        self.code_outputs: defaultdict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(stored_codes):
            self.code_outputs[name].append(position)
        # A cut that only its own tables read gets no code: they are added as step functions.
        self.steps_of: dict[str, list[Lookup]] = {}
        tables: defaultdict[str, list[Lookup]] = defaultdict(list)
        for node in nodes:
            if isinstance(node, Lookup) and len(node.keys) == 1:
                tables[node.keys[0]].append(node)
        for node in nodes:
            if isinstance(node, Cut) and node.size <= MAX_STEPS:
                has_code = self.code_outputs[node.name] or self.planes.of_key[node.name]
                if not has_code and len(tables[node.name]) == self.readers_left[node.name]:
                    self.steps_of[node.name] = tables[node.name]
        self.kept_values = set(kept_values)
        self.sums_reading: defaultdict[str, list[int]] = defaultdict(list)
        for node in nodes:
            if not isinstance(node, Sum):
                self.kept_values.update(operands(node))
            else:
                total = self.new_value(node.name, node.constant)
                for term in node.terms:
                    self.sums_reading[term].append(total)

    def weighs_leaves(self, node: Lookup) -> bool:
        return len(node.keys) == 1 and node.keys[0] in self.planes.layouts

    def add(self, node: AnyNode) -> None:
        if isinstance(node, Tree):
            if any(key in self.planes.layouts for key in node.keys):
                self.run_trees()
            self.waiting_trees.append(node)
            return
        if isinstance(node, Cut) and node.name in self.steps_of:
            self.add_steps(node)
            return
        if isinstance(node, Lookup) and (self.weighs_leaves(node) or node.keys[0] in self.steps_of):
            return
        if (read := operands(node)) and self.waiting_trees:
            self.run_trees()
        if isinstance(node, Sum | Ramp):
            if isinstance(node, Ramp):
                self.emit(Op.LOAD_VALUE, _SCRATCH, self.number_sources[node.column])
                numbers = self.pool_reals(
                    (node.low, node.high, node.origin, node.run, node.missing)
                )
                self.emit(Op.RAMP, self.new_value(node.name), _SCRATCH, numbers)
            for total in self.sums_reading[node.name]:
                self.emit(Op.ADD_VALUE, total, self.register[node.name])
        elif isinstance(node, Lookup):
            totals = self.totals_of(node)
            cell, table = self.cell(node.keys), self.pool_reals(node.table)
            for total in totals:
                self.emit(Op.ADD_LOOKUP, total, cell, table)
        else:
            self.add_code(node, self.new_code(node.name))
            self.hand_on(node.name)
        self.readers_left.subtract(read)
        for name in dict.fromkeys((*read, node.name)):
            if name in self.sizes and not self.readers_left[name]:
                self.free_code_registers.append(self.register[name])

    def add_steps(self, node: Cut) -> None:
        self.emit(Op.LOAD_VALUE, _SCRATCH, self.number_sources[node.column])
        for weights in self.steps_of[node.name]:
            lines, length = runs_of_steps(node.edges, weights.table, STEP_RUNS)
            steps = self.pool_reals(lines.ravel().tolist())
            for total in self.totals_of(weights):
                self.emit(Op.ADD_STEPS, total, _SCRATCH, steps, length)

    def totals_of(self, node: Lookup) -> list[int]:
        """The registers that a look-up is added to, its own among them if its value is kept."""
        own = [self.new_value(node.name, 0.0)] if node.name in self.kept_values else []
        return [*self.sums_reading[node.name], *own]

    def hand_on(self, name: str) -> None:
        """Copy a new code to the outputs and the planes that hold it."""
        for position in self.code_outputs[name]:
            self.emit(Op.STORE_CODE, position, self.register[name])
        for number, plane in self.planes.of_key[name].items():
            if isinstance(plane, OrderPlane):
                self.emit(Op.ORDER_PLANE, number, self.register[name], *plane)
            else:
                self.emit(
                    Op.SET_PLANE, number, self.register[name], self.pool_integers(plane.tolist())
                )

    def run_trees(self) -> None:
        """Run the trees that have come since the last time, in one instruction."""
        trees, self.waiting_trees = self.waiting_trees, []
        listed, coded = [], []
        for name in (tree.name for tree in trees):
            uses = []
            for weights in self.leaf_weights[name]:
                table = self.pool_reals(weights.table)
                uses += [part for total in self.totals_of(weights) for part in (total, table)]
            if self.readers_left[name] or self.code_outputs[name] or self.planes.of_key[name]:
                uses += self.new_code(name), -1
                coded.append(name)
            splits, nodes = self.planes.layouts[name]
            listed += [
                -1 if splits is None else self.pool_integers(splits.tolist()),
                self.sizes[name] - 1,
                self.pool_integers(nodes.tolist()),
                self.pool_integers(uses),
                len(uses) // 2,
            ]
        if trees:
            self.emit(Op.FOREST, 0, self.pool_integers(listed), len(trees))
        for name in coded:
            self.hand_on(name)

    def add_code(self, node: Cut | Match | Band | Recode | FirstMatch | Rank, out: int) -> None:
        match node:
            case Cut():
                self.emit(Op.LOAD_VALUE, _SCRATCH, self.number_sources[node.column])
                # Only NaN fails to reach minus infinity, so a missing value gets code 0 for free.
                self.add_count(out, _SCRATCH, (-math.inf, *node.edges))
            case Band():
                self.add_count(out, self.register[node.value], node.edges)
            case Match():
                self.emit(Op.LOAD_CODE, out, len(self.number_sources) + len(self.matches))
                self.matches.append(node)
            case Recode():
                self.emit(Op.RECODE, out, self.cell(node.keys), self.pool_integers(node.table))
            case FirstMatch():
                self.add_rules(node, out)
            case Rank():
                registers = self.pool_integers(self.register[name] for name in node.values)
                self.emit(Op.RANK, out, registers, node.size, node.place)
            case _:
                assert_never(node)

    def add_count(self, out: int, value: int, edges: Sequence[float]) -> None:
        """No value reaches NaN, so it pads the edges as far as the kernel may read."""
        if len(edges) <= EDGES_AT_ONCE:
            padding = [math.nan] * (EDGES_AT_ONCE - len(edges))
            self.emit(Op.COUNT_EDGES, out, value, self.pool_reals((*edges, *padding)))
            return
        offset, low, high, shift, stride, starts = guide_to(edges)
        reals = self.pool_reals((offset, low, high, *edges, *[math.nan] * 2 * stride))
        integers = self.pool_integers((shift, stride, *starts.tolist()))
        self.emit(Op.SEARCH_EDGES, out, value, reals, integers)

    def add_rules(self, node: FirstMatch, out: int) -> None:
        """Test many rules at once: each key's code looks up a bit for every rule that it allows."""
        self.emit(Op.FILL_CODE, out, len(node.rules))
        for first in reversed(range(0, len(node.rules), RULES_AT_ONCE)):
            rules = node.rules[first : first + RULES_AT_ONCE]
            every_rule = (1 << len(rules)) - 1
            allowed: dict[str, Integers] = {}
            for bit, rule in enumerate(rules):
                for test in rule:
                    size = self.sizes[test.key]
                    bits = allowed.setdefault(test.key, np.full(size, every_rule))
                    bits[~test.meets(size)] &= ~(1 << bit)
            self.emit(Op.FILL_CODE, _SCRATCH, every_rule)
            for key, bits in allowed.items():
                self.emit(Op.AND_LOOKUP, _SCRATCH, self.register[key], self.pool_integers(bits))
            self.emit(Op.FIRST_BIT, out, _SCRATCH, first)

    def add_link(self, link: Link, output: int) -> None:
        registers = [self.register[score] for score in link.scores]
        match link:
            case Logistic():
                self.emit(Op.LOGISTIC, output, registers[0], link.positive)
            case Softmax():
                self.emit(Op.SOFTMAX, output, self.pool_integers(registers), len(registers))
            case Mean():
                for position, register in enumerate(registers, output):
                    self.emit(Op.MEAN, position, register, self.pool_reals((link.divisor,)))
            case Exp():
                self.emit(Op.EXP, output, registers[0])
            case _:
                assert_never(link)

    def cell(self, keys: Sequence[str]) -> int:
        """The register that holds the position of the keys' cell in a dense table."""
        cell = self.register[keys[0]]
        for key in keys[1:]:
            self.emit(Op.COMBINE, _SCRATCH, cell, self.register[key], self.sizes[key])
            cell = _SCRATCH
        return cell

    def new_value(self, name: str, initial: float | None = None) -> int:
        self.register[name] = self.value_registers
        self.value_registers += 1
        if initial is not None:
            self.emit(Op.FILL_VALUE, self.register[name], self.pool_reals((initial,)))
        return self.register[name]

    def new_code(self, name: str) -> int:
        if not self.free_code_registers:
            self.free_code_registers.append(self.code_registers)
            self.code_registers += 1
        self.register[name] = self.free_code_registers.pop()
        return self.register[name]

    def pool_reals(self, constants: Iterable[float]) -> int:
        start = len(self.reals)
        self.reals.extend(constants)
        return start

    def pool_integers(self, constants: Iterable[int]) -> int:
        start = len(self.integers)
        self.integers.extend(constants)
        return start

    def emit(self, op: Op, out: int, a: int, b: int = 0, c: int = 0) -> None:
        self.instructions.append((op, out, a, b, c))
