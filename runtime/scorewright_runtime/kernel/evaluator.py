"""Runs a program in the kernel, over a table on several threads or over a single row."""

import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Any, assert_never

import numpy as np

from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.cells import as_number
from scorewright_runtime.errors import InputError
from scorewright_runtime.frames import Frame, only_row
from scorewright_runtime.ir.intervals import with_plain_cuts
from scorewright_runtime.ir.links import Link
from scorewright_runtime.ir.nodes import AnyNode, Bins, Match, needed_for
from scorewright_runtime.ir.program import (
    Input,
    Label,
    LabelOutput,
    LinkOutput,
    Program,
    ValueOutput,
)
from scorewright_runtime.kernel import kernels
from scorewright_runtime.kernel.assembler import Assembly, assemble
from scorewright_runtime.kernel.indexes import CategoryCoder
from scorewright_runtime.kernel.jit import in_parallel, thread_count

# Work is counted in instructions on one row.
_WORK_OF_A_TREE, _WORK_OF_A_STRING = 3, 12
_MIN_WORK_OF_A_SHARE = 250_000  # less does not repay waking a thread
_SHARES_OF_A_THREAD = 4  # so that one that starts late, or is interrupted, takes fewer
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
        named = {column.name: column for column in inputs}
        self._coders = [CategoryCoder(node, named[node.column]) for node in self._assembly.matches]
        self._input_names = list(named)
        self._used_names = [*self._assembly.number_columns, *(c.column for c in self._coders)]
        self._work_of_a_row = (
            len(self._assembly.instructions)
            + _WORK_OF_A_TREE * self._assembly.trees
            + _WORK_OF_A_STRING * len(self._coders)
        )
        self._one_row = None if self._coders else (1, len(named))

    def run(self, frame: Frame, threads: int | None = None) -> tuple[Codes, Floats]:
        assembly, rows = self._assembly, frame.rows
        work = rows * self._work_of_a_row
        shares = min(work // _MIN_WORK_OF_A_SHARE, _SHARES_OF_A_THREAD * thread_count(threads)) or 1
        threads = threads if shares > 1 else 1
        if frame.matrix is not None and not self._coders and frame.names == self._input_names:
            sources = self._matrix_sources(frame.matrix)
        else:
            columns = self._columns(frame, threads)  # which must outlive their addresses
            sources = _sources(columns)
        codes = np.empty((assembly.code_outputs, rows), dtype=np.uint16)
        values = np.empty((assembly.value_outputs, rows))

        def run_share(share: int) -> None:
            block_rows = min(kernels.BLOCK_ROWS, rows or 1)
            span = rows * share // shares, rows * (share + 1) // shares
            kernels.run(*_arguments(assembly, sources, block_rows), values, codes, *span)

        in_parallel(run_share, range(shares), threads)
        return codes, values

    def run_table(self, table: Any, program: Program, threads: int | None) -> tuple[Codes, Floats]:
        """As `run`, for any table of a program's inputs. One row takes a shorter way."""
        buffers = None
        if type(table) is np.ndarray:
            if table.shape == self._one_row and table.dtype.kind == "f":
                buffers = self._row
                buffers.cells[:] = table.take(self._number_positions)
                kernels.run(*buffers.arguments)
        elif (row := only_row(table, self._used_names)) is not None:
            with suppress(InputError):  # the long way names the cause
                buffers = self._run_row(row)
        if buffers is None:
            return self.run(Frame.for_program(program, table), threads)
        return buffers.codes[:, None].copy(), buffers.values[:, None].copy()

    def run_row(self, row: Mapping[str, Any]) -> tuple[list[int], list[float]]:
        buffers = self._run_row(row)
        return buffers.codes.tolist(), buffers.values.tolist()

    def _run_row(self, row: Mapping[str, Any]) -> "_RowBuffers":
        columns, buffers = self._assembly.number_columns, self._row
        try:
            numbers = [row[column] for column in columns]
            matched = [coder.code(row[coder.column]) for coder in self._coders]
            try:
                buffers.pack(buffers.cells, 0, *numbers, *matched)
            except (struct.error, TypeError):  # a missing value, or something that is no number
                buffers.pack(buffers.cells, 0, *map(as_number, numbers), *matched)
        except KeyError as error:
            raise InputError(f"column {error.args[0]!r} is missing") from None
        except InputError:
            self.run(Frame({name: [cell] for name, cell in row.items()}))  # to name the column
            raise
        kernels.run(*buffers.arguments)
        return buffers

    def prepare(self) -> None:
        """Load or compile the kernels, and build the indexes that they search."""
        kernels.run(*self._row.arguments[:-1], 0)
        for coder in self._coders:
            coder.look_up(0, 8, 0, 0, np.empty(0, dtype=np.uint16))

    def _columns(self, frame: Frame, threads: int | None) -> list[Array]:
        numbers = [frame.numbers(column) for column in self._assembly.number_columns]
        return numbers + in_parallel(frame.codes, self._coders, threads)

    def _matrix_sources(self, matrix: Array) -> Integers:
        """As `_sources` of its columns, in a time that hardly depends on their number."""
        first_column, next_column = _source(matrix), (matrix.strides[1], 0, 0)
        return self._positions @ np.array([first_column, next_column], dtype=np.int64)

    @cached_property
    def _positions(self) -> Integers:
        """For each number column: 1, and its position among the inputs."""
        position_of = {name: position for position, name in enumerate(self._input_names)}
        rows = [(1, position_of[name]) for name in self._assembly.number_columns]
        return np.array(rows, dtype=np.int64).reshape(-1, 2)

    @cached_property
    def _number_positions(self) -> Integers:
        return self._positions[:, 1].copy()

    @cached_property
    def _row(self) -> "_RowBuffers":
        return _RowBuffers(self._assembly)


def bin_codes(
    bins: Bins, frame: Frame, threads: int | None = None, column: Input | None = None
) -> Codes:
    """Each row's bin, by the kernel that scores. A model's `column` brings its other spellings."""
    is_text = isinstance(bins, Match) and any(isinstance(group[0], str) for group in bins.groups)
    inputs = [column or Input(bins.column, "string" if is_text else "number")]
    return Evaluator(inputs, [bins], codes=[bins.name]).run(frame, threads)[0][0]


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
        self.arguments = (*_arguments(assembly, sources, 1), *outputs, 0, 1)


def _sources(columns: Sequence[Array]) -> Integers:
    """Describe columns to the kernel. The caller keeps them alive while it runs."""
    return np.array(list(map(_source, columns)), dtype=np.int64).reshape(-1, 3)


def _source(column: Array) -> tuple[int, int, int]:
    return column.ctypes.data, column.strides[0], _ELEMENTS.get(column.dtype, kernels.Element.INT64)


def _arguments(
    assembly: Assembly, sources: Integers, rows: int
) -> tuple[Array, Array, Array, Array, Array, Array, Array, Array]:
    """The kernel's constants and sources, and new registers for blocks of `rows` rows."""
    may_sweep = rows >= kernels.MIN_SWEPT_ROWS
    width = rows + -rows % kernels.STEP_ROWS
    return (
        assembly.instructions,
        assembly.reals,
        assembly.integers,
        sources,
        np.zeros((assembly.value_registers, width)),
        np.empty((assembly.code_registers, rows), dtype=np.int64),
        np.empty((assembly.planes, kernels.BLOCK_ROWS if may_sweep else rows), dtype=np.uint8),
        np.empty((2, kernels.WALKS_AT_ONCE), dtype=np.int64),
    )


class Scorer:
    """A program made ready to run."""

    def __init__(self, program: Program) -> None:
        self._program = program
        links = [target.link for target in program.targets]
        *starts, link_results = accumulate((link.size for link in links), initial=0)
        codes: list[str] = []
        values: list[str] = []
        # Each output's name, its position among the codes or the values, and its labels.
        self._outputs: list[tuple[str, int, tuple[Label, ...]]] = []
        for output in program.outputs:
            match output:
                case LabelOutput():
                    self._outputs.append((output.name, len(codes), output.labels))
                    codes.append(output.node)
                case ValueOutput():
                    self._outputs.append((output.name, link_results + len(values), ()))
                    values.append(output.node)
                case LinkOutput():
                    self._outputs.append((output.name, starts[output.target] + output.position, ()))
                case _:
                    assert_never(output)
        self._labels = {name: label_array(labels) for name, _, labels in self._outputs if labels}
        self._evaluator = Evaluator(
            program.inputs, program.nodes, codes=codes, values=values, links=links
        )

    def prepare(self) -> None:
        self._evaluator.prepare()

    def score(self, table: object, threads: int | None = None) -> dict[str, Array]:
        columns = self.score_coded(table, threads)
        for name, labels in self._labels.items():
            columns[name] = labels[columns[name]]  # `take` would first widen a copy of the codes
        return columns

    def score_coded(self, table: object, threads: int | None = None) -> dict[str, Array]:
        """Like `score`, but a label is given as its position among the output's labels."""
        codes, values = self._evaluator.run_table(table, self._program, threads)
        return {
            name: (codes if labels else values)[position]
            for name, position, labels in self._outputs
        }

    def score_row(self, row: Mapping[str, Any]) -> dict[str, Label]:
        if optional := self._program.optional_inputs:
            row = {**dict.fromkeys(optional), **row}
        codes, values = self._evaluator.run_row(row)
        return {
            name: labels[codes[position]] if labels else values[position]
            for name, position, labels in self._outputs
        }

    def decisions(self, table: object, threads: int | None = None) -> Codes:
        """The number of the predicted class: a row for each target."""
        return self._of_decisions.run_table(table, self._program, threads)[0]

    def probabilities(self, table: object, threads: int | None = None) -> Floats:
        """A row for each class of each target."""
        return self._of_probabilities.run_table(table, self._program, threads)[1]

    def link_scores(self, table: object, threads: int | None = None) -> Floats:
        """A row for each score that goes into each target's link."""
        return self._of_link_scores.run_table(table, self._program, threads)[1]

    @cached_property
    def _of_decisions(self) -> Evaluator:
        decisions = [target.decision for target in self._program.class_targets]
        return Evaluator(self._program.inputs, self._program.nodes, codes=decisions)

    @cached_property
    def _of_probabilities(self) -> Evaluator:
        links = [target.link for target in self._program.targets]
        return Evaluator(self._program.inputs, self._program.nodes, links=links)

    @cached_property
    def _of_link_scores(self) -> Evaluator:
        scores = [score for target in self._program.targets for score in target.link.scores]
        return Evaluator(self._program.inputs, self._program.nodes, values=scores)


def label_array(labels: Sequence[Label]) -> Array:
    """Labels in their own type. Strings are held as objects, which rows can share."""
    return np.array(labels, dtype=object if isinstance(labels[0], str) else None)
