"""Reads a program's columns from a graph's inputs, in either layout."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from scorewright.backends.onnx.graph import Graph, Tensor
from scorewright.backends.onnx.signature import Feed, Layout
from scorewright.backends.onnx.stacks import Lane, for_each_lane, grouped, lanes_of, stack
from scorewright_runtime.arrays import Array


class Comparison(NamedTuple):
    """A test of a number column against an edge. It is false for a gap."""

    column: str
    operator: Literal["Less", "GreaterOrEqual"]
    edge: float


class Inputs:
    def __init__(self, graph: Graph, feeds: Sequence[Feed], layout: Layout, float32: bool) -> None:
        self._graph = graph
        self._is_matrix = layout == "matrix"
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
        if self._is_matrix:
            lanes = places[0].tensor.op("Transpose", perm=[1, 0])
            stacked = stack([place._replace(tensor=lanes) for place in places])
        else:
            stacked = self._graph.concat([place.tensor for place in places])
            stacked = stacked.reshape(len(columns), -1)
        return stacked.cast(np.float64) if self._float32 else stacked

    def strings(self, column: str) -> Tensor:
        """One string column, as a vector."""
        tensor, number, _ = self._places[column]
        return tensor.op("Gather", np.int64(number), axis=1) if self._is_matrix else tensor

    def compare(self, comparisons: Sequence[Comparison]) -> dict[Comparison, Lane]:
        # A named column is compared where it lies, since copying it costs more than testing it.
        lanes: dict[Comparison, Lane] = {}
        for batch in grouped(comparisons, lambda c: (c.operator, self._is_matrix or c.column)):
            values = self.numbers([c.column for c in (batch if self._is_matrix else batch[:1])])
            held = values.op(batch[0].operator, for_each_lane((c.edge for c in batch), np.float64))
            lanes.update(zip(batch, lanes_of(held, len(batch)), strict=True))
        return lanes

    def repeated(self, constants: Array) -> Tensor:
        """A stack with the same constant in every row of each lane."""
        rows = self._first.op("Shape").op("Gather", np.array([0], dtype=np.int64))
        return self._graph.op("Expand", constants, rows)
