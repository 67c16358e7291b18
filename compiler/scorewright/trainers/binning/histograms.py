"""Kernels that add rows up into histograms, and read tables back for each row.

`codes` has a row for each column of data. The columns' cells lie end to end in one table,
where column j's begin at `starts[j]`. A kernel covers one row for each of its values or weights,
from `first_row`. Taking four columns at once hides the wait for a cell that was just written.
"""

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from scorewright_runtime.arrays import Array, Codes, Floats, Integers
from scorewright_runtime.kernel.jit import OPTIONS, kernel

_Column = tuple[Codes, Floats]  # its rows' codes, and its cells


@register_jitable(**OPTIONS)
def _column(codes: Codes, starts: Integers, first_row: int, table: Floats, j: int) -> _Column:
    return codes[j, first_row:], table[starts[j] :]


@kernel
def gather(
    codes: Codes, starts: Integers, columns: Integers, first_row: int, table: Floats, values: Floats
) -> None:
    """Add to each row's values those of its cell in each of `columns`."""
    rows, width = values.shape
    together = len(columns) // 4 * 4 if width == 1 else 0
    for j in range(0, together, 4):
        a, of_a = _column(codes, starts, first_row, table, columns[j])
        b, of_b = _column(codes, starts, first_row, table, columns[j + 1])
        c, of_c = _column(codes, starts, first_row, table, columns[j + 2])
        d, of_d = _column(codes, starts, first_row, table, columns[j + 3])
        for row in range(rows):
            values[row, 0] += of_a[a[row], 0] + of_b[b[row], 0] + of_c[c[row], 0] + of_d[d[row], 0]
    for j in range(together, len(columns)):
        key, cells = _column(codes, starts, first_row, table, columns[j])
        if width == 1:
            for row in range(rows):
                values[row, 0] += cells[key[row], 0]
        else:
            for row in range(rows):
                for lane in range(width):
                    values[row, lane] += cells[key[row], lane]


@register_jitable(**OPTIONS)
def _label(labels: Array | None, row: int) -> int:
    return uint64(0) if labels is None else uint64(labels[row])


@kernel
def add_counts(
    codes: Array,
    starts: Integers,
    columns: Integers,
    first_row: int,
    labels: Array | None,
    weights: Array,
    table: Array,
) -> None:
    """Add each row's weight to `table[cell, label]`, for its cell in each of `columns`.

    Without `labels`, the table has one column.
    """
    together = len(columns) // 4 * 4
    for j in range(0, together, 4):
        a, of_a = _column(codes, starts, first_row, table, columns[j])
        b, of_b = _column(codes, starts, first_row, table, columns[j + 1])
        c, of_c = _column(codes, starts, first_row, table, columns[j + 2])
        d, of_d = _column(codes, starts, first_row, table, columns[j + 3])
        for row in range(len(weights)):
            label, weight = _label(labels, row), weights[row]
            of_a[a[row], label] += weight
            of_b[b[row], label] += weight
            of_c[c[row], label] += weight
            of_d[d[row], label] += weight
    for j in range(together, len(columns)):
        key, cells = _column(codes, starts, first_row, table, columns[j])
        for row in range(len(weights)):
            cells[uint64(key[row]), _label(labels, row)] += weights[row]


@kernel
def add_subset_counts(
    by_row: Codes, starts: Integers, rows: Integers, labels: Array, weights: Floats, table: Floats
) -> None:
    """`add_counts` for scattered `rows` and all columns. `by_row` is the transpose of `codes`.

    Reading each row once is faster than gathering the rows for `add_counts`.
    """
    for row in rows:
        label, weight, own = uint64(labels[row]), weights[row], by_row[row]
        for j in range(len(starts)):
            table[uint64(starts[j] + own[j]), label] += weight


def scatter(
    codes: Codes, starts: Integers, columns: Integers, first_row: int, values: Floats, table: Floats
) -> None:
    """Add each row's values to its cell in each of `columns`."""
    if values.shape[1] == 2:  # as one complex number, both take one addition
        pairs, cells = values.view(np.complex128), table.view(np.complex128)
        add_counts(codes, starts, columns, first_row, None, pairs.ravel(), cells)
    else:
        _scatter_vectors(codes, starts, columns, first_row, values, table)


@kernel
def _scatter_vectors(
    codes: Codes, starts: Integers, columns: Integers, first_row: int, values: Floats, table: Floats
) -> None:
    rows, width = values.shape
    for j in columns:
        key, cells = _column(codes, starts, first_row, table, j)
        for row in range(rows):
            for lane in range(width):
                cells[key[row], lane] += values[row, lane]
