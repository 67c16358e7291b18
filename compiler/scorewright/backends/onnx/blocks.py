"""Makes a graph compute a few thousand rows at a time, however many it is given.

An engine runs each operator on all rows before the next. With many operators, the tensors
between them would fill the memory, and none would stay in the processor's cache.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from scorewright.backends.onnx.graph import Graph, Tensor

BLOCK_ROWS = 2048
MIN_LOOK_UPS = 10  # each makes a stack; with fewer, the loop would be much of one row's time


class Computed(NamedTuple):
    """A tensor of numbers with the rows on its first axis. `width` is that of a matrix."""

    tensor: Tensor
    element: int
    width: int | None

    @property
    def row_shape(self) -> list[int]:
        return [] if self.width is None else [self.width]


def in_blocks(body: Graph, inputs: Sequence[str], outputs: Sequence[Computed]) -> list[Tensor]:
    """The outputs again: of a new graph that loops over `body`, if that makes many stacks."""
    tensors = [output.tensor for output in outputs]
    nodes, constants = body.leading_to([tensor.name for tensor in tensors])
    if sum(node.op_type == "GatherElements" for node in nodes) < MIN_LOOK_UPS:
        return tensors
    outer, head = body.sibling(), body.sibling()
    zero, one, most = (np.array([number], np.int64) for number in (0, 1, BLOCK_ROWS))
    rows = Tensor(outer, inputs[0]).op("Shape").op("Gather", zero)
    size, earlier = rows.minimum(most), (rows - one).maximum(zero) / most

    # A loop's results must have one shape, so the last block overlaps the one before it.
    trip, goes_on = head.placeholder("trip"), head.placeholder("goes_on")
    start = (trip * size).minimum(rows - size)
    block = {
        name: head.op("Slice", Tensor(head, name), start, start + size, zero) for name in inputs
    }
    for node in nodes:
        node.input[:] = [block[name].name if name in block else name for name in node.input]
    tail = body.sibling()
    returned = [tail.output(tail.placeholder("block").name, t) for t in (goes_on, *tensors)]
    read = [name for node in nodes for name in node.input]
    sliced, bounds = head.leading_to(read)
    looped = helper.make_graph(
        [*sliced, *nodes, *tail.nodes],
        "block",
        [
            helper.make_tensor_value_info(trip.name, TensorProto.INT64, []),
            helper.make_tensor_value_info(goes_on.name, TensorProto.BOOL, []),
        ],
        [
            helper.make_tensor_value_info(returned[0], TensorProto.BOOL, []),
            *(
                helper.make_tensor_value_info(name, output.element, [None, *output.row_shape])
                for name, output in zip(returned[1:], outputs, strict=True)
            ),
        ],
        [*bounds, *constants],
    )
    stacked = outer.node("Loop", [earlier + one, np.True_], len(outputs), body=looped)
    done, end = earlier * size, (earlier + one) * size
    joined = []
    for blocks, output in zip(stacked, outputs, strict=True):
        flat = blocks.reshape(-1, *output.row_shape)
        last = flat.op("Slice", end - (rows - done), end, zero)
        joined.append(outer.concat([flat.op("Slice", zero, done, zero), last]))
    return joined
