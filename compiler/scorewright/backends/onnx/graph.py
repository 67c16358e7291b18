"""A small builder of ONNX graphs whose tensors take Python's arithmetic operators."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from scorewright_runtime.names import Namespace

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

    def output(self, name: str, tensor: Tensor) -> None:
        self.nodes.append(helper.make_node("Identity", [tensor.name], [name]))

    def _constant(self, value: Any) -> Tensor:
        constant = numpy_helper.from_array(np.asarray(value))
        key = constant.SerializeToString()
        if key not in self._written:
            constant.name = self._names.claim(f"constant{len(self.constants)}")
            self.constants.append(constant)
            self._written[key] = [Tensor(self, constant.name)]
        return self._written[key][0]
