"""The values to try in each column (its probes), and a program evaluated on rows of them."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial, reduce
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, assert_never

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from scorewright_runtime.arrays import Codes, Flags, Floats, Integers, flags_at
from scorewright_runtime.frames import Frame
from scorewright_runtime.ir.arithmetic import GRID_STEP
from scorewright_runtime.ir.nodes import (
    Band,
    Cut,
    FirstMatch,
    Lookup,
    Match,
    Namespace,
    Ramp,
    Rank,
    Recode,
    Sum,
    Tree,
    needed_for,
    operands,
)
from scorewright_runtime.ir.program import Input, Program, code_sizes
from scorewright_runtime.kernel.evaluator import Evaluator

ProbeRows: TypeAlias = NDArray[np.int32]  # [column, row]: the number of a probe of that column

MISSING_PROBES = 2  # every column starts with these: null, then NaN or the empty string


class Probes:
    """The values to try in each used column.

    Two missing values come first. Then a number column has every edge, special value and category
    with its neighbouring floats, in rising order. A string column has every category, and last an
    unseen one.
    """

    def __init__(self, program: Program, float32: bool) -> None:
        self.columns = program.used_inputs
        readers: dict[str, list[Match]] = {column.name: [] for column in self.columns}
        numbers: dict[str, list[Any]] = {name: [] for name in readers}
        for node in program.nodes:
            match node:
                case Cut():
                    numbers[node.column] += node.edges + node.specials
                case Match():
                    numbers[node.column] += chain(*node.groups)
                    readers[node.column].append(node)
                case Ramp():
                    numbers[node.column] += _points_on(node)
                case Band() | Recode() | FirstMatch() | Rank() | Tree() | Lookup() | Sum():
                    pass
                case _:
                    assert_never(node)
        self._values: list[Any] = [
            _strings(readers[column.name], column)
            if column.kind == "string"
            else _numbers(numbers[column.name], float32)
            for column in self.columns
        ]
        self.counts = np.array([len(values) for values in self._values], dtype=np.int32)

    def sweep(self) -> ProbeRows:
        """Row n holds each column's n-th probe, so row 0 is all missing. Short columns repeat."""
        return np.arange(self.counts.max(initial=1), dtype=np.int32) % self.counts[:, None]

    def for_runtime(self, rows: ProbeRows) -> dict[str, Any]:
        """The rows in the form that costs least to build and to score."""
        columns: dict[str, Any] = {"": np.empty(rows.shape[1])}  # there may be no other column
        for column, values, picks in zip(self.columns, self._values, rows, strict=True):
            if column.kind == "string":
                columns[column.name] = pa.DictionaryArray.from_arrays(picks, values)
            else:
                columns[column.name] = values.take(picks)
        return columns

    def table(self, rows: ProbeRows) -> pa.Table:
        """The rows as a plain Arrow table, in which probe 0 is null."""
        columns = {
            column.name: pa.array(values).take(pa.array(picks, mask=picks == 0))
            for column, values, picks in zip(self.columns, self._values, rows, strict=True)
        }
        return arrow_table(columns, rows.shape[1])


def arrow_table(columns: dict[str, Any], rows: int) -> pa.Table:
    """A table that knows its number of rows even if it has no column."""
    return pa.table(columns) if columns else pa.table({"": pa.nulls(rows)}).select([])


def _points_on(node: Ramp) -> list[float]:
    """A ramp's ends and origin, and where it is ordinary, or halfway between two steps."""
    values = (GRID_STEP / 2, 1.5 * GRID_STEP, 1 / 3, -2 / 7, math.pi)
    return [node.low, node.high, node.origin, *(node.origin + node.run * value for value in values)]


