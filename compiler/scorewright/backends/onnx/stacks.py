"""Stacks: tensors with a lane for each node on the first axis and the rows on the second.

One operator then computes many nodes, and runs along the rows, where engines are fastest.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from scorewright.backends.onnx.graph import Tensor
from scorewright_runtime.arrays import Array

Item = TypeVar("Item")
_NARROW = 64  # tables up to this width share a stack; wider ones are padded to twice at most


class Lane(NamedTuple):
    """Where a node's results are: lane `number` of a stack of `height` lanes."""

    tensor: Tensor
    number: int
    height: int


def lanes_of(tensor: Tensor, height: int) -> list[Lane]:
    return [Lane(tensor, number, height) for number in range(height)]


def stack(lanes: Sequence[Lane]) -> Tensor:
    """One tensor of the given lanes, in order, copied only if they do not lie so already."""
    sources = grouped(dict.fromkeys(lanes), lambda lane: lane.tensor)
    if len(sources) > 1:
        joined = lanes[0].tensor.graph.concat([stack(source) for source in sources])
        held = [lane for source in sources for lane in source]
        moved = dict(zip(held, lanes_of(joined, len(held)), strict=True))
        lanes = [moved[lane] for lane in lanes]
    tensor, _, height = lanes[0]
    numbers = [lane.number for lane in lanes]
    if len(numbers) == height and numbers == list(range(height)):
        return tensor
    return tensor.op("Gather", np.array(numbers, dtype=np.int64), axis=0)


def look_up(tables: Array, cells: Tensor) -> Tensor:
    """Read each lane's own table. `GatherElements` is several times faster than `Gather`."""
    return cells.graph.op("GatherElements", tables, cells, axis=1)


def count_edges(values: Tensor, edges: Sequence[Sequence[float]], at_once: int = 1) -> Tensor:
    """For each lane, the number of its edges at or below the value, which is 0 for NaN.

    A binary search in which every lane and row takes the same steps, after a first step that
    tests up to `at_once` evenly spaced edges. No value reaches NaN, so NaN pads short lists.
    """
    most = max(1, *map(len, edges))
    levels = (most // (at_once + 1)).bit_length()
    runs = most // 2**levels + 1
    tree = padded(edges, np.float64, np.nan, width=runs * 2**levels - 1)
    first = tree[:, 2**levels - 1 :: 2**levels]
    if runs == 2:
        count = values.op("GreaterOrEqual", first).cast(np.int32)
    else:
        reached = values.reshape(len(edges), 1, -1).op("GreaterOrEqual", first[:, :, None])
        count = reached.cast(np.int32).op("ReduceSum", np.array([1], np.int64), keepdims=0)
    for level in reversed(range(levels)):
        pivots = look_up(tree[:, 2**level - 1 :: 2 ** (level + 1)], count)
        count = count + count + values.op("GreaterOrEqual", pivots).cast(np.int32)
    return count


def padded(
    tables: Sequence[Sequence[Any]], dtype: type[np.generic], filler: float = 0, width: int = 0
) -> Array:
    matrix = np.full((len(tables), max(width, *map(len, tables))), filler, dtype=dtype)
    for lane, table in zip(matrix, tables, strict=True):
        lane[: len(table)] = table
    return matrix


def for_each_lane(constants: Iterable[Any], dtype: type[np.generic]) -> Array:
    """One constant for each lane, shaped to apply to all of its rows."""
    return np.array(list(constants), dtype=dtype).reshape(-1, 1)


def width_class(width: int) -> int:
    return max(width, _NARROW).bit_length()


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Items with equal keys together, in the order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())
