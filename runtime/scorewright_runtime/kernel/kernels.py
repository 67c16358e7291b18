"""The scoring kernels. They share one file, so that an edit to any renews numba's cache.

`run` is an interpreter whose operands are blocks of rows. Rows are the innermost loop of each
instruction, without branches and with unsigned indices, so that LLVM vectorises it. No bounds
are checked here; `Program` has checked them all.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types, uint64
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, register_jitable

from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.ir import arithmetic
from scorewright_runtime.ir.arithmetic import logistic, softmax_term
from scorewright_runtime.ir.nodes import UNSEEN
from scorewright_runtime.kernel.jit import OPTIONS, kernel

BLOCK_ROWS = 256
EDGES_AT_ONCE = 8
RULES_AT_ONCE = 62
SCRATCH_REGISTERS = 2  # the first value and code registers hold nothing between instructions
SLOT_WIDTH = 5
_MIXER = 0x61C8864680B583EB  # 2^64 over the golden ratio squared, and odd


class Op(IntEnum):
    """An instruction is a row (op, out, a, b, c). `V` and `C` are the value and code registers."""

    LOAD_VALUE = 0  # V[out] = source a
    LOAD_CODE = 1  # C[out] = source a, which is contiguous uint16
    COUNT_EDGES = 2  # C[out] = how many of the eight edges from reals[b] are <= V[a]
    SEARCH_EDGES = 3  # the same for any number, by a `Guide` laid out from reals[b] and integers[c]
    COMBINE = 4  # C[out] = C[a] * c + C[b]
    RECODE = 5  # C[out] = integers[b + C[a]]
    FILL_VALUE = 6  # V[out] = reals[a]
    ADD_VALUE = 7  # V[out] += V[a]
    ADD_LOOKUP = 8  # V[out] += reals[b + C[a]]
    FILL_CODE = 9  # C[out] = a
    AND_LOOKUP = 10  # C[out] &= integers[b + C[a]]
    FIRST_BIT = 11  # C[out] = b + the lowest bit set in C[a], if any is
    RANK = 12  # C[out] = which of the registers integers[a : a + b] has place c
    STORE_VALUE = 13  # value output `out` = V[a]
    STORE_CODE = 14  # code output `out` = C[a]
    LOGISTIC = 15  # value outputs from `out` = probabilities from V[a]; class b is positive
    SOFTMAX = 16  # value outputs from `out` = probabilities from the registers integers[a : a + b]


class Element(IntEnum):
    """The type of a source's elements. A source is a row (address, stride in bytes, element)."""

    FLOAT64 = 0
    FLOAT32 = 1
    INT64 = 2


_step = register_jitable(**OPTIONS)
for _function in (arithmetic.decay, logistic, softmax_term):
    register_jitable(inline="always", **OPTIONS)(_function)


@intrinsic
def _read(_context: Any, address: Any, element: Any) -> tuple[Any, Callable[..., Any]]:
    """Read one element at an address. Addresses let any mix of columns share one compilation."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(types.CPointer(signature.return_type))
        return builder.load(builder.inttoptr(arguments[0], pointer), align=1)

    return element.instance_type(address, element), generate


@intrinsic
def _prefetch(_context: Any, address: Any) -> tuple[Any, Callable[..., Any]]:
    """Ask for the memory at an address to be cached. No address is an error."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        hints = [ir.IntType(32)(hint) for hint in (0, 2, 1)]  # to be read, soon, as data
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (pointer, *hints)])
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind), [pointer, *hints]
        )

    return types.void(address), generate


@_step
def _load_as(out: Array, address: int, stride: int, element: Any, width: int) -> None:
    # The next block arrives meanwhile. In a matrix, the eight columns of a cache line take turns.
    for row in range(address >> 3 & 7, len(out), 8):
        _prefetch(address + (len(out) + row) * stride)
    if stride == width:  # a constant stride lets the loop be vectorised
        for row in range(len(out)):
            out[row] = _read(address + row * width, element)
    else:
        for row in range(len(out)):
            out[row] = _read(address + row * stride, element)


@_step
def _load_value(out: Floats, source: Integers, first_row: int) -> None:
    address, stride = source[0] + first_row * source[1], source[1]
    if source[2] == Element.FLOAT64:
        _load_as(out, address, stride, np.float64, 8)
    elif source[2] == Element.FLOAT32:
        _load_as(out, address, stride, np.float32, 4)
    else:
        _load_as(out, address, stride, np.int64, 8)


