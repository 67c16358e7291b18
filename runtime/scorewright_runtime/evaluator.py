"""Runs nodes in the kernel, over a table on several threads or over a single row."""

import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from scorewright_runtime import kernels
from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.assembler import Assembly, assemble
from scorewright_runtime.columns import Frame, as_number
from scorewright_runtime.errors import InputError
from scorewright_runtime.intervals import with_plain_cuts
from scorewright_runtime.levels import LevelCoder
from scorewright_runtime.nodes import AnyNode, needed_for
from scorewright_runtime.program import Input, Link
from scorewright_runtime.threads import in_parallel, thread_count

_LEAST_CELLS_FOR_A_THREAD = 65_536  # less work than this does not repay waking a thread
_ELEMENTS = {
    np.dtype(np.float64): kernels.Element.FLOAT64,
    np.dtype(np.float32): kernels.Element.FLOAT32,
}


class Evaluator:
    """Computes chosen nodes and links. The nodes must be fit to stand in a `Program`.

    Results are two matrices with a column for each row of input: the `codes`, and each link's
    probabilities followed by the `values`.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        nodes: Sequence[AnyNode],
        *,
        codes: Sequence[str] = (),
        values: Sequence[str] = (),
        links: Sequence[Link] = (),
    ) -> None:
        wanted = (*codes, *values, *(score for link in links for score in link.scores))
        plain = with_plain_cuts(needed_for(nodes, wanted), inputs)
        self._assembly = assemble(plain, codes, values, links)
        self._coders = [LevelCoder(node) for node in self._assembly.matches]
        self._row = _RowBuffers(self._assembly)

    def run(self, frame: Frame, threads: int | None = None) -> tuple[Codes, Floats]:
        assembly = self._assembly
        numbers = [frame.numbers(column) for column in assembly.number_columns]
        strings = [frame.strings(coder.column) for coder in self._coders]
        codes = np.empty((assembly.code_outputs, frame.rows), dtype=np.uint16)
        values = np.empty((assembly.value_outputs, frame.rows))
        # A string costs several times what a number does.
        cells = frame.rows * (len(numbers) + 3 * len(strings))
        shares = max(1, min(thread_count(threads), cells // _LEAST_CELLS_FOR_A_THREAD))
        matched = in_parallel(
            lambda i: self._coders[i].codes(strings[i]), range(len(strings)), shares
        )
        sources = _sources([*numbers, *matched])

        def run_share(span: tuple[int, int]) -> None:
            registers = _registers(assembly, min(kernels.BLOCK_ROWS, max(frame.rows, 1)))
            kernels.run(*assembly[:3], sources, *registers, values, codes, *span)

        bounds = [frame.rows * share // shares for share in range(shares + 1)]
        in_parallel(run_share, list(pairwise(bounds)), shares)
        return codes, values

    def run_row(self, row: Mapping[str, Any]) -> tuple[list[int], list[float]]:
        columns, buffers = self._assembly.number_columns, self._row
        try:
            numbers = [row[column] for column in columns]
            matched = [coder.code(row[coder.column]) for coder in self._coders]
        except KeyError as error:
            raise InputError(f"column {error.args[0]!r} is missing") from None
        try:
            buffers.pack(buffers.cells, 0, *numbers, *matched)
        except (struct.error, TypeError):  # a gap, or something that is not a number
            buffers.pack(buffers.cells, 0, *map(as_number, numbers, columns), *matched)
        kernels.run(*buffers.arguments)
        return buffers.codes.tolist(), buffers.values.tolist()


class _RowBuffers(threading.local):
    """All that the kernel needs for one row, allocated once in each thread."""

    def __init__(self, assembly: Assembly) -> None:
        numbers, matches = len(assembly.number_columns), len(assembly.matches)
        self.pack: Callable[..., None] = struct.Struct(f"{numbers}d{matches}H").pack_into
        self.cells = np.empty(numbers + matches)
        self.codes = np.empty(assembly.code_outputs, dtype=np.uint16)
        self.values = np.empty(assembly.value_outputs)
        matched = self.cells[numbers:].view(np.uint16)[:matches]
        sources = _sources([*self.cells[:numbers, None], *matched[:, None]])
        outputs = self.values.reshape(-1, 1), self.codes.reshape(-1, 1)
        self.arguments = (*assembly[:3], sources, *_registers(assembly, 1), *outputs, 0, 1)


def _sources(columns: Sequence[Array]) -> Integers:
    """Describe columns to the kernel. The caller keeps them alive while it runs."""
    described = [
        (column.ctypes.data, column.strides[0], _ELEMENTS.get(column.dtype, kernels.Element.INT64))
        for column in columns
    ]
    return np.array(described, dtype=np.int64).reshape(-1, 3)


def _registers(assembly: Assembly, rows: int) -> tuple[Floats, Integers]:
    return (
        np.empty((assembly.value_registers, rows)),
        np.empty((assembly.code_registers, rows), dtype=np.int64),
    )