def _numbers(marks: Sequence[float], float32: bool) -> Floats:
    with np.errstate(over="ignore"):
        points = np.array(marks, dtype=np.float32 if float32 else np.float64)
        beside = [np.nextafter(points, side) for side in (-np.inf, np.inf)]
    values = np.concatenate([points, *beside, [-np.inf, 0.0, np.inf]], dtype=np.float64)
    values = np.unique(values + 0.0)
    with_both_zeros = np.insert(values, np.searchsorted(values, 0.0), -0.0)
    return np.concatenate([[np.nan] * MISSING_PROBES, with_both_zeros])


def _strings(readers: Sequence[Match], column: Input) -> pa.Array:
    categories = [str(text) for node in readers for text in column.codes(node) if text]
    # An engine that trims text or ignores case would take these for a category.
    near_misses = [text for first in categories[:1] for text in (first + " ", first.swapcase())]
    unseen = Namespace(categories + near_misses).claim("unseen")
    return pa.array([None, "", *dict.fromkeys(categories + near_misses), unseen], pa.string())


class Sample(NamedTuple):
    """Evaluated rows: the result of each code node, and each value that is compared or output."""

    rows: ProbeRows
    codes: Codes
    values: Floats

    @property
    def size(self) -> int:
        return self.rows.shape[1]

    def take(self, chosen: Integers) -> "Sample":
        return Sample(self.rows[:, chosen], self.codes[:, chosen], self.values[:, chosen])

    def join(self, other: "Sample") -> "Sample":
        return Sample._make(map(partial(np.append, axis=1), self, other))