@_step
def _count_edges(out: Integers, x: Floats, edges: Floats) -> None:
    e0, e1, e2, e3 = edges[0], edges[1], edges[2], edges[3]
    e4, e5, e6, e7 = edges[4], edges[5], edges[6], edges[7]
    for row in range(len(out)):
        v = x[row]
        low = np.int64(v >= e0) + np.int64(v >= e1) + np.int64(v >= e2) + np.int64(v >= e3)
        high = np.int64(v >= e4) + np.int64(v >= e5) + np.int64(v >= e6) + np.int64(v >= e7)
        out[row] = low + high


@_step
def _search_edges(out: Integers, x: Floats, reals: Floats, integers: Integers) -> None:
    offset, low, high, edges = reals[0], reals[1], reals[2], reals[3:]
    shift, stride, starts = uint64(integers[0]), integers[1], integers[2:]
    first_cell = np.float64(low).view(np.uint64) >> shift
    for row in range(len(out)):
        moved = x[row] + offset
        moved = moved if moved > low else low  # and so is NaN
        moved = moved if moved < high else high
        out[row] = (np.float64(moved).view(np.uint64) >> shift) - first_cell
    if stride == 1:  # the usual case, in one pass
        for row in range(len(out)):
            start = starts[uint64(out[row])]
            out[row] = start + np.int64(x[row] >= edges[uint64(start)])
        return
    for row in range(len(out)):
        out[row] = starts[uint64(out[row])]
    while stride:
        for row in range(len(out)):
            out[row] += stride * np.int64(x[row] >= edges[uint64(out[row] + stride - 1)])
        stride //= 2


@_step
def _rank(out: Integers, values: Array, codes: Array, registers: Integers, place: int) -> None:
    """Take the largest value `place + 1` times, each time among those behind the last one."""
    best, last_best, last_choice = values[0], values[1], codes[0]
    for row in range(len(out)):
        best[row] = np.inf
    for _ in range(place + 1):
        for row in range(len(out)):
            last_best[row], last_choice[row], best[row] = best[row], out[row], -np.inf
        for choice in range(len(registers)):
            x = values[registers[choice]]
            for row in range(len(out)):
                v, last = x[row], last_best[row]
                behind = (v < last) | ((v == last) & (choice > last_choice[row]))
                better = behind & (v > best[row])
                out[row] = choice if better else out[row]
                best[row] = v if better else best[row]


@_step
def _softmax(out: Floats, start: int, rows: int, values: Floats, registers: Integers) -> None:
    largest, total = values[0], values[1]
    for row in range(rows):
        largest[row], total[row] = -np.inf, 0.0
    for register in registers:
        for row in range(rows):
            largest[row] = max(largest[row], values[register, row])
    for number in range(len(registers)):
        terms, scores = out[number, start:], values[registers[number]]
        for row in range(rows):
            terms[row] = softmax_term(scores[row], largest[row], min)
            total[row] += terms[row]
    for number in range(len(registers)):
        terms = out[number, start:]
        for row in range(rows):
            terms[row] /= total[row]


