"""Reads a program's columns from a graph's inputs, in either layout."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from scorewright.backends.onnx.graph import (
    ML_DOMAIN,
    Graph,
    Lane,
    Tensor,
    for_each_lane,
    grouped,
    lanes_of,
    look_up,
    stack,
)
from scorewright.backends.onnx.signature import Feed, Layout
from scorewright_runtime.arrays import Array
from scorewright_runtime.ir.nodes import FIRST_GROUP, MISSING, UNSEEN, Match
from scorewright_runtime.ir.program import Program

_MAX_SHARED_CELLS = 2**18  # columns times texts, past which a shared vocabulary bloats the file
_COST_OF_PICKING = 4  # a cell out of a row, against transposing it with all the others


class Comparison(NamedTuple):
    """A test of a number column against an edge. It is false for a missing value."""

    column: str
    operator: Literal["Less", "GreaterOrEqual"]
    edge: float


class Inputs:
    """The first layer of a graph, which alone knows how the columns arrive."""

    def __init__(
        self, graph: Graph, program: Program, feeds: Sequence[Feed], layout: Layout, float32: bool
    ) -> None:
        self._columns = program.input_named
        self.is_matrix = layout == "matrix"
        self._graph = graph
        self._float32 = float32
        self._first = Tensor(graph, feeds[0].name)
        self._places = {
            column: Lane(Tensor(graph, feed.name), number, len(feed.columns))
            for feed in feeds
            for number, column in enumerate(feed.columns)
        }

    def numbers(self, columns: Sequence[str]) -> Tensor:
        """A float64 stack of number columns."""
        places = [self._places[column] for column in columns]
        if self.is_matrix:
            return self._widened(_columns_of(places[0].tensor, places))
        joined = self._graph.concat([place.tensor for place in places])
        return self._widened(joined.reshape(len(columns), -1))

    def matrix(self, columns: Sequence[str]) -> tuple[Tensor, Sequence[int]]:
        """A float64 matrix of rows that holds number columns, and the position of each."""
        places = [self._places[column] for column in columns]
        if self.is_matrix:
            return self._widened(places[0].tensor), [place.number for place in places]
        return self.numbers(columns).op("Transpose", perm=[1, 0]), range(len(columns))

    def compare(self, comparisons: Sequence[Comparison]) -> dict[Comparison, Lane]:
        """The result of each comparison. That of a named column is a vector, not a stack."""
        lanes: dict[Comparison, Lane] = {}
        if self.is_matrix:
            for batch in grouped(comparisons, lambda comparison: comparison.operator):
                columns, operators, edges = zip(*batch, strict=True)
                held = self.numbers(columns).op(operators[0], for_each_lane(edges, np.float64))
                lanes.update(zip(batch, lanes_of(held, len(batch)), strict=True))
            return lanes
        # Copying a column costs more than testing it. Its tests in a row find it in the cache.
        for test in sorted(comparisons):
            values = self._widened(self._places[test.column].tensor)
            lanes[test] = Lane(values.op(test.operator, float(test.edge)), 0, 1)
        return lanes

    def match(self, nodes: Sequence[Match]) -> Tensor:
        """A stack of the codes of string columns."""
        places = [self._places[node.column] for node in nodes]
        codes = [self._columns[node.column].codes(node) for node in nodes]
        texts = list(dict.fromkeys(text for code_of in codes for text in code_of))
        if self.is_matrix and len(nodes) * len(texts) <= _MAX_SHARED_CELLS:
            # Taking a column out of the matrix would copy its strings, so all are numbered at once.
            numbered = _encode(places[0].tensor, {v: n for n, v in enumerate(texts, FIRST_GROUP)})
            tables = [[MISSING, UNSEEN, *(of.get(v, UNSEEN) for v in texts)] for of in codes]
            return look_up(np.array(tables, dtype=np.int32), _columns_of(numbered, places))
        vectors = [
            tensor.op("Gather", np.int64(number), axis=1) if self.is_matrix else tensor
            for tensor, number, _ in places
        ]
        joined = self._graph.concat(list(map(_encode, vectors, codes)))
        return joined.reshape(len(nodes), -1).cast(np.int32)

    def repeated(self, constants: Array) -> Tensor:
        """A stack with the same constant in every row of each lane."""
        rows = self._first.op("Shape").op("Gather", np.array([0], dtype=np.int64))
        return self._graph.op("Expand", constants, rows)

    def _widened(self, numbers: Tensor) -> Tensor:
        return numbers.cast(np.float64) if self._float32 else numbers


def _columns_of(matrix: Tensor, places: Sequence[Lane]) -> Tensor:
    numbers = [place.number for place in places]
    if _COST_OF_PICKING * len(numbers) < places[0].height:
        picked = matrix.op("Gather", np.array(numbers, dtype=np.int64), axis=1)
        return picked.op("Transpose", perm=[1, 0])
    transposed = matrix.op("Transpose", perm=[1, 0])
    return stack([place._replace(tensor=transposed) for place in places])


def _encode(strings: Tensor, code_of: Mapping[str | float, int]) -> Tensor:
    return strings.op(
        "LabelEncoder",
        domain=ML_DOMAIN,
        keys_strings=list(code_of),
        values_int64s=list(code_of.values()),
        default_int64=UNSEEN,
    )
