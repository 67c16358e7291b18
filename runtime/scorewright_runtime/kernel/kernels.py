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
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, register_jitable

from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.ir import arithmetic
from scorewright_runtime.ir.arithmetic import exponential, logistic, ramp, softmax_term
from scorewright_runtime.ir.nodes import UNSEEN
from scorewright_runtime.kernel.jit import OPTIONS, has_avx512, kernel

BLOCK_ROWS = 256
EDGES_AT_ONCE = 8
RULES_AT_ONCE = 62
SCRATCH_REGISTERS = 2  # the first value and code registers hold nothing between instructions
SLOT_WIDTH = 5
STEP_ROWS = 32  # this many rows' numbers, runs and weights fit the vector registers
STEP_RUNS = 8 if has_avx512() else 1  # as many numbers as one instruction chooses among
MAX_SWEPT_LEAVES = 256  # a leaf's number is a byte
MIN_SWEPT_ROWS = 24  # a sweep costs as much for one row as for a block
CODES_IN_A_PLANE = 254
TREE_WIDTH = 5
WALKS_AT_ONCE = 1_024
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
    MEAN = 17  # value output `out` = V[a] / reals[b]
    EXP = 18  # value output `out` = exp(V[a])
    RAMP = 19  # V[out] = the ramp of V[a] whose five numbers start at reals[b]
    ORDER_PLANE = 20  # plane `out` = C[a] - b, clamped to a byte; for code 0 it is c
    SET_PLANE = 21  # plane `out` = integers[b + C[a]]
    FOREST = 22  # run the b trees that are listed from integers[a]: see `_forest`
    ADD_STEPS = 23  # V[out] += the step function of V[a] from reals[b], in runs of c steps


class Element(IntEnum):
    """The type of a source's elements. A source is a row (address, stride in bytes, element)."""

    FLOAT64 = 0
    FLOAT32 = 1
    INT64 = 2


_step = register_jitable(**OPTIONS)
for _function in (arithmetic.decay, exponential, logistic, ramp, softmax_term):
    register_jitable(inline="always", **OPTIONS)(_function)


_WORD = ir.IntType(64)


def _at(builder: Any, address: Any, place: Any, kind: Any, width: int = 1) -> Any:
    """In LLVM: a pointer to a `kind`, `place` times `width` bytes after an address."""
    offset = builder.mul(_WORD(place) if isinstance(place, int) else place, _WORD(width))
    return builder.inttoptr(builder.add(address, offset), kind.as_pointer())


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    """In LLVM: a vector with one value in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, _WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), lanes)(None))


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


@intrinsic
def _sweep(
    _context: Any, splits: Any, planes: Any, leaves: Any, count: Any
) -> tuple[Any, Callable[..., Any]]:
    """Find the leaf of each row of a block, as a byte, with no branch and no gather.

    The arguments are three addresses and the number of splits. A split is four bytes (threshold,
    mask, first leaf, first leaf on the right) and the number of a plane, which holds a byte for
    each row. A block's leaves stay in vector registers, and each split in preorder does

        leaf = right if leaf == first and plane & mask > threshold else leaf
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        splits, planes, leaves, count = arguments
        byte = ir.IntType(8)
        block = ir.VectorType(byte, BLOCK_ROWS)
        leaf = cgutils.alloca_once_value(builder, block(None))
        with cgutils.for_range(builder, count) as loop:
            split = builder.add(splits, builder.mul(loop.index, _WORD(8)))
            threshold, mask, first, right = (
                _spread(builder, builder.load(_at(builder, split, place, byte)), BLOCK_ROWS)
                for place in range(4)
            )
            number = builder.zext(builder.load(_at(builder, split, 4, ir.IntType(32))), _WORD)
            plane = builder.load(_at(builder, planes, number, block, BLOCK_ROWS), align=1)
            current = builder.load(leaf)
            is_here = builder.icmp_unsigned("==", current, first)
            is_over = builder.icmp_unsigned(">", builder.and_(plane, mask), threshold)
            builder.store(builder.select(builder.and_(is_here, is_over), right, current), leaf)
        builder.store(builder.load(leaf), _at(builder, leaves, 0, block), align=1)

    return types.void(*[types.int64] * 4), generate