@kernel
def run(
    instructions: Integers,
    reals: Floats,
    integers: Integers,
    sources: Integers,
    values: Floats,
    codes: Integers,
    value_outputs: Floats,
    code_outputs: Codes,
    first_row: int,
    end_row: int,
) -> None:
    """Run the instructions over the given rows. The registers' width sets the block size."""
    for start in range(first_row, end_row, values.shape[1]):
        rows = min(values.shape[1], end_row - start)
        for i in range(len(instructions)):
            op, out = instructions[i, 0], instructions[i, 1]
            a, b, c = instructions[i, 2], instructions[i, 3], instructions[i, 4]
            if op == Op.LOAD_VALUE:
                _load_value(values[out, :rows], sources[a], start)
            elif op == Op.COUNT_EDGES:
                _count_edges(codes[out, :rows], values[a], reals[b:])
            elif op == Op.ADD_LOOKUP:
                total, key, table = values[out], codes[a], reals[b:]
                for row in range(rows):
                    total[row] += table[uint64(key[row])]
            elif op == Op.LOAD_CODE:
                _load_as(codes[out, :rows], sources[a, 0] + 2 * start, 2, np.uint16, 2)
            elif op == Op.SEARCH_EDGES:
                _search_edges(codes[out, :rows], values[a], reals[b:], integers[c:])
            elif op == Op.COMBINE:
                for row in range(rows):
                    codes[out, row] = codes[a, row] * c + codes[b, row]
            elif op == Op.RECODE:
                result, key, cells = codes[out], codes[a], integers[b:]
                for row in range(rows):
                    result[row] = cells[uint64(key[row])]
            elif op == Op.FILL_VALUE:
                constant = reals[a]
                for row in range(rows):
                    values[out, row] = constant
            elif op == Op.ADD_VALUE:
                for row in range(rows):
                    values[out, row] += values[a, row]
            elif op == Op.FILL_CODE:
                for row in range(rows):
                    codes[out, row] = a
            elif op == Op.AND_LOOKUP:
                result, key, cells = codes[out], codes[a], integers[b:]
                for row in range(rows):
                    result[row] &= cells[uint64(key[row])]
            elif op == Op.FIRST_BIT:
                result, bits = codes[out], codes[a]
                for row in range(rows):
                    result[row] = b + trailing_zeros(bits[row]) if bits[row] else result[row]
            elif op == Op.RANK:
                _rank(codes[out, :rows], values, codes, integers[a : a + b], c)
            elif op == Op.STORE_VALUE:
                stored_values = value_outputs[out, start:]
                for row in range(rows):
                    stored_values[row] = values[a, row]
            elif op == Op.STORE_CODE:
                stored_codes = code_outputs[out, start:]
                for row in range(rows):
                    stored_codes[row] = codes[a, row]
            elif op == Op.LOGISTIC:
                positive, other = value_outputs[out + b, start:], value_outputs[out + 1 - b, start:]
                for row in range(rows):
                    probability = logistic(values[a, row], min, max)
                    positive[row], other[row] = probability, 1.0 - probability
            else:
                _softmax(value_outputs[out:], start, rows, values, integers[a : a + b])


@_step
def _word(address: int, length: int, end: int) -> int:
    """The first eight bytes of a string, with zeros after its last. Nothing past `end` is read."""
    if address + 8 <= end:
        return _read(address, np.int64) & ((1 << 8 * length) - 1 if length < 8 else -1)
    word: Any = 0
    for byte in range(length):
        word |= np.int64(_read(address + byte, np.uint8)) << 8 * byte
    return word


@kernel
def probe(
    offsets: int,
    offset_width: int,
    text: int,
    text_length: int,
    slots: Integers,
    listed: int,
    codes: Codes,
    inserting: bool,
) -> None:
    """Look up Arrow strings, given by address, and write their `codes`; or insert them with those.

    A slot is (length, first word, last word, position among the `listed`, code), or is all -1.
    Two words settle a string of up to 16 bytes without a loop, whose end would be mispredicted.
    """
    end, mask = text + text_length, len(slots) - 1
    for row in range(len(codes)):
        at = offsets + row * offset_width
        if offset_width == 8:
            start, stop = _read(at, np.int64), _read(at + 8, np.int64)
        else:
            start, stop = np.int64(_read(at, np.int32)), np.int64(_read(at + 4, np.int32))
        address, length = text + start, stop - start
        first, last = _word(address, length, end), _word(address + max(length - 8, 0), length, end)
        mixed = (first + length) * _MIXER + last
        for inner in range(8, length - 8, 8):
            mixed = (mixed ^ (mixed >> 29)) * _MIXER + _read(address + inner, np.int64)
        position = ((mixed ^ (mixed >> 29)) * _MIXER) >> 40
        while True:
            slot = slots[uint64(position & mask)]
            same = (slot[0] == length) & (slot[1] == first) & (slot[2] == last)
            for inner in range(8, length - 8 if same else 0, 8):
                same &= _read(address + inner, np.int64) == _read(
                    listed + slot[3] + inner, np.int64
                )
            if same or slot[0] < 0:
                break
            position += 1
        if inserting:
            slot[0], slot[1], slot[2], slot[3], slot[4] = length, first, last, start, codes[row]
        else:
            codes[row] = slot[4] if same else UNSEEN