class ProbedProgram:
    """A program on rows of probes: which columns each node depends on, and rows that reach it.

    Columns are identified by position. `sweep` tries every probe once, and `known` holds the rows
    from which `copy_witnesses` draws. `work_left` is the search's remaining budget.
    """

    def __init__(self, program: Program, probes: Probes) -> None:
        self.probes = probes
        self.random = np.random.default_rng(0)
        self.work_left = 0  # in cells computed, which unlike seconds are the same on every run
        self.nodes = {node.name: node for node in needed_for(program.nodes, program.roots)}
        self.sizes = code_sizes(self.nodes.values())
        self.supports: dict[str, frozenset[int]] = {}  # the columns that each node depends on
        self.leaves: dict[str, Counter[str]] = {}  # the look-ups that each value adds up
        self.binnings: list[str] = []  # the nodes that read a column
        self.rule_lists: list[FirstMatch] = []
        self._lookups: dict[str, Lookup] = {}
        position = {column.name: number for number, column in enumerate(probes.columns)}
        read_values = [name for name in program.roots if name not in self.sizes]
        for name, node in self.nodes.items():
            self.supports[name] = frozenset().union(*(self.supports[n] for n in operands(node)))
            match node:
                case Lookup():
                    self._lookups[name], self.leaves[name] = node, Counter([name])
                case Sum():
                    self.leaves[name] = Counter()
                    for term in node.terms:
                        self.leaves[name].update(self.leaves[term])
                case Band() | Rank():
                    read_values += operands(node)
                case FirstMatch():
                    self.rule_lists.append(node)
                case Cut() | Match():
                    self.supports[name] = frozenset([position[node.column]])
                    self.binnings.append(name)
                case Ramp():
                    self.supports[name] = frozenset([position[node.column]])
                    self.leaves[name] = Counter()
                case Recode() | Tree():
                    pass
                case _:
                    assert_never(node)
        conditions = sum(len(rule) for node in self.rule_lists for rule in node.rules)
        self._code_lane = {name: lane for lane, name in enumerate(self.sizes)}
        self._value_lane = {name: lane for lane, name in enumerate(dict.fromkeys(read_values))}
        self.width = len(probes.columns) + len(self.sizes) + len(self._value_lane) + conditions
        self._evaluator = Evaluator(
            program.inputs, program.nodes, codes=list(self.sizes), values=list(self._value_lane)
        )
        self._effects: dict[str, dict[int, Floats]] = {}
        self.sweep = self.known = self.evaluate(probes.sweep())

    def evaluate(self, rows: ProbeRows) -> Sample:
        self.work_left -= rows.shape[1] * self.width
        return Sample(rows, *self._evaluator.run(Frame(self.probes.for_runtime(rows))))

    def codes(self, sample: Sample, name: str) -> Codes:
        return sample.codes[self._code_lane[name]]

    def values(self, sample: Sample, names: Sequence[str]) -> Floats:
        return sample.values[[self._value_lane[name] for name in names]]

    def cells(self, sample: Sample, keys: Sequence[str]) -> Integers:
        """The cell at which each row reads a table with these keys."""
        cells = np.zeros(sample.size, dtype=np.int64)
        for key in keys:
            cells = cells * self.sizes[key] + self.codes(sample, key)
        return cells

    def codes_by_probe(self, name: str) -> Codes:
        """The code of a node that depends on one column, for each of that column's probes."""
        (column,) = self.supports[name]
        return self.codes(self.sweep, name)[: self.probes.counts[column]]

    def only_column(self, name: str) -> int | None:
        """The column that a node depends on, or None unless there is exactly one."""
        return next(iter(self.supports[name])) if len(self.supports[name]) == 1 else None

    def effects(self, value: str) -> dict[int, Floats]:
        """What each probe adds to a value, by the look-ups that read its column alone."""
        if value not in self._effects:
            effects = self._effects[value] = {}
            for name, times in self.leaves[value].items():
                node, column = self._lookups[name], self.only_column(name)
                if column is not None:
                    cells = self.cells(self.sweep, node.keys)[: self.probes.counts[column]]
                    effects[column] = effects.get(column, 0) + times * np.take(node.table, cells)
        return self._effects[value]

    def possible_codes(self) -> dict[str, Flags]:
        """For each code node, the codes that may be reachable. Exact if it reads one column."""
        possible: dict[str, Flags] = {}
        for name, node in self.nodes.items():
            match node:
                case Lookup() | Sum() | Ramp():
                    pass
                case Recode() if len(self.supports[name]) > 1:
                    cells = all_of([possible[key] for key in node.keys])
                    possible[name] = flags_at(np.array(node.table)[cells], node.size)
                case Band() | Rank() | FirstMatch() | Tree() if len(self.supports[name]) > 1:
                    possible[name] = np.ones(node.size, dtype=np.bool_)
                case Cut() | Match() | Recode() | Band() | Rank() | FirstMatch() | Tree():
                    possible[name] = flags_at(self.codes(self.sweep, name), node.size)
                case _:
                    assert_never(node)
        return possible

    def random_rows(self, count: int) -> ProbeRows:
        counts = self.probes.counts[:, None]
        return self.random.integers(counts, size=(len(counts), count), dtype=np.int32)

    def copy_witnesses(self, rows: ProbeRows, name: str, codes: Integers) -> None:
        """Give a node the wanted code in each row, by copying its columns from a known row."""
        witnesses = positions_of(self.codes(self.known, name), codes, self.random)
        columns = np.fromiter(self.supports[name], np.int64)
        found = np.flatnonzero(witnesses >= 0)
        rows[np.ix_(columns, found)] = self.known.rows[np.ix_(columns, witnesses[found])]


def positions_of(
    held: Codes | ProbeRows, wanted: Integers, random: np.random.Generator
) -> Integers:
    """For each wanted number, a random position at which it is held, or -1."""
    order = np.argsort(held, kind="stable")
    counts = np.bincount(held, minlength=wanted.max(initial=0) + 1)
    first, count = (np.cumsum(counts) - counts)[wanted], counts[wanted]
    chosen = first + random.integers(np.maximum(count, 1))
    return np.where(count > 0, order.take(chosen, mode="clip"), -1)


def all_of(flags_by_key: Sequence[Flags]) -> Flags:
    """For each cell of a table, whether the code of every key is flagged."""
    return reduce(lambda cells, flags: np.outer(cells, flags).ravel(), flags_by_key)