@intrinsic
def _add_steps(
    _context: Any, total: Any, x: Any, steps: Any, length: Any
) -> tuple[Any, Callable[..., Any]]:
    """Add a step function of `STEP_ROWS` numbers to their totals, with no code and no gather.

    The first three arguments are addresses. `steps` is laid out by `indexes.runs_of_steps`, in
    runs of `length` steps. Each row finds its run by bisection, and then tests that run's edges.
    """

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        totals, numbers, steps, length = arguments
        real = ir.DoubleType()
        reals, words = ir.VectorType(real, 8), ir.VectorType(_WORD, 8)

        def of_run(line: Any, run: Any) -> Any:
            if STEP_RUNS == 1:
                return _spread(builder, builder.load(_at(builder, steps, line, real, 8)), 8)
            kind = ir.FunctionType(reals, [reals, words])
            choose = builder.module.declare_intrinsic("llvm.x86.avx512.permvar.df.512", fnty=kind)
            choices = builder.load(_at(builder, steps, line, reals, 64), align=8)
            return builder.call(choose, [choices, run])

        levels, vectors = STEP_RUNS.bit_length() - 1, []
        for vector in range(STEP_ROWS // 8):
            x, run = builder.load(_at(builder, numbers, vector, reals, 64), align=8), words(None)
            for level in range(levels):
                later = builder.or_(run, words([STEP_RUNS >> level + 1] * 8))
                run = builder.select(builder.fcmp_ordered(">=", x, of_run(level, run)), later, run)
            vectors.append((x, run, cgutils.alloca_once_value(builder, of_run(levels, run))))
        with cgutils.for_range(builder, length, start=_WORD(1)) as loop:
            weights = builder.add(builder.add(loop.index, loop.index), _WORD(levels))
            edges = builder.sub(weights, _WORD(1))
            for x, run, weight in vectors:
                has_reached = builder.fcmp_ordered(">=", x, of_run(edges, run))
                after = builder.select(has_reached, of_run(weights, run), builder.load(weight))
                builder.store(after, weight)
        for vector, (_, _, weight) in enumerate(vectors):
            total = _at(builder, totals, vector, reals, 64)
            added = builder.fadd(builder.load(total, align=8), builder.load(weight))
            builder.store(added, total, align=8)

    return types.void(*[types.int64] * 4), generate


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


@_step
def _walk(integers: Integers, planes: Array, walks: Integers, count: int, leaves: Integers) -> None:
    """Take the first `count` walks down to their leaves, a step each in turn, without a branch.

    A walk packs the position of its node in `integers`, its own number and its row. A split packs
    the distance to its right child, a plane, a mask and a threshold; a leaf is `~number`.
    """
    while count:
        going = 0
        for number in range(count):
            walk = walks[number]
            node = integers[uint64(walk >> 24)]
            is_split = node >= 0
            plane = node >> 16 & 0xFFFFFF if is_split else 0
            is_over = planes[uint64(plane), uint64(walk & 0xFF)] & node >> 8 > node & 0xFF
            leaves[uint64(walk >> 8 & 0xFFFF)] = ~node
            walks[uint64(going)] = walk + ((node >> 40 if is_over else 1) << 24)
            going += is_split
        count = going


@_step
def _use_leaves(
    tree: Integers,
    leaves: Array,
    rows: int,
    reals: Floats,
    integers: Integers,
    values: Floats,
    codes: Integers,
) -> None:
    for use in range(tree[3], tree[3] + 2 * tree[4], 2):
        register, start = integers[use], integers[use + 1]
        if start < 0:
            for row in range(rows):
                codes[register, row] = leaves[row]
        else:
            total, table = values[register], reals[start:]
            for row in range(rows):
                total[row] += table[uint64(leaves[row])]


@_step
def _forest(
    listed: Integers,
    rows: int,
    reals: Floats,
    integers: Integers,
    values: Floats,
    codes: Integers,
    planes: Array,
    walks: Integers,
) -> None:
    """Run trees on the planes, and add each leaf's weight to the sums that read it.

    A tree is listed as: where its splits start in `integers` (-1 if it is too large to sweep),
    their number, where its nodes start, and where and how many its uses are. A use is a value
    register and a table in `reals`, or a code register and -1. Plane 0 is scratch.
    """
    pending, leaves, trees, first = walks[0], walks[1], len(listed) // TREE_WIDTH, 0
    while first < trees:
        tree = listed[first * TREE_WIDTH :]
        if rows >= MIN_SWEPT_ROWS and tree[0] >= 0:
            at = np.int64(planes.ctypes.data)
            _sweep(np.int64(integers.ctypes.data) + 8 * tree[0], at, at, tree[1])
            _use_leaves(tree, planes[0], rows, reals, integers, values, codes)
            first += 1
            continue
        # With few rows, the walks of many trees hide each other's waits for memory.
        together = 1 if rows >= MIN_SWEPT_ROWS else min(WALKS_AT_ONCE // rows, trees - first)
        for number in range(together):
            for row in range(rows):
                walk = number * rows + row
                pending[walk] = tree[number * TREE_WIDTH + 2] << 24 | walk << 8 | row
        _walk(integers, planes, pending, together * rows, leaves)
        for number in range(together):
            own = tree[number * TREE_WIDTH :]
            if rows == 1 and own[4] == 1 and integers[own[3] + 1] >= 0:
                values[integers[own[3]], 0] += reals[integers[own[3] + 1] + leaves[number]]
            else:
                _use_leaves(own, leaves[number * rows :], rows, reals, integers, values, codes)
        first += together


@kernel
def run(
    instructions: Integers,
    reals: Floats,
    integers: Integers,
    sources: Integers,
    values: Floats,
    codes: Integers,
    planes: Array,
    walks: Integers,
    value_outputs: Floats,
    code_outputs: Codes,
    first_row: int,
    end_row: int,
) -> None:
    """Run the instructions over the given rows.

    The registers' width, a multiple of `STEP_ROWS`, sets the block size.
    """
    for start in range(first_row, end_row, values.shape[1]):
        rows = min(values.shape[1], end_row - start)
        for i in range(len(instructions)):
            op, out = instructions[i, 0], instructions[i, 1]
            a, b, c = instructions[i, 2], instructions[i, 3], instructions[i, 4]
            if op == Op.LOAD_VALUE:
                _load_value(values[out, :rows], sources[a], start)
            elif op == Op.ADD_STEPS:
                totals, numbers = values[out].ctypes.data, values[a].ctypes.data
                for at in range(0, 8 * rows, 8 * STEP_ROWS):
                    _add_steps(totals + at, numbers + at, reals.ctypes.data + 8 * b, c)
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
            elif op == Op.ORDER_PLANE:
                plane, key = planes[out], codes[a]
                for row in range(rows):
                    plane[row] = min(max(key[row] - b, 0), 255) if key[row] else c
            elif op == Op.SET_PLANE:
                plane, key, cells = planes[out], codes[a], integers[b:]
                for row in range(rows):
                    plane[row] = cells[uint64(key[row])]
            elif op == Op.FOREST:
                listed = integers[a : a + b * TREE_WIDTH]
                _forest(listed, rows, reals, integers, values, codes, planes, walks)
            elif op == Op.RAMP:
                low, high, origin, run_, missing = (
                    reals[b],
                    reals[b + 1],
                    reals[b + 2],
                    reals[b + 3],
                    reals[b + 4],
                )
                for row in range(rows):
                    x = values[a, row]
                    values[out, row] = (
                        ramp(x, low, high, origin, run_, min, max) if x == x else missing
                    )
            elif op == Op.MEAN:
                stored_values, divisor = value_outputs[out, start:], reals[b]
                for row in range(rows):
                    stored_values[row] = values[a, row] / divisor
            elif op == Op.EXP:
                stored_values = value_outputs[out, start:]
                for row in range(rows):
                    stored_values[row] = exponential(values[a, row], min, max)
            elif op == Op.LOGISTIC:
                positive, other = value_outputs[out + b, start:], value_outputs[out + 1 - b, start:]
                for row in range(rows):
                    probability = logistic(values[a, row], min, max)
                    positive[row], other[row] = probability, 1.0 - probability
            elif op == Op.SOFTMAX:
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
    A `range` with a step would cost every string a division.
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
        mixed, inner = (first + length) * _MIXER + last, 8
        while inner < length - 8:
            mixed = (mixed ^ (mixed >> 29)) * _MIXER + _read(address + inner, np.int64)
            inner += 8
        position = ((mixed ^ (mixed >> 29)) * _MIXER) >> 40
        while True:
            slot, inner = slots[uint64(position & mask)], 8
            same = (slot[0] == length) & (slot[1] == first) & (slot[2] == last)
            while inner < length - 8 and same:
                same = _read(address + inner, np.int64) == _read(listed + slot[3] + inner, np.int64)
                inner += 8
            if same or slot[0] < 0:
                break
            position += 1
        if inserting:
            slot[0], slot[1], slot[2], slot[3], slot[4] = length, first, last, start, codes[row]
        else:
            codes[row] = slot[4] if same else UNSEEN
