"""Kernels that move between rows of codes and tables of cells.

`codes` has a row for each column of data. The columns' cells lie end to end in one table,
where column j's begin at `starts[j]`. Each kernel covers `len(values)` rows from `first_row`.
"""

from numba import uint64

from scorewright_runtime.arrays import Codes, Floats, Integers
from scorewright_runtime.jit import kernel


@kernel
def gather(codes: Codes, starts: Integers, first_row: int, table: Floats, values: Floats) -> None:
    """Add to each row's values those of the cells that it falls in."""
    rows, width = values.shape
    for column in range(len(codes)):
        key, cells = codes[column, first_row:], table[starts[column] :]
        if width == 1:
            for row in range(rows):
                values[row, 0] += cells[key[row], 0]
        else:
            for row in range(rows):
                cell = uint64(key[row])
                for lane in range(width):
                    values[row, lane] += cells[cell, lane]


@kernel
def scatter(codes: Codes, starts: Integers, first_row: int, values: Floats, table: Floats) -> None:
    """Add each row's values to the cells that it falls in."""
    rows, width = values.shape
    for column in range(len(codes)):
        key, cells = codes[column, first_row:], table[starts[column] :]
        if width == 1:
            for row in range(rows):
                cells[key[row], 0] += values[row, 0]
        else:
            for row in range(rows):
                cell = uint64(key[row])
                for lane in range(width):
                    cells[cell, lane] += values[row, lane]


@kernel
def scatter_pairs(
    codes: Codes, starts: Integers, first_row: int, values: Floats, table: Floats
) -> None:
    """Add each row's one value to `table[a, b]` for each two cells a < b that it falls in."""
    columns = len(codes)
    for left in range(columns - 1):
        key, cells = codes[left, first_row:], table[starts[left] :]
        # Two pairs at once hide the wait for a cell that the row before has just changed.
        for right in range(left + 1, columns, 2):
            last = min(right + 1, columns - 1)
            one, one_start = codes[right, first_row:], uint64(starts[right])
            two, two_start = codes[last, first_row:], uint64(starts[last])
            share = 1.0 if last > right else 0.0
            for row in range(len(values)):
                cell, value = uint64(key[row]), values[row, 0]
                cells[cell, one_start + uint64(one[row])] += value
                cells[cell, two_start + uint64(two[row])] += value * share
