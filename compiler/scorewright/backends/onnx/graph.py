"""A small builder of ONNX graphs, whose tensors take Python's arithmetic operators.

A *stack* is a tensor with a lane for each node on its first axis, and the rows on its second.
One operator then computes many nodes, and runs along the rows, where engines are fastest.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from scorewright_runtime.arrays import Array
from scorewright_runtime.ir.nodes import Namespace

ML_DOMAIN = "ai.onnx.ml"


@dataclass(frozen=True)
class Tensor:
    """A value in a graph. The other operand may be a tensor, a float or a NumPy array."""

    graph: "Graph"
    name: str
    __array_ufunc__ = None  # or NumPy would take over when it is the left operand

    def op(self, op_type: str, *others: Any, **attributes: Any) -> "Tensor":
        """Apply an operator that takes this tensor as its first input."""
        return self.graph.op(op_type, self, *others, **attributes)

    def cast(self, dtype: type[np.generic]) -> "Tensor":
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, *shape: int) -> "Tensor":
        return self.op("Reshape", np.array(shape, dtype=np.int64))

    def minimum(self, other: Any) -> "Tensor":
        return self.op("Min", other)

    def maximum(self, other: Any) -> "Tensor":
        return self.op("Max", other)

    def __add__(self, other: Any) -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.op("Sub", other)

    def __rsub__(self, other: Any) -> "Tensor":
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: Any) -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.op("Div", other)

    def __rtruediv__(self, other: Any) -> "Tensor":
        return self.graph.op("Div", other, self)

    def __and__(self, other: Any) -> "Tensor":
        return self.op("And", other)

    def __or__(self, other: Any) -> "Tensor":
        return self.op("Or", other)

    def __xor__(self, other: Any) -> "Tensor":
        return self.op("Xor", other)


class Graph:
    """Collects nodes and constants. What is asked for twice is written once."""

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = Namespace(reserved_names)
        self._written: dict[bytes, Sequence[Tensor]] = {}

    def op(self, op_type: str, *inputs: Any, **attributes: Any) -> Tensor:
        return self.node(op_type, inputs, 1, **attributes)[0]

    def concat(self, parts: Sequence[Tensor]) -> Tensor:
        return self.op("Concat", *parts, axis=0) if len(parts) > 1 else parts[0]

    def node(
        self, op_type: str, inputs: Iterable[Any], outputs: int, **attributes: Any
    ) -> Sequence[Tensor]:
        names = [(x if isinstance(x, Tensor) else self._constant(x)).name for x in inputs]
        node = helper.make_node(op_type, names, [""] * outputs, **attributes)
        key = node.SerializeToString()
        if key not in self._written:
            stem = f"{op_type}{len(self.nodes)}"
            node.output[:] = [self._names.claim(f"{stem}_{number}") for number in range(outputs)]
            self.nodes.append(node)
            self._written[key] = [Tensor(self, name) for name in node.output]
        return self._written[key]

    def output(self, name: str, tensor: Tensor) -> str:
        self.nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        return name

    def placeholder(self, stem: str) -> Tensor:
        """A value that no node computes, under a name that is free."""
        return Tensor(self, self._names.claim(stem))

    def sibling(self) -> "Graph":
        """An empty graph whose names differ from this one's, so that either can hold the other."""
        graph = Graph([])
        graph._names = self._names
        return graph

    def leading_to(
        self, names: Iterable[str]
    ) -> tuple[list[onnx.NodeProto], list[onnx.TensorProto]]:
        """The nodes and the constants that the named values need."""
        read = set(names)
        needed = []
        for node in reversed(self.nodes):
            if read.intersection(node.output):
                inner = (inner for each in node.attribute for inner in each.g.node)
                read.update(node.input, *(each.input for each in inner))
                needed.append(node)
        return needed[::-1], [constant for constant in self.constants if constant.name in read]

    def _constant(self, value: Any) -> Tensor:
        constant = numpy_helper.from_array(np.asarray(value))
        key = constant.SerializeToString()
        if key not in self._written:
            constant.name = self._names.claim(f"constant{len(self.constants)}")
            self.constants.append(constant)
            self._written[key] = [Tensor(self, constant.name)]
        return self._written[key][0]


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
